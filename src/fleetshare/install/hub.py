"""The objects that `fleetshare install --hub` applies, and what an agent may do on the hub."""

from fleetshare.addon import names
from fleetshare.api.fleet import CLUSTER_SHARE, FLEET_ALLOCATOR
from fleetshare.api.ledger import RECORD
from fleetshare.api.sharing import ALLOCATOR, GROUP
from fleetshare.cluster import HEARTBEAT, HTTP_PORT, SYSTEM_NAMESPACE
from fleetshare.install import manifests as common
from fleetshare.install import pods
from fleetshare.install.rights import CLUSTER_ROLE, RBAC, ROLE_BINDING, granting, leading, rule
from fleetshare.kube.kinds import SERVICE_ACCOUNT, Json, Kind

NAME = "fleetshare-hub"
"""Also of its Lease."""
KUEUE_NAMESPACE = "kueue-system"
AGENT_ACCOUNT = "fleetshare-agent"
"""What `join` makes in a cluster's namespace, with a Role of the same name."""
CREDENTIAL = "multikueue"
"""The Secret in a cluster's namespace, with `token` and `ca.crt`."""
SCORE = Kind("cluster.open-cluster-management.io/v1alpha1", "AddOnPlacementScore", "addonplacementscores")

_OURS, _SHARES, _CLUSTERS = CLUSTER_SHARE.group, CLUSTER_SHARE.plural, "cluster.open-cluster-management.io"
_ACCOUNT = {"kind": SERVICE_ACCOUNT.kind, "name": NAME, "namespace": SYSTEM_NAMESPACE}
_IN_KUEUE = f"{NAME}-kueue"


def manifests(image: str, kueue_namespace: str = KUEUE_NAMESPACE) -> list[Json]:
    """In the order in which to apply them."""
    command = "hub", f"--image={image}", f"--kueue-namespace={kueue_namespace}"
    running = (
        *pods.attendants(NAME),
        pods.deployment(NAME, pods.pod(NAME, image, command), {"http": HTTP_PORT}),
    )
    return [*rights(), *(common.ours(each, pods.labels(NAME)) for each in running)]


def rights() -> list[Json]:
    for_kueue = [rule("", "secrets", "list watch create patch delete"), rule("", "configmaps", "list watch")]
    for_reading = [
        rule(_OURS, f"{FLEET_ALLOCATOR.plural} {GROUP.plural} {_SHARES} {RECORD.plural}", "get list watch"),
        rule(ALLOCATOR.group, ALLOCATOR.plural, "get list watch"),
        rule("coordination.k8s.io", "leases", "get", NAME),
    ]
    found = [
        SERVICE_ACCOUNT.new(NAME, SYSTEM_NAMESPACE),
        *granting(NAME, "", [*_for_shares(), *_for_the_addon(), *_for_kueue(), *agent_rules()], _ACCOUNT),
        CLUSTER_ROLE.new(_IN_KUEUE, rules=for_kueue),
        CLUSTER_ROLE.new(f"{NAME}-reader", rules=for_reading),
        *granting(NAME, SYSTEM_NAMESPACE, leading(NAME), _ACCOUNT),
    ]
    return [common.ours(each, pods.labels(NAME)) for each in found]


def leaving_rights() -> list[Json]:
    """What Helm's pre-delete hook needs beside the hub's own."""
    everywhere = [rule(RBAC, "rolebindings", "get delete", _IN_KUEUE)]
    own = [
        rule("apps", "deployments", "get", NAME),
        rule("coordination.k8s.io", "leases", "delete", NAME),  # to give it an owner
    ]
    found = granting(f"{NAME}-leave", "", everywhere, _ACCOUNT) + granting(
        f"{NAME}-leave", SYSTEM_NAMESPACE, own, _ACCOUNT
    )
    return [common.ours(each, pods.labels(NAME)) for each in found]


def kueue_binding(namespace: str) -> Json:
    """Gives the hub the Secrets of Kueue's namespace."""
    role = {"apiGroup": RBAC, "kind": CLUSTER_ROLE.kind, "name": _IN_KUEUE}
    return common.ours(
        ROLE_BINDING.new(_IN_KUEUE, namespace, roleRef=role, subjects=[_ACCOUNT]), pods.labels(NAME)
    )


def agent_rules(*, is_managed: bool = True) -> list[Json]:
    """In its own cluster's namespace. It creates objects by an apply, which RBAC can narrow to a name."""
    return [
        rule(_OURS, _SHARES, "get list watch"),
        rule(_OURS, f"{_SHARES}/status", "patch", CLUSTER_SHARE.only_name),
        rule("coordination.k8s.io", "leases", "create patch delete", HEARTBEAT),
        rule(_CLUSTERS, f"{SCORE.plural} {SCORE.plural}/status", "create patch", common.NAME),
        ledger_rule(),
        *[rule("", "secrets", "get create patch delete", CREDENTIAL)] * is_managed,
    ]


def ledger_rule() -> Json:
    return rule(_OURS, RECORD.plural, "list create patch delete")


def renewal_rule() -> Json:
    """Only for an agent that has joined by hand. OCM renews the credentials of its own."""
    return rule("", "serviceaccounts/token", "create", AGENT_ACCOUNT)


def _for_shares() -> list[Json]:
    tenants = FLEET_ALLOCATOR.plural, GROUP.plural
    return [
        rule(_OURS, " ".join(tenants), "list watch"),
        rule(_OURS, " ".join(f"{each}/status" for each in tenants), "patch"),
        rule(_OURS, _SHARES, "create patch delete"),
        rule("coordination.k8s.io", "leases", "list watch", HEARTBEAT),
        rule("", "events", "create"),
        rule(RBAC, "roles", "patch", AGENT_ACCOUNT),
        renewal_rule(),  # one can grant only what one holds
    ]


def _for_kueue() -> list[Json]:
    kueue = "kueue.x-k8s.io"
    return [
        rule(_CLUSTERS, "placements placementdecisions", "list watch"),
        rule(kueue, "admissionchecks multikueueconfigs multikueueclusters", "list watch create patch delete"),
        rule(kueue, "clusterqueues", "list watch"),
        rule(kueue, "workloads", "get list watch"),
        rule(kueue, "admissionchecks/status workloads/status", "patch"),
        rule("", "secrets", "list watch", CREDENTIAL),
        rule(RBAC, "clusterroles", "bind", _IN_KUEUE),
    ]


def _for_the_addon() -> list[Json]:
    return [
        rule(_CLUSTERS, "managedclusters", "get list watch"),
        rule(
            names.GROUP,
            "clustermanagementaddons managedclusteraddons addondeploymentconfigs",
            "get list watch",
        ),
        rule(names.GROUP, "clustermanagementaddons", "create"),
        rule(
            names.GROUP,
            "managedclusteraddons managedclusteraddons/status clustermanagementaddons/status",
            "patch",
            common.NAME,
        ),
        rule("work.open-cluster-management.io", "manifestworks", "get list watch create update delete"),
        rule("certificates.k8s.io", "certificatesigningrequests", "list watch"),
        rule("certificates.k8s.io", "certificatesigningrequests/approval", "patch"),
        rule("certificates.k8s.io", "signers", "approve", names.KUBE_CLIENT_SIGNER),
        rule(RBAC, "roles rolebindings", "list watch create"),
        rule(RBAC, "roles rolebindings", "get patch delete", f"open-cluster-management:{common.NAME}:agent"),
    ]
