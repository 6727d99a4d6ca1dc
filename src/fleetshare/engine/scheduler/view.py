"""Read-only queries, for status, Events, `explain`, listings and a fleet's hub."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet.values import Work
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import entitlement, limits, listing, memory, waits
from fleetshare.engine.scheduler.advance import Cause
from fleetshare.engine.scheduler.listing import JobName, Listed
from fleetshare.engine.scheduler.model import CapacityReservation, Node, Pod, Reason, Rules
from fleetshare.engine.scheduler.pending import Pending
from fleetshare.engine.scheduler.pods import Phase
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.shares import as_claims, demand, in_order
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.turns import Order
from fleetshare.engine.scheduler.waits import LENT, UPDATE_CURE, Waits, admission_failed, no_such_level, place

__all__ = [
    "LENT", "UPDATE_CURE", "JobName", "Lack", "Listed", "Loan", "PastUse", "Planned", "Reserved", "View",
    "admission_failed", "no_such_level", "place",
]  # fmt: skip

_FEW = 16


class Loan(NamedTuple):
    tenant: str
    borrowed: Amounts
    above_share: Amounts


class Lack(NamedTuple):
    """What a waiting pod's request is short of."""

    amounts: Amounts
    is_under_limit: bool
    """One of its tenant's own. Otherwise it is short on the nodes, in its groups or in the pool."""
    needed: Amounts = {}
    """What its tenant would use of those with it."""
    loans: Sequence[Loan] = ()
    """The largest first."""
    has_choice: bool = False
    """Of models, of which this is about one."""


class PastUse(NamedTuple):
    gpus: float
    factor: float
    plain_share: Amounts | None
    credit: float
    is_on_credit: bool


class Reserved(NamedTuple):
    tenant: str
    nodes: list[str]
    is_nominated: bool


class Planned(NamedTuple):
    """A CapacityReservation that has not ended."""

    spec: CapacityReservation
    nodes: list[str]
    in_part: int
    """On how many of those it has only some of what it names."""
    reserved: Amounts
    short: Mapping[Cause, Amounts]


class View:
    def __init__(self, store: Store, pending: Pending, no_evictions: str, now: float) -> None:
        self._store, self._tree, self._pending = store, store.tree, pending
        self._no_evictions, self._now = no_evictions, now

    @property
    def rules(self) -> Rules:
        return self._tree.rules

    def rules_now(self) -> Rules:
        """With what a new leader would be handed of this one's state."""
        rules, nodes = self.rules, {each.spec.name: each.by_node for each in self._store.advance}
        kept = (
            x._replace(nodes=frozenset(n.name for n in nodes.get(x.name, ()))) for x in rules.reservations
        )
        tenants = {
            name: replace(
                rules.tenants[name], owed_since=self.owed_since(name), idled=tuple(queue.idled.elements())
            )
            for name, queue in self._tree.tenants.items()
            if queue.classes
        }
        return replace(rules, tenants={**rules.tenants, **tenants}, reservations=tuple(kept))

    @property
    def work(self) -> Mapping[str, int]:
        """How many cycles, attempts, searches, fit tests, filings and divisions there have been."""
        return self._store.work

    def share(self, tenant: str) -> Amounts:
        return self._tree.tenants[tenant].share

    def group_share(self, group: str) -> Amounts:
        return self._tree.groups[group].share

    def groups_above(self, tenant: str) -> list[str]:
        return [each.name for each in self._tree.tenants[tenant].path[1:-1]]

    def min_runtime(self, tenant: str) -> float:
        return self._tree.min_runtime(self._tree.tenants[tenant])

    def owed_since(self, tenant: str) -> float | None:
        """Since when some job of its has waited within its share, if one does."""
        queue = self._tree.tenants[tenant]
        return queue.owed_since if queue.is_owed else None

    def past_use(self, name: str, *, is_group: bool = False) -> PastUse | None:
        """None unless that counts."""
        if not self.rules.half_life or not (is_group or self._tree.tenants[name].queued):
            return None
        queue = (self._tree.groups if is_group else self._tree.tenants)[name]
        past = sum(each.past for each in self._tree.tenants.values() if queue in each.path)
        return PastUse(past, queue.factor, queue.plain_share, queue.credit, bool(queue.on_credit))

    def credits(self) -> dict[str, float]:
        return {name: round(each.credit) for name, each in self._tree.tenants.items() if each.credit}

    def protected(self, tenant: str) -> Amounts:
        """How far disruption budgets take its pods that cannot be reclaimed past `assured`."""
        queue = self._tree.tenants[tenant]
        return {
            r: min(queue.by_budget[r], queue.non_preemptible[r] - queue.may_protect()[r])
            for r in queue.overprotected()
        }

    def stalled_updates(self) -> Iterator[Pod]:
        """For each rolling update that has no room and no right to reclaim any: its new pod."""
        for waiting in self._pending.parked:
            ways, has_surge = waiting.entitlements, any(each.beyond for each in waiting.feasible)
            if has_surge and not any(each.within for each in ways):
                yield waiting.first.pods[0].pod

    def demand(self, tenant: str) -> Amounts:
        return self._tree.tenants[tenant].demand.amounts

    def nodes(self) -> dict[str, tuple[Node | None, bool]]:
        """As `set_node` takes them."""
        index = self._store.nodes
        return {name: (each.spec, bool(each.bit & index.pooled)) for name, each in index.by_name.items()}

    def free(self) -> dict[str, Amounts]:
        """By node, less what the assumed pods are expected to take."""
        return {name: each.free for name, each in self._store.nodes.by_name.items()}

    def pods(self, namespace: str | None = None) -> Iterator[Pod]:
        """It may be read on after a change, and then has each pod as it last was."""
        records = self._store.records() if namespace is None else self._store.pods.get(namespace, {}).values()
        return (each.pod for each in list(records))

    def gated(self) -> Iterator[Pod]:
        """Those of Queue tenants."""
        queues = (self._store.pods.get(name, {}) for name, each in self._tree.tenants.items() if each.queued)
        return (each.pod for own in queues for each in own.values() if each.gated)

    def next_of(self, namespace: str, uids: Iterable[str]) -> Pod | None:
        """Among the first few of these that wait behind our gate, the one whose turn comes first."""
        records = filter(None, map(self._store.pods.get(namespace, {}).get, uids))
        gated = islice((each for each in records if each.gated and each.phase is not Phase.ASSUMED), _FEW)
        return first.pod if (first := min(gated, key=attrgetter("turn"), default=None)) else None

    def find(self, namespace: str, uid: str) -> Pod | None:
        record = self._store.pods.get(namespace, {}).get(uid)
        return record.pod if record else None

    def waiting(self, namespace: str, uid: str) -> Pod | None:
        """The pod, if it waits for nothing but its turn, its gang, its volumes or room."""
        record = self._store.pods.get(namespace, {}).get(uid)
        return record.pod if record and (record.phase is Phase.PENDING or record.alike.obstacle) else None

    def reservations(self, tenant: str = "") -> list[Reserved]:
        """By rank. With no tenant, those of all."""
        store = self._store
        chosen = (each for each in store.reservations if tenant in ("", each.queue.name))
        kept = ((each, [node.name for _, node in each.slots]) for each in chosen)
        return [Reserved(each.queue.name, nodes, each in store.nominations) for each, nodes in kept]

    def planned(self) -> list[Planned]:
        return [
            Planned(
                each.spec,
                sorted(node.name for node in each.by_node),
                sum(
                    any(own.get(r, 0) < node.capacity.get(r, 0) for r in each.spec.amounts)
                    for node, own in each.by_node.items()
                ),
                {r: each.room.get(r, 0) - each.short.get("staying", {}).get(r, 0) for r in each.spec.amounts},
                each.short,
            )
            for each in self._store.advance
        ]

    def idled(self, tenant: str) -> list[str]:
        """Its jobs that were evicted for idleness, and only borrow."""
        return list(self._tree.tenants[tenant].idled.elements())

    @property
    def has_a_future(self) -> bool:
        """Whether some pod waits, and a time limit or a CapacityReservation could tell for how long."""
        return bool(self._pending.parked and (self._store.timed or self._store.advance))

    def ends_at(self, pod: Pod) -> float:
        """By its time limit. Infinite if it has none, or no place."""
        return record.ends_at if (record := self._store.find(pod)) else NEVER

    def turns(self) -> list[str]:
        """The tenants that have pods which wait and could run. The one whose turn it is comes first."""
        order = Order(self._tree)
        for tenant in self._tree.tenants.values():
            for first, _ in in_order((each, each.feasible) for each in tenant.classes.values())[:1]:
                order.add(first)
        return [each.queue.name for each in iter(order.take, None)]

    def why(self, pod: Pod) -> Reason | None:
        """None if it does not wait behind our gate, or is about to go."""
        return self._waits.of(record) if (record := self._store.find(pod)) else None

    def listing(
        self, tenant: str, job_of: Callable[[str], JobName], starts: Mapping[str, float] | None = None
    ) -> Iterator[list[Listed] | None]:
        """`job_of` takes a pod's name, and `starts` a UID. It yields None to pause, and last the list."""
        queue = self._tree.tenants[tenant]
        return listing.of(self._store, self._pending, self._waits_to_keep, queue, job_of, starts)

    def lack(self, pod: Pod) -> Lack | None:
        record = self._store.find(pod)
        if record is None or record.queue is None or (request := waits.request_of(record)) is None:
            return None
        tenant, waiting = record.queue, self._pending.class_of(request)
        asked = ([each.asked for each in waiting.entitlements] or waiting.feasible or waiting.assignments)[0]
        if (limit := limits.barring(asked)) and limit.kind == "spent":
            return None
        if limit and limit.kind != "heads":
            over = {k: limit.used.get(k, 0) + limit.asked[k] - limit.most[k] for k in limit.exceeded()}
            short = {key.removeprefix("requests.").removeprefix("limits."): n for key, n in over.items()}
            return Lack({name: short[name] for name in resources.finest(short)}, True)
        if not (names := entitlement.judge(self._store, asked, {}).lacking):
            return None
        others = (each for each in self._waits.borrowers(tuple(names)) if each[0] is not tenant)
        loans = [Loan(q.name, has, {r: n for r in names if (n := q.over_share(r)) > 0}) for q, has in others]
        needed = {name: tenant.counted(name) + asked.of_pool[name] for name in names}
        short = {name: asked.of_pool[name] for name in names}
        return Lack(short, False, needed, loans, len(waiting.assignments) > 1)

    def stranded(self) -> Iterator[tuple[Pod, Amounts, Amounts]]:
        """The entitled requests that fit what is free but no nodes: a pod, what it asks, and what is free."""
        for waiting in self._pending.parked:
            for way in waiting.entitlements[:1]:
                if free := self._waits.stranded(way):
                    yield waiting.first.pods[0].pod, {name: way.asked.requests[name] for name in free}, free

    def stranded_for(self, tenant: str) -> Amounts:
        """The most that is stranded for any request of this tenant's."""
        found: dict[str, int] = {}
        for waiting in self._tree.tenants[tenant].classes.values():
            for way in waiting.entitlements[:1] if waiting.blocked else ():
                resources.raise_to(found, self._waits_to_keep.stranded(way))
        return found

    def past_a_limit(self, tenant: str, amounts: Amounts) -> str:
        """Why so much more may not run now, without waiting in line. Empty if it may."""
        limit = limits.first_exceeded(limits.past_the_gate(self._tree.tenants[tenant], amounts))
        return waits.refusal(limit) if limit else ""

    def for_the_hub(self) -> tuple[list[Tenant | Group], dict[str, Work]]:
        """The claims of the cluster's own tenants, and the work of those of the fleet that have any."""
        queued = [each for each in self._tree.tenants.values() if each.queued]
        works = {
            q.name: self._work_of(q) for q in queued if q.fleet and (q.keep or q.name in self._store.pods)
        }
        return as_claims(self._tree, {each: each.demand for each in queued}), works

    @cached_property
    def _waits(self) -> Waits:
        return Waits(self._store, self._pending, self._no_evictions, self._now)

    @cached_property
    def _waits_to_keep(self) -> Waits:
        return Waits(self._store, self._pending, self._no_evictions, self._now, to_keep=True)

    def _work_of(self, tenant: Queue) -> Work:
        """As if this cluster were given all of the tenant's limit."""

        def shared(amounts: Amounts) -> dict[str, int]:
            return {r: n for r, n in amounts.items() if n > 0 and (r in self.rules.pool or r in tenant.limit)}

        fits = self._pending.fits_ever
        able = in_order(
            (each, [a for a in each.assignments if fits(a.needs) and not limits.for_ever(a, of_fleet=True)])
            for each in tenant.classes.values()
        )
        asked, protected = demand(self._tree, tenant, able, of_fleet=True), dict(tenant.non_preemptible)
        if tenant.spent:  # what it runs it must still report as wanted
            within = memory.within_budget(self._store.pods.get(tenant.name, {}).values(), tenant, asked)
            resources.raise_to(
                wanted := dict(within.amounts), resources.total(tenant.used, tenant.unschedulable)
            )
            asked = replace(within, amounts=wanted)
        for waiting, ways in able:
            most: dict[str, int] = {}
            for each in ways:
                resources.raise_to(most, each.non_preemptible)
            resources.add(protected, most, waiting.repeats)
        found = Work(
            shared(resources.total(tenant.used, tenant.unschedulable)),
            shared(asked.amounts),
            resources.only_models(shared(asked.usable or {})),
            passing=shared(resources.total(tenant.terminating, tenant.nominated)),
            firm=shared(tenant.non_preemptible),
            firm_wanted=shared(protected),
        )
        if not able:
            return found
        waiting, (first, *others) = able[0]
        step = resources.without_models(first.of_pool) if others else first.of_pool
        return replace(found, step=shared(step), since=waiting.first.since)
