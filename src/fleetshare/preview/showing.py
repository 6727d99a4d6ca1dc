"""What `plan --live` prints."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from rich.console import Console
from rich.text import Text

from fleetshare.engine import quantity
from fleetshare.preview.outcome import PodFate, Preview, SliceMove
from fleetshare.report import layout, reservations, words
from fleetshare.report.output import printable, say, warn

_MOST_PODS = 50


def show(preview: Preview, *, as_json: bool) -> None:
    if as_json:
        layout.show_json(preview)
    else:
        _print(layout.console(), preview)
    for warning in preview.warnings:
        warn(warning)


def _print(console: Console, preview: Preview) -> None:
    if changes := list(_changes(preview.pool_before, preview.pool)):
        say("The pool: " + ", ".join(f"{name} from {old} to {new}" for name, old, new, _ in changes))
        print()
    rows, same = list(layout.in_tree_order(preview.groups, preview.tenants)), 0
    table = layout.table("TENANT", "RESOURCE", "USED", "BEFORE", "AFTER", "CHANGE")
    for depth, row in rows:
        label = "  " * depth + row.label
        changes = [] if row.before is msgspec.UNSET else list(_changes(row.before, row.share))
        same += bool(row.namespace and not changes)
        for name, old, new, change in changes:
            used = layout.rounded(name, row.used.get(name, "0")) if row.used else ""
            table.add_row(label, printable(name), used, old, new, change)
            label = ""
    if table.rows:
        layout.show(console, table)
    if same or not table.rows:
        say(
            f"{words.count(same, 'other tenant')} would keep the same share."
            if table.rows
            else "No share would change."
        )
    if preview.slices:
        _print_slices(console, preview.slices)
    else:
        _print_pods(console, "released", preview.released)
        _print_pods(console, "evicted", preview.evicted)
    layout.show_problems(console, [*(row for _, row in rows), *preview.limits])
    reservations.show(console, preview.reservations or ())


def _changes(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[tuple[str, str, str, Text]]:
    for name in sorted({*before, *after}):
        old, new = before.get(name, "0"), after.get(name, "0")
        if gain := quantity.parse(new) - quantity.parse(old):
            shown = f"{'+' if gain > 0 else '-'}{layout.rounded(name, quantity.render(abs(gain)))}"
            change = Text(shown, style="green" if gain > 0 else "red")
            yield name, layout.rounded(name, old), layout.rounded(name, new), change


def _print_pods(console: Console, fate: str, pods: Sequence[PodFate]) -> None:
    print()
    say(f"{words.count(len(pods), 'pod')} would be {fate}:" if pods else f"No pod would be {fate}.")
    table = layout.table("POD", "WHEN", "WHY" if any(each.message or each.anyway for each in pods) else "")
    for each in pods[:_MOST_PODS]:
        when = f"after {words.duration(each.after)}" if each.after >= 1 else "at once"
        why = " ".join(filter(None, ["Its node is drained." * (each.reason == "Drained"), each.message]))
        why = f"{'Also without the change. ' * each.anyway}{why}"
        table.add_row(printable(f"{each.namespace}/{each.name}"), when, printable(why))
    if pods:
        layout.show(console, table)
    if len(pods) > _MOST_PODS:
        say(f"and {len(pods) - _MOST_PODS} more, which -o json lists")


def _print_slices(console: Console, moves: Sequence[SliceMove]) -> None:
    table = layout.table("CLUSTER", "TENANT", "RESOURCE", "BEFORE", "AFTER", "CHANGE", "RELEASED", "EVICTED")
    for each in moves:
        head = [printable(each.cluster), printable(each.namespace)]
        for name, old, new, change in _changes(each.before, each.slice):
            flows = (
                layout.rounded(name, of[name]) if name in of else "" for of in (each.released, each.evicted)
            )
            table.add_row(*head, printable(name), old, new, change, *flows)
            head = ["", ""]
    print()
    layout.show(console, table)
    print()
    say(
        "A hub sees amounts, and no pods. Each cluster chooses those, by its own reclaimAfter and minRuntime."
    )
