"""Simulated kubelets whose gangs work only while they are whole, as those of real training do."""

import time

from chaos.observer import gangs
from chaos.observer.view import View
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import Key
from fleetshare.sandbox import nodes

_LOOK_AGAIN_SECONDS = 0.5


class Kubelets(nodes.Kubelets):
    def __init__(self, client: Client, view: View) -> None:
        super().__init__(client)
        self._view = view

    async def _attend(self, key: Key) -> float | None:
        pod = self._pods.records.get(key)
        seen = pod and not pod.metadata.deletion_timestamp and self._view.pods.get(pod.metadata.uid)
        if seen and seen.ready and gangs.lacking(self._view, seen.owner):
            self._started[key] = time.monotonic()
            return _LOOK_AGAIN_SECONDS
        return await super()._attend(key)
