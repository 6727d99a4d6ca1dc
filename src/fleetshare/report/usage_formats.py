"""Print `fleetshare report`: as a table, JSON, CSV or FOCUS.

A cost is hours times the price, with no rounding. So rows add up exactly, however they are grouped.
"""

import csv
import io
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from math import ceil
from typing import TextIO

import msgspec

from fleetshare.cluster.ledger import parts
from fleetshare.cluster.ledger.parts import MILLIONTHS, Part, What
from fleetshare.engine import resources
from fleetshare.engine.usage import period_of
from fleetshare.engine.words import moment
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kinds import Json, timestamp
from fleetshare.report import layout, words
from fleetshare.report.output import as_cell, printable, say, warn
from fleetshare.report.usage import Found

_BAR_WIDTH = 16
_EXACT = Context(prec=200)
_Getter = Callable[[Found, str, Part, What], str]
COLUMNS: dict[str, _Getter] = {
    "tenant": lambda _, __, ___, what: what.tenant,
    "user": lambda _, __, ___, what: what.user,
    "model": lambda _, __, ___, what: resources.model_name(what.key) or what.key,
    "group": lambda found, _, __, what: found.group_of(what),
    "cluster": lambda _, cluster, __, ___: cluster,
    "day": lambda _, __, part, ___: part.period,
}


@dataclass(slots=True)
class _Sum:
    hours: Decimal = Decimal(0)
    borrowed: Decimal = Decimal(0)
    cost: Decimal | None = None
    currency: str = ""


def show(found: Found, by: Sequence[str], output: str) -> None:
    with localcontext(_EXACT):
        if output == "focus":
            _write_focus(found)
        else:
            sums = _add_up(found, by)
            (_table if output == "table" else _json if output == "json" else _csv)(found, by, sums)
    for each in found.warnings:
        warn(each)


def _add_up(found: Found, by: Sequence[str]) -> dict[tuple[str, ...], _Sum]:
    """Costs in two currencies are two rows."""
    getters, has_days = [COLUMNS[each] for each in by], "day" in by
    times: dict[tuple[str, str, What], list[int]] = defaultdict(lambda: [0, 0])
    samples: dict[str, Part] = {}
    for cluster, part, what, time, borrowed in found.rows():
        samples[day := part.period * has_days] = part
        own = times[cluster, day, what]
        own[0], own[1] = own[0] + time, own[1] + borrowed
    sums, unpriced = dict[tuple[str, ...], _Sum](), set[str]()
    for (cluster, day, what), (time, borrowed) in times.items():
        key = *(each(found, cluster, samples[day], what) for each in getters), what.currency
        whole, hours = sums.setdefault(key, _Sum(currency=what.currency)), Decimal(time) / MILLIONTHS
        whole.hours, whole.borrowed = whole.hours + hours, whole.borrowed + Decimal(borrowed) / MILLIONTHS
        if what.price:
            whole.cost = (whole.cost or 0) + hours * Decimal(what.price)
        else:
            unpriced.add(what.key)
    if unpriced and any(each.cost is not None for each in sums.values()):
        found.warnings.append(f"the costs leave out time that had no price: {words.some(sorted(unpriced))}")
    return dict(sorted(sums.items()))


def _json(found: Found, by: Sequence[str], sums: dict[tuple[str, ...], _Sum]) -> None:
    rows = [
        dict(zip(by, key, strict=False))
        | {"gpuHours": _number(x.hours), "borrowedGpuHours": _number(x.borrowed)}
        | {"cost": None if x.cost is None else _number(x.cost), "currency": x.currency}
        for key, x in sums.items()
    ]
    days = {"from": parts.day_of(found.span.start), "to": parts.day_of(found.span.end - 1)}
    until = timestamp(found.counted_until) if found.counted_until else None
    layout.show_json(
        {"rows": rows, **days, "countedUntil": until, "behind": found.behind, "warnings": found.warnings}
    )


def as_csv(found: Found, by: Sequence[str]) -> str:
    with localcontext(_EXACT):
        _csv(found, by, _add_up(found, by), text := io.StringIO())
    return text.getvalue()


def _csv(_: Found, by: Sequence[str], sums: dict[tuple[str, ...], _Sum], to: TextIO | None = None) -> None:
    figures = (
        (_text(x.hours), _text(x.borrowed), "" if x.cost is None else _text(x.cost)) for x in sums.values()
    )
    names = ([x if name == "day" else as_cell(x) for name, x in zip(by, key, strict=False)] for key in sums)
    rows = ([*a, *b, x.currency] for a, b, x in zip(names, figures, sums.values(), strict=True))
    csv.writer(to or sys.stdout).writerows([[*by, "gpuHours", "borrowedGpuHours", "cost", "currency"], *rows])


def _table(found: Found, by: Sequence[str], sums: dict[tuple[str, ...], _Sum]) -> None:
    days = f"{parts.day_of(found.span.start)} to {parts.day_of(found.span.end - 1)}"
    if not sums:
        say(f"No GPU time is recorded from {days}.")
        return
    say(
        f"From {days}"
        + f", counted until {moment(found.counted_until)}" * (found.counted_until < found.span.end)
    )
    totals: dict[str, _Sum] = {}
    for each in sums.values():
        whole = totals.setdefault(each.currency, _Sum(currency=each.currency))
        whole.hours, whole.borrowed = whole.hours + each.hours, whole.borrowed + each.borrowed
        whole.cost = whole.cost if each.cost is None else (whole.cost or 0) + each.cost
    most, has_costs = (
        max(x.hours for x in sums.values()) or 1,
        any(x.cost is not None for x in totals.values()),
    )
    full, empty = "#." if layout.console().options.ascii_only else "█░"

    def figures(each: _Sum) -> list[str]:
        cost = "-" if each.cost is None else f"{each.cost:,.2f} {each.currency}"
        return [f"{each.hours:,.2f}", f"{each.borrowed:,.2f}", *[cost] * has_costs]

    def named(column: str, text: str) -> str:
        return (printable(text) or "-") + " (behind)" * (column == "cluster" and text in found.behind)

    rows = [
        [
            *map(named, by, key),
            *figures(x),
            (full * ceil(x.hours * _BAR_WIDTH / most)).ljust(_BAR_WIDTH, empty),
        ]
        for key, x in sums.items()
    ]
    rows += [["total", *[""] * (len(by) - 1), *figures(each), ""] for each in totals.values()]
    layout.show_plain([*map(str.upper, by), "GPU-HOURS", "BORROWED", *["COST"] * has_costs, ""], rows)


def _write_focus(found: Found) -> None:
    """FOCUS 1.2: a row for each day, or month if its days are gone, and each tenant, user and model."""
    rows = [each for each in found.rows() if each[2].price]
    if unpriced := sorted({what.key for _, _, what, _, _ in found.rows() if not what.price}):
        text = (
            f"FOCUS needs a cost in each row, so it leaves out time that had no price: {words.some(unpriced)}"
        )
        if not rows:
            raise KubeError(f"{text}. SharePolicy.spec.models gives prices from then on; -o csv needs none")
        found.warnings.append(text)
    header = _charge(found, "", Part("", 0, 0), What("", "", "", "", "0", ""), 0, 0)
    csv.writer(sys.stdout).writerows([header.keys(), *(_charge(found, *each).values() for each in rows)])


def _charge(found: Found, cluster: str, part: Part, what: What, time: int, borrowed: int) -> Json:
    month, day = period_of("Month", part.start), period_of("Day", part.start)
    start, end = map(timestamp, month if part.is_month else day)
    hours, account = Decimal(time) / MILLIONTHS, cluster or "cluster"
    cost, model = _text(hours * Decimal(what.price)), resources.model_name(what.key)
    return {
        **dict.fromkeys(("BilledCost", "EffectiveCost", "ListCost", "ContractedCost"), cost),
        "BillingCurrency": what.currency,
        **dict.fromkeys(("BillingAccountId", "BillingAccountName"), as_cell(account)),
        "BillingPeriodStart": timestamp(month[0]),
        "BillingPeriodEnd": timestamp(month[1]),
        "ChargePeriodStart": start,
        "ChargePeriodEnd": end,
        "ChargeCategory": "Usage",
        "ChargeClass": "",
        "ChargeDescription": f"Time on GPUs of model {model}",
        **dict.fromkeys(("PricingQuantity", "ConsumedQuantity"), _text(hours)),
        **dict.fromkeys(("PricingUnit", "ConsumedUnit"), "GPU-Hours"),
        **dict.fromkeys(("ListUnitPrice", "ContractedUnitPrice"), what.price),
        **dict.fromkeys(("ProviderName", "PublisherName", "InvoiceIssuerName", "ServiceName"), "Fleetshare"),
        "ServiceCategory": "Compute",
        **dict.fromkeys(("SubAccountId", "SubAccountName"), as_cell(what.tenant)),
        "x_User": as_cell(what.user),
        "x_Group": as_cell(found.group_of(what)),
        "x_Model": as_cell(model),
        "x_BorrowedQuantity": _text(Decimal(borrowed) / MILLIONTHS),
    }


def _text(value: Decimal) -> str:
    return f"{value.normalize():f}"


def _number(value: Decimal) -> msgspec.Raw:
    return msgspec.Raw(_text(value).encode())
