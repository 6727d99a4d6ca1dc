"""A real API server with 1,000 tenants, 500 nodes and 20,000 pods of which half wait; and a tenth of that."""

import asyncio
import gc
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import uvloop
from prometheus_client.parser import text_string_to_metric_families

from bench.gauges import cpu_seconds, mebibytes, show
from bench.queue import GPU, Pod
from fleetshare.api.limits import GPU_QUOTA
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import GATE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.status import ready_condition
from fleetshare.demo import rig
from fleetshare.kube.errors import ApiError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import NAMESPACE, POD
from fleetshare.sandbox import control_plane, nodes, programs

TENANTS, CLIENTS = (100, 1000), 32
HAND_ONS, NEW_PODS, BURST, LIMITED, REST_SECONDS = 20, 150, 1000, 20, 40
CAPPED = [f"capped-{each}" for each in range(4)]
"""With a GPUQuota and no queue, so that each create takes a reservation."""
ALLOCATORS, GPU_QUOTAS = custom.kind(ALLOCATOR), custom.kind(GPU_QUOTA)
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "users": [f"system:serviceaccount:{SYSTEM_NAMESPACE}:fleetshare"],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }
    ],
}


def pod(tenant, name, gpus, **spec):
    resources = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {GPU: gpus} if gpus else {}}
    return POD.new(
        name, tenant, spec={"containers": [{"name": "main", "image": "none", "resources": resources}], **spec}
    )


def capped_pod(name, number):
    return pod(CAPPED[number % len(CAPPED)], f"{name}-{number}", 1, schedulerName="none")


async def create_all(api, manifests):
    """Return the API server's refusals."""
    manifests, refusals = iter(manifests), []

    async def client():
        for each in manifests:
            try:
                await api.create(each)
            except ApiError as error:
                refusals.append(str(error))

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return refusals


async def fill(plane, tenants):
    """Each tenant runs four pods with a GPU, which is its share, and six without. Ten more wait for one."""
    api, count = plane.admin, len(tenants) // 2
    room = {"cpu": 64, "memory": "512Gi", GPU: 8}
    assert not await create_all(api, (nodes.node(f"node-{number}", room) for number in range(count)))
    assert not await create_all(api, map(NAMESPACE.new, tenants))
    long_ago = {"status": {"queueStart": {"time": "2020-01-01T00:00:00Z", "generation": 1}}}
    for name in tenants:
        await plane.wait_for_namespace(name)
        await api.create(ALLOCATORS.new("a", name, spec={"enforcement": "Queue"}))
        await api.patch(ALLOCATORS, "a", name, long_ago, "status")  # so that its pods may be evicted
    assert not await create_all(
        api, (GPU_QUOTAS.new("l", name, spec={"hard": {GPU: 6}}) for name in tenants[:LIMITED])
    )
    for name in CAPPED:
        await plane.create_namespace(name)
        await api.create(GPU_QUOTAS.new("l", name, spec={"hard": {GPU: 10**6}}))
    running = (
        pod(name, f"running-{each}", int(each < 4), nodeName=f"node-{number // 2}")
        for number, name in enumerate(tenants)
        for each in range(10)
    )
    waiting = (
        pod(name, f"waiting-{each}", 1, schedulingGates=[{"name": GATE}])
        for each in range(10)
        for name in tenants
    )
    assert not await create_all(api, running) and not await create_all(api, waiting)


async def webhook_calls(api):
    """By the API server's own metrics: how many there have been, took over 100 ms, and got no answer."""
    lines, found = (await api.request("GET", "/metrics")).decode().split("\n"), Counter()
    of_webhooks = "\n".join(each for each in lines if each.startswith("apiserver_admission_webhook_"))
    for family in text_string_to_metric_families(of_webhooks):
        for sample in family.samples:
            found[sample.labels.get("le") or sample.labels.get("error_type") or sample.name] += sample.value
    unanswered = found["calling_webhook_error"] + found["apiserver_admission_webhook_fail_open_count"]
    return found["+Inf"], found["+Inf"] - found["0.1"], unanswered


class Run:
    def __init__(self, plane, tenants, audit_log):
        self.api, self.tenants, self.audit_log = plane.admin, tenants, audit_log
        self.released = asyncio.Queue()
        self.watch = Informer(self.api, POD, Pod, lambda each: len(each.spec.scheduling_gates), self._seen)

    def _seen(self, _, old, new):
        if old and new == 0:
            self.released.put_nowait(time.perf_counter())

    async def writes_in(self, seconds):
        """Ours, but for those to the Lease."""
        with self.audit_log.open() as log:
            log.seek(0, 2)
            await asyncio.sleep(seconds)
            kinds = Counter(json.loads(line)["objectRef"]["resource"] for line in log if line.endswith("\n"))
        assert kinds.pop("leases"), "the audit log shows nothing"
        return kinds.total()

    async def hand_ons(self, pod_name="running-0"):
        """From the request that ends a pod, until a watch shows that another has lost its gate."""
        found = []
        for name in self.tenants[-HAND_ONS:]:
            await asyncio.sleep(1)
            assert self.released.empty()
            began = time.perf_counter()
            await self.api.patch(POD, pod_name, name, {"status": {"phase": "Succeeded"}}, "status")
            found.append(1000 * (await asyncio.wait_for(self.released.get(), 30) - began))
        return found

    async def new_pods(self, name, count, gap):
        for number in range(count):
            made = pod(self.tenants[7 * number % len(self.tenants)], f"{name}-{number}", 0)
            await asyncio.gather(
                self.api.create(made), asyncio.wait_for(self.released.get(), 30), asyncio.sleep(gap)
            )

    async def slow_calls_during_recomputes(self):
        """In percent. A limit changes every second. It never binds, so no one is evicted."""

        async def change():
            for most in range(100, 10**6):
                await self.api.patch(ALLOCATORS, "a", self.tenants[-1], {"spec": {"limit": {GPU: most}}})
                await asyncio.sleep(1)

        before, changing = await webhook_calls(self.api), asyncio.create_task(change())
        for number in range(2 * NEW_PODS):
            made = pod(self.tenants[number % len(self.tenants)], f"meanwhile-{number}", 1)
            made = made if number % 5 else capped_pod("meanwhile", number)
            await asyncio.gather(self.api.create(made), asyncio.sleep(0.04))
        changing.cancel()
        calls, slow, _ = (now - then for now, then in zip(await webhook_calls(self.api), before, strict=True))
        return 100 * slow / calls

    async def burst(self):
        """A third wait for a GPU, a third are released at once, and a third are under a GPUQuota."""
        pods = [
            pod(self.tenants[number // 3 % len(self.tenants)], f"burst-{number}", number % 3)
            if number % 3 < 2
            else capped_pod("burst", number)
            for number in range(BURST)
        ]
        *_, before = await webhook_calls(self.api)
        began = time.perf_counter()
        refusals = await create_all(self.api, pods)
        rate = BURST / (time.perf_counter() - began)
        for _ in range(len(pods[::3]) - len(refusals)):
            await asyncio.wait_for(self.released.get(), 60)
        *_, after = await webhook_calls(self.api)
        return {
            ("In a burst: creates that fail", "≤ 0"): len(refusals),
            ("In a burst: webhook calls that time out or fail", "≤ 0"): after - before,
            ("In a burst: creates a second", ""): rate,
        }


async def measure(count, folder):
    gc.disable()  # or this process's pauses would count as the controller's
    (policy := folder / "audit.json").write_text(json.dumps(AUDIT))
    flags = (f"--audit-policy-file={policy}", f"--audit-log-path={folder / 'audit.log'}")
    async with control_plane.start(await programs.ensure(print), flags) as plane:
        kubeconfig, tenants, found = await rig.install(plane), [f"team-{each}" for each in range(count)], {}
        await fill(plane, tenants)
        run = Run(plane, tenants, folder / "audit.log")
        watching = asyncio.create_task(run.watch.run())
        await run.watch.synced.wait()
        began, controller = time.perf_counter(), rig.start_controller(plane, kubeconfig)

        async def is_ready():
            await asyncio.sleep(1)
            statuses = (each.get("status", {}) for each in await plane.admin.items(ALLOCATORS))
            return all(ready_condition(each).get("status") == "True" for each in statuses)

        await rig.until("every tenant to be Ready", is_ready, 300)
        found["Seconds from the start until every tenant is Ready", ""] = time.perf_counter() - began
        while await run.writes_in(5):  # each waiting pod gets an Event
            pass
        before = cpu_seconds(controller)
        found["At rest, no Event being due: writes but to the Lease", "≤ 0"] = await run.writes_in(
            REST_SECONDS
        )
        found["At rest: percent of a core", "≤ 1"] = 100 * (cpu_seconds(controller) - before) / REST_SECONDS
        found["At rest: MiB", "≤ 110"] = mebibytes(controller)
        times = await run.hand_ons()
        found["A freed GPU is handed on: median ms", "≤ 100"] = statistics.median(times)
        found["A freed GPU is handed on: worst ms", ""] = max(times)
        before = cpu_seconds(controller)
        await run.new_pods("new", NEW_PODS, 0.1)
        found["A new pod: ms of CPU", "* 1.5"] = 1000 * (cpu_seconds(controller) - before) / NEW_PODS
        found[
            "During recomputes: percent of webhook calls over 100 ms", "≤ 1"
        ] = await run.slow_calls_during_recomputes()
        found |= await run.burst()
        watching.cancel()
        assert '"level": "error"' not in (log := controller.log.read_text()), log[-3000:]
        return found


def main():
    print(
        "A real API server, with 20 pods a tenant, half of them waiting, and a node for every two. Tenants:"
    )
    columns = []
    for count in TENANTS:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(uvloop.run(measure(count, Path(folder))))
    gc.enable()
    show(TENANTS, columns)
