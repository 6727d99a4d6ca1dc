"""A pod that its tenant's guarantee or CapacityReservation covers gets its room in time.

A disruption budget may keep a loan from it. So while there is one, this relies on other pods' ending.
"""

import time
from collections.abc import Iterator

from chaos.observer.findings import Findings
from chaos.observer.objects import Pod, gpus, seconds
from chaos.observer.shares import queues
from chaos.observer.timed import Timed, Wait
from chaos.observer.view import Change, View

GUARANTEES, RESERVATIONS = "guarantees", "capacity reservations"
MOST_SECONDS = 35
"""A victim's owner has 20 s to delete its pods, and an eviction that fails is put off for 10."""
_MET = {
    GUARANTEES: "pods released within a guarantee",
    RESERVATIONS: "pods released within a CapacityReservation",
}


class Promises(Timed):
    def __init__(self, view: View, findings: Findings) -> None:
        super().__init__(view, findings)
        for check, count in _MET.items():
            findings.need(check, count)

    def see(self, change: Change) -> None:
        super().see(change)
        if (pod := change.released) and pod.gpus:
            for check, _ in self._covering(pod, time.time()):
                self._findings.counts[_MET[check]] += 1

    def _waits(self, now: float) -> Iterator[Wait]:
        for pod in self._view.pods.values():
            if (pod.gated or pod.unschedulable) and not self._view.is_lost(pod):
                for check, promised in self._covering(pod, now):
                    text = f"{pod.namespace}/{pod.name} has no room, within the {promised} GPUs promised"
                    yield Wait(check, (check, pod.uid), MOST_SECONDS, text)

    def _covering(self, pod: Pod, now: float) -> Iterator[tuple[str, int]]:
        """The promises that have room for it beside its tenant's pods that hold some."""
        view, reserved = self._view, 0
        for spec in (each["spec"] for each in view.all("capacityreservations")):
            start, length = seconds(spec["start"]), int(spec["duration"].removesuffix("s"))
            if spec["tenant"] == pod.namespace and start <= now < start + length:
                reserved += gpus(spec, "resources")
        guaranteed = gpus(queues(view).get(pod.namespace, {}), "guarantee")
        used = sum(x.gpus for x in view.pods_in(pod.namespace) if x.holds_room and x.uid != pod.uid)
        for check, promised in ((GUARANTEES, guaranteed), (RESERVATIONS, reserved)):
            if promised and used + pod.gpus <= promised:
                yield check, promised
