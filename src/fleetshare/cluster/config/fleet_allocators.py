"""The allocators that an agent keeps for the fleet's tenants, and how one is given back.

Such an allocator has the annotation `fleetshare.dev/fleet`. That is JSON: `{}` if we created the allocator,
and `{"spec": ...}`, with the spec that it had, if it was handed over to us.
"""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import MANAGED_BY_US, MEMBER
from fleetshare.cluster.cache import custom
from fleetshare.cluster.members import allocators as members
from fleetshare.cluster.quota import quotas
from fleetshare.kube.client import Client
from fleetshare.kube.edits import edit, put
from fleetshare.kube.kinds import Json, Meta

MARK = "fleetshare.dev/fleet"
NAME = "fleet"
KIND = custom.kind(ALLOCATOR)

_MARK_PATH = "/metadata/annotations/" + MARK.replace("/", "~1")


class _Meta(Meta):
    generation: int = 0
    creation_timestamp: str = ""
    annotations: dict[str, str] = {}
    managed_fields: tuple[custom.Manager, ...] = ()


class Wire(msgspec.Struct):
    metadata: _Meta
    spec: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Local:
    """Any allocator, ours or not. A change of its status makes no difference here."""

    namespace: str
    name: str
    revision: tuple[str, int]
    created: str
    spec: Json
    mark: str | None
    is_offered: bool


def read(wire: Wire) -> Local:
    meta = wire.metadata
    is_offered = bool(quotas.asks_for_adoption(meta.annotations))
    revision, mark = (meta.uid, meta.generation), meta.annotations.get(MARK)
    return Local(meta.namespace, meta.name, revision, meta.creation_timestamp, wire.spec, mark, is_offered)


def read_unless_member(wire: Wire) -> Local | None:
    """One that is made from a group's template gives way to the fleet's by itself."""
    if MEMBER in wire.metadata.annotations:
        found = custom.from_manifest(ALLOCATOR, msgspec.to_builtins(wire))
        if found and members.is_ours(found):
            return None
    return read(wire)


def from_manifest(manifest: Json) -> Local:
    return read(msgspec.convert(manifest, Wire))


async def create(client: Client, namespace: str, spec: Json) -> Json:
    metadata = {"labels": MANAGED_BY_US, "annotations": {MARK: "{}"}}
    return await client.create(KIND.new(NAME, namespace, metadata, spec=spec))


async def update(client: Client, local: Local, spec: Json) -> Json:
    """One that is not ours yet becomes ours in the same write."""
    changes = [put("/spec", spec)]
    if local.mark is None:
        changes.append(put(_MARK_PATH, json.dumps({"spec": local.spec})))
    return await edit(client, KIND.path(local.namespace, local.name), changes, *local.revision)


async def give_back(client: Client, local: Local) -> bool:
    """Return whether it was deleted. One whose mark is unreadable stays, as a plain Queue allocator."""
    if local.mark == "{}":
        await client.delete(KIND, local.name, local.namespace, {"preconditions": {"uid": local.revision[0]}})
        return True
    try:
        spec = msgspec.json.decode(local.mark or "", type=dict[str, Json])["spec"]
    except (msgspec.DecodeError, KeyError):
        spec = {name: value for name, value in local.spec.items() if name not in ("fleet", "limit")}
    changes = [put("/spec", spec), {"op": "remove", "path": _MARK_PATH}]
    await edit(client, KIND.path(local.namespace, local.name), changes, *local.revision)
    return False
