"""Put together the parts that run on the replica that leads."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fleetshare.admission import conditions
from fleetshare.admission.identity import Identity
from fleetshare.admission.registrar import NO_WEBHOOK, Registrar
from fleetshare.admission.webhooks import Endpoint
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.live import Spending
from fleetshare.cluster.cache.metering import Metering
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.config.scaling import ScalingWatch
from fleetshare.cluster.idle.watch import IdleWatch
from fleetshare.cluster.ledger.budgets import Budgets
from fleetshare.cluster.ledger.keeper import LAG_SECONDS, Keeper
from fleetshare.cluster.ledger.upkeep import Upkeep
from fleetshare.cluster.limits.counting import Counter
from fleetshare.cluster.limits.reconciler import LimitReconciler
from fleetshare.cluster.members.reconciler import MemberReconciler
from fleetshare.cluster.pausing import PauseReporter
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.queueing.advance_status import AdvanceStatus
from fleetshare.cluster.queueing.dispatcher import Dispatcher
from fleetshare.cluster.queueing.orphaned_gates import OrphanedGates
from fleetshare.cluster.queueing.standby import Standby
from fleetshare.cluster.queueing.standby_feed import StandbyFeed
from fleetshare.cluster.queueing.suspender import Resumer
from fleetshare.cluster.quota.reconciler import QuotaReconciler
from fleetshare.cluster.quota.tenants import Gating
from fleetshare.cluster.status import StatusWriter
from fleetshare.cluster.workloads.surge import SurgeWatch
from fleetshare.fleet.agent import takeover
from fleetshare.fleet.agent.link import Link
from fleetshare.fleet.agent.mirror import Mirror
from fleetshare.fleet.agent.renewal import Renewal
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConfigError
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import POD
from fleetshare.kube.kubeconfig import Target, find
from fleetshare.kube.threads import until_set
from fleetshare.kube.workqueue import WorkQueue
from fleetshare.runtime import collector
from fleetshare.runtime.controller_metrics import Metrics, Term

_LEDGER_SECONDS = 10

log = logging.getLogger(__name__)


class _Switch(Listener):
    def __init__(self) -> None:
        self.thrown = asyncio.Event()

    def pause_changed(self) -> None:
        self.thrown.set()


class _RulesChanged(Listener):
    def __init__(self) -> None:
        self.thrown = asyncio.Event()

    def rules_changed(self) -> None:
        self.thrown.set()


@dataclass
class Leader:
    """Lasts one term."""

    term: int
    client: Client
    watcher: Watcher
    events: Recorder
    standby: Standby
    counter: Counter
    metrics: Metrics
    identity: Identity
    endpoint: Endpoint | None
    """None if the API server cannot call us."""
    hub_kubeconfig: Path | None
    cluster_name: str

    async def run(self) -> None:
        """A pause, and its end, are like a change of leader: all is worked out afresh."""
        state, switch = self.watcher.state, _Switch()
        self.metrics.is_leading, pods = True, self.watcher.informers[POD.kind]
        keeper = Keeper(self.client, state, lambda: pods.has_watched_for(LAG_SECONDS))
        upkeep = Upkeep(self.client, state, keeper, self.events)
        try:
            with state.listening(switch):
                async with asyncio.TaskGroup() as always:
                    always.create_task(keeper.run())
                    always.create_task(upkeep.run())
                    while True:
                        switch.thrown.clear()
                        async with asyncio.TaskGroup() as group:
                            work = (
                                self._stand_aside(keeper) if state.paused else self._enforce(keeper, upkeep)
                            )
                            task = group.create_task(work)
                            await switch.thrown.wait()
                            task.cancel()
                        log.warning("paused" if state.paused else "resumed")
        finally:
            self.metrics.is_leading, state.spending = False, Spending()

    def _registrar(self) -> Registrar | None:
        if self.endpoint is None:
            return None
        parts = self.client, self.watcher.state, self.identity, self.endpoint, self.term
        return Registrar(*parts, is_agent=self.hub_kubeconfig is not None)

    async def _stand_aside(self, keeper: Keeper) -> None:
        client, state = self.client, self.watcher.state
        collector.sweep_soon()  # the parts that ran before the pause
        async with asyncio.TaskGroup() as group:
            if registrar := self._registrar():
                group.create_task(registrar.run())
            group.create_task(OrphanedGates(client, state, self.events).run())
            group.create_task(Resumer(client, state, self.events).run())
            if path := self.hub_kubeconfig:
                group.create_task(self._renew(path))
            group.create_task(PauseReporter(state, StatusWriter(client, self.watcher, self.events)).run())
            with state.listening(rules := _RulesChanged()):
                while True:  # prices and groups may change meanwhile
                    rules.thrown.clear()
                    keeper.allocated(await asyncio.to_thread(allocate, state.snapshot()))
                    await asyncio.sleep(1)
                    await rules.thrown.wait()

    async def _renew(self, kubeconfig: Path) -> None:
        """A pause may outlast the token for the hub."""
        async with Client(await _wait_for_kubeconfig(kubeconfig)) as hub:
            await Renewal(self.client, hub, self.cluster_name).run()

    async def _enforce(self, keeper: Keeper, upkeep: Upkeep) -> None:
        with self.standby.taken() as feed:
            try:
                await self._run_parts(feed, keeper, upkeep)
            finally:  # those two go on through a pause
                keeper.on_write, upkeep.on_done = [], []

    async def _run_parts(self, feed: StandbyFeed, keeper: Keeper, upkeep: Upkeep) -> None:
        client, state = self.client, self.watcher.state
        status = StatusWriter(client, self.watcher, self.events)
        registrar, fenced = self._registrar(), client.signing(conditions.signature(self.term))
        gating, enforcement = (
            (registrar.gating, registrar.enforcement) if registrar else (_no_webhook, _no_webhook)
        )
        quota_reconciler = QuotaReconciler(client, self.watcher, status, self.events, gating)
        limit_reconciler = LimitReconciler(state, self.counter, status, enforcement)
        feed.begin_term(quota_reconciler.is_current)
        dispatcher = Dispatcher(fenced, state, self.events, feed)
        orphaned_gates = OrphanedGates(client, state, self.events)
        scaling, surges, metering = ScalingWatch(state), SurgeWatch(client, state), Metering(state)
        budgets = Budgets(state, keeper, status, self.events)
        advance, idle = AdvanceStatus(state, status), IdleWatch(state, self.events)
        keeper.on_write, keeper.first_write_after = [budgets.wake], dispatcher.has_decided
        quota_reconciler.on_allocation += [
            dispatcher.allocated,
            limit_reconciler.allocated,
            keeper.allocated,
            budgets.wake,
            scaling.allocated,
            metering.allocated,
            advance.allocated,
        ]
        resumer, members = Resumer(client, state, self.events), MemberReconciler(fenced, self.watcher)
        helpers = limit_reconciler, orphaned_gates, resumer, scaling, surges, members, budgets, advance, idle
        queues: list[WorkQueue[Any]] = [
            *quota_reconciler.queues,
            *dispatcher.queues,
            *(each.queue for each in helpers),
        ]
        with (
            self.metrics.leading(Term(quota_reconciler, dispatcher.tallies, metering, queues)),
            state.listening(metering),
        ):
            async with asyncio.TaskGroup() as group:
                catch_up = partial(
                    takeover.catch_up, client, self.watcher, gating, quota_reconciler.is_current
                )
                group.create_task(
                    _after(budgets.is_known, dispatcher, catch_up if self.hub_kubeconfig else None)
                )
                for part in (quota_reconciler, dispatcher.publisher, *helpers):
                    group.create_task(part.run())
                if registrar:
                    registrar.on_verdict += [limit_reconciler.review_all, quota_reconciler.review_queues]
                    group.create_task(registrar.run())
                if path := self.hub_kubeconfig:
                    await self._link(
                        fenced, path, quota_reconciler, dispatcher, gating, keeper, upkeep, budgets
                    )

    async def _link(
        self,
        client: Client,
        kubeconfig: Path,
        quota_reconciler: QuotaReconciler,
        dispatcher: Dispatcher,
        gating: Gating,
        keeper: Keeper,
        upkeep: Upkeep,
        budgets: Budgets,
    ) -> None:
        async with Client(await _wait_for_kubeconfig(kubeconfig)) as hub:
            link = Link(client, hub, self.cluster_name, self.watcher.state, dispatcher, gating)
            quota_reconciler.on_allocation.append(link.changed)
            dispatcher.on_change.append(link.work_changed)
            mirror = Mirror(self.client, hub, self.cluster_name)
            keeper.on_write.append(mirror.written)
            upkeep.on_done, link.on_budgets, self.metrics.link = [mirror.review], budgets.wake, link
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(mirror.run())
                    await link.run()
            finally:
                self.metrics.link = None


async def _after(
    is_known: asyncio.Event, dispatcher: Dispatcher, catch_up: Callable[[], Awaitable[None]] | None
) -> None:
    """Or shares would jump, and a spent budget let jobs by, until the ledger has been read."""
    await until_set(is_known, _LEDGER_SECONDS)
    await dispatcher.run(catch_up)


async def _wait_for_kubeconfig(path: Path) -> Target:
    """Its Secret may be mounted long after the pod has started."""
    complaint = ""
    while True:
        try:
            return find(path)
        except ConfigError as error:
            if complaint != (complaint := str(error)):
                log.warning("going on without the hub", extra={"error": complaint})
        await asyncio.sleep(1)


def _no_webhook(_: object) -> list[Problem] | None:
    return [NO_WEBHOOK]
