"""Try out placing and evicting pods, on top of the store and without changing it. `commit.py` makes it so."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from enum import Enum, auto
from typing import TypeAlias

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import advance, limits, peers
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store, mark
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.workloads import Unit

Rank: TypeAlias = tuple[float, ...]
"""A request may use the room that is reserved at later ranks, and not that of earlier ones."""
FIRST: Rank = (-1,)
LAST: Rank = (NEVER,)
Slots: TypeAlias = list[tuple[Shape, NodeState]]
"""A node for each pod."""


class When(Enum):
    """Which room counts."""

    NOW = auto()
    SOON = auto()
    """Once the terminating pods and the victims are gone."""
    EVER = auto()
    """Once all are gone that a queue could move, or that could end."""


def unreserved(
    node: NodeState, amounts: Amounts, rank: Rank, *, as_guest: bool = False, ends_by: float = NEVER
) -> Amounts:
    """What the reservations before this rank leave of these amounts on the node."""
    left, may_borrow = amounts, as_guest or ends_by < NEVER
    for reservation, kept in node.reserved.items() if node.bit else ():
        if reservation.rank < rank and not (may_borrow and reservation.lends(ends_by, as_guest=as_guest)):
            resources.add(left := dict(left), kept, -1)
    return left


class Transaction:
    def __init__(self, store: Store, rank: Rank, when: When = When.NOW, staying: float = -NEVER) -> None:
        """With `When.EVER`, the pods that have run since `staying` are taken to stay."""
        self.store, self.rank, self.when, self._staying = store, rank, when, staying
        self.as_guest = False
        """Whether it may have the reserved room that is lent to pods that can be evicted."""
        self.ends_by = NEVER
        """It may have the reserved room that is not needed before then."""
        self.stay: advance.Stay | None = None
        """If its pods are kept off the room of CapacityReservations."""
        self.passing: Container[Record] = ()
        """With `When.EVER`: those that do not stay, however long they have run."""
        self.within: dict[Shape, int] = {}
        """The nodes of the domain that such pods are kept to."""
        self.slots: Slots = []
        self.units: dict[Unit, None] = {}
        self.victims: dict[Record, None] = {}
        self.lost: dict[Queue, dict[str, int]] = {}
        """What the victims take of the pool, by tenant."""
        self.disrupted: Counter[str] | None = None
        """How many of them each disruption budget covers."""
        self._change: dict[NodeState, dict[str, int]] = {}
        self._log: list[tuple[Unit, int] | int] = []
        """Each eviction or its undoing, and each number of slots that there were before more were added."""

    def left(self, node: NodeState) -> Amounts:
        if not node.bit:
            return node.free
        left: Amounts = node.capacity if self.when is When.EVER else node.free
        if node.reserved:
            left = unreserved(node, left, self.rank, as_guest=self.as_guest, ends_by=self.ends_by)
        if self.when is When.SOON and node.terminating:
            left = resources.total(left, node.terminating)
        for each in self.staying_on(node) if self._staying > -NEVER else ():
            resources.add(left := dict(left), each.requests, -1)
        if change := self._change.get(node):
            left = resources.total(left, change)
        if self.stay and node in self.store.in_advance:
            placed = (shape.requests for shape, at in self.slots if at is node)
            resources.tighten(left := dict(left), advance.left(self.store, node, self.stay, placed))
        return left

    def staying_on(self, node: NodeState) -> Iterator[Record]:
        old = (each for each in node.pods if each.since <= self._staying and each not in self.passing)
        return (each for each in old if each.queue and not each.alike.of_node)

    def counts(self, record: Record) -> bool:
        """Whether a pod that has a place is still there at our time."""
        if self.when is When.EVER:
            stays = record.queue is None or record.alike.of_node or record.since <= self._staying
            return stays and record.gone_by is None
        return not (record in self.victims or (self.when is When.SOON and record.is_going))

    def usable(self, shape: Shape) -> int:
        """The nodes that one more such pod is allowed."""
        nodes = shape.nodes.bits & self.within[shape] if shape in self.within else shape.nodes.bits
        return nodes & peers.allowed(self, shape) if shape.minds_peers else nodes

    def candidates(self, shape: Shape, among: int = -1) -> Iterator[NodeState]:
        """Some nodes that include all on which one such pod has room. One that is yet to come is the last."""
        nodes = self.store.nodes
        yield from (nodes.capacity if self.when is When.EVER else nodes.free).fitting(shape, among)
        if nodes.is_elastic(shape) and shape not in self.within:
            yield nodes.scale_up
        if self.when is When.SOON:
            yield from filter(shape.may_use, (*self._change, *self.store.terminating))

    def exceeded_limits(self, asked: Assignment) -> Iterator[Limit]:
        """Of `shared_limits`. It spares adding up the reservations where all of them together would fit."""
        return filter(Limit.exceeded, self.shared_limits(asked, only_near=True))

    def shared_limits(self, asked: Assignment, *, only_near: bool = False) -> Iterator[Limit]:
        """With what is reserved before our rank, and without what will be gone by then."""
        store, is_soon = self.store, self.when is When.SOON
        start = len(store.nominations) * is_soon  # which are then counted whole
        for limit in limits.shared(asked):
            queue, used = limit.queue, dict(limit.used)
            if is_soon:
                resources.add(used, queue.nominated)
                resources.add(used, queue.going, -1)
            for tenant, amounts in self.lost.items():
                resources.add(used, amounts, -(queue in tenant.path))
            if only_near and not limit._replace(used=resources.total(used, store.reserved)).exceeded():
                continue
            for each in store.reservations[start : store.rank_index(self.rank)]:
                if (gathered := each.gathered()) and each.queue.queued and queue in each.queue.path:
                    resources.add(used, {} if each.lends(self.ends_by, as_guest=self.as_guest) else gathered)
            yield limit._replace(used=used)
        if self.stay and asked.non_preemptible and not self.stay.is_counted:
            yield advance.limit(store, asked, self.stay)

    def assume(self, shape: Shape, node: NodeState, count: int) -> None:
        self._log.append(len(self.slots))
        self.slots += [(shape, node)] * count
        resources.add(self._change.setdefault(node, {}), shape.requests, -count)

    def evict(self, unit: Unit, sign: int = 1) -> None:
        """With a sign of -1, give it back."""
        self._log.append((unit, sign))
        self._evict(unit, sign)

    def checkpoint(self) -> int:
        return len(self._log)

    def rollback(self, checkpoint: int) -> None:
        while len(self._log) > checkpoint:
            if isinstance(last := self._log.pop(), int):
                shape, node = self.slots[last]
                resources.add(self._change[node], shape.requests, len(self.slots) - last)
                del self.slots[last:]
            else:
                self._evict(last[0], -last[1])

    def budgets(self, records: Iterable[Record]) -> list[tuple[str, int]]:
        """For each of these pods, the disruption budgets that cover it."""
        covering = self.store.budgets
        running = (each for each in records if each.bound_to and each.gone_by is None)
        return [each for p in running for each in covering(p.pod)] if covering else []

    def spent(self) -> Counter[str]:
        """How many pods each disruption budget has yet to see go: our victims, and earlier ones."""
        if self.disrupted is None:
            self.disrupted = Counter(name for name, _ in self.budgets((*self.store.evicting, *self.victims)))
        return self.disrupted

    def _evict(self, unit: Unit, sign: int) -> None:
        for name, _ in self.budgets(unit) if self.disrupted is not None else ():
            self.spent()[name] += sign
        mark(self.units, unit, sign)
        for record in unit:
            mark(self.victims, record, sign)
            if record.node and record.queue:
                resources.add(self.lost.setdefault(record.queue, {}), record.of_pool, sign)
                resources.add(change := self._change.setdefault(record.node, {}), record.requests, sign)
                if not change and sign < 0 and not self.slots:
                    del self._change[record.node]
