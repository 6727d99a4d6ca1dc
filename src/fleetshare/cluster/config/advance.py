"""From a CapacityReservation to the engine's terms, and from what that keeps for it to its condition."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetshare.api.reservation import ReservationSpec
from fleetshare.api.validation import suggest
from fleetshare.cluster import problems
from fleetshare.cluster.cache import stamps
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.config import checks
from fleetshare.cluster.config.pool import Pool
from fleetshare.cluster.config.snapshot import Snapshot, is_tenant
from fleetshare.cluster.problems import Problem
from fleetshare.engine import resources, selectors
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import ALL_TAINTS, CapacityReservation, Constraints
from fleetshare.engine.scheduler.view import Planned
from fleetshare.engine.words import amounts, listing, moment
from fleetshare.kube.kinds import seconds

_LATEST = seconds("9000-01-01T00:00:00Z")
_CAUSES = {
    "nodes": ("the nodes that it selects have too few, beside earlier reservations", "add nodes"),
    "guarantees": (
        "guarantees, Quota tenants' shares and earlier reservations come first",
        "lower some guarantees",
    ),
    "limit": ("its tenant, or a group above, has a limit", "raise that limit"),
    "staying": ("some jobs cannot be evicted, and may still run then", "have those jobs ended"),
}


class Reading(NamedTuple):
    subject: Custom[ReservationSpec]
    terms: CapacityReservation | None
    """None if it has no effect."""
    problems: list[Problem]


class Standing(NamedTuple):
    problems: list[Problem]
    message: str = ""
    """For when it has none."""
    reserved: Amounts = {}
    nodes: list[str] = []


def read(snapshot: Snapshot, pool: Pool) -> dict[str, Reading]:
    """By name, the oldest first."""
    found = {}
    for each in sorted(
        snapshot.reservations.values(), key=lambda x: (x.meta.creation_timestamp or "~", x.meta.name)
    ):
        faults = each.faults or tuple(_faults(each.spec))
        own = (
            [problems.invalid(faults, "it reserves nothing")]
            if faults
            else _problems(each.spec, snapshot, pool)
        )
        found[each.meta.name] = Reading(each, None if own else _terms(each), own)
    return found


def standing(reading: Reading, planned: Planned | None, now: float) -> Standing | None:
    """None while the scheduler has yet to take it in."""
    if (terms := reading.terms) is None:
        return Standing(reading.problems)
    if terms.end <= now:
        return Standing([Problem("Ended", f"It ended at {moment(terms.end)}, and can be deleted.")])
    if planned is None or planned.spec._replace(nodes=terms.nodes) != terms:
        return None
    count, when = len(planned.nodes), f"from {moment(terms.start)} to {moment(terms.end)}"
    where = f"on {count} node{'s' * (count != 1)}" + f" ({planned.in_part} of them in part)" * bool(
        planned.in_part
    )
    message = f"It has {_all(planned.reserved)} {where}, {when}."
    if not planned.short:
        return Standing([], message, planned.reserved, planned.nodes)
    causes = "; ".join(
        _CAUSES[cause][0] + f" ({amounts(short)})" * (len(planned.short) > 1)
        for cause, short in planned.short.items()
    )
    lacking = {
        name: n - planned.reserved[name] for name, n in terms.amounts.items() if n > planned.reserved[name]
    }
    cures = ", ".join(_CAUSES[cause][1] for cause in planned.short)
    text = f"It lacks {_all(lacking)} of {_all(terms.amounts)}: {causes}. {message}"
    text += f" Ask for less, {cures}, or move it."
    return Standing([Problem("InsufficientCapacity", text)], "", planned.reserved, planned.nodes)


def _all(found: Amounts) -> str:
    return listing([amounts(found, [name]) for name in found])


def _faults(spec: ReservationSpec) -> Iterator[str]:
    if not any(resources.parse(spec.resources).values()):
        yield "spec.resources: it is empty; write it like {nvidia.com/gpu: 8}"
    if not (0 < seconds(spec.start) < _LATEST or spec.start.startswith("1970-01-01T00:00:00")):
        yield f"spec.start: {spec.start} is no time; write it like 2027-01-05T08:00:00Z"
    if not stamps.runtime(spec.duration):
        yield "spec.duration: it is zero; write it like 72h or 3d"


def _problems(spec: ReservationSpec, snapshot: Snapshot, pool: Pool) -> list[Problem]:
    maps = {"spec.resources": spec.resources}
    found = pool.problems(maps) + checks.of_fractions(maps)
    unshared = (r for r in spec.resources if r not in pool.amounts or resources.is_storage(r))
    if not found and (name := next(unshared, "")):
        cure = (
            "remove it, or name it in spec.resources of SharePolicy default"
            if not resources.is_storage(name)
            else "remove it"
        )
        found.append(
            Problem("ResourceNotShared", f"spec.resources names {name}, which no queue shares; {cure}.")
        )
    tenants = {name: own[0] for name, own in snapshot.allocators.items() if is_tenant(own[0])}
    if (tenant := tenants.get(spec.tenant)) is None:
        cure = suggest(spec.tenant, sorted(tenants)) if tenants else "add one"
        text = f"spec.tenant names {spec.tenant}, a namespace with no QuotaAllocator; {cure}"
        found.append(Problem("NoTenant", text + "." * (text[-1] != "?")))
    elif tenant.spec.enforcement != "Queue":
        cure = f"set spec.enforcement of the QuotaAllocator of {spec.tenant} to Queue"
        found.append(Problem("NotSupported", f"Only a queue can use a reservation; {cure}."))
    return found


def _terms(subject: Custom[ReservationSpec]) -> CapacityReservation:
    spec, start = subject.spec, seconds(subject.spec.start)
    return CapacityReservation(
        subject.meta.name,
        spec.tenant,
        {name: amount for name, amount in resources.parse(spec.resources).items() if amount},
        start,
        start + stamps.runtime(spec.duration),
        Constraints((selectors.of(spec.node_selector.items(), ()),), ALL_TAINTS),
        frozenset(subject.status.get("nodes", ())),
    )
