"""`fleetshare doctor`: each fault is made, found, and cured as it says."""

import base64
import json
from datetime import timedelta

from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.kube import pki
from fleetshare.kube.client import APPLY_PATCH
from fleetshare.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, RESOURCE_QUOTA, SECRET
from tests import dra
from tests.cluster.world import POLICY, pod
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare

TPU = "google.com/tpu"


async def test_a_webhook_out_of_reach_and_its_certificate(world, queue):
    await world.node()
    tenant = await queue.tenant()
    said = (await fleetshare("doctor", "--kubeconfig", world.plane.kubeconfig)).stdout
    assert "The API server reaches our webhook" in said and "No fault found.\n" in said
    said = (await fleetshare("doctor", "--kubeconfig", await world.user("fleetshare-reader"))).stdout
    assert "checks could not be made" in said
    blind = await fleetshare("doctor", "--kubeconfig", await world.user("view", tenant), status=1)
    assert "no check could be made" in blind.stderr and blind.stderr.count("\n") == 1

    await world.crash(world.replicas[0])
    authority = pki.new_authority("other", timedelta(days=30))
    for lifetime, host, words in (
        (-1, "127.0.0.1", "expired"),
        (9e5, "elsewhere", "is not for"),
        (9e5, "127.0.0.1", "does not trust"),
    ):
        pair = pki.issue(authority, "other", timedelta(seconds=lifetime), hosts=[host])
        files = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
        data = {name: base64.b64encode(content).decode() for name, content in files.items()}
        await world.api.patch(SECRET, SECRET_NAME, SYSTEM_NAMESPACE, {"data": data})
        found = await world.faults()
        assert words in found["certificate"]["message"]
    assert found.keys() == {"processes", "webhook", "certificate"}
    assert (
        "cannot reach our webhook" in found["webhook"]["message"]
        and "/probe/" not in found["webhook"]["message"]
    )
    await world.api.delete(SECRET, SECRET_NAME, SYSTEM_NAMESPACE)
    world.start()
    await eventually(world.faults, {})


async def test_what_goes_wrong_around_us(world):
    await world.node()
    await world.kubectl(
        "apply", "-f", "-", stdin=b"{apiVersion: v1, kind: Namespace, metadata: {name: vision}}"
    )
    await world.plane.wait_for_namespace("vision")
    zeros = RESOURCE_QUOTA.new("team", "vision", spec={"hard": {"requests.cpu": "0", "requests.memory": "0"}})
    zeros["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "teams"}

    async def sync():
        params = {"fieldManager": "kustomize-controller", "force": "true"}
        await world.api.request("PATCH", RESOURCE_QUOTA.path("vision", "team"), zeros, params, APPLY_PATCH)

    await sync()
    await world.tenant("vision")
    world.start()
    await world.ready("vision")
    assert await world.faults() == {}

    await sync()
    bare = {"metadata": {"labels": {"app": "d"}}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    spec = {"selector": {"matchLabels": {"app": "d"}}, "template": bare}
    await world.api.create(DEPLOYMENT.new("d", "vision", spec=spec))
    await world.api.create(CONFIG_MAP.new("cluster-autoscaler-status", "kube-system"))
    await world.api.create(dra.device_class("theirs", "device.driver == 'gpu.example.com'"))
    await world.api.create(dra.resource_slice("absent", dra.gpus(1), "gpu.example.com"))
    await world.edit("vision", group="ghost")
    await world.ready("vision", "GroupNotFound")

    async def checks():
        return sorted(await world.faults())

    await eventually(checks, ["autoscaler", "dra", "gitops", "objects", "requests"])
    found = await world.faults()
    assert "Flux has reverted ResourceQuota vision/team 1 time" in found["gitops"]["message"]
    assert (
        "kind: LimitRange"
        in (await fleetshare("doctor", "--kubeconfig", world.plane.kubeconfig, status=1)).stdout
    )

    await world.api.create(found["requests"]["manifest"])
    named = [{"name": "theirs", "resource": "example.com/gpu"}]
    await world.api.create(POLICY.new("default", spec={"capacity": {GPU: 16}, "deviceClasses": named}))
    await world.edit("vision", group=None)
    await world.edit("vision", "d", DEPLOYMENT, replicas=2)
    await eventually(lambda: world.api.items(POD, "vision"))
    await eventually(checks, ["gitops"])
    await world.api.delete(CONFIG_MAP, "cluster-autoscaler-status", "kube-system")
    await world.kubectl("delete", "limitrange", "defaults", "-n", "vision")

    guide = Guide("gitops.md", world.plane)
    script = guide.left.pop()
    await guide.run(script)
    await world.wait_hard(
        "vision",
        {"pods": "100", "requests.cpu": "16", "requests.memory": "64Gi", f"requests.{GPU}": "16"},
        "team",
    )
    before = (await world.api.get(RESOURCE_QUOTA, "team", "vision"))["spec"]
    await guide.run(script)
    assert (await world.api.get(RESOURCE_QUOTA, "team", "vision"))["spec"] == before
    await world.kubectl("delete", "events", "--all", "-n", "vision")


async def test_devices_that_are_not_shared_are_once_its_policy_is_applied(world, queue):
    async def finding():
        reader = await world.user("fleetshare-reader")
        done = await fleetshare("doctor", "--kubeconfig", reader, "-o", "json")
        return next(each for each in json.loads(done.stdout)["findings"] if each["check"] == "devices")

    await world.node(**{TPU: 4})
    a, fixed = await queue.tenant(), await world.tenant()
    found = await finding()
    assert found["level"] == "warning" and f"{TPU} 4" in found["message"]
    assert found["manifest"]["spec"]["reclaimAfter"] == "0"
    await world.kubectl("apply", "-f", "-", stdin=json.dumps(found["manifest"]).encode())
    shares = {"requests.cpu": "8", "requests.memory": "32Gi", f"requests.{GPU}": "4", f"requests.{TPU}": "2"}
    await world.wait_hard(fixed, shares)

    for number in range(3):
        made = pod(a, f"p{number}")
        made["spec"]["containers"][0]["resources"]["limits"] = {TPU: 1}
        await world.api.create(made)
    await queue.wait(a, Running=2, Gated=1)
    assert (await finding())["level"] == "ok"
