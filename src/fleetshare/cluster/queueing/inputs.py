"""Put the cluster's objects in the terms of the engine's queue."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fleetshare.api.fields import bounded_seconds, duration_seconds
from fleetshare.api.limits import JobQuotaSpec
from fleetshare.api.sharing import AllocatorSpec, PolicySpec, Users
from fleetshare.cluster.cache import disruption, nodes, stamps
from fleetshare.cluster.cache.consumers import NO_WISHES, Consumer, Wishes
from fleetshare.cluster.cache.live import Surges
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.cache.traits import count
from fleetshare.cluster.config import demands
from fleetshare.cluster.config.allocation import Allocation, TenantShare
from fleetshare.cluster.devices.claimed import Claimed
from fleetshare.cluster.limits import terms
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.limits.terms import Terms
from fleetshare.cluster.queueing import membership, pre_existing, time_limits
from fleetshare.cluster.queueing.neighbours import Neighbours
from fleetshare.cluster.workloads.lookups import Member
from fleetshare.cluster.workloads.owners import Owners
from fleetshare.cluster.workloads.table import Table
from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.cycles import unlink
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import (
    NO_SURGE,
    NODE_NAME,
    Charges,
    Flavor,
    FleetRules,
    JobRules,
    Node,
    PlacementRules,
    Pod,
    Reason,
    Rules,
    Surge,
    TenantRules,
    Topology,
    UserRules,
    UsersRules,
)
from fleetshare.kube.kinds import DEPLOYMENT, Key, seconds

_LEAVING_MARGIN_SECONDS = 5
_SHORTEST_BIND_SECONDS = 1
_WITHIN = {"Patient": "3d"}
_RANKS = (
    "jobset.sigs.k8s.io/job-index",
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "kueue.x-k8s.io/pod-group-pod-index",
    "apps.kubernetes.io/pod-index",
)
"""The labels that number a job's pods, the most significant first."""


class CoveringLimit(NamedTuple):
    """How one hard limit bears on a Queue tenant's pods."""

    label: str
    terms: Terms
    bounds: Amounts
    """Those that hold at admission. `pods` holds at creation."""
    job: JobRules | None
    """Set for a JobQuota."""
    min_pods: int


def limits_by_queue(state: State, allocation: Allocation) -> dict[str, list[CoveringLimit]]:
    """It has every Queue tenant."""
    queues = (namespace for namespace, tenant in allocation.tenants.items() if tenant.queued)
    limited = state.limits.by_namespace
    return {each: covering_limits(state.limits.of(each)) if each in limited else [] for each in queues}


def covering_limits(limits: Iterable[Limit]) -> list[CoveringLimit]:
    """The oldest first."""
    found = []
    for limit in sorted(limits, key=lambda each: (each.subject.meta.creation_timestamp or "", each.label)):
        if limit.applies:
            spec, hard = limit.subject.spec, limit.terms.hard.items()
            bounds = {key: most for key, most in hard if key != "pods" and not terms.meter(key).of_claims}
            job, min_pods = None, 1
            if isinstance(spec, JobQuotaSpec):
                job, min_pods = JobRules(spec.weight, _total(demands.of(spec.request))), spec.min_pods or 1
            found.append(CoveringLimit(limit.label, limit.terms, bounds, job, min_pods))
    return found


def rules(allocation: Allocation, by_namespace: Mapping[str, list[CoveringLimit]]) -> Rules:
    def of_pods(amounts: Amounts) -> dict[str, int]:
        return {
            name: amounts[name]
            for name in allocation.pool
            if name in amounts and not resources.is_storage(name)
        }

    def fitted(claim: Tenant | Group) -> Tenant | Group:
        if isinstance(claim, Group):
            claim = replace(claim, members=tuple(map(fitted, claim.members)))
        if claim.guarantee:
            division = allocation.division
            share = (division.groups if isinstance(claim, Group) else division.tenants)[claim.name].amounts
            claim = replace(
                claim, guarantee={r: min(n, share[r]) for r, n in of_pods(claim.guarantee).items()}
            )
        return claim

    tenants = {
        namespace: TenantRules(
            tenant.queued,
            of_pods(tenant.share),
            tenant.allocator.spec.job_order,
            {each.label: each.bounds for each in by_namespace.get(namespace, ())},
            _named_models(tenant.allocator.spec),
            _of_fleet(tenant),
            tenant.observed,
            None if (own := tenant.allocator.spec.min_runtime) is None else duration_seconds(own),
            of_pods(resources.parse(tenant.allocator.spec.keep)),
            seconds(tenant.allocator.status.get("owedSince")) or None,
            _of_users(tenant.allocator.spec.users) if tenant.queued else None,
            tuple(tenant.allocator.status.get("idled", ())),
        )
        for namespace, tenant in allocation.tenants.items()
    }
    policy, tree = allocation.snapshot.policy_spec, tuple(map(fitted, allocation.claims))
    unlink(fitted)
    return Rules(
        of_pods(allocation.pool),
        tree,
        tenants,
        evict=policy.reclaim != "Never",
        patient=policy.reclaim == "Patient",
        reclaim_within=duration_seconds(policy.reclaim_within or _WITHIN.get(policy.reclaim, "1h")),
        eviction_notice=bounded_seconds(policy.eviction_notice),
        max_grace=max_grace(policy),
        reclaim_after=duration_seconds(policy.reclaim_after),
        min_runtime=duration_seconds(policy.min_runtime),
        worth=allocation.snapshot.models.worth,
        elastic=allocation.elastic,
        unbounded=allocation.unbounded,
        unavailable=allocation.unavailable,
        scale_up_timeout=duration_seconds(policy.scale_up_timeout),
        evictions_a_minute=policy.max_evictions_per_minute,
        pack=policy.placement == "Pack",
        consolidate=policy.consolidate,
        topology=tuple(dict.fromkeys(policy.topology)),
        bind_timeout=max(duration_seconds(policy.bind_timeout), _SHORTEST_BIND_SECONDS),
        half_life=half_life(policy),
        joint=frozenset(name for name, each in allocation.groups.items() if each.group.spec.members),
        reservations=tuple(each.terms for each in allocation.reservations.values() if each.terms),
        evict_idle=evicts_idle(policy),
    )


def evicts_idle(policy: PolicySpec) -> bool:
    return policy.idle is not None and policy.idle.action == "Reclaim"


def half_life(policy: PolicySpec) -> float:
    return bounded_seconds(policy.usage_half_life or "0")


def max_grace(policy: PolicySpec) -> int:
    """With 0, Kubernetes would drop a pod before its containers have stopped."""
    return max(1, int(bounded_seconds(policy.max_grace_period)))


def node(name: str, found: nodes.Node | None, *, is_suspect: bool = False) -> Node | None:
    if found is None or not found.open:
        return None
    return Node(found.allocatable, labels_of(name, found), found.taints, is_suspect or found.is_shunned)


def labels_of(name: str, found: nodes.Node) -> dict[str, str]:
    return {**found.labels, NODE_NAME: name}


def pod(
    key: Key,
    found: Consumer,
    limits: list[CoveringLimit] | None,
    owners: Owners,
    member: Member | None,
) -> Pod:
    """`limits` is None outside a Queue tenant."""
    traits, until = found.traits, found.charged_until
    made = Pod(
        found.uid,
        *key,
        found.sure_requests,
        created=found.created,
        gated=found.gated,
        other_gates=traits.other_gates,
        node=found.node,
        started=found.started,
        gone_by=until and until + _LEAVING_MARGIN_SECONDS,
        grace=traits.grace,
        keeps_grace=traits.terms is None and not found.gated,
        unschedulable=traits.unschedulable,
        own_scheduler=traits.own_scheduler,
        constraints=found.constraints,
        unseen_needs=traits.unseen_needs or found.is_guess or found.has_unseen_claims,
        pinned=traits.pinned,
        nominated_node=found.nominated_node,
        priority=traits.priority,
        may_preempt=traits.may_preempt,
        of_node=traits.of_node and traits.terms is None,  # a DaemonSet may adopt a pod
        evicting_since=traits.evicting_since,
        evict_at=traits.evict_at,
        flavors=found.flavors,
        affinity=found.affinity,
        expected=traits.expected,
    )
    if limits is None:
        return made
    covering = [each for each in limits if each.terms.covers(found)]
    made.charges = _charges(covering, found.requests, found.limits)
    if made.flavors and covering:
        made.flavors = tuple(_with_charges(made, flavor, covering, found.limits) for flavor in made.flavors)
    if made.of_node:
        made.non_preemptible = "it belongs to its node"
        if not found.gated:  # nobody will ask us before it starts, so it counts from now
            made.other_gates = ()
        return made

    quota = next((each for each in covering if each.job), None)
    membership.join(made, found, owners, member, quota and (quota.label, quota.min_pods))
    made.user = traits.user
    made.source = traits.owner.uid if traits.owner else ""
    made.loses_work = not found.job.startswith(f"{DEPLOYMENT.kind} ")
    if made.recreated and traits.successor and traits.wishes.is_foreseen and not found.has_unseen_claims:
        made.movable_to = found.where_served(traits.successor)
    if found.gated:
        made.rank = tuple(count(found.labels[each]) or 0 for each in _RANKS if each in found.labels)
    if quota and quota.job:
        made.job_rules = quota.job
    return made


def place(made: Pod, found: Consumer, state: State, neighbours: Neighbours) -> None:
    """Add what its wishes, its volumes and other pods say of its node."""
    own, (tags, avoids) = found.traits.wishes, neighbours.tags(made.namespace, found)
    if made.node and not made.job:  # it will not be placed again, nor will any of its job
        made.placement = PlacementRules(tags=tags) if tags else made.placement
        return
    if tags or own is not NO_WISHES or found.has_unseen_claims:
        level = topology(own, state.policy_spec.topology)
        is_foreseen = own.is_foreseen and not found.has_unseen_claims
        made.placement = PlacementRules(
            level, own.preferred, own.prefers_pods, is_foreseen, tags, avoids, own.spreads
        )
    if own.claims:
        storage, claims = state.storage, state.claims.get(made.namespace, {})
        if made.gated and (why := storage.obstacle(own.claims, claims)):
            made.obstacle = Reason("VolumeNotReady", why)
        made.movable_to = made.movable_to and storage.restrict(made.movable_to, own.claims, claims)
        if not made.node:
            made.constraints = storage.restrict(made.constraints, own.claims, claims)


def topology(own: Wishes, levels: Sequence[str]) -> Topology | None:
    """Where the policy has none, Kueue's annotations are Kueue's business."""
    return None if own.is_for_kueue and not levels else own.topology


def protect(made: Pod, found: Consumer, table: Table) -> None:
    if not (made.non_preemptible or found.traits.terms) and table.protects(found.labels):
        made.non_preemptible = "spec.notReclaimable of the SharePolicy selects it"


def harmless(made: Pod) -> Pod:
    """An observed tenant's pod, which the queue only counts."""
    return replace(made, non_preemptible="its tenant is only observed", min_count=1, membership=None)


def in_queue(made: Pod, found: Consumer, state: State) -> Pod:
    term = pre_existing.term_of(state, made.namespace)
    if not made.non_preemptible and (term is None or term.predates(found)) and not made.gated:
        made.non_preemptible, made.pre_existing = pre_existing.WHY, True
    elif (
        not (made.non_preemptible or made.gated)
        and found.claimed
        and any((found.claimed.to_allow or {}).values())
    ):
        made.non_preemptible, made.pre_existing = "it was released before its claims were counted", True
    # A budget's status counts only pods that exist, so it says nothing of an expected one.
    if not (made.non_preemptible or made.expected) and (budgets := state.budgets.get(made.namespace)):
        made.non_preemptible = disruption.protection(budgets, found.labels, made.min_count)
        made.by_budget = bool(made.non_preemptible)
    if spent := state.spending.usage.spent.get(made.namespace):
        made.replaces = state.replacements.began(made.namespace, found) <= max(each.since for each in spent)
    if granted := state.surges.get(made.namespace):
        made.surge = _surge(found, granted)
    made.is_idle = made.uid in state.idleness.pods
    time_limits.set_on(made, found, state)
    if made.gated and found.claimed:
        made.remark, why = found.claimed.remark, _claim_obstacle(made, found.claimed)
        made.obstacle = made.obstacle or (Reason("ClaimNotReady", why) if why else None)
    return made


def _claim_obstacle(made: Pod, found: Claimed) -> str:
    if found.follows and made.min_count == 1:
        return f"it shares a claim with pod {found.follows}, which goes first"
    if found.lent and made.non_preemptible:
        return f"it is not reclaimable, and would keep the claim {found.lent} of a pod that is"
    return found.obstacle


def _surge(found: Consumer, granted: Surges) -> Surge:
    if (job := found.job) not in granted.surges and job not in granted.drained:
        return NO_SURGE
    parts = granted.surges.get(job, {}), granted.back_to, granted.protected
    return Surge(*(tuple(sorted(each.items())) for each in parts))


def _charges(covering: list[CoveringLimit], requests: Amounts, limits: Amounts) -> Charges:
    charges = ((each.label, terms.charge(each.bounds, requests, limits)) for each in covering)
    return tuple((label, tuple(charged.items())) for label, charged in charges if charged)


def _with_charges(made: Pod, flavor: Flavor, covering: list[CoveringLimit], limits: Amounts) -> Flavor:
    requests = made.given(flavor).requests
    limits = resources.without_models(limits) | resources.only_models(requests)
    return flavor._replace(charges=_charges(covering, requests, limits))


def _of_users(users: Users | None) -> UsersRules | None:
    if users is None:
        return None
    limit = resources.parse(users.limit)
    overrides = {
        stamps.user(each.name): UserRules(each.weight, limit | resources.parse(each.limit))
        for each in users.overrides
    }
    return UsersRules(UserRules(1, limit), overrides)


def _of_fleet(tenant: TenantShare) -> FleetRules | None:
    if (terms := tenant.allocator.spec.fleet) is None or not tenant.queued:
        return None
    sliced, limit, guarantee, firm = map(
        resources.parse, (terms.slice, terms.limit, terms.guarantee, terms.firm)
    )
    for bounds in tenant.caps.values():
        resources.tighten(limit, bounds)
    return FleetRules(sliced, limit, guarantee, firm, terms.served, terms.recalled, terms.keeps_one)


def _named_models(spec: AllocatorSpec) -> dict[str, int]:
    named = resources.parse(spec.guarantee)
    resources.raise_to(named, _total(demands.of(spec.request)) or {})
    return resources.only_models(named)


def _total(demand: Total | Units | None) -> Amounts | None:
    if isinstance(demand, Units):
        return {name: amount * demand.count for name, amount in resources.with_totals(demand.unit).items()}
    return resources.with_totals(demand.amounts) if demand else None
