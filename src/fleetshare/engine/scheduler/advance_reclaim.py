"""Make room for a job that a CapacityReservation covers, whatever `minRuntime`, `Patient` or the cap say."""

from collections.abc import Iterable

from fleetshare.engine.scheduler.entitlement import Entitlement
from fleetshare.engine.scheduler.nodes import NodeState
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.transaction import Transaction
from fleetshare.engine.scheduler.victims import Borrowers, Reclaim
from fleetshare.engine.scheduler.workloads import unit_of

_LATE_SECONDS = 30  # after the start, by when the victims have stopped


class ForReservation(Reclaim):
    """On the nodes that it selects: the pods of tenants that are above their share, its own among those."""

    def __init__(self, trial: Transaction, way: Entitlement, waiting: RequestClass, now: float) -> None:
        super().__init__(trial, way, waiting, now)
        assert waiting.queue.advance is not None
        self._use, self.any_size, self.guaranteed = waiting.queue.advance, True, waiting.queue
        self.reservation = self._use.for_so_much(self._use.amounts).spec
        self.needed_at, self._selected = max(now, self.reservation.start), self._use.selected

    @property
    def due(self) -> float:
        return self.now

    @property
    def is_last_resort(self) -> bool:
        return False

    def on_its_nodes(self) -> dict[Record, None]:
        """If those make no room, these go too, whatever their tenant's share."""
        there = (pod for each in self._use.reservations for node in each.by_node for pod in node.pods)
        units = (unit_of(each) for each in there if each.queue and each in each.queue.preemptible.pods)
        return {each: None for unit in units for each in unit}

    def evict_at(self, victims: Iterable[Record]) -> float:
        """As late as lets the job start on time."""
        grace = max((each.grace for each in victims), default=0)
        return self.reservation.start - max(0, grace - _LATE_SECONDS)

    def find_tenants(self, above_share: list[Queue]) -> None:
        tenants = (*above_share, self.asked.queue)
        self.tenants = {each: None for each in tenants if each.preemptible.pods and self._is_above(each)}

    def on(self, node: NodeState, borrowers: Borrowers) -> list[Record]:
        return super().on(node, borrowers) if node.bit & self._selected else []

    def _min_runtime(self, tenant: Queue) -> float:
        return 0

    def _above(self, tenant: Queue, resource: str) -> int:
        """Its own tenant's share has room for the job, which that does not use yet."""
        own = self.asked.of_pool.get(resource, 0) * (tenant is self.asked.queue)
        return super()._above(tenant, resource) + own
