"""Read from a pod on which nodes it can run, and would rather."""

from collections.abc import Iterator
from functools import lru_cache

from fleetshare.cluster.cache import pod_wire
from fleetshare.cluster.cache.consumers import NO_WISHES, Selection, Wishes
from fleetshare.cluster.cache.pod_wire import NodeTerm, PodWire
from fleetshare.engine import selectors
from fleetshare.engine.scheduler.model import ALL_TAINTS, NODE_NAME, Constraints, Spread, Toleration, Topology
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import NAMESPACE_NAME

_LONGEST_LABEL = 317


def constraints(pod: PodWire) -> Constraints:
    spec = pod.spec
    affinity = spec.affinity and spec.affinity.node_affinity
    terms = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    return fit(_selector(pod), terms.node_selector_terms if terms else None, spec.tolerations)


def read(pod: PodWire) -> Wishes:
    spec, (topology, is_for_kueue) = pod.spec, _topology(pod)
    claims = [
        claim.claim_name if claim else f"{pod.metadata.name}-{each.name}"
        for each in spec.volumes
        if (claim := each.persistent_volume_claim) or each.ephemeral
    ]
    sidecars = [each for each in spec.init_containers if each.restart_policy == "Always"]
    ports = [
        (port.protocol, port.host_port, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for each in (*spec.containers, *sidecars)
        for port in each.ports
        if port.host_port
    ]
    is_foreseen = spec.scheduler_name == "default-scheduler"
    if is_foreseen and not (topology or claims or ports or spec.affinity or spec.topology_spread_constraints):
        return NO_WISHES
    nodes, near, apart = (
        (None,) * 3
        if (own := spec.affinity) is None
        else (own.node_affinity, own.pod_affinity, own.pod_anti_affinity)
    )
    preferred = nodes.preferred_during_scheduling_ignored_during_execution if nodes else ()
    anti_affinity = tuple(_anti_affinity(pod))
    is_foreseen &= not (near and near.required_during_scheduling_ignored_during_execution)
    is_foreseen &= not apart or len(apart.required_during_scheduling_ignored_during_execution) == len(
        anti_affinity
    )
    return Wishes(
        topology,
        is_for_kueue,
        tuple((each.weight, fit(_selector(pod), (each.preference,), spec.tolerations)) for each in preferred),
        any(each and each.preferred_during_scheduling_ignored_during_execution for each in (near, apart))
        or any(each.when_unsatisfiable == "ScheduleAnyway" for each in spec.topology_spread_constraints),
        anti_affinity,
        tuple(_spreads(pod)),
        tuple(ports),
        tuple(claims),
        is_foreseen,
    )


@lru_cache(maxsize=4096)
def fit(
    selector: tuple[tuple[str, str], ...],
    terms: tuple[NodeTerm, ...] | None,
    tolerations: tuple[pod_wire.Toleration, ...],
) -> Constraints:
    labels = sorted(selector)
    options = [
        (
            *selectors.of(labels, term.match_expressions),
            *(Requirement(NODE_NAME, each.operator, each.values) for each in term.match_fields),
        )
        for term in terms or ()
        if term.match_expressions or term.match_fields  # an empty term matches no node
    ]
    tolerated = (
        Toleration(each.key, each.value if each.operator in ("", "Equal") else None, each.effect)
        for each in tolerations
    )
    return Constraints((selectors.of(labels, ()),) if terms is None else tuple(options), tuple(tolerated))


def _selector(pod: PodWire) -> tuple[tuple[str, str], ...]:
    return tuple(pod.spec.node_selector.items()) if pod.spec.node_selector else ()


def _topology(pod: PodWire) -> tuple[Topology | None, bool]:
    """And whether it is in Kueue's words. Kueue names the Workload on a pod whose nodes it chooses itself."""
    notes = pod.metadata.annotations
    if level := notes.required_topology or notes.preferred_topology:
        return Topology(level[:_LONGEST_LABEL].strip(), bool(notes.required_topology)), False
    if (level := notes.kueue_required or notes.kueue_preferred) and notes.kueue_workload is None:
        return Topology(level[:_LONGEST_LABEL].strip(), bool(notes.kueue_required)), True
    return None, False


def _anti_affinity(pod: PodWire) -> Iterator[tuple[Selection, str]]:
    """But for the terms that select namespaces by other labels than their names."""
    apart = pod.spec.affinity and pod.spec.affinity.pod_anti_affinity
    for term in apart.required_during_scheduling_ignored_during_execution if apart else ():
        more = term.namespace_selector.requirements if term.namespace_selector else None
        if term.label_selector and all(each.key == NAMESPACE_NAME for each in more or ()):
            named = term.namespaces or (pod.metadata.namespace,) * (more is None)
            yield Selection(term.label_selector.requirements, named, more), term.topology_key


def _spreads(pod: PodWire) -> Iterator[Spread]:
    labels = pod.metadata.labels or {}
    for each in pod.spec.topology_spread_constraints:
        if each.when_unsatisfiable == "DoNotSchedule" and each.label_selector:
            alike = selectors.of(((key, labels[key]) for key in each.match_label_keys if key in labels), ())
            selector = tuple(dict.fromkeys((*each.label_selector.requirements, *alike)))
            terms, tolerations = constraints(pod)
            among = Constraints(
                ((),) if each.node_affinity_policy == "Ignore" else terms,
                tolerations if each.node_taints_policy == "Honor" else ALL_TAINTS,
            ).restricted((Requirement(each.topology_key, "Exists"),))
            counted = Selection(selector, (pod.metadata.namespace,))
            yield Spread(counted, each.topology_key, each.max_skew, each.min_domains or 1, among)
