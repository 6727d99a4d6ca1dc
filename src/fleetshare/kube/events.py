"""Post Kubernetes Events in the background, so that they never hold up or fail real work."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime

from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kinds import EVENT, Json, Kind, Meta

_BACKLOG = 1000
_EVENTS_A_SECOND = 50
_LONGEST_MESSAGE = 1024

log = logging.getLogger(__name__)


class Recorder:
    """Events are advice. Those that cannot be posted, or exceed the backlog, are dropped."""

    def __init__(self, client: Client, component: str) -> None:
        self._client, self._component = client, component
        self._backlog: asyncio.Queue[Json] = asyncio.Queue(_BACKLOG)

    @property
    def backlog(self) -> int:
        return self._backlog.qsize()

    def record(self, kind: Kind, about: Meta, reason: str, message: str, *, warning: bool = False) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        subject = {"apiVersion": kind.api_version, "kind": kind.kind, "name": about.name, "uid": about.uid}
        event = {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.kind,
            "metadata": {
                "generateName": f"{about.name[:56].rstrip('.-')}-",
                "namespace": about.namespace or "default",
            },
            "involvedObject": subject | {"namespace": about.namespace},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": self._component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(asyncio.QueueFull):
            self._backlog.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._backlog.get()
            try:
                await self._client.create(event)
            except KubeError as error:
                log.debug("dropped an Event", extra={"error": str(error)})
            await asyncio.sleep(1 / _EVENTS_A_SECOND)
