"""A group's `members`, with no cluster."""

import json

import msgspec
import pytest
import yaml

from fleetshare.api import catalog, sharing, validation
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.feeds import of_shares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.members import allocators
from fleetshare.kube.kinds import NAMESPACE
from fleetshare.sandbox import nodes
from tests.cluster.world import ALLOCATOR, GROUP
from tests.helpers import GPU
from tests.unit.test_plan import plan  # noqa: F401

LLM = {"team": "llm"}


def group(name, labels=LLM, **template):
    members = {"namespaceSelector": {"matchLabels": labels}, "template": template}
    return GROUP.new(name, spec={"members": members})


def namespace(name, labels=LLM, **meta):
    return NAMESPACE.new(name, metadata={"labels": labels, **meta})


@pytest.fixture
def planned(plan):  # noqa: F811
    def run(*manifests):
        done = plan(yaml.safe_dump_all([nodes.node("n", {"cpu": 8, GPU: 8}), *manifests]), "-o", "json")
        found = json.loads(done.stdout)
        return {each["namespace"]: each for each in found["tenants"]}, found["groups"]

    return run


def test_plan_gives_an_allocator_to_each_selected_namespace_that_may_have_one(planned):
    tenants, _ = planned(
        group("all", {}, weight=3),
        *(namespace(name, {}) for name in ("new", "own", "kube-system", "fleetshare-system")),
        namespace("going", deletionTimestamp="2026-01-01T00:00:00Z"),
        ALLOCATOR.new("mine", "own"),
    )
    assert {ns: (row["name"], row["group"], row["weight"]) for ns, row in tenants.items()} == {
        "new": ("member", "all", 3),
        "own": ("mine", "", 1),
    }


def test_of_two_groups_the_one_that_has_it_keeps_it_and_otherwise_the_older_gets_it(planned):
    old, new = group("z"), group("a", weight=2)
    old["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    kept = allocators.manifest("kept", sharing.AllocatorSpec(group="a"))
    tenants, groups = planned(old, new, namespace("kept"), namespace("fresh"), kept)
    assert {ns: (row["group"], row["weight"]) for ns, row in tenants.items()} == {
        "kept": ("a", 2),
        "fresh": ("z", 1),
    }
    assert {row["reason"] for row in (*tenants.values(), *groups)} == {"SelectedTwice"}


def test_a_plan_without_namespaces_says_so(planned):
    tenants, (row,) = planned(group("llm"))
    assert (tenants, row["reason"]) == ({}, "NoNamespaces")


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"template": {}}, "spec.members.namespaceSelector: missing"),
        ({"namespaceSelector": {}, "template": {"group": "x"}}, "spec.members: leave group and fleet out"),
        ({"namespaceSelector": {}, "template": {"fleet": {}}}, "spec.members: leave group and fleet out"),
        (
            {"namespaceSelector": {}, "template": {"wieght": 1}},
            "template.wieght: unknown field; did you mean",
        ),
        ({"namespaceSelector": {}, "template": []}, "spec.members.template: this list must be a map"),
    ],
)
def test_bad_members_are_refused(members, words):
    with pytest.raises(validation.InvalidError, match=words):
        validation.parse(sharing.GroupSpec, {"members": members})


def test_the_api_server_fills_nothing_into_members():
    schema = catalog.crd(sharing.GROUP)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert '"default"' not in json.dumps(schema["properties"]["spec"]["properties"]["members"])


def test_an_allocator_has_all_of_its_template_and_no_default():
    given = {"group": "g", "weight": 0, "request": {"resources": {}}, "limit": {GPU: 0.5}, "minRuntime": "0"}
    given["users"] = {"overrides": [{"name": "alice", "weight": 2}]}
    made = allocators.manifest("a", validation.parse(sharing.AllocatorSpec, given | {"suspendJobs": False}))
    assert made["spec"] == given
    assert allocators.is_ours(custom.from_manifest(sharing.ALLOCATOR, made))


def test_nothing_is_deleted_while_the_namespace_is_unknown_or_the_group_is_invalid():
    state = State()

    def put(manifest, old=None):
        feed = next(each for each in of_shares(state) if each.kind.kind == manifest["kind"])
        meta = manifest["metadata"]
        record = feed.read(msgspec.convert(manifest, feed.wire))
        feed.put((meta.get("namespace", ""), meta["name"]), old, record)

    put(allocators.manifest("a", sharing.AllocatorSpec(group="llm")))
    assert state.members.changes("a") == []
    put(group("llm", weight=-1))
    put(namespace("a", {}))
    assert state.members.changes("a") == []
    put(group("llm"))
    assert state.members.changes("a") == [(state.allocators["a"][0], None)]
