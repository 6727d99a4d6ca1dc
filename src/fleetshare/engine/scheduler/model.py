"""What the queue is told, and what it answers."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from fleetshare.engine import resources, selectors
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.resources import Amounts
from fleetshare.engine.selectors import Requirement

NODE_NAME = " name"
"""The node's name, among its labels. No real label has a space."""
ONE_NODE = (NODE_NAME, "kubernetes.io/hostname")
"""The labels of which no two nodes have the same value."""

SCALE_UP = " ahead"
"""In place of a node: one that an autoscaler has yet to bring up."""

FLEET = " fleet"
"""The group in which a fleet's tenants count as one."""

Items: TypeAlias = tuple[tuple[str, int], ...]
"""Amounts, in a form that can be hashed."""
Charges: TypeAlias = tuple[tuple[str, Items], ...]
"""By hard limit."""


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    """An empty key or effect matches any, and so does a value of None."""

    key: str
    value: str | None
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        is_named = self.key in ("", taint.key) and self.value in (None, taint.value)
        return is_named and self.effect in ("", taint.effect)


class Node(NamedTuple):
    """A node that takes new pods."""

    allocatable: Amounts
    labels: Mapping[str, str]
    """With its name under NODE_NAME."""
    taints: tuple[Taint, ...] = ()
    """Those that keep pods off."""
    is_last: bool = False
    """It is chosen only if no other has room."""


class Constraints(NamedTuple):
    """Which nodes a pod can use."""

    terms: tuple[tuple[Requirement, ...], ...] = ((),)
    """One of these must hold."""
    tolerations: tuple[Toleration, ...] = ()

    def admits(self, node: Node) -> bool:
        if not all(any(each.tolerates(taint) for each in self.tolerations) for taint in node.taints):
            return False
        return self.terms == ((),) or any(selectors.matches(term, node.labels) for term in self.terms)

    def restricted(self, more: tuple[Requirement, ...]) -> "Constraints":
        return Constraints(tuple((*term, *more) for term in self.terms), self.tolerations)


UNRESTRICTED = Constraints()
ALL_TAINTS = (Toleration("", None, ""),)
"""The tolerations that no taint keeps off."""


class Topology(NamedTuple):
    """A gang goes in one domain of this level."""

    level: str
    is_required: bool
    near: tuple[str, ...] = ()
    """Where the rest of its job is: a value for each level."""
    refused: frozenset[tuple[str, ...]] = frozenset()
    """Likewise, where kube-scheduler has lately turned its job down."""


class Spread(NamedTuple):
    """No domain gets more than `max_skew` pods with the tag above the domain that has the fewest."""

    tag: Hashable
    label: str
    max_skew: int
    min_domains: int
    among: Constraints
    """The nodes that count."""


class PlacementRules(NamedTuple):
    """What bears on a pod's node, beside room and its constraints."""

    topology: Topology | None = None
    preferred: tuple[tuple[int, Constraints], ...] = ()
    """Its preferred node affinity, with the weights."""
    prefers_pods: bool = False
    """It has preferences about other pods, which only kube-scheduler weighs."""
    is_foreseen: bool = True
    """False if kube-scheduler makes a check for it that we don't."""
    tags: frozenset[Hashable] = frozenset()
    """By which the rules of pods select it."""
    avoids: tuple[tuple[Hashable, str], ...] = ()
    """Each a tag and a node label: it may not run where a pod with that tag has the same value."""
    spreads: tuple[Spread, ...] = ()


NO_RULES = PlacementRules()


class Flavor(NamedTuple):
    """One way to run a pod that could use several GPU models."""

    models: tuple[str, ...] = ()
    """One for each of its devices that has a choice."""
    affinity: tuple[Requirement, ...] = ()
    """What keeps it to the nodes of those."""
    charges: Charges = ()


class JobRules(NamedTuple):
    weight: int = 1
    request: Amounts | None = None
    """Past this it goes after the tenant's other jobs."""


_PLAIN_JOB = JobRules()
Role: TypeAlias = Literal["", "head", "worker"]
Expected: TypeAlias = Literal["", "soon", "later"]
"""Of a pod that its owner has yet to create: once the job is admitted, or once the rest of it runs."""


class Membership(NamedTuple):
    """A pod's place in a workload whose pods have roles, or that has several gangs."""

    workload: str
    role: Role = ""
    """A worker waits for the others of its workload, and goes before the head of any other."""
    goes_whole: bool = False
    """Any eviction takes the whole workload. Otherwise only that of a head does."""


class Surge(NamedTuple):
    """Lets a pod that replaces another pass the share, for a while. It passes no hard limit."""

    beyond: Items = ()
    """In a rolling update: by how much."""
    back_to: Items = ()
    """In a drain: what its tenant used before."""
    protected: Items = ()
    """As much of that as was not preemptible."""


NO_SURGE = Surge()


class Bump(NamedTuple):
    """Puts a job before the others of its user. The latest goes first."""

    at: float = 0
    by_admin: bool = False
    """Then before those of all its tenant's users."""


NO_BUMP = Bump()


@dataclass(slots=True)
class Pod:
    """An unfinished pod. Never changed."""

    uid: str
    namespace: str
    name: str
    requests: Amounts
    """With the key of its model, if it is bound or could use only one."""
    created: float = 0
    gated: bool = False
    other_gates: tuple[str, ...] = ()
    node: str = ""
    started: float | None = None
    gone_by: float | None = None
    """Set once it is being deleted. If it is still there then, it counts against nothing but its node."""
    grace: float = 0
    """How long it has to stop."""
    keeps_grace: bool = False
    """All of that, whatever the policy allows."""
    unschedulable: Literal["", "room", "other"] = ""
    """Why the scheduler has turned it down, if it has."""
    own_scheduler: bool = False
    """It names a scheduler that may not exist."""
    constraints: Constraints = UNRESTRICTED
    unseen_needs: bool = False
    """It has volumes, ports or rules about other pods, which tie it to nodes in ways that we don't see."""
    placement: PlacementRules = NO_RULES
    nominated_node: str = ""
    """While it is unbound: the node that kube-scheduler keeps room on for it, and tries first."""
    rank: tuple[int, ...] = ()
    """Its index in its job. Neighbours go close together."""
    movable_to: Constraints | None = None
    """Where its successor could run. None if it has none, or if we cannot tell."""
    priority: int = 0
    job: str = ""
    """Empty for a lone pod."""
    source: str = ""
    """What made it. A pod that no node takes stops only the pods of its job that have the same."""
    job_rules: JobRules = _PLAIN_JOB
    min_count: int = 1
    membership: Membership | None = None
    not_ready: str = ""
    """Why its job is not known yet, if so. It waits for that."""
    obstacle: "Reason | None" = None
    """Why one of its claims, of a volume or of devices, is not ready. It waits for that too."""
    remark: str = ""
    """A sentence to add to any reason that it waits for."""
    surge: Surge = NO_SURGE
    may_preempt: bool = True
    non_preemptible: str = ""
    """Why it must never be evicted, if so."""
    pre_existing: bool = False
    """It is non-preemptible only because it ran before there was a queue."""
    by_budget: bool = False
    """Or only because a disruption budget would never let it go."""
    recreated: bool = False
    loses_work: bool = True
    """False for a replica, which loses only the time to start again."""
    of_node: bool = False
    """It belongs to its node, as a DaemonSet's and a mirror pod do."""
    evicting_since: float = 0
    """When the eviction of its gang began, if it was to be the last to go."""
    evict_at: float = 0
    """When it has been told that it will be evicted."""
    charges: Charges = ()
    """What it is charged once released."""
    flavors: tuple[Flavor, ...] = ()
    """If it is unbound and could use several models. The best comes first."""
    affinity: tuple[Requirement, ...] = ()
    """What keeps it to the models that it has no choice of now, should nodes of others come."""
    pinned: bool = False
    """Its release has added to its affinity."""
    expected: Expected = ""
    user: str = ""
    """Empty if that was not recorded."""
    bump: Bump = NO_BUMP
    replaces: bool = False
    """It takes the place of a pod that ran when its tenant's budget was spent."""
    limit: float = 0
    """The seconds that a run of its job may take. With 0 it has no time limit."""
    job_limit: float | None = None
    """Set if `limit` is the pod's own deadline, which counts from its own start: that of its job, or 0."""
    max_runtime: float = 0
    """Likewise, leaving out `activeDeadlineSeconds`, which Kubernetes or its operator enforces."""
    is_idle: bool = False

    @property
    def role(self) -> Role:
        return self.membership.role if self.membership else ""

    @property
    def goes_last(self) -> bool:
        """Whether it is a head whose workers can go without it."""
        return self.membership is not None and self.role == "head" and not self.membership.goes_whole

    def given(self, flavor: Flavor) -> "Pod":
        """As it is once it has been kept to these models."""
        requests = resources.on_models(self.requests, flavor.models)
        constraints = self.constraints.restricted(flavor.affinity)
        return replace(self, requests=requests, constraints=constraints, charges=flavor.charges, flavors=())


Budgets: TypeAlias = Callable[[Pod], Sequence[tuple[str, int]]]
"""The disruption budgets that cover a pod, each with how many more pods it lets go."""


class FleetRules(NamedTuple):
    """Of a tenant of the fleet. The limit in its claim is this cluster's part of `limit`."""

    slice: Amounts
    limit: Amounts
    guarantee: Amounts
    firm: Amounts
    """This cluster's part of `guarantee`."""
    served: bool = False
    """It has a slice in another cluster, so it is not starving if it runs nothing here."""
    recalled: bool = False
    """Another tenant waits for what it uses beyond its part of a group's limit."""
    keeps_one: bool = False
    """Its last step is not given back for that, or one that is larger than its share would never finish."""


class UserRules(NamedTuple):
    weight: int = 1
    limit: Amounts = {}


class UsersRules(NamedTuple):
    default: UserRules = UserRules()
    overrides: Mapping[str, UserRules] = {}


@dataclass(frozen=True, slots=True)
class TenantRules:
    queued: bool
    """False for a Quota tenant."""
    fixed_share: Amounts
    """Its share if every Queue tenant wanted everything. For a Quota tenant that is reserved."""
    job_order: str = "DRF"
    hard: Mapping[str, Amounts] = field(default_factory=dict)
    """The bounds of each hard limit."""
    named_models: Amounts = field(default_factory=dict)
    """What it is guaranteed or requests of GPU models. The rest of its share may be of any."""
    fleet: FleetRules | None = None
    observed: bool = False
    """It has a live share like any Queue tenant. No pod of its is gated, and no room is held for one."""
    min_runtime: float | None = None
    """In place of the policy's."""
    keep: Amounts = field(default_factory=dict)
    """The part of its guarantee that is never lent."""
    owed_since: float | None = None
    """As an earlier leader had it: since when some job of its has waited within its share."""
    users: UsersRules | None = None
    """If it is shared among those."""
    idled: tuple[str, ...] = ()
    """As an earlier leader had it: its jobs that were evicted for idleness, and have not started again."""


class CapacityReservation(NamedTuple):
    name: str
    tenant: str
    amounts: Amounts
    start: float
    end: float
    constraints: Constraints = Constraints(tolerations=ALL_TAINTS)
    nodes: frozenset[str] = frozenset()
    """Those that an earlier leader chose."""


@dataclass(frozen=True, slots=True)
class Rules:
    pool: Amounts = field(default_factory=dict)
    tree: tuple[Tenant | Group, ...] = ()
    """With guarantees that fit. Demand is not read."""
    tenants: Mapping[str, TenantRules] = field(default_factory=dict)
    evict: bool = True
    patient: bool = False
    """Whether a job within its share waits in proportion to the work that its victims would lose."""
    reclaim_after: float = 30
    reclaim_within: float = 3600
    eviction_notice: float = 0
    max_grace: float = 900
    min_runtime: float = 300
    worth: Amounts = field(default_factory=dict)
    """Of one GPU of each kind."""
    elastic: frozenset[str] = frozenset()
    """The resources of which the pool has more than the nodes, since an autoscaler can add some."""
    unbounded: frozenset[str] = frozenset()
    """Those of which it has less than there will be, since they come with the nodes of an elastic device."""
    unavailable: frozenset[str] = frozenset()
    """Those that would be elastic, had the autoscaler brought nodes up in time."""
    scale_up_timeout: float = 900
    evictions_a_minute: int = 100
    pack: bool = True
    """Whether pods are steered to the nodes that we choose."""
    consolidate: bool = False
    topology: tuple[str, ...] = ()
    """Node labels, the widest first."""
    bind_timeout: float = 60
    """For a gang to be bound whole."""
    half_life: float = 0
    """Of past use. With 0 that does not count."""
    joint: frozenset[str] = frozenset()
    """The groups whose Queue tenants are assured together, for pods that are not preemptible."""
    reservations: tuple[CapacityReservation, ...] = ()
    """Of Queue tenants, in the order in which they were made."""
    evict_idle: bool = False

    def lingers(self, pod: Pod) -> bool:
        """Whether it counts as running while it is deleted, since it has more time to stop than we allow."""
        own = self.tenants.get(pod.namespace)
        is_ours = own is not None and own.queued and not own.observed and bool(pod.node)
        return is_ours and pod.grace > self.max_grace and not pod.keeps_grace


class Reason(NamedTuple):
    code: str
    text: str


TIME_LIMIT_REACHED, EVICTED_IDLE = "TimeLimitReached", "EvictedIdle"
"""The codes of two kinds of eviction. After the first, a job does not start again."""


class Admission(NamedTuple):
    pod: Pod
    avoid: tuple[str, ...]
    """Nodes that it must be kept off, because their room is held for others."""
    affinity: tuple[Requirement, ...] = ()
    """What keeps it to the model that it was given."""
    node: str = ""
    """The one to steer it to."""
    domain: tuple[tuple[str, str], ...] = ()
    """The node labels that keep it to the domain that it requires."""
    brings_a_node: bool = False
    """It has room only on one that an autoscaler has yet to bring up."""
    keeps_limit: bool = False
    """It could not be evicted for a CapacityReservation, so its time limit must not be raised."""

    @property
    def narrowing(self) -> tuple[Requirement, ...]:
        """All that it adds to the pod's constraints."""
        avoided = [Requirement(NODE_NAME, "NotIn", self.avoid)] * bool(self.avoid)
        return (*self.affinity, *selectors.of(self.domain, ()), *avoided)


class Eviction(NamedTuple):
    """Pods to evict: all of them, or if any cannot be, none."""

    victims: tuple[tuple[Pod, Reason], ...]
    last_of_gangs: tuple[Pod, ...] = ()
    """To be marked as evicting first, so that a successor can finish what a crash interrupts."""
    for_pods: tuple[Pod, ...] = ()
    """The waiting pods that the room is for."""


class Notice(NamedTuple):
    pod: Pod
    at: float | None
    """When it will be evicted. None withdraws that."""
    reason: Reason


@dataclass(slots=True)
class Decisions:
    admissions: list[Admission] = field(default_factory=list)
    evictions: list[Eviction] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    warnings: list[tuple[Pod, Reason]] = field(default_factory=list)
    withdrawals: list[Pod] = field(default_factory=list)
    """Pods whose nominated node is to be cleared, as we keep no room for them."""
    has_standing_changed: bool = False
    """No pod has changed, and what a status shows has, as when a successor did not come."""
