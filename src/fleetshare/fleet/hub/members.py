"""A cluster of the fleet, as one round of the hub sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetshare.api.fleet import Slice
from fleetshare.cluster.problems import Problem
from fleetshare.engine import resources
from fleetshare.engine.fleet.escrow import Part, Parts, Seat
from fleetshare.engine.fleet.keeping import Place
from fleetshare.engine.fleet.values import Cluster
from fleetshare.fleet import STALE_SECONDS
from fleetshare.fleet.hub.reports import Checked
from fleetshare.fleet.shares import Share

_KEEPS = "It keeps its slices and its part of every limit"


@dataclass(frozen=True, slots=True)
class Member:
    share: Share
    report: Checked
    """The last sound one. Empty if we have seen none."""
    fault: str = ""
    is_stale: bool = False
    refusal: str = ""
    """Why its slices cannot be written."""
    unsure: Mapping[str, Parts] | None = None
    """Set while a write may yet land on it: the most that it would then hold, by tenant."""
    slices: Mapping[str, Slice] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "slices", {each.namespace: each for each in self.share.spec.slices or ()})

    @property
    def name(self) -> str:
        return self.share.meta.namespace

    @property
    def problem(self) -> Problem | None:
        if self.share.report is None:
            cure = "start its agent, or see that agent's log"
            return Problem("NoReport", f"Cluster {self.name} has yet to report; {cure}.")
        if self.is_stale:
            return Problem(
                "ClusterStale",
                f"Cluster {self.name} is stale: its agent has not been heard for over {STALE_SECONDS} s. "
                f"{_KEEPS} until it is back. If its work has stopped for good, remove it from the fleet.",
            )
        if self.fault:
            return Problem(
                "InvalidReport",
                f"Cluster {self.name} is flagged, as its report cannot be true: {self.fault}. {_KEEPS} "
                "until a sound one comes. Check that its agent is of this version, and has its rights alone.",
            )
        if self.refusal:
            message = f"The slices of cluster {self.name} cannot be written: {self.refusal}"
            return Problem("WriteFailed", f"{message}. {_KEEPS}; remove what refuses that.")
        return None

    def as_cluster(self) -> Cluster:
        slices = {
            name: resources.parse(each.terms.slice) for name, each in self.slices.items() if each.terms.slice
        }
        report = self.report
        return Cluster(report.pool, report.work, report.worth, slices, silent=self.problem is not None)

    def place_of(self, tenant: str) -> Place:
        old, work = self.slices.get(tenant), self.report.work.get(tenant)
        return Place(work.used if work else {}, resources.parse(old.keep) if old else {}, self.report.pool)

    def seat(self, tenant: str, *, is_dropped: bool) -> Seat:
        old, reported = self.slices.get(tenant), self.report.tenants.get(tenant)
        parts, trouble = parts_of(old) if old else Parts(), reported.allocator if reported else None
        if self.unsure is not None:
            parts = at_least(parts, self.unsure.get(tenant, Parts()))
        is_known = self.unsure is None and trouble != "Behind"
        return Seat(
            parts, self.report.confirmed if is_known else -1, closed=is_dropped or trouble is not None
        )


def parts_of(each: Slice) -> Parts:
    pairs = (each.limit, each.held_limit), (each.terms.firm, each.held_firm)
    return Parts(
        *(
            Part(resources.parse(allowed), resources.parse({**allowed, **held}), each.lowered)
            if allowed
            else None
            for allowed, held in pairs
        )
    )


def at_least(parts: Parts, others: Parts) -> Parts:
    """`parts`, holding as much as `others` do."""
    found = []
    for part, other in zip(parts, others, strict=True):
        if other is not None:
            resources.raise_to(held := dict(other.held), part.held if part else {})
            part = (part or Part({}, {}))._replace(held=held)
        found.append(part)
    return Parts(*found)
