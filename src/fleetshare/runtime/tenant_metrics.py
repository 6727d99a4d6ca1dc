"""The leader's metrics for each tenant."""

import time
from collections import Counter

from prometheus_client.core import Metric

from fleetshare.cluster.cache.metering import Metering
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.queueing.tallies import Tallies
from fleetshare.cluster.status import ready_condition
from fleetshare.engine import borrowing, resources
from fleetshare.engine.quantity import MILLI
from fleetshare.kube.threads import in_turns
from fleetshare.runtime.metrics import UNITS, counter, gauge

_BY_TENANT, _BY_RESOURCE = ["namespace"], ["namespace", "resource"]


async def collect(state: State, allocation: Allocation, tallies: Tallies, metering: Metering) -> list[Metric]:
    """Each Queue tenant has every series from the start, since a rate misses the first count of a new one."""
    shares = gauge("tenant_share", f"A tenant's share, {UNITS}", _BY_RESOURCE)
    uses = gauge("tenant_used", f"What a tenant uses, {UNITS}", _BY_RESOURCE)
    loans = gauge("tenant_borrowed", f"As much of that as is lent to it, {UNITS}", _BY_RESOURCE)
    kept = gauge("tenant_protected", f"As much of that as disruption budgets keep, {UNITS}", _BY_RESOURCE)
    wants = gauge("tenant_waiting", f"What a tenant's queued pods ask for, {UNITS}", _BY_RESOURCE)
    releases = counter("tenant_releases", "Its pods that were released.", _BY_TENANT)
    waited = counter("tenant_wait_seconds", "How long those had waited.", _BY_TENANT)
    evictions = counter("tenant_evictions", "Its pods that were evicted.", _BY_TENANT)
    longest = gauge("tenant_longest_wait_seconds", "The age of its oldest waiting pod.", _BY_TENANT)
    gpu_seconds = counter(
        "gpu_seconds", "GPUs of bound pods, times seconds.", [*_BY_RESOURCE, "model", "kind"]
    )
    idle = gauge("tenant_idle_gpus", "The GPUs of its pods that are idle.", _BY_TENANT)
    idle_gpus = _idle_gpus(state)
    ready = gauge("allocator_ready", "1 while an allocator is Ready.", ["namespace", "name"])

    async for name, tenant in in_turns(allocation.tenants.items()):
        share = {**tenant.share, **state.live.tenants.get(name, {})}
        figures = [(shares, share), (uses, used := state.used(name, share))]
        if tenant.queued:
            figures.append((loans, borrowing.borrowed(used, tenant.own)))
        if name in state.queues:
            figures.append((wants, state.waiting(name, share)))
            figures.append((kept, dict(state.live.protected.get(name, {}))))
            releases.add_metric([name], tallies.releases[name])
            waited.add_metric([name], tallies.waited.get(name, 0))
            evictions.add_metric([name], tallies.evictions[name])
            longest.add_metric([name], _longest_wait(state, name))
        if state.policy_spec.idle:
            idle.add_metric([name], idle_gpus[name])
        for family, amounts in figures:
            for resource in share:
                family.add_metric([name, resource], amounts.get(resource, 0) / MILLI)
        for (device, kind), seconds in metering.read(name).items():
            gpu_seconds.add_metric(
                [name, resources.plain(device), resources.model_name(device), kind], seconds
            )
    async for name, allocators in in_turns(dict(state.allocators).items()):
        for each in allocators:
            ready.add_metric([name, each.meta.name], ready_condition(each.status).get("status") == "True")
    return [shares, uses, loans, kept, wants, releases, waited, evictions, longest, gpu_seconds, idle, ready]


def _idle_gpus(state: State) -> Counter[str]:
    found = Counter[str]()
    for uid, key in state.idleness.pods.items():
        if pod := state.store.find(*key, uid):
            found[key[0]] += (
                sum(resources.only_gpus(resources.without_models(pod.requests)).values()) // MILLI
            )
    return found


def _longest_wait(state: State, namespace: str) -> float:
    pods, now = (
        state.store.pods[namespace].values() if namespace in state.store.waiting else (),
        time.time(),
    )
    return max(0, now - min((each.created for each in pods if each.gated), default=now))
