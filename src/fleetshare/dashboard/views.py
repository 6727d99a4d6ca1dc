"""What the page shows at one address. The names of its parameters are those of the page's own URL."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from fleetshare.cluster.cache.stamps import runtime
from fleetshare.cluster.queueing import listings
from fleetshare.dashboard import attention, tables, tree
from fleetshare.dashboard.board import Board
from fleetshare.dashboard.evictions import MOST, Eviction
from fleetshare.dashboard.jobs import Job, state_of
from fleetshare.dashboard.lists import Lists
from fleetshare.dashboard.node_map import MOST_BARS, Map
from fleetshare.dashboard.tables import Numbers, Query, Searchable, matching
from fleetshare.dashboard.tree import Place
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.words import as_of
from fleetshare.kube.kinds import Json, seconds
from fleetshare.report.jobs import short_name

_FEW = 10


@dataclass(slots=True)
class _Row:
    shown: Json
    text: str


class View:
    def __init__(self, board: Board, query: Query, now: float) -> None:
        self._board, self._figures, self._query, self._now = board, board.figures, query, now
        trees = self._figures.trees
        self.tree = trees.get(query.get("of", "")) or next(iter(trees.values()))
        self._is_fleet, self._name, self._resources = (
            self.tree.id == "fleet",
            query.get("name", ""),
            self.tree.resources,
        )
        self.resource = (
            query["resource"] if query.get("resource") in self._resources else next(iter(self._resources), "")
        )
        self._lists = Lists(query, self.resource, now)

    def shown(self) -> Json:
        board, lists, details = self._board, self._searchable(), self._details()
        if (name := self._query.get("view", "")) not in (*lists, *details):
            name = "overview"
        if name == "overview" and self._query.get("q", "").strip():
            name = "search"
        found = matching(lists, self._query)
        if name == "search":
            content = {each: self._list(each, rows, _FEW) for each, rows in found.items() if rows}
        else:
            content = {name: self._list(name, found[name])} if name in lists else details[name]()
        return {
            "view": name,
            "now": self._now,
            "server": board.client.server,
            "namespace": board.namespace,
            "isMissing": bool(board.namespace) and not self.tree.find(board.namespace, is_group=False),
            "of": self.tree.id,
            "trees": list(self._figures.trees),
            "resources": self._resources,
            "resource": self.resource,
            "stale": board.stale(
                self._now, of_fleet=self._is_fleet, cluster=self._name * (name == "cluster")
            ),
            "counts": {each: len(rows) for each, rows in found.items()},
            "content": content,
        }

    def _details(self) -> dict[str, Callable[[], Json]]:
        found = {
            "overview": self._overview,
            "tenant": lambda: self._tenant(self._name),
            "group": self._group,
        }
        return found | (
            {"cluster": self._cluster} if self._is_fleet else {"job": self._job, "node": self._node}
        )

    def _searchable(self) -> dict[str, Sequence[Searchable]]:
        """In the order of the page's tabs."""
        figures = self._figures
        if self._is_fleet:
            whole: dict[str, Sequence[Searchable]] = {"clusters": self._clusters(), "tenants": self.tree.rows}
            return ({} if self._board.namespace else whole) | {"places": self._places()}
        found: dict[str, Sequence[Searchable]] = {"queue": figures.queue, "running": figures.running}
        if not self._board.namespace:
            nodes = [each for each in figures.nodes if each.capacity.get(self.resource)]
            found |= {"tenants": self.tree.rows, "nodes": nodes, "reservations": self._reservations()}
        return found | {"evictions": figures.evictions}

    def _list(self, name: str, rows: Sequence[Any], size: int = tables.PAGE) -> Json:
        match name:
            case "queue" | "running":
                return self._lists.jobs(name, rows, size)
            case "tenants":
                return self._lists.tenants(rows, size=size)
            case "places":
                return self._lists.places(rows)
            case "evictions":
                return self._evictions(rows)
            case "nodes":
                return self._map().shown(self._query, rows, size if size == _FEW else MOST_BARS) | {
                    "levels": self._board.levels
                }
        return self._lists.plain(name, [each.shown for each in rows])

    def _overview(self) -> Json:
        figures, total = self._figures, self.tree.total
        found = {
            "attention": tables.page(
                self._query, "attention", attention.of(figures, self.tree.id), lambda x: x, size=_FEW
            )
        }
        if self._board.namespace:
            return found | self._tenant(self._board.namespace)
        found["tenants"] = self._lists.tenants(self.tree.rows, size=2 * _FEW)
        if self._is_fleet:
            rows = [each.shown for each in self._clusters()]
            tiles: Json = {x: sum(each[x] for each in rows) for x in ("busy", "stranded", "free")}
            measured = [each["idle"] for each in rows if each["idle"] is not None]
            tiles |= {"idle": sum(measured) if measured else None, "waiting": total.waiting}
            return found | {"tiles": tiles, "clusters": self._lists.plain("clusters", rows)}
        waiting = dict(total.waiting)
        for each in takewhile(lambda job: job.state == "Released", figures.queue):
            tree.add(waiting, tables.numbers(each.requests))
        supply, number = figures.supply, self._number
        idle = min(number(figures.idle), number(supply.of_tenants))
        tiles = {
            "busy": number(supply.of_tenants) - idle,
            "idle": idle if self._board.state.policy_spec.idle else None,
            "stranded": number(figures.stranded),
            "free": number(supply.free) - number(figures.stranded),
            "outside": sum(number(own) for name, own in supply.held.items() if name not in figures.jobs),
            "closed": number(supply.closed),
            "waiting": waiting,
        }
        return found | {"tiles": tiles, "queue": self._lists.jobs("queue", figures.queue, _FEW)}

    def _tenant(self, name: str) -> Json:
        if (row := self.tree.find(name, is_group=False)) is None:
            return {"subject": None}
        if self._is_fleet:
            return {"subject": row, "places": self._lists.places(list(row.clusters.values()))}
        own = self._figures.jobs.get(name, [])
        return {
            "subject": row,
            "users": self._lists.plain("users", self._users(own)),
            "queue": self._lists.jobs("queue", [each for each in own if each.state != "Running"], 2 * _FEW),
            "running": self._lists.jobs(
                "running", [each for each in own if each.state == "Running"], 2 * _FEW
            ),
            "evictions": self._evictions(
                [each for each in self._figures.evictions if each.event.namespace == name]
            ),
        }

    def _group(self) -> Json:
        if (row := self.tree.find(self._name, is_group=True)) is None:
            return {"subject": None}
        return {"subject": row, "tenants": self._lists.tenants(self.tree.below(row.name), len(row.above) + 1)}

    def _job(self) -> Json:
        tenant, kind = self._query.get("tenant", ""), self._query.get("kind", "")
        of_tenant, queue = self._figures.jobs.get(tenant, []), self._figures.queue
        own = [each for each in of_tenant if each.name == self._name and kind in ("", each.kind)]
        first = next((each for each in own if each.is_in_line), None)
        ahead = (
            [each for each in takewhile(lambda x: x is not first, queue) if each.is_in_line] if first else []
        )
        others = tuple(f"{x.name}-" for x in of_tenant if x.name.startswith(f"{self._name}-"))
        evictions = [
            each
            for each in self._figures.evictions
            if each.event.namespace == tenant
            and f"{each.event.name}-".startswith(f"{self._name}-")
            and not f"{each.event.name}-".startswith(others)
        ]
        return {
            "parts": [
                each.shown(self._now) for each in sorted(own, key=lambda each: each.state == "Running")
            ],
            "ahead": self._lists.jobs("ahead", ahead, 2 * _FEW) if first else None,
            "pods": self._lists.plain("pods", [row for each in own for row in self._pods(each)]),
            "evictions": self._evictions(evictions),
        }

    def _node(self) -> Json:
        if (node := next((each for each in self._figures.nodes if each.name == self._name), None)) is None:
            return {"subject": None}
        rows: list[Json] = [
            dict(
                zip(
                    ("tenant", "name", "kind", "job"),
                    (*key, *listings.job_of(self._board.state, *key)),
                    strict=True,
                )
            )
            | {
                "user": short_name(pod.traits.user),
                "state": state_of(pod),
                "amount": self._number(pod.requests),
            }
            | {"isOutside": key[0] not in self._figures.jobs}
            for key, pod in node.pods.items()
        ]
        rows.sort(key=lambda each: (-each["amount"], each["tenant"], each["name"]))
        return {"subject": self._map().bar(node), "pods": self._lists.plain("pods", rows)}

    def _cluster(self) -> Json:
        row = next((each.shown for each in self._clusters() if each.shown["name"] == self._name), None)
        return {
            "subject": row,
            "places": self._lists.places([x for x in self._places() if x.cluster == self._name]),
        }

    def _pods(self, job: Job) -> list[Json]:
        live = self._board.state.store.pods.get(job.tenant, {})
        return [
            {"name": name, "state": state_of(pod), "node": pod.node, "amount": self._number(pod.requests)}
            | {"message": as_of(job.apart[name].text, self._now) if name in job.apart else ""}
            for name in sorted(job.names)
            if (pod := live.get(name))
        ]

    def _users(self, jobs: Sequence[Job]) -> list[Json]:
        """As in a tenant's status, a released pod counts as used."""
        found = defaultdict[str, Json](lambda: {"used": {}, "waiting": {}, "running": 0, "queued": 0})
        for job in jobs:
            amount, count = ("waiting", "queued") if job.state == "Waiting" else ("used", "running")
            tree.add(found[job.user][amount], tables.numbers(job.requests))
            found[job.user][count] += 1
        ranked = sorted(found.items(), key=lambda each: (-each[1]["used"].get(self.resource, 0), each[0]))
        return [{"name": short_name(name), **figures} for name, figures in ranked]

    def _evictions(self, rows: Sequence[Eviction]) -> Json:
        kept = self._board.sources.evictions
        return self._lists.evictions(rows) | {"since": kept.since, "most": MOST if kept.is_cut else None}

    def _reservations(self) -> list[_Row]:
        rows = []
        for each in sorted(self._figures.report.reservations or (), key=lambda each: seconds(each.start)):
            start = seconds(each.start)
            shown = {
                "name": each.name,
                "tenant": each.tenant,
                "start": start,
                "end": start + runtime(each.duration),
            }
            shown |= {"asks": tree.numbers(each.resources), "has": tree.numbers(each.reserved)}
            shown |= {
                "nodes": len(each.nodes),
                "reason": each.reason,
                "problem": each.message * (not each.ready),
            }
            rows.append(
                _Row(shown, tables.words((f"reservation/{each.name}", f"tenant/{each.tenant}", *each.nodes)))
            )
        return rows

    def _places(self) -> list[Place]:
        return [place for each in self.tree.rows for place in each.clusters.values()]

    def _clusters(self) -> list[_Row]:
        rows, fleet = [], self._figures.report.fleet
        used, waiting = defaultdict[str, float](float), defaultdict[str, Numbers](dict)
        for place in self._places():
            used[place.cluster] += place.used.get(self.resource, 0)
            tree.add(waiting[place.cluster], place.waiting)
        for each in fleet.clusters if fleet else ():
            reported = (resources.parse(x or {}) for x in (each.pool, each.idle, each.stranded))
            pool, idle, stranded = (self._number(resources.with_totals(x)) for x in reported)
            free = max(0, pool - used[each.name])
            shown = {
                "name": each.name,
                "pool": pool,
                "busy": max(0, used[each.name] - idle),
                "idle": idle if each.idle else None,
                "stranded": min(free, stranded),
                "free": max(0, free - stranded),
                "waiting": waiting[each.name],
                "problem": f"{each.reason}: {each.message}" * (not each.ready),
            }
            rows.append(_Row(shown, tables.words((f"cluster/{each.name}", each.reason * (not each.ready)))))
        return rows

    def _map(self) -> Map:
        return Map(self._figures, self.resource, self._now)

    def _number(self, amounts: resources.Amounts) -> float:
        return amounts.get(self.resource, 0) / MILLI
