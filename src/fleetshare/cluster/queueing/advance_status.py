"""Write the status of each CapacityReservation."""

import time

from fleetshare.api.reservation import RESERVATION
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config import advance
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.status import StatusWriter
from fleetshare.engine import resources
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.1


class AdvanceStatus(Listener):
    """Lasts one term of leadership."""

    def __init__(self, state: State, status: StatusWriter) -> None:
        self.queue = WorkQueue[str]("capacity", self._reconcile)
        self._state, self._status = state, status
        self._readings: dict[str, advance.Reading] = {}

    async def run(self) -> None:
        with self._state.listening(self):
            await self.queue.run()

    def allocated(self, allocation: Allocation) -> None:
        self._readings = allocation.reservations
        self.plans_changed()

    def plans_changed(self) -> None:
        for name in self._readings:
            self.queue.add(name, _GATHER_SECONDS)

    async def _reconcile(self, name: str) -> None:
        subject, reading = self._state.capacity_reservations.get(name), self._readings.get(name)
        if subject is None or reading is None or subject.revision != reading.subject.revision:
            return
        if found := advance.standing(reading, self._state.live.planned.get(name), time.time()):
            fields = {"reserved": resources.render(found.reserved) or None, "nodes": found.nodes or None}
            await self._status.write(RESERVATION, subject, fields, found.problems, found.message)
