"""Gather room in a tenant's share, and under its limits, for the job whose turn it is among its users.

That is its first job which is bumped, within its user's share, or of a user who runs nothing. Later jobs wait
unless they leave room for it. If it gets no nearer for a while they go again, under `head_of_line`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import nsmallest
from operator import attrgetter

from fleetshare.engine.scheduler import among_users, backfill, limits, placement
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.scheduler.nodes import PLENTY
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.reservations import PATIENCE_SECONDS
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import LAST, Transaction

_MOST_JUDGED = 8
_ORDER = attrgetter("first.order")


@dataclass(slots=True)
class SetAside:
    lead: Record
    since: float
    """When a later job first had to wait, or it last got nearer."""
    lows: dict[tuple[str, str, str], int] = field(default_factory=dict)
    """The least use since then, under each key of each bound."""
    has_lapsed: bool = False


def bars(store: Store, waiting: RequestClass, now: float) -> Record | None:
    """A pod of the earlier job that it has to wait for, if it has to."""
    tenant, key, order = waiting.queue, waiting.key, waiting.first.order
    if len(tenant.classes) == 1 or key.completes_gang or waiting.ungated or key.role == "worker":
        return None
    user = waiting.first.pods[0].alike.user
    earlier = [c for c in tenant.classes.values() if c.first.order < order and _is_candidate(c, user)]
    if not earlier or waiting.feasible[0].surges or all(map(limits.barring, waiting.feasible)):
        return None
    for first in nsmallest(_MOST_JUDGED, earlier, key=_ORDER):
        if bounds := next(filter(None, (list(_bounds(store, first, x, user)) for x in first.feasible)), None):
            is_barred = not any(all(x.leaves_room(each) for x in bounds) for each in waiting.feasible)
            is_barred = is_barred and not _ends_before(store, waiting, first, bounds, now)
            if not (is_barred and any(_could_go(store, each, bounds) for each in waiting.feasible)):
                return None
            if _goes_on(store, first, bounds, now):
                return first.first.pods[0]
    return None


def _is_candidate(first: RequestClass, later_user: str) -> bool:
    lead, kept = first.first.pods[0], first.set_aside
    if (
        first.ungated
        or first.key.only_borrows
        or not first.feasible
        or (kept and kept.lead is lead and kept.has_lapsed)
    ):
        return False
    return bool(first.queue.users.rules) or _is_bumped_past(lead.alike, later_user)


def _is_bumped_past(lead: Pod, user: str) -> bool:
    return lead.bump.by_admin or (bool(lead.bump.at) and lead.user == user)


def _bounds(store: Store, first: RequestClass, asked: Assignment, later_user: str) -> Iterator[Limit]:
    """Those under which room is set aside for it. None if it is not its turn."""
    tenant, lead = first.queue, first.first.pods[0].alike
    own = [each for each in limits.own(asked) if each.kind in limits.OF_USE and each.kind != "user"]
    names, barring = among_users.contended(store, asked), limits.barring(asked)
    if barring and not names:
        return
    if not _is_bumped_past(lead, later_user):
        user = tenant.users.get(lead.user)
        is_idle = user.rules.weight and user.counted.keys().isdisjoint(names or asked.of_pool)
        if not (is_idle or tenant.users.is_within(user, asked.of_pool, names)):
            return
    yield from own
    if barring is None and names and all(asked.of_pool[r] <= tenant.share.get(r, 0) for r in names):
        share = {name: tenant.share[name] for name in names}
        yield Limit("tenant", tenant, asked.of_pool, {name: tenant.counted(name) for name in names}, share)


def _ends_before(
    store: Store, waiting: RequestClass, first: RequestClass, bounds: list[Limit], now: float
) -> bool:
    """The earlier job starts once it fits its bounds, and its room is there or others have had theirs."""
    if not waiting.key.limit:
        return False
    at = backfill.under(bounds, first.queue.ending)[0]
    earlier = store.reservations[: store.rank_index(first.rank)]
    if kept := [first.reservation] if first.reservation and first.reservation.slots else earlier:
        at = max(at, min(each.needed_at for each in kept))
    return backfill.ends_by(waiting.first.pods, now) <= at < NEVER


def _could_go(store: Store, later: Assignment, bounds: list[Limit]) -> bool:
    """Or could reclaim room. Otherwise nothing is kept from it, and the time does not count."""
    is_within = not any(x._replace(asked=x.charge_of(later)).exceeded() for x in bounds)
    return is_within or placement.place(Transaction(store, LAST), later.needs)


def _goes_on(store: Store, first: RequestClass, bounds: list[Limit], now: float) -> bool:
    """It gets nearer as its tenant's use falls to new lows, and once entitled, as its reservation gains."""
    if (kept := first.set_aside) is None or kept.lead is not first.first.pods[0]:
        kept = first.set_aside = SetAside(first.first.pods[0], now)
    if first.entitlements:
        kept.since = max(
            kept.since, first.entitled_at, first.reservation.gained_at if first.reservation else 0
        )
    for each in bounds:
        for key in each.asked.keys() & each.most.keys():
            if (used := each.used.get(key, 0)) < kept.lows.get(where := (each.kind, each.name, key), PLENTY):
                kept.lows[where], kept.since = used, now
    until = kept.since + PATIENCE_SECONDS
    if now < until:
        store.timers.set((first.queue, "set aside"), until)
    kept.has_lapsed = now >= until
    return not kept.has_lapsed
