"""Which model each node's devices are, and the value of each. No node costs a pass over the others."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.models import gke, products
from fleetshare.cluster.models.declared import Declared, other
from fleetshare.engine import resources
from fleetshare.engine.measure import WHOLE
from fleetshare.engine.resources import Amounts


class Facts(NamedTuple):
    """What a division needs to know."""

    worth: Amounts
    """Of one device, for every model that is known and every GPU that has none."""
    strays: tuple[tuple[str, str], ...] = ()
    """Declared models, each with a product of that name whose nodes its selector leaves out."""


class Kind:
    """The nodes whose devices of one resource are of one model."""

    def __init__(self) -> None:
        self.nodes: dict[str, None] = {}
        self.products: Counter[str] = Counter()
        self.of_gke: Counter[gke.Gpu] = Counter()
        """In place of a product, for those that have their model from GKE's labels."""
        self.marks: Counter[tuple[str, str]] = Counter()
        """Those of their labels that some model's selector has."""
        self.devices = self.worth = 0
        self.unlabelled = 0
        """How many of them have their product from their ResourceSlices alone."""


def has_model(key: str) -> str:
    """The label that we give a model's nodes, if some have no other to tell them by."""
    return f" {key}"


class Catalog:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        """As they were read."""
        self.declared: dict[str, list[Declared]] = {}
        """By resource."""
        self.kinds: dict[str, dict[str, Kind]] = {}
        """By resource and key. Nodes with no model are under OTHER, also while no node has one."""
        self.modelled: set[str] = set()
        """The resources that have models."""
        self.pairings: Counter[frozenset[str]] = Counter()
        """The models that nodes with several kinds of device have together."""
        self.keeps_other = False
        """Whether some object names OTHER of GKE's resource. After a change, `declare` again."""

    def declare(self, models: list[Declared]) -> None:
        self.declared, self.kinds, self.pairings = {}, {}, Counter()
        for model in models:
            self.declared.setdefault(model.resource, []).append(model)
        self.modelled = set(self.declared)
        for name, node in self.nodes.items():
            self._enter(name, node, 1)

    def put(self, name: str, node: Node | None) -> None:
        if (old := self.nodes.pop(name, None)) is not None:
            self._enter(name, old, -1)
        if node is not None:
            self.nodes[name] = node
            self._enter(name, node, 1)

    def key(self, resource: str, labels: Mapping[str, str]) -> str:
        """The first declared model that selects the node, else that of its product, else OTHER."""
        declared = self.declared.get(resource, ())
        for model in declared:
            if model.selector and model.selector.items() <= labels.items():
                return model.key
        of_gke = self._of_gke(resource, labels)
        product = of_gke.product if of_gke else labels.get(products.label(resource) or "", "")
        name = products.name(resource, product)
        is_taken = any(model.name == name and model.selector for model in declared)
        return resources.model_key(resource, name) if name and not is_taken else other(resource)

    def with_models(self, name: str) -> Node | None:
        """The node, with the key of each model among its allocatable."""
        node = self.nodes.get(name)
        if node is None or not (found := self.modelled & {r for r, n in node.allocatable.items() if n}):
            return node
        of_models = resources.total(
            *({self.key(each, labels): n} for each in found for labels, n in self._by_product(node, each))
        )
        marks = {has_model(key): "" for key in of_models if self.is_unlabelled(key)}
        labels = {**node.labels, **marks} if marks else node.labels
        return msgspec.structs.replace(node, labels=labels, allocatable={**node.allocatable, **of_models})

    def key_of(self, name: str, resource: str, product: str = "") -> str:
        """Of a device on this node. With no product, of its most plentiful."""
        if (node := self.nodes.get(name)) is None:
            return other(resource)
        if not node.products:
            return self.key(resource, node.labels)
        found, label = (
            [labels for labels, _ in self._by_product(node, resource)],
            products.label(resource) or "",
        )
        return self.key(resource, next((x for x in found if x.get(label) == product), found[0]))

    def is_unlabelled(self, key: str) -> bool:
        kind = self.kinds.get(resources.plain(key), {}).get(key)
        return kind is not None and kind.unlabelled > 0

    def _by_product(self, node: Node, resource: str) -> list[tuple[Mapping[str, str], int]]:
        """Its devices, each kind with the labels of a node that has only those."""
        found, label = (node.products or {}).get(resource, ()), products.label(resource)
        if (
            label
            and found
            and (len(found) > 1 or (found[0][0] and not products.on_node(resource, node.labels)))
        ):
            return [({**node.labels, label: product}, amount) for product, amount in found]
        return [(node.labels, node.allocatable.get(resource, 0))]

    def facts(self) -> Facts:
        declared = [model for models in self.declared.values() for model in models]
        worth = {model.key: self._worth(model.resource, model.selector, {}, model) for model in declared}
        for resource, kinds in self.kinds.items():
            for key, kind in kinds.items():
                mean = kind.worth // kind.devices if kind.devices else worth.get(key, WHOLE)
                worth[key if resource in self.modelled else resource] = mean
        strays = (
            (resources.model_key(resource, products.name(resource, product)), product)
            for resource, kinds in self.kinds.items()
            for product in kinds.get(other(resource), Kind()).products
            if product
        )
        return Facts(worth, tuple(sorted(strays)))

    def _of_gke(self, resource: str, labels: Mapping[str, str]) -> gke.Gpu | None:
        """GKE's labels stand in for a missing product label."""
        has_product = labels.get(products.label(resource) or "")
        return None if has_product else gke.read(resource, self._read(labels))

    def _read(self, labels: Mapping[str, str]) -> Mapping[str, str]:
        """The labels that name and weigh a node's devices.

        Admins who sort nodes by selectors, or name OTHER, have their own names and values. For them GKE's
        labels count only on the chips that the policy lists without a selector.
        """
        declared = self.declared.get(gke.RESOURCE, ())
        selectors = [each.selector.items() for each in declared if each.selector]
        if not (selectors or self.keeps_other):
            return labels
        found = gke.read(gke.RESOURCE, labels)
        listed = {products.chip(each.name) for each in declared if not each.selector}
        is_listed = found is not None and products.chip(found.product) in listed
        is_selected = any(each <= labels.items() for each in selectors)
        return labels if is_listed and not is_selected else gke.without(labels)

    def _enter(self, name: str, node: Node, sign: int) -> None:
        keys = []
        has_gpus = any(amount and resources.is_gpu(resource) for resource, amount in node.allocatable.items())
        named = (each for each in node.allocatable if resources.is_gpu(each) or each in self.declared)
        for resource, labels, amount in ((r, *each) for r in named for each in self._by_product(node, r)):
            # While its device plugin restarts, a node has no device, and is still of its model.
            if (key := self.key(resource, labels)) == other(resource) and not amount:
                continue
            if not amount and has_gpus:  # they are offered under another name, as slices are
                continue
            keys.append(key)
            kinds = self.kinds.setdefault(resource, {})
            kind = kinds.setdefault(key, Kind())
            kind.devices += sign * amount
            kind.unlabelled += sign * (labels is not node.labels)
            kind.worth += sign * amount * self._worth(resource, labels, node.allocatable)
            of_gke = self._of_gke(resource, labels)
            if of_gke and key == resources.model_key(resource, products.name(resource, of_gke.product)):
                kind.of_gke[of_gke] += sign
            else:
                kind.products[labels.get(products.label(resource) or "", "")] += sign
            for model in self.declared.get(resource, ()):
                kind.marks.update(dict.fromkeys(model.selector.items() & labels.items(), sign))
            kind.products, kind.of_gke, kind.marks = +kind.products, +kind.of_gke, +kind.marks
            if sign > 0:
                kind.nodes[name] = None
            else:
                kind.nodes.pop(name, None)
            if not kind.nodes:
                del kinds[key]
            has_models = resource in self.declared or kinds.keys() - {other(resource)}
            (self.modelled.add if has_models else self.modelled.discard)(resource)
        if len(keys) > 1:
            self.pairings[frozenset(keys)] += sign
            self.pairings = +self.pairings

    def _worth(
        self, resource: str, labels: Mapping[str, str], offered: Amounts, model: Declared | None = None
    ) -> int:
        """A part of a GPU has the value of its own model, or else of the GPU's."""
        read = self._read(labels)
        product = products.on_node(resource, read)
        names = products.name(resource, product), products.chip(product)
        matching = (
            each
            for of in dict.fromkeys((resource, products.whole(resource)))
            for each in sorted(
                self.declared.get(of, ()),
                key=lambda each: 0 if each.selector else 1 + (each.name != names[0]),
            )
            if (each.selector.items() <= labels.items() if each.selector else each.name in names)
        )
        model = model or next(matching, None)
        return max(1, int((model.worth if model else WHOLE) * products.part(resource, read, offered)))
