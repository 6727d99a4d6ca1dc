"""What users have when they upgrade.

A case runs under the release up to its `yield`, where it must be at rest, and under today's code after it.
In between, the test checks that nothing which is stored has changed. All cases run at once, each in a
`Corner` of one cluster.
"""

import time
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from fleetshare.kube.kinds import JOB, POD, seconds
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.queued import Queued
from tests.cluster.world import ALLOCATOR_QUOTA, GPU_QUOTA, GROUP, JOB_QUOTA, POLICY, pod, refusal
from tests.fleet.rig import FLEET
from tests.helpers import GPU, eventually

H100 = f"{GPU}@h100"
POLICY_SPEC = {
    "resources": [GPU],
    "models": [{"name": "h100", "nodeSelector": {"card": "h100"}, "value": 2}],
    # So that a wrong eviction comes at once.
    "reclaimAfter": "0",
    "minRuntime": "0",
}


class Case(NamedTuple):
    steps: Any
    since: str
    """The first release that can store it."""
    nodes: tuple[dict[str, str], ...]
    """The labels of each of its nodes, which have 4 GPUs."""


CASES = []


def case(since="0.1.0", nodes=({},)):
    return lambda steps: CASES.append(Case(steps, since, nodes))


class Corner(Queued):
    """Nodes of one case's own, and a group whose guarantee and limit are their GPUs."""

    def __init__(self, world, name):
        super().__init__(world)
        self.name, self.here = name, {"nodeSelector": {"corner": name}}

    async def build(self, nodes):
        for number, labels in enumerate(nodes):
            await self.world.node(f"{self.name}-{number}", 4, labels | {"corner": self.name})
        gpus = {GPU: 4 * len(nodes)}
        await self.api.create(GROUP.new(self.name, spec={"guarantee": gpus, "limit": gpus}))

    async def tenant(self, namespace=None, enforcement="Queue", **spec):
        namespace = await self.world.tenant(namespace, group=self.name, enforcement=enforcement, **spec)
        await self.world.ready(namespace)
        return namespace

    async def refusal(self, namespace, name, gpu, **labels):
        return await refusal(
            self.api.create(pod(namespace, name, gpu, metadata={"labels": labels}, **self.here))
        )

    async def marked(self, namespace, mark):
        """The names of the pods that have our annotation."""
        pods = [each["metadata"] for each in await self.api.items(POD, namespace)]
        return [each["name"] for each in pods if f"fleetshare.dev/{mark}" in each.get("annotations", {})]


@case()
async def created_and_adopted_quotas(corner):
    world, key = corner.world, f"requests.{GPU}"
    adopted = await world.namespace()
    await world.quota(adopted, "mine", {key: "7", "pods": "9"}, {"fleetshare.dev/adopt": "true"})
    await corner.tenant(adopted, "Quota")
    created = await corner.tenant(enforcement="Quota", weight=3)
    await world.wait_shares({adopted: 1, created: 3})
    await corner.pods(created, 3, **corner.here)
    await corner.wait(created, Running=3)
    yield
    assert "exceeded quota" in await corner.refusal(created, "more", 1)
    await world.kubectl("delete", "quotaallocator", "a", "-n", adopted)
    await world.wait_hard(adopted, {key: "7", "pods": "9"}, "mine")
    await world.wait_hard(created, {key: "4"})


@case()
async def hard_limits(corner):
    world, ns = corner.world, await corner.tenant(enforcement="Quota")
    await world.limit(GPU_QUOTA, {"requests.gpu": 3}, ns)
    await world.limit(ALLOCATOR_QUOTA, {"pods": 3}, ns)
    await world.limit(JOB_QUOTA, {f"requests.{GPU}": 2}, ns, selector={"matchLabels": {"app": "p"}})
    await world.wait_shares({ns: 3})
    await corner.pods(ns, 2, **corner.here)
    await corner.wait(ns, Running=2)
    await world.wait_used(ns, GPU_QUOTA, {"requests.gpu": "2"})
    await world.wait_used(ns, ALLOCATOR_QUOTA, {"pods": "2"})
    await world.wait_used(ns, JOB_QUOTA, {f"requests.{GPU}": "2"})
    yield
    assert "requested(2) + used(2) > limited(3)" in await corner.refusal(ns, "large", 2)
    assert "requested(1) + used(2) > limited(2)" in await corner.refusal(ns, "selected", 1, app="p")
    assert await corner.refusal(ns, "third", 1) is None
    assert "requested(1) + used(3) > limited(3)" in await corner.refusal(ns, "fourth", 0)


@case()
async def gangs(corner):
    ns = await corner.tenant()
    await corner.pods(ns, 3, "first", gang=True, **corner.here)
    await corner.wait(ns, Running=3)
    await corner.job(ns, 2, "second", gang=True, **corner.here)
    await corner.wait(ns, Running=3, Gated=2)
    yield
    await corner.finish(ns, "first-0", "first-1", "first-2")
    await corner.wait(ns, "second", Running=2)


@case()
async def a_job_that_borrows(corner):
    borrower, lender = await corner.tenant(), await corner.tenant()
    await corner.job(borrower, 4, **corner.here)
    await corner.wait(borrower, Running=4)
    await corner.pods(lender, 1, "before", **corner.here)
    await corner.wait(lender, Running=1)
    await corner.wait(borrower, Running=3, Gated=1, seconds=60)
    yield
    await corner.pods(lender, 1, "after", **corner.here)
    await corner.wait(lender, Running=2, seconds=60)
    await corner.wait(borrower, Running=2, Gated=2, seconds=60)

    async def failures_and_allowance():
        job = await corner.api.get(JOB, "j", borrower)
        return job["status"].get("failed"), job["spec"]["backoffLimit"]

    await eventually(failures_and_allowance, (2, 2))


@case()
async def a_job_that_has_long_been_blocked(corner):
    """Its wait counts from the upgrade, and its victims keep their time to stop."""
    borrower, lender = await corner.tenant(), await corner.tenant()
    slow = {"annotations": {UNATTENDED: ""}, "terminationGracePeriodSeconds": 86400}
    await corner.pods(borrower, 4, gang=True, **slow, **corner.here)
    await corner.placed(borrower, **{f"{corner.name}-0": 4})
    await corner.pods(lender, 1, **corner.here)
    await corner.told(lender, "ReclaimBlocked")
    created = time.time()
    yield
    since = seconds((await corner.world.status(lender))["owedSince"])
    within = time.time() - since + 3
    assert time.time() - created > within
    await corner.world.edit("", "default", POLICY, reclaimWithin=f"{within:.1f}s")
    await corner.wait(borrower, Leaving=4)
    assert time.time() >= since + within
    pods = await corner.api.items(POD, borrower)
    assert {each["metadata"]["deletionGracePeriodSeconds"] for each in pods} == {86400}


@case()
async def a_job_with_a_deadline(corner):
    """It was released as one that cannot be reclaimed, and so it stays."""
    own = await corner.tenant()
    await corner.job(own, 4, extra={"activeDeadlineSeconds": 3600}, **corner.here)
    await corner.wait(own, Running=4)
    other = await corner.tenant(guarantee={GPU: 2})
    yield
    await corner.pods(other, 2, **corner.here)
    await corner.told(other, "ReclaimBlocked")
    assert await corner.states(own) == {"Running": 4}


@case()
async def pods_from_before_the_queue_and_from_its_first_seconds(corner):
    ns = await corner.world.namespace()
    await corner.pods(ns, 3, "senior", **corner.here)
    await corner.wait(ns, Running=3)
    await corner.tenant(ns)
    # Those seconds are drawn out, so that a slow machine does not miss them.
    later = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    patch = f'{{"status": {{"queueStart": {{"time": "{later}"}}}}}}'
    await corner.world.kubectl(
        "patch", "quotaallocator", "a", "-n", ns, "--subresource=status", "--type=merge", "-p", patch
    )
    other = await corner.tenant()
    await corner.pods(ns, 1, "early", **corner.here)
    await corner.wait(ns, Running=4)
    assert await corner.marked(ns, "released") == ["early-0"]
    yield
    await corner.pods(other, 2, **corner.here)
    await corner.wait(other, Running=1, Gated=1)
    await corner.told(other, "ReclaimBlocked")
    assert (await corner.states(ns, "senior"), await corner.states(ns, "early")) == ({"Running": 3}, {})


@case()
async def a_gang_that_is_being_evicted(corner):
    borrower, lender = await corner.tenant(), await corner.tenant(guarantee={GPU: 4})
    await corner.pods(borrower, 2, gpu=2, gang=True, annotations={UNATTENDED: ""}, **corner.here)
    await corner.placed(borrower, **{f"{corner.name}-0": 2})
    await corner.pods(lender, 1, gpu=4, **corner.here)
    await corner.wait(borrower, Leaving=2)
    assert len(await corner.marked(borrower, "evicting")) == 1
    yield
    await corner.api.request("DELETE", POD.path(borrower), {"gracePeriodSeconds": 0})
    await corner.wait(lender, Running=1)


@case(nodes=({"card": "h100"}, {"nvidia.com/gpu.product": "NVIDIA-A10"}))
async def limits_on_a_model(corner):
    h100, a10 = f"{corner.name}-0", f"{corner.name}-1"
    fixed = await corner.tenant(enforcement="Quota", limit={GPU: 1, H100: 0})
    ns = await corner.tenant(limit={H100: 1})
    await corner.pods(ns, 6, **corner.here)
    await corner.placed(ns, **{h100: 1, a10: 4})
    await corner.wait(ns, Running=5, Gated=1)
    assert await corner.marked(ns, "narrowed")
    yield
    assert H100 in await corner.refusal(fixed, "p", 1)
    await corner.world.edit(ns, limit={H100: 2})
    await corner.placed(ns, **{h100: 2, a10: 4})


@case()
async def an_observed_tenant(corner):
    ns = await corner.tenant(enforcement="Observe", limit={GPU: 1})

    async def past_its_limit():
        observed = (await corner.world.status(ns)).get("observed", {})
        return observed.get("wouldWait", 0) + observed.get("wouldBeEvicted", 0)

    # One after the other: of pods from one second, a new leader takes the last changed for the youngest.
    for count, name in enumerate(("first", "second"), 1):
        await corner.pods(ns, 1, name, **corner.here)
        await corner.wait(ns, Running=count)
    await eventually(past_its_limit, 1)
    yield
    await corner.pods(ns, 1, "more", **corner.here)
    await corner.wait(ns, Running=3)
    await eventually(past_its_limit, 2)


@case()
async def a_fleets_tenant(corner):
    """The fleet has the GPUs that no group is guaranteed."""
    await corner.api.delete(GROUP, corner.name)
    await corner.api.create(FLEET.new("team", spec={"limit": {GPU: 2}}))
    await corner.world.plane.wait_for_namespace("team")
    await corner.world.ready("team", name="fleet")
    await corner.pods("team", 4, **corner.here)
    await corner.wait("team", Running=2, Gated=2)
    yield
    await corner.world.edit("", "team", FLEET, limit={GPU: 3})
    await corner.wait("team", Running=3, Gated=1)
