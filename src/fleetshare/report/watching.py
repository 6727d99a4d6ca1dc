"""`fleetshare status --watch`."""

import asyncio
import sys
import time

import msgspec

from fleetshare.kube.client import Client
from fleetshare.kube.errors import UnreachableError
from fleetshare.kube.threads import until_set
from fleetshare.report import layout, status, table
from fleetshare.report.output import say

_SHORTEST_GAP_SECONDS, _LOOK_AGAIN_SECONDS = 0.5, 10


async def run(client: Client, namespace: str, *, as_json: bool) -> None:
    """A terminal is drawn anew at each change. A pipe gets one table, or one line of JSON, for each."""
    changed, shown = asyncio.Event(), None
    statuses = status.Statuses(client, namespace, changed.set)
    await statuses.load()
    following = asyncio.create_task(statuses.follow())
    try:
        while True:
            changed.clear()
            report = statuses.report()
            try:
                report.warnings += await status.doubts(client, report)
            except UnreachableError as error:
                report.warnings.append(f"{error}; these figures may be out of date")
            if as_json and report != shown:
                print(msgspec.json.encode(report).decode())
            elif report != shown:
                layout.console().clear()
                say(time.strftime("As of %H:%M:%S"))
                table.show(report, as_json=False)
                print()
            sys.stdout.flush()
            shown = report
            await asyncio.sleep(_SHORTEST_GAP_SECONDS)
            await until_set(changed, _LOOK_AGAIN_SECONDS)
    finally:
        following.cancel()
