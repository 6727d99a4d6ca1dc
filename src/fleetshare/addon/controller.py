"""One term of a manager: its caches, and a queue for each add-on, so that none can hold up another."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from fleetshare.addon import configs, names
from fleetshare.addon.callbacks import Caller
from fleetshare.addon.configs import Configs
from fleetshare.addon.hub import Hub
from fleetshare.addon.options import AgentAddon
from fleetshare.addon.reconciler import Reconciler
from fleetshare.addon.versions import Api
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import Key, Kind
from fleetshare.kube.workqueue import WorkQueue

_WORKERS = 64  # so many clusters' callbacks can hang before the add-on's others have to wait for one
_CONFIG_PATIENCE_SECONDS = 10

log = logging.getLogger(__name__)


class Controller:
    def __init__(self, client: Client, api: Api, agents: Mapping[str, AgentAddon], caller: Caller) -> None:
        registers = any(each.options.registration for each in agents.values())
        self._hub = hub = Hub(client, api, agents, registers=registers, changed=self.changed)
        self._kinds = {name: each.options.supported_configs for name, each in agents.items()}
        kinds = {kind for supported in self._kinds.values() for kind in supported}
        self._informers = {kind: configs.informer(hub, kind, self._config_changed) for kind in kinds}
        self._configs = {name: Configs(hub, each.options, self._informers) for name, each in agents.items()}
        self._queues = {
            name: WorkQueue[str](name, Reconciler(hub, each, self._configs[name], caller).reconcile, _WORKERS)
            for name, each in agents.items()
        }
        self._managements = WorkQueue[str]("management", self._reconcile_management)
        self._ignored: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for informer in (*self._hub.informers, *self._informers.values()):
                group.create_task(informer.run())
            for informer in self._hub.informers:
                await informer.synced.wait()
            log.info("managing add-ons", extra={"addons": list(self._queues), "api": self._hub.api.version})
            group.create_task(self._hub.events.run())
            group.create_task(self._managements.run())
            for name in self._queues:
                group.create_task(self._serve(name))

    def changed(self, key: Key) -> None:
        """Of a cluster and an add-on. An empty name stands for all."""
        cluster, addon = key
        for name in self._queues.keys() & {addon} if addon else self._queues:
            queue, records = self._queues[name], self._hub.addons[name].records
            if not cluster:
                self._managements.add(name)
                clusters = [namespace for namespace, _ in records]
            elif addon:
                clusters = [cluster]
            else:
                clusters = [cluster, *self._hub.hosted.get((cluster, name), ())]
            for each in clusters:
                queue.add(each)

    async def _serve(self, name: str) -> None:
        """A kind of config that cannot be read holds up only the clusters that refer to one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CONFIG_PATIENCE_SECONDS):
                for kind in self._kinds[name]:
                    await self._informers[kind].synced.wait()
        await self._queues[name].run()

    def _config_changed(self, kind: Kind, key: Key) -> None:
        for name in (name for name, kinds in self._kinds.items() if kind in kinds):
            self._managements.add(name)
            for cluster in self._hub.configured.get((name, configs.group_and_resource(kind), key), ()):
                self._queues[name].add(cluster)

    async def _reconcile_management(self, name: str) -> None:
        management = self._hub.managements.records.get(("", name), {"metadata": {}})
        if (
            management["metadata"].get("annotations", {}).get(names.LIFECYCLE, "addon-manager")
            == "addon-manager"
        ):
            self._ignored.discard(name)
        elif name not in self._ignored:
            self._ignored.add(name)
            cure = f"remove the annotation {names.LIFECYCLE} from its ClusterManagementAddOn"
            log.warning(
                "OCM neither installs nor configures this add-on", extra={"addon": name, "cure": cure}
            )
        await self._configs[name].hash_the_defaults()
