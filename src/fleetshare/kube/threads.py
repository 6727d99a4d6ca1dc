"""Keep the event loop going beside work that takes long, or hangs."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

_T = TypeVar("_T")
_TURN_SECONDS = 0.001


async def in_turns(items: Iterable[_T]) -> AsyncIterator[_T]:
    """For a long loop that must run on the event loop. Nothing may change `items` meanwhile."""
    until = time.monotonic() + _TURN_SECONDS
    for item in items:
        yield item
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + _TURN_SECONDS


async def until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Or for so long. In Python 3.11, `wait_for` loses a cancellation that comes as the event is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def in_daemon_thread(work: Callable[[], _T]) -> "asyncio.Future[_T]":
    """Unlike `asyncio.to_thread`, this lets the process exit while `work` hangs, and uses up no pool."""
    result: Future[_T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)
