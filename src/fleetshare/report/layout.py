"""What all our tables share."""

import os
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetshare.cluster.config.hierarchy import Hierarchy
from fleetshare.engine import quantity, resources
from fleetshare.engine.words import rounded_bytes
from fleetshare.report.output import printable
from fleetshare.report.rows import ClusterRow, LimitRow, ReservationRow, Row

_FIGURES = {
    "WEIGHT",
    "WAITING",
    "USED",
    "SHARE",
    "ASSURED",
    "MOST",
    *("SPENT", "PLACE", "PODS", "GPUS", "AGE", "GPU-HOURS", "BORROWED", "COST"),
    "LIMIT",
    "BEFORE",
    "AFTER",
    "CHANGE",
    "RELEASED",
    "EVICTED",
}


def console() -> Console:
    """It takes all text as it is. A pipe gets whole lines."""
    made = Console(
        highlight=False,
        markup=False,
        emoji=False,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )
    if not made.is_terminal:
        made.width = 10_000
    return made


def show_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def table(*headers: str) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        made.add_column(header, justify="right" if header in _FIGURES else "left", overflow="fold")
    return made


def show(console: Console, made: Table) -> None:
    with console.capture() as captured:
        console.print(made)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_plain(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """For tens of thousands of rows, which are too many for `rich`."""
    columns = []
    for column in zip(headers, *rows, strict=True):
        sizes = [len(each) if each.isascii() else cell_len(each) for each in column]
        gaps = [" " * (widest - size) for widest in [max(sizes)] for size in sizes]
        columns.append(map(str.__add__, *((gaps, column) if column[0] in _FIGURES else (column, gaps))))
    print("\n".join("  ".join(each).rstrip() for each in zip(*columns, strict=True)), flush=True)


def show_problems(console: Console, rows: Iterable[Row | LimitRow | ClusterRow | ReservationRow]) -> None:
    for row in rows:
        if not row.ready:
            console.print(Text(f"\n{row.label}: {printable(row.reason)}: ", style="yellow"), end="")
            console.print(printable(row.message), soft_wrap=True)


def in_tree_order(groups: Sequence[Row], tenants: Sequence[Row]) -> Iterator[tuple[int, Row]]:
    """Yield each row with its depth, in the tree in force. A missing group's members are at the top."""
    parents = Hierarchy({row.name: row.group for row in groups}, ()).parents
    members: dict[str, list[Row]] = {}
    for row in (*groups, *tenants):
        members.setdefault(row.group if row.namespace else parents[row.name], []).append(row)
    for top in sorted(members.keys() - {group.name for group in groups}):
        stack = [(0, row) for row in reversed(members.pop(top))]
        while stack:
            depth, row = stack.pop()
            yield depth, row
            if not row.namespace:
                stack += [(depth + 1, member) for member in reversed(members.pop(row.name, []))]


def rounded(resource: str, value: str) -> str:
    amount = quantity.parse(value)
    if resources.is_bytes(resource):
        return rounded_bytes(amount)
    return f"{amount / quantity.MILLI:.3f}".rstrip("0").rstrip(".")
