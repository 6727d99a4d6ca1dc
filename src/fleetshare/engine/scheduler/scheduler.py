"""The calls that change what the scheduler knows. Make none of them while a cycle is under way."""

from collections.abc import Iterable, Iterator, Mapping

from fleetshare.engine.scheduler import arrivals, commit, head_of_line, memory, successors, takeover
from fleetshare.engine.scheduler.cycle import Cycle, Steps
from fleetshare.engine.scheduler.lifecycle import IDLED_SECONDS
from fleetshare.engine.scheduler.memory import Memory
from fleetshare.engine.scheduler.model import Budgets, Decisions, Node, Pod, Rules
from fleetshare.engine.scheduler.pods import Phase
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.view import View
from fleetshare.engine.scheduler.workloads import Idled
from fleetshare.engine.usage import Usage

_MOST_CYCLES = 1000


class Scheduler:
    def __init__(self, budgets: Budgets | None = None) -> None:
        self._store = Store(budgets)
        self._cycle = Cycle(self._store)
        self._lifecycle = self._cycle.lifecycle
        self._memory = Memory(self._store)
        self.no_evictions = ""
        """Why none can be carried out for now, if so."""

    @property
    def due(self) -> float:
        """When to run a cycle again, if nothing changes before."""
        return self._cycle.due

    def view(self, now: float) -> View:
        """Good until the next change. Ask for reasons just after a decision."""
        return View(self._store, self._cycle.pending, self.no_evictions, now)

    def cycle(self, now: float, *, may_evict: bool = True, exact_shares: bool = False) -> Steps:
        """Run one, in short turns. Between turns, and after the last, `take` what it has decided."""
        self._cycle.shares.are_wanted |= exact_shares
        is_able = not self.no_evictions
        return self._cycle.run(now, may_evict=may_evict and is_able, may_finish_gangs=is_able)

    def take(self) -> Decisions:
        """Each pod counts as admitted or evicted, until that is `refused`, forgotten or cancelled."""
        found, self._store.decisions = self._store.decisions, Decisions()
        return found

    def decide(self, now: float, *, exact_shares: bool = False) -> Decisions:
        """Run cycles, without a pause, until none is due."""
        for _ in range(_MOST_CYCLES):
            for work in self.cycle(now, exact_shares=exact_shares):
                if work is not None:
                    work()
            if self.due > now:
                return self.take()
        raise RuntimeError("the scheduler does not come to rest")

    def stand_by(self, now: float) -> Iterator[None]:
        """In place of cycles, while it is told only of pods that run or wait at the gate."""
        yield from self._cycle.file(now)
        takeover.put_off(self._store)

    def take_over(self, now: float) -> Iterator[None]:
        """After standing by, and then `set_rules`. It then decides as if it had only now been told of all."""
        return takeover.begin(self._store, now)

    def set_rules(self, rules: Rules, now: float) -> None:
        store, old = self._store, self._store.tree.rules
        names = (n for n in {**old.tenants, **rules.tenants} if _mode(old, n) != _mode(rules, n))
        moved = [record for name in names for record in store.pods.get(name, {}).values()]
        for record in moved:
            store.set_free.pop(record, None)
            if record.namespace not in rules.tenants and not record.bound_to:
                store.set_free[record] = bool(record.key.charges)
            store.move(record, Phase.OUTSIDE, record.node if record.bound_to else None)
        for nomination in [each for each in store.nominations if each.pods[0].queue is None]:
            commit.end(store, nomination)
        for kept in list(store.successions):
            if _mode(old, kept.queue.name) != _mode(rules, kept.queue.name):
                successors.end(store, kept)
        list(self._cycle.file(now))
        store.tree.arrange(rules)
        store.lacking.clear()
        if is_remapped := old.topology != rules.topology:
            store.nodes.set_levels(rules.topology)
            store.changes.capacity = True
        is_remeasured = (old.pool, old.worth) != (rules.pool, rules.worth)
        for name, tenant in store.tree.tenants.items():
            is_reordered = old.tenants.get(name, new := rules.tenants[name]).job_order != new.job_order
            is_reordered |= is_remapped or bool(tenant.users.rules) != bool(new.users)
            if is_remeasured or is_reordered or tenant.users.rules != new.users:
                store.recount_users(tenant, new.users)
                for user in tenant.users.by_name.values():
                    store.stale_users[user] = None
            for pod_set in tenant.pod_sets.values() if is_remeasured or is_reordered else ():
                if pod_set.waiting and (pod_set.used or is_reordered):
                    store.stale[pod_set] = None
        store.changes.queues = dict.fromkeys(store.tree.tenants.values())
        store.changes.rules = store.changes.freed = store.changes.victims = True
        store.stale_demand = {}
        if not rules.half_life:
            memory.forget(store.tree)
        self._memory.apply()
        self._cycle.shares.rules_changed()
        self._cycle.recall.rules_changed()
        self._cycle.planner.rules_changed()
        store.changes.idle |= rules.evict_idle > old.evict_idle
        for tenant in store.tree.tenants.values():
            for job in tenant.idled:
                store.timers.set_by(Idled(tenant, job), now + IDLED_SECONDS)
            moved += tenant.ending * (old.eviction_notice != rules.eviction_notice)
        if rules.elastic != store.nodes.elastic:
            store.nodes.elastic, store.changes.capacity = rules.elastic, True
            self._lifecycle.rescale(now)
        if old.max_grace != rules.max_grace:
            moved += [each for each in store.records() if each.gone_by is not None]
        for record in moved:
            self._lifecycle.settle(record, now)

    def set_usage(self, usage: Usage, now: float) -> None:
        """Call this every few minutes while past use counts. Credit is counted from call to call."""
        if self._memory.follow(usage, now):
            self._cycle.shares.lag(now)

    def set_node(
        self, name: str, node: Node | None, *, pooled: bool = True, labels: Mapping[str, str] | None = None
    ) -> None:
        """None for one that takes no new pods. Its `labels` still say where its pods are."""
        self._store.set_node(name, node, node.labels if node else labels or {}, pooled)

    def remove_node(self, name: str) -> None:
        self._store.set_node(name, None, None, pooled=False)

    def set_pod(self, pod: Pod, now: float, *, in_place_of: str = "") -> None:
        """That is the UID of the expected pod that it is, which is then removed."""
        expected = self._store.pods.get(pod.namespace, {}).get(in_place_of) if in_place_of else None
        if not (expected and arrivals.take_place(self._store, expected, pod)):
            self._lifecycle.put(pod, now)
            if expected:
                self.remove_pod(pod.namespace, in_place_of, now)

    def back_off(self, pod: Pod, now: float) -> None:
        """Its job was resumed in vain."""
        self._lifecycle.back_off(pod.namespace, pod.job, now)

    def remove_pod(self, namespace: str, uid: str, now: float, *, is_lost: bool = False) -> None:
        """`is_lost` unless it has succeeded: its owner may then replace it."""
        if record := self._store.pods.get(namespace, {}).get(uid):
            head_of_line.left(self._store, record, now)
            if is_lost:
                successors.lost(self._store, record)
            self._store.remove(record)

    def refused(self, pod: Pod, why: str, now: float) -> None:
        """The admission or the eviction of this pod did not go through."""
        if record := self._store.find(pod):
            self._lifecycle.refused(record, why, now)

    def forget(self, pods: Iterable[Pod], now: float) -> None:
        """The admission of these was not tried. They stand in line where they did."""
        for record in filter(None, map(self._store.find, pods)):
            self._lifecycle.forget_admission(record, now)

    def cancel_evictions(self, pods: Iterable[Pod], now: float) -> None:
        for record in filter(None, map(self._store.find, pods)):
            self._lifecycle.cancel_eviction(record, now)

    def budgets_loosened(self, now: float) -> None:
        """A disruption budget allows more than it did."""
        self._store.changes.victims = True
        for waiting in self._cycle.pending.parked:
            waiting.search_at = min(waiting.search_at, now)


def _mode(rules: Rules, name: str) -> tuple[bool, bool] | None:
    return (own.queued, own.observed) if (own := rules.tenants.get(name)) else None
