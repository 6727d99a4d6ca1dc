"""What a queue would do to the pods of tenants that are only observed."""

from dataclasses import replace
from typing import NamedTuple

from fleetshare.engine.scheduler.model import Admission, Eviction, Pod, Reason
from fleetshare.engine.simulator.driver import ANYWHERE, Simulation, Snapshot

_SECONDS = 8
_LONG = 10**9


class Fate(NamedTuple):
    pod: Pod
    is_evicted: bool
    """If not, it would wait."""
    reason: Reason


def fates(snapshot: Snapshot, now: float) -> list[Fate]:
    """First the observed pods that run are admitted anew, to find those that a limit would have kept out.

    Then all that wait join in, and may reclaim.
    """
    rules, pods = snapshot.rules, snapshot.pods
    observed = {name for name, each in rules.tenants.items() if each.observed}
    own = {p.uid: p for p in pods if p.namespace in observed and not p.of_node and p.gone_by is None}
    tenants = {name: replace(each, observed=False) for name, each in rules.tenants.items()}
    rules = replace(rules, tenants=tenants, evict=False, reclaim_after=_LONG, evictions_a_minute=_LONG)
    rules = replace(rules, eviction_notice=0)
    evicted: dict[str, Reason] = {}

    class DryRun(Simulation):
        def admit(self, admission: Admission) -> None:
            if (pod := own.get(admission.pod.uid)) and pod.node:
                self.put(pod)
            else:
                super().admit(admission)

        def evict(self, eviction: Eviction) -> None:
            evicted.update((pod.uid, why) for pod, why in eviction.victims)
            super().evict(eviction)

    bound = [
        replace(pod, node="", started=None, gated=True, constraints=ANYWHERE)
        if pod.uid in own and all(snapshot.nodes.get(pod.node, [None]))
        else pod
        for pod in pods
        if pod.node
    ]
    (run := DryRun(replace(snapshot, rules=rules, pods=bound), now)).settle()
    run.scheduler.set_rules(replace(rules, evict=True, reclaim_after=0), now)
    for pod in (each for each in pods if not each.node):
        run.put(replace(pod, gated=True, unschedulable="") if pod.uid in own else pod)
    run.exact_shares = True
    run.at(now + 1, run.settle)
    while run.step(now + _SECONDS, gap=1):
        pass
    waiting = run.reasons(pod for pod in own.values() if pod.uid not in evicted)
    return [
        *(Fate(own[uid], True, why) for uid, why in evicted.items() if uid in own),
        *(Fate(pod, False, why) for pod, why in waiting),
    ]
