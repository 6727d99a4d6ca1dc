"""A real API server as an OCM hub, and short ways to put things there and wait for the manager."""

import asyncio
import itertools
from contextlib import suppress

import yaml

from fleetshare.addon import AddonManager, AgentAddon, AgentAddonOptions, Client, ConflictError, Kind, names
from fleetshare.addon.status import condition
from fleetshare.addon.versions import Api
from fleetshare.kube import kubeconfig
from fleetshare.kube.kinds import EVENT, NAMESPACE
from tests.addon import crds, klusterlet
from tests.helpers import EXAMPLES, eventually

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
CLUSTER_ROLE = Kind(names.ROLE.api_version, "ClusterRole", "clusterroles")
CLUSTER_ROLE_BINDING = Kind(names.ROLE.api_version, "ClusterRoleBinding", "clusterrolebindings")
SIGNER = "example.com/metrics"

_numbers = itertools.count(100)


def config_map(name, size=0, **annotations):
    return CONFIG_MAP.new(
        name, "ns", {"annotations": annotations} if annotations else None, data={"text": "x" * size}
    )


def workload(kind, name, annotations=None, **spec):
    pod = {"containers": [{"name": "main", "image": "quay.io/team/agent:1"}]}
    head = Kind("batch/v1" if kind == "Job" else "apps/v1", kind, "")
    return head.new(
        name,
        "ns",
        {"annotations": annotations} if annotations else None,
        spec={"template": {"spec": pod}, **spec},
    )


class Fixed(AgentAddon):
    """Its manifests are `objects`, or what that returns if it is a function."""

    def __init__(self, objects=None, **options):
        self.options = AgentAddonOptions(name=f"addon-{next(_numbers)}", **options)
        self.name, self.objects, self.calls = self.options.name, objects or [config_map("a")], 0

    def manifests(self, cluster, addon):
        self.calls += 1
        return self.objects(cluster, addon) if callable(self.objects) else self.objects


class CountingClient(Client):
    writes = 0

    async def request(self, method, *arguments, **options):
        self.writes += method != "GET"
        return await super().request(method, *arguments, **options)


class Hub:
    def __init__(self, plane, version="v1beta1"):
        self.plane, self.client, self.api = plane, plane.admin, Api(version)
        self._tasks = []

    async def install(self):
        """With the example's rights, those for a custom signer, and a klusterlet's right to make requests."""
        await crds.install(self.client, crds.of_hub(self.api.version))
        for each in yaml.safe_load_all((EXAMPLES / "helloworld" / "hub.yaml").read_text()):
            await self.client.apply(
                each | {"apiVersion": each["apiVersion"].replace("v1beta1", self.api.version)}
            )
        group = {"apiGroups": ["certificates.k8s.io"]}
        signing = [
            group | {"resources": ["signers"], "resourceNames": [SIGNER], "verbs": ["approve", "sign"]},
            group | {"resources": ["certificatesigningrequests/status"], "verbs": ["patch"]},
        ]
        await self._grant("signing", signing, "system:serviceaccounts:default")
        asking = [group | {"resources": ["certificatesigningrequests"], "verbs": ["create", "get"]}]
        await self._grant("asking", asking, f"{names.IDENTITY}:managed-clusters")
        token = await self.plane.token("default", "helloworld-controller")
        self.kubeconfig = self.plane.write_kubeconfig("addon-manager", {"token": token})
        return self

    async def _grant(self, name, rules, group):
        await self.client.apply(CLUSTER_ROLE.new(name, rules=rules))
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
        await self.client.apply(
            CLUSTER_ROLE_BINDING.new(name, roleRef=role, subjects=[{"kind": "Group", "name": group}])
        )

    def start(self, *agents, **options):
        self.own = client = CountingClient(kubeconfig.find(self.kubeconfig))
        self.manager = manager = AddonManager(client, **options)
        for agent in agents:
            manager.add_agent(agent)

        async def serve():
            async with client:
                await manager.serve()

        self._tasks.append(asyncio.create_task(serve()))

    async def stop(self):
        while self._tasks:
            self._tasks[-1].cancel()
            with suppress(asyncio.CancelledError):
                await self._tasks.pop()

    async def cluster(self, name=None, **metadata):
        name = name or f"cluster-{next(_numbers)}"
        await self.client.apply(NAMESPACE.new(name))
        await self.client.apply(names.CLUSTER.new(name, metadata=metadata, spec={"hubAcceptsClient": True}))
        return name

    async def enable(self, agent, cluster=None, annotations=None, **spec):
        """Return the cluster, by default a new one."""
        cluster = cluster or await self.cluster()
        await self.client.create(
            self.api.addon.new(agent.name, cluster, {"annotations": annotations or {}}, spec=spec)
        )
        return cluster

    async def addon(self, agent, cluster):
        return await self.client.find(self.api.addon, agent.name, cluster)

    async def status(self, agent, cluster):
        return (await self.addon(agent, cluster)).get("status", {})

    async def set_status(self, agent, cluster, change):
        """As another writer does."""

        async def written():
            addon = await self.addon(agent, cluster)
            unchanged = {"resourceVersion": addon["metadata"]["resourceVersion"]}
            with suppress(ConflictError):
                patch = {"metadata": unchanged, "status": change(addon.get("status", {}))}
                return await self.client.patch(self.api.addon, agent.name, cluster, patch, "status")

        await eventually(written)

    async def says(self, agent, cluster, kind, status, reason, naming=""):
        """Wait for a condition, and return its message."""

        async def found():
            seen.update(condition(await self.status(agent, cluster), kind))
            return (
                seen.get("status"),
                seen.get("reason"),
                naming if naming in seen.get("message", "") else seen,
            )

        seen = {}
        await eventually(found, (status, reason, naming))
        return seen["message"]

    async def works(self, agent, cluster):
        """By name, less the part that names the add-on."""
        found = await self.client.items(names.WORK, cluster, labelSelector=f"{names.ADDON_NAME}={agent.name}")
        return {each["metadata"]["name"].removeprefix(f"addon-{agent.name}-"): each for each in found}

    async def holds(self, agent, cluster, expected):
        """Wait until its works hold objects of these names, and return the works."""

        async def layout():
            works = (await self.works(agent, cluster)).items()
            return {
                name: [o["metadata"]["name"] for o in each["spec"]["workload"]["manifests"]]
                for name, each in works
            }

        await eventually(layout, expected)
        return await self.works(agent, cluster)

    async def report(self, agent, cluster, name="deploy-0", **options):
        async def work():
            return (await self.works(agent, cluster)).get(name)

        await klusterlet.report(self.client, await eventually(work), **options)

    async def render(self, agent, objects=None, times=1):
        """Wait for so many more renders. All but the last have then been acted on."""
        agent.objects = agent.objects if objects is None else objects
        for _ in range(times):
            before = agent.calls

            async def has_rendered(before=before):
                self.manager.trigger(agent.name)
                return agent.calls > before

            await eventually(has_rendered)

    async def events(self, cluster, reason):
        return [
            each["message"]
            for each in await self.client.items(EVENT, cluster, fieldSelector=f"reason={reason}")
        ]
