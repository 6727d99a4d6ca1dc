"""The ValidatingWebhookConfiguration: which writes the API server must ask us about, and no others.

Every entry leads to the same code, which checks all of a namespace's limits. A create matches one at most,
so that it is decided once, and never holds room in one limit while another refuses it.
"""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from fleetshare.api.limits import GPU_QUOTA
from fleetshare.cluster import SYSTEM_NAMESPACE, terms
from fleetshare.cluster.limits import Limit
from fleetshare.cluster.volumes import CLASS_ANNOTATION
from fleetshare.engine import resources
from fleetshare.kube.kinds import Json, Kind

CONFIGURATION = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)
NAME = "fleetshare"
SERVICE = "fleetshare-webhook"
PORT, SERVICE_PORT = 9443, 443
PROBE_LABEL = "fleetshare.dev/probe"
PROBE_NAMESPACE = "default"
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Endpoint:
    """Where the API server finds us: at `url`, or if that is empty through our Service."""

    url: str = ""

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or f"{SERVICE}.{SYSTEM_NAMESPACE}.svc"

    def client_config(self, path: str, authorities: bytes) -> Json:
        trust = {"caBundle": base64.b64encode(authorities).decode()}
        if self.url:
            return trust | {"url": self.url.rstrip("/") + path}
        return trust | {
            "service": {"namespace": SYSTEM_NAMESPACE, "name": SERVICE, "port": SERVICE_PORT, "path": path}
        }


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

    def add(self, limit: Limit) -> None:
        namespace, meters = limit.subject.meta.namespace, [terms.meter(key) for key in limit.terms.hard]
        if limit.definition is GPU_QUOTA:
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


def entries(limits: Iterable[Limit]) -> list[Json]:
    """The webhooks that these limits need, without their `clientConfig`."""
    reach = _Reach()
    for limit in limits:
        reach.add(limit)
    # No text of a user's enters an expression, so no limit can spoil the configuration for the others.
    asks_for_gpu, asks_for_device = _asks_for(resources.GPU_PATTERN), _asks_for("/")
    new_deadline = "has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds)"
    claim_fields = ("metadata.?labels", "spec.?resources.?requests", "spec.?storageClassName")
    claim_class = f"metadata.?annotations[?'{CLASS_ANNOTATION}']"
    claim_changes = f"request.operation == 'CREATE' || {_changes(*claim_fields, claim_class)}"
    by_device = reach.device_pods - reach.all_pods
    found = [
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
        _entry("resize.fleetshare.dev", reach.all_pods, "pods/resize", "UPDATE"),
        # Labels can be changed through the status subresource too.
        _entry(
            "labels.fleetshare.dev",
            reach.relabelled_pods,
            "pods pods/status",
            "UPDATE",
            _changes("metadata.?labels"),
        ),
        _entry(
            "claims.fleetshare.dev",
            reach.claims,
            "persistentvolumeclaims persistentvolumeclaims/status",
            "CREATE UPDATE",
            claim_changes,
        ),
    ]
    return [each for each in found if each["namespaceSelector"]["matchExpressions"][0]["values"]]


def probe_entry() -> Json:
    """Matches only the dry-run Event with which the leader tests that the API server reaches us."""
    entry = _entry("probe.fleetshare.dev", [PROBE_NAMESPACE], "events", "CREATE")
    return entry | {"objectSelector": {"matchLabels": {PROBE_LABEL: "true"}}}


def _entry(name: str, namespaces: Iterable[str], resource: str, operations: str, *conditions: str) -> Json:
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": resource.split(), "scope": "Namespaced"}
    named = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": sorted(namespaces)}
    entry = {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "rules": [rule | {"operations": operations.split()}],
        "namespaceSelector": {"matchExpressions": [named]},
        "objectSelector": {},
    }
    listed = [{"name": f"condition-{i}", "expression": each} for i, each in enumerate(conditions, 1)]
    return entry | {"matchConditions": listed} if listed else entry


def _asks_for(pattern: str) -> str:
    """An extended resource always has a limit. Charts often write a limit of 0 for "none"."""

    def holds_one(amounts: str) -> str:
        return f"has({amounts}) && {amounts}.exists(r, r.matches('{pattern}') && {amounts}[r] != '0')"

    container = f"exists(c, has(c.resources) && {holds_one('c.resources.limits')})"
    return (
        f"object.spec.containers.{container}"
        f" || (has(object.spec.initContainers) && object.spec.initContainers.{container})"
        f" || ({holds_one('object.spec.overhead')})"
    )


def _changes(*paths: str) -> str:
    return " || ".join(f"object.{path} != oldObject.{path}" for path in paths)


def is_current(live: list[Json], wanted: list[Json]) -> bool:
    """Some platforms add their own terms to every namespace selector. Undoing that would never end."""

    def ours(entry: Json) -> dict[str, Any]:
        terms = entry.get("namespaceSelector", {}).get("matchExpressions", [])
        return entry | {"namespaceSelector": {"matchExpressions": terms[:1]}}

    return list(map(ours, live)) == wanted
