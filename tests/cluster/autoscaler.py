"""A small autoscaler: it adds a node to the first group that could take an unschedulable pod."""

import asyncio
import itertools
from contextlib import asynccontextmanager

from fleetshare.kube.kinds import NODE, POD
from tests.helpers import GPU


def could_use(pod, labels):
    """Like Karpenter, it does nothing for a pod whose affinity names nodes."""
    spec = pod["spec"]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    return spec.get("nodeSelector", {}).items() <= labels.items() and any(
        "matchFields" not in term
        and all(
            (labels.get(each["key"]) in each["values"]) == (each["operator"] == "In")
            for each in term.get("matchExpressions", ())
        )
        for term in terms
    )


class Autoscaler:
    def __init__(self, world, groups):
        """`groups` are the labels of nodes with 4 GPUs. There is no maximum, so only we keep to one."""
        self.sold_out = []
        """The groups for which no node comes."""
        self._world, self._groups, self._numbers = world, groups, itertools.count()

    async def run(self):
        while True:
            for labels in self._groups:
                if labels not in self.sold_out and await self._is_needed(labels):
                    await self._world.node(f"scaled-{next(self._numbers)}", 4, labels)
                    break
            await asyncio.sleep(0.3)

    async def _is_needed(self, labels):
        """Only if no node of the group has a GPU free, since the scheduler may not have got round to it."""
        pods, nodes = await self._world.api.items(POD), await self._world.api.items(NODE)
        own = [each for each in nodes if labels.items() <= each["metadata"]["labels"].items()]
        names = {each["metadata"]["name"] for each in own}
        if sum(each["spec"].get("nodeName") in names for each in pods) < sum(
            int(each["status"]["allocatable"].get(GPU, 0)) for each in own
        ):
            return False
        return any(
            could_use(pod, labels)
            for pod in pods
            for condition in pod["status"].get("conditions", ())
            if condition.get("reason") == "Unschedulable"
        )


@asynccontextmanager
async def autoscaler(world, *groups, sold_out=()):
    made = Autoscaler(world, groups or [{}])
    made.sold_out += sold_out
    async with asyncio.TaskGroup() as group:
        task = group.create_task(made.run())
        yield made
        task.cancel()
