"""Keep the scheduler in step with the cluster.

Changes are only noted as they come, and told to it in `catch_up`. So a pod that changes twice is told once,
and nothing changes under a cycle while the watches and the webhook go on between its turns.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from fleetshare.cluster.cache import disruption, failures, nodes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.queueing.events import PendingEvents
from fleetshare.cluster.queueing.inputs import CoveringLimit
from fleetshare.cluster.queueing.neighbours import Neighbours
from fleetshare.cluster.queueing.observer import Observer
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.lookups import Lookups
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import Pod
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import NODE, Key, Meta
from fleetshare.kube.threads import in_turns

_T = TypeVar("_T")
_FEW_TENANTS, _FEW_NODES = 16, 200  # with no more, no piece of work is worth a thread
_SUSPECTS_SECONDS = 30  # between looks for a pod that has run well on one


class Feed(Listener):
    """It has no scheduler while there is no Queue tenant. Only the holder of `lock` touches that."""

    def __init__(
        self, client: Client, state: State, events: Recorder, is_current: Callable[[], bool]
    ) -> None:
        """`is_current` says whether the last allocation has taken in all changes of specs and nodes."""
        self.scheduler: Scheduler | None = None
        self.allocation: Allocation | None = None
        """The one that the scheduler follows."""
        self.lock, self.changed = asyncio.Lock(), asyncio.Event()
        self.lookups = Lookups(client, events, self._put_again)
        self.observer = Observer(state, events, self.lock, lambda: self.scheduler, self._budgets)
        self.pending_events = PendingEvents()
        self._state, self._events, self._is_current = state, events, is_current
        self._neighbours = Neighbours()
        self._suspects: set[str] = set()
        self._suspects_until = 0.0
        self._limits: dict[str, list[CoveringLimit]] = {}
        """Has every Queue tenant."""
        self._observed: set[str] = set()
        self._of_job: dict[str, dict[Key, None]] = {}
        """By the UID of a batch Job: its pods, in Queue tenants."""
        self._selector: Mapping[str, str] = {}
        self._unshared_nodes: dict[str, bool] = {}
        """Those that the pool may not have yet, each with whether the next allocation surely will."""

        # What the scheduler has yet to be told.
        self._next: Allocation | None = None
        self._nodes: dict[str, None] = {}
        self._pods: dict[Key, Consumer | None] = {}
        """Each as the scheduler was last told of it."""
        self._claims: set[str] = set()
        """The namespaces in which some have changed."""
        self._succeeded: set[str] = set()
        """By UID."""
        self._news: list[Callable[[Scheduler, float], None]] = []

    @property
    def is_current(self) -> bool:
        return self._next is None and self._is_current()

    @property
    def is_built(self) -> bool:
        return self.allocation is not None and (self.scheduler is not None or not self._limits)

    @property
    def endangers_a_job(self) -> bool:
        """Whether an eviction could fail one now, whatever is done to spare it."""
        jobs = filter(None, map(self._state.batch_jobs.get, self._of_job))
        return not self._state.job_controller.is_current and any(each.counts_evictions for each in jobs)

    def judged(self, pod: Pod) -> Consumer | None:
        """As it was when the scheduler was told of it. None if it is gone."""
        known = self._state.store.find(pod.namespace, pod.name, pod.uid)
        return known and (self.as_told((pod.namespace, pod.name)) or known)

    def as_told(self, key: Key) -> Consumer | None:
        """The pod of this name that the scheduler knows."""
        return self._pods.get(key, self._state.store.pods.get(key[0], {}).get(key[1]))

    def tell(self, news: Callable[[Scheduler, float], None]) -> None:
        self._news.append(news)
        self.changed.set()

    def allocated(self, allocation: Allocation) -> None:
        self._next, selector = allocation, allocation.snapshot.policy_spec.node_selector
        if self.scheduler is None:
            self._unshared_nodes = dict.fromkeys(self._state.store.nodes, False) | self._unshared_nodes
        if selector != self._selector:
            self._unshared_nodes = dict.fromkeys(self._state.store.nodes, True) | self._unshared_nodes
            self._selector = selector
        is_current = self._is_current()
        for name, is_shared in list(self._unshared_nodes.items()):
            self._unshared_nodes[name] = True
            if is_shared or is_current:
                del self._unshared_nodes[name]
                self._nodes[name] = None
        self.changed.set()

    def node_changed(self, name: str, node: nodes.Node | None) -> None:
        """A node's room is used only once it is in the shares, or the first to ask would take it all."""
        if node is not None and node.open and not self._is_current():
            self._unshared_nodes[name] = False
        else:
            self._nodes[name] = None
            self.changed.set()

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if self.scheduler is not None:
            self._pods.setdefault(key, old)
            self.changed.set()

    def pod_succeeded(self, uid: str) -> None:
        if self.scheduler is not None:
            self._succeeded.add(uid)

    def suspects_changed(self) -> None:
        self._suspects_until = 0
        self.changed.set()

    def claims_changed(self, namespace: str) -> None:
        if self.scheduler is not None:
            self._claims.add(namespace)
            self.changed.set()

    def surges_changed(self, namespace: str) -> None:
        if namespace in self._limits:
            pods = self._state.store.pods.get(namespace, {}).items()
            self._put_again((namespace, name) for name, each in pods if each.traits.owner)

    def batch_job_changed(self, old: batch.Job | None, new: batch.Job | None) -> None:
        for uid in {each.uid for each in (old, new) if each}:
            only_count = old and new and (old.uid, old.fragile) == (new.uid, new.fragile)
            if not only_count or self._is_gang(uid):
                self._put_again(self._of_job.get(uid, ()))

    def budget_changed(
        self, namespace: str, old: disruption.Budget | None, new: disruption.Budget | None
    ) -> None:
        """Put again the pods that it may have begun or ceased to protect for good."""
        is_resized = old is not None and new is not None and old.selector == new.selector
        if namespace not in self._limits or (old and new and is_resized and old.most == new.most):
            return
        both = [each for each in (old, new) if each]
        fewest = min(each.most for each in both) if is_resized else 0
        for name, pod in self._state.store.pods.get(namespace, {}).items():
            may_matter = pod.traits.terms is None or pod.traits.terms.min_pods > fewest
            if may_matter and disruption.covering(both, pod.labels):
                self.pod_changed((namespace, name), pod, pod)

    def budget_loosened(self) -> None:
        self.tell(Scheduler.budgets_loosened)

    def forget(self) -> None:
        """All that the scheduler knows can be read again, from the next allocation on."""
        self.scheduler, self.pending_events, self._of_job, self._pods = None, PendingEvents(), {}, {}
        self._neighbours = Neighbours()
        self.lookups.clear()

    def start_over(self) -> None:
        if last := self._next or self.allocation:
            self.allocated(last)

    async def run(self, work: Callable[[], _T]) -> _T:
        """For any work of the scheduler's that cannot be done in turns."""
        is_small = len(self._state.allocators) <= _FEW_TENANTS and len(self._state.store.nodes) <= _FEW_NODES
        return work() if is_small else await asyncio.to_thread(work)

    async def catch_up(self) -> bool:
        """Return whether a node, or a pod of a Queue tenant, has changed."""
        allocation, self._next = self._next, None
        self._note_suspects()
        changed = {name: self._state.store.nodes.get(name) for name in self._nodes}
        self._nodes, news, self._news = {}, self._news, []
        if allocation is not None:
            await self._follow(allocation)
        if (scheduler := self.scheduler) is None:
            return False
        async for name, node in in_turns(changed.items()):
            if node is None:
                scheduler.remove_node(name)
            else:
                spec = inputs.node(name, node, is_suspect=name in self._suspects)
                labels = None if spec else inputs.labels_of(name, node)
                scheduler.set_node(name, spec, pooled=node.is_selected(self._selector), labels=labels)
        has_moved = bool(changed)
        await self._note_bystanders()
        if allocation or changed or self._pods or news:
            self.observer.moved()
            self.pending_events.changed_at = time.time()
        async for key in in_turns(list(self._pods)):
            self._put(scheduler, key, self._pods.pop(key))
            has_moved = has_moved or key[0] in self._limits
        self._succeeded = self._succeeded if self._pods else set()
        for each in news:
            each(scheduler, time.time())
        return has_moved

    def _note_suspects(self) -> None:
        if (now := time.time()) < self._suspects_until or self.scheduler is None:
            return
        found, self._suspects_until = self._state.suspect_nodes(now), now + _SUSPECTS_SECONDS
        for name in found.keys() - self._suspects:
            text = f"{failures.describe(found[name])}. It is chosen last, until a pod runs well on it."
            self._events.record(NODE, Meta(name, "", name), "PodsFailing", text, warning=True)
        self._nodes |= dict.fromkeys(sorted(found.keys() ^ self._suspects))
        self._suspects = set(found)

    async def _note_bystanders(self) -> None:
        """Put again the pods that a changed volume claim, or another pod's new rule, bears on."""
        pods = self._state.store.pods
        async for key in in_turns(list(self._pods)):
            self._neighbours.note(key, pods.get(key[0], {}).get(key[1]))
        rules, claimed, self._claims = self._neighbours.take_new(), self._claims, set()
        for namespace in sorted(claimed | rules.namespaces(pods)):
            async for name, pod in in_turns(list(pods.get(namespace, {}).items())):
                has_claims = namespace in claimed and pod.traits.wishes.claims
                if has_claims or any(rules.selecting(namespace, pod.labels)):
                    self._put_again([(namespace, name)])

    async def _follow(self, allocation: Allocation) -> None:
        state, old, was_observed = self._state, self._limits, self._observed
        queues = {namespace: tenant for namespace, tenant in allocation.tenants.items() if tenant.queued}
        self._limits = new = {
            namespace: inputs.covering_limits(state.limits.of(namespace)) for namespace in queues
        }
        self._observed = {namespace for namespace, tenant in queues.items() if tenant.observed}
        topology = self.allocation.snapshot.policy_spec.topology if self.allocation else ()
        self.allocation = allocation
        if not queues:
            self.forget()
            self.observer.moved()
            return
        namespaces = {each for each in {*old, *new} if old.get(each) != new.get(each)} | (
            was_observed ^ self._observed
        )
        policy = allocation.snapshot.policy_spec
        if self.lookups.follow(policy) or topology != policy.topology:
            namespaces = {*old, *new}
        if self.scheduler is None:
            self.scheduler, namespaces = Scheduler(self._budgets), set(state.store.pods)
        scheduler = self.scheduler
        await self.run(lambda: scheduler.set_rules(inputs.rules(allocation, new), time.time()))
        async for namespace in in_turns(sorted(namespaces)):
            by_age = sorted(
                state.store.pods.get(namespace, {}).items(),
                key=lambda each: (each[1].created, each[1].version),
            )
            self._put_again((namespace, name) for name, _ in by_age)

    def _put(self, scheduler: Scheduler, key: Key, old: Consumer | None) -> None:
        now, limits = time.time(), self._limits.get(key[0])
        new = self._state.store.pods.get(key[0], {}).get(key[1])
        if old is not None and (new is None or new.uid != old.uid):
            scheduler.remove_pod(key[0], old.uid, now, is_lost=old.uid not in self._succeeded)
        if old is not None and (siblings := self._of_job.get(uid := inputs.batch_job(old))):
            siblings.pop(key, None)
            if not siblings:
                del self._of_job[uid]
        member = self.lookups.put(key, None if limits is None else new)
        self._neighbours.note(key, new)
        if new is None:
            return
        pod = inputs.pod(key, new, limits, self._state.batch_jobs, member)
        inputs.place(pod, new, self._state, self._neighbours)
        if limits is not None:
            inputs.protect(pod, new, self.lookups.table)
            pod = (
                self.observer.harmless(pod)
                if key[0] in self._observed
                else inputs.in_queue(pod, new, self._state)
            )
            if uid := inputs.batch_job(new):
                self._of_job.setdefault(uid, {})[key] = None
            if pod.gated:
                self.pending_events.watch(pod, now)
        scheduler.set_pod(pod, now)

    def _put_again(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if pod := self._state.store.pods.get(key[0], {}).get(key[1]):
                self.pod_changed(key, pod, pod)

    def _is_gang(self, job: str) -> bool:
        key = next(iter(self._of_job.get(job, ())), None)
        if key is None:
            return False
        pod = self._state.store.pods.get(key[0], {}).get(key[1])
        has_minimums = any(each.min_pods > 1 for each in self._limits.get(key[0], ()))
        return has_minimums or pod is None or pod.traits.min_pods > 1

    def _budgets(self, pod: Pod) -> Sequence[tuple[str, int]]:
        budgets = self._state.budgets.get(pod.namespace)
        known = self._state.store.find(pod.namespace, pod.name, pod.uid) if budgets else None
        return disruption.covering(budgets, known.labels) if budgets and known else ()
