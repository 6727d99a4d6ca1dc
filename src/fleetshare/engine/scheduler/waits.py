"""Why a pod waits, in words. Its tenant reads them, so they have no other tenant's figures."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import (
    advance,
    among_users,
    entitlement,
    limits,
    lineup,
    placement,
    reasons,
    topology,
)
from fleetshare.engine.scheduler.entitlement import Entitlement, Tier
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.limits import Limit
from fleetshare.engine.scheduler.model import Reason
from fleetshare.engine.scheduler.pending import NoVictim, Pending, RequestClass
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.reasons import of_own_share, of_share
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, Transaction, When
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.scheduler.workloads import PodSet, Request
from fleetshare.engine.words import (
    amount,
    amounts,
    be,
    devices_first,
    duration,
    listing,
    moment,
    noun,
    nouns,
    number,
    time_mark,
    user_title,
)

LENT = " What it lacks is lent to "
"""Begins the last sentence of a reason, if any is."""
UPDATE_CURE = "To update without waiting, set `maxUnavailable: 1`, or have an admin give the tenant a `keep`."

_MOST_NAMED, _NO_PLACE = 3, "It holds no place in the queue"
_DISTANCE = {"RoomHeld": 0, "LimitReached": 2, "UserLimitReached": 2, "BudgetSpent": 2, "CannotFit": 3}
_LIMITS = {
    "user": "the limit of {name}",
    "hard": "the limit of {name}",
    "tenant": "the tenant's limit",
    "fleet part": "this cluster's part of the tenant's limit in the fleet",
    "assured": "what the tenant may have of pods that cannot be reclaimed",
    "assured jointly": "what QuotaGroup {group} may have of pods that cannot be reclaimed, beside what its "
    "other tenants are guaranteed,",
    "assured part": "this cluster's part of the guarantee, for pods that cannot be reclaimed,",
    "budgets": "the most that the tenant may use, while disruption budgets keep what it has borrowed,",
    "group": "the limit of QuotaGroup {queue}",
    "pool": "the pool",
}
_ONLY_BORROWS = " It would pass that, with the jobs before it, so it can only borrow what is idle."
_IN_A_RESERVATION = " It can use its tenant's CapacityReservation if it has a time limit that ends within it."
_STRANDED_CURE = {
    False: " An admin can set `consolidate: true` in the SharePolicy, to have small pods moved.",
    True: " Small pods are moved for it, if they come back by themselves, may be evicted and fit elsewhere.",
}
_NO_VICTIM = {
    "no borrower": "no tenant is above its share",
    "only protected": "{} is above its share, but has no reclaimable pod",
    "no room": "evicting what is borrowed would not make room on the nodes that it can use",
    "too large": "a borrower would end further below its share than it is above",
    "one large job": "a user keeps one job that is larger than their share",
    "non-preemptible": "borrowed pods are not reclaimable: {}",
    "min runtime": "borrowed pods have run for less than minRuntime ({})",
    "refused": "{}",
    "won": "borrowed pods won their room by reclaim, and their tenant's share has not fallen since",
    "budget": "PodDisruptionBudget {} does not allow it",
    "competing": "Pending pods of {}, which may not be evicted, would take the room",
    "patient": "with `reclaim: Patient` it waits in proportion to the work that the borrowers would lose",
    "reserved": "a CapacityReservation covers them",
    "rate": "the policy allows only {} evictions a minute",
}


def admission_failed(why: str) -> Reason:
    return Reason("ReleaseFailed", f"It has room, but its gate could not be removed: {why}")


def refusal(limit: Limit) -> str:
    """For a write that cannot wait."""
    return f"it {_past(limit)} End some pods, or ask an admin for a higher limit"


class Waits:
    """Puts in words what is stored of each parked class, with the figures of the moment."""

    def __init__(
        self, store: Store, pending: Pending, no_evictions: str, now: float, *, to_keep: bool = False
    ) -> None:
        """Words that are `to_keep` have no place, and their times are marks for `as_of`."""
        self._store, self._rules, self._no_evictions, self._now = store, store.tree.rules, no_evictions, now
        self._to_keep = to_keep
        self._of_class = cache(self._word_class)
        self._of_line = cache(lambda line: pending.class_of(line.requests[0]))
        self._of_user, self._contended = cache(self._word_user), cache(partial(among_users.contended, store))
        self._places = cache(lambda tenant: lineup.recent_places(store, pending, tenant, now))
        self.borrowers = cache(self._find_borrowers)

    def of(self, record: Record) -> Reason | None:
        """None if it does not wait behind our gate, or is about to go."""
        found, remark = self._of(record), record.alike.remark
        return Reason(found.code, f"{found.text} {remark}") if found and remark else found

    def _of(self, record: Record) -> Reason | None:
        pod, pod_set = record.alike, record.pod_set
        if record.phase is Phase.NOT_READY and record.gated:
            if gates := ", ".join(pod.other_gates):
                return Reason("OtherGate", f"{_NO_PLACE} until its other gates go: {gates}.")
            if pod.not_ready:
                return Reason("OwnerUnknown", f"{_NO_PLACE} yet: {pod.not_ready}.")
            if pod.obstacle:
                return Reason(pod.obstacle.code, f"{_NO_PLACE}, since {pod.obstacle.text}.")
            return admission_failed(record.past.failure)
        if record.phase is not Phase.PENDING or pod_set is None:
            return None
        if nomination := record.nomination:
            asked = amounts(nomination.asked.of_pool, nomination.lacking)
            names = sorted(node.name for node in nomination.by_node if node.bit)
            nodes = listing(names if len(names) < 6 else [*names[:4], f"{len(names) - 4} more"]) or "the pool"
            text = f"It gets {asked} once the pods that are leaving {nodes} are gone."
            if nomination.noticed:
                text += f" Their notice ends in {self._span(max(nomination.evict_at, self._now))}."
            return Reason("Reclaiming", text)
        if pod_set.is_early(pod.role):
            return Reason("HeadFirst", "It is a worker, and waits for the pods that start its job.")
        if (request := request_of(record)) is None or record.source in pod_set.unschedulable:
            return self._of_pod_set(pod_set, record.source)
        line, who = request.line, "It"
        waiting = self._of_line(line) if line else pod_set.queue.classes[request.key]
        if request.key.completes_gang:
            who = f"The rest of its gang, {len(request.pods)} more of {pod_set.min_count} pods,"
        elif len(request.pods) > 1:
            who = f"Its gang of {len(request.pods)} pods"
        if (found := self._of_class(waiting, who, pod.non_preemptible or "its gang has such a pod")) is None:
            return None
        code, text, loans = found
        if line and line.waits_for and waiting.feasible:
            code, whose = "UserLimitReached", f"the limit of {user_title(line.user.name)}"
            text, loans = f"{who} waits for pod {line.waits_for.name}, which goes first under {whose}.", ""
        elif line and waiting.feasible and code != "UserLimitReached":
            text += self._of_user(waiting, line.user)
        if self._to_keep:
            return Reason(code, f"{text}{loans}")
        return Reason(code, f"{text}{self._place(waiting, request) if waiting.feasible else ''}{loans}")

    def stranded(self, way: Entitlement) -> Amounts:
        """What is free, if that is enough for an entitled request, and lies on too many nodes."""
        needs = way.asked.needs
        is_tied = any(shape.is_confined for shape, _ in needs) and way.asked.of_class.places[0]
        if way.tier == Tier.BORROWING or is_tied or limits.first_exceeded(limits.shared(way.asked)):
            return {}
        short = resources.finest(placement.lacking(self._store, needs))
        free = {r: max(self._store.nodes.free.add_up(s.nodes.bits, r)[0] for s, _ in needs) for r in short}
        return free if all(n >= way.asked.requests[r] for r, n in free.items()) else {}

    def _span(self, at: float) -> str:
        """From now until then, or since then."""
        return time_mark(at) if self._to_keep else duration(round(abs(at - self._now)))

    def _place(self, waiting: RequestClass, request: Request) -> str:
        tenant = waiting.queue
        if not tenant.users.by_name:
            able = (each.requests for each in tenant.classes.values() if each.feasible and not each.ungated)
            ahead = sum(bisect_left(each, request.order, key=lambda other: other.order) for each in able)
            return place(ahead, tenant.name)
        found = self._places(tenant).get(request.pods[0].pod_set)
        return "" if found is None else place(found, tenant.name)

    def _word_user(self, waiting: RequestClass, user: User) -> str:
        if waiting.queue.users.rules is None or not (names := self._contended(waiting.feasible[0])):
            return ""
        who = f"Within {waiting.queue.name}, {user_title(user.name)}"
        text = f" {who} uses {of_own_share(user, names)} of their share."
        blocked, line = waiting.blocked, waiting.first.line
        if blocked and blocked.among_users and line and line.user is user:
            why = self._no_evictions or "; or ".join(map(_no_victim, blocked.among_users))
            text += f" None is reclaimed from other users{self._until(blocked.due)}: {why}."
        return text

    def _until(self, due: float) -> str:
        return f" for another {self._span(due)}" if self._now < due < NEVER else ""

    def _of_pod_set(self, pod_set: PodSet, source: str) -> Reason:
        back_off = self._store.back_offs.get((pod_set.queue.name, pod_set.name))
        if count := pod_set.unschedulable.get(source):
            pods = f"{count} released pod{'s' * (count > 1)}"
            return Reason("JobStuck", f"No node has taken {pods} of its job; see their Events.")
        if back_off and back_off.until > self._now:
            wait = self._span(back_off.until)
            return Reason("JobStuck", f"Its job could not start, and is tried again in {wait}.")
        if pod_set.nominated:
            return Reason("Reclaiming", f"Room is being made for {pod_set.nominated} pods of its gang.")
        present = len(pod_set.admitted) + sum(map(len, pod_set.ready()))
        text = f"Its gang needs {pod_set.min_count} pods, and has {present} that are ready."
        return Reason("GangIncomplete", text)

    def _word_class(self, waiting: RequestClass, who: str, why_protected: str) -> tuple[str, str, str] | None:
        """Its code, its text, and who has borrowed. With a choice of models, it tells of the nearest few."""
        if waiting.feasible and waiting.blocked is None:
            return None
        if waiting.blocked and (lead := waiting.blocked.behind):
            whose = f" of {user_title(lead.alike.user)}" * bool(lead.alike.user)
            return "BehindLargerJob", f"{who} waits while room is gathered for pod {lead.name}{whose}.", ""
        if waiting.blocked and waiting.blocked.cause == "behind" and (passed := waiting.queue.overtaken):
            needs = amounts(passed.waiting.assignments[0].of_pool, self._rules.pool)
            waited = f"has been overtaken for {self._span(passed.since)}"
            text = f"{who} waits for pod {passed.lead.name}, which needs {needs} and {waited}."
            return "BehindLargerJob", text, ""
        entitled = [each.asked for each in waiting.entitlements]
        found = [(*self._word(each, who, why_protected), each) for each in waiting.assignments]
        found.sort(key=lambda each: (_DISTANCE.get(each[0], 1), each[2] not in entitled))
        code, text, asked = found[0]
        text, loans = " ".join(dict.fromkeys(each[1] for each in found[:_MOST_NAMED])), ""
        if code == "CannotFit":
            text += " So it cannot run, and it counts toward no share."
        elif code in ("NoRoom", "RoomHeld"):
            way = next((each for each in waiting.entitlements if each.asked is asked), None)
            way = way or entitlement.judge(self._store, asked, {})._replace(tier=Tier.BORROWING)
            (code, text), lacking = self._with_prospects(waiting, way, code, text), way.lacking
            text += self._of_its_reservation(asked, way)
            if way.tier == Tier.BORROWING and (budget := limits.spent(asked)):
                code, text = "BudgetSpent", f"{reasons.spent(budget)} {text}"
            if asked.beyond and not (way.within and way.tier != Tier.BORROWING):
                text += f" {UPDATE_CURE}"
            if self.stranded(way):
                text += _STRANDED_CURE[self._rules.consolidate]
            full = limits.first_exceeded(limits.shared(asked))
            others = (q for q, _ in self.borrowers(tuple(lacking)) if q is not waiting.queue)
            named = sorted(
                islice((q.name for q in others if full is None or full.queue in q.path), _MOST_NAMED)
            )
            loans = f"{LENT}{listing(named)}." * bool(named)
        if short := sorted(self._rules.unavailable & {r for a in waiting.assignments for r in a.of_pool}):
            text += f" No node with {nouns(short)} came when one was needed; that is tried again later."
        return code, text, loans

    def _word(self, asked: Assignment, who: str, why_protected: str) -> tuple[str, str]:
        store = self._store
        if not placement.place(Transaction(store, FIRST, When.EVER), asked.needs):
            return "CannotFit", self._of_nodes(asked, who, When.EVER)
        never = limits.for_ever(asked, of_fleet=True)
        if limit := never or limits.barring(asked):
            if limit.kind == "heads":
                why = "wait" if limits.workers_wait(asked) else "have yet to come, and will need the room"
                return "WorkersFirst", f"{who} would start a new job, while earlier ones' workers {why}."
            if limit.kind == "spent" and (budget := limits.spent(asked)):
                return "BudgetSpent", reasons.spent(budget, why_protected)
            text = f"{who} {_past(limit)}"
            if limit.kind.startswith("assured"):
                text += f" It is one of those because {why_protected}."
                text += " Only its FleetAllocator's guarantee admits those." * bool(asked.queue.fleet)
                text += _IN_A_RESERVATION * any(each.tenant is asked.queue for each in store.advance)
            return (
                "CannotFit" if never else "UserLimitReached" if limit.kind == "user" else "LimitReached",
                text,
            )
        if not placement.place(Transaction(store, FIRST), asked.needs):
            return "NoRoom", self._of_nodes(asked, who, When.NOW)
        if limit := limits.first_exceeded(limits.shared(asked)):
            key = resources.finest(limit.exceeded())[0]
            if limit.kind == "pool" and limit.used[key] >= limit.most[key]:
                kept = limits.kept(asked, limit.queue).get(key, 0)
                why = " Other tenants have some idle as their `keep`." * bool(kept)
                return "NoRoom", f"{_all(key, limit.most[key])} in use or reserved.{why}"
            return "NoRoom", f"{who} {_past(limit)}"
        if text := self._kept_off(asked, who):
            return "RoomHeld", text
        lacking = entitlement.judge(store, asked, {}).lacking
        needs = amounts(asked.of_pool, lacking) if lacking else "room"
        text = f"{who} needs {needs}, and what is free is reserved for jobs that are ahead of it."
        return "RoomHeld", text + self._of_backfill(asked)

    def _kept_off(self, asked: Assignment, who: str) -> str:
        (trial := Transaction(self._store, FIRST)).stay = stay = advance.stay(self._store, asked)
        if stay is None or not (first := advance.in_the_way(self._store.advance, stay)):
            return ""
        if placement.place(trial, asked.needs) and not any(trial.exceeded_limits(asked)):
            return ""
        spec = min((each.spec for each in first), key=lambda each: each.start)
        text = f"{who} could not be evicted, and CapacityReservation {spec.name} needs what is free"
        cure = " With a time limit that ends before then it could run." * (spec.start > self._now)
        return f"{text} from {moment(spec.start)} to {moment(spec.end)}.{cure}"

    def _of_backfill(self, asked: Assignment) -> str:
        usable = [shape for shape, _ in asked.needs]
        kept = self._store.reservations if self._store.timed else ()
        times = (x.needed_at for x in kept if any(s.may_use(node) for s in usable for node in x.by_node))
        if (at := max(islice(times, _MOST_NAMED), default=-NEVER)) <= self._now:
            return ""
        return f" A job whose time limit ends within {self._span(at)} could use it meanwhile."

    def _of_its_reservation(self, asked: Assignment, way: Entitlement) -> str:
        own = [each.spec for each in self._store.advance if each.tenant is asked.queue and not each.is_open]
        if (use := asked.queue.advance) and not (use.named.isdisjoint(asked.of_pool) or use.suited(asked)):
            return f" It cannot use the nodes of its tenant's CapacityReservation {use.first.name}."
        if not own or way.tier == Tier.RESERVED:
            return ""
        spec = min(own, key=lambda each: each.start)
        return f" Its tenant's CapacityReservation {spec.name} starts at {moment(spec.start)}."

    def _with_prospects(
        self, waiting: RequestClass, way: Entitlement, code: str, text: str
    ) -> tuple[str, str]:
        tenant, rules, kept = waiting.queue, self._rules, "Room is reserved for it as it comes free"
        lacking, use = way.lacking, {name: tenant.counted(name) for name in way.lacking}
        if at_share := [name for name in lacking if use[name] >= tenant.share.get(name, 0) and use[name]]:
            where = "at" if all(use[name] == tenant.share.get(name, 0) for name in at_share) else "above"
            standing = f"{tenant.name} is {where} its share, {of_share(use, tenant.share, at_share)}"
            text += f" {standing}{_held_by(tenant, at_share[0])}."
        elif lacking:
            text += f" {tenant.name} uses {of_share(use, tenant.share, lacking)} of its share."
        if waiting.key.only_borrows:
            return code, f"{text} It was evicted for idleness, so it only borrows until it has started again."
        if way.tier == Tier.RESERVED:
            text += " Its tenant's CapacityReservation covers it."
        if way.tier == Tier.BORROWING and (limit := limits.beside_guarantees(way.asked)):
            key = resources.finest(limit.exceeded())[0]
            left = amount(key, max(0, limit.most[key] - limit.used.get(key, 0)))
            text += f" No room is reserved for it, as the guarantees of others leave {left}."
            return "GuaranteedToOthers" if code == "NoRoom" else code, text
        if way.tier == Tier.BORROWING:
            return code, text + _ONLY_BORROWS * bool(lacking and not at_share)
        if way.tier == Tier.REPLACEMENT and not way.within:
            return code, f"{text} It replaces another pod, so it gets the next room that comes free."
        if not way.within:
            return code, f"{text} That share is too small for it, so nothing is evicted for it."
        if way.by_past_use:
            return code, f"{text} {kept}. It has that share for going without lately, which evicts no one."
        if not lacking or not rules.evict:
            return code, f"{text} {kept}{'; the policy allows no reclaim' * bool(lacking)}."
        if (tenant.name, waiting.first.pods[0].job) in self._store.back_offs:
            return code, f"{text} {kept}. None is reclaimed for a job that has just failed to start."
        causes = "; or ".join(map(_no_victim, waiting.blocked.reasons if waiting.blocked else ()))
        if why := self._no_evictions or causes:
            when = self._until(waiting.blocked.due if waiting.blocked else NEVER)
            text += f" None is reclaimed for it{when}: {why}."
            return "ReclaimBlocked" if code == "NoRoom" else code, text
        return code, f"{text} {kept}. Reclaim is tried once it has waited {duration(rules.reclaim_after)}."

    def _of_nodes(self, asked: Assignment, who: str, when: When) -> str:
        store, index = self._store, self._store.nodes
        if any(not shape.nodes.bits and not index.is_elastic(shape) for shape, _ in asked.needs):
            count = index.open.bit_count()
            return f"{who} has a selector, affinity or tolerations that fit none of the {count} open nodes."
        together = topology.required(asked.needs)
        without_peers = tuple((shape.bare(shape.requests), n) for shape, n in asked.needs)
        plain = tuple((shape.bare(shape.requests, keeps_topology=False), n) for shape, n in asked.needs)
        if level := topology.unknown_level(index, together):
            return f"{who} requires one {level}. {no_such_level(level, index.levels)}"
        if placement.place(Transaction(store, FIRST, when), without_peers):
            return f"{who} has room only where anti-affinity, topology spread or a host port forbids it."
        if together and placement.place(Transaction(store, FIRST, when), tuple((s, 1) for s, _ in plain)):
            return self._of_domains(together, who, when)
        lacking = resources.finest(placement.lacking(store, plain, when))
        shape, count = max(asked.needs, key=lambda need: [need[0].requests.get(name, 0) for name in lacking])
        where = " on the nodes that it can use" * (shape.nodes.constraints.terms != ((),))
        if not (names := [name for name in lacking if name in shape.requests]):
            needs = amounts(asked.requests, asked.requests.keys() - {"pods"})
            return f"{who} needs {needs}, which no node has {'free ' * (when is When.NOW)}together{where}."
        key = min(names, key=devices_first)
        space, each = index.free if when is When.NOW else index.capacity, shape.requests[key]
        free, most = space.add_up(shape.nodes.bits, key)
        needs = amount(key, asked.requests[key]) + f", {number(key, each)} for each pod" * (count > 1)
        if when is When.EVER and most < each:
            return f"{who} needs {needs}, and no node that it can use has more than {number(key, most)}."
        if when is When.EVER:
            return f"{who} needs {needs}, and the nodes that it can use hold fewer such pods even when idle."
        if not free:
            return f"{_all(key, index.capacity.add_up(shape.nodes.bits, key)[0])} in use{where}."
        if free < asked.requests[key]:
            return f"{who} needs {needs}, and only {number(key, free)} {be(key, free)} free{where}."
        too_few = "no node has" if most < each else f"too few nodes for {count} pods have"
        return f"{amount(key, free)} {be(key, free)} free{where}, but {too_few} {number(key, each)}."

    def _of_domains(self, together: topology.Together, who: str, when: When) -> str:
        index, (shape, count) = self._store.nodes, topology.lead(together)
        level, domains = index.levels[topology.depth(index, together) - 1], topology.possible(index, together)
        if shape.rules.topology and shape.rules.topology.near:
            own = f"{level} {domains[0].path[-1]}" if domains else f"the {level}"
            return f"{who} must run in {own} with the rest of its job, and that has no room."
        if not domains:
            return f"{who} requires one {level}, and no node has that label and those of the wider levels."

        def fitting(nodes: int) -> int:
            (trial := Transaction(self._store, FIRST, when)).within = {shape: nodes}
            return count - placement.fill(trial, shape, count)

        has = "the largest holds" if when is When.EVER else "none has room for more than"
        most = max(fitting(each.bits) for each in domains)
        return f"{who} requires one {level}, and {has} {most} such pod{'s' * (most != 1)}."

    def _find_borrowers(self, names: tuple[str, ...]) -> list[tuple[Queue, Amounts]]:
        """Who has borrowed these resources, and how much. The most comes first."""
        tenants = filter(Queue.borrowed, self._store.tree.tenants.values())
        loans = ((each, {r: n for r, n in each.borrowed().items() if r in names}) for each in tenants)
        found: list[tuple[Queue, Amounts]] = [each for each in loans if each[1]]
        return sorted(found, key=lambda each: ([-each[1].get(name, 0) for name in names], each[0].name))


def no_such_level(level: str, levels: Sequence[str]) -> str:
    cure = f"use {' or '.join(levels)}, or have an admin add it" if levels else "an admin can add it"
    return f"The topology of the SharePolicy has no level {level}; {cure}."


def request_of(record: Record) -> Request | None:
    """The next of its pod set that has its like, or else any."""
    gated = [each for each in (record.pod_set.requests if record.pod_set else ()) if not each.key.ungated]
    gated.sort(key=lambda each: each.pods[0].alike.user != record.alike.user)
    alike = (each for each in gated if any(key is record.key for key, _ in each.key.keys))
    return next(alike, gated[0] if gated else None)


def place(ahead: int, tenant: str) -> str:
    if not ahead:
        return f" This job is next in {tenant}."
    jobs, are = ("job", "is") if ahead == 1 else ("jobs", "are")
    return f" {ahead} {jobs} of {tenant} {are} ahead."


def _past(limit: Limit) -> str:
    whose = user_title(limit.name) if limit.kind == "user" else limit.name
    group, keys = limit.queue.path[1].name if limit.queue.joint else "", limit.exceeded()
    name = _LIMITS[limit.kind].format(name=whose, queue=limit.queue.name, group=group)
    keys = list({noun(key): key for key in resources.finest(keys)}.values())
    text = f"needs {amounts(limit.asked, keys)}, but {name} is {amounts(limit.most, keys)}"
    if not (used := [key for key in keys if limit.used.get(key, 0)]):
        return f"{text}."
    figures = amounts(limit.used, used) if len(keys) > 1 else number(used[0], limit.used[used[0]])
    reserved = " or reserved for Quota tenants" * bool(limit.queue.rules is None and limit.queue.for_quotas)
    reserved += " or kept for others" * bool(limit.queue.rules is None and limit.queue.kept)
    return f"{text}, with {figures} in use{reserved}."


def _all(key: str, count: int) -> str:
    return f"{'The' if be(key, count) == 'is' else 'All'} {amount(key, count)} {be(key, count)}"


def _held_by(tenant: Queue, resource: str) -> str:
    holder = next((each for each in tenant.pod_sets.values() if resource in each.used), None)
    is_all = holder and holder.used[resource] >= tenant.counted(resource) and holder.name[0] != " "
    return f", all held by {holder.name}" if holder and is_all else ""


def _no_victim(each: NoVictim) -> str:
    detail = duration(float(each.detail)) if each.kind == "min runtime" else each.detail
    return _NO_VICTIM[each.kind].format(detail)
