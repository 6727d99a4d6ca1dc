"""Move flow between siblings where that needs no third party, and so no search."""

from collections.abc import Iterator, Mapping, Sequence

from fleetshare.engine.fleet.flow import Arc, Vertex, push
from fleetshare.engine.fleet.network import Edge, Member
from fleetshare.engine.tree import UNBOUNDED

_Offers = dict[Vertex, list[tuple[Edge, Member]]]
"""By bin, the best last."""


def exchange(
    needy: Sequence[Member], donors: Sequence[Member], guesses: Mapping[Member, int], idle: Sequence[Arc]
) -> None:
    """Room in the bins `idle` goes first. Tenants move toward `guesses` before any moves past its own."""
    depth = len(needy[0].path) - 1
    takers = [tenant for member in needy for tenant in member.tenants]
    givers = [tenant for member in donors for tenant in member.tenants]
    guess_sets = [guesses, {}] if any(each.members for each in (*needy, *donors)) else [{}]
    if idle:
        for near in guess_sets:
            for tenant, room in _rooms(takers, depth, near):
                push(_take_idle(tenant.edges, room, idle), tenant.path)
    for near in guess_sets:
        offers: _Offers = {}
        for is_unused in (False, True):
            for tenant in (each for each in givers if _spare(each, depth, near) > 0):
                for edge in tenant.edges:
                    if edge.flow > edge.low and (edge.flow > edge.want.held) == is_unused:
                        offers.setdefault(edge.head, []).append((edge, tenant))
        for tenant, room in _rooms(takers, depth, near) if offers else ():
            push(_take_offers(tenant.edges, room, offers, depth, near), tenant.path[depth:])


def _rooms(tenants: Sequence[Member], depth: int, near: Mapping[Member, int]) -> Iterator[tuple[Member, int]]:
    for tenant in tenants:
        room = min(arc.high - arc.flow for arc in tenant.path[depth:])
        if (room := min(room, near.get(tenant, UNBOUNDED) - tenant.arc.flow)) > 0:
            yield tenant, room


def _spare(tenant: Member, depth: int, near: Mapping[Member, int]) -> int:
    return min(tenant.arc.flow - near.get(tenant, 0), *(arc.flow - arc.low for arc in tenant.path[depth:]))


def _take_idle(edges: Sequence[Edge], room: int, bins: Sequence[Arc]) -> int:
    """First the same part of each want, so that tenants whose needs complement each other share clusters."""
    left, wanted = room, sum(edge.high - edge.flow for edge in edges)
    for edge in edges:
        part = (edge.high - edge.flow) * room // wanted
        if part := part - part % (edge.want.step or 1):
            left -= push(part, (edge, bins[edge.want.bin]))
    for edge in edges:
        if left:
            left -= push(left, (edge, bins[edge.want.bin]))
    return room - left


def _take_offers(
    edges: Sequence[Edge], room: int, offers: _Offers, depth: int, near: Mapping[Member, int]
) -> int:
    left = room
    for edge in edges:
        line = offers.get(edge.head)
        while line and left and edge.flow < edge.high:
            theirs, giver = line[-1]
            most = min(left, giver.arc.flow - near.get(giver, 0))
            if moved := push(most, (edge,), (theirs, *giver.path[depth:])):
                left -= moved
            else:
                line.pop()
    return room - left
