"""Run the scheduler on a virtual clock, and carry out its decisions as the controller and Kubernetes do."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import count

from fleetshare.engine import resources
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import (
    ALL_TAINTS,
    UNRESTRICTED,
    Admission,
    Constraints,
    Decisions,
    Eviction,
    Node,
    Pod,
    Reason,
    Rules,
)
from fleetshare.engine.scheduler.view import View
from fleetshare.engine.simulator.kube_scheduler import Draw, KubeScheduler
from fleetshare.engine.usage import Usage

ANYWHERE = Constraints(tolerations=ALL_TAINTS)
"""Stands in for where a bound pod could run, of which we keep nothing."""
NEVER = float("inf")
MOMENT = 0.05
"""The scheduler's timers fire no closer together than this, in seconds."""


@dataclass(frozen=True)
class Snapshot:
    """A cluster at one moment. Any thread may simulate it."""

    rules: Rules
    nodes: Mapping[str, tuple[Node | None, bool]]
    """As `Scheduler.set_node` takes them."""
    pods: Sequence[Pod] = ()
    """The oldest first."""
    budgets: Mapping[str, Sequence[tuple[str, int]]] = field(default_factory=dict)
    """The disruption budgets, by the UID of a pod."""
    usage: Usage = field(default_factory=Usage)


class Simulation:
    """A subclass plays the pods' owners: it creates and deletes pods, and says how victims go."""

    def __init__(self, snapshot: Snapshot, now: float, draw: Draw = lambda _: 0) -> None:
        self.snapshot, self.now, self.scheduler = (
            snapshot,
            now,
            Scheduler(self.budgets if snapshot.budgets else None),
        )
        self.pods: dict[str, Pod] = {}
        """By UID, as the scheduler was last told."""
        self._nodes = {name: node for name, (node, _) in snapshot.nodes.items() if node}
        self._kube = KubeScheduler(self._nodes, draw)
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._serials = count()
        self.exact_shares = False
        """Whether shares are worked out at each decision, even if nothing depends on them."""
        for name, (node, pooled) in snapshot.nodes.items():
            self.scheduler.set_node(name, node, pooled=pooled)
        self.scheduler.set_rules(snapshot.rules, now)
        self.scheduler.set_usage(snapshot.usage, now)
        for pod in snapshot.pods:
            self.put(pod)

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else NEVER

    @property
    def view(self) -> View:
        return self.scheduler.view(self.now)

    def at(self, time: float, action: Callable[[], object]) -> None:
        heappush(self._events, (time, next(self._serials), action))

    def step(self, until: float, gap: float = MOMENT) -> bool:
        """Go to the next event, or the scheduler's next timer. Return False if none comes by `until`."""
        if (time := min(self.next_event, max(self.scheduler.due, self.now + gap))) > until:
            return False
        self.now = max(self.now, time)
        while self.next_event <= self.now:
            heappop(self._events)[2]()
        self.settle()
        return True

    def settle(self) -> None:
        """Decide and carry out, until there is no more to do at this time."""
        while (decisions := self.decide()).admissions or decisions.evictions:
            self.carry_out(decisions)

    def decide(self) -> Decisions:
        return self.scheduler.decide(self.now, exact_shares=self.exact_shares)

    def carry_out(self, decisions: Decisions) -> None:
        for admission in decisions.admissions:
            self.admit(admission)
        for eviction in decisions.evictions:
            self.evict(eviction)

    def put(self, pod: Pod) -> None:
        if old := self.pods.get(pod.uid):
            self._let_go(old)
        self.pods[pod.uid] = pod
        self._kube.count(pod, 1)
        self.scheduler.set_pod(pod, self.now)

    def delete(self, uids: Iterable[str]) -> None:
        gone = [self.pods.pop(uid) for uid in uids]
        for pod in gone:
            self._let_go(pod)
            self.scheduler.remove_pod(pod.namespace, pod.uid, self.now)
        for node in (pod.node for pod in gone):
            while pending := self._kube.next_for(node):
                self.bind(pending, node)

    def terminate(self, uid: str, grace: float) -> None:
        """It keeps its room until it is deleted."""
        self.put(replace(self.pods[uid], gone_by=self.now + grace))

    def recreate(self, pod: Pod, uid: str) -> None:
        """As the owner of a victim does."""
        fresh = replace(pod, uid=uid, created=self.now, gated=True, node="", started=None, gone_by=None)
        fresh = replace(fresh, constraints=pod.movable_to or ANYWHERE, unschedulable="", pinned=False)
        self.put(replace(fresh, evicting_since=0, evict_at=0, is_idle=False))

    def admit(self, admission: Admission) -> None:
        pod, affinity, more = self.pods[admission.pod.uid], admission.affinity, admission.narrowing
        constraints = pod.constraints.restricted(more)
        if len(left := [each for each in pod.flavors if affinity and {*each.affinity} <= {*affinity}]) == 1:
            pod = pod.given(left[0])
        self.schedule(
            replace(
                pod,
                gated=False,
                expected="",
                constraints=constraints,
                pinned=bool(more),
                nominated_node=admission.node,
            )
        )

    def schedule(self, pod: Pod) -> None:
        """Hand a pod that has no gate to kube-scheduler."""
        if node := self._kube.choose(pod):
            self.bind(pod, node)
        else:
            self.pods[pod.uid] = pod = replace(pod, unschedulable=self._kube.refusal(pod), nominated_node="")
            self.scheduler.set_pod(pod, self.now)

    def bind(self, pod: Pod, node: str) -> None:
        models = resources.only_models(self._nodes[node].allocatable)
        charges = (each.charges for each in pod.flavors if models.keys() >= set(each.models))
        self.put(
            replace(
                pod,
                requests=resources.on_models(resources.without_models(pod.requests), models),
                charges=next(charges, pod.charges),
                gated=False,
                node=node,
                started=self.now,
                unschedulable="",
                constraints=UNRESTRICTED,
                flavors=(),
                affinity=(),
                pinned=False,
                nominated_node="",
            )
        )

    def evict(self, eviction: Eviction) -> None:
        for pod, _ in eviction.victims:
            self.terminate(pod.uid, NEVER)

    def budgets(self, pod: Pod) -> Sequence[tuple[str, int]]:
        return self.snapshot.budgets.get(pod.uid, ())

    def reasons(self, pods: Iterable[Pod]) -> Iterator[tuple[Pod, Reason]]:
        """Why each waits, of those that do."""
        view = self.view
        return ((pod, reason) for pod in pods if (reason := view.why(pod)))

    def _let_go(self, pod: Pod) -> None:
        self._kube.count(pod, -1)
        if pod.unschedulable:
            self._kube.forget(pod)
