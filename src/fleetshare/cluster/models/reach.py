"""Which models an unbound pod could land on, and how to keep it to one."""

from collections.abc import Iterator, Mapping

from fleetshare.cluster.models import gke, products
from fleetshare.cluster.models.catalog import Catalog, has_model
from fleetshare.cluster.models.declared import OTHER, Declared
from fleetshare.engine import resources, selectors
from fleetshare.engine.scheduler.model import NODE_NAME, ONE_NODE, Constraints, Node
from fleetshare.engine.selectors import Requirement

_MOST_REMEMBERED = 4096
_ON_GKE = gke.ACCELERATOR, "In", gke.RESOURCE
# Kubernetes and the autoscalers put these on for a while. A pod that waits outlasts them.
_PASSING_TAINTS = (
    *("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/"),
    *("ToBeDeletedByClusterAutoscaler", "startup-taint.cluster-autoscaler.kubernetes.io/"),
)


class Reach:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._witnesses: dict[tuple[Constraints, str], dict[str, str]] = {}
        """By constraints and resource, then by model: one node that it can use."""
        self._narrowings: dict[str, tuple[Requirement, ...]] = {}
        self._has_forgotten = False

    def forget(self) -> None:
        self._witnesses, self._narrowings, self._has_forgotten = {}, {}, False

    def node_changed(self, name: str) -> bool:
        """Where the models and their products are as before. Return whether any answer may have changed."""
        changed, kinds = self._has_forgotten, self._catalog.kinds
        for (constraints, resource), witnesses in self._witnesses.items():
            for key, kind in kinds.get(resource, {}).items():
                if witnesses.get(key) == name:
                    changed |= not self._find(constraints, resource, key, witnesses)
                elif key not in witnesses and name in kind.nodes and self.admits(constraints, name):
                    witnesses[key], changed = name, True
        return changed

    def on_nodes(self, constraints: Constraints, resource: str) -> Mapping[str, str]:
        """The models of the nodes that it can use."""
        if (witnesses := self._witnesses.get((constraints, resource))) is None:
            if len(self._witnesses) >= _MOST_REMEMBERED:
                self._witnesses, self._has_forgotten = {}, True
            witnesses = self._witnesses[constraints, resource] = {}
            for key in self._catalog.kinds.get(resource, ()):
                self._find(constraints, resource, key, witnesses)
        return witnesses

    def models(self, constraints: Constraints, resource: str) -> list[str]:
        """Those, and the declared ones whose nodes it might use once there are any."""
        found, present = list(self.on_nodes(constraints, resource)), self._catalog.kinds.get(resource, {})
        named = {each.key: each for each in self._catalog.declared.get(resource, ())}
        by_label = (
            Declared(resource, resources.model_name(key), {}) for key in sorted(present.keys() - named.keys())
        )
        known = [*named.values(), *(each for each in by_label if each.name != OTHER)]
        coming = [each for each in known if any(self._might_meet(term, each) for term in constraints.terms)]
        # A model that has nodes is judged by those, unless that leaves the pod with none at all.
        coming = [each for each in coming if each.key not in present] or ([] if found else coming)
        # Nothing is known that would keep a pod to one of several that have neither a node nor a selector.
        unknown = [model for model in coming if not model.selector and model.key not in present]
        return found + [model.key for model in coming if model not in unknown[1:]]

    def affinity(self, key: str) -> tuple[Requirement, ...]:
        if key not in self._narrowings:
            self._narrowings[key] = self._narrowing(key)
        return self._narrowings[key]

    def by_exclusion(self, own: Constraints, affinity: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        """In place of naming its product, rule out the others, if the pod could then land on no more models.

        Karpenter knows no product label before a node runs, so it replaces no node whose pods require one.
        """
        for resource, kinds in self._catalog.kinds.items():
            for named in [each for each in affinity if each[:2] == (products.label(resource), "In")]:
                others = {value for kind in kinds.values() for value in kind.products} - {"", *named.values}
                ruled_out = [Requirement(named.key, "NotIn", tuple(sorted(others)))] * bool(others)
                wider = (*(each for each in affinity if each != named), *ruled_out)
                before, after = (set(self.models(own.restricted(x), resource)) for x in (affinity, wider))
                affinity = wider if after == before else affinity
        return affinity

    def _narrowing(self, key: str) -> tuple[Requirement, ...]:
        if self._catalog.is_unlabelled(key):
            return (Requirement(has_model(key), "Exists"),)
        resource = resources.plain(key)
        selecting = [each for each in self._catalog.declared.get(resource, ()) if each.selector]
        own = next((each for each in selecting if each.key == key), None)
        kinds = self._catalog.kinds.get(resource, {})
        found = list(selectors.of(sorted(own.selector.items()), ()) if own else self._by_product(key))
        # A term cannot say "not both". So of each selector that comes first, one label is ruled out.
        marks = kinds[key].marks if key in kinds else ()
        mine = own.selector if own else {}
        for model in selecting[: selecting.index(own)] if own else selecting:
            if all(mine.get(each, value) == value for each, value in model.selector.items()):
                distinct = sorted(model.selector.items() - mine.items())
                each, value = min(distinct, key=lambda pair: pair in marks)
                found.append(Requirement(each, "NotIn", (value,)))
        return tuple(found)

    def _by_product(self, key: str) -> Iterator[Requirement]:
        """An empty product stands for the nodes that lack the label."""
        resource = resources.plain(key)
        if (label := products.label(resource)) is None:
            return
        kinds, selected = self._catalog.kinds.get(resource, {}), self._catalog.declared.get(resource, ())
        own = set(kinds[key].products) if key in kinds else set()
        apart = {key, *(each.key for each in selected if each.selector)}
        others = {value for each, kind in kinds.items() if each not in apart for value in kind.products}
        if key in kinds and kinds[key].of_gke:
            yield from gke.only(kinds[key].of_gke)
            yield from [Requirement(label, "NotIn", tuple(sorted(others - {""})))] * bool(others - {""})
            return
        if own and "" not in own:
            yield Requirement(label, "In", tuple(sorted(own)))
            return
        yield from gke.none_of(
            [gpu for each, kind in kinds.items() if each not in apart for gpu in kind.of_gke]
        )
        if own == {""} and any(not each.selector and each.key not in kinds for each in selected):
            yield Requirement(label, "DoesNotExist")
        else:
            # A new node may get its label only after a pod is kept to it, so that is not ruled out.
            yield from [Requirement(label, "Exists")] * ("" in others)
            yield from [Requirement(label, "NotIn", tuple(sorted(others - {""})))] * bool(others - {""})

    def _find(self, constraints: Constraints, resource: str, key: str, witnesses: dict[str, str]) -> bool:
        witnesses.pop(key, None)
        for name in self._catalog.kinds[resource][key].nodes:
            if self.admits(constraints, name):
                witnesses[key] = name
                return True
        return False

    def admits(self, constraints: Constraints, name: str) -> bool:
        node = self._catalog.nodes[name]
        taints = tuple(each for each in node.taints if not each.key.startswith(_PASSING_TAINTS))
        return constraints.admits(Node({}, {**node.labels, NODE_NAME: name}, taints))

    def _might_meet(self, term: tuple[Requirement, ...], model: Declared) -> bool:
        """A node to come has its model's labels and not those that mark other models. Others it may have."""
        rivals = [each for each in self._catalog.declared.get(model.resource, ()) if each is not model]
        kinds = self._catalog.kinds.get(model.resource, {})
        for key, kind in kinds.items():
            if kind.of_gke and not model.selector and all(each in term for each in gke.only(kind.of_gke)):
                return key == model.key
        for each in term:
            is_product = each.key == products.label(model.resource)
            if (each.key, each.operator, model.resource) == _ON_GKE and not model.selector:
                chips = (products.chip(gke.Gpu(value).product) for value in each.values)
                might = any(products.is_of(model.name, chip) for chip in chips)
            elif each.key in model.selector or (
                not is_product and any(each.key in r.selector for r in rivals)
            ):
                might = selectors.matches([each], model.selector)
            elif is_product and each.operator == "In":
                values = {v for v in each.values if not any(r.selector == {each.key: v} for r in rivals)}
                names = {products.name(model.resource, value) for value in values}
                unseen = values.difference(*(kind.products for kind in kinds.values()))
                is_new = any(products.name(model.resource, v) not in (r.name for r in rivals) for v in unseen)
                might = model.name in names or (bool(model.selector) and is_new)
            elif is_product and each.operator == "DoesNotExist":
                might = bool(model.selector)
            else:
                might = each.operator != "In" or each.key not in ONE_NODE
            if not might:
                return False
        return True
