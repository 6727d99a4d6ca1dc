"""Make a transaction so: admit its pods, or evict its victims and nominate the pods for their room."""

from collections import Counter
from collections.abc import Container, Iterable
from itertools import chain

from fleetshare.engine import resources
from fleetshare.engine.scheduler import (
    advance_use,
    guests,
    limits,
    notices,
    reasons,
    reservations,
    steering,
    successors,
)
from fleetshare.engine.scheduler.advance_reclaim import ForReservation
from fleetshare.engine.scheduler.among_users import AmongUsers
from fleetshare.engine.scheduler.entitlement import Entitlement, Tier
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.lifecycle import Lifecycle
from fleetshare.engine.scheduler.model import EVICTED_IDLE, NO_SURGE, Reason, Rules
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Phase, Record, Won
from fleetshare.engine.scheduler.reservations import PATIENCE_SECONDS, Nomination, ReservedRoom, Succession
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, Transaction, When
from fleetshare.engine.scheduler.victims import ByPriority, Reclaim
from fleetshare.engine.scheduler.workloads import Unit, by_user

_PAUSE_SECONDS = 1.0


def admit(
    trial: Transaction, asked: Assignment, pods: list[Record], own: ReservedRoom | None, now: float
) -> bool:
    """Return False, and change nothing, if a pod cannot be kept off reserved nodes."""
    store, directions = trial.store, steering.direct(trial, asked, pods, own)
    if directions and trial.as_guest:
        guests.note(trial, asked, pods)
    hosts, use = guests.of_backfill(trial), asked.queue.advance
    for record, key, node, admission in directions:
        if hosts:
            record.remember().hosts = hosts
        if use and (record in use.pods or use.covers(asked)):
            record.remember().is_covered = True
        if not asked.ungated:
            store.decisions.admissions.append(admission)
        if admission.narrowing:
            record.remember().pinned = True
        if admission.keeps_limit and record.alike.expected:
            record.remember().keeps_limit = True
        if record.job in asked.queue.idled and record.pod_set:
            asked.queue.idled -= Counter([record.job])
            store.stale[record.pod_set] = None
        if isinstance(own, Nomination) and own.won:
            record.remember().won = own.won
        if not record.nomination:
            successors.replaced(store, record, own)
        store.move(
            record,
            Phase.ASSUMED,
            node,
            None,
            key.models,
            since=now,
            binding=not record.alike.expected,
            steered=bool(admission.node),
        )
    return bool(directions)


def nominate(
    lifecycle: Lifecycle,
    rule: Reclaim,
    way: Entitlement,
    waiting: RequestClass,
    competing: list[Unit],
    idle: Container[Record],
) -> None:
    """The competing pods go first."""
    trial, now, moved = rule.trial, rule.now, rule.new_places()
    store, pods, victims = trial.store, waiting.first.pods, list(trial.victims)
    going, is_reclaim = [*victims, *(unit[0] for unit in competing)], not isinstance(rule, ByPriority)
    assert moved is not None
    if trial.as_guest:
        guests.note(trial, way.asked, pods)
    # The victims are told the use from before any eviction.
    why = {
        tenant: reasons.reclaimed(tenant, way) if is_reclaim else reasons.preempted(pods[0])
        for tenant in {each.queue for each in going if each.queue}
    }
    told = {each: why[each.queue] for unit in (victims, *competing) for each in unit if each.queue}
    if isinstance(rule, AmongUsers):
        told = {each: reasons.for_a_user(rule.user, each, way) for each in victims}
    told |= {each: reasons.guest(way) for each in victims if each in rule.guests}
    if isinstance(rule, ForReservation):
        told = dict.fromkeys(told, reasons.for_a_reservation(rule.reservation, way))
        for tenant in {each.queue for each in victims if each.queue and each in rule.guests}:
            tenant.displaced_until = max(tenant.displaced_until, rule.reservation.end)
    else:
        told |= {each: reasons.idle(way) for each in victims if each in idle and each in rule.guests}
    told |= {each: reasons.moved(way, node.name) for each, (_, node) in moved.items()}
    borrowed = [each for each in victims if not (each in moved or each in rule.guests)]
    _cool_down(store, borrowed, way.lacking if is_reclaim else (), now)
    nomination = Nomination(store, way, waiting, pods)
    inherited = next(filter(None, (each.past.won for each in victims)), None)  # priority passes that on
    nomination.victims, nomination.won = (
        victims,
        Won(way.lacking, waiting.queue.share) if way.within else inherited,
    )
    for record, slot in moved.items():
        successors.keep(store, record, slot, Tier.NOMINATED)
    for unit in competing:
        lifecycle.evict({each: told[each] for each in unit}, now, pods)
    at = notices.ends_at(store, victims, now)
    if victims and (at := max(at, rule.evict_at(victims)) if isinstance(rule, ForReservation) else at) > now:
        nomination.noticed = {unit: {each: told[each] for each in unit} for unit in trial.units}
        notices.give(store, lifecycle.rate_limit, {each: told[each] for each in victims}, at, now)
        store.timers.set(nomination, at)
        nomination.evict_at = at
    elif victims:
        lifecycle.evict({each: told[each] for each in victims}, now, pods)
    _hold(trial, nomination, None)
    advance_use.cover(store, waiting.queue)
    has_share = is_reclaim and way.within and not moved
    nomination.is_reclaim = has_share and notices.has_right(nomination)


def succeed(trial: Transaction, asked: Assignment, pods: list[Record], kept: Succession) -> None:
    """Nominate a pod for the room that its predecessor is leaving."""
    way = Entitlement(Tier.OWN_ROOM, asked, sorted(asked.of_pool.keys() - {"pods"}), True)
    _hold(trial, Nomination(trial.store, way, kept.queue.classes[asked.of_class], pods), kept)


def end(store: Store, nomination: Nomination) -> None:
    del store.nominations[nomination]
    store.reserve(nomination, [])
    store.timers.set(nomination, NEVER)
    for victims in nomination.noticed.values():
        notices.call_off(store, victims, nomination.evict_at)
    for record in nomination.pods:
        if record.nomination is nomination:
            store.move(record, record.phase, nomination=None)


def give_up(store: Store, nomination: Nomination, now: float) -> None:
    """A notice that is withdrawn has changed nothing. Only a pause makes sure that cycles end."""
    if nomination.noticed:
        nomination.queue.search_at = now + _PAUSE_SECONDS
    end(store, nomination)


def is_broken(nomination: Nomination) -> bool:
    """Whether its own pods have changed or gone, or a lowered limit no longer lets them go."""
    is_whole = all(each.nomination is nomination for each in nomination.pods)
    users = by_user(nomination.pods) if nomination.queue.users.rules else ()
    return not is_whole or limits.is_overdrawn(nomination.asked, nomination.queue.leaving, users)


def is_coming(store: Store, nomination: Nomination) -> bool:
    """Whether there will be room for it, once the pods that are going are gone."""
    if any(each.queue and not each.is_going for each in nomination.victims):
        return False
    for limit in Transaction(store, FIRST).shared_limits(nomination.asked):
        resources.add(used := dict(limit.used), limit.queue.going, -1)
        if limit._replace(used=used).exceeded():
            return False
    return reservations.on_its_slots(store, nomination, nomination.pods, When.SOON) is not None


def see_notice_through(
    lifecycle: Lifecycle, store: Store, nomination: Nomination, now: float, *, may_evict: bool
) -> None:
    """Evict its victims when it is time, unless the need has ended."""
    rules, victims = store.tree.rules, [each for each in chain(*nomination.noticed) if each.noticed]
    is_allowed = (
        rules.evict and notices.has_right(nomination)
        if nomination.is_reclaim
        else all(_is_allowed(rules, why) for unit in nomination.noticed.values() for why in unit.values())
    )
    idle = (p for unit in nomination.noticed.values() for p, why in unit.items() if why.code == EVICTED_IDLE)
    is_at_work = any(
        p.noticed and not (rules.evict_idle and (p.alike.is_idle or not resources.only_gpus(p.requests)))
        for p in idle
    )
    if not is_allowed or is_at_work or any(each.key.non_preemptible for each in victims):
        give_up(store, nomination, now)
        return
    notices.spare(store, nomination)
    if may_evict and now >= nomination.evict_at:
        told, nomination.noticed = nomination.noticed.values(), {}
        if due := {each: why for unit in told for each, why in unit.items() if each.noticed}:
            lifecycle.evict(due, now, nomination.pods)


def _is_allowed(rules: Rules, why: Reason) -> bool:
    return rules.evict or rules.consolidate or why.code == EVICTED_IDLE


def _hold(trial: Transaction, nomination: Nomination, own: Succession | None) -> None:
    store = trial.store
    store.nominations[nomination] = None
    store.reserve(nomination, trial.slots)
    for record, key in zip(nomination.pods, nomination.asked.each_key):
        successors.replaced(store, record, own)
        store.move(record, record.phase, models=key.models, nomination=nomination)


def _cool_down(store: Store, victims: Iterable[Record], lacking: Iterable[str], now: float) -> None:
    """For a while their like get no room past the share, or their replacements would take it again."""
    for victim in victims:
        tenant = store.tree.tenants[victim.namespace]
        likes: list[object] = [victim.key.surge] * (victim.key.surge != NO_SURGE)
        for name in lacking:
            if (size := victim.alike.min_count * victim.requests.get(name, 0)) > tenant.share.get(name, 0):
                # A share often has none of some model. That says little about its other pods.
                is_larger = size > tenant.share.get(resources.plain(name), 0)
                likes.append((name, size) if is_larger else frozenset(victim.requests.items()))
        tenant.cool_downs.update(dict.fromkeys(likes, now + PATIENCE_SECONDS))
        if likes:
            store.timers.set_by((tenant, "cool-down"), now + PATIENCE_SECONDS)
