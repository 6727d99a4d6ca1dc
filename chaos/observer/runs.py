"""When each pod had its GPUs. Pods last seconds here, so it goes by their own stamps, as the ledger does."""

import time
from math import inf
from typing import NamedTuple

from chaos.observer.objects import condition, dig, seconds
from chaos.observer.view import Change


class Run(NamedTuple):
    tenant: str
    gpus: int
    start: float
    end: float = inf
    gone: float = inf
    is_stamped: bool = False
    """Whether the pod said when it ended. Otherwise that is when it was found to be gone."""

    def within(self, start: float, until: float) -> float:
        """Its GPU-seconds."""
        return self.gpus * max(0, min(self.end, until) - max(self.start, start))


class Runs:
    def __init__(self) -> None:
        self.by_uid: dict[str, Run] = {}

    def see(self, change: Change) -> None:
        if not (pod := change.new) or not (pod.node and pod.gpus):
            return
        now, run = int(time.time()), self.by_uid.get(pod.uid)
        if run is None:
            bound = condition(change.manifest, "PodScheduled").get("lastTransitionTime")
            run = Run(
                pod.namespace, pod.gpus, seconds(bound or change.manifest["metadata"]["creationTimestamp"])
            )
        if run.end == inf and pod.finished:
            stamps = (each.get("lastTransitionTime") for each in dig(change.manifest, "status", "conditions"))
            run = run._replace(end=max(map(seconds, filter(None, stamps))), is_stamped=True)
        self.by_uid[pod.uid] = run._replace(end=min(run.end, now), gone=now) if change.is_gone else run

    def forget(self, before: float) -> None:
        self.by_uid = {uid: run for uid, run in self.by_uid.items() if run.gone >= before}
