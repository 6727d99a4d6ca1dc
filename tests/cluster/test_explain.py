"""`fleetshare explain`, against what the controller does."""

import json

from tests.cluster.queued import Queued
from tests.cluster.test_users import rows
from tests.cluster.world import GPU_QUOTA, GROUP, POLICY, pod
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare


async def explain(kubeconfig, *subject):
    answer = json.loads(
        (await fleetshare("explain", *subject, "--kubeconfig", kubeconfig, "-o", "json")).stdout
    )
    return answer | {"text": " ".join(answer["sentences"])}


async def test_a_share_is_explained_by_what_binds_it(world):
    await world.node(gpu=16)
    await world.api.create(GROUP.new("lab", spec={"weight": 3, "limit": {GPU: 6}}))
    limited, beside = await world.tenant(group="lab", limit={GPU: 2}), await world.tenant(group="lab")
    modest = await world.tenant(request={"resources": {"cpu": 1, "memory": "1Gi", GPU: 1}})
    floored = await world.tenant(weight=0, guarantee={GPU: 3})
    await world.api.create(
        GPU_QUOTA.new("l", capped := await world.tenant(), spec={"hard": {"requests.gpu": 1}})
    )
    weighed = await world.tenant(request={"resources": {"cpu": 1, "memory": "1Gi", GPU: 12}})
    world.start()
    shares = {limited: 2, beside: 4, modest: 1, floored: 3, capped: 1, weighed: 5}
    await world.wait_shares(shares)

    answers = {name: await explain(world.plane.kubeconfig, f"tenant/{name}") for name in shares}
    assert {name: each["share"]["share"] for name, each in answers.items()} == {
        name: (await world.status(name))["share"] for name in shares
    }
    assert [tuple(each["share"]["boundBy"][GPU].values()) for each in answers.values()] == [
        ("Limit", "its spec.limit"),
        ("GroupLimit", "lab"),
        ("Demand", ""),
        ("Guarantee", ""),
        ("Limit", "GPUQuota l"),
        ("Weight", ""),
    ]
    assert "dominant resource is GPUs, of which it asks for 75% of the pool" in answers[weighed]["text"]
    said = (await fleetshare("explain", "-n", beside, "--kubeconfig", world.plane.kubeconfig)).stdout
    assert "The pool is 16 GPUs, 16 CPUs and 64Gi of memory.\nGroup lab has weight 3 of 6 (50%)" in said
    assert "(50%) among 5 at the top" in said
    assert "It has weight 1 of 2 (50%) among 2 in lab." in said
    assert (
        "It gets 6 GPUs: its spec.limit allows"
        in (await explain(world.plane.kubeconfig, "group/lab"))["text"]
    )

    await world.api.create(pod(limited, "p", 1))
    await Queued(world).deployment(limited, 1, gpu=2)

    async def refusal():
        done = await world.kubectl("get", "events", "-n", limited, "--field-selector=reason=FailedCreate")
        return done.stdout

    await eventually(refusal)
    assert "was refused: " in (await explain(world.plane.kubeconfig, "deploy", "d", "-n", limited))["text"]
    assert "never evicted" in (await explain(world.plane.kubeconfig, "pod/p", "-n", limited))["text"]
    assert (await explain(world.plane.kubeconfig, "p", "-n", limited))["subject"] == "pod/p"
    for subject, words in (
        ("pod/q", "no pod q"),
        ("job/q", "no unfinished pods"),
        ("tenant/q", "no QuotaAllocator"),
    ):
        assert (
            words
            in (await fleetshare("explain", subject, "--kubeconfig", world.plane.kubeconfig, status=1)).stderr
        )


async def test_no_weight_is_blamed_where_none_would_help(world, queue):
    await world.node(gpu=8)
    await world.api.create(GROUP.new("lab"))
    floored, small = await queue.tenant(group="lab", guarantee={GPU: 6}), await queue.tenant(weight=9)
    await queue.pods(floored, 9)
    await queue.wait(floored, Running=8, Gated=1)
    text = (await explain(world.plane.kubeconfig, "job/p", "-n", floored))["text"]
    assert "more than the pool has" in text and "higher weight" not in text

    await queue.pods(small, 4)
    await world.wait_shares({floored: 6, small: 2})
    answer = await explain(world.plane.kubeconfig, small)
    assert answer["share"]["boundBy"][GPU] == {"kind": "OtherGuarantees", "name": "group lab"}


async def test_a_pod_with_a_choice_of_models_learns_who_has_borrowed_one(world, queue):
    h100, a10 = ({f"{GPU}.product": each} for each in ("NVIDIA-H100-80GB-HBM3", "NVIDIA-A10"))
    models = [
        {"name": name, "resource": GPU, "nodeSelector": labels, "value": value}
        for name, labels, value in (("h100", h100, 2), ("a10", a10, 1))
    ]
    await world.edit("", "default", POLICY, reclaim="Never", models=models)
    await world.node("h100", gpu=2, labels=h100)
    await world.node("a10", gpu=6, labels=a10)
    own, other = await queue.tenant(), await queue.tenant()
    for tenant, labels, count in ((own, h100, 2), (other, a10, 6)):
        await queue.pods(tenant, count, nodeSelector=labels)
        await queue.wait(tenant, Running=count)
    await queue.pods(own, 1, "any")
    found = (await explain(world.plane.kubeconfig, "pod/any-0", "-n", own))["pod"]
    assert [each["namespace"] for each in found["borrowers"]] == [other]
    assert "by the value of its model" in (await explain(world.plane.kubeconfig, own))["text"]


async def test_a_waiting_pod_learns_its_place_its_lack_and_its_future(world, queue):
    await world.edit("", "default", POLICY, minRuntime="1h")
    await world.node()
    lender, borrower = await queue.tenant(), await queue.tenant()
    await queue.pods(borrower, 8, "secret")
    await queue.wait(borrower, Running=8)
    await queue.pods(lender, 5, "first")
    await queue.pods(lender, 1, "second")
    await queue.pods(lender, 1, "huge", gpu=9)
    await queue.told(lender, "ReclaimBlocked", "second-0")
    admin, viewer = world.plane.kubeconfig, await world.user("view", lender)

    async def published():
        return len(await rows(world, lender)), (await world.status(lender)).get("waiting", {}).get(GPU)

    await eventually(published, (3, "15"))

    whole, own = [await explain(each, "pod/second-0", "-n", lender) for each in (admin, viewer)]
    for answer in (whole, own):  # by DRF, a second job goes before the second pod of the first
        assert [answer["pod"][each] for each in ("place", "line", "reason")] == [2, 6, "ReclaimBlocked"]
        assert "secret" not in json.dumps(answer)
    assert (whole["view"], own["view"]) == ("Cluster", "Namespace")
    assert whole["pod"]["lacks"] == {GPU: "1"}
    assert whole["pod"]["borrowers"] == [
        {"namespace": borrower, "borrowed": {GPU: "4"}, "aboveShare": {GPU: "4"}}
    ]
    assert 3500 < whole["pod"]["releasedAfter"] < 4000
    assert f"once 1 pod of {borrower} is evicted" in whole["text"]
    assert f"What it lacks is lent to {borrower}." in own["text"]
    share = (await explain(viewer, "-n", lender))["share"]
    assert (share["share"][GPU], share["waiting"][GPU], share["pool"]) == ("4", "15", {})
    refused = await fleetshare("explain", "pod/secret-0", "-n", borrower, "--kubeconfig", viewer, status=1)
    assert "is forbidden" in refused.stderr and refused.stderr.count("\n") == 1

    huge = (await explain(admin, "job/huge", "-n", lender))["pod"]
    assert (huge["reason"], huge["place"], huge["releasedAfter"]) == ("CannotFit", None, None)
    assert (await explain(admin, "pod/first-4", "-n", lender))["pod"]["releasedAfter"] is None
    assert (await explain(admin, "job/secret", "-n", borrower))["pod"]["evictedAfter"] > 3500

    # Otherwise the victims would be those that pass minRuntime first.
    await world.edit("", "default", POLICY, minRuntime="0", reclaimAfter="1h")
    victim = (await explain(admin, "job/secret", "-n", borrower))["pod"]
    await world.edit("", "default", POLICY, reclaimAfter="0")
    await queue.wait(lender, "second", Running=1)
    await queue.wait(lender, "first", Running=3, Gated=2)
    await queue.told(borrower, "Reclaimed", victim["name"])
    await queue.wait(borrower, Running=4)
    assert f"Evicted for {lender}" in (await explain(admin, f"pod/{victim['name']}", "-n", borrower))["text"]


async def test_the_guide(world, queue):
    await world.edit("", "default", POLICY, minRuntime="5m")
    await world.node("gpu-1", cpu=64)
    await queue.pods(borrower := await queue.tenant(), 8)
    await queue.wait(borrower, Running=8)
    first = Guide("queue.md", world.plane)
    await first.follow()
    await queue.wait("training", Gated=4)

    guide = Guide("explain.md", world.plane)
    said = await guide.follow()
    assert "It is a gang" in said and f"once 4 pods of {borrower} are evicted" in said
    await guide.follow()
    reader = await world.user("fleetshare-reader")
    assert (await explain(reader, "job/train", "-n", "training"))["view"] == "Cluster"
    said = await guide.follow(KUBECONFIG=reader)
    assert (
        "No share would change" in said and f"{GPU} from 8 to 24" in said and "Nothing recreates it" in said
    )
    await world.node("gpu-2", cpu=64)
    await queue.wait("training", Running=4)
    assert guide.left == first.left == []
