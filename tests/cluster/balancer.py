"""Plays a Service: one loopback address that hands each connection to the next replica that is ready."""

import asyncio
import itertools
from contextlib import asynccontextmanager, suppress

import aiohttp

from tests.helpers import eventually


class Balancer:
    def __init__(self, world):
        self.url, self._world = "", world
        self._ready, self._turn, self._tasks = {}, itertools.count(), []

    async def add_replica(self, *flags):
        replica = self._world.start("--webhook-url", self.url, *flags)
        port = int((await replica.logged("listening", flag="--webhook-listen"))["address"].rpartition(":")[2])
        self._tasks.append(asyncio.create_task(self._follow_readiness(replica, port)))

        async def in_service():
            return replica in self._ready

        await eventually(in_service)
        return replica

    async def _follow_readiness(self, replica, port):
        while replica.process.exit_status is None:
            with suppress(aiohttp.ClientError):
                if (await replica.http("/readyz"))[0] == 200:
                    self._ready[replica] = port
                else:
                    self._ready.pop(replica, None)
            await asyncio.sleep(0.1)
        self._ready.pop(replica, None)

    async def _connect(self, reader, writer):
        async def pipe(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        ports = list(self._ready.values())
        try:
            back_reader, back_writer = await asyncio.open_connection(
                "127.0.0.1", ports[next(self._turn) % len(ports)]
            )
        except (OSError, ZeroDivisionError):
            writer.close()
        else:
            await asyncio.gather(pipe(reader, back_writer), pipe(back_reader, writer))


@asynccontextmanager
async def balancer_for(world):
    balancer = Balancer(world)
    server = await asyncio.start_server(balancer._connect, "127.0.0.1", 0)
    balancer.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield balancer
    finally:
        server.close()
        for task in balancer._tasks:
            task.cancel()
