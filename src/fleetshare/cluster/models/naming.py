"""Keep a pod to nodes that only our own labels tell apart: by their names."""

from collections.abc import Mapping

from fleetshare.cluster.cache.nodes import Node
from fleetshare.engine import selectors
from fleetshare.engine.scheduler.model import NODE_NAME
from fleetshare.engine.selectors import Requirement

HOSTNAME = "kubernetes.io/hostname"
_MOST_NAMED = 64


def is_ours(requirement: Requirement) -> bool:
    """No real label has a space."""
    return requirement.key.startswith(" ")


def by_name(nodes: Mapping[str, Node], ours: tuple[Requirement, ...], chosen: str) -> Requirement:
    """A pod that is steered to a node needs only that and a few more."""
    names = [x for x, node in nodes.items() if selectors.matches(ours, {**node.labels, NODE_NAME: x})]
    names.sort()
    if chosen in names:
        first = names.index(chosen) // _MOST_NAMED * _MOST_NAMED
        names = names[first : first + _MOST_NAMED]
    return Requirement(HOSTNAME, "In", tuple(nodes[x].labels.get(HOSTNAME, x) for x in names) or ("none",))
