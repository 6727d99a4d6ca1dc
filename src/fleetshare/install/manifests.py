"""The objects that `fleetshare install` applies."""

from collections.abc import Sequence
from pathlib import Path

from fleetshare import __version__
from fleetshare.admission import webhooks
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.api import catalog
from fleetshare.api.limits import ALLOCATOR_QUOTA, LIMITS
from fleetshare.cluster import HTTP_PORT, LEASE_NAME, MANAGED_BY_US, SYSTEM_NAMESPACE
from fleetshare.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, NAMESPACE, SERVICE_ACCOUNT, Json, Kind

NAME = "fleetshare"
DEFAULT_IMAGE = f"fleetshare:{__version__}"
CLIENT_CA = Path("/etc/fleetshare/client-ca/ca.crt")
"""Where the Deployment mounts the optional ConfigMap `fleetshare-client-ca`."""

_POD_LABELS = {"app.kubernetes.io/name": NAME}
_RBAC = "rbac.authorization.k8s.io"
_CLUSTER_ROLE = Kind(f"{_RBAC}/v1", "ClusterRole", "clusterroles")
_CLUSTER_ROLE_BINDING = Kind(f"{_RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings")
_ROLE = Kind(f"{_RBAC}/v1", "Role", "roles")
_ROLE_BINDING = Kind(f"{_RBAC}/v1", "RoleBinding", "rolebindings")
_SERVICE = Kind("v1", "Service", "services")
_NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
_USER_ID = 65532


def crds() -> list[Json]:
    return [_ours(catalog.crd(definition)) for definition in catalog.DEFINITIONS]


def namespace() -> Json:
    return _ours(NAMESPACE.new(SYSTEM_NAMESPACE), {"pod-security.kubernetes.io/enforce": "restricted"})


def controller(image: str, api_server_ranges: Sequence[str] = ()) -> list[Json]:
    """In the order in which to apply them."""
    budget = {
        "maxUnavailable": 1,
        "selector": {"matchLabels": _POD_LABELS},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return [
        *map(_ours, _rights()),
        _ours(DISRUPTION_BUDGET.new(NAME, SYSTEM_NAMESPACE, spec=budget)),
        *map(_ours, _network(api_server_ranges)),
        _ours(_deployment(image)),
    ]


def _ours(manifest: Json, labels: Json | None = None) -> Json:
    meta = manifest["metadata"]
    meta["labels"] = {**meta.get("labels", {}), **_POD_LABELS, **MANAGED_BY_US, **(labels or {})}
    return manifest


def _rule(group: str, resources: str, verbs: str, *names: str) -> Json:
    rule = {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
    return rule | {"resourceNames": list(names)} if names else rule


def _rights() -> list[Json]:
    cluster_rules = [
        _rule("", "nodes pods persistentvolumeclaims", "list watch"),
        _rule("", "pods", "get patch"),
        _rule("", "pods/eviction", "create"),
        _rule("batch", "jobs", "get list watch patch"),
        _rule("policy", "poddisruptionbudgets", "list watch"),
        _rule("", "resourcequotas", "get list watch create patch delete"),
        _rule("", "events", "create"),
        *(_rule(each.group, each.plural, "list watch") for each in catalog.DEFINITIONS),
        *(_rule(each.group, f"{each.plural}/status", "patch") for each in catalog.DEFINITIONS),
        *(_rule(each.group, each.plural, "get") for each in LIMITS),
        _rule(ALLOCATOR_QUOTA.group, ALLOCATOR_QUOTA.plural, "create patch delete"),
        _rule(
            "admissionregistration.k8s.io",
            f"{webhooks.CONFIGURATION.plural} {webhooks.GATING.plural}",
            "get list watch create patch",
            webhooks.NAME,
        ),
    ]
    own_rules = [
        _rule("coordination.k8s.io", "leases", "create"),  # RBAC cannot narrow `create` to a name
        _rule("coordination.k8s.io", "leases", "get update", LEASE_NAME),
        _rule("", "secrets", "create"),
        _rule("", "secrets", "list watch update", SECRET_NAME),
    ]
    # As with ResourceQuota, a namespace's users may read what limits them, and not change it.
    reading = [
        _rule(each.group, each.plural, "get list watch") for each in catalog.DEFINITIONS if each.namespaced
    ]
    aggregated = {f"{_RBAC}/aggregate-to-{role}": "true" for role in ("view", "edit", "admin")}

    def binding(role: Kind) -> Json:
        subject = {"kind": "ServiceAccount", "name": NAME, "namespace": SYSTEM_NAMESPACE}
        return {"roleRef": {"apiGroup": _RBAC, "kind": role.kind, "name": NAME}, "subjects": [subject]}

    return [
        SERVICE_ACCOUNT.new(NAME, SYSTEM_NAMESPACE),
        _CLUSTER_ROLE.new(NAME, rules=cluster_rules),
        _CLUSTER_ROLE_BINDING.new(NAME, **binding(_CLUSTER_ROLE)),
        _ROLE.new(NAME, SYSTEM_NAMESPACE, rules=own_rules),
        _ROLE_BINDING.new(NAME, SYSTEM_NAMESPACE, **binding(_ROLE)),
        _CLUSTER_ROLE.new(f"{NAME}-view", metadata={"labels": aggregated}, rules=reading),
    ]


def _network(api_server_ranges: Sequence[str]) -> list[Json]:
    port = {"name": "webhook", "port": webhooks.SERVICE_PORT, "targetPort": "webhook"}
    to_webhook: Json = {"ports": [{"port": webhooks.PORT, "protocol": "TCP"}]}
    # A policy has no name for the API server, and a wrong guess at its address would refuse pods.
    if api_server_ranges:
        tunnel = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}
        to_webhook["from"] = [tunnel, *({"ipBlock": {"cidr": each}} for each in api_server_ranges)]
    policy = {
        "podSelector": {"matchLabels": _POD_LABELS},
        "policyTypes": ["Ingress"],
        "ingress": [to_webhook, {"ports": [{"port": HTTP_PORT, "protocol": "TCP"}]}],
    }
    return [
        _SERVICE.new(webhooks.SERVICE, SYSTEM_NAMESPACE, spec={"selector": _POD_LABELS, "ports": [port]}),
        _NETWORK_POLICY.new(NAME, SYSTEM_NAMESPACE, spec=policy),
    ]


def _deployment(image: str) -> Json:
    container = {
        "name": "controller",
        "image": image,
        "command": ["fleetshare", "controller"],
        "ports": [
            {"name": "http", "containerPort": HTTP_PORT},
            {"name": "webhook", "containerPort": webhooks.PORT},
        ],
        "livenessProbe": {
            "httpGet": {"path": "/healthz", "port": "http"},
            "timeoutSeconds": 5,
            "failureThreshold": 6,
        },
        "readinessProbe": {
            "httpGet": {"path": "/readyz", "port": "http"},
            "timeoutSeconds": 5,
            "periodSeconds": 2,
        },
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "tmp", "mountPath": "/tmp"},
            {"name": "client-ca", "mountPath": str(CLIENT_CA.parent), "readOnly": True},
        ],
    }
    apart = {"labelSelector": {"matchLabels": _POD_LABELS}, "topologyKey": "kubernetes.io/hostname"}
    pod = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER_ID,
            "runAsGroup": _USER_ID,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "affinity": {
            "podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]
            }
        },
        "containers": [container],
        "volumes": [
            # Python's ssl module loads keys only from files, so they pass through here.
            {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}},
            {"name": "client-ca", "configMap": {"name": "fleetshare-client-ca", "optional": True}},
        ],
    }
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": _POD_LABELS},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": {"metadata": {"labels": _POD_LABELS}, "spec": pod},
    }
    return DEPLOYMENT.new(NAME, SYSTEM_NAMESPACE, spec=spec)
