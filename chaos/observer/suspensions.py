"""No job is left suspended. The load suspends none itself."""

from collections.abc import Iterator

from chaos.observer import shares, users
from chaos.observer.findings import Findings
from chaos.observer.timed import Timed, Wait
from chaos.observer.view import Change, View

CHECK = "suspensions"
MOST_SECONDS = 70
"""With room for all that waits. A job that was taken back twice backs off for 60."""
MOST_SECONDS_IN_LINE = 180
"""Without. The load's pods end within 16 s, so that is many turns of the line."""
_RESUMED, _CREATED, _EVICTED = "Jobs resumed", "Jobs suspended at their creation", "Jobs suspended later"


class Suspensions(Timed):
    def __init__(self, view: View, findings: Findings) -> None:
        super().__init__(view, findings)
        findings.need(CHECK, _RESUMED, _CREATED)

    def see(self, change: Change) -> None:
        super().see(change)
        old, new, counts = change.old_job, change.new_job, self._findings.counts
        counts[_CREATED] += bool(new and new.is_suspended and not old)
        counts[_EVICTED] += bool(change.suspended)
        counts[_RESUMED] += bool(old and new and old.is_suspended and not new.is_suspended)

    def _waits(self, now: float) -> Iterator[Wait]:
        view, has_room = self._view, shares.has_room_for_all(self._view)
        for uid, job in view.jobs.items():
            is_held = view.is_lost(job.pod) or users.would_pass(view, job.pod, job.left)
            if job.is_suspended and job.left and not is_held:
                text = f"{job.pod.namespace}/{job.pod.name} is suspended" + ", with room for all" * has_room
                yield Wait(CHECK, (uid, has_room), MOST_SECONDS if has_room else MOST_SECONDS_IN_LINE, text)
