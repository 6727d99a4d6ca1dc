"""OCM's kinds, labels, annotations and finalizers."""

from fleetshare.kube.kinds import Kind

GROUP = "addon.open-cluster-management.io"
DEFAULT_NAMESPACE = "open-cluster-management-agent-addon"
KUBE_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
IDENTITY = "system:open-cluster-management"

CLUSTER = Kind("cluster.open-cluster-management.io/v1", "ManagedCluster", "managedclusters")
WORK = Kind("work.open-cluster-management.io/v1", "ManifestWork", "manifestworks")
CSR = Kind("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role", "roles")
ROLE_BINDING = Kind(ROLE.api_version, "RoleBinding", "rolebindings")

# Labels.
ADDON_NAME = "open-cluster-management.io/addon-name"
ADDON_NAMESPACE = "open-cluster-management.io/addon-namespace"
CLUSTER_NAME = "open-cluster-management.io/cluster-name"

# Annotations.
CONFIG_HASHES = "open-cluster-management.io/config-spec-hash"
HOSTING_CLUSTER = f"{GROUP}/hosting-cluster-name"
INSTALL_NAMESPACE = f"{GROUP}/v1alpha1-install-namespace"
LIFECYCLE = f"{GROUP}/lifecycle"
LOCATION = f"{GROUP}/hosted-manifest-location"
ORPHAN = f"{GROUP}/deletion-orphan"

PRE_DELETE = f"{GROUP}/addon-pre-delete"
"""Marks a hook, and is the finalizer that waits for it."""
HOSTING_PRE_DELETE = f"{GROUP}/hosting-addon-pre-delete"
HOSTING_CLEANUP = f"{GROUP}/hosting-manifests-cleanup"


def cluster_group(cluster: str, addon: str) -> str:
    """The group of one cluster's agent."""
    return f"{IDENTITY}:cluster:{cluster}:addon:{addon}"
