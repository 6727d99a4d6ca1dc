"""Choose nodes for a request. Admitting, preempting and judging what could ever run all do so here."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from fleetshare.engine import resources
from fleetshare.engine.scheduler import topology
from fleetshare.engine.scheduler.domains import Domain
from fleetshare.engine.scheduler.flavors import Needs
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.transaction import FIRST, Rank, Slots, Transaction, When, unreserved

_NODES_COMPARED = 32  # of the fullest that have room


def fill(trial: Transaction, shape: Shape, wanted: int, nodes: Collection[NodeState] | None = None) -> int:
    """Place as many such pods as fit, by default on the fullest nodes. Return how many are left."""
    while wanted:
        usable = trial.usable(shape)
        for node in trial.candidates(shape, usable) if nodes is None else nodes:
            if node.bit and not node.bit & usable:
                continue
            singly = shape.minds_peers and node.bit  # each pod changes where the next may go
            if fitting := shape.times_in(trial.left(node), 1 if singly else wanted):
                trial.assume(shape, node, fitting)
                if not (wanted := wanted - fitting) or singly:
                    break
        else:
            break
    return wanted


def place(trial: Transaction, needs: Needs) -> bool:
    """Place all of the pods, or none."""
    if not trial.within and any(shape.is_confined for shape, _ in needs):
        return _place_together(trial, needs, topology.required(needs))
    checkpoint = trial.checkpoint()
    for shape, wanted in needs:
        if fill(trial, shape, wanted):
            trial.rollback(checkpoint)
            return False
    return True


def place_closely(trial: Transaction, needs: Needs) -> bool:
    """Likewise, in the smallest domain that has room. A mere preference keeps no pod waiting."""
    if not place(trial, needs):
        return False
    if trial.store.nodes.levels and not topology.required(needs) and (together := topology.wanted(needs)):
        trial.rollback(0)
        return _place_together(trial, needs, together) or place(trial, needs)
    return True


def beside_the_lasting(trial: Transaction, ends_by: float) -> None:
    """Move a lone pod to the node whose pods it outlasts least, so that nodes come free whole."""
    (shape, first), index = trial.slots[0], trial.store.nodes
    if not (shape.devices and first.bit) or shape.rules.topology or not (name := shape.indexed[0]):
        return
    trial.rollback(0)
    among = next(each for each in index.by_preference(shape, trial.usable(shape)) if each & first.bit)

    def cost(node: NodeState) -> tuple[float, int]:
        ends = (each.ends_at for each in node.pods if name in each.requests and not each.is_going)
        return max(0, ends_by - max(ends, default=0)), node.free[name]

    fitting = (each for each in index.free.fitting(shape, among) if shape.times_in(trial.left(each)))
    trial.assume(shape, min((first, *islice(fitting, _NODES_COMPARED)), key=cost), 1)


def _place_together(trial: Transaction, needs: Needs, together: topology.Together) -> bool:
    index, checkpoint = trial.store.nodes, trial.checkpoint()
    space = index.capacity if trial.when is When.EVER else index.free
    for among in dict.fromkeys((~(index.last | index.passed_over), -1)):
        gauges = {shape: space.gauge(shape, among) for shape in together}
        for domain in topology.holding(index, together, gauges[topology.lead(together)[0]]):
            left = (
                _fill_parts(trial, shape, n, domain, among, gauges[shape]) for shape, n in together.items()
            )
            is_placed = not any(left) and not any(fill(trial, *x) for x in needs if x[0] not in together)
            trial.within = {}
            if is_placed:
                return True
            trial.rollback(checkpoint)
    return False


def _fill_parts(
    trial: Transaction, shape: Shape, wanted: int, domain: Domain, among: int, gauge: topology.Gauge
) -> int:
    """In as few parts of the domain as can be: the roomiest, and for the rest the fullest that holds it."""
    rooms = ((gauge(each.bits), each) for each in domain.children.values())
    parts = sorted((each for each in rooms if each[0]), key=itemgetter(0))
    while wanted and parts:
        _, part = parts.pop(min(bisect_left(parts, wanted, key=itemgetter(0)), len(parts) - 1))
        wanted = _fill_parts(trial, shape, wanted, part, among, gauge)
    trial.within[shape] = domain.bits & among
    return fill(trial, shape, wanted)


def needs_scale_up(slots: Slots) -> bool:
    return any(not node.bit for _, node in slots)


def lacking(store: Store, needs: Needs, when: When = When.NOW) -> Sequence[str]:
    """The resources of which the nodes have too little even if no other counted, reservations aside."""

    def is_short(resource: str) -> bool:
        alone = tuple(
            (s.bare({resource: s.requests[resource]}), n) for s, n in fixed if resource in s.requests
        )
        return not place(trial := Transaction(store, FIRST, when), alone) or needs_scale_up(trial.slots)

    if (key := (needs, when)) not in store.lacking:
        fixed = [need for need in needs if not store.nodes.is_elastic(need[0])]
        names = dict.fromkeys(name for shape, _ in fixed for name in shape.requests)
        store.lacking[key] = tuple(filter(is_short, names))
    return store.lacking[key]


def at_risk(store: Store, shape: Shape, rank: Rank, pods: int, own: object) -> Iterator[NodeState]:
    """The nodes where kube-scheduler could give one of so many such pods room reserved for others."""
    for node in store.nodes.reserved:
        if shape.may_use(node) and any(each.rank < rank and each is not own for each in node.reserved):
            left, soon = unreserved(node, node.free, rank), resources.total(node.free, node.terminating)
            if shape.times_in(left, pods) < shape.times_in(soon, pods):
                yield node


def could_conflict(store: Store, needs: Needs) -> bool:
    """Whether a choice of kube-scheduler's could leave one of these pods, or one just admitted, no node.

    Pods of one shape cannot do that to each other. A pod of another shape spoils one node at most, and on it
    no more places than its size covers.
    """
    new = Counter(shape for shape, wanted in needs for _ in range(wanted))
    is_mixed = not store.binding.keys() <= new.keys()
    return is_mixed and any(_could_be_crowded_out(store, shape, new) for shape in {**store.binding, **new})


def _could_be_crowded_out(store: Store, shape: Shape, new: Counter[Shape]) -> bool:
    others = [(each, n) for each, n in (*store.binding.items(), *new.items()) if each is not shape]
    nodes = new[shape] + sum(n for _, n in others)
    places = new[shape] + sum(n * _covers(each, shape) for each, n in others)
    for node in Transaction(store, FIRST).candidates(shape):
        nodes, places = nodes - 1, places - shape.times_in(node.free, places)
        if nodes <= 0 or places <= 0:
            return False
    return True


def _covers(other: Shape, shape: Shape) -> int:
    return max((-(-other.requests.get(name, 0) // n) for name, n in shape.requests.items()), default=0)
