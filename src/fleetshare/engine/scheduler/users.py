"""A tenant's users: what each uses, and each one's share of what the tenant has."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, floor
from typing import TYPE_CHECKING, NamedTuple

from fleetshare.engine import resources, usage
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import UserRules, UsersRules
from fleetshare.engine.scheduler.nodes import PLENTY
from fleetshare.engine.scheduler.pods import Phase, Record

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.lines import Line
    from fleetshare.engine.scheduler.queues import Queue
    from fleetshare.engine.scheduler.workloads import ClassKey, PodSet


class _Demand(NamedTuple):
    """Of one user, for one resource."""

    wanted: int
    counted: int
    weight: int


@dataclass(slots=True, eq=False)
class User:
    queue: "Queue"
    name: str
    rules: UserRules
    counted: dict[str, int] = field(default_factory=dict)
    """Against their share."""
    unconfirmed: dict[str, int] = field(default_factory=dict)
    """As much of that as has yet to be released, or has notice. No pod is evicted for it."""
    uncounted: dict[str, int] = field(default_factory=dict)
    """By pods that are terminating, or outside the pool. Only their limit counts those."""
    limited: dict[Record, None] = field(default_factory=dict)
    """Their pods that count under their limit."""
    lines: "dict[ClassKey, Line]" = field(default_factory=dict)
    level: tuple[float, ...] = ()
    """The lowest goes first: the least use for their weight, and then the longest without a change in it."""
    level_for: Amounts | None = None
    """The use at which that was worked out."""
    is_remeasured: bool = False
    """The pool or their weight may have changed since."""
    factor: float = 1
    """By which past use changes their weight in that."""
    owed_since: float | None = None
    """Since when a job of theirs has waited within their share."""

    @property
    def taken(self) -> Amounts:
        return resources.total(self.counted, self.uncounted) if self.uncounted else self.counted

    def wanted(self, resource: str) -> int:
        counted, most = self.counted.get(resource, 0), self.rules.limit.get(resource, PLENTY)
        asked = (each.amounts.get(resource, 0) * each.repeats for each in self.lines.values() if each.counts)
        return max(counted, min(counted + sum(asked), most))


class Users:
    """In a tenant with no `rules` it has only those who have bumped a job, and counts nothing."""

    def __init__(self, queue: "Queue") -> None:
        self.rules: UsersRules | None = None
        self.by_name: dict[str, User] = {}
        self.places: dict[PodSet | None, int] = {}
        self.places_until = 0.0
        """These two are `lineup`'s."""
        self._queue = queue
        self._factors: dict[str | None, float] = {}
        """By name, and under None that of a user with no past."""
        self._demands: dict[str, tuple[Counter[_Demand], dict[User, _Demand]]] = {}
        """By each resource that was asked about. Many users are alike, so a division is over their kinds."""
        self._changed: dict[User, None] = {}
        self._levels: dict[str, tuple[int, Fraction]] = {}

    def get(self, name: str) -> User:
        if (found := self.by_name.get(name)) is None:
            found = self.by_name[name] = User(self._queue, name, self.rules_of(name))
            found.factor = self._factor_of(name)
        return found

    def follow(self, rules: UsersRules | None) -> None:
        """All pods have to be counted again."""
        self.rules, self._demands, self._changed, self._levels = rules, {}, {}, {}
        for user in self.by_name.values():
            user.is_remeasured, user.limited = True, {}
            user.rules, user.counted, user.unconfirmed, user.uncounted = self.rules_of(user.name), {}, {}, {}

    def remember(self, past: Mapping[str, float], gpus: float) -> Iterator[User]:
        """Yield those whose turn that changes. All who have no past count as one more user."""
        members = [(self.rules_of(name).weight, each) for name, each in past.items()]
        *found, newcomer = usage.factors([*members, (1, 0)], gpus)
        self._factors = {**dict(zip(past, found, strict=True)), None: newcomer}
        for user in self.by_name.values():
            if user.factor != (factor := self._factor_of(user.name)):
                user.factor, user.is_remeasured = factor, True
                yield user

    def _factor_of(self, name: str) -> float:
        return self._factors.get(name) or self._factors.get(None, 1)

    def count(self, record: Record, sign: int) -> User:
        """For a pod that is past the gate, or nominated."""
        user, phase = self.get(record.template.pod.user), record.phase
        if sign < 0:
            user.limited.pop(record, None)
        elif not user.rules.limit.keys().isdisjoint(record.requests):
            user.limited[record] = None
        if phase is Phase.TERMINATING or not record.pooled:
            resources.add(user.uncounted, record.requests, sign)
            return user
        resources.add(user.counted, record.requests, sign)
        is_unwritten = record.gated and record.alike.expected != "later"
        if is_unwritten or record.noticed or phase is Phase.UNSCHEDULABLE:
            resources.add(user.unconfirmed, record.requests, sign)
        return user

    def changed(self, user: User) -> None:
        """Forget one who has nothing."""
        if self._demands:
            self._changed[user] = None
        if not (user.counted or user.lines or user.uncounted) and self.by_name.get(user.name) is user:
            del self.by_name[user.name]
            self._catch_up()

    def share(self, user: User, resource: str, rounded: Callable[[Fraction], int] = ceil) -> int:
        """The odd GPU is within the share of a user who waits, and above that of a user who has it."""
        return min(user.wanted(resource), _share(self._level(resource), user.rules.weight, resource, rounded))

    def is_within(self, user: User, more: Amounts, names: list[str]) -> bool:
        return all(user.counted.get(r, 0) + more.get(r, 0) <= self.share(user, r) for r in names)

    def has_more_than(self, user: User, more: Amounts, resource: str) -> bool:
        """Whether some user is above their share, and has more for their weight than this one would."""
        level, after = self._level(resource), user.counted.get(resource, 0) + more.get(resource, 0)
        richer = (x for x in self._demands[resource][0] if x.counted * user.rules.weight > after * x.weight)
        return any(each.counted > _share(level, each.weight, resource, floor) for each in richer)

    def _level(self, resource: str) -> Fraction:
        """The share of a user of weight 1 who wants more. They divide the tenant's share, or its use."""
        self._catch_up()
        if resource not in self._demands:
            self._demands[resource] = Counter(), {}
            self._changed = dict.fromkeys(self.by_name.values())
            self._catch_up()
        whole = max(self._queue.share.get(resource, 0), self._queue.counted(resource))
        if (known := self._levels.get(resource)) is None or known[0] != whole:
            known = self._levels[resource] = whole, _fill(whole, self._demands[resource][0])
        return known[1]

    def _catch_up(self) -> None:
        changed, self._changed = self._changed, {}
        for resource, (kinds, by_user) in self._demands.items() if changed else ():
            self._levels.pop(resource, None)
            for user in changed:
                if old := by_user.pop(user, None):
                    kinds[old] -= 1
                    if not kinds[old]:
                        del kinds[old]
                if wanted := user.wanted(resource):
                    by_user[user] = _Demand(wanted, user.counted.get(resource, 0), user.rules.weight)
                    kinds[by_user[user]] += 1

    def rules_of(self, name: str) -> UserRules:
        return self.rules.overrides.get(name, self.rules.default) if self.rules else UserRules()


def _fill(whole: int, kinds: Counter[_Demand]) -> Fraction:
    weighted = sorted((each for each in kinds if each.weight), key=lambda each: each.wanted / each.weight)
    weights = sum(each.weight * kinds[each] for each in weighted)
    for each in weighted:
        if each.wanted * weights > whole * each.weight:
            return Fraction(whole, weights)
        whole, weights = whole - each.wanted * kinds[each], weights - each.weight * kinds[each]
    return Fraction(PLENTY)


def _share(level: Fraction, weight: int, resource: str, rounded: Callable[[Fraction], int]) -> int:
    grain = resources.grain(resource)
    return rounded(level * weight / grain) * grain
