"""Use against share over time, from the ledger."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from fleetshare.cluster.ledger import parts, series, upkeep
from fleetshare.cluster.ledger.parts import KIND, Part, Stored
from fleetshare.engine.usage import HOUR
from fleetshare.kube.client import Client
from fleetshare.kube.informer import Informer, Whole
from fleetshare.kube.kinds import Key
from fleetshare.report.words import some

SPANS = {"day": (24 * HOUR, HOUR // 4), "week": (168 * HOUR, HOUR), "month": (720 * HOUR, 4 * HOUR)}
"""Each with its step."""
_MOST_UNSEEN = 0.1  # of a step. While no replica ran, pods that were deleted are not counted
_LAG_SECONDS = 300  # of a cluster's copy on the hub, when all is well
_KEPT_SECONDS = SPANS["month"][0]


class Step(NamedTuple):
    """Its figures are means, in GPUs."""

    start: int
    end: int
    used: float
    share: float
    waiting: float


class Chart(msgspec.Struct):
    start: float
    end: float
    steps: list[Step]
    """Time that is not recorded has none."""
    notes: list[str]


def informer(client: Client, where: str, tenant: str) -> Informer[list[Stored]]:
    selectors = {"labelSelector": parts.MONTH_LABEL}
    return Informer(
        client, KIND, Whole, partial(_read, tenant), _ignore, namespace=where, selectors=selectors
    )


def informer_of_copy(client: Client, tenant: str) -> Informer[list[Stored]]:
    selectors = {"fieldSelector": f"metadata.name={parts.PUBLISHED}"}
    return Informer(client, KIND, Whole, _read_copy, _ignore, namespace=tenant, selectors=selectors)


def chart(
    records: Mapping[Key, list[Stored]],
    is_wanted: Callable[[str], bool],
    key: str,
    span: str,
    now: float,
) -> Chart:
    """`records` are by cluster and name, and `is_wanted` takes a tenant."""
    length, step = SPANS[span]
    start, by_cluster = int(now - length), defaultdict[str, list[Stored]](list)
    for (cluster, _), own in records.items():
        by_cluster[cluster] += own
    means, notes = dict[str, dict[int, Step]](), list[str]()
    for cluster, own in by_cluster.items():
        ledger, pieces = parts.ledger(own), defaultdict[int, list[Step]](list)
        notes += map(upkeep.damage, ledger.damaged)
        for each in (each for part in ledger.parts for each in _steps(part, is_wanted, key)):
            for begin, end in series.cut(max(start, each.start), each.end, step):
                pieces[begin // step].append(each._replace(start=begin, end=end))
        if pieces:
            means[cluster] = {index: _mean(found) for index, found in pieces.items()}
    steps, lacking, firsts = [], set[str](), {name: min(own) for name, own in means.items()}
    for index in sorted({index for own in means.values() for index in own}):
        if absent := [name for name, own in means.items() if index > firsts[name] and index not in own]:
            lacking.update(absent * ((index + 1) * step < now - _LAG_SECONDS))
        else:
            found = [own[index] for own in means.values() if index in own]
            steps.append(_sum(found, [1] * len(found)))
    if lacking:
        notes.append(
            f"Some time is left out, as the hub lacks the records of {some(sorted(lacking))} for it."
        )
    return Chart(start, now, steps, notes)


def _steps(part: Part, is_wanted: Callable[[str], bool], key: str) -> Iterator[Step]:
    own = [each for each in part.series if each.key == key and is_wanted(each.tenant)]
    lines = ([x.used for x in own], [x.share for x in own], [x.waiting for x in own])
    sums = [dict(enumerate(map(sum, zip(*each, strict=False)))) for each in lines]
    for index, (start, end) in enumerate(series.times_of(part)):
        if sum(max(0, min(end, b) - max(start, a)) for a, b in part.gaps) > _MOST_UNSEEN * (end - start):
            continue
        yield Step(start, end, *(each.get(index, 0) / (end - start) for each in sums))


def _mean(steps: list[Step]) -> Step:
    seconds = sum(each.end - each.start for each in steps)
    return _sum(steps, [(each.end - each.start) / seconds for each in steps])


def _sum(steps: list[Step], weights: list[float]) -> Step:
    def total(figures: list[float]) -> float:
        return round(sum(each * weight for each, weight in zip(figures, weights, strict=True)), 2)

    return Step(
        min(each.start for each in steps),
        max(each.end for each in steps),
        total([each.used for each in steps]),
        total([each.share for each in steps]),
        total([each.waiting for each in steps]),
    )


def _read(tenant: str, wire: Whole) -> list[Stored] | None:
    if wire.manifest.get("spec", {}).get("until", 0) < time.time() - _KEPT_SECONDS:
        return None
    found = parts.read(wire.manifest)
    found.part = found.part and _slim(upkeep.only(found.part, lambda what: tenant in ("", what.tenant)))
    return [found]


def _read_copy(wire: Whole) -> list[Stored]:
    try:
        own = parts.read_published(wire.manifest)
    except ValueError as error:
        return [Stored(parts.PUBLISHED, "", 0, None, str(error)[:200])]
    return [Stored(each.name, "", each.until, _slim(each)) for each in own if not each.is_month]


def _slim(part: Part) -> Part:
    return msgspec.structs.replace(part, rows=[])


def _ignore(*_: object) -> None:
    """A chart is drawn when it is asked for."""
