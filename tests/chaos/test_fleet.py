"""The check of limits across a fleet."""

import asyncio

import pytest

from chaos.observer.findings import Findings
from chaos.observer.fleet import FleetLimits
from chaos.observer.view import View
from tests.chaos.streams import (
    pod,
    thing,
)
from tests.helpers import GPU


@pytest.mark.parametrize(
    ("in_c1", "is_caught"), [([["x"], ["x"]], True), ([["x"], []], False), ([["x"], ["z"]], False)]
)
async def test_a_fleet_excess_counts_once_two_rounds_of_lists_show_it(in_c1, is_caught):
    hub, views, findings = View("hub"), {site: View(site) for site in ("c1", "c2")}, Findings()
    lists = {"c1": iter(in_c1), "c2": iter([["y"], ["y"]])}

    async def listed(site, _):
        return [pod(name) for name in next(lists[site])]

    check = FleetLimits(hub, views, listed, findings)
    hub.apply("fleetallocators", "ADDED", thing("a", spec={"limit": {GPU: 1}}), 0)
    for site, name in (("c1", "x"), ("c2", "y")):
        check.see(views[site].apply("pods", "ADDED", pod(name), 0))
    task = asyncio.create_task(check.run())
    await check.suspects.join()
    task.cancel()
    assert bool(findings.violations) == is_caught
