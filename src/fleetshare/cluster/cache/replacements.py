"""Which pods take the place of one that a job has lost, or is updating. A spent budget lets those by.

Each pod has one successor at most, of no more GPUs. So a job cannot grow by this.
"""

import time
from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.engine import resources
from fleetshare.kube.kinds import DEPLOYMENT

_KEPT_SECONDS = 600
_Job = tuple[str, str]


class _Loss(NamedTuple):
    at: float
    gpus: int
    began: float


class Replacements:
    def __init__(
        self, pods: Mapping[str, Mapping[str, Consumer]], top_uid: Callable[[str, Consumer], str]
    ) -> None:
        self._pods, self._top_uid = pods, top_uid
        self._lost: dict[_Job, list[_Loss]] = {}
        self._began: dict[str, float] = {}
        """By the UID of a successor."""
        self._succeeded: set[str] = set()
        """The UIDs of running pods that already have one."""

    def arrived(self, namespace: str, pod: Consumer) -> None:
        if not pod.node:
            self.began(namespace, pod)

    def lost(self, namespace: str, pod: Consumer) -> None:
        """It has failed, or begun to go, before its end."""
        began = self._began.pop(pod.uid, (pod.started or pod.created) if pod.node else inf)
        if began < inf and pod.uid not in self._succeeded and (job := self._job(namespace, pod))[1]:
            self._lost[job] = [*self._lost.pop(job, ()), _Loss(time.time(), _gpus(pod), began)]
        while self._lost and not self._losses(oldest := next(iter(self._lost))):
            del self._lost[oldest]

    def forget(self, uid: str) -> None:
        self._began.pop(uid, None)
        self._succeeded.discard(uid)

    def began(self, namespace: str, pod: Consumer, *, exists: bool = True) -> float:
        """When the first of the pods that it follows was bound. Infinite if it follows none."""
        if pod.uid in self._began or pod.node or pod.charged_until or not (gpus := _gpus(pod)):
            return self._began.get(pod.uid, inf)
        is_real, losses = exists and not pod.traits.expected, self._losses(self._job(namespace, pod))
        if loss := next((each for each in losses if each.gpus >= gpus), None):
            if is_real:
                losses.remove(loss)
            found = loss.began
        elif old := self._of_another_revision(namespace, pod):
            self._succeeded.update([old.uid] * is_real)
            found = self._began.get(old.uid, old.started or old.created)
        else:
            return inf
        self._began.update({pod.uid: found} if is_real else {})
        return found

    def _of_another_revision(self, namespace: str, pod: Consumer) -> Consumer | None:
        for each in self._pods.get(namespace, {}).values() if _is_replica(pod) else ():
            is_free = each.node and not (each.charged_until or each.uid in self._succeeded)
            if is_free and each.job == pod.job and each.traits.owner != pod.traits.owner:
                return each if _gpus(each) >= _gpus(pod) else None
        return None

    def _job(self, namespace: str, pod: Consumer) -> _Job:
        """One that is created again under its name is another."""
        owner = pod.traits.owner
        return namespace, pod.job if _is_replica(pod) or not owner else self._top_uid(
            namespace, pod
        ) or owner.uid

    def _losses(self, job: _Job) -> list[_Loss]:
        found = self._lost.get(job, [])
        found[:] = [each for each in found if each.at > time.time() - _KEPT_SECONDS]
        return found


def _is_replica(pod: Consumer) -> bool:
    return pod.job.startswith(f"{DEPLOYMENT.kind} ")


def _gpus(pod: Consumer) -> int:
    return resources.all_gpus(pod.requests)
