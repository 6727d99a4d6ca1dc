"""ResourceSlices, as the cache keeps them. Devices that are alike share their description."""

import re
from functools import lru_cache
from sys import intern
from typing import NamedTuple, TypeAlias, TypeVar

import msgspec

from fleetshare.engine import quantity
from fleetshare.engine.scheduler.model import Items
from fleetshare.kube.kinds import Meta, Wire

NVIDIA, AMD = "gpu.nvidia.com", "gpu.amd.com"
"""Their drivers."""
_IDENTIFYING = re.compile("uuid|guid|serial|pci|addr(ess)?$|minor|index|^deviceid$|^mac$", re.IGNORECASE)
"""The attributes that tell one device from its like. We keep none, and leave them to kube-scheduler."""

Counters: TypeAlias = tuple[tuple[str, Items], ...]
"""By counter set."""
_T = TypeVar("_T")


class Attribute(Wire, omit_defaults=True):
    number: int | None = msgspec.field(default=None, name="int")
    truth: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Amount(Wire):
    value: str | int | float = 0


class Description(msgspec.Struct, array_like=True):
    attributes: dict[str, Attribute]
    capacity: dict[str, Amount]


class _Consumption(Wire):
    counter_set: str = ""
    counters: dict[str, Amount] = {}


class _CounterSet(Wire):
    name: str = ""
    counters: dict[str, Amount] = {}


class _Taint(Wire):
    effect: str = ""


class _Device(Wire):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Amount] = {}
    consumes_counters: tuple[_Consumption, ...] = ()
    node_name: str = ""
    taints: tuple[_Taint, ...] = ()


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _Spec(Wire):
    driver: str
    pool: _Pool
    node_name: str = ""
    devices: tuple[_Device, ...] = ()
    shared_counters: tuple[_CounterSet, ...] = ()


class SliceWire(Wire):
    metadata: Meta
    spec: _Spec


class Look(NamedTuple):
    """All that selectors can tell a device by, but for what identifies it."""

    driver: str
    description: bytes
    type: str
    product: str
    """As a node label would have it."""
    profile: str
    withheld: tuple[str, ...] = ()
    """The names of those."""


class Device(NamedTuple):
    name: str
    look: Look
    node: str
    """If its slice names none."""
    cards: tuple[int, ...]
    """Hashes of what identifies the card that an NVIDIA device is or is on, where two could be on one."""
    consumes: Counters
    is_tainted: bool


class Slice(NamedTuple):
    pool: tuple[str, str]
    """Its driver and name."""
    generation: int
    node: str
    devices: tuple[Device, ...]
    counters: Counters


def read(wire: SliceWire) -> Slice:
    spec = wire.spec
    counters = once(tuple((each.name, _items(each.counters)) for each in spec.shared_counters))
    types = {each.attributes.get("type", Attribute()).string for each in spec.devices}
    may_overlap = spec.driver == NVIDIA and (len(types) > 1 or spec.pool.resource_slice_count > 1)
    devices = once(tuple(_device(spec.driver, each, may_overlap) for each in spec.devices))
    pool = intern(spec.driver), intern(spec.pool.name)
    return Slice(pool, spec.pool.generation, intern(spec.node_name), devices, counters)


def once(value: _T) -> _T:
    """An equal value that is in use, if there is one."""
    return _once(value)  # type: ignore[return-value]


@lru_cache(maxsize=4096, typed=True)
def _once(value: object) -> object:
    return value


@lru_cache(maxsize=1024)
def _is_kept(attribute: str) -> bool:
    return not _IDENTIFYING.search(attribute.rpartition("/")[2])


def _device(driver: str, device: _Device, may_overlap: bool) -> Device:
    kept = {name: value for name, value in device.attributes.items() if _is_kept(name)}
    description = msgspec.json.encode(Description(kept, device.capacity), order="deterministic")
    cards = (
        hash(value.string)
        for name, value in device.attributes.items()
        if may_overlap and name.endswith(("uuid", "parentUUID", "pciBusID"))
    )
    return Device(
        intern(device.name),
        _look(driver, description, tuple(x.rpartition("/")[2] for x in device.attributes if x not in kept)),
        intern(device.node_name),
        tuple(cards),
        once(tuple((each.counter_set, _items(each.counters)) for each in device.consumes_counters)),
        any(each.effect in ("NoSchedule", "NoExecute") for each in device.taints),
    )


@lru_cache(maxsize=4096)
def _look(driver: str, description: bytes, withheld: tuple[str, ...]) -> Look:
    attributes = msgspec.json.decode(description, type=Description).attributes
    texts = {name.removeprefix(f"{driver}/"): value.string or "" for name, value in attributes.items()}
    product = re.sub("[^A-Za-z0-9_.-]+", "-", texts.get("productName", ""))[:63].strip("-_.")
    profile = texts.get("profile") or texts.get("partitionProfile", "")
    return Look(driver, description, texts.get("type", ""), product, profile, withheld)


def _items(counters: dict[str, Amount]) -> Items:
    return once(tuple((name, quantity.parse(each.value)) for name, each in counters.items()))
