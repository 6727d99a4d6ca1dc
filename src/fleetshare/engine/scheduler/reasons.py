"""Why a pod is evicted, or fails to start. Its tenant reads them, so they have no other's figures."""

from collections.abc import Sequence

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.entitlement import Entitlement
from fleetshare.engine.scheduler.model import EVICTED_IDLE, TIME_LIMIT_REACHED, CapacityReservation, Reason
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.usage import Spent
from fleetshare.engine.words import (
    amount,
    amounts,
    budget_spent,
    duration,
    listing,
    moment,
    nouns,
    number,
    user_title,
)

STRANDED = "It was kept to one GPU model or domain, or off reserved nodes, and no node takes it."
NO_ROOM_IN_DOMAIN = "Its gang has lost a pod, and the domain that it requires has no room for another."
NO_NODE_CAME = "No node came for it."
REPRIEVED = Reason("EvictionWithdrawn", "It is not to be evicted after all.")
REQUEUED = "TakenBack"
DID_NOT_COME = "Its job was resumed, and its pods were not created in time; see the job's other Events."
STAGE_DID_NOT_COME = Reason(
    REQUEUED, "Its later pods have not been created, so no more room is kept for them."
)
INTERRUPTED = Reason("Reclaimed", "The eviction of its gang was interrupted, and a gang goes whole.")


def reclaimed(tenant: Queue, way: Entitlement) -> Reason:
    text, used = (
        f"Evicted for {_waiter(way)} within its share.",
        resources.total(tenant.used, tenant.unschedulable),
    )
    if above := [name for name in way.lacking if used.get(name, 0) > tenant.share.get(name, 0)]:
        return Reason(
            "Reclaimed",
            f"{text} {tenant.name} was above its own, with {of_share(used, tenant.share, above)}.",
        )
    loan = amounts(tenant.borrowed(), way.lacking)
    return Reason(
        "Reclaimed",
        f"{text} Nothing else made room for its guarantee, and {tenant.name} had borrowed {loan}.",
    )


def guest(way: Entitlement) -> Reason:
    return Reason("Reclaimed", f"Evicted for {_waiter(way)}. It ran on room that was reserved for that job.")


def for_a_reservation(reservation: CapacityReservation, way: Entitlement) -> Reason:
    whose = f"CapacityReservation {reservation.name} of {reservation.tenant}"
    text = f"Evicted for {whose}, which needs {nouns(way.lacking)}"
    return Reason("Reclaimed", f"{text} from {moment(reservation.start)}.")


def idle(way: Entitlement) -> Reason:
    waits = f"a job of {way.asked.queue.name} waits for {nouns(way.lacking[:1])}"
    text = f"Evicted since its GPUs are idle, and {waits}. Until its job has started again it only borrows."
    return Reason(EVICTED_IDLE, text)


def timed_out(record: Record) -> Reason:
    return Reason(TIME_LIMIT_REACHED, f"Ended at its time limit of {duration(record.first_limit[1])}.")


def notice(why: Reason, seconds: float) -> Reason:
    verb, _, rest = why.text.partition(" ")
    return Reason("EvictionNotice", f"It will be {verb.lower()} in {duration(round(seconds))}, {rest}")


def preempted(by: Record) -> Reason:
    text = f"Evicted for pod {by.name} of the same tenant, which has the higher priority {by.alike.priority}."
    return Reason("Displaced", text)


def for_a_user(winner: User, victim: Record, way: Entitlement) -> Reason:
    loser, names = winner.queue.users.get(victim.alike.user), way.lacking
    text = (
        f"Evicted for {user_title(winner.name)} of the same tenant, who waits for "
        f"{amounts(way.asked.of_pool, names)} and uses {of_own_share(winner, names)} of their share, while "
        f"{user_title(loser.name)} had {amounts(loser.counted, names)}."
    )
    return Reason("Reclaimed", text)


def moved(way: Entitlement, to: str) -> Reason:
    return Reason("Moved", f"Evicted to clear its node for {_waiter(way)}. Its successor has room on {to}.")


def recalled(tenant: Queue, owing: Queue, names: list[str]) -> Reason:
    if owing is tenant:
        cause = "another tenant under the same limit of a QuotaGroup in the fleet"
        standing = f"its part in this cluster, with {of_share(tenant.used, tenant.limit, names)}"
    else:
        cause = f"the Quota tenants under the limit of QuotaGroup {owing.name}"
        standing = f"its share, with {of_share(tenant.used, tenant.share, names)}"
    return Reason("Reclaimed", f"Evicted for {cause}. {tenant.name} was above {standing}.")


def spent(budget: Spent, why_protected: str = "") -> str:
    text = f"{budget_spent(budget)} Until then "
    if budget.stops:
        return f"{text}no new job starts, unless an admin raises it."
    text += "its jobs get only their guarantee and what is idle"
    return f"{text}, and this one may not borrow, because {why_protected}." if why_protected else f"{text}."


def not_bound(bound: int, minimum: int) -> str:
    return f"Only {bound} of the {minimum} pods of its gang were bound in time."


def left_unbound(bound: int, minimum: int) -> Reason:
    why = "It is left as it is, since some of its pods may not be evicted, or would not come back."
    return Reason("GangNotBound", f"{not_bound(bound, minimum)} {why}")


def turned_down(*, keeps_room: bool) -> Reason:
    cause = "The scheduler does not bind it where it has room, for a cause that Fleetshare cannot foresee"
    fate = "It keeps its room, since it could preempt others" if keeps_room else "No more room is made for it"
    return Reason("TurnedDown", f"{cause}; see its other Events. {fate}.")


def requeued(why: str, back_off: float | None) -> Reason:
    if back_off is None:
        return Reason(REQUEUED, f"{why} It is evicted, and queued again.")
    when = duration(round(back_off))
    return Reason(REQUEUED, f"{why} It is evicted, and its job is tried again in {when}.")


def of_share(use: Amounts, share: Amounts, names: Sequence[str]) -> str:
    parts = [f"{number(r, use.get(r, 0))} of {amount(r, share.get(r, 0))}" for r in resources.finest(names)]
    return listing(parts)


def of_own_share(user: User, names: Sequence[str]) -> str:
    return of_share(user.counted, {name: user.queue.users.share(user, name) for name in names}, names)


def _waiter(way: Entitlement) -> str:
    return f"{way.asked.queue.name}, which waits for {nouns(way.lacking)}"
