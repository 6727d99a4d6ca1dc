"""The first process in the namespaces: a control plane, a node, and the story."""

import asyncio
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from e2e import Failure, isolation, node, story
from e2e.cluster import Cluster
from fleetshare.sandbox import control_plane
from fleetshare.sandbox.programs import SandboxError


async def main(programs: Path, runtime: Path, logs: Path) -> None:
    isolation.seal(logs)
    async with control_plane.start(programs, node.API_FLAGS) as plane:
        cluster = Cluster(plane)
        try:
            await node.start(cluster, runtime)
            await story.tell(cluster)
        finally:
            for process in plane.processes.values():
                shutil.copy(process.log, isolation.LOGS)
            with suppress(Failure):
                state = await cluster.kubectl("get", "nodes,pods,jobs,events", "-A", "-o", "yaml")
                (isolation.LOGS / "objects.yaml").write_text(state)


if __name__ == "__main__":
    try:
        asyncio.run(main(*map(Path, sys.argv[1:])))
    except (Failure, SandboxError) as error:
        sys.exit(f"error: {error}")
