"""From shares to a request's tier, and to the rank of its reservation. Neither depends on any reservation."""

from collections.abc import Hashable, Iterable, Iterator, Sized
from enum import IntEnum
from heapq import nsmallest
from operator import attrgetter
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import advance, advance_use, limits, placement
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.pending import Pending, RequestClass
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, Transaction

_MOST_A_TENANT = 8
_ORDER = attrgetter("first.order")


class Tier(IntEnum):
    """All but borrowers are entitled to a reservation."""

    NOMINATED = 0
    RESERVED = 1
    """A CapacityReservation covers it."""
    OWN_ROOM = 2
    """Within its share: the rest of a gang, a successor, or what its tenant keeps."""
    GUARANTEE = 3
    REPLACEMENT = 4
    SHARE = 5
    BORROWING = 6


class Entitlement(NamedTuple):
    tier: Tier
    asked: Assignment
    lacking: list[str]
    """The shared resources in which its use is judged against its share."""
    within: bool
    """Whether its tenant stays within its share with it running. Only then may it reclaim."""
    by_past_use: bool = False
    """It does so only for its tenant's past use. For that no one is evicted but the guests in its room."""


def tier(store: Store, waiting: RequestClass) -> Tier:
    """For the order of a cycle."""
    if waiting.blocked is not None:
        return waiting.entitlements[0].tier if waiting.entitlements else Tier.BORROWING
    return min(judge(store, each, {}, is_parked=False).tier for each in waiting.feasible)


def review(store: Store, pending: Pending, tenant: Queue, now: float) -> list[RequestClass]:
    """Judge a tenant's classes that are parked for room, in its own order. Return those whose rights changed.

    Each counts on top of those before it. One may be larger than the share, if the tenant runs nothing.
    """
    advance_use.cover(store, tenant)
    parked = [each for each in tenant.classes.values() if each.blocked and each.blocked.cause == "room"]
    if not (parked or tenant.entitled):
        return []
    ahead, may_exceed, found = dict[str, int](), True, dict[RequestClass, list[Entitlement]]()
    for waiting in _worth_judging(parked, ahead, found):
        judged = (judge(store, each, ahead, may_exceed=may_exceed) for each in waiting.feasible)
        own = [each for each in judged if each.tier != Tier.BORROWING]
        if own := [each for each in own if not limits.barring(each.asked)]:
            found[waiting] = own = sorted(own, key=lambda each: (each.tier, not each.within))
            waiting.entitled_at = waiting.entitled_at if waiting.entitlements else now
            may_exceed &= own[0].within or own[0].tier != Tier.SHARE
            most: dict[str, int] = {}
            for each in own:
                resources.raise_to(most, each.asked.of_pool if each.within else {})
            resources.add(ahead, most)
    for waiting in tenant.entitled:
        if waiting not in found:
            pending.disentitle(waiting)
    tenant.entitled, changed = list(found), []
    if owed := next((waiting for waiting, own in found.items() if any(each.within for each in own)), None):
        tenant.owed_since = now if tenant.owed_since is None else tenant.owed_since
        tenant.owed_for = owed.first.pods[0]
    elif not tenant.is_owed and all(each.blocked or not each.feasible for each in tenant.classes.values()):
        tenant.owed_since = tenant.owed_for = None
    ages = sorted((e[0].tier, c.entitled_at, c.first.since, c.first.pods[0].serial) for c, e in found.items())
    for waiting, rank in zip(sorted(found, key=lambda each: found[each][0].tier), ages):
        if (waiting.entitlements, waiting.rank) != (found[waiting], rank):
            changed.append(waiting)
            waiting.entitlements, waiting.rank = found[waiting], rank
            if waiting.reservation and waiting.reservation.rank != rank:
                store.reserve(waiting.reservation, waiting.reservation.slots, rank)
    return changed


def _worth_judging(parked: list[RequestClass], ahead: Amounts, found: Sized) -> Iterator[RequestClass]:
    """The covered, and the first few. Where those only borrow, also later ones that fit the share."""

    def has_room(asked: Assignment) -> bool:
        devices = [each for each in resources.without_models(asked.of_pool) if "/" in each]
        names = devices or asked.of_pool.keys() - {"pods"}
        return any(asked.queue.over_share(r) + ahead.get(r, 0) + asked.of_pool[r] <= 0 for r in names)

    if parked and (use := parked[0].queue.advance):
        yield from (each for each in parked if each.key in use.classes)
        parked = [each for each in parked if each.key not in use.classes]
    yield from (first := nsmallest(_MOST_A_TENANT, parked, key=_ORDER))
    if len(parked) > len(first) > len(found):
        later = (each for each in parked if each not in first and any(map(has_room, each.feasible)))
        yield from nsmallest(_MOST_A_TENANT - len(found), later, key=_ORDER)


def judge(
    store: Store, asked: Assignment, ahead: Amounts, *, is_parked: bool = True, may_exceed: bool = True
) -> Entitlement:
    """`ahead` is what its tenant's earlier requests are entitled to."""
    tenant, scarce = asked.queue, resources.finest([r for r in asked.of_pool if is_scarce(store, r)])
    is_plain = is_parked and len(scarce) == len(asked.of_pool.keys() & store.tree.rules.pool.keys()) == 1
    short = scarce if is_plain else lacking(store, asked)
    judged = short or scarce
    if tenant.advance and tenant.advance.covers(asked):
        return Entitlement(Tier.RESERVED, asked, judged, True)
    if asked.of_class.only_borrows:
        return Entitlement(Tier.BORROWING, asked, judged, False)
    # An unschedulable pod has been counted. Its tenant's other such pods wait their turn, as it does,
    # but for those that its gang cannot run without.
    use = {r: tenant.counted(r) - asked.ungated * tenant.unschedulable.get(r, 0) for r in asked.of_pool}
    after = resources.total(use, ahead, asked.of_pool)
    resources.add(after, dict(asked.of_class.beside))

    def is_within(names: Iterable[str]) -> bool:
        return all(after.get(name, 0) <= tenant.share.get(name, 0) for name in names)

    # A model's nodes go with the model, so CPU that a tenant uses elsewhere does not count there.
    kinds = store.tree.measure.kinds
    models = [r for r in asked.of_pool if "@" in r and len(kinds.get(resources.plain(r), ())) > 1]
    devices = [name for name in judged if name not in models and resources.is_device(name)]
    # Where GPUs of any model are short, an idle model is no way round the share of that model.
    within = is_within([*judged, *(name for name in models if resources.plain(name) in devices)])
    if models and judged and is_within(models) and (is_within(devices) or models[0] in judged):
        within, judged = True, list(dict.fromkeys([*judged, *models]))

    found, is_idle = Tier.BORROWING, not any(map(use.get, judged))
    if within and (asked.of_class.completes_gang or limits.is_kept_for(asked)):
        found = Tier.OWN_ROOM
    elif within and is_guaranteed(tenant, asked, after, judged):
        found = Tier.GUARANTEE
    elif asked.of_class.completes_gang or (asked.surges and not limits.beside_guarantees(asked, use)):
        found = Tier.REPLACEMENT
    elif within or (is_idle and may_exceed and (is_parked or short) and may_exceed_share(asked)):
        found = Tier.SHARE
    if within and found > Tier.GUARANTEE and (plain := tenant.plain_share) is not None:
        return Entitlement(found, asked, judged, True, any(after[r] > plain.get(r, 0) for r in judged))
    return Entitlement(found, asked, judged, within)


def lacking(store: Store, asked: Assignment) -> list[str]:
    """The shared resources that it finds too little of, reservations aside."""
    pool = store.tree.rules.pool
    passed = [(each.kind, name) for each in limits.shared(asked) for name in each.exceeded()]
    found = [name for _, name in passed]
    (trial := Transaction(store, FIRST)).stay = advance.stay(store, asked)
    if not placement.place(trial, asked.needs):
        is_plain = len(asked.needs) == 1 and asked.of_pool.keys() <= {"pods", *found}
        found += () if is_plain else placement.lacking(store, asked.needs)
        if not found and any(shape.minds_peers for shape, _ in asked.needs):
            found = [name for name in asked.of_pool if "/" in name]
        found = found or list(asked.of_pool)  # if each is free somewhere, and never together, they all count
    found = resources.finest(found) + [name for kind, name in passed if kind == "group"]
    return [name for name in dict.fromkeys(found) if name in pool and name in asked.of_pool]


def is_scarce(store: Store, resource: str, more: int = 0) -> bool:
    """Whether pods run and wait for more of it than the pool has."""
    root = store.tree.root
    more += root.kept.get(resource, 0) + store.wanted.get(resource, 0)
    return root.taken(resource) + more > root.limit.get(resource, NEVER)


def is_guaranteed(queue: Queue, asked: Assignment, use: Amounts, judged: list[str]) -> bool:
    """Whether so much use is within its guarantee, in the resources that the guarantee names.

    A guarantee of devices covers the CPU and memory to run them, as far as the tenant is assured of those.
    """
    if not queue.guarantee:
        return False
    if queue.advance:
        resources.add(use := dict(use), queue.on_top, -1)
    is_assured = all(use.get(name, 0) <= queue.assured.get(name, -1) for name in judged)
    if judged and is_assured and not any("/" in name or name in queue.guarantee for name in judged):
        judged = [name for name in asked.of_pool if "/" in name]
    named = [{name, resources.plain(name)} & queue.guarantee.keys() for name in judged]
    is_within = (any(use.get(r, 0) <= queue.guarantee[r] for r in either) for either in named if either)
    return any(named) and all(is_within)


def may_exceed_share(asked: Assignment) -> bool:
    """Whether way may be made for a request that is larger than its tenant's share."""
    tenant = asked.queue
    likes: list[Hashable] = [*asked.of_pool.items(), *(frozenset(s.requests.items()) for s, _ in asked.needs)]
    if limits.spent(asked):
        return False
    if not tenant.queued or (tenant.fleet and tenant.fleet.served) or tenant.cool_downs.keys() & likes:
        return False
    return all(each.weight for each in tenant.path) and not limits.beside_guarantees(asked)
