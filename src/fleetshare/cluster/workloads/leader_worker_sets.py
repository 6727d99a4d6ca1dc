"""LeaderWorkerSet v0.10. Each group is a job, which is made again without limit."""

from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads.adapters import Adapter, Facts, Family, Manifest
from fleetshare.cluster.workloads.counts import no_count
from fleetshare.cluster.workloads.layouts import Layout, Part, labelled
from fleetshare.cluster.workloads.templates import Template
from fleetshare.kube.kinds import Kind, Wire

KIND = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")
NAME, _GROUP, _REVISION, _INDEX, _SIZE, _EXCLUSIVE = (
    f"leaderworkerset.sigs.k8s.io/{each}"
    for each in (
        "name",
        "group-index",
        "template-revision-hash",
        "worker-index",
        "size",
        "exclusive-topology",
    )
)


class _Templates(Wire):
    worker_template: Template = msgspec.field(default_factory=Template)


class _Spec(Wire):
    startup_policy: str = ""
    leader_worker_template: _Templates = msgspec.field(default_factory=_Templates)


class _Set(NamedTuple):
    late_worker: Consumer | None
    """If the workers are created only once their leader is ready, or bound."""

    def layout(self, family: Family) -> Layout:
        """The pods say how many they are, since each revision may have another size."""
        if not (size := family.sample.traits.group_size if family.sample else 0):
            return no_count(f"annotation {_SIZE}")
        workers = Part((), size, pods=size - 1, template=self.late_worker, is_late=bool(self.late_worker))
        return Layout((Part(labelled(_INDEX, "0"), size, pods=1), workers), True)


def _read(manifest: Manifest) -> Facts:
    spec, meta = manifest.parsed(_Spec), manifest.metadata
    is_staged = spec.startup_policy == "LeaderReady" or _EXCLUSIVE in (meta.annotations or ())
    worker = spec.leader_worker_template.worker_template
    return Facts(_Set(worker.pod(meta.namespace, {NAME: meta.name}) if is_staged else None))


ADAPTER = Adapter(KIND, _read, group_labels=(_GROUP, _REVISION))
