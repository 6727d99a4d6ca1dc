"""Start a notebook with KubeSpawner itself: `spawn.py CONFIG NAMESPACE [--without-recipe]`."""

import asyncio
import sys
from types import SimpleNamespace

from jupyterhub.objects import Hub, Server
from kubespawner import KubeSpawner
from traitlets.config import Config, PyFileConfigLoader


async def main():
    print("default", KubeSpawner.start_timeout.default(), flush=True)
    config = Config({"KubeSpawner": {"start_timeout": 2, "namespace": sys.argv[2]}})  # for the default
    config.merge(PyFileConfigLoader(sys.argv[1]).load_config())
    if "--without-recipe" in sys.argv:
        config.KubeSpawner.start_timeout = 2
    user = SimpleNamespace(name="user", escaped_name="user", id=1, url="/user/user/", server=Server())
    spawner = KubeSpawner(hub=Hub(), user=user, config=config, api_token="-", oauth_client_id="-")
    await asyncio.wait_for(spawner.start(), spawner.start_timeout)  # as the hub does


try:
    asyncio.run(main())
except TimeoutError as error:
    sys.exit(repr(error))
