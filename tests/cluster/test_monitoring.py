"""The metrics, and `status --watch`."""

import asyncio
import json
import sys

import pytest

from tests import monitoring
from tests.helpers import GPU, eventually
from tests.monitoring import value


async def test_the_metrics_follow_a_loan_and_its_reclaim(world, queue):
    await world.node(labels={f"{GPU}.product": "NVIDIA-H100-80GB-HBM3"})
    a, b = await queue.tenant(budget={"gpuHours": {GPU: 100}}), await queue.tenant()
    leader = world.replicas[0]
    await queue.pods(a, 9)
    await queue.wait(a, Running=8, Gated=1)
    await world.wait_shares({a: 8})
    first = await monitoring.scrape(leader)
    await world.lease_renewals(1)
    second = await monitoring.scrape(leader)
    figures = [
        value(second, f"tenant_{each}", namespace=a, resource=GPU)
        for each in ("share", "used", "borrowed", "waiting")
    ]
    assert figures == [8, 8, 4, 1]

    def gain(name, **labels):
        return value(second, name, namespace=a, **labels) - value(first, name, namespace=a, **labels)

    seconds = gain("tenant_longest_wait_seconds")
    own, borrowed = (
        gain("gpu_seconds_total", model="h100", resource=GPU, kind=each) for each in ("own", "borrowed")
    )
    assert seconds > 0 and own == pytest.approx(borrowed) == pytest.approx(4 * seconds, abs=1)
    assert gain("gpu_seconds_total") == pytest.approx(own + borrowed)

    await queue.pods(b, 2)
    await queue.wait(b, Running=2)
    await eventually(queue.evictions, 2)
    last = await monitoring.scrape(leader)
    assert [value(last, "tenant_evictions_total", namespace=each) for each in (a, b)] == [2, 0]
    assert value(last, "wait_seconds_count") == value(last, "tenant_releases_total") == 10
    assert value(last, "wait_seconds_sum") == pytest.approx(value(last, "tenant_wait_seconds_total"))
    assert value(last, "admission_seconds_count", webhook="gate") >= 11
    monitoring.check(last, of_fleet=False)


async def test_status_can_be_watched(world, queue):
    await world.node()
    a, _ = await queue.tenant(), await queue.tenant()
    command = sys.executable, "-m", "fleetshare", "status", "-w", "-o", "json", "-n", a
    watch = await asyncio.create_subprocess_exec(
        *command, "--kubeconfig", await world.user("view", a), stdout=-1, stderr=-1
    )
    assert json.loads(await watch.stdout.readline())["tenants"][0]["borrowed"] == {}
    await queue.pods(a, 6)
    while json.loads(await watch.stdout.readline())["tenants"][0]["borrowed"].get(GPU) != "2":
        pass
    watch.send_signal(2)
    assert (await watch.communicate())[1].strip() == b""
