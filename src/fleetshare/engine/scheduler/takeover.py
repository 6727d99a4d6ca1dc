"""A scheduler that stands by sees only glimpses of the past. So it keeps none of that, and starts afresh."""

from collections.abc import Iterator

from fleetshare.engine.scheduler.lifecycle import IDLED_SECONDS
from fleetshare.engine.scheduler.store import Changes, Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.workloads import Idled, PodSet


def put_off(store: Store) -> None:
    """Drop what only a cycle would take, or it would pile up."""
    for tenant in store.changes.queues:
        for job in tenant.idled:
            store.timers.set(Idled(tenant, job), NEVER)
    store.changes, store.overbooked = Changes(), {}


def begin(store: Store, now: float) -> Iterator[None]:
    store.changes.capacity = True
    for name, tenant in store.tree.tenants.items():
        idled = tenant.idled
        tenant.take_up_stored(store.tree.rules.tenants[name])
        store.stale |= dict.fromkeys(filter(None, map(tenant.pod_sets.get, idled | tenant.idled)))
        for job in tenant.idled:
            store.timers.set(Idled(tenant, job), now + IDLED_SECONDS)
        for workload in tenant.workloads.values():
            workload.started = min((each.since for each in workload.admitted), default=NEVER)
        for pod_set in [each for each in tenant.pod_sets.values() if each.admitted_minimums or each.workload]:
            _restart_clocks(store, pod_set)
        yield


def _restart_clocks(store: Store, gang: PodSet) -> None:
    """Its run counts from the pods that it has now, and its time to be bound whole from the first cycle."""
    gang.started = min((each.since for each in gang.admitted), default=NEVER)
    gang.ever_bound, gang.deadline, store.stale[gang] = len(gang.admitted), None, None
    store.timers.set(gang, NEVER)
    for record in [each for each in gang.admitted if each.alike.limit]:
        if record.ends_at != record.first_limit[0]:
            store.move(record, record.phase, record.node)
