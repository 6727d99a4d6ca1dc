"""The ledger's format. A part has the rows of a stretch of one day, or some of those of a whole month.

Each is a UsageRecord in our namespace. A day's parts follow one another with no overlap, and only the last
is written to, on condition of its version, with the time up to which it has counted. So nothing counts twice.
"""

import base64
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import msgspec

from fleetshare.api.fleet import FleetBudget
from fleetshare.api.ledger import RECORD, RecordSpec
from fleetshare.cluster import MANAGED_BY_US
from fleetshare.cluster.cache import custom
from fleetshare.engine.usage import HOUR, Averages, Spent, period_of
from fleetshare.kube.kinds import Json

KIND, VERSION = custom.kind(RECORD), 1
MONTH_LABEL = "fleetshare.dev/month"
PUBLISHED = "usage"
"""The name of the copy in a tenant's namespace, which has a list of parts."""
MILLIONTHS = 1_000_000
MOST_BYTES = 512 * 2**10
"""Of a part's rows. The API server stores about 1.5 MB, and base64 adds a third."""
_DAYS_KEPT, _MONTHS_KEPT = 62, 13

Gap: TypeAlias = tuple[int, int]


class What(NamedTuple):
    tenant: str
    user: str
    key: str
    """Its resource, with the model if it has one."""
    groups: str
    """Those above the tenant, from the top, with slashes between."""
    price: str
    """Empty if it had none."""
    currency: str


Row: TypeAlias = tuple[What, int, int]
"""With its own time, and the borrowed."""


class Series(msgspec.Struct, array_like=True, gc=False):
    """A tenant's GPU-seconds of one resource or model, for each step of a day that a part has."""

    tenant: str
    key: str
    groups: str
    used: list[int]
    share: list[int]
    waiting: list[int]

    @property
    def what(self) -> What:
        return What(self.tenant, "", self.key, self.groups, "", "")


class Memory(msgspec.Struct):
    """What a new leader goes on from. Only the last part has it."""

    averages: Averages = msgspec.field(default_factory=Averages)
    credit: dict[str, float] = {}
    spent: dict[str, tuple[Spent, ...]] = {}
    of_fleet: tuple[FleetBudget, ...] = ()
    published_at: int = 0


class Part(msgspec.Struct, omit_defaults=True):
    period: str
    """2026-12-31, or 2026-12."""
    start: int
    until: int
    rows: list[Row] = []
    per_hour: int = HOUR
    """The unit of its rows. A day has seconds, and a month the sums of its days' rounded hours."""
    gaps: list[Gap] = []
    """In these times a pod that ended and was deleted was not counted."""
    holes: list[Gap] = []
    """And in these, of a month, nothing was."""
    is_closed: bool = False
    shard: tuple[int, int] = (0, 1)
    """Which of how many, of a month."""
    memory: Memory | None = None
    step: int = 0
    """The seconds of each figure in `series`, counted from midnight. 0 if it has none."""
    series: list[Series] = []

    @property
    def month(self) -> str:
        return self.period[:7]

    @property
    def is_month(self) -> bool:
        return self.period == self.month

    @property
    def name(self) -> str:
        return f"{self.month}-part-{self.shard[0]}" if self.is_month else _utc(self.start, "%Y-%m-%d-%H%M%S")

    def in_millionths(self) -> Iterator[Row]:
        """Of an hour. Every sum is made of these, so that all add up."""
        unit = self.per_hour
        if unit == MILLIONTHS:
            return iter(self.rows)
        return (
            (what, (a * MILLIONTHS + unit // 2) // unit, (b * MILLIONTHS + unit // 2) // unit)
            for what, a, b in self.rows
        )


@dataclass(slots=True)
class Stored:
    name: str
    version: str
    until: int
    part: Part | None
    """None if it is damaged."""
    fault: str = ""


@dataclass
class Ledger:
    parts: list[Part] = field(default_factory=list)
    """Those that count, by time."""
    damaged: list[Stored] = field(default_factory=list)


_PART, _PARTS = msgspec.json.Decoder(Part), msgspec.json.Decoder(list[Part])


def day_of(at: float) -> str:
    return _utc(at, "%Y-%m-%d")


def packed(value: object) -> bytes:
    return zlib.compress(msgspec.json.encode(value))


def manifest(name: str, namespace: str, content: Part | list[Part], until: int, version: str = "") -> Json:
    labels = MANAGED_BY_US | ({MONTH_LABEL: content.month} if isinstance(content, Part) else {})
    spec = RecordSpec(version=VERSION, until=until, data=base64.b64encode(packed(content)).decode())
    meta: Json = {"labels": labels} | ({"resourceVersion": version} if version else {})
    return KIND.new(name, namespace, meta, spec=msgspec.to_builtins(spec))


def read(item: Json) -> Stored:
    meta, spec = item["metadata"], item.get("spec", {})
    found = Stored(meta["name"], meta.get("resourceVersion", ""), spec.get("until", 0), None)
    try:
        found.part = _PART.decode(_unpacked(spec))
    except (ValueError, zlib.error) as error:
        found.fault = str(error)[:200]
    return found


def read_published(item: Json) -> list[Part]:
    """Raises ValueError."""
    try:
        return _PARTS.decode(_unpacked(item.get("spec", {})))
    except zlib.error as error:
        raise ValueError(str(error)) from None


def ledger(stored: Iterable[Stored]) -> Ledger:
    """A whole month stands for its days. Of two parts that overlap, as after a restore, the longer counts."""
    found, sound = Ledger(), list[Part]()
    for each in stored:
        (sound.append(each.part) if each.part else found.damaged.append(each))
    months, with_days = whole_months(sound), {each.month for each in sound if not each.is_month}
    found.parts = [x for x in sound if x.is_month and (x.month in months or x.month not in with_days)]
    days: list[Part] = []
    for part in sorted((x for x in sound if not (x.is_month or x.month in months)), key=lambda x: x.start):
        if not days or days[-1].until <= part.start:
            days.append(part)
        elif part.until - part.start > days[-1].until - days[-1].start:
            days[-1] = part
    found.parts = sorted(found.parts + days, key=lambda each: each.start)
    return found


def whole_months(parts: Iterable[Part]) -> set[str]:
    shards: dict[tuple[str, int], set[int]] = {}
    for part in (each for each in parts if each.is_month):
        shards.setdefault((part.month, part.shard[1]), set()).add(part.shard[0])
    return {month for (month, count), found in shards.items() if len(found) == count}


def holes(parts: list[Part]) -> list[Gap]:
    between = ((a.until, b.start) for a, b in pairwise(parts) if a.until < b.start)
    return sorted([*between, *(each for part in parts for each in part.holes)])


def keeps_days(month: str, now: float) -> bool:
    return period_of("Month", start_of(month))[1] > now - _DAYS_KEPT * 24 * HOUR


def is_kept(month: str, now: float) -> bool:
    (year, number), today = map(int, month.split("-")), datetime.fromtimestamp(now, UTC)
    return 12 * (today.year - year) + today.month - number <= _MONTHS_KEPT


def start_of(period: str) -> int:
    return int(datetime.fromisoformat(f"{period}-01"[:10]).replace(tzinfo=UTC).timestamp())


def _unpacked(spec: Json) -> bytes:
    if spec.get("version") != VERSION:
        raise ValueError(f"its format is version {spec.get('version')}, and this release reads {VERSION}")
    return zlib.decompress(base64.b64decode(spec.get("data", "")))


def _utc(at: float, form: str) -> str:
    return datetime.fromtimestamp(at, UTC).strftime(form)
