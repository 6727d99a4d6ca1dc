"""What a pod is charged, worked out as Kubernetes does it."""

import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec

from fleetshare.cluster.cache import traits
from fleetshare.cluster.cache.consumers import Consumer, shared, shared_labels
from fleetshare.cluster.cache.pod_wire import Container, PodWire, Side
from fleetshare.cluster.devices import claimed
from fleetshare.engine import quantity, resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import seconds, version_number

_MOST_KNOWN, _LONGEST_KEY = 2048, 2048
_known: dict[bytes, tuple[Amounts, Amounts]] = {}
_encode = msgspec.json.Encoder().encode


def read(pod: PodWire, known: Consumer | None = None, *, resizing: bool = False) -> Consumer | None:
    """A finished pod holds nothing. What is as in the `known` one is taken from that.

    While `resizing`, the spec is new, so a verdict of "infeasible" in the status is about the old one.
    """
    meta, spec, status = pod.metadata, pod.spec, pod.status
    if status.phase in ("Succeeded", "Failed"):
        return None
    infeasible, bound_at = False, None
    for condition in status.conditions:
        if condition.type == "PodScheduled":
            bound_at = condition.last_transition_time
        elif condition.type == "PodResizePending" and condition.reason == "Infeasible":
            infeasible = not resizing
    until = None
    if meta.deletion_timestamp and meta.deletion_grace_period_seconds is not None:
        until = seconds(meta.deletion_timestamp) + meta.deletion_grace_period_seconds
    node, (requests, limits) = sys.intern(spec.node_name), _remembered_amounts(pod, infeasible)
    return Consumer(
        meta.uid,
        requests,
        limits,
        known.labels if known and known.labels == meta.labels else shared_labels(meta.labels),
        _scopes(pod),
        node,
        until,
        pod.gated,
        traits.read(pod, known.traits if known else None),
        seconds(meta.creation_timestamp),
        (seconds(bound_at or status.start_time) or None) if node else None,
        nominated_node="" if node else status.nominated_node_name,
        claimed=_claimed(pod) if spec.resource_claims else None,
        version=version_number(meta.resource_version),
    )


def _claimed(pod: PodWire) -> claimed.Claimed:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    namespace, text = sys.intern(pod.metadata.namespace), pod.metadata.annotations.devices
    uses = (
        claimed.Use(
            sys.intern(each.name),
            namespace,
            each.resource_claim_name or made.get(each.name, ""),
            sys.intern(each.resource_claim_template_name),
        )
        for each in pod.spec.resource_claims
    )
    return claimed.Claimed(tuple(uses), claimed.allowance(text) if text and not pod.gated else None)


def unstated(pod: PodWire) -> Iterator[tuple[str, str]]:
    """The sides and resources that a ResourceQuota on CPU or memory would miss in some container."""
    if (whole := pod.spec.resources) and (whole.requests or whole.limits):
        return
    for container in pod.spec.containers + pod.spec.init_containers:
        for side, stated in (
            ("requests", container.resources.requests),
            ("limits", container.resources.limits),
        ):
            yield from ((side, name) for name in ("cpu", "memory") if name not in (stated or ()))


def _remembered_amounts(pod: PodWire, infeasible: bool) -> tuple[Amounts, Amounts]:
    spec, status = pod.spec, pod.status
    sizes = spec.containers, spec.init_containers, spec.resources, spec.overhead
    key = _encode((sizes, status.container_statuses, status.init_container_statuses, infeasible))
    if (found := _known.get(key)) is None:
        found = _amounts(pod, infeasible)
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        if len(key) <= _LONGEST_KEY:
            _known[key] = found
    return found


def _amounts(pod: PodWire, infeasible: bool) -> tuple[Amounts, Amounts]:
    """Its requests and its limits."""
    spec = pod.spec
    requests, limits = _containers(pod, "requests", infeasible), _containers(pod, "limits", infeasible)
    if spec.resources:
        requests |= spec.resources.side("requests")
        limits |= spec.resources.side("limits")
    if spec.overhead:
        overhead = resources.parse(spec.overhead)
        resources.add(requests, overhead)
        resources.add(limits, {name: amount for name, amount in overhead.items() if limits.get(name)})
    requests["pods"] = quantity.MILLI
    return shared(requests), shared(limits)


def _containers(pod: PodWire, side: Side, infeasible: bool) -> dict[str, int]:
    """The most that runs at one time: an init container and the sidecars before it, or all the rest."""
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    reported = {each.name: each for each in statuses}

    def asked(container: Container) -> dict[str, int]:
        # The API server copies a missing request from the limit. Pods in files have not been through it.
        own = container.resources
        return own.side("limits") | own.side("requests") if side == "requests" else own.side(side)

    def held(container: Container) -> dict[str, int]:
        """While a resize is under way, the larger size counts."""
        actual = reported.get(container.name)
        if actual is None or actual.resources is None:
            return asked(container)
        amounts = {} if infeasible else asked(container)
        try:
            resources.raise_to(amounts, actual.resources.side(side))
            if side == "requests":
                resources.raise_to(amounts, resources.parse(actual.allocated_resources or {}))
        except quantity.QuantityError:  # Kubernetes does not validate these
            return asked(container)
        return amounts

    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            resources.add(running, held(container))
        else:
            starting = asked(container)
            resources.add(starting, running)
            resources.raise_to(peak, starting)
    for container in pod.spec.containers:
        resources.add(running, held(container))
    resources.raise_to(running, peak)
    return running


def _scopes(pod: PodWire) -> Mapping[str, str]:
    spec = pod.spec
    terminates, crosses = spec.active_deadline_seconds is not None, bool(spec.affinity) and _crosses(pod)
    return _as_labels(terminates, pod.status.qos_class == "BestEffort", spec.priority_class_name, crosses)


@lru_cache(maxsize=1024)
def _as_labels(terminates: bool, best_effort: bool, priority_class: str, crosses: bool) -> Mapping[str, str]:
    scopes = {
        "Terminating" if terminates else "NotTerminating": "",
        "BestEffort" if best_effort else "NotBestEffort": "",
    }
    scopes |= {"PriorityClass": priority_class} if priority_class else {}
    return scopes | ({"CrossNamespacePodAffinity": ""} if crosses else {})


def _crosses(pod: PodWire) -> bool:
    """Whether it has a rule about the pods of other namespaces."""
    affinity = pod.spec.affinity
    for terms in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity) if affinity else ()):
        preferred = (
            each.pod_affinity_term for each in terms.preferred_during_scheduling_ignored_during_execution
        )
        for term in (*terms.required_during_scheduling_ignored_during_execution, *preferred):
            if term.namespaces or term.namespace_selector is not None:
                return True
    return False
