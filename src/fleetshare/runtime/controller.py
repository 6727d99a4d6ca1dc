"""`fleetshare controller`: every replica watches and serves, and the one that holds the Lease writes."""

import asyncio
import logging
from dataclasses import dataclass

from fleetshare import __version__
from fleetshare.cluster import HTTP_PORT, LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.cluster.sharer import Sharer
from fleetshare.cluster.status import StatusWriter
from fleetshare.cluster.watcher import Watcher
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.kubeconfig import Target
from fleetshare.kube.leader import Elector
from fleetshare.kube.network import Address
from fleetshare.runtime import metrics
from fleetshare.runtime.listen import serving
from fleetshare.web import probes

_COMPLAIN_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    http_listen: Address | None = None


class Controller:
    def __init__(self, client: Client, settings: Settings, *, in_cluster: bool) -> None:
        self._client, self._settings, self._in_cluster = client, settings, in_cluster
        self._watcher = Watcher(client)
        self._events = Recorder(client, "fleetshare")
        self._sharer: Sharer | None = None

    async def run(self) -> None:
        app = probes.application(
            lambda: self._watcher.unsynced, metrics.registry(self._watcher, lambda: self._sharer)
        )
        http = serving(
            app, "--http-listen", self._settings.http_listen, HTTP_PORT, in_cluster=self._in_cluster
        )
        async with http, asyncio.TaskGroup() as group:
            group.create_task(self._watcher.run())
            group.create_task(self._events.run())
            await self._fill_caches()
            await Elector(self._client, SYSTEM_NAMESPACE, LEASE_NAME).run(self._lead)

    async def _fill_caches(self) -> None:
        patience = _COMPLAIN_SECONDS
        while self._watcher.unsynced:
            try:
                await asyncio.wait_for(self._watcher.synced(), patience)
            except TimeoutError:
                cure = "if CRDs or rights are missing, run `fleetshare install`"
                log.warning("not acting yet", extra={"waitingFor": self._watcher.unsynced, "cure": cure})
                patience = min(2 * patience, 300)
        log.info("caches are full")

    async def _lead(self) -> None:
        status = StatusWriter(self._client, self._watcher, self._events)
        self._sharer = Sharer(self._client, self._watcher, status, self._events)
        try:
            await self._sharer.run()
        finally:
            self._sharer = None


async def run(target: Target, settings: Settings) -> None:
    async with Client(target) as client:
        await client.check_credentials()
        log.info("starting", extra={"version": __version__})
        try:
            await Controller(client, settings, in_cluster=not target.context).run()
        finally:
            log.info("stopped")
