"""Copy the ConfigMaps of this cluster's namespace on the hub into `default`."""

import asyncio

from fleetshare.addon import Client, Kind, LeaseUpdater, WorkQueue, connect, watch
from helloworld import NAME

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
TARGET = "default"
OURS = {"app.kubernetes.io/managed-by": NAME}


class Copier:
    def __init__(self, hub: Client, local: Client, cluster: str) -> None:
        self.local, self.cluster = local, cluster
        self.queue = WorkQueue("configmaps", self.reconcile)
        self.originals = watch(hub, CONFIG_MAP, lambda key, *_: self.queue.add(key[1]), namespace=cluster)
        self.copies = watch(local, CONFIG_MAP, lambda key, *_: self.queue.add(key[1]), namespace=TARGET)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for informer in (self.originals, self.copies):
                group.create_task(informer.run())
            # Before the first list, every copy would look as if its original were gone.
            await self.originals.synced.wait()
            await self.copies.synced.wait()
            await self.queue.run()

    async def reconcile(self, name: str) -> None:
        """If this raises, the queue calls it again."""
        original = self.originals.records.get((self.cluster, name))
        copy = self.copies.records.get((TARGET, name))
        if copy and not OURS.items() <= copy["metadata"].get("labels", {}).items():
            return
        content = {field: (original or {}).get(field) for field in ("data", "binaryData")}
        if original and not copy:
            await self.local.create(CONFIG_MAP.new(name, TARGET, {"labels": OURS}, **content))
        elif original and copy and any(copy.get(field) != value for field, value in content.items()):
            await self.local.replace(copy | content)
        elif copy and not original:
            unchanged = {key: copy["metadata"][key] for key in ("uid", "resourceVersion")}
            await self.local.delete(CONFIG_MAP, name, TARGET, {"preconditions": unchanged})


async def main(hub_kubeconfig: str, kubeconfig: str | None, cluster: str, namespace: str) -> None:
    async with connect(hub_kubeconfig) as hub, connect(kubeconfig) as local:
        copier = Copier(hub, local, cluster)
        lease = LeaseUpdater(local, NAME, namespace, health_check=copier.originals.synced.is_set)
        await asyncio.gather(copier.run(), lease.run())
