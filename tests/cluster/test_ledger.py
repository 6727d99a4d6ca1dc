"""The ledger, and `report`."""

import base64
import csv
import io
import itertools
import json
import time
import zlib
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger import parts
from fleetshare.cluster.ledger.keeper import LAG_SECONDS
from fleetshare.cluster.ledger.parts import KIND, MONTH_LABEL
from fleetshare.kube.kinds import POD, seconds
from fleetshare.report.output import printable
from fleetshare.sandbox.nodes import RUN_SECONDS
from tests import dra
from tests.cluster.queued import Queued
from tests.cluster.world import POLICY, pod
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare

H100, DAY = f"{GPU}@h100", 86400
ODD = '=HYPERLINK("http://example.com","x"),\n研究'


def record(start, until, rows=(), **more):
    """A day's part in format 1, written out here so that a change of that format fails a test."""
    day = datetime.fromtimestamp(start, UTC)
    part = {"period": f"{day:%F}", "start": start, "until": until, "rows": rows, "is_closed": True, **more}
    spec = {
        "version": 1,
        "until": until,
        "data": base64.b64encode(zlib.compress(json.dumps(part).encode())).decode(),
    }
    return KIND.new(
        f"{day:%F-%H%M%S}", SYSTEM_NAMESPACE, {"labels": {MONTH_LABEL: f"{day:%Y-%m}"}}, spec=spec
    )


def month_ago(months):
    day = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    for _ in range(months):
        day = (day - timedelta(days=1)).replace(day=1)
    return int(day.timestamp()), f"{day:%Y-%m}"


async def records(world):
    return {each["metadata"]["name"]: each for each in await world.api.items(KIND, SYSTEM_NAMESPACE)}


async def run_report(world, *flags, kubeconfig=None, **options):
    return await fleetshare("report", *flags, "--kubeconfig", kubeconfig or world.plane.kubeconfig, **options)


async def report(world, *flags, **options):
    """By default since yesterday, as a month may just have begun."""
    flags += () if "--month" in flags else ("--from", f"{datetime.now(UTC) - timedelta(days=1):%F}")
    return json.loads((await run_report(world, *flags, "-o", "json", **options)).stdout, parse_float=Decimal)


async def outlast_the_lag():
    """Return the moment that the next write will have counted."""
    now = time.time()

    async def is_old_enough():
        return time.time() > now + LAG_SECONDS + 1

    await eventually(is_old_enough)
    return now


async def count_until_now(world, restart=None):
    """A new leader writes at once, where the old would in a minute."""
    now = await outlast_the_lag()

    async def is_counted():
        return any(each["spec"]["until"] >= now for each in (await records(world)).values())

    if restart:
        await restart()
    else:
        await world.crash(world.replicas[-1])
        world.start()
    await eventually(is_counted)


def gpu_seconds(found):
    times = {each["type"]: seconds(each.get("lastTransitionTime")) for each in found["status"]["conditions"]}
    spec = found["spec"]
    gpus = 2 if "resourceClaims" in spec else int(spec["containers"][0]["resources"]["limits"][GPU])
    return gpus * int(times["ContainersReady"] - times["PodScheduled"])


async def test_time_counts_once_in_every_mode_through_a_crash_and_a_pause(world):
    models = [{"name": "h100", "nodeSelector": {"card": "h100"}, "price": "2.50"}]
    await world.api.create(POLICY.new("default", spec={"resources": [GPU], "models": models}))
    await world.node(gpu=12, labels={"card": "h100"})
    for each in (dra.device_class(), dra.resource_slice("node", dra.gpus(12))):
        await world.api.create(each)
    first, queue = world.start(), Queued(world)
    lab, _, plain = await queue.tenant(), await queue.tenant(), await world.namespace()
    await world.ready(quota := await world.tenant(users={}))
    await eventually(lambda: records(world))
    world.start()

    async def run(namespace, name, gpu, **spec):
        await world.api.create(
            pod(namespace, name, gpu, metadata={"annotations": {RUN_SECONDS: "3"}}, **spec)
        )

    await world.replicas[-1].logged("caches are full")
    for namespace, gpu in ((lab, 6), (plain, 1)):
        await run(namespace, "deleted", gpu)
    await world.api.create(dra.template(quota, "two", dra.ask(2)))
    await run(quota, "deleted", **dra.from_template("two"))
    ended = []
    for each in (lab, quota, plain):
        await queue.wait(each, Succeeded=1)
        ended += await world.api.items(POD, each)
        await world.api.delete(POD, "deleted", each)
    await outlast_the_lag()
    await world.crash(first)  # before it has written those: the other replica has seen them too
    await world.replicas[-1].logged("leading")
    await fleetshare("pause", "--kubeconfig", world.plane.kubeconfig)
    await run(lab, "paused", 1)
    await queue.wait(lab, Succeeded=1)
    ended += await world.api.items(POD, lab)
    await count_until_now(world)
    await fleetshare("resume", "--kubeconfig", world.plane.kubeconfig)

    expected = Counter()
    for each in ended:
        expected[each["metadata"]["namespace"]] += gpu_seconds(each)
    rows = {each["tenant"]: each for each in (await report(world, "--by", "tenant,model"))["rows"]}
    assert {name: round(each["gpuHours"] * 3600) for name, each in rows.items()} == expected
    drawn = [x for each in (await records(world)).values() for x in parts.read(each).part.series]
    for name, key in itertools.product((lab, quota), (GPU, H100)):
        assert abs(sum(sum(x.used) for x in drawn if (x.tenant, x.key) == (name, key)) - expected[name]) <= 1
    assert any(sum(each.share) for each in drawn if each.tenant == quota)
    assert all(x["cost"] == x["gpuHours"] * Decimal("2.5") and x["model"] == "h100" for x in rows.values())
    borrowed = {name: round(each["borrowedGpuHours"] * 3600) for name, each in rows.items()}
    assert borrowed == {lab: gpu_seconds(ended[0]) // 3, quota: 0, plain: 0}
    assert {each["user"] for each in (await report(world, "--by", "user", "-n", quota))["rows"]} == {"admin"}


async def history(world, lab):
    """Two days in each of three months. The price rose between them."""
    for months in (1, 4, 15):
        start, _ = month_ago(months)
        for day, price in ((0, "2.50"), (1, "3.1")):
            rows = [
                [[lab, ODD, H100, "research", price, "USD"], 7000, 200],
                [[lab, "bob", H100, "research", price, "USD"], 1, 0],
                [["other", "secret", H100, "", price, "USD"], 3600, 0],
            ]
            await world.api.create(record(start + day * DAY, start + (day + 1) * DAY, rows))


async def test_reports_add_up_and_old_days_become_months(world):
    await history(world, lab := await world.tenant())
    month, old = month_ago(1)[1], month_ago(4)[1]
    before = await report(world, "--month", old, "--by", "tenant,user")
    world.start()
    await eventually(lambda: world.api.find(KIND, "usage", lab))
    names = await records(world)
    assert [each for each in names if each < month] == [f"{old}-part-0"] and f"{month}-02-000000" in names
    assert (await report(world, "--month", old, "--by", "tenant,user"))["rows"] == before["rows"]
    assert "no longer kept" in (await run_report(world, "--month", old, "--by", "day", status=1)).stderr

    totals = set()
    for by in ("tenant", "user,day", "group,model,cluster"):
        rows = (await report(world, "--month", month, "--by", by))["rows"]
        totals.add((sum(each["gpuHours"] for each in rows), sum(each["cost"] for each in rows)))
    assert totals == {(Decimal("6.000556"), Decimal("3.000278") * Decimal("5.6"))}

    async def cells(form):
        text = (await run_report(world, "--month", month, "--by", "user", "-o", form)).stdout
        return list(csv.DictReader(io.StringIO(text)))

    assert {each["user"] for each in await cells("csv")} == {f"'{printable(ODD)}", "bob", "secret"}
    assert sum(Decimal(each["BilledCost"]) for each in await cells("focus")) == totals.pop()[1]
    table = (await run_report(world, "--month", month, may_fork=False)).stdout
    assert "█" in table and "16.80 USD" in table

    viewer = await world.user("view", lab)
    own = await report(world, "--month", month, "--by", "user", "-n", lab, kubeconfig=viewer)
    assert own["rows"] == (await report(world, "--month", month, "--by", "user", "-n", lab))["rows"]
    assert len(own["rows"]) == 2
    assert "forbidden" in (await run_report(world, "-n", "other", kubeconfig=viewer, status=1)).stderr


async def test_a_damaged_part_is_named_and_kept_and_a_backup_restores_all(world, tmp_path):
    await history(world, lab := await world.tenant())
    month, guide = month_ago(1)[1], Guide("ledger.md", world.plane, tmp_path)
    whole = await report(world, "--month", month)
    await guide.follow()
    now = int(time.time())
    await world.api.create(latest := record(now - 60, now - 30))
    damaged = [f"{month}-01-000000", latest["metadata"]["name"]]
    for name in damaged:
        await world.api.patch(KIND, name, SYSTEM_NAMESPACE, {"spec": {"data": "AAAA"}})
    world.start()
    await eventually(lambda: world.api.find(KIND, "usage", lab))
    await Queued(world).told(SYSTEM_NAMESPACE, "LedgerDamaged", damaged[0])
    assert [(await records(world))[each]["spec"]["data"] for each in damaged] == ["AAAA"] * 2
    found = await report(world, "--month", month)
    assert found["rows"] != whole["rows"] and any(damaged[0] in each for each in found["warnings"])
    assert "ledger" in await world.faults()

    await world.crash(world.replicas[-1])
    await world.api.delete(KIND, f"{month}-02-000000", SYSTEM_NAMESPACE)
    await guide.follow()
    assert (await report(world, "--month", month))["rows"] == whole["rows"]
