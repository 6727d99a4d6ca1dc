"""Which devices there are, as which resource each counts, and what each node has of them."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from fleetshare.cluster.cache.consumers import shared
from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.devices import cel, overlap
from fleetshare.cluster.devices.claims import DeviceClass
from fleetshare.cluster.devices.overlap import Counted
from fleetshare.cluster.devices.slices import AMD, NVIDIA, Look, Slice
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts

STOCK = " devices"
"""The label that names a node's stock. No real label has a space."""
_OF_DRIVERS = {NVIDIA: "nvidia.com/gpu", AMD: "amd.com/gpu"}
_OF_CLASSES = _OF_DRIVERS | dict.fromkeys(("mig.nvidia.com", "vfio.gpu.nvidia.com"), _OF_DRIVERS[NVIDIA])

_Pool = tuple[str, str]


class Stock(NamedTuple):
    """The devices of a node that count, and are not tainted. Nodes that are alike share it."""

    name: str
    devices: tuple[tuple[Counted, int], ...]
    offer: Amounts
    products: Mapping[str, tuple[tuple[str, int], ...]]
    """By resource, the most plentiful first."""


def claims_only(resource: str) -> str:
    """The label of a node on which a plain request does not get this resource."""
    return f" claim for {resource}"


class Inventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.extended: dict[str, str] = {}
        """By extended resource: the class that serves it."""
        self.looks: Counter[Look] = Counter()
        """Of the devices that count, each with in how many pools."""
        self.others: dict[str, Look] = {}
        """By driver: one of those that don't, of which no two may be alike."""
        self.stocks: dict[str, tuple[Stock, set[str]]] = {}
        """By name, each with its nodes."""
        self.claims_only: Counter[str] = Counter()
        """By resource: on how many nodes."""
        self._named: dict[str, str] = {}
        """By class: the resource that the policy gives it."""
        self._slices: dict[_Pool, dict[str, Slice]] = {}
        self._devices: dict[_Pool, Mapping[str, Counted]] = {}
        self._on_nodes: dict[str, dict[_Pool, Stock]] = {}
        self.nodes_of: dict[_Pool, tuple[str, ...]] = {}
        self._entered: dict[str, tuple[Stock, tuple[str, ...]]] = {}
        """By node: its stock, and which resources only claims get there."""
        self._last: dict[str, Stock] = {}
        """By node: the one that it has, or had before its slices went."""

    @property
    def is_in_use(self) -> bool:
        return bool(self.classes or self._slices)

    @property
    def claimable(self) -> frozenset[str]:
        """The resources that a claim could get."""
        offered = (name for stock, _ in self.stocks.values() for name in stock.offer)
        return frozenset((*offered, *filter(None, map(self._stated, self.classes))))

    def offers(self, resource: str) -> bool:
        return any(resource in stock.offer for stock, _ in self.stocks.values())

    def put_slice(self, name: str, old: Slice | None, new: Slice | None) -> set[str]:
        """Return the nodes that must be entered anew, as the next two do."""
        if old is not None:
            del self._slices[old.pool][name]
        if new is not None:
            self._slices.setdefault(new.pool, {})[name] = new
        return {node for pool in {each.pool for each in (old, new) if each} for node in self._recount(pool)}

    def put_class(self, name: str, new: DeviceClass | None) -> set[str]:
        old = self.classes.pop(name, None)
        self.classes |= {name: new} if new else {}
        self.extended = {
            x.extended_resource: n for n, x in sorted(self.classes.items()) if x.extended_resource
        }
        matters = name in self._named or any(each and each.extended_resource for each in (old, new))
        return self._recount_all() if matters else set()

    def name_classes(self, named: dict[str, str]) -> set[str] | None:
        """None if nothing changes."""
        old, self._named = self._named, named
        return None if list(old.items()) == list(named.items()) else self._recount_all()

    def copy(self, node: str, to: str) -> None:
        self._on_nodes |= {to: self._on_nodes[node]} if node in self._on_nodes else {}

    def enter(self, name: str, node: Node | None) -> Node | None:
        """The node with its devices. Where a device plugin offers them too, they count once."""
        if before := self._entered.pop(name, None):
            self.claims_only -= Counter(before[1])
            (nodes := self.stocks[before[0].name][1]).remove(name)
            if not nodes:
                del self.stocks[before[0].name]
        last = self._last.pop(name, None)
        if node is None:
            return None
        if not (pools := self._on_nodes.get(name)):
            self._last |= {name: last} if last else {}
            return _emptied(node, last) if last else node
        stock = _stock(frozenset(sum((Counter(dict(x.devices)) for x in pools.values()), Counter()).items()))
        unserved = tuple(r for r in stock.offer if not (node.allocatable.get(r) or r in self.extended))
        self._entered[name], self._last[name] = (stock, unserved), stock
        self.claims_only.update(unserved)
        self.stocks.setdefault(stock.name, (stock, set()))[1].add(name)
        resources.raise_to(allocatable := dict(node.allocatable), stock.offer)
        labels = {**node.labels, STOCK: stock.name, **dict.fromkeys(map(claims_only, unserved), "")}
        return replace(node, labels=labels, allocatable=shared(allocatable), products=stock.products)

    def stock_of(self, node: str) -> Stock | None:
        return self._entered[node][0] if node in self._entered else None

    def find(self, driver: str, pool: str, name: str) -> Counted | None:
        return self._devices.get((driver, pool), {}).get(name)

    def guess(self, driver: str) -> Counted:
        """For a device that is in no slice, as while its driver restarts."""
        others = {self.resource_of(each) for each in self.looks if each.driver == driver}
        return Counted(Look(driver, b"", "", "", ""), _OF_DRIVERS.get(driver) or min(others, default=""))

    def resource_of(self, look: Look) -> str:
        """By the policy, else by its driver, else by the extended resource of a class that selects it."""
        if named := self._selecting(look, self._named):
            return named
        if look.driver == NVIDIA and look.type == "mig" and look.profile:
            return f"nvidia.com/mig-{look.profile.replace('+', '.')}"
        if look.type == "amdgpu-partition" and resources.is_gpu(partition := f"amd.com/{look.profile}"):
            return partition
        return _OF_DRIVERS.get(look.driver) or self._selecting(look, {c: r for r, c in self.extended.items()})

    def resource_of_class(self, name: str) -> str:
        """What its devices count as, or would."""
        selectors = self.classes[name].selectors
        own = {self.resource_of(each) for each in self.looks if cel.selects(selectors, each) is not False}
        return min(own, default=self._stated(name))

    def _stated(self, name: str) -> str:
        return self._named.get(name) or _OF_CLASSES.get(name) or self.classes[name].extended_resource

    def _selecting(self, look: Look, by_class: Mapping[str, str]) -> str:
        """A class that may select it does, unless that would rename a GPU."""
        verdicts = (True,) if look.driver in _OF_DRIVERS else (True, None)
        for name, resource in by_class.items():
            if name in self.classes and cel.selects(self.classes[name].selectors, look) in verdicts:
                return resource
        return ""

    def _recount_all(self) -> set[str]:
        self.others = {}
        return {node for pool in list(self._slices) for node in self._recount(pool)}

    def _recount(self, pool: _Pool) -> set[str]:
        self.looks -= Counter({each.look for each in self._devices.pop(pool, {}).values() if each.resource})
        for node in (before := self.nodes_of.pop(pool, ())):
            del self._on_nodes[node][pool]
            if not self._on_nodes[node]:
                del self._on_nodes[node]
        if not self._slices[pool]:
            del self._slices[pool]
            return set(before)
        found, by_node = dict[str, Counted](), dict[str, Counter[Counted]]()
        for device, counted in overlap.count(self._slices[pool].values(), self.resource_of):
            found[device.name] = counted
            if counted.resource and device.node and not device.is_tainted:
                by_node.setdefault(device.node, Counter())[counted] += 1
        self._devices[pool], self.nodes_of[pool] = _shared(tuple(found.items())), tuple(by_node)
        self.looks.update({each.look for each in found.values() if each.resource})
        self.others |= {each.look.driver: each.look for each in found.values() if not each.resource}
        for node, own in by_node.items():
            self._on_nodes.setdefault(node, {})[pool] = _stock(frozenset(own.items()))
        return {*before, *by_node}


def _emptied(node: Node, last: Stock) -> Node:
    """While its driver restarts a node has no device, and is still of its model."""
    gone = {r: own for r, own in last.products.items() if not node.allocatable.get(r)}
    products = {resource: tuple((product, 0) for product, _ in own) for resource, own in gone.items()}
    return replace(
        node, allocatable=shared(dict.fromkeys(gone, 0) | dict(node.allocatable)), products=products
    )


@lru_cache(maxsize=4096)
def _stock(found: frozenset[tuple[Counted, int]]) -> Stock:
    devices, products = tuple(sorted(found)), dict[str, Counter[str]]()
    for each, number in devices:
        if each.offer:
            products.setdefault(each.resource, Counter())[each.look.product] += each.offer * number
    return Stock(
        hashlib.blake2b(repr(devices).encode(), digest_size=8).hexdigest(),
        devices,
        {resource: own.total() for resource, own in products.items()},
        {resource: tuple(own.most_common()) for resource, own in products.items()},
    )


@lru_cache(maxsize=256)
def _shared(devices: tuple[tuple[str, Counted], ...]) -> Mapping[str, Counted]:
    return dict(devices)
