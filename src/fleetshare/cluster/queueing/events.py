"""Tell each job that waits why, in an Event: when the kind of reason changes, and before it expires."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count, islice

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads.adapters import Owner
from fleetshare.engine.scheduler.model import Pod, Reason
from fleetshare.engine.scheduler.view import View
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import POD, Kind, Meta

_FIRST_SECONDS, _LONGEST_GAP_SECONDS = 2.0, 60.0
_GAP_SECONDS_A_POD = 0.02  # in place of the longest gap, where that many wait
_COME_BACK_SECONDS = 20
_REPEAT_SECONDS = 50 * 60  # the API server keeps an Event for an hour
_MOST_AT_ONCE, _MOST_UNSENT = 200, 25  # so that decisions, and Events for victims, are never far behind
_PAUSE_SECONDS = 0.4
MOST_SUSPENDED = 50
"""Of a tenant's suspended jobs, only the first are told. So a long backlog costs nothing at rest."""
_WARNINGS = {"CannotFit", "ReleaseFailed", "JobStuck", "VolumeNotReady", "ClaimNotReady"}


def tell(events: Recorder, state: State, pod: Pod, reason: Reason, *, warning: bool) -> None:
    """For an expected pod, the owner of its job is told."""
    if (found := state.store.find(pod.namespace, pod.name, pod.uid)) and found.traits.expected:
        if top := state.owners.top_of(pod.namespace, found):
            announce(events, top, *reason, warning=warning)
    elif not pod.expected:
        events.record(POD, Meta(pod.name, pod.namespace, pod.uid), *reason, warning=warning)


def tell_why(events: Recorder, state: State, pod: Pod, reason: Reason, is_one_of_many: bool) -> None:
    """Where several of its pods wait, their owner is told."""
    found, is_warning = state.store.find(pod.namespace, pod.name, pod.uid), reason.code in _WARNINGS
    if not (is_one_of_many and found and (owner := found.traits.owner)):
        tell(events, state, pod, reason, warning=is_warning)
    elif top := state.owners.top_of(pod.namespace, found):
        announce(events, top, *reason, warning=is_warning)
    else:
        kind, meta = Kind(owner.api_version, owner.kind, ""), Meta(owner.name, pod.namespace, owner.uid)
        events.record(kind, meta, *reason, warning=is_warning)


def announce(events: Recorder, owner: Owner, reason: str, message: str, *, warning: bool = False) -> None:
    events.record(owner.kind, Meta(owner.name, owner.namespace, owner.uid), reason, message, warning=warning)


@dataclass(slots=True)
class _Waiter:
    """The pods of one job that wait for the same."""

    like: Hashable
    namespace: str
    since: float
    pods: dict[str, None] = field(default_factory=dict)
    """By UID."""
    joined: int = 0
    """How many there have been."""
    looked_at: float = 0
    repeat_at: float = 0
    told: dict[str, float] = field(default_factory=dict)
    """By code: when."""
    last_code: str = ""


class PendingEvents:
    def __init__(self) -> None:
        self.changed_at = 0.0
        """When the queue last changed. A reason that was worked out since then still holds."""
        self._looks: list[tuple[float, int, _Waiter]] = []
        self._serials, self._not_before = count(), 0.0
        self._waiters: dict[Hashable, _Waiter] = {}
        self._of_pod: dict[str, _Waiter] = {}
        self._suspended: dict[str, dict[str, str]] = {}
        """By namespace and the UID of a job's owner: that of the expected pod which stands for it."""

    @property
    def due(self) -> float:
        return max(self._looks[0][0], self._not_before) if self._looks else float("inf")

    def watch(self, pod: Pod, now: float) -> None:
        if not pod.gated:
            self.unwatch(pod.uid)
        elif not pod.expected:
            self._watch(pod, now)
        elif pod.expected == "soon":
            jobs = self._suspended.setdefault(pod.namespace, {})
            if pod.source not in jobs:
                jobs[pod.source] = pod.uid
                if len(jobs) <= MOST_SUSPENDED:
                    self._watch(pod, now)

    def unwatch(self, uid: str) -> None:
        if waiter := self._of_pod.pop(uid, None):
            del waiter.pods[uid]

    def forget(self, namespace: str, source: str, uid: str, now: float) -> None:
        """An expected pod is gone. Such a one's name is its UID."""
        self.unwatch(uid)
        if (jobs := self._suspended.get(namespace, {})).get(source) == uid:
            del jobs[source]
            for each in islice(jobs.values(), MOST_SUSPENDED - 1, MOST_SUSPENDED):
                self._watch(Pod(each, namespace, each, {}, expected="soon"), now)

    def _watch(self, pod: Pod, now: float) -> None:
        obstacles = pod.other_gates, pod.obstacle and pod.obstacle.code
        job = pod.source or (pod.job if pod.min_count > 1 or pod.job.startswith("job ") else pod.uid)
        like = pod.uid if pod.expected else (pod.namespace, job, *obstacles)
        if (waiter := self._waiters.get(like)) is None:
            waiter = self._waiters[like] = _Waiter(like, pod.namespace, now)
            heappush(self._looks, (now + _FIRST_SECONDS, next(self._serials), waiter))
        if self._of_pod.get(pod.uid) is not waiter:
            self.unwatch(pod.uid)
            waiter.pods[pod.uid], self._of_pod[pod.uid] = None, waiter
            waiter.joined += 1
            if waiter.joined == 2 and pod.source:  # from now on their owner is told
                waiter.told, waiter.repeat_at = {}, 0

    def take(self, view: View, now: float, unsent: int) -> list[tuple[Pod, Reason, bool]]:
        """Call this just after a decision. Each comes with whether other pods of its job have waited."""
        found, self._not_before = list[tuple[Pod, Reason, bool]](), now + _PAUSE_SECONDS
        longest = max(
            _LONGEST_GAP_SECONDS, min(len(self._looks) * _GAP_SECONDS_A_POD, 5 * _LONGEST_GAP_SECONDS)
        )
        for _ in range(_MOST_AT_ONCE):
            if not self._looks or self._looks[0][0] > now or unsent + len(found) >= _MOST_UNSENT:
                break
            _, serial, waiter = heappop(self._looks)
            if not waiter.pods:
                del self._waiters[waiter.like]
                continue
            gap = min(max((now - waiter.since) / 4, _FIRST_SECONDS), longest)
            heappush(self._looks, (now + gap, serial, waiter))
            if waiter.looked_at >= self.changed_at and now < waiter.repeat_at:
                continue
            waiter.looked_at, waiter.repeat_at = now, 0
            if (pod := view.next_of(waiter.namespace, waiter.pods)) and (reason := view.why(pod)):
                # A reason that comes back is told again, since the latest Event is taken to hold. But ever
                # less often, as two can take turns for ever.
                told_at = waiter.told.get(reason.code, 0)
                again = min(max((told_at - waiter.since) / 2, _COME_BACK_SECONDS), _REPEAT_SECONDS)
                waiter.repeat_at = told_at + (_REPEAT_SECONDS if reason.code == waiter.last_code else again)
                if now >= waiter.repeat_at:
                    waiter.told[reason.code], waiter.last_code = now, reason.code
                    waiter.repeat_at = now + _REPEAT_SECONDS
                    found.append((pod, reason, waiter.joined > 1))
        return found
