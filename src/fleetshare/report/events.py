"""Events, as reports need them."""

from typing import NamedTuple

import msgspec

from fleetshare.kube.client import Client
from fleetshare.kube.kinds import EVENT, Meta, Wire, seconds, version_number

OURS = "source=fleetshare"
EVICTIONS = ("Reclaimed", "Displaced", "TakenBack", "Moved", "EvictedIdle", "TimeLimitReached")


class _Subject(Wire):
    kind: str = ""
    name: str = ""
    uid: str = ""


class EventWire(Wire):
    metadata: Meta
    involved_object: _Subject = msgspec.field(default_factory=_Subject)
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None


class Event(NamedTuple):
    """They sort by age."""

    at: float
    version: int
    namespace: str
    kind: str
    name: str
    uid: str
    """These three are of its subject."""
    reason: str
    message: str


def read(wire: EventWire) -> Event:
    meta, subject = wire.metadata, wire.involved_object
    when = seconds(wire.last_timestamp or wire.event_time), version_number(meta.resource_version)
    return Event(*when, meta.namespace, subject.kind, subject.name, subject.uid, wire.reason, wire.message)


async def find(client: Client, namespace: str, *selectors: str) -> list[Event]:
    """The oldest first."""
    items = await client.items(EVENT, namespace, fieldSelector=",".join(selectors))
    return sorted(read(msgspec.convert(each, EventWire)) for each in items)
