"""Fill a cluster's state from manifests, refusing what the API server would refuse."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from fleetshare.api import catalog, validation
from fleetshare.api.definition import Definition
from fleetshare.api.fields import Fields
from fleetshare.api.fleet import FLEET_ALLOCATOR
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.feeds import Feed, of_devices, of_shares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.members import allocators
from fleetshare.engine import quantity
from fleetshare.files import documents
from fleetshare.kube.kinds import (
    DEVICE_CLASS,
    NAMESPACE,
    NODE,
    POD,
    RESOURCE_QUOTA,
    RESOURCE_SLICE,
    Json,
    Key,
)

_DEFINITIONS = {definition.kind: definition for definition in catalog.DEFINITIONS}
_GROUPS = {definition.group for definition in catalog.DEFINITIONS}
_OF_CLUSTER = {each.kind for each in (NODE, NAMESPACE, DEVICE_CLASS, RESOURCE_SLICE)}
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_META_FIELDS = (
    *("name", "namespace", "labels", "annotations", "generateName", "uid", "resourceVersion", "generation"),
    *(
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "ownerReferences",
        "finalizers",
    ),
    *("managedFields", "selfLink"),
)
# Kubernetes' kinds gain fields with each release, so only near misses of those that we read are faults.
_FIELDS_READ: dict[str, dict[str, tuple[str, ...]]] = {
    NODE.kind: {"spec": ("unschedulable",), "status": ("allocatable", "capacity", "conditions")},
    POD.kind: {"spec": ("nodeName", "containers", "initContainers")},
    RESOURCE_QUOTA.kind: {"spec": ("hard", "scopes", "scopeSelector")},
}
_QUANTITY_MAPS = {"allocatable", "capacity", "hard", "used", "requests", "limits", "overhead"}
_RESOURCES_FIELDS = ("requests", "limits", "claims")
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_NAMESPACE = re.compile(r"(?=.{1,63}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?")


@dataclass
class Remarks:
    errors: list[str] = field(default_factory=list)
    """Each names the file, the object and the field."""
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The objects of other kinds."""

    @property
    def has_enough_errors(self) -> bool:
        return len(self.errors) > validation.MOST_FAULTS


class Found(NamedTuple):
    source: str
    label: str
    feed: Feed[Any]
    manifest: Json


def load(paths: Sequence[str], remarks: Remarks) -> State:
    """It is an error if the files have neither a Node nor one of our kinds, as there is nothing to plan."""
    state = State()
    objects = list(find(paths, (*of_shares(state), *of_devices(state)), remarks))
    if not remarks.errors and not any(each.feed.kind.kind in (*_DEFINITIONS, NODE.kind) for each in objects):
        remarks.errors.append(_nothing_to_plan(paths, [*(each.label for each in objects), *remarks.skipped]))
    for found, key, record in records(objects, remarks):
        if record is not None:
            found.feed.put(key, None, record)
    settle_members(state, next(each.put for each in of_shares(state) if each.kind.kind == ALLOCATOR.kind))
    return state


def settle_members(state: State, put: Callable[[Key, Any, Any], None]) -> None:
    """Do in our own copy what the controller would do for the groups' `members`."""
    for namespace in state.members.namespaces:
        for old, spec in state.members.changes(namespace):
            new = custom.from_manifest(ALLOCATOR, allocators.manifest(namespace, spec)) if spec else None
            if old and new:
                same = {"annotations": new.meta.annotations, "generation": old.meta.generation + 1}
                new = replace(old, meta=msgspec.structs.replace(old.meta, **same), spec=new.spec)
            put((namespace, old.meta.name if old else allocators.NAME), old, new)


def find(paths: Sequence[str], feeds: Iterable[Feed[Any]], remarks: Remarks) -> Iterator[Found]:
    by_kind = {feed.kind.kind: feed for feed in feeds}
    for path, named in documents.expand(paths):
        source = documents.source(path)
        try:
            found = [each for document in documents.read(path) for each in unpack(document)]
        except documents.FileError as error:
            remarks.errors.append(f"{source}: {error}")
            continue
        has_any = False
        for number, manifest in enumerate(found, 1):
            if remarks.has_enough_errors:
                return
            label = label_of(manifest, number)
            try:
                if feed := _feed_for(manifest, by_kind, named):
                    has_any = True
                    yield Found(source, label, feed, manifest)
                elif isinstance(manifest, dict) and manifest.get("kind"):
                    remarks.skipped.append(label)
            except validation.InvalidError as error:
                remarks.errors += [f"{source}: {label}: {fault}" for fault in error.faults]
        if named and not has_any:
            remarks.notes.append(f"{source} holds no objects{' of the kinds that are read' * bool(found)}")


def records(objects: Iterable[Found], remarks: Remarks) -> list[tuple[Found, Key, Any]]:
    """Of two objects with one name the later counts, as it would with `kubectl apply`."""
    read: dict[tuple[str, Key], tuple[Found, Key, Any]] = {}
    for each in objects:
        if remarks.has_enough_errors:
            break
        try:
            key, record = _record(each.manifest, each.feed)
        except validation.InvalidError as error:
            remarks.errors += [f"{each.source}: {each.label}: {fault}" for fault in error.faults]
            continue
        earlier = read.get((each.feed.kind.kind, key))
        if earlier and earlier[0].manifest != each.manifest:
            remarks.notes.append(f"{each.source}: {each.label} replaces the one in {earlier[0].source}")
        read[each.feed.kind.kind, key] = each, key, record
    return list(read.values())


def is_name(value: object) -> bool:
    return isinstance(value, str) and _NAME.fullmatch(value) is not None


def is_namespace(value: object) -> bool:
    return isinstance(value, str) and _NAMESPACE.fullmatch(value) is not None


def is_namespaced(kind: str) -> bool:
    return _DEFINITIONS[kind].namespaced if kind in _DEFINITIONS else kind not in _OF_CLUSTER


def _nothing_to_plan(paths: Sequence[str], labels: list[str]) -> str:
    where = validation.listed([documents.source(path) for path in paths])
    if not labels:
        return f"{where}: found no objects, so there is nothing to plan; check what was saved"
    more = f" and {len(labels) - 1} more" * (len(labels) > 1)
    of_hub = any(each.startswith(f"{FLEET_ALLOCATOR.kind} ") for each in labels)
    cure = "pass --live, on the hub" if of_hub else "add QuotaAllocators, and Nodes or a SharePolicy"
    return f"{where}: found no Node and no kind that sets a cluster's shares, only {labels[0]}{more}; {cure}"


def unpack(document: Any) -> Iterator[Any]:
    """Unpack Lists. The items of a typed one, such as a NodeList, may leave their kind out."""
    if isinstance(document, list):
        for item in document:
            yield from unpack(item)
    elif (
        isinstance(document, dict)
        and (kind := str(document.get("kind"))).endswith("List")
        and "items" in document
    ):
        implied = {
            "apiVersion": _short(document.get("apiVersion")),
            "kind": _short(kind.removesuffix("List")),
        }
        for item in (
            document["items"] if isinstance(document["items"], list) else filter(None, [document["items"]])
        ):
            yield from unpack(implied | item if isinstance(item, dict) and kind != "List" else item)
    else:
        yield document


def _short(name: object) -> str:
    """A name that is repeated for all that lies below it. No valid one is longer."""
    return str(name or "")[:320]


def label_of(manifest: Any, number: int) -> str:
    meta = manifest.get("metadata") if isinstance(manifest, dict) else None
    if not isinstance(meta, dict) or not meta.get("name"):
        return f"object {number}"
    name = "/".join(str(meta[part])[:253] for part in ("namespace", "name") if meta.get(part))
    return f"{str(manifest.get('kind') or 'object')[:100]} {name}"


def _feed_for(manifest: Any, feeds: dict[str, Feed[Any]], named: bool) -> Feed[Any] | None:
    """Return None for what has nothing to do with shares."""
    if not isinstance(manifest, dict):
        if named:
            raise validation.InvalidError(["not a Kubernetes object; it needs apiVersion, kind and metadata"])
        return None
    kind, version = _short(manifest.get("kind")), _short(manifest.get("apiVersion"))
    group = version.rpartition("/")[0]
    if not kind:
        if named or group in _GROUPS or {"metadata", "spec"} <= manifest.keys():
            raise validation.InvalidError([*_unknown(manifest, "", _TOP_FIELDS)[:3], "kind: missing; add it"])
        return None
    feed = feeds.get(kind)
    if feed is None and kind in _DEFINITIONS:  # a hub's, which has no bearing on one cluster's shares
        return None
    if feed is None:
        kinds = [*feeds, "List", *(f"{each}List" for each in feeds)]
        alike = [each for each in kinds if validation.letters(each) == validation.letters(kind)]
        if group in _GROUPS or (version == "v1" and alike and kind not in alike):
            cure = validation.suggest(kind, alike or feeds)
            raise validation.InvalidError([f"kind: {version} has no such kind; {cure}"])
        return None
    if version == feed.kind.api_version:
        return feed
    if group and group not in _GROUPS and not difflib.get_close_matches(group[:100], _GROUPS, cutoff=0.8):
        return None  # another project's kind of the same name
    raise validation.InvalidError([f"apiVersion: write {feed.kind.api_version}"])


def _record(manifest: Json, feed: Feed[Any]) -> tuple[Key, Any]:
    kind, meta = feed.kind.kind, manifest.get("metadata")
    meta = (
        {name: value for name, value in meta.items() if value is not None} if isinstance(meta, dict) else {}
    )
    definition, namespaced = _DEFINITIONS.get(kind), is_namespaced(kind)
    meta["namespace"] = (meta.get("namespace") or "default") if namespaced else ""
    if kind == POD.kind and "generateName" in meta:
        meta.setdefault("name", f"generated-{id(manifest)}")

    faults = _unknown(manifest, "", _TOP_FIELDS) + _unknown(meta, "metadata.", _META_FIELDS)
    for part, pattern in (("name", _NAME), ("namespace", _NAMESPACE))[: 1 + namespaced]:
        if not isinstance(meta.get(part), str) or not pattern.fullmatch(meta[part]):
            problem = f"{str(meta[part])[:70]!r} is not valid" if part in meta else "missing"
            faults.append(f"metadata.{part}: {problem}; give text of lower-case letters, digits and '-'")
    if definition:
        faults += _custom_faults(manifest, meta, definition)
    elif feed.kind.group != DEVICE_CLASS.group:  # whose `capacity` and `requests` are no maps of quantities
        faults += _native_faults(manifest, kind)
    if faults:
        raise validation.InvalidError(faults)
    meta.setdefault("uid", f"{kind}/{meta['namespace']}/{meta['name']}")
    try:
        wire = msgspec.convert(_without_nulls(manifest | {"metadata": meta}), feed.wire)
        return (meta["namespace"], meta["name"]), feed.read(wire)
    except ValueError as error:
        what, _, where = str(error).partition(" - at `$.")
        raise validation.InvalidError([f"{where.rstrip('`')}: {what}" if where else what]) from None


def _custom_faults(manifest: Json, meta: Json, definition: Definition[Fields]) -> list[str]:
    faults = []
    if definition.only_name and meta.get("name") != definition.only_name:
        faults.append(f"metadata.name: must be {definition.only_name}")
    try:
        validation.parse(definition.spec, manifest.get("spec"))
    except validation.InvalidError as error:
        faults += error.faults
    return faults


def _native_faults(manifest: Json, kind: str) -> list[str]:
    found = (fault for part in ("spec", "status") for fault in _quantity_faults(manifest.get(part), part))
    faults = list(islice(found, validation.MOST_FAULTS + 1))
    for part, known in _FIELDS_READ.get(kind, {}).items():
        given = manifest.get(part)
        for name in given if isinstance(given, dict) else ():
            if name not in known and difflib.get_close_matches(name[:100], known, cutoff=0.8):
                faults.append(validation.unknown_field(f"{part}.{name}", name, known))
    status = manifest.get("status")
    if kind == NODE.kind and not faults and not (isinstance(status, dict) and _QUANTITY_MAPS & status.keys()):
        faults.append("status.allocatable: missing; say what the node has, such as {cpu: 16, memory: 64Gi}")
    return faults


def _quantity_faults(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from _quantity_faults(item, f"{path}[{i}]")
    elif isinstance(value, dict):
        for name, inner in value.items():
            if path.startswith("spec") and path.endswith(".resources") and name not in _RESOURCES_FIELDS:
                yield validation.unknown_field(f"{path}.{name}", name, _RESOURCES_FIELDS)
            elif path.rpartition(".")[2] not in _QUANTITY_MAPS:
                yield from _quantity_faults(inner, f"{path}.{_short(name)}")
            elif inner is not None:
                try:
                    quantity.parse(str(inner))
                except quantity.QuantityError as error:
                    yield f"{path}.{name}: {error}"


def _unknown(given: Json, prefix: str, known: Sequence[str]) -> list[str]:
    names = islice((name for name in given if name not in known), validation.MOST_FAULTS + 1)
    return [validation.unknown_field(f"{prefix}{name}", name, known) for name in names]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
