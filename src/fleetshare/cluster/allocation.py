"""From a snapshot to every share, and to what is wrong with any object, for the controller and `plan`."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import cast

from fleetshare.api.limits import JOB_QUOTA, JobQuotaSpec
from fleetshare.api.sharing import AllocatorSpec, GroupSpec, PolicySpec
from fleetshare.cluster import checks, demands, jobs, problems, quotas
from fleetshare.cluster.custom import Custom
from fleetshare.cluster.hierarchy import Hierarchy
from fleetshare.cluster.jobs import JobShare
from fleetshare.cluster.pool import Pool
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.state import Allocator, Snapshot, is_tenant
from fleetshare.cluster.terms import Terms
from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Key


@dataclass(slots=True)
class TenantShare:
    allocator: Allocator
    groups: tuple[str, ...]
    """Those above it, from the top."""
    problems: list[Problem]
    caps: dict[str, dict[str, int]]
    """What else bounds it, by the name of the object that does."""
    share: Amounts = field(default_factory=dict)
    units: int = 0

    @property
    def caveat(self) -> str:
        return demands.caveat(self.allocator.spec.request, self.share, self.units)


@dataclass(slots=True)
class GroupShare:
    group: Custom[GroupSpec]
    problems: list[Problem]
    share: Amounts
    namespaces: list[str] = field(default_factory=list)
    """The tenants anywhere below it."""


@dataclass(slots=True)
class Allocation:
    snapshot: Snapshot
    pool: Amounts
    policy_problems: list[Problem]
    tenants: dict[str, TenantShare] = field(default_factory=dict)
    """By namespace."""
    groups: dict[str, GroupShare] = field(default_factory=dict)
    jobs: dict[Key, JobShare] = field(default_factory=dict)
    idle: dict[Key, Problem] = field(default_factory=dict)
    """The allocators that have no effect, and why."""


def allocate(snapshot: Snapshot) -> Allocation:
    active = [found[0] for found in snapshot.allocators.values() if is_tenant(found[0])]
    specs: list[AllocatorSpec | GroupSpec] = [allocator.spec for allocator in active]
    specs += [group.spec for group in snapshot.groups.values()]
    named = {
        resource for spec in specs for names in checks.resource_maps(spec).values() for resource in names
    }
    pool = Pool(snapshot.supply, snapshot.policy.spec if snapshot.policy else PolicySpec(), named)
    parents = {name: group.spec.parent for name, group in snapshot.groups.items()}
    hierarchy = Hierarchy(parents, (allocator.spec.group for allocator in active))
    result = Allocation(
        snapshot, pool.amounts, checks.of_policy(snapshot.policy, pool), idle=checks.idle_allocators(snapshot)
    )

    members: dict[str, list[Tenant]] = defaultdict(list)
    for allocator in active:
        namespace, group = allocator.meta.namespace, allocator.spec.group
        roles = quotas.roles(snapshot.quotas.get(namespace, ()), allocator.meta.name)
        caps = {f"ResourceQuota {name}": bounds for name, bounds in roles.caps.items()}
        demand = demands.of(allocator.spec.request)
        for kind, limit, _ in snapshot.limits.get(namespace, ()):
            terms = Terms.of(limit.spec)
            if not terms.scopes and not terms.labels:
                caps[f"{kind} {limit.meta.name}"] = demands.cap(terms, demand, pool.amounts)
        found = checks.of_tenant(allocator, roles, pool) + hierarchy.problems(group)
        result.tenants[namespace] = TenantShare(allocator, hierarchy.line(group), found, caps)
        claim = _claim(allocator, roles, caps, snapshot.used.get(namespace, {}))
        if isinstance(claim.demand, Units) and (
            problem := checks.of_unit(
                claim.demand, claim.limit, pool.held_at_zero(claim.demand.unit) | pool.amounts
            )
        ):
            found.append(problem)
            claim = replace(claim, demand=Units(claim.demand.unit, 0))
        members[group].append(claim)

    def claims_in(parent: str) -> tuple[Tenant | Group, ...]:
        groups = []
        for name in hierarchy.children[parent]:
            spec = snapshot.groups[name].spec if name in snapshot.groups else GroupSpec()
            bounds = resources.parse(spec.guarantee), resources.parse(spec.limit)
            groups.append(Group(name, claims_in(name), spec.weight, *bounds))
        return (*members[parent], *groups)

    division = shares.divide(pool.amounts, claims_in(""))

    for name, group_object in snapshot.groups.items():
        spec, share = group_object.spec, division.groups[name]
        found = (
            [problems.invalid(group_object.faults, "it has the default settings")]
            if group_object.faults
            else []
        )
        found += (
            hierarchy.problems(name)
            + pool.problems(checks.resource_maps(spec))
            + checks.of_amounts(spec, share, {})
        )
        result.groups[name] = GroupShare(group_object, found, share.amounts)
    for namespace, tenant in result.tenants.items():
        own, share = tenant.allocator.spec, division.tenants[namespace]
        absent = pool.held_at_zero(
            resource for names in checks.resource_maps(own).values() for resource in names
        )
        tenant.share = {**share.amounts, **absent}
        tenant.units = share.units
        if not tenant.allocator.faults:
            tenant.problems += checks.of_amounts(own, share, tenant.caps)
        for name in tenant.groups:
            if name in result.groups:
                result.groups[name].namespaces.append(namespace)
    for namespace, limits in snapshot.limits.items():
        share_of_tenant = result.tenants[namespace].share if namespace in result.tenants else None
        job_quotas = [
            (cast(Custom[JobQuotaSpec], limit), held)
            for kind, limit, held in limits
            if kind == JOB_QUOTA.kind
        ]
        result.jobs |= {
            (namespace, name): job for name, job in jobs.divide(share_of_tenant, job_quotas).items()
        }
    return result


def _claim(
    allocator: Allocator, roles: quotas.Roles, caps: dict[str, dict[str, int]], used: Amounts
) -> Tenant:
    namespace, spec = allocator.meta.namespace, allocator.spec
    if allocator.faults:
        frozen = roles.carrier.share if roles.carrier else {}
        return Tenant(namespace, 0, Total({}), guarantee=frozen, limit=frozen)
    limit = resources.parse(spec.limit)
    for bounds in caps.values():
        resources.tighten(limit, bounds)
    demand = demands.of(spec.request)
    return Tenant(namespace, spec.weight, demand, resources.parse(spec.guarantee), limit, demands.held(used))
