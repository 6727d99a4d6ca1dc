"""`fleetshare report`: read the ledger, a tenant's copy or a hub's, and add its rows up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import meter, parts, upkeep
from fleetshare.cluster.ledger.parts import KIND, Gap, Ledger, Part, What
from fleetshare.engine.scheduler.model import FLEET
from fleetshare.engine.usage import period_of
from fleetshare.engine.words import duration, moment
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError, NotFoundError
from fleetshare.report import fleet_view, status

_BEHIND_SECONDS = 300
_MOST_NAMED = 3


class Range(NamedTuple):
    start: int
    end: int
    """The midnight after its last day."""

    def months(self) -> Iterator[str]:
        at = self.start
        while at < self.end:
            yield parts.day_of(at)[:7]
            at = int(period_of("Month", at)[1])


class Source(NamedTuple):
    cluster: str
    parts: list[Part]


@dataclass(repr=False)  # `asyncio.run` takes that of its result, which is a second's work
class Found:
    span: Range
    namespace: str
    sources: list[Source] = field(default_factory=list)
    fleet_groups: Mapping[str, str] = field(default_factory=dict)
    behind: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counted_until: int = 0
    is_copy: bool = False

    def rows(self) -> Iterator[tuple[str, Part, What, int, int]]:
        """Each with its cluster, and its time in millionths of an hour."""
        for cluster, own in self.sources:
            for part in own:
                for what, time, borrowed in part.in_millionths():
                    if self.namespace in ("", what.tenant):
                        yield cluster, part, what, time + borrowed, borrowed

    def group_of(self, what: What) -> str:
        return (
            self.fleet_groups.get(what.tenant, "") if what.groups == FLEET else what.groups.rpartition("/")[2]
        )


async def read(client: Client, span: Range, namespace: str, now: float, *, needs_days: bool) -> Found:
    found = Found(span, namespace)
    try:
        ledgers = await _ledgers(client, found)
    except NotFoundError:
        raise KubeError(status.NO_CRDS) from None
    except ForbiddenError:
        found.namespace, found.is_copy = namespace or client.default_namespace, True
        ledgers = {"": await _published(client, found)}
    for cluster, ledger in sorted(ledgers.items()):
        where = f"cluster {cluster}: " * bool(cluster)
        own = [each for each in ledger.parts if each.until > span.start and each.start < span.end]
        _check_months(own, span, needs_days=needs_days)
        found.sources.append(Source(cluster, own))
        found.warnings += [f"{where}{upkeep.damage(each)}" for each in ledger.damaged]
        found.warnings += [f"{where}{each}" for each in _doubts(ledger.parts, own, span)]
        until = max((each.until for each in ledger.parts), default=0)
        found.counted_until = max(found.counted_until, min(until, span.end))
        if cluster and until < min(span.end, now - _BEHIND_SECONDS):
            found.behind.append(cluster)
            since = f"its rows end at {moment(until)}" if until else "it has sent no rows of this time"
            found.warnings.append(f"cluster {cluster} is behind: {since}")
        elif not cluster and until < min(span.end, now - _BEHIND_SECONDS) and not found.is_copy:
            found.warnings.append(f"nothing is recorded from {moment(max(until, span.start))} on")
    return found


async def _ledgers(client: Client, found: Found) -> dict[str, Ledger]:
    """By cluster. On a hub that is a cluster too, the fleet's rows are in the copies."""
    fleet, selector = (
        await fleet_view.read(client),
        f"{parts.MONTH_LABEL} in ({','.join(found.span.months())})",
    )
    stored = defaultdict[str, list[parts.Stored]](list, {name: [] for name in fleet.members} if fleet else {})
    for item in await client.items(KIND, "" if fleet else SYSTEM_NAMESPACE, labelSelector=selector):
        name, each = item["metadata"]["namespace"], parts.read(item)
        if fleet and each.part and name == SYSTEM_NAMESPACE:
            each.part = upkeep.only(each.part, lambda what: what.groups != FLEET)
        stored["" if name == SYSTEM_NAMESPACE else name].append(each)
    tenants = fleet.allocators.items() if fleet else ()
    found.fleet_groups = {each.spec.namespace or name: each.spec.group for name, each in tenants}
    return {name: parts.ledger(own) for name, own in stored.items()} or {"": Ledger()}


async def _published(client: Client, found: Found) -> Ledger:
    try:
        item = await client.find(KIND, parts.PUBLISHED, found.namespace)
        own = parts.read_published(item) if item else []
    except ForbiddenError as error:
        raise KubeError(f"{error}. To see one tenant, pass --namespace") from None
    except ValueError as error:
        raise KubeError(
            f"{KIND.kind} {parts.PUBLISHED} in {found.namespace} cannot be read: {error}"
        ) from None
    found.warnings.append(f"you may see only {found.namespace}, whose rows are published once an hour")
    return Ledger(own)


def _check_months(own: Iterable[Part], span: Range, *, needs_days: bool) -> None:
    for part in (each for each in own if each.is_month):
        start, end = period_of("Month", part.start)
        if needs_days or start < span.start or end > span.end:
            raise KubeError(
                f"the days of {part.month} are no longer kept; ask for whole months, and not --by day"
            )


def _doubts(every: list[Part], own: list[Part], span: Range) -> Iterator[str]:
    def within(gaps: Iterable[Gap]) -> list[Gap]:
        return [
            (max(a, span.start), min(b, span.end))
            for a, b in meter.merged(gaps)
            if a < span.end and b > span.start
        ]

    if own and own[0].start > span.start and own[0] is every[0]:
        yield f"nothing is recorded from {moment(span.start)} until {moment(own[0].start)}"
    if holes := within(parts.holes(every)):
        yield f"nothing is recorded {_times(holes)}"
    for month in sorted({each.month for each in own if each.is_month} - parts.whole_months(own)):
        yield f"some rows of {month} are missing, as a part of it is"
    if gaps := within(each for part in own for each in part.gaps):
        yield f"the leader did not see the pods {_times(gaps)}, so any that were deleted then may be missing"


def _times(gaps: Sequence[Gap]) -> str:
    named = ", ".join(
        f"for {duration(end - start)} from {moment(start)}" for start, end in gaps[:_MOST_NAMED]
    )
    rest = gaps[_MOST_NAMED:]
    return named + f" and for {duration(sum(b - a for a, b in rest))} at {len(rest)} more times" * bool(rest)
