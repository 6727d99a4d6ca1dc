"""What each device of a pool counts for, so that no GPU is counted twice.

Devices that are made of one card offer that card once, and each is charged its part of it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from fleetshare.cluster.devices.slices import Device, Look, Slice, once
from fleetshare.cluster.models import products
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI


class Counted(NamedTuple):
    look: Look
    resource: str
    """Empty if it is not counted."""
    charge: int = MILLI
    """To whoever has it."""
    offer: int = MILLI
    """What it adds to its node."""


class _Part(NamedTuple):
    name: str
    charge: Fraction
    offer: int


def charge_of(devices: Iterable[Counted]) -> dict[str, int]:
    return resources.total(*({each.resource: each.charge} for each in devices))


def count(slices: Iterable[Slice], resource_of: Callable[[Look], str]) -> Iterator[tuple[Device, Counted]]:
    """Only a pool's newest generation counts."""
    newest = max((each.generation for each in slices), default=0)
    current = [each for each in slices if each.generation == newest]
    devices = {x.name: x._replace(node=x.node or each.node) for each in current for x in each.devices}
    named = {name: resource_of(each.look) for name, each in devices.items()}
    counted = [each for name, each in devices.items() if named[name]]
    totals = {name: dict(counters) for each in current for name, counters in each.counters}
    parts = defaultdict[str, list[_Part]](list)
    for part in (*_by_counters(counted, named, totals), *_by_cards(counted, named)):
        parts[part.name].append(part)
    for name, device in devices.items():
        found = Counted(device.look, named[name])
        if own := parts.get(name):
            charge, offer = max(1, int(MILLI * sum(x.charge for x in own))), MILLI * sum(x.offer for x in own)
            found = Counted(device.look, products.whole(found.resource), charge, offer)
        yield device, once(found)


def _by_counters(
    devices: list[Device], named: Mapping[str, str], totals: Mapping[str, Mapping[str, int]]
) -> Iterator[_Part]:
    """A set is worth as many of its smallest whole device as it holds, or one if it lists only parts."""
    sets = defaultdict[str, dict[Device, dict[str, int]]](dict)
    for device in devices:
        for name, counters in device.consumes:
            sets[name][device] = dict(counters)
    for name, members in sets.items():
        total = dict(totals.get(name, {}))
        for own in members.values():  # its slice may have yet to come
            resources.raise_to(total, own)
        if all(n <= total[counter] for counter, n in resources.total(*members.values()).items()):
            continue
        shares = {
            device: max((Fraction(n, total[counter]) for counter, n in own.items() if n), default=Fraction(1))
            for device, own in members.items()
        }
        whole = {each for each in members if products.whole(named[each.name]) == named[each.name]}
        unit = min((shares[each] for each in whole), default=Fraction(1))
        first = next((each for each in members if not each.is_tainted), None)
        for device, share in shares.items():
            charge = Fraction(ceil(share / unit)) if device in whole else share / unit
            yield _Part(device.name, charge, int(1 / unit) * (device is first))


def _by_cards(devices: list[Device], named: Mapping[str, str]) -> Iterator[_Part]:
    """NVIDIA's MIG and VFIO devices that are listed beside their GPU, with no counters to say so."""
    cards = {card for each in devices if each.look.type == "gpu" for card in each.cards}
    for each in devices:
        if each.look.type != "gpu" and not each.consumes and not cards.isdisjoint(each.cards):
            resource = named[each.name]
            labels = {products.label(resource) or "": each.look.product}
            yield _Part(each.name, products.part(resource, labels, ()), 0)
