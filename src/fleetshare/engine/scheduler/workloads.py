"""Jobs, and what each asks for next.

A pod set is a job's pods that wait, and form a gang, together. Most jobs are one pod set. One whose pods have
roles, or that has several gangs, also has a workload above its pod sets.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import merge
from itertools import chain, islice
from math import log2
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from fleetshare.engine import resources
from fleetshare.engine.measure import Measure
from fleetshare.engine.resources import Amounts, nothing
from fleetshare.engine.scheduler.domains import Path
from fleetshare.engine.scheduler.model import Items, Role
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pods import STAGE_SECONDS, Key, Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.timers import NEVER

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.lines import Line
    from fleetshare.engine.scheduler.reservations import Nomination

_STARTING_SECONDS = 600.0  # a head that has run this long with no worker is taken to need none

_K = TypeVar("_K")
_LIMITS_A_DOUBLING = 4
_ANY_MODEL = frozenset[str]()
_NOWHERE: tuple[Path, frozenset[Path]] = (), frozenset()

Keys: TypeAlias = tuple[tuple[Key, int], ...]
"""So many pods with each, the hardest to place first."""
Unit: TypeAlias = tuple[Record, ...]
"""Pods that are evicted together."""
Order: TypeAlias = tuple[float, ...]


class ClassKey(NamedTuple):
    """All about a request that decides whether it may be admitted."""

    keys: Keys
    completes_gang: bool
    """Part of its gang is past the gate."""
    protects: Items
    """What it makes non-preemptible beyond its own such pods: a gang goes whole, so one pod keeps all.
    Less what its gang is still counted for, of the members that it replaces."""
    role: Role
    """Whether it starts a workload, or is the workers of one."""
    priority: int
    """Of those two, where that sets the order."""
    failures: int
    """After each, another flavor is tried first."""
    models: frozenset[str]
    """Those that its gang already has."""
    places: tuple[Path, frozenset[Path]]
    """If it names a topology: where the rest of its job is, and where that has been refused."""
    limit: float = 0
    """Its time limit. That is rounded, so that classes are few, unless it is not preemptible."""
    only_borrows: bool = False
    """Its job was evicted for idleness."""
    users: tuple[tuple[str, Items], ...] = ()
    """Those whose limits may bar it, each with their part of it."""
    beside: Items = ()
    """Of one that is past the gate: what its gang needs beside it, to reach its minimum."""

    @property
    def ungated(self) -> bool:
        return self.keys[0][0].ungated


@dataclass(slots=True, eq=False)
class Request:
    """What is admitted at once: one pod, or the pods that a gang lacks."""

    pods: list[Record]
    """In the order of its keys."""
    key: ClassKey
    order: Order
    """Within its tenant. It begins with whether it completes a gang, and when an admin bumped it."""
    since: float
    repeats: int
    """How many such its pod set has waiting."""
    line: "Line | None" = None
    own_order: Order = ()
    """In that."""

    @property
    def class_key(self) -> ClassKey | None:
        """Of the class that it is in, or will come to. None while its user's limit keeps it out of any."""
        if self.line is None:
            return self.key
        return self.line.filed.key if self.line.filed else None


@dataclass(slots=True, eq=False)
class BackOff:
    """Of a job that was requeued because it could not start. It is remembered for a while after it ends."""

    namespace: str
    job: str
    until: float = 0
    times: int = 0


class Refusal(NamedTuple):
    """Stands for a job's entry in `Queue.refused`, among the timers."""

    queue: Queue
    job: str


@dataclass(frozen=True, slots=True)
class Idled:
    """Likewise in `Queue.idled`."""

    queue: Queue
    job: str


@dataclass(slots=True, eq=False)
class Workload:
    """A head is useless without its workers, and they may not exist until it runs.

    So heads that have none yet are counted, lest they take all the room that those will need.
    """

    queue: Queue
    name: str
    goes_whole: bool = False
    non_preemptible: int = 0
    """How many of its admitted pods are. Where it goes whole, one keeps all."""
    pod_sets: "dict[PodSet, int]" = field(default_factory=dict)
    admitted: dict[Record, None] = field(default_factory=dict)
    """Past the gate, and not terminating."""
    roles: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """How many pods have each role, and are admitted or not."""
    started: float = NEVER
    """When the first of them was bound."""
    lone: Amounts = field(default_factory=dict)
    """What is counted for it in its queue's `lone_heads`."""

    @property
    def awaits_its_start(self) -> bool:
        """Whether its workers have to wait for the pods that go before them."""
        waiting, admitted = (self.roles["head", each] + self.roles["", each] for each in (False, True))
        return not admitted and (self.goes_whole or bool(waiting))

    def lone_heads(self, now: float) -> tuple[Amounts, float]:
        """What they take, and until when they count."""
        heads = self.admitted if len(self.admitted) == self.roles["head", True] else {}
        patience = STAGE_SECONDS if self.goes_whole else _STARTING_SECONDS
        if (until := max((each.since + patience for each in heads), default=now)) <= now:
            return {}, NEVER
        return resources.total(*(p.of_pool for p in heads), *(by_limit(p.key.charges) for p in heads)), until


@dataclass(slots=True, eq=False)
class PodSet:
    """Each job that runs has one. So its counts start out shared, and are replaced, never changed."""

    queue: Queue
    name: str
    since: float
    serial: int
    members: int = 0
    confined: int = 0
    """How many of them require one domain."""
    waiting: dict[tuple[str, Key, str], list[Record]] = field(default_factory=dict)
    """By source, key and user, each by `turn`."""
    admitted: dict[Record, None] = field(default_factory=dict)
    """Past the gate, and not terminating."""
    nominations: "Mapping[Nomination, int]" = field(default_factory=nothing)
    """Each with how many of its pods have it."""
    in_pool: Mapping[Key, int] = field(default_factory=nothing)
    off_pool: Mapping[Key, int] = field(default_factory=nothing)
    """These two count the admitted and the nominated."""
    non_preemptible: int = 0
    """How many of those are."""
    whole: Amounts = field(default_factory=nothing)
    """While it is protected: `pooled`, with the members that it lacks of its minimum count."""
    protected: Amounts = field(default_factory=nothing)
    """What its queue counts as non-preemptible for it, beside the pods that are."""
    waiting_minimums: Mapping[int, int] = field(default_factory=nothing)
    admitted_minimums: Mapping[int, int] = field(default_factory=nothing)
    unschedulable: Mapping[str, int] = field(default_factory=nothing)
    """By source."""
    expected_soon: int = 0
    expected_later: int = 0
    """These two count admitted pods."""
    ever_bound: int = 0
    started: float = NEVER
    """When the first was. Both count from when it last had no member past the gate."""
    deadline: float | None = None
    """For a gang to be bound whole."""
    waited_for_nodes: bool = False
    was_short: bool = False
    """As `is_short` was when its deadline was last set."""
    workload: Workload | None = None
    requests: Sequence[Request] = ()
    """Those that are filed in classes."""

    @property
    def used(self) -> dict[str, int]:
        return _total((*self.in_pool.items(), *self.off_pool.items()))

    @property
    def pooled(self) -> dict[str, int]:
        """As much of that as is taken of the pool."""
        return _total(self.in_pool.items())

    @property
    def others(self) -> dict[str, int]:
        """And as much of that as is by preemptible pods."""
        return _total(each for each in self.in_pool.items() if not each[0].non_preemptible)

    @property
    def nominated(self) -> int:
        return sum(self.nominations.values())

    @property
    def min_count(self) -> int:
        """That of its admitted members, or if they have none, that of the waiting ones."""
        return max(self.admitted_minimums or self.waiting_minimums, default=1)

    @property
    def is_protected(self) -> bool:
        """Whether a pod that is not preemptible keeps its other pods too."""
        of_workload = self.workload.non_preemptible if self.workload else 0
        is_gang = self.admitted_minimums or (self.nominations and self.min_count > 1)
        return bool((self.non_preemptible and is_gang) or of_workload)

    @property
    def has_started(self) -> bool:
        return self.ever_bound + self.expected_later >= self.min_count

    @property
    def lacks_members(self) -> bool:
        return len(self.admitted) + self.nominated < self.min_count

    @property
    def is_short(self) -> bool:
        """Whether it is a gang that is tied to a domain, and has a member that finds no room there."""
        if not (self.confined and self.admitted_minimums and (self.waiting or self.unschedulable)):
            return False
        return len(self.admitted) - sum(self.unschedulable.values()) + self.nominated < self.min_count

    def is_early(self, role: Role) -> bool:
        return role == "worker" and self.workload is not None and self.workload.awaits_its_start

    def ready(self) -> list[list[Record]]:
        """Its gated pods that may go."""
        return [pods for k, pods in self.waiting.items() if not k[1].ungated and self._may_go(k[0], k[1])]

    def next_requests(self, measure: Measure, back_off: BackOff | None, now: float) -> Iterator[Request]:
        is_gang, failures = self.min_count > 1, back_off.times if back_off else 0
        missing = self.min_count - len(self.admitted) - self.nominated if is_gang else 0
        is_backing_off = back_off is not None and back_off.until > now
        # The rest of a gang waits for its minimum, also while room is being made for that.
        awaits_minimum = missing > 0 or (is_gang and self.nominated and not self.admitted_minimums)
        singly, used = not (is_backing_off or awaits_minimum), self.used
        for (source, key, _), pods in self.waiting.items():
            if key.ungated or (singly and self._may_go(source, key)):
                yield self.request(pods[:1], len(pods), used, measure, failures, rest=False)
        if missing > 0 and not is_backing_off and (ready := self.ready()):
            has_started = bool(self.admitted_minimums)
            if has_started or sum(map(len, ready)) >= missing:
                pods = list(islice(merge(*ready, key=attrgetter("turn")), missing))
                yield self.request(pods, 1, used, measure, failures, rest=has_started)

    def _may_go(self, source: str, key: Key) -> bool:
        return source not in self.unschedulable and not self.is_early(key.role)

    def _near(self, source: str, completes_gang: bool) -> Path:
        """The place of a member that names a topology. A new revision of a job is not tied to the old one."""

        def places(*, alike: bool) -> Iterator[tuple[Shape, NodeState | None]]:
            yield from ((p.key.shape, p.node) for p in self.admitted if not alike or p.source == source)
            for each in self.nominations:
                yield from each.slots if not alike or each.pods[0].source == source else ()

        placed = chain(places(alike=True), places(alike=False) if completes_gang else ())
        own = ((shape, node.path) for shape, node in placed if shape.rules.topology and node and node.path)
        return next((path for shape, path in own if shape.is_confined or not self.confined), ())

    def _protects(self, pods: list[Record], completes_gang: bool) -> Items:
        workload, brings_one = self.workload, any(each.key.non_preemptible for each in pods)
        goes_whole = (each.alike.membership and each.alike.membership.goes_whole for each in pods)
        if workload and any(p.key.non_preemptible and whole for p, whole in zip(pods, goes_whole)):
            kept = list(workload.pod_sets)
        elif self.is_protected or (self.min_count > 1 and (brings_one or self.non_preemptible)):
            kept = [self]
        else:
            return ()
        joining = (each.of_pool for each in pods if not each.key.non_preemptible)
        found = resources.total(*(each.others for each in kept if not each.is_protected), *joining)
        if completes_gang and self.is_protected:
            resources.add(found, self.whole, -1)
            resources.add(found, self.pooled)
        return tuple(sorted(found.items()))

    def _needed_beside(self, lead: Record) -> Items:
        roomless = [pod for (_, key, _), pods in self.waiting.items() if key.ungated for pod in pods]
        missing = self.min_count - len(self.admitted) + len(roomless)
        others = islice((each.of_pool for each in roomless if each is not lead), max(0, missing - 1))
        return tuple(sorted(resources.total(*others).items()))

    def request(
        self, pods: list[Record], times: int, used: Amounts, by: Measure, failures: int, *, rest: bool
    ) -> Request:
        lead, job_order = pods[0], self.queue.rules.job_order if self.queue.rules else ""
        keys, since, role = tuple(Counter(each.key for each in pods).items()), lead.since, lead.key.role
        if len(pods) > 1:
            keys = tuple(sorted(keys, key=lambda each: (each[0].shape.size, each[0].serial), reverse=True))
            pods = [each for key, _ in keys for each in pods if each.key is key]
            since = max(each.since for each in pods)
        has_started = self.workload is not None and self.workload.admitted
        if any(key.role != role for key, _ in keys) or (role == "head" and has_started):
            role = ""
        has_choice = any(key.flavors for key, _ in keys)
        priority = lead.alike.priority if role and job_order == "Priority" else 0
        models = frozenset(resources.only_models(used)) if has_choice and self.min_count > 1 else _ANY_MODEL
        places = _NOWHERE
        if any(key.shape.rules.topology for key, _ in keys):
            places = self._near(lead.source, rest), self.queue.refused.get(lead.job, frozenset())
        protects = self._protects(pods, rest)
        timing = _limit(pods), times <= self.queue.idled[lead.job]
        key = ClassKey(keys, rest, protects, role, priority, failures * has_choice, models, places, *timing)
        if len(pods) > 1 and self.queue.users.rules and len(parts := by_user(pods)) > 1:
            key = key._replace(users=parts)
        if lead.key.ungated and self.min_count > 1:
            key = key._replace(beside=self._needed_beside(lead))
        weight, request = lead.alike.job_rules
        after = resources.total(used, *(each.requests for each in pods)) if request else {}
        is_past = any(after.get(name, 0) > amount for name, amount in (request or {}).items())
        order: Order = (self.since, self.serial, *lead.turn)
        if job_order == "DRF":
            order = (not weight, by.dominant(used) / (weight or 1), since, max(p.serial for p in pods))
        elif job_order == "Priority":
            order = (-lead.alike.priority, *order)
        bump = lead.alike.bump
        return Request(pods, key, (not rest, -bump.at * bump.by_admin, is_past, *order), since, times)


def tallied(counts: Mapping[_K, int], key: _K, sign: int) -> Mapping[_K, int]:
    if left := counts.get(key, 0) + sign:
        return {**counts, key: left}
    return {each: count for each, count in counts.items() if each != key} or nothing()


def _total(counts: Iterable[tuple[Key, int]]) -> dict[str, int]:
    found: dict[str, int] = {}
    for key, count in counts:
        resources.add(found, key.shape.requests, count)
    return found


def _limit(pods: list[Record]) -> float:
    if not all(each.alike.limit for each in pods):
        return 0
    longest = max(each.alike.limit for each in pods)
    if any(each.key.non_preemptible for each in pods):
        return longest
    return 2 ** (round(log2(longest) * _LIMITS_A_DOUBLING) / _LIMITS_A_DOUBLING)


def by_user(pods: Iterable[Record]) -> tuple[tuple[str, Items], ...]:
    found: dict[str, dict[str, int]] = {}
    for each in pods:
        resources.add(found.setdefault(each.alike.user, {}), each.requests)
    return tuple((name, tuple(amounts.items())) for name, amounts in sorted(found.items()))


def by_limit(charges: Iterable[tuple[str, Amounts | Items]]) -> dict[str, int]:
    """With one key for each bound of each hard limit."""
    return {f"{limit} {key}": amount for limit, items in charges for key, amount in dict(items).items()}


def unit_of(record: Record, gone: Container[Record] = ()) -> Unit:
    """The pods that are evicted if this one is, and are not `gone` or going already. Heads come last."""
    pod_set, membership = record.pod_set, record.alike.membership
    if pod_set and pod_set.workload and membership and (membership.goes_whole or membership.role == "head"):
        rest = [each for each in pod_set.workload.admitted if not (each in gone or each.noticed)]
        return tuple(sorted(rest, key=lambda each: each.alike.role == "head"))
    if pod_set and pod_set.admitted_minimums:
        rest = [each for each in pod_set.admitted if not (each in gone or each.noticed)]
        if len(rest) <= pod_set.min_count:
            head = next((each for each in rest if each.alike.role == "head" and pod_set.workload), None)
            return unit_of(head, gone) if head else tuple(rest)
    return (record,)


def run_since(record: Record, bound_at: float) -> float:
    """A pod that a gang cannot do without joins the gang's run. No replacement starts `minRuntime` anew."""
    gang, membership = record.pod_set, record.alike.membership
    if gang and gang.workload and membership and membership.goes_whole:
        return min(bound_at, gang.workload.started)
    return min(bound_at, gang.started) if gang and 1 < len(gang.admitted) <= gang.min_count else bound_at


def started(unit: Iterable[Record], by: float = NEVER) -> float:
    """From when `minRuntime` counts. A head must not pass it before the pods that its job had `by` then."""
    times = [(each.at_work_since, each.alike.goes_last) for each in unit if each.at_work_since > -NEVER]
    if heads := [since for since, is_head in times if is_head]:
        return max([min(heads), *(since for since, _ in times if since <= by)])
    return min(times, default=(-NEVER,))[0]
