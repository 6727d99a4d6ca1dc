"""`fleetshare plan -f`, on files as people have them."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from fleetshare.api import validation
from fleetshare.cli.main import app
from fleetshare.files import documents
from tests.helpers import EXAMPLES, GPU, fleetshare

NODE = """\
apiVersion: v1
kind: Node
metadata: {name: n, creationTimestamp: 2024-01-01T00:00:00Z}
status:
  allocatable: {cpu: 16, memory: "50451910656"}
"""
TEXT = NODE + "---\n" + (EXAMPLES / "kube-quotalloc.yaml").read_text()
OBJECTS = json.loads(json.dumps(list(yaml.safe_load_all(TEXT)), default=str))
PUBLISHED = {"q01": {"cpu": "6", "memory": "18919466496"}, "q02": {"cpu": "10", "memory": "31532444160"}}
ALLOCATOR = (
    "apiVersion: arbitrator.incubator.k8s.io/v1\nkind: QuotaAllocator\nmetadata: {name: q, namespace: team}\n"
)
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"
UNRELATED = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {match: =, odd: [1:30]}\n"


@pytest.fixture
def plan(tmp_path):
    def run(content, *arguments):
        file = tmp_path / "input.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(app, ["plan", "-f", str(file), *arguments], catch_exceptions=False)

    return run


def shares(stdout):
    return {row["name"]: row["share"] for row in json.loads(stdout)["tenants"]}


FORMS = {
    "documents": TEXT,
    "empty documents": "---\n# nothing\n---\n" + TEXT + "---\n",
    "unrelated kinds": UNRELATED + "---\n" + TEXT,
    "another project's Node": TEXT
    + "---\napiVersion: longhorn.io/v1beta2\nkind: Node\nmetadata: {name: n}\n",
    "crlf": TEXT.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + TEXT,
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": OBJECTS}),
    "typed list": json.dumps(
        [
            {
                "apiVersion": "v1",
                "kind": "NodeList",
                "items": [{k: OBJECTS[0][k] for k in ("metadata", "status")}],
            },
            *OBJECTS[1:],
        ]
    ),
    "json with tabs": json.dumps({"kind": "List", "items": OBJECTS}, indent="\t"),
    "json values in a row": "\n".join(map(json.dumps, OBJECTS)),
    "anchors": TEXT.replace('{cpu: "5", memory: 6Gi}', '{<<: &small {cpu: "1", memory: 6Gi}, cpu: "5"}'),
    "such characters as text": TEXT.replace(
        "name: n,", 'name: n, annotations: {a: 8\xa0GPUs, b: "\xa0\t```"},'
    ),
    "nulls": TEXT.replace("  weight: 3", "  weight: 3\n  limit:\n  group: null"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_shares(plan, form):
    result = plan(FORMS[form], "-o", "json")
    assert shares(result.stdout) == PUBLISHED
    assert json.loads(result.stdout)["pool"] == {"cpu": "16", "memory": "49269444Ki"}


async def test_folders_and_standard_input(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "tenants.YML").write_text((EXAMPLES / "kube-quotalloc.yaml").read_text())
    (tmp_path / "values.yaml").write_text("replicas: 3\n")
    (tmp_path / "notes.txt").write_text("{{{")
    done = await fleetshare("plan", "-f", tmp_path, "-f", "-", "-o", "json", stdin=NODE.encode())
    assert shares(done.stdout) == PUBLISHED


FAULTS = {
    ALLOCATOR
    + "spec: {wieght: 3}": "QuotaAllocator team/q: spec.wieght: unknown field; did you mean weight?",
    ALLOCATOR + "sepc: {weight: 3}": "QuotaAllocator team/q: sepc: unknown field; did you mean spec?",
    ALLOCATOR + "spec: {limit: {memory: 1GB}}": "team/q: spec.limit.memory: '1GB' is not a quantity",
    ALLOCATOR + "spec: {limit: {cpu: .inf}}": "spec.limit.cpu: 'inf' is not a quantity",
    ALLOCATOR + "spec: {minRuntime: 90}": "spec.minRuntime: 90 must be text; write it like 30s",
    ALLOCATOR + "spec: {weight: 1.5}": "spec.weight: 1.5 must be a whole number",
    ALLOCATOR + "spec: {weight: 1, weight: 2}": "line 4: the key 'weight' appears twice",
    ALLOCATOR + "spec: []": "spec: this list must be a map",
    ALLOCATOR + ALLOCATOR: "put --- between objects",
    ALLOCATOR.replace("namespace", "namepsace"): "metadata.namepsace: unknown field; did you mean namespace?",
    ALLOCATOR.replace("name: q, ", ""): "object 1: metadata.name: missing",
    ALLOCATOR.replace("QuotaAllocator", "QuotaAlocator"): "did you mean QuotaAllocator?",
    ALLOCATOR.replace("io/v1", "io/v2"): "apiVersion: write arbitrator.incubator.k8s.io/v1",
    ALLOCATOR.replace("kind", "knd"): "did you mean kind?",
    NODE.replace(
        "allocatable", "allocatble"
    ): "Node n: status.allocatble: unknown field; did you mean allocatable?",
    NODE.replace("cpu: 16", "cpu: lots"): "Node n: status.allocatable.cpu: 'lots' is not a quantity",
    NODE.replace("name: n", "name: n, labels: [a]"): "Node n: metadata.labels: Expected",
    "a:\n\tb: 1": "line 2: YAML allows no tab here; indent with spaces",
    "# é\r\na:\r\n  b: 1\r\n\tc: 1": "line 4: YAML allows no tab",
    "a: |\n\tb": "line 2: YAML allows no tab",
    '{\n\t"a": 1\n\t"b": 2\n}': "not valid YAML or JSON",
    "a:\xa0b\nc: d": "line 1: a no-break space (U+00A0)",
    ALLOCATOR + "spec:\n\xa0\xa0weight: 2": "line 5: a no-break space",
    ALLOCATOR + "spec:\n  weight:\xa02": "line 5: a no-break space",
    ALLOCATOR + "spec:\n  group: a\n\xa0\xa0weight: 2": "line 6: a no-break space",
    ALLOCATOR + "\xa0\nspec: {}": "line 4: a no-break space",
    ALLOCATOR + "spec:\n\u3000weight: 2": "line 5: a special space (U+3000)",
    NODE.replace("name: n", "name: n, labels: {pool:\xa0a}"): "line 3: a no-break space",
    NODE.replace("name: n", "name: n, labels: {pool: a\u202f}"): "line 3: a no-break space (U+202F)",
    json.dumps(OBJECTS, indent="\xa0"): "line 2: a no-break space",
    f"```yaml\n{TEXT}```\n": "line 1: a Markdown fence",
    f"Try this:\n\n~~~yaml\n{TEXT}~~~\n": "line 3: a Markdown fence",
    f"  ```json\n{json.dumps(OBJECTS)}\n  ```": "line 1: a Markdown fence",
    f"{ALLOCATOR}```": "line 4: a Markdown fence",
    "// teams\n" + json.dumps(OBJECTS[0], indent=2): "line 1: JSON has no comments",
    '{\n  "kind": "List", // all\n  "items": []\n}': "line 2: JSON has no comments",
    json.dumps({"apiVersion": "v1", "kind": "LIST", "items": OBJECTS}): "no such kind; did you mean List?",
    NODE.replace("Node", '"Node "'): "no such kind; did you mean Node?",
    "": "found no objects",
    "# nothing yet\n---\n": "found no objects",
    '{"kind": "List", "items": []}': "found no objects",
    UNRELATED: "no Node and no kind that sets a cluster's shares, only Deployment web; add QuotaAllocators",
    f"{POD}---\n{UNRELATED}": "only Pod p and 1 more",
    (EXAMPLES / "fleet.yaml").read_text().rpartition("---")[2]: "pass --live, on the hub",
    "a: [" + "1," * documents.MAX_VALUES_IN_YAML_DOCUMENT + "]": "more than 500,000 values",
    "[" + "{}," * documents.MAX_VALUES + "{}]": "more than 3,000,000 values",
    ("---\na: &a [" + "1," * 600 + "]\nb: [" + "*a," * 600 + "]\n")
    * 9: "3,000,000 values, which is the limit",
    "just words": "not a Kubernetes object",
    "a: !!python/object/apply:os.getcwd []": "not valid YAML",
    "a: \x1b[31m": "not valid YAML",
    ALLOCATOR + "spec: {limit: {cpu: 0x" + "f" * 5000 + "}}": "spec.limit.cpu: too long",
    POD + "spec: {nodename: n}": "Pod p: spec.nodename: unknown field; did you mean nodeName?",
    POD + "spec: {containers: [{resources: {request: {}}}]}": "resources.request: unknown field",
    "a: &a [*a]": "names no anchor",
    b"a: caf\xe9": "line 1: not UTF-8",
    "[" * 100_000: "nested more than 100",
    "[" * 101 + "]" * 101: "nested more than 100",
    "a: " + "[" * 100_000: "nested more than 100",
    "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(200)): "nested more than 100",
    "a0: &a0 [x]\n"
    + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)): "that aliases stand",
    "#" * ((documents.MAX_MIB << 20) + 1): "larger than 32 MiB",
}


@pytest.mark.parametrize(("content", "words"), FAULTS.items(), ids=FAULTS.values())
def test_a_bad_file_gets_its_name_the_object_and_the_field(plan, content, words):
    result = plan(content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "input.yaml: " in result.stderr and words in result.stderr


async def test_all_faults_are_reported_at_once(tmp_path):
    (tmp_path / "a.yaml").write_text(ALLOCATOR + "spec: {weight: -1, limits: {}}")
    done = await fleetshare("plan", "-f", tmp_path / "a.yaml", tmp_path / "absent.yaml", status=2)
    assert len(done.stderr.splitlines()) == 3


def test_what_the_controller_would_report_is_shown_as_text(plan):
    result = plan(TEXT + "---\n" + ALLOCATOR + 'spec: {limit: {"[red]\\e[2J": 1}, group: ghost}')
    assert result.exit_code == 0
    assert "team/q: UnknownResource: spec.limit names [red]\\x1b[2J" in result.stdout
    assert "QuotaGroup ghost does not exist" in result.stdout


def test_a_later_object_replaces_an_earlier_one_and_says_so(plan):
    result = plan(TEXT + "---\n" + NODE.replace("16", "32"), "-o", "json")
    assert shares(result.stdout)["q01"]["cpu"] == "12"
    assert "Node n replaces the one in" in result.stderr


def test_pods_outside_the_tenants_shrink_the_pool(plan):
    container = {"name": "c", "resources": {"limits": {"cpu": 8}}}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p"},
        "spec": {"nodeName": "n", "containers": [container]},
    }
    assert json.loads(plan(json.dumps([*OBJECTS, pod]), "-o", "json").stdout)["pool"]["cpu"] == "8"


def test_without_nodes_it_says_where_a_pool_comes_from(plan):
    assert "spec.capacity" in plan(ALLOCATOR).stderr


@pytest.mark.parametrize("content", ["", UNRELATED])
def test_a_named_file_that_adds_nothing_to_the_others_is_pointed_out(plan, content):
    result = plan(content, str(EXAMPLES / "capacity.yaml"))
    assert result.exit_code == 0 and "input.yaml holds no objects" in result.stderr


@pytest.mark.parametrize(
    ("word", "known", "meant"),
    [
        ("min_runtime", ["minRuntime", "weight"], "minRuntime"),
        ("minRuntme", ["minRuntime"], "minRuntime"),
        ("limits", ["limit"], "limit"),
        ("guarentee", ["guarantee"], "guarantee"),
        ("ewight", ["weight"], "weight"),
        ("\uff31ueue", ["Quota", "Queue"], "Queue"),
        ("maxRuntime", ["minRuntime"], None),
        ("minEvictionsPerMinute", ["maxEvictionsPerMinute"], None),
        ("maxEvictionsPerHour", ["maxEvictionsPerMinute"], None),
        ("scaleDownTimeout", ["scaleUpTimeout"], None),
        ("reclaimable", ["notReclaimable", "reclaimAfter"], None),
        ("schedulable", ["unschedulable"], None),
        ("whenUp", ["whenDown"], None),
        ("LIFO", ["DRF", "FIFO"], None),
        ("Disallow", ["Refuse", "Allow"], None),
        ("gpu", ["cpu", GPU], None),
        ("CPUQuota", ["GPUQuota"], None),
        ("Quote", ["Quota", "Quoted"], None),
    ],
)
def test_only_a_slip_of_the_fingers_gets_a_suggestion(word, known, meant):
    wanted = f"did you mean {meant}?" if meant else f"use one of {', '.join(known)}"
    assert validation.suggest(word, known) == wanted


def ours(kind, name, **spec):
    return {"apiVersion": "fleetshare.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def node(name="n", labels=None, **allocatable):
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable}}


GROWING = {
    "a cycle": lambda n: [ours("QuotaGroup", f"g{i}", parent=f"g{(i + 1) % n}") for i in range(n)],
    "a chain": lambda n: [ours("QuotaGroup", f"g{i}", parent=f"g{i + 1}") for i in range(n)],
    "unknown models": lambda n: [
        *(node(f"n{i}", {f"{GPU}.product": f"x{i}"}, **{GPU: 1}) for i in range(n)),
        ours("SharePolicy", "default", resources=["cpu"]),
        *(ours("GPUQuota", f"l{i}", hard={f"requests.{GPU}@y": 1}) | GPU_QUOTA for i in range(n)),
    ],
    "unknown resources": lambda n: [
        node(**{f"example.com/x{i}": 1 for i in range(n)}),
        *(ours("QuotaGroup", f"g{i}", limit={"y": 1}) for i in range(n)),
    ],
    "a long key above many faults": lambda n: [
        node() | {"spec": {"x" * 10 * n: {"limits": dict.fromkeys(range(n), "y")}}}
    ],
}
GPU_QUOTA = {"apiVersion": "throttlecontroller.example.com/v1alpha1"}


@pytest.mark.parametrize("shape", GROWING)
def test_what_is_printed_grows_no_faster_than_the_input(plan, shape):
    small, large = (plan(json.dumps(GROWING[shape](n))) for n in (40, 160))
    assert small.exit_code == large.exit_code == 2 * shape.endswith("faults")
    assert len(large.output) < 4.6 * len(small.output)


def test_a_long_cycle_is_shown_by_its_start_and_length(plan):
    assert "(g0 -> g1 -> g2 -> g3 -> 26 more -> g0)" in plan(json.dumps(GROWING["a cycle"](30))).stdout


def test_reading_stops_after_fifty_errors(plan):
    lines = plan(json.dumps([1] * 1000)).stderr.splitlines()
    assert len(lines) == 51 and "there are more" in lines[-1]


def quota(name, adopt=None, **spec):
    metadata = {"name": name, "namespace": "team", "annotations": {"fleetshare.dev/adopt": adopt}}
    spec = {"hard": {"requests.cpu": 4}, **spec}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize("enforcement", ["Queue", "Quota"])
@pytest.mark.parametrize("scopes", [None, ["Terminating"]])
@pytest.mark.parametrize("others", [[], [quota("first", "true")]], ids=["alone", "second"])
def test_adoption_is_advised_exactly_where_it_cures(plan, enforcement, scopes, others):
    def tenant(adopt):
        allocator = yaml.safe_load(ALLOCATOR) | {"spec": {"enforcement": enforcement}}
        objects = [node(cpu=16), allocator, *others, quota("quota-q", adopt, scopes=scopes)]
        return json.loads(plan(json.dumps(objects), "-o", "json").stdout)["tenants"][0]

    assert ("adopt=true" in tenant(None)["message"]) == tenant("true")["ready"] == (not scopes and not others)


def test_groups_nest_sixteen_deep_and_no_deeper(plan):
    def nested(depth):
        head = {"apiVersion": "fleetshare.dev/v1alpha1", "kind": "QuotaGroup"}
        groups = [
            head | {"metadata": {"name": f"g{i}"}, "spec": {"parent": f"g{i - 1}" if i else ""}}
            for i in range(depth)
        ]
        groups[0]["spec"]["limit"] = {GPU: 2}
        tenant = yaml.safe_load(ALLOCATOR) | {"spec": {"group": f"g{depth - 1}"}}
        node = yaml.safe_load(NODE) | {"metadata": {"name": "n"}, "status": {"allocatable": {GPU: 8}}}
        (row,) = json.loads(plan(json.dumps([*groups, tenant, node]), "-o", "json").stdout)["tenants"]
        return row["reason"], row["share"][GPU]

    assert [nested(depth) for depth in (16, 17, 2000)] == [
        ("InForce", "2"),
        ("GroupTooDeep", "2"),
        ("GroupTooDeep", "2"),
    ]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("{limit: {pods: 50}}", "UnknownResource"),
        ("{limit: {requests.cpu: 1}}", "did you mean cpu?"),
        ("{limit: {nvidia.com/gpu: 0.5}}", "devices come whole"),
        ("{request: {unit: {}, count: 3}}", "UnitCannotFit"),
        ("{request: {unit: {cpu: 17}, count: 1}}", "allows (cpu 16)"),
        ("{request: {unit: {cpu: 2}, count: 1}, limit: {cpu: 1}}", "allows (cpu 1)"),
        ("{request: {unit: {cpu: 16}, count: 1}, weight: 0}", "holds no whole unit"),
        ("{request: {resources: {cpu: 1}}}", "asks for no memory and has none"),
    ],
)
def test_a_setting_that_will_not_do_what_it_seems_to_is_pointed_out(plan, spec, words):
    rival = ALLOCATOR.replace("team", "rival")
    result = plan(f"{NODE}  capacity: {{pods: 110}}\n---\n{rival}---\n{ALLOCATOR}spec: {spec}")
    assert result.exit_code == 0 and words in result.stdout + result.stderr


def test_hard_limits_cap_tenants_and_jobs_get_shares(plan):
    result = plan(
        (EXAMPLES / "capacity.yaml").read_text() + "---\n" + (EXAMPLES / "hard-limits.yaml").read_text(),
        "-o",
        "json",
    )
    assert shares(result.stdout)["training"] == {"cpu": "12", "memory": "512Gi", GPU: "4", "storage": "500Gi"}
    jobs = {row["name"]: row["share"].get(GPU) for row in json.loads(result.stdout)["limits"]}
    assert jobs == {"everything": None, "gpus": None, "nightly": "3", "sweep": "1"}


def test_a_limit_on_all_gpus_is_split_among_vendors_as_they_are_wanted(plan):
    node = NODE.replace("cpu: 16", f"cpu: 16, {GPU}: 12, amd.com/gpu: 4")
    limit = "apiVersion: throttlecontroller.example.com/v1alpha1\nkind: GPUQuota\n"
    limit += "metadata: {name: l, namespace: team}\n"

    def gpus(spec):
        text = f"{node}---\n{limit}spec: {{hard: {{requests.gpu: 4}}}}\n---\n{ALLOCATOR}spec: {spec}"
        share = shares(plan(text, "-o", "json").stdout)["q"]
        return share[GPU], share["amd.com/gpu"]

    assert gpus("{}") == ("4", "4")
    assert gpus("{request: {resources: {amd.com/gpu: 9}}}") == ("0", "4")


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("JobQuota", "{selector: {}, request: {unit: {cpu: 17}, count: 1}}", "UnitCannotFit"),
        ("JobQuota", "{selector: {}, hard: {cpu: 3}}", " 19%"),
        ("AllocatorQuota", "{hard: {pods: 0}}", "  0%"),
    ],
)
def test_limits_that_leave_a_share_unusable(plan, kind, spec, words):
    limit = f"apiVersion: fleetshare.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: l, namespace: team}}\n"
    assert words in plan(f"{NODE}---\n{ALLOCATOR}---\n{limit}spec: {spec}").stdout


@pytest.mark.parametrize(
    "device", ["google.com/tpu", "aws.amazon.com/neuron", "habana.ai/gaudi", "example.com/npu"]
)
@pytest.mark.parametrize("policy", [{}, {"resources": [GPU]}, {"capacity": {"storage": "1Ti"}}], ids=str)
def test_a_device_that_is_not_shared_is_pointed_out_and_the_advice_shares_it(plan, device, policy):
    def report(**spec):
        offered = {"cpu": 16, "memory": "8Gi", GPU: 2, device: 8, "vpc.amazonaws.com/pod-eni": 9, "a.b/c": 0}
        tenants = (yaml.safe_load(ALLOCATOR.replace("team", name)) for name in "ab")
        objects = [node(labels={f"{GPU}.product": "T4"}, **offered), ours("SharePolicy", "default", **spec)]
        return json.loads(plan(json.dumps([*objects, *tenants]), "-o", "json").stdout)

    (warning,) = (before := report(**policy))["warnings"]
    assert f"take them all: {device} 8. To share them, set spec.resources" in warning
    after = report(**policy | {"resources": yaml.safe_load(warning.rpartition(" to ")[2].rstrip("."))})
    assert not after["warnings"]
    assert after["tenants"] == [row | {"share": row["share"] | {device: "4"}} for row in before["tenants"]]


RESERVATION = (EXAMPLES / "reservation.yaml").read_text()
GPU_NODE = NODE.replace("cpu: 16", f"cpu: 16, {GPU}: 200")
VISION = ALLOCATOR.replace("team", "vision") + "spec: {enforcement: Queue}\n"


@pytest.mark.parametrize(
    ("old", "new", "reason", "text"),
    [
        ("72h", "3d", "InForce", "It has 128 GPUs on 1 node"),
        ("128", "208", "InsufficientCapacity", "It lacks 8 GPUs of 208 GPUs: the nodes that it selects"),
        ("128", "1.5", "FractionalDevice", "use a whole number"),
        ("2097-01-05", "2097-02-31", "InvalidSpec", "is no time"),
        ("2097", "2020", "Ended", "can be deleted"),
        ("tenant: vision", "tenant: visoin", "NoTenant", "did you mean vision?"),
        ("Queue}", "Quota}", "NotSupported", "Only a queue"),
    ],
)
def test_a_reservation_is_judged_without_a_cluster(plan, old, new, reason, text):
    files = "---\n".join((GPU_NODE, VISION, RESERVATION.replace("2027", "2097")))
    [row] = json.loads(plan(files.replace(old, new), "-o", "json").stdout)["reservations"]
    assert row["reason"] == reason and text in row["message"]
