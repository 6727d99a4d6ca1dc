"""The models that the policy names, and what is wrong with any of them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from fleetshare.api.fields import Quantity
from fleetshare.api.labels import LABEL_KEY, LABEL_VALUE
from fleetshare.api.sharing import AllocatorSpec, Model, PolicySpec
from fleetshare.cluster.models import products
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import quota_keys
from fleetshare.engine import quantity, resources
from fleetshare.engine.measure import WHOLE

OTHER = "other"
"""The model of the devices that have none, beside some that have one."""
_MOST_VALUE = 1_000_000 * quantity.MILLI


class Declared(NamedTuple):
    resource: str
    name: str
    selector: Mapping[str, str]
    """If it is empty, the model is found by its product label."""
    worth: int = WHOLE

    @property
    def key(self) -> str:
        return resources.model_key(self.resource, self.name)


def other(resource: str) -> str:
    return resources.model_key(resource, OTHER)


def names_other(spec: object, resource: str) -> bool:
    """Whether the spec of an allocator, a group, a hard limit or the policy has the key of OTHER."""
    maps: list[Mapping[str, object] | None] = []
    if isinstance(spec, AllocatorSpec):
        maps += [spec.request.resources, spec.request.unit] if spec.request else []
        maps += [spec.fleet.limit, spec.fleet.guarantee] if spec.fleet else []
        maps += [spec.users.limit, *(each.limit for each in spec.users.overrides)] if spec.users else []
    maps += [getattr(spec, field, {}) for field in ("limit", "guarantee", "hard", "capacity")]
    return any(key.endswith(other(resource)) for each in maps for key in each or ())


def read(policy: PolicySpec) -> tuple[list[Declared], list[Problem]]:
    """In the order in which they are matched. A model that `capacity` names counts as declared."""
    found: dict[str, Declared] = {}
    problems = []
    for index, model in enumerate(policy.models):
        if fault := _fault(model, list(found.values())):
            message = f"spec.models[{index}]{fault}. Until then that entry has no effect."
            problems.append(Problem("InvalidModel", message))
        else:
            worth = quantity.parse(model.value) * WHOLE // quantity.MILLI
            each = Declared(model.resource, model.name, model.node_selector, worth)
            found[each.key] = each
    for key in sorted(policy.capacity):
        resource, name = resources.plain(key), resources.model_name(key)
        if key not in found and name and name != OTHER and _is_found_by_label(resource, name):
            found[key] = Declared(resource, name, {})
    return list(found.values()), problems


def _is_found_by_label(resource: str, name: str) -> bool:
    return bool(products.label(resource)) and products.name(resource, name) == name


def _fault(model: Model, earlier: list[Declared]) -> str:
    resource, selector = model.resource, model.node_selector
    if not quota_keys.is_extended(resource):
        return f".resource is {resource[:100]!r}, which is no device; give one such as nvidia.com/gpu"
    if model.name == OTHER or not model.name or not re.fullmatch(LABEL_VALUE, model.name):
        return (
            f".name is {model.name[:70]!r}; give up to 63 letters, digits, '-', '_' and '.', but not {OTHER}"
        )
    if not is_price(model.price or 0):
        return ".price is out of range; give 0, or 0.000001 to 1000000000"
    if not 0 < quantity.parse(model.value) <= _MOST_VALUE:
        return ".value is out of range; give 0.001 to 1000000"
    for key, value in selector.items():
        if not (re.fullmatch(LABEL_KEY, key) and re.fullmatch(LABEL_VALUE, value)):
            return f".nodeSelector has {key[:100]!r}: {value[:70]!r}, which no node can have; correct it"
    if not selector and not _is_found_by_label(resource, model.name):
        cure = (
            f"call it {products.name(resource, model.name)}, or add one"
            if products.label(resource)
            else "add one"
        )
        return f" has no nodeSelector, and no product label gives the name {model.name}; {cure}"
    for each in (each for each in earlier if each.resource == resource):
        if each.name == model.name:
            return f".name is {model.name}, as is an earlier one's; give each model of a resource its own"
        if each.selector and each.selector.items() <= selector.items():
            return (
                f" has only nodes that the earlier {each.name} takes; put it first, or correct a nodeSelector"
            )
    return ""


def is_price(price: Quantity) -> bool:
    return (found := quantity.parse_in(price, 10**9)) == 0 or 10**3 <= found <= 10**18
