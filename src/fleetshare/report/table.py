"""What `plan` and `status` print: one report, as JSON or as a table."""

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetshare.cluster.limits import terms
from fleetshare.engine import quantity, words
from fleetshare.kube.kinds import seconds
from fleetshare.report import fleet_table, layout, reservations
from fleetshare.report.output import printable, warn
from fleetshare.report.rows import LimitRow, Report, Row

_BAR_WIDTH = 16


def show(report: Report, *, as_json: bool) -> None:
    if as_json:
        layout.show_json(report)
    else:
        print_table(report)
    for warning in report.warnings:
        warn(warning)


def print_table(report: Report) -> None:
    console = layout.console()
    rows = list(layout.in_tree_order(report.groups, report.tenants))
    if report.fleet:
        fleet_table.show(console, report.fleet)
        _show_budgets(console, [*report.fleet.groups, *report.fleet.tenants])
        if not (report.tenants or report.limits):
            return
        console.print("\nIn this cluster:\n")
    if report.pool:
        amounts = ", ".join(f"{name} {layout.rounded(name, value)}" for name, value in report.pool.items())
        console.print(printable(f"Pool: {amounts}"), end="\n\n")
    if rows:
        layout.show(console, _tenants(report, rows, console.options.ascii_only))
    else:
        console.print("No QuotaAllocator found.")
    if report.limits:
        console.print()
        layout.show(console, _limits(report.limits, console.options.ascii_only))
    _show_budgets(console, [row for _, row in rows])
    layout.show_problems(console, [*(row for _, row in rows), *report.limits])
    reservations.show(console, report.reservations or ())


def _show_budgets(console: Console, rows: list[Row]) -> None:
    table = layout.table("BUDGET OF", "GPU-HOURS OF", "SPENT", "MOST", "OF MOST", "RUNS OUT", "RENEWED")
    for row, budget in ((each, each.budget) for each in rows if each.budget):
        times = [words.moment(seconds(at)) if at else "-" for at in (budget["runsOut"], budget["resets"])]
        for key, most in budget["gpuHours"].items():
            spent = str(budget["spent"].get(key, "0"))
            figures = (
                layout.rounded(key, spent),
                layout.rounded(key, most),
                _bar(spent, most, console.options.ascii_only),
            )
            table.add_row(row.label, printable(key), *figures, *times)
    if table.row_count:
        console.print()
        layout.show(console, table)


def _tenants(report: Report, rows: list[tuple[int, Row]], ascii_only: bool) -> Table:
    with_use = any(row.used is not msgspec.UNSET for _, row in rows)
    with_queue = any(row.waiting for _, row in rows)
    with_assured = any(row.assured is not msgspec.UNSET for _, row in rows)
    figures = [*["WAITING"] * with_queue, *["USED"] * with_use, "SHARE", *["ASSURED"] * with_assured]
    table = layout.table("TENANT", "WEIGHT", "RESOURCE", *figures, "OF SHARE" if with_use else "OF POOL")
    for depth, row in rows:
        units = f" ({row.units} unit{'s' * (row.units != 1)})" if row.units else ""
        head = [
            Text("  " * depth + row.label + units, style="" if row.ready else "yellow"),
            Text(str(row.weight)),
        ]
        if not row.share:
            table.add_row(*head, "-")
        for name, share in row.share.items():
            used = (row.used or {}).get(name, "0")
            part, whole = (used, share) if with_use else (share, report.pool.get(name, "0"))
            figures = [layout.rounded(name, (row.waiting or {}).get(name, "0"))] * with_queue
            figures += [layout.rounded(name, used)] * with_use + [layout.rounded(name, share)]
            assured = "" if row.assured is msgspec.UNSET else layout.rounded(name, row.assured.get(name, "0"))
            figures += [assured] * with_assured
            table.add_row(*head, printable(name), *figures, _bar(part, whole, ascii_only))
            head = [Text(), Text()]
    return table


def _limits(rows: list[LimitRow], ascii_only: bool) -> Table:
    with_use = any(row.used is not msgspec.UNSET for row in rows)
    table = layout.table("LIMIT", "KEY", *(("USED", "MOST", "OF MOST") if with_use else ("MOST",)))
    for row in rows:
        head = Text(row.label, style="" if row.ready else "yellow")
        bounds = [(key, "", most) for key, most in row.hard.items()]
        bounds += [(terms.key_for(name) or name, " (share)", most) for name, most in row.share.items()]
        if not bounds:
            table.add_row(head, "-")
        for key, note, most in bounds:
            resource, used = terms.meter(key).resources[0], (row.used or {}).get(key, "0")
            figures: list[str | Text] = [layout.rounded(resource, most)]
            if with_use:
                reserved = (row.reserved or {}).get(key)
                held = f" + {layout.rounded(resource, reserved)} reserved" if reserved else ""
                figures = [layout.rounded(resource, used) + held, *figures, _bar(used, most, ascii_only)]
            table.add_row(head, printable(key) + note, *figures)
            head = Text()
    return table


def _bar(part: str, whole: str, ascii_only: bool) -> Text:
    used, room = quantity.parse(part), quantity.parse(whole)
    if not room and not used:
        return Text()
    filled = _BAR_WIDTH if used >= room else min(_BAR_WIDTH - 1, -(-used * _BAR_WIDTH // room))
    full, empty = "#." if ascii_only else "█░"
    percent = f"{used * 100 / room:.0f}%" if room else "over"
    return Text.assemble(
        (full * filled, "red" if used > room else "green"),
        (empty * (_BAR_WIDTH - filled), "dim"),
        f" {percent:>4}",
    )
