"""The commands that look, on a hub; and the fleet's guide."""

import itertools
import json
import re
import time

import yaml
from playwright.async_api import expect

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.kube.kinds import DEPLOYMENT
from tests import browser, monitoring
from tests.cluster import scene
from tests.cluster.test_members import Teams
from tests.cluster.world import GROUP
from tests.fleet.rig import FLEET
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare


async def contended(fleet):
    a, b = await fleet.tenant(), await fleet.tenant(budget={"gpuHours": {GPU: 100}})
    await fleet.c1.deployment(b, 10)
    await fleet.c1.wait(b, Running=8, Gated=2)
    await fleet.c2.deployment(a, 10)
    await fleet.shows(a, "share", c1=0, c2=8)
    await fleet.c1.deployment(a, 10)
    await fleet.shows(a, "waiting", c1=10, c2=2)
    await fleet.shows(a, "share", c1=0, c2=8)
    return a, b


async def test_a_hub_explains_previews_and_finds_a_stale_cluster(fleet):
    a, b = await contended(fleet)
    reader = "--kubeconfig", await fleet.hub.user("fleetshare-hub-reader"), "-o", "json"
    answer = json.loads((await fleetshare("explain", f"tenant/{a}", *reader)).stdout)
    share = answer["share"]
    assert (answer["view"], share["pool"][GPU], share["share"][GPU], share["boundBy"][GPU]["kind"]) == (
        "Fleet",
        "16",
        "8",
        "Weight",
    )

    waits = json.loads((await fleetshare("queue", "-n", a, *reader)).stdout)["clusters"]
    assert {each["cluster"]: each["waiting"][GPU] for each in waits} == {"c1": "10", "c2": "2"}
    table = (await fleetshare("queue", "-A", *reader[:2])).stdout
    assert [a, "c2", "8", "GPUs", "2", "GPUs"] in [line.split() for line in table.splitlines()]

    change = yaml.safe_dump(FLEET.new(a, spec={"weight": 3})).encode()
    seen = json.loads((await fleetshare("plan", "--live", "-f", "-", *reader, stdin=change)).stdout)
    assert [(each["before"][GPU], each["share"][GPU]) for each in seen["tenants"]] == [
        ("8", "12"),
        ("8", "4"),
    ]
    moves = {
        (each["cluster"], each["namespace"]): (each["released"].get(GPU), each["evicted"].get(GPU))
        for each in seen["slices"]
    }
    assert moves == {("c1", a): ("4", None), ("c1", b): (None, "4")}
    assert "EVICTED" in (await fleetshare("plan", "--live", "-f", "-", *reader[:2], stdin=change)).stdout
    await fleet.hub.kubectl("apply", "-f", "-", stdin=change)
    await fleet.c1.wait(a, Running=4, Gated=6)
    await fleet.shows(b, "used", c1=4, c2=0)
    assert [await each.evictions() for each in fleet.members] == [4, 0]
    samples = [
        *await monitoring.scrape(fleet.hub.replicas[0]),
        *await monitoring.scrape(fleet.c1.world.replicas[0]),
    ]
    monitoring.check(samples, of_fleet=True)

    assert await fleet.hub.faults() == {}
    fleet.c2.world.replicas[0].process.kill()
    guide = Guide(
        "fleet.md", fleet.hub.plane, fleet.hub.plane.folder, hub=fleet.hub.plane, c1=fleet.c1.world.plane
    )
    while guide.left:
        await guide.follow()
    said = await guide.run("fleetshare doctor --context c1")
    assert "token for the hub is valid until" in said
    await fleet.api.delete(DEPLOYMENT, "fleetshare-hub", SYSTEM_NAMESPACE)
    await fleet.cluster_is(fleet.c2, "ClusterStale")
    assert "Cluster c2: ClusterStale" in (await eventually(fleet.hub.faults))["clusters"]["message"]


@browser.needs_chromium
async def test_the_dashboard_shows_the_same_by_cluster(fleet):
    a, b = await contended(fleet)
    config = yaml.safe_load((reader := await fleet.hub.user("fleetshare-hub-reader")).read_text())
    member = yaml.safe_load((await fleet.c1.world.user("fleetshare-reader")).read_text())
    member["contexts"] = [{"context": {"cluster": "c1", "user": "c1"}}]
    for part in ("clusters", "users", "contexts"):
        config[part].append(member[part][0] | {"name": "c1"})
    for each, cluster in itertools.product(list(scene.history(time.time(), 2))[:2], ("c1", "c2")):
        await fleet.api.create(each | {"metadata": each["metadata"] | {"namespace": cluster}})
    reader.write_text(yaml.safe_dump(config))
    async with browser.dashboard(reader) as url, browser.page_at(url) as page:
        await browser.has_tiles(page, "supply", Busy=16, Waiting=14, Stranded=0, Free=0)
        await browser.shows(page, "clusters", "c1 8 8 \N{EN DASH} 0 0 12", "c2 8 8 \N{EN DASH} 0 0 2")
        await browser.follow(page, "Week")
        await expect(page.locator("#history")).to_contain_text(re.compile(r"6,33\d GPU-hours"))  # 2 x 66 GPUs
        await expect(page.locator("#live")).to_have_text("Live")
        await browser.follow(page, b)
        await browser.shows(page, "places", "c1 8 8 2")
        await expect(page.locator("#budget")).to_contain_text("of 100 GPU-hours")
        await page.get_by_role("searchbox").fill("c2")
        await browser.shows(page, "places", f"{a} c2 8 8 2")
        await browser.follow(page, "c2")
        await expect(page.locator("#subject")).to_contain_text("name that cluster's context c2")
        await page.goto(f"{url}?view=cluster&name=c1&span=week")
        await expect(page.locator("#history")).to_contain_text(re.compile(r"3,1[67]\d GPU-hours"))
        await browser.shows(page, "places", f"{a} 0 0 10", f"{b} 8 8 2")
        await browser.follow(page, "Queue")
        await expect(page.locator("#queue tbody")).to_contain_text([a])
        await browser.follow(page, "Nodes", "nav")
        await expect(page.locator("#nodes .legend")).to_contain_text(f"{b} 8")


async def test_a_groups_members_give_way_to_the_fleet_and_a_hub_says_that_it_keeps_none(fleet):
    teams = Teams(fleet.c1.world, "team")
    await teams.group("local")
    a = await teams.member("local")
    await fleet.api.create(teams.manifest("all"))
    await fleet.tenant(a, group="all")
    await teams.has(a, fleet=(None, 1))

    async def reason():
        status = await fleet.hub.status("", "all", GROUP)
        return "fleet" in status and status["fleet"]["conditions"][0]["reason"]

    await eventually(reason, "NotSupported")
    await fleet.api.delete(FLEET, a)
    await teams.has(a, member=("local", 1))
