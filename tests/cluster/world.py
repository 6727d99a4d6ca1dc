"""Short ways to put things into the sandbox and to wait for what the controller makes of them."""

import itertools
import json

import aiohttp

from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.admission.webhooks import CONFIGURATION, GATING
from fleetshare.api import catalog, limits, sharing
from fleetshare.cluster import LEASE_NAME, PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.demo import rig
from fleetshare.install.rights import granting
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DEVICE_CLASS,
    DISRUPTION_BUDGET,
    EVENT,
    JOB,
    LEASE,
    NODE,
    POD,
    RESOURCE_QUOTA,
    RESOURCE_SLICE,
    SECRET,
    SERVICE_ACCOUNT,
    Kind,
)
from fleetshare.sandbox import nodes
from tests.helpers import GPU, eventually, fleetshare, run

CONTROLLER_USER = f"system:serviceaccount:{SYSTEM_NAMESPACE}:fleetshare"
ALLOCATOR, GROUP, POLICY = map(custom.kind, (sharing.ALLOCATOR, sharing.GROUP, sharing.POLICY))
GPU_QUOTA, ALLOCATOR_QUOTA, JOB_QUOTA = map(custom.kind, limits.LIMITS)

REPLICA_SET, STATEFUL_SET, DAEMON_SET = (
    Kind("apps/v1", kind, f"{kind.lower()}s") for kind in ("ReplicaSet", "StatefulSet", "DaemonSet")
)
WORKLOADS = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, DAEMON_SET, JOB, DISRUPTION_BUDGET)

_numbers = itertools.count(1000)


def pod(namespace, name, gpu=0, cpu="100m", memory="1Mi", metadata=None, **spec):
    resources = {"requests": {"cpu": cpu, "memory": memory}, "limits": {GPU: gpu} if gpu else {}}
    containers = [{"name": "main", "image": "none", "resources": resources}]
    return POD.new(name, namespace, metadata, spec={"containers": containers, **spec})


async def refusal(request):
    """The message with which the API server refuses a request, or None if it does not."""
    try:
        await request
    except ApiError as error:
        return str(error)
    return None


class Replica:
    def __init__(self, process):
        self.process = process

    def logs(self):
        """Fails unless every complete line is JSON."""
        return [json.loads(line) for line in self.process.log.read_text().split("\n")[:-1]]

    async def logged(self, message, seconds=30, **fields):
        async def matching():
            assert self.process.exit_status is None or self.logs(), self.process.log.read_text()
            return [
                line for line in self.logs() if line["message"] == message and fields.items() <= line.items()
            ]

        return (await eventually(matching, seconds=seconds))[-1]

    def has_led(self):
        return any(line["message"] == "leading" for line in self.logs())

    async def http(self, path):
        address = (await self.logged("listening", flag="--http-listen"))["address"]
        async with aiohttp.request("GET", f"http://{address}{path}") as response:
            return response.status, await response.text()

    async def exited(self):
        async def status():
            return self.process.exit_status is not None

        await eventually(status)
        return self.process.exit_status


class World:
    def __init__(self, plane, controller_kubeconfig, audit_log=None):
        self.plane, self.api, self.controller_kubeconfig = plane, plane.admin, controller_kubeconfig
        self.replicas = []
        self._audit_log = audit_log
        self._audit_start = audit_log.stat().st_size if audit_log else 0

    def start(self, *flags, kubeconfig=None):
        """Start a controller under the RBAC that we ship."""
        name = f"controller-{next(_numbers)}"
        process = rig.start_controller(
            self.plane, kubeconfig or self.controller_kubeconfig, *flags, name=name
        )
        self.replicas.append(Replica(process))
        return self.replicas[-1]

    async def crash(self, replica):
        """Kill it, and spare its successor the wait for the Lease."""
        replica.process.kill()
        await self.api.delete(LEASE, LEASE_NAME, SYSTEM_NAMESPACE)

    async def kubectl(self, *arguments, **options):
        return await run(
            self.plane.programs / "kubectl", "--kubeconfig", self.plane.kubeconfig, *arguments, **options
        )

    async def user(self, role, namespace="", server=""):
        """The kubeconfig of someone who has this ClusterRole and no other: in one namespace, or in all."""
        name = f"user-{next(_numbers)}"
        await self.api.create(SERVICE_ACCOUNT.new(name, "default"))
        subject = {"kind": SERVICE_ACCOUNT.kind, "name": name, "namespace": "default"}
        binding = granting(name, namespace, [], subject)[1]
        await self.api.create(
            binding | {"roleRef": binding["roleRef"] | {"kind": "ClusterRole", "name": role}}
        )
        return self.plane.write_kubeconfig(name, {"token": await self.plane.token("default", name)}, server)

    async def faults(self):
        """What `doctor` finds, by check."""
        done = await fleetshare("doctor", "--kubeconfig", self.plane.kubeconfig, "-o", "json", status=None)
        found = {
            each["check"]: each for each in json.loads(done.stdout)["findings"] if each["level"] == "fault"
        }
        assert done.returncode == bool(found)
        return found

    async def node(self, name="node", gpu=8, labels=None, **allocatable):
        room = {"cpu": 16, "memory": "64Gi", **({GPU: gpu} if gpu else {}), **allocatable}
        return await self.api.create(nodes.node(name, room, labels))

    async def namespace(self):
        """Names sort in the order in which they are made."""
        name = f"ns-{next(_numbers)}"
        await self.plane.create_namespace(name)
        return name

    async def tenant(self, namespace=None, name="a", **spec):
        namespace = namespace or await self.namespace()
        await self.api.create(ALLOCATOR.new(name, namespace, spec=spec))
        return namespace

    async def quota(self, namespace, name, hard, annotations=None, **spec):
        metadata = {"annotations": annotations or {}}
        return await self.api.create(
            RESOURCE_QUOTA.new(name, namespace, metadata, spec={"hard": hard, **spec})
        )

    async def limit(self, kind, hard, namespace=None, name="l", **spec):
        """Add a hard limit, by default in a new namespace, and wait until it is enforced."""
        namespace = namespace or await self.namespace()
        await self.api.create(kind.new(name, namespace, spec={"hard": hard, **spec}))
        await self.ready(namespace, name=name, kind=kind)
        return namespace

    async def wait_used(self, namespace, kind, expected, name="l", seconds=30):
        """Wait for this usage, with no reservation left."""

        async def books():
            status = await self.status(namespace, name, kind)
            return status.get("used"), status.get("reservations")

        await eventually(books, (expected, None), seconds)

    async def reviews(self, *replicas):
        """How many reviews of pods and claims the replicas have answered."""
        lines = [
            line
            for each in replicas or self.replicas
            for line in (await each.http("/metrics"))[1].split("\n")
        ]
        return sum(float(line.split()[1]) for line in lines if line.startswith("fleetshare_reviews_total"))

    async def freeze_quotas(self, namespace, name="quota-a"):
        return await self.freeze(RESOURCE_QUOTA, namespace, name)

    async def freeze(self, kind, namespace, name="fleetshare"):
        """Have a policy refuse updates of a namespace's objects of this kind. Return what lifts it."""
        group = "admissionregistration.k8s.io/v1"
        policy = Kind(group, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
        binding = Kind(group, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")
        rule = {
            "apiGroups": [kind.group],
            "apiVersions": ["*"],
            "operations": ["UPDATE"],
            "resources": [kind.plural],
        }
        check = {"expression": f"request.namespace != '{namespace}'", "message": "frozen for the audit"}
        spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
        await self.api.create(policy.new(namespace, spec=spec))
        await self.api.create(
            binding.new(namespace, spec={"policyName": namespace, "validationActions": ["Deny"]})
        )

        async def frozen():
            return await refusal(self.edit(namespace, name, kind)) is not None

        async def thaw():
            await self.api.delete(binding, namespace)
            await eventually(frozen, False)

        await eventually(frozen)
        return thaw

    async def edit(self, namespace, name="a", kind=ALLOCATOR, **spec):
        await self.api.patch(kind, name, namespace, {"spec": spec})

    async def hard(self, namespace, name="quota-a"):
        quota = await self.api.find(RESOURCE_QUOTA, name, namespace)
        return quota["spec"].get("hard", {}) if quota else "absent"

    async def wait_hard(self, namespace, expected, name="quota-a"):
        await eventually(lambda: self.hard(namespace, name), expected)

    async def status(self, namespace, name="a", kind=ALLOCATOR):
        return (await self.api.get(kind, name, namespace)).get("status", {})

    async def wait_shares(self, expected, resource=GPU, seconds=30):
        """Wait for `status.share` by namespace, which is written once the quota is in force."""

        async def shares():
            return {ns: (await self.status(ns)).get("share", {}).get(resource) for ns in expected}

        await eventually(shares, {ns: str(amount) for ns, amount in expected.items()}, seconds)

    async def ready(self, namespace, reason="InForce", name="a", kind=ALLOCATOR):
        """Wait for the Ready condition of the current generation to give `reason`. Return its message."""
        condition = {}

        async def current():
            if not (found := await self.api.find(kind, name, namespace)):
                return "absent"
            condition.update(next(iter(found.get("status", {}).get("conditions", [])), {}))
            return (
                condition.get("observedGeneration") == found["metadata"]["generation"] and condition["reason"]
            )

        await eventually(current, reason)
        assert (condition["type"], condition["status"]) == ("Ready", str(reason == "InForce"))
        return condition["message"]

    async def events(self, namespace, reason):
        """The messages of our Events with this reason, by the name of their subject."""
        found = await self.api.items(EVENT, namespace, fieldSelector=f"reason={reason},source=fleetshare")
        return {each["involvedObject"]["name"]: each["message"] for each in found}

    def writes(self):
        """What the controllers of this test have written so far, by resource, as the API server logged it."""
        with self._audit_log.open() as log:
            log.seek(self._audit_start)
            references = [json.loads(line)["objectRef"] for line in log if line.endswith("\n")]
        return ["/".join(filter(None, (each["resource"], each.get("subresource")))) for each in references]

    async def lease_renewals(self, count):
        """Let time pass by the leader's own clock."""
        goal = self.writes().count("leases") + count

        async def reached():
            return self.writes().count("leases") >= goal

        await eventually(reached)

    async def clean_up(self):
        for replica in self.replicas:
            replica.process.kill()
            print(replica.process.log.read_text()[-20000:])
        for kind in (GATING, CONFIGURATION):
            await self.api.delete(kind, "fleetshare")
        await self.api.delete(CONFIG_MAP, PAUSE, SYSTEM_NAMESPACE)
        await self.api.delete(SECRET, SECRET_NAME, SYSTEM_NAMESPACE)
        for kind in (*map(custom.kind, catalog.DEFINITIONS), RESOURCE_QUOTA, *WORKLOADS, POD, NODE):
            for namespace in {item["metadata"].get("namespace", "") for item in await self.api.items(kind)}:
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                await self.api.request("DELETE", kind.path(namespace), options)

        async def left():
            for namespace in (found := {each["metadata"]["namespace"] for each in await self.api.items(POD)}):
                await self.api.request("DELETE", POD.path(namespace), {"gracePeriodSeconds": 0})
            return len(found)

        await eventually(left, 0)
        for kind in (DEVICE_CLASS, RESOURCE_SLICE):
            await self.api.request("DELETE", kind.path(""))
        await self.api.delete(LEASE, LEASE_NAME, SYSTEM_NAMESPACE)
        for replica in self.replicas:
            assert not [line for line in replica.logs() if "traceback" in line or line["level"] == "error"]
