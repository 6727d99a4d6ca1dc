"""What the controller and the hub have reported, for `fleetshare status` and the dashboard."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from msgspec import UNSET, UnsetType

from fleetshare.api.definition import Definition, Spec
from fleetshare.api.fleet import FLEET_ALLOCATOR
from fleetshare.api.limits import LIMITS
from fleetshare.api.reservation import RESERVATION, ReservationSpec
from fleetshare.api.sharing import ALLOCATOR, GROUP, POLICY, GroupSpec
from fleetshare.cluster import LEASE_NAME, PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import Custom, CustomWire
from fleetshare.cluster.config.hierarchy import Hierarchy
from fleetshare.cluster.config.snapshot import Allocator
from fleetshare.cluster.limits import terms
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.queueing.listings import Figures
from fleetshare.cluster.status import ready_condition
from fleetshare.engine import borrowing, resources
from fleetshare.engine.resources import Amounts
from fleetshare.fleet import shares
from fleetshare.install import hub
from fleetshare.kube import leader
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import CONFIG_MAP, Json
from fleetshare.report import reservations
from fleetshare.report.rows import ClusterRow, Fleet, FleetRow, LimitRow, Report, ReservationRow, Row

NO_CRDS = "Fleetshare's CRDs are not in this cluster; run `fleetshare install`"

_OF_USE = "used", "waiting"
_EMPTY = "Tenants in it: 0."
_PENDING = {"reason": "Pending", "message": "The controller has not yet acted on the latest change."}


async def read(client: Client, namespace: str) -> Report:
    statuses = Statuses(client, namespace)
    await statuses.load()
    report = statuses.report()
    report.warnings += await doubts(client, report)
    return report


async def doubts(client: Client, report: Report) -> list[str]:
    """Why its figures may not be in force, as far as the user may see that."""
    found = []
    with suppress(ApiError):
        if report.fleet and not await leader.is_held(client, SYSTEM_NAMESPACE, hub.NAME):
            found.append("no hub is running, so the fleet's figures may be out of date")
        if not report.fleet or report.tenants or report.limits:
            found += await doubts_of_cluster(client)
    return found


async def doubts_of_cluster(client: Client) -> list[str]:
    found = []
    with suppress(ApiError):
        if not await leader.is_held(client, SYSTEM_NAMESPACE, LEASE_NAME):
            found.append("no controller is running, so these figures may be out of date")
        if await client.find(CONFIG_MAP, PAUSE, SYSTEM_NAMESPACE):
            found.append("Fleetshare is paused; `fleetshare resume` ends that")
    return found


class Statuses:
    def __init__(self, client: Client, namespace: str, on_change: Callable[[], None] = lambda: None) -> None:
        self._namespace = namespace
        kinds = ALLOCATOR, *LIMITS, FLEET_ALLOCATOR, *(() if namespace else (GROUP, POLICY, RESERVATION))
        self.informers: dict[str, Informer[Any]] = {
            each.kind: Informer(
                client,
                custom.kind(each),
                CustomWire,
                partial(custom.read, each),
                lambda *_: on_change(),
                namespace=namespace * each.namespaced,
            )
            for each in kinds
        }
        self._clusters = Informer(client, shares.KIND, CustomWire, _cluster, lambda *_: on_change())
        self.informers[shares.KIND.kind] = self._clusters

    async def check(self) -> None:
        """Load the allocators, or raise what to do about it."""
        try:
            await self.informers[ALLOCATOR.kind].load()
        except NotFoundError:
            raise KubeError(NO_CRDS) from None
        except ForbiddenError as error:
            cure = ". To see one tenant, pass --namespace" * (not self._namespace)
            raise KubeError(f"{error}{cure}") from None

    async def load(self) -> None:
        await self.check()
        for informer in (each for kind, each in self.informers.items() if kind != ALLOCATOR.kind):
            with suppress(ForbiddenError, NotFoundError):  # a tenant's own user; or older CRDs
                await informer.load()

    async def follow(self) -> None:
        await asyncio.gather(*(each.run() for each in self.informers.values() if each.synced.is_set()))

    def report(self, fresher: Mapping[str, Figures] | None = None) -> Report:
        """It may run in a thread. `fresher` is by tenant, and stands for the use in its status."""
        report, groups = Report({}, [], [], []), self._all(GROUP)
        allocators, own = self._all(ALLOCATOR), defaultdict[str, dict[str, int]](dict)
        hierarchy = Hierarchy(
            {g.meta.name: g.spec.parent for g in groups}, (a.spec.group for a in allocators)
        )
        if fresher:
            allocators = [_with(each, fresher.get(each.meta.namespace)) for each in allocators]
            groups = _with_sums(groups, allocators, hierarchy)
        for each in allocators:
            place = {"namespace": each.meta.namespace, "units": each.status.get("units", 0)}
            row = Row(group=each.spec.group, weight=each.spec.weight, **place, **_figures(each, _own(each)))
            if "assured" in each.status:
                row.assured = _text(each.status["assured"])
            report.tenants.append(row)
            if each.spec.enforcement == "Observe" and row.ready:
                report.warnings.append(f"{row.label}: {row.message}")
            for name in hierarchy.line(each.spec.group):
                resources.add(own[name], _own(each))
        for definition in LIMITS:
            for limit in self._all(definition):
                place = {"kind": definition.kind, "namespace": limit.meta.namespace}
                place["reserved"] = terms.render(Limit(definition, limit, ()).stored_book().reserved)
                report.limits.append(
                    LimitRow(**place, hard=_text(limit.status.get("hard")), **_common(limit))
                )
        report.groups = [
            _group(each, own[each.meta.name])
            for each in groups
            if "fleet" not in each.status or ready_condition(each.status).get("message", _EMPTY) != _EMPTY
        ]
        for policy in self._all(POLICY):
            report.pool = _text(policy.status.get("pool"))
            if (ready := ready_condition(policy.status)).get("status") == "False":
                report.warnings.append(f"SharePolicy {policy.meta.name}: {ready.get('message')}")
        report.reservations = list(map(_reservation, self._all(RESERVATION))) or UNSET
        report.fleet = self._fleet()
        return report

    def _fleet(self) -> Fleet | UnsetType:
        allocators, clusters = self._all(FLEET_ALLOCATOR), dict(self._clusters.records)
        if not self._clusters.synced.is_set() or not (allocators or clusters):
            return UNSET
        fleet = Fleet([clusters[key] for key in sorted(clusters)], [], [])
        for tenant in allocators:
            spec, own = tenant.spec, tenant.spec.namespace or tenant.meta.name
            if self._namespace in ("", own):
                figures = _figures(tenant, _amounts(tenant.status, "share"))
                figures |= {"guarantee": _text(spec.guarantee), "limit": _text(spec.limit)}
                places = tenant.status.get("clusters", [])
                fleet.tenants.append(
                    FleetRow(namespace=own, group=spec.group, weight=spec.weight, clusters=places, **figures)
                )
        for group in self._all(GROUP):
            if (status := group.status.get("fleet")) is not None:
                fleet.groups.append(_group(replace(group, status=status), _amounts(status, "share")))
        return fleet

    def _all(self, definition: Definition[Spec]) -> list[Custom[Spec]]:
        records = dict(informer.records) if (informer := self.informers.get(definition.kind)) else {}
        return [records[key] for key in sorted(records)]


def _cluster(wire: CustomWire) -> ClusterRow:
    status = wire.status or {}
    verdict = _verdict(ready_condition(status) or _PENDING)
    report = {} if verdict["reason"] == "InvalidReport" else status.get("report", {})
    more: dict[str, Any] = {name: _text(report[name]) for name in ("idle", "stranded") if name in report}
    if not verdict["ready"] and (since := ready_condition(status).get("lastTransitionTime")):
        more["since"] = since
    return ClusterRow(name=wire.metadata.namespace, pool=_text(report.get("pool")), **more, **verdict)


def _with(tenant: Allocator, figures: Figures | None) -> Allocator:
    if figures is None:
        return tenant
    keys = [key for key in tenant.status.get("used", ()) if not resources.is_storage(key)]
    used = tenant.status.get("used", {}) | resources.render({key: figures.used.get(key, 0) for key in keys})
    waiting = resources.render({key: figures.waiting[key] for key in keys if key in figures.waiting})
    return replace(tenant, status=tenant.status | {"used": used, "waiting": waiting})


def _with_sums(
    groups: list[Custom[GroupSpec]], tenants: list[Allocator], hierarchy: Hierarchy
) -> list[Custom[GroupSpec]]:
    sums = defaultdict[tuple[str, str], dict[str, int]](dict)
    for tenant, field in product(tenants, _OF_USE):
        amounts = _amounts(tenant.status, field)
        for name in hierarchy.line(tenant.spec.group):
            resources.add(sums[name, field], amounts)
    return [
        replace(each, status=each.status | {x: resources.render(sums[each.meta.name, x]) for x in _OF_USE})
        for each in groups
    ]


def _reservation(each: Custom[ReservationSpec]) -> ReservationRow:
    figures = {"reserved": _text(each.status.get("reserved")), "nodes": each.status.get("nodes", [])}
    return reservations.row(each, **figures, **_current(each))


def _own(tenant: Allocator) -> Amounts:
    """What it can use without borrowing. A Quota tenant borrows nothing, also when it is above its share."""
    status, used = tenant.status, _amounts(tenant.status, "used")
    if tenant.spec.enforcement == "Quota":
        resources.raise_to(used, _amounts(status, "share"))
        return used
    if tenant.spec.fleet:
        return dict.fromkeys(used, 0) | resources.parse(tenant.spec.fleet.slice)
    return _amounts(status, "assured")


def _group(each: Custom[GroupSpec], own: Amounts) -> Row:
    return Row(group=each.spec.parent, weight=each.spec.weight, **_figures(each, own))


def _figures(each: Custom[Any], own: Amounts) -> dict[str, Any]:
    borrowed = resources.render(borrowing.borrowed(_amounts(each.status, "used"), own))
    found = {"waiting": _text(each.status.get("waiting")), "borrowed": borrowed, **_common(each)}
    if each.spec.budget and (shown := each.status.get("budget")):
        found["budget"] = {"gpuHours": {}, "spent": {}, "runsOut": None, **shown}
    return found


def _common(each: Custom[Any]) -> dict[str, Any]:
    return {
        "name": each.meta.name,
        "share": _text(each.status.get("share")),
        "used": _text(each.status.get("used")),
        **_current(each),
    }


def _current(each: Custom[Any]) -> dict[str, Any]:
    ready = ready_condition(each.status)
    return _verdict(ready if ready.get("observedGeneration") == each.meta.generation else _PENDING)


def _verdict(ready: Json) -> dict[str, Any]:
    return {
        "ready": ready.get("status") == "True",
        "reason": ready.get("reason", ""),
        "message": ready.get("message", ""),
    }


def _amounts(status: Json, field: str) -> dict[str, int]:
    return resources.parse(status.get(field) or {})


def _text(quantities: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (quantities or {}).items()}
