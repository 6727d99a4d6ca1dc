"""The watches behind the page, under a person's own rights, and the parts of it that rest on each."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

from fleetshare.api.fleet import CLUSTER_SHARE, FLEET_ALLOCATOR
from fleetshare.api.reservation import RESERVATION
from fleetshare.api.sharing import ALLOCATOR, GROUP, POLICY
from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.queueing import listings
from fleetshare.dashboard import freshness, history
from fleetshare.dashboard.evictions import Evictions
from fleetshare.dashboard.freshness import Part, Pulse, Seen, Stale
from fleetshare.install import hub
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import DEVICE_CLASS, JOB, NODE, POD, RESOURCE_CLAIM, RESOURCE_SLICE
from fleetshare.report.status import Statuses

_OF_STATUSES: dict[str, tuple[Part, ...]] = {
    ALLOCATOR.kind: ("shares",),
    GROUP.kind: ("shares",),
    POLICY.kind: ("shares",),
    RESERVATION.kind: ("reservations",),
}
_OF_STATE: dict[str, tuple[Part, ...]] = {
    POD.kind: ("queue", "nodes"),
    JOB.kind: ("queue",),
    **dict.fromkeys((NODE.kind, POLICY.kind, GROUP.kind, ALLOCATOR.kind), ("nodes",)),
}
_OF_DEVICES = DEVICE_CLASS.kind, RESOURCE_SLICE.kind, RESOURCE_CLAIM.kind
_OF_FLEET = FLEET_ALLOCATOR.kind, CLUSTER_SHARE.kind
_PUBLISHED: tuple[Part, ...] = "shares", "queue", "reservations", "history"


class Sources:
    def __init__(self, client: Client, namespace: str, on_change: Callable[[], None]) -> None:
        self.statuses, self.watcher = Statuses(client, namespace, on_change), Watcher(client, namespace)
        self.listings = listings.informer(client, namespace, on_change)
        self.evictions = Evictions(client, namespace, on_change)
        self.ledger = history.informer(client, SYSTEM_NAMESPACE, namespace)
        self.is_cluster = asyncio.Event()
        """Set it unless this is a hub that has no tenant of its own."""
        self.knows_its_role, self.has_only_a_copy = False, False
        self._client, self._namespace, self._on_change = client, namespace, on_change
        self._controller, self._hub = Pulse(client, LEASE_NAME, "controller"), Pulse(client, hub.NAME, "hub")

    async def run(self) -> None:
        own = self.statuses.informers
        async with asyncio.TaskGroup() as group:
            for kind in own.keys() & {ALLOCATOR.kind, GROUP.kind}:
                group.create_task(own[kind].run())
            if all([await _may_load(own[kind]) for kind in _OF_FLEET]):
                self.ledger = history.informer(self._client, "", self._namespace)
                group.create_task(self._hub.run())
                for kind in _OF_FLEET:
                    group.create_task(own[kind].run())
            if self._namespace and not await _may_load(self.ledger):
                self.ledger, self.has_only_a_copy = (
                    history.informer_of_copy(self._client, self._namespace),
                    True,
                )
            group.create_task(self.ledger.run())
            await own[ALLOCATOR.kind].synced.wait()
            self.knows_its_role = True
            self._on_change()
            await self.is_cluster.wait()
            of_state = (each for kind, each in self.watcher.informers.items() if kind in _OF_STATE)
            of_statuses = (own[kind] for kind in own.keys() & {POLICY.kind, RESERVATION.kind})
            for informer in (*of_state, *of_statuses, self.listings, self.evictions.informer):
                group.create_task(informer.run())
            group.create_task(self._controller.run())
            await self.watcher.follow_operators()

    def seen(self, *, of_fleet: bool) -> list[Seen]:
        return [
            Seen(source, source.current_at, shown)
            for source, parts in (self._of_fleet() if of_fleet else self._of_cluster())
            if (shown := self._shown(parts))
        ]

    def stale(self, seen: list[Seen], now: float, *, of_fleet: bool) -> list[Stale]:
        role = f"the ClusterRole {hub.NAME if of_fleet else 'fleetshare'}-reader"
        if self._namespace and not of_fleet:
            role = f"the role `view` in {self._namespace}"
        silence = (
            self._hub.silence(["shares"]) if of_fleet else self._controller.silence(self._shown(_PUBLISHED))
        )
        return freshness.of(seen, self._client, role, now) + silence

    def _shown(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(x for x in parts if not (self._namespace and x in ("nodes", "reservations")))

    def _of_fleet(self) -> Iterator[tuple[freshness.Source, tuple[Part, ...]]]:
        for kind, informer in self.statuses.informers.items():
            if kind in (*_OF_FLEET, GROUP.kind):
                yield informer, ("shares",)
        yield self.ledger, ("history",)
        yield self._hub, ("shares",)

    def _of_cluster(self) -> Iterator[tuple[freshness.Source, tuple[Part, ...]]]:
        for kind, informer in self.statuses.informers.items():
            yield informer, _OF_STATUSES.get(kind, ())
        for kind, informer in self.watcher.informers.items():
            yield informer, ("nodes",) if kind in _OF_DEVICES else _OF_STATE.get(kind, ())
        yield self.listings, ("queue",)
        yield self.evictions.informer, ("evictions",)
        yield self.ledger, ("history",)
        yield self._controller, _PUBLISHED


async def _may_load(informer: Informer[Any]) -> bool:
    while True:
        try:
            await informer.load()
        except (ForbiddenError, NotFoundError):
            return False
        except KubeError:
            await asyncio.sleep(1)
        else:
            return True
