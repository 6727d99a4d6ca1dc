"""The ledger has the GPU time that the pods had, but for what it says that no replica could see."""

import base64
import json
import time
import zlib
from datetime import datetime
from math import inf
from typing import NamedTuple

from chaos.observer.findings import Findings
from chaos.observer.objects import Json, condition, dig
from chaos.observer.view import Change

CHECK = "ledger"
_SEEN, _COUNTED = "GPU-seconds that the pods had", "GPU-seconds in the ledgers"
_UNSEEN = "GPU-seconds of pods that were deleted in the ledgers' gaps"
_TOLERANCE = 0.005
_LAG_SECONDS = 7  # a write leaves the last five to the next, and so cuts its gap short


class _Run(NamedTuple):
    gpus: int
    start: float
    end: float
    gone: float


class Ledger:
    """Pods last seconds here, so it goes by their own stamps: rounding alone would pass the tolerance."""

    def __init__(self, site: str, findings: Findings) -> None:
        self._site, self._findings = site, findings
        self._runs: dict[str, _Run] = {}
        findings.need(CHECK, _SEEN)

    def see(self, change: Change) -> None:
        if not (pod := change.new) or not (pod.node and pod.gpus):
            return
        now, known = int(time.time()), self._runs.get(pod.uid)
        if known is None:
            bound = condition(change.manifest, "PodScheduled").get("lastTransitionTime")
            known = _Run(
                pod.gpus, _seconds(bound or change.manifest["metadata"]["creationTimestamp"]), inf, inf
            )
        if known.end == inf and pod.finished:
            stamps = (each.get("lastTransitionTime") for each in dig(change.manifest, "status", "conditions"))
            known = known._replace(end=max(map(_seconds, filter(None, stamps))))
        self._runs[pod.uid] = known._replace(end=min(known.end, now), gone=now) if change.is_gone else known

    def finish(self, records: list[Json]) -> None:
        parts = [json.loads(zlib.decompress(base64.b64decode(each["spec"]["data"]))) for each in records]
        start, until = (
            min((x["start"] for x in parts), default=0),
            max((x["until"] for x in parts), default=0),
        )
        counted = sum(own + borrowed for part in parts for _, own, borrowed in part.get("rows", ()))
        gaps, seen, unseen = [each for part in parts for each in part.get("gaps", ())], 0.0, 0.0
        for run in self._runs.values():
            end = min(run.end, until)
            seen += run.gpus * max(0, end - max(run.start, start))
            if since := next((a for a, b in gaps if a <= run.gone <= b + _LAG_SECONDS), None):
                unseen += run.gpus * max(0, end - max(run.start, since))
        self._findings.counts.update({_SEEN: int(seen), _COUNTED: counted, _UNSEEN: int(unseen)})
        if not (1 - _TOLERANCE) * seen - unseen <= counted <= (1 + _TOLERANCE) * seen:
            text = f"{self._site} counted {counted} GPU-seconds of {seen:.0f}; gaps explain {unseen:.0f}"
            self._findings.violated(CHECK, text, time.monotonic())


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
