"""Serve /healthz, /readyz and /metrics."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector

from fleetshare.kube.threads import in_turns

_SAMPLES_AT_ONCE = 250


@dataclass
class _Collected(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def application(
    waiting_for: Callable[[], list[str]], collect: Callable[[], Iterable[Metric]]
) -> web.Application:
    """`waiting_for()` names what is not ready yet. `collect()` may give a family in parts."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if missing := waiting_for():
            return web.Response(status=503, text=f"waiting for {', '.join(missing)}\n")
        return web.Response(text="ok\n")

    async def metrics(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_LATEST})
        with suppress(ConnectionError):
            await response.prepare(request)
            async for text in in_turns(_texts(collect())):
                await response.write(text)
        return response

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return app


def _texts(families: Iterable[Metric]) -> Iterator[bytes]:
    heading = b""
    for family in families:
        samples = family.samples
        for start in range(0, len(samples) or 1, _SAMPLES_AT_ONCE):
            family.samples = samples[start : start + _SAMPLES_AT_ONCE]
            text = generate_latest(_Collected([family]))
            yield text.removeprefix(heading)
            heading = b"".join(text.splitlines(keepends=True)[:2])
