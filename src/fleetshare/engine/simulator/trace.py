"""Play a history of jobs. The queue sees their pods and their time limits, and never how long they last."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.scheduler.model import TIME_LIMIT_REACHED, Eviction, Pod
from fleetshare.engine.simulator import meter
from fleetshare.engine.simulator.driver import NEVER, Simulation, Snapshot
from fleetshare.engine.simulator.kube_scheduler import Draw
from fleetshare.engine.usage import Budget

DAY = 86_400
GRACE_SECONDS, REQUEUE_SECONDS = 30, 10


class Quota(NamedTuple):
    """One bound of a ResourceQuota or a hard limit, past which pods cannot be created."""

    label: str
    resource: str
    most: int


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    name: str
    tenant: str
    submit: float
    duration: float
    gpus: int
    """Of all its pods together."""
    pods: int = 1
    template: Pod | None = None
    """None if it can never start."""
    charges: tuple[tuple[Quota, int], ...] = ()
    """Of each pod, as it is created."""


class Run(NamedTuple):
    """From when all of a job's pods are bound, until their GPUs come free."""

    job: Job
    start: float
    end: float
    outcome: Literal["finished", "evicted", "running"]
    nodes: tuple[str, ...]
    lost: float = 0
    """The seconds at its end that an eviction threw away."""


@dataclass(slots=True, eq=False)
class _Attempt:
    job: Job
    left: float
    """Seconds of work."""
    uids: list[str] = field(default_factory=list)
    bound: int = 0
    start: float | None = None
    is_evicted: bool = False
    charged: Counter[Quota] = field(default_factory=Counter)


class Replay(Simulation):
    def __init__(
        self,
        snapshot: Snapshot,
        jobs: Sequence[Job],
        checkpoint: float | None,
        draw: Draw,
        budgets: Sequence[Budget] = (),
    ) -> None:
        self._meter, self._read_at = meter.Meter(snapshot.rules, budgets), 0.0
        super().__init__(snapshot, 0, draw)
        self.runs: list[Run] = []
        self.timed_out: list[Job] = []
        """Their runs count as finished."""
        self._checkpoint, self._created = checkpoint, 0
        self._attempts: dict[str, _Attempt] = {}
        """By the UID of each pod."""
        self._used: Counter[Quota] = Counter()
        self._refused: dict[str, dict[object, deque[_Attempt]]] = defaultdict(dict)
        """By tenant, then by charges: the jobs whose pods cannot be created yet."""
        self._last_submit = max((each.submit for each in jobs), default=0)
        for job in (each for each in jobs if each.template):
            self.at(job.submit, partial(self._submit, job, job.duration))

    def play(
        self, until: float, is_open: bool, progress: Callable[[float], object] = lambda _: None
    ) -> float:
        """Return when it ended. If that `is_open`, it is once no job has run or come for a day."""
        last = self._last_submit
        while self._go_on(
            min(until, self._idle_until(last)) if is_open and self.next_event == NEVER else until
        ):
            last = max(last, self.runs[-1].end) if self.runs else last
            progress(self.now)
        running = [each for each in dict.fromkeys(self._attempts.values()) if each.start is not None]
        self.now = last if is_open and not running and self.next_event == NEVER else until
        for attempt in running:
            self._record(attempt, "running")
        return self.now

    def _idle_until(self, last: float) -> float:
        """A budget's renewal is waited for."""
        waiting = self._meter.usage.spent.values() if self.pods else ()
        return max((last, *(each.until for own in waiting for each in own))) + DAY

    def _go_on(self, until: float) -> bool:
        due = self._read_at + meter.EVERY_SECONDS if self._meter.is_needed else NEVER
        if self.step(min(until, due)):
            return True
        if due <= until:
            self.now = self._read_at = due
            self.scheduler.set_usage(self._meter.read(due), due)
            self.settle()
        return due <= until

    def put(self, pod: Pod) -> None:
        if old := self.pods.get(pod.uid):
            self._meter.count(old, -1, self.now)
        self._meter.count(pod, 1, self.now)
        super().put(pod)

    def bind(self, pod: Pod, node: str) -> None:
        super().bind(pod, node)
        attempt = self._attempts[pod.uid]
        attempt.bound += 1
        for quota, amount in attempt.job.charges:  # until now it counted for each model that it could have
            if resources.is_model(quota.resource) and quota.resource not in self.pods[pod.uid].requests:
                self._charge(attempt, {quota: -amount})
                self.at(self.now, partial(self._create, pod.namespace))
        if attempt.bound == attempt.job.pods:
            attempt.start = self.now
            self.at(self.now + attempt.left, partial(self._finish, attempt))

    def evict(self, eviction: Eviction) -> None:
        for attempt, why in [
            (self._attempts[p.uid], why) for p, why in eviction.victims if p.uid in self._attempts
        ]:
            if why.code == TIME_LIMIT_REACHED:
                self.timed_out.append(attempt.job)
                self._finish(attempt)
                attempt.is_evicted = True
            elif not attempt.is_evicted:
                attempt.is_evicted, ran = True, 0 if attempt.start is None else self.now - attempt.start
                saved = ran // self._checkpoint * self._checkpoint if self._checkpoint else 0
                for uid in attempt.uids:
                    self.terminate(uid, GRACE_SECONDS + 1)
                self.at(self.now + GRACE_SECONDS, partial(self._requeue, attempt, ran - saved, saved))

    def _submit(self, job: Job, left: float) -> None:
        self._refused[job.tenant].setdefault((job.pods, job.charges), deque()).append(_Attempt(job, left))
        self._create(job.tenant)

    def _create(self, tenant: str) -> None:
        """The pods of the oldest jobs that its quotas have room for."""
        refused = self._refused[tenant]
        while fitting := [key for key, alike in refused.items() if self._fits(alike[0].job)]:
            key = min(fitting, key=lambda key: refused[key][0].job.submit)
            job = (attempt := refused[key].popleft()).job
            if not refused[key]:
                del refused[key]
            assert job.template is not None
            self._charge(attempt, {quota: amount * job.pods for quota, amount in job.charges})
            for number in range(job.pods):
                self._created += 1
                uid, name = str(self._created), f"{job.name}-{number}"
                self._attempts[uid] = attempt
                attempt.uids.append(uid)
                pod = replace(job.template, uid=uid, name=name, created=self.now)
                (self.put if pod.gated else self.schedule)(pod)

    def _fits(self, job: Job) -> bool:
        return all(self._used[quota] + amount * job.pods <= quota.most for quota, amount in job.charges)

    def _charge(self, attempt: _Attempt, amounts: Mapping[Quota, int]) -> None:
        self._used.update(amounts)
        attempt.charged.update(amounts)

    def _finish(self, attempt: _Attempt) -> None:
        if not attempt.is_evicted:
            self._record(attempt, "finished")
            self._end(attempt)

    def _requeue(self, attempt: _Attempt, lost: float, saved: float) -> None:
        self._record(attempt, "evicted", lost + GRACE_SECONDS)
        self._end(attempt)
        self.at(self.now + REQUEUE_SECONDS, partial(self._submit, attempt.job, attempt.left - saved))

    def _end(self, attempt: _Attempt) -> None:
        for uid in attempt.uids:
            self._meter.count(self.pods[uid], -1, self.now)
        self.delete(attempt.uids)
        for uid in attempt.uids:
            del self._attempts[uid]
        self._used.subtract(attempt.charged)
        self._create(attempt.job.tenant)

    def _record(
        self, attempt: _Attempt, outcome: Literal["finished", "evicted", "running"], lost: float = 0
    ) -> None:
        if attempt.start is not None:
            nodes = tuple(self.pods[uid].node for uid in attempt.uids)
            self.runs.append(Run(attempt.job, attempt.start, self.now, outcome, nodes, lost))
