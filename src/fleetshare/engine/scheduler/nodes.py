"""The index of nodes. A set of nodes is an integer with one bit for each, so finding room takes no pass."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.domains import Domain, Path, path_of
from fleetshare.engine.scheduler.model import NO_RULES, SCALE_UP, Constraints, Items, Node, PlacementRules
from fleetshare.engine.stock import scaled_by
from fleetshare.engine.words import devices_first

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.pods import Record
    from fleetshare.engine.scheduler.reservations import ReservedRoom

PLENTY = 1 << 160
_RECENT_SHAPES, _MOST_REMEMBERED = 256, 4096
_EXACT_LEVELS = 64


@dataclass(slots=True, eq=False, repr=False)
class NodeState:
    """Of a node that we were told of, or that has pods."""

    name: str
    bit: int
    spec: Node | None = None
    """None while it takes no new pods."""
    exists: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    path: Path = ()
    free: dict[str, int] = field(default_factory=dict)
    """Less the bound pods, and the assumed ones that we expect here. It may be negative."""
    capacity: dict[str, int] = field(default_factory=dict)
    """Less only the pods that no queue will ever move."""
    terminating: dict[str, int] = field(default_factory=dict)
    pods: "dict[Record, None]" = field(default_factory=dict)
    reserved: "dict[ReservedRoom, dict[str, int]]" = field(default_factory=dict)
    room_at: "dict[Shape, list[float]] | None" = None
    """What `backfill` has worked out since its pods last changed."""


class _Plenty(dict[str, int]):
    def get(self, *_: Any) -> int:
        return PLENTY


@dataclass(slots=True, eq=False, weakref_slot=True)
class NodeSet:
    constraints: Constraints
    bits: int
    """The nodes that those admit."""
    in_pool: bool


class Shape:
    """What alike pods need of a node. There is one of each, so they compare by identity."""

    def __init__(self, index: "NodeIndex", nodes: NodeSet, requests: Amounts, rules: PlacementRules) -> None:
        self._index, self.nodes, self.requests, self.rules = index, nodes, requests, rules
        self.devices = sum(
            amount for name, amount in resources.without_models(requests).items() if "/" in name
        )
        self.gpus = (resources.all_gpus(requests) or self.devices) / MILLI
        """By which its work is measured."""
        self.is_confined = rules.topology is not None and rules.topology.is_required
        """Whether it requires one domain."""
        self.minds_peers = bool(rules.avoids or rules.spreads)
        """Whether other pods can rule a node out."""
        is_restricted = nodes.constraints.terms != ((),) or self.minds_peers
        self.size = is_restricted, self.devices, requests.get("cpu", 0), requests.get("memory", 0)
        """The hardest to place is the largest."""
        self.indexed = sorted(filter(_is_indexed, resources.finest(requests)), key=devices_first)
        self.preferred = [(weight, index.node_set(each)) for weight, each in rules.preferred]
        self.spreads = [(each, index.node_set(each.among)) for each in rules.spreads]

    def placed(self, near: Path, refused: frozenset[Path]) -> "Shape":
        """As it is when the rest of its job is in one place, and has been refused in others."""
        if not (near or refused) or (topology := self.rules.topology) is None:
            return self
        rules = self.rules._replace(topology=topology._replace(near=near, refused=refused))
        return self._index.shape(self.nodes.constraints, self.requests, rules)

    def bare(self, requests: Amounts, *, keeps_topology: bool = True) -> "Shape":
        """With these requests, and without its preferences or its rules about other pods."""
        rules = PlacementRules(self.rules.topology if keeps_topology else None)
        return self._index.shape(self.nodes.constraints, requests, rules)

    def may_use(self, node: NodeState) -> int:
        return node.bit & self.nodes.bits

    def times_in(self, room: Amounts, most: int = 1) -> int:
        return resources.times_in(room, self.requests, most)


class NodeIndex:
    def __init__(self, work: Counter[str]) -> None:
        self.by_name: dict[str, NodeState] = {}
        self.scale_up = NodeState(SCALE_UP, 0)
        """Stands for all the nodes that an autoscaler has yet to bring up. Only the pool bounds those."""
        self.scale_up.free = self.scale_up.capacity = _Plenty()
        self.open, self.pooled = 0, -1  # a pod can be seen on a new node before the node is
        self.last = self.passed_over = 0
        """Those that are chosen last: as we were told, or since kube-scheduler did not follow our choice."""
        self.levels: tuple[str, ...] = ()
        self.domains = Domain()
        self.elastic: frozenset[str] = frozenset()
        self.reserved: dict[NodeState, None] = {}
        self.free, self.capacity = Space(self, "free", work), Space(self, "capacity", work)
        self._by_bit: dict[int, NodeState] = {}
        """By the length of its bit."""
        self._taken = 0
        self._by_label: dict[tuple[str, str], int] = {}
        self._sets: WeakValueDictionary[Constraints, NodeSet] = WeakValueDictionary()
        self._shapes: WeakValueDictionary[tuple[NodeSet, Items, PlacementRules], Shape] = (
            WeakValueDictionary()
        )
        self._recent: deque[Shape] = deque(maxlen=_RECENT_SHAPES)

    def get(self, name: str) -> NodeState:
        if (node := self.by_name.get(name)) is None:
            bit = ~self._taken & (self._taken + 1)
            node = self.by_name[name] = self._by_bit[bit.bit_length()] = NodeState(name, bit)
            self._taken |= bit
        return node

    def drop_if_unused(self, node: NodeState) -> None:
        if node.bit and not (node.pods or node.exists or node.reserved):
            del self.by_name[node.name], self._by_bit[node.bit.bit_length()]
            self._taken, self.pooled = self._taken ^ node.bit, self.pooled | node.bit

    def put(self, node: NodeState, spec: Node | None, labels: Mapping[str, str], pooled: bool) -> None:
        bit, old, node.spec = node.bit, node.spec, spec
        for label in node.labels.items() ^ labels.items():
            if bits := self._by_label.pop(label, 0) ^ bit:
                self._by_label[label] = bits
        path = path_of(labels, self.levels)
        for where in filter(None, (node.path, path)):
            self.domains.toggle(where, bit)
        node.labels, node.path = labels, path
        for each, sign in ((old, -1), (spec, 1)):
            for space in (self.free, self.capacity):
                space.add(node, each.allocatable if each else {}, sign)
        self.last = self.last & ~bit | bit * bool(spec and spec.is_last)
        self.open = self.open & ~bit | bit * (spec is not None)
        self.pooled = self.pooled & ~bit | bit * pooled
        for each_set in self._sets.values():
            each_set.bits = each_set.bits & ~bit | bit * bool(spec and each_set.constraints.admits(spec))

    def set_levels(self, levels: tuple[str, ...]) -> None:
        self.levels, self.domains = levels, Domain()
        for node in self.by_name.values():
            if path := path_of(node.labels, levels):
                self.domains.toggle(path, node.bit)
            node.path = path

    def review_pool(self) -> set[NodeSet]:
        """After nodes have changed. Return the sets that have entered or left the pool."""
        flipped = {each for each in self._sets.values() if each.in_pool != self._is_in_pool(each.bits)}
        for each in flipped:
            each.in_pool = not each.in_pool
        return flipped

    def node_set(self, constraints: Constraints) -> NodeSet:
        if (nodes := self._sets.get(constraints)) is None:
            bits = self._admitted(constraints)
            nodes = self._sets[constraints] = NodeSet(constraints, bits, self._is_in_pool(bits))
        return nodes

    def shape(self, constraints: Constraints, requests: Amounts, rules: PlacementRules = NO_RULES) -> Shape:
        nodes, items = self.node_set(constraints), tuple(sorted(each for each in requests.items() if each[1]))
        if (found := self._shapes.get((nodes, items, rules))) is None:
            found = self._shapes[nodes, items, rules] = Shape(self, nodes, dict(items), rules)
            self._recent.append(found)
        return found

    def beside(self, node: NodeState, label: str) -> int:
        """The nodes that have its value of this label."""
        return self._by_label[label, node.labels[label]] if label in node.labels else 0

    def by_preference(self, shape: Shape, nodes: int) -> list[int]:
        """These nodes in parts, the one that such a pod likes best first."""
        if not (last := self.last | self.passed_over) and not shape.preferred:
            return [nodes]
        parts = [(0, nodes)]
        for weight, bits in ((-PLENTY, last), *((weight, each.bits) for weight, each in shape.preferred)):
            split = (((score + weight, part & bits), (score, part & ~bits)) for score, part in parts)
            parts = [each for both in split for each in both if each[1]]
        scores = sorted({score for score, _ in parts}, reverse=True)
        return [sum(part for own, part in parts if own == score) for score in scores]

    def is_elastic(self, shape: Shape) -> bool:
        """Whether an autoscaler could bring up a node for it. We cannot tell in which domain it would."""
        nodes = shape.nodes
        may_grow = bool(self.elastic) and nodes.in_pool and not shape.is_confined
        return may_grow and bool(scaled_by(shape.requests, nodes.constraints, self.elastic))

    def takes(self, shape: Shape, node: NodeState) -> bool:
        return bool(shape.may_use(node)) if node.bit else self.is_elastic(shape)

    def of(self, bits: int) -> Iterator[NodeState]:
        while bits:
            bits ^= (bit := bits & -bits)
            yield self._by_bit[bit.bit_length()]

    def _is_in_pool(self, bits: int) -> bool:
        """False only if there are nodes in it, and all of them are outside the pool."""
        return not bits or bool(bits & self.pooled)

    def _admitted(self, constraints: Constraints) -> int:
        labelled = 0
        for term in constraints.terms:
            bits = self.open
            for key, operator, values in term:
                if operator == "In":
                    bits &= sum(self._by_label.get((key, value), 0) for value in set(values))
            labelled |= bits
        return sum(node.bit for node in self.of(labelled) if node.spec and constraints.admits(node.spec))


class Space:
    """One of the two amounts of each node, indexed by how much it has of each device, and of CPU."""

    def __init__(self, index: NodeIndex, name: str, work: Counter[str]) -> None:
        self._index, self._work = index, work
        self.on: Callable[[NodeState], dict[str, int]] = attrgetter(name)
        self._levels: dict[str, dict[int, int]] = defaultdict(dict)
        self._too_full: dict[Shape, int] = {}
        self._gained = 0
        """Since `_too_full` was last corrected."""
        self._sums: dict[tuple[int, str], tuple[int, int]] = {}

    def add(self, node: NodeState, amounts: Amounts, times: int) -> None:
        own, bit = self.on(node), node.bit
        self._sums.clear()
        for resource, amount in amounts.items() if bit else ():
            old = own.pop(resource, 0)
            if new := old + amount * times:
                own[resource] = new
            if _is_indexed(resource) and (before := _level(old)) != (after := _level(new)):
                levels = self._levels[resource]
                for level in (before, after):
                    if level and (bits := levels.pop(level, 0) ^ bit):
                        levels[level] = bits
        if times > 0:
            self._gained |= bit

    def fitting(self, shape: Shape, among: int = -1) -> Iterator[NodeState]:
        """The nodes that have room for one such pod: by its preference, and then the fullest first."""
        if self._gained or len(self._too_full) > _MOST_REMEMBERED:
            keep = ~self._gained * (len(self._too_full) <= _MOST_REMEMBERED)
            self._too_full = {each: left for each, bits in self._too_full.items() if (left := bits & keep)}
            self._gained = 0
        if not (among := among & shape.nodes.bits & ~self._too_full.get(shape, 0)):
            return
        groups = self._index.by_preference(shape, among)
        if shape.indexed:
            levels, least = self._levels[shape.indexed[0]], _level(shape.requests[shape.indexed[0]])
            groups = [levels[level] & part for part in groups for level in sorted(levels) if level >= least]
        for bits in groups:
            for node in self._index.of(bits) if bits else ():
                self._work["fit tests"] += 1
                if resources.times_in(self.on(node), shape.requests, 1):
                    yield node
                else:
                    self._too_full[shape] = self._too_full.get(shape, 0) | node.bit

    def gauge(self, shape: Shape, among: int) -> Callable[[int], int]:
        """For any set of nodes, quickly: the most such pods that could fit, by their chief resource alone."""
        among &= shape.nodes.bits
        parts = [(PLENTY, among)]
        if shape.indexed:
            name, by_times = shape.indexed[0], defaultdict[int, int](int)
            for level, bits in self._levels[name].items():
                by_times[_most_at(level) // shape.requests[name]] |= bits & among
            parts = [each for each in by_times.items() if all(each)]
        return lambda nodes: sum([times * (bits & nodes).bit_count() for times, bits in parts])

    def add_up(self, nodes: int, resource: str) -> tuple[int, int]:
        """What these have together, and the most that one has."""
        if (found := self._sums.get((nodes, resource))) is None:
            own = [self.on(each)[resource] for each in self.richest(nodes, resource)]
            found = self._sums[nodes, resource] = sum(own), max(own, default=0)
        return found

    def richest(self, nodes: int, resource: str) -> Iterator[NodeState]:
        """Those of `nodes` that have any of `resource`, roughly from the most to the least."""
        if not _is_indexed(resource):
            found = (node for node in self._index.of(nodes) if self.on(node).get(resource, 0) > 0)
            return iter(sorted(found, key=lambda node: -self.on(node)[resource]))
        levels = self._levels[resource]
        groups = [levels[level] & nodes for level in sorted(levels, reverse=True)]
        return (node for bits in groups for node in self._index.of(bits))


@lru_cache(maxsize=1024)
def _is_indexed(resource: str) -> bool:
    return resource == "cpu" or "/" in resource


def _level(amount: int) -> int:
    """Zero for nothing. It counts whole units, and for large amounts their bits."""
    units = -(-amount // MILLI) if amount > 0 else 0
    return units if units < _EXACT_LEVELS else _EXACT_LEVELS + units.bit_length()


def _most_at(level: int) -> int:
    return MILLI * (level if level < _EXACT_LEVELS else 2 ** (level - _EXACT_LEVELS))
