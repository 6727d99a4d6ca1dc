import pytest

from fleetshare.sandbox import control_plane
from tests.addon import crds
from tests.placement.stage import Stage


@pytest.fixture(scope="package")
async def plane(program_folder):
    if not crds.UPSTREAM.is_dir():
        pytest.skip("UPSTREAM_CRDS names no folder with Kueue's and OCM's CRDs")
    async with control_plane.start(program_folder) as made:
        yield made, await Stage.install(made)


@pytest.fixture
async def stage(plane):
    """Each test has objects of its own names, so nothing needs to be cleared."""
    made = Stage(*plane)
    await made.restart()
    yield made
    await made.stop()
