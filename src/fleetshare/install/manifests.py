"""The objects that `fleetshare install` applies."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fleetshare import __version__
from fleetshare.admission import users, webhooks
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.api import catalog
from fleetshare.api.ledger import RECORD
from fleetshare.api.limits import ALLOCATOR_QUOTA, LIMITS
from fleetshare.api.listing import LISTING
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import LEASE_NAME, MANAGED_BY_US, PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.ledger.parts import PUBLISHED
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Adapter
from fleetshare.install import network as networks
from fleetshare.install import pods
from fleetshare.install.network import ENFORCED_LEVEL, USUAL, Network
from fleetshare.install.rights import CLUSTER_ROLE, RBAC, granting, leading, rule
from fleetshare.kube.kinds import NAMESPACE, SERVICE_ACCOUNT, Json, Kind

NAME = "fleetshare"
DEFAULT_IMAGE = f"fleetshare:{__version__}"
CLIENT_CA = Path("/etc/fleetshare/client-ca/ca.crt")
"""Where the Deployment mounts the optional ConfigMap `fleetshare-client-ca`."""

ACCOUNT = {"kind": SERVICE_ACCOUNT.kind, "name": NAME, "namespace": SYSTEM_NAMESPACE}

_POD_LABELS = pods.labels(NAME)


def crds(*, of_hub: bool = True) -> list[Json]:
    return [ours(catalog.crd(each)) for each in (catalog.DEFINITIONS if of_hub else catalog.IN_CLUSTER)]


def namespace(network: Network = USUAL) -> Json:
    return ours(NAMESPACE.new(SYSTEM_NAMESPACE), {ENFORCED_LEVEL: network.security_level})


def controller(image: str, network: Network = USUAL, command: Sequence[str] = ("controller",)) -> list[Json]:
    """In the order in which to apply them."""
    return [
        *rights(),
        *map(ours, pods.attendants(NAME)),
        *map(ours, networks.manifests(network, NAME, _POD_LABELS)),
        ours(_deployment(image, command, network)),
    ]


def ours(manifest: Json, labels: Json | None = None) -> Json:
    meta = manifest["metadata"]
    meta["labels"] = {**meta.get("labels", {}), **_POD_LABELS, **MANAGED_BY_US, **(labels or {})}
    return manifest


def rights() -> list[Json]:
    cluster_rules = [
        rule("", "nodes pods persistentvolumeclaims persistentvolumes", "list watch"),
        rule("", "namespaces", "get list watch"),
        rule("storage.k8s.io", "storageclasses", "list watch"),
        rule("resource.k8s.io", "deviceclasses resourceslices", "list watch"),
        rule("resource.k8s.io", "resourceclaims resourceclaimtemplates", "get list watch"),
        rule("", "pods", "get patch"),
        rule("", "pods/status", "patch"),
        rule("", "pods/eviction", "create"),
        rule("scheduling.k8s.io", "priorityclasses", "list watch"),
        *_of_jobs("get list watch", table.ADAPTERS.values()),
        *_of_jobs("patch", table.SUSPENDED),
        rule("batch", "jobs/status", "patch"),
        rule("apps", "deployments", "list watch"),
        *_of_kinds("get", users.BETWEEN),
        rule("authorization.k8s.io", "subjectaccessreviews", "create"),
        rule("policy", "poddisruptionbudgets", "list watch"),
        rule("", "resourcequotas", "get list watch create patch delete"),
        rule("", "events", "create"),
        *(rule(each.group, each.plural, "list watch") for each in catalog.OF_CLUSTER),
        *(rule(each.group, f"{each.plural}/status", "patch") for each in catalog.OF_CLUSTER),
        *(rule(each.group, each.plural, "get") for each in LIMITS),
        rule(LISTING.group, LISTING.plural, "list watch create patch delete"),
        rule(RECORD.group, RECORD.plural, "create patch", PUBLISHED),
        *(rule(each.group, each.plural, "create patch delete") for each in (ALLOCATOR, ALLOCATOR_QUOTA)),
        rule(
            "admissionregistration.k8s.io",
            f"{webhooks.CONFIGURATION.plural} {webhooks.GATING.plural}",
            "get list watch create patch",
            webhooks.NAME,
        ),
    ]
    own_rules = [
        *leading(LEASE_NAME),
        rule("", "configmaps", "list watch", PAUSE),
        rule(RECORD.group, RECORD.plural, "list create update delete"),
        rule("", "secrets", "create"),
        rule("", "secrets", "list watch update", SECRET_NAME),
    ]
    # As with ResourceQuota, a namespace's users may read what limits them, and not change it.
    reading = [
        rule(each.group, each.plural, "get list watch") for each in catalog.IN_CLUSTER if each.namespaced
    ]
    # So that they can tell whether what they read is current.
    sign_of_life = rule("coordination.k8s.io", "leases", "get", LEASE_NAME)
    everyone = {"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}
    aggregated = {f"{RBAC}/aggregate-to-{role}": "true" for role in ("view", "edit", "admin")}

    found = [
        SERVICE_ACCOUNT.new(NAME, SYSTEM_NAMESPACE),
        *granting(NAME, "", cluster_rules, ACCOUNT),
        *granting(NAME, SYSTEM_NAMESPACE, own_rules, ACCOUNT),
        *granting(f"{NAME}-view", SYSTEM_NAMESPACE, [sign_of_life], everyone),
        CLUSTER_ROLE.new(f"{NAME}-view", metadata={"labels": aggregated}, rules=reading),
        CLUSTER_ROLE.new(f"{NAME}-reader", rules=_for_reading()),
    ]
    return list(map(ours, found))


def _of_jobs(verbs: str, adapters: Iterable[Adapter]) -> list[Json]:
    return _of_kinds(verbs, (each.kind for each in adapters))


def _of_kinds(verbs: str, kinds: Iterable[Kind]) -> list[Json]:
    plurals: dict[str, dict[str, None]] = {}
    for each in kinds:
        plurals.setdefault(each.group, {})[each.plural] = None
    return [rule(group, " ".join(own), verbs) for group, own in plurals.items()]


def _for_reading() -> list[Json]:
    """All that `explain`, `plan --live` and the dashboard read. It is bound to no one."""
    reads = "get list watch"
    return [
        rule("", "nodes pods persistentvolumeclaims persistentvolumes resourcequotas events", reads),
        rule("storage.k8s.io", "storageclasses", reads),
        rule("resource.k8s.io", "deviceclasses resourceslices resourceclaims resourceclaimtemplates", reads),
        rule("", "namespaces", reads),
        rule("scheduling.k8s.io", "priorityclasses", reads),
        rule("apps", "deployments", reads),
        rule("policy", "poddisruptionbudgets", reads),
        *_of_jobs(reads, table.ADAPTERS.values()),
        *(rule(each.group, each.plural, reads) for each in catalog.IN_CLUSTER),
        rule("", "configmaps", reads, PAUSE),
        rule("coordination.k8s.io", "leases", "get", LEASE_NAME),
    ]


def _deployment(image: str, command: Sequence[str], network: Network) -> Json:
    pod = pods.pod(NAME, image, [*command, *network.listen_flags])
    pod["containers"][0]["name"] = "controller"  # also for an agent, so that the one can replace the other
    client_ca = {"configMap": {"name": "fleetshare-client-ca", "optional": True}}
    pods.mount(pod, "client-ca", str(CLIENT_CA.parent), client_ca)
    deployment = pods.deployment(NAME, pod, network.ports)
    if network.on_host:
        networks.move_to_host(deployment)
    return deployment
