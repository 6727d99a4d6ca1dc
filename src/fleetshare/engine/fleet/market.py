"""Split one resource among the clusters' tenants. All GPUs are one resource, counted by their worth.

A guarantee or limit on everything in the market is part of the flow. One on a single kind of GPU, or on a
number of GPUs that differ in worth, is not. That is mended afterwards, and the rest is split again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import gcd
from operator import attrgetter
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet import guarantees, levelling, placing
from fleetshare.engine.fleet.network import Network, Terms, Want
from fleetshare.engine.fleet.site import Site
from fleetshare.engine.resources import Amounts
from fleetshare.engine.tree import UNBOUNDED

_MOST_ROUNDS = 4


class Bin(NamedTuple):
    cluster: str
    kind: str
    plain: str
    size: int
    """In grains."""
    worth: int


Counts = dict[str, list[int]]
"""By tenant, in the order of its wants."""


class Market:
    def __init__(
        self,
        claims: Sequence[Tenant | Group],
        weight: Callable[[Tenant | Group], int],
        bins: Sequence[Bin],
        sites: Mapping[str, Site],
    ) -> None:
        self._claims, self._weight, self._bins, self._sites = claims, weight, bins, sites
        self._grain = resources.grain(bins[0].plain)
        unit = gcd(*(each.worth for each in bins))
        self._worth = [each.worth // unit for each in bins]
        self._is_even = max(self._worth) == 1
        keys = {key for each in bins for key in (each.kind, each.plain)}
        self._whole = [
            key for key in sorted(keys) if self._is_even and all(key in (b.kind, b.plain) for b in bins)
        ]
        self._partial = sorted(
            keys.difference(self._whole), key=lambda key: (not resources.is_model(key), key)
        )
        self._wants = self._read_wants()
        self._firm = {
            tenant: [want.least for want in own] for tenant, own in self._wants.items() if self._partial
        }

    def split(self) -> dict[str, dict[str, Amounts]]:
        """By cluster and tenant: what it gets of each kind that it wants, and in all."""
        counts = self._solve()
        for rounds_left in reversed(range(_MOST_ROUNDS)) if self._partial else ():
            wants = {tenant: list(each) for tenant, each in self._wants.items()}
            for key in self._partial:
                self._meet_guarantees(key, counts)
            self._trim_sites(counts)
            for key in (*self._partial, *self._whole):
                self._trim_to_limits(key, counts)
            if wants == self._wants or not rounds_left:
                break
            counts = self._solve()
        return self._amounts(counts)

    def _read_wants(self) -> dict[str, list[Want]]:
        """Of each tenant, the oldest first, and then the most valuable."""
        grain, found = self._grain, defaultdict[str, list[Want]](list)
        for number, each in sorted(enumerate(self._bins), key=lambda each: (each[1].cluster, -each[1].worth)):
            site, kind, plain = self._sites[each.cluster], each.kind, each.plain
            works, before, single = site.work, site.before, resources.is_device(plain)
            for tenant, amounts in site.amounts.items():
                work, most = works[tenant], amounts.get(plain, 0)
                if kind != plain:
                    most = min(most, max(work.usable.get(kind, 0), work.wanted.get(kind, 0)))
                if most := -(-most // grain):
                    step = -(-work.step.get(plain, 0) // grain)
                    want = Want(
                        number,
                        min(most, work.firm.get(kind, 0) // grain) if work.firm else 0,
                        most,
                        work.used.get(kind, 0) // grain if work.used else 0,
                        before[tenant].get(kind, 0) // grain if tenant in before else 0,
                        0 if single and step == 1 else step,
                        work.since,
                    )
                    found[tenant].append(want)
        for own in found.values():
            own.sort(key=attrgetter("since"))
        return dict(found)

    def _amounts(self, counts: Counts) -> dict[str, dict[str, Amounts]]:
        by_bin: list[dict[str, int]] = [{} for _ in self._bins]
        for tenant, wants in self._wants.items():
            for want, count in zip(wants, counts[tenant]):
                by_bin[want.bin][tenant] = count
        found: dict[str, dict[str, Amounts]] = {}
        for (cluster, kind, plain, _, _), own in zip(self._bins, by_bin):
            alike: dict[int, Amounts] = {
                n: dict.fromkeys((plain, kind), n * self._grain) for n in {*own.values()}
            }
            given, earlier = {tenant: alike[n] for tenant, n in own.items()}, found.get(cluster, {})
            for tenant in [tenant for tenant in earlier if tenant in given]:
                both = earlier[tenant].get(plain, 0) + given[tenant][plain]
                given[tenant] = {**earlier[tenant], **given[tenant], plain: both}
            found[cluster] = earlier | given if earlier else given
        return found

    def _terms(self, keys: Sequence[str]) -> Callable[[Tenant | Group], Terms]:
        bounding = {*keys, *map(resources.plain, keys)}

        def of(claim: Tenant | Group) -> Terms:
            floor = max((-(-claim.guarantee.get(key, 0) // self._grain) for key in keys), default=0)
            limits = (claim.limit[key] // self._grain for key in bounding if key in claim.limit)
            return Terms(self._weight(claim), floor, min(limits, default=UNBOUNDED))

        return of

    def _solve(self) -> Counts:
        wants, worth = self._wants, self._worth
        if not self._is_even:
            wants = {tenant: [want.times(worth[want.bin]) for want in each] for tenant, each in wants.items()}
        sizes = (each.size * value for each, value in zip(self._bins, worth))
        network = Network(self._claims, self._terms(self._whole), sizes, wants)
        guarantees.grant(network)
        levelling.level(network)
        placing.place(network)
        flows = {tenant: network.flows(tenant) for tenant in wants}
        return flows if self._is_even else self._in_devices(flows)

    def _in_devices(self, flows: Counts) -> Counts:
        """An odd device goes to whoever holds it, then to whoever has lost most by rounding."""
        counts: Counts = {}
        lost = dict.fromkeys(flows, 0)
        pieces: dict[int, list[tuple[str, int, int]]] = {}
        for tenant, wants in self._wants.items():
            counts[tenant] = []
            for i, (want, flow) in enumerate(zip(wants, flows[tenant])):
                whole, rest = divmod(flow, self._worth[want.bin])
                counts[tenant].append(whole)
                if rest:
                    lost[tenant] += rest
                    pieces.setdefault(want.bin, []).append((tenant, i, rest))
        for number, owners in sorted(pieces.items(), key=lambda each: (-self._worth[each[0]], each[0])):
            line = sorted(
                (want.held <= have, want.before <= have, -lost[tenant], tenant, i)
                for tenant, i, _ in owners
                for want, have in [(self._wants[tenant][i], counts[tenant][i])]
            )
            for *_, tenant, i in line[: -(-sum(rest for *_, rest in owners) // self._worth[number])]:
                counts[tenant][i] += 1
                lost[tenant] -= self._worth[number]
        return counts

    def _counting(
        self, key: str, counts: Counts, *, at_most: bool
    ) -> tuple[Network, Mapping[str, list[int]]]:
        """A network of the bins that `key` covers, in devices; and which of each tenant's wants it has."""
        covered = [key in (each.kind, each.plain) for each in self._bins]
        places, wants = dict[str, list[int]](), dict[str, list[Want]]()
        for tenant, own in self._wants.items():
            for i, (want, count) in enumerate(zip(own, counts[tenant])):
                if covered[want.bin]:
                    places.setdefault(tenant, []).append(i)
                    least, most, held = want.least, want.most, max(want.least, min(want.held, count))
                    if at_most:  # a limit comes before a guarantee
                        least, most = min(count, self._firm[tenant][i]), count
                    wants.setdefault(tenant, []).append(
                        Want(want.bin, least, most, held, count, want.step, want.since)
                    )
        return Network(self._claims, self._terms([key]), (each.size for each in self._bins), wants), places

    def _meet_guarantees(self, key: str, counts: Counts) -> None:
        """If one falls short, fix where every guarantee of this key is met."""
        if not any(claim.guarantee.get(key) for claim in walk(self._claims)):
            return
        network, places = self._counting(key, counts, at_most=False)
        members = list(network.root.walk())
        had = {member: member.arc.flow for member in members}
        guarantees.grant(network)
        if all(member.arc.low <= had[member] for member in members):
            return
        for member in reversed(members):
            edges = [edge for tenant in member.tenants for edge in tenant.edges]
            missing = member.arc.low - sum(edge.low for edge in edges)
            for only_held in (True, False):
                for edge in edges:
                    most = min(edge.flow, edge.want.held) if only_held else edge.flow
                    more = max(0, min(missing, most - edge.low))
                    edge.set_low(edge.low + more)
                    missing -= more
        for tenant, own in places.items():
            for i, edge in zip(own, network.tenants[tenant].edges):
                self._wants[tenant][i] = self._wants[tenant][i].between(edge.low, edge.want.most)
                counts[tenant][i] = edge.flow

    def _trim_to_limits(self, key: str, counts: Counts) -> None:
        if not any(key in claim.limit for claim in walk(self._claims)):
            return
        network, places = self._counting(key, counts, at_most=True)
        guarantees.grant(network)
        levelling.level(network)
        placing.place(network)
        for tenant, own in places.items():
            if (kept := network.flows(tenant)) != [counts[tenant][i] for i in own]:
                for i, count in zip(own, kept):
                    self._cap(tenant, i, count, counts)

    def _trim_sites(self, counts: Counts) -> None:
        """Pods that can use several models need one. They give up first those that others want most."""
        pressure = [0.0] * len(self._bins)
        for want in (want for own in self._wants.values() for want in own):
            size = self._bins[want.bin].size or 1
            pressure[want.bin] += min(want.most, size) / size
        for tenant, wants in self._wants.items():
            choices: dict[tuple[str, str], list[int]] = {}
            for i, want in enumerate(wants):
                if counts[tenant][i]:
                    choices.setdefault((self._bins[want.bin].cluster, self._bins[want.bin].plain), []).append(
                        i
                    )
            for (cluster, plain), own in choices.items():
                site = self._sites[cluster]
                excess = sum(counts[tenant][i] for i in own) + -site.amounts[tenant][plain] // self._grain
                for sparing in (True, False) if excess > 0 else ():
                    for i in sorted(own, key=lambda i: (-pressure[wants[i].bin], self._worth[wants[i].bin])):
                        pinned = site.work[tenant].wanted.get(self._bins[wants[i].bin].kind, 0) // self._grain
                        least = max(wants[i].least, pinned) * sparing
                        less = max(0, min(excess, counts[tenant][i] - least))
                        if less:
                            self._cap(tenant, i, counts[tenant][i] - less, counts)
                        excess -= less

    def _cap(self, tenant: str, i: int, count: int, counts: Counts) -> None:
        counts[tenant][i] = count
        want = self._wants[tenant][i]
        self._wants[tenant][i] = want.between(min(want.least, count), count)


def walk(claims: Iterable[Tenant | Group]) -> list[Tenant | Group]:
    """Parents first."""
    found = list(claims)
    for claim in found:
        found += claim.members if isinstance(claim, Group) else ()
    return found
