"""No user's limit is ever passed. Whose a pod is goes by the load's own label, and not by what we record."""

from chaos.observer.findings import Findings
from chaos.observer.objects import Pod, dig, gpus
from chaos.observer.shares import queues
from chaos.observer.view import Change, View

CHECK = "users' limits"
_FULL = "pods that filled their user's limit"


def limit(view: View, pod: Pod) -> int:
    """Zero if its user has none."""
    rules = dig(queues(view), pod.namespace, "users") or {}
    return gpus(next((x for x in rules.get("overrides", ()) if x["name"] == pod.user), rules), "limit")


def used(view: View, pod: Pod) -> int:
    """By its user."""
    return sum(x.gpus for x in view.pods_in(pod.namespace) if x.holds_room and x.user == pod.user)


def would_pass(view: View, pod: Pod, count: int) -> bool:
    return 0 < limit(view, pod) < used(view, pod) + count * pod.gpus


class UserLimits:
    def __init__(self, view: View, findings: Findings) -> None:
        self._view, self._findings = view, findings
        findings.need(CHECK, _FULL)

    def see(self, change: Change) -> None:
        view, pod = self._view, change.new
        if not pod or change.is_gone or not pod.holds_room or (change.old and change.old.holds_room):
            return
        if not view.is_lost(pod) and (most := limit(view, pod)):
            held = used(view, pod)
            self._findings.counts[_FULL] += held >= most
            if held > most:
                text = f"{view.site}/{pod.namespace}/{pod.name} took {pod.user} to {held} GPUs, past {most}"
                self._findings.violated(CHECK, text, change.at)
