"""What claims are charged, and what ResourceSlices add to the pool, with no cluster."""

import json
import random
import subprocess
import sys

import msgspec
import pytest
from typer.testing import CliRunner

from fleetshare.cli.main import app
from fleetshare.cluster import DEVICES, GATE
from fleetshare.cluster.cache.feeds import of_devices, of_shares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.devices import cel, slices
from fleetshare.engine import resources
from fleetshare.engine.scheduler.model import Admission
from fleetshare.sandbox import nodes
from tests import dra
from tests.cluster.world import POLICY, pod
from tests.dra import A10, H100, OWN, ask, from_template, named, static_mig
from tests.helpers import GPU
from tests.unit.test_simulate import HEADER, tenant

GATED = {"schedulingGates": [{"name": GATE}]}
SLICE = "nvidia.com/mig-1g.10gb"


class Cache:
    def __init__(self, *manifests):
        self.state, self.records = State(), {}
        self.put(*manifests)

    def put(self, *manifests, gone=False):
        feeds = {each.kind.kind: each for each in (*of_shares(self.state), *of_devices(self.state))}
        for each in manifests:
            meta, feed = each["metadata"], feeds[each["kind"]]
            key = meta.get("namespace") or "", meta["name"]
            wire = msgspec.convert(each | {"metadata": meta | {"uid": meta["name"]}}, feed.wire)
            old, new = self.records.get((each["kind"], key)), None if gone else feed.read(wire)
            self.records[each["kind"], key] = new
            feed.put(key, old, new)
        return self

    def pod(self, name="p"):
        return self.state.store.pods["a"][name]

    def gpus(self, name="p"):
        return shown(self.pod(name).requests)

    @property
    def pool(self):
        return shown(self.state.store.supply().available)


def shown(amounts):
    return {name: amount / 1000 for name, amount in amounts.items() if "/" in name}


def node(name, devices, plugin=0, labels=None, **spec):
    room = {"cpu": 64} | ({GPU: plugin} if plugin else {})
    return nodes.node(name, room, labels), dra.resource_slice(name, devices, **spec)


def allocated(claim, pool, *devices):
    results = [{"driver": dra.DRIVER, "pool": pool, "device": each} for each in devices]
    return claim | {"status": {"allocation": {"devices": {"results": results}}}}


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        (dra.LARGE, True),
        (dra.LARGE.replace("80Gi", "81921Mi"), False),
        (f"device.capacity['{dra.DRIVER}'].memory == quantity('81920Mi')", True),
        (f"device.capacity['{dra.DRIVER}'].memory.isLessThan(quantity('1Ti'))", True),
        (f"{OWN}.productName.lowerAscii().matches('^.*h100.*$')", True),
        (f"cel.bind(own, {OWN}, own.type == 'mig' && own.profile == '1g.5gb')", False),
        (f"{OWN}.?profile.orValue('') == ''", True),
        (f"{OWN}.cudaComputeCapability.isGreaterThan(semver('8.6.0'))", True),
        (f"{OWN}.cudaComputeCapability.major() == 8", False),
        ("has(device.attributes['example.com'].size)", False),
        ("device.driver == 'pci.example.com' && unheardOf(device)", False),
        (f"{OWN}.productName.indexOf('A10') >= 0", False),
        (f"{OWN}.uuid == 'x'", None),
        (f"has({OWN}.uuid)", None),
        (f"'uuid' in {OWN}", None),
        (f"{OWN}['uuid'] == 'x'", None),
        (f"{OWN}.?uuid.hasValue()", None),
        (f"device.driver == 'dra.net' && {OWN}.uuid == 'x'", False),
        (f"{OWN}.productName.matches('H100.PCIe')", False),
        (f"{OWN}.absent == 1", None),
        ("unheardOf(device)", None),
        ("quantity('lots') == quantity('1')", None),
        ("not CEL", None),
        ("1 + 1", None),
        ("[0,1,2,3,4,5,6,7,8,9].all(x, " * 9 + "true" + ")" * 9, None),
    ],
)
def test_a_selector_is_judged_or_left_to_the_scheduler(expression, verdict):
    [device] = slices.read(msgspec.convert(dra.resource_slice("n", dra.gpus(1)), slices.SliceWire)).devices
    assert cel.selects([expression], device.look) is verdict


def test_the_cel_library_is_loaded_only_for_a_claim():
    script = (
        "import sys; from tests.unit.test_devices import *; import fleetshare.runtime.controller;"
        "cache = Cache(dra.device_class(), *node('n', dra.gpus(8)), pod('a', 'plain', 1));"
        "print('cel_expr_python' in sys.modules);"
        "cache.put(dra.template('a', 't', ask()), pod('a', 'p', **from_template('t')));"
        "print('cel_expr_python' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


CUT, COUNTERS = dra.partitionable("card")
AMD = [
    dra.device(f"d{n}", "amdgpu-partition", ("AMD Instinct MI300X", "24Gi"), partitionProfile="cpx_nps4")
    for n in range(8)
]
TAINTED = [each | {"taints": [{"key": "k", "effect": "NoSchedule"}]} for each in dra.gpus(2, first=2)]


@pytest.mark.parametrize(
    ("made", "pool"),
    [
        (node("n", dra.gpus(8)), {GPU: 8}),
        (node("n", dra.gpus(8), plugin=8), {GPU: 8}),
        (node("n", dra.gpus(2) + TAINTED), {GPU: 2}),
        (node("n", dra.gpus(1) + static_mig(7)), {GPU: 1, SLICE: 7}),
        (node("n", dra.gpus(1) + static_mig(7, "gpu-0")), {GPU: 1}),
        (node("n", [dra.device(kind, kind, pciBusID="0:1") for kind in ("gpu", "vfio")]), {GPU: 1}),
        (node("n", CUT, sharedCounters=[COUNTERS]), {GPU: 1}),
        (node("n", CUT[1:], sharedCounters=[COUNTERS]), {GPU: 1}),
        (node("n", CUT[1:8], sharedCounters=[COUNTERS]), {SLICE: 7}),
        ((*node("n", CUT), dra.resource_slice("n", [], name="sets", sharedCounters=[COUNTERS])), {GPU: 1}),
        ((*node("n", dra.gpus(8)), dra.resource_slice("n", dra.gpus(3), name="new", generation=2)), {GPU: 3}),
        (node("n", AMD, driver="gpu.amd.com"), {"amd.com/cpx_nps4": 8}),
        (node("n", [dra.device("d", "amdgpu")], driver="gpu.amd.com"), {"amd.com/gpu": 1}),
        (node("n", [dra.device("channel-0", "channel")], driver="compute-domain.nvidia.com"), {}),
    ],
)
def test_the_pool_counts_no_gpu_twice(made, pool):
    assert resources.without_models(Cache(*made).pool) == pool


def test_the_policy_names_other_devices_and_any_class_reaches_them():
    classes = (dra.device_class(name, "device.driver == 'tpu.example.com'") for name in ("tpu", "same"))
    cache = Cache(*node("n", dra.gpus(4), driver="tpu.example.com"), *classes)
    cache.put(dra.template("a", "t", ask(2, of="same")), pod("a", "p", **from_template("t")))
    assert (cache.pool, cache.gpus()) == ({}, {})
    cache.put(POLICY.new("default", spec={"deviceClasses": [{"name": "tpu", "resource": "example.com/tpu"}]}))
    assert (cache.pool, cache.gpus()) == ({"example.com/tpu": 4}, {"example.com/tpu": 2})


@pytest.mark.parametrize(
    ("requests", "spec", "charge"),
    [
        ([ask(2), ask(1)], {}, {GPU: 3}),
        ([ask(0)], {}, {GPU: 8}),
        ([ask(0)], {"nodeSelector": {"size": "small"}}, {GPU: 4}),
        ([[ask(6), ask(1)]], {}, {GPU: 6}),
        ([[ask(9), ask(1)]], {}, {GPU: 1}),
        ([ask(0, adminAccess=True)], {}, {}),
        ([ask(9)], {}, {GPU: 9}),
        ([ask(2, of=dra.MIG)], {}, {SLICE: 2}),
        ([[ask(1), ask(1, of=dra.MIG)]], {}, {GPU: 1, SLICE: 1}),
        ([[ask(1), ask(1, of=dra.MIG)]], GATED, {GPU: 1}),
    ],
)
def test_a_pod_is_charged_the_most_that_it_could_get(requests, spec, charge):
    cache = Cache(dra.device_class(), dra.device_class(dra.MIG), *node("large", dra.gpus(8)))
    cache.put(*node("small", dra.gpus(4, A10), labels={"size": "small"}), *node("cut", static_mig(7)))
    cache.put(dra.template("a", "t", *requests), pod("a", "p", **from_template("t"), **spec))
    assert resources.without_models(cache.gpus()) == charge
    kept_to = cache.state.models.affinity(cache.pod(), Admission(None, ()))
    assert [each.values for each in kept_to] == [("large", "small")] * (spec == GATED)


def test_a_selector_that_cannot_be_judged_counts_against_every_model():
    cache = Cache(dra.device_class(), *node("h", dra.gpus(8)), *node("a", dra.gpus(8, A10)))
    for name, expression in (("p", dra.LARGE), ("q", "unheardOf(device)")):
        cache.put(dra.template("a", name, ask(2, expression)), pod("a", name, **from_template(name)))
    assert cache.gpus("p") == {GPU: 2, f"{GPU}@h100": 2}
    assert cache.gpus("q") == {GPU: 2, f"{GPU}@h100": 2, f"{GPU}@a10": 2}


def test_a_node_with_two_models_has_both_and_a_pod_holds_what_it_got():
    cache = Cache(dra.device_class(), *node("n", dra.gpus(3, A10) + dra.gpus(2, H100, 3)))
    assert cache.pool == {GPU: 5, f"{GPU}@a10": 3, f"{GPU}@h100": 2}
    cache.put(claim := dra.claim("a", "c", ask(2, dra.LARGE)), pod("a", "p", **named("c"), **GATED))
    assert cache.gpus() == {GPU: 2, f"{GPU}@h100": 2}
    cache.put(allocated(claim, "n", "gpu-0", "gpu-4"), pod("a", "p", **named("c"), nodeName="n"))
    assert cache.gpus() == {GPU: 2, f"{GPU}@a10": 1, f"{GPU}@h100": 1}


def test_a_bound_pod_keeps_its_charge_while_its_driver_restarts_and_after_its_claim():
    made, notes = (
        node("n", static_mig(7)),
        {"annotations": {DEVICES: json.dumps({"claims": {"c": {SLICE: "2"}}})}},
    )
    claim = allocated(dra.claim("a", "c", [ask(2, of=dra.MIG), ask(1, of=dra.MIG)]), "n", "mig-0")
    cache = Cache(
        dra.device_class(dra.MIG), *made, claim, pod("a", "p", metadata=notes, **named("c"), nodeName="n")
    )
    assert cache.put(claim, gone=True).gpus()[SLICE] == 1
    assert cache.put(made[1], gone=True).gpus() == {SLICE: 2, f"{SLICE}@h100": 2}


@pytest.mark.parametrize("named_classes", [[], [{"name": "nic", "resource": "example.com/nic"}]])
def test_a_class_that_picks_network_cards_by_address_leaves_gpus_alone(named_classes):
    own = dra.device_class(
        "nic", "device.driver == 'dra.net' && device.attributes['dra.net'].pciVendor == 'x'"
    )
    cards = dra.resource_slice("n", [dra.device("eth", pciVendor="x")], "dra.net")
    cache = Cache(
        own, cards, *node("n", dra.gpus(8)), POLICY.new("default", spec={"deviceClasses": named_classes})
    )
    cache.put(dra.template("a", "t", ask(of="nic")), pod("a", "p", **from_template("t")))
    assert cache.pool[GPU] == 8 and cache.gpus() == {each["resource"]: 1 for each in named_classes}


def test_an_entry_may_be_named_like_the_claim_of_another():
    uses = [{"name": "gpu", "resourceClaimTemplateName": "t"}, {"name": "c", "resourceClaimName": "gpu"}]
    cache = Cache(dra.device_class(), *node("n", dra.gpus(8)), dra.template("a", "t", ask(2)))
    assert cache.put(dra.claim("a", "gpu", ask()), pod("a", "p", resourceClaims=uses)).gpus()[GPU] == 3


@pytest.mark.parametrize(("count", "charge"), [(1, None), (8, 8)])
def test_a_pod_pays_for_a_shared_claim_that_has_outgrown_the_first_ones_allowance(count, charge):
    notes = {"annotations": {DEVICES: json.dumps({"claims": {"c": {GPU: "1"}}, "models": [f"{GPU}@h100"]})}}
    cache = Cache(dra.device_class(), *node("n", dra.gpus(8)), dra.claim("a", "c", ask(count)))
    cache.put(pod("a", "p", metadata=notes, **named("c")), pod("a", "q", **named("c"), **GATED))
    assert cache.gpus("q").get(GPU) == charge and f"{GPU}@h100" in cache.pod("q").allowance()


def test_a_pod_that_needs_two_models_at_once_is_told_so():
    cache = Cache(dra.device_class(), *node("n", dra.gpus(2, A10) + dra.gpus(2, H100, 2)))
    cache.put(dra.template("a", "t", ask(0)), pod("a", "p", **from_template("t"), **GATED))
    assert "two models at once" in cache.pod().claimed.remark


@pytest.mark.parametrize("seed", range(20))
def test_charges_depend_on_the_objects_and_not_on_the_order_of_their_events(seed):
    draw, shared = random.Random(seed), dra.claim("a", "c", ask(2))
    objects = [dra.device_class(), dra.device_class(dra.MIG), allocated(shared, "h", "gpu-0", "gpu-1")]
    objects += [
        *node("h", dra.gpus(8)),
        *node("a", dra.gpus(4, A10)),
        *node("m", CUT, sharedCounters=[COUNTERS]),
    ]
    objects += [nodes.node("plugin", {GPU: 8}), pod("a", "plain", 1), dra.claim("a", "free", ask(0))]
    objects += [
        pod("a", f"s{n}", **named("c"), **draw.choice([GATED, {}, {"nodeName": "h"}])) for n in range(3)
    ]
    objects += [pod("a", f"f{n}", **named("free"), **draw.choice([GATED, {}])) for n in range(3)]
    for name, request in (("all", ask(0)), ("large", ask(2, dra.LARGE)), ("mig", ask(1, of=dra.MIG))):
        spec = draw.choice([GATED, {}]) | draw.choice([{}, {"nodeSelector": {"kubernetes.io/hostname": "a"}}])
        objects += [dra.template("a", name, request), pod("a", name, **from_template(name), **spec)]
    straight, stirred = Cache(*objects), Cache(*draw.sample(objects, len(objects)))
    lost = draw.sample(objects, 8)
    stirred.put(*lost, gone=True).put(*draw.sample(lost, 8))
    assert stirred.state.store.pods == straight.state.store.pods and stirred.pool == straight.pool
    assert sum(straight.gpus(f"s{n}").get(GPU, 0) for n in range(3)) == 2
    stirred.put(*objects, gone=True)
    devices = stirred.state.models.devices
    assert not any((*vars(devices.users).values(), *(vars(devices.inventory) | {"others": ()}).values()))


def test_plan_and_simulate_read_slices_from_files(tmp_path):
    objects = [dra.device_class(), *node("n", dra.gpus(8)), tenant("a"), tenant("b")]
    (file := tmp_path / "c.json").write_text(json.dumps(objects))
    (trace := tmp_path / "t.csv").write_text(f"{HEADER}x,a,,86400,3600,8\n")

    def run(*arguments):
        return json.loads(CliRunner().invoke(app, [*arguments, "-f", str(file), "-o", "json"]).stdout)

    assert [each["share"][f"{GPU}@h100"] for each in run("plan")["tenants"]] == ["4", "4"]
    assert run("simulate", "--trace", str(trace))["cluster"]["heldGpuHours"] == 8
