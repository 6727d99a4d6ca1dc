"""Count the GPU time of a stretch, from the times that pods have stored. No I/O.

A pod counts from when it was bound until it ended. Those times are whole seconds, so whoever counts, and
whenever, gets the same.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain, pairwise
from math import inf
from typing import NamedTuple, TypeAlias

from fleetshare.api.fields import Quantity
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.runs import KEPT_SECONDS, Run
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation, TenantShare
from fleetshare.cluster.config.snapshot import is_of_fleet
from fleetshare.cluster.ledger.parts import Gap, What
from fleetshare.cluster.models.declared import is_price
from fleetshare.engine import borrowing, quantity, resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import FLEET, Items

Rows: TypeAlias = dict[What, list[int]]
"""Each with its own seconds, and the borrowed."""
_Spans: TypeAlias = Counter[tuple[int, int, str, Items]]
"""How many pods there were with each start, end, user and GPUs."""
_Gpus: TypeAlias = dict[int, tuple[Amounts, Items]]
"""By the identity of requests, which alike pods share: those, and their GPUs."""


class _Terms(NamedTuple):
    groups: str
    own: Amounts | None
    """None for one that cannot borrow."""
    prices: Mapping[str, str]
    currency: str


class Meter:
    def __init__(self, state: State) -> None:
        self._state = state
        self._terms: dict[str, list[tuple[int, _Terms]]] = {}
        """By tenant, or under "" for all other namespaces: each with when it began. The first always did."""

    def allocated(self, allocation: Allocation, now: float) -> None:
        policy = allocation.snapshot.policy_spec
        priced = (each for each in reversed(policy.models) if each.price is not None and is_price(each.price))
        prices = {resources.model_key(x.resource, x.name): _decimal(x.price or 0) for x in priced}
        new = {"": _Terms("", None, prices, policy.currency)}
        for name, tenant in allocation.tenants.items():
            new[name] = _Terms(groups_of(tenant), tenant.own_gpus, prices, policy.currency)
        for name in new.keys() - self._terms.keys():
            self._terms[name] = list(self._terms.get("", ()))
        for name, history in list(self._terms.items()):
            terms = new.get(name) or new[""]
            if not history or history[-1][1] != terms:
                history.append((int(now), terms))
            while len(history) > 1 and history[1][0] < now - KEPT_SECONDS:
                del history[0]
            if name not in new and len(history) == 1:
                del self._terms[name]

    def count(
        self, start: int, until: int, rows: Rows, namespaces: Iterable[str] | None = None
    ) -> Iterator[None]:
        """Add to `rows`. It yields where its caller may attend to other things."""
        state, ended = self._state, defaultdict[str, list[Run]](list)
        for run in state.runs.ended.values():
            if run.ended > start:
                ended[run.namespace].append(run)
        # A pod may end between two turns, and must then be counted as it was.
        names = {*state.store.pods, *ended} if namespaces is None else namespaces
        live = {name: list(state.store.pods.get(name, {}).values()) for name in names}
        gpus: _Gpus = {}
        for name, pods in live.items():
            if spans := self._spans(pods, ended.get(name, []), start, until, gpus):
                history = self._terms.get(name) or self._terms[""]
                cuts = [start, *(min(until, max(start, since)) for since, _ in history[1:]), until]
                for (_, terms), (begin, end) in zip(history, pairwise(cuts), strict=True):
                    _add(rows, name, terms, _within(spans, begin, end))
            yield

    def gaps(self, start: int, until: int) -> list[Gap]:
        runs = self._state.runs
        found = ((max(start, int(a)), min(until, int(b))) for a, b in ((0, runs.forgotten_until), *runs.gaps))
        return [each for each in found if each[0] < each[1]]

    def in_use(self, namespaces: Iterable[str]) -> dict[str, float]:
        used = resources.total(*(self._state.store.used.get(each, {}) for each in namespaces))
        return {key: used[key] / MILLI for key in resources.finest(resources.only_gpus(used))}

    def _spans(self, pods: list[Consumer], ended: list[Run], start: int, until: int, gpus: _Gpus) -> _Spans:
        gone, models, found = {each.pod.uid for each in ended}, self._state.models, _Spans()
        done = [(each.pod if each.has_model else models.charged(each.pod), each.ended) for each in ended]
        for pod, end in chain(((each, inf) for each in pods if each.node and each.uid not in gone), done):
            if (known := gpus.get(id(requests := self._state.runs.requests(pod)))) is None:
                keys = resources.finest(resources.only_gpus(requests))
                known = gpus[id(requests)] = requests, tuple((key, requests[key]) for key in keys)
            if items := known[1]:
                begin, end = max(start, pod.started or pod.created), min(until, end, pod.charged_until or inf)
                found[int(begin), int(end), pod.traits.user, items] += 1
        return found


def groups_of(tenant: TenantShare) -> str:
    return FLEET if is_of_fleet(tenant.allocator) else "/".join(tenant.groups)


def merged(gaps: Iterable[Gap]) -> list[Gap]:
    found: list[Gap] = []
    for start, end in sorted(gaps):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        else:
            found.append((start, end))
    return found


def _within(spans: _Spans, start: int, until: int) -> _Spans:
    found = _Spans()
    for (begin, end, user, items), count in spans.items():
        if max(begin, start) < min(end, until):
            found[max(begin, start), min(end, until), user, items] += count
    return found


def _add(rows: Rows, tenant: str, terms: _Terms, spans: _Spans) -> None:
    """What a tenant borrows at any moment is put down to all its pods of that model alike."""
    lent = _lent_seconds(terms.own, spans) if terms.own is not None else {}
    sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0])
    for (begin, end, user, items), count in spans.items():
        for key, amount in items:
            gpus, own = count * amount // MILLI, sums[user, key]
            own[0] += gpus * (end - begin)
            own[1] += gpus * (lent[end].get(key, 0) - lent[begin].get(key, 0)) if lent else 0
    for (user, key), (whole, borrowed) in sums.items():
        what = What(tenant, user, key, terms.groups, terms.prices.get(key, ""), terms.currency)
        row = rows.setdefault(what, [0, 0])
        row[0], row[1] = row[0] + int(whole) - round(borrowed), row[1] + round(borrowed)


def _lent_seconds(own: Amounts, spans: _Spans) -> dict[int, dict[str, float]]:
    """At each start and end, by key: how many seconds one GPU that was always bound would have borrowed."""
    changes: dict[int, dict[str, int]] = defaultdict(dict)
    for (begin, end, _, items), count in spans.items():
        amounts = resources.total(dict(items), *({resources.plain(k): n} for k, n in items if "@" in k))
        resources.add(changes[begin], amounts, count)
        resources.add(changes[end], amounts, -count)
    bound, so_far, times = dict[str, int](), dict[str, float](), sorted(changes)
    found = dict.fromkeys(times[:1], so_far)
    for at, then in pairwise(times):
        resources.add(bound, changes[at])
        if lent := borrowing.borrowed(bound, own):
            so_far = so_far | {
                key: so_far.get(key, 0) + (then - at) * n / bound[key] for key, n in lent.items()
            }
        found[then] = so_far
    return found


def _decimal(price: Quantity) -> str:
    return f"{(Decimal(quantity.parse_in(price, 10**9)) / 10**9):f}"
