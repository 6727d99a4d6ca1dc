"""From the nodes that we have chosen to what each pod is told, so that kube-scheduler follows.

A steered pod gets a nominated node, which binds it to nothing. Any other is left to kube-scheduler, and can
only be kept off reserved nodes by its affinity, for good.
"""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from fleetshare.engine.scheduler import advance, flavors, placement, topology
from fleetshare.engine.scheduler.entitlement import Tier
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.model import Admission
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pods import Key, Record
from fleetshare.engine.scheduler.reservations import ReservedRoom
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import Transaction

_MOST_SHAPES_BINDING = 8


class Directions(NamedTuple):
    record: Record
    key: Key
    node: NodeState
    admission: Admission


def must_wait_for_binding(store: Store, asked: Assignment) -> bool:
    """Where kube-scheduler chooses and room is tight, shapes take turns."""
    if asked.ungated or not store.binding:
        return False
    if not store.unsteered and all(_is_always_steered(store, key) for key, _ in asked.keys):
        return False
    return len(store.binding) > _MOST_SHAPES_BINDING or placement.could_conflict(store, asked.needs)


def direct(
    trial: Transaction, asked: Assignment, pods: list[Record], own: ReservedRoom | None
) -> list[Directions]:
    """Nothing, if a pod would have to be kept off reserved nodes and cannot be."""
    store, found = trial.store, []
    binding = sum(store.binding.values()) + len(pods)

    @cache
    def at_risk(shape: Shape) -> dict[NodeState, None]:
        in_advance = advance.at_risk(store, shape, trial.stay, binding) if trial.stay else ()
        return dict.fromkeys((*placement.at_risk(store, shape, trial.rank, binding, own), *in_advance))

    keeps_limit = bool(trial.stay and trial.stay.until < NEVER)
    depth = topology.depth(store.nodes, topology.required(asked.needs))
    has_own_room = own is not None and own.rank[0] == Tier.NOMINATED
    for record, key, node in _by_rank(trial, asked, pods):
        # Karpenter brings up no node for a pod whose affinity names any.
        has_a_node = bool(node.bit) and not key.ungated
        is_steered = has_a_node and _is_always_steered(store, key)
        affinity, shape = flavors.affinity(record, key, store.nodes, is_steered=is_steered)
        is_free = has_a_node and not is_steered
        avoid = tuple(each.name for each in at_risk(shape) if each is not node) if is_free else ()
        if is_free and store.tree.rules.pack and key.may_steer and (avoid or has_own_room):
            is_steered, avoid = True, ()
        if avoid and not key.may_pin:
            return []
        # A domain cannot be widened again, so a pod that one might strand for good is only steered there.
        may_tie = key.shape.is_confined and (
            key.shape.rules.is_foreseen or record.may_requeue or not is_steered
        )
        domain = tuple(zip(store.nodes.levels[:depth], node.path)) if may_tie else ()
        admission = Admission(record.pod, avoid, affinity, node.name * is_steered, domain, not node.bit)
        admission = (
            admission._replace(keeps_limit=True) if keeps_limit or record.past.keeps_limit else admission
        )
        found.append(Directions(record, key, node, admission))
    return found


def _is_always_steered(store: Store, key: Key) -> bool:
    """Any other pod is only where it has to be, to keep it off reserved room or on its own."""
    rules = key.shape.rules
    is_packed = bool(key.shape.devices) and not rules.prefers_pods
    return store.tree.rules.pack and key.may_steer and (is_packed or rules.topology is not None)


def _by_rank(
    trial: Transaction, asked: Assignment, pods: list[Record]
) -> list[tuple[Record, Key, NodeState]]:
    """Consecutive ranks share a node, and then a domain."""
    if len(pods) == 1:
        return [(pods[0], asked.keys[0][0], trial.slots[0][1])]
    nodes: dict[Shape, list[NodeState]] = defaultdict(list)
    for shape, node in sorted(trial.slots, key=lambda slot: (slot[1].path, slot[1].name), reverse=True):
        nodes[shape].append(node)
    shapes = (shape for shape, count in asked.needs for _ in range(count))
    ranked = sorted(
        zip(pods, asked.each_key, shapes), key=lambda each: (each[0].rank, _natural(each[0].name))
    )
    return [(record, key, nodes[shape].pop()) for record, key, shape in ranked]


def _natural(name: str) -> list[tuple[int, str]]:
    """So that `w-9` comes before `w-10`."""
    return [(len(part) * part.isdigit(), part) for part in re.split("([0-9]+)", name)]
