"""Short ways to give Queue tenants work, and to see what becomes of it."""

import asyncio
from collections import Counter

from fleetshare.cluster import GATE, JOB_LABEL, MIN_PODS
from fleetshare.kube.kinds import DEPLOYMENT, JOB, POD
from fleetshare.sandbox.nodes import RUN_SECONDS
from tests.cluster.world import pod
from tests.helpers import eventually


def template(name, gpu=1, annotations=None, **spec):
    metadata = {"labels": {"app": name}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": pod("", "", gpu, **spec)["spec"]}


def about(kind, app):
    """Required affinity or anti-affinity to an app's nodes. The queue foresees only the second."""
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def state_of(found):
    if found["metadata"].get("deletionTimestamp"):
        return "Leaving"
    if {"name": GATE} in found["spec"].get("schedulingGates", ()):
        return "Gated"
    return found["status"]["phase"]


class Queued:
    def __init__(self, world):
        self.world, self.api = world, world.api

    async def tenant(self, namespace=None, **spec):
        namespace = await self.world.tenant(namespace, enforcement="Queue", **spec)
        await self.world.ready(namespace)
        return namespace

    async def deployment(self, namespace, replicas, name="d", kind=DEPLOYMENT, extra=None, **options):
        spec = {
            "selector": {"matchLabels": {"app": name}},
            "template": template(name, **options),
            **(extra or {}),
        }
        await self.api.create(
            kind.new(name, namespace, spec=spec | ({"replicas": replicas} if replicas else {}))
        )

    async def job(self, namespace, pods, name="j", gang=False, seconds=None, extra=None, **options):
        annotations = options.pop("annotations", {}) | ({MIN_PODS: str(pods)} if gang else {})
        annotations |= {RUN_SECONDS: str(seconds)} if seconds else {}
        shape = template(name, annotations=annotations, restartPolicy="Never", **options)
        spec = {
            "parallelism": pods,
            "completions": pods,
            "backoffLimit": 0,
            "template": shape,
            **(extra or {}),
        }
        await self.api.create(JOB.new(name, namespace, spec=spec))

    async def pods(self, namespace, count, name="p", gpu=1, gang=False, annotations=None, **spec):
        notes = (annotations or {}) | ({MIN_PODS: str(count)} if gang else {})
        metadata = {"labels": {JOB_LABEL: name, "app": name}, "annotations": notes}
        for number in range(count):
            await self.api.create(pod(namespace, f"{name}-{number}", gpu, metadata=metadata, **spec))

    async def states(self, namespace, app=None):
        selector = {"labelSelector": f"app={app}"} if app else {}
        return dict(Counter(map(state_of, await self.api.items(POD, namespace, **selector))))

    async def wait(self, namespace, app=None, seconds=30, **expected):
        """Until exactly so many of its pods are Running, Gated and so on."""

        async def found():
            return await self.states(namespace, app), True

        await eventually(found, (expected, True), seconds)

    async def placed(self, namespace, **expected):
        """Until exactly so many of its pods are on each node."""

        async def found():
            pods = await self.api.items(POD, namespace)
            return dict(Counter(each["spec"]["nodeName"] for each in pods if "nodeName" in each["spec"]))

        await eventually(found, expected)

    async def turned_down(self, namespace):
        pods = await self.api.items(POD, namespace)
        return sum(
            c.get("reason") == "Unschedulable" for each in pods for c in each["status"].get("conditions", ())
        )

    async def told(self, namespace, reason, name=None):
        """Wait for an Event, and return its message."""

        async def message():
            found = await self.world.events(namespace, reason)
            return found.get(name) if name else next(iter(found.values()), None)

        return await eventually(message)

    async def finish(self, namespace, *names):
        done = {"status": {"phase": "Succeeded"}}
        await asyncio.gather(*(self.api.patch(POD, name, namespace, done, "status") for name in names))

    async def evictions(self):
        """So far, by the leader's own count."""
        text = (await self.world.replicas[-1].http("/metrics"))[1]
        return next(
            float(line.split()[1])
            for line in text.split("\n")
            if line.startswith("fleetshare_evictions_total")
        )

    async def evicted(self, count):
        """Until so many are. The pods that they go for may run before the last has been counted."""
        await eventually(self.evictions, count)

    async def stays_still(self):
        """Two renewals of the Lease go by with no write to a pod."""
        before = [each for each in self.world.writes() if each.startswith("pods")]
        await self.world.lease_renewals(2)
        assert [each for each in self.world.writes() if each.startswith("pods")] == before
