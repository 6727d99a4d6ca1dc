"""End a job at its time limit, so that it does not start again."""

import asyncio
from contextlib import suppress

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing.events import announce, tell
from fleetshare.cluster.queueing.suspender import write
from fleetshare.cluster.workloads import suspension
from fleetshare.cluster.workloads.adapters import Owner
from fleetshare.engine.scheduler.model import Pod, Reason
from fleetshare.kube.client import Client
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import JOB, POD, Json


class Ender:
    def __init__(self, client: Client, state: State, events: Recorder) -> None:
        self._client, self._state, self._events = client, state, events
        self._lock = asyncio.Lock()
        """A gang's pods come at once, and one write does for all."""

    async def end(self, pod: Pod, why: Reason) -> None:
        """A Job or a lone pod gets a deadline that has passed, and any other owner is suspended."""
        async with self._lock:
            found = self._state.store.find(pod.namespace, pod.name, pod.uid)
            if found and pod.limit == pod.max_runtime:
                with suppress(NotFoundError):
                    await self._stop(pod, found, why)
        tell(self._events, self._state, pod, why, warning=True)

    async def _stop(self, pod: Pod, found: Consumer, why: Reason) -> None:
        state, seconds = self._state, int(pod.limit)
        top, job = state.owners.top_of(pod.namespace, found), state.owners.batch_job(pod.namespace, found)
        if top and top.kind != JOB and top.has_a_switch:
            if not top.is_suspended or top.is_ours:
                await write(state, top, suspension.end(self._client, top, why.text))
                self._announce(top, why, "It stays suspended.")
        elif job is None:
            await self._client.patch(POD, pod.name, pod.namespace, _deadline(pod.uid, seconds))
        elif not (job.outcome or 0 < job.deadline <= seconds):
            await write(
                state, job, self._client.patch(JOB, job.name, job.namespace, _deadline(job.uid, seconds))
            )
            self._announce(job, why, "It fails with DeadlineExceeded.")

    def _announce(self, owner: Owner, why: Reason, fate: str) -> None:
        announce(self._events, owner, why.code, f"{why.text} {fate}", warning=True)


def _deadline(uid: str, seconds: int) -> Json:
    return {"metadata": {"uid": uid}, "spec": {"activeDeadlineSeconds": seconds}}
