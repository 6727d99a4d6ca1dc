"""Turn the fractional result of DRF into whole grains and whole units.

Every tenant keeps its result rounded down. Each that lost a fraction of a device or of a unit is then
offered the next one, while there is room. The offers are lined up group by group, so that a group of many
small tenants is rounded as fairly as one tenant. Odd millicores and bytes are simply left over.
"""

from fleetshare.engine.drf import FRACTION_BITS
from fleetshare.engine.lenders import Lenders
from fleetshare.engine.tree import Node, Tree

_POINT = 16  # the bits after the point that are free of DRF's rounding error
_DROP = FRACTION_BITS - _POINT
_HALF = 1 << _DROP - 1


def settle(tree: Tree, exact: dict[Node, list[int]]) -> None:
    """Give each tenant in `exact` that amount, rounded."""
    root, pool = tree.root, tree.pool
    scarcest_first = sorted(range(len(pool)), key=pool.__getitem__)
    offers: list[dict[Node, int]] = [{} for _ in pool]
    next_units: dict[Node, list[int]] = {}

    for tenant, amounts in exact.items():
        have = tenant.have
        if tenant.count is None or tenant.shape is None:
            for r, amount in enumerate(amounts):
                if (whole := amount + _HALF >> FRACTION_BITS) > have[r]:
                    have[r] = whole
            for r in tree.devices:
                if amounts[r] + _HALF >> _DROP > have[r] << _POINT:
                    offers[r][tenant] = 1
            continue
        unit = tenant.shape
        # Its slices were all of one shape, so the resource with the most grains tells their number best.
        size = max(unit)
        whole, rest = divmod(amounts[unit.index(size)] + _HALF >> _DROP, size << _POINT)
        tenant.have = list(map(max, have, [whole * size for size in unit]))
        if rest and any(lacking := _lacking(tenant, unit, whole + 1)):
            # A unit competes for the scarcest resource that it lacks.
            r = next(r for r in scarcest_first if lacking[r])
            offers[r][tenant], next_units[tenant] = lacking[r], lacking
    root.recount()

    lenders = Lenders(tree.devices)
    for r in scarcest_first:
        if not offers[r]:
            continue
        for tenant in _line_up(root, r, exact, offers[r])[1]:
            if tenant in next_units:
                lenders.offer_unit(tenant, next_units[tenant])
            elif tenant.fits(r, 1):
                tenant.give(r, 1)


def has_room_for_unit(tenant: Node, whole: int) -> bool:
    """Whether a tenant that has `whole` units could be given one more."""
    lacking = _lacking(tenant, tenant.shape or [], whole + 1)
    return all(map(tenant.fits, range(len(lacking)), lacking))


def _lacking(tenant: Node, unit: list[int], count: int) -> list[int]:
    return [count * size - have if count * size > have else 0 for have, size in zip(tenant.have, unit)]


def _line_up(
    group: Node, r: int, exact: dict[Node, list[int]], offers: dict[Node, int]
) -> tuple[int, list[Node]]:
    """Return the group's exact amount of resource `r`, and its tenants in the order of their offers.

    First comes a member that is owed the whole offer, then one that already holds it, then the one
    that is owed most, then the first by name.
    """
    total, places = 0, []
    for rank, member in enumerate(group.members):
        if member.members:
            due, line = _line_up(member, r, exact, offers)
            have = member.members_have[r]
        elif member in offers:
            due, line, have = exact[member][r], [member], member.have[r]
        else:
            due = member.have[r] << FRACTION_BITS
            total += max(due, exact[member][r]) if member in exact else due
            continue
        total += due
        excess, held = (have << _POINT) - (due + _HALF >> _DROP), member.held[r]
        for tenant in line:
            size = offers[tenant]
            have += size
            after = excess + (size << _POINT)
            places.append(
                (0 if after <= 0 else 1 if excess < 0 and held >= have else 2, excess, rank, tenant)
            )
            excess = after
    places.sort()
    return max(total, group.floor[r] << FRACTION_BITS), [place[3] for place in places]
