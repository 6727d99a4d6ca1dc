"""Hold Grafana's dashboard and the alert rules to what a process exports."""

import json
import re
from collections import defaultdict

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.helpers import ROOT

FOLDER = ROOT / "charts/fleetshare/monitoring"
_OF_FLEET = r"fleetshare_(fleet|cluster|split|hub)_"


async def scrape(replica):
    families = text_string_to_metric_families((await replica.http("/metrics"))[1])
    return [sample for family in families for sample in family.samples]


def value(samples, name, /, **labels):
    return sum(
        each.value
        for each in samples
        if each.name == f"fleetshare_{name}" and labels.items() <= each.labels.items()
    )


def queries():
    board = json.loads((FOLDER / "grafana.json").read_text())
    yield from (target["expr"] for panel in board["panels"] for target in panel["targets"])
    for each in board["templating"]["list"][1:]:
        names, label = re.fullmatch(r'label_values\({__name__=~"(.*)"}, (\w+)\)', each["query"]).groups()
        yield from (f"max by ({label}) ({name})" for name in names.split("|"))
    groups = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
    yield from (rule["expr"] for group in groups for rule in group["rules"])
    yield from re.findall(r"```promql\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)


def check(samples, *, of_fleet):
    """Every metric that is queried has samples, with every label by which it is selected or grouped."""
    exported = defaultdict(lambda: {"instance"})
    for each in samples:
        exported[each.name].update(each.labels)
    own = [each for each in queries() if bool(re.search(_OF_FLEET, each)) == of_fleet]
    assert len(own) > 5
    for query in own:
        grouped = {
            name for each in re.findall(r"\b(?:by|on) \(([^)]*)\)", query) for name in each.split(", ")
        }
        for name, selector in re.findall(r"(fleetshare_\w+)({.*?})?", query):
            assert name in exported, query
            assert grouped | set(re.findall(r"(\w+)=", selector)) <= exported[name], query
