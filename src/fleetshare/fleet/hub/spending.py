"""A fleet's past use and budgets, from the figures that its clusters report. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import log2
from typing import NamedTuple, TypeAlias

from fleetshare.api.fleet import FLEET_ALLOCATOR, FleetBudget
from fleetshare.api.sharing import GROUP, BudgetSpec, GroupSpec
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.config import budgets
from fleetshare.engine import usage
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.usage import HOUR, Standing
from fleetshare.fleet.hub.members import Member
from fleetshare.fleet.hub.tenants import FleetAllocator, Tenants

Past: TypeAlias = dict[tuple[bool, str], tuple[float, float]]
"""By whether it is a group, and its name: its average of GPUs, and the factor of its weight."""
_STEPS_A_DOUBLING, _FINE = 8, 64  # each step moves slices in every cluster


class Held(NamedTuple):
    terms: BudgetSpec
    standing: Standing


def tilted(
    claims: Sequence[Tenant | Group], members: Iterable[Member], gpus: float, found: Past
) -> tuple[Tenant | Group, ...]:
    """With the weights that past use gives. `found` gets the figures."""
    past, busy = Counter[str](), set[str]()
    for member in members:
        past.update(member.report.past)
        busy.update(name for name, work in member.report.work.items() if work.wanted)
    return (
        _tilted(claims, {name: past[name] / MILLI for name in busy}, gpus, found) if past else tuple(claims)
    )


def _tilted(
    claims: Sequence[Tenant | Group], past: Mapping[str, float], gpus: float, found: Past
) -> tuple[Tenant | Group, ...]:
    averages = {
        index: own
        for index, each in enumerate(claims)
        if (own := [past[x] for x in _names(each) if x in past])
    }
    rivals = [(claims[index].weight, sum(own)) for index, own in averages.items()]
    factors, weights = (
        dict(zip(averages, usage.factors(rivals, gpus), strict=True)),
        sum(w for w, _ in rivals),
    )
    made = []
    for index, claim in enumerate(claims):
        factor = 2 ** (round(log2(factors.get(index, 1)) * _STEPS_A_DOUBLING) / _STEPS_A_DOUBLING)
        if index in averages:
            found[isinstance(claim, Group), claim.name] = sum(averages[index]), factor
        if isinstance(claim, Group):
            claim = replace(
                claim, members=_tilted(claim.members, past, gpus * claim.weight / (weights or 1), found)
            )
        made.append(replace(claim, weight=round(claim.weight * factor * _FINE)))
    return tuple(made)


def _names(claim: Tenant | Group) -> Iterator[str]:
    if isinstance(claim, Tenant):
        yield claim.name
    for each in claim.members if isinstance(claim, Group) else ():
        yield from _names(each)


def standings(
    tenants: Tenants,
    allocators: Mapping[str, FleetAllocator],
    groups: Mapping[str, Custom[GroupSpec]],
    members: Iterable[Member],
    now: float,
) -> dict[str, Held]:
    """By the kind and name of the owner."""
    named = [
        (owner(FLEET_ALLOCATOR.kind, x.name), allocators[x.name].spec.budget, [ns])
        for ns, x in tenants.of.items()
    ]
    for name, group in groups.items():
        below = [ns for ns, each in tenants.of.items() if name in each.groups] if group.spec.budget else []
        named.append((owner(GROUP.kind, name), group.spec.budget if below else None, below))
    found, reports = {}, [each.report.budgets for each in members]
    for name, terms, namespaces in named:
        if terms is not None:
            spent, gpus, resets = Counter[str](), Counter[str](), usage.period_of(terms.period, now)[1]
            for report in (each[name] for each in reports if name in each and each[name].resets == resets):
                spent.update(report.spent)
                gpus.update(report.gpus)
            found[name] = Held(
                terms, Standing(budgets.read(name, terms, sorted(namespaces)), spent, gpus, resets)
            )
    return found


def owner(kind: str, name: str) -> str:
    return f"{kind} {name}"


def for_cluster(held: Mapping[str, Held], member: Member) -> tuple[FleetBudget, ...]:
    """What it was last told stands, until the others have spent a hundredth more, or the rest."""
    found, told = [], {each.owner: each for each in member.share.spec.budgets}
    for name, (terms, whole) in sorted(held.items()):
        own = member.report.budgets.get(name)
        here = own.spent if own and own.resets == whole.resets else {}
        elsewhere = {key: int(n) - here.get(key, 0) for key, n in whole.spent.items() if n > here.get(key, 0)}
        new = FleetBudget(
            owner=name,
            namespaces=whole.budget.tenants,
            terms=terms,
            resets=int(whole.resets),
            elsewhere=elsewhere,
        )
        old = told.get(name)
        is_near = old is not None and all(
            abs(elsewhere.get(key, 0) - old.elsewhere.get(key, 0)) <= hours * HOUR / MILLI / 100
            and (here.get(key, 0) + old.elsewhere.get(key, 0) >= hours * HOUR / MILLI)
            == (key in whole.used_up)
            for key, hours in whole.budget.hours.items()
        )
        is_alike = old is not None and (old.namespaces, old.terms, old.resets) == (
            new.namespaces,
            terms,
            new.resets,
        )
        found.append(old if old and is_near and is_alike else new)
    return tuple(found)
