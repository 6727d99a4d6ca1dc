"""Do lent GPUs come back, and do updates get the room that they need?"""

from collections.abc import Iterator

from fleetshare.doctor.findings import Finding, Patient, ok
from fleetshare.engine.scheduler.view import UPDATE_CURE, View
from fleetshare.engine.words import amounts

_MOST_NAMED = 5


async def loans(patient: Patient) -> list[Finding]:
    if (seen := await patient.queue) is None:
        return []
    state, view = seen[0], seen[1].simulation.view
    found = [*_protected(view, sorted(state.queues))][:_MOST_NAMED] + [*_stalled(view)][:_MOST_NAMED]
    return found or ok("No disruption budget keeps a loan for good, and no rolling update waits for room.")


def _protected(view: View, tenants: list[str]) -> Iterator[Finding]:
    for name in (each for each in tenants if each in view.rules.tenants):
        if kept := view.protected(name):
            why = next(each.non_preemptible for each in view.pods(name) if each.by_budget and not each.gated)
            yield Finding(
                "fault",
                f"{name} has borrowed {amounts(kept)} that cannot be reclaimed, so it may borrow no more. "
                f"Of one pod: {why}.",
                f"See `kubectl get pdb -n {name}`. Loosen or delete the budget, or end some of its pods.",
            )


def _stalled(view: View) -> Iterator[Finding]:
    for pod in view.stalled_updates():
        message = (
            f"The update of {pod.job} in {pod.namespace} waits for room for one more pod, past its share."
        )
        yield Finding("warning", message, UPDATE_CURE)
