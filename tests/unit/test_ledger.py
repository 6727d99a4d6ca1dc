"""The ledger's keeper, on a clock of our own."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime

import msgspec
import pytest

from fleetshare.api.sharing import Model, PolicySpec
from fleetshare.cluster import GATE
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.ledger import parts
from fleetshare.cluster.ledger.budgets import Budgets
from fleetshare.cluster.ledger.keeper import Keeper
from fleetshare.cluster.models import declared
from fleetshare.kube.informer import Informer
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


@pytest.mark.parametrize("gates", [None, [], [{"name": GATE}]], ids=["unseen", "released", "gated"])
async def test_a_pod_that_ran_between_two_looks_counts_from_its_binding(keeping, gates):
    keeper, records, state, _ = keeping
    informer = Informer(None, POD, PodWire, state._read_pod, lambda key, _, new: state.put_pod(key, new))

    def see(spec, **status):
        spec["containers"] = [{"resources": {"limits": {GPU: 1}}}]
        meta = {"uid": "brief", "creationTimestamp": timestamp(MIDNIGHT - 3600)}
        made = POD.new("brief", "b", meta, spec=spec, status=status)
        informer._handle(msgspec.json.encode({"type": "MODIFIED", "object": made}))

    if gates is not None:
        see({"schedulingGates": gates})
    times = {"PodScheduled": MIDNIGHT + 5, "Ready": MIDNIGHT + 12}
    conditions = [{"type": kind, "lastTransitionTime": timestamp(at)} for kind, at in times.items()]
    see({"nodeName": "n"}, phase="Succeeded", conditions=conditions)
    await keeper._write_up_to(MIDNIGHT + 25)
    assert {day: n for (day, key), n in records.seconds().items() if key == GPU} == {"2027-01-01": 7}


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
