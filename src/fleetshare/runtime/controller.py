"""`fleetshare controller` and `agent`: every replica watches and answers reviews; one leads."""

import asyncio
import logging
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from fleetshare import __version__
from fleetshare.admission import webhooks
from fleetshare.admission.devices import Allowances
from fleetshare.admission.gatekeeper import Gatekeeper
from fleetshare.admission.identity import Identity
from fleetshare.admission.reserver import Reserver
from fleetshare.admission.server import Server
from fleetshare.admission.users import Stamper
from fleetshare.admission.webhooks import Endpoint
from fleetshare.cluster import HTTP_PORT, LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.limits.counting import Counter
from fleetshare.cluster.queueing.standby import Standby
from fleetshare.install.manifests import CLIENT_CA
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.kubeconfig import Target, find
from fleetshare.kube.leader import Elector
from fleetshare.kube.network import Address, is_loopback
from fleetshare.runtime import collector
from fleetshare.runtime.controller_metrics import Metrics
from fleetshare.runtime.leader import Leader
from fleetshare.web import probes
from fleetshare.web.listen import serving

_COMPLAIN_SECONDS = 5
_SWITCH_SECONDS = 0.0002  # a review waits this long for a busy thread, several times over
# How long a stopping replica goes on answering, while a Service or another balancer forgets it.
_DRAIN_SECONDS, _DRAIN_SECONDS_OUTSIDE = 5, 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    http_listen: Address | None = None
    webhook_listen: Address | None = None
    webhook_url: str = ""
    webhook_client_ca: Path | None = None
    hub_kubeconfig: Path | None = None
    """With this and `cluster_name` it is an agent."""
    cluster_name: str = ""


class Controller:
    def __init__(self, client: Client, settings: Settings, *, in_cluster: bool) -> None:
        self._client, self._settings, self._in_cluster = client, settings, in_cluster
        self._watcher = Watcher(client)
        self._events = Recorder(client, "fleetshare")
        self._counter = Counter(client, self._watcher)
        self._gatekeeper = Gatekeeper(client, self._watcher, self._counter)
        client_ca = settings.webhook_client_ca or (CLIENT_CA if in_cluster and CLIENT_CA.exists() else None)
        self._identity = Identity(client, client_ca)
        state = self._watcher.state
        self._server = Server(
            self._identity,
            self._gatekeeper,
            Reserver(client, state),
            Stamper(client, state),
            Allowances(client, self._watcher),
            state,
            lambda: not self._watcher.unsynced,
        )
        self._metrics = Metrics(self._watcher, self._gatekeeper, self._server, self._identity)
        self._endpoint: Endpoint | None = None
        self._elector = Elector(client, SYSTEM_NAMESPACE, LEASE_NAME)

    async def run(self) -> None:
        """When cancelled, give up the Lease at once, and go on answering reviews for a moment."""
        async with AsyncExitStack() as listeners:
            await self._listen(listeners)
            await self._work(listeners)

    async def _work(self, listeners: AsyncExitStack) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(collector.run())
            group.create_task(self._watcher.run())
            group.create_task(self._events.run())
            if self._endpoint is not None:
                group.create_task(self._identity.run())
            await self._fill_caches()
            standby = Standby(self._client, self._watcher.state, self._events)
            group.create_task(standby.run())
            try:
                await self._elector.run(partial(self._lead, standby))
            finally:
                self._server.draining = True
                if self._in_cluster or self._settings.webhook_url:
                    await asyncio.sleep(_DRAIN_SECONDS if self._in_cluster else _DRAIN_SECONDS_OUTSIDE)
                await listeners.aclose()  # the last reviews still need the watches

    async def _listen(self, stack: AsyncExitStack) -> None:
        settings, inside = self._settings, self._in_cluster
        app = probes.application(self._waiting_for, self._metrics.scrape)
        await stack.enter_async_context(
            serving(app, "--http-listen", settings.http_listen, HTTP_PORT, in_cluster=inside)
        )
        if not (inside or settings.webhook_url or is_loopback(urlsplit(self._client.server).hostname or "")):
            log.warning(
                "keeping ResourceQuotas only",
                extra={"cure": "for hard limits and queues, pass --webhook-url"},
            )
            return
        # With --webhook-url, something is set up to reach the usual port, so no other will do.
        usual = Address("127.0.0.1", webhooks.PORT) if settings.webhook_url and not inside else None
        listen, tls = settings.webhook_listen or usual, self._identity.tls
        address = await stack.enter_async_context(
            serving(self._server.app, "--webhook-listen", listen, webhooks.PORT, in_cluster=inside, tls=tls)
        )
        if address.host in ("", "0.0.0.0", "::"):
            address = address._replace(host="127.0.0.1")
        self._endpoint = Endpoint(settings.webhook_url or ("" if inside else f"https://{address}"))

    def _waiting_for(self) -> list[str]:
        if self._server.draining:
            return ["the process to end"]
        uncertified = self._endpoint is not None and not self._identity.is_ready
        return self._watcher.unsynced or ["the webhook's certificate"] * uncertified

    async def _fill_caches(self) -> None:
        patience = _COMPLAIN_SECONDS
        while self._watcher.unsynced:
            try:
                async with asyncio.timeout(patience):
                    await self._watcher.synced()
            except TimeoutError:
                cure = "if CRDs or rights are missing, run `fleetshare install`"
                log.warning("not acting yet", extra={"waitingFor": self._watcher.unsynced, "cure": cure})
                patience = min(2 * patience, 300)
        log.info("caches are full")

    async def _lead(self, standby: Standby) -> None:
        parts = self._client, self._watcher, self._events, standby, self._counter, self._metrics
        hub = self._settings.hub_kubeconfig, self._settings.cluster_name
        try:
            await Leader(self._elector.term, *parts, self._identity, self._endpoint, *hub).run()
        finally:
            collector.sweep_soon()  # the term's parts are all cycles


async def run(target: Target, settings: Settings) -> None:
    async with Client(target) as client:
        await client.check_credentials()
        if settings.hub_kubeconfig and target.context:
            find(settings.hub_kubeconfig)  # outside a cluster, a missing file is a slip of the pen
        sys.setswitchinterval(_SWITCH_SECONDS)
        log.info("starting", extra={"version": __version__})
        try:
            await Controller(client, settings, in_cluster=not target.context).run()
        finally:
            log.info("stopped")
