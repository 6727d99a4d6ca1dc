"""Follow the hub's slices, and report to it. Nothing else in the agent waits for any of this."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from fleetshare.cluster import HEARTBEAT
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing.dispatcher import Dispatcher
from fleetshare.cluster.quota.tenants import Gating
from fleetshare.fleet import HEARTBEAT_SECONDS, shares
from fleetshare.fleet.agent import scores
from fleetshare.fleet.agent.credential import Credential
from fleetshare.fleet.agent.keeper import Keeper
from fleetshare.fleet.agent.renewal import Renewal
from fleetshare.fleet.agent.survey import Survey
from fleetshare.fleet.shares import Share
from fleetshare.kube.client import Client
from fleetshare.kube.edits import edit, put
from fleetshare.kube.errors import KubeError, UnreachableError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import LEASE, Key
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.1
_GAP_SECONDS = 1.0  # between reports, however many pods come and go
_SCORE_GAP_SECONDS = 2.0
_WRITE_SECONDS = 10
_LEFT_OUT_IF_EMPTY = "budgets", "past", "idle", "stranded"  # an older hub would drop them

log = logging.getLogger(__name__)


class Link(Listener):
    """Lasts one term of leadership, so that it never acts on a view of the hub from before that."""

    def __init__(
        self, client: Client, hub: Client, cluster: str, state: State, dispatcher: Dispatcher, gating: Gating
    ) -> None:
        self.reports = 0
        self.on_budgets: Callable[[], None] = lambda: None
        self.is_up = False
        """Whether the last heartbeat reached the hub."""
        self._hub, self._cluster, self._state, self._dispatcher, self._gating = (
            hub,
            cluster,
            state,
            dispatcher,
            gating,
        )
        self._keeper, read = Keeper(client, state.members.namespaces, self.changed), shares.Reader()
        self._shares = Informer(hub, shares.KIND, shares.Wire, read, self._share_changed, namespace=cluster)
        read.records = self._shares.records
        self._scores = scores.Publisher(hub, cluster)
        self._reporting, self._scoring = (
            WorkQueue[None]("report", self._report),
            WorkQueue[None]("score", self._score),
        )
        self._credential, self._renewing = (
            Credential(client, hub, cluster),
            WorkQueue[None]("credential", self._renew_token),
        )
        self._renewal = Renewal(client, hub, cluster)
        self.queues = (self._reporting, self._scoring, self._renewing, self._keeper.queue)
        self._confirmed = 0
        self._not_before = 0.0
        self._is_reported = asyncio.Event()

    async def run(self) -> None:
        with suppress(KubeError):  # it is tried again, and reported
            await self._renewal.recall()
        with self._state.listening(self):
            async with asyncio.TaskGroup() as group:
                for part in (self._shares, self._keeper, self._reporting, self._scoring, self._renewing):
                    group.create_task(part.run())
                group.create_task(self._renewal.run())
                group.create_task(self._beat())
                await self._shares.synced.wait()
                if self._share is None:
                    self._keeper.give_up_parts()

    def changed(self, *_: object) -> None:
        self._reporting.add(None, _GATHER_SECONDS)
        self._scoring.add(None, _SCORE_GAP_SECONDS)

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self.work_changed()

    def members_changed(self, namespaces: Iterable[str]) -> None:
        self._keeper.review(namespaces)

    def spending_changed(self) -> None:
        if self._state.spending.for_fleet or self._state.spending.usage.past:
            self.work_changed()

    def work_changed(self) -> None:
        self._reporting.add(None, max(_GATHER_SECONDS, self._not_before - time.monotonic()))
        self._scoring.add(None, _SCORE_GAP_SECONDS)

    @property
    def _share(self) -> Share | None:
        return self._shares.records.get((self._cluster, shares.NAME))

    def _share_changed(self, _: Key, old: Share | None, new: Share | None) -> None:
        if old is not None and (new is None or new.meta.uid != old.meta.uid):
            log.warning("removed from the fleet; tenants that have a limit release no more pods")
            self._confirmed = 0
            self._keeper.give_up_parts()
        elif old and new and new.meta.generation < old.meta.generation:  # the hub was restored from a backup
            self._confirmed = 0
        if new is not None and new.spec.slices is not None and (old is None or old.revision != new.revision):
            self._keeper.follow(new.spec.slices)
            self._state.spending.of_fleet = new.spec.budgets
            self.on_budgets()
        self.changed()

    async def _report(self, _: None) -> float | None:
        async with self._dispatcher.in_force() as in_force:
            if (share := self._share) is None or in_force is None:
                return _GAP_SECONDS if share else None
            survey, started = Survey(self._state, *in_force, self._keeper, self._gating), time.monotonic()
            report, is_pending = survey.report(share.spec.slices or (), self._confirmed)
        gap, body = max(_GAP_SECONDS, 20 * (time.monotonic() - started)), msgspec.to_builtins(report)
        body["tenants"], body["budgets"] = list(body["tenants"]), list(body["budgets"])
        body = {name: value for name, value in body.items() if value or name not in _LEFT_OUT_IF_EMPTY}
        if body != share.report:
            # The hub may be waiting for a confirmation, to give what it frees to another cluster.
            if (wait := self._not_before - started) > 0 and report.confirmed == self._confirmed:
                return wait
            change = put("/status/report", body) if share.status else put("/status", {"report": body})
            self._is_reported.clear()
            self._not_before, self._confirmed = started + gap, report.confirmed
            path = shares.KIND.path(self._cluster, shares.NAME, "status")
            try:
                async with asyncio.timeout(_WRITE_SECONDS):
                    self._shares.learn(await edit(self._hub, path, [change], share.meta.uid))
            except TimeoutError:
                raise UnreachableError("the hub gave no answer to a report") from None
            self.reports += 1
        self._is_reported.set()
        return _GAP_SECONDS if is_pending else None

    async def _score(self, _: None) -> float | None:
        async with self._dispatcher.in_force() as in_force:
            if (share := self._share) is None or in_force is None or not self.is_up:
                return HEARTBEAT_SECONDS
            free = scores.free(self._state, in_force[0])
        return await self._scores.publish(scores.of(free), share.meta.uid)

    async def _renew_token(self, _: None) -> float | None:
        share = self._share
        return await self._credential.keep(share.meta.uid) if share and self.is_up else None

    async def _beat(self) -> None:
        """Only while the hub has our latest report, and we are watching for its slices."""
        complaint: str | None = None
        while True:
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._is_reported.wait()
                    trouble = await self._renew()
            except TimeoutError:
                trouble = self._why_silent() or "it does not take our report"
            except KubeError as error:
                trouble = str(error)
            if trouble != complaint:
                log.log(
                    logging.WARNING if trouble else logging.INFO,
                    "going on without the hub" if trouble else "linked to the hub",
                    extra={"error": trouble} if trouble else {},
                )
            if not trouble and not self.is_up:
                self._renewing.add(None)
            self.is_up, complaint = not trouble, trouble
            await asyncio.sleep(1 if trouble else HEARTBEAT_SECONDS)

    def _why_silent(self) -> str:
        if not self._shares.watching:
            return "it cannot be watched"
        return "" if self._share else f"it has no cluster {self._cluster}; run `fleetshare join` there"

    async def _renew(self) -> str:
        if (trouble := self._why_silent()) or (share := self._share) is None:
            return trouble
        spec = {"renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
        await self._hub.apply(LEASE.new(HEARTBEAT, self._cluster, shares.owning(share.meta.uid), spec=spec))
        return ""
