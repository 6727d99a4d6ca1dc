"""The guide's move from Kueue: from its real program, and from the objects that it would have left."""

import asyncio

import pytest
import yaml

from bench import kueue
from fleetshare.admission.webhooks import CONFIGURATION, GATING
from fleetshare.cluster import ADOPT, SUSPENDED, TERMS
from fleetshare.demo import rig
from fleetshare.importing.sources import CARRIED
from fleetshare.kube.kinds import CRD, DEPLOYMENT, JOB, POD, Kind, controlled_by
from fleetshare.sandbox.nodes import Kubelets
from tests.cluster.queued import Queued, state_of
from tests.cluster.world import POLICY, World
from tests.fleet.pods import SECONDS, in_background
from tests.guides import Guide
from tests.helpers import EXAMPLES, GPU, eventually, fleetshare

pytestmark = pytest.mark.timeout(900)

SET_UP, HOST = EXAMPLES / "kueue/teams.yaml", "kubernetes.io/hostname"
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
WORKLOAD = Kind(f"{kueue.GROUP}/v1beta2", "Workload", "workloads")
QUEUED = {"labels": kueue.QUEUE_LABEL}


def gates(*names):
    return {"schedulingGates": [{"name": f"{kueue.GROUP}/{each}"} for each in names]}


def pod_spec(gpus):
    containers = [{"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}}]
    return {"containers": containers, "restartPolicy": "Never"}


def job_spec(pods, gpus, **spec):
    template = {"metadata": {}, "spec": pod_spec(gpus)}
    return {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template, **spec}


class Real:
    def __init__(self, world):
        self.world, self.api = world, world.api

    async def start(self):
        self.process = await kueue.launch(self.world.plane, "job", "pod")

    async def stop(self):
        await asyncio.to_thread(self.process.kill)

    async def submit(self, manifest, is_admitted):
        await self.api.create(manifest)


class Played(Real):
    async def start(self):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}]
        for kind, plural in {**CARRIED, WORKLOAD.kind: WORKLOAD.plural}.items():
            scope = "Namespaced" if kind in ("LocalQueue", WORKLOAD.kind) else "Cluster"
            spec = {"group": kueue.GROUP, "scope": scope, "names": {"kind": kind, "plural": plural}}
            await self.api.create(CRD.new(f"{plural}.{kueue.GROUP}", spec=spec | {"versions": versions}))
        await self.world.kubectl("wait", "--for=condition=Established", "crd", "--all")
        for kind, role in ((GATING, "mutating"), (CONFIGURATION, "validating")):
            await self.api.create(kind.new(f"kueue-{role}-webhook-configuration"))

    async def stop(self):
        """There is no process."""

    async def submit(self, manifest, is_admitted):
        meta, spec = manifest["metadata"], manifest["spec"]
        kind, namespace = JOB if manifest["kind"] == JOB.kind else POD, meta["namespace"]
        if kind == POD:
            meta["finalizers"] = [f"{kueue.GROUP}/managed"]
            spec |= {} if is_admitted else gates("admission", "topology")
        elif is_admitted:
            spec["template"]["metadata"]["annotations"] = {f"{kueue.GROUP}/workload": meta["name"]}
            spec["template"]["spec"] |= gates("topology")
        else:
            spec["suspend"] = True
        owner = controlled_by(kind, meta["name"], (await self.api.create(manifest))["metadata"]["uid"])
        held = {"ownerReferences": [owner], "finalizers": [f"{kueue.GROUP}/resource-in-use"]}
        await self.api.create(WORKLOAD.new(meta["name"], namespace, held, spec={}))
        if kind == JOB and is_admitted:
            await Queued(self.world).wait(namespace, Pending=spec["parallelism"])
            for each in await self.api.items(POD, namespace):
                await self.api.patch(
                    POD, each["metadata"]["name"], namespace, {"spec": {"schedulingGates": None}}
                )


async def run_as_deployment(world, stack, manager):
    """Its pod is gone only once its process is."""
    labels = {"control-plane": "controller-manager"}
    template = {
        "metadata": {"labels": labels, "finalizers": ["example.com/process"]},
        "spec": {"containers": [{"name": "manager", "image": "none"}]},
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    await world.api.create(DEPLOYMENT.new("kueue-controller-manager", kueue.NAMESPACE, spec=spec))
    (own,) = await eventually(lambda: world.api.items(POD, kueue.NAMESPACE), seconds=SECONDS)

    async def state():
        return state_of(await world.api.get(POD, own["metadata"]["name"], kueue.NAMESPACE))

    async def kubelet():
        await eventually(state, "Leaving", 900)
        await manager.stop()
        await world.api.patch(
            POD, own["metadata"]["name"], kueue.NAMESPACE, {"metadata": {"finalizers": None}}
        )

    in_background(stack, kubelet())


async def running(api):
    """The pods of the teams, by their UIDs."""
    pods = (each for each in await api.items(POD) if each["metadata"]["namespace"] != kueue.NAMESPACE)
    return {each["metadata"]["uid"]: each["metadata"] for each in pods if state_of(each) == "Running"}


async def give_work(world, manager):
    """All 8 GPUs are in use, and vision has borrowed 2. Its job has one more pod to come."""
    queue, api = Queued(world), world.api
    await manager.submit(JOB.new("long", "vision", QUEUED, spec=job_spec(3, 2, completions=4)), True)
    await queue.wait("vision", seconds=SECONDS, Running=3)
    await manager.submit(POD.new("notebook", "speech", QUEUED, spec=pod_spec(2)), True)
    await queue.wait("speech", seconds=SECONDS, Running=1)
    for kind, name, namespace, spec in (
        (JOB, "next", "speech", job_spec(2, 1)),
        (JOB, "later", "vision", job_spec(1, 1)),
        (JOB, "held", "speech", job_spec(1, 1)),
        (POD, "plain", "speech", pod_spec(1)),
    ):
        await manager.submit(kind.new(name, namespace, QUEUED, spec=spec), False)
    nightly = {"metadata": QUEUED, "spec": job_spec(1, 1, suspend=True)}
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": nightly}
    await api.create(CRON_JOB.new("nightly", "speech", spec=spec))

    async def workloads():
        found = {each["metadata"]["ownerReferences"][0]["name"]: each for each in await api.items(WORKLOAD)}
        return len(found) == 6 and found

    held = (await eventually(workloads, seconds=SECONDS))["held"]["metadata"]["name"]
    await api.patch(WORKLOAD, held, "speech", {"spec": {"active": False}})


@pytest.mark.parametrize(
    "kind",
    [
        Played,
        pytest.param(Real, marks=pytest.mark.skipif(not kueue.program(), reason="KUEUE_BIN is not set")),
    ],
    ids=["played", "real"],
)
async def test_running_jobs_keep_their_pods_and_waiting_ones_start(own_plane, stack, tmp_path, kind):
    world = World(own_plane, await rig.install(own_plane))
    api, queue, manager = world.api, Queued(world), kind(world)
    in_background(stack, Kubelets(api).run())
    for name in ("a", "b"):
        await world.node(name, gpu=4, labels={"pool": "h100", "example.com/rack": "r1", HOST: name})
    await manager.start()
    for namespace in ("vision", "speech", *[kueue.NAMESPACE] * (kind is Played)):
        await own_plane.create_namespace(namespace)
    await run_as_deployment(world, stack, manager)
    await world.kubectl("apply", "-f", SET_UP)
    await give_work(world, manager)
    world.start()
    before, guide = await running(api), Guide("migrating.md", own_plane, tmp_path).under("From Kueue")

    live = await fleetshare("import", "kueue", "--live", "--kubeconfig", own_plane.kubeconfig)
    from_file = await fleetshare("import", "kueue", "-f", SET_UP)
    assert (live.stdout, live.stderr) == (from_file.stdout, from_file.stderr)  # defaults are not listed
    if kind is Real:
        kinds = ",".join(f"{each}.v1beta1.{kueue.GROUP}" for each in CARRIED.values())
        dump = (await world.kubectl("get", kinds, "-A", "-o", "yaml")).stdout
        older = await fleetshare("import", "kueue", "-f", "-", stdin=dump.encode())
        assert "cohort: research" in dump and (older.stdout, older.stderr) == (live.stdout, live.stderr)
    assert "No pod would be evicted" in await guide.follow()
    assert len(list(yaml.safe_load_all((tmp_path / "fleetshare.yaml").read_text()))) == 4
    await guide.follow()
    await api.patch(POLICY, "default", "", {"spec": {"reclaimAfter": "0", "minRuntime": "0"}})
    for _ in range(3):
        await guide.follow(KINDS="jobs")
    assert await guide.follow(KINDS="jobs") == "Job/held -n speech\n"
    await guide.follow()
    assert guide.left == []
    assert [each for each in await api.items(CRD) if each["spec"]["group"] == kueue.GROUP] == []
    gone = await fleetshare("import", "kueue", "--live", "--kubeconfig", own_plane.kubeconfig, status=2)
    assert "found no ClusterQueue" in gone.stderr

    await world.kubectl("create", "job", "tonight", "--from=cronjob/nightly", "-n", "speech")
    ours = [each["metadata"] for each in await api.items(JOB) if each["spec"]["suspend"]]
    assert {each["name"] for each in ours if SUSPENDED in each.get("annotations", ())} == {
        "next",
        "later",
        "tonight",
    }
    # speech is below its guarantee, and would take from vision if it could.
    await eventually(lambda: world.events("speech", "ReclaimBlocked"), seconds=SECONDS)
    assert len(before) == 4 and (await running(api)).keys() == before.keys()

    for each in before.values():
        await queue.finish(each["namespace"], each["name"])

    async def started():
        pods = (await running(api)).values()
        return sorted(
            (each["labels"].get("job-name", "plain"), TERMS in each.get("annotations", ())) for each in pods
        )

    by_us = [(name, True) for name in ("later", "long", "next", "next", "tonight")]
    await eventually(started, sorted([*by_us, ("plain", False)]), SECONDS)
    jobs = {each["metadata"]["name"]: each for each in await api.items(JOB)}
    assert [name for name, each in jobs.items() if each["spec"]["suspend"]] == ["held"]
    assert ADOPT not in jobs["held"]["metadata"].get("annotations", ())
    assert not any(each["status"].get("failed") for each in jobs.values())
    await world.kubectl("delete", "pod", "notebook", "plain", "-n", "speech", "--timeout=2m")
    assert await queue.evictions() == 0
