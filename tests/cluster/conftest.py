"""One real control plane for the session, emptied after each test."""

import asyncio
import json

import pytest

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.demo import rig
from fleetshare.sandbox import control_plane, programs
from fleetshare.sandbox.nodes import Kubelets
from tests.cluster.balancer import balancer_for
from tests.cluster.proxy import proxy_to
from tests.cluster.queued import Queued
from tests.cluster.world import CONTROLLER_USER, POLICY, World

WRITES = ["create", "update", "patch", "delete"]


@pytest.fixture(scope="session")
async def program_folder():
    return await programs.ensure(print)


@pytest.fixture(scope="session")
async def shared_plane(program_folder, tmp_path_factory):
    """With an audit log of the controller's writes, as a witness that shares no code with it."""
    folder = tmp_path_factory.mktemp("audit")
    rule = {
        "level": "Metadata",
        "users": [CONTROLLER_USER],
        "verbs": WRITES,
        "omitStages": ["RequestReceived"],
    }
    (folder / "policy").write_text(
        json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]})
    )
    flags = [f"--audit-policy-file={folder / 'policy'}", f"--audit-log-path={folder / 'log'}"]
    async with control_plane.start(program_folder, flags) as plane:
        kubeconfig = await rig.install(plane)
        kubelets = asyncio.create_task(Kubelets(plane.admin).run())
        yield plane, kubeconfig, folder / "log"
        kubelets.cancel()


@pytest.fixture
async def world(shared_plane):
    made = World(*shared_plane)
    yield made
    await made.clean_up()


@pytest.fixture
async def own_plane(program_folder):
    """An empty control plane, for tests that would spoil the shared one."""
    async with control_plane.start(program_folder) as plane:
        yield plane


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
