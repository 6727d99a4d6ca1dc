"""Whether and when a request preempts: for idleness, by reclaim, by priority, for its user, or by moves."""

from itertools import chain
from typing import Literal

from fleetshare.engine.scheduler import (
    advance,
    among_users,
    commit,
    guests,
    idleness,
    limits,
    preemption,
    victims,
)
from fleetshare.engine.scheduler.advance_reclaim import ForReservation
from fleetshare.engine.scheduler.among_users import AmongUsers
from fleetshare.engine.scheduler.consolidation import Consolidation
from fleetshare.engine.scheduler.entitlement import Entitlement, Tier
from fleetshare.engine.scheduler.idleness import ForIdleness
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

_Kind = Literal[
    "idle", "guests", "reclaim", "as one", "reserved", "priority", "users", "users as one", "move"
]
"""Whom a search may take, in the order in which they are tried."""
_RULES: dict[_Kind, type[Reclaim]] = {"idle": ForIdleness, "move": Consolidation}
_OF_USERS: tuple[_Kind, ...] = "users", "users as one"
Outcome = Literal["nominated", "blocked", "needs shares"]


class Preemptor:
    def __init__(self, store: Store, pending: Pending, lifecycle: Lifecycle, shares: Shares) -> None:
        self._store, self._pending, self._lifecycle, self._shares = store, pending, lifecycle, shares
        self._may_evict = self._has_exact_shares = False
        self.failed: dict[object, tuple[Rank, Reclaim]] = {}
        """The searches of this cycle that found nothing. One at a later rank could only find less."""
        self._idle: dict[Record, None] = {}
        self._at_the_cap: tuple[RequestClass, float] | None = None
        """The class that waits for the cap, and until when. Later ones must not use that up."""

    def begin(self, *, may_evict: bool) -> None:
        """A cycle begins, and its shares are known."""
        if may_evict and not self._may_evict:
            self._store.changes.victims = True
        self._may_evict, self._has_exact_shares = may_evict, self._shares.are_exact
        self.failed.clear()
        self._idle = idleness.victims(self._store)

    def preempt(self, waiting: RequestClass, blocked: Blocked, now: float) -> InTurns[Outcome]:
        store, lead, rules = self._store, waiting.first.pods[0], self._store.tree.rules
        if waiting.key.only_borrows:
            return "blocked"
        present = guests.present(waiting)
        ways = _ways(rules, waiting, blocked, has_guests=bool(present), has_idle=bool(self._idle))
        has_users = rules.evict and waiting.queue.users.rules is not None
        if not (ways or has_users or (rules.evict and victims.priority_of(waiting) > -NEVER)):
            self._expect(waiting, blocked, NEVER)
            return "blocked"
        patience = rules.reclaim_after * (waiting.rank[0] != Tier.RESERVED)
        at = max(waiting.first.since + patience, waiting.search_at, waiting.queue.search_at)
        if at > now:
            if not waiting.search_gap and any(self._has_a_chance(waiting, *each) for each in ways):
                blocked.evicts_at = at
            store.timers.set(waiting, at)
            return "blocked"
        # A job that was requeued may never start, whatever is evicted for it.
        is_able = self._may_evict and (lead.namespace, lead.job) not in store.back_offs
        reasons, until, due, found_for = dict[NoVictim, None](), NEVER, NEVER, list[Entitlement]()
        of_users, users_at = dict[NoVictim, None](), NEVER
        if has_users:
            own = among_users.ways(store, waiting, now)
            ways += [(kind, each) for kind in _OF_USERS for each in own]
            ways.sort(key=lambda each: each[0] == "move")
        for kind, way in ways if is_able else ():
            if kind in ("as one", "users as one") and way in found_for:
                continue
            rule, found = yield from self._search(kind, waiting, way, present, now)
            found_for += [way] * found
            if found and rule.due > now:
                due, rule.reasons = min(due, rule.due), {NoVictim("patient"): None}
            elif (
                found
                and (way.within or kind in _OF_USERS)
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
                if not rule.any_size:  # from then on more may be taken
                    users_at = min(users_at, rule.since + rules.reclaim_within)
                    due = min(due, users_at) if NoVictim("too large") in of_users else due
        evicts_at, until = until, min(until, users_at)
        # From then on more may be taken.
        if (overdue := victims.waits_since(waiting) + rules.reclaim_within) > now and reasons:
            until, due = min(until, overdue), min(due, overdue if NoVictim("too large") in reasons else NEVER)
        blocked.reasons, blocked.due = list(reasons)[:_MOST_REASONS], due
        blocked.among_users = list(of_users)[:_MOST_REASONS]
        self._pending.found_no_victims(waiting, until, now)
        self._expect(waiting, blocked, min(evicts_at, due))
        return "blocked"

    def _has_a_chance(self, waiting: RequestClass, kind: _Kind, way: Entitlement) -> bool:
        """Before any search."""
        others = (more for tenant, more in self._pending.borrowed.items() if tenant is not waiting.queue)
        return kind not in ("reclaim", "as one") or any(more.keys() & way.lacking for more in others)

    def _expect(self, waiting: RequestClass, blocked: Blocked, evicts_at: float) -> None:
        """If that is later than before, more jobs may end in time to have its room."""
        store, is_later, blocked.evicts_at = self._store, evicts_at > blocked.evicts_at, evicts_at
        for node in waiting.reservation.by_node if is_later and store.timed and waiting.reservation else ():
            store.gained(node)

    def _search(
        self, kind: _Kind, waiting: RequestClass, way: Entitlement, present: dict[Record, None], now: float
    ) -> InTurns[tuple[Reclaim, bool]]:
        is_inside = kind in ("priority", *_OF_USERS)
        store, own = self._store, waiting.first.pods[0].pod_set
        rank = waiting.rank if is_inside or kind == "idle" else (way.tier, *waiting.rank[1:])
        trial, asked = Transaction(store, rank, When.SOON), way.asked
        trial.stay = advance.stay(store, asked)
        if is_inside:
            inside = (ByPriority if kind == "priority" else AmongUsers)(trial, way, waiting, now)
            inside.as_one = kind == "users as one"
            if inside.as_one and not inside.any_size:
                return inside, False
            store.work["searches"] += 1
            return inside, (yield from preemption.search(inside)) and bool(trial.victims)
        is_covered = way.tier == Tier.RESERVED and kind != "move"
        rule = (ForReservation if is_covered else _RULES.get(kind, Reclaim))(trial, way, waiting, now)
        rule.capped_until = now if is_covered else self._ready_at(waiting, 1, now)
        rule.as_one = kind in ("as one", "reserved")
        if rule.as_one and not (rule.any_size or rule.guaranteed):
            return rule, False
        if kind != "move":
            able = (each for each in self._idle if each.queue and each.counts_as_running and not each.noticed)
            idle = {each: None for each in able if not (each.pod_set and each.pod_set is own)}
            rule.guests, rule.idle = idle if kind == "idle" else present | idle, idle
            trial.as_guest = guests.is_welcome(store, waiting, asked, rank)
        if kind == "reserved" and isinstance(rule, ForReservation):
            rule.guests |= rule.on_its_nodes()
        limited = tuple(each for each in waiting.queue.path[1:] if each.limit)
        guaranteed = rule.guaranteed is waiting.queue or rule.guaranteed
        is_special = bool(asked.surges or present or waiting.queue.keep or is_covered or trial.stay)
        is_special |= kind == "idle" and (waiting.has_own_limits or any(x.pod_set is own for x in self._idle))
        is_special |= waiting.queue.displaced_until > now
        rights = kind, way.within, guaranteed, limited, asked.ungated, is_special and waiting
        alike = asked.needs, tuple(way.lacking), rights, rule.any_size, rule.is_last_resort, trial.as_guest
        if (earlier := self.failed.get(alike)) and earlier[0] <= rank:
            rule.reasons, rule.until = earlier[1].reasons, earlier[1].until
            return rule, False
        if kind not in ("idle", "guests"):
            rule.find_tenants([q for q, more in self._pending.borrowed.items() if more.keys() & way.lacking])
        has_candidates = bool(rule.tenants or kind in ("idle", "guests", "reserved"))
        store.work["searches"] += has_candidates
        is_coming = kind == "reclaim" and (store.terminating or rule.guests)
        if (has_candidates or is_coming) and (yield from preemption.search(rule)):
            return rule, kind != "idle" or bool(trial.victims)
        self.failed[alike] = rank, rule
        return rule, False

    def _nominate(self, waiting: RequestClass, way: Entitlement, rule: Reclaim, now: float) -> bool:
        trial = rule.trial
        units, staying = preemption.competing(rule) if way.within else ([], "")
        if staying and trial.victims:
            rule.reasons = {NoVictim("competing", staying): None}
            return False
        count = charged(chain(trial.victims, *units)) * (way.tier != Tier.RESERVED)
        ready_at = self._ready_at(waiting, count, now)
        if trial.victims and not self._cap_taken_until(waiting, now):
            self._at_the_cap = (waiting, ready_at + _TURN_SECONDS) if ready_at > now else None
        if ready_at > now:
            rule.reasons = {NoVictim("rate", self._store.tree.rules.evictions_a_minute): None}
            rule.until = ready_at
            return False
        commit.nominate(self._lifecycle, rule, way, waiting, units, self._idle)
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
    rules: Rules, waiting: RequestClass, blocked: Blocked, *, has_guests: bool, has_idle: bool
) -> list[tuple[_Kind, Entitlement]]:
    entitled = [each for each in waiting.entitlements if each.lacking]
    within = [each for each in entitled if each.within]
    owed = [each for each in within if not each.by_past_use]
    lowest = min(waiting.queue.preemptible.priorities, default=NEVER)
    may_displace = blocked.cause != "behind" and victims.priority_of(waiting) > lowest
    by_kind: dict[_Kind, list[Entitlement]] = {
        "idle": _any_way(waiting) if has_idle and blocked.cause != "behind" and not waiting.ungated else [],
        "guests": within * has_guests,
        "reclaim": owed,
        "as one": owed,
        "reserved": [each for each in owed if each.tier == Tier.RESERVED],
        "priority": _any_way(waiting) if may_displace else [],
        "move": entitled * rules.consolidate,
    }
    kinds = (kind for kind in by_kind if rules.evict or kind in ("idle", "move"))
    return [(kind, way) for kind in kinds for way in by_kind[kind]]


def _any_way(waiting: RequestClass) -> list[Entitlement]:
    """Its ways, but for those that a limit bars under which no eviction makes room."""
    return [
        Entitlement(Tier.BORROWING, each, sorted(each.of_pool.keys() - {"pods"}, key=devices_first), False)
        for each in waiting.feasible
        if not limits.first_exceeded(limit for limit in limits.own(each) if limit.kind not in limits.OF_USE)
    ]
