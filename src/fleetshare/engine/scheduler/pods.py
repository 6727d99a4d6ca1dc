"""A pod's record, and what alike pods share. Only `store.py` changes a record's phase, node or key."""

from dataclasses import dataclass, fields, replace
from enum import Enum, auto
from itertools import count
from math import ceil
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Charges, Flavor, Pod, Role, Surge
from fleetshare.engine.scheduler.nodes import NodeIndex, NodeState, Shape
from fleetshare.engine.scheduler.timers import NEVER

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.pending import RequestClass
    from fleetshare.engine.scheduler.queues import Queue
    from fleetshare.engine.scheduler.reservations import Nomination
    from fleetshare.engine.scheduler.workloads import PodSet

BINDING_SECONDS = 1.0
"""How long kube-scheduler is given to choose, before pods of another shape could get in the way."""
UNSCHEDULABLE_SECONDS = 10.0
"""A place is kept this long for a pod that it has turned down, since its view may be behind ours."""
SILENCE_SECONDS = 30.0
"""And this long for one of which nothing is said, as of a missing DRA claim or by another scheduler.
For a pod whose checks we all foresee, we wait out an outage."""

STAGE_SECONDS = 1800.0
"""A job whose later pods have not come by then is taken to have failed, or to need none."""

RESTART_SECONDS = 600.0
"""What an eviction is taken to cost, beside the time that the pod has run."""

_OWN = (
    *("uid", "namespace", "name", "created", "gated", "node", "started", "gone_by", "unschedulable"),
    *("job", "source", "nominated_node", "rank"),
)
_alike = attrgetter(*(each.name for each in fields(Pod) if each.name not in (*_OWN, "requests", "job_rules")))
_own = attrgetter(*_OWN)
_BLANK: dict[str, Any] = dict(zip(_OWN, _own(Pod("", "", "", {}))))


class Phase(Enum):
    NOT_READY = auto()
    """It has another controller's gate, its job is not known, or its admission has just failed."""
    PENDING = auto()
    ASSUMED = auto()
    """Admitted and not bound. A place is kept where we expect it."""
    UNSCHEDULABLE = auto()
    """Past the gate with no place. If room would help, it asks for that like a pending pod."""
    RUNNING = auto()
    TERMINATING = auto()
    OUTSIDE = auto()
    """It counts only against its node."""


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Key:
    """All about a pod that decides whether it may be admitted. There is one of each."""

    serial: int
    shape: Shape
    charges: Charges
    non_preemptible: bool
    may_pin: bool
    """Affinity cannot be widened again. So a pod that it might strand must be one that we can requeue."""
    may_steer: bool
    """Another scheduler may not heed a nominated node."""
    ungated: bool
    role: Role
    surge: Surge
    replaces: bool
    flavor: Flavor | None
    """The one that it has been given."""
    flavors: tuple["Key", ...]
    """One for each that it could be given."""

    @property
    def models(self) -> tuple[str, ...]:
        return self.flavor.models if self.flavor else ()

    def on(self, models: tuple[str, ...]) -> "Key":
        """With these models, or else its first choice."""
        matching = (each for each in self.flavors if each.models == models)
        return next(matching, self.flavors[0]) if self.flavors else self


@dataclass(slots=True, eq=False, weakref_slot=True)
class Template:
    pod: Pod
    """What alike pods share. Its own fields are blank."""
    gated: Key
    ungated: Key


class Templates:
    def __init__(self, nodes: NodeIndex) -> None:
        self._nodes, self._serials = nodes, count()
        self._templates: WeakValueDictionary[int, Template] = WeakValueDictionary()
        self._keys: WeakValueDictionary[object, Key] = WeakValueDictionary()

    def of(self, pod: Pod) -> Template:
        weight, request = pod.job_rules
        alike = _alike(pod)
        # By the hash alone, since the key would take as much memory again.
        found = self._templates.get(
            key := hash((alike, *pod.requests.items(), weight, *(request or {}).items()))
        )
        if not (found and _is_like(found.pod, pod, alike)):
            keys = self._key(pod, None, False), self._key(pod, None, True)
            found = self._templates[key] = Template(replace(pod, **_BLANK), *keys)
        return found

    def _key(self, pod: Pod, flavor: Flavor | None, ungated: bool) -> Key:
        flavors = tuple(self._key(pod.given(each), each, ungated) for each in pod.flavors)
        may_pin = not pod.unseen_needs or (pod.recreated and not pod.non_preemptible)
        rules = pod.placement._replace(topology=None) if ungated else pod.placement
        parts: tuple[Any, ...] = (
            self._nodes.shape(pod.constraints, pod.requests, rules),
            *(pod.charges, bool(pod.non_preemptible), may_pin, not (pod.own_scheduler or ungated), ungated),
            *("" if ungated else pod.role, pod.surge, pod.replaces, flavor, flavors),
        )
        if (found := self._keys.get(parts)) is None:
            found = self._keys[parts] = Key(next(self._serials), *parts)
        return found


def _is_like(known: Pod, pod: Pod, alike: object) -> bool:
    return (_alike(known), known.requests, known.job_rules) == (alike, pod.requests, pod.job_rules)


Loss: TypeAlias = tuple[int, int, bool]
EvictionOrder: TypeAlias = tuple[Loss, float, bool, float, float, int]


@dataclass(slots=True, eq=False)
class Record:
    """All that the scheduler knows of one pod."""

    template: Template
    key: Key
    """With a flavor from when it is nominated or assumed until it is bound."""
    serial: int
    since: float
    """When it began to wait, was admitted, or was bound."""

    # As in the `Pod` that we were last told of.
    uid: str = ""
    namespace: str = ""
    name: str = ""
    created: float = 0
    gated: bool = False
    bound_to: str = ""
    started: float | None = None
    gone_by: float | None = None
    unschedulable: Literal["", "room", "other"] = ""
    job: str = ""
    source: str = ""
    nominated_node: str = ""
    rank: tuple[int, ...] = ()

    phase: Phase = Phase.OUTSIDE
    node: NodeState | None = None
    """Where it is bound, or expected."""
    queue: "Queue | None" = None
    pod_set: "PodSet | None" = None
    pooled: bool = True
    """False if it is on a node outside the pool, or can use no other. Then it is no part of any share."""
    nomination: "Nomination | None" = None
    binding: bool = False
    """Only just admitted, so kube-scheduler is about to choose for it."""
    steered: bool = False
    """It was told of the node where we expect it."""
    keeps_room: bool = False
    """It was turned down, and would preempt the pods that got its room. So it is treated as if it ran."""
    evicting: bool = False
    """We have asked for its eviction, and not yet seen it begin."""
    noticed: bool = False
    """It runs, and has notice of its eviction. So its room counts as coming free."""
    wants_room: bool = False
    """It is unschedulable, and room would help."""
    has_arrived: bool = False
    """It has the place of an expected pod, and has yet to be released."""
    ends_at: float = NEVER
    """By its time limit, while it has a place."""
    history: "History | None" = None

    @property
    def alike(self) -> Pod:
        return self.template.pod

    @property
    def pod(self) -> Pod:
        return Pod(*_as_pod(self))

    def is_as(self, pod: Pod, template: Template) -> bool:
        return template is self.template and _own(pod) == _as_told(self)

    def take_in(self, pod: Pod, template: Template) -> None:
        self.template, self.uid, self.name, self.created = template, pod.uid, pod.name, pod.created
        self.gated, self.bound_to, self.started, self.gone_by = pod.gated, pod.node, pod.started, pod.gone_by
        self.unschedulable, self.job, self.source = pod.unschedulable, pod.job, pod.source
        self.namespace, self.nominated_node, self.rank = pod.namespace, pod.nominated_node, pod.rank

    @property
    def past(self) -> "History":
        """To be read. `remember` is for writing."""
        return self.history or _NO_HISTORY

    def remember(self) -> "History":
        self.history = self.history or History()
        return self.history

    @property
    def requests(self) -> Amounts:
        return self.key.shape.requests

    @property
    def of_pool(self) -> Amounts:
        return self.key.shape.requests if self.pooled else {}

    @property
    def is_waiting(self) -> bool:
        return self.phase is Phase.PENDING or self.wants_room

    @property
    def awaits_scale_up(self) -> bool:
        return self.phase is Phase.ASSUMED and self.node is not None and not self.node.bit

    @property
    def counts_as_running(self) -> bool:
        """Whether it has its room for longer than a moment, so that it may be a victim."""
        is_kept = self.phase is Phase.ASSUMED and (self.keeps_room or self.alike.expected == "later")
        return is_kept or self.phase is Phase.RUNNING

    @property
    def may_requeue(self) -> bool:
        """Whether it may be evicted because no node takes it, and would come back."""
        return self.alike.recreated and not self.alike.non_preemptible

    @property
    def is_stranded(self) -> bool:
        """Whether our own affinity may be what keeps it off every node. A gang has its own time-out."""
        return self.past.pinned and self.may_requeue and self.alike.min_count == 1

    @property
    def holds_room_in_vain(self) -> bool:
        """By a nominated node, unless kube-scheduler may have set that itself, to preempt there."""
        is_ours = self.queue is not None and self.queue.queued and not self.queue.observed
        has_no_place = self.phase in (Phase.NOT_READY, Phase.PENDING, Phase.UNSCHEDULABLE)
        may_preempt = self.unschedulable == "room" and self.alike.may_preempt
        return bool(self.nominated_node) and is_ours and has_no_place and not may_preempt

    @property
    def turn(self) -> tuple[bool, float, int, float, int]:
        """Within its job."""
        pod = self.template.pod
        return pod.role != "head", -pod.bump.at, -pod.priority, self.since, self.serial

    @property
    def running_since(self) -> float:
        """As `since`, but for a bound pod the time that the API server has stored."""
        return (self.bound_to and self.started) or self.since

    @property
    def run_start(self) -> float:
        """From when its time limit counts. A gang's pods have one clock, and a sweep's each their own."""
        job = self.pod_set and (self.pod_set.workload or (self.pod_set if self.alike.min_count > 1 else None))
        return min(self.since, job.started) if job else self.since

    @property
    def first_limit(self) -> tuple[float, float]:
        """When it reaches one, and how long that is."""
        pod, start = self.alike, ceil(self.run_start)
        if pod.job_limit is None:
            return start + pod.limit, pod.limit
        own = ceil(self.running_since) + pod.limit, pod.limit
        return min(own, (start + pod.job_limit, pod.job_limit)) if pod.job_limit else own

    @property
    def grace(self) -> float:
        """How long it has to stop, if we evict it."""
        pod = self.alike
        return pod.grace if pod.keeps_grace or not self.queue else min(pod.grace, self.queue.max_grace)

    def predates(self, spent_at: float) -> bool:
        """Whether it, or one whose place it takes, ran when a budget was spent."""
        return self.alike.replaces or (self.node is not None and self.running_since <= spent_at)

    @property
    def at_work_since(self) -> float:
        """From when `minRuntime` counts. One that has no node yet, or is being deleted, counts as old."""
        return self.since if self.bound_to and self.gone_by is None else -NEVER

    @property
    def is_going(self) -> bool:
        """Whether its room comes free with no further decision."""
        return self.phase is Phase.TERMINATING or self.noticed

    @property
    def loss(self) -> Loss:
        """First go the pods that are to go anyway. Heads go last, as their end is that of their workers.

        Before them go those that nothing recreates. Of one priority, those that are slow to stop go last.
        """
        pod, most = self.alike, self.queue.max_grace if self.queue else NEVER
        if self.gone_by is not None or self.past.evict_at:
            return -1, 0, False
        return 2 if pod.goes_last else not pod.recreated, pod.priority, pod.grace > most

    @property
    def gpus_at_work(self) -> float:
        """By how many GPU-seconds the cost of its eviction grows each second."""
        is_working = self.bound_to and self.gone_by is None and self.alike.loses_work
        return self.key.shape.gpus if is_working else 0

    def work_lost(self, now: float) -> float:
        """The GPU-seconds that its eviction costs: those of its run, of stopping and of starting again."""
        if not self.bound_to or self.gone_by is not None:
            return 0
        idle = RESTART_SECONDS + self.grace
        return self.key.shape.gpus * idle + self.gpus_at_work * (now - self.running_since)

    def eviction_order(self, now: float) -> EvictionOrder:
        """By `loss`, the least work, and then the youngest.

        Only what a bound pod stores counts, so that a forecast names the victims that the leader takes. Its
        times are whole seconds, and within one the highest name goes first: `w-10`, then `w-9`.
        """
        name = int.from_bytes(f"{self.namespace}/{self.name}".encode())
        return self.loss, self.work_lost(now), bool(self.bound_to), -self.running_since, -self.created, -name

    @property
    def time_out(self) -> float:
        """When its phase ends, if nothing is heard of it."""
        past = self.past
        match self.phase:
            case Phase.NOT_READY:
                return past.not_before or NEVER
            case Phase.ASSUMED if self.queue and self.alike.expected:
                is_late = self.alike.expected == "later"
                return self.since + (STAGE_SECONDS if is_late else self.queue.bind_timeout)
            case Phase.ASSUMED if self.binding:
                return self.since + BINDING_SECONDS
            case Phase.ASSUMED if self.gated or self.awaits_scale_up or self.keeps_room:
                return NEVER
            case Phase.ASSUMED if (
                self.unschedulable or self.alike.own_scheduler or not self.alike.placement.is_foreseen
            ):
                patience = UNSCHEDULABLE_SECONDS if self.unschedulable else SILENCE_SECONDS
                return max(self.since + patience, past.not_before)
            case Phase.UNSCHEDULABLE if past.give_up_at and self.is_stranded and not self.nomination:
                return max(past.give_up_at, past.not_before)
            case Phase.TERMINATING | Phase.RUNNING if self.gone_by is not None:
                return self.gone_by
            case Phase.RUNNING if self.queue and self.ends_at < NEVER:
                return max(self.ends_at - self.queue.notice * (not self.noticed), past.not_before)
        return NEVER


class Won(NamedTuple):
    """Others were evicted for a pod."""

    lacking: list[str]
    share: Amounts
    """Its tenant's, at the time."""


@dataclass(slots=True)
class History:
    """What few pods have."""

    pinned: bool = False
    """Its admission has added to its affinity."""
    give_up_at: float | None = None
    """If it was admitted to bring up a node, and none is coming: when it has waited as long as any should."""
    refused_on: tuple[str, ...] = ()
    """The nodes where it had room, and was turned down all the same. It is kept off those."""
    may_ask_for_room: bool = True
    """Not once it is likely that no node would take it."""
    won: Won | None = None
    keeps_limit: bool = False
    hosts: "tuple[RequestClass, ...]" = ()
    """It backfills their room. If its limit is raised, it is their guest."""
    is_covered: bool = False
    """It was admitted for a CapacityReservation."""
    evict_at: float = 0
    """As in its notice."""
    not_before: float = 0
    """When its admission or eviction may be tried again."""
    failures: int = 0
    failure: str = ""


_NO_HISTORY = History()
_ON_RECORD = {each: "bound_to" if each == "node" else each for each in _OWN}
_as_told = attrgetter(*_ON_RECORD.values())
_as_pod = attrgetter(*(_ON_RECORD.get(each.name, f"template.pod.{each.name}") for each in fields(Pod)))
