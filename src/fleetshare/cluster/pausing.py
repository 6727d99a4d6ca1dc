"""While the ConfigMap `fleetshare-system/fleetshare-paused` exists, no pod is gated, refused or evicted."""

from fleetshare.api.reservation import RESERVATION
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.status import StatusWriter
from fleetshare.kube.workqueue import WorkQueue

PAUSED = Problem(
    "Paused",
    "Fleetshare is paused, so queues and hard limits are off, and ResourceQuotas stand still; "
    "`fleetshare resume` puts this in force again.",
)


class PauseReporter(Listener):
    """Says so on every allocator, hard limit and CapacityReservation."""

    def __init__(self, state: State, status: StatusWriter) -> None:
        self.queue = WorkQueue[str]("pause", self._reconcile, workers=4)
        self._state, self._status = state, status

    async def run(self) -> None:
        with self._state.listening(self):
            for namespace in {"", *self._state.allocators, *self._state.limits.by_namespace}:
                self.queue.add(namespace)
            await self.queue.run()

    def namespace_changed(self, namespace: str) -> None:
        self.queue.add(namespace)

    def plans_changed(self) -> None:
        self.queue.add("")

    def limit_changed(self, limit: Limit) -> None:
        self.queue.add(limit.subject.meta.namespace)

    async def _reconcile(self, namespace: str) -> None:
        for allocator in self._state.allocators.get(namespace, ()):
            await self._status.write(ALLOCATOR, allocator, {}, [PAUSED])
        for limit in self._state.limits.of(namespace):
            await self._status.write(limit.definition, limit.subject, {}, [PAUSED])
        for each in [] if namespace else list(self._state.capacity_reservations.values()):
            await self._status.write(RESERVATION, each, {}, [PAUSED])
