"""Gather what a share follows from: in a cluster, in one namespace of it, or on a hub."""

from collections.abc import Iterable, Iterator

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config import demands
from fleetshare.cluster.config.allocation import TenantShare
from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot
from fleetshare.engine import borrowing, resources
from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.resources import Amounts
from fleetshare.explain.shares import Basis, Claim, path_to
from fleetshare.fleet.hub.planning import Plan
from fleetshare.report import fleet_view


def in_cluster(state: State, cluster: ClusterSnapshot, kind: type[Claim], name: str) -> Basis:
    allocation = cluster.allocation

    def share_of(claim: Claim) -> Amounts:
        return cluster.share(claim.name) if isinstance(claim, Tenant) else cluster.group_share(claim.name)

    def demand_of(namespace: str) -> Amounts | None:
        if not allocation.tenants[namespace].queued:
            return _request(allocation.tenants[namespace])
        return _within(allocation.pool, cluster.simulation.view.demand(namespace))

    path = path_to(allocation.claims, kind, name, share_of)
    claim, _, share = path[-1]
    namespaces = list(_tenants(claim))
    wants = list(map(demand_of, namespaces))
    basis = Basis(
        label=f"Group {name}",
        enforcement="",
        weight=claim.weight,
        share=share,
        used=resources.total(*(state.used(each, share) for each in namespaces)),
        waiting=resources.total(*(state.waiting(each, share) for each in namespaces)),
        demand=None if None in wants else resources.total(*filter(None, wants)),
        guarantee=claim.guarantee,
        limits={"its spec.limit": claim.limit},
        shrunk=(allocation.division.tenants if kind is Tenant else allocation.division.groups)[name].shrunk,
        pool=allocation.pool,
        worth=allocation.snapshot.models.worth,
        path=path,
        share_of=share_of,
    )
    if kind is Tenant:
        _as_tenant(basis, tenant := allocation.tenants[name])
        basis.borrowed = borrowing.borrowed(basis.used, tenant.own) if tenant.queued else {}
    return basis


def in_namespace(state: State, tenant: TenantShare) -> Basis:
    """The shares are those that the controller has reported."""
    allocator, namespace = tenant.allocator, tenant.allocator.meta.namespace
    share, assured = (resources.parse(allocator.status.get(each) or {}) for each in ("share", "assured"))
    used, waiting = (resources.parse(allocator.status.get(each) or {}) for each in ("used", "waiting"))
    plain = resources.without_models(share)
    used, waiting = (
        used | state.used(namespace, plain),
        resources.only_models(waiting) | state.waiting(namespace, plain),
    )
    basis = Basis(
        label="",
        enforcement="",
        weight=allocator.spec.weight,
        share=share,
        used=used,
        waiting=waiting,
        demand=resources.total(used, waiting) if tenant.queued else _request(tenant),
        guarantee=resources.parse(allocator.spec.guarantee),
        limits={},
    )
    _as_tenant(basis, tenant)
    own = assured if basis.slice is None else dict.fromkeys(share, 0) | dict(basis.slice)
    basis.borrowed = borrowing.borrowed(used, own)
    return basis


def in_fleet(plan: Plan, kind: type[Claim], name: str) -> Basis:
    slices, zeros = fleet_view.slices(plan), dict.fromkeys(plan.pool, 0)

    def share_of(claim: Claim) -> Amounts:
        return zeros | resources.total(*(part for each in _tenants(claim) for part in slices[each].values()))

    path = path_to(plan.tenants.claims, kind, name, share_of)
    claim, _, share = path[-1]
    reports, namespaces = [each.report for each in plan.members.values()], list(_tenants(claim))
    works = [each.work[ns] for each in reports for ns in namespaces if ns in each.work]
    waits = (
        resources.parse(each.tenants[ns].waiting)
        for each in reports
        for ns in namespaces
        if ns in each.tenants
    )
    used = _within(plan.pool, resources.total(*(each.used for each in works)))
    fitted = plan.tenants.of[name].guarantee if kind is Tenant else claim.guarantee
    return Basis(
        label=f"In the fleet, {'tenant' if kind is Tenant else 'group'} {name}",
        enforcement="Queue" * (kind is Tenant),
        weight=claim.weight,
        share=share,
        used=used,
        waiting=_within(plan.pool, resources.total(*waits)),
        demand=_within(plan.pool, resources.total(*(each.wanted for each in works))),
        guarantee=claim.guarantee,
        limits={"its spec.limit": claim.limit},
        borrowed=borrowing.borrowed(used, share),
        keep=plan.tenants.of[name].keep if kind is Tenant else {},
        shrunk={r: amount for r, amount in fitted.items() if amount < claim.guarantee[r]},
        pool=plan.pool,
        worth={key: value for each in reports for key, value in each.worth.items()},
        path=path,
        share_of=share_of,
    )


def _as_tenant(basis: Basis, tenant: TenantShare) -> None:
    basis.keep = resources.parse(tenant.allocator.spec.keep)
    spec = tenant.allocator.spec
    basis.label, basis.enforcement = f"Tenant {tenant.allocator.meta.namespace}", spec.enforcement
    own = "this cluster's part of its limit in the fleet" if spec.fleet else "its spec.limit"
    basis.limits = {own: resources.parse(spec.limit), **tenant.caps}
    basis.slice = resources.parse(spec.fleet.slice) if spec.fleet else None


def _request(tenant: TenantShare) -> Amounts | None:
    asked = demands.of(tenant.allocator.spec.request)
    if isinstance(asked, Units):
        asked = Total({name: amount * asked.count for name, amount in asked.unit.items()})
    return resources.with_totals(asked.amounts) if asked else None


def _tenants(claim: Claim) -> Iterator[str]:
    if isinstance(claim, Group):
        for member in claim.members:
            yield from _tenants(member)
    else:
        yield claim.name


def _within(names: Iterable[str], amounts: Amounts) -> dict[str, int]:
    return {name: amounts[name] for name in names if name in amounts}
