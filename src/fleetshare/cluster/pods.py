"""What a pod is charged, worked out as Kubernetes does it."""

import sys
from collections.abc import Iterator, Mapping

from fleetshare.cluster import traits
from fleetshare.cluster.consumers import Consumer, shared
from fleetshare.cluster.pod_wire import Container, PodWire, Side
from fleetshare.engine import quantity, resources
from fleetshare.kube.kinds import seconds, version_number


def read(pod: PodWire, *, resizing: bool = False) -> Consumer | None:
    """A finished pod holds nothing.

    While `resizing`, the spec is new, so a verdict of "infeasible" in the status is about the old one.
    """
    meta, spec, status = pod.metadata, pod.spec, pod.status
    if status.phase in ("Succeeded", "Failed"):
        return None
    infeasible = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions)
    requests, limits = (
        _containers(pod, side, infeasible and not resizing) for side in ("requests", "limits")
    )
    if spec.resources:
        requests |= spec.resources.side("requests")
        limits |= spec.resources.side("limits")
    if spec.overhead:
        overhead = resources.parse(spec.overhead)
        resources.add(requests, overhead)
        resources.add(limits, {name: amount for name, amount in overhead.items() if limits.get(name)})
    requests["pods"] = quantity.MILLI

    until = None
    if meta.deletion_timestamp and meta.deletion_grace_period_seconds is not None:
        until = seconds(meta.deletion_timestamp) + meta.deletion_grace_period_seconds
    return Consumer(
        meta.uid,
        shared(requests),
        shared(limits),
        shared(meta.labels),
        _scopes(pod),
        sys.intern(spec.node_name),
        until,
        version_number(meta.resource_version),
        gated=pod.gated,
        traits=traits.read(pod),
        created=seconds(meta.creation_timestamp),
        started=traits.started(pod),
    )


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
        resources.raise_to(amounts, actual.resources.side(side))
        if side == "requests":
            resources.raise_to(amounts, resources.parse(actual.allocated_resources or {}))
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
    scopes = {
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating": "",
        "BestEffort" if pod.status.qos_class == "BestEffort" else "NotBestEffort": "",
    }
    if spec.priority_class_name:
        scopes["PriorityClass"] = spec.priority_class_name
    for terms in (
        filter(None, (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)) if spec.affinity else ()
    ):
        preferred = (
            each.pod_affinity_term for each in terms.preferred_during_scheduling_ignored_during_execution
        )
        for term in (*terms.required_during_scheduling_ignored_during_execution, *preferred):
            if term.namespaces or term.namespace_selector is not None:
                scopes["CrossNamespacePodAffinity"] = ""
    return shared(scopes)
