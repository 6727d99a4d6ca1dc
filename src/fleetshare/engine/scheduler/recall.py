"""Take back what Queue tenants have of a group's limit, for a claimant that has no request here.

That is a fleet's tenant, which may wait in any cluster, or a Quota tenant, whose pods are refused meanwhile.
"""

from collections.abc import Iterator

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import notices, reasons, victims
from fleetshare.engine.scheduler.lifecycle import Lifecycle
from fleetshare.engine.scheduler.model import Reason
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.rate_limit import charged
from fleetshare.engine.scheduler.shares import Shares
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, Transaction
from fleetshare.engine.scheduler.workloads import started, unit_of


class Recall:
    def __init__(self, store: Store, lifecycle: Lifecycle, shares: Shares) -> None:
        self._store, self._lifecycle, self._shares = store, lifecycle, shares
        self._watched: list[Queue] = []
        """The tenants that the hub has recalled, and the limited groups that have Quota tenants."""
        self._since: dict[tuple[str, bool], float] = {}
        """By name, and whether it is a group: from when it has had to give back."""
        self._noticed: dict[tuple[str, bool], list[Record]] = {}

    def rules_changed(self) -> None:
        tree = self._store.tree
        recalled = (each for each in tree.tenants.values() if each.fleet and each.fleet.recalled)
        groups = (each for each in tree.groups.values() if each.limit and each.set_aside)
        self._watched = [*recalled, *groups] if tree.rules.evict else []

    def run(self, now: float, *, may_evict: bool) -> None:
        store, owing = self._store, [q for q in self._watched if q.rules or any(_overdrawn(q, q.terminating))]
        self._since = {key: self._since.get(key, now) for key in ((q.name, q.rules is None) for q in owing)}
        until = NEVER
        for key, noticed in list(self._noticed.items()):
            # Those whose time has come are chosen again below, if they are still needed.
            if key not in self._since or (
                may_evict and any(0 < each.past.evict_at <= now for each in noticed)
            ):
                notices.reprieve(store, self._noticed.pop(key))
        for queue, since in zip(owing, self._since.values()) if may_evict else ():
            if (ready_at := since + store.tree.rules.reclaim_after) > now:
                until = min(until, ready_at)
            elif queue.rules is None and not self._shares.are_exact:
                self._shares.are_wanted = True
            else:
                until = min(until, self._evict(queue, since + store.tree.rules.reclaim_within, now))
        due = (each.past.evict_at for own in self._noticed.values() for each in own if each.noticed)
        store.timers.set("recall", min((until, *(each for each in due if each > now))))

    def _evict(self, queue: Queue, overdue_at: float, now: float) -> float:
        """Return when to come again."""
        store, rule, until = self._store, victims.Rule(Transaction(self._store, FIRST), now), NEVER
        for record in list(
            victims.candidates((q for q in store.tree.tenants.values() if queue in q.path), now)
        ):
            tenant, rule.trial.disrupted = store.tree.tenants[record.namespace], None
            # A fleet's tenant has its part of the limit for its share.
            bounds = (
                queue.limit
                if queue.rules
                else {r: tenant.share.get(r, 0) for r in _overdrawn(queue, queue.going)}
            )
            above = {r: n for r, most in bounds.items() if (n := tenant.confirmed(r) - most) > 0}
            if record.is_going or above.keys().isdisjoint(record.of_pool):
                continue
            unit, keeps_one = unit_of(record), queue.fleet and queue.fleet.keeps_one
            amounts = resources.total(*(each.of_pool for each in unit))
            if keeps_one and all(amounts.get(name) == tenant.confirmed(name) for name in above):
                break
            is_too_large = queue.rules and not any(0 < amounts.get(r, 0) <= 2 * n for r, n in above.items())
            if is_too_large and now < overdue_at:
                until = min(until, overdue_at)
            elif rule.allows(tenant, unit, started(unit)):
                why = reasons.recalled(tenant, queue, list(above))
                until = min(until, self._take(queue, dict.fromkeys(unit, why), now))
        return min(until, rule.until)

    def _take(self, queue: Queue, told: dict[Record, Reason], now: float) -> float:
        cap = self._lifecycle.rate_limit
        if (ready_at := cap.ready_at(charged(told), now)) > now:
            return ready_at
        if (at := notices.ends_at(self._store, told, now)) > now:
            notices.give(self._store, cap, told, at, now)
            self._noticed.setdefault((queue.name, queue.rules is None), []).extend(told)
        else:
            self._lifecycle.evict(told, now)
        return NEVER


def _overdrawn(group: Queue, going: Amounts) -> Iterator[str]:
    """What its Queue tenants have some of, that its limit keeps for its Quota tenants."""
    for name in group.limit.keys() & group.set_aside.keys():
        is_passed = group.taken(name) - going.get(name, 0) > group.limit[name]
        if is_passed and group.for_quotas[name] > group.used_by_quotas.get(name, 0):
            yield name
