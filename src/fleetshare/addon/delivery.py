"""Bring one site's works in line with the manifests."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from fleetshare.addon import names, packing, works
from fleetshare.addon.callbacks import AddonError
from fleetshare.addon.manifests import Identity, Plurals, go_json
from fleetshare.addon.options import ManifestConfig
from fleetshare.addon.sites import Site
from fleetshare.addon.works import Work
from fleetshare.kube.errors import ConflictError
from fleetshare.kube.kinds import Json

_MOST_WRITES, _WRITE_WINDOW_SECONDS = 20, 60

log = logging.getLogger(__name__)


@dataclass
class _Written:
    sent: str = ""
    stored: str = ""
    """The digests of the spec that we last sent, and of what the API server made of that."""
    times: deque[float] = field(default_factory=lambda: deque(maxlen=_MOST_WRITES))


class Delivery:
    def __init__(self) -> None:
        self._written: dict[str, dict[str, _Written]] = {}
        """By cluster and work."""

    def forget(self, cluster: str) -> None:
        self._written.pop(cluster, None)

    async def deploy(self, site: Site, manifests: list[Json], configs: Sequence[ManifestConfig]) -> None:
        """An object that moves stays in its old work until the new has applied it, lest it be deleted."""
        present = {number: each for number, each in site.deployed.items() if not each.is_leaving}
        packed = packing.pack(
            manifests, {number: each.objects for number, each in present.items()}, site.deployed
        )
        homes = {Identity.of(each): number for number, found in packed.items() for each in found}
        plurals = plurals_for(site, manifests)

        def has_arrived(each: Identity) -> bool:
            work = site.deployed.get(homes[each])
            return work is not None and each in work.applied

        for number in sorted({*packed, *present}, reverse=True):
            work = present.get(number)
            if work and not all(
                has_arrived(each) for each in work.objects if homes.get(each, number) != number
            ):
                continue
            if number in packed:
                await self.put(
                    site, site.deploy_name(number), works.spec_for(packed[number], plurals, configs), work
                )
            elif work:
                await site.context.hub.delete(names.WORK, work.metadata)

    async def put(self, site: Site, name: str, spec: Json, present: Work | None) -> None:
        hub, sent, now = site.context.hub, works.digest_of(spec), time.monotonic()
        last = self._written.setdefault(site.context.key[0], {}).setdefault(name, _Written())
        old: Json = present.metadata if present else {"name": name, "namespace": site.namespace}
        metadata = _with_ours(old, site)
        if (
            present
            and metadata == old
            and (sent == present.digest or (sent, present.digest) == (last.sent, last.stored))
        ):
            return
        if len(last.times) == _MOST_WRITES and now - last.times[0] < _WRITE_WINDOW_SECONDS:
            cure = "render the same for the same input, and run one version of the manager"
            raise AddonError(f"ManifestWork {name} keeps changing; {cure}.")
        try:
            written = await hub.put(hub.work_informer, names.WORK.new(name, metadata=metadata, spec=spec))
        except ConflictError:
            live = await hub.client.find(names.WORK, name, site.namespace)
            if live and not site.metadata()["labels"].items() <= live["metadata"].get("labels", {}).items():
                raise AddonError(
                    f"ManifestWork {site.namespace}/{name} exists and is not this add-on's; delete it."
                ) from None
            raise
        last.sent, last.stored = sent, works.digest_of(written["spec"])
        last.times.append(now)
        log.debug("wrote a work", extra={"namespace": site.namespace, "work": name})


def _with_ours(old: Json, site: Site) -> Json:
    """Others' labels, annotations, owners and finalizers stay."""
    ours, hashes = site.metadata(), site.context.configs.hashes
    notes = {key: value for key, value in old.get("annotations", {}).items() if key != names.CONFIG_HASHES}
    notes |= {names.CONFIG_HASHES: go_json(hashes).decode()} if hashes else {}
    owners = old.get("ownerReferences", [])
    for owner in ours.get("ownerReferences", ()):
        if not any(each["uid"] == owner["uid"] for each in owners):
            owners = [owner, *(each for each in owners if each["kind"] != owner["kind"])]
    changed = {
        "labels": old.get("labels", {}) | ours["labels"],
        "annotations": notes,
        "ownerReferences": owners,
    }
    return {key: value for key, value in (old | changed).items() if value}


def plurals_for(site: Site, manifests: list[Json]) -> Plurals:
    return Plurals(
        manifests, {kind: name for each in site.deployed.values() for kind, name in each.plurals.items()}
    )


def report(site: Site) -> None:
    """Mirror the works' Applied conditions. Any one that fails decides."""
    present = [each for each in site.deployed.values() if not each.is_leaving]
    status = site.context.status
    if failed := next((each for each in present if each.says("Applied") is False), None):
        why = "; ".join(failed.failures[:3]) or "see its status"
        status.set(
            site.condition,
            False,
            "AddonManifestAppliedFailed",
            f"ManifestWork {failed.name} is not applied: {why}",
        )
    elif all(each.says("Applied") for each in present):
        status.set(site.condition, True, "AddonManifestApplied", "The add-on's manifests are applied.")
    else:
        status.set(
            site.condition, None, "AddonManifestPending", "The work agent has yet to apply the manifests."
        )
