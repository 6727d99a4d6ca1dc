"""Read an AdmissionReview, and write the answer."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

from fleetshare.cluster import pods, volumes
from fleetshare.cluster.consumers import Consumer, ConsumerMeta
from fleetshare.cluster.terms import Meter
from fleetshare.kube.kinds import CLAIM, POD

_NULL = msgspec.Raw(b"null")


class MalformedError(ValueError):
    """The body is not an AdmissionReview that we understand."""


class _Resource(msgspec.Struct):
    resource: str = ""


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    operation: str = ""
    resource: _Resource = msgspec.field(default_factory=_Resource)
    sub_resource: str | None = None
    namespace: str = ""
    dry_run: bool | None = None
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


@dataclass(frozen=True, slots=True)
class Verdict:
    refusal: str = ""
    status: int = 403
    warnings: list[str] = field(default_factory=list)


_REVIEWS = msgspec.json.Decoder(_Review)
_PODS, _CLAIMS = msgspec.json.Decoder(pods.PodWire), msgspec.json.Decoder(volumes.ClaimWire)


def read(body: bytes) -> Change:
    try:
        request = _REVIEWS.decode(body).request
        head, resource = (request.uid, request.namespace, bool(request.dry_run)), request.resource.resource
        if resource not in (POD.plural, CLAIM.plural) or request.operation not in ("CREATE", "UPDATE"):
            return Change(*head)
        meta: ConsumerMeta
        updating, unstated = request.operation == "UPDATE", frozenset[Meter]()
        if resource == POD.plural:
            pod = _PODS.decode(request.object)
            meta, new = pod.metadata, pods.read(pod, resizing=request.sub_resource == "resize")
            old = pods.read(_PODS.decode(request.old_object)) if updating else None
            unstated = frozenset(Meter(side == "limits", (name,)) for side, name in pods.unstated(pod))
        else:
            claim = _CLAIMS.decode(request.object)
            meta, new = claim.metadata, volumes.read(claim)
            old = volumes.read(_CLAIMS.decode(request.old_object)) if updating else None
    except (ValueError, RecursionError) as error:
        raise MalformedError(str(error)[:200]) from None
    if not (0 < len(meta.uid) <= 64 and 0 < len(meta.name) <= 253 and 0 < len(request.namespace) <= 63):
        raise MalformedError("the object needs a UID, a name and a namespace")
    return Change(*head, meta.name, old, new, unstated)


def answer(change: Change, verdict: Verdict) -> bytes:
    response: dict[str, object] = {"uid": change.request, "allowed": not verdict.refusal}
    if verdict.refusal:
        reason = "Forbidden" if verdict.status == 403 else "ServiceUnavailable"
        response["status"] = {"code": verdict.status, "reason": reason, "message": verdict.refusal}
    if verdict.warnings:
        response["warnings"] = verdict.warnings
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )
