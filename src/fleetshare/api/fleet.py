"""The kinds on a hub: FleetAllocator, which admins write, and ClusterShare, which links it to a cluster."""

from typing import Annotated, Literal

from msgspec import Meta

from fleetshare.api.definition import Column, Definition, amount_columns
from fleetshare.api.fields import Conditions, Fields, ObjectName, ResourceMap, Weight, doc, extend
from fleetshare.api.labels import LabelSelector
from fleetshare.api.sharing import (
    BudgetFigures,
    BudgetSpec,
    FleetTerms,
    JobOrder,
    Keep,
    MaxRuntime,
    MinRuntime,
    OfBudget,
    OfUsers,
    SuspendJobs,
    WhenDown,
)

NAMESPACE_PATTERN = r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"

_Namespace = Annotated[
    str, Meta(pattern=NAMESPACE_PATTERN, extra={"hint": "use up to 63 lower-case letters, digits and '-'"})
]
_Serial = Annotated[int, Meta(ge=0, le=2**53)]
_Used = Annotated[ResourceMap, doc("What its released pods request.")]
_Waiting = Annotated[ResourceMap, doc("What its queued pods request.")]


class FleetAllocatorSpec(Fields, frozen=True):
    namespace: Annotated[
        _Namespace, doc("The tenant's namespace in every cluster. By default this name.")
    ] = ""
    weight: Annotated[
        Weight,
        doc("Its part of the fleet, relative to its siblings. With 0 it gets only what they don't want."),
    ] = 1
    guarantee: Annotated[
        ResourceMap, doc("The floor of its share of the fleet. An absent key means zero.")
    ] = {}
    limit: Annotated[ResourceMap, doc("The most that it runs in all clusters together.")] = {}
    group: Annotated[ObjectName, doc("The QuotaGroup on the hub that it belongs to.")] = ""
    cluster_selector: Annotated[
        LabelSelector | None, doc("The clusters that it may use. By default all.")
    ] = None
    job_order: JobOrder = "DRF"
    min_runtime: MinRuntime = None
    max_runtime: MaxRuntime = None
    keep: Keep = {}
    suspend_jobs: SuspendJobs = False
    users: OfUsers = None
    budget: OfBudget = None
    when_down: WhenDown = None


class ClusterStanding(Fields, frozen=True):
    name: Annotated[str, doc("The cluster.")]
    share: Annotated[ResourceMap, doc("Its slice.")] = {}
    used: _Used = {}
    waiting: _Waiting = {}
    limit: Annotated[ResourceMap, doc("This cluster's part of its limits.")] = {}
    state: Annotated[
        Literal["Stale", "Flagged", "Dropped", "Blocked"] | None, doc("What is amiss there, if anything.")
    ] = None


class FleetAllocatorStatus(Fields, frozen=True):
    share: Annotated[ResourceMap, doc("The sum of its slices, which is no more than it has pods for.")] = {}
    used: _Used = {}
    waiting: _Waiting = {}
    clusters: Annotated[
        tuple[ClusterStanding, ...],
        doc("Those where it has pods, a part of a limit, or trouble."),
        extend(list_type="atomic"),
    ] = ()
    budget: BudgetFigures = None
    conditions: Conditions = ()


class Slice(Fields, frozen=True, omit_defaults=True):
    namespace: _Namespace
    name: Annotated[str, doc("Its FleetAllocator.")]
    weight: Weight = 1
    limit: Annotated[ResourceMap, doc("This cluster's part.")] = {}
    keep: Annotated[ResourceMap, doc("Likewise.")] = {}
    terms: FleetTerms = FleetTerms()
    settings: Annotated[dict[str, str], doc("The fields that its allocator takes over as they are.")] = {}
    dropped: Annotated[bool, doc("`clusterSelector` no longer selects this cluster.")] = False
    held_limit: Annotated[ResourceMap, doc("What the hub counts for `limit`, where that is more.")] = {}
    held_firm: Annotated[ResourceMap, doc("Likewise, for `terms.firm`.")] = {}
    lowered: Annotated[_Serial, doc("The generation that last lowered a part.")] = 0
    changed: Annotated[_Serial, doc("The generation that last brought a change of the admin's.")] = 0


class FleetBudget(Fields, frozen=True):
    owner: Annotated[str, doc("The kind and name of what has it.")]
    namespaces: Annotated[tuple[str, ...], doc("The tenants that spend it.")]
    terms: BudgetSpec
    resets: Annotated[_Serial, doc("The end of the period that `elsewhere` is of.")] = 0
    elsewhere: Annotated[dict[str, _Serial], doc("The GPU-seconds that the other clusters have spent.")] = {}


class BudgetReport(Fields, frozen=True):
    owner: str
    resets: _Serial
    spent: Annotated[dict[str, _Serial], doc("In this cluster, in GPU-seconds.")] = {}
    gpus: Annotated[dict[str, _Serial], doc("In use here.")] = {}


class ClusterShareSpec(Fields, frozen=True):
    writer: Annotated[str, doc("The hub's leader. It alone changes the slices.")] = ""
    slices: Annotated[tuple[Slice, ...] | None, doc("Absent until the hub has first written them.")] = None
    budgets: tuple[FleetBudget, ...] = ()


class TenantReport(Fields, frozen=True, omit_defaults=True):
    namespace: _Namespace
    used: _Used = {}
    waiting: _Waiting = {}
    wanted: Annotated[ResourceMap, doc("`used`, and the waiting pods that could run.")] = {}
    usable: Annotated[ResourceMap, doc("The most that those could use of each GPU model.")] = {}
    step: Annotated[ResourceMap, doc("What would be released next, at once.")] = {}
    since: Annotated[_Serial, doc("When that began to wait, in seconds since the epoch.")] = 0
    passing: Annotated[ResourceMap, doc("What counts against a limit beside `used`.")] = {}
    firm: Annotated[ResourceMap, doc("As much of `used` as cannot be reclaimed.")] = {}
    firm_wanted: ResourceMap = {}
    allocator: Annotated[
        Literal["Absent", "Behind"] | None,
        doc("Set if its allocator cannot be made, or be brought up to date."),
    ] = None
    reason: Annotated[str, Meta(max_length=64)] = ""
    message: Annotated[str, Meta(max_length=1024)] = ""


class Report(Fields, frozen=True):
    confirmed: Annotated[_Serial, doc("Every slice is in force as of this generation.")] = 0
    pool: Annotated[ResourceMap, doc("The fleet's part of the cluster.")] = {}
    worth: Annotated[ResourceMap, doc("Of one GPU of each kind, in millionths of a value of 1.")] = {}
    tenants: Annotated[tuple[TenantReport, ...], doc("Those that have pods, or trouble.")] = ()
    idle: Annotated[
        ResourceMap, doc("The GPUs of those tenants' idle pods. Absent if that is not measured.")
    ] = {}
    stranded: Annotated[ResourceMap, doc("Free, and on too many nodes for a job of theirs.")] = {}
    budgets: tuple[BudgetReport, ...] = ()
    past: Annotated[
        dict[str, _Serial], doc("By tenant: the decayed average of its GPUs, in thousandths of a value of 1.")
    ] = {}


class ClusterShareStatus(Fields, frozen=True):
    report: Annotated[Report | None, doc("Written by the agent.")] = None
    conditions: Conditions = ()


FLEET_ALLOCATOR = Definition(
    "fleetshare.dev/v1alpha1",
    "FleetAllocator",
    "fleetallocators",
    namespaced=False,
    description="On a hub: a tenant with a weighted share of the whole fleet.",
    spec=FleetAllocatorSpec,
    status=FleetAllocatorStatus,
    columns=(
        Column("Weight", ".spec.weight", "integer"),
        *amount_columns("share"),
        Column("Group", ".spec.group"),
        Column("GPU-Used", r".status.used.nvidia\.com/gpu", wide=True),
        Column("GPU-Waiting", r".status.waiting.nvidia\.com/gpu", wide=True),
    ),
)
CLUSTER_SHARE = Definition(
    "fleetshare.dev/v1alpha1",
    "ClusterShare",
    "clustershares",
    namespaced=True,
    description="On a hub: makes the cluster of its namespace part of the fleet. Its fields are internal.",
    spec=ClusterShareSpec,
    status=ClusterShareStatus,
    columns=amount_columns("report.pool"),
    only_name="fleetshare",
    is_internal=True,
)
