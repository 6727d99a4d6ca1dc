"""No pod is evicted while its tenant is within its share.

Whoever evicts acts on a view that is a little old. So an eviction is in order if the tenant was above its
share at any moment of the last `WINDOW_SECONDS`, by more than has been evicted since.

Some may take more: a guarantee that waits, down to what the tenant is assured of; a
CapacityReservation, on its nodes; and a user of the same tenant who waits, and has less. And room that is
gathered for a job of several GPUs is only lent: a pod that passed such a job in line may go for it.
In a busy cluster one of those nearly always waits. So the victim's Event has to name one that may take it.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from chaos.observer import shares
from chaos.observer.findings import Findings
from chaos.observer.objects import Json, Pod, dig, gpus
from chaos.observer.view import Change, View

CHECK = "evictions"
WINDOW_SECONDS = 10
_GANG_BINDS_SECONDS = 60
_JUDGED = "evictions judged against the share"
_TOLD = "Events that name whom a pod was evicted for"
_FOR_WHOM = re.compile(r"Evicted for (?:CapacityReservation \S+ of |user )?([^\s,]+)")


class _Moment(NamedTuple):
    at: float
    due: dict[str, int]
    active: list[Pod]
    assured: dict[str, int]
    """Empty unless a guarantee waits."""
    owed: set[str]
    """The tenants with a guarantee that wait."""
    cleared: set[tuple[str, str]]
    """The tenant and each node of the reservations whose tenants wait."""
    waiting: set[tuple[str, str]]
    """The tenant and user of each pod in line."""
    gathering: dict[str, str]
    """The pods and gangs in line that need several GPUs, each with its tenant, which is below its due."""


class _Taken(NamedTuple):
    """An eviction within the share."""

    text: str
    may_take: set[str]


class Evictions:
    def __init__(self, view: View, findings: Findings) -> None:
        self._view, self._findings = view, findings
        self._moments: deque[_Moment] = deque()
        self._evicted: set[str] = set()
        self._doomed: set[str] = set()
        """The pods of gangs whose eviction has begun."""
        self._released_at: dict[str, float] = {}
        """Of pods that no node has taken."""
        self._passed: dict[str, set[str]] = {}
        """By each pod's UID: those that needed several GPUs, and were in line at its release."""
        self._taken: dict[str, _Taken] = {}
        self._told: dict[str, str] = {}
        """By the victim's UID: whom its Event names. That may come before the eviction, after it or never."""
        findings.need(CHECK, _JUDGED, _TOLD)

    def see(self, change: Change) -> None:
        while len(self._moments) > 1 and self._moments[1].at < change.at - WINDOW_SECONDS:
            self._moments.popleft()
        if (pod := change.departing) and pod.disrupted_by == "EvictionByEvictionAPI":
            self._evict(pod, change)
        elif job := change.suspended:
            for each in self._view.pods_of(job.pod.uid):
                if each.is_active:
                    self._evict(each, change)
        elif change.kind == "events" and not change.is_gone:
            self._hear(change.manifest, change.at)
        elif change.kind == "leases":  # now and then
            known = {*self._view.pods, *(pod.uid for each in self._moments for pod in each.active)}
            self._evicted, self._doomed = self._evicted & known, self._doomed & known
            self._passed = {uid: steps for uid, steps in self._passed.items() if uid in known}
            self._told = {uid: name for uid, name in self._told.items() if uid in known}
        if (pod := change.new) and pod.is_active and pod.uid not in self._passed:
            self._passed[pod.uid] = self._large_steps().keys() - {pod.owner}
        if (pod := change.new) and pod.is_active and not pod.node and not change.is_gone:
            self._released_at.setdefault(pod.uid, change.at)
        elif pod:
            self._released_at.pop(pod.uid, None)
        moment = self._moment(change.at)
        if not self._moments or moment[1:] != self._moments[-1][1:]:
            self._moments.append(moment)

    def _evict(self, pod: Pod, change: Change) -> None:
        """A pod of a suspended Job is evicted as well if its owner does not delete it."""
        if pod.uid not in self._evicted:
            self._evicted.add(pod.uid)
            self._findings.counts[self._exemption(pod, change) or self._judge(pod, change.at)] += 1
            self._doomed.update(each.uid for each in self._gang(pod) if each.is_active)
            self._compare(pod.uid, change.at)

    def _hear(self, event: Json, at: float) -> None:
        if named := _FOR_WHOM.match(event["message"]):
            self._findings.counts[_TOLD] += 1
            self._told[uid := event["involvedObject"]["uid"]] = named[1]
            self._compare(uid, at)

    def _compare(self, uid: str, at: float) -> None:
        if uid in self._told and (taken := self._taken.pop(uid, None)):
            self._findings.counts["evictions within the share, compared with their Event"] += 1
            if (name := self._told[uid]) not in taken.may_take:
                only = ", ".join(sorted(taken.may_take))
                self._findings.violated(CHECK, f"{taken.text}. It went for {name}, not for {only}", at)

    def _moment(self, at: float) -> _Moment:
        view, specs = self._view, shares.queues(self._view)
        waiting = {(each.namespace, each.user) for each in view.in_line_or_running() if each.gated}
        tenants = {namespace for namespace, _ in waiting}
        owed = {each for each in tenants if gpus(specs.get(each, {}), "guarantee")}
        wanted = (each for each in view.all("capacityreservations") if each["spec"]["tenant"] in tenants)
        nodes = [each["metadata"]["name"] for each in view.all("nodes")]  # if its status has yet to come
        cleared = {(x["spec"]["tenant"], node) for x in wanted for node in dig(x, "status", "nodes") or nodes}
        active = [each for each in view.pods.values() if each.is_active and each.gpus]
        due, used = shares.due(view), Counter[str]()
        for each in active:
            used[each.namespace] += each.gpus
        steps = self._large_steps().items()
        gathering = {step: tenant for step, tenant in steps if used[tenant] < max(1, due.get(tenant, 0))}
        return _Moment(
            at, due, active, shares.assured(view) if owed else {}, owed, cleared, waiting, gathering
        )

    def _large_steps(self) -> dict[str, str]:
        """Those in line, each with its tenant. A suspended gang has the same name as its pods will."""
        large = (x for x in self._view.in_line_or_running() if x.gated and x.gpus * x.quorum > 1)
        return {each.owner or each.uid: each.namespace for each in large}

    def _gang(self, pod: Pod) -> list[Pod]:
        return [each for each in self._view.pods.values() if each.step == pod.step and each.uid != pod.uid]

    def _exemption(self, pod: Pod, change: Change) -> str:
        """Those of docs/queue.md."""
        if change.is_listed:
            return "evictions in a gap of the stream, not judged"
        if pod.uid in self._doomed:
            return "evictions of the rest of a gang"
        if not pod.node and "fleetshare.dev/narrowed" in pod.annotations:
            return "evictions of a narrowed pod that no node took"
        since = min(self._released_at.get(each.uid, change.at) for each in (pod, *self._gang(pod)))
        if pod.quorum > 1 and change.at - since > _GANG_BINDS_SECONDS - WINDOW_SECONDS:
            return "evictions of a gang that was not bound in time"
        if any(each.gated for each in self._gang(pod)):
            return "evictions of a gang that was released in part"
        return ""

    def _judge(self, pod: Pod, at: float) -> str:
        moments = self._moments
        if any(self._is_above(pod, each.active, each.due) for each in moments):
            return _JUDGED
        figures = dict.fromkeys(
            f"{sum(p.gpus for p in each.active if p.namespace == pod.namespace)}"
            f"/{each.due.get(pod.namespace, 'no queue')}"
            for each in moments
        )
        where = f"{self._view.site}/{pod.namespace}/{pod.name}"
        text = f"{where} was evicted within its tenant's share; used/due were {', '.join(figures)}"
        if may_take := {name for each in moments for name in self._may_take(pod, each)}:
            self._taken[pod.uid] = _Taken(text, may_take)
            return "evictions within the share, while one waited that might take the pod"
        self._findings.violated(CHECK, text, at)
        return _JUDGED

    def _may_take(self, pod: Pod, moment: _Moment) -> Iterator[str]:
        """The tenants and users for which a pod may go within its tenant's share."""
        if pod.namespace not in moment.due:
            return
        if self._is_above(pod, moment.active, moment.assured):
            yield from moment.owed
        nodes, passed = {x.node for x in (pod, *self._gang(pod))}, self._passed.get(pod.uid, set())
        yield from (tenant for tenant, node in moment.cleared if node in nodes)
        yield from (tenant for step, tenant in moment.gathering.items() if step in passed)
        used = Counter[str]()
        for each in moment.active:
            used[each.user] += each.gpus * (each.namespace == pod.namespace)
        yield from (user for x, user in moment.waiting if x == pod.namespace and used[user] < used[pod.user])

    def _is_above(self, pod: Pod, active: list[Pod], due: dict[str, int]) -> bool:
        """Victims that were chosen together may go in any order, so the largest counts as the last."""
        own = [each for each in active if each.namespace == pod.namespace]
        if pod.namespace not in due or all(each.uid != pod.uid for each in own):
            return False
        taken = Counter[str]()
        for each in own:
            if each.uid in self._evicted or each.step == pod.step:
                taken[each.step] += each.gpus
        before_the_last = sum(each.gpus for each in own) - taken.total() + max(taken.values())
        return before_the_last > due[pod.namespace]
