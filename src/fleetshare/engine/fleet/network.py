"""One resource as a flow: from the root down the tree to the tenants, on to the clusters, and back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet.flow import Arc, Graph, Vertex, push
from fleetshare.engine.tree import UNBOUNDED


class Terms(NamedTuple):
    """Of a tenant or group."""

    weight: int
    floor: int = 0
    limit: int = UNBOUNDED


@dataclass(slots=True)
class Want:
    """What a tenant could do with one bin: the nodes of one cluster, or those there with one GPU model."""

    bin: int
    least: int
    most: int
    held: int
    before: int
    """Its present slice."""
    step: int
    """It can use more than it holds only in multiples of this, unless that is 0."""
    since: float

    def between(self, least: int, most: int) -> "Want":
        return Want(self.bin, least, most, self.held, self.before, self.step, self.since)

    def times(self, n: int) -> "Want":
        return Want(
            self.bin, self.least * n, self.most * n, self.held * n, self.before * n, self.step * n, self.since
        )


class Edge(Arc):
    __slots__ = ("want",)
    want: Want


class Member(Vertex):
    """The root, a group or a tenant."""

    __slots__ = ("arc", "edges", "held", "members", "path", "tenants", "terms")

    def __init__(self, graph: Graph, parent: "Member | None", terms: Terms) -> None:
        super().__init__(graph)
        self.terms = terms
        self.held = 0
        """What it runs, or has as slices. This only settles who gets an odd grain."""
        self.arc = Arc(parent, self, 0) if parent else Arc(Vertex(graph), Vertex(graph), 0)
        self.path: tuple[Arc, ...] = (*parent.path, self.arc) if parent else ()
        """From the root down to it."""
        self.members: list[Member] = []
        self.tenants: list[Member] = []
        """All below it, or itself."""
        self.edges: list[Edge] = []

    def walk(self) -> Iterator["Member"]:
        """Itself and all below it, parents first."""
        line = [self]
        for member in line:
            yield member
            line += member.members


class Network(Graph):
    """It starts with what runs now, and then the present slices, as far as those fit."""

    def __init__(
        self,
        claims: Iterable[Tenant | Group],
        terms: Callable[[Tenant | Group], Terms],
        sizes: Iterable[int],
        wants: Mapping[str, Iterable[Want]],
    ) -> None:
        """`sizes` are those of the bins. Tenants that are not in `wants` are left out."""
        super().__init__()
        self.tenants: dict[str, Member] = {}
        self.root = Member(self, None, Terms(1))
        self.spare = Vertex(self)
        """It has no arcs."""
        self.bins = [Arc(Vertex(self), self.root, size) for size in sizes]
        self._plant(claims, terms, wants)
        self.placed = {
            tenant: own
            for tenant in self.root.tenants
            if (own := [edge for edge in tenant.edges if edge.want.held or edge.want.before])
        }
        """The edges on which something runs, or has a slice."""
        self._start()

    def __del__(self) -> None:
        """Without cycles the edges are freed at once, and not in one long pause of the collector."""
        for tenant in self.tenants.values():
            tenant.edges.clear()
            tenant.out.clear()

    def flows(self, tenant: str) -> list[int]:
        """In the order of its wants."""
        return [edge.flow for edge in self.tenants[tenant].edges]

    def _plant(
        self,
        claims: Iterable[Tenant | Group],
        terms: Callable[[Tenant | Group], Terms],
        wants: Mapping[str, Iterable[Want]],
    ) -> None:
        """Level by level, so that tenants come last and their bit sets are short."""
        groups = [(self.root, claims)]
        for parent, own in groups:
            for claim in sorted(own, key=lambda claim: (claim.name, isinstance(claim, Group))):
                if isinstance(claim, Group):
                    groups.append((member := Member(self, parent, terms(claim)), claim.members))
                elif claim.name in wants:
                    self.tenants[claim.name] = member = Member(self, parent, terms(claim))
                    self._connect(member, wants[claim.name])
                else:
                    continue
                parent.members.append(member)
        for parent, _ in reversed(groups):
            for member in parent.members:
                most = least = 0
                for arc in member.out.values():
                    most += arc.high
                    least += arc.flow
                member.arc.set_high(max(least, min(most, member.terms.limit)))
                member.arc.move(least)
                parent.tenants += member.tenants

    def _connect(self, tenant: Member, wants: Iterable[Want]) -> None:
        tenant.tenants, bins, edges = [tenant], self.bins, tenant.edges
        for want in wants:
            supply = bins[want.bin]
            edge = Edge(tenant, supply.tail, want.most if want.most < supply.high else supply.high)
            edge.want = want
            edges.append(edge)
            if want.least:  # this it has, whatever the bin's size and its limits say
                for arc in (edge, supply):
                    arc.move(want.least)
                    arc.set_high(max(arc.high, arc.flow))
                edge.set_low(want.least)

    def _start(self) -> None:
        for tenant, own in self.placed.items():
            self._fill(tenant, [(e, e.want.held - e.flow) for e in own if e.want.held > e.flow])
        running = {member: member.arc.flow for member in self.root.walk()}
        for tenant, own in self.placed.items():
            self._fill(tenant, [(e, e.want.before - e.flow) for e in own if e.want.before > e.flow])
        sliced = {tenant: sum(edge.want.before for edge in own) for tenant, own in self.placed.items()}
        for member, amount in running.items():
            member.held = max(amount, min(member.arc.flow, sum(sliced.get(t, 0) for t in member.tenants)))

    def _fill(self, tenant: Member, amounts: list[tuple[Edge, int]]) -> None:
        room = left = min(arc.high - arc.flow for arc in tenant.path)
        for edge, amount in amounts:
            left -= push(amount if amount < left else left, (edge, self.bins[edge.want.bin]))
        push(room - left, tenant.path)
