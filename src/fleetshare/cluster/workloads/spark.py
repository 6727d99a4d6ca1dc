"""Spark, and the SparkApplication of Kubeflow's Spark operator v2.5. It outlives the loss of an executor."""

import re

import msgspec

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads.adapters import Adapter, Facts, Manifest, ended
from fleetshare.cluster.workloads.layouts import Layout, Part, labelled, led_by
from fleetshare.cluster.workloads.templates import Template
from fleetshare.kube.kinds import Json, Kind, Wire

APPLICATION = Kind("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications")
NAME, RUN, ROLE = "sparkoperator.k8s.io/app-name", "spark-app-selector", "spark-role"
UNKNOWN = led_by(labelled(ROLE, "driver"))

_OUTCOMES = {"COMPLETED": "completed", "FAILED": "failed"}
_SIZE = re.compile("([0-9]{1,12})([kmgt]?)b?")
_LEAST_OVERHEAD = 384 * 2**20


class _Gpu(Wire):
    name: str
    quantity: int


class _Pod(Wire):
    instances: int | None = None
    cores: int = 1
    core_request: str = ""
    memory: str = "1g"
    memory_overhead: str = ""
    gpu: _Gpu | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    affinity: Json | None = None
    tolerations: list[Json] | None = None
    priority_class_name: str = ""
    template: Template = msgspec.field(default_factory=Template)


class _Dynamic(Wire):
    enabled: bool = False
    initial_executors: int = 0
    min_executors: int = 0


class _Spec(Wire):
    type: str = ""
    mode: str = "cluster"
    memory_overhead_factor: str = ""
    node_selector: dict[str, str] = {}
    driver: _Pod = msgspec.field(default_factory=_Pod)
    executor: _Pod = msgspec.field(default_factory=_Pod)
    dynamic_allocation: _Dynamic = msgspec.field(default_factory=_Dynamic)


class _State(Wire):
    state: str = ""
    error_message: str = ""


class _Status(Wire):
    application_state: _State = msgspec.field(default_factory=_State)


def _read(manifest: Manifest) -> Facts:
    spec, state = manifest.parsed(_Spec), manifest.reported(_Status).application_state
    dynamic, executors = spec.dynamic_allocation, spec.executor.instances
    if dynamic.enabled:
        executors = max(executors or 0, dynamic.initial_executors, dynamic.min_executors)
    driver, executor = (_pod(manifest, spec, role) for role in ("driver", "executor"))
    parts = (
        Part(labelled(ROLE, "driver"), role="head", pods=1, template=driver),
        Part(role="worker", pods=1 if executors is None else executors, template=executor, is_late=True),
    )
    layout = Layout(parts, name=f"{APPLICATION.kind} {manifest.metadata.name}", resumes_whole=True)
    outcome = ended(how, state.error_message) if (how := _OUTCOMES.get(state.state)) else ""
    return Facts(layout, outcome, can_be_suspended=spec.mode == "cluster")


def _pod(manifest: Manifest, spec: _Spec, role: str) -> Consumer | None:
    own, meta = spec.driver if role == "driver" else spec.executor, manifest.metadata
    memory = _bytes(own.memory)
    factor = float(spec.memory_overhead_factor or (0.1 if spec.type in ("Java", "Scala") else 0.4))
    memory += (
        _bytes(own.memory_overhead) if own.memory_overhead else max(int(memory * factor), _LEAST_OVERHEAD)
    )
    limits = {"memory": memory} | ({own.gpu.name: own.gpu.quantity} if own.gpu else {})
    resources = {"requests": {"cpu": own.core_request or own.cores}, "limits": limits}
    stated = {
        "containers": [{"resources": resources}],
        "nodeSelector": spec.node_selector | own.node_selector,
        "affinity": own.affinity,
        "tolerations": own.tolerations,
        "priorityClassName": own.priority_class_name,
    }
    template = own.template
    template.spec = template.spec | {name: value for name, value in stated.items() if value}
    template.metadata.annotations = (template.metadata.annotations or {}) | own.annotations
    labels = {**(meta.labels or {}), **own.labels, NAME: meta.name, RUN: "", ROLE: role}
    return template.pod(meta.namespace, labels)


def _bytes(size: str) -> int:
    """In Spark's notation, whose units are binary."""
    if not (found := _SIZE.fullmatch(size.strip().lower())):
        raise ValueError(f'{size[:40]!r} is no size of memory, such as "4g"')
    return int(found[1]) << 10 * " kmgt".index(found[2] or "m")


ADAPTER = Adapter(APPLICATION, _read, ("suspend",))
