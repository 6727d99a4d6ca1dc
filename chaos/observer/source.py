"""List and watch one API server."""

import asyncio
import json
import ssl
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from chaos.observer.objects import Json

_OURS = "/apis/fleetshare.dev/v1alpha1"
_GROUPS = {
    "pods": "/api/v1",
    "nodes": "/api/v1",
    "namespaces": "/api/v1",
    "events": "/api/v1",
    "resourcequotas": "/api/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "jobs": "/apis/batch/v1",
    "poddisruptionbudgets": "/apis/policy/v1",
    "quotaallocators": "/apis/arbitrator.incubator.k8s.io/v1",
    "gpuquotas": "/apis/throttlecontroller.example.com/v1alpha1",
    "allocatorquotas": _OURS,
    "jobquotas": _OURS,
    "sharepolicies": _OURS,
    "fleetallocators": _OURS,
    "usagerecords": _OURS,
    "capacityreservations": _OURS,
}
_FOLLOWED_IN = dict.fromkeys(("leases", "usagerecords"), "fleetshare-system")
_FOLLOWED_IF = {"events": "source=fleetshare,reason=Reclaimed"}
_RETRY_SECONDS = 0.1

NO_ANSWER = (aiohttp.ClientError, OSError)


class Source:
    """Kinds go by their plurals."""

    def __init__(self, session: aiohttp.ClientSession, server: str, tls: ssl.SSLContext) -> None:
        self._session, self._server, self._tls = session, server, tls

    async def items(self, kind: str, namespace: str = "") -> list[Json]:
        return list((await self._list(kind, namespace))["items"])

    async def reasons(self, namespace: str) -> list[Json]:
        """The product's Events."""
        return list((await self._list("events", namespace, fieldSelector="source=fleetshare"))["items"])

    async def follow(
        self, kind: str, on_list: Callable[[list[Json]], None], on_event: Callable[[str, Json], None]
    ) -> None:
        """Every change, in order. It lists again only if the server no longer has those since the last."""
        version, namespace = "", _FOLLOWED_IN.get(kind, "")
        only = {"fieldSelector": _FOLLOWED_IF.get(kind, "")}
        while True:
            with suppress(*NO_ANSWER):
                if not version:
                    listed = await self._list(kind, namespace, **only)
                    version = listed["metadata"]["resourceVersion"]
                    on_list(listed["items"])
                params = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
                async with self._session.get(
                    self._url(kind, namespace), params=params | only, ssl=self._tls
                ) as response:
                    version = "" if response.status == 410 else version
                    response.raise_for_status()
                    async for line in response.content:
                        event = json.loads(line)
                        if event["type"] == "ERROR":
                            version = "" if event["object"]["code"] == 410 else version
                            break
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            on_event(event["type"], event["object"])
            await asyncio.sleep(_RETRY_SECONDS)

    async def _list(self, kind: str, namespace: str, **params: str) -> Json:
        async with self._session.get(self._url(kind, namespace), params=params, ssl=self._tls) as response:
            response.raise_for_status()
            return dict(await response.json())

    def _url(self, kind: str, namespace: str) -> str:
        return f"{self._server}{_GROUPS[kind]}{f'/namespaces/{namespace}' * bool(namespace)}/{kind}"
