"""Take our gate off a pod, in one write. Steering it to a node takes another before that."""

import logging
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from fleetshare.cluster import DEVICES, GATE, NARROWED, RELEASED, TERMS
from fleetshare.cluster.cache import pods, release_terms
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.models.charging import Models
from fleetshare.engine.scheduler.model import Admission, Pod
from fleetshare.kube.client import MERGE_PATCH, Client
from fleetshare.kube.errors import ConflictError, ForbiddenError, NotFoundError
from fleetshare.kube.informer import OnlyMeta
from fleetshare.kube.kinds import POD, Json, Key

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TRIES = 3
_ONLY_META = msgspec.json.Decoder(OnlyMeta)

log = logging.getLogger(__name__)


async def release(client: Client, decided: Admission, judged: Consumer, models: Models, mark: str) -> None:
    """Release a pod that has no other gate, if it is still as it was judged."""
    namespace, name = decided.pod.namespace, decided.pod.name
    allowance = judged.allowance(decided.affinity)
    decided = decided._replace(affinity=models.affinity(judged, decided))
    narrows, version, affinity = decided.avoid or decided.affinity, str(judged.version), Json()
    marks = {
        NARROWED: "true" * bool(decided.narrowing),
        RELEASED: mark,
        TERMS: release_terms.written(decided),
        DEVICES: allowance,
    }
    notes = {key: text for key, text in marks.items() if text}
    for attempt in range(_TRIES):
        # The cache's version is old if the pod has changed only in fields that we don't read.
        if attempt or (narrows and judged.traits.constraints.terms != ((),)):
            live = await client.get(POD, name, namespace)
            current = models.charged(pods.read(msgspec.convert(live, PodWire)))
            if current is None or not current.gated:
                return
            if replace(current, nominated_node=judged.nominated_node, claimed=judged.claimed) != judged:
                break
            judged, version = current, live["metadata"]["resourceVersion"]
            affinity = live["spec"].get("affinity") or {}
        spec: Json = {"schedulingGates": None}
        spec |= {"affinity": _narrowed(affinity, decided)} if narrows else {}
        spec |= {"nodeSelector": dict(decided.domain)} if decided.domain else {}  # a map, so `apply` keeps it
        with suppress(ConflictError):
            if decided.node != judged.nominated_node:
                version = await _nominate(client, decided.pod, decided.node, version)
            metadata = {"resourceVersion": version, "annotations": notes}
            await client.request(
                "PATCH", POD.path(namespace, name), {"metadata": metadata, "spec": spec}, None, MERGE_PATCH
            )
            return
    raise ConflictError(409, "the pod has changed")


async def withdraw(client: Client, pod: Pod, is_wanted: Callable[[], bool]) -> None:
    """Clear its nominated node, or kube-scheduler would go on keeping room for it."""
    while (live := await client.find(POD, pod.name, pod.namespace)) and is_wanted():
        if (live["metadata"]["uid"], live["status"].get("nominatedNodeName")) != (
            pod.uid,
            pod.nominated_node,
        ):
            return
        with suppress(ConflictError, NotFoundError):
            await _nominate(client, pod, "", live["metadata"]["resourceVersion"])
            return


async def _nominate(client: Client, pod: Pod, node: str, version: str) -> str:
    """Return the pod's new version. One that we may not steer is better released than not."""
    patch = {"metadata": {"resourceVersion": version}, "status": {"nominatedNodeName": node or None}}
    try:
        answer = await client.request(
            "PATCH", POD.path(pod.namespace, pod.name, "status"), patch, None, MERGE_PATCH
        )
    except ForbiddenError as error:
        log.warning(
            "cannot steer a pod; run `fleetshare install` to renew our rights", extra={"error": str(error)}
        )
        return version
    return _ONLY_META.decode(answer).metadata.resource_version


def has_gate(pod: Json) -> bool:
    return any(gate["name"] == GATE for gate in pod["spec"].get("schedulingGates", ()))


def _without_gate(pod: Json, allowance: str) -> Json:
    """The merge patch that removes our gate and leaves the others."""
    others = [gate for gate in pod["spec"].get("schedulingGates", ()) if gate["name"] != GATE]
    unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
    notes = {"annotations": {DEVICES: allowance}} if allowance else {}
    return {"metadata": unchanged | notes, "spec": {"schedulingGates": others or None}}


async def lift(client: Client, key: Key, allowance: str = "") -> bool:
    """Remove our gate, whatever else the pod has. Return whether it was there."""
    while (live := await client.find(POD, key[1], key[0])) and has_gate(live):
        try:
            await client.patch(POD, key[1], key[0], _without_gate(live, allowance))
        except ConflictError:
            continue
        return True
    return False


def _narrowed(affinity: Json, decided: Admission) -> Json:
    """Kubernetes lets a gated pod's terms gain requirements. One on a field takes a single value."""
    more = {
        "matchFields": [
            {"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in decided.avoid
        ],
        "matchExpressions": [each._asdict() for each in decided.affinity],
    }

    def with_more(term: Json) -> Json:
        return term | {field: [*term.get(field, ()), *added] for field, added in more.items() if added}

    terms = affinity.get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms")
    # An empty term matches no node, and must go on doing so.
    narrowed = [term and with_more(term) for term in terms or ()]
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": narrowed or [with_more({})]}}}
