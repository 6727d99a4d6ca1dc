"""Admit a change only once room for it is written into every limit that it adds to.

The writes are conditional on `resourceVersion`, so of two replicas that race, one decides again. Changes
that arrive during a write share the next one.
"""

import asyncio
import logging
import random
import time
from collections import Counter as Counts
from contextlib import suppress
from dataclasses import dataclass, field, replace

from fleetshare.admission import judge, native
from fleetshare.admission.review import Change, Verdict
from fleetshare.api.limits import LIMITS
from fleetshare.cluster import status
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.limits.counting import Count, Counter
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.quota import quotas
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConflictError, KubeError, NotFoundError
from fleetshare.kube.kinds import RESOURCE_QUOTA, Json, Kind

_DECIDE_SECONDS = 8
_RETRY_SECONDS = 0.05
_LONGEST_GAP_SECONDS = 0.05

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Waiting:
    change: Change
    answer: asyncio.Future[Verdict]
    opened: set[Limit] = field(default_factory=set)


@dataclass(slots=True)
class _Line:
    """The changes that wait in one namespace."""

    waiting: list[_Waiting] = field(default_factory=list)
    doubts: int = 0
    """How many of them came while the cache may have lacked a limit."""
    deleted: set[str] = field(default_factory=set)
    """The UIDs of limits that are gone, and still in the cache."""
    task: asyncio.Task[None] | None = None
    failure: str = ""
    """Of the last round, if the API server refused or failed."""


def _undecided(line: _Line | None) -> Verdict:
    cause = f" ({line.failure}; `fleetshare doctor` finds the cure)" if line and line.failure else ""
    return Verdict(f"Fleetshare could not record a reservation in time{cause}; try again", status=503)


class _NotYetError(Exception):
    """A limit is new or changed, and this replica cannot count it yet."""


class Gatekeeper:
    def __init__(self, client: Client, watcher: Watcher, counter: Counter) -> None:
        self.outcomes: Counts[str] = Counts()
        """Of reviews: allowed, refused or undecided. Of writes: written or conflict."""
        self._client, self._watcher, self._counter = client, watcher, counter
        self._limits = watcher.state.limits
        self._lines: dict[str, _Line] = {}

    async def admit(self, change: Change, revision: str) -> Verdict:
        """`revision` says which limits there were when the webhook was last registered."""
        verdict = Verdict()
        if change.new is not None:
            limits = self._applying(change.namespace)
            cut_off = not all(self._watcher.informers[each.kind].watching for each in LIMITS)
            doubtful = cut_off or revision != self._limits.revision
            if doubtful or judge.too_large(change, limits) or judge.needs(change, limits, time.time()):
                try:
                    async with asyncio.timeout(_DECIDE_SECONDS):
                        verdict = await self._decide(change, doubtful)
                except TimeoutError:
                    verdict = _undecided(self._lines.get(change.namespace))
            verdict = replace(verdict, warnings=verdict.warnings + judge.warnings(change, limits))
        outcome = "allowed" if not verdict.refusal else "undecided" if verdict.status == 503 else "refused"
        self.outcomes[outcome] += 1
        return verdict

    def _applying(self, namespace: str) -> list[Limit]:
        return [limit for limit in self._limits.of(namespace) if limit.applies]

    async def _decide(self, change: Change, doubtful: bool) -> Verdict:
        state, namespace = self._watcher.state, change.namespace
        if native.refusal(change, state.quotas.get(namespace, ())):
            # Our own refusal comes first, as it would without this. And the cache may be behind.
            verdict = await self._queue(replace(change, dry_run=True), doubtful)
            if verdict.refusal:
                return verdict
            with suppress(KubeError):
                live = map(quotas.from_manifest, await self._client.items(RESOURCE_QUOTA, namespace))
                if refusal := native.refusal(change, live):
                    return Verdict(refusal)
        return await self._queue(change, doubtful)

    async def _queue(self, change: Change, doubtful: bool) -> Verdict:
        line = self._lines.get(change.namespace)
        if line is None:
            line = self._lines[change.namespace] = _Line()
            line.task = asyncio.create_task(self._serve(change.namespace, line))
        verdict: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        line.waiting.append(_Waiting(change, verdict))
        line.doubts += doubtful
        return await verdict

    async def _serve(self, namespace: str, line: _Line) -> None:
        while True:
            line.waiting = [each for each in line.waiting if not each.answer.done()]
            if not line.waiting:
                del self._lines[namespace]
                return
            began = time.monotonic()
            try:
                async with asyncio.timeout(_DECIDE_SECONDS), self._counter.lock(namespace):
                    await self._round(namespace, line)
            except ConflictError:
                self.outcomes["conflict"] += 1
            except Exception as error:
                if not isinstance(error, _NotYetError):
                    expected = isinstance(error, KubeError | TimeoutError)
                    line.failure = str(error) if expected else ""
                    log.warning(
                        "cannot reserve",
                        extra={"namespace": namespace, "error": str(error)},
                        exc_info=not expected,
                    )
                await asyncio.sleep(_RETRY_SECONDS * random.uniform(1, 4))
            else:
                line.failure = ""
                if any(not each.answer.done() for each in line.waiting):
                    # Writes are the cost of admission, and a replica that never pauses wins every race.
                    # A gap of half the write gathers more into the next, and lets another replica read.
                    await asyncio.sleep(min((time.monotonic() - began) / 2, _LONGEST_GAP_SECONDS))

    async def _round(self, namespace: str, line: _Line) -> None:
        """Decide all that wait, store the books, and only then answer."""
        batch = list(line.waiting)
        if doubts := line.doubts:
            await self._reread(namespace, line)
            line.doubts -= doubts

        now = time.time()
        limits = [limit for limit in self._applying(namespace) if limit.subject.meta.uid not in line.deleted]
        touched = {limit for each in batch for limit in judge.needs(each.change, limits, now)}
        counts = {limit: self._count(limit) for limit in limits if limit in touched}
        books = {limit: count.book for limit, count in counts.items()}
        before = {limit: dict(book.reservations) for limit, book in books.items()}
        verdicts = [
            Verdict(refusal)
            if (refusal := judge.too_large(each.change, limits))
            else judge.decide(each.change, books, now, each.opened)
            for each in batch
        ]

        # Everything to be written is fixed here, so each write is conditional on what it was decided from.
        writes = [
            (limit, limit.subject, limit.status_for(count.book, count.versions))
            for limit, count in counts.items()
            if count.book.reservations != before[limit]
        ]
        for limit, subject, fields in writes:
            kind, meta = custom.kind(limit.definition), subject.meta
            try:
                await status.patch(
                    self._client, self._watcher, kind, subject, status.merge_patch(subject.status, fields)
                )
            except (ConflictError, NotFoundError):
                if current := await self._client.find(kind, meta.name, namespace):
                    self._watcher.learn(current)
                else:
                    line.deleted.add(meta.uid)
                raise ConflictError(409, "a limit changed") from None
            self.outcomes["written"] += 1
        for each, verdict in zip(batch, verdicts, strict=True):
            if not each.answer.done():
                each.answer.set_result(verdict)

    def _count(self, limit: Limit) -> Count:
        if count := self._counter.from_cache(limit):
            return count
        if not limit.is_counted:
            raise _NotYetError
        return Count(limit.stored_book(), limit.counted_versions)

    async def _reread(self, namespace: str, line: _Line) -> None:
        cached = {limit.subject.meta.uid for limit in self._limits.of(namespace)}
        lists = await asyncio.gather(*(self._items(custom.kind(each), namespace) for each in LIMITS))
        for item in (item for items in lists for item in items):
            cached.discard(item["metadata"]["uid"])
            self._watcher.learn(item)
        line.deleted |= cached

    async def _items(self, kind: Kind, namespace: str) -> list[Json]:
        try:
            return await self._client.items(kind, namespace)
        except NotFoundError:  # its CRD is deleted, and its objects with it
            return []
