from tests.cluster.conftest import queue, world  # noqa: F401
