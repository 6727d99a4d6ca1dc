"""Make GPU models of Kueue's flavors, and our resource maps of its amounts for each flavor."""

import hashlib
import math
import re
from collections.abc import Mapping
from typing import TypeAlias

from fleetshare.api.labels import LABEL_VALUE
from fleetshare.cluster.models.declared import OTHER
from fleetshare.cluster.quota.quota_keys import is_extended
from fleetshare.engine import resources
from fleetshare.importing.kueue import Setup, Slot, TooManyError
from fleetshare.kube.kinds import Json

MOST_SLOTS = 256

Bounds: TypeAlias = dict[Slot, float]
"""Whole thousandths, or infinity. As in Kueue, what is absent cannot be used."""


class Keys:
    """A flavor of a device that names its nodes is a model. Any other counts under the plain key."""

    def __init__(self, setup: Setup) -> None:
        holders = [*setup.cohorts.values(), *setup.queues.values()]
        slots = sorted({slot for each in holders for slot in each.quotas})
        if len(slots) > MOST_SLOTS:
            raise TooManyError(f"more than {MOST_SLOTS} pairs of a resource and a flavor")
        self._setup = setup
        self._keys = {slot: slot.resource for slot in slots}
        self._devices = {slot.resource for slot in slots if is_extended(slot.resource)}
        self.models: list[Json] = []
        """A node has the first that selects it, so those with the most labels come first."""
        for slot in sorted(slots, key=lambda slot: -len(self._labels(slot))):
            if slot.resource in self._devices and self._labels(slot):
                self._keys[slot] = resources.model_key(slot.resource, self._model(slot))
        for holder in holders:
            seen: dict[str, str] = {}
            for slot, quota in holder.quotas.items():
                if slot.flavor not in setup.flavors:
                    cure = "so its nodes are not known; add it to the input"
                    holder.spec["resourceGroups"].remark(f"there is no ResourceFlavor {slot.flavor}, {cure}")
                if (first := seen.setdefault(key := self._keys[slot], slot.flavor)) != slot.flavor:
                    quota.entry.remark(f"flavors {first} and {slot.flavor} are added up, as {key}")

    def floors(self, amounts: Mapping[Slot, int]) -> dict[str, int]:
        """A plain key is there only if it says more than the sum of its models."""
        found = resources.total(*({self._keys[slot]: amount} for slot, amount in amounts.items()))
        for key, amount in resources.only_models(found).items():
            if (plain := resources.plain(key)) in found:
                found[plain] += amount
        return found

    def ceilings(self, bounds: Bounds) -> dict[str, int]:
        """A flavor that names no nodes may run on any model, so it counts toward the ceiling of each."""
        own = dict.fromkeys((key for key in self._keys.values() if resources.is_model(key)), 0.0)
        own |= dict.fromkeys((*own, *self._devices), 0)
        for slot, amount in bounds.items():
            own[self._keys[slot]] = own.get(self._keys[slot], 0) + amount
        found = dict(own)
        for key in filter(resources.is_model, own):
            found[key] += own[plain := resources.plain(key)]
            found[plain] += own[key]
        return {
            key: int(amount)
            for key, amount in found.items()
            if amount < math.inf and (found[resources.plain(key)] or not resources.is_model(key))
        }

    def _labels(self, slot: Slot) -> dict[str, str]:
        flavor = self._setup.flavors.get(slot.flavor)
        return flavor.labels if flavor else {}

    def _model(self, slot: Slot) -> str:
        labels, given = self._labels(slot), self._setup.flavors[slot.flavor].spec["nodeLabels"].take()
        for each in (each for each in self.models if each["resource"] == slot.resource):
            if each["nodeSelector"] == labels:
                given.remark(f"they are those of {each['name']}, so the two are one model")
                return str(each["name"])
            if labels.items() < each["nodeSelector"].items():
                given.remark(
                    f"a node has one model, so those that {each['name']} selects are not of this one"
                )
        name = slot.flavor
        if name == OTHER or not re.fullmatch(LABEL_VALUE, name):
            name = shortened(name, 63)
        self.models.append({"name": name, "resource": slot.resource, "nodeSelector": dict(labels)})
        return name


def shortened(name: str, most: int) -> str:
    """Another name, which is the same each time."""
    return f"{name[: most - 7].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
