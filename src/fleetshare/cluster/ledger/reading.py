"""Read the ledger under a person's own rights."""

import time
from contextlib import suppress

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import parts
from fleetshare.cluster.ledger.parts import KIND, Memory
from fleetshare.engine.usage import Usage
from fleetshare.kube.client import Client


async def latest(client: Client, namespace: str) -> Usage:
    """What the leader last remembered; or with a namespace, what it last published there."""
    found: list[parts.Part | None] = []
    if not namespace:
        month = f"{parts.MONTH_LABEL}={parts.day_of(time.time() - 90)[:7]}"
        items = await client.items(KIND, SYSTEM_NAMESPACE, labelSelector=month)
        found += (
            parts.read(each).part for each in sorted(items, key=lambda x: x["spec"].get("until", 0))[-1:]
        )
    elif item := await client.find(KIND, parts.PUBLISHED, namespace):
        with suppress(ValueError):
            found += parts.read_published(item)[-1:]
    memory = next((each.memory for each in found if each and each.memory), Memory())
    spent = {name: tuple(x for x in own if x.until > time.time()) for name, own in memory.spent.items()}
    return Usage(memory.averages.past, memory.credit, {name: own for name, own in spent.items() if own})
