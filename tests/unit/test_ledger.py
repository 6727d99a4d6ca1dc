"""The ledger's keeper, on a clock of our own."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime

import msgspec
import pytest

from fleetshare.api.sharing import AllocatorSpec, Model, PolicySpec
from fleetshare.cluster import GATE
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.custom import Custom, CustomMeta
from fleetshare.cluster.cache.feeds import _read_pod
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import TenantShare, allocate
from fleetshare.cluster.ledger import parts
from fleetshare.cluster.ledger.budgets import Budgets
from fleetshare.cluster.ledger.keeper import Keeper
from fleetshare.cluster.ledger.meter import Meter
from fleetshare.cluster.models import declared
from fleetshare.kube.kinds import POD, timestamp
from tests.cluster.test_ledger import record
from tests.helpers import GPU, eventually

MIDNIGHT = int(datetime(2027, 1, 1, tzinfo=UTC).timestamp())
H100 = f"{GPU}@h100"


class Records:
    def __init__(self, *manifests):
        self.by_name = {}
        for each in manifests:
            self._store(each)

    def _store(self, manifest):
        manifest["metadata"]["resourceVersion"] = "1"
        self.by_name[manifest["metadata"]["name"]] = manifest
        return manifest

    async def items(self, *_, **__):
        return list(self.by_name.values())

    async def create(self, manifest):
        return self._store(manifest)

    replace = create

    def seconds(self):
        found = parts.ledger(map(parts.read, self.by_name.values())).parts
        return sum(
            (Counter({(x.period, what.key): own}) for x in found for what, own, _ in x.rows), Counter()
        )


@pytest.fixture
async def keeping(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: MIDNIGHT + 30)
    earlier = [[["a", "", H100, "", "", "USD"], 1000, 0]]
    records, state = Records(record(MIDNIGHT - 3600, MIDNIGHT - 35, earlier, is_closed=False)), State()
    keeper = Keeper(records, state, lambda: True)
    keeper.allocated(allocate(state.snapshot()))
    await keeper._read()
    running = Consumer("uid", {GPU: 2000, H100: 2000}, {}, {}, node="n", started=MIDNIGHT - 100)
    state._change_pod(("a", "p"), None, running)
    return keeper, records, state, running


async def test_a_new_period_begins_with_nothing_spent(keeping):
    keeper, records, *_ = keeping
    spent = []
    keeper.on_write = [lambda *_: spent.append(sum(keeper.totals["Month"].get("a", {}).values()))]
    await keeper._write_up_to(MIDNIGHT + 25)
    assert spent == [0, 50]
    assert records.seconds() == {("2026-12-31", H100): 1070, ("2027-01-01", H100): 50}


async def test_a_spent_budget_stays_stored_until_the_new_leader_has_judged_it(keeping):
    keeper, _, state, _ = keeping
    keeper.memory.spent = spent = {"a": ("as the last leader had it",)}
    assert keeper._remembered({}, MIDNIGHT).spent == spent
    state.spending.is_judged = True
    assert keeper._remembered({}, MIDNIGHT).spent == {}


@pytest.mark.parametrize("is_gone", [False, True])
async def test_a_pod_keeps_the_model_of_a_node_that_is_deleted(keeping, is_gone):
    keeper, records, state, running = keeping
    state._change_pod(("a", "p"), running, orphan := msgspec.structs.replace(running, requests={GPU: 2000}))
    if is_gone:
        state._change_pod(("a", "p"), orphan, None)
    await keeper._write_up_to(MIDNIGHT + 25)
    assert records.seconds() == {("2026-12-31", H100): 1070, ("2027-01-01", H100): 50}


async def test_a_pod_that_a_new_list_lacks_counts_until_it_was_last_heard_of(keeping):
    keeper, records, state, running = keeping
    with state.runs.listing(MIDNIGHT + 10):
        state._change_pod(("a", "p"), running, None)
    await keeper._write_up_to(MIDNIGHT + 25)
    assert records.seconds()["2027-01-01", H100] == 20


def see(state, spec, conditions=None, **status):
    """A pod with one GPU, created an hour ago. The times of its conditions are from midnight."""
    spec["containers"] = [{"resources": {"limits": {GPU: 1}}}]
    status["conditions"] = [
        {"type": kind, "lastTransitionTime": timestamp(MIDNIGHT + at)}
        for kind, at in (conditions or {}).items()
    ]
    meta = {"uid": "brief", "creationTimestamp": timestamp(MIDNIGHT - 3600)}
    wire = msgspec.convert(POD.new("brief", "b", meta, spec=spec, status=status), PodWire)
    state.put_pod(("b", "brief"), _read_pod(state, wire))


def ended(at):
    return [{"state": {"terminated": {"finishedAt": timestamp(MIDNIGHT + at)}}}]


@pytest.mark.parametrize("gates", [None, [], [{"name": GATE}]], ids=["unseen", "released", "gated"])
async def test_a_pod_that_ran_between_two_looks_counts_from_its_binding(keeping, gates):
    keeper, records, state, _ = keeping
    if gates is not None:
        see(state, {"schedulingGates": gates})
    see(state, {"nodeName": "n"}, {"PodScheduled": 5, "Ready": 12}, phase="Succeeded")
    await keeper._write_up_to(MIDNIGHT + 25)
    assert {day: n for (day, key), n in records.seconds().items() if key == GPU} == {"2027-01-01": 7}


@pytest.mark.parametrize(
    ("containers", "seconds"),
    [
        (ended(10), 10),
        ([{"state": {"running": {}}}], 20),
        ([{"state": {"terminated": {}}}], 20),
        (ended(999), 30),
    ],
    ids=["it says when", "its node is lost", "it does not say when", "its node's clock is ahead"],
)
async def test_a_pod_ends_with_its_containers_or_else_with_its_last_condition(keeping, containers, seconds):
    keeper, records, state, _ = keeping
    statuses = {"initContainerStatuses": ended(2), "containerStatuses": containers}
    see(state, {"nodeName": "n"}, {"PodScheduled": 0, "DisruptionTarget": 20}, phase="Failed", **statuses)
    await keeper._write_up_to(MIDNIGHT + 100)
    assert records.seconds()["2027-01-01", GPU] == seconds


@pytest.mark.parametrize(
    ("price", "is_sound"), [("2.50", True), (0, True), ("1e99999", False), ("1e-99999", False)]
)
def test_a_price_is_bounded(price, is_sound):
    _, problems = declared.read(PolicySpec(models=(Model(name="h100", price=price),)))
    assert [".price" in each.message for each in problems] == [True] * (not is_sound)


@pytest.mark.parametrize("turns", range(4))
async def test_the_watch_on_budgets_ends_with_its_term_though_it_is_woken_just_then(turns):
    """Or the replica would neither lead nor ask for the Lease again."""
    (keeper := Keeper(None, state := State(), lambda: True)).is_read.set()
    running = asyncio.create_task((budgets := Budgets(state, keeper, None, None)).run())
    await eventually(lambda: asyncio.sleep(0, budgets._woken._waiters))
    budgets.wake()
    for _ in range(turns):
        await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running], timeout=10)
    assert running.cancelled()


def test_each_tenants_time_goes_by_its_own_group_and_share_of_the_time():
    state, rows = State(), {}
    meter, allocation = Meter(state), allocate(state.snapshot())
    plain = Custom(CustomMeta(), AllocatorSpec(), (), {})
    for at, owns in ((0, {"a": 1, "b": 2}), (10, {"a": 2, "b": 0, "c": 1})):
        allocation.tenants = {
            name: TenantShare(plain, (f"of-{name}",), [], {}, own_gpus={GPU: 1000 * gpus})
            for name, gpus in owns.items()
        }
        meter.allocated(allocation, MIDNIGHT + at)
    for name in "abc":
        state._change_pod((name, "p"), None, Consumer(name, {GPU: 2000}, {}, {}, node="n", started=MIDNIGHT))
    list(meter.count(MIDNIGHT, MIDNIGHT + 30, rows))
    assert {(what.tenant, what.groups): times for what, times in rows.items()} == {
        ("a", "of-a"): [50, 10],
        ("b", "of-b"): [20, 40],
        ("c", ""): [20, 0],
        ("c", "of-c"): [20, 20],
    }
