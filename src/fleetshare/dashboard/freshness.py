"""What is not current, since when, and why.

Watches are opened anew every few seconds. So an expired token, a lost right, a hung server and a dead
connection all show in one way: the watch has not been heard from.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Protocol

import msgspec

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.queueing.listings import Listing, fingerprint
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.kinds import LEASE, Key, Kind, seconds

WATCH_SECONDS = 4, 5
QUIET_SECONDS = 10
LOADING = "it is being loaded"
_LOOK_SECONDS = 1.5

Part = Literal["shares", "queue", "nodes", "reservations", "evictions", "history"]


class Stale(msgspec.Struct):
    parts: list[Part]
    """None if it is only some of their figures."""
    since: float | None
    """None for what has never been read."""
    why: str


class Source(Protocol):
    kind: Kind
    current_at: float
    fault: KubeError | None


class Seen(NamedTuple):
    """A source, as it was when the figures were made."""

    source: Source
    current_at: float
    parts: tuple[Part, ...]


class Pulse:
    """A leader's Lease. Clocks differ, so after the first look this goes by when it was seen to change."""

    kind = LEASE

    def __init__(self, client: Client, name: str, who: str) -> None:
        self.current_at, self.alive_at = 0.0, 0.0
        self.fault: KubeError | None = None
        self._client, self._name, self._who = client, name, who

    async def run(self) -> None:
        last: str | None = None
        while True:
            try:
                async with asyncio.timeout(QUIET_SECONDS / 2):
                    lease = await self._client.find(LEASE, self._name, SYSTEM_NAMESPACE) or {}
                renewed, now = lease.get("spec", {}).get("renewTime") or "", time.time()
                if renewed and renewed != last:
                    is_next = self.current_at > now - QUIET_SECONDS / 2
                    self.alive_at = now if is_next else min(now, seconds(renewed))
                last, self.current_at, self.fault = renewed, now, None
            except KubeError as error:
                self.fault = error
            except TimeoutError:
                self.fault = None
            await asyncio.sleep(_LOOK_SECONDS)

    def silence(self, parts: Iterable[Part]) -> list[Stale]:
        if self.current_at <= self.alive_at + QUIET_SECONDS:
            return []
        why = f"no {self._who} is running; an admin can run `fleetshare doctor`"
        return [Stale(list(parts), self.alive_at or None, why)]


class Lag(Listener):
    """Which tenants' listings have stood still for long, though their pods are others."""

    def __init__(self) -> None:
        self._pods = Counter[str]()
        self._differing: dict[str, tuple[Listing, float]] = {}

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self._pods[key[0]] += fingerprint(new) - fingerprint(old)

    def overdue(self, listed: Mapping[Key, Listing], now: float) -> dict[str, float]:
        """Each with since when."""
        self._differing = {
            name: before if (before := self._differing.get(name)) and before[0] is each else (each, now)
            for (name, _), each in listed.items()
            if each.figures and each.figures.pods != self._pods[name]
        }
        return {name: since for name, (_, since) in self._differing.items() if since < now - QUIET_SECONDS}


def of(sources: Iterable[Seen], client: Client, role: str, now: float) -> list[Stale]:
    """One for each cause. `role` is the one that has all the rights."""
    by_cause = defaultdict[str | None, list[Seen]](list)
    for each in sources:
        fault = each.source.fault
        if each.current_at < now - QUIET_SECONDS or (
            isinstance(fault, ApiError) and fault.status in (401, 403)
        ):
            by_cause[_cause(each, client, now)].append(each)
    found = []
    for cause, own in by_cause.items():
        kinds = ", ".join(sorted({each.source.kind.plural for each in own}))
        parts = list(dict.fromkeys(part for each in own for part in each.parts))
        since = min((each.current_at for each in own if each.current_at), default=None)
        found.append(Stale(parts, since, cause or f"you may not read {kinds}; ask for {role}"))
    return found


def _cause(seen: Seen, client: Client, now: float) -> str | None:
    """None if a right is missing."""
    source = seen.source
    if isinstance(source.fault, ForbiddenError):
        return None
    if isinstance(source.fault, NotFoundError):
        return f"the cluster has no {source.kind.plural}; run `fleetshare install`"
    if trouble := client.credentials.trouble:
        return f"your credentials cannot be renewed, as {trouble}"
    if source.fault and "timed out" not in str(source.fault):
        return str(source.fault)
    if source.current_at >= now - QUIET_SECONDS or not (source.current_at or source.fault):
        return LOADING
    return f"{client.server} does not answer"
