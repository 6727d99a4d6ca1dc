"""The working form of a division, for a pool with GPU models or with several kinds of GPU.

DRF gets one more resource, the worth of all GPUs together. That alone can be dominant: the keys of the GPUs
themselves are scaled so as to stay below it, and only run out. `mixing` then hands out the devices.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fleetshare.engine import apportion, resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.measure import Measure
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.engine.tree import UNBOUNDED, Node, Tree, units_in

_WORTH = "hugepages- worth"  # no real resource has a space, and this prefix keeps it from being a device
_SLACK = 3  # a device of any model counts as the mean, so the worth that is handed out can pass the pool's


class Family(NamedTuple):
    """A plain key and its models. One that has none is its own only kind."""

    total: int
    kinds: list[int]


class Market(NamedTuple):
    """Kinds that are weighed against each other: all GPUs, or the models of one other device."""

    families: list[Family]
    gauge: int
    """The resource in which DRF has measured them, and the worth of one grain of that."""
    unit: int


class OneModelTree(Tree):
    """Where all GPUs are of one model, its key is another name for the plain one."""

    def __init__(self, pool: Amounts, claims: Iterable[Tenant | Group]) -> None:
        self._model = next(filter(resources.is_model, pool))
        self._plain = resources.plain(self._model)
        rest = {name: amount for name, amount in pool.items() if name != self._model}
        super().__init__(rest | {self._plain: min(pool[self._plain], pool[self._model])}, claims)

    def amounts(self, grains: list[int]) -> dict[str, int]:
        found = super().amounts(grains)
        return found | {self._model: found[self._plain]}

    def _at_least(self, amounts: Amounts) -> list[int]:
        if self._model in amounts:
            amounts = {**amounts, self._plain: max(amounts[self._model], amounts.get(self._plain, 0))}
        return super()._at_least(amounts)

    def _at_most(self, bounds: Amounts) -> list[int]:
        if self._model in bounds:
            resources.tighten(bounds := dict(bounds), {self._plain: bounds[self._model]})
        return super()._at_most(bounds)


class MixedTree(Tree):
    def __init__(self, measure: Measure, claims: Iterable[Tenant | Group]) -> None:
        super().__init__({**measure.pool, _WORTH: 0}, ())
        index = self._index
        self.families = [
            Family(index[name], [index[kind] for kind in kinds]) for name, kinds in measure.kinds.items()
        ]
        self.worth = {index[name]: worth for name, worth in measure.worth.items()}
        self.value = index[_WORTH]
        self._modelled = [each for each in self.families if each.kinds != [each.total]]
        self.derived = {self.value, *(kind for each in self._modelled for kind in each.kinds)}
        """What has no left-overs of its own to share."""
        self._mean = {index[name]: mean for name, mean in measure.mean.items()}
        self._gpus = [each for each in self.families if resources.is_gpu(self.resources[each.total])]
        self.markets = [Market(self._gpus, self.value, 1)] * bool(self._gpus)
        self.markets += [
            Market([each], each.total, self._mean[each.total])
            for each in self.families
            if each not in self._gpus
        ]
        self._tighten(self.pool)
        whole = max(1, sum(self._mean[total] * self.pool[total] for total, _ in self._gpus))
        self.scale = self.pool.copy()
        self.scale[self.value], self.pool[self.value] = whole, _SLACK * whole
        for total, kinds in self.families:
            least = min(self.worth[kind] for kind in kinds)
            for r in (total, *kinds):
                self.scale[r] = max(self.pool[total], (whole // least + 1) * ((total, kinds) in self._gpus))
        self.shapes: dict[Node, list[int]] = {}
        """As declared. DRF drops from a shape what cannot be had."""
        self.units: dict[Node, int] = {}
        self._plant(claims)

    def amounts(self, grains: list[int]) -> dict[str, int]:
        found = super().amounts(grains)
        del found[_WORTH]
        return found

    def guarantee_the_totals(self) -> None:
        """Once the floors of the models are known: each plain key's guarantee covers them."""
        for node in reversed(list(self.root.walk())):
            node.guarantee = node.guarantee.copy()
            for total, kinds in self._modelled:
                covered = (
                    sum(node.floor[r] for r in kinds),
                    sum(each.guarantee[total] for each in node.members),
                )
                node.guarantee[total] = min(node.limit[total], max(node.guarantee[total], *covered))

    def fit_the_models(self) -> None:
        """Where the floor of a plain key has shrunk, so do those of its models."""
        for node in reversed(list(self.root.walk())):
            floor = node.floor
            for total, kinds in self._modelled:
                if sum(asked := [floor[r] for r in kinds]) > floor[total]:
                    low = [min(floor[r], sum(each.floor[r] for each in node.members)) for r in kinds]
                    above = [amount - least for amount, least in zip(asked, low)]
                    rest = max(0, floor[total] - sum(low))
                    parts = apportion.in_proportion(rest, above, low) if any(above) else above
                    for r, least, part in zip(kinds, low, parts):
                        floor[r] = least + part
            floor[self.value] = self._worth_of(floor)
            node.have = floor.copy()

    def note_the_units(self) -> None:
        """Once DRF has run, and before left-overs make it look as if there were more."""
        self.units = {
            node: units_in(node.have, node.shape, node.count)
            for node in self.tenants
            if node.shape and node.count
        }

    def _tenant(self, claim: Tenant) -> Node:
        node = super()._tenant(claim)
        if (shape := node.shape) is not None:
            self.shapes[node] = shape
            for total, kinds in self._modelled if node.count is None else ():
                beyond = sum(max(0, shape[r] - min(node.limit[r], self.pool[r])) for r in kinds)
                node.wanted[total] = min(node.wanted[total], shape[total] - beyond)
        return node

    def _shape(self, amounts: Amounts) -> list[int]:
        shape = self._at_least(amounts).copy()
        for total, kinds in self._modelled:
            shape[total] = max(shape[total], sum(shape[r] for r in kinds))
        shape[self.value] = self._worth_of(shape)
        return shape

    def _at_most(self, bounds: Amounts) -> list[int]:
        grains = super()._at_most(bounds)
        if bounds:
            self._tighten(grains)
            most = (max(self.worth[r] for r in kinds) * grains[total] for total, kinds in self._gpus)
            grains[self.value] = min(UNBOUNDED, sum(most))
        return grains

    def _tighten(self, bounds: list[int]) -> None:
        for total, kinds in self._modelled:
            for r in kinds:
                bounds[r] = min(bounds[r], bounds[total])
            bounds[total] = min(bounds[total], sum(min(bounds[r], self.pool[r]) for r in kinds))

    def _worth_of(self, grains: list[int]) -> int:
        return sum(
            sum(self.worth[r] * grains[r] for r in kinds)
            + self._mean[total] * max(0, grains[total] - sum(grains[r] for r in kinds))
            for total, kinds in self._gpus
        )

    def usable(self, amounts: Amounts) -> dict[int, int]:
        return {r: amounts.get(self.resources[r], 0) // MILLI for r in self.worth}
