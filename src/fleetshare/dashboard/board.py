"""Make figures of what the watches bring. A request only reads the last that were made."""

import asyncio
import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

from msgspec import UNSET
from msgspec.structs import replace

from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.queueing.listings import Listing
from fleetshare.cluster.status import ready_condition
from fleetshare.dashboard import nodes, order, tree
from fleetshare.dashboard.evictions import Eviction
from fleetshare.dashboard.freshness import Lag, Stale
from fleetshare.dashboard.jobs import Job, Jobs
from fleetshare.dashboard.nodes import Node, Nodes, Supply
from fleetshare.dashboard.sources import Sources
from fleetshare.dashboard.tables import Numbers
from fleetshare.dashboard.tree import Tree
from fleetshare.engine import resources
from fleetshare.engine.measure import Measure
from fleetshare.engine.quantity import MILLI
from fleetshare.fleet import STALE_SECONDS
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import POD, seconds
from fleetshare.kube.threads import in_turns
from fleetshare.report.rows import Report
from fleetshare.report.words import some

_SHORTEST_GAP_SECONDS, _LONGEST_GAP_SECONDS, _REST_FOR_WORK = 0.25, 2, 4
_NOT_KEPT_UP = {
    "Paused": "Fleetshare is paused; `fleetshare resume` ends that",
    "Uninstalled": "Fleetshare is uninstalled",
}


@dataclass
class Figures:
    report: Report
    trees: dict[str, Tree]
    """Of "fleet" and "cluster", as far as this is either."""
    listings: Mapping[str, Listing] = field(default_factory=dict)
    jobs: Mapping[str, list[Job]] = field(default_factory=dict)
    queue: list[Job] = field(default_factory=list)
    running: list[Job] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    supply: Supply = field(default_factory=Supply)
    idle: dict[str, int] = field(default_factory=dict)
    stranded: dict[str, int] = field(default_factory=dict)
    evictions: list[Eviction] = field(default_factory=list)
    halt: list[Stale] = field(default_factory=list)


class Board(Listener):
    def __init__(self, client: Client, namespace: str) -> None:
        self.client, self.namespace = client, namespace
        self.sources = Sources(client, namespace, self._note)
        self.state = self.sources.watcher.state
        self.figures = Figures(Report({}, [], [], []), {"cluster": tree.of("cluster", {}, [], [])})
        self._jobs, self._nodes, self._has_changed = Jobs(self.state), Nodes(self.state), False
        self._lag, self._overdue = Lag(), dict[str, float]()
        self._seen = {each: self.sources.seen(of_fleet=each) for each in (False, True)}

    @property
    def levels(self) -> tuple[str, ...]:
        return self._nodes.levels

    async def run(self) -> None:
        listening = self.state.listening
        with listening(self), listening(self._jobs), listening(self._nodes), listening(self._lag):
            async with asyncio.TaskGroup() as group:
                group.create_task(self.sources.run())
                while True:
                    began, seen = time.monotonic(), {x: self.sources.seen(of_fleet=x) for x in self._seen}
                    if self.sources.knows_its_role:
                        if self._has_new_lag() or self._has_changed:
                            self._has_changed = False
                            self.figures = await self._made()
                        self._seen = seen
                    rest = _REST_FOR_WORK * (time.monotonic() - began)
                    await asyncio.sleep(min(max(rest, _SHORTEST_GAP_SECONDS), _LONGEST_GAP_SECONDS))

    def stale(self, now: float, *, of_fleet: bool, cluster: str = "") -> list[Stale]:
        """A member's silence bears on some of the fleet's figures, and on all of that `cluster`."""
        found = self.sources.stale(self._seen[of_fleet], now, of_fleet=of_fleet)
        if not (of_fleet and (fleet := self.figures.report.fleet)):
            return found + (self.figures.halt or self._lags(found))
        for each in (each for each in fleet.clusters if each.reason in ("ClusterStale", "InvalidReport")):
            since = seconds(each.since or None) - STALE_SECONDS * (each.reason == "ClusterStale")
            found.append(
                Stale(["shares"] if each.name == cluster else [], since if since > 0 else None, each.message)
            )
        return found

    def _has_new_lag(self) -> bool:
        before, sources = self._overdue, self.sources
        if sources.watcher.informers[POD.kind].synced.is_set():
            self._overdue = self._lag.overdue(sources.listings.records, time.time())
        return self._overdue != before

    def _lags(self, known: list[Stale]) -> list[Stale]:
        if not self._overdue or any("queue" in each.parts for each in known):
            return []
        why = f"the controller has not renewed the queue of {some(sorted(self._overdue))}"
        why += ", so that has no places, reasons or suspended jobs; an admin can see its log"
        return [Stale(["queue"], min(self._overdue.values()), why)]

    def _note(self, *_: object, **__: object) -> None:
        self._has_changed = True

    rules_changed = pod_changed = pod_unschedulable = node_changed = job_changed = _note

    async def _made(self) -> Figures:
        sources = self.sources
        listed = {key: each for key, each in sources.listings.records.items() if key[0] not in self._overdue}
        figures = await asyncio.to_thread(self._shares, {key[0]: each for key, each in listed.items()})
        if "cluster" not in figures.trees:
            return figures
        sources.is_cluster.set()
        groups = {x.name: tree.of_groups(x.above) for x in figures.trees["cluster"].rows if not x.group}
        await _do(chain(self._jobs.renew(groups, listed), self._nodes.renew()))
        figures.jobs, figures.evictions = self._jobs.by_tenant, sources.evictions.newest_first()
        figures.nodes, guarantees = sorted(self._nodes.by_name.values(), key=attrgetter("order")), {}
        for (namespace, _), each in sources.statuses.informers[ALLOCATOR.kind].records.items():
            guarantees[namespace] = resources.parse(each.spec.guarantee)
            if why := _NOT_KEPT_UP.get((ready := ready_condition(each.status)).get("reason", "")):
                figures.halt = [Stale(["shares", "queue"], seconds(ready.get("lastTransitionTime")), why)]
        scale = next((each for each in listed.values() if each.pool), Listing())
        line = order.of(figures.trees["cluster"], figures.jobs, guarantees, Measure(scale.pool, scale.worth))
        figures.queue = [each async for each in in_turns(line) if each]
        await _do(nodes.add_up(figures.nodes, figures.jobs, figures.supply))
        _complete(figures)
        return figures

    def _shares(self, listed: Mapping[str, Listing]) -> Figures:
        report = self.sources.statuses.report({name: x.figures for name, x in listed.items() if x.figures})
        trees = {}
        if fleet := report.fleet:
            pool: Numbers = {}
            for each in fleet.clusters:
                tree.add(pool, tree.numbers(each.pool))
            if self.namespace:
                fleet.clusters = [replace(each, idle=UNSET, stranded=UNSET) for each in fleet.clusters]
            trees["fleet"] = tree.of("fleet", pool, fleet.groups, fleet.tenants)
        if report.tenants or not fleet:
            trees["cluster"] = tree.of("cluster", tree.numbers(report.pool), report.groups, report.tenants)
        return Figures(report, trees, listed)


async def _do(work: Iterator[None]) -> None:
    """In turns and not in a thread, with which a key's answer would have to share the interpreter."""
    async for _ in in_turns(work):
        pass


def _complete(figures: Figures) -> None:
    shares, supply = figures.trees["cluster"], figures.supply
    figures.running = [job for own in figures.jobs.values() for job in own if job.state == "Running"]
    words = defaultdict[str, str](str)
    for kept in figures.report.reservations or ():
        for name in kept.nodes:
            words[name] += f"reservation/{kept.name} "
    figures.nodes = [
        dataclasses.replace(x, text=f"{x.text}{words[x.name]}") if x.name in words else x
        for x in figures.nodes
    ]
    for each in (x.figures for x in figures.listings.values() if x.figures):
        resources.add(figures.idle, each.idle)
        resources.raise_to(figures.stranded, each.stranded)
    figures.stranded = resources.with_totals(figures.stranded)
    resources.tighten(figures.stranded, {key: supply.free.get(key, 0) for key in figures.stranded})
    if not shares.pool and figures.nodes:  # there need not be a SharePolicy
        whole = resources.total(supply.free, supply.of_tenants)
        shared = shares.total.share or {
            key: 0 for key in whole if resources.is_gpu(key) or key in ("cpu", "memory")
        }
        shares.pool = {key: whole.get(key, 0) / MILLI for key in shared}
