"""When each waiting pod starts, if every job runs to its time limit and no other comes.

A job with no limit runs for ever. One that is evicted waits again, once.
"""

from collections.abc import Iterator
from functools import partial

from fleetshare.engine.scheduler.model import TIME_LIMIT_REACHED, Admission, Eviction, Pod
from fleetshare.engine.simulator.driver import MOMENT, NEVER, Simulation, Snapshot

_HORIZON_SECONDS = 366 * 86400
_GROWTH = 0.01  # of the time gone by, so that the scheduler's timers cost few steps
_AGAIN = " again"


class Estimates(Simulation):
    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self.starts: dict[str, float] = {}
        """By UID, as far as it has been played. Infinite for a pod that waits for a job with no limit."""
        self._waiting = {each.uid for each in snapshot.pods if each.gated and each.gone_by is None}
        self._began = now
        super().__init__(snapshot, now)
        for pod in snapshot.pods:
            if pod.gone_by is not None:
                self.at(now, partial(self._end, pod.uid))
            elif pod.node:
                self._end_at_its_limit(pod)
            elif not (pod.gated or pod.other_gates or pod.unschedulable):
                self.at(now, partial(self.schedule, pod))
        self.at(now, lambda: None)

    def play(self) -> Iterator[None]:
        """It yields after each step."""
        until = self._began + _HORIZON_SECONDS
        while self._waiting and self.step(until, max(MOMENT, (self.now - self._began) * _GROWTH)):
            yield
        self.starts |= dict.fromkeys(self._waiting, NEVER)

    def admit(self, admission: Admission) -> None:
        if (uid := admission.pod.uid) in self._waiting:
            self._waiting.remove(uid)
            self.starts[uid] = self.now
        super().admit(admission)

    def bind(self, pod: Pod, node: str) -> None:
        super().bind(pod, node)
        self._end_at_its_limit(pod)

    def evict(self, eviction: Eviction) -> None:
        super().evict(eviction)
        for pod, why in eviction.victims:
            comes_back = pod.recreated and why.code != TIME_LIMIT_REACHED and not pod.uid.endswith(_AGAIN)
            self.at(self.now + MOMENT, partial(self._end, pod.uid, comes_back=comes_back))

    def _end_at_its_limit(self, pod: Pod) -> None:
        if pod.limit and (at := self.view.ends_at(pod)) < NEVER:
            self.at(at, partial(self._end, pod.uid))

    def _end(self, uid: str, *, comes_back: bool = False) -> None:
        if (pod := self.pods.get(uid)) is None:
            return
        self.delete([uid])
        if comes_back:
            self.recreate(pod, uid + _AGAIN)
