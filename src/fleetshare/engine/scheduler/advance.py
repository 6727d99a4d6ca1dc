"""The room of CapacityReservations, and who is kept off it: those that could not be evicted in time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import backfill
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.model import CapacityReservation
from fleetshare.engine.scheduler.nodes import NodeSet, NodeState, Shape
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue, Tree
from fleetshare.engine.scheduler.store import Store

Cause = Literal["nodes", "guarantees", "limit", "staying"]
"""Too few nodes, beside earlier reservations; others' guarantees; its tenant's limit; or pods that stay."""


@dataclass(slots=True, eq=False)
class Advance:
    spec: CapacityReservation
    tenant: Queue
    selected: NodeSet
    by_node: dict[NodeState, dict[str, int]] = field(default_factory=dict)
    """With its devices go as large a part of each node's CPU and memory."""
    room: Amounts = field(default_factory=dict)
    """The sum of that."""
    short: dict[Cause, dict[str, int]] = field(default_factory=dict)
    is_open: bool = False
    """From a little before its start, so that victims have their notice and their time to stop."""


class Stay(NamedTuple):
    """Of pods that could not be evicted."""

    tenant: Queue
    until: float
    is_counted: bool
    """In their tenant's totals, since they are nominated."""


def stay(store: Store, asked: Assignment, pods: Sequence[Record] = ()) -> Stay | None:
    """For these pods, by default those of the first request of its class. None if they may go anywhere."""
    if not store.advance or asked.ungated:
        return None
    if not pods and (waiting := asked.queue.classes.get(asked.of_class)) and waiting.requests:
        pods = waiting.first.pods
    if pods and (asked.non_preemptible or not all(_may_go(store, each) for each in pods)):
        return Stay(asked.queue, backfill.ends_by(pods, store.now), pods[0].nomination is not None)
    return None


def in_the_way(reservations: Iterable[Advance], of: Stay) -> list[Advance]:
    return [x for x in reservations if x.spec.start < of.until and not (x.is_open and x.tenant is of.tenant)]


def left(store: Store, node: NodeState, of: Stay, placed: Iterable[Amounts] = ()) -> dict[str, int]:
    """The most that such pods may take there, beside those, in the resources that are reserved."""
    found, own, taken = dict[str, int](), store.in_advance[node], resources.total(*placed)
    for each in in_the_way(own, of):
        at_once = (
            x.by_node[node] for x in in_the_way(own, of) if x.spec.start <= each.spec.start < x.spec.end
        )
        kept = resources.total(*at_once, staying(store, node, each), taken)
        resources.tighten(found, {r: node.capacity.get(r, 0) - kept[r] for r in each.by_node[node]})
    return found


def at_risk(store: Store, shape: Shape, of: Stay, pods: int) -> Iterator[NodeState]:
    """The nodes where kube-scheduler could give one of so many such pods reserved room."""
    for node in filter(shape.may_use, store.in_advance):
        resources.tighten(most := dict(node.capacity), left(store, node, of))
        if shape.times_in(most, pods) < shape.times_in(node.capacity, pods):
            yield node


def limit(store: Store, asked: Assignment, of: Stay) -> Limit:
    """Beyond their guarantee, such pods get only what leaves room for reservations and guarantees at once."""
    tree, tenant = store.tree, asked.queue
    reserved = peak([(each, each.room) for each in in_the_way(store.advance, of)])
    names = [name for name in asked.non_preemptible if name in reserved and resources.is_device(name)]

    def beyond(queue: Queue, more: Amounts) -> dict[str, int]:
        own = resources.with_totals(queue.fleet.firm if queue.fleet else queue.guarantee)
        over = ((r, queue.non_preemptible.get(r, 0) + more.get(r, 0) - own.get(r, 0)) for r in names)
        return {name: amount for name, amount in over if amount > 0}

    others = (
        beyond(q, {}) for q in tree.tenants.values() if q.queued and q.non_preemptible and not q.advance
    )
    resources.add(more := beyond(tenant, asked.non_preemptible), beyond(tenant, {}), -1)
    used = resources.total(reserved, promised(tree), *others)
    return Limit("reserved", tree.root, {} if tenant.advance else more, used, tree.rules.pool)


def staying(store: Store, node: NodeState, reservation: Advance) -> dict[str, int]:
    """What the pods take there that could not be evicted for it, and may not have ended by its start."""
    start, own = max(reservation.spec.start, store.now), reservation.tenant if reservation.is_open else None
    ours = (p for p in node.pods if p.queue and p.queue is not own and not (p.alike.of_node or p.is_going))
    return resources.total(*(p.requests for p in ours if p.ends_at > start and not _may_go(store, p)))


def peak(parts: Sequence[tuple[Advance, Amounts]]) -> dict[str, int]:
    """The most that these come to at one time."""
    found: dict[str, int] = {}
    for at in {each.spec.start for each, _ in parts}:
        resources.raise_to(found, resources.total(*(n for x, n in parts if x.spec.start <= at < x.spec.end)))
    return found


def promised(tree: Tree) -> dict[str, int]:
    """The guarantees, and the shares of Quota tenants."""

    def of(claim: Tenant | Group) -> Amounts:
        if isinstance(claim, Group):
            resources.raise_to(found := resources.total(*map(of, claim.members)), claim.guarantee)
            return resources.with_totals(found)
        tenant = tree.tenants[claim.name]
        own = tenant.fleet.firm if tenant.fleet else tenant.guarantee if tenant.queued else tenant.set_aside
        return resources.with_totals(own)

    return resources.total(*map(of, tree.rules.tree))


def _may_go(store: Store, record: Record) -> bool:
    """A disruption budget might not let it, at the time."""
    is_protected = record.key.non_preemptible or (record.pod_set and record.pod_set.is_protected)
    if is_protected or not (store.tree.rules.evict and record.queue and record.queue.queued):
        return False
    return not (store.budgets and store.budgets(record.pod))
