"""One cluster's state, and the reconcilers that act on it.

`cache/` holds what watches tell us, and `config/` turns that into shares. `quota/` enforces those with
ResourceQuotas, and `queueing/` with a scheduling gate. `limits/` keeps the hard limits. `workloads/` knows
the kinds of job, and `models/` the kinds of GPU. `members/` gives allocators to the namespaces of a group.
`devices/` counts what pods claim, `idle/` finds the GPUs that do nothing, and `ledger/` records GPU time.

Three files serve them all: `problems.py` says why a setting is not in force, `status.py` writes that to the
object, and `pausing.py` reports a pause.
"""

SYSTEM_NAMESPACE = "fleetshare-system"
LEASE_NAME = "fleetshare"
HEARTBEAT = "fleetshare-agent"
"""The Lease that an agent renews in its namespace on the hub."""
PAUSE = "fleetshare-paused"
"""The ConfigMap, in our namespace, that pauses a cluster."""
HTTP_PORT = 8080
MANAGED_BY_US = {"app.kubernetes.io/managed-by": "fleetshare"}
ADOPT = "fleetshare.dev/adopt"
"""With "true", this annotation hands us an object that another tool made, or a job that it managed."""

PROTECTED_NAMESPACES = ("kube-system", SYSTEM_NAMESPACE)
"""Nothing is enforced here, so that the cluster and Fleetshare itself can always start."""

MEMBER = "fleetshare.dev/member"
"""On an allocator that is made from a group's template. `members/allocators.py` has the format."""

# On pods.
GATE = "fleetshare.dev/fair-share"
JOB_LABEL = "fleetshare.dev/job"
MIN_PODS = "fleetshare.dev/min-pods"
RECLAIMABLE = "fleetshare.dev/reclaimable"
MAX_RUNTIME = "fleetshare.dev/max-runtime"
"""Also on the owner of a job."""
REQUIRED_TOPOLOGY = "fleetshare.dev/required-topology"
PREFERRED_TOPOLOGY = "fleetshare.dev/preferred-topology"
EVICTING = "fleetshare.dev/evicting"
"""On the last pod of a gang that is being evicted: when that began, in seconds since the epoch."""
NARROWED = "fleetshare.dev/narrowed"
"""On a pod whose admission added to its node affinity or selector. If no node takes it, it is evicted."""
RELEASED = "fleetshare.dev/released"
"""On a pod that a queue admitted in its first seconds. `queueing/pre_existing.py` has the format."""
TERMS = "fleetshare.dev/terms"
"""On each pod that a queue has admitted: all that decides whether and with whom it is evicted."""
EVICT_AT = "fleetshare.dev/evict-at"
DEVICES = "fleetshare.dev/devices"
"""On an admitted pod that has claims: the most that they may get. `devices/claimed.py` has the format."""
MARKS = (EVICTING, NARROWED, RELEASED, TERMS, EVICT_AT, DEVICES)
"""Only we write these. In a queue they are taken off a new pod, and no one else may change them."""

SUSPENDED = "fleetshare.dev/suspended"
"""On the owner of a job that we have suspended. `workloads/adapters.py` has the format."""
ENDED = "fleetshare.dev/ended"
"""On an owner that we have suspended for good: why, in words."""

# On pods, and on the owners of jobs. `cache/stamps.py` has the formats.
USER = "fleetshare.dev/user"
"""Whose it is. The webhook sets it at creation, and no one changes it."""
BUMP = "fleetshare.dev/bump"
"""When `fleetshare bump` put it first, and whether an admin did."""
