"""Choose the nodes of each CapacityReservation, keep that choice good, and open and end it on time."""

from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import advance
from fleetshare.engine.scheduler.advance import Advance, Cause
from fleetshare.engine.scheduler.advance_use import Use
from fleetshare.engine.scheduler.domains import Domain
from fleetshare.engine.scheduler.nodes import PLENTY, NodeState
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER

_GAP_SECONDS, _SECONDS_A_NODE = 1.0, 0.004  # between looks, while pods and nodes change


class Planner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._next_look, self._opens_or_ends = -NEVER, NEVER
        self._moves = -1
        """As the store's were at the last look."""
        self._has_new_rules = False
        self._began = NEVER

    def rules_changed(self) -> None:
        self._has_new_rules = bool(self._store.advance or self._store.tree.rules.reservations)

    def run(self, now: float) -> bool:
        """Call this as a cycle begins. Return whether anything has changed."""
        store, self._began = self._store, min(self._began, now)
        if not (store.advance or self._has_new_rules):
            return False
        is_due = now >= self._opens_or_ends or (now >= self._next_look and self._moves != store.moves)
        has_changed = (is_due or self._has_new_rules) and self._look(now)
        self.watch()
        for use in (each.tenant.advance for each in store.advance if each.tenant.advance):
            use.time_left = use.end + store.tree.rules.max_grace - max(now, use.first.start)
        return has_changed

    def watch(self) -> None:
        """Have it run again when it is time, or soon if pods have moved."""
        store = self._store
        again = max(self._next_look, store.now + _GAP_SECONDS) if self._moves != store.moves else NEVER
        store.timers.set_by(self, min(self._opens_or_ends, again) if store.advance else NEVER)

    def _look(self, now: float) -> bool:
        store, rules, old = self._store, self._store.tree.rules, {x.spec.name: x for x in self._store.advance}
        lead = rules.eviction_notice + min(rules.max_grace, store.longest_grace)
        before, found, promised = _outcome(store.advance), list[Advance](), advance.promised(store.tree)
        for spec in (each for each in rules.reservations if each.end > now):
            made = Advance(spec, store.tree.tenants[spec.tenant], store.nodes.node_set(spec.constraints))
            made.is_open, was = now >= spec.start - lead, old.get(spec.name)
            earlier = [x for x in found if x.spec.start < spec.end and spec.start < x.spec.end]
            _Choice(store, made, earlier, promised).make({x.name for x in was.by_node} if was else spec.nodes)
            found.append(made)
        times = (each.spec.end if each.is_open else each.spec.start - lead for each in found)
        self._next_look = now + max(_GAP_SECONDS, _SECONDS_A_NODE * len(store.nodes.by_name))
        self._opens_or_ends, self._moves, self._has_new_rules = min(times, default=NEVER), store.moves, False
        if before == _outcome(found):
            return False
        self._adopt(found, lead)
        return True

    def _adopt(self, found: list[Advance], lead: float) -> None:
        store, opened = self._store, dict[Queue, list[Advance]]()
        for node in store.in_advance:
            store.gained(node)
        for each in (*store.advance, *found):
            each.tenant.advance = None
            store.changes.queues[each.tenant] = store.stale_demand[each.tenant] = None
        store.advance, store.in_advance = found, {}
        for each in found:
            for node in each.by_node:
                store.in_advance.setdefault(node, []).append(each)
            if each.is_open and each.room:
                opened.setdefault(each.tenant, []).append(each)
        for tenant, own in opened.items():
            tenant.advance = Use(own, (min(each.spec.start for each in own) - lead, self._began))
        store.changes.rules = store.changes.freed = store.changes.victims = True
        store.decisions.has_standing_changed = True


class _Choice:
    def __init__(self, store: Store, made: Advance, earlier: list[Advance], promised: Amounts) -> None:
        self._store, self._made, self._earlier = store, made, earlier
        self._spare = dict(store.tree.rules.pool)
        """What guarantees and earlier reservations leave of the pool."""
        resources.add(
            self._spare, resources.total(promised, advance.peak([(x, x.room) for x in earlier])), -1
        )
        self._rooms: dict[NodeState, tuple[Amounts, Amounts]] = {}

    def make(self, kept: set[str] | frozenset[str]) -> None:
        """Models first, and CPU last, since each node brings some of what comes after."""
        made, wanted = self._made, resources.with_totals(self._made.spec.amounts)
        for name in sorted(wanted, key=lambda r: (not resources.is_model(r), not resources.is_device(r), r)):
            most = min((self._under_limit(each, name) for each in made.tenant.path[:-1]), default=PLENTY)
            self._note("limit", name, wanted[name] - most)
            self._take(name, min(wanted[name], most), kept)

    def _under_limit(self, queue: Queue, name: str) -> int:
        below = [(each, each.room) for each in self._earlier if queue in each.tenant.path]
        return max(0, queue.limit.get(name, PLENTY) - advance.peak(below).get(name, 0))

    def _take(self, name: str, wanted: int, kept: set[str] | frozenset[str]) -> None:
        """First what no pod stays on. For the rest it keeps new such pods off, and hopes that those end."""
        made, index = self._made, self._store.nodes
        usable = list(index.of(made.selected.bits & index.pooled))
        own = sorted((each for each in usable if each.name in kept), key=lambda each: each.name)
        fewest = min((_taints(each) for each in usable if name in each.capacity), default=0)
        whole = [each for each in own if self._part(each, name, wanted) == 1 and _taints(each) == fewest]
        if sum(self._room(each)[0].get(name, 0) for each in whole) >= wanted:
            self._fill(name, wanted, sorted(whole, key=lambda each: -self._room(each)[0][name]), 0)
        if made.room.get(name, 0) < wanted:
            nodes = [each for each in usable if self._room(each)[1].get(name, 0) > 0]
            self._fill(name, wanted, nodes := sorted(nodes, key=self._order(name, wanted, nodes, kept)), 0)
            sure = made.room.get(name, 0)
            self._fill(name, wanted, nodes, 1)
            on_nodes, got = sum(self._room(each)[1][name] for each in nodes), made.room.get(name, 0)
            self._note("staying", name, got - sure)
            self._note("nodes", name, wanted - on_nodes)
            self._note("guarantees", name, min(wanted, on_nodes) - got)

    def _fill(self, name: str, wanted: int, nodes: list[NodeState], which: int) -> None:
        made = self._made
        for node in nodes:
            if (lacking := wanted - made.room.get(name, 0)) <= 0:
                return
            had, plain = made.by_node.get(node, {}), resources.plain(name)
            keys = [plain, *resources.models_of(plain, node.capacity)]
            spare = min(self._spare.get(r, 0) - made.room.get(r, 0) for r in keys)
            more = resources.shareable(
                name, min(lacking, spare, self._room(node)[which].get(name, 0) - had.get(name, 0))
            )
            if more > 0:
                now = dict(had)
                resources.raise_to(now, _with_its_part(node, keys, had.get(name, 0) + more))
                resources.add(room := resources.total(made.room, now), had, -1)
                made.by_node[node], made.room = now, room

    def _order(
        self, name: str, wanted: int, nodes: list[NodeState], kept: set[str] | frozenset[str]
    ) -> Callable[[NodeState], tuple[object, ...]]:
        """For a gang's sake: the least tainted, whole, those that it has, of one model, close together."""
        by_model = Counter[tuple[str, ...]]()
        for each in nodes:
            by_model[_models(each)] += self._room(each)[0].get(name, 0)

        def holds(domain: Domain) -> int:
            return sum(self._room(each)[0].get(name, 0) for each in nodes if each.bit & domain.bits)

        def narrowing(domain: Domain) -> Iterator[Domain]:
            if large := [each for each in domain.below(1) if holds(each) >= wanted]:
                yield (best := min(large, key=lambda each: (holds(each), each.path)))
                yield from narrowing(best)

        domains = list(narrowing(self._store.nodes.domains))
        return lambda node: (
            _taints(node),
            -self._part(node, name, wanted),
            node.name not in kept,
            -min(by_model[_models(node)], wanted),
            _models(node),
            -sum(bool(node.bit & each.bits) for each in domains),
            -self._room(node)[0].get(name, 0),
            node.path,
            node.name,
        )

    def _part(self, node: NodeState, name: str, wanted: int) -> Fraction:
        """How much of what it could use there is sure."""
        whole = min(wanted, node.capacity.get(name, 0))
        return Fraction(min(whole, self._room(node)[0].get(name, 0)), whole) if whole > 0 else Fraction()

    def _room(self, node: NodeState) -> tuple[Amounts, Amounts]:
        """What earlier reservations leave there: beside the pods that stay, and in all."""
        if node not in self._rooms:
            taken = advance.peak(
                [(each, each.by_node[node]) for each in self._earlier if node in each.by_node]
            )
            resources.add(left := dict(node.capacity), taken, -1)
            resources.add(sure := dict(left), advance.staying(self._store, node, self._made), -1)
            self._rooms[node] = {name: max(0, amount) for name, amount in sure.items()}, left
        return self._rooms[node]

    def _note(self, cause: Cause, name: str, amount: int) -> None:
        if amount > 0:
            self._made.short.setdefault(cause, {})[name] = amount


def _with_its_part(node: NodeState, keys: list[str], amount: int) -> dict[str, int]:
    found, whole = dict.fromkeys(keys, amount), node.capacity[keys[0]]
    if resources.is_device(keys[0]):
        found |= {
            r: n * amount // whole for r, n in node.capacity.items() if n > 0 and not resources.is_device(r)
        }
    return found


def _taints(node: NodeState) -> int:
    return len(node.spec.taints) if node.spec else 0


def _models(node: NodeState) -> tuple[str, ...]:
    return tuple(resources.only_models(node.capacity))


def _outcome(found: list[Advance]) -> object:
    """CPU that others' DaemonSets take and give back is no change."""
    kept = ({node: [own.get(r) for r in x.spec.amounts] for node, own in x.by_node.items()} for x in found)
    return [
        (x.spec._replace(nodes=frozenset()), x.tenant, x.is_open, x.short, y) for x, y in zip(found, kept)
    ]
