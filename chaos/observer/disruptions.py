"""No pod goes against a disruption budget, and no Job fails through us. The load deletes no living pod."""

from chaos.observer.findings import Findings
from chaos.observer.objects import condition
from chaos.observer.view import Change, View

BUDGETS, JOBS = "disruption budgets", "Jobs"
_UNDER_A_BUDGET, _OF_A_JOB = "evictions under a disruption budget", "evictions of a Job's pod"


class Budgets:
    def __init__(self, view: View, findings: Findings) -> None:
        self._view, self._findings = view, findings
        self._deleted_at: dict[str, int] = {}
        self._breaches: list[tuple[str, int, str, float]] = []
        findings.need(BUDGETS, _UNDER_A_BUDGET)

    def see(self, change: Change) -> None:
        pod, view = change.departing, self._view
        if change.kind == "poddisruptionbudgets" and change.is_gone:
            self._deleted_at[change.manifest["metadata"]["uid"]] = change.version
        if not pod or not change.old or not change.old.ready or view.is_lost(pod):
            return
        for budget in view.all("poddisruptionbudgets", pod.namespace):
            if pod.matches((spec := budget["spec"])["selector"]):
                covered = (each for each in view.pods_in(pod.namespace) if each.matches(spec["selector"]))
                left, least = sum(each.ready and not each.leaving for each in covered), spec["minAvailable"]
                self._findings.counts[_UNDER_A_BUDGET] += 1
                if left < least:
                    text = f"{view.site}/{pod.namespace}/{pod.name} went, and left {left} of at least {least}"
                    self._breaches.append((budget["metadata"]["uid"], change.version, text, change.at))

    def finish(self) -> None:
        """A budget's deletion comes in another stream, and may be heard after what it allowed."""
        for uid, version, text, at in self._breaches:
            if version <= self._deleted_at.get(uid, version):
                self._findings.violated(BUDGETS, text, at)


class Jobs:
    """The load's Jobs allow no failure, and their pods never fail by themselves."""

    def __init__(self, view: View, findings: Findings) -> None:
        self._view, self._findings = view, findings
        self._bereaved: set[str] = set()
        self._failed: dict[str, tuple[str, float]] = {}
        findings.need(JOBS, _OF_A_JOB)

    def see(self, change: Change) -> None:
        meta, pod = change.manifest["metadata"], change.new
        if pod and "job-name" in pod.labels:
            if self._view.is_lost(pod):
                self._bereaved.add(pod.owner)
            elif change.departing:
                self._findings.counts[_OF_A_JOB] += 1
        elif change.kind == "jobs" and change.is_gone and meta["uid"] not in self._failed:
            self._bereaved.discard(meta["uid"])
        elif change.kind == "jobs" and self._view.namespace(meta["namespace"]):
            failure = condition(change.manifest, "FailureTarget") or condition(change.manifest, "Failed")
            if failure:
                text = f"{self._view.site}/{meta['namespace']}/{meta['name']} failed: {failure['reason']}"
                self._failed.setdefault(meta["uid"], (text, change.at))

    def finish(self) -> None:
        for uid, (text, at) in self._failed.items():
            if uid not in self._bereaved:
                self._findings.violated(JOBS, text, at)
