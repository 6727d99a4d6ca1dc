"""Foresee a pod from its template. What a webhook or a LimitRange adds shows only once the pod exists."""

from collections.abc import Mapping

import msgspec

from fleetshare.cluster import BUMP, GATE, MARKS, USER
from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import MIRROR, PodWire, Toleration
from fleetshare.kube.kinds import Json, Wire

_NOT_FROM_TEMPLATES = (*MARKS, MIRROR, USER, BUMP)


class _Meta(Wire):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Template(Wire):
    metadata: _Meta = msgspec.field(default_factory=_Meta)
    spec: Json = {}

    def pod(self, namespace: str, labels: Mapping[str, str]) -> Consumer | None:
        """With the labels that its operator adds."""
        own = self.metadata
        notes = {
            name: text for name, text in (own.annotations or {}).items() if name not in _NOT_FROM_TEMPLATES
        }
        meta = {"namespace": namespace, "labels": {**(own.labels or {}), **labels}, "annotations": notes}
        gated = {"schedulingGates": [{"name": GATE}], "nodeName": ""}
        wire = msgspec.convert({"metadata": meta, "spec": self.spec | gated}, PodWire)
        spec = wire.spec
        spec.volumes = tuple(each for each in spec.volumes if not each.ephemeral)  # its claim comes with it
        # As the admission plugin ExtendedResourceToleration does, which the clouds have on.
        limits = (name for each in spec.containers for name in each.resources.limits or () if "/" in name)
        spec.tolerations += tuple(Toleration(name, "Exists", effect="NoSchedule") for name in limits)
        return pods.read(wire)
