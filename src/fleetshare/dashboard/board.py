"""Keep what the page shows current, from watches. Each part is worked out only when it has changed."""

import asyncio
import heapq
import secrets
import time
from collections.abc import Awaitable, Callable

import msgspec

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.queueing import listings
from fleetshare.cluster.queueing.listings import Listing
from fleetshare.cluster.queueing.read_only_view import ReadOnlyView
from fleetshare.cluster.workloads.adapters import OwnerKey
from fleetshare.dashboard import tree, waiting
from fleetshare.dashboard.history import History, Point
from fleetshare.engine import resources
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, NotFoundError, UnreachableError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import EVENT, Key
from fleetshare.kube.workqueue import WorkQueue
from fleetshare.report import events, status
from fleetshare.report.events import Event, EventWire
from fleetshare.report.reasons import Published
from fleetshare.report.status import Statuses

_SHORTEST_GAP_SECONDS, _LOOK_AGAIN_SECONDS = 0.5, 10
_IDLE_FOR_BUSY = 4
_MOST_EVICTIONS = 200
_UNWATCHED_SECONDS = 30


class Board(Listener):
    def __init__(self, client: Client, namespace: str) -> None:
        self.parts: dict[str, tuple[str, bytes]] = {}
        """By name: a version, and the JSON."""
        self.history = History()
        self._client, self._namespace = client, namespace
        self._work = WorkQueue[str]("dashboard", self._renew, workers=2)
        self._builders: dict[str, Callable[[], Awaitable[object]]] = {
            "shares": self._shares,
            "queue": self._queue,
            "evictions": self._recent_evictions,
        }
        self._not_before = dict.fromkeys(self._builders, 0.0)
        self._asked_at = time.monotonic()
        self._statuses = Statuses(client, namespace, lambda: self._changed("shares"))
        self._reader: ReadOnlyView | None = None
        self._pool: dict[str, str] = {}
        self._unseen: list[str] = []
        self._evictions: dict[Key, Event] = {}
        """They outlast their Events, which the API server keeps for an hour."""
        selectors = {"fieldSelector": f"{events.OURS},involvedObject.kind=Pod"}
        self._events = Informer(
            client, EVENT, EventWire, events.read, self._told, namespace=namespace, selectors=selectors
        )
        self._listings = listings.informer(client, namespace, lambda: self._changed("queue"))

    async def load(self) -> None:
        """Raise if not even the allocators can be read."""
        await self._statuses.load()
        try:
            await (reader := ReadOnlyView(self._client, self._namespace)).load()
            if self._namespace:
                await self._listings.load()
            self._reader = reader
        except (ForbiddenError, NotFoundError) as error:
            self._unseen.append(f"the queue is left out: {error}")
        try:
            await self._events.load()
        except ForbiddenError as error:
            self._unseen.append(f"evictions are left out: {error}")
        for name in ("queue", "evictions", "shares"):
            await self._renew(name)

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._statuses.follow())
            group.create_task(self._work.run())
            for informer in (self._events, self._listings):
                if informer.synced.is_set():
                    group.create_task(informer.run())
            for name in self._builders:
                self._changed(name)
            if self._reader:
                with self._reader.state.listening(self):
                    await self._reader.follow()

    def asked(self) -> None:
        """The queue is costly, and is left alone while no page is open."""
        if self._asked_at + _UNWATCHED_SECONDS < (now := time.monotonic()):
            self._changed("queue")
        self._asked_at = now

    def rules_changed(self) -> None:
        self._changed("queue")

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self._changed("queue")

    def job_changed(self, top: OwnerKey) -> None:
        self._changed("queue")

    def _told(self, key: Key, _old: Event | None, new: Event | None) -> None:
        if new is not None and new.reason in events.EVICTIONS:
            self._evictions[key] = new
            self._changed("evictions")

    def _changed(self, name: str) -> None:
        self._work.add(name, max(0.05, self._not_before[name] - time.monotonic()))

    async def _renew(self, name: str) -> float | None:
        if (wait := self._not_before[name] - (began := time.monotonic())) > 0:
            return wait
        if name == "queue" and name in self.parts and self._asked_at + _UNWATCHED_SECONDS < began:
            return None
        body = msgspec.json.encode(await self._builders[name]())
        if body != self.parts.get(name, ("", b""))[1]:
            self.parts[name] = secrets.token_hex(8), body
        rest = max(_SHORTEST_GAP_SECONDS, _IDLE_FOR_BUSY * (time.monotonic() - began))
        self._not_before[name] = time.monotonic() + rest
        return max(rest, _LOOK_AGAIN_SECONDS)

    async def _shares(self) -> object:
        report, trees = self._statuses.report(), []
        if fleet := report.fleet:
            pool = resources.render(resources.total(*(resources.parse(each.pool) for each in fleet.clusters)))
            trees.append(tree.of("fleet", pool, fleet.groups, fleet.tenants))
        if report.tenants or not fleet:
            trees.append(tree.of("cluster", report.pool or self._pool, report.groups, report.tenants))
        now = round(time.time(), 1)
        points = {
            (row.id, name): Point(now, *(of.get(name, 0) for of in (row.used, row.share, row.waiting)))
            for each in trees
            for row in (each.total, *each.rows)
            for name in {*row.share, *row.used, *row.waiting}
        }
        self.history.record(points)
        try:
            doubts = await status.doubts(self._client, report)
        except UnreachableError as error:
            doubts = [f"{error}; these figures may be out of date"]
        warnings = [
            *doubts,
            *self._unseen * (trees[-1].id == "cluster"),
            *(each for each in report.warnings if each.startswith("SharePolicy ")),
        ]
        clusters = fleet.clusters if fleet else []
        return {"server": self._client.server, "trees": trees, "clusters": clusters, "warnings": warnings}

    async def _queue(self) -> object:
        if self._reader is None:
            return []
        cluster = await self._reader.look()
        if self._namespace:
            listing = self._listings.records.get((self._namespace, listings.NAME), Listing())
            return waiting.as_published(cluster, Published(listing, self._reader.state, cluster.now))
        if self._pool != (pool := resources.render(cluster.allocation.pool)):
            self._pool = pool
            self._changed("shares")
        return await asyncio.to_thread(waiting.by_engine, cluster)

    async def _recent_evictions(self) -> object:
        self._evictions = dict(
            heapq.nlargest(_MOST_EVICTIONS, self._evictions.items(), key=lambda each: each[1])
        )
        return [
            {
                "at": each.at,
                "tenant": each.namespace,
                "pod": each.name,
                "reason": each.reason,
                "message": each.message,
            }
            for each in self._evictions.values()
        ]
