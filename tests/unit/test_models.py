"""What nodes' labels and the policy make of models, with no cluster."""

import random
from fractions import Fraction

import pytest

from fleetshare.api.limits import GPU_QUOTA
from fleetshare.api.sharing import ALLOCATOR, GROUP, POLICY
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.consumers import Consumer, Traits
from fleetshare.cluster.cache.feeds import of_shares
from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.models import products
from fleetshare.engine import resources, selectors
from fleetshare.engine.measure import WHOLE
from fleetshare.engine.scheduler.model import Admission, Constraints
from tests.helpers import GPU

PRODUCT, REPLICAS, MIG = f"{GPU}.product", f"{GPU}.replicas", "nvidia.com/mig-3g.20gb"
ACCELERATOR, PARTITION, CLIENTS = (
    f"cloud.google.com/gke-{each}"
    for each in ("accelerator", "gpu-partition-size", "max-shared-clients-per-gpu")
)


def put(state, kind, name, record):
    next(feed for feed in of_shares(state) if feed.kind.kind == kind).put(("", name), None, record)


def state_of(*nodes, **policy):
    state = State()
    put(
        state,
        "SharePolicy",
        "default",
        custom.from_manifest(POLICY, {"metadata": {"name": "default"}, "spec": policy}),
    )
    for number, (labels, allocatable) in enumerate(nodes):
        put(state, "Node", str(number), Node(labels, resources.parse(allocatable), True))
    return state


def gpus(allocation):
    return {key.removeprefix(GPU): amount // 1000 for key, amount in allocation.pool.items() if GPU in key}


@pytest.mark.parametrize(
    ("resource", "labels", "name", "part"),
    [
        (GPU, {PRODUCT: "NVIDIA-H100-80GB-HBM3", REPLICAS: "1"}, "h100", 1),
        (GPU, {PRODUCT: "Tesla-V100-SXM2-16GB", REPLICAS: "0"}, "v100", 1),
        (GPU, {PRODUCT: "NVIDIA-GeForce-RTX-4090"}, "rtx-4090", 1),
        (GPU, {PRODUCT: "Tesla-T4-SHARED", REPLICAS: "4"}, "t4-shared", Fraction(1, 4)),
        (GPU, {PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb"}, "a100-mig-1g.5gb", Fraction(1, 7)),
        (
            GPU,
            {PRODUCT: "NVIDIA-A30-MIG-2g.12gb-SHARED", REPLICAS: "2"},
            "a30-mig-2g.12gb-shared",
            Fraction(1, 4),
        ),
        (f"{GPU}.shared", {PRODUCT: "Tesla-T4", REPLICAS: "8"}, "t4", Fraction(1, 8)),
        (MIG, {f"{MIG}.product": "A100-SXM4-40GB-MIG-3g.20gb"}, "a100", Fraction(3, 7)),
        (MIG, {}, "", Fraction(3, 7)),
        ("nvidia.com/mig-1g.6gb", {PRODUCT: "NVIDIA-A30"}, "", Fraction(1, 4)),
        (GPU, {PRODUCT: "NVIDIA-H100-NVL-MIG-1g.24gb"}, "h100-mig-1g.24gb", Fraction(1, 7)),
        *(
            (
                GPU,
                {PRODUCT: f"NVIDIA-RTX-PRO-{card}-Blackwell-MIG-{size}"},
                f"rtx-pro-{card}-blackwell-mig-{size}",
                part,
            )
            for card, size, part in (
                (6000, "1g.24gb", Fraction(1, 4)),
                (5000, "1g.24gb", Fraction(1, 2)),
                (4500, "1g.16gb", Fraction(1, 2)),
                (4500, "2g.32gb", 1),
            )
        ),
        (GPU, {ACCELERATOR: "nvidia-h100-mega-80gb"}, "h100", 1),
        (GPU, {ACCELERATOR: "nvidia-tesla-t4", CLIENTS: "3"}, "t4-shared", Fraction(1, 3)),
        (
            GPU,
            {ACCELERATOR: "nvidia-tesla-a100", PARTITION: "2g.10gb", CLIENTS: "2"},
            "a100-mig-2g.10gb-shared",
            Fraction(1, 7),
        ),
        (
            GPU,
            {ACCELERATOR: "nvidia-rtx-pro-6000", PARTITION: "1g.24gb.gfx"},
            "rtx-pro-6000-mig-1g.24gb.gfx",
            Fraction(1, 4),
        ),
        (GPU, {PRODUCT: "Tesla-T4", REPLICAS: "1", ACCELERATOR: "nvidia-tesla-t4", CLIENTS: "4"}, "t4", 0.25),
        ("amd.com/gpu", {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, "mi300x", 1),
        (
            "amd.com/cpx_nps4",
            {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"},
            "mi300x",
            Fraction(1, 8),
        ),
        ("gpu.intel.com/i915", {"gpu.intel.com/product": "Max_1550"}, "max-1550", 1),
    ],
)
def test_a_product_label_gives_a_name_and_a_part_of_a_gpu(resource, labels, name, part):
    assert products.name(resource, products.on_node(resource, labels)) == name
    assert products.part(resource, labels, {resource}) == part


def test_slices_and_replicas_are_worth_their_part_of_the_value_of_their_gpu():
    state = state_of(
        ({"pool": "a100", f"{MIG}.product": "A100-SXM4-40GB-MIG-3g.20gb"}, {MIG: 2}),
        ({PRODUCT: "Tesla-T4-SHARED", REPLICAS: "4"}, {GPU: 4}),
        ({}, {GPU: 1}),
        models=[{"name": "a100", "nodeSelector": {"pool": "a100"}, "value": 7}, {"name": "t4", "value": 2}],
    )
    worth = {key: amount / WHOLE for key, amount in state.snapshot().models.worth.items()}
    assert worth == {
        f"{MIG}@a100": 3,
        f"{GPU}@t4-shared": 0.5,
        f"{GPU}@other": 1,
        f"{GPU}@a100": 7,
        f"{GPU}@t4": 2,
    }


@pytest.mark.parametrize(
    ("model", "cure"),
    [
        ({"name": "h 100"}, "spec.models[1].name is 'h 100'; give up to 63"),
        ({"name": "H100"}, "call it h100"),
        ({"name": "big", "resource": "cpu"}, "spec.models[1].resource is 'cpu', which is no device"),
        ({"name": "big", "resource": "google.com/tpu"}, "has no nodeSelector"),
        ({"name": "t4", "value": 0}, "spec.models[1].value is out of range"),
        ({"name": "t4", "nodeSelector": {"a b": "c"}}, "which no node can have"),
        ({"name": "a10", "nodeSelector": {"x": "y"}}, "as is an earlier one's"),
        ({"name": "big", "nodeSelector": {"pool": "a10", "x": "y"}}, "put it first"),
    ],
)
def test_a_faulty_model_is_named_with_its_cure_and_the_others_hold(model, cure):
    good = {"name": "a10", "nodeSelector": {"pool": "a10"}}
    result = allocate(state_of(({"pool": "a10"}, {GPU: 8}), models=[good, model]).snapshot())
    assert [(each.reason, cure in each.message) for each in result.policy_problems] == [
        ("InvalidModel", True)
    ]
    assert gpus(result) == {"": 8, "@a10": 8}


@pytest.mark.parametrize(
    ("capacity", "short", "pool", "elastic"),
    [
        ({"": 20}, [], {"": 20, "@a10": 12, "@h100": 12}, {"", "@a10", "@h100"}),
        ({"": 20}, ["@h100"], {"": 20, "@a10": 12, "@h100": 8}, {"", "@a10"}),
        ({"": 20}, [""], {"": 16, "@a10": 8, "@h100": 8}, set()),
        ({"@h100": 20}, [], {"": 28, "@a10": 8, "@h100": 20}, {"@h100"}),
        ({"@h100": 20}, ["@h100"], {"": 16, "@a10": 8, "@h100": 8}, set()),
        ({"@h100": 20, "": 12}, [], {"": 12, "@a10": 8, "@h100": 20}, set()),
        ({"": 20, "@h100": 20, "@a10": 20}, [""], {"": 20, "@a10": 20, "@h100": 20}, {"@a10", "@h100"}),
        ({"": 30, "@h100": 8, "@a10": 8}, [], {"": 30, "@a10": 8, "@h100": 8, "@other": 14}, {"", "@other"}),
        ({"": 4}, [""], {"": 4, "@a10": 8, "@h100": 8}, set()),
        ({"@t4": 4}, [], {"": 20, "@a10": 8, "@h100": 8, "@t4": 4}, {"@t4"}),
    ],
)
def test_capacity_of_models_and_of_their_plain_key(capacity, short, pool, elastic):
    nodes = (({PRODUCT: product}, {GPU: 8}) for product in ("NVIDIA-H100-PCIe", "NVIDIA-A10"))
    state = state_of(*nodes, capacity={GPU + key: amount for key, amount in capacity.items()})
    state.set_unavailable(frozenset(GPU + key for key in short))
    result = allocate(state.snapshot())
    assert (gpus(result), {key.removeprefix(GPU) for key in result.elastic}) == (pool, elastic)


def test_nodes_of_a_models_product_that_its_selector_misses_are_pointed_out():
    state = state_of(
        ({PRODUCT: "NVIDIA-H100-NVL"}, {GPU: 8}), models=[{"name": "h100", "nodeSelector": {"a": "b"}}]
    )
    assert [each.reason for each in allocate(state.snapshot()).policy_problems] == ["AmbiguousModel"]


def test_a_model_stays_known_while_its_device_plugin_restarts():
    state = state_of(({PRODUCT: "NVIDIA-H100-NVL"}, {GPU: 0}), ({PRODUCT: "NVIDIA-A10"}, {GPU: 8}))
    assert gpus(allocate(state.snapshot())) == {"": 8, "@a10": 8, "@h100": 0}


def test_a_node_that_offers_only_slices_makes_no_model_of_whole_gpus():
    state = state_of(({PRODUCT: "A100-SXM4-40GB"}, {GPU: 0, MIG: 2}), ({PRODUCT: "NVIDIA-A10"}, {GPU: 8}))
    assert gpus(allocate(state.snapshot())) == {"": 8, "@a10": 8}


def options(state, requests, **labels):
    pod = Consumer(
        "",
        resources.parse(requests),
        {},
        {},
        traits=Traits(constraints=Constraints((selectors.of(labels.items(), ()),))),
    )
    return [each.models for each in state.models.charged(pod).flavors]


def test_a_pod_for_a_zone_with_no_node_could_land_on_any_model():
    state = state_of(
        *(({PRODUCT: product, "zone": "a"}, {GPU: 8}) for product in ("NVIDIA-H100-NVL", "NVIDIA-A10"))
    )
    assert options(state, {GPU: 1}, zone="b") == [(f"{GPU}@a10",), (f"{GPU}@h100",)]


ON_GKE = [
    ({ACCELERATOR: "nvidia-h100-80gb"}, {GPU: 8}),
    ({ACCELERATOR: "nvidia-l4"}, {GPU: 2}),
    ({ACCELERATOR: "nvidia-l4", CLIENTS: "4"}, {GPU: 4}),
]
BY_SELECTOR = {"name": "big", "nodeSelector": {ACCELERATOR: "nvidia-h100-80gb"}}


@pytest.mark.parametrize(
    ("models", "worths"),
    [
        ([], {"h100": 1, "l4": 1, "l4-shared": 0.25}),
        ([BY_SELECTOR], {"big": 1, "other": 1}),
        ([{"name": "part", "nodeSelector": {CLIENTS: "4"}, "value": 0.25}], {"part": 0.25, "other": 1}),
        ([{"name": "unused", "nodeSelector": {"no-such-label": "x"}}], {"unused": 1, "other": 1}),
        ([BY_SELECTOR, {"name": "l4", "value": 2}], {"big": 1, "l4": 2, "l4-shared": 0.5}),
    ],
)
def test_gkes_labels_give_models_and_leave_a_policy_with_selectors_its_keys_and_values(models, worths):
    snapshot = state_of(*ON_GKE, models=models).snapshot()
    assert {resources.model_name(key): n / WHOLE for key, n in snapshot.models.worth.items()} == worths
    assert not allocate(snapshot).policy_problems


@pytest.mark.parametrize(
    ("definition", "spec"),
    [
        (ALLOCATOR, {"limit": {f"{GPU}@other": 2}}),
        (ALLOCATOR, {"request": {"unit": {f"{GPU}@other": 2}, "count": 1}}),
        (ALLOCATOR, {"enforcement": "Queue", "fleet": {"limit": {f"{GPU}@other": 2}}}),
        (GROUP, {"guarantee": {f"{GPU}@other": 2}}),
        (GPU_QUOTA, {"hard": {f"requests.{GPU}@other": "2"}}),
    ],
)
def test_nodes_with_only_gkes_labels_are_other_while_an_object_names_that(definition, spec):
    state = state_of(*ON_GKE, ({PRODUCT: "NVIDIA-A10"}, {GPU: 1}))
    put(state, "Pod", "p", Consumer("p", {GPU: 1000}, {}, {}, {}, "2"))
    manifest = {"metadata": {"name": "x", "namespace": "", "uid": "x"}, "spec": spec}
    stored = custom.from_manifest(definition, manifest)
    feed = next(each for each in of_shares(state) if each.kind.kind == definition.kind)

    feed.put(("", "x"), None, stored)
    assert state.snapshot().models.worth == {f"{GPU}@a10": WHOLE, f"{GPU}@other": WHOLE}
    assert state.store.pods[""]["p"].requests.keys() == {GPU, f"{GPU}@other"}
    feed.put(("", "x"), stored, None)
    assert state.store.pods[""]["p"].requests.keys() == {GPU, f"{GPU}@l4-shared"}


def test_on_gke_each_narrowing_admits_just_the_nodes_of_its_model():
    state = state_of(
        *ON_GKE,
        ({ACCELERATOR: "nvidia-h100-mega-80gb"}, {GPU: 8}),
        ({ACCELERATOR: "nvidia-h100-80gb", PRODUCT: "NVIDIA-H100-80GB-HBM3"}, {GPU: 8}),
        ({ACCELERATOR: "nvidia-h100-80gb", PRODUCT: "NVIDIA-H100-80GB-HBM3-SHARED"}, {GPU: 16}),
        ({ACCELERATOR: "nvidia-h100-80gb", PARTITION: "1g.10gb"}, {GPU: 7}),
        ({}, {GPU: 1}),
    )
    admitted = {
        resources.model_name(each.models[0]): "".join(
            name for name, node in state.store.nodes.items() if selectors.matches(each.affinity, node.labels)
        )
        for each in state.models.charged(Consumer("", {GPU: 1000}, {}, {})).flavors
    }
    assert {name: "".join(sorted(nodes)) for name, nodes in admitted.items()} == {
        "h100": "034",
        "l4": "1",
        "l4-shared": "2",
        "h100-shared": "5",
        "h100-mig-1g.10gb": "6",
        "other": "7",
    }


def test_a_pod_that_selects_a_gke_accelerator_with_no_node_yet_is_charged_for_that_alone():
    state = state_of(*ON_GKE, models=[{"name": "b200"}, {"name": "t4"}])
    constraints = Constraints((selectors.of([(ACCELERATOR, "nvidia-tesla-t4")], ()),))
    charged = state.models.charged(Consumer("", {GPU: 1000}, {}, {}, traits=Traits(constraints=constraints)))
    assert charged.requests.keys() == {GPU, f"{GPU}@t4"}


def test_a_pod_with_two_devices_is_given_only_models_that_a_node_has_together():
    nic, both = "example.com/nic", {"h100": "slow", "a10": "fast"}
    nodes = (({PRODUCT: gpu, "nic": speed}, {GPU: 8, nic: 8}) for gpu, speed in both.items())
    state = state_of(
        *nodes,
        models=[{"name": each, "resource": nic, "nodeSelector": {"nic": each}} for each in both.values()],
    )
    assert set(options(state, {GPU: 1, nic: 1})) == {
        (f"{GPU}@{gpu}", f"{nic}@{speed}") for gpu, speed in both.items()
    }


LABELS = {
    "pool": "xy",
    "big": "y",
    "zone": "ab",
    PRODUCT: ["NVIDIA-H100-PCIe", "NVIDIA-H100-NVL", "NVIDIA-A10"],
}


LABELS_ON_GKE = {
    "pool": "xy",
    PRODUCT: ["NVIDIA-H100-PCIe", "NVIDIA-A10"],
    ACCELERATOR: ["nvidia-h100-80gb", "nvidia-h100-mega-80gb", "nvidia-l4"],
    CLIENTS: "24",
}


def churned(seed):
    """A state after random changes of nodes, pods and the policy, and what those came to."""
    rng, state, last = random.Random(seed), State(), {}

    def some_labels(chance):
        labels, chance = (LABELS_ON_GKE, chance * 0.8) if seed % 2 else (LABELS, chance)
        return {key: rng.choice(values) for key, values in labels.items() if rng.random() < chance}

    for _ in range(40):
        roll, name, is_gone = rng.random(), rng.choice("pqrst"), rng.random() < 0.2
        if roll < 0.45:
            key, record = ("Node", name), Node(some_labels(0.7), {GPU: rng.choice([0, 8000, 8000])}, True)
        elif roll < 0.9:
            traits = Traits(constraints=Constraints((selectors.of(some_labels(0.2).items(), ()),)))
            node = rng.choice(["", "", *"pqrst"])
            key, record = (
                ("Pod", name),
                Consumer(name, {GPU: 1000}, {GPU: 1000}, {}, node=node, traits=traits),
            )
        else:
            models = [
                {"name": each, "nodeSelector": some_labels(0.3)}
                for each in ("h100", "m")[: rng.randint(0, 2)]
            ]
            manifest = {"metadata": {"name": "default"}, "spec": {"models": models}}
            key, record = ("SharePolicy", "default"), custom.from_manifest(POLICY, manifest)
        last[key] = None if is_gone else record
        put(state, *key, last[key])
    return state, {key: record for key, record in last.items() if record}


def test_pods_are_charged_the_same_whatever_the_order_of_events():
    for seed in range(400):
        (state, objects), fresh = churned(seed), State()
        for key in sorted(objects, key=lambda key: key[0] == "Pod"):
            put(fresh, *key, objects[key])
        assert state.store.pods == fresh.store.pods, seed
        assert (state.store.supply(), state.snapshot().models) == (
            fresh.store.supply(),
            fresh.snapshot().models,
        )


@pytest.mark.parametrize("by_exclusion", [False, True])
def test_a_narrowed_pod_can_land_on_its_model_alone_and_is_charged_for_that_alone(by_exclusion):
    checked = 0
    for seed in range(400):
        state, _ = churned(seed)
        for pod in state.store.pods.get("", {}).values():
            for option in pod.flavors:
                affinity = (
                    state.models.affinity(pod, Admission(None, (), option.affinity))
                    if by_exclusion
                    else option.affinity
                )
                checked += not by_exclusion or affinity != option.affinity
                constraints = pod.traits.constraints.restricted(affinity)
                for node in state.store.nodes.values():
                    if node.allocatable[GPU] and any(
                        selectors.matches(term, node.labels) for term in constraints.terms
                    ):
                        assert option.models[0] in node.allocatable, seed
                narrowed = state.models.charged(
                    Consumer("", {GPU: 1000}, {}, {}, traits=Traits(constraints=constraints))
                )
                # Nodes of a product that is not named cannot be told from those of one that is yet to come.
                is_open = option.models[0].endswith("@other") and not any(
                    each.key == PRODUCT and each.operator != "NotIn" for each in option.affinity
                )
                assert is_open or narrowed.requests.keys() <= {GPU, *option.models}, seed
    assert checked > (10 if by_exclusion else 300)
