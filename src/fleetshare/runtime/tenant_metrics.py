"""The leader's metrics for each tenant."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from prometheus_client.core import Metric

from fleetshare.cluster.cache.metering import Metering
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.queueing.tallies import Tallies
from fleetshare.cluster.status import ready_condition
from fleetshare.engine import borrowing, resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.runtime.metrics import UNITS, Sample, counter, gauge

_BY_TENANT, _BY_RESOURCE = ["namespace"], ["namespace", "resource"]
_TENANTS_AT_ONCE = 40


def collect(state: State, allocation: Allocation, tallies: Tallies, metering: Metering) -> Iterator[Metric]:
    """Each family comes in parts, made as they are read: thousands of tenants have 100,000 series.

    Each Queue tenant has every series from the start, since a rate misses the first count of a new one.
    """
    tenants, idle_gpus = allocation.tenants, _idle_gpus(state)
    every, lent_to = list(tenants), [name for name, each in tenants.items() if each.queued]
    queues = [name for name in tenants if name in state.queues]

    def share(name: str) -> Amounts:
        return {**tenants[name].share, **state.live.tenants.get(name, {})}

    def by_resource(name: str, text: str, names: list[str], of: Callable[[str], Amounts]) -> Iterator[Metric]:
        def samples(tenant: str) -> Iterator[Sample]:
            amounts = of(tenant)
            return (([tenant, each], amounts.get(each, 0) / MILLI) for each in share(tenant))

        return _in_parts(partial(gauge, name, f"{text}, {UNITS}", _BY_RESOURCE), names, samples)

    def by_tenant(
        kind: Callable[..., Metric], name: str, text: str, names: list[str], of: Callable[[str], float]
    ) -> Iterator[Metric]:
        return _in_parts(partial(kind, name, text, _BY_TENANT), names, lambda each: [([each], of(each))])

    def used(name: str) -> Amounts:
        return state.used(name, share(name))

    def gpu_seconds(name: str) -> Iterator[Sample]:
        for (device, kind), seconds in metering.read(name).items():
            yield [name, resources.plain(device), resources.model_name(device), kind], seconds

    def ready(name: str) -> Iterator[Sample]:
        for each in state.allocators.get(name, ()):
            yield [name, each.meta.name], ready_condition(each.status).get("status") == "True"

    yield from by_resource("tenant_share", "A tenant's share", every, share)
    yield from by_resource("tenant_used", "What a tenant uses", every, used)
    yield from by_resource(
        "tenant_borrowed",
        "As much of that as is lent to it",
        lent_to,
        lambda name: borrowing.borrowed(used(name), tenants[name].own),
    )
    yield from by_resource(
        "tenant_protected",
        "As much of that as disruption budgets keep",
        queues,
        lambda name: state.live.protected.get(name, {}),
    )
    yield from by_resource(
        "tenant_waiting",
        "What a tenant's queued pods ask for",
        queues,
        lambda name: state.store.waiting.get(name, {}),
    )
    for name, text, counts in (
        ("tenant_releases", "Its pods that were released.", tallies.releases),
        ("tenant_wait_seconds", "How long those had waited.", tallies.waited),
        ("tenant_evictions", "Its pods that were evicted.", tallies.evictions),
    ):
        yield from by_tenant(counter, name, text, queues, partial(_or_zero, counts))
    text = "The age of its oldest waiting pod."
    yield from by_tenant(gauge, "tenant_longest_wait_seconds", text, queues, partial(_longest_wait, state))
    text, labels = "GPUs of bound pods, times seconds.", [*_BY_RESOURCE, "model", "kind"]
    yield from _in_parts(partial(counter, "gpu_seconds", text, labels), every, gpu_seconds)
    text, watched = "The GPUs of its pods that are idle.", every if state.policy_spec.idle else []
    yield from by_tenant(gauge, "tenant_idle_gpus", text, watched, idle_gpus.__getitem__)
    family = partial(gauge, "allocator_ready", "1 while an allocator is Ready.", ["namespace", "name"])
    yield from _in_parts(family, list(state.allocators), ready)


def _in_parts(
    family: Callable[[Iterable[Sample]], Metric], names: Sequence[str], of: Callable[[str], Iterable[Sample]]
) -> Iterator[Metric]:
    for start in range(0, len(names) or 1, _TENANTS_AT_ONCE):
        yield family(sample for name in names[start : start + _TENANTS_AT_ONCE] for sample in of(name))


def _or_zero(counts: Mapping[str, float], name: str) -> float:
    return counts.get(name, 0)


def _idle_gpus(state: State) -> Counter[str]:
    found = Counter[str]()
    for uid, key in state.idleness.pods.items():
        if pod := state.store.find(*key, uid):
            found[key[0]] += resources.all_gpus(pod.requests) // MILLI
    return found


def _longest_wait(state: State, namespace: str) -> float:
    pods, now = (
        state.store.pods[namespace].values() if namespace in state.store.waiting else (),
        time.time(),
    )
    return max(0, now - min((each.created for each in pods if each.gated), default=now))
