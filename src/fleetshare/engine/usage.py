"""What follows from past use: decayed averages, their effect on weights, and budgets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias

from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts

Period: TypeAlias = Literal["Month", "Week", "Day"]
Seconds: TypeAlias = Mapping[str, float]
"""GPU-seconds, by resource or model."""

HOUR = 3600
_STEPS_A_HALF_LIFE = 100
_STEPS_A_DOUBLING = 64
_LEAST_GPUS = 0.0005  # an average below this is forgotten
_DIGITS = 6


class Spent(NamedTuple):
    """A budget that is used up, in some of its keys."""

    owner: str
    hours: Amounts
    """Of those keys."""
    stops: bool
    since: float
    until: float


@dataclass(frozen=True, slots=True)
class Usage:
    """What the scheduler is told. All of it is by tenant."""

    past: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """And by user: the decayed average of their GPUs, each counted at its model's value."""
    credit: Mapping[str, float] = field(default_factory=dict)
    """As an earlier leader had it, in GPU-seconds."""
    spent: Mapping[str, tuple[Spent, ...]] = field(default_factory=dict)


@dataclass(slots=True)
class Averages:
    """`past` moves in a hundred steps for each half-life, so that shares don't move all the time."""

    at: float = 0
    past: dict[str, dict[str, float]] = field(default_factory=dict)
    until: float = 0
    recent: dict[str, dict[str, float]] = field(default_factory=dict)
    """The GPU-seconds from `at` to `until`."""

    def after(self, used: Iterable[tuple[str, str, float]], until: float, half_life: float) -> "Averages":
        """With the GPU-seconds of tenants' users, from the last call until then."""
        recent = {tenant: dict(own) for tenant, own in self.recent.items()}
        for tenant, user, seconds in used:
            own = recent.setdefault(tenant, {})
            own[user] = own.get(user, 0) + seconds
        if (span := until - self.at) < half_life / _STEPS_A_HALF_LIFE:
            return Averages(self.at, self.past, until, recent)
        kept, past = 0.5 ** (span / half_life), {}
        for tenant in self.past.keys() | recent.keys():
            old, new = self.past.get(tenant, {}), recent.get(tenant, {})
            found = {
                x: old.get(x, 0) * kept + new.get(x, 0) / span * (1 - kept) for x in old.keys() | new.keys()
            }
            if own := {x: round(n, _DIGITS) for x, n in found.items() if n >= _LEAST_GPUS or x in new}:
                past[tenant] = own
        return Averages(until, past, until)


def factors(members: Sequence[tuple[int, float]], gpus: float) -> list[float]:
    """For the weights of those who compete for so many GPUs, each given with its past use. From 1/2 to 2.

    A factor doubles for each whole part, by weight, that its member has had less than the typical one.
    That is a mean over the GPUs, so that light members don't hide a difference between heavy ones.
    """
    weights, used = sum(weight for weight, _ in members), sum(past for weight, past in members if weight)
    if not (weights and used):
        return [1.0] * len(members)
    typical = sum(past * past / weight for weight, past in members if weight) / used
    part = max(gpus / weights, typical)
    behind = ((typical - past / weight) / part if weight else 0 for weight, past in members)
    return [2 ** (round(max(-1, min(1, each)) * _STEPS_A_DOUBLING) / _STEPS_A_DOUBLING) for each in behind]


def period_of(period: Period, at: float) -> tuple[float, float]:
    """Its start and its end, in UTC. A week begins on Monday."""
    day = datetime.fromtimestamp(at, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if period == "Month":
        start = day.replace(day=1)
        return start.timestamp(), (start + timedelta(days=32)).replace(day=1).timestamp()
    start, days = (day - timedelta(days=day.weekday()), 7) if period == "Week" else (day, 1)
    return start.timestamp(), (start + timedelta(days=days)).timestamp()


class Budget(NamedTuple):
    owner: str
    """Its kind and name."""
    hours: Amounts
    period: Period
    stops: bool
    tenants: tuple[str, ...]

    def of(self, used: Seconds) -> dict[str, float]:
        """What counts against each of its keys. A plain key counts all its models."""
        return {
            key: sum(n for name, n in used.items() if key in (name, resources.plain(name)))
            for key in self.hours
        }


class Standing(NamedTuple):
    budget: Budget
    spent: Seconds
    gpus: Mapping[str, float]
    """In use now. These two have the budget's keys."""
    resets: float

    def left(self, key: str) -> float:
        return self.budget.hours[key] * HOUR / MILLI - self.spent.get(key, 0)

    @property
    def used_up(self) -> dict[str, int]:
        return {key: hours for key, hours in self.budget.hours.items() if self.left(key) <= 0}

    def runs_out(self, now: float) -> float | None:
        """When the next of its keys will be spent at this rate. None if not in this period."""
        ends = (now + left / n for key, n in self.gpus.items() if n and (left := self.left(key)) > 0)
        return min((each for each in ends if each < self.resets), default=None)


def spent_by_tenant(
    standings: Iterable[Standing], before: Mapping[str, tuple[Spent, ...]], now: float
) -> dict[str, tuple[Spent, ...]]:
    found: dict[str, tuple[Spent, ...]] = {}
    since = {(each.owner, each.until): each.since for own in before.values() for each in own}
    for standing in standings:
        if hours := standing.used_up:
            budget, until = standing.budget, standing.resets
            spent = Spent(budget.owner, hours, budget.stops, since.get((budget.owner, until), now), until)
            found |= {each: (*found.get(each, ()), spent) for each in budget.tenants}
    return found
