"""The dashboard's order, history and long lists, with made-up figures in place of watches."""

import random
import time
from types import SimpleNamespace

import msgspec
import pytest
from playwright.async_api import expect

from fleetshare.api.sharing import ALLOCATOR, GROUP
from fleetshare.cluster.cache import custom, nodes
from fleetshare.cluster.cache.feeds import _put_node
from fleetshare.cluster.ledger import parts, series
from fleetshare.cluster.ledger.parts import Part, What
from fleetshare.cluster.queueing import listings
from fleetshare.dashboard import evictions, freshness, history, server
from fleetshare.dashboard.board import Board
from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.kube.client import Client
from fleetshare.kube.informer import Whole
from fleetshare.kube.kinds import POD
from fleetshare.kube.kubeconfig import Cluster, Target, User
from fleetshare.kube.network import Address
from fleetshare.report.events import Event
from fleetshare.web.listen import serving
from tests.browser import follow, needs_chromium, page_at, rows
from tests.cluster.test_ledger import record
from tests.engine.cluster import Cluster as Engine
from tests.helpers import GPU

DAY, NOW = 86400, 1_800_000_000 // 86400 * 86400


@pytest.fixture
def board():
    made = Board(Client(Target(Cluster("https://cluster.invalid"), User())), "")
    made.stale = lambda *_, **__: []
    with made.state.listening(made._jobs), made.state.listening(made._nodes):
        yield made


def put(board, definition, name, namespace, spec, **figures):
    ready = {"type": "Ready", "status": "True", "observedGeneration": 0}
    status = {field: resources.render(each) for field, each in figures.items()} | {"conditions": [ready]}
    found = custom.from_manifest(
        definition, custom.kind(definition).new(name, namespace, spec=spec, status=status)
    )
    board.sources.statuses.informers[definition.kind].put((namespace, name), found)


def evict(board, numbers):
    for n in numbers:
        event = Event(time.time() + n, n, "team-1", POD.kind, f"pod-{n}", "", "Reclaimed", "Evicted.")
        board.sources.evictions.informer.put(("team-1", str(n)), evictions.Eviction(event, f"pod-{n}"))


@needs_chromium
async def test_long_lists_are_sorted_whole_and_a_redraw_loses_nothing(board, stack, monkeypatch):
    for number in range(1000):
        put(board, GROUP, f"group-{number % 10}", "", {})
        spec, own = {"weight": number, "group": f"group-{number % 10}"}, {GPU: number * 7 % 1000 * 1000}
        put(board, ALLOCATOR, "a", f"team-{number}", spec, share=own, used=own)
        labels = {"rack": f"rack-{number // 16}"}
        _put_node(board.state, ("", f"node-{number}"), None, nodes.Node(labels, {GPU: 8000}, True))
    board.state.policy = SimpleNamespace(
        spec=msgspec.structs.replace(board.state.policy_spec, topology=("rack",))
    )
    evict(board, range(250))
    board.figures = await board._made()
    app = server.application(SimpleNamespace(of=lambda _: board), "127.0.0.1")
    address = await stack.enter_async_context(serving(app, "", Address("127.0.0.1", 0), 0, in_cluster=False))
    page = await stack.enter_async_context(page_at(f"http://{address}/"))

    await follow(page, "Tenants", "nav")
    await follow(page, "Members of group-0")
    await expect(rows(page, "tenants").nth(1)).to_contain_text("group-1")
    await follow(page, "Used")
    await expect(page.get_by_role("link", name="Used")).to_be_focused()
    await follow(page, "Next")
    await page.reload()
    await expect(page.locator(".pager")).to_contain_text("51 to 100 of 1,000")
    await expect(rows(page, "tenants").first).to_contain_text("949")
    await page.go_back()
    await expect(rows(page, "tenants").locator("a")).to_contain_text(["team-857", "team-714", "team-571"])
    await page.go_back()
    await expect(page.get_by_role("link", name="Members of group-0")).to_have_attribute(
        "aria-expanded", "false"
    )

    await page.get_by_role("searchbox").fill("tenant/team-77")
    await expect(rows(page, "tenants")).to_have_count(1)
    await page.get_by_role("searchbox").fill("team-77")
    await expect(rows(page, "tenants")).to_have_count(11)
    await page.get_by_role("searchbox").clear()
    await expect(rows(page, "tenants")).to_have_count(50)

    await follow(page, "Nodes", "nav")
    await expect(page.locator(".cell")).to_have_count(63)
    await page.get_by_role("link", name="rack-10:").click()
    await expect(page.locator(".cell")).to_have_text([f"node-{n}" for n in range(160, 176)])

    async def redraw(numbers):
        evict(board, numbers)
        board.figures = await board._made()
        for _ in range(2):  # the page has dealt with the first once it asks again
            await page.wait_for_event("response")

    await follow(page, "Evictions", "nav")
    await expect(page.locator("#evictions h2")).to_contain_text("250 evictions")
    await rows(page, "evictions").first.locator("td").nth(2).click(click_count=3, position={"x": 20, "y": 12})
    await redraw([250])
    assert (await page.evaluate("getSelection().toString()")).strip() == "pod-249"
    await expect(page.locator("#live")).to_contain_text("while text is selected")
    await page.locator("h1").click()
    await expect(page.locator("#evictions h2")).to_contain_text("251 evictions")

    await page.get_by_role("searchbox").fill("pod-25")
    await expect(rows(page, "evictions")).to_have_count(2)
    await rows(page, "evictions").last.get_by_role("link").hover()
    await page.mouse.down()
    monkeypatch.setattr(evictions, "MOST", 10)
    await redraw(range(1000, 1010))  # after which no row matches
    await page.mouse.up()
    await expect(page.locator("#subject h2")).to_have_text("Tenant team-1")
    await expect(page.locator("#evictions")).to_contain_text("Only the last")


@pytest.mark.parametrize("seed", range(10))
async def test_the_queue_is_in_the_order_in_which_jobs_then_start(board, seed):
    rng = random.Random(seed)
    a, b, c, d = (Tenant(name, rng.choice([1, 2, 3, 5, 7])) for name in "abcd")
    world = Engine([Group("g", (a, b), rng.randint(1, 4)), c, d, Tenant("full", 0)], evict=False)
    world.node("node", gpu=40)
    world.submit("full", 40)
    held = list(world.run(1).lives)
    for number in range(30):
        world.submit(rng.choice("abcd"), job=f"job-{number}")
        world.run(1)
    view, jobs = world.run(5).view, {each.name: ("Job", each.job) for each in world.pods()}
    put(board, GROUP, "g", "", {"weight": world.tree[0].weight})
    for each in (a, b, c, d):
        spec = {"weight": each.weight, "group": "g" * (each in (a, b))}
        put(board, ALLOCATOR, "a", each.name, spec, share=view.share(each.name))
        *_, listed = view.listing(each.name, jobs.get)
        stored = listings.read(listings.written(listed, view.rules).data)
        board.sources.listings.put((each.name, listings.NAME), stored)
    foreseen, started = [each.name for each in (await board._made()).queue], []
    world.on_release = lambda pods: started.extend(each.job for each in pods)
    for uid in held[:30]:
        world.end(uid)
        world.run(1)
    assert len(started) == 30 and started[:2] == foreseen[:2]
    assert (
        max(abs(place - foreseen.index(job)) for place, job in enumerate(started)) <= 3
    )  # ties go either way


def days(start, count, tenants=1):
    """Tenants that use 8 of their 10 GPUs in even hours, written every 20 minutes."""
    for midnight in range(start, start + count * DAY, DAY):
        part = Part(parts.day_of(midnight), midnight, midnight)
        for begin, end in series.cut(midnight, midnight + DAY, 1200):
            names = [f"team-{number}" for number in range(tenants)]
            new = {
                What(x, "", f"{GPU}@h100", "", "", ""): [8 * 1200 * (1 - begin // 3600 % 2), 0] for x in names
            }
            part = series.extended(part, end, new, [((x, GPU, ""), (10, 3)) for x in names])
            part.until = end
        yield parts.manifest(part.name, "", part, part.until)


def chart(manifests, span, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    records = {("", x["metadata"]["name"]): history._read("", Whole(x)) for x in manifests}
    return history.chart(records, lambda name: name == "team-0", GPU, span, NOW).steps


@pytest.mark.parametrize(("tenants", "seconds"), [(1, 900), (200, 1800), (600, 7200)])
def test_a_day_has_fewer_steps_for_more_tenants_and_the_same_use(tenants, seconds, monkeypatch):
    (stored,) = days(NOW - DAY, 1, tenants)
    assert parts.read(stored).part.step == seconds
    steps = chart([stored], "day", monkeypatch)
    assert {each[2:] for each in steps} == ({(8, 10, 3), (0, 10, 3)} if seconds <= 3600 else {(4, 10, 3)})
    assert sum((each.end - each.start) * each.used for each in steps) == 4 * DAY


def test_time_that_is_not_recorded_is_not_drawn_as_zero(monkeypatch):
    unseen = record(NOW - 5 * DAY, NOW - 4 * DAY, [], gaps=[[NOW - 5 * DAY, NOW - 4 * DAY]])
    steps = chart([unseen, *days(NOW - 2 * DAY, 2)], "month", monkeypatch)
    assert [((x.start - NOW) // DAY, *x[2:]) for x in steps[::6]] == [
        (-2, 4, 10, 3),
        (-1, 4, 10, 3),
    ]


def test_a_cluster_whose_records_end_is_not_drawn_as_a_fall_in_use(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    stored = {"old": days(NOW - 3 * DAY, 3), "silent": days(NOW - 2 * DAY, 1)}
    records = {
        (c, x["metadata"]["name"]): history._read("", Whole(x)) for c, own in stored.items() for x in own
    }
    found = history.chart(records, lambda *_: True, GPU, "month", NOW)
    assert [each.used for each in found.steps] == [4] * 6 + [8] * 6 and "silent" in found.notes[0]


def test_a_watch_that_is_quiet_for_long_is_stale_within_the_promise(board):
    source, now = SimpleNamespace(kind=POD, current_at=1000, fault=None), 1000 + freshness.WATCH_SECONDS[1]
    seen = [freshness.Seen(source, 1000, ("queue",))]
    assert freshness.of(seen, board.client, "", now + 3) == []
    (stale,) = freshness.of(seen, board.client, "", 1013)
    assert (stale.parts, stale.since, stale.why) == (
        ["queue"],
        1000,
        "https://cluster.invalid does not answer",
    )
