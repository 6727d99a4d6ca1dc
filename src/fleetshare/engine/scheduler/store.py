"""Every total and index. `move` is the one way to change a pod's part in them, and it logs what changed."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Budgets, Decisions, Node, Pod, UsersRules
from fleetshare.engine.scheduler.nodes import NodeIndex, NodeState, Shape
from fleetshare.engine.scheduler.pods import Phase, Record, Template, Templates
from fleetshare.engine.scheduler.queues import Queue, Tree
from fleetshare.engine.scheduler.timers import NEVER, Timers
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.scheduler.workloads import BackOff, PodSet, Workload, tallied

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.advance import Advance
    from fleetshare.engine.scheduler.reservations import Nomination, ReservedRoom, Succession
    from fleetshare.engine.scheduler.transaction import Rank, Slots

_K = TypeVar("_K")
_TOTAL = {
    Phase.ASSUMED: "used",
    Phase.RUNNING: "used",
    Phase.UNSCHEDULABLE: "unschedulable",
    Phase.TERMINATING: "terminating",
}
_NO_TAGS = frozenset[Hashable]()
_TURN, _RANK, _END = attrgetter("turn"), attrgetter("rank"), attrgetter("ends_at")


@dataclass(slots=True)
class Changes:
    """The log: what has changed since the last cycle began."""

    queues: dict[Queue, None] = field(default_factory=dict)
    """Their use, share, rules or requests."""
    nodes: int = 0
    """They have gained room, or less of it is reserved."""
    freed: bool = False
    """So has some node or limit."""
    victims: bool = False
    """Any search for victims could now end otherwise."""
    idle: bool = False
    """A pod has become idle, so any request could now find a victim."""
    started: dict[Queue, None] = field(default_factory=dict)
    """They have a new pod that may be a victim."""
    capacity: bool = False
    """What some node could ever hold."""
    rules: bool = False
    oldest_gone: float = NEVER
    """When the first of the pods that have left their nodes had started."""

    def __bool__(self) -> bool:
        return bool(self.queues or self.started) or self.freed or self.victims or self.capacity or self.rules


class Store:
    def __init__(self, budgets: Budgets | None) -> None:
        self.work: Counter[str] = Counter()
        """How many attempts, searches, fit tests and so on there have been."""
        self.tree, self.nodes, self.timers, self.budgets = Tree(), NodeIndex(self.work), Timers(), budgets
        self.templates, self.serials = Templates(self.nodes), count()
        self.now = 0.0
        """Of the last cycle."""
        self.moves = 0
        """It goes up whenever some node's pods or reservations change."""
        self.lacking: dict[Hashable, tuple[str, ...]] = {}
        """What `placement` has worked out since a node's pods, or the rules, last changed."""
        self.pods: dict[str, dict[str, Record]] = {}
        """By namespace and UID."""
        self.assumed: dict[NodeState | None, dict[Record, None]] = {}
        """By the node where they are expected."""
        self.arrived: dict[Record, None] = {}
        self.binding: dict[Shape, int] = {}
        self.unsteered = 0
        """How many of those kube-scheduler chooses for."""
        self.tagged: dict[Hashable, dict[Record, None]] = {}
        """The pods that have a place, by each of their tags."""
        self.lowest_priority, self.longest_grace = 0, 0.0
        """Of all the pods that tenants have had."""
        self.timed = 0
        """How many pods have a place and a time limit."""
        self.idle: dict[Record, None] = {}
        """Those that may be victims."""
        self.evicting: dict[Record, None] = {}
        self.terminating: dict[NodeState, int] = {}
        """How many such pods each has."""
        self.wanted: dict[str, int] = {}
        """All that pending pods ask for, whether or not they could run."""
        self.back_offs: dict[tuple[str, str], BackOff] = {}
        """By namespace and job."""
        self.reservations: list[ReservedRoom] = []
        """By rank."""
        self.reserved: dict[str, int] = {}
        """All their slots together."""
        self.advance: list[Advance] = []
        """The CapacityReservations that have not ended, in the order in which they were made."""
        self.in_advance: dict[NodeState, list[Advance]] = {}
        self.nominations: dict[Nomination, None] = {}
        self.successions: dict[Succession, None] = {}
        self.set_free: dict[Record, bool] = {}
        """Unbound when their tenant went. Each with whether a hard limit may keep its gate."""

        self.changes, self.decisions = Changes(), Decisions()
        # These are also taken during a cycle.
        self.stale: dict[PodSet, None] = {}
        """Their next requests may have changed."""
        self.stale_users: dict[User, None] = {}
        self.stale_demand: dict[Queue, None] = {}
        self.overbooked: dict[NodeState, None] = {}
        self.misnominated: dict[Record, None] = {}
        """They may hold room in vain."""
        self.reprieved: dict[Record, None] = {}
        """They have been told of an eviction that no one may need any more."""
        self.is_repooled = False
        """Whether pods may have entered or left the pool."""

    def find(self, pod: Pod) -> Record | None:
        return self.pods.get(pod.namespace, {}).get(pod.uid)

    def records(self) -> Iterator[Record]:
        return (record for own in self.pods.values() for record in own.values())

    def add(self, pod: Pod, template: Template, since: float) -> Record:
        record = Record(template, template.gated, next(self.serials), since, pod.uid, pod.namespace)
        self.pods.setdefault(pod.namespace, {})[pod.uid] = record
        return record

    def remove(self, record: Record) -> None:
        self.move(record, Phase.OUTSIDE)
        self.reprieved.pop(record, None)
        self.changes.victims |= self.set_free.pop(record, None) is not None
        del (own := self.pods[record.namespace])[record.uid]
        if not own:
            del self.pods[record.namespace]

    def set_node(self, name: str, spec: Node | None, labels: Mapping[str, str] | None, pooled: bool) -> None:
        """One that is gone has None for its labels."""
        node, exists, labels = self.nodes.get(name), labels is not None, labels or {}
        node.exists, was_pooled, path = exists, bool(node.bit & self.nodes.pooled), node.path
        if (node.spec, node.labels, was_pooled) != (spec, labels, pooled):
            self.nodes.put(node, spec, labels, pooled)
            self._touch(node)
            for record in list(node.pods) if (pooled, node.path) != (was_pooled, path) else ():
                self.move(record, record.phase, node)
            self.overbooked[node], self.is_repooled, self.changes.capacity = None, True, True
            self.changes.victims = True
            self.gained(node)
        self.nodes.drop_if_unused(node)

    def repool(self) -> None:
        """After nodes have changed: an unbound pod is in the pool if it can use some node of it."""
        self.is_repooled = False
        if flipped := self.nodes.review_pool():
            self.changes.rules = True
            for record in self.records():
                if record.queue and not record.bound_to and record.key.shape.nodes in flipped:
                    self.move(record, record.phase, record.node, nomination=None)

    def move(
        self,
        record: Record,
        phase: Phase,
        node: NodeState | None = None,
        told: tuple[Pod, Template] | None = None,
        models: tuple[str, ...] = (),
        **fields: Any,
    ) -> None:
        """Set the record's phase, its node, what we were told of it, its flavor, and any other fields."""
        was, queue, place, taken = record.phase, record.queue, self._place(record), _taken(record)
        since, old_key, was_gated = record.since, record.key, record.gated
        was_preemptible = queue is not None and record in queue.preemptible.pods
        was_idle = record in self.idle
        for each in (record.node, node):
            if each:
                self._touch(each)
        self._count(record, -1)
        if told:
            record.take_in(*told)
        record.phase, record.node = phase, node
        if phase is not was:
            record.binding = record.steered = record.keeps_room = record.evicting = record.wants_room = False
            record.nomination, record.noticed, record.has_arrived = None, False, False
        for name, value in fields.items():
            setattr(record, name, value)
        key = record.template.ungated if record.wants_room else record.template.gated
        if key.flavors and (record.nomination or phase in (Phase.ASSUMED, Phase.TERMINATING)):
            key = key.on(models or old_key.models)
        record.key = key
        record.queue = None if phase is Phase.OUTSIDE else self.tree.tenants[record.namespace]
        is_pooled = node.bit & self.nodes.pooled if node and record.bound_to else key.shape.nodes.in_pool
        record.pooled = bool(is_pooled)
        self._count(record, 1)
        self.timers.set(record, record.time_out)
        if record.alike.is_idle != was_idle and self.tree.rules.evict_idle:
            self.changes.victims = True
            self.changes.idle |= record in self.idle
        if record.nominated_node and record.holds_room_in_vain:
            self.misnominated[record] = None

        if record.past.evict_at and not record.is_going:
            self.reprieved[record] = None

        if (new_place := self._place(record)) != place:
            self._occupy(record, *place, -1)
            self._occupy(record, *new_place, 1)
            if place[0]:
                self.changes.oldest_gone = min(self.changes.oldest_gone, since)
                self.nodes.drop_if_unused(place[0])
        if phase is Phase.RUNNING and was is not phase and (pod_set := record.pod_set):
            pod_set.ever_bound, pod_set.started = pod_set.ever_bound + 1, min(pod_set.started, record.since)
            if pod_set.workload:
                pod_set.workload.started = min(pod_set.workload.started, record.since)
        if queue := queue or record.queue:
            if record in queue.preemptible.pods and not was_preemptible:
                self.changes.started[queue] = None
            if taken != _taken(record) or was_gated != record.gated or not (taken and taken[0] == "used"):
                self.changes.queues[queue] = self.stale_demand[queue] = None
                self.changes.freed |= bool(taken) and taken != _taken(record)

    def recount_users(self, tenant: Queue, rules: UsersRules | None) -> None:
        tenant.users.follow(rules)
        for each in self.pods.get(tenant.name, {}).values() if rules else ():
            if (each.phase in _TOTAL or each.nomination) and not each.alike.of_node:
                tenant.users.count(each, 1)

    def reserve(self, reservation: "ReservedRoom", slots: "Slots", new_rank: "Rank" = ()) -> None:
        """Keep these slots for it, in place of those that it had."""
        before, after, self.moves = reservation.by_node, by_node(slots), self.moves + 1
        if before:
            del self.reservations[self.reservations.index(reservation, self.rank_index(reservation.rank))]
        reservation.slots, reservation.by_node, reservation.rank = slots, after, new_rank or reservation.rank
        if after:
            insort(self.reservations, reservation, key=_RANK)
        reservation.known_gathered = None
        for node in (*before, *after):
            _forget_gathered(node)
        for node, amounts in after.items():
            resources.add(self.reserved, amounts)
            node.reserved[reservation], self.nodes.reserved[node] = amounts, None
        for node, amounts in before.items():
            resources.add(self.reserved, amounts, -1)
            if new_rank or after.get(node) != amounts:
                self.gained(node)
            if node not in after:
                del node.reserved[reservation]
                if not node.reserved:
                    del self.nodes.reserved[node]
                    self.nodes.drop_if_unused(node)

    def rank_index(self, rank: "Rank") -> int:
        """How many reservations rank before this."""
        return bisect_left(self.reservations, rank, key=_RANK)

    def gained(self, node: NodeState) -> None:
        self.changes.nodes, self.changes.freed = self.changes.nodes | node.bit, True

    def settle(self, pod_set: PodSet, now: float) -> None:
        """Count what follows from all of a stale pod set's members together."""
        queue, workload = pod_set.queue, pod_set.workload
        if pod_set.is_protected or pod_set.whole:
            self._count_protected(pod_set)
        if workload:
            self.count_lone_heads(workload, now)
        if not pod_set.admitted:
            pod_set.ever_bound, pod_set.deadline, pod_set.waited_for_nodes = 0, None, False
            pod_set.started = NEVER
            self.timers.set(pod_set, NEVER)
        if workload and not workload.admitted:
            workload.started = NEVER
        if not pod_set.members and queue.pod_sets.get(pod_set.name) is pod_set:
            del queue.pod_sets[pod_set.name]

    def _count_protected(self, pod_set: PodSet) -> None:
        queue, whole = pod_set.queue, pod_set.pooled if pod_set.is_protected else {}
        if pod_set.is_protected and pod_set.lacks_members:
            resources.raise_to(whole, pod_set.whole)
            # One that is older than the queue may be completed, also by a leader that never saw it whole.
            for each in (each for each in pod_set.admitted if each.alike.pre_existing):
                resources.raise_to(whole, {r: n * each.alike.min_count for r, n in each.of_pool.items()})
        pod_set.whole, protected = whole, resources.total(whole, pod_set.others) if whole else {}
        resources.add(protected, pod_set.pooled, -bool(whole))
        if protected != pod_set.protected:
            resources.add(queue.non_preemptible, pod_set.protected, -1)
            resources.add(queue.non_preemptible, protected)
            if queue.joint:
                queue.joint.recount(queue)
            pod_set.protected, self.changes.queues[queue] = protected, None

    def count_lone_heads(self, workload: Workload, now: float) -> None:
        queue, (lone, until) = workload.queue, workload.lone_heads(now)
        self.timers.set(workload, until)
        if lone != workload.lone:
            resources.add(queue.lone_heads, workload.lone, -1)
            resources.add(queue.lone_heads, lone)
            workload.lone, self.changes.queues[queue] = lone, None
        if not workload.pod_sets and queue.workloads.get(workload.name) is workload:
            del queue.workloads[workload.name]

    def _touch(self, node: NodeState) -> None:
        node.room_at, self.moves = None, self.moves + 1
        self.lacking.clear()
        if node.reserved:
            _forget_gathered(node)

    def _place(self, record: Record) -> tuple[NodeState | None, Amounts, bool, frozenset[Hashable]]:
        """Its node, what it takes there, whether no queue will ever move it, and its tags.

        A placeholder, of negative priority and no tenant, takes nothing: kube-scheduler preempts it.
        """
        if record.node is None:
            return None, {}, False, _NO_TAGS
        is_outside = record.phase is Phase.OUTSIDE
        stays = (is_outside or record.alike.of_node) and record.gone_by is None
        is_placeholder = stays and is_outside and record.alike.priority < 0
        if is_placeholder:
            return record.node, {}, stays, _NO_TAGS
        return record.node, record.requests, stays, record.key.shape.rules.tags

    def _occupy(
        self,
        record: Record,
        node: NodeState | None,
        taken: Amounts,
        stays: bool,
        tags: frozenset[Hashable],
        sign: int,
    ) -> None:
        if node is None:
            return
        mark(node.pods, record, sign)
        self.nodes.free.add(node, taken, -sign)
        if stays:
            self.nodes.capacity.add(node, taken, -sign)
            self.changes.capacity = True
        for tag in tags:
            mark(self.tagged.setdefault(tag, {}), record, sign)
            if not self.tagged[tag]:
                del self.tagged[tag]
        if record.bound_to and self.nodes.passed_over:
            self.nodes.passed_over &= ~node.bit
        if sign < 0 or tags:  # one more pod can even a spread out
            self.gained(node)
        if sign > 0 and node in self.assumed:
            self.overbooked[node] = None

    def _count(self, record: Record, sign: int) -> None:
        queue, phase, key, alike = record.queue, record.phase, record.key, record.template.pod
        if queue is None:
            return
        total, of_pool = _TOTAL.get(phase), record.of_pool
        if total:
            queue.add(total if record.pooled else "unpooled", record.requests, sign)
        if record.nomination:
            queue.add("nominated", of_pool, sign)
        if total or record.nomination:
            if queue.users.rules and not alike.of_node:
                self.stale_users[queue.users.count(record, sign)] = None
            for name, items in key.charges:
                resources.add(queue.charged.setdefault(name, {}), dict(items), sign)
                if not queue.charged[name]:
                    del queue.charged[name]
            if key.non_preemptible and phase is not Phase.TERMINATING:
                resources.add(
                    queue.non_preemptible, resources.only_gpus(of_pool) if alike.of_node else of_pool, sign
                )
                if queue.joint:
                    queue.joint.recount(queue)
                if alike.by_budget:
                    resources.add(queue.by_budget, of_pool, sign)

        if phase is Phase.PENDING:
            resources.add(self.wanted, of_pool, sign)
            for name in {name for flavor in alike.flavors for name in flavor.models}:
                resources.add(self.wanted, {name: alike.requests[resources.plain(name)]}, sign)
        elif phase is Phase.ASSUMED:
            mark(self.assumed.setdefault(record.node, {}), record, sign)
            if not self.assumed[record.node]:
                del self.assumed[record.node]
            if record.gated and alike.expected != "later":
                resources.add(queue.unwritten, of_pool, sign)
            if record.has_arrived:
                mark(self.arrived, record, sign)
            if record.binding:
                _tally(self.binding, key.shape, sign)
                self.unsteered += sign * (not record.steered)
        if record.is_going:
            mark(queue.leaving, record, sign)
            if record.noticed:
                queue.add("noticed", of_pool, sign)
            if record.node and record.node.bit:
                resources.add(record.node.terminating, record.requests, sign)
                _tally(self.terminating, record.node, sign)
            if record.evicting or record.noticed:
                mark(self.evicting, record, sign)
        if key.surge.beyond and total == "used":
            _tally(queue.surges, key.surge.beyond, sign)
        has_a_place = record.counts_as_running or record.awaits_scale_up
        if has_a_place and queue.queued and record.pooled and not (key.non_preemptible or record.noticed):
            queue.preemptible.count(record, sign)
            if alike.is_idle:
                mark(self.idle, record, sign)
        is_member = total and queue.queued and phase is not Phase.TERMINATING and record.gone_by is None
        if record.is_waiting or (record.job and is_member):
            self._join(queue, record, sign)
        if alike.limit and total == "used":
            record.ends_at = record.first_limit[0] if sign > 0 else record.ends_at
            sort_in(queue.ending, record, _END, sign)
            record.ends_at, self.timed = record.ends_at if sign > 0 else NEVER, self.timed + sign

    def _join(self, queue: Queue, record: Record, sign: int) -> None:
        alike, is_pending = record.alike, record.phase is Phase.PENDING
        name = record.job if record.job and queue.queued else f" {record.uid}"
        if (pod_set := queue.pod_sets.get(name)) is None:
            pod_set = queue.pod_sets[name] = PodSet(queue, name, record.created, record.serial)
        pod_set.since, record.pod_set = min(pod_set.since, record.created), pod_set if sign > 0 else None
        pod_set.members += sign
        pod_set.confined += sign * record.template.gated.shape.is_confined
        self.stale[pod_set] = None
        if alike.membership and queue.queued:
            self._join_workload(pod_set, record, sign)
        if record.nomination or not is_pending:
            if record.pooled:
                pod_set.in_pool = tallied(pod_set.in_pool, record.key, sign)
            else:
                pod_set.off_pool = tallied(pod_set.off_pool, record.key, sign)
            pod_set.non_preemptible += sign * record.key.non_preemptible
        if is_pending and record.nomination:
            pod_set.nominations = tallied(pod_set.nominations, record.nomination, sign)
        elif not is_pending:
            mark(pod_set.admitted, record, sign)
            pod_set.expected_soon += sign * (alike.expected == "soon")
            pod_set.expected_later += sign * (alike.expected == "later")
            is_turned_down = record.unschedulable and not (record.bound_to or record.awaits_scale_up)
            if is_turned_down or record.phase is Phase.UNSCHEDULABLE:
                pod_set.unschedulable = tallied(pod_set.unschedulable, record.source, sign)
        if alike.min_count > 1 and queue.queued and is_pending:
            pod_set.waiting_minimums = tallied(pod_set.waiting_minimums, alike.min_count, sign)
        elif alike.min_count > 1 and queue.queued:
            pod_set.admitted_minimums = tallied(pod_set.admitted_minimums, alike.min_count, sign)
        if record.is_waiting and not record.nomination:
            like = record.source, record.key, alike.user
            sort_in(pods := pod_set.waiting.setdefault(like, []), record, _TURN, sign)
            if not pods:
                del pod_set.waiting[like]
                pod_set.waiting = pod_set.waiting or {}  # an emptied map keeps its size
            if alike.bump.at and not (alike.bump.by_admin or alike.user in queue.users.by_name):
                self.stale_users[queue.users.get(alike.user)] = None
                own = (s for s in queue.pod_sets.values() if any(k[2] == alike.user for k in s.waiting))
                self.stale.update(dict.fromkeys(own if queue.users.rules is None else ()))

    def _join_workload(self, pod_set: PodSet, record: Record, sign: int) -> None:
        assert record.alike.membership is not None
        (name, role, goes_whole), queue = record.alike.membership, pod_set.queue
        if (workload := queue.workloads.get(name)) is None:
            workload = queue.workloads[name] = Workload(queue, name)
        pod_set.workload, is_admitted = workload, record.phase is not Phase.PENDING
        workload.goes_whole = goes_whole if sign > 0 else workload.goes_whole
        keeps_all = goes_whole and record.key.non_preemptible and not record.alike.pre_existing
        workload.non_preemptible += sign * (is_admitted and keeps_all)
        workload.roles[role, is_admitted] += sign
        _tally(workload.pod_sets, pod_set, sign)
        if is_admitted:
            mark(workload.admitted, record, sign)
        self.stale.update(dict.fromkeys(workload.pod_sets))


def by_node(slots: "Slots") -> dict[NodeState, dict[str, int]]:
    found: dict[NodeState, dict[str, int]] = {}
    for shape, node in slots:
        resources.add(found.setdefault(node, {}), shape.requests)
    return found


def sort_in(members: list[_K], member: _K, by: Callable[[_K], Any], sign: int) -> None:
    if sign > 0:
        insort(members, member, key=by)
    else:
        del members[members.index(member, bisect_left(members, by(member), key=by))]


def _forget_gathered(node: NodeState) -> None:
    for each in node.reserved if node.bit else ():
        each.known_gathered = None


def _taken(record: Record) -> tuple[object, ...]:
    """All that it counts for against limits."""
    total, key = _TOTAL.get(record.phase) or (record.nomination and "nominated"), record.key
    if not total:
        return ()
    return total, record.pooled, key.shape.requests, key.charges, key.non_preemptible, record.noticed


def mark(members: dict[_K, None], member: _K, sign: int) -> None:
    if sign > 0:
        members[member] = None
    else:
        del members[member]


def _tally(counts: dict[_K, int], key: _K, sign: int) -> None:
    if left := counts.get(key, 0) + sign:
        counts[key] = left
    else:
        del counts[key]
