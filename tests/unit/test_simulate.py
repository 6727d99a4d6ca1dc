"""`fleetshare simulate`: cases worked by hand, seeded traces, and files as people have them."""

import csv
import gzip
import json
import os
import pty
import random
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from math import ceil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from fleetshare.cli.main import app
from tests.helpers import EXAMPLES, GPU, ROOT

HOUR, DAY = 3600, 86400
HEADER = "job,tenant,user,submit,duration,gpus\n"
SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "12")))


def manifest(kind, name, namespace=None, version="fleetshare.dev/v1alpha1", **spec):
    meta = {"name": name, "namespace": namespace}
    return {"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec}


def tenant(name, enforcement="Queue", **spec):
    version = "arbitrator.incubator.k8s.io/v1"
    return manifest("QuotaAllocator", "q", name, version, enforcement=enforcement, **spec)


def node(name, gpus=8, product=None, **spec):
    made = manifest("Node", name, version="v1", **spec)
    made["metadata"]["labels"] = {"nvidia.com/gpu.product": product} if product else {}
    return made | {"status": {"allocatable": {"cpu": 64, "memory": "1Ti", GPU: gpus}}}


def policy(**spec):
    return manifest("SharePolicy", "default", **spec)


TWO = node("n"), tenant("a"), tenant("b")
MODELS = node("big", 8, "NVIDIA-H100-80GB-HBM3"), node("s1", 4, "NVIDIA-A10"), node("s2", 4, "NVIDIA-A10")


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(trace, objects=TWO, *flags, status=0):
        Path("t.csv").write_bytes(trace.encode() if isinstance(trace, str) else trace)
        Path("c.json").write_text(json.dumps(objects))
        arguments = [
            "simulate",
            "--trace",
            "t.csv",
            "-f",
            "c.json",
            "-o",
            "json",
            "--runs",
            "runs.csv",
            *flags,
        ]
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        if status:
            return done.stderr
        _, *rows = csv.reader(Path("runs.csv").read_text().splitlines())
        return json.loads(done.stdout), [(job, float(a), float(b), *rest) for job, a, b, *rest in rows]

    return run


def starts(runs):
    return {job: start for job, start, *_ in runs}


@pytest.mark.parametrize(("flags", "saved"), [((), 0), (("--checkpoint", "30m"), HOUR)])
def test_an_eviction_worked_by_hand(simulate, flags, saved):
    """After 4,030 s of 7,200 the borrower is evicted, which is `reclaimAfter` after the owner came."""
    trace = f"{HEADER}borrower,a,,{DAY},7200,8\nowner,b,,{DAY + 4000},1000,8\n"
    objects = node("n"), tenant("a"), tenant("b", guarantee={GPU: 8})
    result, runs = simulate(trace, objects, "--days", "2", *flags)
    assert runs == [
        ("borrower", DAY, DAY + 4060, "evicted", "n"),
        ("owner", DAY + 4060, DAY + 5060, "finished", "n"),
        ("borrower", DAY + 5060, DAY + 12260 - saved, "finished", "n"),
    ]
    (a, b), whole, held = result["tenants"], result["cluster"], 12260 - saved
    assert whole["heldGpuHours"] == whole["dueGpuHours"] == round(8 * held / HOUR, 4)
    assert whole["lostPercent"] == round(100 * (4060 - saved) / held, 4)
    assert whole["goodputPercent"] == round(100 * 8200 / DAY, 4)
    assert whole["shortfallPercent"] == round(100 * 60 / held, 4)
    assert (whole["busyPercent"], whole["evictions"], whole["jobs"]) == (100, 1, 2)
    assert (a["meanWaitHours"], b["meanWaitHours"]) == (round(1000 / HOUR, 4), round(60 / HOUR, 4))
    assert result["sizes"] == [{"gpus": 8, "jobs": 2, "meanWaitHours": 0.1472, "p95WaitHours": 0.2778}]


@pytest.mark.parametrize(("spec", "start"), [({}, 300), ({"users": {}}, 100)])
def test_the_users_of_a_trace_take_turns_where_their_tenant_has_users(simulate, spec, start):
    trace = HEADER + "".join(f"s{number},a,alice,0,100,8\n" for number in range(3)) + "mine,a,bob,5,100,8\n"
    assert starts(simulate(trace, (node("n"), tenant("a", **spec)))[1])["mine"] == start


def test_a_job_ends_at_its_limit_or_its_tenants_and_none_may_ask_for_more(simulate):
    rows = "own,a,,0,900,1,100\nnone,a,,0,900,1,\nearly,a,,0,50,1,100\ngreedy,a,,0,50,1,301\n"
    result, runs = simulate(
        HEADER.replace("\n", ",limit\n") + rows, (node("n"), tenant("a", maxRuntime="5m"))
    )
    assert {job: end for job, _, end, *_ in runs} == {"own": 100, "none": 300, "early": 50}
    assert all(each in str(result["warnings"]) for each in ("2 jobs, such as own", "more than its tenant's"))


def test_a_reservation_clears_its_node_in_time(simulate):
    terms = {"tenant": "b", "resources": {GPU: 8}, "start": "1970-01-01T01:00:00Z", "duration": "1h"}
    objects = node("n"), tenant("a"), tenant("b", weight=0), manifest("CapacityReservation", "r", **terms)
    _, runs = simulate(f"{HEADER}x,a,,0,9000,8\ny,b,,10,600,8\n", objects)
    assert starts(runs)["y"] == pytest.approx(HOUR, abs=60)


def test_an_evicted_job_is_back_in_the_queue_ten_seconds_after_its_gpus_are_free(simulate):
    objects = node("n"), tenant("a"), tenant("b", guarantee={GPU: 8})
    _, runs = simulate(f"{HEADER}x,a,,0,9000,8\ny,b,,1000,1,8\n", objects)
    assert [start for job, start, *_ in runs if job == "x"] == [0, 1070]


def test_a_job_is_a_gang_of_equal_pods_that_are_rounded_up(simulate):
    objects = *(node(f"n{i}") for i in range(3)), tenant("a")
    result, runs = simulate(f"{HEADER}x,a,,{DAY},{HOUR},17\nhalf,a,,{DAY},{HOUR},0.5\n", objects)
    assert sorted(next(each[4] for each in runs if each[0] == "x").split()) == ["n0", "n1", "n2"]
    assert (result["cluster"]["heldGpuHours"], result["days"]) == (19, round(25 / 24, 4))


def test_a_job_that_runs_at_the_end_is_cut_off_there(simulate):
    result, runs = simulate(f"{HEADER}x,a,,0,{DAY},1\nlate,a,,{DAY},1,1\n", TWO, "--days", "0.5")
    assert runs == [("x", 0, DAY / 2, "running", "n")]
    assert result["cluster"]["goodputPercent"] is None and "not scored" in result["warnings"][0]


def hard(**bounds):
    return manifest("AllocatorQuota", "cap", "a", hard=bounds)


GPU_QUOTA = manifest(
    "GPUQuota",
    "cap",
    "a",
    "throttlecontroller.example.com/v1alpha1",
    hard={"limits.gpu": 4, "requests.gpu": 4},
)
BOUNDED = {
    "a limit": [tenant("a", limit={GPU: 4})],
    "a group's limit": [tenant("a", group="g"), manifest("QuotaGroup", "g", limit={GPU: 4})],
    "a hard limit": [tenant("a"), hard(**{f"requests.{GPU}": 4})],
    "a quota": [tenant("a", "Quota"), tenant("b", "Quota")],
    "a Quota tenant's hard limit": [tenant("a", "Quota"), GPU_QUOTA],
    "an observed tenant's hard limit": [tenant("a", "Observe"), GPU_QUOTA],
}


@pytest.mark.parametrize("bound", BOUNDED)
def test_what_bounds_a_tenant_in_a_cluster_does_so_here(simulate, bound):
    trace = f"{HEADER}x,a,,0,100,2\ny,a,,1,200,2\nz,a,,2,100,2\nwide,a,,3,100,5\nwider,a,,4,100,5\n"
    result, runs = simulate(trace, [node("n"), *BOUNDED[bound]])
    assert starts(runs) == {"x": 0, "y": 1, "z": 100}
    (warning,) = (each for each in result["warnings"] if "never start" in each)
    assert re.fullmatch(r"t.csv: line 5: job wide, like 1 more, can never start.*\b5\b.*\b4\b.*", warning)


def test_a_hard_limit_on_pods_holds_back_their_creation(simulate):
    _, runs = simulate(f"{HEADER}x,a,,0,100,1\ny,a,,1,100,1\n", [*TWO, hard(pods=1)])
    assert starts(runs) == {"x": 0, "y": 100}


def test_a_quota_tenants_share_is_never_lent_and_an_observed_one_is_not_held_back(simulate):
    trace = f"{HEADER}x,a,,0,1000,4\ny,a,,1,1000,4\nz,b,,500,1000,4\n"
    _, runs = simulate(trace, [node("n"), tenant("a"), tenant("b", "Quota")])
    assert starts(runs) == {"x": 0, "z": 500, "y": 1000}
    _, runs = simulate(trace, [node("n"), tenant("a", "Observe", limit={GPU: 1}), tenant("b", "Observe")])
    assert starts(runs) == {"x": 0, "y": 1, "z": 1000}


@pytest.mark.parametrize("enforcement", ["Queue", "Quota"])
def test_a_job_runs_on_its_model_within_the_limit_on_that(simulate, enforcement):
    trace = f"{HEADER.strip()},model\ngang,a,,0,50,8,A10\nx,a,,1,99,2,h100\ny,a,,2,99,2,h100\n"
    _, runs = simulate(trace, [*MODELS, tenant("a", enforcement, limit={f"{GPU}@h100": 2})])
    found = [(job, start, sorted(nodes.split())) for job, start, _, _, nodes in runs]
    assert found == [("gang", 0, ["s1", "s2"]), ("x", 1, ["big"]), ("y", 100, ["big"])]


def test_a_job_with_no_model_is_kept_to_the_one_that_the_queue_chose(simulate):
    _, runs = simulate(f"{HEADER}x,a,,0,50,1\n", [*MODELS, tenant("a", limit={f"{GPU}@h100": 0})])
    assert runs[0][4] in ("s1", "s2")


def test_only_open_nodes_of_the_pool_are_used_whatever_their_taints(simulate):
    tainted = node("n", 2, taints=[{"key": GPU, "effect": "NoSchedule"}])
    pod = manifest("Pod", "p", "a", "v1", nodeName="n", containers=[{"resources": {"limits": {GPU: 2}}}])
    result, runs = simulate(
        f"{HEADER}x,a,,0,9,2\ncpu,a,,0,9,0\nhuge,a,,0,9,900000\n",
        [tainted, node("closed", unschedulable=True), tenant("a"), pod],
    )
    assert (result["gpus"], runs) == (2, [("x", 0, 9, "finished", "n")])
    assert result["warnings"][:3] == [
        "left out the manifests' 1 Pod",
        "t.csv: line 3: left out 1 job with no GPU",
        "t.csv: line 4: job huge can never start, and is scored as waiting. "
        "It needs 450000 pods of 2 GPUs, and the nodes hold 1.",
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_node_is_over_full_and_gangs_are_whole_and_gpu_time_adds_up(simulate, seed):
    rng, sizes = random.Random(seed), {"n0": 8, "n1": 8, "n2": 8, "n3": 4}
    objects = [node(*each) for each in sizes.items()] + [
        tenant(name, weight=rng.randint(1, 3)) for name in "ab"
    ]
    objects.append(tenant("c", rng.choice(["Queue", "Queue", "Quota", "Observe"]), guarantee={GPU: 4}))
    jobs = {
        f"j{i}": (rng.choice("abc"), DAY + rng.randrange(6000), rng.randrange(1500), gpus)
        for i, gpus in enumerate(rng.choices([1, 1, 2, 3, 4, 8, 12, 16], k=50))
    }
    trace = HEADER + "".join("{},{},,{},{},{}\n".format(name, *each) for name, each in jobs.items())
    checkpoint = rng.choice([0, 200])
    flags = "--seed", str(seed), *["--checkpoint", "200s"] * bool(checkpoint)
    result, runs = simulate(trace, objects, *flags)

    changes, done, free_at, held, lost = [], Counter(), {}, 0, 0
    for name, start, end, outcome, nodes in runs:
        _, submit, duration, gpus = jobs[name]
        pods = ceil(gpus / 8)
        assert len(nodes.split()) == pods and start >= free_at.get(name, submit) - 0.002
        changes += [
            (at, sign * gpus // pods, n) for n in nodes.split() for at, sign in ((start, 1), (end, -1))
        ]
        kept = end - start
        if outcome == "evicted":
            kept = (kept - 29.998) // checkpoint * checkpoint if checkpoint else 0
        done[name], free_at[name] = done[name] + kept, end + 10
        held, lost = held + gpus * (end - start), lost + gpus * (end - start - kept)
        assert (outcome == "finished") == (done[name] == pytest.approx(duration, abs=0.01))
    used = Counter()
    for _, gpus, name in sorted(changes):
        used[name] += gpus
        assert used[name] <= sizes[name]
    finished = {name for name, _, _, outcome, _ in runs if outcome == "finished"}
    assert all(jobs[name][0] == "c" and jobs[name][3] > 4 for name in jobs.keys() - finished)
    assert sum(each["heldGpuHours"] for each in result["tenants"]) == pytest.approx(held / HOUR, abs=0.001)
    assert result["cluster"]["lostPercent"] == pytest.approx(100 * lost / held, abs=0.001)


CLEAN = f"{HEADER}é,a,,90000,1234.5,2\ny,b,,90001,1200000,1\n"
FORMS = {
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "Excel's UTF-8": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "an old Mac's": CLEAN.replace("\n", "\r"),
    "German": "sep=;\n"
    + CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("1200000", "1.200.000"),
    "formatted numbers": CLEAN.replace("90000", '"90,000"').replace("1200000,1", "1.2E+06,1.00"),
    "a title, and empty rows": "Jobs of May,,\n,,,,,\n" + CLEAN.replace("\n", ",,\n,,,,,\n\n"),
    "typed": CLEAN.replace(HEADER, HEADER.title()).replace(",a,", ",A,").replace(",", " , "),
    "two files joined": CLEAN.replace("y,b", f"{HEADER}y,b"),
    "other columns": "gpus,note,job,tenant,duration,submit\n1,,y,b,1200000,90001\n2,-,é,a,1234.5,90000\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_trace_as_people_save_it_reads_the_same(simulate, form):
    assert simulate(FORMS[form])[1] == [
        ("é", 90000, 91234.5, "finished", "n"),
        ("y", 90001, 1290001, "finished", "n"),
    ]


@pytest.mark.parametrize(
    ("trace", "said"),
    [
        (f"{HEADER}x,a,,0,1,1\n\ny,c,,0,1,1\n", "line 4: tenant 'c' has no QuotaAllocator"),
        (f'{HEADER}"x\ny",a,,0,1,1\nz,a,,0,1:30,1\n', "line 4: duration is '1:30'; give seconds"),
        (f"{HEADER}x,a,,-1,1,1\n", "line 2: submit is '-1'"),
        (f"{HEADER}x,a,,1790000000,1,1\n", "line 2: submit .* since the start of the trace"),
        (f"{HEADER}x,a,,0,nan,1\n", "line 2: duration is 'nan'"),
        (f"{HEADER}x,a,,0,1,1e999\n", "line 2: gpus is '1e999'"),
        (f"{HEADER}x,a,,0,1\n", "line 2: it has no gpus"),
        (f"{HEADER}x,a,,0,1,200,1\n", "line 2: it has more cells than the header"),
        (f"{HEADER.strip()},\nx,a,,0,1,200,1\n", "line 2: it has more cells than the header"),
        (f'{HEADER}x,a,,0,1,1\n"y,a,,0,1,1\nz,a,,0,1,1\n', "line 3: not valid CSV"),
        (f"{HEADER}x,a,,0,1,1\nx,a,,0,1,1\n", "line 3: job 'x' is on line 2 too"),
        (f"{HEADER.replace(',', ';')}x;a;;0;1.200;1\n", "line 2: duration .* for thousands or for decimals"),
        (f"{HEADER.strip()},model\nx,a,,0,1,1,h100\n", "line 2: no node has the GPU model 'h100'"),
        (f"{HEADER}é,a,,0,1,1\n".encode("cp1252"), "line 2: not UTF-8 text"),
        ("job,tenant,submit,gpus\n", "line 1: no column is named duration"),
        (f"{HEADER.strip()},gpus\n", "line 1: two columns are named gpus"),
        ("x,a,,0,1,1\n", "has no header"),
        ("", "has no header"),
        (HEADER, "has no job"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "is a damaged gzip file"),
    ],
)
def test_a_bad_trace_gets_its_line_and_cause(simulate, trace, said):
    assert re.match(f"error: t.csv: {said}", simulate(trace, status=2))


@pytest.mark.parametrize(
    ("objects", "flags", "said"),
    [
        ([node("n", 0), tenant("a")], (), "no Node with GPUs"),
        ([*TWO, policy(capacity={GPU: 16})], (), "no autoscaler is simulated"),
        (TWO, ("--days", "nan"), "--days takes"),
        (TWO, ("--checkpoint", "30"), "--checkpoint takes"),
        (TWO, ("--checkpoint", "0m"), "--checkpoint takes"),
        (TWO, ("--plot", "./t.csv"), "--plot: t.csv is also an input"),
        (TWO, ("--plot", "p.png"), "--plot writes SVG; name the file p.svg"),
        (TWO, ("--plot", "nowhere/p.svg"), "a folder that exists"),
    ],
)
def test_what_cannot_be_simulated_is_said(simulate, objects, flags, said):
    assert said in simulate(CLEAN, objects, *flags, status=2)


def test_names_stay_text_in_a_spreadsheet_and_in_the_plot(simulate):
    _, runs = simulate(f'{HEADER}=1+1,a,,0,100,8\n"<b>,""x",b,,0,300,8\n', TWO, "--plot", "p.svg")
    assert {each[0] for each in runs} == {"'=1+1", '<b>,"x'}
    panels = ElementTree.parse("p.svg").findall("{*}g")
    assert [each.findtext("{*}text") for each in panels] == ["The cluster, of 8 GPUs", "a", "b"]
    heights = [[each.split(",")[1] for each in p.find("{*}polygon").get("points").split()] for p in panels]
    assert [each.count("0.0") for each in heights] == [840, 210, 630]


def test_the_guide_shows_what_is_printed(monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = re.findall(
        r"\$ fleetshare (simulate .*?)\n(.*?)```", (ROOT / "docs/simulate.md").read_text(), re.S
    )
    assert len(shown) == 2
    for command, text in shown:
        assert CliRunner().invoke(app, shlex.split(command)).output.startswith(text.removesuffix("…\n"))


def test_a_terminal_gets_a_progress_bar_and_each_process_the_same_result():
    command = [sys.executable, "-m", "fleetshare", "simulate", "--trace", "trace.csv", "-f", "cluster.yaml"]
    (ours, theirs), shown, folder = pty.openpty(), b"", EXAMPLES / "simulate"
    variables = os.environ | {"TERM": "xterm", "PYTHONHASHSEED": "1"}
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=theirs, env=variables) as first:
        os.close(theirs)
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
        table = first.stdout.read()
    os.close(ours)
    second = subprocess.run(command, cwd=folder, capture_output=True, env=variables | {"PYTHONHASHSEED": "2"})
    assert re.search(rb"Day [0-9.]+ of", shown) and b"Busy" in table
    assert (second.stdout, second.stderr) == (table, b"")
