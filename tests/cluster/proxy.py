"""A loopback proxy in front of the real API server, through which a test can make trouble."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web


class Proxy:
    def __init__(self):
        self.url = ""
        self.requests = []
        self._open = set()

    async def intercept(self, request):
        """A test replaces this. It may wait, and may return a response to give in place of the server's."""

    def cut(self):
        """Drop every open connection."""
        for transport in self._open:
            transport.abort()


@asynccontextmanager
async def proxy_to(plane):
    proxy = Proxy()
    tls = ssl.create_default_context(cadata=plane.authority.certificate.decode())

    async def forward(request):
        proxy.requests.append(request)
        proxy._open.add(request.transport)
        if (answer := await proxy.intercept(request)) is not None:
            return answer
        headers = {
            name: request.headers[name]
            for name in ("Authorization", "Content-Type")
            if name in request.headers
        }
        url, body = plane.server + request.path_qs, await request.read()
        async with session.request(
            request.method, url, data=body or None, headers=headers, ssl=tls
        ) as upstream:
            response = web.StreamResponse(status=upstream.status)
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(chunk)
            return response

    server = web.Server(forward, handler_cancellation=True)
    async with aiohttp.ClientSession() as session:
        listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0)
        proxy.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        try:
            yield proxy
        finally:
            listener.close()
            proxy.cut()
            await server.shutdown(0.1)
