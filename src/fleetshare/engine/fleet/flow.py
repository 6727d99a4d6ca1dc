"""A circulation in whole numbers, which is changed only around cycles and so stays feasible.

Sets of vertices are bit sets. Each vertex keeps two, of where flow can move to and from, so that a search
costs a step for each vertex and none for each arc. Hence arcs change only through their methods.
"""

from collections.abc import Iterable

_AT_ONCE = 600  # bits. Clearing one copies the whole number, so a long one is read in pieces


class Vertex:
    __slots__ = ("after", "before", "bit", "out")

    def __init__(self, graph: "Graph") -> None:
        self.bit = 1 << len(graph.vertices)
        self.out: dict[Vertex, Arc] = {}
        """By head. No two arcs join the same vertices, either way."""
        self.after = 0
        """To where flow can move from it: along an arc that can rise, or against one that can fall."""
        self.before = 0
        graph.vertices.append(self)


class Graph:
    def __init__(self) -> None:
        self.vertices: list[Vertex] = []

    @property
    def everything(self) -> int:
        return (1 << len(self.vertices)) - 1

    def among(self, bits: int) -> list[Vertex]:
        found, vertices = [], self.vertices
        while bits:
            start = max(0, bits.bit_length() - _AT_ONCE)
            bits ^= (top := bits >> start) << start
            while top:
                number = top.bit_length() - 1
                top ^= vertices[number].bit
                found.append(vertices[start + number])
        return found

    def next_to(self, bits: int, *, back: bool) -> int:
        """All that is after these, or before them."""
        found = 0
        for vertex in self.among(bits):
            found |= vertex.before if back else vertex.after
        return found


class Arc:
    __slots__ = ("flow", "head", "high", "low", "tail")

    def __init__(self, tail: Vertex, head: Vertex, high: int) -> None:
        self.tail, self.head, self.high = tail, head, high
        self.flow = self.low = 0
        tail.out[head] = self
        if high > 0:
            tail.after |= head.bit
            head.before |= tail.bit

    def move(self, amount: int) -> None:
        old = self.flow
        self.flow = new = old + amount
        if (old < self.high) is not (new < self.high):
            _flip(self.tail, self.head)
        if (old > self.low) is not (new > self.low):
            _flip(self.head, self.tail)

    def set_low(self, low: int) -> None:
        if (self.flow > low) is not (self.flow > self.low):
            _flip(self.head, self.tail)
        self.low = low

    def set_high(self, high: int) -> None:
        if (self.flow < high) is not (self.flow < self.high):
            _flip(self.tail, self.head)
        self.high = high

    def bound(self, low: int, high: int) -> None:
        self.set_low(low)
        self.set_high(high)

    def set_tail(self, tail: Vertex) -> None:
        low, high = self.low, self.high
        self.bound(self.flow, self.flow)
        tail.out[self.head] = self.tail.out.pop(self.head)
        self.tail = tail
        self.bound(low, high)


def _flip(start: Vertex, end: Vertex) -> None:
    start.after ^= end.bit
    end.before ^= start.bit


def push(most: int, more: Iterable[Arc], less: Iterable[Arc] = ()) -> int:
    """Move as much as the bounds allow around one cycle. Return how much."""
    for arc in more:
        if arc.high - arc.flow < most:
            most = arc.high - arc.flow
    for arc in less:
        if arc.flow - arc.low < most:
            most = arc.flow - arc.low
    if most <= 0:
        return 0
    for arc in more:
        arc.move(most)
    for arc in less:
        arc.move(-most)
    return most


def arcs_around(cycle: list[Vertex]) -> tuple[list[Arc], list[Arc]]:
    """Those that gain, and those that lose."""
    more, less, start = [], [], cycle[-1]
    for end in cycle:
        if arc := start.out.get(end):
            more.append(arc)
        else:
            less.append(end.out[start])
        start = end
    return more, less


def regions(graph: Graph) -> dict[Vertex, int]:
    """The strongly connected component of each vertex, by Kosaraju's method. No cycle leaves one."""
    unseen, trail, finished = graph.everything, list[Vertex](), list[Vertex]()
    while unseen or trail:
        if onward := trail[-1].after & unseen if trail else unseen:
            trail.append(vertex := graph.vertices[onward.bit_length() - 1])
            unseen ^= vertex.bit
        else:
            finished.append(trail.pop())
    unseen, found = graph.everything, dict[Vertex, int]()
    for vertex in reversed(finished):
        if vertex not in found:
            region = layer = vertex.bit
            while layer:
                unseen ^= layer
                region |= (layer := graph.next_to(layer, back=True) & unseen)
            found.update(dict.fromkeys(graph.among(region), region))
    return found
