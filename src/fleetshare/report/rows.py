"""What `plan` and `status` find. With `-o json` this is printed as it is."""

from typing import Any

import msgspec

from fleetshare.report.output import printable


class Row(msgspec.Struct, kw_only=True):
    """A tenant, or with no namespace a group. Amounts are exact Kubernetes quantities."""

    namespace: str | msgspec.UnsetType = msgspec.UNSET
    name: str
    group: str
    """The group that it is a member of."""
    weight: int
    share: dict[str, str]
    assured: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    """Of a Queue tenant, whose `share` moves with demand: the figure that does not."""
    before: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    """In a preview: its share without the change."""
    used: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    waiting: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    borrowed: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    """As much of `used` as it would not have if everyone wanted everything."""
    budget: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    """Its `gpuHours`, and its figures as the status has them."""
    units: int | msgspec.UnsetType = msgspec.UNSET
    ready: bool
    reason: str
    message: str

    @property
    def label(self) -> str:
        return printable(f"{self.namespace}/{self.name}" if self.namespace else f"group {self.name}")


class LimitRow(msgspec.Struct, kw_only=True):
    """A GPUQuota, AllocatorQuota or JobQuota."""

    kind: str
    namespace: str
    name: str
    hard: dict[str, str]
    share: dict[str, str]
    """By resource: a job's part of its tenant's share."""
    reserved: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    """Held, beside `used`, for admitted writes that have yet to appear."""
    used: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    ready: bool
    reason: str
    message: str

    @property
    def label(self) -> str:
        return printable(f"{self.kind} {self.namespace}/{self.name}")


class ReservationRow(msgspec.Struct, kw_only=True):
    name: str
    tenant: str
    resources: dict[str, str]
    start: str
    duration: str
    reserved: dict[str, str]
    nodes: list[str]
    ready: bool
    reason: str
    message: str

    @property
    def label(self) -> str:
        return printable(f"CapacityReservation {self.name}")


class ClusterRow(msgspec.Struct, kw_only=True):
    name: str
    pool: dict[str, str]
    """The fleet's part of it."""
    idle: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    stranded: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    since: str | msgspec.UnsetType = msgspec.UNSET
    """When it stopped being ready."""
    ready: bool
    reason: str
    message: str

    @property
    def label(self) -> str:
        return printable(f"cluster {self.name}")


class FleetRow(Row, kw_only=True):
    guarantee: dict[str, str]
    limit: dict[str, str]
    clusters: list[dict[str, Any]]
    """As in a FleetAllocator's status."""

    @property
    def label(self) -> str:
        return printable(self.name if self.name == self.namespace else f"{self.name} ({self.namespace})")


class Fleet(msgspec.Struct):
    clusters: list[ClusterRow]
    tenants: list[FleetRow]
    groups: list[Row]


class Report(msgspec.Struct):
    pool: dict[str, str]
    tenants: list[Row]
    groups: list[Row]
    warnings: list[str]
    limits: list[LimitRow] = []
    reservations: list[ReservationRow] | msgspec.UnsetType = msgspec.UNSET
    fleet: Fleet | msgspec.UnsetType = msgspec.UNSET
