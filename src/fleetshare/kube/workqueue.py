"""Run a reconciler for each key that is added, with retries."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from fleetshare.kube.errors import ConflictError, KubeError

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.02, 10.0

K = TypeVar("K", bound=Hashable)

log = logging.getLogger(__name__)


class WorkQueue(Generic[K]):
    """A key is queued at most once, and never reconciled twice at one time.

    `reconcile(key)` returns the seconds after which to run again, or None. If it raises, it is tried
    again after a delay that doubles each time.
    """

    def __init__(
        self, name: str, reconcile: Callable[[K], Awaitable[float | None]], workers: int = 1
    ) -> None:
        self.name = name
        self.reconciles = self.failures = 0
        self._reconcile, self._workers = reconcile, workers
        self._line: asyncio.Queue[K] = asyncio.Queue()
        self._due: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._retry_delays: dict[K, float] = {}

    def __len__(self) -> int:
        return len(self._due)

    def add(self, key: K, delay: float = 0) -> None:
        """Reconcile `key` after `delay` seconds at the latest."""
        if key in self._due:
            return
        timer, loop = self._timers.get(key), asyncio.get_running_loop()
        if timer is not None:
            if delay > 0 and timer.when() <= loop.time() + delay:
                return
            self._timers.pop(key).cancel()
        if delay > 0:
            self._timers[key] = loop.call_at(loop.time() + max(delay, 0.002), self.add, key)
            return
        self._due.add(key)
        if key not in self._active:
            self._line.put_nowait(key)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._workers):
                    group.create_task(self._work())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _work(self) -> None:
        while True:
            key = await self._line.get()
            self._due.remove(key)
            self._active.add(key)
            delay = await self._attempt(key)
            self._active.remove(key)
            if key in self._due:
                self._line.put_nowait(key)
            elif delay is not None:
                self.add(key, delay)
            await asyncio.sleep(0)  # a long line of keys that need no I/O must not hold up the loop

    async def _attempt(self, key: K) -> float | None:
        self.reconciles += 1
        try:
            delay = await self._reconcile(key)
        except Exception as error:
            self.failures += 1
            log.log(
                logging.DEBUG if isinstance(error, ConflictError) else logging.WARNING,
                "reconcile failed; will retry",
                extra={"queue": self.name, "key": str(key), "error": str(error)},
                exc_info=not isinstance(error, KubeError),
            )
            delay = self._retry_delays.get(key, _FIRST_RETRY_SECONDS)
            self._retry_delays[key] = min(2 * delay, _LAST_RETRY_SECONDS)
        else:
            self._retry_delays.pop(key, None)
        return delay
