"""KubeRay v1.7. It submits a RayJob only once all workers run, so those are a gang."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads.adapters import Adapter, Facts, Family, Manifest, ended, is_own
from fleetshare.cluster.workloads.layouts import Layout, Part, labelled, led_by
from fleetshare.cluster.workloads.templates import Template
from fleetshare.kube.kinds import Kind, Wire

RAY_CLUSTER, RAY_JOB = Kind("ray.io/v1", "RayCluster", "rayclusters"), Kind("ray.io/v1", "RayJob", "rayjobs")
CLUSTER, SUBMITTER, ORIGIN = "ray.io/cluster", "ray.io/originated-from-cr-name", "ray.io/originated-from-crd"
_TYPE, _GROUP = "ray.io/node-type", "ray.io/group"
_REPLICA, _REPLICA_INDEX = "ray.io/worker-group-replica-name", "ray.io/worker-group-replica-index"
_HEAD = labelled(_TYPE, "head")
UNKNOWN = led_by(_HEAD)

_OUTCOMES = {"Complete": "completed", "Failed": "failed", "ValidationFailed": "failed"}
_MOST_INDEXES = 10_000


class _GroupSpec(Wire):
    group_name: str = "headgroup"
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False
    template: Template = msgspec.field(default_factory=Template)


class _ClusterSpec(Wire):
    head_group_spec: _GroupSpec = msgspec.field(default_factory=_GroupSpec)
    worker_group_specs: tuple[_GroupSpec, ...] = ()
    enable_in_tree_autoscaling: bool = False


class _JobSpec(Wire):
    ray_cluster_spec: _ClusterSpec | None = None
    cluster_selector: dict[str, str] = {}
    shutdown_after_job_finishes: bool = False
    submission_mode: str = ""
    active_deadline_seconds: int | None = None
    pre_running_deadline_seconds: int | None = None
    managed_by: str | None = None


class _JobStatus(Wire):
    job_deployment_status: str = ""
    reason: str = ""
    message: str = ""


class _Group(NamedTuple):
    name: str
    hosts: int
    replicas: int
    fewest: int
    """The replicas that its autoscaler would leave it."""
    template: Consumer | None

    @property
    def by_replica(self) -> Part:
        selector = *labelled(_GROUP, self.name), *labelled(_REPLICA)
        return Part(selector, self.hosts, "worker", gang_label=_REPLICA)


class _Cluster(NamedTuple):
    head: Consumer | None
    groups: tuple[_Group, ...]
    is_elastic: bool

    def layout(self, _: Family) -> Layout:
        return Layout((*(each.by_replica for each in self.groups if each.hosts > 1), *UNKNOWN.parts))


class _Job(NamedTuple):
    cluster: _Cluster | None

    def layout(self, family: Family) -> Layout:
        """Its end would be that of its head. So one that cannot be suspended keeps a head without devices."""
        owner, submitter = family.owner, Part(labelled(ORIGIN, RAY_JOB.kind), role="worker", gang="submitter")
        name, live = f"{RAY_JOB.kind} {owner.name}", (each.plan for each in family.children(owner))
        if (cluster := next((each for each in live if isinstance(each, _Cluster)), self.cluster)) is None:
            return Layout((submitter,), name=name)
        has_devices = cluster.head is not None and any("/" in each for each in cluster.head.requests)
        is_apart = not (owner.can_be_suspended or has_devices)
        size = max(1, sum(each.fewest * each.hosts for each in cluster.groups) + (not is_apart))
        head = Part(_HEAD, 1 if is_apart else size, "head", "head" * is_apart, 1, cluster.head)
        workers = _workers(cluster, Part(size=size, role="worker" if is_apart else ""))
        return Layout((head, *workers, submitter), not (is_apart or cluster.is_elastic), name=name)


def _workers(cluster: _Cluster, gang: Part) -> Iterator[Part]:
    for each in cluster.groups:
        part = gang._replace(selector=labelled(_GROUP, each.name), template=each.template)
        if each.hosts > 1 and cluster.is_elastic:  # its further replicas come and go whole
            indexes = labelled(_REPLICA_INDEX, "", *map(str, range(min(each.fewest, _MOST_INDEXES))))
            yield part._replace(selector=(*part.selector, *indexes), pods=each.fewest * each.hosts)
            yield each.by_replica
            yield part._replace(template=None)
        else:
            yield part._replace(pods=each.replicas * each.hosts)


def _cluster(manifest: Manifest, spec: _ClusterSpec) -> _Cluster:
    meta, is_elastic = manifest.metadata, spec.enable_in_tree_autoscaling

    def pod(group: _GroupSpec, kind: str) -> Consumer | None:
        labels = {CLUSTER: meta.name, _TYPE: kind, _GROUP: group.group_name, _REPLICA_INDEX: "0"}
        return group.template.pod(meta.namespace, labels)

    def group(each: _GroupSpec) -> _Group:
        replicas = min(max(each.replicas, each.min_replicas), each.max_replicas) * (not each.suspend)
        fewest = min(replicas, each.min_replicas) if is_elastic else replicas
        return _Group(each.group_name, max(1, each.num_of_hosts), replicas, fewest, pod(each, "worker"))

    return _Cluster(pod(spec.head_group_spec, "head"), tuple(map(group, spec.worker_group_specs)), is_elastic)


def _job(manifest: Manifest) -> Facts:
    """KubeRay fails a suspended one that keeps or borrows its cluster. An interactive one may go on."""
    spec, status = manifest.parsed(_JobSpec), manifest.reported(_JobStatus)
    cluster = None if spec.cluster_selector else spec.ray_cluster_spec
    how = _OUTCOMES.get(status.job_deployment_status)
    is_able = cluster and spec.shutdown_after_job_finishes and spec.submission_mode != "InteractiveMode"
    return Facts(
        _Job(_cluster(manifest, cluster) if cluster else None),
        ended(how, status.reason, status.message) if how else "",
        bool(spec.active_deadline_seconds or spec.pre_running_deadline_seconds),
        bool(is_able) and is_own(spec.managed_by, "ray.io/kuberay-operator"),
        deadline=spec.active_deadline_seconds,
    )


ADAPTERS = (
    Adapter(
        RAY_CLUSTER,
        lambda manifest: Facts(_cluster(manifest, manifest.parsed(_ClusterSpec))),
        made_by=(RAY_JOB.kind,),
    ),
    Adapter(RAY_JOB, _job, ("suspend",)),
)
