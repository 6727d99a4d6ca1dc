"""Where a fleet's tenant has its `keep`: on what it runs, and the rest in the cluster where it runs most."""

from collections.abc import Mapping
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts


class Place(NamedTuple):
    """One tenant in one cluster."""

    used: Amounts
    kept: Amounts
    """So far. Of equal clusters, it stays where it is."""
    pool: Amounts


def split(keep: Amounts, places: Mapping[str, Place]) -> dict[str, dict[str, int]]:
    """By cluster."""
    found: dict[str, dict[str, int]] = {name: {} for name in places}
    for resource, left in keep.items():
        order = sorted(places, key=lambda name: ([-each.get(resource, 0) for each in places[name]], name))
        running = [(name, places[name].used) for name in order]
        for name, most in running + [(name, places[name].pool) for name in order]:
            more = max(0, min(left, most.get(resource, 0) - found[name].get(resource, 0)))
            resources.add(found[name], {resource: more})
            left -= more
    return found
