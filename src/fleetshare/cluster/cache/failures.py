"""Find the nodes on which pods with devices keep failing. Packing would feed them job after job."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.kube.kinds import seconds

STRIKES, WELL_SECONDS = 3, 600
_MOST_KEPT = 16


class Failure(NamedTuple):
    """The pods of one job that started together fail as one."""

    started: float
    namespace: str
    job: str
    rejection: str
    """The kubelet's reason, if it did not let the pod run."""


@dataclass(slots=True)
class _History:
    well_at: float = 0
    """When the last pod that ran well had started."""
    failures: list[Failure] = field(default_factory=list)
    """Of the pods that started after that one."""

    def ran_well(self, started: float) -> None:
        self.well_at = max(self.well_at, started)
        self.failures = [each for each in self.failures if each.started > self.well_at]


class Failures:
    """It goes by when pods started, so it may be told of them in any order, and more than once."""

    def __init__(self) -> None:
        self._by_node: dict[str, _History] = {}
        self._struck: set[str] = set()

    def ended(self, pod: PodWire) -> bool:
        """Return whether the suspect nodes may have changed."""
        meta, node, status = pod.metadata, pod.spec.node_name, pod.status
        has_devices = any("/" in name for each in pod.spec.containers for name in each.resources.limits or ())
        was_ended = meta.deletion_timestamp or any(
            each.type == "DisruptionTarget" for each in status.conditions
        )
        if not (node and has_devices):
            return False
        bound_at = next(
            (each.last_transition_time for each in status.conditions if each.type == "PodScheduled"), None
        )
        started = seconds(bound_at or status.start_time or meta.creation_timestamp)
        ran = max((each.finished_at for each in status.container_statuses), default=0) - started
        history = self._by_node.setdefault(node, _History())
        if status.phase == "Succeeded" or ran >= WELL_SECONDS:
            history.ran_well(started)
        elif not was_ended and status.reason != "DeadlineExceeded" and started > history.well_at:
            job = meta.owner_references[0].uid if meta.owner_references and not status.reason else meta.uid
            history.failures = sorted(
                {*history.failures, Failure(started, meta.namespace, job, status.reason[:63])}
            )[-_MOST_KEPT:]
        if len(history.failures) >= STRIKES:
            self._struck.add(node)
        return node in self._struck

    def forget(self, node: str, left: Collection[str]) -> None:
        """A pod may end after its node is gone. Such nodes are forgotten too, once they are most of all."""
        others = self._by_node if len(self._by_node) > 2 * len(left) else ()
        for name in [node, *(each for each in others if each not in left)]:
            self._by_node.pop(name, None)
            self._struck.discard(name)

    def suspects(self, now: float, running: Callable[[str], Iterable[float]]) -> dict[str, list[Failure]]:
        """`running` gives the times at which a node's pods with devices started."""
        for node in self._struck:
            self._by_node[node].ran_well(
                max((at for at in running(node) if at + WELL_SECONDS <= now), default=0)
            )
        self._struck = {node for node in self._struck if len(self._by_node[node].failures) >= STRIKES}
        return {node: self._by_node[node].failures for node in self._struck}


def describe(failures: list[Failure]) -> str:
    rejected = ", ".join(sorted({each.rejection for each in failures} - {""}))
    return f"The last {len(failures)} pods with devices on it have failed" + f" ({rejected})" * bool(rejected)


def blames_the_node(failures: list[Failure]) -> bool:
    """One job that fails again and again is moved on, but may well be at fault itself."""
    return len({each.job for each in failures}) > 1
