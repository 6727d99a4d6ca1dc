"""Publish the Queue tenants' live shares, and have their objects rewritten, at a bounded rate.

One pod can change the share of every tenant, so the gap between rounds grows with what a round rewrites.
"""

from fleetshare.cluster.cache.live import LiveShares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config import jobs
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.engine.scheduler.view import View
from fleetshare.kube.threads import in_turns

_GATHER_SECONDS = 0.1
_MOST_IDLED = 500
_SHORTEST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.5, 60.0
_GAP_SECONDS_A_WRITE, _GAP_SECONDS_A_TENANT = 0.25, 0.002


class StatusPublisher:
    def __init__(self, state: State) -> None:
        self.due = float("inf")
        self._state = state
        self._shown: dict[str, object] = {}
        self._not_before = 0.0

    def moved(self, now: float, *, rules: bool = False) -> None:
        self.due = now if rules else min(self.due, max(now + _GATHER_SECONDS, self._not_before))

    async def publish(self, view: View, allocation: Allocation, now: float) -> None:
        """Call this just after a division."""
        state, live, shown = self._state, LiveShares(), dict[str, object]()
        changed: list[str] = []
        async for namespace, tenant in in_turns(view.rules.tenants.items()):
            if tenant.queued:
                share = live.tenants[namespace] = view.share(namespace)
                above = {name: view.group_share(name) for name in view.groups_above(namespace)}
                live.groups |= above
                limits = state.limits_in_force(namespace)
                divided = (
                    jobs.divide(share, limits, allocation.snapshot.models.worth, queued=True)
                    if limits
                    else {}
                )
                of_jobs = {(namespace, name): job.share for name, job in divided.items()}
                live.jobs |= of_jobs
                use = state.used(namespace, allocation.pool), state.waiting(namespace, allocation.pool)
                live.usage[namespace] = use
                if since := view.owed_since(namespace):
                    live.owed_since[namespace] = since
                if protected := view.protected(namespace):
                    live.protected[namespace] = protected
                if idled := view.idled(namespace)[-_MOST_IDLED:]:
                    live.idled[namespace] = idled
                shown[namespace] = share, above, of_jobs, use, since, idled
                if shown[namespace] != self._shown.get(namespace):
                    changed.append(namespace)
        live.planned, planned = {each.spec.name: each for each in view.planned()}, state.live.planned
        state.live, self._shown, self.due = live, shown, float("inf")
        if live.planned != planned:
            state.note_plans()
        async for namespace in in_turns(changed):
            state.note_figures(namespace)
        gap = len(changed) * _GAP_SECONDS_A_WRITE + len(shown) * _GAP_SECONDS_A_TENANT
        self._not_before = now + min(max(gap, _SHORTEST_GAP_SECONDS), _LONGEST_GAP_SECONDS)
