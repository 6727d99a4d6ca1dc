"""The docs stay true to the code."""

import csv
import re
import shlex

import yaml
from typer.testing import CliRunner

from fleetshare.api import reference
from fleetshare.cli.main import app
from tests import guides
from tests.helpers import EXAMPLES, ROOT, fleetshare

SOURCE = "\n".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
TESTS = "\n".join(file.read_text() for file in (ROOT / "tests").glob("[acfop]*/*.py"))
DOCS = ROOT / "docs"
HOUR = 3600


def test_the_api_reference_is_current():
    assert (DOCS / "api.md").read_text() == reference.markdown(), "run `make docs`"


def test_every_reason_is_documented():
    documented = set(re.findall(r"^\| `(\w+)`", (DOCS / "conditions.md").read_text(), re.MULTILINE))
    assert documented == set(re.findall(r'Problem\(\s*"(\w+)"', SOURCE))


def test_every_metric_is_documented():
    documented = set(re.findall(r"`fleetshare_(\w+?)(?:_total)?`", (DOCS / "monitoring.md").read_text()))
    made = r'(?:gauge|counter)[(,]\s*"|Histogram\(\s*"fleetshare_|\(\s*"(?=tenant_)'
    assert documented == set(re.findall(rf'(?:{made})(\w+)"', SOURCE))


def test_every_example_is_applied_by_a_test():
    tests = TESTS + "".join(block for page in DOCS.glob("*.md") for block in guides.blocks(page.name))
    assert [
        file.name
        for file in (*EXAMPLES.glob("*.yaml"), *EXAMPLES.glob("kueue/*.yaml"))
        if file.name not in tests
    ] == []


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE
            )
            anchors = [re.sub(r"[^-\w ]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_a_test_follows_every_page_that_has_commands():
    with_commands = {page.name for page in DOCS.glob("*.md") if guides.blocks(page.name)}
    assert with_commands == set(re.findall(r'Guide\(\s*"([-\w.]+)"', TESTS))


async def test_the_admins_page_shows_what_plan_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        r"\$ fleetshare (plan .*?)\n(.*?)```", (DOCS / "admin.md").read_text(), re.DOTALL
    ).groups()
    assert (await fleetshare(*shlex.split(command))).stdout == shown


def test_every_page_is_in_the_readme():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_researchers_example_is_what_the_queue_does(tmp_path):
    rows = re.findall(
        r"^\| (\d+) \| (?:`(.*?)`|the defaults) \| (\d+) (min|h) \| (\d+) times",
        (DOCS / "researcher.md").read_text(),
        re.MULTILINE,
    )
    assert rows
    *tenants, nodes = yaml.safe_load_all((EXAMPLES / "simulate/cluster.yaml").read_text())
    teams = [each | {"spec": {"enforcement": "Queue"}} for each in tenants[:2]]
    policy = {"apiVersion": "fleetshare.dev/v1alpha1", "kind": "SharePolicy", "metadata": {"name": "default"}}
    backlog = "".join(f"l{n + 1},language,0,{(10 + n % 4) * HOUR},8\n" for n in range(44))
    cluster, trace, runs = (tmp_path / name for name in ("cluster.yaml", "trace.csv", "runs.csv"))
    for gpus, setting, wait, unit, evictions in rows:
        cluster.write_text(
            yaml.safe_dump_all([*teams, nodes, policy | {"spec": yaml.safe_load(setting) or {}}])
        )
        trace.write_text(
            f"job,tenant,submit,duration,gpus\n{backlog}large,vision,{2 * HOUR},{10 * HOUR},{gpus}\n"
        )
        arguments = ("simulate", "--trace", trace, "-f", cluster, "--runs", runs)
        assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
        own = [each for each in csv.DictReader(runs.read_text().splitlines()) if each["job"] == "large"]
        waited = (float(own[0]["start"]) - 2 * HOUR) / {"min": 60, "h": HOUR}[unit]
        assert (round(waited), len(own) - 1) == (int(wait), int(evictions)), (gpus, setting)
