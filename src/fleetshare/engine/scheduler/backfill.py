"""When a request will have room, by the time limits of the jobs in its way.

Until then its room can go to jobs that will have ended.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import merge, nsmallest
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import limits, topology
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.store import Store, by_node
from fleetshare.engine.scheduler.timers import NEVER

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.transaction import Rank, Slots

SOON_SECONDS = 2 * 3600.0
"""Room that is known to be needed within this time goes to no job that would still run then."""
_STARTING_SECONDS = 5.0  # from a pod's admission to its binding
_MOST_ON_A_NODE = 128
_ANY_MOMENT = 0.001  # it is past
_FIRST = itemgetter(0, 1, 2)


def ends_by(pods: Iterable[Record], now: float) -> float:
    """When they will have left their nodes, if they are admitted now."""
    return now + _STARTING_SECONDS + max((each.alike.limit or NEVER) + each.grace for each in pods)


def soonest(
    store: Store, asked: Assignment, rank: "Rank", guests: Collection[Record], own: int, among: int
) -> "tuple[float, Slots]":
    """The nodes that are first to have room for it, and when. Of equals it keeps its `own`.

    That is outside the reservations that rank before it, and without its guests, which go when that helps.
    """
    index, hosting = store.nodes, {each.node for each in guests}

    def places(shape: Shape, nodes: int, taken: "Slots") -> Iterator[tuple[float, bool, int, NodeState]]:
        before = by_node(taken)
        for node in index.of(nodes & shape.nodes.bits & among):
            if node.reserved or node in hosting or node in before:
                times = _times(node, shape.requests, _MOST_ON_A_NODE, rank, guests, before.get(node, {}))
            else:
                times = _known(node, shape)
            for at in times:
                yield at, not node.bit & own, node.bit, node

    def within(domain: int) -> "tuple[float, bool, Slots]":
        last, slots = 0.0, list[tuple[Shape, NodeState]]()
        for shape, count in asked.needs:
            found = nsmallest(count, places(shape, domain if shape.is_confined else -1, slots), key=_FIRST)
            if len(found) < count:
                return NEVER, True, []
            last, slots = max(last, found[-1][0]), [*slots, *((shape, each[-1]) for each in found)]
        return last, not domain & own, slots

    together = topology.required(asked.needs)
    domains = (each.bits for each in topology.possible(index, together)) if together else [-1]
    best = min(map(within, domains), key=itemgetter(0, 1), default=None)
    return (best[0], best[2]) if best else (NEVER, [])


def of_slots(slots: "Slots", rank: "Rank", guests: Collection[Record]) -> float:
    """When all of them are free. 0 if they are."""
    last = 0.0
    for node, amounts in by_node(slots).items():
        times = _times(node, amounts, 1, rank, guests, {})
        last = max(last, times[0] if times else NEVER)
    return last


def under_shared_limits(store: Store, asked: Assignment) -> float:
    """When its groups and the pool have room for it. NEVER also if it waits for something else."""
    if (limit := limits.first_exceeded(limits.shared(asked))) is None:
        return NEVER
    below = (each.ending for each in store.tree.tenants.values() if limit.queue in each.path)
    return under([limit], merge(*below, key=attrgetter("ends_at")))[0]


def under(bounds: Sequence[Limit], ending: Iterable[Record], by: float = NEVER) -> tuple[float, list[Limit]]:
    """When so many of these pods will have ended that none of the bounds is passed; and the bounds then."""
    at, left = -NEVER, list(bounds)
    for record in ending:
        if record.ends_at > (by if limits.first_exceeded(left) else at):
            break
        at, left = record.ends_at, [each.without(record) for each in left]
    return NEVER if limits.first_exceeded(left) else at, left


def _known(node: NodeState, shape: Shape) -> list[float]:
    if node.room_at is None:
        node.room_at = {}
    if shape not in node.room_at:
        node.room_at[shape] = _times(node, shape.requests, _MOST_ON_A_NODE, (), (), {})
    return node.room_at[shape]


def _times(
    node: NodeState, amounts: Amounts, most: int, rank: "Rank", guests: Collection[Record], taken: Amounts
) -> list[float]:
    """When it has room for so much once, twice, and so on."""
    resources.add(left := dict(node.free), taken, -1)
    for reservation, kept in node.reserved.items():
        if reservation.rank < rank:
            resources.add(left, kept, -1)
    found = [0.0] * resources.times_in(left, amounts, most)
    ends = ((0 if each in guests else _leaves_at(each), each.requests) for each in node.pods)
    for at, requests in sorted((each for each in ends if each[0] < NEVER), key=itemgetter(0)):
        resources.add(left, requests)
        found += [at] * (resources.times_in(left, amounts, most) - len(found))
    return found


def _leaves_at(record: Record) -> float:
    if record.phase is Phase.TERMINATING:
        return _ANY_MOMENT
    return record.past.evict_at if record.noticed else record.ends_at
