"""Whether and when a request preempts: by reclaim, by priority, for its user, and then by moving pods."""

from itertools import chain
from typing import Literal

from fleetshare.engine.scheduler import among_users, commit, guests, limits, preemption, victims
from fleetshare.engine.scheduler.among_users import AmongUsers
from fleetshare.engine.scheduler.consolidation import Consolidation
from fleetshare.engine.scheduler.entitlement import Entitlement, Tier
from fleetshare.engine.scheduler.lifecycle import Lifecycle
from fleetshare.engine.scheduler.model import Rules
from fleetshare.engine.scheduler.pending import Blocked, NoVictim, Pending, RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.preemption import InTurns
from fleetshare.engine.scheduler.rate_limit import charged
from fleetshare.engine.scheduler.shares import Shares
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import Rank, Transaction, When
from fleetshare.engine.scheduler.victims import ByPriority, Reclaim
from fleetshare.engine.words import devices_first

_MOST_REASONS = 3
_TURN_SECONDS = 0.5  # in which the request that has waited for the cap has that to itself

_Kind = Literal["guests", "reclaim", "as one", "priority", "users", "move"]
"""Whom a search may take, in the order in which they are tried."""
Outcome = Literal["nominated", "blocked", "needs shares"]


class Preemptor:
    def __init__(self, store: Store, pending: Pending, lifecycle: Lifecycle, shares: Shares) -> None:
        self._store, self._pending, self._lifecycle, self._shares = store, pending, lifecycle, shares
        self._may_evict = self._has_exact_shares = False
        self.failed: dict[object, tuple[Rank, Reclaim]] = {}
        """The searches of this cycle that found nothing. One at a later rank could only find less."""
        self._at_the_cap: tuple[RequestClass, float] | None = None
        """The class that waits for the cap, and until when. Later ones must not use that up."""

    def begin(self, *, may_evict: bool) -> None:
        """A cycle begins, and its shares are known."""
        if may_evict and not self._may_evict:
            self._store.changes.victims = True
        self._may_evict, self._has_exact_shares = may_evict, self._shares.are_exact
        self.failed.clear()

    def preempt(self, waiting: RequestClass, blocked: Blocked, now: float) -> InTurns[Outcome]:
        store, lead, rules = self._store, waiting.first.pods[0], self._store.tree.rules
        present = guests.present(waiting)
        ways = _ways(rules, waiting, blocked, has_guests=bool(present))
        has_users = rules.evict and waiting.queue.users.rules is not None
        if not (ways or has_users or (rules.evict and victims.priority_of(waiting) > -NEVER)):
            return "blocked"
        at = max(waiting.first.since + rules.reclaim_after, waiting.search_at, waiting.queue.search_at)
        if at > now:
            store.timers.set(waiting, at)
            return "blocked"
        # A job that was requeued may never start, whatever is evicted for it.
        is_able = self._may_evict and (lead.alike.namespace, lead.job) not in store.back_offs
        reasons, until, due, found_for = dict[NoVictim, None](), NEVER, NEVER, list[Entitlement]()
        of_users = dict[NoVictim, None]()
        if has_users:
            ways += [("users", each) for each in among_users.ways(store, waiting, now)]
            ways.sort(key=lambda each: each[0] == "move")
        for kind, way in ways if is_able else ():
            if kind == "as one" and way in found_for:
                continue
            rule, found = yield from self._search(kind, waiting, way, present, now)
            found_for += [way] * found
            if found and rule.due > now:
                due, rule.reasons = min(due, rule.due), {NoVictim("patient"): None}
            elif (
                found
                and (way.within or kind == "users")
                and rule.trial.victims
                and not self._has_exact_shares
            ):
                return "needs shares"
            elif found and self._nominate(waiting, way, rule, now):
                return "nominated"
            until = min(until, rule.until, due)
            if kind == "as one" and rule.guaranteed and rule.last_resort_at > now:
                until = min(until, rule.last_resort_at)
            if kind == "reclaim":
                reasons |= rule.reasons or {NoVictim("no room"): None}
            elif kind == "users":
                of_users |= rule.reasons or {NoVictim("no room"): None}
                due = (
                    min(due, rule.since + rules.reclaim_within) if NoVictim("too large") in of_users else due
                )
        # From then on more may be taken.
        if (overdue := victims.waits_since(waiting) + rules.reclaim_within) > now and reasons:
            until, due = min(until, overdue), min(due, overdue if NoVictim("too large") in reasons else NEVER)
        blocked.reasons, blocked.due = list(reasons)[:_MOST_REASONS], due
        blocked.among_users = list(of_users)[:_MOST_REASONS]
        self._pending.found_no_victims(waiting, until, now)
        return "blocked"

    def _search(
        self, kind: _Kind, waiting: RequestClass, way: Entitlement, present: dict[Record, None], now: float
    ) -> InTurns[tuple[Reclaim, bool]]:
        is_inside = kind in ("priority", "users")
        store, rank = self._store, waiting.rank if is_inside else (way.tier, *waiting.rank[1:])
        trial, asked = Transaction(store, rank, When.SOON), way.asked
        if is_inside:
            store.work["searches"] += 1
            inside = (AmongUsers if kind == "users" else ByPriority)(trial, way, waiting, now)
            return inside, (yield from preemption.search(inside)) and bool(trial.victims)
        rule = (Consolidation if kind == "move" else Reclaim)(trial, way, waiting, now)
        rule.capped_until, rule.as_one = self._ready_at(waiting, 1, now), kind == "as one"
        if rule.as_one and not (rule.any_size or rule.guaranteed):
            return rule, False
        if kind != "move":
            rule.guests, trial.as_guest = present, guests.is_welcome(store, waiting, asked, rank)
        limited = tuple(each for each in waiting.queue.path[1:] if each.limit)
        guaranteed = rule.guaranteed is waiting.queue or rule.guaranteed
        is_special = bool(asked.surges or present or waiting.queue.keep)
        rights = kind, way.within, guaranteed, limited, asked.ungated, is_special and waiting
        alike = asked.needs, tuple(way.lacking), rights, rule.any_size, rule.is_last_resort, trial.as_guest
        if (earlier := self.failed.get(alike)) and earlier[0] <= rank:
            rule.reasons, rule.until = earlier[1].reasons, earlier[1].until
            return rule, False
        if kind != "guests":
            rule.find_tenants([q for q, more in self._pending.borrowed.items() if more.keys() & way.lacking])
        has_candidates = bool(rule.tenants or kind == "guests")
        store.work["searches"] += has_candidates
        is_coming = kind == "reclaim" and (store.terminating or rule.guests)
        if (has_candidates or is_coming) and (yield from preemption.search(rule)):
            return rule, True
        self.failed[alike] = rank, rule
        return rule, False

    def _nominate(self, waiting: RequestClass, way: Entitlement, rule: Reclaim, now: float) -> bool:
        trial = rule.trial
        units, staying = preemption.competing(rule) if way.within else ([], "")
        if staying and trial.victims:
            rule.reasons = {NoVictim("competing", staying): None}
            return False
        ready_at = self._ready_at(waiting, charged(chain(trial.victims, *units)), now)
        if trial.victims and not self._cap_taken_until(waiting, now):
            self._at_the_cap = (waiting, ready_at + _TURN_SECONDS) if ready_at > now else None
        if ready_at > now:
            rule.reasons = {NoVictim("rate", self._store.tree.rules.evictions_a_minute): None}
            rule.until = ready_at
            return False
        commit.nominate(self._lifecycle, rule, way, waiting, units)
        self.failed.clear()
        return True

    def _ready_at(self, waiting: RequestClass, count: int, now: float) -> float:
        taken_until = self._cap_taken_until(waiting, now) if count else None
        return taken_until or self._lifecycle.rate_limit.ready_at(count, now)

    def _cap_taken_until(self, waiting: RequestClass, now: float) -> float | None:
        """Until when an earlier request has the cap to itself."""
        first, until = self._at_the_cap or (waiting, now)
        return until if first.entitlements and first.rank < waiting.rank and now < until else None


def _ways(
    rules: Rules, waiting: RequestClass, blocked: Blocked, *, has_guests: bool
) -> list[tuple[_Kind, Entitlement]]:
    entitled = [each for each in waiting.entitlements if each.lacking]
    within = [each for each in entitled if each.within]
    owed = [each for each in within if not each.by_past_use]
    lowest = min(waiting.queue.preemptible.priorities, default=NEVER)
    may_displace = blocked.cause != "behind" and victims.priority_of(waiting) > lowest
    by_kind: dict[_Kind, list[Entitlement]] = {
        "guests": within * has_guests,
        "reclaim": owed,
        "as one": owed,
        "priority": _by_priority(waiting) if may_displace else [],
        "move": entitled * rules.consolidate,
    }
    return [(kind, way) for kind, ways in by_kind.items() if rules.evict or kind == "move" for way in ways]


def _by_priority(waiting: RequestClass) -> list[Entitlement]:
    """Its ways, but for those that a limit bars under which no eviction makes room."""
    return [
        Entitlement(Tier.BORROWING, each, sorted(each.of_pool.keys() - {"pods"}, key=devices_first), False)
        for each in waiting.feasible
        if not limits.first_exceeded(limit for limit in limits.own(each) if limit.kind not in limits.OF_USE)
    ]
