"""The pods that wait, gathered by job and reason."""

from collections.abc import Iterable

import msgspec

from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot
from fleetshare.engine import resources
from fleetshare.engine.scheduler.model import Pod, Reason
from fleetshare.report import words
from fleetshare.report.reasons import Published

_HAS_ROOM = Reason("HasRoom", "It has room, and is released next.")
_UNTOLD = Reason("Unknown", "The controller has not said why.")


class Waiter(msgspec.Struct):
    tenant: str
    job: str
    pods: int
    since: float
    asks: str
    """Of its oldest pod, like the next two."""
    reason: str
    message: str


def by_engine(cluster: ClusterSnapshot) -> list[Waiter]:
    """The tenant whose turn it is comes first."""
    view = cluster.simulation.view
    turns = {name: turn for turn, name in enumerate(view.turns())}
    found = _gathered((pod, view.why(pod) or _HAS_ROOM) for pod in _gated(cluster))
    return sorted(found, key=lambda each: turns.get(each.tenant, len(turns)))


def as_published(cluster: ClusterSnapshot, published: Published) -> list[Waiter]:
    """For a user who may not see enough to ask the engine."""
    return _gathered((pod, published.why(pod) or _UNTOLD) for pod in _gated(cluster))


def _gated(cluster: ClusterSnapshot) -> Iterable[Pod]:
    return (each for each in cluster.snapshot.pods if each.gated and each.gone_by is None)


def _gathered(pods: Iterable[tuple[Pod, Reason]]) -> list[Waiter]:
    found: dict[tuple[str, str, str], Waiter] = {}
    for pod, reason in pods:
        if (key := (pod.namespace, pod.job or f"pod {pod.name}", reason.code)) not in found:
            found[key] = Waiter(
                *key[:2], 0, pod.created, resources.listed(words.requests(pod.requests)), *reason
            )
        found[key].pods += 1
    return list(found.values())
