"""The allocators that are made from a group's template, and how they are told from a namespace's own.

Such an allocator has the annotation `fleetshare.dev/member`, with the spec that we gave it as JSON. It is
ours only while it has that spec and no one has applied a manifest to it.
"""

import json
from contextlib import suppress
from functools import lru_cache

import msgspec

from fleetshare.api import validation
from fleetshare.api.fields import Fields
from fleetshare.api.sharing import ALLOCATOR, AllocatorSpec
from fleetshare.cluster import MANAGED_BY_US, MEMBER
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import Custom, CustomMeta
from fleetshare.kube.client import Client
from fleetshare.kube.edits import edit, put
from fleetshare.kube.kinds import Json

NAME = "member"
KIND = custom.kind(ALLOCATOR)

_MARK_PATH = "/metadata/annotations/" + MEMBER.replace("/", "~1")


def is_ours(allocator: Custom[AllocatorSpec]) -> bool:
    meta = allocator.meta
    if meta.annotations is None or meta.annotations.member is None or meta.annotations.last_applied:
        return False
    is_applied = any(each.operation == "Apply" and not each.subresource for each in meta.managed_fields)
    return not is_applied and _as_written(meta.annotations.member) == allocator.spec


@lru_cache(maxsize=1024)
def _as_written(mark: str) -> AllocatorSpec | None:
    with suppress(ValueError, RecursionError):
        if (spec := validation.parse(AllocatorSpec, json.loads(mark))).group:
            return spec
    return None


def manifest(namespace: str, spec: AllocatorSpec) -> Json:
    given = _without_defaults(spec)
    metadata = {"labels": MANAGED_BY_US, "annotations": {MEMBER: json.dumps(given)}}
    return KIND.new(NAME, namespace, metadata, spec=given)


async def update(client: Client, meta: CustomMeta, spec: AllocatorSpec) -> Json:
    """This and `delete` are conditional on the version, since any write can make it someone else's."""
    new = manifest(meta.namespace, spec)
    changes = [
        {"op": "test", "path": "/metadata/resourceVersion", "value": meta.resource_version},
        put("/spec", new["spec"]),
        put(_MARK_PATH, new["metadata"]["annotations"][MEMBER]),
    ]
    return await edit(client, KIND.path(meta.namespace, meta.name), changes, meta.uid)


async def delete(client: Client, meta: CustomMeta) -> bool:
    unchanged = {"uid": meta.uid, "resourceVersion": meta.resource_version}
    return await client.delete(KIND, meta.name, meta.namespace, {"preconditions": unchanged})


def _without_defaults(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_without_defaults, value))
    if not isinstance(value, Fields):
        return value
    found = {}
    for each in msgspec.structs.fields(value):
        default = each.default if each.default_factory is msgspec.NODEFAULT else each.default_factory()
        if (own := getattr(value, each.name)) != default:
            found[each.encode_name] = _without_defaults(own)
    return found
