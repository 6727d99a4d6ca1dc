"""Whose turn it is in a cycle: by tier, and within one down the tree in DRF order."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush, heapreplace
from itertools import count, pairwise
from typing import Any

from fleetshare.engine.scheduler import entitlement
from fleetshare.engine.scheduler.entitlement import Tier
from fleetshare.engine.scheduler.pending import Pending, RequestClass
from fleetshare.engine.scheduler.queues import Queue, Tree
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.transaction import Rank


class Turns:
    """The active classes, and the parked ones that could use room which has come free while that lasts."""

    def __init__(self, store: Store, pending: Pending, gained: int | None) -> None:
        self._store, self._pending, self._gained = store, pending, gained or 0
        woken = pending.could_use_room(gained) if gained is not None else ()
        self._listed = dict.fromkeys([*pending.active, *woken])
        self._orders: dict[Tier, Order] = defaultdict(lambda: Order(store.tree))
        self._tier, self._is_over = Tier.NOMINATED, False
        self._in_vain: dict[object, Rank] = {}
        self._in_vain_at = store.moves

    def fill(self) -> Iterator[None]:
        for waiting in self._listed:
            self._orders[entitlement.tier(self._store, waiting)].add(waiting)
            yield

    def __iter__(self) -> Iterator[RequestClass]:
        while self._orders:
            order = self._orders[tier := min(self._orders)]
            self._tier = tier
            if tier == Tier.SHARE and (oldest := self._oldest_past_its_share()):
                yield oldest
            while not self._is_over and (waiting := order.take()):
                if not self._is_worth_trying(waiting):
                    continue
                if waiting.blocked is None and (actual := entitlement.tier(self._store, waiting)) > tier:
                    self._orders[actual].add(waiting)
                else:
                    yield waiting
            del self._orders[tier]

    def went(self, waiting: RequestClass) -> None:
        """Its first request has gone. Its next, and any new class of its tenant, get a turn."""
        active = self._pending.active
        for each in waiting.queue.classes.values():
            if each in active and (each is waiting or each not in self._listed):
                self._listed[each] = None
                self._orders[max(self._tier, entitlement.tier(self._store, each))].add(each)
        self._is_over = not active and next(self._pending.could_use_room(self._gained), None) is None

    def _is_worth_trying(self, waiting: RequestClass) -> bool:
        if waiting in self._pending.active:
            return True
        if self._in_vain_at != self._store.moves:
            self._in_vain, self._in_vain_at = {}, self._store.moves
        return self._pending.could_gain(waiting, self._gained, self._in_vain)

    def _oldest_past_its_share(self) -> RequestClass | None:
        """DRF might never come to a request that is larger than its tenant's share, so its age counts."""
        entitled = [each for each in self._listed if each.rank[0] == Tier.SHARE]
        if all(each.entitlements[0].within for each in entitled):
            return None
        oldest = next(filter(self._is_worth_trying, sorted(entitled, key=lambda each: each.rank)), None)
        return oldest if oldest and not oldest.entitlements[0].within else None


class Order:
    """Takes classes in hierarchical DRF order, from a tree of heaps.

    At each group, the member that has least for its weight goes first; of equals, the longest waiting.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._heaps: dict[Queue, list[tuple[Any, int, Any]]] = defaultdict(list)
        self._listed: set[Queue] = set()
        self._taken_from: tuple[Queue, ...] = ()
        self._serials = count()

    def add(self, waiting: RequestClass) -> None:
        self._list_again()
        heappush(self._heaps[waiting.queue], (waiting.first.order, next(self._serials), waiting))
        self._list(waiting.queue.path, waiting.since)

    def take(self) -> RequestClass | None:
        self._list_again()
        queue = self._tree.root
        if not self._heaps[queue]:
            return None
        while queue.rules is None:
            queue = heappop(self._heaps[queue])[2]
            self._listed.remove(queue)
        self._taken_from = queue.path
        heap = self._heaps[queue]
        while queue.users.rules and (top := heap[0][2]).requests and top.first.order > heap[0][0]:
            heapreplace(heap, (top.first.order, next(self._serials), top))  # its user has had a turn since
        found: RequestClass = heappop(heap)[2]
        return found

    def _list_again(self) -> None:
        """Only now is it known what became of the last class, and so where its tenant stands."""
        path, self._taken_from = self._taken_from, ()
        for index, queue in enumerate(path[:-1]):
            if (heap := self._heaps[queue]) and queue not in self._listed:
                key, _, top = heap[0]
                self._list(path[index:], key[-1] if queue.rules is None else top.since)

    def _list(self, path: tuple[Queue, ...], since: float) -> None:
        for queue, parent in pairwise(path):
            if queue in self._listed:
                return
            self._listed.add(queue)
            heappush(self._heaps[parent], ((*self._tree.level(queue), since), next(self._serials), queue))
