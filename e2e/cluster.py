"""Act on the cluster as a user does, and wait for what follows."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from e2e import Failure, isolation
from fleetshare.kube.kinds import POD, Json
from fleetshare.sandbox.control_plane import ControlPlane

T = TypeVar("T")
PATIENCE = 300


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


class Cluster:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane, self.api = plane, plane.admin
        self._began = time.monotonic()

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._began:4.0f} s  {text}")

    async def until(self, what: str, look: Callable[[], Awaitable[T | None]]) -> T:
        deadline = time.monotonic() + PATIENCE
        while not (found := await look()):
            for name, process in self.plane.processes.items():
                expect(process.exit_status is None, f"{name} ended while we waited for {what}")
            expect(time.monotonic() < deadline, f"waited {PATIENCE} s for {what}")
            await asyncio.sleep(0.5)
        return found

    async def run(self, *command: str | Path) -> str:
        child = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={**os.environ, "KUBECONFIG": str(self.plane.kubeconfig)},
        )
        output = (await child.communicate())[0].decode()
        expect(child.returncode == 0, f"`{' '.join(map(str, command))}` failed:\n{output}")
        return output

    async def kubectl(self, *arguments: str | Path) -> str:
        return await self.run(self.plane.programs / "kubectl", *arguments)

    async def helm(self, *arguments: str | Path) -> str:
        return await self.run(self.plane.programs / "helm", *arguments, "--wait", f"--timeout={PATIENCE}s")

    async def fleetshare(self, *arguments: str) -> str:
        return await self.run(sys.executable, "-m", "fleetshare", *arguments)

    async def trial_pod(self, namespace: str, **limits: int) -> Json:
        """What admission makes of a new pod, which is not stored."""
        container = {"name": "trial", "image": "trial", "resources": {"limits": limits}}
        pod = POD.new("trial", namespace, spec={"containers": [container]})
        answer: Json = msgspec.json.decode(
            await self.api.request("POST", POD.path(namespace), pod, {"dryRun": "All"})
        )
        return answer

    async def pod(
        self, namespace: str, selector: str, phase: str = "Running", but: Json | None = None
    ) -> Json:
        async def look() -> Json | None:
            for pod in await self.api.items(POD, namespace, labelSelector=selector):
                if pod["status"]["phase"] == phase and pod["metadata"]["uid"] != (
                    but and but["metadata"]["uid"]
                ):
                    return pod
            return None

        return await self.until(f"a {phase} pod of {selector}", look)

    async def now(self, pod: Json) -> Json:
        name = pod["metadata"]["name"]
        if (live := await self.api.find(POD, name, pod["metadata"]["namespace"])) is None:
            raise Failure(f"the pod {name} is gone")
        return live

    async def logged(self, pod: Json, text: str) -> str:
        async def look() -> str | None:
            return next((line for line in output(pod) if text in line), None)

        return await self.until(f"{pod['metadata']['name']} to log `{text}`", look)


def output(pod: Json) -> list[str]:
    """The kubelet serves nothing, so this reads its files."""
    files = (isolation.LOGS / "pods").glob(f"*_{pod['metadata']['uid']}/*/*.log")
    return [line.split(" ", 3)[-1] for file in files for line in file.read_text().splitlines()]
