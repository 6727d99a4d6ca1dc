"""Install and uninstall. Neither touches an object that has one of our names and is not ours."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from fleetshare.admission import webhooks
from fleetshare.admission.certificates import PROVIDED, SECRET_NAME
from fleetshare.api import catalog
from fleetshare.api.limits import ALLOCATOR_QUOTA
from fleetshare.cluster import (
    LEASE_NAME,
    MANAGED_BY_US,
    SYSTEM_NAMESPACE,
    custom,
    model_limits,
    quotas,
    status,
)
from fleetshare.cluster.problems import Problem, without_token
from fleetshare.cluster.queueing import gates
from fleetshare.install import manifests
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ConflictError, KubeError, NotFoundError
from fleetshare.kube.kinds import (
    CRD,
    DEPLOYMENT,
    LEASE,
    NAMESPACE,
    POD,
    RESOURCE_QUOTA,
    SECRET,
    Json,
    Key,
    kind_of,
)

Report = Callable[[str], None]

_WAIT_SECONDS = 90
_LAPSE_SECONDS = 5  # for the API server to stop calling a webhook that was deleted
_UNINSTALLED = Problem(
    "Uninstalled", "Fleetshare is uninstalled; `fleetshare install` puts this in force again."
)


async def install(client: Client, wanted: Sequence[Json], report: Report) -> None:
    found = [await _find(client, manifest) for manifest in wanted]
    foreign = [each for each in found if each and not _is_ours(each)]
    if in_the_way := [_label(each) for each in foreign if each["kind"] != NAMESPACE.kind]:
        raise KubeError(
            f"nothing was installed, because these exist and are not ours: {', '.join(in_the_way)}. "
            f"To hand one over, annotate it {quotas.ADOPT}=true"
        )
    for manifest, present in zip(wanted, found, strict=True):
        if present in foreign:
            report(f"{_label(manifest)} exists, and is left as it is")
            continue
        applied = await client.apply(manifest)
        same = (
            present is not None
            and present["metadata"]["resourceVersion"] == applied["metadata"]["resourceVersion"]
        )
        report(f"{_label(manifest)} {'unchanged' if same else 'configured' if present else 'created'}")

    async def established() -> bool:
        live = [
            await client.get(CRD, each["metadata"]["name"]) for each in wanted if each["kind"] == CRD.kind
        ]
        conditions = [crd.get("status", {}).get("conditions") or () for crd in live]
        return all(
            any((c["type"], c["status"]) == ("Established", "True") for c in each) for each in conditions
        )

    await _wait(established, "the CRDs are not established; `kubectl describe crd` says why")


async def uninstall(client: Client, report: Report) -> None:
    """Remove the controller and undo its work. The CRDs and the namespace stay, for what users keep there."""
    # The webhook fails closed, so it goes before the replicas, and after their right to put it back.
    # Rights take a moment to lapse, so it is looked for once more at the end.
    *rest, deployment = manifests.controller(manifests.DEFAULT_IMAGE)
    binding = next(each for each in rest if each["kind"] == "ClusterRoleBinding")
    hooks = [kind.new(webhooks.NAME) for kind in (webhooks.GATING, webhooks.CONFIGURATION)]
    for manifest in (
        binding,
        *hooks,
        deployment,
        *reversed(rest),
        *hooks,
        SECRET.new(SECRET_NAME, SYSTEM_NAMESPACE),
    ):
        if (present := await _find(client, manifest)) and _is_ours(present):
            await _remove(client, present)
            report(f"{_label(manifest)} deleted")
        elif present:
            report(f"{_label(manifest)} is not ours, and is left as it is")
    await client.delete(LEASE, LEASE_NAME, SYSTEM_NAMESPACE)

    stuck = await _ungate(client, report)
    for item in await client.items(RESOURCE_QUOTA):
        try:
            await _give_back(client, item, report)
        except ApiError as error:
            stuck.append("resourcequota/{name} in {namespace}: ".format_map(item["metadata"]) + str(error))
    await _mark_uninstalled(client)
    if stuck:
        raise KubeError(
            "\n".join(
                ["these were not set free or given back; remove what refuses, and run this again:", *stuck]
            )
        )


async def _ungate(client: Client, report: Report) -> list[str]:
    """Return what could not be."""
    pending = await client.items(POD, fieldSelector="spec.nodeName=")
    gated = [
        (each["metadata"]["namespace"], each["metadata"]["name"]) for each in pending if gates.has_gate(each)
    ]
    deadline, stuck, slots = time.monotonic() + _LAPSE_SECONDS, dict[Key, str](), asyncio.Semaphore(16)

    async def lift(key: Key) -> None:
        async with slots:
            while True:
                try:
                    await gates.lift(client, key)
                except NotFoundError:
                    pass
                except ApiError as error:
                    if time.monotonic() < deadline:
                        await asyncio.sleep(0.1)
                        continue
                    stuck[key] = without_token(str(error))
                return

    await asyncio.gather(*map(lift, gated))
    for namespace, count in sorted(Counter(key[0] for key in gated if key not in stuck).items()):
        report(f"{count} waiting pod{'s' * (count != 1)} in {namespace} released")
    return [f"pod/{name} in {namespace}: {why}" for (namespace, name), why in stuck.items()]


async def _mark_uninstalled(client: Client) -> None:
    for definition in catalog.DEFINITIONS:
        if await client.find(CRD, f"{definition.plural}.{definition.group}"):
            for item in await client.items(kind := custom.kind(definition)):
                subject = custom.from_manifest(definition, item)
                if subject and definition is ALLOCATOR_QUOTA and quotas.carries_models(subject.meta):
                    await model_limits.remove(client, subject.meta)
                elif subject:
                    cleared = dict.fromkeys(subject.status) | {
                        "conditions": [status.condition(subject, [_UNINSTALLED], "")]
                    }
                    await client.patch(
                        kind, subject.meta.name, subject.meta.namespace, {"status": cleared}, "status"
                    )


async def _remove(client: Client, present: Json) -> None:
    meta = present["metadata"]
    options: Json = {"preconditions": {"uid": meta["uid"]}}
    if present["kind"] == DEPLOYMENT.kind:
        options["propagationPolicy"] = "Foreground"  # it goes last, so then no replica is still writing
    await client.delete(kind_of(present), meta["name"], meta.get("namespace", ""), options)

    async def gone() -> bool:
        return await _find(client, present) is None

    await _wait(gone, f"{_label(present)} is still being deleted; run this again once it is gone")


async def _give_back(client: Client, item: Json | None, report: Report) -> None:
    while item is not None and (quota := quotas.from_manifest(item)).mark:
        try:
            await quotas.give_back(client, quota)
        except (ConflictError, NotFoundError):
            item = await client.find(RESOURCE_QUOTA, quota.name, quota.namespace)
            continue
        own = ", ".join(f"{key}={value}" for key, value in sorted(quota.own_values.items())) or "none"
        done = "deleted" if quota.mark.created else f"has its own values again: {own}"
        report(f"resourcequota/{quota.name} in {quota.namespace} {done}")
        return


async def _wait(done: Callable[[], Awaitable[bool]], otherwise: str) -> None:
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            while not await done():
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise KubeError(otherwise) from None


async def _find(client: Client, manifest: Json) -> Json | None:
    meta = manifest["metadata"]
    return await client.find(kind_of(manifest), meta["name"], meta.get("namespace", ""))


def _is_ours(present: Json) -> bool:
    meta = present["metadata"]
    if PROVIDED in meta.get("annotations", {}):
        return False
    handed_over = bool(quotas.asks_for_adoption(meta.get("annotations", {})))
    return handed_over or bool(MANAGED_BY_US.items() <= meta.get("labels", {}).items())


def _label(manifest: Json) -> str:
    return f"{manifest['kind'].lower()}/{manifest['metadata']['name']}"
