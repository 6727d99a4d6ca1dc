"""`fleetshare plan --live`: each preview is held against what then happens."""

import json

import yaml

from fleetshare.kube.kinds import NODE, POD
from tests.cluster.queued import state_of
from tests.cluster.world import ALLOCATOR, GROUP
from tests.helpers import GPU, eventually, fleetshare


def text(*manifests):
    return yaml.safe_dump_all(manifests).encode()


async def preview(kubeconfig, *flags, change=b""):
    files = ["-f", "-"] * bool(change)
    done = await fleetshare(
        "plan", "--live", *files, *flags, "--kubeconfig", kubeconfig, "-o", "json", stdin=change
    )
    return json.loads(done.stdout)


def named(fates):
    return sorted((each["namespace"], each["name"]) for each in fates)


async def pods_in(api, state):
    found = (each["metadata"] for each in await api.items(POD) if state_of(each) == state)
    return {(each["namespace"], each["name"]) for each in found}


async def comes_true(world, seen, change):
    running, gated = await pods_in(world.api, "Running"), await pods_in(world.api, "Gated")
    await change

    async def happened():
        now = await pods_in(world.api, "Running")
        shares = [(await world.status(each["namespace"])).get("share") for each in seen["tenants"]]
        return sorted(gated & now), sorted(running - now), shares

    expected = named(seen["released"]), named(seen["evicted"]), [each["share"] for each in seen["tenants"]]
    await eventually(happened, expected)


async def test_a_change_of_weights_comes_true_and_the_preview_writes_nothing(world, queue, proxy):
    await world.node(gpu=12)
    a, b, fixed = await queue.tenant(), await queue.tenant(), await world.tenant()
    await world.wait_shares({fixed: 4})
    await queue.pods(a, 4, "a")
    await queue.wait(a, Running=4)
    await queue.deployment(b, 6)
    await queue.wait(b, Running=4, Gated=2)
    await queue.pods(a, 6, "more")
    await world.wait_shares({a: 4, b: 4})
    change = text(GROUP.new("lab", spec={"weight": 4}), ALLOCATOR.new("a", a, spec={"group": "lab"}))

    reader = await world.user("fleetshare-reader", server=proxy.url)
    seen = await preview(reader, change=change)
    assert {each.method for each in proxy.requests} == {"GET"}
    assert [(each["before"][GPU], each["share"][GPU]) for each in seen["tenants"]] == [
        ("4", "8"),
        ("4", "2"),
        ("4", "2"),
    ]
    assert (len(seen["released"]), len(seen["evicted"])) == (4, 2)
    assert "spec.enforcement: not in the file, and kept" in seen["warnings"][0]
    assert seen["groups"][0]["used"][GPU] == "4"
    shown = (await fleetshare("plan", "--live", "-f", "-", "--kubeconfig", reader, stdin=change)).stdout
    assert [GPU, "4", "4", "2", "-2"] in [line.split() for line in shown.splitlines()]
    assert "2 pods would be evicted" in shown
    await comes_true(world, seen, world.kubectl("apply", "-f", "-", stdin=change))
    await queue.stays_still()

    # What was applied before and is now left out goes.
    change = text(ALLOCATOR.new("a", a, spec={"enforcement": "Queue", "limit": {GPU: 8}}))
    assert (await preview(reader, change=change))["tenants"][0]["group"] == ""
    lower = ALLOCATOR.new("a", a, spec={"enforcement": "Queue", "limit": {GPU: 1}})
    warnings = (await preview(reader, change=text(lower, ALLOCATOR.new("a", "typo"))))["warnings"]
    assert "there is no namespace typo" in warnings[0] and "above its new limit" in warnings[1]
    done = await fleetshare("plan", "--live", "--kubeconfig", await world.user("view", a), status=1)
    assert "fleetshare-reader" in done.stderr
    wrong = text(ALLOCATOR.new("a", a, spec={"wieght": 2}))
    done = await fleetshare("plan", "--live", "-f", "-", "--kubeconfig", reader, stdin=wrong, status=2)
    assert "spec.wieght: unknown field; did you mean weight?" in done.stderr


async def test_shares_are_those_of_now_though_a_time_limit_ends_their_pods_in_the_forecast(world, queue):
    await world.node(gpu=4)
    a, b = await queue.tenant(), await queue.tenant()
    await queue.pods(a, 2, annotations={"fleetshare.dev/max-runtime": "2m"})
    await queue.wait(a, Running=2)
    await queue.pods(b, 4)
    await queue.wait(b, Running=2, Gated=2)
    seen = await preview(world.plane.kubeconfig)
    assert [(each["before"][GPU], each["share"][GPU]) for each in seen["tenants"]] == [("2", "2")] * 2
    assert len(seen["released"]) == 2


async def test_nodes_can_be_tried(world, queue):
    await world.node("n1", gpu=4)
    a, b, admin = await queue.tenant(), await queue.tenant(), world.plane.kubeconfig
    for tenant, count in ((a, 2), (b, 2)):
        await queue.pods(tenant, count)
        await queue.wait(tenant, Running=count)
    await queue.deployment(a, 1)
    await queue.pods(b, 5, "more")
    await queue.wait(a, Running=2, Gated=1)
    seen = await preview(admin, "--add-nodes", "n1=1")
    assert (seen["poolBefore"][GPU], seen["pool"][GPU], len(seen["released"])) == ("4", "8", 4)
    await comes_true(world, seen, world.node("n2", gpu=4))

    seen = await preview(admin, "--drain", "n2")
    assert [each["message"] for each in seen["evicted"] if each["namespace"] == a] == [
        "Its replacement waits."
    ]
    await comes_true(world, seen, world.kubectl("drain", "n2", "--force"))
    seen = await preview(admin, change=text(NODE.new("n2", spec={"unschedulable": False})))
    await comes_true(world, seen, world.kubectl("uncordon", "n2"))
    assert (
        "no node n3"
        in (await fleetshare("plan", "--live", "--drain=n3", "--kubeconfig", admin, status=1)).stderr
    )
