"""Does the pool see all that the cluster can give?"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fleetshare.api.sharing import ALLOCATOR, GROUP, POLICY
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.config import unshared
from fleetshare.cluster.config.allocation import allocate
from fleetshare.doctor.findings import Finding, Patient, ok
from fleetshare.engine import resources
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import served
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DEVICE_CLASS,
    NODE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    Kind,
)
from fleetshare.report import words

_NODE_POOL = Kind("karpenter.sh/v1", "NodePool", "nodepools")
_DRA_VERSIONS = "v1", "v1beta2", "v1beta1"
_MOST_NAMED = 5


async def devices(patient: Patient) -> list[Finding]:
    if not patient.is_cluster:
        return []
    watcher = Watcher(patient.client, "")
    for each in (POLICY, GROUP, ALLOCATOR, NODE):
        await watcher.informers[each.kind].load()
    await watcher.load_later_kinds([DEVICE_CLASS, RESOURCE_SLICE])
    if not (found := unshared.find(allocate(watcher.state.snapshot()))):
        return ok("All accelerators of the pool's nodes are shared.")
    spec = await patient.policy_spec() | {"resources": found.resources}
    return [
        Finding("warning", found.message, found.cure, custom.kind(POLICY).new(POLICY.only_name, spec=spec))
    ]


async def autoscaler(patient: Patient) -> list[Finding]:
    if not patient.is_cluster:
        return []
    if not (name := await _autoscaler(patient.client)):
        return ok("No autoscaler is in sight.")
    policy = await patient.policy_spec()
    if not all(map(resources.is_storage, policy.get("capacity", ()))):
        return ok(f"{name} runs here, and the SharePolicy has a capacity.")
    message = (
        f"{name} runs here, and the SharePolicy has no capacity. Pods past the present nodes never reach it."
    )
    patch = '{"spec": {"capacity": {"nvidia.com/gpu": 64}}}'
    cure = (
        f"State the most that it may bring up, in SharePolicy default, like {patch}. Quota tenants need cpu "
        "and memory too."
    )
    return [Finding("fault" if patient.report.tenants else "warning", message, cure)]


async def _autoscaler(client: Client) -> str:
    with suppress(NotFoundError):
        if await client.items(_NODE_POOL):
            return "Karpenter"
    if await client.items(NODE, labelSelector="karpenter.sh/nodepool"):
        return "Karpenter"
    has_status = await client.find(CONFIG_MAP, "cluster-autoscaler-status", "kube-system")
    names = (each["metadata"]["name"] for each in await client.items(DEPLOYMENT, "kube-system"))
    return "Cluster Autoscaler" if has_status or any("cluster-autoscaler" in each for each in names) else ""


async def claims(patient: Patient) -> list[Finding]:
    if not patient.is_cluster:
        return []
    kinds = [replace(RESOURCE_CLAIM, api_version=f"resource.k8s.io/{each}") for each in _DRA_VERSIONS]
    if RESOURCE_CLAIM in (present := await served(patient.client, kinds)):
        return await _uncounted(patient.client)
    found = await patient.client.items(present[0]) if present else []
    of_gpus = (each for each in found if any(map(_is_of_gpus, _device_kinds(each))))
    if not (counts := Counter(each["metadata"]["namespace"] for each in of_gpus)):
        return ok("No GPU is handed out through a DRA claim.")
    where = ", ".join(name for name, _ in counts.most_common(_MOST_NAMED))
    message = (
        f"GPUs are handed out through {words.count(counts.total(), 'DRA claim')}, in {where}. "
        "No share or limit counts those, as the cluster has no resource.k8s.io/v1."
    )
    cure = (
        "Upgrade it to Kubernetes 1.34. Until then, bound claims by a ResourceQuota on "
        "CLASS.deviceclass.resource.k8s.io/devices."
    )
    return [Finding("fault", message, cure)]


async def _uncounted(client: Client) -> list[Finding]:
    await (watcher := Watcher(client, "")).informers[POLICY.kind].load()
    await watcher.load_later_kinds([DEVICE_CLASS, RESOURCE_SLICE])
    if drivers := sorted(filter(_is_of_gpus, watcher.state.models.devices.inventory.others)):
        message = (
            f"No share or limit counts the devices of the DRA driver {words.some(drivers, _MOST_NAMED)}."
        )
        cure = (
            "Name a DeviceClass that selects them, and a resource, in deviceClasses of SharePolicy default."
        )
        return [Finding("fault", message, cure)]
    return ok("All GPUs that can be claimed are counted.")


def _is_of_gpus(name: str) -> bool:
    return "gpu" in name or name.startswith("mig.")


def _device_kinds(value: Any) -> Iterator[str]:
    """The classes that it asks for, and the drivers that answered. Each version nests them otherwise."""
    if isinstance(value, list):
        for each in value:
            yield from _device_kinds(each)
    elif isinstance(value, dict):
        for name, inner in value.items():
            is_kind = name in ("deviceClassName", "driver") and isinstance(inner, str)
            yield from [inner] if is_kind else _device_kinds(inner)
