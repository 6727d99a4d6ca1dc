import pytest

from fleetshare.demo import rig
from fleetshare.sandbox import control_plane
from fleetshare.sandbox.nodes import Kubelets
from tests.cluster.conftest import editor, queue, world  # noqa: F401
from tests.cluster.queued import Queued
from tests.cluster.world import POLICY, World
from tests.fleet.pods import in_background
from tests.operators import real, stand_ins


@pytest.fixture
async def operators(queue, stack):  # noqa: F811
    return await stack.enter_async_context(stand_ins.playing(queue.api))


@pytest.fixture
def with_real(program_folder, stack):
    """Gives a queue on a control plane of its own. The operators are installed once it runs."""

    async def start(*names):
        for name in names:
            real.program(name)
        plane = await stack.enter_async_context(control_plane.start(program_folder))
        made = World(plane, await rig.install(plane))
        in_background(stack, Kubelets(plane.admin).run())
        await made.api.create(POLICY.new("default", spec={"reclaimAfter": "0", "minRuntime": "0"}))
        await made.start().logged("leading")
        for name in names:
            await real.launch(plane, stack, name)
        stack.callback(lambda: [print(plane.processes[each].log.read_text()[-3000:]) for each in names])
        stack.callback(lambda: print(made.replicas[-1].process.log.read_text()[-6000:]))
        return Queued(made)

    return start
