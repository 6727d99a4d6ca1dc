"""Read an agent's report, and refuse one that no cluster could have made."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from fleetshare.api.fields import ResourceMap
from fleetshare.api.fleet import BudgetReport, Report, TenantReport
from fleetshare.cluster.quota import quota_keys
from fleetshare.engine import quantity, resources
from fleetshare.engine.fleet.values import Work
from fleetshare.engine.measure import WHOLE
from fleetshare.engine.resources import Amounts, nothing

_MOST_RESOURCES = 512
_MODEL = r"@[-\w.]{1,80}"
_MOST_WORTH = WHOLE * 1_000_000
# Far beyond 5,000 of the largest nodes.
_MOST_DEVICES, _MOST_GPUS, _MOST_CORES, _MOST_BYTES = 10**12, 10**7, 10**8, 2**63
_MOST_BORROWED = 100  # times the pool. That is only the fleet's part, and its nodes may have just gone


class ReportError(ValueError):
    """Names the field."""


@dataclass(frozen=True, slots=True)
class Checked:
    confirmed: int = -1
    pool: Amounts = field(default_factory=dict)
    worth: Amounts = field(default_factory=dict)
    work: Mapping[str, Work] = field(default_factory=dict)
    tenants: Mapping[str, TenantReport] = field(default_factory=dict)
    budgets: Mapping[str, BudgetReport] = field(default_factory=dict)
    past: Mapping[str, int] = field(default_factory=dict)


def most(resource: str) -> int:
    """The most that a report may have of a resource, in any field."""
    if resources.is_device(resource):
        return quantity.MILLI * (_MOST_GPUS if resources.is_gpu(resource) else _MOST_DEVICES)
    return quantity.MILLI * (_MOST_CORES if resource == "cpu" else _MOST_BYTES)


def check(raw: Any, generation: int) -> Checked:
    try:
        report = msgspec.convert(raw, Report)
    except msgspec.ValidationError as error:
        raise ReportError(str(error)[:300]) from None
    if report.confirmed > generation:
        raise ReportError(f"confirmed is {report.confirmed}, a generation that the hub has yet to write")
    if len(report.pool) > _MOST_RESOURCES:
        raise ReportError(f"pool has more than {_MOST_RESOURCES} resources")
    for name in report.pool:
        if len(name) > 400 or not quota_keys.key_for(plain := resources.plain(name)):
            raise ReportError(f"pool has {name[:100]!r}, which is no resource")
        if plain != name and not re.fullmatch(_MODEL, name[len(plain) :]):
            raise ReportError(f"pool has {name[:100]!r}, which is no name of a model")
        if plain not in report.pool or (plain != name and not resources.is_device(plain)):
            raise ReportError(f"pool has {name}, which is a model of none of its devices")
    pool = _amounts("pool", report.pool, report.pool)
    _amounts("idle", report.idle, pool)
    _amounts("stranded", report.stranded, pool)
    worth = {name: n // quantity.MILLI for name, n in _parsed("worth", report.worth).items() if name in pool}
    if not all(0 < each <= _MOST_WORTH for each in worth.values()):
        raise ReportError("worth has a value that no SharePolicy can give")
    tenants = {each.namespace: each for each in report.tenants}
    if len(tenants) < len(report.tenants):
        raise ReportError("tenants has a namespace twice")
    works = {name: _work(each, pool) for name, each in tenants.items()}
    for name in filter(resources.is_gpu, pool):
        taken = sum(each.used.get(name, 0) + each.passing.get(name, 0) for each in works.values())
        if taken > _MOST_BORROWED * max(pool[name], quantity.MILLI * _MOST_BORROWED):
            raise ReportError(
                f"tenants use {taken // quantity.MILLI} of {name}, which is far beyond the pool"
            )
    budgets = {each.owner: each for each in report.budgets}
    return Checked(report.confirmed, pool, worth, works, tenants, budgets, report.past)


def _work(tenant: TenantReport, pool: Amounts) -> Work:
    def read(name: str, quantities: ResourceMap) -> Amounts:
        return _amounts(f"{name} of {tenant.namespace}", quantities, pool) if quantities else nothing()

    read("waiting", tenant.waiting)
    work = Work(
        read("used", tenant.used),
        read("wanted", tenant.wanted),
        read("usable", tenant.usable),
        read("step", tenant.step),
        tenant.since,
        read("passing", tenant.passing),
        read("firm", tenant.firm),
        read("firmWanted", tenant.firm_wanted),
    )
    if any(amount > work.wanted.get(name, 0) for name, amount in work.used.items()):
        raise ReportError(f"used of {tenant.namespace} is more than its wanted")
    if any(
        amount > work.wanted.get(name, 0) + work.passing.get(name, 0) for name, amount in work.firm.items()
    ):
        raise ReportError(f"firm of {tenant.namespace} is more than its wanted")
    return work


def _amounts(path: str, quantities: ResourceMap, pool: Mapping[str, object]) -> Amounts:
    amounts = _parsed(path, quantities)
    for name, amount in amounts.items():
        if name not in pool:
            raise ReportError(f"{path} has {name[:100]!r}, which is not in the pool")
        if amount > most(name):
            raise ReportError(f"{path} has {name} {quantities[name]}, which is more than any cluster has")
    return amounts


def _parsed(path: str, quantities: ResourceMap) -> Amounts:
    try:
        return resources.parse(quantities)
    except quantity.QuantityError as error:
        raise ReportError(f"{path}: {error}") from None
