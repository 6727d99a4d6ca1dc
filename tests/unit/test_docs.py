"""The docs stay true to the code."""

import re
import shlex

from fleetshare.api import reference
from tests import guides
from tests.helpers import EXAMPLES, ROOT, fleetshare

SOURCE = "\n".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
TESTS = "\n".join(file.read_text() for file in (ROOT / "tests").glob("[acfop]*/*.py"))
DOCS = ROOT / "docs"


def test_the_api_reference_is_current():
    assert (DOCS / "api.md").read_text() == reference.markdown(), "run `make docs`"


def test_every_reason_is_documented():
    documented = set(re.findall(r"^\| `(\w+)`", (DOCS / "conditions.md").read_text(), re.MULTILINE))
    assert documented == set(re.findall(r'Problem\(\s*"(\w+)"', SOURCE))


def test_every_metric_is_documented():
    documented = set(re.findall(r"`fleetshare_(\w+?)(?:_total)?`", (DOCS / "monitoring.md").read_text()))
    assert documented == set(
        re.findall(r'(?:(?:gauge|counter)\(\s*"|Histogram\(\s*"fleetshare_)(\w+)"', SOURCE)
    )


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


async def test_the_readme_shows_what_plan_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        r"\$ fleetshare (plan .*?)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    ).groups()
    assert (await fleetshare(*shlex.split(command))).stdout == shown
