"""Write the ledger: when a term begins, and then once a minute.

Each write counts from where the stored part ends. So after any failure that is read again, and no more is to
be done: whether the write landed, or another leader's did, shows there.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from msgspec import structs

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.ledger import meter, parts, series
from fleetshare.cluster.ledger.meter import Meter, Rows
from fleetshare.cluster.ledger.parts import KIND, Memory, Part, Stored
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import inputs
from fleetshare.engine.measure import Measure
from fleetshare.engine.usage import Averages, Period, period_of
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConflictError, ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.threads import in_turns, until_set

EVERY_SECONDS = 60
LAG_SECONDS = 5
"""What is younger is left for the next write, so that the news of a pod's end has come."""
_RETRY_SECONDS, _PATIENCE_SECONDS = 0.2, 2
_PERIODS: tuple[Period, ...] = ("Month", "Week", "Day")

Totals: TypeAlias = dict[str, dict[tuple[str, str], int]]
"""GPU-seconds, by tenant, and by its groups and key."""

log = logging.getLogger(__name__)


class Keeper:
    """Lasts one term of leadership, through any pause."""

    def __init__(self, client: Client, state: State, is_watching: Callable[[], bool]) -> None:
        self.meter, self.memory = Meter(state), Memory()
        self.allocation: Allocation | None = None
        self.until = 0
        """Up to when the ledger has counted. 0 until it has been read."""
        self.totals: dict[Period, Totals] = {}
        """Of the periods that `until` lies in."""
        self.is_read, self.is_written = asyncio.Event(), asyncio.Event()
        """The first is also set if it cannot be read."""
        self.first_write_after: asyncio.Event | None = None
        """A count goes over all pods, so it lets a new leader's first decision go ahead."""
        self.on_write: list[Callable[[str, Part], None]] = []
        self._client, self._state, self._is_watching = client, state, is_watching
        self._last: Stored | None = None
        self._taken: set[str] = set()
        self._is_stale = True
        self._is_allocated = asyncio.Event()

    def allocated(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self.meter.allocated(allocation, time.time())
        self._is_allocated.set()

    def read_again(self) -> None:
        """Before the next write."""
        self._is_stale = True

    async def run(self) -> None:
        due, delay = time.time(), _RETRY_SECONDS
        while True:
            try:
                if self._is_stale:
                    await self._read()
                self.is_read.set()
                await self._is_allocated.wait()
                if urgent := self.first_write_after:
                    self.first_write_after = None
                    await until_set(urgent, LAG_SECONDS)
                if not self._is_watching():
                    await asyncio.sleep(LAG_SECONDS if self.is_written.is_set() else _RETRY_SECONDS)
                    continue
                # By `due` and not the clock: one that has been frozen has yet to hear what happened since.
                await self._write_up_to(int(due) - LAG_SECONDS)
                self.is_written.set()
                due, delay = max(due + EVERY_SECONDS, time.time() + LAG_SECONDS), _RETRY_SECONDS
                await asyncio.sleep(due - time.time())
                await asyncio.sleep(min(time.time() - due, LAG_SECONDS))  # a stall has held up the news too
            except Exception as error:
                self._is_stale = True
                if delay > _PATIENCE_SECONDS or isinstance(error, (NotFoundError, ForbiddenError)):
                    self.is_read.set()
                if not isinstance(error, ConflictError):
                    extra = {"error": without_token(str(error))}
                    log.warning(
                        "cannot keep the ledger", extra=extra, exc_info=not isinstance(error, KubeError)
                    )
                await asyncio.sleep(delay)
                delay = min(2 * delay, EVERY_SECONDS)

    async def _read(self) -> None:
        now = time.time()
        months = ",".join({parts.day_of(at)[:7] for at in (now, period_of("Month", now)[0] - 1)})
        items = await self._client.items(
            KIND, SYSTEM_NAMESPACE, labelSelector=f"{parts.MONTH_LABEL} in ({months})"
        )
        items = items or await self._client.items(KIND, SYSTEM_NAMESPACE, labelSelector=parts.MONTH_LABEL)
        stored = await asyncio.to_thread(lambda: list(map(parts.read, items)))
        found, held = parts.ledger(stored), self._last and self._last.part
        self._taken = {each.name for each in stored}
        self._last = next((x for x in stored if found.parts and x.part is found.parts[-1]), None)
        until = max((x.until for x in stored if x.until <= now), default=0) or int(now) - LAG_SECONDS
        if held and held.until >= until and not (found.parts and found.parts[-1].until >= held.until):
            self._last, until = Stored("", "", held.until, held), held.until  # it is written anew
            found.parts = [*(each for each in found.parts if each.until <= held.start), held]
        elif found.parts:
            until = max(until, found.parts[-1].until)
        self.totals, self.until = await asyncio.to_thread(_totals, found.parts, until), until
        published_at = self.memory.published_at
        self.memory = next((each.memory for each in reversed(found.parts) if each.memory), self.memory)
        self.memory.published_at = max(published_at, self.memory.published_at)
        self._is_stale = False

    async def _write_up_to(self, until: int) -> None:
        while self.until < until or self._last is None:
            day_ends = int(period_of("Day", self.until)[1])
            await self._write(max(self.until, min(until, day_ends)), day_ends)
            if self.until == day_ends:
                await self._read()

    async def _write(self, until: int, day_ends: int) -> None:
        last, start, new = self._last, self.until, Rows()
        async for _ in in_turns(self.meter.count(start, until, new)):
            pass
        assert self.allocation is not None
        sampled = [each async for each in in_turns(series.samples(self._state, self.allocation))]
        is_open = last and last.part and not last.part.is_closed and last.part.until == start
        part = last.part if last and last.part and is_open else Part(parts.day_of(start), start, start)
        gaps, memory = meter.merged(part.gaps + self.meter.gaps(start, until)), self._remembered(new, until)
        part = await asyncio.to_thread(_with, part, new, sampled, until, day_ends)
        part = structs.replace(part, gaps=gaps, memory=memory)
        name, version = (
            (last.name, last.version) if last and is_open and last.name else (self._name(part), "")
        )
        manifest = await asyncio.to_thread(parts.manifest, name, SYSTEM_NAMESPACE, part, until, version)
        written = await (self._client.replace(manifest) if version else self._client.create(manifest))
        self._taken.add(name)
        self._last = Stored(name, written["metadata"]["resourceVersion"], until, part)
        memory.published_at = self.memory.published_at
        self.until, self.memory = until, memory
        for period, totals in self.totals.items():
            add_up(totals, new)
            if period_of(period, until)[0] == until:
                totals.clear()
        for hear in self.on_write:
            hear(name, part)
        if last and last.part and last.name and last.part.memory and last.name != name:
            await self._strip(last)

    async def _strip(self, earlier: Stored) -> None:
        assert earlier.part is not None
        part = structs.replace(earlier.part, memory=None)
        manifest = await asyncio.to_thread(
            parts.manifest, earlier.name, SYSTEM_NAMESPACE, part, part.until, earlier.version
        )
        with suppress(ConflictError, NotFoundError):
            await self._client.replace(manifest)

    def _name(self, part: Part) -> str:
        """Two leaders choose the same, so only one can create it. A damaged part keeps its own."""
        names = (part.name + f"-{number}" * bool(number) for number in range(len(self._taken) + 1))
        return next(each for each in names if each not in self._taken)

    def _remembered(self, new: Rows, until: int) -> Memory:
        assert self.allocation is not None
        snapshot, spending, old = self.allocation.snapshot, self._state.spending, self.memory
        averages = Averages()
        if half_life := inputs.half_life(snapshot.policy_spec):
            value = Measure(self.allocation.pool, snapshot.models.worth).value_of
            used = ((x.tenant, x.user, sum(n) * value(x.key)) for x, n in new.items())
            averages = (old.averages if old.averages.at else Averages(self.until)).after(
                used, until, half_life
            )
        return Memory(
            averages,
            dict(old.credit if spending.credit is None else spending.credit),
            dict(spending.usage.spent if spending.is_judged else old.spent),
            old.of_fleet if spending.of_fleet is None else spending.of_fleet,
            old.published_at,
        )


def add_up(totals: Totals, rows: Rows) -> None:
    for what, (own, borrowed) in rows.items():
        found, key = totals.setdefault(what.tenant, {}), (what.groups, what.key)
        found[key] = found.get(key, 0) + own + borrowed


def _totals(found: list[Part], at: int) -> dict[Period, Totals]:
    totals: dict[Period, Totals] = {each: {} for each in _PERIODS}
    for part in (each for each in found if not each.is_month):
        rows = {what: [own, borrowed] for what, own, borrowed in part.rows}
        for period in (each for each in _PERIODS if part.start >= period_of(each, at)[0]):
            add_up(totals[period], rows)
    return totals


def _with(part: Part, new: Rows, sampled: list[series.Sample], until: int, day_ends: int) -> Part:
    sums = {what: (own, borrowed) for what, own, borrowed in part.rows}
    for what, (own, borrowed) in new.items():
        before = sums.get(what, (0, 0))
        sums[what] = before[0] + own, before[1] + borrowed
    rows = [(what, *sums[what]) for what in sorted(sums)]
    part = series.extended(part, until, new, sampled)
    is_full = until == day_ends or len(parts.packed((rows, part.series))) > parts.MOST_BYTES
    return structs.replace(part, rows=rows, until=until, is_closed=is_full)
