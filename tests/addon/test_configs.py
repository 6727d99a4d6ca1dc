"""Configuration and its rollout. The tests play the part of OCM's addon-manager."""

import base64
import hashlib
import json

from fleetshare.addon import DEPLOYMENT_CONFIG, CustomSigner, KubeClient, Registration, names
from tests.addon.hub import CONFIG_MAP, SIGNER, Fixed, Hub, config_map, workload
from tests.helpers import eventually

OF_DEPLOYMENT = {"group": names.GROUP, "resource": DEPLOYMENT_CONFIG.plural}


async def test_a_deployment_config_is_applied_to_pods_and_its_hash_goes_on_the_works(hub):
    def render(_, addon):
        return [workload("Deployment", addon.deployment_config.variables["name"])]

    hub.start(agent := Fixed(render, supported_configs=[DEPLOYMENT_CONFIG]))
    cluster = await hub.cluster()
    own = {"namespace": cluster, "name": "c"}
    await hub.enable(agent, cluster, configs=[OF_DEPLOYMENT | own])
    await hub.says(agent, cluster, "ManifestApplied", "Unknown", "WaitingForConfig")
    assert (await hub.status(agent, cluster))["supportedConfigs"] == [OF_DEPLOYMENT]
    await hub.set_status(
        agent, cluster, lambda _: {"configReferences": [OF_DEPLOYMENT | {"desiredConfig": own}]}
    )
    await hub.says(
        agent, cluster, "ManifestApplied", "False", "ManifestWorkApplyFailed", f"{cluster}/c is not found"
    )

    placement, resources = (
        {"nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}]},
        {"limits": {"cpu": "1"}},
    )
    spec = {
        "agentInstallNamespace": "mine",
        "customizedVariables": [{"name": "name", "value": "web"}],
        "nodePlacement": placement,
        "registries": [
            {"source": "quay.io/team", "mirror": "mirror.local/x"},
            {"source": "quay.io/te", "mirror": "no"},
        ],
        "proxyConfig": {"httpsProxy": "http://proxy", "caBundle": base64.b64encode(b"CA").decode()},
        "resourceRequirements": [
            {"containerID": "*:*:*", "resources": {}},
            {"containerID": "deployments:w*:main", "resources": resources},
        ],
    }
    await hub.client.create(DEPLOYMENT_CONFIG.new("c", cluster, spec=spec))
    work = (await hub.holds(agent, cluster, {"deploy-0": ["web", f"{agent.name}-proxy-ca"]}))["deploy-0"]
    deployment, bundle = work["spec"]["workload"]["manifests"]
    pod = deployment["spec"]["template"]["spec"]
    assert placement.items() <= pod.items() and bundle["data"] == {"ca-bundle.crt": "CA"}
    assert (pod["containers"][0]["image"], pod["containers"][0]["resources"]) == (
        "mirror.local/x/agent:1",
        resources,
    )
    assert [each["name"] for each in pod["containers"][0]["env"]] == [
        "HTTPS_PROXY",
        "https_proxy",
        "CA_BUNDLE_FILE_PATH",
    ]

    await hub.says(agent, cluster, "ManifestApplied", "Unknown", "AddonManifestPending")
    status = await hub.status(agent, cluster)
    expected = hashlib.sha256(
        json.dumps({"spec": spec}, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()
    assert (status["namespace"], status["configReferences"][0]["desiredConfig"]["specHash"]) == (
        "mine",
        expected,
    )
    hashes = json.loads(work["metadata"]["annotations"][names.CONFIG_HASHES])
    assert hashes == {f"addondeploymentconfigs.{names.GROUP}/{cluster}/c": expected}


async def rolls_out(hub):
    """A default config changes, and a cluster gets that only when OCM gives it the new hash."""

    def render(_, addon):
        return [config_map(each["data"]["name"]) for each in addon.configs[CONFIG_MAP]]

    agent, cluster, field = (
        Fixed(render, supported_configs=[CONFIG_MAP]),
        await hub.cluster(),
        hub.api.default_references,
    )
    reference = {"group": "", "resource": "configmaps", "desiredConfig": {"namespace": cluster, "name": "c"}}
    await hub.client.create(hub.api.management.new(agent.name, spec={}))
    await hub.client.patch(hub.api.management, agent.name, "", {"status": {field: [reference]}}, "status")
    hub.start(agent)

    async def publish(name):
        await hub.client.apply(CONFIG_MAP.new("c", cluster, data={"name": name, "x": "<é>"}))
        in_go = '{"data":{"name":"' + name + '","x":"\\u003cé\\u003e"}}'
        reference["desiredConfig"]["specHash"] = hashlib.sha256(in_go.encode()).hexdigest()

        async def references():
            return (await hub.client.get(hub.api.management, agent.name))["status"][field]

        await eventually(references, [reference])

    async def hand_on():
        await hub.set_status(agent, cluster, lambda _: {"configReferences": [reference | {"name": "c"}]})

    await publish("one")
    await hub.enable(agent, cluster)
    await hand_on()
    await hub.holds(agent, cluster, {"deploy-0": ["one"]})
    await publish("two")
    await hub.report(agent, cluster)
    await hub.says(agent, cluster, "ManifestApplied", "True", "AddonManifestApplied")
    await hub.holds(agent, cluster, {"deploy-0": ["one"]})
    await hand_on()
    work = (await hub.holds(agent, cluster, {"deploy-0": ["two"]}))["deploy-0"]
    hashes = json.loads(work["metadata"]["annotations"][names.CONFIG_HASHES])
    assert hashes == {f"configmaps/{cluster}/c": reference["desiredConfig"]["specHash"]}


async def test_a_changed_default_reaches_a_cluster_only_in_its_turn(hub):
    await rolls_out(hub)


async def test_a_callback_for_the_namespace_overrides_an_admin_who_overrides_a_name(hub):
    fixed, chosen = (
        Fixed(install_namespace="own"),
        Fixed(install_namespace=lambda _, addon: addon.install_namespace + "-x"),
    )
    hub.start(fixed, chosen)
    asked = {names.INSTALL_NAMESPACE: "asked"}
    for agent, annotations, expected in (
        (fixed, {}, "own"),
        (fixed, asked, "asked"),
        (chosen, asked, "asked-x"),
    ):
        cluster = await hub.enable(agent, annotations=annotations)
        await hub.says(agent, cluster, "RegistrationApplied", "True", "NilRegistration")
        assert (await hub.status(agent, cluster))["namespace"] == expected


async def test_a_hub_with_only_v1alpha1_is_served_in_its_own_spelling(own_plane):
    hub = await Hub(own_plane, "v1alpha1").install()
    configurations = [
        KubeClient(user="u"),
        CustomSigner(SIGNER, user="v", groups=["g"], organization_units=["o"]),
    ]
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    hub.start(agent := Fixed(registration=Registration(configurations=configurations, permissions=rules)))
    try:
        cluster = await hub.enable(agent, installNamespace="old")
        await hub.says(agent, cluster, "RegistrationApplied", "True", "SetPermissionApplied")
        status = await hub.status(agent, cluster)
        assert (status["namespace"], status["registrations"][0]["signerName"]) == (
            "old",
            names.KUBE_CLIENT_SIGNER,
        )
        assert status["registrations"][1] == {
            "signerName": SIGNER,
            "subject": {"user": "v", "groups": ["g"], "organizationUnit": ["o"]},
        }
        await hub.set_status(agent, cluster, lambda _: {"kubeClientDriver": "token"})

        async def bound():
            return [
                each["kind"] for each in (await hub.client.items(names.ROLE_BINDING, cluster))[0]["subjects"]
            ]

        await eventually(bound, ["Group", "ServiceAccount"])
        assert hub.api.default_references == "defaultconfigReferences"
        await rolls_out(hub)
    finally:
        await hub.stop()
