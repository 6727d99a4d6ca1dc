"""What a pod is charged, worked out as Kubernetes does it."""

import sys
from collections.abc import Callable
from functools import lru_cache

import msgspec

from fleetshare.engine import quantity, resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Meta

_Quantities = dict[str, str | int | float]


class _Wire(msgspec.Struct, rename="camel", gc=False):
    pass


class _Resources(_Wire):
    requests: _Quantities | None = None
    limits: _Quantities | None = None


class _Container(_Wire):
    name: str = ""
    resources: _Resources | None = None
    restart_policy: str | None = None


class _Spec(_Wire):
    node_name: str = ""
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    overhead: _Quantities | None = None
    resources: _Resources | None = None


class _ContainerStatus(_Wire):
    name: str = ""
    resources: _Resources | None = None
    allocated_resources: _Quantities | None = None


class _Condition(_Wire):
    type: str = ""
    reason: str = ""


class _Status(_Wire):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class PodWire(_Wire):
    metadata: Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Pod(msgspec.Struct, frozen=True, gc=False):
    node: str
    """Empty until it is bound."""
    requests: Amounts
    """Includes `pods`. Pods of one size share one map."""


def read(pod: PodWire) -> Pod | None:
    """A finished pod holds nothing."""
    if pod.status.phase in ("Succeeded", "Failed"):
        return None
    return Pod(sys.intern(pod.spec.node_name), _shared(tuple(_requests(pod).items())))


@lru_cache(maxsize=4096)
def _shared(items: tuple[tuple[str, int], ...]) -> Amounts:
    return dict(items)


def _requests(pod: PodWire) -> dict[str, int]:
    status, spec = pod.status, pod.spec
    reported = {s.name: s for s in status.container_statuses + status.init_container_statuses if s.resources}
    infeasible = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions)

    def of(container: _Container, resizable: bool) -> dict[str, int]:
        # The API server copies a missing request from the limit. Pods in files have not been through it.
        own = container.resources or _Resources()
        wanted = resources.parse({**(own.limits or {}), **(own.requests or {})})
        if resizable and (actual := reported.get(container.name)) and actual.resources:
            # While a resize is under way, the larger size counts.
            wanted = {} if infeasible else wanted
            resources.raise_to(wanted, resources.parse(actual.resources.requests or {}))
            resources.raise_to(wanted, resources.parse(actual.allocated_resources or {}))
        return wanted

    total = _aggregate(spec, of)
    if spec.resources:
        total |= resources.parse(spec.resources.requests or {})
    resources.add(total, resources.parse(spec.overhead or {}))
    return {name: amount for name, amount in total.items() if amount} | {"pods": quantity.MILLI}


def _aggregate(spec: _Spec, of: Callable[[_Container, bool], dict[str, int]]) -> dict[str, int]:
    """The most that runs at one time: an init container and the sidecars before it, or all the rest."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            resources.add(running, of(container, True))
        else:
            starting = of(container, False)
            resources.add(starting, running)
            resources.raise_to(peak, starting)
    for container in spec.containers:
        resources.add(running, of(container, True))
    resources.raise_to(running, peak)
    return running
