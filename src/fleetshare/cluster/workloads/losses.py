"""What the loss of a pod does to its job."""

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads import batch, kubeflow, ray, spark
from fleetshare.cluster.workloads.adapters import Owner
from fleetshare.cluster.workloads.owners import Owners

_SERVICES = {
    ("v1", "ReplicationController"),
    *(("apps", kind) for kind in ("ReplicaSet", "StatefulSet")),
    *(("apps.kruise.io", kind) for kind in ("CloneSet", "StatefulSet")),
}
_RECREATORS = {
    *_SERVICES,
    ("batch", "Job"),
    *(("kubeflow.org", each.kind) for each in kubeflow.KINDS),
    ("ray.io", ray.RAY_CLUSTER.kind),
}
"""By API group and kind."""


def is_recreated(pod: Consumer, top: Owner | None) -> bool:
    """Whether its owner is known to make another."""
    if (owner := pod.traits.owner) is None or not owner.controls:
        return False
    if top and (top.outcome or top.is_deleted or top.is_suspended != top.is_ours):
        return False
    if pod.traits.expected or (owner.api_version.partition("/")[0], owner.kind) in _RECREATORS:
        return True
    role = pod.labels.get(spark.ROLE)
    return role == "executor" or (role == "driver" and top is not None and top.may_be_suspended)


def is_of_a_service(pod: Consumer, top: Owner | None) -> bool:
    """Whether its owner is made to run until it is deleted."""
    if (owner := pod.traits.owner) is None or not owner.controls:
        return False
    if owner.kind == ray.RAY_CLUSTER.kind:
        return top is None or top.kind == ray.RAY_CLUSTER
    return (owner.api_version.partition("/")[0], owner.kind) in _SERVICES


def failure(owners: Owners, namespace: str, pod: Consumer, lost: int) -> str:
    """Why its job could fail if anyone but us evicts so many of its owner's pods. Empty if it would not."""
    if (job := owners.batch_job(namespace, pod)) and isinstance(job.plan, batch.Job):
        return job.plan.failure(job.name, lost)
    if (top := owners.top_of(namespace, pod)) is None:
        return ""
    layout = owners.layout(top, pod)
    if top.kind in (ray.RAY_JOB, spark.APPLICATION) and layout.part_of(pod.labels).role == "head":
        return f"{top.kind.kind} {top.name} ends with this pod, unless it has retries"
    return "" if layout.warning else layout.fragile
