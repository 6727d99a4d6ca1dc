"""Keep on the hub a copy of the ledger's rows of the fleet's tenants, for `fleetshare report` there."""

import asyncio
import time

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import parts, upkeep
from fleetshare.cluster.ledger.parts import KIND, Part
from fleetshare.engine.scheduler.model import FLEET
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import Json
from fleetshare.kube.workqueue import WorkQueue

_ALL = ""


class Mirror:
    def __init__(self, client: Client, hub: Client, cluster: str) -> None:
        self._client, self._hub, self._cluster = client, hub, cluster
        self._queue = WorkQueue[str]("ledger", self._copy)
        self._unsent: dict[str, Part] = {}

    async def run(self) -> None:
        self.review()
        await self._queue.run()

    def written(self, name: str, part: Part) -> None:
        self._unsent[name] = part
        self._queue.add(name)

    def review(self) -> None:
        self._queue.add(_ALL)

    async def _copy(self, name: str) -> None:
        if name == _ALL:
            await self._compare()
        elif part := self._unsent.get(name):
            await self._send(name, part)
            if self._unsent[name] is part:
                del self._unsent[name]

    async def _compare(self) -> None:
        """What the cluster has lost stays on the hub, until it is as old as would be dropped here."""
        copies = await self._hub.items(KIND, self._cluster, labelSelector=parts.MONTH_LABEL)
        there = {each.name: each for each in await asyncio.to_thread(lambda: list(map(_outline, copies)))}
        for item in await self._client.items(KIND, SYSTEM_NAMESPACE, labelSelector=parts.MONTH_LABEL):
            copy = there.get(name := item["metadata"]["name"])
            if copy and copy.part and copy.until >= item["spec"].get("until", 0):
                continue
            if part := (stored := await asyncio.to_thread(parts.read, item)).part:
                await self._send(name, part)
                there[name], stored.part = stored, upkeep.only(part, lambda _: False)
        for each in upkeep.expired(there.values(), time.time()):
            await self._hub.delete(KIND, each.name, self._cluster)

    async def _send(self, name: str, part: Part) -> None:
        def made() -> Json:
            return parts.manifest(
                name, self._cluster, upkeep.only(part, lambda x: x.groups == FLEET), part.until
            )

        await self._hub.apply(await asyncio.to_thread(made))


def _outline(item: Json) -> parts.Stored:
    found = parts.read(item)
    found.part = found.part and upkeep.only(found.part, lambda _: False)
    return found
