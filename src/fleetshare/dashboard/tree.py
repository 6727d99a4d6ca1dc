"""A report's groups and tenants, as the page takes them."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from fleetshare.dashboard import tables
from fleetshare.dashboard.tables import Numbers
from fleetshare.engine import resources
from fleetshare.kube.kinds import seconds
from fleetshare.report import layout
from fleetshare.report.rows import FleetRow, Row

FIGURES = "share", "used", "borrowed", "waiting"


class Place(msgspec.Struct):
    """A fleet's tenant in one cluster."""

    tenant: str
    cluster: str
    share: Numbers
    used: Numbers
    waiting: Numbers
    state: str
    text: str


class Budget(msgspec.Struct, rename="camel"):
    hours: Numbers
    spent: Numbers
    runs_out: float
    resets: float


class Branch(msgspec.Struct, omit_defaults=True, kw_only=True):
    id: str
    parent: str
    name: str
    group: bool = False
    above: tuple[str, ...] = ()
    """Its groups, from the top."""
    weight: int
    share: Numbers
    used: Numbers
    borrowed: Numbers
    waiting: Numbers
    assured: Numbers | None = None
    budget: Budget | None = None
    problem: str = ""
    clusters: dict[str, Place] = {}
    text: str = ""


class Tree(msgspec.Struct):
    id: str
    pool: Numbers
    total: Branch
    rows: list[Branch]
    """Each comes after its parent."""

    def find(self, name: str, *, is_group: bool) -> Branch | None:
        """Of two allocators in a namespace, the one that has the share."""
        own = (each for each in self.rows if each.name == name and each.group == is_group)
        return max(own, key=lambda each: bool(each.share), default=None)

    def below(self, group: str) -> list[Branch]:
        return [each for each in self.rows if group in each.above]

    @property
    def resources(self) -> list[str]:
        """GPUs first, and of those the most plentiful."""
        sizes = {**self.total.used, **self.total.share, **self.pool}
        return sorted(
            sizes,
            key=lambda x: (
                not resources.is_gpu(x),
                -sizes.get(resources.plain(x), 0) * resources.is_gpu(x),
                x,
            ),
        )


def of(name: str, pool: Numbers, groups: Sequence[Row], tenants: Sequence[Row]) -> Tree:
    rows, path = list[Branch](), [Branch(id=name, parent="", name="All tenants", weight=0, **_no_figures())]
    for depth, row in layout.in_tree_order(groups, tenants):
        del path[depth + 1 :]
        rows.append(branch := _branch(row, name, path))
        path.append(branch)
        for field in FIGURES if row.namespace else ():
            add(getattr(path[0], field), getattr(branch, field))
    return Tree(name, pool, path[0], rows)


def numbers(quantities: Mapping[str, Any] | msgspec.UnsetType) -> Numbers:
    return tables.numbers(resources.parse(quantities or {}))


def add(total: Numbers, more: Numbers) -> None:
    for name, amount in more.items():
        total[name] = round(total.get(name, 0) + amount, 3)


def _no_figures() -> dict[str, Any]:
    return {field: {} for field in FIGURES}


def _branch(row: Row, tree: str, path: list[Branch]) -> Branch:
    name, above = row.namespace or row.name, tuple(each.name for each in path[1:])
    places = [_place(name, above, each) for each in row.clusters] if isinstance(row, FleetRow) else []
    figures: dict[str, Any] = {field: numbers(getattr(row, field)) for field in FIGURES}
    own = f"{'tenant' if row.namespace else 'group'}/{name}", row.reason * (not row.ready)
    return Branch(
        id=f"{tree}:{row.namespace or ''}/{row.name}",
        parent=path[-1].id,
        name=name,
        group=not row.namespace,
        above=above,
        weight=row.weight,
        **figures,
        assured=numbers(row.assured) or None,
        budget=_budget(row.budget) if row.budget else None,
        problem="" if row.ready else f"{row.reason}: {row.message}",
        clusters={each.cluster: each for each in places},
        text=tables.words((*own, of_groups(above), *(f"cluster/{each.cluster}" for each in places))),
    )


def of_groups(above: Sequence[str]) -> str:
    return " ".join(f"group/{each}" for each in above)


def _place(tenant: str, above: tuple[str, ...], standing: Mapping[str, Any]) -> Place:
    share, used, waiting = (numbers(standing.get(each, {})) for each in ("share", "used", "waiting"))
    cluster, state = standing["name"], standing.get("state", "")
    text = tables.words((f"tenant/{tenant}", f"cluster/{cluster}", of_groups(above), state))
    return Place(tenant, cluster, share, used, waiting, state, text)


def _budget(shown: Mapping[str, Any]) -> Budget:
    times = (seconds(shown.get(each)) for each in ("runsOut", "resets"))
    return Budget(numbers(shown["gpuHours"]), numbers(shown["spent"]), *times)
