"""Read an AdmissionReview, and write the answer."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import msgspec

from fleetshare.cluster.cache import pods, volumes
from fleetshare.cluster.cache.consumers import Consumer, ConsumerMeta
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.limits.terms import Meter
from fleetshare.cluster.models.charging import Models
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.kube.decoding import decode
from fleetshare.kube.kinds import CLAIM, POD, Json, OwnerReference, Wire

_NULL = msgspec.Raw(b"null")
_HEAD = re.compile(rb'\{"kind":"AdmissionReview","apiVersion":"[^"]*","request":\{"uid":"([-0-9a-f]{36})"')


class MalformedError(ValueError):
    """The body is not an AdmissionReview that we understand."""


class _Resource(msgspec.Struct):
    group: str = ""
    version: str = ""
    resource: str = ""


class Creator(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class _Meta(Wire):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] = ()


class _Object(Wire):
    metadata: _Meta


class Stamping(NamedTuple):
    """A write, as far as it bears on whose the object is."""

    namespace: str
    resource: tuple[str, str]
    """Its group and plural."""
    creator: Creator
    raw: msgspec.Raw
    """The new object."""
    new: _Meta
    old: _Meta | None = None


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    operation: str = ""
    resource: _Resource = msgspec.field(default_factory=_Resource)
    sub_resource: str | None = None
    namespace: str = ""
    dry_run: bool | None = None
    user_info: Creator = msgspec.field(default_factory=Creator)
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL


class _Review(msgspec.Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: _Request


@dataclass(frozen=True, slots=True)
class Change:
    """A write that the API server asks about. `new` is None if it can add nothing to any limit."""

    request: str
    namespace: str
    dry_run: bool
    name: str = ""
    old: Consumer | None = None
    new: Consumer | None = None
    unstated: frozenset[Meter] = frozenset()
    """The requests and limits of CPU and memory that some container leaves out."""
    pods: tuple[PodWire, ...] = ()
    """The new pod, and the old if there is one."""
    jobs: tuple[Manifest, ...] = ()
    """Likewise, of the owner of a job."""
    resource: tuple[str, str] = ("", "")
    """Of that: its API version and plural."""
    stamping: Stamping | None = None

    def with_models(self, models: Models) -> "Change":
        old, new = models.charged(self.old), models.charged(self.new)
        return self if old is self.old and new is self.new else replace(self, old=old, new=new)


@dataclass(frozen=True, slots=True)
class Verdict:
    refusal: str = ""
    status: int = 403
    warnings: list[str] = field(default_factory=list)
    patch: list[Json] = field(default_factory=list)


_REVIEWS, _JOBS = msgspec.json.Decoder(_Review), msgspec.json.Decoder(Manifest)
_OBJECTS = msgspec.json.Decoder(_Object)
_PODS, _CLAIMS = msgspec.json.Decoder(PodWire), msgspec.json.Decoder(volumes.ClaimWire)


def read(body: bytes, *, mutating: bool = False, stamping: bool = False) -> Change:
    """A pod that is being mutated has no UID yet, and may have no name."""
    try:
        request = decode(_REVIEWS, body).request
        head, resource = (request.uid, request.namespace, bool(request.dry_run)), request.resource.resource
        if request.operation not in ("CREATE", "UPDATE"):
            return Change(*head)
        stamped = _stamping(request) if stamping else None
        if resource not in (POD.plural, CLAIM.plural):
            return Change(*head, stamping=stamped)
        meta: ConsumerMeta
        updating, unstated, wires = request.operation == "UPDATE", frozenset[Meter](), tuple[PodWire, ...]()
        if resource == POD.plural:
            wires = tuple(decode(_PODS, raw) for raw in (request.object, request.old_object)[: 1 + updating])
            meta, new = wires[0].metadata, pods.read(wires[0], resizing=request.sub_resource == "resize")
            old = pods.read(wires[1]) if updating else None
            if not (updating or mutating):
                unstated = frozenset(
                    Meter(side == "limits", (name,)) for side, name in pods.unstated(wires[0])
                )
        else:
            claim = decode(_CLAIMS, request.object)
            meta, new = claim.metadata, volumes.read(claim)
            old = volumes.read(decode(_CLAIMS, request.old_object)) if updating else None
    except (ValueError, OverflowError) as error:
        raise MalformedError(str(error)[:200]) from None
    is_named = mutating or (0 < len(meta.uid) <= 64 and 0 < len(meta.name) <= 253)
    if not (is_named and 0 < len(request.namespace) <= 63):
        raise MalformedError("the object needs a UID, a name and a namespace")
    return Change(*head, meta.name, old, new, unstated, wires, stamping=stamped)


def _stamping(request: _Request) -> Stamping:
    raws = (request.object, request.old_object)[: 1 + (request.operation == "UPDATE")]
    resource = request.resource.group, request.resource.resource
    metas = (decode(_OBJECTS, raw).metadata for raw in raws)
    return Stamping(request.namespace, resource, request.user_info, request.object, *metas)


def read_job(body: bytes) -> Change:
    try:
        request = decode(_REVIEWS, body).request
        raws = (request.object, request.old_object)[: 1 + (request.operation == "UPDATE")]
        jobs = tuple(decode(_JOBS, raw) for raw in raws)
    except (ValueError, OverflowError) as error:
        raise MalformedError(str(error)[:200]) from None
    resource = f"{request.resource.group}/{request.resource.version}", request.resource.resource
    return Change(request.uid, request.namespace, bool(request.dry_run), jobs=jobs, resource=resource)


def request_of(start: bytes) -> str:
    """The UID with which an API server begins a review, whatever follows. Empty for any other body."""
    return match[1].decode() if (match := _HEAD.match(start)) else ""


def answer(request: str, verdict: Verdict) -> bytes:
    response: dict[str, object] = {"uid": request, "allowed": not verdict.refusal}
    if verdict.refusal:
        reason = "Forbidden" if verdict.status == 403 else "ServiceUnavailable"
        response["status"] = {"code": verdict.status, "reason": reason, "message": verdict.refusal}
    if verdict.patch:
        response |= {
            "patchType": "JSONPatch",
            "patch": msgspec.json.encode(verdict.patch),
        }  # bytes go as base64
    if verdict.warnings:
        response["warnings"] = verdict.warnings
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )
