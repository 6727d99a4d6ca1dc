"""What a check is given, and what it finds."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from fleetshare.api.sharing import POLICY
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot, ReadOnlyView
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import Json
from fleetshare.report.rows import Report

Level = Literal["ok", "warning", "fault", "skipped"]


class Finding(NamedTuple):
    level: Level
    message: str
    cure: str = ""
    manifest: Json | None = None
    """What to apply, if that is the cure."""


def ok(message: str) -> list[Finding]:
    return [Finding("ok", message)]


@dataclass(frozen=True)
class Patient:
    client: Client
    report: Report
    """Empty if the statuses cannot be read."""
    is_hub: bool
    is_cluster: bool
    """Whether a controller or an agent should run here."""

    @cached_property
    def queue(self) -> asyncio.Task[tuple[State, ClusterSnapshot] | None]:
        """What a new leader would know, read once for all checks. None if there is no Queue tenant."""
        return asyncio.create_task(self._look())

    async def policy_spec(self) -> Json:
        """As it is stored."""
        spec: Json = (await self.client.find(custom.kind(POLICY), POLICY.only_name) or {}).get("spec", {})
        return spec

    async def _look(self) -> tuple[State, ClusterSnapshot] | None:
        if not self.is_cluster:
            return None
        await (reader := ReadOnlyView(self.client)).load()
        return (reader.state, await reader.look()) if reader.state.queues else None


Check = Callable[[Patient], Awaitable[list[Finding]]]
"""It finds nothing where it does not apply."""
