"""One round of the hub: from its objects to every cluster's slices. No I/O."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import msgspec

from fleetshare.api.fields import ResourceMap
from fleetshare.api.fleet import Slice
from fleetshare.api.sharing import FleetTerms, GroupSpec
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.models.declared import OTHER
from fleetshare.engine import resources, selectors
from fleetshare.engine.fleet import keeping
from fleetshare.engine.fleet.escrow import Escrow, Part, Parts
from fleetshare.engine.fleet.split import split
from fleetshare.engine.fleet.values import Cluster, Work
from fleetshare.engine.measure import Measure
from fleetshare.engine.resources import Amounts
from fleetshare.fleet.hub import spending
from fleetshare.fleet.hub.members import Member
from fleetshare.fleet.hub.tenants import FleetAllocator, FleetTenant, Tenants, is_unreadable

_ByTwo = Mapping[str, Mapping[str, Amounts]]


@dataclass(frozen=True)
class Plan:
    allocators: Mapping[str, FleetAllocator]
    groups: Mapping[str, Custom[GroupSpec]]
    members: Mapping[str, Member]
    pool: Amounts
    tenants: Tenants
    slices: Mapping[str, Mapping[str, Slice]]
    """By cluster and namespace."""
    past: spending.Past
    budgets: Mapping[str, spending.Held]


def plan(
    allocators: Mapping[str, FleetAllocator],
    groups: Mapping[str, Custom[GroupSpec]],
    members: Mapping[str, Member],
) -> Plan:
    pool = _pool(each.report.pool for each in members.values())
    worth = {kind: n for name in sorted(members) for kind, n in members[name].report.worth.items()}
    tenants = Tenants(allocators.values(), groups, pool, worth)
    dropped = _places(members, tenants)
    clusters = {name: _open_part(member.as_cluster(), dropped[name]) for name, member in members.items()}
    past, gpus = spending.Past(), Measure(pool, worth).gpus(pool)
    amounts = split(spending.tilted(tenants.claims, members.values(), gpus, past), clusters)

    bounded = {name for name, each in tenants.of.items() if each.limit or each.guarantee}
    seats = {
        name: {
            each: member.seat(each, is_dropped=dropped[name][each]) for each in dropped[name].keys() & bounded
        }
        for name, member in members.items()
    }
    serials = {name: member.share.meta.generation + 1 for name, member in members.items()}
    guarantees = {name: each.guarantee for name, each in tenants.of.items()}
    parts = Escrow(clusters, seats, amounts, serials).part(tenants.claims, guarantees)

    kept = {
        name: keeping.split(
            each.keep, {c: m.place_of(name) for c, m in members.items() if dropped[c].get(name) is False}
        )
        for name, each in tenants.of.items()
        if each.keep
    }
    writer = _Writer(tenants, pool, amounts, kept)
    frozen = {name for name, each in allocators.items() if is_unreadable(each)}
    slices = {
        name: {namespace: each for namespace, each in member.slices.items() if each.name in frozen}
        | {
            namespace: writer.slice(member, namespace, parts[name].get(namespace), is_dropped=is_dropped)
            for namespace, is_dropped in dropped[name].items()
        }
        for name, member in members.items()
    }
    held = spending.standings(tenants, allocators, groups, members.values(), time.time())
    return Plan(allocators, groups, members, pool, tenants, slices, past, held)


def _pool(pools: Iterable[Amounts]) -> dict[str, int]:
    """Where only some clusters tell their GPUs' models, the others' are of the model `other`."""
    found: dict[str, int] = {}
    for pool in pools:
        for name, amount in pool.items():
            found[name] = found.get(name, 0) + amount
    for plain, named in resources.without_models(resources.with_totals(resources.only_models(found))).items():
        resources.add(found, {resources.model_key(plain, OTHER): max(0, found[plain] - named)})
    return found


def _places(members: Mapping[str, Member], tenants: Tenants) -> dict[str, dict[str, bool]]:
    """By cluster: the tenants that have a slice there, each with whether its selector has dropped it."""
    labelled: dict[tuple[str, str], list[str]] = {}
    for name, member in members.items():
        for label in member.share.labels.items():
            labelled.setdefault(label, []).append(name)

    @cache
    def selected(selector: tuple[selectors.Requirement, ...]) -> list[str]:
        named = (
            [name for value in values for name in labelled.get((key, value), ())]
            for key, operator, values in selector
            if operator == "In"
        )
        fewest = min(named, key=len, default=members)
        return [name for name in fewest if selectors.matches(selector, members[name].share.labels)]

    found = {name: dict.fromkeys(filter(tenants.of.get, each.slices), True) for name, each in members.items()}
    for namespace, tenant in tenants.of.items():
        for name in selected(tenant.selector):
            found[name][namespace] = False
    return found


def _open_part(cluster: Cluster, dropped: Mapping[str, bool]) -> Cluster:
    """Where a tenant is dropped, what it runs still counts, and it wants no more."""
    work = {
        name: Work(each.used, each.used, passing=each.passing, firm=each.firm) if dropped[name] else each
        for name, each in cluster.work.items()
        if name in dropped
    }
    return replace(cluster, work=work, slices={n: each for n, each in cluster.slices.items() if n in dropped})


class _Writer:
    def __init__(self, tenants: Tenants, pool: Amounts, amounts: _ByTwo, kept: _ByTwo) -> None:
        """`amounts` is by cluster and tenant, and `kept` by tenant and cluster."""
        self._amounts, self._kept = amounts, kept
        self._bare = {namespace: _bare(namespace, tenant) for namespace, tenant in tenants.of.items()}
        self._devices = set(filter(resources.is_device, resources.without_models(pool)))
        self._sliced: dict[str, dict[str, int]] = {}
        for slices in amounts.values():
            for namespace, each in slices.items():
                resources.add(self._sliced.setdefault(namespace, {}), each)

    def slice(self, member: Member, namespace: str, parts: Parts | None, *, is_dropped: bool) -> Slice:
        """The one that the cluster has, if that is still right."""
        found, old = self._bare[namespace], member.slices.get(namespace)
        amounts, work = self._amounts[member.name].get(namespace, {}), member.report.work.get(namespace)
        is_served = bool(work and work.step and self._is_served(namespace, amounts, work.step))
        if amounts or is_served:
            terms = msgspec.structs.replace(found.terms, slice=_rendered(amounts), served=is_served)
            found = msgspec.structs.replace(found, terms=terms)
        if parts:
            found = _with_parts(found, parts, self._kept.get(namespace, {}).get(member.name, {}))
        if is_dropped:
            found = _closed(found, *resources.without_models(member.report.pool), *(old.limit if old else ()))
        is_as_before = old is not None and _settings(old) == _settings(found)
        changed = old.changed if old and is_as_before else member.share.meta.generation + 1
        found = msgspec.structs.replace(found, changed=changed)
        return old if old and old == found else found

    def _is_served(self, namespace: str, here: Amounts, step: Amounts) -> bool:
        """Whether its slices in other clusters hold a step like this one."""
        sliced = self._sliced.get(namespace, {})
        for name in self._devices.intersection(step) or step:
            if sliced.get(name, 0) - here.get(name, 0) < step[name]:
                return False
        return True


def _with_parts(each: Slice, parts: Parts, keep: Amounts) -> Slice:
    limit, firm = parts
    terms = msgspec.structs.replace(
        each.terms,
        firm=_allowed(firm),
        recalled=bool(limit and limit.recalled),
        keeps_one=bool(limit and limit.keeps_one),
    )
    return msgspec.structs.replace(
        each,
        limit=_allowed(limit),
        keep=_rendered(keep),
        terms=terms,
        held_limit=_held(limit),
        held_firm=_held(firm),
        lowered=max(limit.lowered if limit else 0, firm.lowered if firm else 0),
    )


def _closed(each: Slice, *names: str) -> Slice:
    """For a cluster that its selector has dropped: with a limit of zero, also of these resources."""
    zeros: ResourceMap = dict.fromkeys(("cpu", "memory", *names, *each.terms.limit), "0")
    terms = msgspec.structs.replace(each.terms, limit=zeros, recalled=False)
    return msgspec.structs.replace(each, limit=zeros, terms=terms, dropped=True)


def _bare(namespace: str, tenant: FleetTenant) -> Slice:
    terms = FleetTerms(limit=_rendered(tenant.limit), guarantee=_rendered(tenant.claim.guarantee))
    return Slice(
        namespace=namespace,
        name=tenant.name,
        weight=tenant.claim.weight,
        terms=terms,
        settings=tenant.settings,
    )


def _settings(each: Slice) -> object:
    return each.name, each.weight, each.dropped, each.terms.limit, each.terms.guarantee, each.settings


def _allowed(part: Part | None) -> ResourceMap:
    return _rendered(part.allowed) if part else {}


def _held(part: Part | None) -> ResourceMap:
    return _rendered({key: n for key, n in part.held.items() if n > part.allowed[key]}) if part else {}


def _rendered(amounts: Amounts) -> ResourceMap:
    return {**resources.render(amounts)} if amounts else {}
