"""Check what an author has rendered, and sort it by where it goes."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetshare.addon import names
from fleetshare.addon.callbacks import AddonError
from fleetshare.addon.objects import ResourceId
from fleetshare.kube.kinds import Json, kind_of

_HOOK_KINDS = {("batch", "Job"), ("", "Pod")}


class Identity(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Json) -> "Identity":
        meta, group = manifest.get("metadata") or {}, str(manifest.get("apiVersion")).rpartition("/")[0]
        return cls(group, str(manifest.get("kind")), meta.get("namespace") or "", meta.get("name") or "")

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, self[2:]))}"


@dataclass
class Bundle:
    """What goes to one cluster."""

    deployed: list[Json] = field(default_factory=list)
    hooks: list[Json] = field(default_factory=list)


class Plurals:
    """By the word of the work agent where it has reported on a kind, else of a CRD, else by English rules."""

    def __init__(self, manifests: Iterable[Json], reported: Mapping[tuple[str, str], str]) -> None:
        self._known = {("", "Endpoints"): "endpoints"}
        for manifest in manifests:
            spec = manifest.get("spec") if manifest["kind"] == "CustomResourceDefinition" else None
            if isinstance(spec, dict) and isinstance(named := spec.get("names"), dict):
                self._known[str(spec.get("group")), str(named.get("kind"))] = str(named.get("plural"))
        self._known |= reported

    def identify(self, each: Identity) -> ResourceId:
        plural = self._known.get(each[:2]) or kind_of({"apiVersion": "", "kind": each.kind}).plural
        return ResourceId(each.group, plural, each.namespace, each.name)


def go_json(value: object) -> bytes:
    """As Go writes it, which is what OCM hashes and measures."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode()


def digest(value: object) -> str:
    return hashlib.sha256(go_json(value)).hexdigest()


def checked(rendered: Any) -> list[Json]:
    """Copies that share nothing with the author's, or with each other."""
    if isinstance(rendered, Mapping | str | bytes) or not isinstance(rendered, Iterable):
        raise AddonError(
            f"The add-on's manifests callback returned a {type(rendered).__name__}; return a list."
        )
    found = []
    for number, manifest in enumerate(rendered, 1):
        try:
            found.append(
                copy := json.loads(json.dumps(manifest, allow_nan=False, ensure_ascii=False).encode())
            )
        except (TypeError, ValueError, RecursionError) as error:
            raise AddonError(
                f"Manifest {number} of the add-on is not JSON ({error}); give a plain dict."
            ) from None
        meta = copy.get("metadata") if isinstance(copy, dict) else None
        if not isinstance(meta, dict):
            raise AddonError(f"Manifest {number} of the add-on has no metadata; give a Kubernetes object.")
        needed = {
            "apiVersion": copy.get("apiVersion"),
            "kind": copy.get("kind"),
            "metadata.name": meta.get("name"),
        }
        if missing := [name for name, value in needed.items() if not (value and isinstance(value, str))]:
            raise AddonError(
                f"Manifest {number} of the add-on lacks {' and '.join(missing)}; add that as text."
            )
        for part in ("labels", "annotations"):
            marks = meta.get(part) or {}
            if not isinstance(marks, dict) or not all(isinstance(each, str) for each in marks.values()):
                raise AddonError(
                    f"{Identity.of(copy)} has metadata.{part} that are not all text; quote them."
                )
    return found


def sort(manifests: list[Json], *, hosted: bool) -> tuple[Bundle, Bundle]:
    """For the managed cluster, and for the hosting one. Outside hosted mode all go to the first."""
    bundles, seen = {"managed": Bundle(), "hosting": Bundle(), "none": Bundle()}, set()
    for manifest in manifests:
        identity, meta = Identity.of(manifest), manifest["metadata"]
        marks = (meta.get("labels") or {}) | (meta.get("annotations") or {})
        location = marks.get(names.LOCATION, "managed") if hosted else "managed"
        if location not in bundles:
            raise AddonError(
                f"{identity} has {names.LOCATION} {location[:70]!r}; give managed, hosting or none."
            )
        if (location, identity) in seen:
            if manifest in bundles[location].deployed:
                continue
            raise AddonError(f"The add-on has {identity} twice; remove one.")
        seen.add((location, identity))
        if names.PRE_DELETE in marks and identity[:2] not in _HOOK_KINDS:
            raise AddonError(f"{identity} is marked {names.PRE_DELETE}; only a Job or a Pod can be a hook.")
        (bundles[location].hooks if names.PRE_DELETE in marks else bundles[location].deployed).append(
            manifest
        )
    return bundles["managed"], bundles["hosting"]
