"""The session's control plane, emptied after each test."""

import pytest

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.kube import kubeconfig
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import POD
from tests.cluster.balancer import balancer_for
from tests.cluster.proxy import proxy_to
from tests.cluster.queued import Queued
from tests.cluster.world import POLICY, World, refusal
from tests.helpers import eventually


@pytest.fixture
async def world(shared_plane):
    made = World(*shared_plane)
    yield made
    await made.clean_up()


@pytest.fixture
async def balancer(world):
    async with balancer_for(world) as made:
        yield made


@pytest.fixture
async def proxy(world):
    async with proxy_to(world.plane) as made:
        token = await world.plane.token(SYSTEM_NAMESPACE, "fleetshare")
        made.kubeconfig = world.plane.write_kubeconfig("proxied", {"token": token}, made.url)
        yield made


@pytest.fixture
async def queue(world):
    """A running controller, which reclaims at once."""
    await world.api.create(POLICY.new("default", spec={"reclaimAfter": "0", "minRuntime": "0"}))
    world.start()
    return Queued(world)


@pytest.fixture
def editor(world, stack):
    async def of(namespace):
        path = await world.user("edit", namespace)
        client = await stack.enter_async_context(Client(kubeconfig.find(path)))

        async def may_list():
            return await refusal(client.items(POD, namespace)) is None

        await eventually(may_list)
        return client

    return of
