"""The table of workloads: ours, and before those the entries of SharePolicy.spec.workloads."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

from fleetshare.api.sharing import PolicySpec
from fleetshare.api.workloads import WorkloadKind
from fleetshare.cluster.workloads import batch, counts, jobsets, kubeflow, leader_worker_sets, ray, spark
from fleetshare.cluster.workloads.counts import Sample
from fleetshare.cluster.workloads.layouts import Layout, Part, labelled, led_by
from fleetshare.engine import selectors
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Kind

Reader = Callable[[Sample], Awaitable[Layout]]

OF_OPERATORS = (
    *kubeflow.ADAPTERS,
    *jobsets.ADAPTERS,
    *ray.ADAPTERS,
    spark.ADAPTER,
    leader_worker_sets.ADAPTER,
)
ADAPTERS = {each.kind: each for each in (batch.ADAPTER, *OF_OPERATORS)}
SUSPENDED = tuple(each for each in ADAPTERS.values() if each.switch)


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    job_labels: tuple[str, ...]
    """Pods that have all these, with the same values, are one job."""
    selector: tuple[Requirement, ...]
    layout: Layout | Reader | None = None
    """Where it has an owner, this is for when that cannot be read."""
    owner: Kind | None = None
    """The first of `job_labels` names it."""

    def selects(self, labels: Mapping[str, str]) -> bool:
        return all(map(labels.__contains__, self.job_labels)) and selectors.matches(self.selector, labels)


_OURS = (
    *(
        Workload(
            kind.kind,
            (kubeflow.JOB_NAME,),
            labelled(kubeflow.OPERATOR, kubeflow.operator_of(kind)),
            owner=kind,
        )
        for kind in (*kubeflow.KINDS, kubeflow.MPI_JOB)
    ),
    Workload("JobSet", (jobsets.NAME, jobsets.ATTEMPT), (), owner=jobsets.JOB_SET),
    Workload(
        "LeaderWorkerSet",
        (leader_worker_sets.NAME, *leader_worker_sets.ADAPTER.group_labels),
        (),
        owner=leader_worker_sets.KIND,
    ),
    Workload("RayCluster", (ray.CLUSTER,), (), ray.UNKNOWN, ray.RAY_CLUSTER),
    Workload(
        "RayJob",  # its submitter, which comes once the cluster runs
        (ray.SUBMITTER,),
        labelled(ray.ORIGIN, "RayJob"),
        Layout((Part(role="worker"),)),
        ray.RAY_JOB,
    ),
    Workload("SparkApplication", (spark.NAME, spark.RUN), (), spark.UNKNOWN, spark.APPLICATION),
    Workload("Spark", (spark.RUN,), (), spark.UNKNOWN),
)
_FIRST_LABELS = frozenset(each.job_labels[0] for each in _OURS)


def ours(labels: Mapping[str, str]) -> Workload | None:
    if _FIRST_LABELS.isdisjoint(labels):
        return None
    return next((each for each in _OURS if each.selects(labels)), None)


class Table:
    def __init__(self, policy: PolicySpec) -> None:
        self.source = policy.workloads, policy.not_reclaimable
        self._added = tuple(map(_added, policy.workloads))
        self._protected = [each.requirements for each in policy.not_reclaimable]

    def find(self, labels: Mapping[str, str]) -> tuple[Workload, str] | None:
        """With the name of the pod's job."""
        added = next((each for each in self._added if each.selects(labels)), None) if self._added else None
        found = added or ours(labels)
        return (found, f"{found.name} {'/'.join(labels[key] for key in found.job_labels)}") if found else None

    def protects(self, labels: Mapping[str, str]) -> bool:
        return bool(self._protected) and any(selectors.matches(each, labels) for each in self._protected)


def _added(kind: WorkloadKind) -> Workload:
    heads = kind.heads.requirements if kind.heads else None
    layout: Layout | Reader = Layout() if heads is None else led_by(heads)
    if kind.min_pods_from:
        layout = partial(counts.stated, kind.min_pods_from, heads)
    return Workload(kind.name, kind.job_labels, kind.selector.requirements if kind.selector else (), layout)
