"""What the Queue tenants of a group are assured of together, for their pods that are not preemptible."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.queues import Queue


class Joint:
    """Each member has a part that is its alone, for its guarantee. The rest goes to whoever comes first."""

    def __init__(self, members: Sequence["Queue"], assured: Amounts) -> None:
        self.members = members
        self.own = {each: _guaranteed(each) for each in members}
        self._common = {r: n - sum(own.get(r, 0) for own in self.own.values()) for r, n in assured.items()}
        self._drawn: dict[Queue, Amounts] = {}
        """What each has of such pods beyond its own part."""
        self._all_drawn: dict[str, int] = {}
        self._last_seen: Amounts = {}
        for each in members:
            self.recount(each)

    def recount(self, member: "Queue") -> None:
        own = self.own[member]
        drawn = {r: n - own.get(r, 0) for r, n in member.non_preemptible.items() if n > own.get(r, 0)}
        resources.add(self._all_drawn, self._drawn.get(member, {}), -1)
        resources.add(self._all_drawn, drawn)
        self._drawn[member] = drawn

    def has_moved(self) -> bool:
        """Since this was last asked."""
        before, self._last_seen = self._last_seen, dict(self._all_drawn)
        return before != self._last_seen

    def most(self, member: "Queue") -> Amounts:
        """What it may have while the others have none."""
        return {name: amount + self.own[member].get(name, 0) for name, amount in self._common.items()}

    def of_others(self, member: "Queue") -> dict[str, int]:
        """How much of that they have."""
        resources.add(found := dict(self._all_drawn), self._drawn[member], -1)
        return found

    def floors(self) -> dict["Queue", Amounts]:
        """For the members' shares. What one holds for good is no part of another's, or the group would borrow
        with pods that are within their share, and that no one could reclaim."""
        left, found = dict(self._common), dict["Queue", Amounts]()
        for member, drawn in self._drawn.items():
            resources.add(left, part := {r: min(n, left.get(r, 0)) for r, n in drawn.items()}, -1)
            own = {r: min(n, member.non_preemptible.get(r, 0)) for r, n in self.own[member].items()}
            found[member] = resources.total(own, part)
        return found


def _guaranteed(member: "Queue") -> dict[str, int]:
    """With a guarantee of devices goes the same part of the CPU and memory that it is assured of."""
    share = member.rules.fixed_share if member.rules else {}
    found = {r: min(n, share.get(r, 0)) for r, n in resources.with_totals(member.guarantee).items()}
    devices = (
        Fraction(n, share[r]) for r, n in found.items() if n and "/" in r and not resources.is_model(r)
    )
    part = max(devices, default=0)
    beside = {
        r: resources.shareable(r, int(n * part)) for r, n in share.items() if not resources.is_device(r)
    }
    return beside | found
