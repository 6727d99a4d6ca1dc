"""Give a network's members their guarantees, at the cost of whoever has none."""

from heapq import heapify, heappop, heapreplace

from fleetshare.engine.fleet.lifter import Lifter
from fleetshare.engine.fleet.network import Network

_STEPS = 64  # in which guarantees that are in each other's way rise together


def grant(network: Network) -> None:
    """Leave each in `arc.low`. Those that stand in each other's way shrink in proportion."""
    goals = {each.arc: min(each.terms.floor, each.arc.high) for each in network.root.walk()}
    owed = [(arc, goal) for arc, goal in reversed(goals.items()) if goal]
    lifter = Lifter(network)
    for arc, goal in owed:
        arc.set_low(min(arc.flow, goal))
    held = [arc.low for arc, _ in owed]
    if all(lifter.lift(arc, goal) for arc, goal in owed):
        return

    def turn(i: int) -> tuple[float, bool, int, int]:
        arc, goal = owed[i]
        after = min(goal, arc.low + max(1, goal // _STEPS))
        return (arc.low + after) / goal, after > held[i], -i, after

    for arc, _ in owed:
        arc.set_low(0)
    lifter, turns = Lifter(network), [turn(i) for i in range(len(owed))]
    heapify(turns)
    while turns:
        *_, i, after = turns[0]
        arc, goal = owed[-i]
        if lifter.lift(arc, after) and after < goal:
            heapreplace(turns, turn(-i))
        else:
            heappop(turns)
