"""No gang is left half started.

The leader that releases one of its pods releases the rest at once. What a fault has left in part is made
whole as soon as there is room, or is taken back after `bindTimeout`, which each leader counts anew.
"""

from collections.abc import Iterator

from chaos.observer import shares
from chaos.observer.findings import Findings
from chaos.observer.objects import Pod
from chaos.observer.timed import Timed, Wait
from chaos.observer.view import Change, View

CHECK = "gangs"
RELEASE_SECONDS, TAKE_BACK_SECONDS = 20, 90
_STARTED = "gangs released"


class Gangs(Timed):
    def __init__(self, view: View, findings: Findings) -> None:
        super().__init__(view, findings)
        self._released_in: dict[str, int] = {}
        """By Job: the term of its first release, until it loses a pod."""
        findings.need(CHECK, _STARTED)

    def see(self, change: Change) -> None:
        super().see(change)
        if (pod := change.released) and pod.quorum > 1:
            if sum(each.is_active for each in self._view.pods_of(pod.owner)) == 1:
                self._released_in[pod.owner] = self._term
                self._findings.counts[_STARTED] += 1
        elif change.new and (change.departing or change.is_gone):
            self._released_in.pop(change.new.owner, None)

    def _waits(self, now: float) -> Iterator[Wait]:
        view = self._view
        for uid, job in view.jobs.items():
            if job.pod.quorum == 1 or job.is_suspended or view.is_lost(job.pod):
                continue
            pods = view.pods_of(uid)
            size = min(job.left, job.pod.quorum - sum(map(_has_succeeded, pods)))
            active, gated = [each for each in pods if each.is_active], sum(each.gated for each in pods)
            if not active or (bound := sum(bool(each.node) for each in active)) >= size:
                continue
            is_due = self._released_in.get(uid) == self._term or shares.has_room_for_all(view)
            most = (
                RELEASE_SECONDS if is_due and len(active) < size <= len(active) + gated else TAKE_BACK_SECONDS
            )
            text = (
                f"{job.pod.namespace}/{job.pod.name} has {len(active)} of {size} pods released, {bound} bound"
            )
            yield Wait(CHECK, (uid, self._term, most), most, text)


def _has_succeeded(pod: Pod) -> bool:
    """The load's pods fail only as they are deleted."""
    return pod.finished and not pod.leaving
