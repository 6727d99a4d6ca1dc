"""The leader's work: divide the pool whenever the state calls for it, and have the result written."""

import asyncio
import time
from collections.abc import Callable

from fleetshare.api.sharing import GROUP, POLICY
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.config.allocation import Allocation, TenantShare, allocate
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.quota import quotas
from fleetshare.cluster.quota.pacing import Pacer
from fleetshare.cluster.quota.tenants import Gating, TenantReconciler
from fleetshare.cluster.status import StatusWriter
from fleetshare.engine import resources
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Kind
from fleetshare.kube.threads import in_turns
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.02  # the objects of one `kubectl apply` arrive about this close together
_USAGE_SECONDS = 1.0  # `status.used` is written no more often than this
_GROUP, _POLICY = custom.kind(GROUP), custom.kind(POLICY)


class QuotaReconciler(Listener):
    """Lasts one term of leadership. Run it only once the watcher has synced."""

    def __init__(
        self, client: Client, watcher: Watcher, status: StatusWriter, events: Recorder, gating: Gating
    ) -> None:
        self.allocation: Allocation | None = None
        self.on_allocation: list[Callable[[Allocation], None]] = []
        """Only the first is sure to hear before anything else happens."""
        self.division_seconds = 0.0
        self._state, self._status = watcher.state, status
        self._tenants = TenantReconciler(client, watcher, status, events, self._room_freed, gating)
        self._pacer = Pacer()
        self._rules_changed, self._dividing = True, False
        self._divisions = WorkQueue[None]("division", self._divide)
        self._wakeups = WorkQueue[None]("budget", self._wake_the_waiting)
        self._namespaces = WorkQueue[str]("tenant", self._reconcile_namespace, workers=8)
        self._summaries = WorkQueue[tuple[Kind, str]]("summary", self._summarize, workers=2)
        self.queues = (self._divisions, self._wakeups, self._namespaces, self._summaries)

    async def run(self) -> None:
        with self._state.listening(self):
            for namespace in self._state.quotas:
                self._tenants.recount(namespace)
            self._divisions.add(None)
            async with asyncio.TaskGroup() as group:
                for queue in self.queues:
                    group.create_task(queue.run())

    def is_current(self) -> bool:
        """Whether the allocation has taken in every change of a spec or a node."""
        return not (self._rules_changed or self._dividing)

    def review_queues(self) -> None:
        for namespace in self._state.queues:
            self._namespaces.add(namespace)

    def rules_changed(self) -> None:
        self._rules_changed = True
        self._divisions.add(None, _GATHER_SECONDS)

    def pods_moved(self) -> None:
        self._pacer.moved(now := time.monotonic())
        self._divisions.add(None, self._pacer.due_in(now) or 0)

    def usage_changed(self, namespace: str) -> None:
        self._report(namespace, _USAGE_SECONDS)

    def figures_changed(self, namespace: str) -> None:
        self._report(namespace, 0)

    def surges_changed(self, namespace: str) -> None:
        self._namespaces.add(namespace)

    def namespace_changed(self, namespace: str) -> None:
        self._tenants.recount(namespace)
        self._namespaces.add(namespace)

    def limit_changed(self, limit: Limit) -> None:
        if quotas.carries_models(meta := limit.subject.meta):
            self._namespaces.add(meta.namespace, _USAGE_SECONDS / 4)

    def status_changed(self, kind: Kind, name: str) -> None:
        self._summaries.add((kind, name), _USAGE_SECONDS)

    def _report(self, namespace: str, delay: float) -> None:
        self._namespaces.add(namespace, delay)
        if self.allocation and (tenant := self.allocation.tenants.get(namespace)):
            for name in tenant.groups:
                self._summaries.add((_GROUP, name), delay)

    def _room_freed(self) -> None:
        self._wakeups.add(None, _GATHER_SECONDS)

    async def _wake_the_waiting(self, _: None) -> None:
        for namespace in (*self._tenants.headroom.ready(), *self._tenants.group_limits.affected()):
            self._namespaces.add(namespace)

    async def _divide(self, _: None) -> float | None:
        started, for_pods = time.monotonic(), not self._rules_changed
        if for_pods and ((wait := self._pacer.due_in(started)) is None or wait > 0):
            return wait
        self._rules_changed, self._dividing = False, not for_pods
        self._pacer.caught_up()
        try:
            # Thousands of tenants take most of a second, during which the loop must go on.
            new = await asyncio.to_thread(allocate, self._state.snapshot())
        except Exception:
            self._rules_changed = True
            raise
        finally:
            self._dividing = False
        old, self.allocation = self.allocation, new
        self.division_seconds = time.monotonic() - started
        self._tenants.allocated(new)
        async for hear in in_turns(self.on_allocation):
            hear(new)

        namespaces = {*self._state.quotas, *new.snapshot.allocators, *(old.tenants if old else ())}
        namespaces.update(ns for ns in new.snapshot.limits if _carriers(new, ns))
        changed = [
            ns
            async for ns in in_turns(sorted(namespaces))
            if old is None or _outcome(old, ns) != _outcome(new, ns)
        ]
        async for namespace in in_turns(changed):
            self._namespaces.add(namespace)
        for name in new.groups:
            self._summaries.add((_GROUP, name))
        self._summaries.add((_POLICY, POLICY.only_name))
        self._room_freed()
        if for_pods and (changed or self.division_seconds > _USAGE_SECONDS / 10):
            self._pacer.rewrote(time.monotonic(), sum(not self._state.has_live_share(ns) for ns in changed))
        return self._pacer.due_in(time.monotonic())

    async def _reconcile_namespace(self, namespace: str) -> float | None:
        if self.allocation is None:
            return None
        tenant = self.allocation.tenants.get(namespace)
        if tenant and tenant.queued and namespace not in self._state.live.tenants:
            return None  # its first live share brings us back
        return await self._tenants.reconcile(namespace, self.allocation)

    async def _summarize(self, key: tuple[Kind, str]) -> None:
        """Write the status of a group or of the policy, unless a newer allocation is on its way."""
        (kind, name), allocation = key, self.allocation
        if allocation is None:
            return
        if kind == _POLICY:
            policy, allocated = self._state.policy, allocation.snapshot.policy
            if policy and allocated and policy.revision == allocated.revision:
                fields = {"pool": resources.render(allocation.pool)}
                found = [*allocation.policy_problems, *filter(None, [self._state.idleness.problem])]
                await self._status.write(POLICY, policy, fields, found, "It is in force.")
            return
        group, outcome = self._state.groups.get(name), allocation.groups.get(name)
        if group and outcome and group.revision == outcome.group.revision:
            used, waiting = dict[str, int](), dict[str, int]()
            for namespace in outcome.namespaces:
                resources.add(used, self._state.used(namespace, outcome.share))
                resources.add(waiting, self._state.waiting(namespace, outcome.share))
            fields = {
                "share": resources.render({**outcome.share, **self._state.live.groups.get(name, {})}),
                "used": resources.render(dict.fromkeys(outcome.share, 0) | used),
                "waiting": resources.render(waiting),
            }
            message = f"Tenants in it: {len(outcome.namespaces)}."
            await self._status.write(GROUP, group, fields, outcome.problems, message)


def _outcome(allocation: Allocation, namespace: str) -> object:
    """All of an allocation that a namespace's objects show."""
    revisions = [allocator.revision for allocator in allocation.snapshot.allocators.get(namespace, ())]
    tenant: TenantShare | None = allocation.tenants.get(namespace)
    shown = tenant and (tenant.share, tenant.units, tenant.problems, tenant.caps, tenant.model_limits)
    return revisions, shown, tenant and tenant.claimable, _carriers(allocation, namespace)


def _carriers(allocation: Allocation, namespace: str) -> list[tuple[str, int]]:
    limits = allocation.snapshot.limits.get(namespace, ())
    return [each.subject.revision for each in limits if quotas.carries_models(each.subject.meta)]
