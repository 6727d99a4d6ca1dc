"""The Available condition, in each mode."""

import pytest

from fleetshare.addon import ManifestConfig, ResourceId, WorkProber, names
from fleetshare.addon.status import condition
from tests.addon.hub import Fixed, config_map, workload
from tests.addon.klusterlet import said

WORKLOADS = [
    workload("Deployment", "d"),
    workload("Deployment", "off", replicas=0),
    workload("DaemonSet", "s"),
]
READY, HALF = {"d": {"ReadyReplicas": 1}}, {"s": {"NumberReady": 1, "DesiredNumberScheduled": 2}}


@pytest.mark.parametrize(("prober", "mode"), [("Lease", "Lease"), ("None", "Customized")])
async def test_in_these_modes_others_set_it(hub, prober, mode):
    hub.start(agent := Fixed(health_prober=prober))
    await hub.report(agent, cluster := await hub.enable(agent))
    await hub.says(agent, cluster, "ManifestApplied", "True", "AddonManifestApplied")
    status = await hub.status(agent, cluster)
    assert (status["healthCheck"], condition(status, "Available")) == ({"mode": mode}, {})


@pytest.mark.parametrize(
    ("prober", "report", "expected"),
    [
        ("Work", {}, ("True", "WorkApplied")),
        ("Work", {"available": False}, ("False", "WorkNotApplied")),
        ("DeploymentAvailability", {}, ("Unknown", "NoProbeResult", "deployments/ns/d")),
        (
            "DeploymentAvailability",
            {"feedback": {"d": {"Replicas": 1}}},
            ("False", "ProbeUnavailable", "no ready replica"),
        ),
        ("DeploymentAvailability", {"feedback": READY | HALF}, ("True", "ProbeAvailable")),
        ("WorkloadAvailability", {"feedback": READY}, ("Unknown", "NoProbeResult", "daemonsets/ns/s")),
        ("WorkloadAvailability", {"feedback": READY | HALF}, ("False", "ProbeUnavailable", "1 of 2 pods")),
    ],
)
async def test_the_works_decide(hub, prober, report, expected):
    hub.start(agent := Fixed(WORKLOADS, health_prober=prober))
    await hub.report(agent, cluster := await hub.enable(agent), **report)
    await hub.says(agent, cluster, "Available", *expected)
    configs = (await hub.works(agent, cluster))["deploy-0"]["spec"].get("manifestConfigs", ())
    assert len(configs) == {"Work": 0, "DeploymentAvailability": 2, "WorkloadAvailability": 3}[prober]


async def test_a_check_sees_all_the_feedback_or_none_and_rests_while_the_cluster_is_lost(hub):
    async def check(_cluster, _addon, feedback):
        return ", ".join(
            f"{each.name} is {values['phase']}"
            for each, values in feedback.items()
            if values["phase"] != "up"
        )

    probe = ManifestConfig(ResourceId("", "configmaps", "ns", "*"), json_paths={"phase": ".data.phase"})
    hub.start(agent := Fixed([config_map("a"), config_map("b")], health_prober=WorkProber([probe], check)))
    cluster = await hub.enable(agent)
    for b, expected in (
        ({}, ("Unknown", "NoProbeResult")),
        ({"phase": "down"}, ("False", "ProbeUnavailable", "b is down")),
        ({"other": 1}, ("Unknown", "CallbackFailed", "KeyError")),
        ({"phase": "up"}, ("True", "ProbeAvailable")),
    ):
        await hub.report(agent, cluster, feedback={"a": {"phase": "up"}, "b": b})
        await hub.says(agent, cluster, "Available", *expected)

    lost = {"status": {"conditions": [said("ManagedClusterConditionAvailable", "Unknown")]}}
    await hub.client.patch(names.CLUSTER, cluster, "", lost, "status")
    await hub.render(agent, times=2)
    await hub.set_status(agent, cluster, lambda _: {"conditions": [said("Available", "Unknown")]})
    await hub.render(agent, times=3)
    await hub.says(agent, cluster, "Available", "Unknown", "Test")
