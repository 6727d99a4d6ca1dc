"""OCM's CRDs: the real ones where they are at hand, and otherwise the least that will do."""

import os
from pathlib import Path

import yaml

from fleetshare.addon import DEPLOYMENT_CONFIG, names
from fleetshare.addon.versions import Api
from fleetshare.kube.kinds import CRD
from tests.helpers import ROOT, eventually

UPSTREAM = Path(os.environ.get("UPSTREAM_CRDS") or ROOT.parent / "shared" / "upstream")
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def minimal(kind, namespaced, status=_OPEN):
    group, _, version = kind.api_version.partition("/")
    schema = {"type": "object", "properties": {"spec": _OPEN, "status": status}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": "Namespaced" if namespaced else "Cluster",
        "names": {"kind": kind.kind, "plural": kind.plural},
        "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
    }
    return CRD.new(f"{kind.plural}.{group}", spec=spec)


def of_hub(version="v1beta1"):
    if version == "v1beta1" and UPSTREAM.is_dir():
        return real("ocm-hub")
    api = Api(version)
    scopes = {
        names.CLUSTER: False,
        api.management: False,
        api.addon: True,
        names.WORK: True,
        DEPLOYMENT_CONFIG: True,
    }
    return [minimal(*each) for each in scopes.items()]


def real(folder):
    return [
        yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in sorted((UPSTREAM / folder).glob("*.yaml"))
    ]


async def install(client, crds):
    for crd in crds:
        await client.apply(crd)

    async def established():
        live = [await client.get(CRD, each["metadata"]["name"]) for each in crds]
        conditions = [each.get("status", {}).get("conditions") or () for each in live]
        return all(
            any((c["type"], c["status"]) == ("Established", "True") for c in each) for each in conditions
        )

    await eventually(established)
