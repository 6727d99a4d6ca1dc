"""Tell victims of their eviction `evictionNotice` ahead, and withdraw that if the need ends first.

A notice outlasts its cause until the end of a cycle. So a request that looks again, or a new leader, takes
the same victims at the time that they were told.
"""

from collections.abc import Iterable, Mapping

from fleetshare.engine.scheduler import reasons
from fleetshare.engine.scheduler.model import Notice, Reason
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.rate_limit import RateLimit
from fleetshare.engine.scheduler.store import Store


def ends_at(store: Store, victims: Iterable[Record], now: float) -> float:
    """When all of them may go. One that has no work to save needs no notice."""
    working = (each for each in victims if each.bound_to and each.gone_by is None)
    return max(
        (each.past.evict_at or now + store.tree.rules.eviction_notice for each in working), default=now
    )


def give(store: Store, cap: RateLimit, victims: Mapping[Record, Reason], at: float, now: float) -> None:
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


def withdraw(store: Store) -> None:
    """From the pods that no one has taken again."""
    reprieved, store.reprieved = store.reprieved, {}
    for record in (each for each in reprieved if not each.is_going and each.past.evict_at):
        record.remember().evict_at = 0
        if record.gone_by is None:
            store.decisions.notices.append(Notice(record.pod, None, reasons.REPRIEVED))
        if record.phase is not Phase.OUTSIDE and record.queue:
            record.queue.preemptible.forget_order()
