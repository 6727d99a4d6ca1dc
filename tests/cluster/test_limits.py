"""What GPUQuota, AllocatorQuota and JobQuota admit and refuse."""

import pytest

from fleetshare.api import limits, validation
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import CLAIM, POD, Kind
from fleetshare.sandbox.nodes import RUN_SECONDS
from tests.cluster.world import ALLOCATOR_QUOTA, GPU_QUOTA, JOB_QUOTA, pod, refusal
from tests.helpers import EXAMPLES, GPU, eventually, fleetshare

MIG = "nvidia.com/mig-1g.5gb"
JOB = {"matchLabels": {"job": "x"}}
IN_JOB = {"labels": {"job": "x"}}


def container(name="main", **limits):
    return {"name": name, "image": "none", "resources": {"limits": limits}}


def bare_pod(namespace, name, limits, **spec):
    return POD.new(name, namespace, spec={"containers": [container(**limits)], **spec})


def claim(namespace, name, size, metadata=None, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return CLAIM.new(name, namespace, metadata, spec=spec)


@pytest.fixture(autouse=True)
def _controller(world):
    world.start()


async def test_a_gpu_quota_refuses_in_throttles_words(world):
    ns = await world.limit(GPU_QUOTA, {"limits.gpu": 4, "requests.gpu": 2})
    assert await refusal(world.api.create(bare_pod(ns, "p", {GPU: 5}))) == (
        'admission webhook "gpuquota.example.com" denied the request: '
        "exceeded quota: requests.gpu, requested(5) + used(0) > limited(2); "
        "exceeded quota: limits.gpu, requested(5) + used(0) > limited(4)"
    )
    await world.api.create(bare_pod(ns, "p", {GPU: 2}))
    message = await refusal(world.api.create(bare_pod(ns, "q", {GPU: 1})))
    assert message.endswith("request: exceeded quota: requests.gpu, requested(1) + used(2) > limited(2)")
    await world.wait_used(ns, GPU_QUOTA, {"limits.gpu": "2", "requests.gpu": "2"})
    assert (await world.status(ns, "l", GPU_QUOTA))["hard"] == {"limits.gpu": "4", "requests.gpu": "2"}


async def test_gpu_counts_all_vendors_and_a_key_can_name_one_resource(world):
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 3, f"requests.{MIG}": 0})
    for number, name in enumerate((GPU, "amd.com/gpu", "gpu.intel.com/i915")):
        await world.api.create(bare_pod(ns, f"p{number}", {name: 1}))
    assert "used(3) > limited(3)" in await refusal(
        world.api.create(bare_pod(ns, "q", {"gpu.intel.com/xe": 1}))
    )
    assert f"requests.{MIG}, requested(1) + used(0) > limited(0)" in await refusal(
        world.api.create(bare_pod(ns, "q", {MIG: 1}))
    )
    await world.api.create(bare_pod(ns, "no-key-no-limit", {"nvidia.com/mig-2g.10gb": 99}))


async def test_a_sidecar_counts_beside_its_container(world):
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 15})
    side = container("side", **{GPU: 8})
    always = [side | {"restartPolicy": "Always"}]
    assert "requested(16)" in await refusal(
        world.api.create(bare_pod(ns, "p", {GPU: 8}, initContainers=always))
    )
    await world.api.create(bare_pod(ns, "p", {}, initContainers=[side]))
    assert "used(8)" in await refusal(world.api.create(bare_pod(ns, "q", {}, initContainers=always)))


async def test_scopes_choose_pods_and_an_update_cannot_slip_between_them(world):
    classes = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
    await world.api.apply(classes.new("urgent", value=10))
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 1}, name="timed", scopes=["Terminating"])
    urgent = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["urgent"]}]}
    await world.limit(GPU_QUOTA, {"requests.gpu": 0}, ns, "urgent", scopeSelector=urgent)
    await world.api.create(pod(ns, "endless", gpu=4))
    await world.api.create(pod(ns, "timed", gpu=1, activeDeadlineSeconds=60))
    assert "limited(1)" in await refusal(world.api.create(pod(ns, "p", gpu=1, activeDeadlineSeconds=60)))
    assert "limited(0)" in await refusal(world.api.create(pod(ns, "p", gpu=1, priorityClassName="urgent")))
    assert "requested(4) + used(1)" in await refusal(world.edit(ns, "endless", POD, activeDeadlineSeconds=60))


async def test_every_limit_that_matches_must_hold_and_a_refusal_reserves_nothing(world):
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 4})
    await world.limit(ALLOCATOR_QUOTA, {"pods": 2, "requests.memory": "1Gi"}, ns)
    await world.limit(JOB_QUOTA, {GPU: 1}, ns, selector=JOB)
    message = await refusal(world.api.create(pod(ns, "p", gpu=2, memory="1536Mi", metadata=IN_JOB)))
    assert message.endswith(
        "AllocatorQuota l: exceeded quota: requests.memory, requested(1536Mi) + used(0) > limited(1Gi); "
        f"JobQuota l: exceeded quota: {GPU}, requested(2) + used(0) > limited(1)"
    )
    assert "reservations" not in await world.status(ns, "l", GPU_QUOTA)
    before = await world.reviews()
    await world.api.create(pod(ns, "gpus", gpu=4))
    await world.api.create(pod(ns, "plain"))
    assert "pods, requested(1) + used(2)" in await refusal(world.api.create(pod(ns, "third")))
    assert await world.reviews() - before == 3


async def test_relabelling_into_or_out_of_a_job_gets_round_nothing(world):
    ns = await world.limit(JOB_QUOTA, {f"requests.{GPU}": 2}, selector=JOB)
    await world.api.create(pod(ns, "in", gpu=2, metadata=IN_JOB))
    await world.api.create(pod(ns, "out", gpu=1))

    def relabel(name, job, subresource=""):
        return refusal(world.api.patch(POD, name, ns, {"metadata": {"labels": {"job": job}}}, subresource))

    assert "used(2) > limited(2)" in await relabel("out", "x")
    assert "used(2) > limited(2)" in await relabel("out", "x", "status")
    assert await relabel("in", None) is None
    await world.wait_used(ns, JOB_QUOTA, {f"requests.{GPU}": "0"})
    assert await relabel("out", "x") is None
    assert "requested(2) + used(1)" in await relabel("in", "x")


async def test_resizing_gets_round_nothing(world):
    await world.node()
    ns = await world.limit(ALLOCATOR_QUOTA, {"requests.cpu": 4})
    await world.api.create(pod(ns, "p", cpu="1", nodeName="node"))

    def resize(cpu):
        containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
        path, body = POD.path(ns, "p", "resize"), {"spec": {"containers": containers}}
        return refusal(world.api.request("PATCH", path, body, None, "application/strategic-merge-patch+json"))

    assert "requested(4) + used(1) > limited(4)" in await resize("5")
    assert await resize("2") is None
    assert await resize("4") is None
    assert "used(4)" in await refusal(world.api.create(pod(ns, "q")))

    # The kubelet cannot do it, so only the old size is charged. A further resize is still checked.
    held = {
        "name": "main",
        "image": "none",
        "imageID": "",
        "ready": True,
        "restartCount": 0,
        "resources": {"requests": {"cpu": "1"}},
    }
    infeasible = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
    await world.api.patch(
        POD, "p", ns, {"status": {"containerStatuses": [held], "conditions": [infeasible]}}, "status"
    )
    await world.wait_used(ns, ALLOCATOR_QUOTA, {"requests.cpu": "1"})
    assert "limited(4)" in await resize("9")


async def test_lowering_a_limit_evicts_nothing_and_updates_that_add_nothing_pass(world):
    ns = await world.limit(JOB_QUOTA, {"pods": 2}, selector=JOB)
    await world.api.create(pod(ns, "p", metadata=IN_JOB | {"finalizers": ["example.test/hold"]}))
    await world.edit(ns, "l", JOB_QUOTA, hard={"pods": 0})
    await world.ready(ns, name="l", kind=JOB_QUOTA)
    await world.wait_used(ns, JOB_QUOTA, {"pods": "1"})
    await world.api.patch(POD, "p", ns, {"metadata": {"labels": {"another": "label"}}})
    await world.api.delete(POD, "p", ns)
    await world.api.patch(POD, "p", ns, {"metadata": {"finalizers": None, "labels": {"another": None}}})
    assert await world.api.find(POD, "p", ns) is None


async def test_dry_runs_are_judged_and_reserve_nothing(world):
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 1})
    version = (await world.api.get(GPU_QUOTA, "l", ns))["metadata"]["resourceVersion"]

    def dry_run(gpu):
        return refusal(world.api.request("POST", POD.path(ns), pod(ns, "p", gpu=gpu), {"dryRun": "All"}))

    assert [await dry_run(1) for _ in range(3)] == [None] * 3
    assert "limited(1)" in await dry_run(2)
    assert (await world.api.get(GPU_QUOTA, "l", ns))["metadata"]["resourceVersion"] == version


async def test_a_finished_pod_frees_its_usage(world):
    await world.node()
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 1})
    for number in range(3):
        await world.api.create(pod(ns, f"p{number}", gpu=1, metadata={"annotations": {RUN_SECONDS: "0"}}))

        async def phase(name=f"p{number}"):
            return (await world.api.get(POD, name, ns))["status"]["phase"]

        await eventually(phase, "Succeeded")
        await world.wait_used(ns, GPU_QUOTA, {"requests.gpu": "0"})


async def test_huge_quantities_neither_wrap_nor_crash(world):
    largest = 9223372036854775807
    ns = await world.limit(ALLOCATOR_QUOTA, {"requests.memory": largest, "requests.cpu": "1E"})
    twice = bare_pod(ns, "p", {"memory": str(largest)})
    twice["spec"]["containers"].append(container("second", memory=str(largest)))
    assert f"requested({2 * largest})" in await refusal(world.api.create(twice))
    await world.api.create(pod(ns, "p", cpu="1E", memory=str(largest)))
    assert f"used({largest}) > limited({largest})" in await refusal(
        world.api.create(pod(ns, "q", cpu="0", memory="1"))
    )
    await world.wait_used(ns, ALLOCATOR_QUOTA, {"requests.memory": str(largest), "requests.cpu": str(10**18)})


async def test_volume_claims_are_limited_by_size_count_class_and_label(world):
    fast = "fast.storageclass.storage.k8s.io/requests.storage"
    ns = await world.limit(
        ALLOCATOR_QUOTA, {"requests.storage": "10Gi", fast: "2Gi", "persistentvolumeclaims": 2}
    )
    await world.limit(JOB_QUOTA, {"requests.storage": "1Gi"}, ns, selector=JOB)
    assert fast in await refusal(world.api.create(claim(ns, "a", "3Gi", storageClassName="fast")))
    assert "JobQuota l" in await refusal(world.api.create(claim(ns, "a", "3Gi", IN_JOB)))
    await world.api.create(claim(ns, "a", "3Gi"))
    assert fast in await refusal(world.edit(ns, "a", CLAIM, storageClassName="fast"))
    assert "JobQuota l" in await refusal(world.api.patch(CLAIM, "a", ns, {"metadata": IN_JOB}))
    assert "JobQuota l" in await refusal(world.api.patch(CLAIM, "a", ns, {"metadata": IN_JOB}, "status"))
    await world.api.create(claim(ns, "b", "2Gi", storageClassName="fast"))
    assert "persistentvolumeclaims" in await refusal(world.api.create(claim(ns, "c", "1Gi")))
    await world.wait_used(
        ns, ALLOCATOR_QUOTA, {"requests.storage": "5Gi", fast: "2Gi", "persistentvolumeclaims": "2"}
    )
    before = await world.reviews()
    await world.api.create(pod(ns, "pods-are-not-covered"))
    assert await world.reviews() == before


async def test_a_pod_that_states_no_cpu_gets_a_warning(world):
    ns = await world.limit(ALLOCATOR_QUOTA, {"limits.cpu": 1})
    done = await world.kubectl("run", "p", "-n", ns, "--image=none")
    assert "AllocatorQuota l cannot count limits.cpu" in done.stderr


async def test_hard_limits_cap_shares_and_jobs_divide_their_tenants(world):
    await world.node()
    other = await world.tenant(weight=0)
    await world.kubectl("apply", "-f", EXAMPLES / "hard-limits.yaml")
    await world.wait_shares({other: 4})
    await world.wait_shares({other: 4}, "cpu")
    assert f"GPUQuota gpus caps its {GPU}" in await world.ready("training", name="training")

    async def job_shares():
        return [
            (await world.status("training", name, JOB_QUOTA)).get("share", {}).get(GPU)
            for name in ("nightly", "sweep")
        ]

    await eventually(job_shares, ["3", "1"])
    await world.ready("training", name="sweep", kind=JOB_QUOTA)
    sweep = {"labels": {"job": "sweep"}}
    await world.api.create(pod("training", "first", gpu=1, metadata=sweep))
    assert (
        f"JobQuota sweep: exceeded share: requests.{GPU}, requested(1) + used(1) > limited(1)"
        in await refusal(world.api.create(pod("training", "second", gpu=1, metadata=sweep)))
    )
    await world.api.delete(JOB_QUOTA, "nightly", "training")

    async def admitted():
        return await refusal(world.api.create(pod("training", "second", gpu=1, metadata=sweep))) is None

    await eventually(admitted)
    await world.wait_used("training", GPU_QUOTA, {"limits.gpu": "2", "requests.gpu": "2"}, "gpus")
    table = (await fleetshare("status", "--kubeconfig", world.plane.kubeconfig)).stdout
    assert ["GPUQuota", "training/gpus", "limits.gpu", "2", "4"] in [
        line.split()[:5] for line in table.splitlines()
    ]


async def test_settings_that_cannot_take_effect_say_so(world):
    ns = await world.namespace()
    await world.api.create(
        JOB_QUOTA.new("lost", ns, spec={"selector": {}, "request": {"resources": {"cpu": 1}}})
    )
    await world.api.create(
        JOB_QUOTA.new("gang", ns, spec={"selector": {}, "minPods": 4, "hard": {"pods": 0}})
    )
    await world.api.create(ALLOCATOR_QUOTA.new("l", "kube-system", spec={"hard": {"pods": 0}}))
    await world.ready(ns, "NoTenant", "lost", JOB_QUOTA)
    await world.ready(ns, "NotSupported", "gang", JOB_QUOTA)
    await world.ready("kube-system", "ProtectedNamespace", "l", ALLOCATOR_QUOTA)
    assert "JobQuota gang" in await refusal(world.api.create(pod(ns, "p")))
    await world.api.create(pod("kube-system", "p"))


async def test_the_api_server_and_plan_refuse_what_could_never_be_enforced(world):
    never = [
        "services",
        "count/pods",
        "requests.gpu",
        "limits.storage",
        "a.deviceclass.resource.k8s.io/devices",
        "cpu\n",
        "requests.example.com/" + "a" * 35_000,
        "requests.limits.nvidia.com/gpu",
        "a..b/c",
    ]
    cases = [(limits.ALLOCATOR_QUOTA, {"hard": {"pods": 1, key: 1}}, "cannot be enforced") for key in never]
    cases += [
        (limits.GPU_QUOTA, {"hard": {"requests.gpus": 1}}, "requests.gpus:? cannot be enforced"),
        (limits.GPU_QUOTA, {"hard": {"requests.cpu": 1}}, "use requests.gpu"),
        (limits.GPU_QUOTA, {"hard": {"requests.gpu": -1}}, "requests.gpu"),
        (limits.GPU_QUOTA, {"scopes": ["Sometimes"]}, "scopes"),
        (limits.GPU_QUOTA, {"scopes": ["Terminating", "NotTerminating"]}, "no pod is both"),
        (limits.JOB_QUOTA, {"hard": {"pods": 1}}, "spec.selector"),
        (limits.JOB_QUOTA, {"selector": {"matchLabels": {"job=a": "x"}}}, "job=a:? cannot be enforced"),
        (limits.JOB_QUOTA, {"selector": {"matchLabels": {"job": "x y"}}}, "matchLabels.job"),
        (
            limits.JOB_QUOTA,
            {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            "give values",
        ),
    ]
    for definition, spec, words in cases:
        kind = Kind(definition.api_version, definition.kind, definition.plural)
        with pytest.raises(ApiError, match=words):
            await world.api.create(kind.new("l", "default", spec=spec))
        with pytest.raises(validation.InvalidError, match=words):
            validation.parse(definition.spec, spec)


async def test_an_odd_gpu_stays_with_the_job_that_holds_it(world):
    await world.node(gpu=3)
    ns = await world.tenant()
    await world.api.create(pod(ns, "p", gpu=2, metadata={"labels": {"job": "b"}}))
    for name in "ab":
        await world.limit(
            JOB_QUOTA, {}, ns, name, selector={"matchLabels": {"job": name}}, request={"resources": {GPU: 3}}
        )

    async def shares():
        return [(await world.status(ns, name, JOB_QUOTA))["share"][GPU] for name in "ab"]

    await eventually(shares, ["1", "2"])


async def test_pods_that_the_share_refuses_hold_no_room_in_a_limit(world):
    await world.node()
    ns = await world.tenant(limit={"cpu": 4})
    await world.limit(GPU_QUOTA, {"requests.gpu": 4}, ns)
    await world.wait_shares({ns: 4})
    words = (
        "exceeded quota: quota-a, requested: requests.cpu=5, used: requests.cpu=0, limited: requests.cpu=4"
    )
    assert words in await refusal(world.api.create(pod(ns, "p", gpu=4, cpu="5")))
    assert "must specify requests.cpu" in await refusal(world.api.create(bare_pod(ns, "p", {GPU: 4})))
    assert "requested(5) + used(0) > limited(4)" in await refusal(world.api.create(pod(ns, "p", gpu=5)))
    await world.api.create(pod(ns, "p", gpu=4, cpu="4"))


async def test_a_limit_holds_until_its_finalizers_are_off(world):
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 0})
    await world.api.patch(GPU_QUOTA, "l", ns, {"metadata": {"finalizers": ["example.test/hold"]}})
    await world.api.delete(GPU_QUOTA, "l", ns)
    await world.ready(ns, name="l", kind=GPU_QUOTA)
    assert "limited(0)" in await refusal(world.api.create(pod(ns, "p", gpu=1)))
    await world.api.patch(GPU_QUOTA, "l", ns, {"metadata": {"finalizers": None}})


async def test_another_device_is_asked_about_only_where_it_is_limited(world):
    fpga = {"example.com/fpga": 1}
    limited, other = await world.limit(GPU_QUOTA, fpga), await world.limit(GPU_QUOTA, {"requests.gpu": 0})
    await world.api.create(bare_pod(other, "p", fpga))
    await world.api.create(pod(limited, "cpu-only"))
    assert await world.reviews() == 0
    await world.api.create(bare_pod(limited, "p", fpga))
    for limits_of_pod in (fpga, fpga | {GPU: 1}):
        assert "used(1) > limited(1)" in await refusal(
            world.api.create(bare_pod(limited, "q", limits_of_pod))
        )
