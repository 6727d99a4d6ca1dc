"""Keep a pod's room for its successor. The gap between the two is not idleness."""

from collections.abc import Iterator

from fleetshare.engine import resources
from fleetshare.engine.scheduler import advance, limits, placement
from fleetshare.engine.scheduler.entitlement import Tier, is_scarce
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.model import NO_SURGE
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.reservations import PATIENCE_SECONDS, Succession
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import Transaction, When

GAP_SECONDS = 15.0
"""From when the last of its job's pods has left. A batch Job waits 10 s to replace the first that fails."""


def keep(store: Store, pod: Record, slot: tuple[Shape, NodeState], tier: Tier) -> None:
    kept = Succession(store.tree.tenants[pod.namespace], pod, (tier, NEVER, next(store.serials)))
    store.successions[kept] = kept.queue.successions[kept] = store.stale_demand[kept.queue] = None
    store.reserve(kept, [slot])


def lost(store: Store, pod: Record) -> None:
    """Its owner is deleting it, or has lost it. While no one waits, its room is safe without us."""
    tenant, node, is_wanted = pod.queue, pod.node, store.wanted or _is_confined(pod)
    if not (is_wanted and tenant and tenant.queued and not tenant.observed and node and node.spec):
        return
    if pod.phase is Phase.RUNNING and pod.alike.recreated and pod.job and not pod.past.evict_at:
        keep(store, pod, (pod.key.shape, node), Tier.OWN_ROOM)


def review(store: Store, now: float) -> Iterator[None]:
    """Room is kept within a tenant's share. Past that it is kept for a gang or a surge, after guarantees."""
    for tenant in {each.queue: None for each in store.successions}:
        use = resources.total(tenant.used, tenant.unschedulable, tenant.nominated)
        leaving = {each.pod.job for each in tenant.successions if each.pod.phase is Phase.TERMINATING}
        for kept in list(tenant.successions):
            pod, gang = kept.pod, tenant.pod_sets.get(kept.pod.job)
            if pod.job in leaving:  # its owner may wait for all to be gone
                store.timers.set(kept, NEVER)
            elif pod.phase is Phase.OUTSIDE:
                store.timers.set_by(kept, now + _gap(store, kept))
            if kept.is_moved:
                if pod.phase is Phase.RUNNING and not pod.noticed:  # its eviction is off
                    end(store, kept)
                continue
            after = resources.total(use, kept.amounts)
            is_within = all(
                after[r] <= tenant.share.get(r, 0) for r, n in kept.amounts.items() if is_scarce(store, r, n)
            )
            is_short = gang is not None and 0 < len(gang.admitted) < gang.min_count
            # A request for several pods has a tier of its own, and needs their room together.
            is_superseded = gang is not None and any(len(each.pods) > 1 for each in gang.requests)
            if is_superseded or not (is_within or is_short or pod.key.surge != NO_SURGE):
                end(store, kept)
                continue
            use = after
            if (tier := Tier.OWN_ROOM if is_within else Tier.REPLACEMENT) != kept.rank[0]:
                store.reserve(kept, kept.slots, (tier, *kept.rank[1:]))
        yield


def replaced(store: Store, pod: Record, own: object) -> None:
    """It is being admitted or nominated, there or anywhere else."""
    if pod.queue and (alike := [each for each in pod.queue.successions if _succeeds(pod, each)]):
        end(store, next((each for each in alike if each is own), alike[0]))


def end(store: Store, kept: Succession) -> None:
    del store.successions[kept], kept.queue.successions[kept]
    store.reserve(kept, [])
    store.timers.set(kept, NEVER)
    store.stale_demand[kept.queue] = None


def takers(
    store: Store, kept: Succession, when: When
) -> Iterator[tuple[Transaction, Assignment, list[Record]]]:
    """The ways in which the next like pod of its job could have the room."""
    pod_set = kept.queue.pod_sets.get(kept.pod.job)
    for request in pod_set.requests if pod_set else ():
        is_alike = len(request.pods) == 1 and not request.key.ungated and _succeeds(request.pods[0], kept)
        key = request.class_key if is_alike else None
        for asked in kept.queue.classes[key].feasible if key else ():
            trial = Transaction(store, kept.rank, when)
            trial.stay = advance.stay(store, asked, request.pods)
            is_placed = not (
                limits.barring(asked) or placement.fill(trial, asked.needs[0][0], 1, kept.by_node)
            )
            if is_placed and not any(trial.exceeded_limits(asked)):
                yield trial, asked, request.pods


def _succeeds(pod: Record, kept: Succession) -> bool:
    return pod.job == kept.pod.job and pod.key.shape.devices == kept.pod.key.shape.devices


def _is_confined(pod: Record) -> bool:
    return pod.key.shape.is_confined and pod.alike.min_count > 1


def _gap(store: Store, kept: Succession) -> float:
    """A gang that is tied to a domain would be lost whole, if others took the room of one member."""
    if kept.is_moved:
        return PATIENCE_SECONDS
    return store.tree.rules.bind_timeout if _is_confined(kept.pod) else GAP_SECONDS
