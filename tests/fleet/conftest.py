import asyncio
from contextlib import AsyncExitStack

import pytest

from fleetshare.demo import rig
from fleetshare.sandbox import control_plane
from fleetshare.sandbox.nodes import Kubelets
from tests.fleet.rig import Fleet


@pytest.fixture(scope="package")
async def planes(program_folder):
    async with AsyncExitStack() as stack:
        found = [await stack.enter_async_context(control_plane.start(program_folder)) for _ in range(3)]
        kubeconfigs = [await rig.install_hub(found[0])]
        for number, plane in enumerate(found[1:], 1):
            kubeconfigs.append(await rig.install_agent(plane, f"c{number}"))
            stack.callback(asyncio.create_task(Kubelets(plane.admin).run()).cancel)
        yield found, kubeconfigs


@pytest.fixture
async def fleet(planes):
    made = Fleet(*planes)
    try:
        await made.start()
        yield made
    finally:
        await made.clean_up()
