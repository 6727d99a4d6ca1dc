"""Give pods and nodes the keys of their models, and say which of them must be given those anew."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from fleetshare.api.sharing import PolicySpec
from fleetshare.cluster.cache.consumers import Consumer, shared
from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.devices.charging import Devices
from fleetshare.cluster.devices.claimed import Claimed
from fleetshare.cluster.devices.claims import DeviceClass
from fleetshare.cluster.devices.slices import Slice
from fleetshare.cluster.models import declared, gke, naming, products
from fleetshare.cluster.models.catalog import Catalog
from fleetshare.cluster.models.reach import Reach
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Admission, Constraints, Flavor, Items
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Key

_MOST_OPTIONS = 256
_MOST_REMEMBERED = 4096
_Pod = TypeVar("_Pod", Consumer, Consumer | None)
_UNCLAIMED = Claimed()


class _Wish(NamedTuple):
    constraints: Constraints
    preferred: tuple[tuple[int, Constraints], ...]
    names: tuple[str, ...]
    ruled_out: frozenset[str]
    allowed: frozenset[str]
    """Empty for any."""


class _Choices(NamedTuple):
    only: tuple[str, ...] = ()
    """The models of those devices that have no choice."""
    flavors: tuple[Flavor, ...] = ()
    affinity: tuple[Requirement, ...] = ()
    is_guess: bool = False


class Stale(NamedTuple):
    nodes: list[str]
    pods: list[Key]


class Models:
    def __init__(self) -> None:
        self.catalog = Catalog()
        self._reach = Reach(self.catalog)
        self.devices = Devices(self._reach.admits)
        self._nodes: dict[str, Node] = {}
        """Without the devices of their ResourceSlices."""
        self._declared: list[declared.Declared] = []
        self._naming_other = 0
        """How many objects name the model `other` of GKE's resource."""
        self._options: dict[_Wish, _Choices] = {}
        self._pods: dict[str, dict[Key, None]] = {}
        """Those that have a device, by node."""

    def set_policy(self, policy: PolicySpec) -> Stale:
        named = {each.name: each.resource for each in reversed(policy.device_classes)}
        restocked = self.devices.inventory.name_classes(dict(reversed(named.items())))
        if (models := declared.read(policy)[0]) == self._declared and restocked is None:
            return Stale([], [])
        self._declared = models
        self.catalog.declare(models)
        return self._restock_all(restocked or ())

    def set_class(self, name: str, found: DeviceClass | None) -> Stale:
        return self._restock_all(self.devices.inventory.put_class(name, found))

    def set_slice(self, name: str, old: Slice | None, new: Slice | None) -> Stale:
        inventory = self.devices.inventory
        before, was_in_use = {*inventory.looks, *inventory.others}, inventory.is_in_use
        nodes = inventory.put_slice(name, old, new)
        if was_in_use != inventory.is_in_use:
            return self._restock_all(nodes)
        found = [self.set_node(each, self._nodes.get(each)) for each in nodes]
        if before != {*inventory.looks, *inventory.others}:
            self._forget()
            found.append(Stale([], self._on([""])))
        return Stale([x for each in found for x in each.nodes], [x for each in found for x in each.pods])

    def set_spec(self, old: object, new: object) -> Stale:
        """Of any of our objects. None stands for one that is not there."""
        was, is_now = (declared.names_other(each, gke.RESOURCE) for each in (old, new))
        self._naming_other += is_now - was
        if self.catalog.keeps_other == bool(self._naming_other):
            return Stale([], [])
        self.catalog.keeps_other = bool(self._naming_other)
        self.catalog.declare(self._declared)
        return self._everything()

    def set_node(self, name: str, node: Node | None) -> Stale:
        self._nodes.pop(name, None)
        self._nodes |= {name: node} if node else {}
        catalog, inventory, before = self.catalog, self.devices.inventory, self._outline()
        kinds, stocks, old = self._kinds(), set(inventory.stocks), catalog.nodes.get(name)
        catalog.put(name, node := inventory.enter(name, node))
        if self._kinds() != kinds:
            stale = self._everything()
            return Stale(list({name: None, **dict.fromkeys(stale.nodes)}), stale.pods)
        has_any = any(each and catalog.modelled & each.allocatable.keys() for each in (old, node))
        is_restocked = stocks != inventory.stocks.keys() or self.devices.demands.node_changed(name)
        if is_restocked or (has_any and (before != self._outline() or self._reach.node_changed(name))):
            self._forget()
            return Stale([name], self._on([name, ""]))
        return Stale([name], self._on([name]) if catalog.modelled or stocks else [])

    def track(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if old is not None and key in (pods := self._pods.get(old.node, {})):
            del pods[key]
            if not pods:
                del self._pods[old.node]
        if new is not None and (new.claimed or "/" in "".join(new.requests)):
            self._pods.setdefault(new.node, {})[key] = None

    def charged(self, pod: _Pod) -> _Pod:
        """A bound pod has the model of its node. An unbound one has each that it could land on.

        But behind our gate it has a model only if it has no choice.
        """
        if pod is None:
            return pod
        pod = self.devices.charged(pod)
        if not (pod.flavors or pod.affinity or self._may_have_models(pod.requests)):
            return pod
        names = tuple(
            name for name, amount in pod.requests.items() if amount and name in self.catalog.modelled
        )
        if not (names or pod.flavors or pod.affinity or resources.only_models(pod.requests)):
            return pod
        keys, flavors, affinity, is_guess = _Choices() if pod.node else self._choices(pod, names)
        if pod.node in self.catalog.nodes:
            keys = tuple(self.catalog.key_of(pod.node, name) for name in names)
        elif not pod.gated:
            keys += tuple(key for each in flavors for key in each.models)
        moved = self._on_other_models(pod, names) if pod.claimed and keys else ()
        requests, limits = (_with(tuple(each.items()), keys, moved) for each in (pod.requests, pod.limits))
        return replace(
            pod, requests=requests, limits=limits, flavors=flavors, affinity=affinity, is_guess=is_guess
        )

    def affinity(self, pod: Consumer, decided: Admission) -> tuple[Requirement, ...]:
        """What to write of that which it is admitted with. A node that has yet to come has no name."""
        ours, found = tuple(filter(naming.is_ours, decided.affinity)), pod.claimed or _UNCLAIMED
        real = tuple(each for each in decided.affinity if each not in ours)
        if decided.brings_a_node:
            return real
        real = real and self._reach.by_exclusion(pod.constraints, real)
        if not ((ours and pod.flavors) or found.must_narrow):
            return real
        nodes = {name: each for name in self.catalog.nodes if (each := self.catalog.with_models(name))}
        return *real, naming.by_name(nodes, (*ours, *found.among), decided.node)

    def with_devices(self, node: str) -> Iterable[Key]:
        return self._pods.get(node, ())

    def _may_have_models(self, requests: Amounts) -> bool:
        return not self.catalog.modelled.isdisjoint(requests) or resources.is_model("".join(requests))

    def _on_other_models(self, pod: Consumer, names: tuple[str, ...]) -> Items:
        """On a node with several, what it holds moves from the most plentiful to its own."""
        found: dict[str, int] = {}
        for resource, own, amount in (pod.claimed or _UNCLAIMED).products:
            if resource in names:
                resources.add(found, {self.catalog.key_of(pod.node, resource): -amount})
                resources.add(found, {self.catalog.key_of(pod.node, resource, own): amount})
        return tuple(found.items())

    def _choices(self, pod: Consumer, names: tuple[str, ...]) -> _Choices:
        found = pod.claimed or _UNCLAIMED
        allowed = found.allowance.models if found.allowance else frozenset()
        wish = _Wish(pod.constraints, pod.traits.wishes.preferred, names, found.ruled_out, allowed)
        if wish not in self._options:
            if len(self._options) >= _MOST_REMEMBERED:
                self._options = {}
            self._options[wish] = self._work_out(wish)
        return self._options[wish]

    def _work_out(self, wish: _Wish) -> _Choices:
        def affinity(keys: Iterable[str]) -> tuple[Requirement, ...]:
            return tuple(dict.fromkeys(part for key in keys for part in self._reach.affinity(key)))

        each = [self._best_first(wish, name) for name in wish.names]
        only, several = tuple(keys[0] for keys in each if len(keys) == 1), [k for k in each if len(k) > 1]
        mixes = list(islice(product(*several), _MOST_OPTIONS)) if several else []
        mixes = [keys for keys in mixes if self._may_go_together({*only, *keys})] or mixes
        flavors = tuple(Flavor(keys, affinity(keys)) for keys in mixes)
        unsaid = (part for part in affinity(only) if not all(part in term for term in wish.constraints.terms))
        is_guess = any(
            part.key == products.label(name) and part.operator == "In"
            for name in wish.names
            if not self._reach.on_nodes(wish.constraints, name)
            for flavor in flavors
            for part in flavor.affinity
        )
        return _Choices(only, flavors, tuple(unsaid), is_guess)

    def _may_go_together(self, keys: set[str]) -> bool:
        present = {key for key in keys if key in self.catalog.kinds.get(resources.plain(key), ())}
        return len(present) < 2 or any(present <= each for each in self.catalog.pairings)

    def _best_first(self, wish: _Wish, resource: str) -> list[str]:
        """Those that it is known to fit, then those that it prefers, then the cheapest."""
        keys = self._reach.models(wish.constraints, resource)
        keys = [
            each for each in keys if each in (wish.allowed or keys) and each not in wish.ruled_out
        ] or keys
        known, worth = self._reach.on_nodes(wish.constraints, resource), self.catalog.facts().worth
        liked = [
            (weight, self._reach.models(constraints, resource)) for weight, constraints in wish.preferred
        ]
        return sorted(
            keys,
            key=lambda key: (
                key not in known,
                -sum(n for n, among in liked if key in among),
                worth[key],
                key,
            ),
        )

    def _kinds(self) -> object:
        """All nodes and pods depend on this."""
        keys = (key for each in self.catalog.kinds.values() for key, kind in each.items() if kind.unlabelled)
        return set(self.catalog.modelled), set(keys), set(self.devices.inventory.claims_only)

    def _restock_all(self, nodes: Iterable[str]) -> Stale:
        for name in nodes:
            self.catalog.put(name, self.devices.inventory.enter(name, self._nodes.get(name)))
        return self._everything()

    def _outline(self) -> object:
        kinds = self.catalog.kinds.values()
        labels = {
            key: {*kind.products, *kind.of_gke, *kind.marks} for each in kinds for key, kind in each.items()
        }
        worth = self.catalog.facts().worth
        return labels, set(self.catalog.pairings), sorted(worth, key=lambda key: (worth[key], key))

    def _forget(self) -> None:
        self._options = {}
        self._reach.forget()
        self.devices.demands.forget()

    def _everything(self) -> Stale:
        self._forget()
        return Stale(list(self.catalog.nodes), self._on(self._pods))

    def _on(self, nodes: Iterable[str]) -> list[Key]:
        return [key for node in nodes for key in self._pods.get(node, ())]


@lru_cache(maxsize=_MOST_REMEMBERED)
def _with(amounts: Items, keys: tuple[str, ...], moved: Items) -> Amounts:
    resources.add(found := resources.on_models(resources.without_models(dict(amounts)), keys), dict(moved))
    return shared(found)
