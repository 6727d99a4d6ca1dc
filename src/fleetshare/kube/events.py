"""Post Kubernetes Events in the background, so that they never hold up or fail real work."""

import asyncio
import logging
import secrets
import time

from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, KubeError
from fleetshare.kube.kinds import EVENT, Json, Kind, Meta, timestamp

_BACKLOG = 1000
_EVENTS_A_SECOND = 50
_LONGEST_MESSAGE = 1024
_RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 15, 15)

log = logging.getLogger(__name__)


class Recorder:
    """An Event that fails is tried again for a minute, behind the others. Past the backlog, it is dropped."""

    def __init__(self, client: Client, component: str) -> None:
        self._client, self._component = client, component
        self._backlog: asyncio.Queue[tuple[Json, int]] = asyncio.Queue()
        """Each with how often it has failed."""
        self._resting = 0

    @property
    def backlog(self) -> int:
        """Those that wait to be tried again count only when they are many, so that a few hold up no one."""
        return self._backlog.qsize() + max(0, self._resting - _BACKLOG // 2)

    def record(self, kind: Kind, about: Meta, reason: str, message: str, *, warning: bool = False) -> None:
        now = timestamp(time.time())
        subject = {"apiVersion": kind.api_version, "kind": kind.kind, "name": about.name, "uid": about.uid}
        event = {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.kind,
            "metadata": {
                # With a name of its own, one whose answer was lost is not stored twice.
                "name": f"{about.name[:50].rstrip('.-')}-{secrets.token_hex(6)}",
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
        if self._backlog.qsize() + self._resting < _BACKLOG:
            self._backlog.put_nowait((event, 0))

    async def run(self) -> None:
        while True:
            event, failures = await self._backlog.get()
            try:
                await self._client.create(event)
            except KubeError as error:
                if failures < len(_RETRY_SECONDS) and _may_pass(error):
                    self._resting += 1
                    asyncio.get_running_loop().call_later(
                        _RETRY_SECONDS[failures], self._retry, event, failures + 1
                    )
                else:
                    log.debug("dropped an Event", extra={"error": str(error)})
            await asyncio.sleep(1 / _EVENTS_A_SECOND)

    def _retry(self, event: Json, failures: int) -> None:
        self._resting -= 1
        self._backlog.put_nowait((event, failures))


def _may_pass(error: KubeError) -> bool:
    """An API server that has just started gives 401 and 403, until it has read its accounts and roles."""
    if not isinstance(error, ApiError):
        return True
    return error.status not in (400, 404, 409, 422) and "being terminated" not in str(error)
