"""Run a coroutine until it ends or the process is told to stop."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import uvloop


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """A signal cancels `work` once, and lets it clean up however many more follow."""

    async def main() -> None:
        task = asyncio.create_task(work)
        stopping = False

        def stop() -> None:
            nonlocal stopping
            if not stopping:
                stopping = task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    uvloop.run(main())
