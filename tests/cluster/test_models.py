"""GPU models, on the real control plane."""

import asyncio
import json

import pytest

from fleetshare.kube.kinds import NODE, POD
from tests.cluster.queued import about
from tests.cluster.world import ALLOCATOR, ALLOCATOR_QUOTA, GPU_QUOTA, GROUP, POLICY, pod, refusal
from tests.helpers import EXAMPLES, GPU, eventually, fleetshare

H100, A10, PRODUCT = f"{GPU}@h100", f"{GPU}@a10", "nvidia.com/gpu.product"
PRODUCTS = {"h100": "NVIDIA-H100-80GB-HBM3", "a10": "NVIDIA-A10"}
ON_H100, ON_A10 = ({"nodeSelector": {PRODUCT: product}} for product in PRODUCTS.values())


@pytest.fixture
async def mixed(world):
    """Eight of each, on a node named after the model. A node's CPU is just enough for pods of 2."""
    for name, product in PRODUCTS.items():
        await world.node(name, labels={PRODUCT: product, "pool": name})


async def test_a_guarantee_of_one_model_is_taken_back_and_no_pod_of_another_is_touched(world, queue, mixed):
    a, b = await queue.tenant(), await queue.tenant(guarantee={H100: 4})
    await queue.deployment(a, 8, cpu="2", **ON_H100)
    await queue.pods(b, 8, "borrowed", cpu="2", **ON_A10)
    await queue.placed(a, h100=8)
    await queue.placed(b, a10=8)

    await queue.pods(b, 4, cpu="2", **ON_H100)
    await queue.placed(b, h100=4, a10=8)
    await queue.wait(a, Running=4, Gated=4)
    await queue.stays_still()
    await queue.evicted(4)
    assert "waits for H100s and CPUs" in await queue.told(a, "Reclaimed")
    await world.wait_shares({a: 4, b: 4}, H100)
    assert {key: (await world.status(b))["used"][key] for key in (GPU, H100, A10)} == {
        GPU: "12",
        H100: "4",
        A10: "8",
    }


@pytest.mark.parametrize("by", ["group", GPU_QUOTA], ids=["the queue", "the webhook"])
async def test_pods_that_name_no_model_cannot_land_past_a_limit_on_one(world, queue, mixed, by):
    await world.api.create(GROUP.new("g", spec={"limit": {H100: 2} if by == "group" else {}}))
    a = await queue.tenant(group="g")
    if not isinstance(by, str):
        await world.limit(by, {f"limits.{H100}": 2}, a)
    await queue.deployment(a, 12)
    await queue.placed(a, h100=2, a10=8)
    await queue.wait(a, Running=10, Gated=2)
    told = await queue.told(a, "NoRoom")
    assert "All 8 A10s are in use" in told and "It needs 1 H100, but" in told
    assert "is 2 H100s, with 2 in use" in told
    await queue.stays_still()


async def test_pods_that_name_a_model_wait_for_it_and_are_not_narrowed(world, queue, mixed):
    a, b = await queue.tenant(), await queue.tenant()
    await queue.deployment(a, 10, **ON_H100)
    await queue.wait(a, Running=8, Gated=2)
    await queue.pods(b, 1, **ON_A10)
    await queue.placed(b, a10=1)
    assert await queue.states(a) == {"Running": 8, "Gated": 2}
    await eventually(lambda: waiting(world, a), {GPU: "2", H100: "2"})
    assert "affinity" not in (await world.api.get(POD, "p-0", b))["spec"]


async def waiting(world, namespace):
    return {key: n for key, n in (await world.status(namespace))["waiting"].items() if key.startswith(GPU)}


@pytest.mark.parametrize(
    ("placement", "limit", "added"),
    [
        ("Pack", {}, []),
        ("Pack", {H100: 8}, [{"key": PRODUCT, "operator": "NotIn", "values": [PRODUCTS["a10"]]}]),
        ("Scheduler", {}, [{"key": PRODUCT, "operator": "NotIn", "values": [PRODUCTS["a10"]]}]),
    ],
)
async def test_a_pod_gets_the_model_that_it_prefers_and_keeps_its_own_terms(
    world, queue, mixed, placement, limit, added
):
    """Karpenter replaces no node whose pods require a product label."""
    await world.edit("", "default", POLICY, placement=placement)
    a, own = await queue.tenant(limit=limit), {"key": "pool", "operator": "Exists"}
    liking = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["h100"]}]}
    affinity = {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [own]}]
        },
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": liking}],
    }
    await queue.pods(a, 1, affinity={"nodeAffinity": affinity})
    await queue.placed(a, h100=1)
    assert (await world.api.get(POD, "p-0", a))["spec"]["affinity"]["nodeAffinity"] == affinity | {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [own, *added]}]
        }
    }


async def test_a_new_leader_takes_back_a_narrowed_pod_that_no_node_takes(world, queue, mixed):
    a = await queue.tenant(limit={H100: 8})
    await queue.pods(a, 1, **ON_H100)
    await queue.placed(a, h100=1)
    await queue.deployment(a, 1, affinity=about("podAffinity", "p"))
    await eventually(lambda: queue.turned_down(a), 1)
    await world.crash(world.replicas[-1])
    world.start()
    assert "It was kept to one GPU model" in await queue.told(a, "TakenBack")


async def test_in_a_quota_tenant_an_unbound_pod_counts_against_each_model_that_it_could_land_on(world, mixed):
    world.start()
    a = await world.limit(ALLOCATOR_QUOTA, {f"requests.{H100}": 2}, await world.tenant(limit={GPU: 16}))
    await world.ready(a)
    held = {"schedulerName": "none"}
    answers = await asyncio.gather(
        *(refusal(world.api.create(pod(a, f"p-{n}", 1, **held))) for n in range(10))
    )
    assert answers.count(None) == 2
    assert f"requests.{H100}, requested(1) + used(2) > limited(2); until it is bound" in next(
        filter(None, answers)
    )
    await world.api.create(pod(a, "named", 1, **ON_A10))

    for name, node in zip((f"p-{n}" for n, each in enumerate(answers) if not each), PRODUCTS, strict=True):
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name},
            "target": {"name": node},
        }
        await world.api.post(POD, name, a, "binding", binding)
    await world.wait_used(a, ALLOCATOR_QUOTA, {f"requests.{H100}": "1"})

    await world.api.patch(NODE, "a10", "", {"metadata": {"labels": {PRODUCT: PRODUCTS["h100"]}}})
    await world.wait_used(a, ALLOCATOR_QUOTA, {f"requests.{H100}": "3"})


async def test_a_toleration_cannot_be_added_to_get_past_a_limit(world, mixed):
    await world.api.patch(NODE, "h100", "", {"spec": {"taints": [{"key": "dear", "effect": "NoSchedule"}]}})
    world.start()
    a = await world.limit(GPU_QUOTA, {f"requests.{H100}": 0})
    made = await world.api.create(pod(a, "p", 1, schedulerName="none"))
    more = {"spec": {"tolerations": [*made["spec"]["tolerations"], {"key": "dear", "operator": "Exists"}]}}
    assert "limited(0)" in await refusal(world.api.patch(POD, "p", a, more))


async def test_a_quota_tenants_limit_on_a_model_is_held_by_a_limit_of_our_own(world, mixed):
    world.start()
    a, b = await world.tenant(limit={H100: 2}), await world.tenant()
    await world.ready(a)
    assert "limited(2)" in await refusal(world.api.create(pod(a, "p", 3, **ON_H100)))
    await world.wait_shares({a: 2, b: 6}, H100)
    assert (await world.hard(a)).keys() == {"requests.cpu", "requests.memory", f"requests.{GPU}"}

    await world.edit(a, limit={H100: 3})
    await world.ready(a)
    await world.api.create(pod(a, "p", 3, **ON_H100))

    async def carriers():
        return [each["spec"]["hard"] for each in await world.api.items(ALLOCATOR_QUOTA, a)], True

    await world.api.delete(ALLOCATOR_QUOTA, "models-a", a)
    await eventually(carriers, ([{f"requests.{H100}": "3"}], True))
    await world.api.delete(ALLOCATOR, "a", a)
    await eventually(carriers, ([], True))

    await world.limit(ALLOCATOR_QUOTA, {"pods": 5}, b, "models-a")
    await world.edit(b, limit={H100: 1})
    await world.ready(b, "QuotaNameTaken")
    assert (await world.api.get(ALLOCATOR_QUOTA, "models-a", b))["spec"]["hard"] == {"pods": 5}


async def test_a_model_that_no_node_has_is_pointed_out_until_one_does(world, queue):
    await world.node("a10", labels={PRODUCT: PRODUCTS["a10"]})
    a = await world.tenant(guarantee={f"{GPU}@NVIDIA-A10": 1})
    assert f"Did you mean {A10}?" in await world.ready(a, "UnknownModel")
    await world.api.create(GPU_QUOTA.new("l", a, spec={"hard": {f"requests.{H100}": 1}}))
    await world.ready(a, "UnknownModel", "l", GPU_QUOTA)
    await world.node("h100", labels={PRODUCT: PRODUCTS["h100"]})
    await world.ready(a, name="l", kind=GPU_QUOTA)


async def test_the_example_shows_the_same_models_in_status_and_in_plan(world, mixed):
    world.start()
    await world.kubectl("apply", "-f", EXAMPLES / "models.yaml")
    for name in ("pretraining", "notebooks"):
        await world.ready(name, name=name)
    await world.ready("", name="default", kind=POLICY)
    nodes = json.dumps({"kind": "NodeList", "apiVersion": "v1", "items": await world.api.items(NODE)})
    plan = await fleetshare(
        "plan", "-f", EXAMPLES / "models.yaml", "-f", "-", "-o", "json", stdin=nodes.encode()
    )
    status = await fleetshare("status", "--kubeconfig", world.plane.kubeconfig, "-o", "json")
    plan, status = json.loads(plan.stdout), json.loads(status.stdout)
    assert plan["pool"] == status["pool"] and [plan["pool"][key] for key in (GPU, H100, A10)] == [
        "16",
        "8",
        "8",
    ]
    assert [(each["share"][H100], each["share"][A10]) for each in plan["tenants"]] == [("2", "8"), ("6", "0")]
    assert (await world.status("notebooks", "notebooks"))["assured"] == plan["tenants"][0]["share"]
