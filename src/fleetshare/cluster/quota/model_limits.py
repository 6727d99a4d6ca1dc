"""Hold a Quota tenant to what a ResourceQuota cannot see: limits on models, and its share of claimed GPUs.

They are carried by an AllocatorQuota of our own, which the webhook enforces like any other.
"""

from fleetshare.api.limits import ALLOCATOR_QUOTA
from fleetshare.cluster import MANAGED_BY_US
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import quotas
from fleetshare.cluster.status import merge_patch, ready_condition
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import Meta

KIND = custom.kind(ALLOCATOR_QUOTA)


async def hold(
    client: Client, watcher: Watcher, namespace: str, allocator: Meta | None, bounds: Amounts
) -> list[Problem] | None:
    """Return why the bounds are not in force: nothing if they are, and None if that is not known yet."""
    name = quotas.name_for(allocator.name, quotas.MODELS) if allocator and bounds else ""
    present = [
        each.subject for each in watcher.state.limits.of(namespace) if each.definition is ALLOCATOR_QUOTA
    ]
    for each in present:
        if quotas.carries_models(each.meta) and each.meta.name != name:
            await remove(client, each.meta)
    if allocator is None or not bounds:
        return []
    hard = resources.render({f"requests.{key}": n for key, n in bounds.items()})
    owners = [quotas.owner(allocator)]
    current = next((each for each in present if each.meta.name == name), None)
    if current is None:
        metadata = {"labels": MANAGED_BY_US, "ownerReferences": owners}
        watcher.learn(await client.create(KIND.new(name, namespace, metadata, spec={"hard": hard})))
    elif not quotas.carries_models(current.meta):
        cure = "delete or rename it. Until then limits on GPU models and claimed GPUs are not enforced"
        return [Problem("QuotaNameTaken", f"AllocatorQuota {name} exists and is not ours; {cure}.")]
    elif current.spec.hard != hard or owners[0] not in current.meta.owner_references:
        metadata = {"resourceVersion": current.meta.resource_version, "ownerReferences": owners}
        spec = merge_patch({"hard": current.spec.hard}, {"hard": hard})
        watcher.learn(await client.patch(KIND, name, namespace, {"metadata": metadata, "spec": spec}))
    elif (ready := ready_condition(current.status)).get("observedGeneration") == current.meta.generation:
        return [] if ready["status"] == "True" else [Problem(ready["reason"], f"{name}: {ready['message']}")]
    return None


def held(state: State, namespace: str) -> dict[str, int]:
    """The bounds that are written."""
    ours = (each for each in state.limits.of(namespace) if quotas.carries_models(each.subject.meta))
    return {key: n for each in ours for key, n in each.terms.bounds()[0].items()}


async def remove(client: Client, meta: Meta) -> None:
    await client.delete(KIND, meta.name, meta.namespace, {"preconditions": {"uid": meta.uid}})
