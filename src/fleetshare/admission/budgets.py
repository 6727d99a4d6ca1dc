"""Refuse a Quota tenant's new pods with GPUs while a budget is spent. Any replica can, by the statuses."""

import time
from collections.abc import Iterator
from math import inf

from fleetshare.admission.review import Change, Verdict
from fleetshare.cluster.cache.state import State
from fleetshare.engine import resources, words
from fleetshare.engine.usage import Spent
from fleetshare.kube.kinds import seconds


def judge(change: Change, state: State) -> Verdict:
    namespace, pod = change.namespace, change.new
    if pod is None or change.old or pod.traits.of_node:
        return Verdict()
    spent = next((each for each in _spent(state, namespace) if each.hours.keys() & pod.requests.keys()), None)
    if spent is None or state.replacements.began(namespace, pod, exists=False) < inf:
        return Verdict()
    return Verdict(f"{words.budget_spent(spent)} Until then no new job starts, unless an admin raises it")


def stopped(state: State) -> set[str]:
    """As an earlier leader left it."""
    return {x for x in state.allocators if not state.has_live_share(x) and any(_spent(state, x))}


def _spent(state: State, namespace: str) -> Iterator[Spent]:
    owners = [
        (f"Tenant {namespace}", x.spec.budget, x.status) for x in state.allocators.get(namespace, ())[:1]
    ]
    owners += [(f"QuotaGroup {x.meta.name}", x.spec.budget, x.status) for x in state.groups_above(namespace)]
    for owner, budget, status in owners:
        if budget and (shown := status.get("budget")) and (until := seconds(shown["resets"])) > time.time():
            spent, whole = resources.parse(shown["spent"]), resources.parse(budget.gpu_hours)
            if hours := {key: n for key, n in whole.items() if spent.get(key, -1) >= n}:
                yield Spent(owner, hours, True, 0, until)
