"""Raise the flow on chosen arcs, by finding cycles through them."""

from collections.abc import Sequence

from fleetshare.engine.fleet.flow import Arc, Graph, Vertex, arcs_around, push


class Lifter:
    """Raises the flow on arcs. It remembers where it found no way, so use it only while no bound is loosened.

    A search that fails has found a set of vertices that no cycle leaves or enters. That becomes a zone.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, self._zones = graph, [graph.everything]
        self._numbers: dict[Vertex, int] = {}

    def lift(self, arc: Arc, goal: int) -> bool:
        """Bring the flow as near to `goal` as can be, and keep it from falling again."""
        arc.set_low(max(arc.low, min(arc.flow, goal)))
        high, number = arc.high, self._numbers.get(arc.tail, 0)
        if arc.flow < goal and arc.flow < high and number == self._numbers.get(arc.head, 0):
            arc.set_high(min(high, goal))
            if closed := lift_all(self._graph, [arc], self._zones[number]):
                self._numbers.update(dict.fromkeys(self._graph.among(closed), len(self._zones)))
                self._zones[number] ^= closed
                self._zones.append(closed)
            arc.set_high(high)
        return arc.flow >= goal


def lift_all(graph: Graph, arcs: Sequence[Arc], within: int) -> int:
    """Lift arcs of one tail from their `low`, where they are, to their `high`.

    If some fall short, return one side of the cut between their heads and the tail. This is Dinitz's
    algorithm, with the layers grown from both ends.
    """
    while arcs := [arc for arc in arcs if arc.flow < arc.high]:
        ahead, behind = [sum(arc.head.bit for arc in arcs)], [arcs[0].tail.bit]
        unseen, sizes = [within ^ ahead[0], within ^ behind[0]], [len(arcs), 1]
        while not (middle := ahead[-1] & behind[-1]):
            back = sizes[1] < sizes[0]
            layers = behind if back else ahead
            if not (layer := graph.next_to(layers[-1], back=back) & unseen[back]):
                return within ^ unseen[back]
            layers.append(layer)
            unseen[back] ^= layer
            sizes[back] = layer.bit_count()
        ahead[-1] = behind[-1] = middle
        _use_up(graph, ahead, behind)
    return 0


def _use_up(graph: Graph, ahead: list[int], behind: list[int]) -> None:
    """Fill the ways from the first layer `ahead` to the first `behind`. They share their last."""
    while (middle := ahead[-1] & behind[-1]) and all(ahead) and all(behind):
        vertex = graph.vertices[middle.bit_length() - 1]
        if (start := _way(graph, vertex, ahead, back=True)) and (
            end := _way(graph, vertex, behind, back=False)
        ):
            more, less = arcs_around(start[::-1] + end[1:])
            lifted = more[0]
            push(lifted.high, more, less)
            lifted.set_low(lifted.flow)
            if lifted.flow == lifted.high:
                ahead[0] ^= lifted.head.bit


def _way(graph: Graph, start: Vertex, layers: list[int], *, back: bool) -> list[Vertex]:
    """From the last layer to the first, if there is one. Dead ends are taken out of the layers."""
    trail, depth, vertices = [start], len(layers) - 1, graph.vertices
    while trail and depth:
        if onward := (trail[-1].before if back else trail[-1].after) & layers[depth - 1]:
            trail.append(vertices[onward.bit_length() - 1])
            depth -= 1
        else:
            layers[depth] ^= trail.pop().bit
            depth += 1
    return trail
