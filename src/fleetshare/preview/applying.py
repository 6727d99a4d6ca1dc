"""Work out what `kubectl apply` would make of objects, by reading alone."""

import asyncio
import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from fleetshare.api import catalog, validation
from fleetshare.cluster.cache.feeds import Feed
from fleetshare.files import manifests
from fleetshare.files.manifests import Found, Remarks
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError
from fleetshare.kube.kinds import LAST_APPLIED, NAMESPACE, NODE, Json, Key, timestamp
from fleetshare.report import words
from fleetshare.report.plan import stop_at_errors

_SPECS = {each.kind: each.spec for each in catalog.DEFINITIONS}
_OF_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "managedFields",
)
_READERS = 16


async def read(client: Client, found: Sequence[Found], remarks: Remarks) -> list[tuple[Feed[Any], Key, Any]]:
    """The records that the cluster would then have. Exits if any object is faulty."""
    slots = asyncio.Semaphore(_READERS)

    async def applied(each: Found) -> Found:
        given, kind = each.manifest, each.feed.kind
        if not isinstance(meta := given.get("metadata"), dict):
            return each
        namespace = (
            (meta.get("namespace") or client.default_namespace) if manifests.is_namespaced(kind.kind) else ""
        )
        meta = {name: value for name, value in meta.items() if name not in _OF_SERVER}
        given = given | {"metadata": meta | {"namespace": namespace}}
        live = None
        if manifests.is_name(meta.get("name")) and (namespace == "" or manifests.is_name(namespace)):
            async with slots:
                live = await client.find(kind, meta["name"], namespace)
        if live is None:
            return each._replace(manifest=as_new(given))
        changed = _changed(live, given)
        if kept := _kept(kind.kind, given, changed):
            remarks.notes.append(f"{each.label}: {kept}: not in the file, and kept, as by `kubectl apply`")
        return each._replace(manifest=changed)

    records = manifests.records(await asyncio.gather(*map(applied, found)), remarks)
    stop_at_errors(remarks)
    named = {key[0] for _, key, _ in records if key[0]}
    named -= {key[1] for each, key, _ in records if each.feed.kind == NAMESPACE}
    with suppress(ForbiddenError):
        if named and (absent := named - {each["metadata"]["name"] for each in await client.items(NAMESPACE)}):
            remarks.notes.append(
                f"there is no namespace {words.some(sorted(absent))}, so `kubectl apply` would refuse what "
                "the files put there; it is previewed as if there were"
            )
    return [(each.feed, key, record) for each, key, record in records]


def as_new(given: Json) -> Json:
    born = {"generation": 1, "creationTimestamp": timestamp(time.time())}
    is_node = given["kind"] == NODE.kind  # the one kind that is created with its status
    made = {name: value for name, value in given.items() if is_node or name != "status"}
    return made | {"metadata": given["metadata"] | born}


def _changed(live: Json, given: Json) -> Json:
    """Fields that were applied before, and are no longer given, go. Others that are not given stay."""
    given = {name: value for name, value in given.items() if name != "status"}
    made: Json = _merged(live, _applied_before(live["metadata"]), given)
    meta = made["metadata"]
    return made | {"metadata": meta | {"generation": meta.get("generation", 0) + 1}}


def _applied_before(meta: Json) -> Json:
    found: Json = {}
    for each in meta.get("managedFields", ()):
        is_of_tool = each.get("operation") == "Apply" or each.get("manager") == "helm"
        if is_of_tool and not each.get("subresource"):
            found = _merged(found, {}, _fields(each.get("fieldsV1", {})))
    with suppress(ValueError, KeyError):
        if isinstance(last := json.loads(meta["annotations"][LAST_APPLIED]), dict):
            found = last
    own = found.get("metadata") if isinstance(found.get("metadata"), dict) else None
    notes = {name: own[name] for name in ("labels", "annotations") if own and name in own}
    return {"spec": found.get("spec", {}), "metadata": notes}


def _fields(managed: Json) -> Json:
    return {name[2:]: _fields(inner) for name, inner in managed.items() if name.startswith("f:")}


def _merged(live: Any, before: Any, given: Any) -> Any:
    if not (isinstance(live, dict) and isinstance(given, dict)):
        return given
    before = before if isinstance(before, dict) else {}
    made = {name: value for name, value in live.items() if name in given or name not in before}
    if "annotations" in before and "annotations" not in given:  # a controller's own stay
        made["annotations"] = _merged(live.get("annotations", {}), before["annotations"], {})
    made |= {name: _merged(live.get(name), before.get(name), value) for name, value in given.items()}
    return {name: value for name, value in made.items() if value is not None}


def _kept(kind: str, given: Json, changed: Json) -> str:
    """The fields of one of our kinds that have a value which the file alone would not give them."""
    with suppress(KeyError, validation.InvalidError):
        alone, together = (validation.parse(_SPECS[kind], each.get("spec")) for each in (given, changed))
        names: Iterable[tuple[str, str]] = zip(
            alone.__struct_fields__, alone.__struct_encode_fields__, strict=True
        )
        return ", ".join(
            f"spec.{shown}" for own, shown in names if getattr(alone, own) != getattr(together, own)
        )
    return ""
