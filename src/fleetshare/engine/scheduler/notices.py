"""Tell victims of their eviction `evictionNotice` ahead, and withdraw that if the need ends first.

A notice outlasts its cause until the end of a cycle. So a request that looks again, or a new leader, takes
the same victims at the time that they were told.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.scheduler import reasons
from fleetshare.engine.scheduler.entitlement import Tier
from fleetshare.engine.scheduler.model import Notice, Reason
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.rate_limit import RateLimit
from fleetshare.engine.scheduler.reservations import Nomination
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.transaction import Transaction, When


def ends_at(store: Store, victims: Iterable[Record], now: float) -> float:
    """When all of them may go. One that has no work to save needs no notice."""
    working = (each for each in victims if each.bound_to and each.gone_by is None)
    return max(
        (each.past.evict_at or now + store.tree.rules.eviction_notice for each in working), default=now
    )


def give(
    store: Store, cap: RateLimit | None, victims: Mapping[Record, Reason], at: float, now: float
) -> None:
    if cap:
        cap.note(victims, now)
    for record, why in victims.items():
        if record.past.evict_at != at:
            store.decisions.notices.append(Notice(record.pod, at, reasons.notice(why, at - now)))
        record.remember().evict_at = at
        store.move(record, record.phase, record.node, noticed=True)


def reprieve(store: Store, victims: Iterable[Record]) -> None:
    for record in victims:
        if record.noticed:
            store.move(record, record.phase, record.node, noticed=False)
            store.changes.victims = True


class Broken(NamedTuple):
    """Among the timers: a gang that lost a pod during its notice. It goes whole, even if the need ends."""

    victims: tuple[tuple[Record, Reason], ...]


def call_off(store: Store, victims: Mapping[Record, Reason], at: float) -> None:
    """For pods that were to go together."""
    if all(each.noticed for each in victims) or not any(each.alike.min_count > 1 for each in victims):
        reprieve(store, victims)
    else:
        store.timers.set(Broken(tuple(victims.items())), at)


def has_right(nomination: Nomination) -> bool:
    """Whether its tenant is still within its share. Nothing that a borrower does starts a notice anew.

    The nomination itself can change which models are in whose share, and so how many GPUs. So where there are
    several, it is enough that the tenant is within its share without the job.
    """
    tenant, asked = nomination.queue, nomination.asked.of_pool
    if nomination.tier == Tier.RESERVED:
        return tenant.advance is not None and nomination.pods[0] in tenant.advance.pods
    names = map(resources.plain, nomination.lacking)
    return all(
        tenant.over_share(r) <= asked[r] * (len(resources.models_of(r, tenant.share)) > 1) for r in names
    )


def spare(store: Store, nomination: Nomination) -> None:
    """The victims whose room no nomination needs any more, as other pods have ended."""
    if not nomination.is_reclaim or any(shape.minds_peers for shape, _ in nomination.asked.needs):
        return
    for unit in reversed(list(nomination.noticed)):
        trial = Transaction(store, (Tier.RESERVED,), When.SOON)
        staying = [each for each in unit if each.noticed and each.node]
        for each in staying:
            trial.assume(each.key.shape, each.node or store.nodes.scale_up, 1)
        if any(trial.left(node).get(name, 0) < 0 for shape, node in trial.slots for name in shape.requests):
            continue
        for limit in trial.shared_limits(nomination.asked):
            below = (each.of_pool for each in staying if each.queue and limit.queue in each.queue.path)
            if limit._replace(asked=resources.total(*below)).exceeded():
                break
        else:
            call_off(store, nomination.noticed.pop(unit), nomination.evict_at)
            nomination.victims = [each for each in nomination.victims if each not in unit]


def withdraw(store: Store) -> None:
    """From the pods that no one has taken again."""
    reprieved, store.reprieved = store.reprieved, {}
    for record in (each for each in reprieved if not each.is_going and each.past.evict_at):
        record.remember().evict_at = 0
        if record.gone_by is None:
            store.decisions.notices.append(Notice(record.pod, None, reasons.REPRIEVED))
        if record.queue:
            record.queue.preemptible.forget_order()
