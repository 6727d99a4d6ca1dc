"""Child processes that do not outlive us."""

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import IO

from fleetshare.sandbox.programs import SandboxError

_PR_SET_PDEATHSIG = 1
_START_SECONDS = 90


class Process:
    """A program in a session of its own, so that Ctrl-C reaches only us. Its output goes to `log`."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        self.log = log
        with log.open("ab") as output:
            self._child = spawn(command, _environment(), output)
        self.pid = self._child.pid

    @property
    def exit_status(self) -> int | None:
        return self._child.poll()

    async def wait_until(self, ready: Callable[[], Awaitable[bool]]) -> None:
        deadline, pause = asyncio.get_running_loop().time() + _START_SECONDS, 0.02
        while not await ready():
            if self.exit_status is not None or asyncio.get_running_loop().time() > deadline:
                tail = self.log.read_text(errors="replace").splitlines()[-15:]
                raise SandboxError("\n".join([f"{self.log.stem} did not start. Its log ends:", *tail]))
            await asyncio.sleep(pause := min(pause * 1.2, 0.25))

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        """The sandbox holds nothing worth a graceful stop, and this cannot be interrupted half way."""
        self._child.kill()
        self._child.wait()


def spawn(
    command: Sequence[str | Path], environment: dict[str, str], output: IO[bytes]
) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        env=environment,
        start_new_session=True,
        # The kernel then ends the child even if we are killed.
        preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)),
    )


def _environment() -> dict[str, str]:
    """Ours, less whatever could lead a child to another cluster, a proxy or a real etcd's settings."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and not name.startswith(("KUBECONFIG", "KUBERNETES_", "ETCD_"))
    }
