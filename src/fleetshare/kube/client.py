"""A thin asyncio client for the Kubernetes API."""

import asyncio
import copy
import io
import random
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self
from urllib.parse import urlsplit

import aiohttp
import msgspec

from fleetshare import __version__
from fleetshare.kube.credentials import Credentials
from fleetshare.kube.decoding import decode
from fleetshare.kube.errors import ApiError, NotFoundError, UnreachableError, api_error
from fleetshare.kube.kinds import Json, Kind, kind_of
from fleetshare.kube.kubeconfig import Target
from fleetshare.kube.network import proxy_for

_PAGE_SIZE = 500
_THROTTLED_TRIES = 6
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)  # the server gives up after 60 s
_WATCH_SECONDS = 60, 120
_BUDGET_CAUSE = "DisruptionBudget"  # of a 429 that refuses an eviction, and is no throttling
APPLY_PATCH = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct):
    message: str = ""
    reason: str = ""
    details: _Details | None = None


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    more: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


_PAGES, _OBJECTS = msgspec.json.Decoder(Page), msgspec.json.Decoder(Json)


class Client:
    """Use as an async context manager. Failures are `KubeError`s.

    A request is repeated after a 429, and once with fresh credentials after a 401. Neither has had any
    effect, so that is safe for writes too.
    """

    def __init__(
        self, target: Target, *, manager: str = "fleetshare", watch_seconds: tuple[int, int] = _WATCH_SECONDS
    ) -> None:
        self.server = target.cluster.server.rstrip("/")
        self.default_namespace = target.namespace or "default"
        self._cluster = target.cluster
        self.credentials = Credentials(target)
        self._manager, self._signature, self._watch_seconds = manager, "", watch_seconds

    async def __aenter__(self) -> Self:
        proxy = proxy_for(self.server, self._cluster.proxy_url)
        self._route = f" through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}" if proxy else ""
        connector: aiohttp.TCPConnector
        if proxy and proxy.startswith("socks"):
            from fleetshare.kube import socks

            connector, self._proxy = socks.Connector(proxy), None
        else:
            connector, self._proxy = aiohttp.TCPConnector(limit=0), proxy
        self._session = aiohttp.ClientSession(
            connector=connector,
            headers={"User-Agent": f"{self._manager}/{__version__}", "Accept": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**18,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def signing(self, manager: str) -> Self:
        """The same open client, whose creates and updates name this field manager."""
        twin = copy.copy(self)
        twin._signature = manager
        return twin

    async def check_credentials(self) -> None:
        """Raise ConfigError if the credentials cannot even be loaded."""
        await self.credentials.current()

    async def get(self, kind: Kind, name: str, namespace: str = "") -> Json:
        return await self._json("GET", kind.path(namespace, name))

    async def find(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        try:
            return await self.get(kind, name, namespace)
        except NotFoundError:
            return None

    async def items(self, kind: Kind, namespace: str = "", **selectors: str) -> list[Json]:
        pages = self.pages(kind, namespace, selectors)
        return [decode(_OBJECTS, item) async for page in pages for item in page.items or ()]

    async def create(self, manifest: Json) -> Json:
        return await self._json("POST", _path(manifest, named=False), manifest)

    async def replace(self, manifest: Json) -> Json:
        """Write the whole object, on condition of the `resourceVersion` in it."""
        return await self._json("PUT", _path(manifest), manifest)

    async def apply(self, manifest: Json) -> Json:
        """Apply on the server, taking over the fields that the manifest sets."""
        params = {"fieldManager": self._manager, "force": "true"}
        return await self._json("PATCH", _path(manifest), manifest, params, APPLY_PATCH)

    async def patch(self, kind: Kind, name: str, namespace: str, patch: Json, subresource: str = "") -> Json:
        """Merge `patch` into the object. A `resourceVersion` or `uid` in its metadata is a condition."""
        return await self._json("PATCH", kind.path(namespace, name, subresource), patch, None, MERGE_PATCH)

    async def post(self, kind: Kind, name: str, namespace: str, subresource: str, body: Json) -> Json:
        return await self._json("POST", kind.path(namespace, name, subresource), body)

    async def delete(self, kind: Kind, name: str, namespace: str = "", options: Json | None = None) -> bool:
        """Return False if there was no such object."""
        try:
            await self.request("DELETE", kind.path(namespace, name), options)
        except NotFoundError:
            return False
        return True

    async def pages(self, kind: Kind, namespace: str, selectors: Mapping[str, str]) -> AsyncIterator[Page]:
        """Yield one consistent, current snapshot."""

        def fetch(**more: str) -> "asyncio.Task[bytes]":
            params = {**selectors, "limit": str(_PAGE_SIZE), **more}
            return asyncio.create_task(self.request("GET", kind.path(namespace), params=params))

        fetching = fetch()
        try:
            while (page := decode(_PAGES, await fetching)).metadata.more:
                fetching = fetch(**{"continue": page.metadata.more})  # while this one is read
                yield page
            yield page
        finally:
            if not fetching.cancel() and not fetching.cancelled():
                fetching.exception()  # or asyncio would log it

    async def watch(
        self, kind: Kind, namespace: str, selectors: Mapping[str, str], version: str
    ) -> AsyncGenerator[list[bytes]]:
        """Yield the events after `version`, as lines of JSON, in the batches in which they arrive.

        The first batch is empty, and says that the watch is open.
        """
        seconds = random.randint(*self._watch_seconds)
        params = {**selectors, "watch": "true", "allowWatchBookmarks": "true"}
        params |= {"resourceVersion": version, "timeoutSeconds": str(seconds)}
        # A quiet watch may get no bookmarks, so only its timely end shows that the connection is alive.
        timeout = aiohttp.ClientTimeout(total=seconds + min(seconds, 15), sock_connect=10)
        async with self._open("GET", kind.path(namespace), None, params, "", timeout) as response:
            yield []
            unfinished = b""
            async for chunk in response.content.iter_any():
                lines = io.BytesIO(unfinished + chunk).readlines()  # `split` goes byte by byte
                unfinished = b"" if lines[-1].endswith(b"\n") else lines.pop()
                yield lines

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        if self._signature and method not in ("GET", "DELETE"):
            params = {"fieldManager": self._signature, **(params or {})}
        async with self._open(method, path, data, params, content_type, _REQUEST_TIMEOUT) as response:
            return await response.read()

    async def _json(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Json:
        answer = await self.request(method, path, body, params, content_type)
        try:
            return decode(_OBJECTS, answer)
        except msgspec.DecodeError:
            raise UnreachableError(f"{self.server} does not answer as a Kubernetes API server") from None

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        data: bytes | None,
        params: Mapping[str, str] | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        throttled, refreshed = 0, False
        while True:
            identity = await self.credentials.current()
            try:
                async with self._session.request(
                    method,
                    self.server + path,
                    data=data,
                    params=params,
                    headers=[*identity.headers, ("Content-Type", content_type)] if data else identity.headers,
                    ssl=identity.tls,
                    proxy=self._proxy,
                    timeout=timeout,
                    allow_redirects=False,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    error = _refusal(response.status, await response.read())
                    retry_after = response.headers.get("Retry-After", "")
            except (aiohttp.ClientError, OSError) as failure:
                if not isinstance(failure, TimeoutError):
                    self.credentials.doubt(identity, rejected=False)  # the CA may have been rotated
                raise UnreachableError(
                    f"cannot reach {self.server}{self._route}: {_describe(failure)}"
                ) from None
            if error.status == 401 and not refreshed:
                self.credentials.doubt(identity, rejected=True)
                refreshed = True
            elif (
                error.status == 429
                and error.reason != _BUDGET_CAUSE
                and (throttled := throttled + 1) < _THROTTLED_TRIES
            ):
                wait = min(int(retry_after), 32) if retry_after.isdecimal() else 1
                await asyncio.sleep(wait + random.uniform(0, 0.2))
            else:
                raise error


def _path(manifest: Json, *, named: bool = True) -> str:
    meta = manifest["metadata"]
    return kind_of(manifest).path(meta.get("namespace", ""), meta["name"] if named else "")


def _refusal(status: int, body: bytes) -> ApiError:
    try:
        answer = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        answer = _Status(body[:200].decode(errors="replace"))
    if status == 401:
        answer.message = "the API server rejected our credentials; log in again, or renew the kubeconfig"
    for cause in answer.details.causes if answer.details else ():
        if cause.reason == _BUDGET_CAUSE:
            answer.message, answer.reason = cause.message, cause.reason
    return api_error(status, " ".join(answer.message.split()) or f"HTTP status {status}", answer.reason)


def _describe(failure: Exception) -> str:
    """Say what happened without the request's details, which hold headers and a proxy's password."""
    if isinstance(failure, aiohttp.ClientResponseError):
        return f"HTTP status {failure.status}"
    if isinstance(failure, aiohttp.ClientConnectorCertificateError):
        return f"{failure.certificate_error}"
    if isinstance(failure, aiohttp.ClientConnectorError):
        return f"{failure.os_error.strerror or failure.os_error}"
    if isinstance(failure, TimeoutError):
        return "it timed out"
    if isinstance(failure, OSError) and failure.args:
        return f"{failure.strerror or failure}"
    return type(failure).__name__
