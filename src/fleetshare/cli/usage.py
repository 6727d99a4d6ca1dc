"""`fleetshare report`."""

import gc
import time
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import Annotated

import typer

from fleetshare.cli.options import Context, Kubeconfig, check_namespace, with_client
from fleetshare.cli.reports import OnlyTenant
from fleetshare.report.output import BAD_INPUT, fail

_MOST_DAYS = 3660


class Output(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    focus = "focus"


def report(
    month: Annotated[str | None, typer.Option(metavar="2026-12", help="By default this one, in UTC.")] = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first day.")] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DAY", help="The last. By default today.")
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="LIST", help="Any of tenant,user,model,group,cluster,day.")
    ] = "tenant",
    namespace: OnlyTenant = "",
    output: Annotated[Output, typer.Option("--output", "-o", help="How to print the result.")] = Output.table,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show GPU-hours and their cost. On a hub, of the fleet."""
    from fleetshare.api.validation import suggest
    from fleetshare.report import usage, usage_formats

    gc.disable()  # or passes over the rows, none of which is garbage, take half the time
    check_namespace(namespace)
    columns = list(dict.fromkeys(each.strip().lower() for each in by.split(",")))
    for unknown in (each for each in columns if each not in usage_formats.COLUMNS):
        fail(f"--by has {unknown[:40]!r}; {suggest(unknown, list(usage_formats.COLUMNS))}", BAD_INPUT)
    span = usage.Range(
        *(int(datetime(x.year, x.month, x.day, tzinfo=UTC).timestamp()) for x in _days(month, first, last))
    )
    found = with_client(
        kubeconfig,
        context,
        lambda client: usage.read(client, span, namespace, time.time(), needs_days="day" in columns),
    )
    usage_formats.show(found, columns, output.value)


def _days(month: str | None, first: str | None, last: str | None) -> tuple[date, date]:
    """The first, and the one after the last."""
    today = datetime.now(UTC).date()
    if first is None and last is None:
        start = today.replace(day=1) if month is None else _parsed("--month", month, "%Y-%m", "2026-12")
        return start, (start + timedelta(days=32)).replace(day=1)
    if month is not None or first is None:
        fail("give --month, or --from and perhaps --to", BAD_INPUT)
    start = _parsed("--from", first, "%Y-%m-%d", "2026-12-01")
    end = today if last is None else _parsed("--to", last, "%Y-%m-%d", "2026-12-31")
    if not 0 <= (end - start).days < _MOST_DAYS:
        fail(f"--from is {start} and --to {end}; give them in order, and at most ten years apart", BAD_INPUT)
    return start, end + timedelta(days=1)


def _parsed(flag: str, text: str, form: str, example: str) -> date:
    try:
        found = datetime.strptime(text.strip(), form).replace(tzinfo=UTC).date()
    except ValueError:
        found = date.min
    if not 2000 <= found.year < 3000:
        fail(f"{flag} is {text[:40]!r}; write it like {example}", BAD_INPUT)
    return found
