"""Usage equals Kubernetes' own: random pods are counted by our limits and by native ResourceQuotas."""

import random

import pytest

from fleetshare.engine import resources
from fleetshare.kube.kinds import POD, RESOURCE_QUOTA, Kind
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.world import ALLOCATOR_QUOTA, GPU_QUOTA, pod
from tests.helpers import GPU, eventually

KEYS = [
    f"{side}.{name}" for side in ("requests", "limits") for name in ("cpu", "memory", "ephemeral-storage")
]
HARD = dict.fromkeys([*KEYS, f"requests.{GPU}", "requests.hugepages-2Mi", "pods"], "1E")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")


def random_resources(rng):
    cpu, memory = rng.choice(["0.1m", "250m", "1", "1.5"]), rng.choice(["0.1Gi", "1M", "123456", "2Gi"])
    limits = {"cpu": rng.choice([cpu, "2", "3"]), "memory": rng.choice([memory, "3Gi"])}
    extras = {GPU: rng.randint(0, 8), "hugepages-2Mi": "4Mi", "ephemeral-storage": "1G"}
    limits |= {name: amount for name, amount in extras.items() if rng.random() < 0.4}
    return {"limits": limits} | ({"requests": {"cpu": cpu, "memory": memory}} if rng.random() < 0.7 else {})


def random_pod(rng, namespace, name):
    def container(name, **more):
        return {"name": name, "image": "none", "resources": random_resources(rng), **more}

    sidecar = {"restartPolicy": "Always"}
    spec = {
        "nodeName": "nowhere",
        "containers": [container(f"c{i}") for i in range(rng.randint(1, 3))],
        "initContainers": [container(f"i{i}", **rng.choice([{}, sidecar])) for i in range(rng.randint(0, 3))],
    }
    if rng.random() < 0.3:
        spec["runtimeClassName"] = "heavy"
    if rng.random() < 0.3:
        spec["resources"] = {"limits": {"cpu": "20", "memory": "40Gi"}}
        spec["resources"] |= rng.choice([{}, {"requests": {"cpu": "19"}}])
        for each in spec["containers"] + spec["initContainers"]:
            each["resources"]["limits"].pop("hugepages-2Mi", None)
        spec["containers"].append({"name": "bare", "image": "none"})
    return POD.new(name, namespace, {"annotations": {UNATTENDED: "true"}}, spec=spec)


def random_status(rng, created):
    """What a kubelet might report: finished, or in the middle of a resize."""
    if rng.random() < 0.25:
        return {"phase": rng.choice(["Succeeded", "Failed"])}

    def reported(containers):
        def sizes():
            return {"cpu": rng.choice(["100m", "2500m"]), "memory": rng.choice(["1Mi", "2500Mi"])}

        basics = {"image": "none", "imageID": "", "ready": True, "restartCount": 0}
        return [
            basics
            | {
                "name": c["name"],
                "allocatedResources": sizes(),
                "resources": {"requests": sizes(), "limits": sizes()},
            }
            for c in containers
            if rng.random() < 0.7
        ]

    pending = {"type": "PodResizePending", "status": "True", "reason": rng.choice(["Infeasible", "Deferred"])}
    return {
        "phase": "Running",
        "containerStatuses": reported(created["spec"]["containers"]),
        "initContainerStatuses": reported(created["spec"].get("initContainers", [])),
        "conditions": rng.choice([[], [pending]]),
    }


async def agree(world, ns, name="l", kind=ALLOCATOR_QUOTA):
    """Make Kubernetes recount, as it does when a quota's spec changes, and wait for both to say the same."""
    native = await world.api.get(RESOURCE_QUOTA, name, ns)
    nudge = str(int(native["spec"]["hard"].get("count/pods", "100")) + 1)
    await world.edit(ns, name, RESOURCE_QUOTA, hard={"count/pods": nudge})
    theirs = {}

    async def differences():
        status, ours = await world.status(ns, name, RESOURCE_QUOTA), await world.status(ns, name, kind)
        theirs.update(resources.parse(status["used"]))
        mine = resources.parse(ours["used"])
        return status["hard"].get("count/pods"), {
            key: (mine[key], theirs[key]) for key in mine if mine[key] != theirs[key]
        }

    await eventually(differences, (nudge, {}))
    return theirs


async def counted_twice(world):
    ns = await world.namespace()
    await world.quota(ns, "l", HARD)
    await world.limit(ALLOCATOR_QUOTA, HARD, ns)
    await eventually(lambda: world.status(ns, "l", RESOURCE_QUOTA))
    return ns


@pytest.mark.parametrize("seed", range(2))
async def test_random_pods(world, seed):
    await world.node("nowhere")
    await world.api.apply(
        RUNTIME_CLASS.new("heavy", handler="heavy", overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}})
    )
    world.start()
    rng, ns = random.Random(seed), await counted_twice(world)
    totals = set()
    for batch in range(6):
        created = [await world.api.create(random_pod(rng, ns, f"p{batch}-{i}")) for i in range(10)]
        totals.add((await agree(world, ns))["requests.cpu"])
        for each in created:
            await world.api.patch(
                POD, each["metadata"]["name"], ns, {"status": random_status(rng, each)}, "status"
            )
        totals.add((await agree(world, ns))["requests.cpu"])
    assert len(totals) == 12


async def test_a_pod_stuck_terminating_is_charged_for_twice_its_grace(world):
    await world.node("nowhere")
    world.start()
    ns = await counted_twice(world)
    stuck = pod(ns, "p", gpu=1, nodeName="nowhere", metadata={"annotations": {UNATTENDED: "true"}})
    stuck["spec"]["containers"][0]["resources"]["limits"] |= {"cpu": "1", "memory": "1Gi"}
    await world.api.create(stuck)
    await world.api.delete(POD, "p", ns, {"gracePeriodSeconds": 3})
    assert (await agree(world, ns))["pods"] == 1000
    await world.wait_used(ns, ALLOCATOR_QUOTA, dict.fromkeys(HARD, "0"))
    assert (await agree(world, ns))["pods"] == 0
    assert await world.api.find(POD, "p", ns)


async def test_scopes_pick_the_same_pods(world):
    await world.api.apply(
        Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses").new("urgent", value=10)
    )
    world.start()
    rng, ns, hard = random.Random(0), await world.namespace(), {f"requests.{GPU}": "1E"}
    plain = [
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "CrossNamespacePodAffinity",
        "PriorityClass",
    ]
    selectors = [{"scopeName": name, "operator": "Exists"} for name in plain]
    selectors += [{"scopeName": "PriorityClass", "operator": "DoesNotExist"}]
    selectors += [
        {"scopeName": "PriorityClass", "operator": each, "values": ["urgent"]} for each in ("In", "NotIn")
    ]
    for number, each in enumerate(selectors):
        await world.limit(GPU_QUOTA, hard, ns, f"l{number}", scopeSelector={"matchExpressions": [each]})
    for number in range(24):
        term = {
            "topologyKey": "zone",
            **rng.choice([{}, {"namespaces": ["other"]}, {"namespaceSelector": {}}]),
        }
        terms = rng.choice(
            [
                {"requiredDuringSchedulingIgnoredDuringExecution": [term]},
                {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]},
            ]
        )
        options = {"activeDeadlineSeconds": 600, "priorityClassName": "urgent"}
        options |= {"affinity": {rng.choice(["podAffinity", "podAntiAffinity"]): terms}}
        spec = {name: value for name, value in options.items() if rng.random() < 0.5}
        await world.api.create(
            pod(ns, f"p{number}", 2**number, *rng.choice([("0", "0"), ("1", "1Mi")]), **spec)
        )
    for number, each in enumerate(selectors):
        await world.quota(ns, f"l{number}", hard, scopeSelector={"matchExpressions": [each]})
        await eventually(lambda name=f"l{number}": world.status(ns, name, RESOURCE_QUOTA))
        assert 0 < (await agree(world, ns, f"l{number}", GPU_QUOTA))[f"requests.{GPU}"] < (2**24 - 1) * 1000
