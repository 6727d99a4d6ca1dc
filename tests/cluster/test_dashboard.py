"""The dashboard in headless Chromium, on a real control plane. `unit/test_dashboard.py` has long lists."""

import asyncio
import base64
import csv
import json
import re
import time

import aiohttp
import yaml
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from playwright.async_api import expect

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import parts, upkeep
from fleetshare.cluster.queueing import listings
from fleetshare.install.rights import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, rule
from fleetshare.kube.kinds import EVENT, POD
from tests.browser import dashboard, follow, has_tiles, needs_chromium, page_at, photograph, rows, shows
from tests.cluster import scene
from tests.cluster.queued import Queued
from tests.helpers import fleetshare

pytestmark = needs_chromium
LONG = "x" * 63
HOSTILE = "<img src=x onerror=alert(1)><b>bold</b>"


async def test_everyday_tasks(world, stack):
    await world.kubectl(
        "delete", "events", "-A", "--field-selector=source=fleetshare,type=Warning", "--wait=false"
    )
    await scene.build(world, stack)
    url = await stack.enter_async_context(dashboard(await world.user("fleetshare-reader")))
    page = await stack.enter_async_context(page_at(url))
    for task in (overview, the_queue_and_a_job, a_tenant, nodes_and_reservations, searching, a_narrow_screen):
        await page.goto(url)
        await task(world, page)

    items = await world.api.items(parts.KIND, SYSTEM_NAMESPACE)
    own = upkeep.by_tenant(items, {"robots", "speech"})["robots"]
    assert {each.tenant for part in own for each in part.series} == {"robots"}
    await world.api.apply(parts.manifest(parts.PUBLISHED, "robots", own, own[-1].until))
    await a_viewer(world, stack, page)


async def overview(_, page):
    await has_tiles(page, "supply", Busy=80, Stranded=0, Free=0, Outside=8, Out_of_use=8)
    await expect(page.locator("#attention li")).to_contain_text(
        ["1 job found no node", "1 job can never run", "outside any tenant: 8 GPUs, in legacy", "cordoned"]
    )
    await shows(
        page, "tenants", "research 3 64 64 4", "robots 1 22 24 4", "speech 2 42 40 0 64", "search 1 16 16"
    )
    await expect(page.locator("#history")).to_contain_text(re.compile(r"1,5\d\d GPU-hours"))  # 66 GPUs
    await expect(page.locator("#live")).to_have_text("Live")
    await photograph(page, "dashboard")
    light = await page.evaluate("getComputedStyle(document.body).backgroundColor")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).not_to_have_css("background-color", light)


async def the_queue_and_a_job(world, page):
    await follow(page, "Queue", "nav")
    await expect(rows(page, "queue").first).to_have_text(re.compile("podgroup/lonely.*no node takes it"))
    await expect(rows(page, "queue").last).to_contain_text("can never run")
    await page.get_by_role("searchbox").fill("tenant/speech")
    told = await fleetshare("queue", "-n", "speech", "-o", "json", "--kubeconfig", world.plane.kubeconfig)
    waiting = [each for each in json.loads(told.stdout)["jobs"] if each["place"]]
    await shows(page, "queue", *(f"{x['place']} job/{x['name']} speech {x['user']}" for x in waiting))
    await expect(rows(page, "queue").first).to_have_text(re.compile("job/finetune.*in 12 h"))
    await follow(page, "job/ablation")
    await has_tiles(page, "subject", Waiting="4 pods", Place=2, Starts="in 12 h")
    await expect(page.locator("#subject")).to_contain_text("All 80 GPUs are in use.")
    await expect(page.locator("#ahead")).to_contain_text("job/finetune")
    await expect(rows(page, "pods")).to_have_count(4)
    await page.go_back()
    await expect(page.get_by_role("searchbox")).to_have_value("tenant/speech")
    await page.get_by_role("searchbox").fill("pod/lonely-0")
    await follow(page, "podgroup/lonely")
    await expect(page.locator("#subject")).to_contain_text("didn't match pod affinity rules")


async def a_tenant(_, page):
    await follow(page, "speech")
    await has_tiles(page, "subject", Used=40, Waiting=64)
    await shows(page, "users", "ana 32 48 1 2", "bo 8 16 1 1")
    await expect(rows(page, "running")).to_have_count(2)
    await expect(page.locator("#budget")).to_contain_text("of 30,000 GPU-hours spent")
    await follow(page, "Week")
    await page.reload()
    await expect(page.locator("#history")).to_contain_text(re.compile(r"5,5\d\d GPU-hours"))  # 33 GPUs
    await expect(page.locator("#history")).not_to_contain_text("not recorded")
    await follow(page, "Month")
    await expect(page.locator("#history")).to_contain_text("Hatched time was not recorded")
    lines = []
    for link in await page.locator("a[download]").all():
        async with page.expect_download() as download:
            await link.click()
        lines += csv.DictReader((await (await download.value).path()).read_text().splitlines())
        name = (await download.value).suggested_filename
        is_whole = name[len("speech-") :][:7] + "-01" >= parts.day_of(time.time() - 8 * 86400)
        assert name.endswith("-incomplete.csv") != is_whole
    assert {each["tenant"] for each in lines} == {"speech"}
    assert [each["gpuHours"] for each in lines].count(str(33 * 24)) == 8


async def nodes_and_reservations(_, page):
    await follow(page, "Reservations", "nav")
    await expect(page.locator("#reservations")).to_contain_text(
        "deadline for speech: 16 GPUs, starts in 48 h"
    )
    await follow(page, "2 nodes")
    await expect(page.locator("#nodes .cell")).to_have_count(2)
    await expect(page.locator("#nodes .cell.reserved[title*='deadline, for speech']")).to_have_count(2)
    await page.get_by_role("searchbox").clear()
    await expect(page.locator("#nodes h3")).to_have_text(["rack-1", "rack-2", "rack-3"])
    await expect(page.locator("#nodes .legend")).to_contain_text("robots 24")
    colours = "all => new Set(all.map((each) => getComputedStyle(each).backgroundColor)).size"
    assert await page.locator("#nodes .cell span[title]").evaluate_all(colours) == 5
    await page.get_by_role("link", name="gpu-11: outside any tenant 8").click()
    await shows(page, "pods", "old-trainer legacyno tenant")


async def searching(world, page):
    await expect(page.locator("#supply")).to_be_visible()
    await page.keyboard.press("/")
    await page.keyboard.type("job/Pretrain")
    await shows(page, "running", "job/pretrain speech ana 4 32")
    name = (
        await world.kubectl("get", "pods", "-n", "search", "-l", "app=ranker", "-o", "name")
    ).stdout.split()[0]
    for text, table, expected in (
        (name.removeprefix("pod/"), "running", ["job/ranker"]),
        ("user/ana", "running", ["job/pretrain"]),
        ("job/sweep tenant/speech", "evictions", ["Evicted for speech"] * 5),
        ("research", "tenants", ["research", "robots", "speech"]),
        ("research", "running", ["job/sweep", "job/pretrain", "job/decode"]),
    ):
        await page.get_by_role("searchbox").fill(text)
        await expect(rows(page, table)).to_have_count(len(expected))
        for each in expected:
            await expect(page.locator(f"#{table}")).to_contain_text(each)
    await page.get_by_role("searchbox").fill("speech")
    await expect(rows(page, "evictions")).to_have_count(5)
    await expect(rows(page, "evictions").first).to_contain_text("Evicted for speech")

    subject = {"kind": "Pod", "name": HOSTILE, "namespace": "robots"}
    told = {"reason": "Reclaimed", "message": HOSTILE, "source": {"component": "fleetshare"}}
    await world.api.create(EVENT.new("forged", "robots", involvedObject=subject, **told))
    await page.get_by_role("searchbox").fill(HOSTILE)
    await expect(page.get_by_role("cell", name=HOSTILE)).to_have_count(2)
    assert await page.locator("main img, main b").count() == 0
    await world.api.delete(EVENT, "forged", "robots")


async def a_narrow_screen(world, page):
    base, queue = page.url, Queued(world)
    await world.plane.create_namespace(LONG)
    await queue.job(await queue.tenant(LONG), 1, LONG, gpu=16)
    await expect(page.locator("#queue")).to_contain_text(LONG)
    await page.set_viewport_size({"width": 420, "height": 800})
    views = [
        "",
        "view=queue",
        "view=running",
        "view=tenants",
        "view=nodes",
        "view=reservations",
        "view=evictions",
    ]
    for query in (*views, f"view=tenant&name={LONG}", f"view=job&tenant={LONG}&name={LONG}", f"q={LONG}"):
        await page.goto(f"{base}?{query}")
        await expect(page.locator("main section").first).to_be_visible()
        outside = "all => all.filter((each) => each.getBoundingClientRect().right > 420).length"
        assert await page.locator("body *").evaluate_all(outside) == 0, query
    await expect(page.locator("#queue th:visible")).to_have_text(["Place", "Job", "GPUs", "Starts"])
    await expect(page.locator("#tenants th:visible")).to_have_text(["Name", "Share", "Used", "Waiting"])
    await page.set_viewport_size({"width": 1320, "height": 1010})


async def a_viewer(world, stack, own_page):
    url = await stack.enter_async_context(dashboard(await world.user("view", "robots"), "-n", "robots"))
    await (page := await own_page.context.browser.new_page()).goto(url)
    await expect(rows(page, "evictions")).to_have_count(5)
    await expect(page.locator("#history")).to_contain_text(re.compile(r"(49|50)\d GPU-hours.*once an hour"))
    await expect(page.locator("nav a")).to_have_text(["Overview", "Queue", "Running", "Evictions"])
    await expect(page.locator("#live")).to_have_text("Live")
    for message in (each["message"] for each in await world.api.items(EVENT, "robots")):
        assert not re.search(r"speech[^.]*\d|\d[^.]*speech", message), message
    await page.goto(f"{url}?view=job&tenant=speech&name=pretrain")
    await expect(page.locator("main")).to_contain_text("shows only robots")
    for query in ("view=tenant&name=speech", "view=job&tenant=speech&name=pretrain", "view=nodes", "q=e"):
        for route in ("view", "chart", "report"):
            answer = await (await page.request.get(f"{url}api/{route}?{query}")).text()
            assert "speech" not in re.sub("(Evicted for|lent to) speech", "", answer)


async def test_it_says_what_is_stale_since_when_and_why(world, queue, proxy, stack):
    """Three people have it open, and each loses something else."""
    await world.node()
    await queue.pods(own := await queue.tenant(), 1, gpu=9)
    plugin, renew = await with_a_plugin(world, await world.user("view", own))
    revoked = await world.user("fleetshare-reader")
    arguments = [(plugin, "-n", own), (revoked,), (await world.user("view", own, proxy.url), "-n", own)]
    urls = await asyncio.gather(*(stack.enter_async_context(dashboard(*each)) for each in arguments))
    first = await stack.enter_async_context(page_at(urls[0]))
    pages = expiring, forbidden, hung = first, *[await first.context.browser.new_page() for _ in urls[1:]]
    for page, url in zip(pages, urls, strict=True):
        await page.goto(f"{url}?view=queue")
        await shows(page, "queue", "1 podgroup/p")
        await expect(page.locator("#live")).to_have_text("Live")

    async def is_stale(page, why):
        await expect(page.locator("#stale")).to_contain_text(
            re.compile(rf"Not current since [^.]*\d:\d\d.*{why}")
        )
        await expect(page.locator("#live")).to_contain_text("Stale since")
        await expect(page.locator("#queue .tag.bad")).to_contain_text("as of")

    binding = await world.api.get(CLUSTER_ROLE_BINDING, revoked.stem)
    await world.api.delete(CLUSTER_ROLE_BINDING, revoked.stem)
    proxy.delay = 3600
    await renew(works=False)
    await is_stale(forbidden, "You may not read .*ask for the ClusterRole fleetshare-reader")
    await is_stale(hung, "does not answer")
    await is_stale(expiring, "credentials cannot be renewed.*exit status 1")

    await world.api.create(binding | {"metadata": {"name": revoked.stem}})
    proxy.delay = 0
    proxy.cut()
    await renew(works=True)
    await queue.pods(own, 1, "later", gpu=9)
    for page in pages:
        await expect(rows(page, "queue")).to_have_count(2)
        await expect(page.locator("#live")).to_have_text("Live")

    await world.freeze(listings.KIND, own)
    await world.api.delete(POD, "later-0", own)
    await is_stale(hung, f"has not renewed the queue of {own}")
    await shows(hung, "queue", "\N{EN DASH} podgroup/p")

    world.replicas[0].process.kill()
    for page in pages:
        await is_stale(page, "No controller is running")
    await follow(forbidden, "Overview", "nav")
    await expect(forbidden.locator("#supply .tag.bad")).to_contain_text("as of")


async def with_a_plugin(world, account):
    """A kubeconfig whose exec plugin gives tokens that expire, and a way to break and mend that plugin."""
    head, claims, _ = yaml.safe_load(account.read_text())["users"][0]["user"]["token"].split(".")
    key = serialization.load_pem_private_key((world.plane.folder / "serving.key").read_bytes(), None)
    version, answer = "client.authentication.k8s.io/v1", world.plane.folder / f"{account.stem}.credential"

    def encoded(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def issue(seconds):
        times = {
            "iat": int(time.time()) - 600,
            "nbf": 0,
            "exp": int(time.time()) + seconds - 60,
        }  # the server's leeway
        stated = json.loads(base64.urlsafe_b64decode(claims + "==")) | times
        body = f"{head}.{encoded(json.dumps(stated).encode())}"
        numbers = utils.decode_dss_signature(key.sign(body.encode(), ec.ECDSA(hashes.SHA256())))
        token = f"{body}.{encoded(b''.join(each.to_bytes(32) for each in numbers))}"
        answer.write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
        )

    async def renew(*, works):
        stop.set()
        await renewing
        issue(600) if works else answer.unlink()

    async def keep_fresh():
        while not stop.is_set():
            issue(5)
            await asyncio.sleep(0.5)

    stop = asyncio.Event()
    issue(5)
    renewing = asyncio.create_task(keep_fresh())
    user = {
        "exec": {"apiVersion": version, "command": "cat", "args": [str(answer)], "interactiveMode": "Never"}
    }
    return world.plane.write_kubeconfig(f"{account.stem}-plugin", user), renew


async def test_it_claims_no_emptiness_that_it_cannot_see_and_only_reads(world, queue, proxy, stack):
    await asyncio.gather(*(world.node(name, gpu=2) for name in "ab"))
    own = await queue.tenant()
    for name in "ab":
        await queue.pods(own, 1, name, nodeSelector={"kubernetes.io/hostname": name})
    await queue.wait(own, Running=2)
    await queue.pods(own, 1, "wide", gpu=2)
    partial = f"only-allocators-{own}"
    await world.api.create(
        CLUSTER_ROLE.new(partial, rules=[rule("arbitrator.incubator.k8s.io", "*", "list watch")])
    )
    assert (
        "pass --namespace"
        in (await fleetshare("dashboard", "--kubeconfig", await world.user("view", own), status=1)).stderr
    )
    reader = await world.user("fleetshare-reader", server=proxy.url)
    arguments = [(reader,), (await world.user(partial),), (reader, "-n", "mistyped")]
    url, blind, mistyped = await asyncio.gather(
        *(stack.enter_async_context(dashboard(*x)) for x in arguments)
    )
    page = await stack.enter_async_context(page_at(url))
    await has_tiles(page, "supply", Stranded=2, Free=0, Waiting=2, Busy=2)
    await follow(page, "Nodes", "nav")
    await expect(page.locator(f".cell.reserved[title*='a waiting job of {own}']")).to_have_count(1)

    await (other := await page.context.browser.new_page()).goto(f"{blind}?view=queue")
    await expect(other.locator("#stale")).to_contain_text(listings.KIND.plural)
    await expect(other.locator("#queue")).to_contain_text("Not known")
    assert not re.search("No job|0 jobs", await other.locator("main").inner_text())
    await other.goto(f"{mistyped}?view=queue")
    await expect(other.locator("main")).to_contain_text("mistyped has no QuotaAllocator")

    async with aiohttp.ClientSession() as session:

        async def answer(method="GET", path="api/parts", **headers):
            async with session.request(method, url + path, headers=headers) as response:
                return response.status, await response.text()

        found = json.loads((await answer())[1])
        assert [(x["tenant"], x["pods"], x["reason"]) for x in found["queue"]["value"]] == [
            (own, 1, "ReclaimBlocked")
        ]
        assert json.loads((await answer(path="api/history?row=cluster&resource=cpu"))[1])[-1][3] == 0.1
        hosts = {
            "localhost:1": 200,
            "[::1]:8090": 200,
            "example.com": 403,
            "127.0.0.1.example.com": 403,
            "192.0.2.1": 403,
        }
        assert {each: (await answer(Host=each))[0] for each in hosts} == hosts
        assert (await answer(**{"Sec-Fetch-Site": "cross-site"}))[0] == 403
        asked = (
            ("POST",),
            ("GET", "..%2Fserver.py"),
            ("GET", "api/report?month=x"),
            ("GET", "api/view?context=x"),
        )
        assert [(await answer(*each))[0] for each in asked] == [405, 404, 400, 400]
    assert {each.method for each in proxy.requests} == {"GET"}
