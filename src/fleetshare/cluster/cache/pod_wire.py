"""The fields of a pod that we decode."""

from typing import Literal

import msgspec

from fleetshare.cluster import (
    BUMP,
    DEVICES,
    EVICT_AT,
    EVICTING,
    GATE,
    MAX_RUNTIME,
    MIN_PODS,
    NARROWED,
    PREFERRED_TOPOLOGY,
    RECLAIMABLE,
    RELEASED,
    REQUIRED_TOPOLOGY,
    TERMS,
    USER,
)
from fleetshare.cluster.cache.consumers import ConsumerMeta
from fleetshare.engine import resources, selectors
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Expression, OwnerReference, Wire, seconds

MIRROR = "kubernetes.io/config.mirror"

_Quantities = dict[str, str | int | float]
Side = Literal["requests", "limits"]


class _Hashable(msgspec.Struct, rename="camel", gc=False, frozen=True):
    pass


class _Resources(Wire):
    requests: _Quantities | None = None
    limits: _Quantities | None = None

    def side(self, side: Side) -> dict[str, int]:
        return resources.parse((self.requests if side == "requests" else self.limits) or {})


class _Port(Wire):
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Wire):
    name: str = ""
    resources: _Resources = msgspec.field(default_factory=_Resources)
    restart_policy: str | None = None
    ports: tuple[_Port, ...] = ()


class LabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] = ()

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return selectors.of((self.match_labels or {}).items(), self.match_expressions)


class _Term(Wire):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    label_selector: LabelSelector | None = None
    topology_key: str = ""


class _WeightedTerm(Wire):
    pod_affinity_term: _Term = msgspec.field(default_factory=_Term)


class _Terms(Wire):
    required_during_scheduling_ignored_during_execution: tuple[_Term, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[_WeightedTerm, ...] = ()


class NodeTerm(_Hashable, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeTerms(Wire):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class _Preference(Wire):
    weight: int = 0
    preference: NodeTerm = NodeTerm()


class _NodeAffinity(Wire):
    preferred_during_scheduling_ignored_during_execution: tuple[_Preference, ...] = ()
    required_during_scheduling_ignored_during_execution: NodeTerms | None = None


class Toleration(_Hashable, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class _ClaimName(Wire):
    claim_name: str = ""


class _Volume(Wire):
    name: str = ""
    persistent_volume_claim: _ClaimName | None = None
    ephemeral: Wire | None = None


class _Spread(Wire):
    when_unsatisfiable: str = ""
    topology_key: str = ""
    max_skew: int = 1
    min_domains: int | None = None
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class _Gate(Wire):
    name: str = ""


_OUR_GATE = _Gate(GATE)


class _Affinity(Wire):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _Terms | None = None
    pod_anti_affinity: _Terms | None = None


class _DeviceClaim(Wire):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class _Spec(Wire):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: _Quantities | None = None
    resources: _Resources | None = None
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    priority_class_name: str = ""
    affinity: _Affinity | None = None
    scheduling_gates: tuple[_Gate, ...] = ()
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str | None = None
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    topology_spread_constraints: tuple[_Spread, ...] = ()
    resource_claims: tuple[_DeviceClaim, ...] = ()


class _Terminated(Wire):
    finished_at: str | None = None


class _State(Wire):
    terminated: _Terminated | None = None


class _ContainerStatus(Wire):
    name: str = ""
    state: _State | None = None
    resources: _Resources | None = None
    allocated_resources: _Quantities | None = None

    @property
    def finished_at(self) -> float:
        """0 if it does not say."""
        return seconds(self.state.terminated.finished_at) if self.state and self.state.terminated else 0


class _Condition(Wire):
    type: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class _Status(Wire):
    phase: str = ""
    reason: str = ""
    nominated_node_name: str = ""
    qos_class: str = ""
    start_time: str | None = None
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[_DeviceClaim, ...] = ()


class _Annotations(Wire):
    min_pods: str | None = msgspec.field(default=None, name=MIN_PODS)
    reclaimable: str | None = msgspec.field(default=None, name=RECLAIMABLE)
    max_runtime: str | None = msgspec.field(default=None, name=MAX_RUNTIME)
    evicting: str | None = msgspec.field(default=None, name=EVICTING)
    narrowed: str | None = msgspec.field(default=None, name=NARROWED)
    released: str | None = msgspec.field(default=None, name=RELEASED)
    terms: str | None = msgspec.field(default=None, name=TERMS)
    evict_at: str | None = msgspec.field(default=None, name=EVICT_AT)
    devices: str | None = msgspec.field(default=None, name=DEVICES)
    user: str | None = msgspec.field(default=None, name=USER)
    bump: str | None = msgspec.field(default=None, name=BUMP)
    mirror: str | None = msgspec.field(default=None, name=MIRROR)
    required_topology: str | None = msgspec.field(default=None, name=REQUIRED_TOPOLOGY)
    preferred_topology: str | None = msgspec.field(default=None, name=PREFERRED_TOPOLOGY)
    group_size: str | None = msgspec.field(default=None, name="leaderworkerset.sigs.k8s.io/size")
    kueue_required: str | None = msgspec.field(default=None, name="kueue.x-k8s.io/podset-required-topology")
    kueue_preferred: str | None = msgspec.field(default=None, name="kueue.x-k8s.io/podset-preferred-topology")
    kueue_workload: str | None = msgspec.field(default=None, name="kueue.x-k8s.io/workload")


class _Meta(ConsumerMeta):
    creation_timestamp: str | None = None
    annotations: _Annotations = msgspec.field(default_factory=_Annotations)
    owner_references: tuple[OwnerReference, ...] = ()


class PodWire(Wire):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def gated(self) -> bool:
        return _OUR_GATE in self.spec.scheduling_gates

    @property
    def ended_at(self) -> float:
        """Of one that has finished. Its containers may not say, as when their node is lost."""
        status = self.status
        ends = [each.finished_at for each in status.container_statuses]
        if not (ends and all(ends)):
            ends += [seconds(each.last_transition_time) for each in status.conditions]
        return max((*ends, *(each.finished_at for each in status.init_container_statuses)), default=0)

    @property
    def marks(self) -> dict[str, str]:
        notes = self.metadata.annotations
        found = {EVICTING: notes.evicting, NARROWED: notes.narrowed, RELEASED: notes.released}
        found |= {TERMS: notes.terms, EVICT_AT: notes.evict_at, DEVICES: notes.devices}
        return {name: text for name, text in found.items() if text is not None}
