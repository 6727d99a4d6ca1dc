"""Resource maps, and what a resource's name says about how it is counted."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from fleetshare.engine import quantity

Amounts: TypeAlias = Mapping[str, int]
"""Thousandths of each resource, by name."""

WHOLE_GPUS = frozenset({"nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe"})
# Also part of a CEL expression, so it keeps to what both Python and Go understand, without backslashes.
GPU_PATTERN = (
    "^([^/]+/v?gpu|gpu[.]intel[.]com/(i915|xe)"
    "|nvidia[.]com/(mig-.+|gpu[.]shared)"  # MIG profiles, time-sliced replicas
    "|amd[.]com/[sdtqc]px_nps[0-9]+)$"  # compute and memory partitions
)
_NOTHING: Mapping[Any, int] = {}


def nothing() -> Mapping[Any, int]:
    """One empty map for all. Most maps of a job or a report are empty, and would take much of its memory."""
    return _NOTHING


@lru_cache(maxsize=1024)
def is_gpu(resource: str) -> bool:
    """Whether this is a GPU of any vendor, a partition of one, or a model of either."""
    return re.fullmatch(GPU_PATTERN, plain(resource)) is not None


def is_model(resource: str) -> bool:
    """Whether this is one model of a device, such as `nvidia.com/gpu@h100`."""
    return "@" in resource


def plain(resource: str) -> str:
    """The key that counts all its models together."""
    return resource.partition("@")[0]


def model_key(resource: str, name: str) -> str:
    return f"{resource}@{name}"


def model_name(key: str) -> str:
    """Empty for a plain key."""
    return key.partition("@")[2]


def models_of(resource: str, keys: Iterable[str]) -> list[str]:
    """Those of `keys` that are models of this plain resource."""
    return [key for key in keys if key.startswith(f"{resource}@")]


def on_models(amounts: Amounts, keys: Iterable[str]) -> dict[str, int]:
    """A pod's amounts, as charged on these models: each counts for all that it has of that device."""
    return {**amounts, **{key: amounts[plain(key)] for key in keys if plain(key) in amounts}}


def only_models(amounts: Amounts) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if is_model(name)}


def only_gpus(amounts: Amounts) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if is_gpu(name)}


def all_gpus(amounts: Amounts) -> int:
    """Of every vendor and model together."""
    return sum(amount for name, amount in amounts.items() if is_gpu(name) and not is_model(name))


def without_models(amounts: Amounts) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if not is_model(name)}


def finest(names: Iterable[str]) -> list[str]:
    """Without the plain keys that have a model among them."""
    names = list(names)
    totals = {plain(name) for name in names if is_model(name)}
    return [name for name in names if name not in totals] if totals else names


def with_totals(amounts: Amounts) -> dict[str, int]:
    """With each plain key at least the sum of its models."""
    found = dict(amounts)
    raise_to(found, total(*({plain(name): amount} for name, amount in amounts.items() if is_model(name))))
    return found


def is_storage(resource: str) -> bool:
    """Whether volume claims use this resource. No node reports it."""
    return resource == "storage" or resource.endswith(".storageclass.storage.k8s.io/requests.storage")


def is_bytes(resource: str) -> bool:
    return (
        resource in ("memory", "ephemeral-storage")
        or resource.startswith("hugepages-")
        or is_storage(resource)
    )


def grain(resource: str) -> int:
    """The smallest amount that is shared out: a millicore, a byte or a whole device."""
    return 1 if resource == "cpu" else quantity.MILLI


def is_device(resource: str) -> bool:
    return resource != "cpu" and not is_bytes(resource)


def shareable(resource: str, amount: int) -> int:
    """As much of `amount` as can be shared out: whole grains, and no more of them than Kubernetes counts."""
    return min(amount // grain(resource), 2**63 - 1) * grain(resource)


def parse(quantities: Mapping[str, str | int | float]) -> dict[str, int]:
    return {resource: quantity.parse(value) for resource, value in quantities.items()}


def render_one(resource: str, amount: int) -> str:
    return quantity.render(amount, binary=is_bytes(resource))


def render(amounts: Amounts) -> dict[str, str]:
    return {resource: render_one(resource, amounts[resource]) for resource in sorted(amounts)}


def add(total: dict[str, int], amounts: Amounts, times: int = 1) -> None:
    """Add `amounts` to `total` in place. Keys that reach zero go, so equal totals compare equal."""
    for resource, amount in amounts.items():
        if value := total.get(resource, 0) + amount * times:
            total[resource] = value
        else:
            total.pop(resource, None)


def raise_to(total: dict[str, int], amounts: Amounts) -> None:
    """Make `total` at least `amounts`, in place."""
    for resource, amount in amounts.items():
        if amount > total.get(resource, 0):
            total[resource] = amount


def tighten(bounds: dict[str, int], others: Amounts) -> None:
    """Make `bounds` at most `others`, in place. An absent key is no bound."""
    for resource, amount in others.items():
        bounds[resource] = min(amount, bounds.get(resource, amount))


def total(*parts: Amounts) -> dict[str, int]:
    found: dict[str, int] = {}
    for part in parts:
        add(found, part)
    return found


def times_in(room: Amounts, amounts: Amounts, most: int) -> int:
    """How many times `amounts` fits in `room`, up to `most`. An absent key is no room."""
    for resource, amount in amounts.items():
        if (free := room.get(resource, 0)) < most * amount:
            most = max(0, free // amount)
    return most


def listed(amounts: Amounts) -> str:
    return ", ".join(f"{name} {value}" for name, value in render(amounts).items()) or "nothing"
