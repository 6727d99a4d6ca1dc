"""PodDisruptionBudgets. The Eviction API has the last word; we read them to choose victims that may go."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache.pod_wire import LabelSelector
from fleetshare.engine import selectors
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Meta, Wire


class _Spec(Wire):
    selector: LabelSelector | None = None


class _Status(Wire):
    disruptions_allowed: int = 0
    expected_pods: int = 0
    desired_healthy: int = 0


class BudgetWire(Wire):
    metadata: Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Budget(NamedTuple):
    name: str
    """With its namespace."""
    selector: tuple[Requirement, ...]
    allowed: int
    expected: int
    most: int
    """How many it would let go if all its pods were well."""


def read(budget: BudgetWire) -> Budget | None:
    """One without a selector covers no pod. One with an empty selector covers all."""
    meta, selector = budget.metadata, budget.spec.selector
    if selector is None:
        return None
    name, status = f"{meta.namespace}/{meta.name}", budget.status
    most = max(status.disruptions_allowed, status.expected_pods - status.desired_healthy)
    return Budget(name, selector.requirements, status.disruptions_allowed, status.expected_pods, most)


def covering(budgets: Iterable[Budget], labels: Mapping[str, str]) -> list[tuple[str, int]]:
    """Each with how many pods it lets go. Kubernetes evicts no pod that has more than one."""
    found = _selecting(budgets, labels)
    return [(each.name, each.allowed if len(found) == 1 else 0) for each in found]


def protection(budgets: Iterable[Budget], labels: Mapping[str, str], gang: int) -> str:
    """Why a pod, with the others of a gang of this size, could never be evicted. Empty if it could."""
    found = _selecting(budgets, labels)
    if len(found) > 1:
        return f"both PodDisruptionBudget {found[0].name} and {found[1].name} cover it; keep one"
    if found and found[0].most < gang:
        whom = "it" if gang == 1 else f"its gang of {gang}"
        return f"PodDisruptionBudget {found[0].name} would never let {whom} go"
    return ""


def _selecting(budgets: Iterable[Budget], labels: Mapping[str, str]) -> list[Budget]:
    return [each for each in budgets if selectors.matches(each.selector, labels)]
