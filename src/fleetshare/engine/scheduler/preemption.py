"""One search for victims: those that lose the least work, and none unless room results.

It evicts in a transaction, places, and then gives back each victim that was not needed.
"""

from collections.abc import Generator, Hashable, Iterable
from functools import partial
from itertools import chain
from typing import TypeAlias, TypeVar

from fleetshare.engine import resources
from fleetshare.engine.scheduler import placement, topology
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pods import Loss, Phase, Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.transaction import Slots, Transaction
from fleetshare.engine.scheduler.victims import Borrowers, Reclaim
from fleetshare.engine.scheduler.workloads import Unit, unit_of

_T = TypeVar("_T")
InTurns: TypeAlias = Generator[None, None, _T]
"""Work that pauses now and then, for its caller to attend to other things. Nothing may change meanwhile."""
Units: TypeAlias = list[Unit]

_MOST_NODES = 64  # compared for one pod, of those on which room can be made
_MOST_DOMAINS = 8  # likewise, for a gang that requires one
_MOST_TO_GIVE_BACK = 32


def search(rule: Reclaim) -> InTurns[bool]:
    """If it succeeds, the rule's transaction has the victims and the slots."""
    trial = rule.trial
    for tenant in rule.tenants:
        tenant.preemptible.in_order(rule.now)  # which sorts them
        yield
    if not (together := topology.required(rule.asked.needs)):
        return (yield from _search(rule))
    found = []
    for domain in topology.nearest(trial.store.nodes, together):
        trial.within = dict.fromkeys(together, domain.bits)
        if (yield from _search(rule)):
            found.append((list(trial.units), list(trial.slots)))
        trial.rollback(0)
        if len(found) == _MOST_DOMAINS:
            break
        yield
    trial.within = {}
    if found:
        _redo(trial, *min(found, key=lambda each: _cost(each[0], rule.now)))
    return bool(found)


def _redo(trial: Transaction, units: Units, slots: Slots) -> None:
    for unit in units:
        trial.evict(unit)
    for shape, node in slots:
        trial.assume(shape, node, 1)


def _search(rule: Reclaim) -> InTurns[bool]:
    trial = rule.trial
    # A victim in a group whose limit is reached makes room in both senses at once.
    full_group = rule.full_group()
    for shape, wanted in rule.asked.needs:
        useless = set[NodeState]()
        wanted = placement.fill(trial, shape, wanted)
        while wanted:
            units = (yield from _best_node(rule, shape, set(), full_group)) if full_group else []
            if not (units := units or (yield from _best_node(rule, shape, useless, None))):
                return False
            for unit in units:
                trial.evict(unit)
            freed = dict.fromkeys(each.node for unit in units for each in unit)
            wanted = placement.fill(trial, shape, wanted, [each for each in freed if each and each.bit])
            if shape.minds_peers:  # other nodes may now be allowed
                useless, wanted = set(), placement.fill(trial, shape, wanted)
    while shortage := next(rule.shortages(), None):
        below = rule.candidates(rule.borrowers(shortage[0]), shortage[0])
        helping = (each for each in below if rule.helps(each, shortage[1]))
        if not (unit := next(filter(None, map(rule.unit, helping)), ())):
            return False
        trial.evict(unit)
        yield
    if 1 < len(trial.units) <= _MOST_TO_GIVE_BACK:
        yield from _give_back(rule)
    return rule.new_places() is not None


def _give_back(rule: Reclaim) -> InTurns[None]:
    trial, units, slots = rule.trial, list(rule.trial.units), list(rule.trial.slots)
    trial.rollback(0)
    _redo(trial, units, [])
    for unit in reversed(units):
        checkpoint = trial.checkpoint()
        trial.evict(unit, -1)
        fits = not any(rule.shortages()) and placement.place(trial, rule.asked.needs)
        if fits and rule.new_places() is not None:
            slots, checkpoint = list(trial.slots), checkpoint + 1
        trial.rollback(checkpoint)
        yield
    _redo(trial, [], slots)


def _best_node(rule: Reclaim, shape: Shape, useless: set[NodeState], below: Queue | None) -> InTurns[Units]:
    """The cheapest victims that make room for one more pod."""
    best: list[Unit] = []
    now, seen, borrowers = rule.now, set[NodeState](), rule.borrowers(below)
    cost = _cost([], now)
    for number, record in enumerate(_candidates(rule, shape, borrowers, below)):
        if not number % 64:
            yield
        if (node := record.node) is None or node in seen or node in useless:
            continue
        if best and (len(seen) >= _MOST_NODES or cost[:3] <= (record.loss, record.work_lost(now), 1)):
            break  # no later node can do better
        if not (pods := _worth_clearing(rule, node, shape, borrowers)):
            useless.add(node)
        if not (record in pods and rule.unit(record)):
            continue
        pods.sort(key=lambda each: each.eviction_order(now))
        by_size = sorted(pods, key=lambda each: [-each.requests.get(name, 0) for name in rule.lacking])
        orders = (pods,) if pods == by_size else (pods, by_size)
        options = [units for each in orders if (units := _clear(rule, node, shape, each))]
        (seen if options else useless).add(node)
        if options:
            best = min([best, *options] if best else options, key=partial(_cost, now=now))
            cost = _cost(best, now)
        yield
    return best


def _candidates(rule: Reclaim, shape: Shape, borrowers: Borrowers, below: Queue | None) -> Iterable[Record]:
    if (domain := rule.trial.within.get(shape)) is None:
        return rule.candidates(borrowers, below)
    there = (each for node in rule.trial.store.nodes.of(domain) for each in rule.on(node, borrowers))
    return sorted(there, key=lambda each: each.eviction_order(rule.now))


def _worth_clearing(rule: Reclaim, node: NodeState, shape: Shape, borrowers: Borrowers) -> list[Record]:
    """The pods on it that could be victims. None if there would be no room even with the most that may go."""
    pods = rule.on(node, borrowers) if shape.may_use(node) else []
    left = rule.trial.left(node)
    lacks = ((name, n - left.get(name, 0)) for name, n in shape.requests.items())
    is_enough = pods and all(n <= 0 or n <= rule.most_freed(pods, name) for name, n in lacks)
    return pods if is_enough else []


def _clear(rule: Reclaim, node: NodeState, shape: Shape, pods: list[Record]) -> list[Unit]:
    """Of `pods`, in this order, those whose going makes room on the node. Nothing if they cannot."""
    trial, checkpoint = rule.trial, rule.trial.checkpoint()

    def short() -> set[Hashable]:
        """The resources that it lacks there, and the tags of the pods that may be keeping it off."""
        left = trial.left(node)
        found: set[Hashable] = {name for name, amount in shape.requests.items() if left.get(name, 0) < amount}
        if shape.minds_peers and not trial.usable(shape) & node.bit:
            found.update(each[0] for each in (*shape.rules.avoids, *shape.rules.spreads))
        return found

    units, lacking = [], short()
    if shape.minds_peers:  # those that have to go anyway may make room enough
        pods = sorted(pods, key=lambda each: lacking.isdisjoint(each.key.shape.rules.tags))
    for record in pods:
        if not lacking.isdisjoint(chain(record.requests, record.key.shape.rules.tags)) and (
            unit := rule.unit(record)
        ):
            trial.evict(unit)
            units.append(unit)
            lacking = short()
    for unit in () if lacking else units[-2::-1]:
        trial.evict(unit, -1)
        if short():
            trial.evict(unit)
        else:
            units.remove(unit)
    if not lacking:
        trial.assume(shape, node, 1)
    is_cleared = not lacking and rule.new_places() is not None
    trial.rollback(checkpoint)
    return units if is_cleared else []


def _cost(units: list[Unit], now: float) -> tuple[Loss, float, int, float]:
    pods = [record for unit in units for record in unit]
    loss, work = max((each.loss for each in pods), default=(0, 0, False)), sum(p.work_lost(now) for p in pods)
    return loss, work, len(pods), -min((each.running_since for each in pods), default=0)


def competing(rule: Reclaim) -> tuple[Units, str]:
    """Pods past the gate and past their share, that kube-scheduler would give reclaimed room.

    A stock-out leaves such pods, and so does a pause. Return those to evict; and a tenant with some that
    may not be, if all such would take whatever could be reclaimed. Only a guarantee ends one for good.
    """
    trial, tenants = rule.trial, rule.trial.store.tree.tenants.values()
    nodes, gone = sum({node.bit for _, node in trial.slots}), set(trial.victims)
    if rule.guaranteed is None and (former := _set_free_to_take(trial)):
        return [], former
    units, staying, taken = list[Unit](), "", dict[str, int]()
    for tenant in (each for each in tenants if each.unschedulable and nodes and each is not rule.asked.queue):
        own = trial.store.pods[tenant.name].values()
        near = [each for each in own if not each.bound_to and each.key.shape.nodes.bits & nodes]
        if tenant.observed and _would_take(near, rule.lacking, trial):
            return [], tenant.name
        going = dict(trial.lost.get(tenant, {}))
        for record in sorted(filter(_waits_for_room, near), key=lambda each: each.eviction_order(rule.now)):
            lacking = map(resources.plain, rule.lacking) if record.key.flavors else rule.lacking
            names = record.of_pool.keys() & lacking
            if record in gone or all(tenant.over_share(name) <= going.get(name, 0) for name in names):
                continue
            unit = unit_of(record, gone)
            may_go = (p.may_requeue or (rule.is_needed(tenant) and not p.key.non_preemptible) for p in unit)
            if tenant.queued and all(may_go):
                units.append(unit)
            else:
                staying = tenant.name
                resources.add(taken, {name: record.of_pool[resources.plain(name)] for name in names})
            gone.update(unit)
            going = resources.total(going, *(each.of_pool for each in unit))
    loans = {r: sum(max(0, q.used.get(r, 0) - q.share.get(r, 0)) for q in tenants if q.queued) for r in taken}
    is_in_vain = any(amount + rule.asked.of_pool[name] > loans[name] for name, amount in taken.items())
    return units, staying * is_in_vain


def _set_free_to_take(trial: Transaction) -> str:
    """A namespace that has stopped being a tenant, if a pod that waited there would get the victims' room."""
    freed: dict[NodeState, dict[str, int]] = {}
    for victim in trial.victims if trial.store.set_free else ():
        if node := victim.node:
            resources.add(freed.setdefault(node, dict(node.free)), victim.requests)
    for record, is_limited in trial.store.set_free.items():
        pod, shape = record.pod, record.key.shape
        is_held = pod.other_gates or (pod.gated and is_limited) or pod.unschedulable == "other"
        if pod.node or pod.gone_by is not None or is_held:
            continue
        if any(shape.nodes.bits & node.bit and shape.times_in(room) for node, room in freed.items()):
            return pod.namespace
    return ""


def _would_take(observed: Iterable[Record], lacking: list[str], trial: Transaction) -> bool:
    """Nothing is evicted for an observed tenant, whatever its share."""
    freed, names = resources.total(*trial.lost.values()), set(map(resources.plain, lacking))
    waiting = (each.requests for each in observed if each.unschedulable == "room")
    asked = ({name: each[name] for name in names & each.keys()} for each in waiting)
    return any(each and resources.times_in(freed, each, 1) for each in asked)


def _waits_for_room(record: Record) -> bool:
    """A gang's member does not ask for it, but only so that no one is evicted for part of a gang."""
    is_turned_down = record.phase is Phase.UNSCHEDULABLE and record.unschedulable == "room"
    return not record.nomination and bool(record.wants_room or (is_turned_down and record.past.give_up_at))
