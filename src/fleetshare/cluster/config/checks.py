"""Find the settings of allocators, groups and the policy that cannot be in force."""

from collections import Counter

from fleetshare.api.fields import ResourceMap
from fleetshare.api.fleet import FleetAllocatorSpec
from fleetshare.api.sharing import AllocatorSpec, GroupSpec, Request
from fleetshare.cluster import problems
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.config.pool import Pool
from fleetshare.cluster.config.snapshot import Allocator, Snapshot, is_of_fleet, is_queue, is_tenant
from fleetshare.cluster.limits.terms import Terms
from fleetshare.cluster.models import declared
from fleetshare.cluster.models.catalog import Facts
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import quota_keys, quotas
from fleetshare.engine import quantity, resources
from fleetshare.engine.claims import Share, Units
from fleetshare.engine.resources import Amounts, listed
from fleetshare.kube.kinds import Key

Sharing = AllocatorSpec | GroupSpec | FleetAllocatorSpec


def resource_maps(spec: Sharing) -> dict[str, ResourceMap]:
    request = spec.request if isinstance(spec, AllocatorSpec) and spec.request else Request()
    maps = {
        "spec.request.resources": request.resources,
        "spec.request.unit": request.unit,
        "spec.guarantee": spec.guarantee,
        "spec.limit": spec.limit,
        "spec.keep": None if isinstance(spec, GroupSpec) else spec.keep,
    }
    if not isinstance(spec, GroupSpec) and spec.users:
        maps["spec.users.limit"] = spec.users.limit
        maps |= {
            f"spec.users.overrides[{i}].limit": each.limit for i, each in enumerate(spec.users.overrides)
        }
    return {path: found for path, found in maps.items() if found}


def with_budget(spec: Sharing) -> dict[str, ResourceMap]:
    """And the GPUs that its budget names. Those need not be whole."""
    hours = (
        {key: n for key, n in spec.budget.gpu_hours.items() if resources.is_gpu(key)} if spec.budget else {}
    )
    return resource_maps(spec) | ({"spec.budget.gpuHours": hours} if hours else {})


def of_unit(demand: Units, limit: Amounts, available: Amounts) -> Problem | None:
    if not any(demand.unit.values()):
        return Problem("UnitCannotFit", "spec.request.unit is empty; say what one unit needs.")
    room = dict(available)
    resources.tighten(room, {name: bound for name, bound in limit.items() if name in room})
    if lower := {
        name: room[name]
        for name, size in resources.with_totals(demand.unit).items()
        if room.get(name, size) < size
    }:
        message = f"One spec.request.unit is more than there is, or than a limit allows ({listed(lower)})"
        return Problem("UnitCannotFit", f"{message}; make it smaller, or add room.")
    return None


def of_fractions(maps: dict[str, ResourceMap]) -> list[Problem]:
    return [
        Problem("FractionalDevice", f"{path} has {name} {value}, but devices come whole; use a whole number.")
        for path, amounts in maps.items()
        for name, value in amounts.items()
        if quota_keys.is_extended(resources.plain(name)) and quantity.parse(value) % quantity.MILLI
    ]


def idle_allocators(snapshot: Snapshot) -> dict[Key, Problem]:
    idle = {}
    for namespace, (first, *later) in snapshot.allocators.items():
        for allocator in later:
            idle[namespace, allocator.meta.name] = Problem(
                "DuplicateAllocator",
                f"Namespace {namespace} already has QuotaAllocator {first.meta.name}, "
                "and only one can count; delete one of them.",
            )
        if not is_tenant(first):
            idle[namespace, first.meta.name] = problems.protected(namespace)
    return idle


def of_policy(snapshot: Snapshot, pool: Pool) -> list[Problem]:
    if (policy := snapshot.policy) is None:
        return pool.emptiness()
    spec = policy.spec
    found = [problems.invalid(policy.faults, "the default policy applies")] if policy.faults else []
    if short := {name: pool.amounts.get(name, 0) for name in pool.unavailable}:
        message = (
            f"Pods have waited {spec.scale_up_timeout} for nodes with {', '.join(sorted(short))}, and none "
            f"has come. So the pool has what the nodes have ({listed(short)}) in place of spec.capacity, "
            f"until one comes, or for {spec.scale_up_retry}. See the autoscaler's Events on the Pending pods."
        )
        found.append(Problem("NodesNotComing", message))
    for key, product in snapshot.models.strays:
        message = (
            f"Some nodes have the product {product}, and the nodeSelector of {key} leaves them out, so they "
            f"count as {resources.plain(key)}@other. Correct that, or name a model of their own."
        )
        found.append(Problem("AmbiguousModel", message))
    named = {"spec.resources": spec.resources, "spec.capacity": tuple(spec.capacity)}
    return found + declared.read(spec)[1] + pool.emptiness() + pool.problems(named)


def of_limit(hard: Terms, models: Facts) -> list[Problem]:
    return [
        problems.no_such_model("spec.hard", key, models.worth)
        for key in hard.models
        if key not in models.worth
    ]


def of_group(group: Custom[GroupSpec], share: Share, pool: Pool) -> list[Problem]:
    if group.faults:
        return [problems.invalid(group.faults, "it has the default settings")]
    return pool.problems(with_budget(group.spec)) + of_amounts(group.spec, share, {})


def of_tenant(allocator: Allocator, roles: quotas.Roles, pool: Pool) -> list[Problem]:
    if allocator.faults:
        return [problems.invalid(allocator.faults, "its ResourceQuota stays as it is")]
    found = (
        _quota_problems(allocator, roles, pool)
        + pool.emptiness(for_quota=not is_queue(allocator))
        # The fleet's limit may well name what only other clusters have or share. It holds all the same.
        + pool.problems({} if is_of_fleet(allocator) else with_budget(allocator.spec))
    )
    spec = allocator.spec
    if is_queue(allocator):
        found += _refusing_quotas(roles, pool)
    of_queues = {
        "jobOrder": spec.job_order != "DRF",
        "minRuntime": spec.min_runtime is not None,
        "maxRuntime": spec.max_runtime is not None,
        "keep": spec.keep,
        "users.limit": spec.users and spec.users.limit,
        "users.overrides": spec.users and spec.users.overrides,
    }
    for name, is_set in of_queues.items():
        if is_set and not is_queue(allocator):
            cure = "remove it, or set spec.enforcement to Queue"
            found.append(Problem("NotSupported", f"spec.{name} has no effect on a Quota tenant; {cure}."))
    if spec.fleet is not None and not is_of_fleet(allocator):
        found.append(Problem("NotSupported", "spec.fleet has an effect only in a Queue; remove it."))
    return found


def _refusing_quotas(roles: quotas.Roles, pool: Pool) -> list[Problem]:
    found = []
    for quota in roles.foreign:
        if keys := [key for key in quota.pod_keys if quota_keys.resource_of(key) in pool.amounts]:
            message = (
                f"ResourceQuota {quota.name} bounds {', '.join(keys)}, and Kubernetes charges waiting pods"
            )
            cure = "move those keys to an AllocatorQuota" + " with the same scopes" * quota.scoped
            cure += f", or annotate it {quotas.ADOPT}=true" * roles.would_adopt(quota)
            found.append(Problem("QuotaRefusesWaitingPods", f"{message} to it, so it refuses them; {cure}."))
    return found


def _quota_problems(allocator: Allocator, roles: quotas.Roles, pool: Pool) -> list[Problem]:
    found = []
    needs_one = not is_queue(allocator) or any(map(resources.is_storage, pool.amounts))
    for quota in roles.foreign:
        it = f"ResourceQuota {quota.name}"
        if needs_one and roles.carrier is None and quota.name == quotas.name_for(allocator.meta.name):
            keep = f"annotate it {quotas.ADOPT}=true" if roles.would_adopt(quota) else "give it another name"
            cure = f"{keep}, or delete it. Until then the share is not enforced"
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


def of_amounts(spec: Sharing, share: Share, caps: dict[str, dict[str, int]]) -> list[Problem]:
    guarantee, found = resources.parse(spec.guarantee), of_fractions(resource_maps(spec))
    for source, bounds in {"spec.limit": resources.parse(spec.limit), **caps}.items() if guarantee else ():
        if lower := {
            r: bounds[r]
            for r, amount in resources.with_totals(guarantee).items()
            if bounds.get(r, amount) < amount
        }:
            message = (
                f"spec.guarantee is more than {source} allows ({listed(lower)}), and the lower figure holds"
            )
            found.append(Problem("GuaranteeAboveLimit", f"{message}; lower the one or raise the other."))
    is_own = isinstance(spec, FleetAllocatorSpec) or (isinstance(spec, AllocatorSpec) and not spec.fleet)
    keep, most = resources.parse(resource_maps(spec).get("spec.keep", {})), resources.with_totals(guarantee)
    if is_own and (
        lower := {r: most.get(r, 0) for r, n in resources.with_totals(keep).items() if n > most.get(r, 0)}
    ):
        message = f"spec.keep is more than spec.guarantee ({listed(lower)}), and the lower figure holds"
        found.append(Problem("KeepAboveGuarantee", f"{message}; lower the one or raise the other."))
    overrides = spec.users.overrides if not isinstance(spec, GroupSpec) and spec.users else ()
    if twice := [name for name, times in Counter(each.name for each in overrides).items() if times > 1]:
        message = f"spec.users.overrides names {twice[0][:256]} more than once, and the last holds"
        found.append(Problem("DuplicateUser", f"{message}; remove the others."))
    if others := [key for key in spec.budget.gpu_hours if not resources.is_gpu(key)] if spec.budget else ():
        message = f"spec.budget.gpuHours names {others[0][:300]}, which is no GPU"
        found.append(
            Problem("UnknownResource", f"{message}; write it like nvidia.com/gpu or nvidia.com/gpu@h100.")
        )
    if share.shrunk:
        found.append(
            Problem(
                "GuaranteesExceedPool",
                "The guarantees add up to more than the pool, or than a group's limit, so all are cut in "
                f"proportion: this one to {listed(share.shrunk)}. Lower some guarantees, or add capacity.",
            )
        )
    return found
