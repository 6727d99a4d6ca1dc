"""What is admitted and evicted, and in which order, if no pod comes or ends."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler.model import (
    NO_RULES,
    NODE_NAME,
    TIME_LIMIT_REACHED,
    Admission,
    Decisions,
    Eviction,
    Node,
    Pod,
    Reason,
    UserRules,
    UsersRules,
)
from fleetshare.engine.simulator.driver import ANYWHERE, MOMENT, Simulation, Snapshot
from fleetshare.engine.usage import Usage

_MARGIN_SECONDS = 130  # for retries, and for the cap on evictions to lapse
_GROWTH = 0.1  # of the time gone by, so that a long `minRuntime` costs few steps
_NODE, _ENDLESS = "endless", 2**100


class Happening(NamedTuple):
    pod: Pod
    after: float
    """Seconds from the start."""
    reason: Reason | None = None
    """Of an eviction."""


class Forecast(Simulation):
    """Victims go at once, and their owners replace them.

    At first its queue has decided what a new leader would, and nothing of that is carried out.
    """

    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self.released: dict[str, Happening] = {}
        self.evicted: dict[str, Happening] = {}
        self.victims_for: dict[str, list[Pod]] = {}
        """These three are by UID. The first two have only the snapshot's own pods."""
        self._replaces: dict[str, str] = {}
        """By the UID of a pod that we made up: that of the snapshot's pod for which it stands."""
        self._missing: Counter[str] = Counter()
        """By disruption budget: evicted pods whose replacements don't run."""
        super().__init__(snapshot, now)
        rules = snapshot.rules
        runtimes = [rules.min_runtime, *(each.min_runtime or 0 for each in rules.tenants.values())]
        waits = rules.reclaim_after + max(runtimes), rules.reclaim_within * rules.evict
        self._start, self._end = now, now + max(waits) + rules.eviction_notice + _MARGIN_SECONDS
        self.exact_shares = True
        self.at(now, self._catch_up)
        while (decisions := self.decide()).admissions or decisions.evictions:
            self.at(now, partial(self.carry_out, decisions))

    def go_on(self, until_released: str = "") -> None:
        """Until all is still, or the pod of this UID is released."""
        self.exact_shares = False
        while until_released not in self.released:
            gap = min((self.now - self._start) * _GROWTH, self._end - self.now)
            if not self.step(self._end, max(MOMENT, gap)):
                break
        self.exact_shares = True
        self.decide()

    def decide(self) -> Decisions:
        decisions, after = super().decide(), self.now - self._start
        for pod in (each.pod for each in decisions.admissions if each.pod.uid not in self._replaces):
            self.released[pod.uid] = Happening(pod, after)
        for eviction in decisions.evictions:
            for pod in eviction.for_pods:
                self.victims_for.setdefault(pod.uid, []).extend(victim for victim, _ in eviction.victims)
            victims = (each for each in eviction.victims if each[1].code != TIME_LIMIT_REACHED)
            for pod, reason in (each for each in victims if each[0].uid not in self._replaces):
                self.evicted[pod.uid] = Happening(pod, after, reason)
                self._end = max(self._end, self.now + _MARGIN_SECONDS)
        return decisions

    def bind(self, pod: Pod, node: str) -> None:
        if pod.uid in self._replaces:
            self._missing.subtract(name for name, _ in self.budgets(pod))
        super().bind(pod, node)

    def evict(self, eviction: Eviction) -> None:
        victims = [self.pods[pod.uid] for pod, _ in eviction.victims]
        super().evict(eviction)
        self._missing.update(name for pod in victims if pod.node for name, _ in self.budgets(pod))
        if eviction.victims[0][1].code == TIME_LIMIT_REACHED:
            victims = [replace(each, recreated=False) for each in victims]
        self.at(self.now + MOMENT, partial(self._replace, victims))

    def budgets(self, pod: Pod) -> Sequence[tuple[str, int]]:
        covering = self.snapshot.budgets.get(self._replaces.get(pod.uid, pod.uid), ())
        return [(name, allowed - self._missing[name]) for name, allowed in covering]

    def _catch_up(self) -> None:
        """With what was under way. A pod that is refused for a cause that we cannot see stays so."""
        pods = self.snapshot.pods
        leaving = (each for each in pods if each.gone_by is not None and each.gone_by > self.now)
        self.delete([each.uid for each in leaving if not self.snapshot.rules.lingers(each)])
        for pod in (each for each in pods if not (each.node or each.gated or each.other_gates)):
            is_refused = pod.unschedulable == "other" or (pod.unschedulable and pod.unseen_needs)
            if pod.gone_by is None and pod.uid not in self.evicted and not is_refused:
                self.schedule(pod)

    def _replace(self, victims: Sequence[Pod]) -> None:
        self.delete(each.uid for each in victims)
        for pod in (p for p in victims if p.recreated and p.gone_by is None and p.uid not in self._replaces):
            self._replaces[uid := f"{pod.uid} again"] = pod.uid
            self.recreate(pod, uid)


def order(snapshot: Snapshot, namespace: str, leaving_out: Container[str], now: float) -> list[Pod]:
    """A tenant's waiting pods, in the order in which they would go if there were room for all."""
    own = [
        replace(
            each,
            constraints=ANYWHERE,
            placement=NO_RULES,
            flavors=(),
            affinity=(),
            charges=(),
            non_preemptible="",
            limit=0,
        )
        for each in snapshot.pods
        if each.namespace == namespace and each.uid not in leaving_out and each.gone_by is None
    ]
    tenant = replace(snapshot.rules.tenants[namespace], hard={}, fleet=None)
    if users := tenant.users:
        weights = {name: UserRules(each.weight) for name, each in users.overrides.items()}
        tenant = replace(tenant, users=UsersRules(overrides=weights))
    rules = replace(
        snapshot.rules,
        tree=(Tenant(namespace),),
        tenants={namespace: tenant},
        elastic=frozenset(),
        reservations=(),
        unbounded=frozenset(snapshot.rules.pool),
    )
    room = Node({name: _ENDLESS for each in own for name in each.requests}, {NODE_NAME: _NODE})
    found: list[Pod] = []

    class Endless(Simulation):
        def admit(self, admission: Admission) -> None:
            found.append(admission.pod)
            self.put(running(admission.pod))

    def running(pod: Pod) -> Pod:
        return replace(pod, gated=False, expected="", node=_NODE, started=now, unschedulable="")

    pods = [each if each.gated else running(each) for each in own]
    Endless(Snapshot(rules, {_NODE: (room, True)}, pods, usage=Usage(snapshot.usage.past)), now).settle()
    return found
