"""Get Kueue's objects, and the namespaces that they may select, from files or from a cluster."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleetshare.api import validation
from fleetshare.files import documents, manifests
from fleetshare.files.manifests import Remarks
from fleetshare.kube import discovery
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import NAMESPACE, Json, Kind
from fleetshare.placement.kinds import KUEUE

CARRIED = {
    "ClusterQueue": "clusterqueues",
    "Cohort": "cohorts",
    "LocalQueue": "localqueues",
    "ResourceFlavor": "resourceflavors",
    "Topology": "topologies",
}
VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
"""Cohorts and Topologies were in the last while the queues were in v1beta1."""
_STATE = "Workload"


class Found(NamedTuple):
    where: str
    """What an error begins with."""
    label: str
    manifest: Json


def in_files(paths: Sequence[str], remarks: Remarks) -> Iterator[Found]:
    for path, named in documents.expand(paths):
        source = documents.source(path)
        try:
            objects = [each for document in documents.read(path) for each in manifests.unpack(document)]
        except documents.FileError as error:
            remarks.errors.append(f"{source}: {error}")
            continue
        for number, manifest in enumerate(objects, 1):
            label = manifests.label_of(manifest, number)
            if fault := _fault(manifest, named):
                remarks.errors.append(f"{source}: {label}: {fault}")
            elif isinstance(manifest, dict) and _is_wanted(manifest):
                yield Found(f"{source}: {label}", label, manifest)


async def in_cluster(client: Client) -> list[Found]:
    """Each kind in the newest version that serves it."""
    kinds: dict[str, Kind] = {}
    for version in VERSIONS:
        for kind in await discovery.kinds_in(client, f"{KUEUE}/{version}"):
            kinds.setdefault(kind.kind, kind)
    kinds.pop(_STATE, None)
    found = []
    for kind in (*kinds.values(), NAMESPACE) if kinds else ():
        for each in await client.items(kind):
            manifest = each | {"apiVersion": kind.api_version, "kind": kind.kind}
            found.append(Found(label := manifests.label_of(manifest, 0), label, manifest))
    return found


def _group(manifest: Json) -> str:
    return str(manifest.get("apiVersion") or "").rpartition("/")[0]


def _is_wanted(manifest: Json) -> bool:
    if _group(manifest).endswith(KUEUE):  # its Configuration has a group of its own
        return str(manifest["kind"]) != _STATE
    return (manifest.get("apiVersion"), manifest.get("kind")) == (NAMESPACE.api_version, NAMESPACE.kind)


def _fault(manifest: object, named: bool) -> str:
    """What may have been meant as one of Kueue's is never passed over in silence."""
    if not isinstance(manifest, dict):
        return "not a Kubernetes object; it needs apiVersion, kind and metadata" * named
    kind, group = str(manifest.get("kind") or ""), _group(manifest)
    if not kind:
        return "kind: missing; add it" * (named or group.endswith(KUEUE))
    if kind in CARRIED:
        is_meant = not group or "kueue" in group.lower() or kind != "Topology"
        is_right = manifest.get("apiVersion") in [f"{KUEUE}/{each}" for each in VERSIONS]
        return f"apiVersion: write {KUEUE}/{VERSIONS[0]}, or {VERSIONS[1]}" * (is_meant and not is_right)
    cure = validation.suggest(kind, CARRIED) if group == KUEUE else ""
    return f"kind: Kueue has no such kind; {cure}" * cure.endswith("?")
