"""From the specs of tenants and groups to their budgets."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fleetshare.api.definition import Definition
from fleetshare.api.fields import Fields
from fleetshare.api.sharing import ALLOCATOR, GROUP, BudgetSpec
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.engine import resources
from fleetshare.engine.usage import Budget


class Budgeted(NamedTuple):
    definition: Definition[Fields]
    subject: Custom[Any]
    budget: Budget


def read(owner: str, spec: BudgetSpec, tenants: Iterable[str]) -> Budget:
    hours = resources.only_gpus(resources.parse(spec.gpu_hours))
    return Budget(owner, hours, spec.period, spec.when_spent == "Stop", tuple(tenants))


def of(allocation: Allocation) -> Iterator[Budgeted]:
    for namespace, tenant in allocation.tenants.items():
        if spec := tenant.allocator.spec.budget:
            yield Budgeted(ALLOCATOR, tenant.allocator, read(f"Tenant {namespace}", spec, [namespace]))
    for name, each in allocation.groups.items():
        if spec := each.group.spec.budget:
            yield Budgeted(GROUP, each.group, read(f"QuotaGroup {name}", spec, each.namespaces))
