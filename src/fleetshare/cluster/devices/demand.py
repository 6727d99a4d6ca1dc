"""The most that a pod's claims could get, and on which nodes."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.devices import cel
from fleetshare.cluster.devices.claims import Ask, Spec
from fleetshare.cluster.devices.inventory import Inventory, Stock
from fleetshare.cluster.devices.overlap import Counted
from fleetshare.cluster.devices.slices import Look
from fleetshare.cluster.models import products
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.reservations import growth
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Constraints

_MOST_ALLOCATED = 32  # of one claim, in Kubernetes
_MOST_REMEMBERED = 4096

_Options = dict[str, tuple[Amounts, ...]]
"""By stock: the most that each claim could get there."""


class Demand(NamedTuple):
    amounts: tuple[Amounts, ...]
    """Of each claim."""
    stocks: tuple[str, ...] | None
    """Those on which it gets no more than that. None if it needs no device that counts."""
    leaves_out: bool
    """On some other stock it would get something else, so it must be kept off that."""
    ruled_out: frozenset[str]
    """The models that those stocks have, and that it does not select."""
    is_unjudged: bool
    """It has a selector that only kube-scheduler can judge."""
    is_foreseen: bool
    is_mixed: bool
    """It is gated, and no stock has so much of one model."""


class _Fit(NamedTuple):
    options: _Options
    counted: tuple[Ask, ...]
    is_unjudged: bool
    is_foreseen: bool
    ruled_out: frozenset[str]


class Demands:
    def __init__(self, inventory: Inventory, admits: Callable[[Constraints, str], bool]) -> None:
        self._inventory, self._admits = inventory, admits
        self._fits: dict[tuple[Spec, ...], _Fit] = {}
        self._known: dict[object, Demand] = {}
        self._witnesses: dict[tuple[Constraints, str], str] = {}
        """By constraints and stock: a node that such a pod can use, if there is one."""

    def forget(self) -> None:
        self._fits, self._known, self._witnesses = {}, {}, {}

    def node_changed(self, name: str) -> bool:
        """Where the stocks are as before. Return whether any answer may have changed."""
        own = self._inventory.stock_of(name)
        return len(self._witnesses) > _MOST_REMEMBERED or any(
            (witness == name) != bool(own and own.name == stock and self._admits(constraints, name))
            for (constraints, stock), witness in self._witnesses.items()
            if witness in ("", name)
        )

    def of(self, specs: tuple[Spec, ...], pod: Consumer) -> Demand:
        """Their classes must exist."""
        stock = self._inventory.stock_of(pod.node)
        key = specs, stock.name if stock else pod.traits.constraints, pod.gated
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._fits, self._known = {}, {}
            found = self._known[key] = self._work_out(*key)
        return found

    def _work_out(self, specs: tuple[Spec, ...], where: Constraints | str, is_gated: bool) -> Demand:
        """A gated pod needs room for just what it could get on one stock: that which leaves it most nodes."""
        if (fit := self._fits.get(specs)) is None:
            fit = self._fits[specs] = self._fit(specs)
        options = usable = fit.options
        totals = {name: resources.total(*own) for name, own in options.items()}
        if len({frozenset(each.items()) for each in totals.values()}) > 1:
            options = usable = {
                name: own for name, own in options.items() if self._can_use(where, name)
            } or options
            if is_gated:
                kinds = {frozenset(totals[name].items()): totals[name] for name in usable}.values()
                within = ([name for name in usable if not growth(most, totals[name])] for most in kinds)
                best = max(within, key=lambda names: sum(len(self._inventory.stocks[x][1]) for x in names))
                options = {name: options[name] for name in best}
        amounts = tuple(map(_most, zip(*options.values(), strict=True))) or tuple(map(self._stated, specs))
        stocks, leaves_out = tuple(options) if fit.counted else None, len(options) < len(usable)
        is_mixed = is_gated and bool(options) and all(self._needs_two_models(x, totals[x]) for x in options)
        return Demand(amounts, stocks, leaves_out, fit.ruled_out, fit.is_unjudged, fit.is_foreseen, is_mixed)

    def _needs_two_models(self, stock: str, amounts: Amounts) -> bool:
        found = self._inventory.stocks[stock][0].products.items()
        return any(len(own) > 1 and amounts.get(resource, 0) > own[0][1] for resource, own in found)

    def _can_use(self, where: Constraints | str, stock: str) -> bool:
        if isinstance(where, str):
            return where == stock
        if (where, stock) not in self._witnesses:
            nodes = (each for each in self._inventory.stocks[stock][1] if self._admits(where, each))
            self._witnesses[where, stock] = next(nodes, "")
        return bool(self._witnesses[where, stock])

    def _fit(self, specs: tuple[Spec, ...]) -> _Fit:
        asks = [ask for spec in specs for request in spec.requests for ask in request]
        counted, options = tuple(each for each in asks if self._resource(each)), _Options()
        stocks = [stock for _, (stock, _) in sorted(self._inventory.stocks.items())] if counted else []
        for stock in stocks:
            if (found := self._on(stock, specs, counted)) is not None:
                options[stock.name] = found
        devices = {each for stock in stocks if stock.name in options for each, _ in stock.devices}
        verdicts = {each: {self._selects(ask, each.look) for ask in counted} for each in devices}
        selected = {each for each, own in verdicts.items() if own != {False}}
        kinds = {each.resource for each in selected}
        is_plain = all(verdicts[x] == {True} and x.charge == MILLI for x in devices if x.resource in kinds)
        is_foreseen = is_plain and len(counted) == len(asks) and not any(x.has_constraints for x in specs)
        ruled_out = frozenset(map(_model, devices)) - frozenset(map(_model, selected))
        return _Fit(options, counted, any(None in each for each in verdicts.values()), is_foreseen, ruled_out)

    def _on(
        self, stock: Stock, specs: Iterable[Spec], counted: tuple[Ask, ...]
    ) -> tuple[Amounts, ...] | None:
        """None if they cannot be met there."""
        found, least = [], 0
        for spec in specs:
            most: dict[str, int] = {}
            for request in spec.requests:
                ways = [way for x in request for way in (self._ways(stock, x) if x in counted else [({}, 0)])]
                if not ways:
                    return None
                resources.add(most, _most(amounts for amounts, _ in ways))
                least += min(total for _, total in ways)
            found.append({name: min(amount, stock.offer.get(name, 0)) for name, amount in most.items()})
        return tuple(found) if least <= sum(stock.offer.values()) else None

    def _ways(self, stock: Stock, ask: Ask) -> Iterator[tuple[Amounts, int]]:
        """If it can be met: the most of each resource that it could get, and the least in all."""
        own = [(each, n) for each, n in stock.devices if self._selects(ask, each.look) is not False]
        devices = sorted((each for each, n in own for _ in range(n)), key=lambda each: each.charge)
        if 0 < (number := ask.number or len(devices)) <= len(devices):
            most = {
                name: sum([each.charge for each in devices if each.resource == name][-number:])
                for name in {each.resource for each, _ in own}
            }
            yield most, sum(each.charge for each in devices[: ask.number or 1])

    def _stated(self, spec: Spec) -> Amounts:
        """Where no node can meet it yet."""

        def of(ask: Ask) -> Amounts:
            return {name: MILLI * (ask.number or _MOST_ALLOCATED)} if (name := self._resource(ask)) else {}

        return resources.total(*(_most(map(of, request)) for request in spec.requests))

    def _resource(self, ask: Ask) -> str:
        """One that it asks for. Empty if its devices don't count, as a network's or a channel's."""
        inventory = self._inventory
        if own := {inventory.resource_of(x) for x in inventory.looks if self._selects(ask, x) is not False}:
            return min(own)
        is_for_others = any(self._selects(ask, each) is not False for each in inventory.others.values())
        return "" if is_for_others else inventory.resource_of_class(ask.device_class)

    def _selects(self, ask: Ask, look: Look) -> bool | None:
        return cel.selects((*self._inventory.classes[ask.device_class].selectors, *ask.selectors), look)


def _most(found: Iterable[Amounts]) -> Amounts:
    most: dict[str, int] = {}
    for each in found:
        resources.raise_to(most, each)
    return most


def _model(device: Counted) -> str:
    return resources.model_key(device.resource, products.name(device.resource, device.look.product))
