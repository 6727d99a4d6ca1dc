"""Divide what Quota tenants leave among the Queue tenants, by what they run and could run."""

from collections.abc import Iterable, Mapping

from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Group, Tenant, Total
from fleetshare.engine.queue import obstacles
from fleetshare.engine.queue.accounts import Account, Accounts
from fleetshare.engine.queue.jobs import Line
from fleetshare.engine.resources import Amounts


def of(tenant: Account, lines: Iterable[Line]) -> dict[str, int]:
    """`lines` are those whose steps could run. They count as far as the tenant's own limits let them."""
    demand = resources.total(tenant.active, tenant.stuck, tenant.claimed)
    added: dict[tuple[str, str], dict[str, int]] = {}
    for line in sorted((line for line in lines if not line.ungated), key=lambda line: line.first.order):
        steps, bounds = line.repeats, list(obstacles.own_bounds(line))
        for bound in bounds:
            used = resources.total(bound.used, added.get(bound[:2], {}))
            room = {key: most - used.get(key, 0) for key, most in bound.most.items()}
            steps = resources.times_in(room, {key: n for key, n in bound.asked.items() if key in room}, steps)
        for bound in bounds:
            resources.add(added.setdefault(bound[:2], {}), bound.asked, steps)
        resources.add(demand, line.amounts, steps)
    return demand


def divide(accounts: Accounts, demands: Mapping[Account, Amounts]) -> list[Account]:
    """Set the share of every Queue tenant and group. Return the tenants whose share changed."""

    def claims(members: Iterable[Tenant | Group], parent: Account) -> tuple[list[Tenant | Group], Amounts]:
        """And the sum of what they want."""
        found: list[Tenant | Group] = []
        wanted, owed, reserved = dict[str, int](), dict[str, int](), dict[str, int]()
        for member in members:
            if isinstance(member, Group):
                account = accounts.groups[member.name]
                inner, want = claims(member.members, account)
                resources.raise_to(floor := _up_to(member.guarantee, want), account.owed_members)
                found.append(Group(member.name, tuple(inner), member.weight, floor, member.limit))
            elif (account := accounts.tenants[member.name]).queued:
                want, held = demands[account], resources.total(account.active, account.claimed)
                devices = {name: amount for name, amount in held.items() if resources.is_device(name)}
                floor = _up_to(member.guarantee, want)
                found.append(Tenant(member.name, member.weight, Total(want), floor, member.limit, devices))
            else:
                want = floor = dict(account.share)
                resources.add(reserved, floor)
                name = member.name
            account.owed = floor
            resources.add(wanted, want)
            resources.add(owed, floor)
        if reserved:  # a group's Quota tenants stand as one that has exactly their shares
            exactly = dict.fromkeys(accounts.rules.pool, 0) | reserved
            found.append(Tenant(name, 0, Total({}), exactly, exactly))
        parent.owed_members = owed
        return found, wanted

    division = shares.divide(accounts.rules.pool, claims(accounts.rules.tree, accounts.root)[0])
    for name, group in accounts.groups.items():
        group.share = division.groups[name].amounts
    changed = [tenant for tenant in demands if tenant.share != division.tenants[tenant.name].amounts]
    for tenant in changed:
        tenant.share = division.tenants[tenant.name].amounts
    return changed


def _up_to(amounts: Amounts, most: Amounts) -> dict[str, int]:
    return {name: min(amount, most.get(name, 0)) for name, amount in amounts.items()}
