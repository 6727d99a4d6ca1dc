"""Put the pods that jobs have yet to create among those of the state, so that they stand in line.

They are those of a job that we have suspended, and the later ones of a gang that starts in stages. Each
stays until its real pod comes, or the scheduler gives it up.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf
from typing import TypeAlias

from msgspec import structs

from fleetshare.api.limits import JobQuotaSpec
from fleetshare.cluster.cache import priorities, stamps
from fleetshare.cluster.cache.consumers import Consumer, OwnerRef, shared_labels
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads.adapters import Owner, OwnerKey
from fleetshare.cluster.workloads.layouts import Layout, Part
from fleetshare.engine import resources, selectors
from fleetshare.kube.kinds import JOB, Key

MOST_OF_A_TENANT = 25_000
"""Its younger jobs get their place in line as the older ones start."""
MOST_OF_A_GANG, _MOST_OF_A_SWEEP = 10_000, 500
_MARGIN_SECONDS = 0.1

_Slot: TypeAlias = tuple[tuple[str, ...], tuple[selectors.Requirement, ...]]
"""One of an owner's jobs, by the values of its labels; and a part of that, by its selector."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Job:
    uid: str
    is_suspended: bool
    names: dict[_Slot, list[str]] = field(default_factory=dict)
    """The first were admitted first."""
    seen: frozenset[str] = frozenset()
    """The UIDs of the real pods that have been counted."""
    staged: frozenset[_Slot] = frozenset()
    """The later parts that have been expected in this run."""
    held_until: float = 0
    """When the last of its earlier pods counts as gone, whether or not its node says so."""


class Expectations(Listener):
    def __init__(
        self,
        state: State,
        on_arrival: Callable[[Key, Key], None] = lambda *_: None,
        look_again: Callable[[OwnerKey, float], None] = lambda *_: None,
    ) -> None:
        """`on_arrival` is given a real pod, and the expected one which is about to make way for it.

        `look_again` is given a job that will have changed in so many seconds, with no event.
        """
        self._state, self._on_arrival, self._look_again = state, on_arrival, look_again
        self._serials = count(1)
        self._jobs: dict[OwnerKey, _Job] = {}
        self._stale: dict[OwnerKey, None] = {}
        self._totals: dict[str, int] = {}
        self._left_out: dict[str, dict[OwnerKey, None]] = {}
        """These two are by namespace."""

    def job_changed(self, top: OwnerKey) -> None:
        owner = self._state.owners.by_key.get(top)
        if top in self._jobs or (owner and (owner.is_ours or owner.kind != JOB)):
            self._stale[top] = None

    def review(self, namespace: str) -> None:
        """Its jobs, the oldest first."""
        owners = self._state.owners
        for key in sorted(owners.in_namespace(namespace), key=lambda each: owners.by_key[each].created):
            self.job_changed(key)

    def review_all(self) -> None:
        """For one who does not pass changes on."""
        self._stale |= dict.fromkeys(self._jobs)
        for namespace in self._state.queues:
            self.review(namespace)

    def catch_up(self) -> Iterator[None]:
        for top in list(self._stale):
            self.catch_up_with(top)
            yield

    def catch_up_with(self, top: OwnerKey) -> None:
        if top in self._stale:
            del self._stale[top]
            try:
                self._reconcile(top)
            except Exception:  # one job must not stop every tenant's queue
                log.exception("cannot tell which pods to expect", extra={"job": "/".join(top)})
                self._forget(top)

    def awaits_pods(self, top: OwnerKey) -> bool:
        """Whether it has been resumed, and its first pods have yet to come."""
        job, own = self._jobs.get(top), self._state.store.pods.get(top[1], {})
        names = (name for each in job.names.values() for name in each) if job else ()
        return any(own[name].traits.expected == "soon" for name in names)

    def give_up(self, key: Key, uid: str) -> None:
        """A suspended job gets new ones."""
        pod = self._state.store.find(*key, uid)
        if (
            pod
            and (owner := pod.traits.owner)
            and (job := self._jobs.get(top := (owner.kind, key[0], owner.name)))
        ):
            self._remove(key[0], next(each for each in job.names.values() if key[1] in each), key[1])
            self._stale[top] = None

    def clear(self) -> None:
        for top in list(self._jobs):
            self._forget(top)
        self._stale, self._left_out = {}, {}

    def _reconcile(self, key: OwnerKey) -> None:
        state, job, top = self._state, self._jobs.get(key), self._state.owners.by_key.get(key)
        is_live = top and top.namespace in state.queues and not (top.outcome or top.is_deleted)
        if top is None or not is_live or top.is_suspended != top.is_ours or state.owners.top(top) is not top:
            self._forget(key)
            return
        if job is None or job.uid != top.uid or top.is_suspended > job.is_suspended:
            self._forget(key)
            job = self._jobs[key] = _Job(top.uid, top.is_suspended)
        job.is_suspended, pods = top.is_suspended, state.pods_of(key)
        if top.is_suspended:
            self._suspended(top, job, is_stopping=self._is_stopping(key, job, pods))
        else:
            self._running(top, job, {name: each for name, each in pods.items() if not each.charged_until})
        job.names = {slot: names for slot, names in job.names.items() if names}
        if not (job.names or job.staged):
            del self._jobs[key]

    def _is_stopping(self, key: OwnerKey, job: _Job, pods: dict[str, Consumer]) -> bool:
        now, ends = time.time(), [each.charged_until or inf for each in pods.values()]
        if now < (until := max(ends, default=0)) < inf and until != job.held_until:
            self._look_again(key, until - now + _MARGIN_SECONDS)
        job.held_until = until
        return now < until

    def _suspended(self, top: Owner, job: _Job, *, is_stopping: bool) -> None:
        layout, namespace = self._state.owners.layout(top, None), top.namespace
        parts: dict[_Slot, Part] = {((), each.selector): each for each in layout.parts if each.template}
        wanted = {slot: self._count(namespace, layout, part) for slot, part in parts.items()}
        if sum(wanted.values()) > MOST_OF_A_GANG:  # so it is being resumed
            wanted = {}
        if not job.names and self._totals.get(namespace, 0) >= MOST_OF_A_TENANT:
            self._left_out.setdefault(namespace, {})[top.key] = None
            return
        for slot in dict.fromkeys((*parts, *job.names)):
            names, like = job.names.setdefault(slot, []), None
            if slot in parts:
                like = self._made(top, parts[slot], {}, is_held=is_stopping)
            known = names and self._state.store.pods[namespace][names[0]]
            has_shrunk = wanted.get(slot, 0) < len(names)  # and its gang with it, so those left are stale too
            if known and (has_shrunk or not (like and _is_like(known, like))):
                self._resize(top, names, None, 0)
            self._resize(top, names, like, wanted.get(slot, 0))

    def _running(self, top: Owner, job: _Job, pods: dict[str, Consumer]) -> None:
        groups: dict[tuple[str, ...], dict[str, Consumer]] = {group: {} for group, _ in job.names}
        for name, pod in pods.items():
            groups.setdefault(tuple(pod.labels[each] for each in top.adapter.group_labels), {})[name] = pod
        staged, job.staged = job.staged, frozenset()
        for group, own in groups.items():
            self._running_group(top, job, group, own, staged)
        job.seen = frozenset(each.uid for each in pods.values() if any(job.names.values()))

    def _running_group(
        self,
        top: Owner,
        job: _Job,
        group: tuple[str, ...],
        pods: dict[str, Consumer],
        staged: frozenset[_Slot],
    ) -> None:
        namespace, layout = top.namespace, self._state.owners.layout(top, next(iter(pods.values()), None))
        parts = {(group, each.selector): each for each in layout.parts if each.template or each.pods}
        if not (job.names or any(each.is_late and each.size > 1 for each in parts.values())):
            return
        lacking = {slot: part.pods for slot, part in parts.items()}
        for name, pod in pods.items():
            if slot := next((each for each in parts if selectors.matches(each[1], pod.labels)), None):
                lacking[slot] -= 1
                if pod.uid not in job.seen and (names := job.names.get(slot)):
                    self._on_arrival((namespace, name), (namespace, names[0]))
                    self._remove(namespace, names, names[0])
        is_there = bool(pods) or self.awaits_pods(top.key)
        for slot, names in job.names.items():
            if slot[0] == group:
                self._resize(top, names, None, min(len(names), lacking.get(slot, 0)) * is_there)
        gangs = {layout.part_of(each.labels).gang for each in pods.values()}
        has_started = not all(each.gated for each in pods.values())
        for slot, part in parts.items():
            if part.is_late and 1 < part.size <= MOST_OF_A_GANG and part.gang in gangs:
                job.staged |= {slot}
                if not (has_started and slot in staged):
                    like = self._made(
                        top, part, dict(zip(top.adapter.group_labels, group, strict=True)), is_held=False
                    )
                    self._resize(top, job.names.setdefault(slot, []), like, min(lacking[slot], part.size))

    def _count(self, namespace: str, layout: Layout, part: Part) -> int:
        """The rest of a large sweep counts as demand once it exists."""
        assert part.template is not None
        sizes = [
            _MOST_OF_A_SWEEP,
            part.size,
            part.template.traits.min_pods,
            layout.pods * layout.resumes_whole,
        ]
        for limit in self._state.limits.of(namespace):
            if isinstance(spec := limit.subject.spec, JobQuotaSpec) and limit.terms.covers(part.template):
                sizes.append(spec.min_pods or 1)
        return max(0, min(part.pods, max(sizes)))

    def _made(self, top: Owner, part: Part, labels: Mapping[str, str], *, is_held: bool) -> Consumer:
        """`is_held` while the job's earlier pods are there, since old and new must not run together."""
        assert part.template is not None
        like, mark = part.template, top.mark
        priority = priorities.named(self._state.priorities, like.scopes.get("PriorityClass", ""))
        constraints = like.traits.constraints
        if mark and mark.tolerations:
            tolerations = tuple(dict.fromkeys((*constraints.tolerations, *mark.tolerations)))
            constraints = constraints._replace(tolerations=tolerations)
        traits = replace(
            like.traits,
            owner=OwnerRef(top.kind.api_version, top.kind.kind, top.name, top.uid, True),
            priority=priority.value,
            may_preempt=priority.may_preempt,
            constraints=constraints,
            group_size=part.size * bool(labels),
            user=stamps.by_label(top.user, self._state.user_label(top.namespace), like.labels),
            expected="later" if part.is_late else "soon",
            is_held=is_held,
            bump=top.bump,
        )
        own = shared_labels({**like.labels, **labels}) if labels else like.labels
        return structs.replace(like, traits=traits, created=top.created, labels=own)

    def _resize(self, top: Owner, names: list[str], like: Consumer | None, wanted: int) -> None:
        while len(names) > max(0, wanted):
            self._remove(top.namespace, names, names[-1])
        while like and len(names) < wanted:
            names.append(name := f"{top.name} #{next(self._serials)}")  # no real pod has a space
            self._totals[top.namespace] = self._totals.get(top.namespace, 0) + 1
            self._state.put_pod((top.namespace, name), structs.replace(like, uid=name))

    def _remove(self, namespace: str, names: list[str], name: str) -> None:
        names.remove(name)
        self._state.put_pod((namespace, name), None)
        self._totals[namespace] -= 1
        if self._totals[namespace] < MOST_OF_A_TENANT and (left_out := self._left_out.get(namespace)):
            del left_out[top := next(iter(left_out))]
            self._stale[top] = None

    def _forget(self, key: OwnerKey) -> None:
        self._left_out.get(key[1], {}).pop(key, None)
        for names in job.names.values() if (job := self._jobs.pop(key, None)) else ():
            while names:
                self._remove(key[1], names, names[-1])


def _is_like(known: Consumer, made: Consumer) -> bool:
    requests, uses = (
        resources.without_models(known.stated[0]),
        [x.claimed.uses if x.claimed else () for x in (known, made)],
    )
    return (known.traits, known.labels, requests, uses[0]) == (
        made.traits,
        made.labels,
        made.requests,
        uses[1],
    )
