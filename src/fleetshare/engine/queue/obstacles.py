"""What stands between a step and its release."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.queue.accounts import Account
from fleetshare.engine.queue.jobs import Line
from fleetshare.engine.queue.room import FIRST, Rank, Room
from fleetshare.engine.queue.space import PLENTY
from fleetshare.engine.resources import Amounts


class Bound(NamedTuple):
    """A limit on a total, and what a step would add to that."""

    kind: Literal["hard", "firm", "tenant", "group", "pool", "guarantees"]
    name: str
    asked: Amounts
    used: Amounts
    most: Amounts

    def exceeded(self) -> list[str]:
        return [
            key
            for key, amount in self.asked.items()
            if key in self.most and self.used.get(key, 0) + amount > self.most[key]
        ]


def own_bounds(line: Line) -> Iterator[Bound]:
    """Those that only the tenant's own pods count against."""
    tenant = line.tenant
    if line.ungated or tenant.rules is None:
        return
    for name, asked in line.charges.items():
        yield Bound("hard", name, asked, tenant.charged.get(name, {}), tenant.rules.hard.get(name, {}))
    if tenant.limit:
        used = {name: tenant.taken(name) + tenant.claimed.get(name, 0) for name in tenant.limit}
        yield Bound("tenant", tenant.name, line.amounts, used, tenant.limit)
    if line.firm:
        most, pool = tenant.most_firm, tenant.path[-1].limit
        if any("/" in name for name in line.firm):  # the CPU that comes with its node is not assured of yet
            most = {name: amount for name, amount in most.items() if pool.get(name) != PLENTY}
        yield Bound("firm", tenant.name, line.firm, tenant.firm, most)


def shared_bounds(line: Line, kept: Iterable[tuple[Account, Amounts]]) -> Iterator[tuple[Account, Bound]]:
    """Those of its groups and the pool. `kept` is what is held for others, by tenant."""
    for account in () if line.ungated else line.tenant.path[1:]:
        if account.limit:
            used = {name: account.taken(name) for name in line.amounts if name in account.limit}
            for tenant, amounts in kept:
                if account in tenant.path:
                    resources.add(used, amounts)
            kind: Literal["group", "pool"] = "group" if len(account.path) > 1 else "pool"
            yield account, Bound(kind, account.name, line.amounts, used, account.limit)


def first_exceeded(bounds: Iterable[Bound]) -> Bound | None:
    return next((bound for bound in bounds if bound.exceeded()), None)


def exceeds_shared(line: Line, kept: Iterable[tuple[Account, Amounts]]) -> bool:
    return any(bound.exceeded() for _, bound in shared_bounds(line, kept))


def out_of_reach(line: Line, room: Room) -> Bound | Literal["nodes"] | None:
    """What would keep the step out even if no Queue tenant ran anything."""
    if room.pack(line.needs, FIRST, room.capacity) is None:
        return "nodes"
    alone = [bound._replace(used={}) for bound in own_bounds(line)]
    alone += [bound._replace(used=account.set_aside) for account, bound in shared_bounds(line, ())]
    return first_exceeded(alone)


def beside_guarantees(line: Line) -> Bound | None:
    """The limit that the step would pass if all others had what they want of their guarantees."""
    others: dict[str, int] = {}
    for member, account in pairwise(line.tenant.path):
        resources.add(others, account.owed_members)
        resources.add(others, member.owed, -1)
        bound = Bound("guarantees", account.name, line.amounts, others, account.limit)
        if bound.exceeded():
            return bound
    return None


def lacking(line: Line, room: Room, rank: Rank, kept: Iterable[tuple[Account, Amounts]]) -> list[str]:
    """The resources in which use is judged against share, for a step that has no room."""
    passed = [(bound.kind, name) for _, bound in shared_bounds(line, kept) for name in bound.exceeded()]
    found = [name for _, name in passed]
    found += [name for name in room.lacking(line.needs, rank) if name in line.amounts]
    # If each resource is free somewhere, and never together, they all count.
    found = resources.finest(found or line.amounts) + [name for kind, name in passed if kind == "group"]
    return list(dict.fromkeys(found))
