"""The leader's watch for pods that must be replaced before they go, which a full share would prevent."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fleetshare.api.fields import duration_seconds
from fleetshare.cluster.cache import disruption
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.live import Surges
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import deployments
from fleetshare.cluster.workloads.deployments import DeploymentWire, Update
from fleetshare.engine import resources, selectors
from fleetshare.engine.resources import Amounts
from fleetshare.kube.client import Client
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import DEPLOYMENT, Key
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS, _SHORTEST_SECONDS = 0.05, 1.0
_REMEMBER_SECONDS = 24 * 3600
_NONE = Surges({}, frozenset(), {}, {})


class _Use(NamedTuple):
    at: float
    amounts: Amounts
    protected: Amounts


class _Drain(NamedTuple):
    at: float
    amounts: Amounts
    protected: Amounts
    jobs: Mapping[str, Mapping[str, str]]
    """Those that it has taken pods from, each with the labels of one."""


class SurgeWatch(Listener):
    """Lasts one term of leadership."""

    def __init__(self, client: Client, state: State) -> None:
        self.queue = WorkQueue[str]("allowance", self._review)
        self._state = state
        self._deployments = Informer(client, DEPLOYMENT, DeploymentWire, deployments.read, self._put)
        self._updates: dict[str, dict[str, Update]] = {}
        """By namespace and job."""
        self._progress: dict[str, float] = {}
        """A tenant's updates take turns, so the progress of any counts for all."""
        self._before_updates: dict[str, _Use] = {}
        """Remembered, so that a tenant that keeps its extra pod gets no other on top."""
        self._drains: dict[str, _Drain] = {}

    async def run(self) -> None:
        try:
            with self._state.listening(self):
                self._find_drains()  # one may well be what moved the leader
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._deployments.run())
                    await self.queue.run()
        finally:
            self._state.surges = {}

    async def load(self) -> None:
        """Work them out once."""
        await self._deployments.load()
        self._find_drains()
        for namespace in {*self._updates, *self._drains}:
            await self._review(namespace)

    def _find_drains(self) -> None:
        for namespace in self._state.budgets:
            if (pod := self._holding_up_a_drain(namespace)) and self._lacks_one_like(namespace, pod):
                self._drained(namespace, pod)

    def rules_changed(self) -> None:
        for namespace in {*self._updates, *self._drains}:
            self.queue.add(namespace, _GATHER_SECONDS)

    def budget_loosened(self) -> None:
        for namespace in self._drains:
            self.queue.add(namespace, _GATHER_SECONDS)

    def namespace_changed(self, namespace: str) -> None:
        if namespace not in self._state.allocators:  # the next tenant there inherits nothing
            self._drains.pop(namespace, None)
            self._before_updates.pop(namespace, None)
            self._state.set_surges(namespace, None)

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if key[0] in self._updates and (pod := new or old) and pod.job in self._updates[key[0]]:
            self.queue.add(key[0], _GATHER_SECONDS)
        if (
            old
            and not old.charged_until
            and (new is None or new.charged_until)
            and self._budgets(key[0], old)
        ):
            self._drained(key[0], old)

    def _budgets(self, namespace: str, pod: Consumer) -> list[tuple[str, int]]:
        """Those that cover it, if it has an owner and is on a node that takes no new pods."""
        budgets, node = self._state.budgets.get(namespace), self._state.store.nodes.get(pod.node)
        return (
            disruption.covering(budgets, pod.labels) if budgets and node and not node.open and pod.job else []
        )

    def _holding_up_a_drain(self, namespace: str) -> Consumer | None:
        pods = self._staying(namespace)
        return next((pod for pod in pods if any(not n for _, n in self._budgets(namespace, pod))), None)

    def _lacks_one_like(self, namespace: str, pod: Consumer) -> bool:
        staying = self._staying(namespace)
        return any(
            sum(selectors.matches(budget.selector, each.labels) for each in staying) < budget.expected
            for budget in self._state.budgets[namespace]
            if selectors.matches(budget.selector, pod.labels)
        )

    def _drained(self, namespace: str, pod: Consumer) -> None:
        if namespace not in self._state.allocators:
            return
        earlier, pods = self._drains.get(namespace, _Drain(0, {}, {}, {})), [pod, *self._staying(namespace)]
        used, protected = resources.total(*(each.requests for each in pods)), _protected(pods)
        resources.raise_to(used, earlier.amounts)
        resources.raise_to(protected, earlier.protected)
        self._drains[namespace] = _Drain(time.time(), used, protected, {**earlier.jobs, pod.job: pod.labels})
        self.queue.add(namespace)

    def _put(self, key: Key, old: Update | None, new: Update | None) -> None:
        if new is None and key[0] in self._drains:
            self.queue.add(key[0])
        old, new = (None if each is deployments.AT_REST else each for each in (old, new))
        if old is new:
            return
        own, job = self._updates.setdefault(key[0], {}), f"{DEPLOYMENT.kind} {key[1]}"
        at = time.time() if new is None or new.progressed_at is None else new.progressed_at
        self._progress[key[0]] = max(at, self._progress.get(key[0], 0))
        own.pop(job, None)
        if new is not None:
            own[job] = new
        elif not own:
            del self._updates[key[0]], self._progress[key[0]]
        self.queue.add(key[0], _GATHER_SECONDS)

    def _staying(self, namespace: str) -> list[Consumer]:
        pods = self._state.store.pods.get(namespace, {}).values()
        return [each for each in pods if not (each.gated or each.charged_until)]

    async def _review(self, namespace: str) -> float | None:
        now, is_tenant = time.time(), namespace in self._state.allocators
        since = now - duration_seconds(self._state.policy_spec.surge_timeout)
        if (drain := self._drains.pop(namespace, None)) and drain.at <= since:
            drain = drain._replace(at=now) if since < now and self._holding_up_a_drain(namespace) else None
        if drain := drain and self._still_owed(namespace, drain):
            self._drains[namespace] = drain
        progress = self._progress.get(namespace, 0)
        found = self._surges(namespace, now) if is_tenant and progress > since else _NONE
        if drain:
            resources.raise_to(back_to := dict(found.back_to), drain.amounts)
            resources.raise_to(protected := dict(found.protected), drain.protected)
            found = Surges(found.surges, frozenset(drain.jobs), back_to, protected)
        self._state.set_surges(namespace, found if is_tenant and (found.surges or drain) else None)
        began = [at for at in (progress, drain.at if drain else 0) if at > since]
        return max(min(began) - since, _SHORTEST_SECONDS) if began else None

    def _still_owed(self, namespace: str, drain: _Drain) -> _Drain | None:
        """Without the jobs for whose pods no budget waits any more."""
        budgets = self._state.budgets.get(namespace, ())
        jobs = {
            job: labels
            for job, labels in drain.jobs.items()
            if disruption.covering(budgets, labels) and not self._is_deleted(namespace, job)
        }
        return drain._replace(jobs=jobs) if jobs else None

    def _is_deleted(self, namespace: str, job: str) -> bool:
        kind, _, name = job.partition(" ")
        is_known = kind == DEPLOYMENT.kind and self._deployments.synced.is_set()
        return is_known and (namespace, name) not in self._deployments.records

    def _surges(self, namespace: str, now: float) -> Surges:
        """One pod for each update that needs it; and the tenant's use without any, plus one."""
        staying, surges, largest = self._staying(namespace), dict[str, Amounts](), dict[str, int]()
        used = resources.total(*(each.requests for each in staying))
        for job, update in self._updates[namespace].items():
            if own := [each.requests for each in staying if each.job == job]:
                # The smallest, so that an update to larger pods cannot end beyond the share.
                resources.add(used, one := _least(own), -max(0, len(own) - update.replicas))
                if update.needs_surge:
                    surges[job] = one
                    resources.raise_to(largest, one)
        if not surges:
            return _NONE
        self._before_updates = {
            ns: each for ns, each in self._before_updates.items() if each.at + _REMEMBER_SECONDS > now
        }
        earlier = self._before_updates.setdefault(
            namespace, _Use(now, used, protected := _protected(staying))
        )
        back_to = resources.total(_least([used, earlier.amounts]), largest)
        return Surges(surges, frozenset(), back_to, _least([protected, earlier.protected]))


def _protected(pods: Iterable[Consumer]) -> dict[str, int]:
    """All but those that were released as reclaimable."""
    return resources.total(
        *(p.requests for p in pods if not p.traits.terms or p.traits.terms.not_reclaimable)
    )


def _least(all_amounts: Iterable[Amounts]) -> dict[str, int]:
    first, *rest = all_amounts
    return {r: least for r, n in first.items() if (least := min([n, *(each.get(r, 0) for each in rest)]))}
