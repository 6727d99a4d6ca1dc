"""The books of one hard limit: what is used, and what is promised to writes that may still land.

Invariant: `used` plus all reservations is never less than what exists, or may yet come to exist. So
`used` may be recounted from a view of the cluster only together with dropping exactly the reservations
whose outcome that view shows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts


@dataclass(frozen=True, slots=True)
class Reservation:
    """Room for one object to grow from `base` by `amounts`."""

    name: str
    amounts: Amounts
    base: Amounts
    after: int
    """The version of the object that the write replaces; 0 if it creates it."""
    request: str
    """Tells a repeated write from the first, whose deadline is earlier."""


class Excess(NamedTuple):
    key: str
    requested: int
    used: int
    limit: int


@dataclass(slots=True)
class Book:
    used: Amounts
    reservations: dict[str, Reservation]
    """By the UID of the object."""
    _taken: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self._taken = dict(self.used)
        for reservation in self.reservations.values():
            resources.add(self._taken, reservation.amounts)

    @property
    def reserved(self) -> dict[str, int]:
        return growth(self.used, self._taken)

    def recounted(self, used: Amounts, is_decided: Callable[[str, Reservation], bool]) -> "Book":
        return Book(used, {uid: each for uid, each in self.reservations.items() if not is_decided(uid, each)})

    def excess(self, uid: str, wanted: Reservation, bounds: Amounts) -> list[Excess]:
        """The bounds that `wanted` would pass. Only the keys that it adds to are checked."""
        held = self.reservations[uid].amounts if uid in self.reservations else {}
        merged = self._merged(uid, wanted).amounts
        found = []
        for key, limit in bounds.items():
            extra = merged.get(key, 0) - held.get(key, 0)
            if key in wanted.amounts and extra > 0 and self._taken.get(key, 0) + extra > limit:
                found.append(Excess(key, extra, self._taken.get(key, 0), limit))
        return found

    def reserve(self, uid: str, wanted: Reservation) -> None:
        merged = self._merged(uid, wanted)
        self.withdraw(uid)
        self.reservations[uid] = merged
        resources.add(self._taken, merged.amounts)

    def withdraw(self, uid: str) -> None:
        if (held := self.reservations.pop(uid, None)) is not None:
            resources.add(self._taken, held.amounts, -1)

    def _merged(self, uid: str, new: Reservation) -> Reservation:
        """`used` may show the object at its smallest in either write, and it may end at its largest."""
        old = self.reservations.get(uid)
        if old is None:
            return new
        base = {key: min(amount, old.base[key]) for key, amount in new.base.items() if key in old.base}
        span: dict[str, int] = {}
        for each in (old, new):
            end = dict(each.base)
            resources.add(end, each.amounts)
            resources.raise_to(span, end)
        resources.add(span, base, -1)
        return Reservation(old.name, span, base, max(old.after, new.after), new.request)


def growth(before: Amounts, after: Amounts) -> dict[str, int]:
    return {key: amount - before.get(key, 0) for key, amount in after.items() if amount > before.get(key, 0)}
