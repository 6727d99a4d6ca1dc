"""A claim is free only once all its pods are gone. So they go with the one that is charged for it."""

from collections.abc import Callable, Iterator

from fleetshare.cluster.cache.state import State
from fleetshare.engine.scheduler.model import TIME_LIMIT_REACHED, Decisions, Eviction, Pod


def add(decisions: Decisions, state: State, find: Callable[[str, str], Pod | None]) -> None:
    """`find` gives the scheduler's pod of a namespace and UID."""

    def beside(pod: Pod, code: str) -> Iterator[Pod]:
        known = state.store.find(pod.namespace, pod.name, pod.uid) if code != TIME_LIMIT_REACHED else None
        others = (
            (find(pod.namespace, x.uid) for x in state.models.devices.users.beside(known)) if known else ()
        )
        return (each for each in others if each and each.gone_by is None)

    told = {each.pod.uid for each in decisions.notices}
    for notice in list(decisions.notices):
        more = (each for each in beside(notice.pod, notice.reason.code) if each.uid not in told)
        decisions.notices += [notice._replace(pod=each) for each in more]
    for number, eviction in enumerate(decisions.evictions):
        if others := {x.uid: (x, why) for pod, why in eviction.victims for x in beside(pod, why.code)}:
            # They go first, or the charge would pass to one that runs, and the scheduler would look again.
            victims = others | {pod.uid: (pod, why) for pod, why in eviction.victims}
            decisions.evictions[number] = eviction._replace(victims=tuple(victims.values()))
            known = (state.store.find(pod.namespace, pod.name, pod.uid) for pod, _ in victims.values())
            state.models.devices.users.evicting.update(each.uid for each in known if each and each.claimed)


def call_off(eviction: Eviction, state: State) -> None:
    """Others may join their claims again."""
    users, uids = state.models.devices.users, {pod.uid for pod, _ in eviction.victims}
    if not users.evicting.isdisjoint(uids):
        users.evicting -= uids
        claims = (claim for claim, first in users.first.items() if first.uid in uids)
        state.recharger.pods([pod for claim in claims for pod in users.of_claims[claim]])
