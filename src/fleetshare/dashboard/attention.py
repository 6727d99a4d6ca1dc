"""What needs attention, for the overview."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from fleetshare.cluster.ledger.budget_status import WARNING_PERCENT
from fleetshare.dashboard.board import Figures
from fleetshare.dashboard.tree import Branch
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.words import amounts, noun
from fleetshare.report.words import count, some

_STUCK = {
    "CannotFit": "can never run without a change",
    "Unschedulable": "found no node once released",
    "JobStuck": "could not start",
    "ReleaseFailed": "could not be released",
    "VolumeNotReady": "cannot start for want of a volume",
    "ClaimNotReady": "cannot start for want of a claim of devices",
}


class Item(msgspec.Struct):
    level: Literal["fault", "warning"]
    text: str
    link: dict[str, str]


def of(figures: Figures, tree: str) -> list[Item]:
    """Faults first."""
    found = [
        *_of_tenants(figures.trees[tree].rows),
        *(_of_fleet if tree == "fleet" else _of_cluster)(figures),
    ]
    return sorted(found, key=lambda each: each.level != "fault")


def _of_tenants(rows: Iterable[Branch]) -> Iterator[Item]:
    alike: dict[str, list[Branch]] = {}
    for row in rows:
        if row.problem:
            alike.setdefault(row.problem, []).append(row)
        for key, most in row.budget.hours.items() if row.budget else ():
            spent = row.budget.spent.get(key, 0) if row.budget else 0
            if (percent := int(100 * spent / most) if most else 100) >= WARNING_PERCENT:
                text = f"{row.name} has spent {percent}% of its {most:,.12g} {noun(key, MILLI)}-hours."
                yield Item("fault" if percent >= 100 else "warning", text, _link(row))
    for problem, own in alike.items():
        code, _, message = problem.partition(": ")
        link = _link(own[0]) if len(own) == 1 else {"view": "tenants", "q": code}
        names = some([each.name for each in own], 3)
        yield Item("warning" if code == "Pending" else "fault", f"{names}: {message}", link)


def _of_cluster(figures: Figures) -> Iterator[Item]:
    supply, report = figures.supply, figures.report
    for code, number in Counter(x.reason.code for x in figures.queue if x.reason.code in _STUCK).items():
        yield Item("fault", f"{count(number, 'job')} {_STUCK[code]}.", {"view": "queue", "q": code})
    for text in (each for each in report.warnings if each.startswith("SharePolicy ")):
        yield Item("fault", text, {})
    for each in (each for each in report.reservations or () if not each.ready and each.reason != "Ended"):
        yield Item("fault", f"{each.label}: {each.message}", {"view": "reservations"})
    for name, listing in figures.listings.items():
        link = {"view": "tenant", "name": name}
        if listing.fault:
            cure = "use the `fleetshare` of the controller's release"
            yield Item("fault", f"The queue of {name} cannot be read ({listing.fault}); {cure}.", link)
        if listing.left_out:
            text = f"The last {listing.left_out:,} jobs of {name} have no place here, as there are too many."
            yield Item("warning", text, link)
    if gpus := _gpus(figures.stranded):
        text = f"Stranded: {gpus}, free but spread over too many nodes for a job that waits."
        yield Item("warning", text, {"view": "nodes"})
    if gpus := _gpus(figures.idle):
        yield Item(
            "warning", f"Idle: {gpus}, held by pods that do not use them.", {"view": "running", "q": "idle"}
        )
    outside = {name: own for name, own in supply.held.items() if name not in figures.jobs and _gpus(own)}
    if outside:
        gpus = _gpus(resources.total(*outside.values()))
        text = f"Held outside any tenant: {gpus}, in {some(sorted(outside))}."
        link = {"view": "nodes", "q": next(iter(outside))} if len(outside) == 1 else {"view": "nodes"}
        yield Item("warning", f"{text} A QuotaAllocator there would give them a share.", link)
    if gpus := _gpus(supply.closed):
        text = f"Out of use: {gpus}, on nodes that are cordoned or not ready."
        yield Item("warning", text, {"view": "nodes", "q": "closed"})


def _of_fleet(figures: Figures) -> Iterator[Item]:
    for each in figures.report.fleet.clusters if figures.report.fleet else ():
        link = {"view": "cluster", "name": each.name}
        if not each.ready:
            yield Item("fault", each.message, link)
        for title, found in (("Stranded", each.stranded), ("Idle", each.idle)):
            if gpus := _gpus(resources.parse(found or {})):
                yield Item("warning", f"{title} in cluster {each.name}: {gpus}.", link)


def _gpus(found: resources.Amounts) -> str:
    own = {key: amount for key, amount in resources.only_gpus(found).items() if amount}
    return amounts(own) if own else ""


def _link(row: Branch) -> dict[str, str]:
    return {"view": "group" if row.group else "tenant", "name": row.name}
