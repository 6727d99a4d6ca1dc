"""Round a unit to the nearest: if most of it is free, the divisible tenants give up the rest.

Otherwise a tenant that had all but earned a large unit would lose it to a rival's last millicore. After
one such grant nothing is free, so together the lenders lose at most half a unit.
"""

from fleetshare.engine import apportion
from fleetshare.engine.tree import Node


class Lenders:
    """Grants units, taking what is missing from the divisible tenants that have most for their weight."""

    def __init__(self, devices: list[int]) -> None:
        self._devices = devices
        self._spare: dict[tuple[Node, int], int] = {}

    def offer_unit(self, tenant: Node, lacking: list[int]) -> None:
        short = [r for r, amount in enumerate(lacking) if not tenant.fits(r, amount)]
        # Exactly half the devices is a tie, which leaves them where they are.
        if short and not (
            all(tenant.fits(r, (lacking[r] + 1 + (r in self._devices)) // 2) for r in short)
            and all(self._can_cover(tenant, r, lacking[r]) for r in short)
        ):
            return
        for r, amount in enumerate(lacking):
            tenant.give(r, amount)
        for r in short:
            group = tenant.parent
            while group is not None:
                total = sum(member.have[r] for member in group.members)
                _shrink(group, r, min(total, group.ceiling[r]))
                group = group.parent
        if short:
            self._spare.clear()

    def _can_cover(self, tenant: Node, r: int, amount: int) -> bool:
        group = tenant.parent
        while group is not None and amount > 0:
            total = group.members_have[r] + amount
            if total > group.ceiling[r]:
                if (group, r) not in self._spare:
                    self._spare[group, r] = sum(each.have[r] - _least(each, r) for each in group.members)
                if total - group.ceiling[r] > self._spare[group, r]:
                    return False
            amount, group = total - group.have[r], group.parent
        return True


def _least(node: Node, r: int) -> int:
    """What it would have if the divisible tenants in it kept only their floors."""
    if node.members:
        return max(node.floor[r], sum(_least(member, r) for member in node.members))
    return node.floor[r] if node.count is None else node.have[r]


def _shrink(group: Node, r: int, total: int) -> None:
    """Cut the members down to `total` between them, weight 0 first."""
    members = group.members
    high = [member.have[r] for member in members]
    if total < sum(high):
        low, parts = [_least(member, r) for member in members], high.copy()
        weights = [member.weight for member in members if member.weight]
        count = len(weights)
        if count < len(members):
            parts[-1] = max(low[-1], total - sum(high[:count]))
        if (rest := total - sum(parts[count:])) < sum(high[:count]):
            held = [member.held[r] for member in members]
            parts[:count] = apportion.level_up(rest, low[:count], high, weights, held)
        for member, part in zip(members, parts):
            if not member.members:
                member.have[r] = part
            elif part < member.have[r]:
                _shrink(member, r, part)
    group.members_have[r], group.have[r] = total, max(total, group.floor[r])
