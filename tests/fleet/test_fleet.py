"""A hub and two clusters that have joined without OCM."""

import json

import yaml
from aiohttp import web

from fleetshare.addon import connect
from fleetshare.cluster import HEARTBEAT
from fleetshare.cluster.config import fleet_allocators
from fleetshare.fleet import shares
from fleetshare.kube.edits import edit, put
from fleetshare.kube.kinds import DEPLOYMENT, LEASE, NAMESPACE, NODE, POD, SECRET, SERVICE_ACCOUNT
from tests import dra
from tests.cluster.proxy import proxy_to
from tests.cluster.world import ALLOCATOR, GROUP, POLICY, refusal
from tests.fleet.rig import FLEET
from tests.fleet.witness import witnessing
from tests.helpers import EXAMPLES, GPU, eventually, fleetshare


async def metric(replica, name):
    lines = (await replica.http("/metrics"))[1].splitlines()
    return next((float(line.split()[-1]) for line in lines if line.startswith(f"fleetshare_{name} ")), None)


async def scale(member, namespace, replicas):
    await member.world.edit(namespace, "d", DEPLOYMENT, replicas=replicas)


async def test_equal_teams_get_equal_parts_of_the_fleet_wherever_their_work_is(fleet):
    a, b, (c1, c2) = await fleet.tenant(), await fleet.tenant(), fleet.members
    before = await metric(c1.world.replicas[-1], "reports_total")
    for member in fleet.members:
        await member.deployment(a, 20)
        await member.wait(a, Running=8, Gated=12)
    assert (
        await metric(c1.world.replicas[-1], "reports_total") - before < 10
    )  # for some sixty changes of pods

    async def slice_of_a():
        return (await c1.api.get(ALLOCATOR, "fleet", a))["spec"]["fleet"].get("slice", {}).get(GPU)

    # Or with no `reclaimAfter`, b would win what the hub has yet to give to a, and lose it again.
    await eventually(slice_of_a, "8")
    await c1.deployment(b, 20)
    await c1.wait(b, Running=8, Gated=12)
    await c1.wait(a, Gated=20)
    await c2.wait(a, Running=8, Gated=12)
    assert [await each.evictions() for each in fleet.members] == [8, 0]

    await fleet.shows(a, "used", c1=0, c2=8)
    await fleet.shows(a, "waiting", c1=20, c2=12)
    await fleet.shows(b, "used", c1=8, c2=0)
    await fleet.shows(b, "waiting", c1=12, c2=0)
    on_hub = "--kubeconfig", fleet.hub.plane.kubeconfig
    done = await fleetshare("status", *on_hub, may_fork=False)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert (["TENANT", "WEIGHT", "RESOURCE", "FLEET", "c1", "c2"] in rows, done.stderr) == (True, "")
    assert [GPU, "8/8", "+32", "0/0", "+20", "8/8", "+12"] in rows
    shown = json.loads((await fleetshare("status", *on_hub, "-n", b, "-o", "json")).stdout)["fleet"]
    assert [(each["name"], each["share"][GPU]) for each in shown["tenants"]] == [(b, "8")]
    assert await metric(fleet.hub.replicas[0], f'fleet_share{{namespace="{a}",resource="{GPU}"}}') == 8

    # A second replica stands by, and takes over.
    leader, standby = fleet.hub.replicas[0], fleet.start_hub()

    async def is_ready():
        return (await standby.http("/readyz"))[0] == 200

    await eventually(is_ready)
    assert await metric(standby, "leader") == 0
    leader.process.send(15)
    await fleet.hub.edit("", a, FLEET, weight=3)
    await c1.wait(a, Running=4, Gated=16)

    # A deleted tenant's allocators go, and its pods are all set free.
    await fleet.api.delete(FLEET, a)
    await c1.wait(a, Running=4, Pending=16)
    await c2.wait(a, Running=8, Pending=12)
    for member in fleet.members:
        assert await member.api.items(ALLOCATOR, a) == []
        assert (await member.api.get(NAMESPACE, a))["status"]["phase"] == "Active"


async def test_a_limit_counts_what_a_clusters_pool_does_not(fleet):
    a, (c1, c2) = await fleet.tenant(limit={GPU: 10}), fleet.members
    async with witnessing(fleet, a) as witness:
        await c2.deployment(a, 8)
        await c2.wait(a, Running=8)
        await c1.deployment(a, 20)
        await fleet.shows(a, "limit", c1=2, c2=8)
        for cores in ("63", "62"):  # as when a device plugin restarts, and then when the node leaves the pool
            await c2.api.patch(
                NODE, "node", "", {"status": {"allocatable": {GPU: "0", "cpu": cores}}}, "status"
            )
            await c2.world.edit("", "default", POLICY, nodeSelector={"a": "b"} if cores == "62" else None)
            await fleet.hub.edit("", a, FLEET, weight=int(cores))
            await fleet.ready(a, "InForce" if cores == "63" else "ClusterProblem")
        await scale(c2, a, 6)
        await c1.wait(a, Running=4, Gated=16)
    assert witness.most == 10

    await c2.world.edit("", "default", POLICY, nodeSelector=None, resources=[GPU])
    refused = await fleetshare("pause", "--kubeconfig", fleet.hub.plane.kubeconfig, status=1)
    assert "this is a hub" in refused.stderr
    passed_on = {"jobOrder": "FIFO", "minRuntime": "1h", "whenDown": "Allow", "suspendJobs": True}
    passed_on["maxRuntime"] = "3d"
    passed_on["users"] = {"limit": {GPU: 2}, "overrides": [{"name": "ann", "weight": 1}]}
    b = await fleet.tenant(limit={"cpu": 3}, **passed_on)
    assert passed_on.items() <= (await c2.api.get(ALLOCATOR, "fleet", b))["spec"].items()
    await c2.pods(b, 5, gpu=0, cpu="1")
    await c2.wait(b, Running=3, Gated=2)


async def test_a_fleets_limit_holds_across_a_device_plugin_and_claims(fleet):
    c1, c2 = fleet.members
    for each in (dra.device_class(), dra.resource_slice("cut", dra.gpus(2) + dra.static_mig(7, "gpu-0"))):
        await c2.api.create(each)
    await c2.world.node("cut", gpu=0)
    await c2.api.create(dra.device_class(dra.MIG))
    lab = await fleet.tenant(limit={GPU: 5})
    await c1.deployment(lab, 3)
    await c1.wait(lab, Running=3)
    for name, asked in (("slice", dra.ask(of=dra.MIG)), ("whole", dra.ask())):
        await c2.api.create(dra.template(lab, name, asked))
    await c2.deployment(lab, 1, "slice", **dra.from_template("slice"))
    await c2.wait(lab, Running=1)
    await c2.deployment(lab, 2, "whole", **dra.from_template("whole"))
    await c2.wait(lab, Running=2, Gated=1)
    await fleet.cluster_is(c2)


async def test_a_fleets_keep_is_held_in_the_cluster_where_its_tenant_runs(fleet):
    c1, c2 = fleet.c1, fleet.c2
    serving, batch = await fleet.tenant(guarantee={GPU: 4}, keep={GPU: 4}), await fleet.tenant()
    await c2.deployment(serving, 2)
    await c2.wait(serving, Running=2)

    async def kept():
        return [(await each.api.get(ALLOCATOR, "fleet", serving))["spec"].get("keep") for each in (c1, c2)]

    await eventually(kept, [None, {GPU: "4"}])
    await c2.deployment(batch, 8)
    await c2.wait(batch, Running=4, Gated=4)
    await scale(c2, serving, 4)
    await c2.wait(serving, Running=4)
    assert await c2.states(batch) == {"Running": 4, "Gated": 4}


async def test_a_clusters_admin_cannot_lift_a_fleets_limit_even_while_the_agent_is_down(fleet):
    c1, name = fleet.c1, fleet_allocators.NAME
    a = await fleet.tenant(limit={GPU: 3}, whenDown="Allow")
    await c1.deployment(a, 8)
    await c1.wait(a, Running=3, Gated=5)
    unmarked = {"metadata": {"annotations": {fleet_allocators.MARK: None}}}

    async def attempts():
        return [
            await refusal(c1.world.edit(a, name, limit={GPU: 8})),
            await refusal(c1.api.patch(ALLOCATOR, name, a, unmarked)),
            await refusal(c1.api.delete(ALLOCATOR, name, a)),
            await refusal(c1.api.request("DELETE", ALLOCATOR.path(a))),
        ]

    assert all("FleetAllocator on the hub" in each for each in await attempts())
    await c1.world.crash(c1.world.replicas[-1])
    assert all("fleet-allocators.fleetshare.dev" in each for each in await attempts())
    await c1.api.patch(ALLOCATOR, name, a, {"metadata": {"labels": {"own": "label"}}})
    await c1.start().logged("linked to the hub")
    await c1.wait(a, Running=3, Gated=5)

    await c1.world.crash(c1.world.replicas[-1])
    await c1.api.delete(NAMESPACE, a)

    async def is_gone():
        return await c1.api.find(ALLOCATOR, name, a) is None

    await eventually(is_gone, seconds=60)


async def test_the_clusters_go_on_without_the_hub(fleet):
    a, b, (c1, c2) = await fleet.tenant(limit={GPU: 10}), await fleet.tenant(), fleet.members
    async with witnessing(fleet, a) as witness:
        await c1.deployment(b, 20)
        await c1.wait(b, Running=8, Gated=12)
        for member in fleet.members:
            await member.deployment(a, 20)
        await fleet.shows(a, "waiting", c1=20, c2=12)
        await fleet.shows(a, "limit", c1=2, c2=8)
        await fleet.stop_hub()
        fleet.hub.plane.processes["kube-apiserver"].kill()
        try:
            await scale(c1, b, 0)
            await c1.wait(a, Running=2, Gated=18)  # on loan, up to this cluster's part of the limit
            agent = await c1.restart()
            await agent.logged("going on without the hub")
            assert (await agent.http("/readyz"))[0] == 200
            await scale(c1, a, 0)
            await c1.wait(a)
            await scale(c1, a, 20)
            await c1.wait(a, Running=2, Gated=18)
            await scale(c1, b, 20)
            await c1.wait(b, Running=8, Gated=12)
            await c2.wait(a, Running=8, Gated=12)
        finally:
            await fleet.hub.plane.start_api_server()
        fleet.start_hub()
        await scale(c2, a, 0)
        await c1.wait(a, Running=4, Gated=16)
    assert witness.most == 10


async def test_a_cluster_that_is_cut_off_keeps_its_part_until_it_is_back_or_removed(fleet):
    c1, c2 = fleet.members
    async with proxy_to(fleet.hub.plane) as proxy:
        user = yaml.safe_load(c2.to_hub.read_text())["users"][0]["user"]
        c2.to_hub = fleet.hub.plane.write_kubeconfig("proxied", user, proxy.url)
        await c2.restart()
        a, reach = await fleet.tenant(limit={GPU: 10}), proxy.intercept

        async def refuse(_):
            return web.Response(status=503)

        async with witnessing(fleet, a) as witness:
            await c2.deployment(a, 6)
            await fleet.shows(a, "used", c2=6)
            proxy.intercept = refuse
            proxy.cut()
            await scale(c2, a, 0)
            await c1.deployment(a, 20)
            assert "c2 is stale" in await fleet.cluster_is(c2, "ClusterStale")
            await fleet.ready(a, "ClusterStale")
            assert [each.get("state") for each in (await fleet.hub.status("", a, FLEET))["clusters"]] == [
                None,
                "Stale",
            ]
            assert (
                "c2 is stale"
                in (await fleetshare("status", "--kubeconfig", fleet.hub.plane.kubeconfig)).stdout
            )
            assert await metric(fleet.hub.replicas[0], 'cluster_up{cluster="c2"}') == 0
            assert await fleet.running(a) == [4, 0]

            proxy.intercept = reach
            await c1.wait(a, Running=8, Gated=12)
            await fleet.ready(a)

            await scale(c1, a, 3)
            await scale(c2, a, 7)
            await fleet.shows(a, "used", c1=3, c2=7)
            proxy.intercept = refuse
            proxy.cut()
            await scale(c2, a, 0)
            await c2.wait(a)
            await scale(c1, a, 20)
            await fleet.shows(a, "waiting", c1=17)
            await fleet.api.delete(shares.KIND, shares.NAME, "c2")
            await c1.wait(a, Running=8, Gated=12)
        assert witness.most == 10


async def test_a_cluster_with_an_absurd_report_is_flagged_and_the_others_go_on(fleet):
    a, (c1, c2) = await fleet.tenant(limit={GPU: 10}), fleet.members
    await fleet.shows(a, "limit", c1=5, c2=5)
    await c2.world.crash(c2.world.replicas[-1])
    share = await fleet.api.get(shares.KIND, shares.NAME, "c2")
    async with connect(c2.to_hub) as agent:

        def report(**fields):
            changes = [put("/status/report", share["status"]["report"] | fields)]
            return edit(
                agent, shares.KIND.path("c2", shares.NAME, "status"), changes, share["metadata"]["uid"]
            )

        assert "is invalid" in await refusal(report(pool={GPU: "lots"}))
        await report(pool={GPU: "9E"})
    assert "more than any cluster has" in await fleet.cluster_is(c2, "InvalidReport")
    await c1.deployment(a, 20)
    await c1.wait(a, Running=5, Gated=15)
    await fleet.api.create(FLEET.new(b := f"{a}-b"))
    await c1.world.plane.wait_for_namespace(b)
    await c1.world.ready(b, name=fleet_allocators.NAME)
    await c1.deployment(b, 20)
    await c1.wait(b, Running=4, Gated=16)
    c2.start()
    await fleet.cluster_is(c2)


async def test_a_namespace_is_made_again_around_an_allocator_that_outlived_it(fleet):
    a, api = await fleet.tenant(), fleet.c1.api
    unswept = await api.get(NAMESPACE, a) | {"spec": {"finalizers": []}}
    await api.request("PUT", f"/api/v1/namespaces/{a}/finalize", unswept)

    async def is_another():
        if (found := await api.find(NAMESPACE, a)) and found["metadata"]["uid"] == uid:
            await api.delete(NAMESPACE, a)
        return found and found["metadata"]["uid"] != uid

    uid, allocator = unswept["metadata"]["uid"], await api.get(ALLOCATOR, "fleet", a)
    await eventually(is_another)

    async def uid_and_weight():
        found = await api.get(ALLOCATOR, "fleet", a)
        return found["metadata"]["uid"], found["spec"]["weight"]

    await fleet.hub.edit("", a, FLEET, weight=2)
    await eventually(uid_and_weight, (allocator["metadata"]["uid"], 2))


async def test_an_agent_writes_its_own_report_and_nothing_else(fleet, tmp_path):
    on_hub = "--kubeconfig", fleet.hub.plane.kubeconfig
    done = await fleetshare("join", "c1", "--label", "region=eu", "--duration", "1h", *on_hub)
    (tmp_path / "kubeconfig").write_text(done.stdout)
    assert "Its token lasts until" in done.stderr
    assert (await fleet.api.get(shares.KIND, shares.NAME, "c1"))["metadata"]["labels"].keys() >= {
        "name",
        "region",
    }
    async with connect(tmp_path / "kubeconfig") as agent:
        slices = {"spec": {"slices": []}, "metadata": {"labels": {"region": "us"}}}
        after = await agent.patch(
            shares.KIND, shares.NAME, "c1", slices | {"spec": {"writer": "me"}}, "status"
        )
        assert (after["spec"]["writer"] != "me", after["metadata"]["labels"]["region"]) == (True, "eu")
        for request in (
            agent.patch(shares.KIND, shares.NAME, "c1", slices),
            agent.delete(shares.KIND, shares.NAME, "c1"),
            agent.get(shares.KIND, shares.NAME, "c2"),
            agent.patch(shares.KIND, shares.NAME, "c2", {"status": {}}, "status"),
            agent.apply(LEASE.new(HEARTBEAT, "c2")),
            agent.apply(LEASE.new("another", "c1")),
            agent.items(FLEET),
            agent.items(SECRET, "c1"),
        ):
            assert "forbidden" in await refusal(request)

        # Removed from the fleet, it gives up its part of every limit.
        a = await fleet.tenant(limit={GPU: 10})
        await fleet.api.delete(shares.KIND, shares.NAME, "c1")
        await fleet.shows(a, "limit", c1=0, c2=10)

        async def part():
            return (await fleet.c1.api.get(ALLOCATOR, fleet_allocators.NAME, a))["spec"]["limit"]

        await eventually(part, {GPU: "0"})

    await fleet.hub.plane.create_namespace("taken")
    await fleet.api.create(SERVICE_ACCOUNT.new("fleetshare-agent", "taken"))
    assert "are not ours" in (await fleetshare("join", "taken", *on_hub, status=1)).stderr
    for bad in (["C1"], ["kube-system"], ["c1", "--label", "eu"], ["c1", "--duration", "1m"]):
        assert (await fleetshare("join", *bad, *on_hub, status=2)).stdout == ""


async def test_a_local_allocator_is_taken_over_only_when_it_is_offered(fleet):
    c1, c2 = fleet.members
    a = await c1.tenant(limit={GPU: 2}, jobOrder="FIFO")
    own = (await c1.api.get(ALLOCATOR, "a", a))["spec"]
    await c1.pods(a, 5)
    await c1.wait(a, Running=2, Gated=3)
    await fleet.tenant(a, "ClusterProblem", limit={GPU: 3})
    assert f"In cluster c1: AllocatorClash: QuotaAllocator {a}/a" in await fleet.ready(a, "ClusterProblem")
    await fleet.shows(a, "limit", c1=0, c2=3)
    assert [each["spec"] for each in await c1.api.items(ALLOCATOR, a)] == [own]

    async with witnessing(fleet, a) as witness:
        await c1.world.kubectl("annotate", "quotaallocator", "a", "-n", a, "fleetshare.dev/adopt=true")
        await fleet.ready(a)
        await c1.wait(a, Running=3, Gated=2)
    assert witness.most == 3

    # An edit is refused, and a selector that drops a cluster leaves it a limit of zero.
    assert "change or delete its FleetAllocator on the hub" in await refusal(c1.world.edit(a, weight=7))
    await fleet.hub.edit("", a, FLEET, clusterSelector={"matchLabels": {"name": "c2"}})
    await fleet.ready(a)
    await c1.finish(a, "p-0")
    await c2.world.plane.wait_for_namespace(a)
    await c2.pods(a, 5)
    await c2.wait(a, Running=1, Gated=4)
    await c1.wait(a, Succeeded=1, Running=2, Gated=2)
    assert (await c1.api.get(ALLOCATOR, "a", a))["spec"]["weight"] == 1

    await fleet.api.delete(FLEET, a)

    async def specs():
        return [each["spec"] for each in await c1.api.items(ALLOCATOR, a)]

    await eventually(specs, [own])
    assert len(await c1.api.items(POD, a)) == 5


async def test_groups_and_models_span_the_fleet(fleet):
    models = [
        {"name": "h100", "value": 4, "nodeSelector": {"chip": "h100"}},
        {"name": "a10", "nodeSelector": {"chip": "a10"}},
    ]
    for member, chip in zip(fleet.members, ("h100", "a10"), strict=True):
        await member.world.kubectl("label", "node", "node", f"chip={chip}")
        await member.world.edit("", "default", POLICY, models=models)
    await fleet.hub.kubectl("apply", "-f", EXAMPLES / "fleet.yaml")
    for team in ("vision", "language", "serving"):
        await fleet.ready(team)
        for member in fleet.members:
            await member.world.plane.wait_for_namespace(team)
    c1, c2 = fleet.members
    for member, team in ((c1, "vision"), (c2, "vision"), (c1, "language"), (c1, "serving")):
        await member.deployment(team, 10)
    # All is worth 40. Serving's guarantee is 16 of that, which is more than its quarter.
    await fleet.shows("serving", "used", f"{GPU}@h100", c1=4)
    await fleet.shows("vision", "used", c1=1, c2=8)
    await fleet.shows("language", "used", c1=3)

    async def of_group():
        status = await fleet.hub.status("", "research", GROUP)
        return list(status), status.get("fleet", {}).get("used", {}).get(GPU)

    await eventually(of_group, (["fleet"], "12"))
    await fleet.hub.edit("", "research", GROUP, limit={f"{GPU}@h100": 2})
    await fleet.shows("serving", "share", c1=6)
