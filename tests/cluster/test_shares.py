"""The pool and the shares, on a real cluster."""

import json

import pytest

from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import CLAIM, NODE, POD
from fleetshare.sandbox.nodes import RUN_SECONDS
from tests.cluster.world import GROUP, POLICY, pod
from tests.helpers import EXAMPLES, GPU, eventually, fleetshare


async def test_kube_quotallocs_manifests_give_its_published_result(world):
    await world.node(gpu=0, memory=50451910656)
    await world.kubectl("apply", "-f", EXAMPLES / "kube-quotalloc.yaml")
    world.start()
    for number, cpu, memory in ((1, "6", "18919466496"), (2, "10", "31532444160")):
        hard = {
            f"{side}.{r}": v for side in ("requests", "limits") for r, v in (("cpu", cpu), ("memory", memory))
        }
        await world.wait_hard(f"allocator-ns0{number}", hard | {"pods": "100"}, f"rq0{number}")
        await world.ready(f"allocator-ns0{number}", name=f"q0{number}")
        assert await world.hard(f"allocator-ns0{number}", f"quota-q0{number}") == "absent"


async def test_the_teams_example_gets_what_plan_said(world):
    files = ["-f", EXAMPLES / "teams.yaml", "-f", EXAMPLES / "capacity.yaml"]
    planned = json.loads((await fleetshare("plan", *files, "-o", "json")).stdout)
    await world.kubectl("apply", *files)
    world.start()

    async def live():
        report = json.loads(
            (await fleetshare("status", "--kubeconfig", world.plane.kubeconfig, "-o", "json")).stdout
        )
        return report["pool"], [
            (row["name"], row["share"], row["ready"]) for row in report["tenants"] + report["groups"]
        ]

    rows = [(row["name"], row["share"], True) for row in planned["tenants"] + planned["groups"]]
    await eventually(live, (planned["pool"], rows))
    assert {name: share[GPU] for name, share, _ in rows} == {
        "language": "6",
        "serving": "4",
        "vision": "6",
        "research": "12",
    }
    assert (await world.status("language", "language"))["units"] == 3
    table = (await world.kubectl("get", "quotaallocator", "-n", "serving")).stdout.split("\n")
    assert table[0].split() == ["NAME", "WEIGHT", "CPU", "MEMORY", "GPU", "GROUP", "READY", "REASON", "AGE"]
    assert table[1].split()[:7] == ["serving", "1", "16", "128Gi", "4", "True", "InForce"]


async def test_a_pod_past_the_share_is_refused_until_a_node_is_added(world):
    await world.node("one")
    a, b = await world.tenant(weight=3), await world.tenant()
    world.start()
    await world.wait_shares({a: 6, b: 2})
    with pytest.raises(ApiError, match="exceeded quota: quota-a"):
        await world.api.create(pod(b, "large", gpu=3))
    await world.node("two")
    await world.wait_shares({a: 12, b: 4})
    await world.api.create(pod(b, "large", gpu=3, cpu=0.5, metadata={"annotations": {RUN_SECONDS: "3"}}))

    async def used():
        return (await world.status(b))["used"]

    await eventually(used, {"cpu": "500m", "memory": "1Mi", GPU: "3"})
    await eventually(used, {"cpu": "0", "memory": "0", GPU: "0"})
    await world.edit(b, weight=5)
    await world.wait_shares({a: 6, b: 10})


async def test_odd_gpus_stay_put_across_a_restart(world):
    await world.node()
    a, b, c = [await world.tenant() for _ in range(3)]
    first = world.start()
    await world.wait_shares({a: 3, b: 3, c: 2})
    await world.crash(first)
    before = world.writes().count("resourcequotas")
    await world.start().logged("leading")
    await world.lease_renewals(1)
    await world.wait_shares({a: 3, b: 3, c: 2})
    assert world.writes().count("resourcequotas") == before


async def test_an_odd_gpu_goes_to_the_tenant_whose_pod_holds_it(world):
    await world.node()
    a, b, c = [await world.tenant() for _ in range(3)]
    await world.api.create(pod(c, "holder", gpu=3))
    world.start()
    await world.wait_shares({a: 3, b: 2, c: 3})
    await world.api.delete(POD, "holder", c)
    await world.wait_shares({a: 3, b: 3, c: 2})


async def test_the_pool_leaves_out_the_control_plane_outsiders_and_closed_nodes(world):
    for name in ("open", "cordoned", "silent"):
        await world.node(name)
    await world.node("brain", labels={"node-role.kubernetes.io/control-plane": ""})
    tenant, outsider = await world.tenant(), await world.namespace()
    await world.api.create(pod(tenant, "stays", gpu=2, nodeName="cordoned"))
    await world.api.create(pod(outsider, "elsewhere", gpu=4, nodeName="brain"))
    await world.api.create(pod(outsider, "unbound", gpu=100))
    world.start()
    await world.wait_shares({tenant: 24})
    await world.api.create(pod(outsider, "holds", gpu=1, nodeName="open"))
    await world.wait_shares({tenant: 23})
    await world.kubectl("cordon", "cordoned")
    await world.wait_shares({tenant: 17})
    silence = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    await world.api.patch(NODE, "silent", "", silence, "status")
    await world.wait_shares({tenant: 9})
    await world.tenant(outsider, weight=0)
    await world.wait_shares({tenant: 10, outsider: 0})


async def test_the_policy_selects_nodes_and_resources(world):
    await world.node("shared", labels={"pool": "shared"})
    await world.node("private")
    tenant = await world.tenant()
    world.start()
    await world.wait_hard(tenant, {"requests.cpu": "32", "requests.memory": "128Gi", f"requests.{GPU}": "16"})
    await world.api.create(
        POLICY.new("default", spec={"nodeSelector": {"pool": "shared"}, "resources": [GPU]})
    )
    await world.wait_hard(tenant, {f"requests.{GPU}": "8"})
    await world.ready("", name="default", kind=POLICY)
    assert (await world.status("", "default", POLICY))["pool"] == {GPU: "8"}
    await world.api.delete(POLICY, "default")
    await world.wait_shares({tenant: 32}, "cpu")


async def test_storage_is_shared_and_enforced(world):
    await world.node()
    await world.api.create(POLICY.new("default", spec={"capacity": {"storage": "100Gi"}}))
    await world.api.create(GROUP.new("g", spec={"weight": 3}))
    a, b = await world.tenant(group="g"), await world.tenant()
    world.start()
    await world.wait_shares({a: "75Gi", b: "25Gi"}, "storage")
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "30Gi"}}}
    await world.api.create(CLAIM.new("data", a, spec=spec))
    with pytest.raises(ApiError, match="exceeded quota"):
        await world.api.create(CLAIM.new("data", b, spec=spec))

    async def used():
        return [
            (await world.status(*where)).get("used", {}).get("storage") for where in ((a,), ("", "g", GROUP))
        ]

    await eventually(used, ["30Gi", "30Gi"])


async def test_gpus_whose_nodes_are_gone_are_held_at_zero_not_set_free(world):
    await world.node("gpus")
    await world.node("cpus", gpu=0)
    tenant = await world.tenant()
    world.start()
    await world.wait_shares({tenant: 8})
    await world.api.delete(NODE, "gpus")
    await world.wait_shares({tenant: 0})
    await world.ready(tenant)
