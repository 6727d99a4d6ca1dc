"""What is asked for apart from a view: a chart, a report, and all figures at once for scripts."""

import asyncio
import re
import zlib

import msgspec

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import parts
from fleetshare.dashboard import history
from fleetshare.dashboard.board import Board
from fleetshare.dashboard.history import Chart
from fleetshare.dashboard.tables import Query
from fleetshare.dashboard.tree import Branch, Tree
from fleetshare.dashboard.views import View
from fleetshare.engine import resources
from fleetshare.engine.usage import period_of
from fleetshare.kube.kinds import Json
from fleetshare.report import usage, usage_formats, words


async def chart(board: Board, query: Query, now: float) -> Chart:
    view, kind, name = View(board, query, now), query.get("view"), query.get("name", "")
    row = view.tree.find(name, is_group=kind == "group") if kind in ("tenant", "group") else None
    span = query["span"] if query.get("span") in history.SPANS else "day"
    return await _chart(board, view.tree, row, name * (kind == "cluster"), view.resource, span, now)


async def report(board: Board, query: Query, now: float) -> tuple[str, str]:
    """A file's name, and a month's rows as CSV. Raises KubeError and ValueError."""
    if not re.fullmatch("2[0-9]{3}-(0[1-9]|1[0-2])", month := query.get("month", parts.day_of(now)[:7])):
        raise ValueError("write the month like 2026-12")
    view = View(board, query, now)
    row = view.tree.find(query.get("name", ""), is_group=False)
    if "name" in query and row is None:
        raise ValueError("there is no such tenant")
    tenant, span = (
        board.namespace or (row.name if row else ""),
        usage.Range(*map(int, period_of("Month", parts.start_of(month)))),
    )
    found = await usage.read(board.client, span, tenant, now, needs_days=True)
    if found.namespace != tenant:
        raise ValueError("you may not read the ledger; ask for the ClusterRole fleetshare-reader")
    by = ["day", "group", "tenant", *["cluster"] * ("fleet" in board.figures.trees), "user", "model"]
    text = await asyncio.to_thread(usage_formats.as_csv, found, by)
    is_incomplete = len(found.warnings) > found.is_copy  # which always has one
    return f"{tenant or 'all'}-{month}{'-incomplete' * is_incomplete}.csv", text


def whole(board: Board, query: Query, now: float) -> Json:
    """The parts whose version is not the one in `query`."""
    figures, fleet = board.figures, board.figures.report.fleet
    stale = (each for tree in figures.trees for each in board.stale(now, of_fleet=tree == "fleet"))
    of_policy = (each for each in figures.report.warnings if each.startswith("SharePolicy "))
    values = {
        "shares": {
            "server": board.client.server,
            "trees": list(figures.trees.values()),
            "clusters": fleet.clusters if fleet else [],
            "warnings": [*(each.why for each in stale), *of_policy],
        },
        "queue": [
            each.shown(now)
            | {"job": f"{each.kind.lower()} {each.name}"}
            | {
                "asks": resources.listed(
                    {k: n // each.pods for k, n in words.requests(each.requests).items()}
                )
            }
            for each in figures.queue
        ],
        "evictions": [each.shown() for each in figures.evictions],
    }
    bodies = {name: msgspec.json.encode(value) for name, value in values.items()}
    return {
        name: {"version": version, "value": msgspec.Raw(body)}
        for name, body in bodies.items()
        if query.get(name) != (version := f"{zlib.crc32(body):x}")
    }


async def points(board: Board, query: Query, now: float) -> list[tuple[float, ...]]:
    """A day of one row's time, use, share and wait, and then those of now."""
    key = query.get("resource", "")
    for tree in board.figures.trees.values():
        for row in (each for each in (tree.total, *tree.rows) if each.id == query.get("row")):
            found = await _chart(board, tree, None if row is tree.total else row, "", key, "day", now)
            past = [(x.start, x.used, x.share, x.waiting) for x in found.steps if resources.is_gpu(key)]
            return [*past, (now, *(each.get(key, 0) for each in (row.used, row.share, row.waiting)))]
    return []


async def _chart(
    board: Board, tree: Tree, row: Branch | None, cluster: str, key: str, span: str, now: float
) -> Chart:
    rows = tree.rows if row is None else tree.below(row.name) if row.group else [row]
    tenants, fleet = {each.name for each in rows if not each.group}, board.figures.report.fleet
    members = {each.name for each in fleet.clusters} if fleet else set()

    def is_wanted(tenant: str) -> bool:
        """The whole also has those that were tenants then, and are no more."""
        return row is None or tenant in tenants

    def is_here(namespace: str) -> bool:
        if tree.id == "fleet":
            return namespace in members and cluster in ("", namespace)
        return namespace == SYSTEM_NAMESPACE or board.sources.has_only_a_copy

    records = {name: each for name, each in board.sources.ledger.records.items() if is_here(name[0])}
    found = await asyncio.to_thread(history.chart, records, is_wanted, key, span, now)
    if board.sources.has_only_a_copy:
        found.notes.append(
            "Your copy of the ledger is renewed once an hour, if the tenant has run or waited."
        )
    return found
