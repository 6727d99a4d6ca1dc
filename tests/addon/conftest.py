import pytest

from tests.addon.hub import Hub


@pytest.fixture(scope="session")
async def shared_hub(shared_plane):
    return await Hub(shared_plane[0]).install()


@pytest.fixture
async def hub(shared_hub):
    """Each test has add-ons and clusters of its own names, so nothing needs to be cleared."""
    yield shared_hub
    await shared_hub.stop()
