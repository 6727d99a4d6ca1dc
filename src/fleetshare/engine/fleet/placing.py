"""With every tenant's total fixed, choose where it has it: where it runs, in whole steps, and as before."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from fleetshare.engine.fleet.flow import Arc
from fleetshare.engine.fleet.lifter import Lifter
from fleetshare.engine.fleet.network import Edge, Member, Network
from fleetshare.engine.fleet.trading import trade

_MOST_TRADES = 8
_MOST_MISSES = 3  # of one tenant's tries to gather a step


def place(network: Network) -> None:
    placed, gathered = [edge for own in network.placed.values() for edge in own], dict[Edge, int]()
    _keep_running(network, placed)
    if scattered := _gather(network, network.root.tenants, gathered):
        # Only now may a step be given room in which others run.
        unusable, before = _unusable(network), {arc: (arc.flow, arc.low) for arc in _in_use(network)}
        for edge in placed:
            edge.set_low(gathered.get(edge, edge.want.least))
        _gather(network, scattered, gathered)
        _keep_running(network, placed)
        if _unusable(network) >= unusable:  # those that made way would gather their pieces in turn, for ever
            for arc in [*_in_use(network), *before]:
                flow, low = before.get(arc, (0, 0))
                arc.move(flow - arc.flow)
                arc.set_low(low)
    _keep(network, ((edge, edge.want.before) for edge in placed))


def _in_use(network: Network) -> list[Arc]:
    return [*network.bins, *(edge for tenant in network.root.tenants for edge in tenant.edges if edge.flow)]


def _unusable(network: Network) -> int:
    """All that is too little for a step."""
    return sum(
        max(0, edge.flow - edge.want.held) % edge.want.step
        for tenant in network.root.tenants
        for edge in tenant.edges
        if edge.flow and edge.want.step
    )


def _keep_running(network: Network, placed: Sequence[Edge]) -> None:
    """Evict as little as the totals allow, also where one eviction can take the place of two."""
    marks: dict[Arc, int] = {edge: edge.want.held for edge in placed if edge.want.held}
    lows = [edge.low for edge in marks]
    _keep(network, ((edge, min(edge.want.held, edge.want.before)) for edge in placed))
    _keep(network, marks.items())
    if sum(edge.flow < held and edge.flow < edge.high for edge, held in marks.items()) > 1:
        for edge, low in zip(marks, lows):
            edge.set_low(low)
        for _ in range(_MOST_TRADES):
            if not trade(network, marks):
                break
        _keep(network, marks.items())


def _keep(network: Network, amounts: Iterable[tuple[Arc, int]]) -> None:
    """Give edges back these amounts, wherever that costs no other edge any of its own."""
    short = []
    for edge, amount in amounts:
        if amount > edge.low:
            edge.set_low(amount if amount < edge.flow else edge.flow)
            if edge.flow < amount and edge.flow < edge.high:
                short.append((edge, amount))
    lifter = Lifter(network)
    for edge, amount in short:
        lifter.lift(edge, amount)


def _gather(network: Network, tenants: Iterable[Member], gathered: dict[Edge, int]) -> list[Member]:
    """Larger steps go first. Return the tenants that still have enough for a step, in pieces."""
    sizes = {tenant: size for tenant in tenants if (size := max([e.want.step for e in tenant.edges]))}
    scattered = []
    for _, alike in groupby(sorted(sizes, key=sizes.__getitem__, reverse=True), sizes.__getitem__):
        loose = {tenant: _fix_whole_steps(tenant, gathered) for tenant in alike}
        scattered += [t for t, left in loose.items() if left and not _join_pieces(network, t, left, gathered)]
    return scattered


def _fix_whole_steps(tenant: Member, gathered: dict[Edge, int]) -> int:
    """Return how much it has beyond those and beyond what it runs."""
    loose = 0
    for edge in tenant.edges:
        if edge.flow and edge.flow > (held := edge.want.held):
            if 0 < (step := edge.want.step) <= edge.flow - held:
                edge.set_low(max(edge.low, edge.flow - (edge.flow - held) % step))
                gathered[edge] = edge.low
            loose += edge.flow - max(held, edge.low)
    return loose


def _join_pieces(network: Network, tenant: Member, left: int, gathered: dict[Edge, int]) -> bool:
    hopeful = [edge for edge in tenant.edges if 0 < edge.want.step <= left and edge.flow >= edge.want.held]
    if not hopeful:
        return True
    lows, misses = {edge: edge.low for edge in tenant.edges if edge.want.held}, 0
    for edge in lows:
        edge.set_low(max(edge.low, min(edge.flow, edge.want.held)))
    for edge in sorted(hopeful, key=lambda edge: edge.low - edge.flow):
        step = edge.want.step
        while step <= left and (goal := edge.low + step) <= edge.high and misses < _MOST_MISSES:
            if not Lifter(network).lift(edge, goal):
                edge.set_low(goal - step)
                misses += 1
                break
            gathered[edge] = lows[edge] = goal
            left -= step
    for edge, low in lows.items():
        edge.set_low(low)
    return not misses
