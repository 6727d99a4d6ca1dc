"""The guide's recipes, with the real Airflow provider, KubeSpawner and Dask operator of `make clients`."""

import asyncio
import os
from pathlib import Path

import pytest

from fleetshare.kube.kinds import POD, Kind
from tests.cluster.world import POLICY
from tests.helpers import EXAMPLES, GPU, eventually, run
from tests.operators.kinds import template

HERE = Path(__file__).parent
CLIENTS = HERE.parent.parent / ".venv/clients"
DASK_CLUSTER = Kind("kubernetes.dask.org/v1", "DaskCluster", "daskclusters")

pytestmark = pytest.mark.skipif(
    not ((CLIENTS / "ready").exists() or os.environ.get("CI")), reason="`make clients` has not been run"
)


@pytest.mark.parametrize(
    ("program", "recipe", "default", "complaint"),
    [
        ("run_task.py", "airflow_dag.py", 120, "too long to be scheduled"),
        ("spawn.py", "jupyterhub_config.py", 60, "TimeoutError"),
    ],
    ids=["Airflow", "JupyterHub"],
)
async def test_with_the_recipe_a_pod_outwaits_the_default(
    queue, tmp_path, program, recipe, default, complaint
):
    await queue.world.node(gpu=2)
    patient, hasty = [await queue.tenant(limit={GPU: 1}) for _ in range(2)]

    async def client(namespace, *flags):
        await queue.pods(namespace, 1)
        await queue.wait(namespace, Running=1)
        variables = f"KUBECONFIG={await queue.world.user('edit', namespace)}", f"AIRFLOW_HOME={tmp_path}"
        command = CLIENTS / "bin/python", HERE / program, EXAMPLES / recipe, namespace, *flags
        return await run("env", *variables, *command, status=None)

    waiting = asyncio.create_task(client(patient))
    await queue.wait(patient, seconds=120, Running=1, Gated=1)
    failed = await client(hasty, "--without-recipe")
    assert failed.returncode and complaint in failed.stderr and f"default {default}" in failed.stdout
    assert not waiting.done()

    await queue.finish(patient, "p-0")
    await queue.wait(patient, Running=1, Succeeded=1)
    (name,) = (
        each["metadata"]["name"] for each in await queue.api.items(POD, patient, labelSelector="app!=p")
    )
    state = {"terminated": {"exitCode": 0}} if default == 120 else {"running": {}}
    container = {"name": "base", "ready": True, "state": state, "image": "", "imageID": "", "restartCount": 0}
    status = {"phase": "Succeeded" if default == 120 else "Running", "podIP": "10.0.0.1"}
    await queue.api.patch(
        POD, name, patient, {"status": status | {"containerStatuses": [container]}}, "status"
    )
    done = await waiting
    assert not done.returncode, done.stderr


async def test_a_dask_cluster_loses_workers_and_keeps_its_scheduler(world, queue, stack):
    (crds,) = CLIENTS.glob("lib/*/site-packages/dask_kubernetes/operator/deployment/helm/dask-*/crds")
    await world.kubectl("apply", "--server-side", "-f", crds)
    await world.kubectl("wait", "--for=condition=Established", "-f", crds)
    await world.kubectl("apply", "-f", EXAMPLES / "workloads.yaml")
    await world.edit("", "default", POLICY, reclaimAfter="0", minRuntime="0")
    kopf = CLIENTS / "bin/kopf", "run", "--standalone", "-A", "-m", "dask_kubernetes.operator.controller"
    stack.callback(world.plane.run("dask", "env", f"KUBECONFIG={world.plane.kubeconfig}", *kopf).kill)

    await world.node(gpu=4)
    own, other = await queue.tenant(), await queue.tenant(guarantee={GPU: 3})
    service = {"type": "ClusterIP", "ports": [{"name": "tcp-comm", "port": 8786}]}
    spec = {"scheduler": {"spec": template(1)["spec"], "service": service}}
    spec["worker"] = {"replicas": 4, "spec": template(1)["spec"]}
    await queue.api.create(DASK_CLUSTER.new("d", own, spec=spec))
    await queue.wait(own, seconds=120, Running=4, Gated=1)
    await queue.pods(other, 3)
    await queue.wait(other, Running=3)
    await queue.wait(own, Running=1, Gated=4)
    assert all("worker" in each for each in await eventually(lambda: world.events(own, "Reclaimed")))
    await queue.finish(other, "p-0", "p-1", "p-2")
    await queue.wait(own, Running=4, Gated=1)
