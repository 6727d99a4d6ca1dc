"""No gang is left half started.

The leader that releases one of its pods releases the rest at once. What a fault has left in part is made
whole as soon as there is room, or is taken back after `bindTimeout`. Each leader counts that anew, but the
load's pods end often enough that no change of leaders excuses a longer wait.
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
            if job.is_suspended or view.is_lost(job.pod) or not (unbound := lacking(view, uid)):
                continue
            pods, size = view.pods_of(uid), _size(view, uid)
            active, gated = sum(each.is_active for each in pods), sum(each.gated for each in pods)
            name, bound = f"{job.pod.namespace}/{job.pod.name}", size - unbound
            text = f"{name} has {active} of {size} pods released, {bound} bound"
            is_due = self._released_in.get(uid) == self._term or shares.has_room_for_all(view)
            if is_due and 0 < active < size <= active + gated:
                yield Wait(CHECK, (uid, self._term), RELEASE_SECONDS, text)
            elif active:
                yield Wait(CHECK, uid, TAKE_BACK_SECONDS, text)


def lacking(view: View, uid: str) -> int:
    """How many more pods of this Job have to be bound for it to be whole. None unless it is a gang."""
    if uid not in view.jobs or view.jobs[uid].pod.quorum == 1:
        return 0
    return max(0, _size(view, uid) - sum(each.is_active and bool(each.node) for each in view.pods_of(uid)))


def _size(view: View, uid: str) -> int:
    job = view.jobs[uid]
    return min(job.left, job.pod.quorum - sum(map(_has_succeeded, view.pods_of(uid))))


def _has_succeeded(pod: Pod) -> bool:
    """The load's pods fail only as they are deleted."""
    return pod.finished and not pod.leaving
