"""Why a share is what it is."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.measure import Measure
from fleetshare.engine.resources import Amounts, render
from fleetshare.engine.scheduler.model import FLEET
from fleetshare.engine.words import amount, noun, number, totals
from fleetshare.explain.answers import Bound, Level, Share
from fleetshare.report import words

Claim = Tenant | Group


@dataclass
class Basis:
    """All that one share follows from. With no `pool`, the user may see only the tenant itself."""

    label: str
    enforcement: str
    weight: int
    share: Amounts
    used: Amounts
    waiting: Amounts
    demand: Amounts | None
    guarantee: Amounts
    limits: Mapping[str, Amounts]
    """By what sets each."""
    borrowed: Amounts = field(default_factory=dict)
    keep: Amounts = field(default_factory=dict)
    shrunk: Amounts = field(default_factory=dict)
    slice: Amounts | None = None
    pool: Amounts = field(default_factory=dict)
    worth: Amounts = field(default_factory=dict)
    path: Sequence[tuple[Claim, Sequence[Claim], Amounts]] = ()
    """From the top down to itself: each with its siblings and its share."""
    share_of: Callable[[Claim], Amounts] = lambda _: {}


def path_to(
    claims: Sequence[Claim], kind: type[Claim], name: str, share_of: Callable[[Claim], Amounts]
) -> list[tuple[Claim, Sequence[Claim], Amounts]]:
    for each in claims:
        if isinstance(each, kind) and each.name == name:
            return [(each, claims, share_of(each))]
        if isinstance(each, Group) and (below := path_to(each.members, kind, name, share_of)):
            return [(each, claims, share_of(each)), *below]
    return []


def explain(basis: Basis) -> tuple[Share, list[str]]:
    wanted = basis.share if basis.demand is None else basis.demand
    measure = Measure(basis.pool, basis.worth)
    dominant, part = measure.dominant_resource(wanted)
    limit: dict[str, int] = {}
    for bounds in basis.limits.values():
        resources.tighten(limit, bounds)
    found = Share(
        enforcement=basis.enforcement,
        pool=render(basis.pool),
        levels=[_level(*each) for each in basis.path],
        weight=basis.weight,
        guarantee=render(basis.guarantee),
        limit=render(limit),
        demand=None if basis.demand is None else render(basis.demand),
        dominant=dominant,
        share=render(basis.share),
        used=render(basis.used),
        waiting=render(basis.waiting),
        borrowed=render(basis.borrowed),
        bound_by={name: _bound(basis, name) for name in sorted(basis.share)},
    )
    sentences = [*_of_figures(basis), *_of_weights(basis, found.levels), *_of_terms(basis)]
    if dominant:
        what = "has" if basis.demand is None else "asks for"
        resource = noun(dominant).removeprefix("of ")
        sentences.append(f"Its dominant resource is {resource}, of which it {what} {part:.0%} of the pool.")
        if len(set(measure.worth.values())) > 1:
            sentences.append("For that each GPU counts by the value of its model.")
    return found, [*sentences, *(_of_bound(basis, *each) for each in found.bound_by.items())]


def _level(claim: Claim, siblings: Sequence[Claim], share: Amounts) -> Level:
    total = sum(each.weight for each in siblings)
    name = "the fleet" if claim.name == FLEET else claim.name
    return Level(
        name=name, weight=claim.weight, members=len(siblings), total_weight=total, share=render(share)
    )


def _bound(basis: Basis, name: str) -> Bound:
    share = basis.share[name]

    def reaches(count: int, bounds: Amounts) -> bool:
        return name in bounds and count >= resources.shareable(name, bounds[name])

    for source, bounds in basis.limits.items():
        if reaches(share, bounds):
            return Bound(kind="Limit", name=source)
    if basis.demand is not None and share >= _asked(basis.demand, name):
        return Bound(kind="Demand")
    if reaches(share, basis.pool):
        return Bound(kind="Pool")
    if 0 < share <= basis.shrunk.get(name, basis.guarantee.get(name, 0)):
        return Bound(kind="Guarantee")
    for group, _, of_group in reversed(basis.path[:-1]):
        if reaches(of_group.get(name, 0), group.limit):
            return Bound(kind="GroupLimit", name=group.name)
    if basis.slice is not None:
        return Bound(kind="Slice")
    if holders := _holders_of_rest(basis, name):
        return Bound(kind="OtherGuarantees", name=words.some(holders))
    return Bound(kind="Weight" if basis.pool else "Unseen")


def _holders_of_rest(basis: Basis, name: str) -> list[str]:
    """Those who are guaranteed all that it does not have, so that no weight would give it more."""
    found, whole = list[str](), basis.pool.get(name, 0)
    for claim, siblings, share in basis.path:
        others = (each for each in siblings if each is not claim)
        held = [(each, n) for each in others if (n := _guaranteed(each, name, basis.share_of))]
        if share.get(name, 0) + sum(n for _, n in held) < whole:
            return []
        found += [f"{'tenant' if isinstance(each, Tenant) else 'group'} {each.name}" for each, _ in held]
        whole = share.get(name, 0)
    return found


def _guaranteed(claim: Claim, name: str, share_of: Callable[[Claim], Amounts]) -> int:
    members = claim.members if isinstance(claim, Group) else ()
    of_members = sum(_guaranteed(each, name, share_of) for each in members)
    floor = max(resources.with_totals(claim.guarantee).get(name, 0), of_members)
    return floor and min(floor, share_of(claim).get(name, 0))


def _asked(demand: Amounts, name: str) -> int:
    """Of a model: also what it asks for of no model in particular."""
    if not resources.is_model(name):
        return demand.get(name, 0)
    plain = resources.plain(name)
    return demand.get(plain, 0) - sum(
        demand[key] for key in resources.models_of(plain, demand) if key != name
    )


def _of_figures(basis: Basis) -> Iterator[str]:
    yield f"{basis.label} has a share of {totals(basis.share)}."
    waits = f", and its waiting pods ask for {totals(basis.waiting)}" * any(basis.waiting.values())
    yield f"It uses {totals(_nonzero(basis.used))}{waits}."
    if basis.borrowed:
        yield (
            f"Of that it has borrowed {totals(basis.borrowed)}, which others can take back when they need it."
        )
    if basis.pool:
        yield f"The pool is {totals(basis.pool)}."


def _of_weights(basis: Basis, levels: Sequence[Level]) -> Iterable[str]:
    if not levels:
        yield f"Its weight is {basis.weight}."
    for depth, level in enumerate(levels):
        is_own = depth == len(levels) - 1
        who = "It" if is_own else "The fleet" if basis.path[depth][0].name == FLEET else f"Group {level.name}"
        where = f"in {levels[depth - 1].name}" if depth else "at the top"
        gets = f", and gets {totals(basis.path[depth][2])}" * (not is_own)
        if level.members == 1:
            yield f"{who} is alone {where}{gets}."
        else:
            part = f" ({level.weight / level.total_weight:.0%})" if level.total_weight else ""
            yield (
                f"{who} has weight {level.weight} of {level.total_weight}{part} among {level.members} "
                f"{where}{gets}."
            )


def _of_terms(basis: Basis) -> Iterator[str]:
    if basis.shrunk:
        left = totals({**basis.guarantee, **basis.shrunk})
        yield (
            f"Its guarantee of {totals(basis.guarantee)} has shrunk to {left}, since not all guarantees fit."
        )
    else:
        yield f"It is guaranteed {totals(basis.guarantee)}." if basis.guarantee else "It has no guarantee."
    if basis.demand is None:
        yield "It asks for all there is." if basis.enforcement else "One in it asks for all there is."
    else:
        how = ", the sum of its pods that run or could run" * (basis.enforcement in ("Queue", "Observe"))
        how += f", or at least its `keep` of {totals(basis.keep)}" * bool(how and basis.keep)
        yield f"It asks for {totals(_nonzero(basis.demand))}{how}."


def _of_bound(basis: Basis, name: str, bound: Bound) -> str:
    share, asked = basis.share[name], _asked(basis.demand or {}, name)
    why = {
        "Limit": f"{bound.name} allows no more",
        "Demand": "that is all that it asks for"
        if share == asked
        else f"it asks for {number(name, asked)}, and no one else wants the rest",
        "Pool": "that is the whole pool",
        "Guarantee": "its guarantee holds it there, and its weight gives no more",
        "OtherGuarantees": f"the rest is guaranteed to {bound.name}, whatever the weights",
        "GroupLimit": f"group {bound.name} is at its limit, and the weights divide that",
        "Slice": f"the hub gives it a slice of {number(name, (basis.slice or {}).get(name, 0))} here",
        "Weight": "others want the rest, so the weights decide",
        "Unseen": "the pool, the weights, others' guarantees or a group's limit allow no more",
    }[bound.kind]
    return f"It gets {amount(name, share)}: {why}."


def _nonzero(amounts: Amounts) -> dict[str, int]:
    return {name: count for name, count in amounts.items() if count}
