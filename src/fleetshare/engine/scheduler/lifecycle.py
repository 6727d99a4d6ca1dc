"""Follow each pod from its gate to its node and out again, and requeue what cannot start.

`Record.time_out` has the time at which each phase ends.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fleetshare.engine import resources
from fleetshare.engine.scheduler import notices, placement, reasons, successors
from fleetshare.engine.scheduler.model import EVICTED_IDLE, NODE_NAME, Eviction, Pod, Reason
from fleetshare.engine.scheduler.nodes import NodeState
from fleetshare.engine.scheduler.pods import SILENCE_SECONDS, Phase, Record, Template
from fleetshare.engine.scheduler.rate_limit import RateLimit
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, LAST, Transaction
from fleetshare.engine.scheduler.workloads import BackOff, Idled, PodSet, Refusal, run_since
from fleetshare.engine.selectors import Requirement

_BOOT_SECONDS = 120.0
"""Added to a time-out once the last node that was waited for has come, as it may not take pods at once."""
_BACK_OFF_SECONDS = 30.0
"""Before a job that was requeued is tried again. It doubles each time."""
_YOUNG_GANG_SECONDS = 600  # an older one that lacks a member has lost it, and is not requeued
_MARK_SECONDS, _SKEW_SECONDS = 600, 5  # an older mark of eviction is one that could not be removed
_LONGEST_RETRY_SECONDS = 10.0
IDLED_SECONDS = 600.0  # for the next pod of a job that was evicted for idleness to come

_Told = tuple[Pod, Template] | None


def bound(records: Iterable[Record]) -> int:
    return sum(bool(each.bound_to) for each in records)


class Lifecycle:
    def __init__(self, store: Store) -> None:
        self._store, self._move, self.rate_limit = store, store.move, RateLimit(store.tree)
        self._requeues = RateLimit(store.tree)
        """Apart, so that gangs which fail to start cannot hold up reclaim."""
        self._marked: list[Record] = []

    def put(self, pod: Pod, now: float) -> None:
        record = self._store.find(pod)
        told = pod, template = self._told(pod, record)
        if pod.priority < self._store.lowest_priority and pod.namespace in self._store.tree.tenants:
            self._store.lowest_priority = pod.priority
        if pod.grace > self._store.longest_grace and pod.namespace in self._store.tree.tenants:
            self._store.longest_grace = pod.grace
        if record is None:
            record = self._store.add(pod, template, _not_before(pod.created, now))
            if pod.pinned and not pod.gated:
                record.remember().pinned = True
            if pod.evict_at:
                record.remember().evict_at = pod.evict_at
            self.settle(record, now, told)
            self._marked += [record] * _is_marked(record, now)
        elif not record.is_as(*told):
            self.settle(record, now, told)

    def settle(self, record: Record, now: float, told: _Told = None) -> None:
        """Put the record in the phase that the pod and the time call for."""
        pod, was, move, store = told[0] if told else record.pod, record.phase, self._move, self._store
        tenant, node = store.tree.tenants.get(pod.namespace), store.nodes.get(pod.node) if pod.node else None
        is_queued = tenant is not None and tenant.queued and not tenant.observed
        is_known = was is Phase.ASSUMED or not (pod.not_ready or pod.obstacle)
        is_ready = is_queued and record.past.not_before <= now and is_known
        is_deleted = pod.gone_by is not None and not store.tree.rules.lingers(pod)
        if record.history and record.history.not_before <= now:
            record.history.not_before = 0
        if tenant is None or (pod.gone_by is not None and (pod.gone_by <= now or not node)):
            move(record, Phase.OUTSIDE, node, told)
        elif is_deleted or record.evicting:
            successors.lost(store, record)
            move(record, Phase.TERMINATING, node or record.node, told, evicting=not is_deleted)
        elif node:
            was_bound = record.bound_to and was is not Phase.OUTSIDE
            if record.history and not was_bound:
                record.history.not_before = 0
            since = record.since if was_bound else run_since(record, _not_before(pod.started or now, now))
            chosen, ended_at = record.node if record.steered else None, record.ends_at
            move(record, Phase.RUNNING, node, told, since=since)
            if record.past.evict_at == ended_at != record.ends_at:  # its deadline was changed
                notices.reprieve(store, [record])
            for host in record.past.hosts if was_bound and record.ends_at > ended_at else ():
                host.guests[record], store.changes.victims = None, True
            if chosen and chosen is not node and chosen.exists:
                store.nodes.passed_over |= chosen.bit
        elif pod.other_gates or (pod.gated and not is_ready):
            move(record, Phase.NOT_READY, None, told)
        elif pod.gated and was is not Phase.ASSUMED:
            since = now if record.alike.other_gates and was is Phase.NOT_READY else record.since
            move(record, Phase.PENDING, None, told, since=since, nomination=None)
        elif was is Phase.ASSUMED:
            move(record, was, record.node, told, binding=record.binding and not pod.unschedulable)
            if record.awaits_scale_up and not _may_await_a_node(record):
                move(record, was)
        elif is_queued and not pod.of_node and was is not Phase.UNSCHEDULABLE and (
            record.past.pinned or not pod.unschedulable or self._could_preempt(pod)
        ):  # fmt: skip
            expected = store.nodes.by_name.get(pod.nominated_node)
            move(record, Phase.ASSUMED, expected, told, since=now, binding=True)  # admitted before we looked
        else:
            self._give_up_its_place(record, now, told)

    def time_out(self, record: Record, now: float) -> None:
        if record.phase is Phase.RUNNING and record.gone_by is None:
            self._run_out(record, now)
        elif record.phase in (Phase.NOT_READY, Phase.TERMINATING, Phase.RUNNING):
            self.settle(record, now)
        elif record.alike.expected:
            self._did_not_come(record, now)
        elif record.binding:
            self._move(record, record.phase, record.node, binding=False)
        elif record.phase is Phase.ASSUMED and self._await_scale_up(record, now):
            pass
        elif record.is_stranded and now >= (record.past.give_up_at or now):
            self._requeue([record], reasons.STRANDED, now)
        elif record.node and self._could_preempt(record.alike):
            self._move(record, Phase.ASSUMED, record.node, keeps_room=True)
            self._warn(record)
        else:
            if record.node:  # if we know which node has refused it, it gets one more try
                past = record.remember()
                past.may_ask_for_room = record.steered and not past.refused_on
                past.refused_on += (record.node.name,) * past.may_ask_for_room
                if not (past.may_ask_for_room and record.unschedulable == "room"):
                    self._warn(record)
            self._give_up_its_place(record, now, self._told(record.pod, record))

    def rescale(self, now: float) -> None:
        """Other resources are elastic than before."""
        rules = self._store.tree.rules
        for record in list(self._store.records()):
            if record.phase is Phase.UNSCHEDULABLE:
                self._await_scale_up(record, now)
            elif record.awaits_scale_up and not self._store.nodes.is_elastic(record.key.shape):
                since, give_up_at = now + _BOOT_SECONDS, None
                if rules.unavailable & record.requests.keys():
                    since, give_up_at = now - SILENCE_SECONDS, max(now, record.since + rules.scale_up_timeout)
                record.remember().give_up_at = give_up_at
                self._move(record, Phase.ASSUMED, since=since, binding=False)
                if (gang := record.pod_set) and gang.deadline is not None:
                    gang.waited_for_nodes = True
                    self._set_deadline(gang, give_up_at or since + rules.bind_timeout)

    def refused(self, record: Record, why: str, now: float) -> None:
        """Its admission, or its eviction, did not go through. Leave it alone for a while."""
        past, was_admitted = record.remember(), record.phase is Phase.ASSUMED and record.gated
        past.failures, past.failure = past.failures + 1, why
        wait = min(0.05 * 2 ** min(past.failures, 10), _LONGEST_RETRY_SECONDS)
        past.not_before = now + (wait if was_admitted else _LONGEST_RETRY_SECONDS)
        self.forget_admission(record, now)

    def forget_admission(self, record: Record, now: float) -> None:
        """If it still has its gate, it stands in line where it did."""
        if record.phase is Phase.ASSUMED and record.gated:
            record.remember().pinned = False
            self._move(record, Phase.NOT_READY, since=_not_before(record.created, now))
            self.settle(record, now)

    def evict(self, victims: Mapping[Record, Reason], now: float, for_pods: Sequence[Record] = ()) -> None:
        is_requeue = all(each.code == reasons.REQUEUED for each in victims.values())
        (self._requeues if is_requeue else self.rate_limit).note(victims, now)
        real = (each for each in victims if not each.alike.expected)
        gangs = {g: p for p in real if (g := p.pod_set) and len(g.admitted) > 1 and g.min_count > 1}
        for record, why in victims.items():
            if why.code == EVICTED_IDLE and record.queue and record.job:
                record.queue.idled[record.job] = 1 + record.queue.idled[record.job] * (
                    record.alike.min_count == 1
                )
                self._store.timers.set(Idled(record.queue, record.job), now + record.grace + IDLED_SECONDS)
            self._move(record, Phase.TERMINATING, record.node, evicting=True)
        last = tuple(record.pod for gang, record in gangs.items() if not gang.admitted)
        told = tuple((each.pod, why) for each, why in victims.items())
        self._store.decisions.evictions.append(Eviction(told, last, tuple(each.pod for each in for_pods)))

    def cancel_eviction(self, record: Record, now: float) -> None:
        if record.evicting:
            self.rate_limit.refund(record)
            self._store.changes.victims = True
            self._move(record, Phase.TERMINATING, record.node, evicting=False)
            self.settle(record, now)

    def finish_gangs(self, now: float) -> None:
        """Those whose eviction an earlier leader began. A refusal only puts that off."""
        self._marked = [p for p in self._marked if self._store.find(p.pod) and _is_marked(p, now)]
        for marked in (each for each in self._marked if each.pod_set and not each.alike.not_ready):
            rest = sorted(marked.pod_set.admitted if marked.pod_set else (), key=lambda each: each is marked)
            if (ready_at := max((each.past.not_before for each in rest), default=now)) > now:
                self._store.timers.set_by("gangs", ready_at)
            elif rest and not any(each.key.non_preemptible for each in rest):
                self.evict(dict.fromkeys(rest, reasons.INTERRUPTED), now)

    def place_the_displaced(self) -> None:
        """kube-scheduler seldom chooses as we did, so a place that we keep for one pod may go to another."""
        store = self._store
        nodes: list[NodeState | None] = [None, *store.overbooked]
        for node, record in [(at, each) for at in nodes for each in store.assumed.get(at, ())]:
            shape = record.key.shape
            has_room = node and all(node.free.get(name, 0) >= 0 for name in shape.requests)
            if node and has_room and store.nodes.takes(shape, node):
                continue
            trials = (Transaction(store, rank) for rank in (LAST, FIRST))
            found = next((each.slots[0][1] for each in trials if placement.place(each, ((shape, 1),))), None)
            if found or node:
                self._move(record, Phase.ASSUMED, found, steered=False, keeps_room=False)
        store.overbooked = {}

    def watch_gang(self, gang: PodSet, now: float) -> None:
        """It has a deadline while it starts, and while its domain lacks room for a member."""
        rules, has_started = self._store.tree.rules, gang.has_started
        was_short, gang.was_short = gang.was_short, gang.is_short
        if gang.expected_soon:  # each of those has its own
            self._set_deadline(gang, NEVER)
        elif gang.admitted_minimums and has_started and not gang.was_short:
            self._set_deadline(gang, NEVER)
            self._store.back_offs.pop((gang.queue.name, gang.name), None)
        elif gang.admitted_minimums and (gang.deadline is None or gang.was_short > was_short):
            self._set_deadline(
                gang, now + rules.bind_timeout + rules.reclaim_after * (has_started and gang.was_short)
            )

    def gang_timed_out(self, gang: PodSet, now: float) -> None:
        members = list(gang.admitted)
        count, young = bound(members), now - _YOUNG_GANG_SECONDS
        # One that keeps its grace was released before its gang was known to be one.
        has_old = any(each.bound_to and (each.since < young or each.alike.keeps_grace) for each in members)
        has_started = (has_old and not gang.waited_for_nodes) or gang.has_started
        is_bound = count + gang.expected_later == len(members) and not gang.waiting
        if any(each.awaits_scale_up for each in members):
            gang.waited_for_nodes = True
            self._set_deadline(gang, now + self._store.tree.rules.bind_timeout)
        elif not gang.is_short and (has_started or is_bound):
            return
        elif members and all(each.may_requeue for each in members):
            gang.deadline = None
            why = reasons.NO_ROOM_IN_DOMAIN if has_started else reasons.not_bound(count, gang.min_count)
            self._requeue(members, why, now, is_at_fault=not has_started)
        else:
            warning = reasons.left_unbound(count, gang.min_count)
            self._store.decisions.warnings += [(each.pod, warning) for each in members]

    def back_off(self, namespace: str, job: str, now: float, failed: Sequence[Record] = ()) -> float:
        """Return when it is tried again."""
        found = self._store.back_offs.setdefault((namespace, job), BackOff(namespace, job))
        if found.until <= now:  # once for all that fail now
            found.until, found.times = now + _BACK_OFF_SECONDS * 2**found.times, found.times + 1
            self._store.timers.set(found, found.until)
            if failed:
                self._note_refusals(failed, 2 * (found.until + _YOUNG_GANG_SECONDS) - now)
        return found.until

    def back_off_timed_out(self, back_off: BackOff, now: float) -> None:
        """First when its job may be tried again, and then when it is forgotten."""
        store, key = self._store, (back_off.namespace, back_off.job)
        if store.back_offs.get(key) is not back_off:
            return
        end = back_off.until + _BACK_OFF_SECONDS * 2 ** (back_off.times - 1) + _YOUNG_GANG_SECONDS
        if now < end:
            store.timers.set(back_off, end)
        else:
            del store.back_offs[key]
        store.changes.victims = True
        if (tenant := store.tree.tenants.get(key[0])) and (pod_set := tenant.pod_sets.get(key[1])):
            store.stale[pod_set] = None

    def idled_timed_out(self, idled: Idled, now: float) -> None:
        """A job that no longer waits is forgotten."""
        tenant, job = idled.queue, idled.job
        if job in tenant.idled and (pod_set := tenant.pod_sets.get(job)) and pod_set.waiting:
            self._store.timers.set(idled, now + IDLED_SECONDS)
        elif tenant.idled.pop(job, 0):
            self._store.decisions.has_standing_changed = True

    def _run_out(self, record: Record, now: float) -> None:
        """It has notice first, and is ended at its time limit. Nothing protects it from that."""
        why, at = reasons.timed_out(record), record.ends_at
        if now < at:
            notices.give(self._store, None, {record: why}, at, now)
        else:
            pod = replace(record.pod, limit=record.first_limit[1])
            self._move(record, Phase.TERMINATING, record.node, evicting=True)
            self._store.decisions.evictions.append(Eviction(((pod, why),)))

    def _told(self, pod: Pod, record: Record | None) -> tuple[Pod, Template]:
        if record and record.past.refused_on and not pod.node:
            elsewhere = Requirement(NODE_NAME, "NotIn", record.past.refused_on)
            if not all(elsewhere in term for term in pod.constraints.terms):
                pod = replace(pod, constraints=pod.constraints.restricted((elsewhere,)))
        return pod, self._store.templates.of(pod)

    def _warn(self, record: Record) -> None:
        if record.alike.min_count == 1:  # a gang has its own time-out
            self._store.decisions.warnings.append(
                (record.pod, reasons.turned_down(keeps_room=record.keeps_room))
            )

    def _could_preempt(self, pod: Pod) -> bool:
        """Whether kube-scheduler would evict some tenant's pod for it."""
        return pod.may_preempt and pod.priority > self._store.lowest_priority

    def _set_deadline(self, gang: PodSet, at: float) -> None:
        gang.deadline = gang.deadline if at == NEVER else at
        self._store.timers.set(gang, at)

    def _await_scale_up(self, record: Record, now: float) -> bool:
        """Have an unbound pod that is past the gate wait for a new node, if one could come for it."""
        nodes, key = self._store.nodes, record.template.gated
        for way in (key.flavors or (key,)) if nodes.elastic and _may_await_a_node(record) else ():
            if nodes.is_elastic(way.shape):
                record.remember().give_up_at = None
                self._move(record, Phase.ASSUMED, nodes.scale_up, None, way.models, since=now, binding=False)
                return True
        return False

    def _give_up_its_place(self, record: Record, now: float, told: _Told = None) -> None:
        pod, past = told[0] if told else record.pod, record.past
        was = record.wants_room if record.phase is Phase.UNSCHEDULABLE else None
        wants_room = pod.unschedulable == "room" and past.may_ask_for_room and not pod.of_node
        wants_room &= not self._store.tree.tenants[pod.namespace].observed
        wants_room &= not (past.give_up_at and pod.min_count > 1)  # no one is evicted for part of a gang
        anew: dict[str, Any] = {"wants_room": wants_room, "since": now, "nomination": None}
        self._move(record, Phase.UNSCHEDULABLE, None, told, **({} if was == wants_room else anew))
        self._await_scale_up(record, now)

    def _requeue(self, records: list[Record], why: str, now: float, *, is_at_fault: bool = True) -> None:
        lead = records[0]
        if (ready_at := self._requeues.ready_at(bound(records), now)) > now and lead.pod_set:
            self._set_deadline(lead.pod_set, ready_at)  # only a gang has bound pods
            return
        if any(each.past.give_up_at for each in records):
            why, is_at_fault = f"{why} {reasons.NO_NODE_CAME}", False
        if not is_at_fault:
            self.evict(dict.fromkeys(records, reasons.requeued(why, None)), now)
            return
        until = self.back_off(lead.namespace, lead.job, now, records)
        self.evict(dict.fromkeys(records, reasons.requeued(why, until - now)), now)

    def _did_not_come(self, record: Record, now: float) -> None:
        """The pods of its gang that did come go back in line."""
        if record.alike.expected == "later" or record.pod_set is None:
            self.evict({record: reasons.STAGE_DID_NOT_COME}, now)
            return
        members = list(record.pod_set.admitted)
        self._requeue([each for each in members if each.alike.expected], reasons.DID_NOT_COME, now)
        for each in members:
            if each.has_arrived:
                self.forget_admission(each, now)

    def _note_refusals(self, records: Sequence[Record], until: float) -> None:
        """They outlast the back-off, so that room is then reclaimed in another domain."""
        store, lead = self._store, records[0]
        down = [
            p for p in records if p.unschedulable and not p.bound_to and p.template.gated.shape.is_confined
        ]
        nodes = [
            *(p.node for p in down),
            *(store.nodes.by_name.get(n) for p in down for n in p.past.refused_on),
        ]
        if lead.queue and (paths := {node.path for node in nodes if node and node.path}):
            earlier = lead.queue.refused.get(lead.job, frozenset())
            lead.queue.refused[lead.job] = frozenset(paths if paths & earlier else paths | earlier)
            store.timers.set(Refusal(lead.queue, lead.job), until)

    def refusal_timed_out(self, refusal: Refusal) -> None:
        del refusal.queue.refused[refusal.job]
        if pod_set := refusal.queue.pod_sets.get(refusal.job):
            self._store.stale[pod_set] = None


def _may_await_a_node(record: Record) -> bool:
    """Not if we have kept it off nodes by name, or to a model that is no more."""
    pod = record.alike
    has_model = bool(pod.flavors) or any(map(resources.is_model, pod.requests))
    return not pod.of_node and (has_model or not (record.past.pinned and record.may_requeue))


def _is_marked(record: Record, now: float) -> bool:
    """A mark from before the pod, or from the future, came with its template while we could not look."""
    since = record.alike.evicting_since
    latest = now + _SKEW_SECONDS
    return bool(since) and record.created - _SKEW_SECONDS <= since <= latest < since + _MARK_SECONDS


def _not_before(stamp: float, now: float) -> float:
    """Kubernetes cuts times off at the second, and its clock is not ours."""
    return min(now, stamp + 1)
