"""Let go of the pods that have our gate in a namespace that has no queue, no longer has one, or is paused."""

import asyncio
import logging

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import gates
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, NotFoundError
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import POD, Key, Meta
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class OrphanedGates(Listener):
    """Hard limits still hold, so a pod that would pass one goes when there is room under it."""

    def __init__(self, client: Client, state: State, events: Recorder) -> None:
        self.queue = WorkQueue[str]("stray", self._reconcile, workers=4)
        self._client, self._state, self._events = client, state, events
        self._told: dict[str, set[str]] = {}

    async def run(self) -> None:
        with self._state.listening(self):
            for namespace in self._state.store.waiting:
                self.queues_changed(namespace)
            await self.queue.run()

    def queues_changed(self, namespace: str) -> None:
        if not self._state.is_gating(namespace) and namespace in self._state.store.waiting:
            self.queue.add(namespace, _GATHER_SECONDS)

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self.queues_changed(key[0])

    async def _reconcile(self, namespace: str) -> float | None:
        pods = self._state.store.pods.get(namespace, {}).items()
        gated = [(name, pod) for name, pod in pods if pod.gated and not pod.traits.expected]
        told, refusals, refused = self._told.pop(namespace, set()), dict[object, str](), set[str]()
        for name, pod in sorted(gated, key=lambda each: (each[1].created, each[1].version)):
            if self._state.is_gating(namespace):
                return None
            kind = id(pod.requests), id(pod.labels), id(pod.scopes)  # pods that are alike share these
            if kind not in refusals:
                try:
                    if await gates.lift(self._client, (namespace, name), pod.allowance()):
                        log.debug("removed an orphaned gate", extra={"namespace": namespace, "pod": name})
                except NotFoundError:
                    continue
                except ApiError as error:
                    refusals[kind] = without_token(str(error))
            if kind in refusals:
                refused.add(pod.uid)
                if pod.uid not in told:
                    message = (
                        f"Its namespace has no queue, but its gate cannot be removed yet: {refusals[kind]}"
                    )
                    self._events.record(
                        POD, Meta(name, namespace, pod.uid), "ReleaseFailed", message, warning=True
                    )
            await asyncio.sleep(0)
        if refused:
            self._told[namespace] = refused
        return _RETRY_SECONDS if refused else None
