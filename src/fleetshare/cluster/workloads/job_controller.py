"""Judge whether Kubernetes' Job controller sees changes of Jobs.

After an outage of the API server its watches come back one by one. If it sees an evicted pod before it sees
the raised `backoffLimit`, it fails the Job. When our own watch of Jobs has had a gap, so may its.
"""

import time
from collections.abc import Callable

_LONGEST_BACKOFF_SECONDS = 60  # of a watch in client-go: 30 s, and as much jitter
CATCHING_UP = (
    f"the Job controller gets up to {_LONGEST_BACKOFF_SECONDS} s to catch up after a restart or an outage, "
    "so that no Job fails"
)


class JobController:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock, self._gap_at = clock, 0.0

    @property
    def is_current(self) -> bool:
        return not 0 <= self._clock() - self._gap_at < _LONGEST_BACKOFF_SECONDS

    def doubt(self) -> None:
        self._gap_at = self._clock()

    def saw_started(self, created: float) -> None:
        """A Job that was created since the gap ends the doubt."""
        if created >= int(self._gap_at):
            self._gap_at = 0
