"""See a cluster as its controller does, under a person's own rights, and write nothing.

This is all that a new leader would know. It lacks only what docs/architecture.md says that one forgets.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from fleetshare.api.reservation import RESERVATION
from fleetshare.cluster.cache import disruption
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.watcher import DISPENSABLE, Watcher
from fleetshare.cluster.config.allocation import Allocation, allocate
from fleetshare.cluster.ledger import reading
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.queueing.expectations import Expectations
from fleetshare.cluster.queueing.neighbours import Neighbours
from fleetshare.cluster.status import ready_condition
from fleetshare.cluster.workloads.lookups import Lookups
from fleetshare.cluster.workloads.surge import SurgeWatch
from fleetshare.engine import quantity, resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.simulator.driver import Snapshot
from fleetshare.engine.simulator.forecast import Forecast
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, NotFoundError
from fleetshare.kube.kinds import CONFIG_MAP, Key
from fleetshare.kube.threads import in_turns

_RECALL_SECONDS = 60


@dataclass(frozen=True)
class ClusterSnapshot:
    """What the engine makes of the cluster at one moment."""

    allocation: Allocation
    snapshot: Snapshot
    simulation: Forecast
    now: float

    def share(self, namespace: str) -> Amounts:
        """As a tenant's status would have it, at the point that the simulation has reached."""
        tenant = self.allocation.tenants[namespace]
        return {
            **tenant.share,
            **(self.simulation.view.share(namespace) if tenant.queued else {}),
        }

    def group_share(self, name: str) -> Amounts:
        live = self.simulation.view.group_share(name) if name in self._with_queues else {}
        return {**self.allocation.division.groups[name].amounts, **live}

    @cached_property
    def _with_queues(self) -> set[str]:
        queued = (name for name, each in self.allocation.tenants.items() if each.queued)
        return {group for name in queued for group in self.simulation.view.groups_above(name)}


class ReadOnlyView:
    def __init__(self, client: Client, namespace: str = "") -> None:
        """With a namespace it sees only that: no nodes, groups or policy."""
        self.namespace = namespace
        self.watcher = Watcher(client, namespace)
        self.state = self.watcher.state
        self._lookups, self._expectations = Lookups(client, self.state.owners), Expectations(self.state)
        self._surges = SurgeWatch(client, self.state)
        self._looked_up: set[Key] = set()
        self._client, self._recall_at = client, 0.0

    async def load(self) -> None:
        """Raise if a right or a CRD is missing."""
        for kind, informer in self.watcher.informers.items():
            is_optional = kind in (CONFIG_MAP.kind, *DISPENSABLE)  # the first says only if it is paused
            is_new = kind == RESERVATION.kind  # an older installation lacks it
            with suppress(*[ForbiddenError] * (is_optional or is_new), *[NotFoundError] * is_new):
                await informer.load()
        await self.watcher.load_later_kinds()
        if not self.namespace:
            await self._surges.load()

    async def follow(self) -> None:
        """Keep what was loaded current."""
        async with asyncio.TaskGroup() as group:
            for informer in self.watcher.informers.values():
                if informer.synced.is_set():
                    group.create_task(informer.run())
            group.create_task(self.watcher.follow_operators())
            await self._surges.run()

    def _note_stock_outs(self) -> None:
        """Only the leader knows for which resources no node has come. It shows that in the policy's pool."""
        policy, short = self.state.policy, set[str]()
        if policy and ready_condition(policy.status).get("reason") == "NodesNotComing":
            pool = resources.parse(policy.status.get("pool", {}))
            stated = policy.spec.capacity.items()
            short = {name for name, most in stated if pool.get(name, 0) < quantity.parse(most)}
        self.state.set_unavailable(frozenset(short))

    async def _recall(self) -> None:
        """Past use and spent budgets, as the ledger had them at its last write."""
        state = self.state
        tenants = [each[0].spec for each in state.allocators.values()]
        has_budgets = any(x.budget or x.fleet for x in tenants) or any(
            x.spec.budget for x in state.groups.values()
        )
        matters = state.policy_spec.usage_half_life or has_budgets
        if (matters or self.namespace) and time.monotonic() >= self._recall_at:
            self._recall_at = time.monotonic() + _RECALL_SECONDS
            with suppress(ForbiddenError, NotFoundError):
                state.spending.usage = await reading.latest(self._client, self.namespace)

    @property
    def doubts(self) -> list[str]:
        """What the last look could not find out about jobs."""
        return self._lookups.warnings()

    async def look(self) -> ClusterSnapshot:
        self._note_stock_outs()
        await self._recall()
        self._expectations.review_all()
        async for _ in in_turns(self._expectations.catch_up()):
            pass
        allocation = await asyncio.to_thread(allocate, self.state.snapshot())
        snapshot, now = await self._snapshot(allocation), time.time()
        return ClusterSnapshot(allocation, snapshot, await asyncio.to_thread(Forecast, snapshot, now), now)

    async def _snapshot(self, allocation: Allocation) -> Snapshot:
        state, selector = self.state, allocation.snapshot.policy_spec.node_selector
        bearings = inputs.limits_by_queue(state, allocation)
        suspects, neighbours = state.suspect_nodes(time.time()), Neighbours()
        nodes = {
            name: (inputs.node(name, found, is_suspect=name in suspects), found.is_selected(selector))
            for name, found in state.store.nodes.items()
        }
        found = {(ns, name): pod for ns, own in state.store.pods.items() for name, pod in own.items()}
        await self._look_up(allocation, {key: pod for key, pod in found.items() if key[0] in bearings})
        for key, pod in found.items():
            neighbours.note(key, pod)

        def translated(key: Key, pod: Consumer) -> Pod:
            limits = bearings.get(key[0])
            member = None if limits is None else self._lookups.put(key, pod)
            made = inputs.pod(key, pod, limits, state.owners, member)
            inputs.place(made, pod, state, neighbours)
            if limits is not None:
                inputs.protect(made, pod, self._lookups.table)
                made = (
                    inputs.harmless(made) if key[0] in state.observed else inputs.in_queue(made, pod, state)
                )
            return made

        by_age = sorted(found.items(), key=lambda each: (each[1].created, each[1].version))
        budgets = {
            pod.uid: disruption.covering(state.budgets[namespace], pod.labels)
            for (namespace, _), pod in by_age
            if namespace in state.budgets
        }
        return Snapshot(
            inputs.rules(allocation, bearings),
            nodes,
            [translated(*each) for each in by_age],
            budgets,
            state.spending.usage,
        )

    async def _look_up(self, allocation: Allocation, pods: dict[Key, Consumer]) -> None:
        self._lookups.follow(allocation.snapshot.policy_spec)
        for key in self._looked_up | pods.keys():
            self._lookups.put(key, pods.get(key))
        self._looked_up = set(pods)
        await self._lookups.catch_up()
