"""The kinds that say how a cluster is shared: QuotaAllocator, QuotaGroup and SharePolicy."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from fleetshare.api.definition import Column, Definition, Rule, amount_columns
from fleetshare.api.fields import (
    LATE,
    Conditions,
    Duration,
    Fields,
    ObjectName,
    Quantity,
    ResourceMap,
    Weight,
    doc,
    extend,
)
from fleetshare.api.labels import LabelKey, LabelSelector
from fleetshare.api.workloads import PodSelector, WorkloadKind
from fleetshare.engine.usage import Period

_Weight = Annotated[
    Weight, doc("Its part, relative to its siblings. With 0 it gets only what they don't want.")
]
_Guarantee = Annotated[ResourceMap, doc("The floor of the share. An absent key means zero.")]
_Limit = Annotated[ResourceMap, doc("The ceiling of the share. An absent key means no bound.")]
JobOrder = Annotated[
    Literal["DRF", "Priority", "FIFO"],
    doc("The order of jobs in a queue. With `Priority` a pod also preempts its tenant's lower ones."),
]
MinRuntime = Annotated[Duration | None, doc("In a queue: in place of the policy's `minRuntime`.")]
MaxRuntime = Annotated[Duration | None, doc("In a queue: the time limit of each run of a job.")]
Keep = Annotated[ResourceMap, doc("The part of its guarantee that is never lent.")]
SuspendJobs = Annotated[bool, LATE, doc("In a queue, new jobs wait suspended, with no pods.")]
WhenDown = Annotated[
    Literal["Refuse", "Allow"] | None,
    doc("With `Allow`, new pods pass its queue and hard limits while Fleetshare is unreachable."),
]
_Used = Annotated[ResourceMap, doc("What its pods and volume claims request now.")]
_Waiting = Annotated[ResourceMap, doc("What its queued pods request. Quota tenants have none.")]


class Request(Fields, frozen=True):
    # CEL sees no field whose values have an open type, as quantities do, except through dyn().
    rules: ClassVar = (
        Rule(
            "!(has(dyn(self).resources) && has(dyn(self).unit))",
            lambda request: not ("resources" in request and "unit" in request),
            "give either resources, or unit and count, not both",
        ),
        Rule(
            "has(dyn(self).unit) == has(self.count)",
            lambda request: ("unit" in request) == ("count" in request),
            "unit and count go together: give both or neither",
        ),
    )

    resources: Annotated[ResourceMap | None, doc("A total. An absent key means zero.")] = None
    unit: Annotated[ResourceMap | None, doc("One unit of work, which is granted whole or not at all.")] = None
    count: Annotated[Annotated[int, Meta(ge=0, le=2**31 - 1)] | None, doc("How many units it wants.")] = None


class UserOverride(Fields, frozen=True, omit_defaults=True):
    name: Annotated[str, Meta(min_length=1), doc("As `fleetshare queue -o json` has it.")]
    weight: Annotated[Weight, doc("Their part of the tenant, where that of any other user is 1.")] = 1
    limit: Annotated[ResourceMap, doc("In place of `users.limit`, in the resources that it names.")] = {}


class Users(Fields, frozen=True, omit_defaults=True):
    label: Annotated[
        LabelKey | None, doc("The label that names the user of what a service account creates.")
    ] = None
    limit: Annotated[ResourceMap, doc("The most that each user may run.")] = {}
    overrides: Annotated[
        tuple[UserOverride, ...], Meta(max_length=10_000), doc("The users who have other terms.")
    ] = ()


OfUsers = Annotated[
    Users | None, doc("Shares a queue among its users; `{}` equally. Any other tenant only records them.")
]


class BudgetSpec(Fields, frozen=True, omit_defaults=True):
    gpu_hours: Annotated[ResourceMap, doc("For each period, by resource or model.")] = {}
    period: Annotated[Period, doc("In UTC. A week begins on Monday.")] = "Month"
    when_spent: Annotated[
        Literal["Borrow", "Stop"],
        doc("`Borrow` leaves a queue its guarantee and what is idle. With `Stop` no new job starts."),
    ] = "Borrow"


class BudgetStatus(Fields, frozen=True):
    gpu_hours: Annotated[ResourceMap, doc("The budget that these figures are of.")] = {}
    spent: Annotated[ResourceMap, doc("GPU-hours in this period, to within a hundredth of the budget.")] = {}
    runs_out: Annotated[str | None, doc("When, at the present use. Absent if not in this period.")] = None
    resets: Annotated[str, doc("When the period ends.")] = ""


OfBudget = Annotated[BudgetSpec | None, doc("How much GPU time it may spend.")]
BudgetFigures = Annotated[BudgetStatus | None, doc("If it has a budget.")]


class FleetTerms(Fields, frozen=True, omit_defaults=True):
    slice: Annotated[ResourceMap, doc("What it is due of the fleet's part of this cluster.")] = {}
    limit: Annotated[ResourceMap, doc("Its limit in the whole fleet, of which `spec.limit` is a part.")] = {}
    guarantee: Annotated[ResourceMap, doc("Its guarantee in the whole fleet.")] = {}
    firm: Annotated[ResourceMap, doc("This cluster's part of that, for pods that cannot be reclaimed.")] = {}
    served: Annotated[bool, doc("It waits here, and has a slice elsewhere.")] = False
    recalled: Annotated[bool, doc("What it uses past `spec.limit` is to be taken back, for its group.")] = (
        False
    )
    keeps_one: Annotated[bool, doc("Even so, its last pod or gang is not.")] = False


class AllocatorSpec(Fields, frozen=True):
    weight: _Weight = 1
    request: Annotated[Request | None, doc("What a Quota tenant wants. Without it, the whole pool.")] = None
    guarantee: _Guarantee = {}
    limit: _Limit = {}
    group: Annotated[ObjectName, doc("The QuotaGroup that it belongs to.")] = ""
    enforcement: Annotated[
        Literal["Quota", "Queue", "Observe"],
        doc("`Quota` refuses pods past the share; in a `Queue` they wait or borrow; `Observe` only reports."),
    ] = "Quota"
    job_order: JobOrder = "DRF"
    min_runtime: MinRuntime = None
    max_runtime: MaxRuntime = None
    keep: Keep = {}
    suspend_jobs: SuspendJobs = False
    users: OfUsers = None
    budget: OfBudget = None
    when_down: WhenDown = None
    fleet: Annotated[FleetTerms | None, doc("Set by the agent, for a tenant of the fleet.")] = None


class QueueStart(Fields, frozen=True):
    time: Annotated[str, doc("By then its new pods were gated.")]
    generation: Annotated[int, doc("The first with which it was a Queue.")]


class ObservedPod(Fields, frozen=True):
    name: Annotated[str, doc("The pod.")]
    would: Annotated[Literal["Wait", "BeEvicted"], doc("What would become of it.")]
    reason: Annotated[str, doc("That of the Event which it would get.")] = ""
    message: Annotated[str, doc("Likewise.")] = ""


class Forecast(Fields, frozen=True):
    would_wait: Annotated[int, doc("How many of its pods a queue would hold back.")] = 0
    would_be_evicted: Annotated[int, doc("How many it would evict.")] = 0
    pods: Annotated[tuple[ObservedPod, ...], doc("The first 20 of those.")] = ()


class AllocatorStatus(Fields, frozen=True):
    share: Annotated[ResourceMap, doc("The share that is in force.")] = {}
    used: _Used = {}
    waiting: _Waiting = {}
    assured: Annotated[
        ResourceMap, doc("A Queue tenant's share if every such tenant wanted everything.")
    ] = {}
    units: Annotated[int, doc("How many of the requested units the share holds.")] = 0
    queue_start: Annotated[QueueStart | None, doc("Pods that ran before this are never evicted.")] = None
    owed_since: Annotated[
        str | None,
        doc("Since when some job of its has waited within its share. `reclaimWithin` counts from this."),
    ] = None
    idled: Annotated[
        tuple[str, ...],
        doc("The jobs that were evicted for idleness, and only borrow until they start again."),
    ] = ()
    observed: Annotated[Forecast | None, doc("With `Observe`: what a queue would do now.")] = None
    reservations: Annotated[
        dict[str, str],
        doc("In a queue: room under `limit` for DaemonSets' pods and resizes that have yet to appear."),
        extend(map_type="atomic"),
    ] = {}
    budget: BudgetFigures = None
    conditions: Conditions = ()


class Members(Fields, frozen=True):
    rules: ClassVar = (
        Rule(
            "!has(self.template) || !(has(self.template.group) || has(self.template.fleet))",
            lambda members: all(members.get("template", {}).get(each) is None for each in ("group", "fleet")),
            "leave group and fleet out of the template, since its tenants are in this group",
        ),
    )

    namespace_selector: Annotated[LabelSelector, doc("`{}` selects all but `kube-system` and our own.")]
    template: Annotated[AllocatorSpec, LATE, doc("The spec of each one's QuotaAllocator.")] = AllocatorSpec()


class GroupSpec(Fields, frozen=True):
    weight: _Weight = 1
    guarantee: Annotated[
        ResourceMap, doc("The floor of the share. It is at least the sum of its members'.")
    ] = {}
    limit: _Limit = {}
    parent: Annotated[ObjectName, doc("The QuotaGroup that it belongs to. Groups nest 16 deep.")] = ""
    budget: OfBudget = None
    members: Annotated[
        Members | None, doc("Each namespace that it selects, and that has no allocator, gets one.")
    ] = None


class FleetGroupStatus(Fields, frozen=True):
    share: Annotated[ResourceMap, doc("The sum of its members' slices.")] = {}
    used: _Used = {}
    waiting: _Waiting = {}
    budget: BudgetFigures = None
    conditions: Conditions = ()


class GroupStatus(Fields, frozen=True):
    share: Annotated[ResourceMap, doc("The sum of its members' shares.")] = {}
    used: _Used = {}
    waiting: _Waiting = {}
    budget: BudgetFigures = None
    fleet: Annotated[FleetGroupStatus | None, doc("On a hub: the same for its FleetAllocators.")] = None
    conditions: Conditions = ()


class Model(Fields, frozen=True):
    name: Annotated[str, doc("What follows the `@` in a resource's name.")]
    resource: Annotated[str, doc("The resource that it is a model of.")] = "nvidia.com/gpu"
    node_selector: Annotated[
        dict[str, str], doc("The labels of its nodes. Without any, it is the product of that name.")
    ] = {}
    value: Annotated[Quantity, doc("What one whole GPU of it counts for: 0.001 to 1,000,000.")] = 1
    price: Annotated[Quantity | None, doc("Of one GPU-hour, in the policy's `currency`.")] = None


class DeviceClass(Fields, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=253), doc("Of the DeviceClass.")]
    resource: Annotated[
        str,
        Meta(
            pattern="^[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*$",
            max_length=317,
            extra={"hint": "write it like example.com/gpu"},
        ),
        doc("What each device that it selects counts as, through whichever class it is claimed."),
    ]


class Idle(Fields, frozen=True):
    prometheus_url: Annotated[
        str,
        Meta(
            pattern="^https?://[^/?# ]+[^?# ]*$",
            max_length=2048,
            extra={"hint": "write it like http://HOST:9090"},
        ),
        doc("Of a Prometheus that scrapes NVIDIA's DCGM exporter."),
    ] = field(name="prometheusURL")
    below: Annotated[float, Meta(ge=0, le=100), doc("A GPU is idle under this utilization, in percent.")] = 5
    after: Annotated[Duration, doc("For how long all of a pod's GPUs must be.")] = "2h"
    action: Annotated[
        Literal["Warn", "Reclaim"], doc("With `Reclaim` such a pod is evicted once another job waits for it.")
    ] = "Warn"


class PolicySpec(Fields, frozen=True):
    node_selector: Annotated[dict[str, str], doc("Only nodes with all these labels are in the pool.")] = {}
    resources: Annotated[
        tuple[str, ...],
        doc(
            "What is shared. By default CPU, memory, GPUs, and whatever an allocator, group or policy names."
        ),
    ] = ()
    capacity: Annotated[
        ResourceMap, doc("Figures that replace what the nodes have: `storage`, or an autoscaler's maximum.")
    ] = {}
    scale_up_timeout: Annotated[
        Duration,
        doc("How long a pod waits for a new node before the pool falls back to the nodes there are."),
    ] = "15m"
    scale_up_retry: Annotated[Duration, doc("How long after that `capacity` is tried again.")] = "10m"
    models: Annotated[tuple[Model, ...], doc("GPU models. A node has the first that selects it.")] = ()
    device_classes: Annotated[
        tuple[DeviceClass, ...],
        Meta(max_length=64),
        doc("Claimed devices that count, beside NVIDIA's and AMD's. A device has the first that selects it."),
    ] = ()
    placement: Annotated[
        Literal["Pack", "Scheduler"],
        LATE,
        doc("`Pack` steers a queue's pods to the fullest nodes. `Scheduler` leaves that to kube-scheduler."),
    ] = "Pack"
    consolidate: Annotated[bool, doc("Whether small pods may be moved to clear a node for a large one.")] = (
        False
    )
    topology: Annotated[
        tuple[LabelKey, ...],
        Meta(max_length=16),
        doc("The node labels that name blocks, racks and the like, the widest first."),
    ] = ()
    bind_timeout: Annotated[
        Duration, LATE, doc("How long a gang has to be bound whole, before it is queued again.")
    ] = "1m"
    reclaim: Annotated[
        Literal["Evict", "Patient", "Never"],
        doc("How lent capacity is taken back. `Patient` waits in proportion to the work that would be lost."),
    ] = "Evict"
    reclaim_after: Annotated[Duration, doc("How long a pod waits before capacity is taken back for it.")] = (
        "30s"
    )
    reclaim_within: Annotated[
        Duration | None,
        doc(
            "How long a job within its share waits for borrowers at most. By default 1h, or 3d if `Patient`."
        ),
    ] = None
    eviction_notice: Annotated[Duration, LATE, doc("How long before its eviction a pod is told.")] = "0s"
    max_grace_period: Annotated[Duration, LATE, doc("The most time that a victim gets to stop.")] = "15m"
    min_runtime: Annotated[Duration, doc("How long a pod runs before it may be evicted.")] = "5m"
    max_evictions_per_minute: Annotated[
        int,
        Meta(ge=1, le=1_000_000),
        doc("In the whole cluster. A larger gang goes after a minute with none."),
    ] = 100
    not_reclaimable: Annotated[
        tuple[PodSelector, ...],
        Meta(max_length=16),
        doc("Pods that any of these selects are never evicted."),
    ] = ()
    workloads: Annotated[
        tuple[WorkloadKind, ...],
        Meta(max_length=16),
        doc("More kinds of job. A pod is of the first that fits."),
    ] = ()
    surge_timeout: Annotated[
        Duration, doc("How long a rolling update or a drain may pass a share, from its last progress.")
    ] = "10m"
    usage_half_life: Annotated[
        Duration | None, doc("With this, who has had less than their part lately gets more now.")
    ] = None
    currency: Annotated[
        str,
        LATE,
        Meta(pattern="^[A-Z]{3}$", extra={"hint": "write it like USD or EUR"}),
        doc("Of the prices."),
    ] = "USD"
    idle: Annotated[Idle | None, doc("Finds the pods whose GPUs do nothing.")] = None
    fleet_weight: Annotated[Weight, doc("The weight of a fleet's tenants together, if there are any.")] = 1


class PolicyStatus(Fields, frozen=True):
    pool: Annotated[ResourceMap, doc("What there is to share.")] = {}
    conditions: Conditions = ()


_WEIGHT = Column("Weight", ".spec.weight", "integer")

ALLOCATOR = Definition(
    "arbitrator.incubator.k8s.io/v1",
    "QuotaAllocator",
    "quotaallocators",
    namespaced=True,
    description="Makes its namespace a tenant with a weighted share of the cluster. One in a namespace.",
    spec=AllocatorSpec,
    status=AllocatorStatus,
    columns=(
        _WEIGHT,
        *amount_columns("share"),
        Column("Group", ".spec.group"),
        Column("GPU-Used", r".status.used.nvidia\.com/gpu", wide=True),
        Column("GPU-Waiting", r".status.waiting.nvidia\.com/gpu", wide=True),
        Column("Enforcement", ".spec.enforcement", wide=True),
    ),
)
GROUP = Definition(
    "fleetshare.dev/v1alpha1",
    "QuotaGroup",
    "quotagroups",
    namespaced=False,
    description="Tenants and groups that compete as one, and divide what they get among themselves.",
    spec=GroupSpec,
    status=GroupStatus,
    columns=(_WEIGHT, *amount_columns("share"), Column("Parent", ".spec.parent")),
)
POLICY = Definition(
    "fleetshare.dev/v1alpha1",
    "SharePolicy",
    "sharepolicies",
    namespaced=False,
    description="Says what the pool is. It is optional, and its name is `default`.",
    spec=PolicySpec,
    status=PolicyStatus,
    columns=amount_columns("pool"),
    only_name="default",
)
