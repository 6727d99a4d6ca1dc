"""From a snapshot to every share, and to what is wrong with any object, for the controller and `plan`."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from fleetshare.api.sharing import AllocatorSpec, GroupSpec
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.config import advance, checks, demands, jobs
from fleetshare.cluster.config.hierarchy import Hierarchy
from fleetshare.cluster.config.jobs import JobShare
from fleetshare.cluster.config.pool import Pool
from fleetshare.cluster.config.snapshot import Allocator, Snapshot, is_of_fleet, is_queue, is_tenant
from fleetshare.cluster.limits.terms import Terms
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import quotas
from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Division, Group, Tenant, Total, Units
from fleetshare.engine.cycles import unlink
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import FLEET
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
    model_limits: Amounts = field(default_factory=dict)
    """What the webhook has to hold a Quota tenant to."""
    claimable: frozenset[str] = frozenset()
    """Of these it has to hold it to its share too."""
    own_gpus: Amounts | None = None
    """Those of `own`. None for one that cannot borrow."""

    @property
    def queued(self) -> bool:
        """If so, `share` is what it would have if every Queue tenant wanted everything."""
        return is_queue(self.allocator)

    @property
    def observed(self) -> bool:
        return self.allocator.spec.enforcement == "Observe"

    @property
    def own(self) -> Amounts:
        """What it can use without borrowing."""
        terms = self.allocator.spec.fleet
        return dict.fromkeys(self.share, 0) | resources.parse(terms.slice) if terms else self.share

    @property
    def caveat(self) -> str:
        if self.queued:
            unused = "Its demand is its pods, so spec.request has no effect until spec.enforcement is Quota."
            return unused if self.allocator.spec.request else ""
        spec = self.allocator.spec
        if caveat := demands.caveat(spec.request, self.share, self.units):
            return caveat
        unheld = "Other Quota tenants can still land on the models that it is guaranteed, up to their limits."
        return unheld if any(map(resources.is_model, spec.guarantee)) else ""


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
    elastic: frozenset[str]
    unbounded: frozenset[str]
    unavailable: frozenset[str]
    tenants: dict[str, TenantShare] = field(default_factory=dict)
    """By namespace."""
    groups: dict[str, GroupShare] = field(default_factory=dict)
    jobs: dict[Key, JobShare] = field(default_factory=dict)
    idle: dict[Key, Problem] = field(default_factory=dict)
    """The allocators that have no effect, and why."""
    reservations: dict[str, advance.Reading] = field(default_factory=dict)
    claims: tuple[Tenant | Group, ...] = ()
    """What was divided."""
    division: Division = field(default_factory=lambda: Division({}, {}))


def allocate(snapshot: Snapshot) -> Allocation:
    active = [found[0] for found in snapshot.allocators.values() if is_tenant(found[0])]
    specs: list[AllocatorSpec | GroupSpec] = [allocator.spec for allocator in active]
    specs += [group.spec for group in snapshot.groups.values()]
    pool = Pool(snapshot, {resource for spec in specs for resource in _named(spec)})
    parents = {name: group.spec.parent for name, group in snapshot.groups.items()}
    hierarchy = Hierarchy(parents, (allocator.spec.group for allocator in active))
    scaling = pool.elastic, pool.unbounded, pool.unavailable
    result = Allocation(snapshot, pool.amounts, checks.of_policy(snapshot, pool), *scaling)
    result.idle, result.reservations = checks.idle_allocators(snapshot), advance.read(snapshot, pool)

    members: dict[str, list[Tenant]] = defaultdict(list)
    for allocator in active:
        claim, result.tenants[allocator.meta.namespace] = _tenant(allocator, snapshot, pool, hierarchy)
        members[FLEET if is_of_fleet(allocator) else allocator.spec.group].append(claim)

    def claims_in(parent: str) -> tuple[Tenant | Group, ...]:
        groups = []
        for name in hierarchy.children[parent]:
            spec = snapshot.groups[name].spec if name in snapshot.groups else GroupSpec()
            bounds = resources.parse(spec.guarantee), resources.parse(spec.limit)
            groups.append(Group(name, claims_in(name), spec.weight, *bounds))
        return (*members[parent], *groups)

    result.claims = divided = claims_in("")
    unlink(claims_in)
    if of_fleet := members[FLEET]:
        fleet = Group(FLEET, tuple(of_fleet), snapshot.policy_spec.fleet_weight)
        result.claims = (*divided, fleet)
        # The parts of the fleet's limits keep moving, and Quota tenants' shares must not.
        divided = (*divided, replace(fleet, members=tuple(replace(each, limit={}) for each in of_fleet)))
    result.division = division = shares.divide(pool.amounts, divided, worth := snapshot.models.worth)

    for name, group in snapshot.groups.items():
        share = division.groups[name]
        found = checks.of_group(group, share, pool) + hierarchy.problems(name)
        found += snapshot.members.of_groups.get(name, ())
        result.groups[name] = GroupShare(group, found, share.amounts)
    for namespace, tenant in result.tenants.items():
        spec, share = tenant.allocator.spec, division.tenants[namespace]
        tenant.share, tenant.units = {**share.amounts, **pool.held_at_zero(_named(spec))}, share.units
        if not tenant.allocator.faults:
            tenant.problems += checks.of_amounts(spec, share, tenant.caps)
        if tenant.queued:
            tenant.own_gpus = resources.only_gpus(tenant.own)
        else:
            tenant.claimable = snapshot.claimable
            tenant.model_limits = _model_limits(tenant, snapshot) if pool.has_models else {}
        for name in result.groups.keys() & tenant.groups:
            result.groups[name].namespaces.append(namespace)
    for namespace, limits in snapshot.limits.items():
        owner = result.tenants.get(namespace)
        of_jobs = jobs.divide(
            owner.share if owner else None, limits, worth, queued=bool(owner and owner.queued)
        )
        result.jobs |= {(namespace, name): job for name, job in of_jobs.items()}
    return result


def _named(spec: AllocatorSpec | GroupSpec) -> set[str]:
    of_fleet = spec.fleet.guarantee if isinstance(spec, AllocatorSpec) and spec.fleet else {}
    return {resources.plain(key) for keys in (*checks.resource_maps(spec).values(), of_fleet) for key in keys}


def _model_limits(tenant: TenantShare, snapshot: Snapshot) -> dict[str, int]:
    """Its own limit on a model; but its share, where it has to divide a group's limit with others."""
    own = resources.parse(tenant.allocator.spec.limit)
    of_groups = {
        key for name in tenant.groups if name in snapshot.groups for key in snapshot.groups[name].spec.limit
    }
    return {
        key: share if key in of_groups else resources.shareable(key, own[key])
        for key, share in tenant.share.items()
        if resources.is_model(key) and (key in of_groups or key in own)
    }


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
        if not (terms.scopes or terms.labels or quotas.carries_models(hard_limit.meta)):
            caps[f"{kind} {hard_limit.meta.name}"] = demands.cap(terms, demand, pool.amounts)
    found = checks.of_tenant(allocator, roles, pool) + hierarchy.problems(spec.group)
    found += snapshot.members.of_namespaces.get(namespace, ())
    outcome = TenantShare(allocator, hierarchy.line(spec.group), found, caps)
    if allocator.faults:
        frozen = roles.carrier.share if roles.carrier else {}
        return Tenant(namespace, 0, Total({}), guarantee=frozen, limit=frozen), outcome

    limit = resources.parse(spec.limit)
    for bounds in caps.values():
        resources.tighten(limit, bounds)
    if isinstance(demand, Units):
        unknown = dict.fromkeys(filter(resources.is_model, demand.unit), 0)
        available = unknown | pool.held_at_zero(demand.unit) | pool.amounts
        if problem := checks.of_unit(demand, limit, available):
            found.append(problem)
            demand = Units(demand.unit, 0)
    held = {} if queued else demands.held(snapshot.used.get(namespace, {}))
    return Tenant(namespace, spec.weight, demand, resources.parse(spec.guarantee), limit, held), outcome
