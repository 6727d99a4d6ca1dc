"""`fleetshare hub`: the holder of the Lease runs each part whose CRDs are there."""

import asyncio
import logging
from collections.abc import Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from fleetshare import __version__
from fleetshare.api.fleet import FLEET_ALLOCATOR
from fleetshare.cluster import HTTP_PORT, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.engine.quantity import MILLI
from fleetshare.fleet import shares
from fleetshare.fleet.hub import accounts, ocm
from fleetshare.fleet.hub.planning import Plan
from fleetshare.fleet.hub.slicer import Slicer
from fleetshare.install import hub
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import first_served
from fleetshare.kube.events import Recorder
from fleetshare.kube.kubeconfig import Target
from fleetshare.kube.leader import Elector
from fleetshare.kube.network import Address
from fleetshare.placement.part import Placing
from fleetshare.runtime import metrics
from fleetshare.runtime.metrics import gauge
from fleetshare.web import probes
from fleetshare.web.listen import serving

log = logging.getLogger(__name__)


class Hub(Collector):
    def __init__(self, client: Client, image: str, kueue_namespace: str) -> None:
        self._client, self._image, self._kueue_namespace = client, image, kueue_namespace
        self._elector = Elector(client, SYSTEM_NAMESPACE, hub.NAME)
        self._events = Recorder(client, hub.NAME)
        self._slicer: Slicer | None = None
        self._placing: Placing | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._events.run())
            await self._elector.run(self._lead)

    def waiting_for(self) -> list[str]:
        if not self._elector.has_looked:
            return ["the Lease"]
        informers = self._slicer.informers if self._slicer else {}
        return [kind for kind, informer in informers.items() if not informer.synced.is_set()]

    async def _lead(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(ocm.run(self._client, self._image))
            group.create_task(accounts.run(self._client))
            self._placing = Placing(self._client, self._events, self._kueue_namespace, self._plan)
            group.create_task(self._placing.run())
            for kind in (shares.KIND, custom.kind(FLEET_ALLOCATOR)):
                await first_served(self._client, kind)
            log.info("sharing the fleet")
            self._slicer = Slicer(self._client, self._events)
            try:
                await self._slicer.run()
            finally:
                self._slicer = None

    def _plan(self) -> Plan | None:
        return self._slicer.publisher.plan if self._slicer else None

    def collect(self) -> Iterator[Metric]:
        slicer = self._slicer
        yield from metrics.of_replica(self._elector.leading, slicer.informers if slicer else {})
        if self._elector.leading and self._placing:
            yield from metrics.of_queues([*(slicer.queues if slicer else ()), *self._placing.queues])
        if slicer is None or (plan := slicer.publisher.plan) is None:
            return
        yield gauge("split_seconds", "How long the last split of the fleet took.", [], [([], slicer.seconds)])
        yield from metrics.of_budgets(each.standing for each in plan.budgets.values())
        up = (([name], member.problem is None) for name, member in plan.members.items())
        yield gauge("cluster_up", "1 while a cluster's reports are fresh and sound.", ["cluster"], up)
        pools = (
            ([name, r], n / MILLI) for name, each in plan.members.items() for r, n in each.report.pool.items()
        )
        yield gauge(
            "fleet_pool", f"The fleet's part of a cluster, {metrics.UNITS}", ["cluster", "resource"], pools
        )

        def of(figure: str) -> Iterator[metrics.Sample]:
            for namespace, tenant in plan.tenants.of.items():
                amounts = slicer.publisher.tenants[tenant.name].figures[figure]
                yield from (([namespace, r], amounts.get(r, 0) / MILLI) for r in plan.pool)

        labels = ["namespace", "resource"]
        yield gauge("fleet_share", f"The sum of a tenant's slices, {metrics.UNITS}", labels, of("share"))
        yield gauge("fleet_used", f"What a tenant uses in the fleet, {metrics.UNITS}", labels, of("used"))
        yield gauge("fleet_waiting", f"What its queued pods ask for, {metrics.UNITS}", labels, of("waiting"))


async def run(target: Target, http_listen: Address | None, image: str, kueue_namespace: str) -> None:
    async with Client(target) as client:
        await client.check_credentials()
        log.info("starting", extra={"version": __version__})
        found = Hub(client, image, kueue_namespace)
        registry = metrics.registry_of(found)
        app = probes.application(found.waiting_for, lambda: list(registry.collect()))
        try:
            async with serving(app, "--http-listen", http_listen, HTTP_PORT, in_cluster=not target.context):
                await found.run()
        finally:
            log.info("stopped")
