"""Hold a fleet-wide bound by parting it among the clusters.

A cluster lets a tenant have no more than its part `allowed`. The hub counts `held` against the bound: the
most that the cluster may have, whichever of the parts that it was sent is in force there. That falls only
on a report which confirms the last lowering, and no lower than the use in that report. So no loss, delay or
repetition of a message lets the clusters together pass the bound.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from typing import NamedTuple

from fleetshare.engine import apportion, resources, shares
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet.values import Cluster, Work
from fleetshare.engine.resources import Amounts

_NO_WORK = Work()


class Part(NamedTuple):
    allowed: Amounts
    held: Amounts
    lowered: int = 0
    """The serial of the last message that lowered `allowed`."""
    recalled: bool = False
    """It uses more than that, and another tenant waits for it."""
    keeps_one: bool = False
    """Even so its last step stays: it runs nowhere else, and no guarantee needs that."""


_NO_PART = Part({}, {})


class Parts(NamedTuple):
    limit: Part | None = None
    guarantee: Part | None = None
    """For pods that cannot be reclaimed."""


def _as_parts(part: Part, *, firm: bool) -> Parts:
    return Parts(guarantee=part) if firm else Parts(limit=part)


@dataclass(frozen=True, slots=True)
class Seat:
    """One tenant's place in one cluster."""

    parts: Parts = field(default_factory=Parts)
    confirmed: int = 0
    """The serial of the last message that the cluster's report had in force."""
    closed: bool = False
    """It is to have no part."""


class _Bound:
    def __init__(self, amounts: Amounts) -> None:
        self.unplanned = {key: amount - amount % resources.grain(key) for key, amount in amounts.items()}
        self.free, self.most = dict(self.unplanned), dict(self.unplanned)
        self.busy: set[str] = set()
        """The tenants under it that want something."""
        self.owed = Counter[str]()
        """What those want of their guarantees."""


@dataclass(slots=True, eq=False)
class _Account:
    cluster: str
    tenant: str
    bounds: Mapping[str, list[_Bound]]
    """By key."""
    old: Part
    held: dict[str, int]
    planned: dict[str, int]
    used: Amounts
    wanted: Amounts
    sliced: Amounts
    work: Work

    @property
    def asked(self) -> Amounts:
        """What it would use with its next step running."""
        return resources.total(self.work.used, self.work.step)

    @property
    def is_entitled(self) -> bool:
        """Whether it has a step that its slice holds."""
        return bool(self.work.step and resources.times_in(self.sliced, self.asked, 1))

    def has_room_for(self, amounts: Amounts) -> bool:
        return all(
            amounts.get(key, 0) - self.planned[key] <= each.unplanned[key]
            for key, bounds in self.bounds.items()
            for each in bounds
        )

    def plan(self, amounts: Amounts) -> None:
        for key, bounds in self.bounds.items():
            if (more := amounts.get(key, 0) - self.planned[key]) > 0:
                more = max(0, min(more, *(each.unplanned[key] for each in bounds)))
                self.planned[key] += more
                for each in bounds:
                    each.unplanned[key] -= more

    def grant(self, serial: int) -> Part:
        allowed = {}
        for key, bounds in self.bounds.items():
            held = self.held[key]
            allowed[key] = max(0, min(self.planned[key], held + min(each.free[key] for each in bounds)))
            if (more := allowed[key] - held) > 0:
                self.held[key] += more
                for each in bounds:
                    each.free[key] -= more
        is_lower = any(amount < self.old.allowed.get(key, amount + 1) for key, amount in allowed.items())
        return Part(allowed, self.held, serial if is_lower else self.old.lowered)


class _Book:
    """One tenant's accounts."""

    def __init__(self, bounds: Sequence[_Bound], *, firm: bool) -> None:
        """`bounds` are from the top."""
        self.top, self.keys = bounds[0], {key for each in bounds for key in each.free}
        self.bounds = {key: [each for each in bounds if key in each.free] for key in sorted(self.keys)}
        self.accounts: dict[str, _Account] = {}
        """By cluster."""
        self.active: list[str] = []
        """The clusters in which its part may change."""
        self._owed: Amounts = {}
        zeros = dict.fromkeys(self.bounds, 0)
        self.empty = cache(lambda lowered: _as_parts(Part(zeros, zeros, lowered), firm=firm))
        """A part of nothing, by when it was lowered."""

    def owe(self, guarantee: Amounts, busy: Sequence[_Account]) -> None:
        self.top.busy.add(busy[0].tenant)
        self._owed = _least(guarantee, resources.total(*(each.wanted for each in busy))) if guarantee else {}
        for key, amount in self._owed.items():
            for bound in self.bounds.get(key, ()):
                bound.owed[key] += amount

    def is_against_guarantees(self, amounts: Amounts) -> bool:
        """Whether so much leaves too little of a group's limit for what others want of their guarantees."""
        return any(
            (owed := bound.owed[key] - self._owed.get(key, 0))
            and owed + amounts.get(key, 0) > bound.most[key]
            for key, bounds in self.bounds.items()
            for bound in bounds
        )


class Escrow:
    """For one round. `seats` and `slices` are by cluster and tenant."""

    def __init__(
        self,
        clusters: Mapping[str, Cluster],
        seats: Mapping[str, Mapping[str, Seat]],
        slices: Mapping[str, Mapping[str, Amounts]],
        serials: Mapping[str, int],
    ) -> None:
        """`serials` are those of the messages that will carry the result."""
        self._clusters, self._seats, self._slices, self._serials = clusters, seats, slices, serials
        self._limits: Mapping[str, Mapping[str, Parts]] = {}
        self._guarantees: Mapping[str, Amounts] = {}

    @shares.uncollected()
    def part(
        self, claims: Sequence[Tenant | Group], guarantees: Mapping[str, Amounts]
    ) -> dict[str, dict[str, Parts]]:
        """Part the limits of `claims`, and the tenants' `guarantees`."""
        self._guarantees = guarantees
        limits = self._limits = self._part(_limits(claims, ()), firm=False)
        firm = self._part({name: (_Bound(each),) for name, each in guarantees.items() if each}, firm=True)
        return {
            name: own
            | firm[name]
            | {t: Parts(own[t].limit, firm[name][t].guarantee) for t in own if t in firm[name]}
            for name, own in limits.items()
        }

    def _part(self, bounds: Mapping[str, Sequence[_Bound]], *, firm: bool) -> dict[str, dict[str, Parts]]:
        """Most seats hold nothing and want nothing. They get an account only if something is left over."""
        books = {tenant: _Book(bounds[tenant], firm=firm) for tenant in sorted(bounds)}
        found = {name: self._enter(name, books, firm=firm) for name in sorted(self._seats)}
        active = [book.accounts[n] for book in books.values() for n in book.active if n in book.accounts]
        busy = sorted((each for each in active if each.wanted), key=lambda each: each.work.since)
        needs: list[Callable[[_Account], Amounts]] = [
            lambda each: each.sliced,
            lambda each: each.used,
            lambda each: _in_whole_steps(_least(each.wanted, each.old.allowed), each.work),
            lambda each: each.asked if each.has_room_for(each.asked) else {},
            lambda each: _least(each.wanted, self._clusters[each.cluster].pool),
        ]
        by_tenant = _by_tenant(busy)
        if firm:  # it goes in one piece, to where a step can start
            busy.sort(key=self._is_held_back)
            needs = [needs[1], needs[-1]]
        else:
            for tenant, own in by_tenant.items():
                books[tenant].owe(self._guarantees.get(tenant, {}), own)
            self._serve_the_starved(busy, books)
        for need in needs:
            for account in busy:
                account.plan(need(account))
        for account in active:  # what no one needs stays where it is
            account.plan(account.old.allowed)
        self._spread(books, firm=firm)
        accounts = (book.accounts[name] for book in books.values() for name in sorted(book.accounts))
        in_turn = dict.fromkeys([*sorted(busy, key=lambda each: not each.is_entitled), *accounts])
        parts = {each: each.grant(self._serials[each.cluster]) for each in in_turn}
        for each in () if firm else self._recalled(busy, parts):
            is_alone = not any(other.used for other in by_tenant[each.tenant] if other is not each)
            keeps_one = is_alone and not books[each.tenant].is_against_guarantees(each.used)
            parts[each] = parts[each]._replace(recalled=True, keeps_one=keeps_one)
        for each, part in parts.items():
            found[each.cluster][each.tenant] = _as_parts(part, firm=firm)
        return found

    def _enter(self, name: str, books: Mapping[str, _Book], *, firm: bool) -> dict[str, Parts]:
        """Open the accounts of one cluster. Return the empty parts of its other seats."""
        cluster, seats, serial = self._clusters[name], self._seats[name], self._serials[name]
        if firm:
            present = {tenant for tenant, work in cluster.work.items() if work.firm or work.firm_wanted}
        else:
            present = {*cluster.work, *self._slices[name]}
        found = {}
        for tenant in filter(seats.__contains__, books):
            book, seat = books[tenant], seats[tenant]
            if not (seat.closed or cluster.silent):
                book.active.append(name)
            old = seat.parts.guarantee if firm else seat.parts.limit
            if tenant in present or (old and (any(old.allowed.values()) or any(old.held.values()))):
                book.accounts[name] = self._open(name, tenant, book.bounds, firm=firm)
            else:
                found[tenant] = book.empty(old.lowered if old and old.allowed.keys() >= book.keys else serial)
        return found

    def _recalled(self, busy: Sequence[_Account], parts: Mapping[_Account, Part]) -> list[_Account]:
        """Those above their share, under a bound that keeps a step within another's from running."""
        claimants: dict[tuple[_Bound, str], set[str]] = {}
        excess: dict[str, dict[str, int]] = {}
        for each in busy:
            resources.add(own := excess.setdefault(each.tenant, {}), each.work.used)
            resources.add(own, self._slices[each.cluster].get(each.tenant, {}), -1)
            for key, bounds in each.bounds.items() if each.is_entitled else ():
                if parts[each].allowed[key] < each.asked.get(key, 0) <= each.planned[key]:
                    for bound in (bound for bound in bounds if bound.free[key] < each.work.step.get(key, 0)):
                        claimants.setdefault((bound, key), set()).add(each.tenant)
        return [
            each
            for each in busy
            if any(
                each.work.used.get(key, 0) > parts[each].allowed[key]
                and excess[each.tenant].get(key, 0) > 0
                and claimants.get((bound, key), set()) - {each.tenant}
                for key, bounds in each.bounds.items()
                for bound in bounds
            )
        ]

    def _open(self, name: str, tenant: str, bounds: Mapping[str, list[_Bound]], *, firm: bool) -> _Account:
        cluster, seat = self._clusters[name], self._seats[name][tenant]
        work, sliced = cluster.work.get(tenant, _NO_WORK), self._slices[name].get(tenant, {})
        old = (seat.parts.guarantee if firm else seat.parts.limit) or _NO_PART
        if firm:
            used, wanted = work.firm, work.firm_wanted
        else:
            used = resources.total(work.used, work.passing) if work.passing else work.used
            wanted = {**work.wanted, **work.usable} if work.usable else work.wanted
            sliced = _in_whole_steps(sliced, work)
        possible = old.allowed if seat.confirmed >= old.lowered else old.held
        held = {key: max(possible.get(key, 0), used.get(key, 0)) for key in bounds}
        planned = dict.fromkeys(bounds, 0)
        for key, own in bounds.items():
            if cluster.silent and not seat.closed:
                planned[key] = old.allowed.get(key, 0 if firm else sliced.get(key, 0))
            if cluster.silent and key not in old.allowed:
                held[key] = max(held[key], planned[key])
            for each in own:
                each.free[key] -= held[key]
                each.unplanned[key] -= held[key] * cluster.silent
        return _Account(name, tenant, bounds, old, held, planned, used, wanted, sliced, work)

    def _serve_the_starved(self, busy: Sequence[_Account], books: Mapping[str, _Book]) -> None:
        """Where a tenant's oldest step is larger than its slice, and only a limit keeps it from running.

        Unless that comes first, smaller steps elsewhere could keep the limit for ever. It comes out of the
        tenant's other slices. If those are too small, the tenant must be running nothing.
        """
        by_tenant, earlier = _by_tenant(busy), set[_Bound]()
        for each in busy:
            own, top = by_tenant[each.tenant], books[each.tenant].top
            step = {key: n for key, n in each.work.step.items() if key in each.bounds}
            if each.is_entitled:
                earlier.add(top)
            if resources.times_in(each.sliced, step, 1) or resources.times_in(each.used, step, 1):
                continue
            if each is not next(other for other in own if other.work.step):
                continue
            slices = resources.total(*(self._slices[other.cluster].get(each.tenant, {}) for other in own))
            if resources.times_in(slices, step, 1):
                yielding = {each.tenant}
            elif not (
                top in earlier
                or any(other.used for other in own)
                or books[each.tenant].is_against_guarantees(step)
            ):
                yielding = top.busy
            else:
                continue
            fits = all(n <= bound.unplanned[key] for key, n in step.items() for bound in each.bounds[key])
            if fits and resources.times_in(self._left_by_others(each.cluster, yielding), each.asked, 1):
                each.plan(each.asked)
                _lower([other for other in own if other is not each], slices, each.asked)

    def _is_held_back(self, account: _Account) -> tuple[bool, bool]:
        """Whether its next step passes its part of a limit, and whether it passes its slice."""
        part = self._limits[account.cluster].get(account.tenant, Parts()).limit or _NO_PART
        is_limited = any(account.asked.get(key, 0) > most for key, most in part.allowed.items())
        return is_limited, not account.is_entitled

    def _left_by_others(self, name: str, yielding: Container[str]) -> dict[str, int]:
        left = dict(self._clusters[name].pool)
        for tenant, work in self._clusters[name].work.items():
            if tenant not in yielding:
                resources.raise_to(theirs := dict(work.used), self._slices[name].get(tenant, {}))
                resources.add(left, theirs, -1)
        return left

    def _spread(self, books: Mapping[str, _Book], *, firm: bool) -> None:
        """The rest goes out by the size of the clusters, so that new work can start with no word from us."""
        books = {tenant: book for tenant, book in books.items() if book.active}
        sharing = Counter(
            (bound, key) for book in books.values() for key, bounds in book.bounds.items() for bound in bounds
        )
        pools = {
            key: {name: cluster.pool.get(key, 0) for name, cluster in self._clusters.items()}
            for key in {key for _, key in sharing}
        }
        for tenant, book in books.items():
            for key, bounds in book.bounds.items():
                grain = resources.grain(key)
                rest = min(each.unplanned[key] // sharing[each, key] for each in bounds) // grain
                sharing.subtract((each, key) for each in bounds)
                if rest > 0 and any(sizes := list(map(pools[key].__getitem__, book.active))):
                    parts = apportion.in_proportion(rest, sizes, [0] * len(sizes))
                    for name, part in compress(zip(book.active, parts), parts):
                        if (account := book.accounts.get(name)) is None:
                            account = book.accounts[name] = self._open(name, tenant, book.bounds, firm=firm)
                        account.plan({key: account.planned[key] + part * grain})


def _limits(claims: Iterable[Tenant | Group], above: tuple[_Bound, ...]) -> dict[str, tuple[_Bound, ...]]:
    """By tenant, from the top."""
    found: dict[str, tuple[_Bound, ...]] = {}
    for claim in claims:
        own = (*above, _Bound(claim.limit)) if claim.limit else above
        found |= _limits(claim.members, own) if isinstance(claim, Group) else {claim.name: own} if own else {}
    return found


def _by_tenant(accounts: Iterable[_Account]) -> dict[str, list[_Account]]:
    found: dict[str, list[_Account]] = {}
    for each in accounts:
        found.setdefault(each.tenant, []).append(each)
    return found


def _lower(accounts: Iterable[_Account], total: Amounts, taken: Amounts) -> None:
    """Leave their slices no more than `total` less `taken`."""
    resources.add(left := dict(total), taken, -1)
    for each in accounts:
        each.sliced = {key: max(0, amount) for key, amount in _least(each.sliced, left).items()}
        resources.add(left, each.sliced, -1)


def _least(amounts: Amounts, others: Amounts) -> dict[str, int]:
    return {key: min(amount, others.get(key, 0)) for key, amount in amounts.items()}


def _in_whole_steps(sliced: Amounts, work: Work) -> Amounts:
    """Less what is too little for one more step."""
    found = dict(sliced)
    for key, size in work.step.items():
        if size and (beyond := sliced.get(key, 0) - work.used.get(key, 0)) > 0 and beyond < size:
            found[key] -= beyond
    return found
