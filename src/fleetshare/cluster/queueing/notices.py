"""Tell each pod that waits why, in an Event: once for each kind of reason, and again before that expires."""

from heapq import heappop, heappush
from itertools import count

from fleetshare.engine.queue.core import Queue
from fleetshare.engine.queue.reasons import Reasons
from fleetshare.engine.queue.values import Pod, Reason
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import POD, Meta

_FIRST_SECONDS, _LONGEST_GAP_SECONDS = 2.0, 60.0
_REPEAT_SECONDS = 50 * 60  # the API server keeps an Event for an hour
_MOST_AT_ONCE, _MOST_UNSENT = 200, 10  # so that decisions, and Events for victims, are never far behind
_PAUSE_SECONDS = 0.1
_WARNINGS = {"CannotFit", "ReleaseFailed", "JobStuck"}


def tell(events: Recorder, pod: Pod, reason: Reason, *, warning: bool) -> None:
    events.record(POD, Meta(pod.name, pod.namespace, pod.uid), *reason, warning=warning)


class Notices:
    def __init__(self, events: Recorder) -> None:
        self._events, self._serials = events, count()
        self._looks: list[tuple[float, int, Pod, float]] = []
        self._told: dict[str, dict[str, float]] = {}
        """By UID and code: when."""
        self._not_before = 0.0

    @property
    def due(self) -> float:
        return max(self._looks[0][0], self._not_before) if self._looks else float("inf")

    def watch(self, pod: Pod, now: float) -> None:
        if pod.uid not in self._told:
            self._told[pod.uid] = {}
            heappush(self._looks, (now + _FIRST_SECONDS, next(self._serials), pod, now))

    def post(self, queue: Queue, now: float) -> None:
        """Call this just after a decision."""
        reasons, self._not_before = Reasons(queue, now), now + _PAUSE_SECONDS
        for _ in range(_MOST_AT_ONCE):
            if not self._looks or self._looks[0][0] > now or self._events.backlog >= _MOST_UNSENT:
                return
            _, serial, pod, since = heappop(self._looks)
            entry = queue.roster.find(pod)
            if entry is None or not entry.pod.gated:
                del self._told[pod.uid]
                continue
            gap = min(max((now - since) / 4, _FIRST_SECONDS), _LONGEST_GAP_SECONDS)
            heappush(self._looks, (now + gap, serial, pod, since))
            reason, told = reasons.of(entry), self._told[pod.uid]
            if reason is not None and now >= told.get(reason.code, 0) + _REPEAT_SECONDS:
                told[reason.code] = now
                tell(self._events, pod, reason, warning=reason.code in _WARNINGS)
