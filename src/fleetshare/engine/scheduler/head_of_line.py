"""Keep a tenant's later requests from starving its first one, which is too large to have room reserved.

They may overtake it until nothing but overtakers keeps it out. Then they wait for it. If no overtaker ends
within its patience they may go again, and those that run count as here to stay.

Time limits say more: a job that ends before the first could start always may, and if that start is soon, no
other takes its room.
"""

from dataclasses import dataclass, field

from fleetshare.engine.scheduler import backfill, entitlement, limits
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.reservations import PATIENCE_SECONDS
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER


@dataclass(slots=True)
class Overtaken:
    waiting: RequestClass
    lead: Record
    since: float
    by: dict[Record, None] = field(default_factory=dict)
    patience: float = PATIENCE_SECONDS
    look_at: float = 0
    """Looking costs a pass over the overtakers, so in a burst it is done ever less often."""
    until: float | None = None
    """Set while later requests must wait, if they need any of `keys`."""
    limit: str = ""
    """The hard limit that `keys` belong to. Empty if they are resources."""
    keys: frozenset[str] = frozenset()


def note(admitted: RequestClass, now: float) -> None:
    """Its first request is being admitted."""
    tenant = admitted.queue
    if first := _first_before(admitted, is_parked=True):
        passed = current(tenant)
        if passed is None or (passed.until is None and passed.lead is not first.first.pods[0]):
            passed = tenant.overtaken = Overtaken(first, first.first.pods[0], now)
        passed.by.update(dict.fromkeys(admitted.first.pods))


def left(store: Store, record: Record, now: float) -> None:
    """This pod is gone."""
    if record.queue and (passed := record.queue.overtaken) and record in passed.by:
        del passed.by[record]
        if passed.until:
            passed.until = now + passed.patience
            store.timers.set((record.queue, "overtaken"), passed.until)


def current(tenant: Queue) -> Overtaken | None:
    passed = tenant.overtaken
    if passed and not (passed.waiting.feasible and passed.lead in passed.waiting.first.pods):
        tenant.overtaken = None
    return tenant.overtaken


def bars(store: Store, waiting: RequestClass, now: float) -> bool:
    """Whether it must wait for an earlier request of its tenant."""
    passed = current(waiting.queue)
    if passed is None or waiting.first.order <= passed.waiting.first.order or _is_exempt(waiting):
        return False
    if passed.until is not None and now >= passed.until:
        passed.until, passed.since, passed.by, passed.patience = None, now, {}, 2 * passed.patience
    elif passed.until is None and now >= max(passed.since + store.tree.rules.reclaim_after, passed.look_at):
        passed.look_at, first = now + len(passed.by) / 1000, passed.waiting
        if passed.by and not first.entitlements and any(_helps(store, passed, x) for x in first.feasible):
            passed.until = now + passed.patience
            store.timers.set((waiting.queue, "overtaken"), passed.until)
    needs = (a.charges.get(passed.limit, {}) if passed.limit else a.of_pool for a in waiting.feasible)
    if passed.until is None or any(map(passed.keys.isdisjoint, needs)):
        return False
    return not waiting.queue.ending or _delays(store, waiting, passed.waiting, now, NEVER) is not False


def would_delay(store: Store, waiting: RequestClass, now: float) -> Record | None:
    """A pod of its tenant's first request, if time limits give that a start soon that this would put off."""
    ending, soon = waiting.queue.ending, now + backfill.SOON_SECONDS
    if not ending or ending[0].ends_at > soon or waiting.key.role == "worker" or _is_exempt(waiting):
        return None
    if (first := _first_before(waiting, is_parked=False)) is None or first.entitlements:
        return None
    return first.first.pods[0] if _delays(store, waiting, first, now, soon) else None


def _delays(store: Store, later: RequestClass, first: RequestClass, now: float, by: float) -> bool | None:
    """None unless time limits say that the first will fit its tenant's bounds, by then."""
    if not limits.first_exceeded(bounds := _bounds(store, first.feasible[0])):
        return None
    at, then = backfill.under(bounds, first.queue.ending, by)
    if at == NEVER:
        return None
    is_harmless = any(all(x.leaves_room(each) for x in then) for each in later.feasible)
    return not is_harmless and backfill.ends_by(later.first.pods, now) > at


def _is_exempt(waiting: RequestClass) -> bool:
    return waiting.key.completes_gang or waiting.ungated or waiting.feasible[0].surges


def _first_before(later: RequestClass, *, is_parked: bool) -> RequestClass | None:
    order, classes = later.first.order, later.queue.classes.values()
    ahead = (each for each in classes if (each.blocked or not is_parked) and each.first.order < order)
    gated = (each for each in ahead if not (each.ungated or each.key.only_borrows))
    possible = (each for each in gated if not all(map(limits.beside_guarantees, each.feasible)))
    return min(possible, key=lambda each: each.first.order, default=None)


def _helps(store: Store, passed: Overtaken, asked: Assignment) -> bool:
    if not (bounds := _bounds(store, asked)):
        return False
    first = bounds[0]
    passed.limit, passed.keys = (
        first.name,
        frozenset(first.exceeded() if limits.barring(asked) else first.most),
    )
    return not any(each.less(passed.by).exceeded() for each in bounds)


def _bounds(store: Store, asked: Assignment) -> list[Limit]:
    """Its tenant's limits that keep it out, or else its share. None if it does not help that others wait."""
    tenant = asked.queue
    if exceeded := [each for each in limits.own(asked) if each.exceeded()]:
        return [] if exceeded[0].kind in ("user", "spent") else exceeded
    keys = entitlement.judge(store, asked, {}).lacking
    most = {name: max(tenant.share.get(name, 0), asked.of_pool[name]) for name in keys}
    is_past_share = any(n > tenant.share.get(name, 0) for name, n in most.items())
    if is_past_share and not entitlement.may_exceed_share(asked):
        return []
    return [Limit("tenant", tenant, asked.of_pool, {r: tenant.counted(r) for r in keys}, most)]
