"""Lend reserved room to pods that can be evicted, on the terms that they go as soon as it is needed."""

from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.reservations import Reservation
from fleetshare.engine.scheduler.store import Store, by_node
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import Rank, Transaction


def is_welcome(store: Store, waiting: RequestClass, asked: Assignment, rank: Rank) -> bool:
    """Whether some room is lent, and its first request could be evicted without taking older pods along."""
    if not (store.tree.rules.evict and _hosts(store, rank)):
        return False
    if asked.non_preemptible or asked.ungated or waiting.key.completes_gang:
        return False
    for pod in (each.pod for each in waiting.first.pods):
        is_staged = pod.membership is not None and pod.role and pod.membership.goes_whole
        if pod.non_preemptible or pod.goes_last or is_staged or (store.budgets and store.budgets(pod)):
            return False
    return True


def note(trial: Transaction, asked: Assignment, pods: list[Record]) -> None:
    """They are the guests of each reservation without whose room they would not fit a node, or a limit."""
    trial.as_guest = False
    short = {n for n, own in by_node(trial.slots).items() if any(trial.left(n).get(r, 0) < 0 for r in own)}
    full = None if short else next(trial.exceeded_limits(asked), None)
    for host in _hosts(trial.store, trial.rank):
        if short & host.by_node.keys() or (full and full.queue in host.queue.path and host.gathered()):
            host.waiting.guests.update(dict.fromkeys(pods))


def of_backfill(trial: Transaction) -> tuple[RequestClass, ...]:
    """The requests on whose nodes these pods run for the sake of their time limit."""
    store, nodes = trial.store, {node for _, node in trial.slots}
    earlier = store.reservations[: store.rank_index(trial.rank)] if trial.ends_by < NEVER else ()
    return tuple(x.waiting for x in earlier if isinstance(x, Reservation) and not nodes.isdisjoint(x.by_node))


def present(waiting: RequestClass) -> dict[Record, None]:
    """Forget those that are gone, and return those that could be evicted now."""
    waiting.guests = {each: None for each in waiting.guests if each.phase is not Phase.OUTSIDE}
    return {each: None for each in waiting.guests if each.queue and each in each.queue.preemptible.pods}


def _hosts(store: Store, rank: Rank) -> list[Reservation]:
    earlier = store.reservations[: store.rank_index(rank)]
    return [each for each in earlier if isinstance(each, Reservation) and each.lends(NEVER, as_guest=True)]
