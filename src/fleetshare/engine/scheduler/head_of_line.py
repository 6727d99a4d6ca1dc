"""Keep a tenant's later requests from starving its first one, which is too large to have room reserved.

They may overtake it until nothing but overtakers keeps it out. Then they wait for it. If no overtaker ends
within its patience they may go again, and those that run count as here to stay.
"""

from dataclasses import dataclass, field

from fleetshare.engine.scheduler import entitlement, limits
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.reservations import PATIENCE_SECONDS
from fleetshare.engine.scheduler.store import Store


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
    tenant, order = admitted.queue, admitted.first.order
    ahead = (each for each in tenant.classes.values() if each.blocked and each.first.order < order)
    possible = (c for c in ahead if not (c.ungated or all(map(limits.beside_guarantees, c.feasible))))
    if first := min(possible, key=lambda each: each.first.order, default=None):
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
    passed, asked = current(waiting.queue), waiting.feasible[0]
    if passed is None or waiting.first.order <= passed.waiting.first.order:
        return False
    if waiting.key.completes_gang or waiting.ungated or asked.surges:
        return False
    if passed.until is not None and now >= passed.until:
        passed.until, passed.since, passed.by, passed.patience = None, now, {}, 2 * passed.patience
    elif passed.until is None and now >= max(passed.since + store.tree.rules.reclaim_after, passed.look_at):
        passed.look_at, first = now + len(passed.by) / 1000, passed.waiting
        if passed.by and not first.entitlements and any(_helps(store, passed, x) for x in first.feasible):
            passed.until = now + passed.patience
            store.timers.set((waiting.queue, "overtaken"), passed.until)
    needs = (a.charges.get(passed.limit, {}) if passed.limit else a.of_pool for a in waiting.feasible)
    return passed.until is not None and not any(map(passed.keys.isdisjoint, needs))


def _helps(store: Store, passed: Overtaken, asked: Assignment) -> bool:
    tenant = asked.queue
    if exceeded := [each for each in limits.own(asked) if each.exceeded()]:
        if exceeded[0].kind in ("user", "spent"):  # it does not help that others wait
            return False
        keys = exceeded[0].exceeded()
    else:
        keys = entitlement.judge(store, asked, {}).lacking
        most = {name: max(tenant.share.get(name, 0), asked.of_pool[name]) for name in keys}
        is_past_share = any(n > tenant.share.get(name, 0) for name, n in most.items())
        if is_past_share and not entitlement.may_exceed_share(asked):
            return False
        exceeded = [Limit("tenant", tenant, asked.of_pool, {r: tenant.counted(r) for r in keys}, most)]
    passed.limit, passed.keys = exceeded[0].name, frozenset(keys)
    return not any(each.less(passed.by).exceeded() for each in exceeded)
