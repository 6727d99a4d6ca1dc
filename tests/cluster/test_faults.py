"""What the fault runs have found, each in small."""

import asyncio
import gc
import json
import weakref
from collections import Counter

import pytest
from aiohttp import web

from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.kube import kubeconfig
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import EVENT, JOB, LEASE, POD
from fleetshare.kube.leader import Elector
from fleetshare.kube.network import Address
from fleetshare.runtime.controller import Controller, Settings
from fleetshare.runtime.leader import Leader
from tests.cluster.queued import Queued
from tests.cluster.world import POLICY, pod
from tests.helpers import eventually


async def behind(world, proxy):
    """A controller that reclaims at once, and whose requests a test can spoil."""
    await world.node()
    await world.api.create(POLICY.new("default", spec={"reclaimAfter": "0", "minRuntime": "0"}))
    world.start(kubeconfig=proxy.kubeconfig)
    return Queued(world)


async def test_a_pod_gets_its_reason_once_though_the_first_posts_fail(world, proxy):
    queue, tries = await behind(world, proxy), Counter()
    tenant = await queue.tenant()

    async def fail(request):
        if request.path != EVENT.path(tenant) or b"CannotFit" not in (body := await request.read()):
            return None
        tries["posts"] += 1
        if tries["posts"] == 2:  # it is stored, and the answer is lost
            await world.api.create(json.loads(body))
        return web.Response(status=500) if tries["posts"] <= 2 else None

    proxy.intercept = fail
    await queue.pods(tenant, 1, gpu=9)
    await queue.told(tenant, "CannotFit")
    await eventually(lambda: asyncio.sleep(0, tries["posts"]), 3)
    assert len(await world.api.items(EVENT, tenant, fieldSelector="reason=CannotFit")) == 1


async def test_a_server_error_in_the_middle_leaves_no_half_of_a_gang(world, proxy):
    queue, evictions = await behind(world, proxy), []
    borrower, lender = await queue.tenant(), await queue.tenant()
    await queue.pods(borrower, 8, gang=True)
    await queue.wait(borrower, Running=8)

    async def fail_the_third(request):
        if request.path.endswith("/eviction") and b"All" not in await request.read():
            evictions.append(request.path)
            return web.Response(status=500) if len(evictions) == 3 else None
        return None

    proxy.intercept = fail_the_third
    await queue.pods(lender, 4)
    await queue.wait(lender, Running=4)
    await queue.wait(borrower, seconds=10)


@pytest.mark.parametrize("is_leading", [True, False])
async def test_a_stop_frees_the_lease_though_a_claim_of_it_was_on_its_way(world, proxy, is_leading):
    """The claim lands after the replica has read the Lease to give it up."""
    claim, has_landed = asyncio.Future(), False

    async def delay_a_claim(request):
        nonlocal has_landed
        if request.method != "PUT" or has_landed:
            return
        if not claim.done():
            claim.set_result(await request.json())
            await asyncio.Event().wait()
        await world.api.replace(claim.result())
        has_landed = True

    await world.api.create(LEASE.new(LEASE_NAME, SYSTEM_NAMESPACE, spec={}))
    async with Client(kubeconfig.find(proxy.kubeconfig)) as client:
        elector = Elector(client, SYSTEM_NAMESPACE, LEASE_NAME)
        running = asyncio.create_task(elector.run(asyncio.Event().wait))
        if is_leading:
            await eventually(lambda: asyncio.sleep(0, elector.leading))
        proxy.intercept = delay_a_claim
        await claim
        running.cancel()
        await asyncio.wait([running])
    assert has_landed
    assert not (await world.api.get(LEASE, LEASE_NAME, SYSTEM_NAMESPACE))["spec"]["holderIdentity"]


async def test_what_a_term_has_built_is_freed_when_it_ends(world, monkeypatch):
    """No usual pass of the collector gets to it, since it has outlived one."""
    built = weakref.WeakSet()

    async def lead(_):
        built.add(cycle := asyncio.Event())
        cycle.itself = cycle
        gc.collect()
        await cycle.wait()

    monkeypatch.setattr(Leader, "run", lead)
    anywhere = Address("127.0.0.1", 0)
    controller = Controller(world.api, Settings(anywhere, anywhere), in_cluster=False)
    running = asyncio.create_task(controller.run())
    try:
        await eventually(lambda: asyncio.sleep(0, len(built)), 1)
        await world.api.patch(LEASE, LEASE_NAME, SYSTEM_NAMESPACE, {"spec": {"holderIdentity": "another"}})
        await eventually(lambda: asyncio.sleep(0, len(built)), 0, seconds=10)
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_after_an_outage_no_pod_is_evicted_until_the_job_controller_has_shown_itself(world, proxy):
    queue = await behind(world, proxy)
    borrower, lender = await queue.tenant(), await queue.tenant()
    await queue.job(borrower, 2, gpu=2)
    await queue.pods(borrower, 1, gpu=4, name="bare")
    await queue.wait(borrower, Running=3)
    refused = asyncio.Event()

    async def refuse_once(request):
        if request.path != JOB.path() or refused.is_set():
            return None
        refused.set()
        return web.Response(status=500)

    proxy.intercept = refuse_once
    proxy.cut()
    await refused.wait()
    await queue.pods(lender, 1, gpu=4)

    async def is_told():
        return any("Job controller" in each["message"] for each in await world.api.items(EVENT, lender))

    await eventually(is_told)
    assert await queue.states(borrower) == {"Running": 3}

    await queue.job(await world.namespace(), 1, gpu=0)
    await queue.wait(lender, Running=1)
    assert await queue.states(borrower, "bare") == {"Running": 1}


async def test_a_pod_whose_node_is_taken_between_the_choice_and_its_release_runs_elsewhere(world, proxy):
    queue, outside = await behind(world, proxy), await world.namespace()
    await world.node("other")
    tenant, chosen = await queue.tenant(), []

    async def take_it(request):
        if request.path.endswith("/pods/p-0/status") and not chosen:
            chosen.append(json.loads(await request.read())["status"]["nominatedNodeName"])
            await world.api.create(pod(outside, "first", 8, nodeName=chosen[0]))

    proxy.intercept = take_it
    await queue.pods(tenant, 1)
    await queue.wait(tenant, Running=1, seconds=10)
    assert (await world.api.get(POD, "p-0", tenant))["spec"]["nodeName"] != chosen[0]
