"""The map: a bar for each node, by rack. Where those are too many, a bar for each rack."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from fleetshare.cluster.cache.stamps import runtime
from fleetshare.dashboard import tables
from fleetshare.dashboard.board import Figures
from fleetshare.dashboard.nodes import Node
from fleetshare.dashboard.tables import Query
from fleetshare.engine.quantity import MILLI
from fleetshare.kube.kinds import Json, seconds

MOST_BARS, _COLOURS = 128, 10
OTHERS, OUTSIDE = "other tenants", "outside any tenant"


class Map:
    def __init__(self, figures: Figures, resource: str, now: float) -> None:
        self._figures, self._resource = figures, resource
        self._colours: dict[str, int] = {}
        self._reserved = defaultdict[str, list[str]](list)
        for each in figures.report.reservations or ():
            start = seconds(each.start)
            for node in each.nodes if start + runtime(each.duration) > now else ():
                self._reserved[node].append(f"{each.name}, for {each.tenant}{', later' * (start > now)}")
        for tenant, listing in figures.listings.items():
            for node in listing.figures.nodes if listing.figures else ():
                self._reserved[node].append(f"a waiting job of {tenant}")

    def shown(self, query: Query, nodes: Sequence[Node], size: int) -> Json:
        if "rack" in query:
            nodes = [each for each in nodes if "/".join(each.domain) == query["rack"]]
        by_rack = len(nodes) > size and nodes[0].domain != nodes[-1].domain
        bars = [list(own) for _, own in groupby(nodes, attrgetter("domain" if by_rack else "name"))]
        found = tables.page(query, "nodes", bars, lambda each: each, size=size)
        legend = self._legend(node for own in found["rows"] for node in own)
        rows = list(map(self._rack if by_rack else self._node, found["rows"]))
        return found | {"rows": rows, "nodes": len(nodes), "byRack": by_rack, "legend": legend}

    def bar(self, node: Node) -> Json:
        self._legend([node])
        return self._node([node])

    def _legend(self, nodes: Iterable[Node]) -> list[Json]:
        """Those that hold most of these get the colours."""
        held = Counter[str]()
        for node in nodes:
            for name, own in node.held.items():
                held[name] += own.get(self._resource, 0)
        tenants = [name for name, amount in held.most_common() if amount and name in self._figures.jobs]
        self._colours = _colours(tenants[:_COLOURS])
        return self._parts(held.items())

    def _node(self, own: list[Node]) -> Json:
        return self._bar(own) | {"name": own[0].name, "domain": own[0].domain}

    def _rack(self, own: list[Node]) -> Json:
        *above, name = own[0].domain
        return self._bar(own) | {"name": name, "domain": above, "rack": "/".join(own[0].domain)}

    def _bar(self, own: list[Node]) -> Json:
        key = self._resource
        left = [
            sum(x.left.get(key, 0) for x in own if x.is_open == is_open) / MILLI for is_open in (True, False)
        ]
        return {
            "size": sum(each.capacity.get(key, 0) for each in own) / MILLI,
            "parts": self._parts((name, x.get(key, 0)) for each in own for name, x in each.held.items()),
            "free": left[0],
            "closed": left[1],
            "open": any(each.is_open for each in own),
            "reserved": sorted({text for each in own for text in self._reserved.get(each.name, ())})[:5],
        }

    def _parts(self, held: Iterable[tuple[str, int]]) -> list[Json]:
        sums = Counter[str]()
        for name, amount in held:
            sums[name if name in self._colours else OTHERS if name in self._figures.jobs else OUTSIDE] += (
                amount
            )
        return [
            {"name": name, "colour": self._colours.get(name, name.split()[0]), "amount": amount / MILLI}
            for name, amount in sorted(sums.items(), key=lambda each: (each[0] not in self._colours, each[0]))
            if amount
        ]


def _colours(tenants: Iterable[str]) -> dict[str, int]:
    """By its name, so that a tenant mostly keeps its colour as others come and go."""
    found: dict[str, int] = {}
    for name in sorted(tenants):
        first = zlib.crc32(name.encode())
        found[name] = next(x for n in range(_COLOURS) if (x := (first + n) % _COLOURS) not in found.values())
    return found
