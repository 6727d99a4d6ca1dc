"""Serve the page and its figures. Nothing here can write."""

import asyncio
import ipaddress
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

import msgspec
from aiohttp import web

from fleetshare.dashboard import boards, exports
from fleetshare.dashboard.board import Board
from fleetshare.dashboard.boards import Boards
from fleetshare.dashboard.views import View
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kubeconfig import Target
from fleetshare.kube.network import Address, is_loopback
from fleetshare.web.listen import serving

PORT = 8090

_EVERYWHERE = "", "0.0.0.0", "::"
_OWN_SITE = "same-origin", "none"
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def running(target: Target, namespace: str, listen: Address | None) -> AsyncIterator[str]:
    """Yield the page's URL."""
    async with boards.running(target, namespace) as found:
        app = application(found, listen.host if listen else "127.0.0.1")
        async with serving(app, "--listen", listen, PORT, in_cluster=False) as address:
            shown = address._replace(host="127.0.0.1") if address.host in _EVERYWHERE else address
            yield f"http://{shown}/"


def application(found: Boards, host: str) -> web.Application:
    page = {each.name: each.read_bytes() for each in files(__package__).joinpath("page").iterdir()}

    @web.middleware
    async def guard(request: web.Request, handler: _Handler) -> web.StreamResponse:
        is_foreign = request.path != "/" and request.headers.get("Sec-Fetch-Site", "none") not in _OWN_SITE
        response: web.StreamResponse
        if is_foreign or not _is_ours(request.headers.get("Host", ""), host):
            response = web.Response(status=403, text="this is not the dashboard's own address\n")
        else:
            try:
                response = await handler(request)
            except (KubeError, ValueError) as error:
                response = web.Response(status=400, text=f"{error}\n")
        response.headers.update(_HEADERS)
        return response

    async def file(request: web.Request) -> web.Response:
        if (name := request.match_info["name"] or "index.html") not in page:
            raise web.HTTPNotFound
        return web.Response(body=page[name], content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8")

    def board_of(request: web.Request) -> Board:
        return found.of(request.query.get("context", ""))

    async def view(request: web.Request) -> web.Response:
        shown = View(board_of(request), request.query, time.time()).shown()
        if shown["view"] == "cluster":
            shown["content"]["hasContext"] = found.has_context(request.query.get("name", ""))
        return _json(shown)

    async def chart(request: web.Request) -> web.Response:
        return _json(await exports.chart(board_of(request), request.query, time.time()))

    async def report(request: web.Request) -> web.Response:
        name, text = await exports.report(board_of(request), request.query, time.time())
        saved = {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(text=text, content_type="text/csv", headers=saved)

    async def parts(request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(exports.whole, found.first, request.query, time.time()))

    async def history(request: web.Request) -> web.Response:
        return _json(await exports.points(found.first, request.query, time.time()))

    app = web.Application(middlewares=[guard])
    app.add_routes(web.get(f"/api/{each.__name__}", each) for each in (view, chart, report, parts, history))
    app.add_routes([web.get("/{name:[^/]*}", file)])
    return app


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def _is_ours(header: str, own: str) -> bool:
    """A foreign page can have its own name resolve to us. It cannot have ours sent as the Host."""
    name, colon, port = header.lower().rpartition(":")
    name = (name if colon and port.isdecimal() else header.lower()).removeprefix("[").removesuffix("]")
    if is_loopback(name) or (name and name == own.lower()):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return own in _EVERYWHERE
