"""No hard limit is ever passed. A cluster's pods come in one order, so this is exact."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from chaos.observer.findings import Findings
from chaos.observer.objects import GPU, Json, Pod, is_ready, quantity
from chaos.observer.view import Change, View

CHECK, CLAIMS = "hard limits", "claims"
"""The second is for an excess that is none without the claimed GPUs."""
KINDS = {"gpuquotas": "GPUQuota", "allocatorquotas": "AllocatorQuota", "jobquotas": "JobQuota"}
_FULL = "pods that filled their {}"
_FULL_BY_CLAIMS = "pods that filled a hard limit with claimed GPUs"


class _Excess(NamedTuple):
    limit: str
    key: str
    used: Fraction
    unclaimed: Fraction
    version: int
    at: float
    text: str


def charged(limit: Json, key: str, pods: Iterable[Pod]) -> Fraction:
    covered = [each for each in pods if not each.finished and each.matches(limit["spec"].get("selector"))]
    if key == "pods":
        return Fraction(len(covered))
    resource = GPU if key == "requests.gpu" else key.removeprefix("requests.")
    return Fraction(sum(each.requests.get(resource, 0) for each in covered if not each.gated))


class HardLimits:
    def __init__(self, view: View, findings: Findings) -> None:
        self._view, self._findings = view, findings
        self._ready_at: dict[str, int] = {}
        self._deleted_at: dict[str, int] = {}
        self._excesses: list[_Excess] = []
        self._highest: dict[tuple[str, str], Fraction] = {}
        """By limit and key. A Quota tenant's limit on claimed GPUs moves with its share."""
        findings.need(CHECK, *map(_FULL.format, KINDS.values()))
        findings.need(CLAIMS, _FULL_BY_CLAIMS)

    def see(self, change: Change) -> None:
        uid = change.manifest["metadata"]["uid"]
        for key, hard in change.manifest["spec"]["hard"].items() if change.kind in KINDS else ():
            self._highest[uid, key] = max(quantity(hard), self._highest.get((uid, key), Fraction()))
        if change.kind in KINDS and change.is_gone:
            self._deleted_at[uid] = change.version
        elif change.kind in KINDS and is_ready(change.manifest):
            self._ready_at.setdefault(uid, change.version)
        elif change.new and not change.is_gone:
            for kind in KINDS:
                for limit in self._view.all(kind, change.new.namespace):
                    self._judge(KINDS[kind], limit, change.new, change)

    def finish(self) -> None:
        """Only now is it sure when each limit was in force, since that comes in another stream."""
        for uid, key, used, unclaimed, version, at, text in self._excesses:
            is_in_force = self._ready_at.get(uid, version) < version <= self._deleted_at.get(uid, version)
            if is_in_force and used > (hard := self._highest[uid, key]):
                self._findings.violated(CHECK if unclaimed > hard else CLAIMS, text, at)

    def _judge(self, kind: str, limit: Json, pod: Pod, change: Change) -> None:
        for key, hard in limit["spec"]["hard"].items():
            if charged(limit, key, [pod]) <= charged(limit, key, filter(None, [change.old])):
                continue
            pods = self._view.pods_in(pod.namespace)
            used, unclaimed = charged(limit, key, pods), charged(limit, key, map(_without_claims, pods))
            self._findings.counts["pods charged to a hard limit"] += 1
            self._findings.counts[_FULL.format(kind)] += used >= quantity(hard)
            self._findings.counts[_FULL_BY_CLAIMS] += used >= quantity(hard) > unclaimed
            if used > quantity(hard):
                where = f"{self._view.site}/{pod.namespace}/{pod.name}"
                text = f"{where} took {key} to {float(used):g}, past the {kind}'s {hard}"
                uid = limit["metadata"]["uid"]
                self._excesses.append(_Excess(uid, key, used, unclaimed, change.version, change.at, text))


def _without_claims(pod: Pod) -> Pod:
    return pod._replace(requests={**pod.requests, GPU: Fraction(pod.gpus - pod.claimed)})
