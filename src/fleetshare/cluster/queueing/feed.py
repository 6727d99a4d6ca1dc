"""Keep the scheduler in step with the cluster.

Changes are only noted as they come, and told to it in `catch_up`. So a pod that changes twice is told once,
and nothing changes under a cycle while the watches and the webhook go on between its turns.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import structs

from fleetshare.cluster.cache import disruption, nodes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.queueing import inputs, membership
from fleetshare.cluster.queueing.events import PendingEvents
from fleetshare.cluster.queueing.expectations import Expectations
from fleetshare.cluster.queueing.inputs import CoveringLimit
from fleetshare.cluster.queueing.neighbours import Neighbours
from fleetshare.cluster.queueing.node_feed import NodeFeed
from fleetshare.cluster.queueing.observer import Observer
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Owner, OwnerKey
from fleetshare.cluster.workloads.lookups import Lookups
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.usage import Usage
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Key
from fleetshare.kube.threads import in_turns

_T = TypeVar("_T")
_FEW_TENANTS, _FEW_NODES = 16, 200  # with no more, no piece of work is worth a thread
_USAGE_SECONDS = 50


class Feed(Listener):
    """It has no scheduler while there is no Queue tenant. Only the holder of `lock` touches that."""

    def __init__(self, client: Client, state: State, events: Recorder) -> None:
        self.is_leading = True
        """Only then is the scheduler whole, and seen by others."""
        self.allocation: Allocation | None = None
        """The one that the scheduler follows."""
        self.lock, self.changed = asyncio.Lock(), asyncio.Event()
        self.lookups = Lookups(client, state.owners, events, self._put_again)
        self.expectations = Expectations(state, self._arrived, self._look_again)
        self.observer = Observer(state, events, self.lock, lambda: self.scheduler, self.budgets)
        self.pending_events = PendingEvents()
        self.touched: dict[str, None] = {}
        """The namespaces whose queues have come, gone or changed, until the publisher takes them."""
        self._state = state
        self._is_current: Callable[[], bool] = lambda: True
        """Whether the last allocation has taken in all changes of specs and nodes."""
        self._scheduler: Scheduler | None = None
        self._neighbours = Neighbours()
        self._limits: dict[str, list[CoveringLimit]] = {}
        """Has every Queue tenant."""
        self._observed: set[str] = set()
        self._max_runtimes: dict[str, str | None] = {}
        self._spared: set[str] = set()
        """By UID, the pods whose eviction would first raise a `backoffLimit`."""
        self._usage, self._usage_due = Usage(), 0.0
        """What the scheduler was last told of it, and when it is told again. With 0, at once."""

        # What the scheduler has yet to be told.
        self._next: Allocation | None = None
        self._nodes = NodeFeed(state, events)
        self._pods: dict[Key, Consumer | None] = {}
        """Each as the scheduler was last told of it."""
        self._arrivals: dict[Key, Consumer] = {}
        """By the real pod: the expected one."""
        self._owners: dict[OwnerKey, None] = {}
        self._claims: set[str] = set()
        """The namespaces in which some have changed."""
        self._succeeded: set[str] = set()
        """By UID."""
        self._news: list[Callable[[Scheduler, float], None]] = []

    @property
    def scheduler(self) -> Scheduler | None:
        return self._scheduler if self.is_leading else None

    @property
    def is_current(self) -> bool:
        return self._next is None and self._is_current()

    @property
    def is_built(self) -> bool:
        return self.is_leading and (self._scheduler is not None or not self._limits)

    @property
    def endangers_a_job(self) -> bool:
        """Whether an eviction could fail one now, whatever is done to spare it."""
        return bool(self._spared) and not self._state.job_controller.is_current

    def judged(self, pod: Pod) -> Consumer | None:
        """As it was when the scheduler was told of it. None if it is gone."""
        known = self._state.store.find(pod.namespace, pod.name, pod.uid)
        return known and (self.as_told((pod.namespace, pod.name)) or known)

    def as_told(self, key: Key) -> Consumer | None:
        """The pod of this name that the scheduler knows."""
        return self._pods.get(key, self._state.store.pod(key))

    def tell(self, news: Callable[[Scheduler, float], None]) -> None:
        self._news.append(news)
        self.changed.set()

    def allocated(self, allocation: Allocation) -> None:
        self._next, selector = allocation, allocation.snapshot.policy_spec.node_selector
        self._nodes.allocated(selector, is_first=self._scheduler is None, is_current=self._is_current())
        self.changed.set()

    def node_changed(self, name: str, node: nodes.Node | None) -> None:
        if self._nodes.changed(name, node, is_current=self._is_current()):
            self.changed.set()

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if self._scheduler is not None and key not in self._pods:
            self._pods[key] = old
            self.changed.set()

    def pod_succeeded(self, uid: str) -> None:
        if self._scheduler is not None:
            self._succeeded.add(uid)

    def spending_changed(self) -> None:
        usage, told = self._state.spending.usage, self._usage
        is_due = (
            time.time() >= self._usage_due
            and self.allocation
            and self.allocation.snapshot.policy_spec.usage_half_life
        )
        if self._scheduler is not None and (is_due or (usage.past, usage.spent) != (told.past, told.spent)):
            self._usage_due = 0
            self.changed.set()

    def suspects_changed(self) -> None:
        self._nodes.suspects_until = 0
        self.changed.set()

    def claims_changed(self, namespace: str) -> None:
        if self._scheduler is not None:
            self._claims.add(namespace)
            self.changed.set()

    def review(self, namespace: str) -> None:
        """Put all its pods again."""
        self._put_again((namespace, name) for name in self._state.store.pods.get(namespace, ()))

    def surges_changed(self, namespace: str) -> None:
        if namespace in self._limits:
            pods = self._state.store.pods.get(namespace, {}).items()
            self._put_again((namespace, name) for name, each in pods if each.traits.owner)

    def idleness_changed(self, pods: Iterable[Key]) -> None:
        self._put_again(pods)

    def owner_changed(self, top: OwnerKey, old: Owner | None, new: Owner | None) -> None:
        if top[1] in self._limits and batch.may_back_off(old) != batch.may_back_off(new):
            self.touched[top[1]] = None
            self.changed.set()
        if top[1] in self._limits and (
            not _is_progress(old, new) or top != (new and new.key) or self._is_gang(top)
        ):
            self._owners[top] = None
            self.changed.set()

    def job_changed(self, top: OwnerKey) -> None:
        if self.scheduler is not None and top[1] in self._limits:
            self.expectations.job_changed(top)
            self.changed.set()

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
        self._scheduler, self.pending_events, self._spared, self._pods = None, PendingEvents(), set(), {}
        self._neighbours, self._arrivals, self._owners = Neighbours(), {}, {}
        self.expectations.clear()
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
        if self._scheduler is not None:
            self._nodes.note_suspects()
        changed, news, self._news = self._nodes.take(), self._news, []
        if allocation is not None:
            await self._follow(allocation)
        if (scheduler := self._scheduler) is None:
            return False
        await self._nodes.put(scheduler, changed)
        has_moved = bool(changed) | self._note_usage(scheduler)
        await self._note_jobs()
        await self._note_bystanders()
        if allocation or changed or self._pods or news:
            self.observer.moved()
            self.pending_events.changed_at = time.time()
        async for key in in_turns(list(self._pods)):
            self._put(scheduler, key)
            if key[0] in self._limits:
                has_moved, self.touched[key[0]] = True, None
        if not self._pods:  # an emptied map keeps its size
            self._pods, self._succeeded = {}, set()
        for each in news:
            each(scheduler, time.time())
        return has_moved

    def _note_usage(self, scheduler: Scheduler) -> bool:
        spending, now, before = self._state.spending, time.time(), self._usage
        if self._usage_due:
            return False
        self._usage, self._usage_due = spending.usage, now + _USAGE_SECONDS
        scheduler.set_usage(self._usage, now)
        spending.credit = scheduler.view(now).credits()
        for namespace in self._usage.spent.keys() - before.spent.keys():
            self.review(namespace)
        return True

    async def _note_jobs(self) -> None:
        owners, self._owners = self._owners, {}
        async for top in in_turns(owners):
            self._put_again((top[1], name) for name in self._state.owners.pods(top))
        async for _ in in_turns(self.expectations.catch_up()):
            pass

    async def _note_bystanders(self) -> None:
        """Put again the pods that a changed volume claim, or another pod's new rule, bears on."""
        pods = self._state.store.pods
        async for key in in_turns(list(self._pods)):
            self._neighbours.note(key, self._state.store.pod(key))
        rules, claimed, self._claims = self._neighbours.take_new(), self._claims, set()
        for namespace in sorted(claimed | rules.namespaces(pods)):
            async for name, pod in in_turns(list(pods.get(namespace, {}).items())):
                has_claims = namespace in claimed and pod.traits.wishes.claims
                if has_claims or any(rules.selecting(namespace, pod.labels)):
                    self._put_again([(namespace, name)])

    async def _follow(self, allocation: Allocation) -> None:
        state, old, was_observed = self._state, self._limits, self._observed
        queues = {namespace: tenant for namespace, tenant in allocation.tenants.items() if tenant.queued}
        self._limits = new = inputs.limits_by_queue(state, allocation)
        self._observed = {namespace for namespace, tenant in queues.items() if tenant.observed}
        had, self._max_runtimes = (
            self._max_runtimes,
            {n: t.allocator.spec.max_runtime for n, t in queues.items()},
        )
        topology = self.allocation.snapshot.policy_spec.topology if self.allocation else ()
        self.allocation = allocation
        self.touched |= dict.fromkeys((old.keys() ^ new.keys()) | (was_observed ^ self._observed))
        if not queues:
            self.forget()
            self.observer.moved()
            return
        namespaces = {each for each in {*old, *new} if old.get(each) != new.get(each)} | (
            was_observed ^ self._observed
        )
        namespaces |= {each for each, _ in had.items() ^ self._max_runtimes.items()}
        policy = allocation.snapshot.policy_spec
        if self.lookups.follow(policy) or topology != policy.topology:
            namespaces = {*old, *new}
        if self._scheduler is None:
            self._scheduler, namespaces = Scheduler(self.budgets), {*state.store.pods, *new}
            self._usage, self._usage_due = Usage(), 0
        scheduler = self._scheduler
        await self.run(lambda: scheduler.set_rules(inputs.rules(allocation, new), time.time()))
        async for namespace in in_turns(sorted(namespaces)):
            if self.is_leading:
                self.expectations.review(namespace)
            pods = state.store.pods.get(namespace, {})
            self._put_again((namespace, name) for name in sorted(pods, key=lambda name: age(pods[name])))

    def _put(self, scheduler: Scheduler, key: Key) -> None:
        state, now, limits = self._state, time.time(), self._limits.get(key[0])
        new = state.store.pod(key)
        if new and new.gated and (top := state.owners.top_of(key[0], new)):
            self.expectations.catch_up_with(top.key)  # it may have come since
            new = state.store.pod(key)
        if key not in self._pods:
            return
        old, expected = self._pods.pop(key), self._arrivals.pop(key, None)
        for gone in (old, None if new else expected):
            if gone is not None and (new is None or new.uid != gone.uid):
                scheduler.remove_pod(key[0], gone.uid, now, is_lost=gone.uid not in self._succeeded)
                self._unwatch(key[0], gone)
                self.pending_events.unwatch(gone.uid)
        member = self.lookups.put(key, None if limits is None else new)
        self._neighbours.note(key, new)
        self._spared.discard(old.uid if old else "")
        if new is None:
            return
        pod = inputs.pod(key, new, limits, state.owners, member)
        inputs.place(pod, new, state, self._neighbours)
        if limits is not None:
            inputs.protect(pod, new, self.lookups.table)
            pod = (
                self.observer.harmless(pod) if key[0] in self._observed else inputs.in_queue(pod, new, state)
            )
            if membership.needs_sparing(pod, new, state.owners):
                self._spared.add(new.uid)
            if self.is_leading:
                self.pending_events.watch(pod, now)
        if expected is not None:
            pod.created = expected.created  # it has waited as long as its job
        scheduler.set_pod(pod, now, in_place_of=expected.uid if expected else "")

    def _arrived(self, real: Key, expected: Key) -> None:
        """The scheduler is told of the two in one step, so that no room is lost."""
        pods = self._state.store.pods[real[0]]
        self._arrivals[real] = pods[expected[1]]
        self._put_again([real])
        self._state.put_pod(expected, None)
        self._pods.pop(expected, None)
        self._unwatch(real[0], self._arrivals[real])
        self.lookups.put(expected, None)
        self._neighbours.note(expected, None)
        self._spared.discard(self._arrivals[real].uid)

    def _look_again(self, top: OwnerKey, seconds: float) -> None:
        asyncio.get_running_loop().call_later(seconds, self.job_changed, top)

    def _unwatch(self, namespace: str, gone: Consumer) -> None:
        if gone.traits.expected and gone.traits.owner:
            self.pending_events.forget(namespace, gone.traits.owner.uid, gone.uid, time.time())

    def _put_again(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if pod := self._state.store.pod(key):
                self.pod_changed(key, pod, pod)

    def _is_gang(self, top: OwnerKey) -> bool:
        name = self._state.owners.any_pod(top)
        has_minimums = any(each.min_pods > 1 for each in self._limits.get(top[1], ()))
        return bool(name) and (has_minimums or self._state.store.pods[top[1]][name].traits.min_pods > 1)

    def budgets(self, pod: Pod) -> Sequence[tuple[str, int]]:
        budgets = self._state.budgets.get(pod.namespace)
        known = self._state.store.find(pod.namespace, pod.name, pod.uid) if budgets else None
        return disruption.covering(budgets, known.labels) if budgets and known else ()


def age(pod: Consumer | None) -> tuple[float, int]:
    return (pod.created, pod.version) if pod else (0, 0)


def _is_progress(old: Owner | None, new: Owner | None) -> bool:
    """Whether only a batch Job's counts have changed. That bears on its pods only if they are a gang."""
    if not (old and new and isinstance(old.plan, batch.Job) and isinstance(new.plan, batch.Job)):
        return False
    is_alike = (old.plan.fragile, old.plan.backoff_limit) == (new.plan.fragile, new.plan.backoff_limit)
    return (
        is_alike and (old.plan.pods > 1) == (new.plan.pods > 1) and structs.replace(old, plan=new.plan) == new
    )
