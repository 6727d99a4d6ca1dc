"""Nodes, as the cache keeps them. Heartbeats change nothing here."""

import sys
from collections.abc import Mapping

import msgspec

from fleetshare.cluster.cache.consumers import shared
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Taint
from fleetshare.kube.kinds import Meta

CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
_CONTROL_PLANE_LABELS = frozenset({CONTROL_PLANE_LABEL, "node-role.kubernetes.io/master"})


class _Meta(Meta):
    labels: dict[str, str] | None = None


class _Taint(msgspec.Struct):
    key: str = ""
    value: str = ""
    effect: str = ""


class _Spec(msgspec.Struct):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Condition(msgspec.Struct):
    type: str = ""
    status: str | bool = ""


class _Status(msgspec.Struct):
    capacity: dict[str, str | int | float] | None = None
    allocatable: dict[str, str | int | float] | None = None
    conditions: tuple[_Condition, ...] | None = None


class NodeWire(msgspec.Struct):
    metadata: _Meta
    spec: _Spec | None = None
    status: _Status | None = None


class Node(msgspec.Struct, frozen=True, gc=False):
    labels: Mapping[str, str]
    allocatable: Amounts
    open: bool
    """Whether it takes new pods: it is neither cordoned nor reported as not ready."""
    taints: tuple[Taint, ...] = ()
    """Those that keep pods off."""
    is_shunned: bool = False
    """It has a taint that only asks pods to stay away, as one has that an autoscaler means to remove."""
    products: Mapping[str, tuple[tuple[str, int], ...]] | None = None
    """By resource: how much of each its ResourceSlices list, the most plentiful first."""

    def is_selected(self, selector: Mapping[str, str]) -> bool:
        """A control-plane node is selected only by a selector that names its role."""
        if _CONTROL_PLANE_LABELS & self.labels.keys() and not _CONTROL_PLANE_LABELS & selector.keys():
            return False
        return selector.items() <= self.labels.items()


def read(node: NodeWire) -> Node:
    status = node.status or _Status()
    ready = all(str(c.status) == "True" for c in status.conditions or () if c.type == "Ready")
    allocatable = resources.parse(status.allocatable or status.capacity or {})
    spec = node.spec or _Spec()
    taints = (
        Taint(each.key, each.value, each.effect) for each in spec.taints if each.effect != "PreferNoSchedule"
    )
    labels = {sys.intern(key): sys.intern(value) for key, value in (node.metadata.labels or {}).items()}
    is_shunned = any(each.effect == "PreferNoSchedule" for each in spec.taints)
    return Node(labels, shared(allocatable), ready and not spec.unschedulable, tuple(taints), is_shunned)
