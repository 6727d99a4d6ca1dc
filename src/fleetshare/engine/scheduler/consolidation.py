"""Move small pods to clear nodes, for a request that fits what is free but no node."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import guests, placement
from fleetshare.engine.scheduler.entitlement import Entitlement
from fleetshare.engine.scheduler.nodes import PLENTY, NodeState, Shape
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.transaction import Transaction, When
from fleetshare.engine.scheduler.victims import Reclaim, goes_alone
from fleetshare.engine.scheduler.workloads import Unit


class Consolidation(Reclaim):
    """The pods that reclaim could take; and of any tenant, the smaller ones that have room elsewhere."""

    def __init__(self, trial: Transaction, way: Entitlement, waiting: RequestClass, now: float) -> None:
        super().__init__(trial, way, waiting, now)
        self._way, self._waiting, self._may_reclaim = way, waiting, way.within and self.tree.rules.evict
        self._may_reclaim &= not way.by_past_use
        self.guests = guests.present(waiting) if self._may_reclaim else {}
        self._plain = self._reclaim()

    def find_tenants(self, above_share: list[Queue]) -> None:
        """All, if any room is free on its nodes, and that and what is borrowed come to enough."""
        nodes, root = self.trial.store.nodes, self.tree.root
        usable = reduce(or_, (shape.nodes.bits for shape, _ in self.asked.needs))
        for name in self.lacking:
            lent = sum(each.excess().get(name, 0) for each in above_share) * self._may_reclaim
            is_too_little = root.limit[name] - root.taken(name) + lent < self.asked.of_pool[name]
            if is_too_little or not any(nodes.free.richest(usable, name)):
                return
        self.tenants = {each: None for each in self.tree.tenants.values() if each.preemptible.pods}

    def new_places(self) -> dict[Record, tuple[Shape, NodeState]] | None:
        trial, moved, found = self.trial, self._sort_out()[1], {}
        checkpoint = trial.checkpoint()
        for record in sorted(moved, key=lambda each: each.key.shape.size, reverse=True):
            shape = self._successor(record)
            if not shape or placement.fill(trial, shape, 1) or not trial.slots[-1][1].bit:
                break
            found[record] = trial.slots[-1]
        trial.rollback(checkpoint)
        return found if len(found) == len(moved) else None

    def shortages(self) -> Iterator[tuple[Queue, list[str]]]:
        """A pod that is moved gives nothing back."""
        return self._sort_out()[0].shortages()

    def helps(self, record: Record, keys: list[str]) -> bool:
        return super().helps(record, keys) and self._is_reclaimed(self._sort_out()[0], record)

    def _is_due(self, tenant: Queue, unit: Unit, amounts: Amounts) -> bool:
        return self._successor(unit[0]) is not None or self._is_reclaimed(self._plain, unit[0])

    def _above(self, tenant: Queue, resource: str) -> int:
        return PLENTY

    def _reclaim(self) -> Reclaim:
        trial = Transaction(self.trial.store, self.trial.rank, When.SOON)
        (rule := Reclaim(trial, self._way, self._waiting, self.now)).guests = self.guests
        return rule

    def _is_reclaimed(self, reclaim: Reclaim, record: Record) -> bool:
        return self._may_reclaim and record.queue is not self.asked.queue and bool(reclaim.unit(record))

    def _sort_out(self) -> tuple[Reclaim, list[Record]]:
        """The victims that reclaim could take, and the others."""
        reclaim, moved = self._reclaim(), list[Record]()
        for unit in self.trial.units:
            if self._is_reclaimed(reclaim, unit[0]):
                reclaim.trial.evict(unit)
            else:
                moved += unit
        return reclaim, moved

    def _successor(self, record: Record) -> Shape | None:
        """None unless it may be moved. It is smaller than the request, so moves come to an end."""
        pod, asked = record.alike, self.asked.of_pool
        devices = sum(shape.devices * count for shape, count in self.asked.needs)
        is_smaller = all(record.requests.get(name, 0) < asked[name] for name in self.lacking)
        is_smaller &= record.key.shape.devices < max(devices, 1)
        if pod.movable_to is None or pod.placement.topology or not (is_smaller and goes_alone(record)):
            return None
        if not (record.bound_to and record.may_requeue):
            return None
        return self.trial.store.nodes.shape(pod.movable_to, record.requests, pod.placement)
