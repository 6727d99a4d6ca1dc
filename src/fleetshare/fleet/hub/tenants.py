"""From FleetAllocators and QuotaGroups to the engine's claims, and to what is wrong with each object."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from fleetshare.api.fields import ResourceMap
from fleetshare.api.fleet import NAMESPACE_PATTERN, FleetAllocatorSpec
from fleetshare.api.sharing import GroupSpec
from fleetshare.api.validation import suggest
from fleetshare.cluster import PROTECTED_NAMESPACES, problems
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.config import checks
from fleetshare.cluster.config.hierarchy import Hierarchy
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import quota_keys
from fleetshare.engine import resources, selectors, shares
from fleetshare.engine.claims import Group, Share, Tenant, Total
from fleetshare.engine.resources import Amounts

FleetAllocator = Custom[FleetAllocatorSpec]


@dataclass(slots=True)
class FleetTenant:
    name: str
    """Of its FleetAllocator."""
    claim: Tenant
    groups: tuple[str, ...]
    selector: tuple[selectors.Requirement, ...]
    limit: dict[str, int]
    """The tightest of its own and its groups'."""
    settings: dict[str, str]
    guarantee: Amounts = field(default_factory=dict)
    """As much as fits in the fleet."""
    keep: Amounts = field(default_factory=dict)


def is_unreadable(subject: Custom[Any]) -> bool:
    """The hub gives a faulty object its last valid spec, if it has seen one."""
    return bool(subject.faults) and subject.spec == type(subject.spec)()


def _invalid(subject: Custom[Any], otherwise: str) -> list[Problem]:
    meanwhile = otherwise if is_unreadable(subject) else "its last valid spec holds"
    return [problems.invalid(subject.faults, meanwhile)] if subject.faults else []


class Tenants:
    def __init__(
        self,
        allocators: Iterable[FleetAllocator],
        groups: Mapping[str, Custom[GroupSpec]],
        pool: Amounts,
        worth: Amounts,
    ) -> None:
        self.of: dict[str, FleetTenant] = {}
        """By namespace."""
        self.problems: dict[str, list[Problem]] = {}
        """By the name of every FleetAllocator."""
        self.group_problems: dict[str, list[Problem]] = {}
        self._groups, self._pool = groups, pool
        active = self._choose(allocators)
        self._hierarchy = Hierarchy(
            {name: group.spec.parent for name, group in groups.items()},
            (each.spec.group for each in active.values()),
        )
        self._members: dict[str, list[Tenant]] = defaultdict(list)
        for namespace, allocator in active.items():
            self._add(namespace, allocator)
        self.claims = self._claims_in("")
        self._check(active, worth)

    def _choose(self, allocators: Iterable[FleetAllocator]) -> dict[str, FleetAllocator]:
        """Those that have an effect, by namespace."""
        active: dict[str, FleetAllocator] = {}
        for each in sorted(allocators, key=lambda each: (each.meta.creation_timestamp or "", each.meta.name)):
            name, namespace = each.meta.name, each.spec.namespace or each.meta.name
            found = self.problems[name] = _invalid(each, "its slices stay as they are")
            if is_unreadable(each):
                continue
            if not re.fullmatch(NAMESPACE_PATTERN, namespace):
                message = f"Its name cannot be that of a namespace; set spec.namespace. Until then {name}"
                found.append(Problem("InvalidSpec", f"{message} has no effect."))
            elif namespace in PROTECTED_NAMESPACES:
                found.append(problems.protected(namespace))
            elif (first := active.setdefault(namespace, each)) is not each:
                message = f"Namespace {namespace} already has FleetAllocator {first.meta.name}"
                found.append(Problem("DuplicateAllocator", f"{message}, and only one can count; delete one."))
        return active

    def _add(self, namespace: str, allocator: FleetAllocator) -> None:
        spec, chosen = allocator.spec, allocator.spec.cluster_selector
        claim = Tenant(namespace, spec.weight, Total({}), _of_pods(spec.guarantee), _of_pods(spec.limit))
        self._members[spec.group].append(claim)
        limit, above = dict(claim.limit), self._hierarchy.line(spec.group)
        for name in self._groups.keys() & above:
            resources.tighten(limit, _of_pods(self._groups[name].spec.limit))
        own = {"jobOrder": spec.job_order, "minRuntime": spec.min_runtime, "whenDown": spec.when_down}
        own |= {"suspendJobs": "true" * spec.suspend_jobs, "maxRuntime": spec.max_runtime}
        own |= {"users": msgspec.json.encode(spec.users).decode()} if spec.users else {}
        settings = {name: value for name, value in own.items() if value and value != "DRF"}
        selector = chosen.requirements if chosen else ()
        self.of[namespace] = FleetTenant(allocator.meta.name, claim, above, selector, limit, settings)

    def _claims_in(self, parent: str) -> tuple[Tenant | Group, ...]:
        groups = []
        for name in self._hierarchy.children[parent]:
            spec = self._groups[name].spec if name in self._groups else GroupSpec()
            groups.append(
                Group(
                    name, self._claims_in(name), spec.weight, _of_pods(spec.guarantee), _of_pods(spec.limit)
                )
            )
        return (*self._members[parent], *groups)

    def _check(self, active: Mapping[str, FleetAllocator], worth: Amounts) -> None:
        is_needed = any(each.spec.guarantee for each in active.values()) or any(
            each.spec.guarantee for each in self._groups.values()
        )
        division, whole = shares.divide(self._pool, self.claims if is_needed else (), worth), Share({})
        for namespace, tenant in self.of.items():
            spec, share = active[namespace].spec, division.tenants.get(namespace, whole)
            tenant.guarantee = {r: min(n, share.shrunk.get(r, n)) for r, n in tenant.claim.guarantee.items()}
            most = resources.with_totals(tenant.guarantee)
            tenant.keep = {r: min(n, most[r]) for r, n in _of_pods(spec.keep).items() if r in most}
            self.problems[tenant.name] += self._of_amounts(spec, share) + self._hierarchy.problems(spec.group)
        for name, group in self._groups.items():
            found = _invalid(group, "it has the default settings")
            found += self._of_amounts(group.spec, division.groups.get(name, whole))
            self.group_problems[name] = found + self._hierarchy.problems(name)

    def _of_amounts(self, spec: FleetAllocatorSpec | GroupSpec, share: Share) -> list[Problem]:
        named = {key: path for path, keys in checks.with_budget(spec).items() for key in keys}
        found = (self._of_key(path, key) for key, path in named.items())
        return [*filter(None, found), *checks.of_amounts(spec, share, {})]

    def _of_key(self, path: str, key: str) -> Problem | None:
        names, plain = f"{path} names {key[:300]}", resources.plain(key)
        if not quota_keys.key_for(plain):
            known = sorted({"cpu", "memory", "nvidia.com/gpu", *self._pool})
            cure = suggest(plain.removeprefix("requests.").removeprefix("limits."), known)
            return Problem("UnknownResource", f"{names}, which is not a resource that can be shared; {cure}")
        if resources.is_storage(plain):
            cure = "remove it, and bound it in each cluster by an AllocatorQuota"
            return Problem("NotSupported", f"{names}, and storage is not shared across a fleet; {cure}.")
        if key in self._pool or not self._pool:
            return None
        if resources.is_model(key):
            return problems.no_such_model(path, key, self._pool)
        cure = "check the spelling, or add a node that has it"
        return Problem("ResourceUnavailable", f"{names}, which no cluster of the fleet shares; {cure}.")


def _of_pods(quantities: ResourceMap) -> dict[str, int]:
    return {
        key: amount
        for key, amount in resources.parse(quantities).items()
        if quota_keys.key_for(plain := resources.plain(key)) and not resources.is_storage(plain)
    }
