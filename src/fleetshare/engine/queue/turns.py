"""Take lines in hierarchical DRF order."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import count, pairwise
from typing import Any

from fleetshare.engine.measure import Measure
from fleetshare.engine.queue.accounts import Account
from fleetshare.engine.queue.jobs import Line


class Turns:
    """At each group, the member that has least for its weight goes first; of equals, the longest waiting."""

    def __init__(self, root: Account, measure: Measure) -> None:
        self._root, self._measure = root, measure
        self._heaps: dict[Account, list[tuple[Any, int, Any]]] = defaultdict(list)
        self._listed: set[Account] = set()
        self._taken_from: tuple[Account, ...] = ()
        self._serials = count()

    def add(self, line: Line) -> None:
        """Add it again whenever its first step changes."""
        heappush(self._heaps[line.tenant], (line.first.place, next(self._serials), line))
        self._list(line.tenant.path, line.first.since)

    def take(self) -> Line | None:
        """A line may come more than once."""
        while True:
            # Only now is it known what became of the last line, and so where its tenant stands.
            for index, account in enumerate(self._taken_from[:-1]):
                if (heap := self._heaps[account]) and account not in self._listed:
                    top = heap[0]
                    since = top[0][-1] if account.rules is None else top[2].steps and top[2].first.since
                    self._list(self._taken_from[index:], since or 0)
            self._taken_from, account = (), self._root
            if not self._heaps[account]:
                return None
            while account.rules is None:
                account = heappop(self._heaps[account])[2]
                self._listed.remove(account)
            self._taken_from = account.path
            place, _, line = heappop(self._heaps[account])
            if line.steps and line.first.place == place:
                return line  # type: ignore[no-any-return]

    def _list(self, path: tuple[Account, ...], since: float) -> None:
        for account, parent in pairwise(path):
            if account in self._listed:
                return
            self._listed.add(account)
            heappush(
                self._heaps[parent], ((*account.level(self._measure), since), next(self._serials), account)
            )
