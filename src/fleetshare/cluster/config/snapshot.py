"""What shares are worked out from, and what part an allocator has in that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fleetshare.api.limits import LimitSpec
from fleetshare.api.reservation import ReservationSpec
from fleetshare.api.sharing import AllocatorSpec, GroupSpec, PolicySpec
from fleetshare.cluster import PROTECTED_NAMESPACES
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.cache.store import Supply
from fleetshare.cluster.members.selection import Troubles
from fleetshare.cluster.models.catalog import Facts
from fleetshare.cluster.quota import quotas
from fleetshare.engine.resources import Amounts

Allocator = Custom[AllocatorSpec]


class LimitInForce(NamedTuple):
    kind: str
    subject: Custom[LimitSpec]
    held: Amounts
    """What the pods that it covers request."""


@dataclass(frozen=True)
class Snapshot:
    """All that shares depend on. Nothing in it changes, so another thread can read it."""

    supply: Supply
    policy: Custom[PolicySpec] | None
    groups: Mapping[str, Custom[GroupSpec]]
    allocators: Mapping[str, list[Allocator]]
    """By namespace, the one that counts first."""
    quotas: Mapping[str, list[quotas.Quota]]
    used: Mapping[str, Amounts]
    limits: Mapping[str, list[LimitInForce]]
    models: Facts
    unavailable: frozenset[str]
    members: Troubles
    reservations: Mapping[str, Custom[ReservationSpec]]
    claimable: frozenset[str]
    """The resources that pods can get past a ResourceQuota, by ResourceClaims."""

    @property
    def policy_spec(self) -> PolicySpec:
        return self.policy.spec if self.policy else PolicySpec()


def is_tenant(allocator: Allocator) -> bool:
    """Whether the first allocator of a namespace takes part in the division."""
    return allocator.meta.namespace not in PROTECTED_NAMESPACES


def is_queue(allocator: Allocator) -> bool:
    """Also if only on paper."""
    return allocator.spec.enforcement != "Quota" and is_tenant(allocator)


def is_of_fleet(allocator: Allocator) -> bool:
    return allocator.spec.fleet is not None and allocator.spec.enforcement == "Queue" and is_tenant(allocator)
