"""Install Fleetshare into a sandbox and run its controller there. The tests and benchmarks do so too."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.install import apply, manifests
from fleetshare.kube.kinds import DEPLOYMENT
from fleetshare.sandbox.control_plane import ControlPlane
from fleetshare.sandbox.process import Process
from fleetshare.sandbox.programs import SandboxError

_T = TypeVar("_T")


async def install(plane: ControlPlane) -> Path:
    """Return a kubeconfig for the controller's own account.

    The Deployment is left out, since simulated nodes run no containers.
    """
    rest = [each for each in manifests.controller(manifests.DEFAULT_IMAGE) if each["kind"] != DEPLOYMENT.kind]
    await apply.install(plane.admin, [*manifests.crds(), manifests.namespace(), *rest], lambda _: None)
    return plane.write_kubeconfig(
        "controller", {"token": await plane.token(SYSTEM_NAMESPACE, manifests.NAME)}
    )


def start_controller(plane: ControlPlane, kubeconfig: Path, *flags: str, name: str = "controller") -> Process:
    command = (sys.executable, "-m", "fleetshare", "controller", f"--kubeconfig={kubeconfig}")
    return plane.run(name, *command, "--http-listen=127.0.0.1:0", "--webhook-listen=127.0.0.1:0", *flags)


async def until(what: str, check: Callable[[], Awaitable[_T | None]], seconds: float = 60) -> _T:
    """Return the first true result of `check()`."""
    try:
        async with asyncio.timeout(seconds):
            while not (result := await check()):
                await asyncio.sleep(0.02)
    except TimeoutError:
        raise SandboxError(f"waited {seconds} s in vain for {what}") from None
    return result
