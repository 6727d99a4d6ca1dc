"""Split manifests among works. An object that leaves one is deleted, so each stays put if it can."""

from collections.abc import Collection, Mapping

from fleetshare.addon.callbacks import AddonError
from fleetshare.addon.manifests import Identity, go_json
from fleetshare.kube.kinds import Json

MOST_BYTES = 512_000
"""OCM's webhook refuses a work whose manifests have more."""
_FULL_BYTES = MOST_BYTES * 98 // 100  # the API server adds a little to each object's metadata
_FILL_BYTES = MOST_BYTES * 80 // 100  # the rest is for objects to grow into


def pack(
    manifests: list[Json], present: Mapping[int, Collection[Identity]], unusable: Collection[int] = ()
) -> dict[int, list[Json]]:
    """By the number of the work, in the order given. An object that must move goes to a higher number."""
    sizes = {Identity.of(each): len(go_json(each)) for each in manifests}
    if too_large := next((each for each, size in sizes.items() if size > _FULL_BYTES), None):
        raise AddonError(
            f"{too_large} has {sizes[too_large]} bytes, and a work takes {_FULL_BYTES}; split it."
        )
    homes = {each: number for number in sorted(present) for each in present[number]}
    used, places = dict.fromkeys(sorted(present), 0), dict[Identity, int]()
    for each, size in sizes.items():
        if each in homes and used[homes[each]] + size <= _FULL_BYTES:
            places[each] = homes[each]
            used[homes[each]] += size
    # A work that an object is leaving is not written until that has arrived, which may need what is new.
    for number, objects in present.items():
        if any(each in sizes and places.get(each) != number for each in objects):
            used[number] = MOST_BYTES
    for each in [each for each in sizes if each not in places]:
        roomy = (
            n
            for n in used
            if n > homes.get(each, -1) and (not used[n] or used[n] + sizes[each] <= _FILL_BYTES)
        )
        number = places[each] = next(roomy, max([-1, *used, *unusable]) + 1)
        used[number] = used.get(number, 0) + sizes[each]
    packed: dict[int, list[Json]] = {}
    for manifest in manifests:
        packed.setdefault(places[Identity.of(manifest)], []).append(manifest)
    return packed
