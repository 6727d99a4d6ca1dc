"""PodDisruptionBudgets. The Eviction API has the last word; we read them to choose victims that may go."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from fleetshare.engine import selectors
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Meta


class _Wire(msgspec.Struct, rename="camel", gc=False):
    pass


class _Expression(_Wire):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class _Selector(_Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[_Expression, ...] = ()


class _Spec(_Wire):
    selector: _Selector | None = None


class _Status(_Wire):
    disruptions_allowed: int = 0


class BudgetWire(_Wire):
    metadata: Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Budget(NamedTuple):
    name: str
    """With its namespace."""
    selector: tuple[Requirement, ...]
    allowed: int


def read(budget: BudgetWire) -> Budget | None:
    """One without a selector covers no pod. One with an empty selector covers all."""
    meta, selector = budget.metadata, budget.spec.selector
    if selector is None:
        return None
    terms = [Requirement(key, "In", (value,)) for key, value in (selector.match_labels or {}).items()]
    terms += [Requirement(each.key, each.operator, each.values) for each in selector.match_expressions]
    return Budget(f"{meta.namespace}/{meta.name}", tuple(terms), budget.status.disruptions_allowed)


def covering(budgets: Iterable[Budget], labels: Mapping[str, str]) -> list[tuple[str, int]]:
    """Each with how many pods it lets go. Kubernetes evicts no pod that has more than one."""
    found = [each for each in budgets if selectors.matches(each.selector, labels)]
    return [(each.name, each.allowed if len(found) == 1 else 0) for each in found]
