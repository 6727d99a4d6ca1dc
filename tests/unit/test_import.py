"""`fleetshare import kueue -f`."""

import json
import os
import random
import re
import shlex
from pathlib import Path

import pytest
import yaml

from bench import kueue as real
from fleetshare.engine import resources
from fleetshare.files.manifests import Remarks
from fleetshare.importing import kueue, running, sources
from fleetshare.report import plan
from fleetshare.sandbox import nodes
from tests.helpers import EXAMPLES, GPU, ROOT, fleetshare

H100, T4 = f"{GPU}@h100", f"{GPU}@t4"
EACH = {"enforcement": "Queue", "suspendJobs": True, "jobOrder": "FIFO"}


def made(kind, name, namespace=None, version="v1beta2", **spec):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind, "metadata": metadata, "spec": spec}


def quota(nominal, borrow=None, lend=None, flavor="any", resource=GPU):
    entry = {"name": resource, "nominalQuota": nominal, "borrowingLimit": borrow, "lendingLimit": lend}
    return {"coveredResources": [resource], "flavors": [{"name": flavor, "resources": [entry]}]}


def queue(name, *quotas, users=None, cohort=None, weight=None, **spec):
    """With a LocalQueue in the namespace of its name, or in each of `users`."""
    spec = {"namespaceSelector": {}, "cohortName": cohort, "fairSharing": {"weight": weight}} | spec
    local = [
        made("LocalQueue", name, each, clusterQueue=name) for each in ([name] if users is None else users)
    ]
    return [made("ClusterQueue", name, resourceGroups=list(quotas), **spec), *local]


def flavor(name, **labels):
    return made("ResourceFlavor", name, nodeLabels=labels)


def topology(name, *levels):
    return made("Topology", name, levels=[{"nodeLabel": each} for each in levels])


class Imported:
    """A spec is found by an allocator's namespace, or by `group NAME`."""

    def __init__(self, paths):
        result = running.translate(kueue.read(sources.in_files(paths, remarks := Remarks()), remarks))
        self.manifests, self.left, self.errors = result.manifests, "\n".join(result.left), remarks.errors
        self.policy, *rest = (each["spec"] for each in result.manifests)
        metas = (each["metadata"] for each in result.manifests[1:])
        self.specs = dict(zip((m.get("namespace", f"group {m['name']}") for m in metas), rest, strict=True))

    def of(self, field):
        return {name: spec[field] for name, spec in self.specs.items() if field in spec}

    def gpus(self, field):
        return {name: int(amounts[GPU]) for name, amounts in self.of(field).items() if GPU in amounts}

    def planned(self, folder, *more):
        (file := folder / "ours.json").write_text(json.dumps([*self.manifests, *more]))
        return plan.run([str(file)])


@pytest.fixture
def translate(tmp_path):
    def of(*objects):
        (file := tmp_path / "kueue.json").write_text(json.dumps([flavor("any"), *objects]))
        return Imported([str(file)])

    return of


def test_quotas_weights_flavors_and_topologies_become_ours():
    found = Imported([str(EXAMPLES / "kueue/teams.yaml")])
    assert found.policy == {
        "reclaim": "Evict",
        "models": [{"name": "h100", "resource": GPU, "nodeSelector": {"pool": "h100"}}],
        "topology": ["example.com/rack", "kubernetes.io/hostname"],
    }
    member = {"group": "research", "guarantee": {H100: "4"}, **EACH}
    assert found.specs == {
        "group research": {"weight": 1, "limit": {GPU: "8", H100: "8"}},
        "speech": member | {"weight": 2, "keep": {H100: "1"}},
        "vision": member | {"weight": 3, "limit": {GPU: "6", H100: "6"}},
    }


async def test_the_page_shows_what_is_printed_and_plan_takes_it(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs/importing.md").read_text()
    command, shown = re.search(r"\$ fleetshare (.*?) > \S+\n(.*?)```", page, re.DOTALL).groups()
    done = await fleetshare(*shlex.split(command))
    assert done.stderr == shown
    node = yaml.safe_dump(nodes.node("n", {"cpu": 8, "memory": "8Gi", GPU: 16}, {"pool": "h100"}))
    planned = await fleetshare("plan", "-f", "-", "-o", "json", stdin=f"{done.stdout}---\n{node}".encode())
    tenants = json.loads(planned.stdout)["tenants"]
    assert [(each["share"][H100], each["ready"]) for each in tenants] == [("4", True)] * 2


def test_the_older_versions_mean_the_same(translate):
    def in_version(version, cohort, parent, can_borrow):
        spec = {cohort: "c", "namespaceSelector": {}, "flavorFungibility": {"whenCanBorrow": can_borrow}}
        return translate(
            made("Cohort", "c", version="v1alpha1" if parent == "parent" else version, **{parent: "top"}),
            made("ClusterQueue", "q", version=version, resourceGroups=[quota(2, 1)], **spec),
            made("LocalQueue", "q", "a", version=version, clusterQueue="q"),
        )

    new = in_version("v1beta2", "cohortName", "parentName", "MayStopSearch")
    assert (new.of("group"), new.of("parent"), new.left) == ({"a": "c"}, {"group c": "top"}, "")
    for parent in ("parentName", "parent"):
        old = in_version("v1beta1", "cohort", parent, "Borrow")
        assert (old.manifests, old.left, old.errors) == (new.manifests, "", [])


def test_nothing_is_borrowed_from_outside_a_cohort(translate):
    found = translate(
        queue("alone", quota(3, borrow=5)),
        queue("a", quota(4), cohort="inner"),
        queue("b", quota(2, borrow=0), cohort="top"),
        made("Cohort", "inner", parentName="top", resourceGroups=[quota(1, borrow=2, lend=1)]),
        made("Cohort", "top", resourceGroups=[quota(10)]),
    )
    assert found.gpus("limit") == {"alone": 3, "b": 2, "group inner": 7, "group top": 17}
    assert found.gpus("guarantee") == {"alone": 3, "a": 4, "b": 2, "group inner": 5, "group top": 9}
    assert (
        "Cohort top: spec.resourceGroups[0].flavors[0].resources[0]: a group is guaranteed no" in found.left
    )
    assert re.findall(r"^(\w+ \w+): .*\.(\w+): \d has no counterpart$", found.left, re.MULTILINE) == [
        ("ClusterQueue alone", "borrowingLimit"),
        ("Cohort inner", "lendingLimit"),
    ]


def test_a_queue_of_several_namespaces_or_none_is_a_group(translate):
    found = translate(
        queue("ml", quota(8, lend=2), users=["a", "b"], cohort="ml"),
        queue("spare", quota(2), users=[], cohort="ml"),
        made("LocalQueue", "more", "b", clusterQueue="ml", fairSharing={"weight": "2.5"}),
    )
    group = found.specs["a"]["group"]
    assert group.startswith("ml-") and found.of("parent") == {f"group {group}": "ml", "group spare": "ml"}
    assert [found.specs[each] for each in "ab"] == [{"group": group, "weight": n, **EACH} for n in (2, 5)]
    assert found.gpus("guarantee") == {f"group {group}": 8, "group spare": 2}
    for text in ("lendingLimit: 2 has no", "QuotaGroup spare has no members", "LocalQueue b/ml: spec.fair"):
        assert text in found.left


@pytest.mark.parametrize(("users", "holder"), [(["a"], "a"), (["a", "b"], "group gpus")])
def test_queues_of_the_same_namespaces_are_added_up(translate, users, holder):
    found = translate(
        queue("cpus", quota(64, resource="cpu"), users=users), queue("gpus", quota(8), users=users)
    )
    assert found.of("guarantee") == found.of("limit") == {holder: {"cpu": "64", GPU: "8"}}
    assert (
        "ClusterQueue cpus: spec: it is no namespace's first queue, so its quota goes to gpus" in found.left
    )


def test_a_common_queue_adds_to_each_teams_limit(translate):
    def with_cohort(name):
        teams = (queue(team, quota(4, borrow=0), cohort=name) for team in "ab")
        return translate(*teams, queue("common", quota(2, borrow=0), users="ab", cohort=name))

    found = with_cohort("c")
    assert found.gpus("limit") == {"group c": 10, "a": 6, "b": 6}
    assert found.gpus("guarantee") == {"group c": 10, "a": 4, "b": 4}
    found = with_cohort(None)
    assert (found.gpus("limit"), found.gpus("guarantee")) == ({"a": 6, "b": 6}, {"a": 4, "b": 4})
    assert "ClusterQueue common: spec: its namespaces share no group" in found.left


def test_a_queue_uses_only_the_devices_and_models_that_it_lists(translate):
    found = translate(
        flavor("h100", chip="h100"),
        flavor("t4", chip="t4"),
        queue("fast", quota(4, flavor="h100"), cohort="c"),
        queue("both", quota(1, 1, flavor="h100"), quota(2, 0, flavor="t4"), cohort="c"),
        queue("cpus", quota("500m", resource="cpu"), cohort="c"),
        queue("mixed", quota(2, flavor="t4"), quota(3)),
    )
    assert found.of("limit") == {
        "group c": {"cpu": "500m", GPU: "7", H100: "5", T4: "2"},
        "fast": {T4: "0"},
        "both": {GPU: "4", H100: "2", T4: "2"},
        "cpus": {GPU: "0"},
        "mixed": {GPU: "5", H100: "3", T4: "5"},
    }
    assert found.specs["mixed"]["guarantee"] == {GPU: "5", T4: "2"}


def test_any_flavors_make_valid_models(translate, tmp_path):
    labels = {
        "a": {"gpu": "on"},
        "b": {"gpu": "on"},
        "other": {"gpu": "on", "zone": "1"},
        "x" * 99: {"z": ""},
    }
    quotas = (quota(1, flavor=name) for name in labels)
    found = translate(*(flavor(name, **each) for name, each in labels.items()), queue("q", *quotas))
    assert [each["nodeSelector"] for each in found.policy["models"]] == [
        labels["other"],
        labels["a"],
        {"z": ""},
    ]
    assert found.specs["q"]["guarantee"][f"{GPU}@a"] == "2"
    assert "the two are one model" in found.left and "a node has one model" in found.left
    assert not [each for each in found.planned(tmp_path).warnings if "spec.models" in each]


@pytest.mark.parametrize(
    ("given", "whole", "is_exact"),
    [
        ([2, 4], [2, 4], True),
        (["500m", None, 0], [1, 2, 0], True),
        ([0.0001, "0.00025"], [2, 5], True),
        (["2n", 1, "3"], [1, 333333, 1000000], False),
        (["1e7", "5M"], [1000000, 500000], True),
    ],
)
def test_weights_keep_their_proportions(translate, given, whole, is_exact):
    found = translate(*(queue(f"q{i}", cohort="c", weight=each) for i, each in enumerate(given)))
    assert list(found.of("weight").values()) == [1, *whole]
    assert ("rounded" not in found.left) == is_exact


def test_preemption_sets_reclaim_and_the_order_of_jobs(translate):
    assert translate(queue("a", cohort="c")).policy == {"reclaim": "Never"}
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    found = translate(queue("a", cohort="c", preemption=preemption), queue("b"))
    assert (found.policy, found.left) == ({"reclaim": "Evict"}, "")
    assert found.of("jobOrder") == {"a": "Priority", "b": "FIFO"}


def test_one_topology_serves_those_that_are_part_of_it(translate):
    found = translate(
        topology("full", "block", "rack"),
        topology("part", "rack"),
        topology("unused", "x", "y", "z"),
        made("ResourceFlavor", "f", topologyName="full"),
    )
    assert found.policy["topology"] == ["block", "rack"]
    assert found.left == "Topology unused: spec.levels: a cluster has one topology, and that is full"


def test_a_namespace_that_its_queue_does_not_select_is_no_tenant(translate):
    known = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n, "labels": {"team": n}}}
        for n in "ab"
    ]
    users = ["a", "b", "unknown", "kube-system"]
    found = translate(known, queue("q", users=users, namespaceSelector={"matchLabels": {"team": "a"}}))
    assert list(found.specs) == ["group q", "a", "unknown"]
    for text in ("add the Namespaces", "of q leaves b out", "kube-system is never a tenant"):
        assert text in found.left


def test_all_that_is_set_and_not_carried_over_is_listed(translate):
    odd = quota("1500m", flavor="lost")
    odd["flavors"][0]["resources"][0]["borowingLimit"] = 1
    found = translate(
        queue(
            "q", odd, quota(5, resource="pods"), stopPolicy="Hold", nextYear={"a": [1]}, admissionChecks=[]
        ),
        made("LocalQueue", "astray", "q", clusterQueue="gone", stopPolicy="None"),
        made("WorkloadPriorityClass", "high"),
        made("Workload", "passed-over", "q"),
        made("Cohort", "loop", parentName="loop"),
    )
    entry = "ClusterQueue q: spec.resourceGroups[{}].flavors[0].resources[0]".format
    assert sorted(found.left.split("\n")) == [
        'ClusterQueue q: spec.nextYear: {"a": [1]} has no counterpart',
        "ClusterQueue q: spec.resourceGroups: there is no ResourceFlavor lost, so its nodes are not known; "
        "add it to the input",
        f"{entry(0)}.borowingLimit: 1 has no counterpart; did you mean borrowingLimit?",
        f"{entry(0)}.nominalQuota: devices come whole, so it is rounded down",
        f"{entry(1)}: pods is no resource that can be shared; an AllocatorQuota can limit pods",
        'ClusterQueue q: spec.stopPolicy: "Hold" has no counterpart',
        "Cohort loop: spec.parentName: the parents form a cycle",
        "LocalQueue q/astray: spec.clusterQueue: there is no ClusterQueue gone; add it to the input",
        "WorkloadPriorityClass high: the kind has no counterpart",
    ]


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (queue("x", quota("lots")), "resources[0].nominalQuota: 'lots' is not a quantity"),
        (queue("x", quota(None)), "nominalQuota: missing; add it"),
        (queue("x", quota(1, lend=2)), "lendingLimit: is more than nominalQuota; lower it"),
        (queue("x", quota(1), quota(2)), "has nvidia.com/gpu twice; remove one"),
        (queue("x", weight=-1), "spec.fairSharing.weight: '-1' is not a quantity"),
        (queue("x", cohort="Big Team"), "spec.cohortName: 'Big Team' is not valid"),
        (queue("x", preemption={"reclaimWithinCohort": "any"}), "did you mean Any?"),
        (queue("x", namespaceSelector={"team": "a"}), "spec.namespaceSelector.team: unknown field"),
        (made("ClusterQueue", "x", resourceGroups={"a": 1}), 'spec.resourceGroups: {"a": 1} must be a list'),
        (made("ClusterQueue", "x", version="v1"), "apiVersion: write kueue.x-k8s.io/v1beta2"),
        (made("Clusterqueue", "x"), "did you mean ClusterQueue?"),
        (made("LocalQueue", "x"), "spec.clusterQueue: missing"),
        (flavor("x", spot=True), "spec.nodeLabels.spot: true must be text; put it in quotes"),
        (topology("x", "rack", "rack"), "spec.levels: give 1 to 16 levels"),
    ],
)
def test_a_bad_object_is_named_and_stops_no_other(translate, bad, error):
    found = translate(bad, queue("good", quota(1)))
    (only,) = found.errors
    assert " x: " in only and error in only
    assert found.gpus("guarantee") == {"good": 1}


async def test_the_exit_status_and_the_two_streams():
    async def given(*objects, status=2):
        return await fleetshare(
            "import", "kueue", "-f", "-", stdin=json.dumps(objects).encode(), status=status
        )

    done = await given(queue("good", **{"x\x1b[2J": "\n"}), made("Cohort", "Bad"))
    assert [each["kind"] for each in yaml.safe_load_all(done.stdout)] == ["SharePolicy", "QuotaAllocator"]
    assert "error: standard input: Cohort Bad: metadata.name" in done.stderr and "\x1b" not in done.stderr
    for objects, error in (
        ([nodes.node("n", {})], "found no ClusterQueue"),
        ([made("Cohort", f"c{i}") for i in range(kueue.MOST_OBJECTS + 1)], "more than 20,000"),
        (queue("q", *(quota(1, flavor=f"f{i}") for i in range(257))), "more than 256 pairs"),
    ):
        done = await given(*objects)
        assert done.stdout == "" and error in done.stderr
    for flags in ((), ("-f", "x", "--live"), ("-f", "x", "--context", "c")):
        assert "--live" in (await fleetshare("import", "kueue", *flags, status=2)).stderr


async def test_names_that_look_like_numbers_stay_text():
    names = "1e3", "y", "no", "0o17", "007", "null", "1.5"
    objects = [made("Cohort", name) for name in names]
    done = await fleetshare("import", "kueue", "-f", "-", stdin=json.dumps(objects).encode())
    assert all(f"name: '{name}'" in done.stdout for name in names)


@pytest.mark.parametrize("seed", range(40))
def test_any_set_up_is_in_force_and_no_namespace_may_use_less(translate, tmp_path, seed):
    rng, flavors, cohorts = random.Random(seed), ["any", "h100", "t4"], [None, "c0", "c1", "c2"]

    def quotas():
        chosen = [(name, rng.randrange(5)) for name in rng.sample(flavors, rng.randrange(3))]
        return [quota(n, rng.choice([None, 0, 2]), rng.choice([None, n // 2]), name) for name, n in chosen]

    objects = [flavor("h100", chip="h100"), flavor("t4", chip="t4")]
    for index, name in enumerate(cohorts[1:], 1):
        objects.append(made("Cohort", name, parentName=rng.choice(cohorts[:index]), resourceGroups=quotas()))
    due = {}
    for index in range(6):
        own, users = quotas(), rng.sample("abcde", rng.choice([0, 1, 1, 2, 3]))
        objects += queue(f"q{index}", *own, users=users, cohort=rng.choice(cohorts))
        for user in users:
            due[user] = due.get(user, 0) + sum(g["flavors"][0]["resources"][0]["nominalQuota"] for g in own)
    found, room = translate(*objects), {"cpu": 8, "memory": "8Gi", GPU: 200}
    report = found.planned(tmp_path, *(nodes.node(chip, room, {"chip": chip}) for chip in flavors[1:]))
    assert [each.message for each in (*report.tenants, *report.groups) if not each.ready] == []
    assert {each.namespace for each in report.tenants} == due.keys()
    for name, nominal in due.items():
        while name in found.specs:
            assert found.gpus("limit").get(name, nominal) >= nominal
            name = f"group {found.specs[name].get('group') or found.specs[name].get('parent')}"
    rng.shuffle(objects)
    assert translate(*objects).manifests == found.manifests


def kueues_examples():
    source = os.environ.get("KUEUE_SOURCE") or (real.program() and real.program().parent.parent)
    files = sorted(Path(source, "site/static/examples").rglob("*.yaml")) if source else []
    return [
        each
        for each in files
        if re.search(rf"^kind: \"?({'|'.join(sources.CARRIED)})", each.read_text(), re.M)
    ]


@pytest.mark.parametrize("file", kueues_examples(), ids=lambda file: file.name)
def test_kueues_own_examples(file, tmp_path):
    """Each quota is guaranteed, or else listed."""
    found, expected = Imported([str(file)]), {}
    assert found.errors == []
    assert "InvalidSpec" not in [each.reason for each in found.planned(tmp_path).tenants]
    for each in yaml.safe_load_all(file.read_text()):
        groups = each["spec"].get("resourceGroups", ()) if each and each["kind"] == "ClusterQueue" else ()
        for entry in (entry for group in groups for one in group["flavors"] for entry in one["resources"]):
            if f": {entry['name']} is no resource" not in found.left:
                resources.add(expected, resources.parse({entry["name"]: entry["nominalQuota"]}))
    guarantees = (resources.with_totals(resources.parse(each)) for each in found.of("guarantee").values())
    assert resources.without_models(resources.total(*guarantees)) == expected
