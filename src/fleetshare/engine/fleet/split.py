"""Cut the fleet's fair share into slices, one for each tenant in each cluster where it has work.

This is DRF with the clusters as a constraint. DRF says how fast each tenant draws each resource. The
resources are then split one at a time, in the order in which they run out, and a tenant that is held back
in one wants that much less of the others.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Group, Tenant, Total
from fleetshare.engine.fleet.market import Bin, Market, walk
from fleetshare.engine.fleet.site import Site
from fleetshare.engine.fleet.values import Cluster, Work
from fleetshare.engine.measure import WHOLE, Measure
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import FLEET

_GPUS = "gpus"
_FINE = 1 << 16  # of a weight
_ALL = 10**15  # stands for the whole of any resource
_NEXT_TO_NOTHING = 1e-9

Parts = dict[str, float]
"""Fractions of the fleet, by market."""


@shares.uncollected()
def split(claims: Sequence[Tenant | Group], clusters: Mapping[str, Cluster]) -> dict[str, dict[str, Amounts]]:
    """By cluster and tenant. Demand is read from the clusters, and not from the claims."""
    fleet = _Fleet(claims, clusters)
    if spoilt := fleet.cut():
        # Once more, so that others get what these were given of one resource and lack another to use.
        for name, site in fleet.sites.items():
            site.start_again(but=spoilt.get(name, ()))
        fleet.cut()
    return {
        name: dict(each.slices) if each.silent else fleet.sites[name].slices()
        for name, each in clusters.items()
    }


class _Fleet:
    def __init__(self, claims: Sequence[Tenant | Group], clusters: Mapping[str, Cluster]) -> None:
        self._claims, self._all = claims, walk(claims)
        self._promised = _promised(claims, frozenset())
        self._markets: dict[str, list[Bin]] = {}
        self.sites: dict[str, Site] = {}
        worth = {kind: n for name in sorted(clusters) for kind, n in clusters[name].worth.items()}
        pool, wanted = dict[str, int](), defaultdict[str, dict[str, int]](dict)
        for name in sorted(clusters):
            resources.add(pool, self._add(name, clusters[name], worth))
            for tenant, amounts in self.sites[name].wanted.items():
                total = wanted[tenant]
                for resource, amount in amounts.items():
                    total[resource] = total.get(resource, 0) + amount
        self._parts = _parts(wanted, Measure(pool, worth))
        self._of_groups = _parts_of_groups(claims, self._parts) if len(self._all) > len(claims) else {}

    def cut(self) -> dict[str, set[str]]:
        """Return by cluster the tenants that could not use all that an earlier market had given them."""
        spoilt, earlier = dict[str, set[str]](), list[str]()
        for name in sorted(self._markets, key=self._runs_out_at):
            bins = self._markets[name]
            if self._is_plentiful(bins):
                continue
            market = Market(self._claims, partial(self._weight, name), bins, self.sites)
            for cluster, given in market.split().items():
                site = self.sites[cluster]
                short = site.cut_down(given)
                if own := {tenant for r in earlier for tenant in short if site.wanted[tenant].get(r)}:
                    spoilt.setdefault(cluster, set()).update(own)
            earlier += {each.plain for each in bins}
        return spoilt

    def _add(self, name: str, cluster: Cluster, worth: Amounts) -> Amounts:
        pool, works = dict(cluster.pool), cluster.work
        if cluster.silent:
            resources.raise_to(pool, resources.total(*cluster.slices.values()))
            works = {tenant: Work(each, each, firm=each) for tenant, each in cluster.slices.items()}
        for kind in sorted(resources.finest(pool)):
            plain, grain = resources.plain(kind), resources.grain(kind)
            value = cluster.worth.get(kind) or worth.get(kind, WHOLE) if resources.is_device(plain) else 1
            market = self._markets.setdefault(_GPUS if resources.is_gpu(kind) else plain, [])
            market.append(Bin(name, kind, plain, pool[kind] // grain, value))
        self.sites[name] = Site(pool, works, cluster.slices, self._promised)
        return pool

    def _weight(self, market: str, claim: Tenant | Group) -> int:
        parts = (self._of_groups if isinstance(claim, Group) else self._parts).get(claim.name, {})
        most = max(parts.values(), default=0)
        return claim.weight and max(
            1, round(claim.weight * _FINE * (parts.get(market, 0) / most if most else 1))
        )

    def _runs_out_at(self, market: str) -> tuple[float, bool, str]:
        """The level at which it would, in one pool, were it the first."""
        ramps = sorted(
            (max(parts.values()) / (claim.weight or _NEXT_TO_NOTHING), parts[market])
            for claim in self._all
            if isinstance(claim, Tenant) and (parts := self._parts.get(claim.name, {})).get(market)
        )
        left, rising = 1.0, sum(part / end for end, part in ramps)
        for end, part in ramps:
            if rising * end > left:
                return left / rising, market != _GPUS, market
            left, rising = left - part, rising - part / end
        return float("inf"), market != _GPUS, market

    def _is_plentiful(self, bins: Sequence[Bin]) -> bool:
        plain = bins[0].plain
        if any(each.kind != plain for each in bins) or any(plain in claim.limit for claim in self._all):
            return False
        return all(
            sum([amounts.get(plain, 0) for amounts in self.sites[each.cluster].amounts.values()])
            <= each.size * resources.grain(plain)
            for each in bins
        )


def _promised(claims: Iterable[Tenant | Group], above: frozenset[str]) -> dict[str, frozenset[str]]:
    """By tenant: the resources of which it or a group above it has a guarantee."""
    found: dict[str, frozenset[str]] = {}
    for claim in claims:
        own = above.union(map(resources.plain, claim.guarantee))
        found |= _promised(claim.members, own) if isinstance(claim, Group) else {claim.name: own}
    return found


def _parts(totals: Mapping[str, Amounts], measure: Measure) -> dict[str, Parts]:
    """What each tenant wants."""
    sizes = {r: n for r, n in measure.pool.items() if not (resources.is_gpu(r) or resources.is_model(r))}
    return {
        tenant: {name: amount / sizes[name] for name, amount in total.items() if name in sizes}
        | ({_GPUS: measure.value(total) / measure.total} if measure.total else {})
        for tenant, total in totals.items()
    }


def _parts_of_groups(claims: Iterable[Tenant | Group], parts: Mapping[str, Parts]) -> dict[str, Parts]:
    """What DRF would give each group of one pool, which says how fast it draws each resource."""

    def bare(claim: Tenant | Group) -> Tenant | Group:
        if isinstance(claim, Group):
            return Group(claim.name, tuple(map(bare, claim.members)), claim.weight or 1)
        wanted = parts.get(claim.name, {})
        scale = _ALL / max([1, *wanted.values()])
        return Tenant(claim.name, claim.weight, Total({r: int(part * scale) for r, part in wanted.items()}))

    pool = dict.fromkeys({market for each in parts.values() for market in each}, _ALL)
    groups = shares.by_demand(pool, map(bare, claims)).groups
    return {name: {r: n / _ALL for r, n in share.amounts.items()} for name, share in groups.items()}


def part_of_fleet(pool: Amounts, own: Iterable[Tenant | Group], weight: int, worth: Amounts) -> Amounts:
    """What the fleet would get beside a cluster's `own` tenants, if it wanted everything."""
    others = (each for each in own if each.name != FLEET)
    return shares.divide(pool, (*others, Tenant(FLEET, weight)), worth).tenants[FLEET].amounts
