"""The pods with GPUs that have lately ended. Every replica keeps them, so a new leader can count them."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import floor, inf
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.engine import resources
from fleetshare.kube.kinds import Key, seconds

KEPT_SECONDS, _MOST_KEPT = 600, 100_000
_Job = tuple[str, str]


class Run(NamedTuple):
    namespace: str
    pod: Consumer
    ended: float
    noted: float
    has_model: bool
    """False for one that was first seen when it had ended, perhaps before its node was."""


class Runs:
    def __init__(self, find: Callable[[str, str, str], Consumer | None]) -> None:
        """`find` gives a pod that is cached, by its namespace, name and UID."""
        self.ended: OrderedDict[str, Run] = OrderedDict()
        """By UID."""
        self.gaps: deque[tuple[float, float]] = deque(maxlen=100)
        """The times in which a pod could end and be deleted unseen."""
        self.forgotten_until = 0.0
        self._find, self._heard_until = find, inf
        self._lost: dict[_Job, list[float]] = {}
        """When each has lost a pod that it has yet to replace."""
        self._replacements: set[str] = set()

    @contextmanager
    def listing(self, heard_until: float) -> Iterator[None]:
        """A pod that a list lacks counts until it was last known to be there."""
        self.gaps.append((heard_until, time.time()))
        self._heard_until = heard_until
        try:
            yield
        finally:
            self._heard_until = inf

    def finished(self, wire: PodWire) -> None:
        """It has succeeded or failed, and says when."""
        meta, status = wire.metadata, wire.status
        if not wire.spec.node_name or meta.uid in self.ended:
            return
        known = self._find(meta.namespace, meta.name, meta.uid)
        pod = known or pods.read(
            msgspec.structs.replace(wire, status=msgspec.structs.replace(status, phase=""))
        )
        if pod and _has_gpus(pod):
            states = (each.state for each in (*status.container_statuses, *status.init_container_statuses))
            ends = [seconds(each.terminated.finished_at) for each in states if each and each.terminated]
            stamps = ends or [seconds(each.last_transition_time) for each in status.conditions]
            self._note(meta.namespace, pod, max(stamps, default=0), has_model=bool(known and known.node))
            if known and status.phase == "Failed" and known.charged_until is None:
                self._lose((meta.namespace, pod.job))

    def changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        is_same = old is not None and new is not None and old.uid == new.uid
        if old and not is_same:
            self._replacements.discard(old.uid)
        if old and old.node and _has_gpus(old):
            is_unheard = not is_same and old.uid not in self.ended
            if is_unheard:
                self._note(key[0], old, floor(min(time.time(), self._heard_until)), has_model=True)
            if old.charged_until is None and (is_unheard or (is_same and new and new.charged_until)):
                self._lose((key[0], old.job))
        is_new = new is not None and not is_same and not new.traits.expected
        if new and is_new and self._lost and self._has_lost(job := (key[0], new.job)):
            self._lost[job].pop(0)
            self._replacements.add(new.uid)

    def replaces(
        self, namespace: str, pod: Consumer, others: Mapping[str, Consumer], *, is_new: bool = False
    ) -> bool:
        """Whether it takes the place of a lost pod, or is of a Deployment whose earlier revision runs."""
        if not (job := pod.job) or pod.uid in self._replacements:
            return bool(job)
        if (pod.traits.expected or is_new) and self._has_lost((namespace, job)):
            return True
        running = (each for each in others.values() if each.node and each.traits.owner != pod.traits.owner)
        return job.startswith("Deployment ") and any(each.job == job for each in running)

    def _has_lost(self, job: _Job) -> bool:
        if times := self._lost.get(job):
            times[:] = [each for each in times if each > time.time() - KEPT_SECONDS]
        return bool(times)

    def _lose(self, job: _Job) -> None:
        if job[1]:
            self._lost[job] = [*self._lost.pop(job, ()), time.time()]
        while self._lost and not self._has_lost(oldest := next(iter(self._lost))):
            del self._lost[oldest]

    def _note(self, namespace: str, pod: Consumer, ended: float, *, has_model: bool) -> None:
        now = time.time()
        self.ended[pod.uid] = Run(namespace, pod, ended, now, has_model)
        while (first := next(iter(self.ended.values()))).noted < now - KEPT_SECONDS or len(
            self.ended
        ) > _MOST_KEPT:
            self.forgotten_until = max(self.forgotten_until, first.ended)
            self.ended.popitem(last=False)


def _has_gpus(pod: Consumer) -> bool:
    return any(map(resources.is_gpu, pod.requests))
