"""Once an hour: name damaged parts, roll old days up into months, and publish each tenant's rows."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator

from msgspec import structs

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.ledger import meter, parts
from fleetshare.cluster.ledger.keeper import Keeper
from fleetshare.cluster.ledger.parts import KIND, MILLIONTHS, Memory, Part, Row, Stored, What
from fleetshare.cluster.problems import without_token
from fleetshare.engine.usage import HOUR, Averages
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ConflictError, KubeError
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Json, Meta

_RETRY_SECONDS, _SECONDS_A_WRITE = 60, 0.1
_TENANTS_AT_ONCE = 1000  # since all rows together take too much memory

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, client: Client, state: State, keeper: Keeper, events: Recorder) -> None:
        self.on_done: list[Callable[[], None]] = []
        self._client, self._state, self._keeper, self._events = client, state, keeper, events
        self._has_run = False
        self._published: dict[str, int] = {}
        """By tenant: a hash of its rows."""

    async def run(self) -> None:
        keeper = self._keeper
        await keeper.is_written.wait()
        await asyncio.sleep(min(HOUR, keeper.memory.published_at + HOUR - time.time()))
        while True:
            began = time.time()
            try:
                await self._look_after(began)
            except Exception as error:
                extra = {"error": without_token(str(error))}
                log.warning(
                    "cannot look after the ledger", extra=extra, exc_info=not isinstance(error, KubeError)
                )
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await asyncio.sleep(began + HOUR - time.time())

    async def _look_after(self, now: float) -> None:
        client, keeper = self._client, self._keeper
        items = await client.items(KIND, SYSTEM_NAMESPACE, labelSelector=parts.MONTH_LABEL)
        by_month = defaultdict[str, list[Json]](list)
        for item in items:
            by_month[item["metadata"]["labels"][parts.MONTH_LABEL]].append(item)
        for of_month in by_month.values():
            await self._tidy(of_month, now)
        tenants = sorted(self._state.allocators)
        self._published = {name: self._published[name] for name in tenants if name in self._published}
        for start in range(0, len(tenants), _TENANTS_AT_ONCE):
            some = set(tenants[start : start + _TENANTS_AT_ONCE])
            for namespace, own in (await asyncio.to_thread(by_tenant, items, some)).items():
                await self._publish(namespace, own)
        keeper.memory.published_at = int(now)
        if self._has_run:  # a part may have been restored
            keeper.read_again()
        self._has_run = True
        for hear in self.on_done:
            hear()

    async def _tidy(self, items: list[Json], now: float) -> None:
        """The parts of one month."""
        stored = await asyncio.to_thread(lambda: list(map(parts.read, items)))
        for item, each in zip(items, stored, strict=True):
            if each.part is None:
                meta = Meta(each.name, SYSTEM_NAMESPACE, item["metadata"]["uid"])
                self._events.record(KIND, meta, "LedgerDamaged", damage(each), warning=True)
        for part in await asyncio.to_thread(rolled_up, stored, now):
            manifest = await asyncio.to_thread(parts.manifest, part.name, SYSTEM_NAMESPACE, part, part.until)
            try:
                await self._client.create(manifest)
            except ConflictError:  # a damaged one has its name, so the days stay
                return
            stored.append(Stored(part.name, "", part.until, part))
        for each in expired(stored, now):
            options = {"preconditions": {"resourceVersion": each.version}} if each.version else None
            await self._client.delete(KIND, each.name, SYSTEM_NAMESPACE, options)

    async def _publish(self, namespace: str, own: list[Part]) -> None:
        """A tenant that has neither run nor waited since the last time is left alone."""
        waited = sum(sum(each.waiting) for part in own for each in part.series)
        until, digest = own[-1].until, hash((waited, *(row for part in own for row in part.rows)))
        if self._published.get(namespace) == digest:
            return
        averages = self._keeper.memory.averages
        own[-1].memory = Memory(Averages(averages.at, {namespace: averages.past.get(namespace, {})}))
        while len(parts.packed(own)) > 2 * parts.MOST_BYTES and len(own) > 1:
            del own[: max(1, len(own) // 10)]
        try:
            await self._client.apply(parts.manifest(parts.PUBLISHED, namespace, own, until))
            self._published[namespace] = digest
        except ApiError as error:  # as while its namespace is deleted
            log.warning(
                "cannot publish usage", extra={"namespace": namespace, "error": without_token(str(error))}
            )
        await asyncio.sleep(_SECONDS_A_WRITE)


def damage(stored: Stored) -> str:
    return (
        f"{KIND.kind} {stored.name} cannot be read ({stored.fault}). It is left as it is, and counts for "
        "nothing; put its `spec` back from a backup, or delete it."
    )


def rolled_up(stored: list[Stored], now: float) -> list[Part]:
    """The parts that a month lacks, once its days are no longer kept. A damaged day keeps them all."""
    found = parts.ledger(stored)
    days = [each for each in found.parts if not each.is_month]
    if (
        not days
        or found.damaged
        or parts.keeps_days(month := days[0].month, now)
        or not parts.is_kept(month, now)
    ):
        return []
    sums: dict[What, list[int]] = defaultdict(lambda: [0, 0])
    for what, own, borrowed in (row for day in days for row in day.in_millionths()):
        sums[what][0] += own
        sums[what][1] += borrowed
    rows: list[Row] = [(what, sums[what][0], sums[what][1]) for what in sorted(sums)]
    count, gaps = (
        len(parts.packed(rows)) // parts.MOST_BYTES + 1,
        meter.merged(x for day in days for x in day.gaps),
    )
    whole = Part(month, days[0].start, days[-1].until, [], MILLIONTHS, gaps, parts.holes(days), True)
    size, have = -(-len(rows) // count), {x.part.shard for x in stored if x.part and x.part.is_month}
    shards = (
        structs.replace(whole, rows=rows[i * size : (i + 1) * size], shard=(i, count)) for i in range(count)
    )
    return [each for each in shards if each.shard not in have]


def expired(stored: Iterable[Stored], now: float) -> list[Stored]:
    sound = [(each, each.part) for each in stored if each.part]
    months = parts.whole_months(part for _, part in sound)
    return [
        x
        for x, part in sound
        if not parts.is_kept(part.month, now) or (part.month in months and not part.is_month)
    ]


def only(part: Part, is_wanted: Callable[[What], bool]) -> Part:
    rows, series = [x for x in part.rows if is_wanted(x[0])], [x for x in part.series if is_wanted(x.what)]
    return structs.replace(part, rows=rows, series=series, memory=None)


def by_tenant(items: list[Json], tenants: Container[str]) -> dict[str, list[Part]]:
    """For each that has any rows or series: all the parts, with only those."""

    def narrowed() -> Iterator[Stored]:
        for each in map(parts.read, items):
            each.part = each.part and only(each.part, lambda what: what.tenant in tenants)
            yield each

    found, own = parts.ledger(narrowed()).parts, dict[str, list[Part]]()

    def of(tenant: str) -> list[Part]:
        if tenant not in own:
            own[tenant] = [structs.replace(each, rows=[], series=[]) for each in found]
        return own[tenant]

    for index, part in enumerate(found):
        for row in part.rows:
            of(row[0].tenant)[index].rows.append(row)
        for series in part.series:
            of(series.tenant)[index].series.append(series)
    return own
