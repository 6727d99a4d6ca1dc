"""The nodes of the pool, and who holds what on each."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fleetshare.cluster.cache import nodes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.models.naming import HOSTNAME
from fleetshare.cluster.queueing.listings import job_of
from fleetshare.dashboard import tables
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Key


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    domain: tuple[str, ...]
    """Its value at each level of the topology."""
    is_open: bool
    capacity: Amounts
    held: Mapping[str, Amounts]
    """By namespace."""
    left: Amounts
    pods: Mapping[Key, Consumer]
    text: str
    order: tuple[str, ...]


@dataclass
class Supply:
    """All nodes together."""

    free: dict[str, int] = field(default_factory=dict)
    closed: dict[str, int] = field(default_factory=dict)
    """What is left on nodes that take no pods."""
    of_tenants: dict[str, int] = field(default_factory=dict)
    held: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """By namespace."""


class Nodes(Listener):
    def __init__(self, state: State) -> None:
        self.by_name: dict[str, Node] = {}
        self.levels: tuple[str, ...] = ()
        self._state, self._changed = state, set[str]()
        self._selector: Mapping[str, str] = {}
        self._pods: dict[str, dict[Key, Consumer]] = {}

    def node_changed(self, name: str, node: nodes.Node | None) -> None:
        self._changed.add(name)

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if old and old.node:
            self._changed.add(old.node)
            del self._pods[old.node][key]
            if not self._pods[old.node]:
                del self._pods[old.node]
        if new and new.node:
            self._changed.add(new.node)
            self._pods.setdefault(new.node, {})[key] = new

    def renew(self) -> Iterator[None]:
        policy, known = self._state.policy_spec, self._state.store.nodes
        changed, self._changed = self._changed, set()
        levels = tuple(each for each in policy.topology if each != HOSTNAME)
        if (levels, policy.node_selector) != (self.levels, self._selector):
            self.levels, self._selector, changed = levels, policy.node_selector, {*changed, *known}
        for name in changed:
            if (node := known.get(name)) and node.is_selected(self._selector):
                self.by_name[name] = self._made(name, node)
            else:
                self.by_name.pop(name, None)
            yield

    def _made(self, name: str, node: nodes.Node) -> Node:
        pods, held = dict(self._pods.get(name, {})), dict[str, dict[str, int]]()
        for (namespace, _), pod in pods.items():
            resources.add(held.setdefault(namespace, {}), pod.requests)
        taken = resources.total(*held.values())
        left = {key: n - taken.get(key, 0) for key, n in node.allocatable.items() if n > taken.get(key, 0)}
        domain = tuple(node.labels.get(each, "") for each in self.levels)
        holders = (f"tenant/{each}" for each in held)
        of_pods = (
            f"pod/{key[1]} job/{job_of(self._state, *key)[1]} user/{pod.traits.user}"
            for key, pod in pods.items()
        )
        models = map(resources.model_name, resources.only_models(node.allocatable))
        text = tables.words(
            (f"node/{name}", *domain, *models, "closed" * (not node.open), *holders, *of_pods)
        )
        order = (*map(tables.common, domain), tables.common(name))
        return Node(name, domain, node.open, node.allocatable, held, left, pods, text, order)


def add_up(found: Iterable[Node], tenants: Container[str], total: Supply) -> Iterator[None]:
    for node in found:
        resources.add(total.free if node.is_open else total.closed, node.left)
        for namespace, amounts in node.held.items():
            resources.add(total.held[namespace], amounts)
        yield
    total.of_tenants = resources.total(*(own for name, own in total.held.items() if name in tenants))
