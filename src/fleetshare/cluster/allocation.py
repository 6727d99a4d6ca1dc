"""From a snapshot to every share, and to what is wrong with any object, for the controller and `plan`."""

from collections import defaultdict
from dataclasses import dataclass, field

from fleetshare.api.sharing import AllocatorSpec, GroupSpec, PolicySpec, Request
from fleetshare.cluster import problems, quota_keys, quotas
from fleetshare.cluster.custom import Custom
from fleetshare.cluster.hierarchy import Hierarchy
from fleetshare.cluster.pool import Pool
from fleetshare.cluster.problems import Problem, listed
from fleetshare.cluster.state import Allocator, Snapshot, is_tenant
from fleetshare.engine import quantity, resources, shares
from fleetshare.engine.claims import Group, Share, Tenant, Total, Units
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
    idle: dict[Key, Problem] = field(default_factory=dict)
    """The allocators that have no effect, and why."""


def allocate(snapshot: Snapshot) -> Allocation:
    active = [found[0] for found in snapshot.allocators.values() if is_tenant(found[0])]
    specs: list[AllocatorSpec | GroupSpec] = [allocator.spec for allocator in active]
    specs += [group.spec for group in snapshot.groups.values()]
    named = {resource for spec in specs for names in _named(spec).values() for resource in names}
    pool = Pool(snapshot.supply, snapshot.policy.spec if snapshot.policy else PolicySpec(), named)
    parents = {name: group.spec.parent for name, group in snapshot.groups.items()}
    hierarchy = Hierarchy(parents, (allocator.spec.group for allocator in active))
    result = Allocation(snapshot, pool.amounts, _policy_problems(snapshot.policy, pool), idle=_idle(snapshot))

    members: dict[str, list[Tenant]] = defaultdict(list)
    for allocator in active:
        namespace, group = allocator.meta.namespace, allocator.spec.group
        roles = quotas.roles(snapshot.quotas.get(namespace, ()), allocator.meta.name)
        caps = {f"ResourceQuota {name}": bounds for name, bounds in roles.caps.items()}
        found = _tenant_problems(allocator, roles, pool) + hierarchy.problems(group)
        result.tenants[namespace] = TenantShare(allocator, hierarchy.line(group), found, caps)
        members[group].append(_claim(allocator, roles, caps, snapshot.used.get(namespace, {})))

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
        found += hierarchy.problems(name) + pool.problems(_named(spec)) + _guarantee_problems(spec, share, {})
        result.groups[name] = GroupShare(group_object, found, share.amounts)
    for namespace, tenant in result.tenants.items():
        own, share = tenant.allocator.spec, division.tenants[namespace]
        absent = pool.held_at_zero(resource for names in _named(own).values() for resource in names)
        tenant.share = {**share.amounts, **absent}
        # The engine ignores what is not in the pool, but a unit is nothing without its devices.
        unit = resources.parse(own.request.unit or {}) if own.request else {}
        tenant.units = 0 if any(unit.get(resource) for resource in absent) else share.units
        if not tenant.allocator.faults:
            tenant.problems += _guarantee_problems(own, share, tenant.caps)
        for name in tenant.groups:
            if name in result.groups:
                result.groups[name].namespaces.append(namespace)
    return result


def _named(spec: AllocatorSpec | GroupSpec) -> dict[str, list[str]]:
    request = spec.request if isinstance(spec, AllocatorSpec) and spec.request else Request()
    maps = {
        "spec.request.resources": request.resources,
        "spec.request.unit": request.unit,
        "spec.guarantee": spec.guarantee,
        "spec.limit": spec.limit,
    }
    return {path: list(found) for path, found in maps.items() if found}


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
    demand: Total | Units | None = None
    if spec.request and spec.request.unit is not None:
        demand = Units(resources.parse(spec.request.unit), spec.request.count or 0)
    elif spec.request and spec.request.resources is not None:
        demand = Total(resources.parse(spec.request.resources))
    held = {resource: amount for resource, amount in used.items() if resources.is_gpu(resource)}
    return Tenant(namespace, spec.weight, demand, resources.parse(spec.guarantee), limit, held)


def _idle(snapshot: Snapshot) -> dict[Key, Problem]:
    idle = {}
    for namespace, (first, *later) in snapshot.allocators.items():
        for allocator in later:
            idle[namespace, allocator.meta.name] = Problem(
                "DuplicateAllocator",
                f"Namespace {namespace} already has QuotaAllocator {first.meta.name}, "
                "and only one can count; delete one of them.",
            )
        if first.spec.enforcement != "Quota":
            cure = "set it to Quota. Until then this allocator has no effect"
            message = f"This version does not support spec.enforcement {first.spec.enforcement}; {cure}."
            idle[namespace, first.meta.name] = Problem("NotSupported", message)
        elif not is_tenant(first):
            message = f"A quota in {namespace} could keep vital pods from starting; delete this allocator."
            idle[namespace, first.meta.name] = Problem("ProtectedNamespace", message)
    return idle


def _policy_problems(policy: Custom[PolicySpec] | None, pool: Pool) -> list[Problem]:
    if policy is None:
        return pool.emptiness()
    found = [problems.invalid(policy.faults, "the default policy applies")] if policy.faults else []
    if policy.spec.models:
        found.append(Problem("NotSupported", "This version has no GPU models; remove spec.models."))
    named = {"spec.resources": policy.spec.resources, "spec.capacity": tuple(policy.spec.capacity)}
    return found + pool.emptiness() + pool.problems(named)


def _tenant_problems(allocator: Allocator, roles: quotas.Roles, pool: Pool) -> list[Problem]:
    if allocator.faults:
        return [problems.invalid(allocator.faults, "its ResourceQuota stays as it is")]
    found = _quota_problems(allocator, roles, pool) + pool.emptiness() + pool.problems(_named(allocator.spec))
    if allocator.spec.job_order != "DRF":
        found.append(Problem("NotSupported", "spec.jobOrder has no effect on a Quota tenant; remove it."))
    return found


def _quota_problems(allocator: Allocator, roles: quotas.Roles, pool: Pool) -> list[Problem]:
    found = []
    for quota in roles.foreign:
        it = f"ResourceQuota {quota.name}"
        if roles.carrier is None and quota.name == quotas.name_for(allocator.meta.name):
            cure = f"annotate it {quotas.ADOPT}=true, or delete it. Until then the share is not enforced"
            found.append(Problem("QuotaNameTaken", f"{it} exists and is not ours; {cure}."))
        if quota.unreadable_mark:
            cure = "put its own values back, and remove that annotation"
            found.append(Problem("QuotaNotAdopted", f"{it} has an unreadable {quotas.MANAGED}; {cure}."))
        elif quota.adopt and quota.scoped:
            cure = f"remove its annotation {quotas.ADOPT}"
            found.append(
                Problem("QuotaNotAdopted", f"{it} has scopes, so it cannot carry the share; {cure}.")
            )
        elif quota.adoptable and roles.carrier:
            cure = f"delete one of them, or annotate {quota.name} {quotas.ADOPT}=false to keep it as a cap"
            found.append(
                Problem(
                    "QuotaNotAdopted", f"{it} caps the share, as {roles.carrier.name} carries it; {cure}."
                )
            )
    if roles.carrier:
        zeros = [
            key
            for key, value in roles.carrier.own_values.items()
            if quota_keys.resource_of(key) in {"cpu", "memory"} - pool.amounts.keys()
            and not quantity.parse(value)
        ]
        if zeros:
            message = f"ResourceQuota {roles.carrier.name} holds {', '.join(sorted(zeros))} at 0"
            found.append(Problem("ResourceNotShared", f"{message}, which is not shared; remove those keys."))
    return found


def _guarantee_problems(
    spec: AllocatorSpec | GroupSpec, share: Share, caps: dict[str, dict[str, int]]
) -> list[Problem]:
    guarantee, found = resources.parse(spec.guarantee), []
    for source, bounds in {"spec.limit": resources.parse(spec.limit), **caps}.items() if guarantee else ():
        if lower := {r: bounds[r] for r, amount in guarantee.items() if bounds.get(r, amount) < amount}:
            message = (
                f"spec.guarantee is more than {source} allows ({listed(lower)}), and the lower figure holds"
            )
            found.append(Problem("GuaranteeAboveLimit", f"{message}; lower the one or raise the other."))
    if share.shrunk:
        found.append(
            Problem(
                "GuaranteesExceedPool",
                "The guarantees add up to more than the pool, or than a group's limit, so all are cut in "
                f"proportion: this one to {listed(share.shrunk)}. Lower some guarantees, or add capacity.",
            )
        )
    return found
