"""The alerts and the queries that we ship, as Prometheus' own `promtool` evaluates them."""

import os
import shutil

import pytest
import yaml

from tests import monitoring
from tests.helpers import GPU, run

PROMTOOL = os.environ.get("PROMTOOL") or shutil.which("promtool")
pytestmark = pytest.mark.skipif(not PROMTOOL, reason="no promtool, so the alerts are not evaluated")

MIG = "nvidia.com/mig-1g.5gb"
DEVICES = [
    GPU,
    MIG,
    f"{GPU}.shared",
    "amd.com/gpu",
    "amd.com/cpx_nps4",
    "gpu.intel.com/i915",
    "google.com/tpu",
]


@pytest.fixture
def evaluate(tmp_path):
    async def test(series, **checks):
        """`series` gives each one's values, a minute apart."""
        inputs = [{"series": f"fleetshare_{name}", "values": values} for name, values in series.items()]
        rules = [str(monitoring.FOLDER / "alerts.yaml")]
        suite = {"rule_files": rules, "tests": [{"interval": "1m", "input_series": inputs, **checks}]}
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        await run(PROMTOOL, "test", "rules", tmp_path / "suite.yaml")

    return test


def expecting(query, samples, resource=GPU):
    variables = {"$resource": resource, "$tenant": ".*", "$__rate_interval": "5m", "$__range": "1h"}
    for name, value in variables.items():
        query = query.replace(name, value)
    expected = [{"labels": labels, "value": value} for labels, value in samples.items()]
    return {"expr": query, "eval_time": "1h", "exp_samples": expected}


async def test_a_tenant_that_is_starved_of_any_device_raises_one_alert(evaluate):
    series = {}
    for namespace, used in (("starved", 1), ("fed", 4)):
        series[f'tenant_longest_wait_seconds{{namespace="{namespace}"}}'] = "4000+60x60"
        for resource in (*DEVICES, f"{GPU}@h100", "cpu", "memory"):
            for name, amount in (("share", 8), ("used", used), ("waiting", 2)):
                series[f'tenant_{name}{{namespace="{namespace}",resource="{resource}"}}'] = f"{amount}+0x60"
    alerts = [
        {
            "exp_labels": {"namespace": "starved", "resource": each, "severity": "warning"},
            "exp_annotations": {
                "summary": f"starved has waited for hours, with less than half of its share of {each}.",
                "description": "`fleetshare explain job/NAME -n starved` says what is in the way.",
            },
        }
        for each in DEVICES
    ]
    check = {"alertname": "FleetshareTenantStarved", "eval_time": "1h", "exp_alerts": alerts}
    await evaluate(series, alert_rule_test=[check])


async def test_each_panel_of_a_resource_shows_any_device(evaluate):
    names = (
        "pool",
        "tenant_used",
        "tenant_borrowed",
        "tenant_waiting",
        "tenant_share",
        "fleet_used",
        "fleet_waiting",
    )
    amounts = {each: number for number, each in enumerate([*DEVICES, f"{MIG}@a100"], 1)}
    series = {
        f'{name}{{namespace="a",resource="{each}"}}': f"{amount}+0x60"
        for name in names
        for each, amount in amounts.items()
    }
    checks = [
        expecting(f"sum({query})", {"{}": amount}, each)
        for query in monitoring.queries()
        if "$resource" in query
        for each, amount in amounts.items()
    ]
    assert checks
    await evaluate(series, promql_expr_test=checks)


async def test_gpu_hours_keep_slices_apart_from_whole_gpus_of_their_model(evaluate):
    series = {
        f'gpu_seconds_total{{namespace="a",resource="{each}",model="a100",kind="{kind}"}}': f"0+{60 * n}x60"
        for each, n in ((GPU, 1), (MIG, 7))
        for kind in ("own", "borrowed")
    }
    hours = {f'{{resource="{GPU}"}}': 1, f'{{resource="{MIG}"}}': 7}
    checks = [
        expecting(f"round(max by (resource) ({query}))", hours)
        for query in monitoring.queries()
        if "gpu_seconds" in query
    ]
    assert len(checks) == 3
    await evaluate(series, promql_expr_test=checks)


async def test_every_query_is_valid(evaluate):
    queries = (each for each in monitoring.queries() if not each.startswith("absent("))
    await evaluate({}, promql_expr_test=[expecting(each, {}) for each in queries])


async def test_a_tenant_whose_budgets_keep_a_loan_is_named(evaluate):
    series = {
        f'tenant_protected{{namespace="{namespace}",resource="{resource}"}}': f"{amount}+0x60"
        for namespace, amount in (("keeps", 2), ("gives", 0))
        for resource in (GPU, f"{GPU}@h100", "cpu")
    }
    alert = {
        "exp_labels": {"namespace": "keeps", "resource": GPU, "severity": "warning"},
        "exp_annotations": {
            "summary": f"Disruption budgets in keeps keep 2 {GPU} that it has borrowed.",
            "description": "It can borrow no more. `fleetshare doctor` names the budgets.",
        },
    }
    check = {"alertname": "FleetshareLoanProtected", "eval_time": "1h", "exp_alerts": [alert]}
    await evaluate(series, alert_rule_test=[check])


@pytest.mark.parametrize(("role", "sign"), [("", "paused"), ("Fleet", "split_seconds")])
async def test_a_budget_raises_one_alert_at_80_percent_and_another_when_spent(evaluate, role, sign):
    series = {f'{sign}{{instance="i"}}': "0+0x60"}
    for name, spent in (("fine", 79), ("low", 80), ("spent", 100)):
        labels = f'{{instance="i",kind="Tenant",name="{name}",resource="{GPU}"}}'
        series |= {
            f"budget_gpu_hours{labels}": "100+0x60",
            f"budget_spent_gpu_hours{labels}": f"{spent}+0x60",
        }
    firing = {
        f'{{alertname="Fleetshare{role}Budget{each}",name="{each.lower()}"}}': 1 for each in ("Low", "Spent")
    }
    query = 'count by (alertname, name) (ALERTS{alertname=~".*Budget.*"})'
    await evaluate(series, promql_expr_test=[expecting(query, firing)])
