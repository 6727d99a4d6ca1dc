"""Move flow between siblings where that needs no third party, and so no search."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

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
    for near in guess_sets if idle else ():
        with_room = sum(each.tail.bit for each in idle if each.flow < each.high)
        for tenant, room in _rooms(takers, with_room, depth, near):
            push(_take_idle(tenant.edges, room, idle), tenant.path)
    for near in guess_sets:
        wanted, offers = reduce(or_, [tenant.after for tenant in takers], 0), _Offers()
        sparing = [each for each in givers if each.before & wanted and _can_spare(each, depth, near)]
        edges = [(e, each) for each in sparing for e in each.edges if e.flow > e.low and e.head.bit & wanted]
        for offer in sorted(edges, key=lambda offer: offer[0].flow > offer[0].want.held):
            offers.setdefault(offer[0].head, []).append(offer)
        for tenant, room in _rooms(takers, sum(each.bit for each in offers), depth, near):
            push(_take_offers(tenant.edges, room, offers, depth, near), tenant.path[depth:])


def _rooms(
    tenants: Sequence[Member], bins: int, depth: int, near: Mapping[Member, int]
) -> Iterator[tuple[Member, int]]:
    """Those that can take more in one of these bins, and how much."""
    for tenant in tenants:
        if tenant.after & bins and (room := near.get(tenant, UNBOUNDED) - tenant.arc.flow) > 0:
            for arc in tenant.path[depth:]:
                room = min(room, arc.high - arc.flow)
            if room > 0:
                yield tenant, room


def _can_spare(tenant: Member, depth: int, near: Mapping[Member, int]) -> bool:
    return tenant.arc.flow > near.get(tenant, 0) and all(arc.flow > arc.low for arc in tenant.path[depth:])


def _take_idle(edges: Sequence[Edge], room: int, bins: Sequence[Arc]) -> int:
    """First the same part of each want, so that tenants whose needs complement each other share clusters."""
    left, wanted = room, sum([edge.high - edge.flow for edge in edges])
    for edge in edges:
        if (part := (edge.high - edge.flow) * room // wanted) and part >= (step := edge.want.step or 1):
            left -= push(part - part % step, (edge, bins[edge.want.bin]))
    for edge in edges:
        if not left:
            break
        if (supply := bins[edge.want.bin]).flow < supply.high:
            left -= push(left, (edge, supply))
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
