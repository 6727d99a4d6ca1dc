"""The tree of queues, and their totals. The root, groups and tenants are all queues."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING

from fleetshare.engine import borrowing, resources
from fleetshare.engine.claims import Group, Tenant, Total
from fleetshare.engine.measure import Measure
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.joint import Joint
from fleetshare.engine.scheduler.model import FleetRules, Items, Rules, TenantRules
from fleetshare.engine.scheduler.nodes import PLENTY
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.users import Users
from fleetshare.engine.usage import Spent

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.advance_use import Use
    from fleetshare.engine.scheduler.head_of_line import Overtaken
    from fleetshare.engine.scheduler.pending import RequestClass
    from fleetshare.engine.scheduler.pods import EvictionOrder, Record
    from fleetshare.engine.scheduler.reservations import Succession
    from fleetshare.engine.scheduler.workloads import ClassKey, PodSet, Workload

_PASSED_UP = ("used", "terminating", "unschedulable", "nominated", "unpooled", "noticed")
_NO_DEMAND = Total({})
_OF_QUOTAS = ("used", "terminating")


@dataclass(slots=True, eq=False, repr=False)
class Queue:
    """The totals of a group are those of the Queue tenants below it."""

    name: str
    weight: int = 1
    rules: TenantRules | None = None
    """None for a group."""
    queued: bool = False
    observed: bool = False
    fleet: FleetRules | None = None
    path: "tuple[Queue, ...]" = ()
    """From itself up to the root."""
    guarantee: Amounts = field(default_factory=dict)
    limit: Amounts = field(default_factory=dict)
    share: Amounts = field(default_factory=dict)
    plain_share: Amounts | None = None
    """As it would be without past use, if that counts."""
    factor: float = 1
    """By which past use changes its weight."""
    past: float = 0
    credit: float = 0
    """A tenant's decayed average of GPUs; and the GPU-seconds of its share that it has gone without."""
    on_credit: Amounts = field(default_factory=dict)
    """The floor of its share, while that credit pays for a job which is larger."""
    before_spent: Amounts = field(default_factory=dict)
    """What it still runs from before its last budget was spent."""
    spent: tuple[Spent, ...] = ()
    demand: Total = _NO_DEMAND
    owed: Amounts = field(default_factory=dict)
    """What it wants of its guarantee. A group's covers `owed_members`."""
    owed_members: Amounts = field(default_factory=dict)
    assured: Amounts = field(default_factory=dict)
    """The most that a tenant may have of pods that are not preemptible."""
    joint: Joint | None = None
    """In place of that, if it has one with the other tenants of its group."""
    unpromised: Amounts = field(default_factory=dict)
    """What the guarantees of the other tenants leave of the pool."""
    keep: Amounts = field(default_factory=dict)
    max_grace: float = NEVER
    bind_timeout: float = NEVER
    notice: float = 0
    advance: "Use | None" = None
    """While a CapacityReservation of a tenant's is open."""

    used: dict[str, int] = field(default_factory=dict)
    """By pods that run or are assumed."""
    unwritten: dict[str, int] = field(default_factory=dict)
    """By a tenant's assumed pods that still have their gate."""
    terminating: dict[str, int] = field(default_factory=dict)
    noticed: dict[str, int] = field(default_factory=dict)
    """As much of `used` as has notice of its eviction."""
    unschedulable: dict[str, int] = field(default_factory=dict)
    nominated: dict[str, int] = field(default_factory=dict)
    unpooled: dict[str, int] = field(default_factory=dict)
    """By pods past the gate and outside the pool. They are in no share, and count against a limit."""
    non_preemptible: dict[str, int] = field(default_factory=dict)
    by_budget: dict[str, int] = field(default_factory=dict)
    """As much of that as only a disruption budget protects."""
    kept: dict[str, int] = field(default_factory=dict)
    """As much of `keep` as no pod has."""
    charged: dict[str, dict[str, int]] = field(default_factory=dict)
    """By hard limit."""
    set_aside: dict[str, int] = field(default_factory=dict)
    """A Quota tenant's share, with only the models that it names. A group's is that of those in it."""
    for_quotas: dict[str, int] = field(default_factory=dict)
    """For each Quota tenant, the larger of that and its use."""
    used_by_quotas: dict[str, int] = field(default_factory=dict)
    """In a group: that use."""
    lone_heads: dict[str, int] = field(default_factory=dict)
    """By heads that have just been admitted, and have no worker yet."""
    surges: dict[Items, int] = field(default_factory=dict)
    """Those of its rolling updates, each with how many pods run under it."""

    pod_sets: "dict[str, PodSet]" = field(default_factory=dict)
    workloads: "dict[str, Workload]" = field(default_factory=dict)
    classes: "dict[ClassKey, RequestClass]" = field(default_factory=dict)
    entitled: "list[RequestClass]" = field(default_factory=list)
    owed_since: float | None = None
    """Since when one of those has been within its share. A wait as a borrower gives no right to evict."""
    owed_for: "Record | None" = None
    """A pod of the last such request. While that waits, a dip in the share does not restart the wait."""
    waiting_workers: "dict[RequestClass, None]" = field(default_factory=dict)
    search_at: float = 0
    """None of its requests looks for victims before this."""
    overtaken: "Overtaken | None" = None
    users: Users = field(init=False)
    cool_downs: dict[Hashable, float] = field(default_factory=dict)
    """By the size of an evicted request past the share, or its surge: until when none is reserved for."""
    refused: dict[str, frozenset[tuple[str, ...]]] = field(default_factory=dict)
    """By job: the places where kube-scheduler has lately turned down pods that we tied to a domain."""
    idled: Counter[str] = field(default_factory=Counter)
    """By job: how many of its requests were evicted for idleness. So many only borrow, until admitted."""
    displaced_until: float = 0
    """The end of a CapacityReservation for which it has lost pods within its share."""
    ending: "list[Record]" = field(default_factory=list)
    """Its pods that have a place and a time limit, by `ends_at`."""
    leaving: "dict[Record, None]" = field(default_factory=dict)
    successions: "dict[Succession, None]" = field(default_factory=dict)
    preemptible: "Preemptible" = field(init=False)
    level: tuple[float, ...] | None = None
    """Of siblings, the lowest goes first. None until it is worked out again."""
    loan: Amounts | None = None
    """Likewise, what a tenant has borrowed."""

    def __post_init__(self) -> None:
        self.path, self.users, self.preemptible = (self,), Users(self), Preemptible()

    def take_up_stored(self, rules: TenantRules) -> None:
        """What an earlier leader knew."""
        self.owed_since, self.idled = rules.owed_since, Counter(rules.idled)

    def add(self, total: str, amounts: Amounts, sign: int) -> None:
        """Add to one of a tenant's totals, and pass that up."""
        if self.queued:
            self.loan = None
            for queue in self.path:
                resources.add(getattr(queue, total), amounts, sign)
                queue.level = None
            if self.keep:
                self.keep_idle()
        else:
            resources.add(getattr(self, total), amounts, sign)
            for queue in self.path[1:] if total in _OF_QUOTAS else ():
                resources.add(queue.used_by_quotas, amounts, sign)
            self.keep_for_quota()

    def keep_idle(self) -> None:
        change = {
            r: max(0, n - self.used.get(r, 0) - self.terminating.get(r, 0)) for r, n in self.keep.items()
        }
        resources.add(change, self.kept, -1)
        for queue in self.path:
            resources.add(queue.kept, change)

    def keep_for_quota(self) -> None:
        wanted = dict(self.set_aside)
        resources.raise_to(wanted, resources.total(self.used, self.terminating))
        resources.add(change := wanted, self.for_quotas, -1)
        for queue in self.path:
            resources.add(queue.for_quotas, change)
            queue.level = None

    def counted(self, resource: str) -> int:
        """What counts against its share."""
        waiting = self.unschedulable.get(resource, 0) + self.nominated.get(resource, 0)
        return self.used.get(resource, 0) + waiting

    def over_share(self, resource: str) -> int:
        return self.counted(resource) - self.share.get(resource, 0)

    def confirmed(self, resource: str) -> int:
        """What its pods may be evicted for. An admission that is being written may yet fail."""
        return self.used.get(resource, 0) - self.unwritten.get(resource, 0) - self.noticed.get(resource, 0)

    @property
    def going(self) -> Amounts:
        """What comes free with no further decision."""
        return resources.total(self.terminating, self.noticed) if self.noticed else self.terminating

    @property
    def on_top(self) -> Amounts:
        """As much of its share as its CapacityReservations add."""
        return self.advance.amounts if self.advance else {}

    @property
    def is_owed(self) -> bool:
        return self.owed_for is not None and self.owed_for.is_waiting

    def overprotected(self) -> list[str]:
        """The resources in which disruption budgets take its pods that are not preemptible past `assured`."""
        most = self.may_protect() if self.by_budget else {}
        return [r for r in self.by_budget if self.non_preemptible.get(r, 0) > most.get(r, NEVER)]

    def may_protect(self) -> Amounts:
        """`assured`, or as much more as the other tenants of its group leave it."""
        if self.joint is None:
            return self.assured
        most, others = self.joint.most(self), self.joint.of_others(self)
        return {r: max(n, most.get(r, 0) - others.get(r, 0)) for r, n in self.assured.items()}

    def excess(self) -> dict[str, int]:
        """How far that is above its share."""
        return {r: n for r in self.used if r in self.share and (n := self.confirmed(r) - self.share[r]) > 0}

    def taken(self, resource: str) -> int:
        """What counts against its limit. The root's is the pool, which only pods with a place take from."""
        own = self.used.get(resource, 0) + self.terminating.get(resource, 0)
        placed = own + self.for_quotas.get(resource, 0)
        if len(self.path) == 1:
            return placed
        return placed + self.unschedulable.get(resource, 0) + self.unpooled.get(resource, 0)

    def borrowed(self) -> Amounts:
        if self.loan is not None and not self.advance:
            return self.loan
        if self.rules is None or not self.rules.queued:
            return {}
        fleet = self.fleet
        own = {name: fleet.slice.get(name, 0) for name in self.share} if fleet else self.rules.fixed_share
        found = borrowing.borrowed(self.used, {r: n + self.on_top.get(r, 0) for r, n in own.items()})
        self.loan = None if self.advance else found
        return found


class Preemptible:
    """A tenant's pods that may be victims. They are sorted only when a search needs them."""

    def __init__(self) -> None:
        self.pods: dict[Record, EvictionOrder | None] = {}
        self.priorities: Counter[int] = Counter()
        self._runs: dict[float, list[tuple[EvictionOrder, Record]]] | None = None
        """By `gpus_at_work`, each in its order at time 0."""
        self._oldest: float | None = NEVER

    def count(self, record: "Record", sign: int) -> None:
        priority = record.alike.priority
        self.priorities[priority] += sign
        if not self.priorities[priority]:
            del self.priorities[priority]
        since = record.at_work_since
        if sign > 0:
            self.pods[record], self._runs = None, None
            self._oldest = self._oldest and min(self._oldest, since)
        else:
            del self.pods[record]
            self._oldest = None if since == self._oldest else self._oldest

    @property
    def oldest(self) -> float:
        """When the first of them started."""
        if not self._oldest:
            self._oldest = min((each.at_work_since for each in self.pods), default=NEVER)
        return self._oldest

    def in_order(self, now: float) -> "Iterator[Iterator[tuple[EvictionOrder, Record]]]":
        """In runs, each sorted. Time changes the order only between pods of different sizes."""
        if self._runs is None or sum(map(len, self._runs.values())) > 2 * len(self.pods):
            self._runs = {}
            for each, known in self.pods.items():
                order = self.pods[each] = known or each.eviction_order(0)
                self._runs.setdefault(each.gpus_at_work, []).append((order, each))
            for run in self._runs.values():
                run.sort(key=itemgetter(0))
        return (self._at(run, gpus * now) for gpus, run in self._runs.items())

    def forget_order(self) -> None:
        self.pods, self._runs = dict.fromkeys(self.pods), None

    def _at(
        self, run: "list[tuple[EvictionOrder, Record]]", more: float
    ) -> "Iterator[tuple[EvictionOrder, Record]]":
        return (((o[0], o[1] + more, *o[2:]), each) for o, each in run if each in self.pods)


_Claims = Iterable[Tenant | Group]
_Named = dict[str, Queue]


class Tree:
    def __init__(self) -> None:
        self.rules, self.measure, self.root = Rules(), Measure({}, {}), Queue("")
        self.tenants: dict[str, Queue] = {}
        self.groups: dict[str, Queue] = {}
        self.joints: list[Joint] = []

    def arrange(self, rules: Rules) -> None:
        """A tenant that goes, or changes between Quota and Queue, must have no pods counted."""
        old, self.tenants, self.groups = (self.tenants, self.groups), {}, {}
        self.rules, self.root, self.measure = rules, Queue(""), Measure(rules.pool, rules.worth)
        self.root.limit = {r: PLENTY if r in rules.unbounded else n for r, n in rules.pool.items()}
        self._place(rules.tree, self.root, *old)
        promised = _promised(rules.tree, rules.tenants)
        whole = {name: amount - promised[name] for name, amount in rules.pool.items() if name in promised}
        for name, tenant in self.tenants.items():
            tenant.assured = self._assured(tenant.guarantee, rules.tenants[name].fixed_share, promised)
            tenant.unpromised = {r: left + tenant.guarantee.get(r, 0) for r, left in whole.items()}
            tenant.bind_timeout, tenant.notice = rules.bind_timeout, rules.eviction_notice
            if tenant.max_grace != rules.max_grace:
                tenant.max_grace = rules.max_grace
                tenant.preemptible.forget_order()
        self._join(promised)

    def level(self, queue: Queue) -> tuple[float, ...]:
        if queue.level is None:
            use = {name: queue.counted(name) + queue.for_quotas.get(name, 0) for name in self.rules.pool}
            is_owed = any(use.get(name, amount) < amount for name, amount in queue.guarantee.items())
            weight = (queue.weight or 1) * queue.factor
            queue.level = not is_owed, not queue.weight, self.measure.dominant(use) / weight, -queue.factor
        return queue.level

    def min_runtime(self, tenant: Queue) -> float:
        own = tenant.rules.min_runtime if tenant.rules else None
        return self.rules.min_runtime if own is None else own

    def _place(self, claims: _Claims, parent: Queue, tenants: _Named, groups: _Named) -> None:
        pool = self.rules.pool
        for claim in claims:
            if isinstance(claim, Group):
                queue = self.groups[claim.name] = Queue(claim.name)
                queue.share = groups[claim.name].share if claim.name in groups else {}
            else:
                queue = self.tenants[claim.name] = tenants.get(claim.name) or Queue(claim.name)
                if queue.rules is None:
                    queue.take_up_stored(self.rules.tenants[claim.name])
                own = self.rules.tenants[claim.name]
                queue.rules, queue.loan = own, None
                queue.queued, queue.observed, queue.fleet = own.queued, own.observed, own.fleet
            queue.path, queue.weight, queue.level = (queue, *parent.path), claim.weight, None
            queue.guarantee = {r: n for r, n in claim.guarantee.items() if n and r in pool}
            queue.limit = {r: n for r, n in claim.limit.items() if r in pool or queue.fleet}
            if isinstance(claim, Group):
                self._place(claim.members, queue, tenants, groups)
            else:
                _enter(queue, own)

    def _join(self, promised: Amounts) -> None:
        by_group: dict[Queue, list[Queue]] = {}
        for tenant in self.tenants.values():
            tenant.joint = None
            if tenant.queued and not tenant.observed and tenant.path[1].name in self.rules.joint:
                by_group.setdefault(tenant.path[1], []).append(tenant)
        self.joints = []
        for members in by_group.values():
            share = resources.total(*(self.rules.tenants[each.name].fixed_share for each in members))
            guarantee = resources.total(*(each.guarantee for each in members))
            assured = self._assured(guarantee, dict.fromkeys(self.rules.pool, 0) | share, promised)
            self.joints.append(joint := Joint(members, assured))
            for each in members:
                each.joint = joint

    def _assured(self, guarantee: Amounts, share: Amounts, promised: Amounts) -> Amounts:
        """All of its fixed share may be of one model, if that is worth no more, and is not promised."""
        if not self.measure.has_models:
            return share
        most, worth = dict(share), self.measure.worth
        for models in self.measure.kinds.values():
            value = sum(share.get(name, 0) * worth[name] for name in models)
            for name in models:
                unpromised = self.rules.pool[name] - promised.get(name, 0) + guarantee.get(name, 0)
                affordable = resources.shareable(name, value // worth[name])
                most[name] = max(share.get(name, 0), min(affordable, unpromised))
        return most


def _promised(claims: _Claims, tenants: Mapping[str, TenantRules]) -> dict[str, int]:
    found: dict[str, int] = {}
    for of in claims:
        own = _promised(of.members, tenants) if isinstance(of, Group) else dict(tenants[of.name].named_models)
        resources.raise_to(own, of.guarantee)
        resources.add(found, own)
    return found


def _enter(tenant: Queue, rules: TenantRules) -> None:
    tenant.for_quotas, tenant.set_aside, tenant.kept, tenant.keep = {}, {}, {}, {}
    if rules.queued:
        if rules.keep and not rules.observed:
            most, keep = (
                resources.with_totals(rules.fleet.guarantee if rules.fleet else tenant.guarantee),
                resources.with_totals(rules.keep),
            )
            tenant.keep = {name: min(amount, most[name]) for name, amount in keep.items() if name in most}
            tenant.keep_idle()
            for queue in tenant.path[1:]:
                queue.keep = resources.total(queue.keep, tenant.keep)
        for total in _PASSED_UP:
            for queue in tenant.path[1:] if (own := getattr(tenant, total)) else ():
                resources.add(getattr(queue, total), own)
        return
    tenant.share = tenant.guarantee = rules.fixed_share
    # Under a group's limit on a model, what it lent could not be had back: its pods would just land.
    limited = {name for group in tenant.path[1:-1] for name in group.limit}
    aside = resources.without_models(rules.fixed_share) | {
        name: amount if name in limited else min(amount, rules.named_models[name])
        for name, amount in resources.only_models(rules.fixed_share).items()
        if name in limited or name in rules.named_models
    }
    for queue in tenant.path:
        resources.add(queue.set_aside, aside)
    for queue in tenant.path[1:]:
        resources.add(queue.used_by_quotas, resources.total(tenant.used, tenant.terminating))
    tenant.keep_for_quota()
