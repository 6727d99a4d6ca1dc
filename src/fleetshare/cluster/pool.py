"""Which resources are shared, how much there is of each, and why a named one may be missing."""

from collections.abc import Iterable, Mapping

from fleetshare.api.sharing import PolicySpec
from fleetshare.api.validation import suggest
from fleetshare.cluster import quota_keys
from fleetshare.cluster.ledger import Supply
from fleetshare.cluster.nodes import CONTROL_PLANE_LABEL
from fleetshare.cluster.problems import Problem
from fleetshare.engine import resources


class Pool:
    def __init__(self, supply: Supply, policy: PolicySpec, named: Iterable[str]) -> None:
        """`named` is every resource in the spec of an allocator or group."""
        self._supply, self._policy = supply, policy
        self._known = {**supply.available, **resources.parse(policy.capacity)}
        self._by_default = {"cpu", "memory", *filter(resources.is_gpu, self._known), *policy.capacity, *named}
        self.amounts = {
            resource: resources.shareable(resource, self._known.get(resource, 0))
            for resource in sorted(policy.resources or self._by_default)
            if quota_keys.key_for(resource) and (resource in self._known or self._is_always_held(resource))
        }

    def _is_always_held(self, resource: str) -> bool:
        return resource in ("cpu", "memory") or (resource in self._policy.resources and _is_device(resource))

    def held_at_zero(self, named: Iterable[str]) -> dict[str, int]:
        """Of the resources that one tenant names, the devices that no node has. Its share of them is zero.

        Other tenants' quotas get no such key, so that one tenant's mistake costs them nothing.
        """
        return {
            resource: 0
            for resource in named
            if resource not in self.amounts and not self._policy.resources and _is_device(resource)
        }

    def problems(self, fields: Mapping[str, Iterable[str]]) -> list[Problem]:
        """Check the resources that an object names, given by field."""
        found: dict[str, Problem] = {}
        for field, names in fields.items():
            for resource in names:
                if resource not in found and (problem := self._problem(field, resource)):
                    found[resource] = problem
        return list(found.values())

    def emptiness(self) -> list[Problem]:
        if self._supply.nodes or all(resource in self._known for resource in self.amounts):
            return []
        return [
            Problem(
                "NoNodes",
                "No node is in the pool. Add one, correct spec.nodeSelector of SharePolicy default, or set "
                "its spec.capacity. Control-plane nodes count only if that selector names "
                f"{CONTROL_PLANE_LABEL}.",
            )
        ]

    def _problem(self, field: str, resource: str) -> Problem | None:
        names = f"{field} names {resource[:300]}"
        if "@" in resource:
            return Problem("NotSupported", f"{names}, but this version has no GPU models; drop the @ part.")
        if not quota_keys.key_for(resource):
            known = {"cpu", "memory", "storage", "nvidia.com/gpu", *self._supply.available}
            bare = resource.removeprefix("requests.").removeprefix("limits.")
            cure = suggest(bare, sorted(filter(quota_keys.key_for, known)))
            return Problem("UnknownResource", f"{names}, which is not a resource that can be shared; {cure}")
        if self._policy.resources and resource not in self._policy.resources:
            cure = "add it to spec.resources of SharePolicy default, or remove it here"
            return Problem("ResourceNotShared", f"{names}, which is not shared; {cure}.")
        if resource in self._known or (resource in ("cpu", "memory") and not self._supply.nodes):
            return None
        cure = "set it in spec.capacity of SharePolicy default"
        if resources.is_storage(resource):
            return Problem("ResourceUnavailable", f"{names}, which no node reports; {cure}.")
        cure = f"check the spelling, add a node that has it, or {cure}"
        return Problem("ResourceUnavailable", f"{names}, which no node in the pool has; {cure}.")


def _is_device(resource: str) -> bool:
    return "/" in resource and quota_keys.key_for(resource) is not None and not resources.is_storage(resource)
