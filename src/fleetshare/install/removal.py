"""Uninstall. That touches no object that has one of our names and is not ours."""

from collections.abc import Iterable
from contextlib import suppress

from fleetshare.addon.versions import Api
from fleetshare.admission import webhooks
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.api import catalog
from fleetshare.api.fleet import FLEET_ALLOCATOR
from fleetshare.api.limits import ALLOCATOR_QUOTA
from fleetshare.api.listing import LISTING
from fleetshare.cluster import LEASE_NAME, PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.config import fleet_allocators
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import model_limits, quota_writes, quotas
from fleetshare.install import agent, freeing, helm, hub, manifests, marking
from fleetshare.install.apply import Report, find, is_ours, label, refuse_helms, wait
from fleetshare.install.rights import ROLE_BINDING
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import is_served
from fleetshare.kube.errors import ApiError, ConflictError, KubeError, NotFoundError
from fleetshare.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    LEASE,
    RESOURCE_QUOTA,
    SECRET,
    Json,
    controlled_by,
    kind_of,
)
from fleetshare.kube.leader import depose

_UNINSTALLED = Problem(
    "Uninstalled", "Fleetshare is uninstalled; `fleetshare install` puts this in force again."
)
_HUB_UNINSTALLED = Problem(
    "Uninstalled",
    "The hub is uninstalled, so slices stand still; `fleetshare install --hub` moves them again.",
)
HOOKS = [kind.new(webhooks.NAME) for kind in (webhooks.GATING, webhooks.CONFIGURATION)]
_CERTIFICATE = SECRET.new(SECRET_NAME, SYSTEM_NAMESPACE)


async def uninstall(client: Client, report: Report) -> None:
    """Remove the controller and undo its work. The CRDs and the namespace stay, for what users keep there."""
    refuse_helms(await client.find(DEPLOYMENT, manifests.NAME, SYSTEM_NAMESPACE), "uninstall")
    # The webhook fails closed, so it goes before the replicas, and after their right to put it back.
    # Rights take a moment to lapse, so it is looked for once more at the end.
    *rest, deployment = manifests.controller(manifests.DEFAULT_IMAGE)
    binding = next(each for each in rest if each["kind"] == "ClusterRoleBinding")
    await remove_all(
        client,
        [binding, *HOOKS, deployment, *reversed(rest), *agent.rights(), *HOOKS, _CERTIFICATE],
        report,
    )
    await client.delete(LEASE, LEASE_NAME, SYSTEM_NAMESPACE)
    await _undo(client, report)
    await helm.offer_crds(client)


async def leave(client: Client, report: Report) -> None:
    """The pre-delete hook of the add-on and of Helm. They remove the replicas only afterwards."""
    await _stop(client, manifests.NAME, LEASE_NAME)
    await remove_all(client, [*HOOKS, _CERTIFICATE], report)
    await _undo(client, report)


async def uninstall_hub(client: Client, report: Report) -> None:
    """The clusters go on with the slices that they have."""
    refuse_helms(await client.find(DEPLOYMENT, hub.NAME, SYSTEM_NAMESPACE), "uninstall")
    await _refuse_addons(client)
    await remove_all(client, reversed(hub.manifests(manifests.DEFAULT_IMAGE)), report)
    await client.delete(LEASE, hub.NAME, SYSTEM_NAMESPACE)
    await _undo_hub(client, report)
    await helm.offer_crds(client)


async def leave_hub(client: Client, report: Report) -> None:
    """Helm's pre-delete hook."""
    await _refuse_addons(client)
    await _stop(client, hub.NAME, hub.NAME)
    await _undo_hub(client, report)


async def _stop(client: Client, name: str, lease: str) -> None:
    if deployment := await client.find(DEPLOYMENT, name, SYSTEM_NAMESPACE):
        await depose(
            client, SYSTEM_NAMESPACE, lease, controlled_by(DEPLOYMENT, name, deployment["metadata"]["uid"])
        )


async def _refuse_addons(client: Client) -> None:
    for api in map(Api, ("v1beta1", "v1alpha1")):
        if await is_served(client, api.addon):
            if left := await client.items(api.addon, fieldSelector=f"metadata.name={manifests.NAME}"):
                names = ", ".join(each["metadata"]["namespace"] for each in left[:10])
                cure = f"remove the add-on {manifests.NAME} from them first, which takes a running hub"
                raise KubeError(
                    f"nothing was removed, because clusters still have the add-on ({names}); {cure}"
                )
            return


async def _undo_hub(client: Client, report: Report) -> None:
    bound = hub.kueue_binding("")
    bindings = await client.items(ROLE_BINDING, fieldSelector=f"metadata.name={bound['metadata']['name']}")
    await remove_all(client, (bound | each for each in bindings), report)
    await marking.mark(client, [FLEET_ALLOCATOR], _HUB_UNINSTALLED, keep_figures=False)


async def remove_all(client: Client, wanted: Iterable[Json], report: Report) -> None:
    for manifest in wanted:
        if (present := await find(client, manifest)) and is_ours(present):
            await _remove(client, present)
            report(f"{label(manifest)} deleted")
        elif present:
            report(f"{label(manifest)} is not ours, and is left as it is")


async def _undo(client: Client, report: Report) -> None:
    if await client.delete(CONFIG_MAP, PAUSE, SYSTEM_NAMESPACE):
        report(f"configmap/{PAUSE} deleted")
    stuck = await freeing.set_free(client, report)
    with suppress(NotFoundError):  # of the CRD
        for each in map(fleet_allocators.from_manifest, await client.items(fleet_allocators.KIND)):
            if each.mark is not None:
                done = (
                    "deleted" if await fleet_allocators.give_back(client, each) else "has its own spec again"
                )
                report(f"quotaallocator/{each.name} in {each.namespace} {done}")
    for item in await client.items(RESOURCE_QUOTA):
        try:
            await _give_back(client, item, report)
        except ApiError as error:
            stuck.append("resourcequota/{name} in {namespace}: ".format_map(item["metadata"]) + str(error))
    for limit in await marking.subjects(client, ALLOCATOR_QUOTA):
        if quotas.carries_models(limit.meta):
            await model_limits.remove(client, limit.meta)
    for listing in await marking.subjects(client, LISTING):
        await client.delete(custom.kind(LISTING), listing.meta.name, listing.meta.namespace)
    await marking.mark(client, catalog.OF_CLUSTER, _UNINSTALLED, keep_figures=False)
    if stuck:
        raise KubeError(
            "\n".join(
                ["these were not set free or given back; remove what refuses, and run this again:", *stuck]
            )
        )


async def _remove(client: Client, present: Json) -> None:
    meta = present["metadata"]
    options: Json = {"preconditions": {"uid": meta["uid"]}}
    if present["kind"] == DEPLOYMENT.kind:
        options["propagationPolicy"] = "Foreground"  # it goes last, so then no replica is still writing
    await client.delete(kind_of(present), meta["name"], meta.get("namespace", ""), options)

    async def gone() -> bool:
        return await find(client, present) is None

    await wait(gone, f"{label(present)} is still being deleted; run this again once it is gone")


async def _give_back(client: Client, item: Json | None, report: Report) -> None:
    while item is not None and (quota := quotas.from_manifest(item)).mark:
        try:
            await quota_writes.give_back(client, quota)
        except (ConflictError, NotFoundError):
            item = await client.find(RESOURCE_QUOTA, quota.name, quota.namespace)
            continue
        own = ", ".join(f"{key}={value}" for key, value in sorted(quota.own_values.items())) or "none"
        done = "deleted" if quota.mark.created else f"has its own values again: {own}"
        report(f"resourcequota/{quota.name} in {quota.namespace} {done}")
        return
