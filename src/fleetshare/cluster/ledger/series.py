"""Use, share and waiting over time, for the dashboard. No I/O."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

from msgspec import structs

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.ledger.meter import Rows, groups_of
from fleetshare.cluster.ledger.parts import Part, Series
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.usage import HOUR

STEPS = (HOUR // 4, HOUR // 2, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR, 24 * HOUR)
"""Each divides the next. A day has the shortest with which all its series have at most `_MOST_STEPS`."""
_MOST_STEPS = 12_000

Sample: TypeAlias = tuple[tuple[str, str, str], tuple[float, float]]
"""A tenant, a key and its groups; and the GPUs of its share, and those that it waits for."""


def samples(state: State, allocation: Allocation) -> Iterator[Sample]:
    keys = list(resources.only_gpus(allocation.pool))
    for name, tenant in allocation.tenants.items():
        share, waiting = {**tenant.share, **state.live.tenants.get(name, {})}, state.waiting(name, keys)
        for key in keys:
            yield (name, key, groups_of(tenant)), (share.get(key, 0) / MILLI, waiting.get(key, 0) / MILLI)


def extended(part: Part, until: int, new: Rows, sampled: Sequence[Sample]) -> Part:
    """`new` and `sampled` are taken to be even from where it ends until then."""
    used = Counter[tuple[str, str]]()
    for what, times in new.items():
        for key in {what.key, resources.plain(what.key)}:
            used[what.tenant, key] += sum(times)
    old, seconds = {(each.tenant, each.key, each.groups): each for each in part.series}, until - part.until
    added = {
        name: totals
        for name, (share, waiting) in sampled
        if any(totals := (used[name[:2]], share * seconds, waiting * seconds))
    }
    names = sorted(old.keys() | added.keys())
    step = next((x for x in STEPS if x >= part.step and len(names) * STEPS[-1] <= x * _MOST_STEPS), STEPS[-1])
    before, first = times_of(part), part.start // step
    count = len(times_of(structs.replace(part, until=until, step=step)))
    spread = [(start // step - first, (end - start) / seconds) for start, end in cut(part.until, until, step)]

    def line(earlier: Sequence[int], total: float) -> list[int]:
        found = [0] * count
        for (start, _), amount in zip(before, earlier, strict=False):
            found[start // step - first] += amount
        for index, portion in spread:
            found[index] += round(total * portion)
        return found

    def series(name: tuple[str, str, str]) -> Series:
        lines = (x.used, x.share, x.waiting) if (x := old.get(name)) else ([], [], [])
        return Series(*name, *map(line, lines, added.get(name, (0, 0, 0))))

    return structs.replace(part, step=step, series=list(map(series, names)))


def times_of(part: Part) -> list[tuple[int, int]]:
    """The start and end of each of its steps."""
    return cut(part.start, part.until, part.step or STEPS[-1])


def cut(start: int, end: int, step: int) -> list[tuple[int, int]]:
    """At each multiple of `step`."""
    return list(pairwise((start, *range((start // step + 1) * step, end, step), end))) if start < end else []
