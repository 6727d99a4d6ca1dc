"""Write the last plan into the status of FleetAllocators, groups and ClusterShares."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fleetshare.api.fleet import CLUSTER_SHARE, FLEET_ALLOCATOR, FleetAllocatorSpec
from fleetshare.api.sharing import GROUP, GroupSpec
from fleetshare.cluster import status
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.ledger import budget_status
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.status import StatusWriter
from fleetshare.engine import usage
from fleetshare.fleet import shares
from fleetshare.fleet.hub import spending
from fleetshare.fleet.hub.planning import Plan
from fleetshare.fleet.hub.standings import Standing
from fleetshare.kube.events import Recorder
from fleetshare.kube.informer import Informer
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.25
_LAZY_SECONDS = 10.0  # a ClusterShare is large, and is not rewritten for each of its generations

_NO_MEMBERS = Problem(
    "NotSupported",
    "spec.members selects this cluster's own namespaces, and no controller runs here; remove it, and give "
    "each tenant of the fleet a FleetAllocator.",
)


class Publisher:
    def __init__(
        self, writer: StatusWriter, informers: Mapping[str, Informer[Any]], events: Recorder
    ) -> None:
        self.plan: Plan | None = None
        self.tenants: Mapping[str, Standing] = {}
        self.queue = WorkQueue[tuple[str, str]]("status", self._reconcile, workers=4)
        self._writer, self._informers, self._events = writer, informers, events
        self._groups: Mapping[str, Standing] = {}
        self._verdicts: dict[str, list[Problem]] = {}

    def show(self, plan: Plan, tenants: Mapping[str, Standing], groups: Mapping[str, Standing]) -> None:
        old, before = self.plan, self.tenants
        self.plan, self.tenants, self._groups = plan, tenants, groups
        is_alike = old is not None and old.pool.keys() == plan.pool.keys()
        for name, each in plan.allocators.items():
            was = old.allocators.get(name) if old and is_alike else None
            if (
                was is None
                or was.revision != each.revision
                or before[name] != tenants[name]
                or each.spec.budget
            ):
                self.review(each)
        for group in plan.groups.values():
            self.review(group)
        verdicts = {name: list(filter(None, [each.problem])) for name, each in plan.members.items()}
        for name, found in verdicts.items():
            self.queue.add((CLUSTER_SHARE.kind, name), _LAZY_SECONDS * (found == self._verdicts.get(name)))
        self._verdicts = verdicts

    def review(self, subject: Custom[Any]) -> None:
        if isinstance(subject.spec, FleetAllocatorSpec | GroupSpec):
            kind = GROUP.kind if isinstance(subject.spec, GroupSpec) else FLEET_ALLOCATOR.kind
            self.queue.add((kind, subject.meta.name), _GATHER_SECONDS)
        else:
            lost = not status.ready_condition(subject.status)
            self.queue.add(
                (CLUSTER_SHARE.kind, subject.meta.namespace), _GATHER_SECONDS if lost else _LAZY_SECONDS
            )

    async def _reconcile(self, key: tuple[str, str]) -> None:
        (kind, name), plan = key, self.plan
        live = self._informers[kind].records.get(
            (name, shares.NAME) if kind == CLUSTER_SHARE.kind else ("", name)
        )
        if plan is None or live is None:
            return
        if kind == CLUSTER_SHARE.kind:
            if name in self._verdicts:
                await self._writer.write(CLUSTER_SHARE, live, {}, self._verdicts[name], "Its agent reports.")
            return
        planned: Custom[Any] | None = (plan.groups if kind == GROUP.kind else plan.allocators).get(name)
        if planned is None or planned.revision != live.revision:
            return  # a new plan is on its way
        await (self._write_group(plan, live) if kind == GROUP.kind else self._write_tenant(plan, live))

    async def _write_tenant(self, plan: Plan, live: Custom[FleetAllocatorSpec]) -> None:
        standing = self.tenants[live.meta.name]
        fields = standing.fields(plan.pool) | {"clusters": standing.clusters}
        problems = None if standing.is_pending and not standing.problems else standing.problems
        spent, old, now = _spent(plan, FLEET_ALLOCATOR.kind, live), live.status.get("budget"), time.time()
        fields["budget"] = budget_status.figures(spent, old, now)
        await self._writer.write(FLEET_ALLOCATOR, live, fields, problems, f"Clusters: {standing.count}.")
        budget_status.announce(self._events, custom.kind(FLEET_ALLOCATOR), live, spent, old, now)

    async def _write_group(self, plan: Plan, live: Custom[GroupSpec]) -> None:
        """The rest of its status belongs to the controller, if this cluster has one."""
        fleet, spent, now = None, _spent(plan, GROUP.kind, live), time.time()
        old = live.status.get("fleet", {}).get("budget")
        if standing := self._groups.get(live.meta.name):
            own = replace(live, status=live.status.get("fleet", {}))
            is_unkept = live.spec.members is not None and not status.ready_condition(live.status)
            problems = standing.problems + [_NO_MEMBERS] * is_unkept
            ready = status.condition(own, problems, f"Tenants in it: {standing.count}.")
            fleet = standing.fields(plan.pool) | {"conditions": [ready]}
            fleet |= {"budget": budget_status.figures(spent, old, now)} if spent else {}
        await self._writer.write(GROUP, live, {"fleet": fleet}, None)
        budget_status.announce(self._events, custom.kind(GROUP), live, spent, old, now)


def _spent(plan: Plan, kind: str, subject: Custom[Any]) -> usage.Standing | None:
    held = plan.budgets.get(spending.owner(kind, subject.meta.name))
    return held.standing if held else None
