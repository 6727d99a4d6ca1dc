"""Install Fleetshare into a sandbox and run it there. The tests and benchmarks do so too."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TypeVar

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.fleet import join as joining
from fleetshare.install import agent, apply, hub, manifests
from fleetshare.kube.kinds import DEPLOYMENT, Json
from fleetshare.kube.kubeconfig import find
from fleetshare.sandbox.control_plane import ControlPlane
from fleetshare.sandbox.process import Process
from fleetshare.sandbox.programs import SandboxError

_T = TypeVar("_T")
_WEBHOOK = "--webhook-listen=127.0.0.1:0"
_TOKEN_SECONDS = 365 * 24 * 3600


async def install(plane: ControlPlane) -> Path:
    """Return a kubeconfig for the controller's own account.

    The Deployment is left out, since simulated nodes run no containers.
    """
    return await _install(plane, manifests.controller(manifests.DEFAULT_IMAGE), manifests.NAME)


async def install_hub(plane: ControlPlane) -> Path:
    return await _install(plane, hub.manifests(manifests.DEFAULT_IMAGE), hub.NAME)


async def install_agent(plane: ControlPlane, cluster: str) -> Path:
    return await _install(plane, agent.manifests(manifests.DEFAULT_IMAGE, cluster), manifests.NAME)


async def _install(plane: ControlPlane, wanted: list[Json], account: str) -> Path:
    rest = [each for each in wanted if each["kind"] != DEPLOYMENT.kind]
    await apply.install(plane.admin, [*manifests.crds(), manifests.namespace(), *rest], lambda _: None)
    return plane.write_kubeconfig(account, {"token": await plane.token(SYSTEM_NAMESPACE, account)})


async def join(plane: ControlPlane, cluster: str, labels: Mapping[str, str] | None = None) -> Path:
    """Return the kubeconfig with which the cluster's agent reaches the hub on `plane`."""
    joined = await joining.join(
        plane.admin, find(plane.kubeconfig).cluster, cluster, labels or {}, _TOKEN_SECONDS
    )
    return plane.write_kubeconfig(f"agent-{cluster}", joined.kubeconfig["users"][0]["user"])


def start_controller(plane: ControlPlane, kubeconfig: Path, *flags: str, name: str = "controller") -> Process:
    return _start(plane, name, "controller", kubeconfig, _WEBHOOK, *flags)


def start_agent(
    plane: ControlPlane, kubeconfig: Path, cluster: str, to_hub: Path, name: str = "agent"
) -> Process:
    return _start(
        plane, name, "agent", kubeconfig, _WEBHOOK, f"--cluster-name={cluster}", f"--hub-kubeconfig={to_hub}"
    )


def start_hub(plane: ControlPlane, kubeconfig: Path, *flags: str, name: str = "hub") -> Process:
    return _start(plane, name, "hub", kubeconfig, *flags)


def _start(plane: ControlPlane, name: str, command: str, kubeconfig: Path, *flags: str) -> Process:
    program = sys.executable, "-m", "fleetshare", command
    return plane.run(name, *program, f"--kubeconfig={kubeconfig}", "--http-listen=127.0.0.1:0", *flags)


async def until(what: str, check: Callable[[], Awaitable[_T | None]], seconds: float = 60) -> _T:
    """Return the first true result of `check()`. A dear check is made less often as the wait goes on."""
    began = asked = time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            while not (result := await check()):
                now = time.monotonic()
                await asyncio.sleep(max(0.02, min(4 * (now - asked), (now - began) / 10, 0.5)))
                asked = time.monotonic()
    except TimeoutError:
        raise SandboxError(f"waited {seconds} s in vain for {what}") from None
    return result
