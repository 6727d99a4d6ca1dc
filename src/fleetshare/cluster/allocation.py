"""From a snapshot to every share, and to what is wrong with any object, for the controller and `plan`."""

from collections import defaultdict
from dataclasses import dataclass, field

from fleetshare.api.sharing import AllocatorSpec, GroupSpec, PolicySpec
from fleetshare.cluster import checks, demands, jobs, quotas
from fleetshare.cluster.custom import Custom
from fleetshare.cluster.hierarchy import Hierarchy
from fleetshare.cluster.jobs import JobShare
from fleetshare.cluster.pool import Pool
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.state import Allocator, Snapshot, is_queue, is_tenant
from fleetshare.cluster.terms import Terms
from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Division, Group, Tenant, Total, Units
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
    def queued(self) -> bool:
        """If so, `share` is what it would have if every Queue tenant wanted everything."""
        return is_queue(self.allocator)

    @property
    def caveat(self) -> str:
        if self.queued:
            unused = "Its demand is its pods, so spec.request has no effect until spec.enforcement is Quota."
            return unused if self.allocator.spec.request else ""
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
    claims: tuple[Tenant | Group, ...] = ()
    """What was divided."""
    division: Division = field(default_factory=lambda: Division({}, {}))


def allocate(snapshot: Snapshot) -> Allocation:
    active = [found[0] for found in snapshot.allocators.values() if is_tenant(found[0])]
    specs: list[AllocatorSpec | GroupSpec] = [allocator.spec for allocator in active]
    specs += [group.spec for group in snapshot.groups.values()]
    policy = snapshot.policy.spec if snapshot.policy else PolicySpec()
    pool = Pool(snapshot.supply, policy, {resource for spec in specs for resource in _named(spec)})
    parents = {name: group.spec.parent for name, group in snapshot.groups.items()}
    hierarchy = Hierarchy(parents, (allocator.spec.group for allocator in active))
    result = Allocation(snapshot, pool.amounts, checks.of_policy(snapshot.policy, pool))
    result.idle = checks.idle_allocators(snapshot)

    members: dict[str, list[Tenant]] = defaultdict(list)
    for allocator in active:
        claim, result.tenants[allocator.meta.namespace] = _tenant(allocator, snapshot, pool, hierarchy)
        members[allocator.spec.group].append(claim)

    def claims_in(parent: str) -> tuple[Tenant | Group, ...]:
        groups = []
        for name in hierarchy.children[parent]:
            spec = snapshot.groups[name].spec if name in snapshot.groups else GroupSpec()
            bounds = resources.parse(spec.guarantee), resources.parse(spec.limit)
            groups.append(Group(name, claims_in(name), spec.weight, *bounds))
        return (*members[parent], *groups)

    result.claims = claims_in("")
    result.division = division = shares.divide(pool.amounts, result.claims)

    for name, group in snapshot.groups.items():
        share = division.groups[name]
        found = checks.of_group(group, share, pool) + hierarchy.problems(name)
        result.groups[name] = GroupShare(group, found, share.amounts)
    for namespace, tenant in result.tenants.items():
        spec, share = tenant.allocator.spec, division.tenants[namespace]
        tenant.share, tenant.units = {**share.amounts, **pool.held_at_zero(_named(spec))}, share.units
        if not tenant.allocator.faults:
            tenant.problems += checks.of_amounts(spec, share, tenant.caps)
        for name in result.groups.keys() & tenant.groups:
            result.groups[name].namespaces.append(namespace)
    for namespace, limits in snapshot.limits.items():
        owner = result.tenants.get(namespace)
        divided = jobs.divide(owner.share if owner else None, limits, queued=bool(owner and owner.queued))
        result.jobs |= {(namespace, name): job for name, job in divided.items()}
    return result


def _named(spec: AllocatorSpec | GroupSpec) -> set[str]:
    return {resource for names in checks.resource_maps(spec).values() for resource in names}


def _tenant(
    allocator: Allocator, snapshot: Snapshot, pool: Pool, hierarchy: Hierarchy
) -> tuple[Tenant, TenantShare]:
    """Its claim, and all of its outcome that does not depend on the division."""
    namespace, spec, queued = allocator.meta.namespace, allocator.spec, is_queue(allocator)
    demand = None if queued else demands.of(spec.request)
    roles = quotas.roles(snapshot.quotas.get(namespace, ()), allocator.meta.name)
    caps = {f"ResourceQuota {name}": bounds for name, bounds in roles.caps.items()}
    for kind, hard_limit, _ in snapshot.limits.get(namespace, ()):
        terms = Terms.of(hard_limit.spec)
        if not terms.scopes and not terms.labels:
            caps[f"{kind} {hard_limit.meta.name}"] = demands.cap(terms, demand, pool.amounts)
    found = checks.of_tenant(allocator, roles, pool) + hierarchy.problems(spec.group)
    outcome = TenantShare(allocator, hierarchy.line(spec.group), found, caps)
    if allocator.faults:
        frozen = roles.carrier.share if roles.carrier else {}
        return Tenant(namespace, 0, Total({}), guarantee=frozen, limit=frozen), outcome

    limit = resources.parse(spec.limit)
    for bounds in caps.values():
        resources.tighten(limit, bounds)
    if isinstance(demand, Units):
        available = pool.held_at_zero(demand.unit) | pool.amounts
        if problem := checks.of_unit(demand, limit, available):
            found.append(problem)
            demand = Units(demand.unit, 0)
    held = {} if queued else demands.held(snapshot.used.get(namespace, {}))
    return Tenant(namespace, spec.weight, demand, resources.parse(spec.guarantee), limit, held), outcome
