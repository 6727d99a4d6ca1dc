"""Kubeflow's training operator v1.9, and its MPI operator v0.8."""

from collections.abc import Iterator
from functools import partial

import msgspec

from fleetshare.cluster.workloads.adapters import Adapter, Facts, Manifest, is_own
from fleetshare.cluster.workloads.layouts import Layout, Part, labelled
from fleetshare.cluster.workloads.templates import Template
from fleetshare.kube.kinds import Kind, Wire

OPERATOR, JOB_NAME, ROLE, _TYPE = (
    f"training.kubeflow.org/{each}" for each in ("operator-name", "job-name", "job-role", "replica-type")
)
KINDS = tuple(
    Kind("kubeflow.org/v1", kind, f"{kind.lower()}s")
    for kind in ("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob")
)
MPI_JOB = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs")

# The kinds that outlive a failed pod under the restartPolicy OnFailure or Always, each with its default.
_RESTARTING = {"PyTorchJob": "OnFailure", "PaddleJob": "OnFailure", "JAXJob": "Never"}


class _Replicas(Wire):
    replicas: int | None = None
    restart_policy: str = ""
    template: Template = msgspec.field(default_factory=Template)


class _Scheduling(Wire):
    min_available: int | None = None


class _Run(Wire):
    suspend: bool | None = None
    active_deadline_seconds: int | None = None
    backoff_limit: int | None = None
    scheduling_policy: _Scheduling = msgspec.field(default_factory=_Scheduling)
    managed_by: str | None = None


class _Elastic(Wire):
    min_replicas: int | None = None
    max_replicas: int | None = None


class _Spec(Wire):
    run_policy: _Run = msgspec.field(default_factory=_Run)
    elastic_policy: _Elastic | None = None
    launcher_creation_policy: str = ""


class _Counts(Wire):
    succeeded: int = 0


class _Status(Wire):
    replica_statuses: dict[str, _Counts] | None = None


def operator_of(kind: Kind) -> str:
    return "mpi-operator" if kind == MPI_JOB else f"{kind.kind.lower()}-controller"


def _training(kind: Kind, manifest: Manifest) -> Facts:
    """All pods are created at once. Those that have succeeded are so again only after a suspension."""
    spec, roles = manifest.parsed(_Spec), _roles(manifest)
    done = {} if spec.run_policy.suspend else manifest.reported(_Status).replica_statuses or {}
    parts = [
        part._replace(pods=max(0, part.pods - done.get(role, _Counts()).succeeded))
        for role, part in _parts(kind, manifest, roles, _TYPE)
    ]
    total = sum(each.pods for each in parts)
    elastic = spec.elastic_policy and (spec.elastic_policy.min_replicas or spec.elastic_policy.max_replicas)
    size = max(1, min(total, elastic or spec.run_policy.scheduling_policy.min_available or total))
    lead = [Part(labelled(ROLE, "master"), role="head")] * (size < total)  # so that it is among the first
    sized = tuple(each._replace(size=size) for each in (*lead, *parts, Part()))
    return _facts(kind, manifest, spec, Layout(sized, not elastic, _fragility(kind.kind, spec, roles)))


def _mpi(manifest: Manifest) -> Facts:
    """A worker that is evicted is made again. The launcher is a batch Job, and is spared like any."""
    spec, parts = manifest.parsed(_Spec), dict(_parts(MPI_JOB, manifest, _roles(manifest), ROLE))
    total = sum(each.pods for each in parts.values())
    size = max(1, min(total, spec.run_policy.scheduling_policy.min_available or total))
    is_late = spec.launcher_creation_policy == "WaitForWorkersReady" and total > 1
    sized = (each._replace(size=size, is_late=is_late and role == "Launcher") for role, each in parts.items())
    return _facts(MPI_JOB, manifest, spec, Layout(tuple(sized), True))


def _roles(manifest: Manifest) -> dict[str, _Replicas]:
    """Each kind has them under a name of its own."""
    found: object = next((value for key, value in manifest.spec.items() if key.endswith("ReplicaSpecs")), {})
    return msgspec.convert(found, dict[str, _Replicas])


def _parts(
    kind: Kind, manifest: Manifest, roles: dict[str, _Replicas], by: str
) -> Iterator[tuple[str, Part]]:
    meta = manifest.metadata
    for role, each in roles.items():
        pods = int((kind.kind, role) != ("MPIJob", "Worker")) if each.replicas is None else each.replicas
        labels = {OPERATOR: operator_of(kind), JOB_NAME: meta.name, by: role.lower()}
        labels |= {ROLE: "master"} if role in ("Master", "Chief") else {}
        template = each.template.pod(meta.namespace, labels)
        yield role, Part(labelled(by, role.lower()), pods=pods, template=template)


def _facts(kind: Kind, manifest: Manifest, spec: _Spec, layout: Layout) -> Facts:
    run = spec.run_policy
    layout = layout._replace(deadline=kind.kind * bool(run.active_deadline_seconds))
    is_run_here = is_own(run.managed_by, "kubeflow.org/training-operator", "kubeflow.org/mpi-operator")
    return Facts(
        layout, manifest.outcome(), can_be_suspended=is_run_here, deadline=run.active_deadline_seconds
    )


def _fragility(kind: str, spec: _Spec, roles: dict[str, _Replicas]) -> str:
    if kind not in _RESTARTING:
        return f"the operator fails a {kind} that loses a pod"
    for role, each in roles.items():
        if (policy := each.restart_policy or _RESTARTING[kind]) not in ("OnFailure", "Always"):
            return f"the {role[:63]} of its {kind} has the restartPolicy {policy[:63]}; use OnFailure"
    if spec.run_policy.backoff_limit is not None:
        return f"its {kind} has a backoffLimit, which an eviction could use up; remove that"
    return ""


ADAPTERS = (
    *(Adapter(kind, partial(_training, kind), ("runPolicy", "suspend")) for kind in KINDS),
    Adapter(MPI_JOB, _mpi, ("runPolicy", "suspend")),
)
