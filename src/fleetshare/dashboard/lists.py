"""The page's lists: what each row shows, and what it can be sorted by."""

from collections.abc import Callable, Sequence
from math import inf
from operator import attrgetter
from typing import Any

from fleetshare.dashboard import tables, tree
from fleetshare.dashboard.evictions import Eviction
from fleetshare.dashboard.jobs import Job
from fleetshare.dashboard.tables import Query, common
from fleetshare.dashboard.tree import Branch, Place
from fleetshare.kube.kinds import Json

_SHORT = "name", "group", "above", "weight", "problem", *tree.FIGURES


class Lists:
    def __init__(self, query: Query, resource: str, now: float) -> None:
        self._query, self._resource, self._now = query, resource, now

    def jobs(self, name: str, rows: Sequence[Job], size: int = tables.PAGE) -> Json:
        keys: dict[str, Callable[[Job], Any]] = {
            "name": attrgetter("by_name"),
            "tenant": lambda job: common(job.tenant),
            "user": lambda job: common(job.user),
            "place": lambda job: job.place or (0 if job.state == "Released" else inf),
            "pods": attrgetter("pods"),
            "amount": self._of("requests"),
            "age": lambda job: -job.since,
            "at": lambda job: job.at or inf,
            "reason": attrgetter("reason.code"),
        }
        return tables.page(self._query, name, rows, lambda job: job.shown(self._now), keys, size)

    def tenants(self, rows: Sequence[Branch], depth: int = 0, size: int = tables.PAGE) -> Json:
        """As a tree; or once they are sorted or searched, all tenants in one ranking."""
        keys = {field: self._of(field) for field in tree.FIGURES}
        keys |= {"name": lambda row: common(row.name), "weight": attrgetter("weight")}
        is_sorted = self._query.get("sort.tenants", "").removeprefix("-") in keys
        folded = set(self._query.get("fold", "").split(","))
        if is_sorted:
            rows = [each for each in rows if not each.group]
        elif not self._query.get("q"):
            rows = [each for each in rows if folded.isdisjoint(each.above[depth:])]
        most = max((x.get(self._resource, 0) for each in rows for x in (each.share, each.used)), default=0)
        found = tables.page(self._query, "tenants", rows, _short, keys, size)
        return found | {"most": most, "depth": None if is_sorted or self._query.get("q") else depth}

    def places(self, rows: Sequence[Place]) -> Json:
        keys = {"tenant": lambda row: common(row.tenant), "cluster": lambda row: common(row.cluster)}
        keys |= {field: self._of(field) for field in ("share", "used", "waiting")}
        return tables.page(self._query, "places", rows, lambda row: row, keys)

    def evictions(self, rows: Sequence[Eviction]) -> Json:
        keys: dict[str, Callable[[Eviction], Any]] = {
            "at": attrgetter("event.at"),
            "tenant": lambda row: common(row.event.namespace),
            "pod": lambda row: common(row.event.name),
            "reason": attrgetter("event.reason"),
        }
        return tables.page(self._query, "evictions", rows, Eviction.shown, keys)

    def plain(self, name: str, rows: Sequence[Json]) -> Json:
        """Any of their fields sorts."""

        def key(field: str) -> Callable[[Json], Any]:
            def of(row: Json) -> Any:
                value = row[field].get(self._resource) if isinstance(row[field], dict) else row[field]
                return common(value) if isinstance(value, str) else value or 0

            return of

        keys = {field: key(field) for field in (rows[0] if rows else ())}
        return tables.page(self._query, name, rows, lambda row: row, keys)

    def _of(self, field: str) -> Callable[[Any], Any]:
        return lambda row: getattr(row, field).get(self._resource, 0)


def _short(row: Branch) -> Json:
    return {field: getattr(row, field) for field in _SHORT}
