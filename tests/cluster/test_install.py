"""`install`, `uninstall` and `status`."""

import asyncio
import json

import yaml

from fleetshare.admission import webhooks
from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.install.network import ENFORCED_LEVEL
from fleetshare.kube.kinds import CRD, DEPLOYMENT, NAMESPACE, POD
from fleetshare.sandbox.nodes import Kubelets
from tests.cluster.world import CONTROLLER_USER, World, pod
from tests.fleet.pods import in_background
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare


async def test_install_run_and_uninstall(own_plane, tmp_path):
    world, cluster = World(own_plane, None), ("--kubeconfig", own_plane.kubeconfig)
    assert "run `fleetshare install`" in (await fleetshare("status", *cluster, status=1)).stderr
    await fleetshare("install", "--crds-only", *cluster)
    assert await world.api.find(NAMESPACE, SYSTEM_NAMESPACE) is None
    await fleetshare("install", "--image", "example.test/fleetshare:1", *cluster)
    again = await fleetshare("install", "--image", "example.test/fleetshare:1", *cluster)
    assert "created" not in again.stdout

    # The namespace enforces the `restricted` level, so pods exist only if they meet it.
    kubelets = asyncio.create_task(Kubelets(world.api).run())
    await world.node(labels={"kubernetes.io/os": "linux"})

    async def images():
        pods = await world.api.items(POD, SYSTEM_NAMESPACE)
        return [
            each["spec"]["containers"][0]["image"] for each in pods if each["status"]["phase"] == "Running"
        ]

    await eventually(images, ["example.test/fleetshare:1"] * 2)
    (tmp_path / "ca.crt").write_bytes(own_plane.authority.certificate)
    assert "restarted" in await Guide("hard-limits.md", own_plane, tmp_path).follow()
    token = await own_plane.token(SYSTEM_NAMESPACE, "fleetshare")
    adopted, created = await world.tenant(), await world.tenant()
    await world.quota(adopted, "mine", {"requests.cpu": "0"})
    replica = world.start(kubeconfig=own_plane.write_kubeconfig("controller", {"token": token}))
    await world.wait_shares({adopted: 4, created: 4})
    replica.process.kill()

    thaw = await world.freeze_quotas(adopted, "mine")
    assert "run this again" in (await fleetshare("uninstall", *cluster, status=1)).stderr
    assert await world.hard(created) == "absent"
    await thaw()
    done = await fleetshare("uninstall", *cluster)
    kubelets.cancel()
    assert f"resourcequota/mine in {adopted} has its own values again: requests.cpu=0" in done.stdout
    assert (await world.hard(adopted, "mine"), await world.hard(created)) == ({"requests.cpu": "0"}, "absent")
    await world.ready(created, "Uninstalled")
    kinds = "deployment,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding,pdb,pod"
    left = await world.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=fleetshare", "-o", "name")
    assert left.stdout == ""
    await fleetshare("uninstall", *cluster)


async def test_what_is_not_ours_is_neither_overwritten_nor_deleted(own_plane):
    world, cluster = World(own_plane, None), ("--kubeconfig", own_plane.kubeconfig)
    await world.kubectl("create", "clusterrole", "fleetshare", "--verb=get", "--resource=secrets")
    assert "clusterrole/fleetshare" in (await fleetshare("install", *cluster, status=1)).stderr
    assert await world.api.items(CRD) == []
    await fleetshare("uninstall", *cluster)
    await world.kubectl("annotate", "clusterrole", "fleetshare", "fleetshare.dev/adopt=true")
    await fleetshare("install", *cluster)
    assert (await world.api.get(DEPLOYMENT, "fleetshare", SYSTEM_NAMESPACE))["spec"]["replicas"] == 2


async def test_on_the_hosts_network(own_plane, stack):
    world, cluster = World(own_plane, None), ("--kubeconfig", own_plane.kubeconfig)
    in_background(stack, Kubelets(world.api).run())
    for name in ("n1", "n2"):
        await world.node(name, labels={"kubernetes.io/os": "linux"})

    async def runs(image, host_ports):
        async def found():
            pods = await world.api.items(
                POD, SYSTEM_NAMESPACE, labelSelector="app.kubernetes.io/name=fleetshare"
            )
            return [
                (each["status"]["phase"], own["image"], [port.get("hostPort") for port in own["ports"]])
                for each in pods
                for own in each["spec"]["containers"]
            ]

        await eventually(found, [("Running", image, host_ports)] * 2)

    async def cure():
        return (await world.faults()).get("webhook", {}).get("cure")

    async def level():
        return (await world.api.get(NAMESPACE, SYSTEM_NAMESPACE))["metadata"]["labels"][ENFORCED_LEVEL]

    await fleetshare("install", "--image=f:1", *cluster)
    await world.api.create(unreachable_webhook())
    assert "--host-network" in await eventually(cure)
    await fleetshare("install", "--image=f:1", "--host-network", "--webhook-port=10260", *cluster)
    await runs("f:1", [8080, 10260])
    assert "port 10260 of their nodes" in await cure()

    # Neither a hub beside it nor an upgrade undoes that, and a rollout needs no third node.
    await fleetshare("install", "--hub", *cluster)
    assert await level() == "privileged"
    await fleetshare("install", "--image=f:2", *cluster)
    await runs("f:2", [8080, 10260])

    await fleetshare("install", "--image=f:2", "--no-host-network", *cluster)
    await runs("f:2", [None, None])
    assert await level() == "restricted"
    await world.kubectl("label", "namespace", SYSTEM_NAMESPACE, "app.kubernetes.io/managed-by-")
    assert "enforce=privileged" in (await fleetshare("install", "--host-network", *cluster, status=1)).stderr


def unreachable_webhook():
    """Its Service does not exist, so the API server connects nowhere."""
    entry = {
        "name": "probe.fleetshare.dev",
        "clientConfig": {"service": {"namespace": SYSTEM_NAMESPACE, "name": "absent"}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["events"]}
        ],
        "objectSelector": {"matchLabels": webhooks.probe_labels(webhooks.CONFIGURATION)},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return webhooks.CONFIGURATION.new(webhooks.NAME, webhooks=[entry])


async def test_the_printed_manifests_are_valid(world):
    manifests = (await fleetshare("install", "--dry-run")).stdout
    flags = (
        "--server-side",
        "--force-conflicts",
        "--dry-run=server",
        "--validate=strict",
        "--warnings-as-errors",
    )
    assert (
        "deployment.apps/fleetshare"
        in (await world.kubectl("apply", *flags, "-f", "-", stdin=manifests.encode())).stdout
    )


async def test_the_network_policy_can_be_narrowed_to_the_api_server():
    printed = (await fleetshare("install", "--dry-run", "--api-server-cidr", "192.0.2.7/28")).stdout
    (policy,) = (each for each in yaml.safe_load_all(printed) if each["kind"] == "NetworkPolicy")
    to_webhook = next(rule for rule in policy["spec"]["ingress"] if rule["ports"][0]["port"] == 9443)
    assert to_webhook["from"][1:] == [{"ipBlock": {"cidr": "192.0.2.0/28"}}]
    await fleetshare("install", "--dry-run", "--api-server-cidr", "everyone", status=2)


async def test_rights_are_least(world):
    ns = await world.namespace()
    for role in ("admin", "edit"):
        await world.kubectl(
            "create", "rolebinding", role, "-n", ns, f"--clusterrole={role}", f"--user={role}"
        )
        await world.kubectl("auth", "can-i", "list", "quotaallocators", "-n", ns, f"--as={role}")
        for verb in ("create", "patch", "delete"):
            await world.kubectl("auth", "can-i", verb, "quotaallocators", "-n", ns, f"--as={role}", status=1)
    for verb, resource in (
        ("get", "secrets"),
        ("patch", "validatingwebhookconfigurations/another"),
        ("patch", "gpuquotas"),
        ("create", "pods"),
        ("patch", "nodes"),
        ("patch", "quotagroups"),
        ("delete", "usagerecords"),
    ):
        await world.kubectl("auth", "can-i", verb, resource, "-n", ns, f"--as={CONTROLLER_USER}", status=1)


async def test_status_shows_use_against_share_and_what_is_wrong(world):
    await world.node()
    a, b = await world.tenant(), await world.tenant(group="ghost")
    await world.api.create(pod(a, "p", gpu=3))
    replica = world.start()
    await world.wait_shares({a: 4, b: 4})
    cluster = ("--kubeconfig", world.plane.kubeconfig)
    done = await fleetshare("status", *cluster)
    assert [GPU, "3", "4", "█" * 12 + "░" * 4, "75%"] in [line.split() for line in done.stdout.splitlines()]
    assert f"{b}/a: GroupNotFound: QuotaGroup ghost does not exist" in done.stdout
    assert done.stderr == ""

    await world.crash(replica)
    await world.edit(a, weight=2)
    done = await fleetshare("status", *cluster, "-n", a, "-o", "json")
    assert [(row["used"][GPU], row["reason"]) for row in json.loads(done.stdout)["tenants"]] == [
        ("3", "Pending")
    ]
    assert "no controller is running" in done.stderr
