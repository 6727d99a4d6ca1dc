"""Running totals of what pods use and what the nodes supply. No change costs a pass over all pods."""

from collections.abc import Mapping
from dataclasses import dataclass

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.nodes import Node
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Key


@dataclass(frozen=True)
class Supply:
    available: Amounts
    """What the selected nodes offer to tenants. It has a key for all that any of them has."""
    nodes: int
    """How many nodes are selected."""
    installed: Amounts
    """The allocatable of those that are open."""


class Store:
    def __init__(self) -> None:
        self.used: dict[str, dict[str, int]] = {}
        """By namespace: the requests of its unfinished pods, bound or not, but for those behind our gate."""
        self.waiting: dict[str, dict[str, int]] = {}
        """Likewise, of those behind our gate."""
        self.nodes: dict[str, Node] = {}
        self._selector: Mapping[str, str] = {}
        self._tenants: set[str] = set()
        self.pods: dict[str, dict[str, Consumer]] = {}
        """By namespace and name."""
        self._held: dict[tuple[str, bool], dict[str, int]] = {}  # by node, and by whether tenants hold it
        self._offers: dict[str, Amounts] = {}  # by selected node
        self._installed: dict[str, Amounts] = {}  # by selected node that is open
        self._total_installed: dict[str, int] = {}
        self._stale: set[str] = set()
        self._total: dict[str, int] = {}
        self._offering: dict[str, int] = {}  # by resource: how many selected nodes have it

    def set_node(self, name: str, node: Node | None) -> bool:
        """Return whether the supply may have changed."""
        old = self.nodes.pop(name, None)
        if node is not None:
            self.nodes[name] = node
        self._stale.add(name)
        return self._supply_of(old) != self._supply_of(node)

    def set_pod(self, namespace: str, name: str, pod: Consumer | None) -> bool:
        """Return whether the supply may have changed."""
        pods, tenant = self.pods.setdefault(namespace, {}), namespace in self._tenants
        old, matters = pods.get(name), False
        is_alike = old is not None and pod is not None and old.requests is pod.requests
        if not (is_alike and old and pod and old.gated == pod.gated):
            used, waiting = self.used.setdefault(namespace, {}), self.waiting.pop(namespace, {})
            if old is not None:
                resources.add(waiting if old.gated else used, old.requests, -1)
            if pod is not None:
                resources.add(waiting if pod.gated else used, pod.requests)
            if waiting:
                self.waiting[namespace] = waiting
        if not (is_alike and old and pod and (old.node, old.uid) == (pod.node, pod.uid)):
            matters = old is not None and self._hold(old, tenant, -1)
            matters |= pod is not None and self._hold(pod, tenant, 1)
        if pod is not None:
            pods[name] = pod
        else:
            pods.pop(name, None)
            if not pods:
                del self.pods[namespace], self.used[namespace]
        return matters

    def pod(self, key: Key) -> Consumer | None:
        return own.get(key[1]) if (own := self.pods.get(key[0])) else None

    def find(self, namespace: str, name: str, uid: str) -> Consumer | None:
        found = self.pods.get(namespace, {}).get(name)
        return found if found and found.uid == uid else None

    def set_tenant(self, namespace: str, tenant: bool) -> None:
        if tenant != (namespace in self._tenants):
            self._tenants ^= {namespace}
            for pod in self.pods.get(namespace, {}).values():
                self._hold(pod, not tenant, -1)
                self._hold(pod, tenant, 1)

    def select(self, selector: Mapping[str, str]) -> None:
        if selector != self._selector:
            self._selector = selector
            self._stale.update(self.nodes)

    def supply(self) -> Supply:
        while self._stale:
            name = self._stale.pop()
            old, new = self._offers.pop(name, None), self._offer(name)
            for offer, sign in ((old, -1), (new, 1)):
                resources.add(self._total, offer or {}, sign)
                resources.add(self._offering, dict.fromkeys(offer or (), 1), sign)
            if new is not None:
                self._offers[name] = new
            resources.add(self._total_installed, self._installed.pop(name, {}), -1)
            if new is not None and self.nodes[name].open:
                self._installed[name] = self.nodes[name].allocatable
                resources.add(self._total_installed, self._installed[name])
        available = {name: self._total.get(name, 0) for name in self._offering}
        return Supply(available, len(self._offers), dict(self._total_installed))

    def _supply_of(self, node: Node | None) -> tuple[Amounts, bool] | None:
        return (node.allocatable, node.open) if node and node.is_selected(self._selector) else None

    def _hold(self, pod: Consumer, tenant: bool, sign: int) -> bool:
        if not pod.node or (pod.traits.priority < 0 and not tenant):  # the scheduler preempts a placeholder
            return False
        held = self._held.setdefault((pod.node, tenant), {})
        resources.add(held, pod.requests, max(sign, 0))
        matters = pod.node in self.nodes and (not tenant or self._is_short(pod.node))
        resources.add(held, pod.requests, min(sign, 0))
        if not held:
            del self._held[pod.node, tenant]
        if matters:
            self._stale.add(pod.node)
        return matters

    def _is_short(self, name: str) -> bool:
        """Whether tenants hold more on it than it would give new pods."""
        node, outsiders = self.nodes[name], self._held.get((name, False), {})
        for resource, amount in self._held[name, True].items():
            if amount + outsiders.get(resource, 0) > node.allocatable.get(resource, 0):
                return True
        return not node.open

    def _offer(self, name: str) -> Amounts | None:
        """What outsiders leave of an open node, and in any case what tenants hold on it.

        So pods on a node that is closed, or whose devices have failed, take nothing from the other nodes.
        """
        node = self.nodes.get(name)
        if node is None or not node.is_selected(self._selector):
            return None
        outsiders, tenants = self._held.get((name, False), {}), self._held.get((name, True), {})
        offer = {r: max(0, n - outsiders.get(r, 0)) * node.open for r, n in node.allocatable.items() if n}
        resources.raise_to(
            offer, {r: n for r, n in tenants.items() if resources.plain(r) in node.allocatable}
        )
        return offer
