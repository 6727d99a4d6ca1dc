"""The entries of the webhook configurations: which writes the API server must ask us about, and no others.

They have no `clientConfig` yet, and some may name no namespace.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from fleetshare.admission import conditions as cel
from fleetshare.admission import users
from fleetshare.admission.webhooks import GATING, PROBE_NAMESPACE, probe_labels
from fleetshare.api.limits import GPU_QUOTA
from fleetshare.cluster import (
    ADOPT,
    BUMP,
    DEVICES,
    JOB_LABEL,
    MARKS,
    MAX_RUNTIME,
    MIN_PODS,
    PROTECTED_NAMESPACES,
    RECLAIMABLE,
    SUSPENDED,
    USER,
)
from fleetshare.cluster.cache.pod_wire import MIRROR
from fleetshare.cluster.cache.volumes import CLASS_ANNOTATION
from fleetshare.cluster.config import fleet_allocators
from fleetshare.cluster.limits import terms
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.quota import quotas
from fleetshare.cluster.workloads import batch, table
from fleetshare.engine import resources
from fleetshare.kube.kinds import JOB, NAMESPACE_NAME, POD, RESOURCE_CLAIM, Json, Kind

_TIMEOUT_SECONDS, _BRIEF_SECONDS = 10, 2
_ALLOCATORS = fleet_allocators.KIND
_NAMESPACE_CONTROLLERS = (
    "system:serviceaccount:kube-system:namespace-controller",
    "system:kube-controller-manager",
)


@dataclass
class _Reach:
    """The namespaces in which each kind of write can add to a limit."""

    gpu_pods: set[str] = field(default_factory=set)
    all_pods: set[str] = field(default_factory=set)
    relabelled_pods: set[str] = field(default_factory=set)
    claims: set[str] = field(default_factory=set)
    device_pods: set[str] = field(default_factory=set)
    """Where a GPUQuota counts a device that is no GPU."""
    deadlines: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)

    def add(self, limit: Limit) -> None:
        namespace, meters = limit.subject.meta.namespace, [terms.meter(key) for key in limit.terms.hard]
        self.models.update([namespace] if limit.terms.models else [])
        if limit.definition is GPU_QUOTA or quotas.carries_models(limit.subject.meta):
            for meter in meters:
                self.gpu_pods.add(namespace)
                if not resources.is_gpu(meter.resources[0]):
                    self.device_pods.add(namespace)
                if any(scope.key.endswith("Terminating") for scope in limit.terms.scopes):
                    self.deadlines.add(namespace)
            return
        if limit.wants_share or any(not meter.of_claims for meter in meters):
            self.all_pods.add(namespace)
            self.relabelled_pods.update([namespace] if limit.terms.labels else [])
        if any(map(resources.is_storage, limit.share)) or any(meter.of_claims for meter in meters):
            self.claims.add(namespace)


def of_limits(limits: Iterable[Limit], *, has_aliases: bool = False) -> list[Json]:
    """A create matches one at most, so that it never holds room in one limit while another refuses it.

    With `has_aliases`, a DeviceClass may serve GPUs under a name that is not a GPU's.
    """
    reach = _Reach()
    for limit in limits:
        reach.add(limit)
    asks_for_gpu, asks_for_device = cel.asks_for(resources.GPU_PATTERN), cel.asks_for("/")
    new_deadline = "has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds)"
    claim_fields = ("metadata.?labels", "spec.?resources.?requests", "spec.?storageClassName")
    claim_class = cel.annotation(CLASS_ANNOTATION)
    claim_changes = f"request.operation == 'CREATE' || {cel.changes(*claim_fields, claim_class)}"
    bounded = reach.gpu_pods - reach.all_pods
    by_device = bounded if has_aliases else reach.device_pods - reach.all_pods
    return [
        _entry("gpuquota.example.com", reach.gpu_pods, "pods", "CREATE", asks_for_gpu),
        _entry("devices.fleetshare.dev", by_device, "pods", "CREATE", asks_for_device, f"!({asks_for_gpu})"),
        _entry("deadline.fleetshare.dev", reach.deadlines, "pods", "UPDATE", new_deadline, asks_for_device),
        _entry("pods.fleetshare.dev", reach.all_pods - reach.gpu_pods, "pods", "CREATE"),
        _entry(
            "other-pods.fleetshare.dev",
            reach.all_pods & reach.gpu_pods,
            "pods",
            "CREATE",
            f"!({asks_for_gpu})",
        ),
        # Anyone can put our gate on a pod, so these hold with or without a queue.
        _entry("release.fleetshare.dev", reach.all_pods, "pods", "UPDATE", cel.UNGATES),
        _entry("release-devices.fleetshare.dev", bounded, "pods", "UPDATE", cel.UNGATES, asks_for_device),
        # A new toleration can bring the nodes of another model within an unbound pod's reach.
        _entry(
            "tolerations.fleetshare.dev",
            reach.models,
            "pods",
            "UPDATE",
            f"!has(object.spec.nodeName) && {cel.changes('spec.?tolerations')}"
            f" && !{cel.is_gated('oldObject')}",
            asks_for_device,
        ),
        _entry("resize.fleetshare.dev", reach.all_pods, "pods/resize", "UPDATE"),
        # Labels can be changed through the status subresource too.
        _entry(
            "labels.fleetshare.dev",
            reach.relabelled_pods,
            "pods pods/status",
            "UPDATE",
            cel.changes("metadata.?labels"),
        ),
        _entry(
            "claims.fleetshare.dev",
            reach.claims,
            "persistentvolumeclaims persistentvolumeclaims/status",
            "CREATE UPDATE",
            claim_changes,
        ),
    ]


def gate(queues: Collection[str]) -> list[Json]:
    """Anyone can claim that a pod belongs to a node. It is let by only if its creator could be believed."""
    is_daemon = f"{cel.of_daemon_set('object')} && {cel.may_report('apps', 'daemonsets')}"
    is_mirror = f"object.{cel.annotation(MIRROR)}.hasValue() && {cel.may_report('', 'pods')}"
    entry = _entry("queue.fleetshare.dev", queues, "pods", "CREATE", f"!({is_daemon})", f"!({is_mirror})")
    # Another webhook could replace the gates, or set the node, after we have been called.
    return [entry | {"reinvocationPolicy": "IfNeeded"}]


def past_the_gate(limited: Mapping[str, Collection[str]]) -> list[Json]:
    """The writes that add to a Queue tenant's use with no release. `limited` has its limits' resources.

    A DaemonSet's GPUs are bounded in any case, as they cannot be reclaimed.
    """
    of_devices = {name for name, own in limited.items() if own and all("/" in each for each in own)}
    of_all = {name for name, own in limited.items() if own} - of_devices
    of_gpus, asks_for_gpu = limited.keys() - of_all - of_devices, cel.asks_for(resources.GPU_PATTERN)
    is_daemon = f"{cel.of_daemon_set('object')} && !{cel.is_gated('object')}"
    return [
        _entry("daemons.fleetshare.dev", of_all, "pods", "CREATE", is_daemon),
        _entry("device-daemons.fleetshare.dev", of_devices, "pods", "CREATE", is_daemon, cel.asks_for("/")),
        _entry("gpu-daemons.fleetshare.dev", of_gpus, "pods", "CREATE", is_daemon, asks_for_gpu),
        _entry("growth.fleetshare.dev", of_all, "pods/resize", "UPDATE", f"!{cel.is_gated('object')}"),
    ]


def guard(queues: Collection[str], own_user: str, term: int) -> list[Json]:
    notes = MIN_PODS, MAX_RUNTIME, RECLAIMABLE, *MARKS, USER, BUMP
    fixed = [f"metadata.?labels[?'{JOB_LABEL}']", *map(cel.annotation, notes)]
    is_adopted = " && ".join(
        (
            cel.of_daemon_set("object"),
            "!" + cel.of_daemon_set("oldObject"),
            "!" + cel.may_report("apps", "daemonsets"),
        )
    )
    is_theirs = f"({cel.is_none_of(own_user)} || {cel.is_late(term)})"
    touches = f"({cel.UNGATES}) || {cel.changes(*fixed)} || ({is_adopted})"
    # As one expression, so that the second part is not evaluated for our own writes.
    return [_entry("guard.fleetshare.dev", queues, "pods", "UPDATE", f"{is_theirs} && ({touches})")]


def job_marks(queues: Collection[str], own_user: str) -> list[Json]:
    """The mark names pods, so a new Job's names none of its own. Removing it only raises the limit again."""
    mark = cel.annotation(batch.SPARED)
    writes = f"object.{mark}.hasValue() && {cel.changes(mark)} && {cel.is_none_of(own_user)}"
    return [_entry("jobs.fleetshare.dev", queues, JOB.plural, "UPDATE", writes, api_version=JOB.api_version)]


def suspend(queues: Collection[str], suspending: Collection[str], own_user: str) -> list[Json]:
    """New jobs, and others' writes that adopt one, or touch our mark or its switch. No CRD need exist."""
    mark, controlled = (
        cel.annotation(SUSPENDED),
        "exists(o, o.?controller.orValue(false) && o.kind == 'JobSet')",
    )
    switches = dict.fromkeys(".?".join(("?spec", *each.switch)) for each in table.SUSPENDED)
    notes = cel.changes(mark, cel.annotation(ADOPT))
    touches = f"{notes} || (oldObject.{mark}.hasValue() && ({cel.changes(*switches)}))"
    is_top = f"!object.metadata.?ownerReferences.orValue([]).{controlled}"
    new = _entry("suspend.fleetshare.dev", suspending, "", "CREATE", is_top)
    old = _entry(
        "suspended.fleetshare.dev", queues, "", "UPDATE", f"{cel.is_none_of(own_user)} && ({touches})"
    )
    for entry, operation in ((new, "CREATE"), (old, "UPDATE")):
        rules = [_rule(each.kind.api_version, each.kind.plural, operation) for each in table.SUSPENDED]
        entry |= {"rules": rules, "reinvocationPolicy": "IfNeeded"}
    return [new, old]


def stamp(queues: Collection[str], with_users: Collection[str]) -> list[Json]:
    """New owners of pods, and writes of our annotations on those. No CRD need exist.

    In a tenant with no `users` a name is only shown, so there a job is created without one while we are down.
    """
    notes = list(map(cel.annotation, (USER, BUMP)))
    others = [each for each in queues if each not in with_users]
    found = {
        "CREATE": [
            _entry("users.fleetshare.dev", with_users, "", "CREATE"),
            _entry("copies.fleetshare.dev", others, "", "CREATE", f"object.{notes[1]}.hasValue()"),
            _entry("creators.fleetshare.dev", others, "", "CREATE", f"!object.{notes[1]}.hasValue()")
            | {"failurePolicy": "Ignore", "timeoutSeconds": _BRIEF_SECONDS},
        ],
        "UPDATE": [_entry("stamps.fleetshare.dev", queues, "", "UPDATE", cel.changes(*notes))],
    }
    return [
        entry
        | {"rules": [_rule(each.api_version, each.plural, operation) for each in users.OWNERS]}
        | {"reinvocationPolicy": "IfNeeded"}
        for operation, own in found.items()
        for entry in own
    ]


def stamp_only(namespaces: Collection[str]) -> list[Json]:
    """For tenants that have `users` and no queue. Nothing of theirs waits for us."""
    notes = cel.annotation(USER)
    found = {
        "CREATE": _entry("recorded.fleetshare.dev", namespaces, "", "CREATE"),
        "UPDATE": _entry("rerecorded.fleetshare.dev", namespaces, "", "UPDATE", cel.changes(notes)),
    }
    lenient = {"failurePolicy": "Ignore", "timeoutSeconds": _BRIEF_SECONDS, "reinvocationPolicy": "IfNeeded"}
    return [
        entry | lenient | {"rules": [_rule(x.api_version, x.plural, operation) for x in (POD, *users.OWNERS)]}
        for operation, entry in found.items()
    ]


def allowances(limited: Collection[str], queues: Collection[str], own_user: str) -> list[Json]:
    """Claiming pods, as they get past or without our gate. A queue writes the allowance of its own."""
    is_free, note = f"{cel.HAS_CLAIMS} && !{cel.is_gated('object')}", cel.annotation(DEVICES)
    others = [each for each in limited if each not in queues]
    found = (
        _entry("allowance.fleetshare.dev", {*limited, *queues}, "pods", "CREATE", is_free),
        _entry(
            "kept-allowance.fleetshare.dev",
            others,
            "pods",
            "UPDATE",
            is_free,
            f"{cel.is_gated('oldObject')} || ({cel.changes(note)} && {cel.is_none_of(own_user)})",
        ),
    )
    return [each | {"reinvocationPolicy": "IfNeeded"} for each in found]


def raised_allowances(name: str, namespaces: Collection[str]) -> list[Json]:
    raises = f"!{cel.is_gated('oldObject')} && {cel.changes(cel.annotation(DEVICES))}"
    return [_entry(f"{name}.fleetshare.dev", namespaces, "pods", "UPDATE", cel.HAS_CLAIMS, raises)]


def allocations(namespaces: Collection[str]) -> list[Json]:
    is_new = "object.?status.?allocation.hasValue() && !oldObject.?status.?allocation.hasValue()"
    plural, version = f"{RESOURCE_CLAIM.plural}/status", RESOURCE_CLAIM.api_version
    return [_entry("allocation.fleetshare.dev", namespaces, plural, "UPDATE", is_new, api_version=version)]


def spent(namespaces: Collection[str]) -> list[Json]:
    return [
        _entry("budget.fleetshare.dev", namespaces, "pods", "CREATE", cel.asks_for(resources.GPU_PATTERN))
    ]


def fence(queues: Collection[str], term: int) -> list[Json]:
    """The evictions and allocators that a deposed leader writes late. The guard stops its releases."""
    entry = _entry("fence.fleetshare.dev", queues, "pods/eviction", "CREATE", cel.is_late(term))
    plural = _ALLOCATORS.plural
    entry["rules"].append(_rule(_ALLOCATORS.api_version, f"{plural} {plural}/status", "CREATE UPDATE"))
    return [entry]


def fleet(own_user: str) -> list[Json]:
    """What would change or remove a cluster's part of a fleet's limit, but for the end of its namespace."""
    mark = cel.annotation(fleet_allocators.MARK)
    entry = _entry(
        "fleet-allocators.fleetshare.dev",
        PROTECTED_NAMESPACES,
        _ALLOCATORS.plural,
        "UPDATE DELETE",
        cel.is_none_of(own_user, *_NAMESPACE_CONTROLLERS),
        f"oldObject.{mark}.hasValue()",
        f"request.operation == 'DELETE' || {cel.changes('?spec', mark)}",
        api_version=_ALLOCATORS.api_version,
    )
    _named(entry)["operator"] = "NotIn"
    return [entry]


def too_large(others: Iterable[Json]) -> list[Json]:
    """The pods that could make one of these entries fail, and so pass it."""
    lenient = {ns for each in others if each["failurePolicy"] == "Ignore" for ns in _named(each)["values"]}
    return with_lenience(
        [_entry("size.fleetshare.dev", lenient, "pods", "CREATE UPDATE", cel.is_too_large())], lenient
    )


def probe(kind: Kind) -> Json:
    """Matches only the dry-run Event with which the leader tests that the API server reaches us."""
    entry = _entry("probe.fleetshare.dev", [PROBE_NAMESPACE], "events", "CREATE")
    entry |= {"reinvocationPolicy": "Never"} if kind == GATING else {}
    return entry | {"objectSelector": {"matchLabels": probe_labels(kind)}}


def with_lenience(entries: Iterable[Json], lenient: Collection[str]) -> list[Json]:
    """These namespaces get entries of their own, which let a write by when we cannot be reached.

    An entry that names no namespace is left out.
    """
    found = []
    for entry in entries:
        named = _named(entry)
        for changes in ({}, {"name": f"lenient.{entry['name']}", "failurePolicy": "Ignore"}):
            if own := [each for each in named["values"] if (each in lenient) == bool(changes)]:
                found.append(
                    entry | changes | {"namespaceSelector": {"matchExpressions": [named | {"values": own}]}}
                )
    return found


def _named(entry: Json) -> Json:
    named: Json = entry["namespaceSelector"]["matchExpressions"][0]
    return named


def _rule(api_version: str, plurals: str, operations: str) -> Json:
    group, _, version = api_version.rpartition("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "resources": plurals.split()}
    return rule | {"scope": "Namespaced", "operations": operations.split()}


def _entry(
    name: str,
    namespaces: Iterable[str],
    plurals: str,
    operations: str,
    *conditions: str,
    api_version: str = "v1",
) -> Json:
    named = {"key": NAMESPACE_NAME, "operator": "In", "values": sorted(namespaces)}
    entry = {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": _TIMEOUT_SECONDS,
        "rules": [_rule(api_version, plurals, operations)],
        "namespaceSelector": {"matchExpressions": [named]},
        "objectSelector": {},
    }
    listed = [{"name": f"condition-{i}", "expression": each} for i, each in enumerate(conditions, 1)]
    return entry | {"matchConditions": listed} if listed else entry
