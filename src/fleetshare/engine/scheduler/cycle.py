"""One cycle: a pass over the requests that may have become able to go, in fair order.

It ends, since nothing that is parked in it wakes in it but by a change of its own tenant's rights, and each
attempt admits pods, nominates pods or parks a class.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Literal, TypeAlias

from fleetshare.engine.scheduler import (
    arrivals,
    backfill,
    commit,
    entitlement,
    guests,
    head_of_line,
    limits,
    notices,
    placement,
    reservations,
    set_aside,
    steering,
    successors,
)
from fleetshare.engine.scheduler.advance_plan import Planner
from fleetshare.engine.scheduler.entitlement import Tier
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.lifecycle import Lifecycle
from fleetshare.engine.scheduler.pending import Pending, RequestClass
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.preemption import InTurns
from fleetshare.engine.scheduler.preemptor import Preemptor
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.recall import Recall
from fleetshare.engine.scheduler.reservations import Nomination, Reservation, Succession
from fleetshare.engine.scheduler.shares import Shares
from fleetshare.engine.scheduler.store import Changes, Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import LAST, Rank, When
from fleetshare.engine.scheduler.turns import Turns
from fleetshare.engine.scheduler.workloads import BackOff, Idled, PodSet, Refusal, Workload

Steps: TypeAlias = Iterator[Callable[[], None] | None]
"""It yields None where its caller may attend to other things, or work for any thread to do first."""
_Outcome = Literal["admitted", "nominated", "blocked", "needs shares", "awaits binding"]


class Cycle:
    def __init__(self, store: Store) -> None:
        self.store, self.pending, self.shares = store, Pending(store), Shares(store)
        self.lifecycle = Lifecycle(store)
        self.preemptor = Preemptor(store, self.pending, self.lifecycle, self.shares)
        self.recall = Recall(store, self.lifecycle, self.shares)
        self.planner = Planner(store)
        self.awaits_binding = False
        """Whether the last cycle stopped for pods to be bound. That, or its time-out, starts the next."""
        self._gained: int | None = None
        """The nodes that have gained room which has yet to be offered. None if nothing has come free."""
        self._now = 0.0

    @property
    def due(self) -> float:
        store, has_waiting = self.store, bool(self.pending.parked)
        is_stale = store.changes or store.stale or store.stale_users
        is_unfinished = is_stale or self.pending.active or self.shares.are_wanted
        if is_unfinished and not self.awaits_binding:
            return self._now
        return min(store.timers.due, max(self.shares.due, self._now) if has_waiting else NEVER)

    def run(self, now: float, *, may_evict: bool, may_finish_gangs: bool) -> Steps:
        store, pending, self._now, self.awaits_binding = self.store, self.pending, now, False
        store.now = now
        store.work["cycles"] += 1

        # 1. Fire the timers that are due.
        if may_finish_gangs:
            self.lifecycle.finish_gangs(now)
        for subject in store.timers.take(now):
            self._time_out(subject)
            yield None

        # 2. Take in what has changed, and wake the classes that it concerns.
        yield from self._catch_up()
        is_contended = (
            pending.parked
            or store.successions
            or store.advance
            or any(entitlement.is_scarce(store, r) for r in store.tree.rules.pool)
        )
        is_due = self.shares.are_wanted or (is_contended and self.shares.due <= now)
        if is_due and not self.shares.are_exact:
            yield partial(self.shares.divide, now)
        self.shares.are_wanted = False
        self.preemptor.begin(may_evict=may_evict)
        yield from successors.review(store, now)
        changes, store.changes = store.changes, Changes()
        yield from self._wake(changes)
        self.recall.run(now, may_evict=may_evict)

        # 3. Try the nominated, and then each class: by tier, and within one down the tree in DRF order.
        if (changes or self._gained is not None) and not (yield from self._serve_nominations(may_evict)):
            return
        turns = Turns(store, pending, self._gained)
        yield from turns.fill()
        for waiting in turns:
            outcome = yield from self._attempt(waiting)
            if outcome in ("needs shares", "awaits binding"):
                self.shares.are_wanted = outcome == "needs shares"
                self.awaits_binding = outcome == "awaits binding"
                pending.activate(waiting)
                return
            if outcome != "blocked":
                yield from self.file(now)
                turns.went(waiting)
            yield None
        self._gained = None
        if store.advance:
            self.planner.watch()
        if may_evict and not self.shares.are_wanted and not store.changes:
            notices.withdraw(store)
        misnominated, store.misnominated = store.misnominated, {}
        store.decisions.withdrawals += [each.pod for each in misnominated if each.holds_room_in_vain]

    def _attempt(self, waiting: RequestClass) -> InTurns[_Outcome]:
        store, pending, now = self.store, self.pending, self._now
        store.work["attempts"] += 1
        afresh = pending.active.get(waiting, False)

        # 4. Check its tenant's own limits.
        may_wait = not ((use := waiting.queue.advance) and waiting.key in use.classes)
        earlier = (
            set_aside.bars(store, waiting, now) or head_of_line.would_delay(store, waiting, now)
            if may_wait
            else None
        )
        is_behind = earlier is not None or (may_wait and head_of_line.bars(store, waiting, now))
        ways = [] if is_behind else [a for a in waiting.feasible if not limits.barring(a)]

        # 5. Place it where nothing is reserved, or else outside the reservations that rank before it.
        if len(ways) > 1:  # a flavor within its share comes before one that it would borrow
            ways.sort(key=lambda each: entitlement.judge(store, each, {}, is_parked=False).tier)
        # A gang's own reserved nodes may be what fits it in one rack.
        has_gathered = (
            store.nodes.levels
            and len(waiting.first.pods) > 1
            and waiting.reservation
            and waiting.reservation.slots
        )
        if not has_gathered and (outcome := self._admit(waiting, [(each, LAST) for each in ways])):
            return outcome
        if ways and afresh and not pending.parked:  # the first to wait: shares begin to matter
            yield from self._update_demand()
            if self.shares.due <= now:
                return "needs shares"
        blocked = pending.park(waiting, "behind" if is_behind else "room" if ways else "limit")
        blocked.behind = earlier
        if afresh or not ways:
            for each in entitlement.review(store, pending, waiting.queue, now):
                if each is not waiting:
                    pending.activate(each)
        ranked = [(e.asked, (e.tier, *waiting.rank[1:])) for e in waiting.entitlements if e.asked in ways]
        if outcome := self._admit(waiting, ranked):
            return outcome
        # Or in their room: if it ends before that is needed, or else as a guest.
        ranks = [(each, dict(ranked).get(each, LAST)) for each in ways]
        ends_by = backfill.ends_by(waiting.first.pods, now) if waiting.key.limit and store.timed else NEVER
        if (
            ends_by < NEVER
            and store.reservations
            and (outcome := self._admit(waiting, ranks, ends_by=ends_by))
        ):
            return outcome
        lent = [each for each in ranks if guests.is_welcome(store, waiting, *each)]
        if outcome := self._admit(waiting, lent, as_guest=True, ends_by=ends_by):
            return outcome
        # 6. Preempt, once it has waited `reclaimAfter`: by reclaim, by priority, or by moving pods.
        if (outcome := (yield from self.preemptor.preempt(waiting, blocked, now))) != "blocked":
            if outcome == "nominated":
                self._start_afresh(waiting)
            return outcome

        # 7. Reserve the nodes that are nearest to having room, if it is entitled.
        if waiting.entitlements and (afresh or waiting not in pending.lending):
            reservations.reserve(store, pending, waiting, self._gained or 0, now)
        return "blocked"

    def _catch_up(self) -> InTurns[None]:
        """Bring requests and demand up to date with the pods."""
        if self.store.is_repooled:
            self.store.repool()
        arrivals.release(self.store, self._now)
        for nomination in [each for each in self.store.nominations if commit.is_broken(each)]:
            commit.end(self.store, nomination)
        self.lifecycle.place_the_displaced()
        if self.planner.run(self._now):
            self.shares.rules_changed()
        yield from self.file(self._now)
        yield from self.pending.reconsider(self.store.changes)
        self.shares.follow_joints(self._now)
        yield from self._update_demand()

    def file(self, now: float) -> InTurns[None]:
        stale, self.store.stale = self.store.stale, {}
        for pod_set in stale:
            self.store.settle(pod_set, now)
            self.lifecycle.watch_gang(pod_set, now)
            self.pending.file(pod_set, now)
            yield
        users, self.store.stale_users = self.store.stale_users, {}
        for user in users:
            self.pending.file_user(user)
            yield

    def _update_demand(self) -> InTurns[None]:
        stale, self.store.stale_demand = self.store.stale_demand, {}
        for tenant in stale:
            self.shares.catch_up(tenant, self._now)
            yield

    def _wake(self, changes: Changes) -> InTurns[None]:
        store, pending = self.store, self.pending
        yield from pending.wake(changes, self._now)
        for tenant in changes.queues:
            for waiting in entitlement.review(store, pending, tenant, self._now):
                pending.activate(waiting)
            yield
        if changes.freed:
            self._gained = (self._gained or 0) | changes.nodes

    def _time_out(self, subject: object) -> None:
        store, now = self.store, self._now
        match subject:
            case Record():
                self.lifecycle.time_out(subject, now)
            case PodSet():
                self.lifecycle.gang_timed_out(subject, now)
            case BackOff():
                self.lifecycle.back_off_timed_out(subject, now)
            case notices.Broken(victims):
                if left := {each: why for each, why in victims if each.noticed}:
                    self.lifecycle.evict(left, now)
            case Refusal():
                self.lifecycle.refusal_timed_out(subject)
            case Idled():
                self.lifecycle.idled_timed_out(subject, now)
            case Workload():
                store.count_lone_heads(subject, now)
            case RequestClass():
                self.pending.activate(subject, afresh=False)
            case Nomination():
                store.changes.victims = True
            case Reservation():
                reservations.time_out(store, subject, now)
                self.pending.activate(subject.waiting)
            case Succession():
                successors.end(store, subject)
                store.decisions.has_standing_changed = True
            case (Queue() as tenant, _):
                tenant.cool_downs = {like: until for like, until in tenant.cool_downs.items() if until > now}
                store.timers.set((tenant, "cool-down"), min(tenant.cool_downs.values(), default=NEVER))
                store.changes.queues[tenant], store.changes.freed = None, True

    def _serve_nominations(self, may_evict: bool) -> Generator[None, None, bool]:
        """Return False if the cycle has to stop."""
        store = self.store
        for nomination in list(store.nominations):
            asked = nomination.asked
            may_go = not limits.is_overdrawn(asked)
            pods, rank = nomination.pods, nomination.usual_rank
            if may_go and (trial := reservations.room_for(store, asked, pods, nomination, rank)):
                if steering.must_wait_for_binding(store, asked):
                    self.awaits_binding, self._gained = True, self._gained or 0
                    return False
                if commit.admit(trial, asked, nomination.pods, nomination, self._now):
                    commit.end(store, nomination)
            elif not commit.is_coming(store, nomination):
                commit.give_up(store, nomination, self._now)
            elif nomination.noticed:
                commit.see_notice_through(self.lifecycle, store, nomination, self._now, may_evict=may_evict)
            yield
        yield from self.file(self._now)
        for kept in list(store.successions):
            if kept in store.successions and self._hand_over(kept):
                yield from self.file(self._now)
        return True

    def _hand_over(self, kept: Succession) -> bool:
        """Past its share, a successor gets no nomination, since that would rank before guarantees."""
        if any(
            commit.admit(*each, kept, self._now) for each in successors.takers(self.store, kept, When.NOW)
        ):
            return True
        may_nominate = kept.rank[0] == Tier.OWN_ROOM and kept.pod.phase is Phase.TERMINATING
        if taker := next(successors.takers(self.store, kept, When.SOON), None) if may_nominate else None:
            commit.succeed(*taker, kept)
        return taker is not None

    def _admit(
        self,
        waiting: RequestClass,
        ways: list[tuple[Assignment, Rank]],
        *,
        as_guest: bool = False,
        ends_by: float = NEVER,
    ) -> _Outcome | None:
        """An idle GPU of any model comes before a new node."""
        store, own, found = self.store, waiting.reservation, []
        for asked, rank in ways:
            kept, pods = own if own and (own.asked, own.rank) == (asked, rank) else None, waiting.first.pods
            if trial := reservations.room_for(
                store, asked, pods, kept, rank, as_guest=as_guest, ends_by=ends_by
            ):
                found.append((asked, trial))
        for asked, trial in sorted(found, key=lambda each: placement.needs_scale_up(each[1].slots)):
            if steering.must_wait_for_binding(store, asked):
                return "awaits binding"
            if commit.admit(trial, asked, waiting.first.pods, own, self._now):
                if not (asked.ungated or asked.surges):
                    head_of_line.note(waiting, self._now)
                self._start_afresh(waiting)
                self.preemptor.failed.clear()
                return "admitted"
        return None

    def _start_afresh(self, waiting: RequestClass) -> None:
        """Its first request has gone, and the next inherits nothing."""
        waiting.guests = {}
        self.pending.unpark(waiting)
        self.pending.disentitle(waiting)
        self.pending.activate(waiting)
