"""The agent's heartbeat, from which the klusterlet sets the add-on's Available condition."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from fleetshare.addon.callbacks import AddonError, Caller
from fleetshare.addon.options import Result
from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError, NotFoundError
from fleetshare.kube.kinds import LEASE

_RETRY_SECONDS = 5.0

log = logging.getLogger(__name__)


class LeaseUpdater:
    def __init__(
        self,
        client: Client,
        addon_name: str,
        namespace: str,
        *,
        health_check: Callable[[], Result[bool]] | None = None,
        interval: float = 60,
    ) -> None:
        """`client` is for the cluster that the agent runs on, and `namespace` is its install namespace.

        While `health_check` is false, raises or hangs, the Lease is not renewed.
        """
        if not interval > 0:
            raise ValueError(f"interval is {interval}; give a number of seconds above 0")
        self._client, self._name, self._namespace = client, addon_name, namespace
        self._health_check, self._interval, self._caller = health_check, interval, Caller(interval)

    async def run(self) -> None:
        """Until cancelled, through any failure."""
        complaint = ""
        while True:
            try:
                trouble = await self._renew()
            except (AddonError, KubeError) as error:
                trouble = str(error)
            if trouble and trouble != complaint:
                log.warning("not renewing the Lease", extra={"lease": self._name, "error": trouble})
            complaint = trouble
            await asyncio.sleep(min(self._interval, _RETRY_SECONDS) if trouble else self._interval)

    async def _renew(self) -> str:
        if self._health_check and not await self._caller.call(self._name, "health_check", self._health_check):
            return "the health check fails"
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"renewTime": now, "leaseDurationSeconds": max(1, round(self._interval))}
        try:
            await self._client.patch(LEASE, self._name, self._namespace, {"spec": spec})
        except NotFoundError:
            await self._client.create(LEASE.new(self._name, self._namespace, spec=spec))
        return ""
