"""Bring arcs nearer to their marks in sum, also where that takes some of them further below."""

from collections.abc import Mapping

from fleetshare.engine.fleet.flow import Arc, Graph, Vertex, arcs_around, push


def trade(graph: Graph, marks: Mapping[Arc, int]) -> bool:
    """Move flow around one cycle that lessens by how much arcs are below their marks, if there is one."""
    if not (cycle := _gainful_cycle(graph, marks)):
        return False
    more, less = arcs_around(cycle)
    to_marks = [marks.get(arc, 0) - arc.flow for arc in more] + [arc.flow - marks.get(arc, 0) for arc in less]
    return bool(push(min(each for each in to_marks if each > 0), more, less))


def _gainful_cycle(graph: Graph, marks: Mapping[Arc, int]) -> list[Vertex]:
    """By Bellman and Ford's search. A step toward a mark gains 1, and one further below a mark loses 1."""
    gaining, losing = dict[Vertex, int](), dict[Vertex, int]()
    for arc, mark in marks.items():
        if arc.flow < mark:
            gaining[arc.tail] = gaining.get(arc.tail, 0) | arc.head.bit
        if arc.low < arc.flow <= mark:
            losing[arc.head] = losing.get(arc.head, 0) | arc.tail.bit
    gains, came_from = dict.fromkeys(gaining, 0), dict[Vertex, Vertex]()
    below = [0, graph.everything]  # by gain: the vertices that have less
    line = dict.fromkeys(gains)
    while line:
        turn, line = line, {}
        for vertex in turn:
            gain, dear = gains[vertex], losing.get(vertex, 0)
            if gain + 1 == len(below):
                below.append(graph.everything)
            steps = (
                (gain + 1, vertex.after & gaining.get(vertex, 0)),
                (gain, vertex.after ^ dear),
                (gain - 1, dear),
            )
            for new, ends in steps:
                if new > 0 and (better := ends & below[new]):
                    below[: new + 1] = [each & ~better for each in below[: new + 1]]
                    for each in graph.among(better):
                        gains[each], came_from[each], line[each] = new, vertex, None
        if cycle := _cycle(came_from, line):
            return cycle[::-1]
    return []


def _cycle(came_from: Mapping[Vertex, Vertex], starts: Mapping[Vertex, None]) -> list[Vertex]:
    seen: set[Vertex] = set()
    for vertex in starts:
        trail = []
        while vertex not in seen and vertex in came_from:
            seen.add(vertex)
            trail.append(vertex)
            vertex = came_from[vertex]
        if vertex in trail:
            return trail[trail.index(vertex) :]
    return []
