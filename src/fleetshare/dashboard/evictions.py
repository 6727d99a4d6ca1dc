"""Evictions, from their Events. They outlast those, which the API server keeps for an hour."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import msgspec

from fleetshare.dashboard import tables
from fleetshare.kube.client import Client
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import EVENT, POD, Json, Key, Wire
from fleetshare.report import events

MOST, _EVENT_SECONDS = 10_000, 3600
_FOR_WHOM = re.compile(r" ([-a-z0-9]+)(?:, which (?:waits|needs)| waits for)")


class _Source(Wire):
    component: str = ""


class _Wire(events.EventWire):
    source: _Source = msgspec.field(default_factory=_Source)


@dataclass(frozen=True, slots=True)
class Eviction:
    event: events.Event
    text: str

    def shown(self) -> Json:
        event = self.event
        return {
            "at": event.at,
            "tenant": event.namespace,
            "pod": event.name,
            "reason": event.reason,
            "message": event.message,
        }


class Evictions:
    def __init__(self, client: Client, namespace: str, on_change: Callable[[], None]) -> None:
        self.since, self.is_cut = time.time() - _EVENT_SECONDS, False
        """The list is whole from then on."""
        self._kept: dict[Key, Eviction] = {}
        self._on_change = on_change
        # Events have no watch cache, so with a selector each new watch would search again all that it skips.
        ours = {"fieldSelector": f"{events.OURS},involvedObject.kind={POD.kind}"}
        self.informer = Informer(
            client, EVENT, _Wire, _read, self._told, namespace=namespace, list_selectors=ours
        )

    def newest_first(self) -> list[Eviction]:
        found = sorted(self._kept.items(), key=lambda each: each[1].event, reverse=True)
        if len(found) > MOST:
            self._kept, self.since, self.is_cut = dict(found[:MOST]), found[MOST - 1][1].event.at, True
        return [each for _, each in found[:MOST]]

    def _told(self, key: Key, _old: Eviction | None, new: Eviction | None) -> None:
        if new is not None:
            self._kept[key] = new
            self._on_change()


def _read(wire: _Wire) -> Eviction | None:
    if wire.reason not in events.EVICTIONS or wire.source.component != "fleetshare":
        return None
    if (event := events.read(wire)).kind != POD.kind:
        return None
    tenants = event.namespace, *_FOR_WHOM.findall(event.message)
    jobs = accumulate(event.name.split("-"), "{}-{}".format)  # its job is gone, and its name began with that
    names = f"pod/{event.name}", *(f"tenant/{each}" for each in tenants), *(f"job/{each}" for each in jobs)
    return Eviction(event, tables.words((*names, event.reason, event.message)))
