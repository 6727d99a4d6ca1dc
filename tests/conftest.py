import asyncio
import json
import os
import signal
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from fleetshare.demo import rig
from fleetshare.sandbox import control_plane, process, programs
from fleetshare.sandbox.nodes import Kubelets
from tests import forks
from tests.cluster.world import CONTROLLER_USER

pytest_plugins = ["tests.tiers"]


_DEAR_FIXTURES = {"planes", "installed", "plane", "shared_hub"}


def pytest_itemcollected(item):
    """Tests that share a dear set-up go to one worker, or each worker would make its own."""
    for fixture in _DEAR_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.xdist_group(fixture))


@pytest.fixture(scope="session", autouse=True)
def _no_real_cluster(tmp_path_factory):
    """Whatever a test forgets to pass, nothing can find the user's own cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.mktemp("kube") / "absent"))
        patch.setenv("KUBECACHEDIR", str(tmp_path_factory.mktemp("kubectl-cache")))
        patch.setenv("KUBERC", "off")
        for name in list(os.environ):
            if name.startswith("KUBERNETES_") or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def _thrifty_control_planes():
    """Collecting garbage less often spares them a quarter of their CPU, for half as much memory again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOGC", "400")
        patch.setenv("GOMAXPROCS", "1")  # the workers fill the cores, so more threads only wake each other
        yield


@pytest.fixture(scope="session", autouse=True)
def _interruptible_children():
    """A shell starts a background job with SIGINT ignored, which our child processes would inherit."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _forked_programs(_no_real_cluster, _interruptible_children):
    def fork_or_spawn(command, environment, output, spawn=process.spawn):
        if not forks.can_start(command, environment):
            return spawn(command, environment, output)
        with Path(os.devnull).open("rb") as nothing:
            return forks.Fork(command, environment, (nothing, output, output))

    with forks.serving(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", fork_or_spawn)
        yield


WRITES = ["create", "update", "patch", "delete"]
# One test at a time needs no fair queuing, nor the counts of objects that feed it. The other planes keep it.
_NO_FLOW_CONTROL = [
    "--enable-priority-and-fairness=false",
    "--max-requests-inflight=0",
    "--max-mutating-requests-inflight=0",
    "--etcd-count-metric-poll-period=0",
    "--etcd-db-metric-poll-interval=0",
]


@pytest.fixture(scope="session")
async def program_folder():
    return await programs.ensure(print)


@pytest.fixture(scope="session")
async def helm_program():
    """For tests that need no control plane beside it."""
    return await programs.ensure(print) / "helm"


@pytest.fixture(scope="session")
async def shared_plane(program_folder, tmp_path_factory):
    """With an audit log of the controller's writes, as a witness that shares no code with it."""
    folder = tmp_path_factory.mktemp("audit")
    rule = {
        "level": "Metadata",
        "users": [CONTROLLER_USER],
        "verbs": WRITES,
        "omitStages": ["RequestReceived"],
    }
    (folder / "policy").write_text(
        json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]})
    )
    flags = [f"--audit-policy-file={folder / 'policy'}", f"--audit-log-path={folder / 'log'}"]
    async with control_plane.start(program_folder, flags + _NO_FLOW_CONTROL) as plane:
        kubeconfig = await rig.install(plane)
        kubelets = asyncio.create_task(Kubelets(plane.admin).run())
        yield plane, kubeconfig, folder / "log"
        kubelets.cancel()


@pytest.fixture
async def own_plane(program_folder):
    """An empty control plane, for tests that would spoil the shared one."""
    async with control_plane.start(program_folder) as plane:
        yield plane


@pytest.fixture
async def stack():
    async with AsyncExitStack() as made:
        yield made
