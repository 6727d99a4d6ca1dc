"""Keep evictions under the policy's cap for each minute."""

from collections import deque
from collections.abc import Iterable

from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Tree

_MINUTE = 61.0  # an eviction is carried out a moment after it is decided


def charged(records: Iterable[Record]) -> int:
    """A pod that has no node, or is being deleted, loses no work. One with notice was counted then."""
    return sum(bool(each.bound_to) and each.gone_by is None and not each.past.evict_at for each in records)


class RateLimit:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._times = tree, deque[float]()

    def ready_at(self, count: int, now: float) -> float:
        """When so many may go at once. More than the cap go after a minute with none."""
        while self._times and self._times[0] + _MINUTE <= now:
            self._times.popleft()
        too_many = min(len(self._times) + count - self._tree.rules.evictions_a_minute, len(self._times))
        return self._times[too_many - 1] + _MINUTE if count and too_many > 0 else now

    def note(self, victims: Iterable[Record], now: float) -> None:
        """What is past the cap is charged to the minutes that follow."""
        start, most = max(now, self._times[-1]) if self._times else now, self._tree.rules.evictions_a_minute
        self._times.extend(start + _MINUTE * (number // most) for number in range(charged(victims)))

    def refund(self, record: Record) -> None:
        if self._times and charged([record]):
            self._times.pop()
