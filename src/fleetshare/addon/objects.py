"""What an author's callbacks are given. Each call has its own copies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from cryptography import x509

from fleetshare.addon.deployment_config import DeploymentConfig
from fleetshare.kube.kinds import Json, Kind


@dataclass(frozen=True)
class _Object:
    manifest: Json = field(repr=False)
    """The whole object, as the hub serves it."""

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self.manifest["metadata"].get("labels") or {})

    @property
    def annotations(self) -> Mapping[str, str]:
        return dict(self.manifest["metadata"].get("annotations") or {})


@dataclass(frozen=True)
class Cluster(_Object):
    """A ManagedCluster."""

    @property
    def claims(self) -> Mapping[str, str]:
        """Its ClusterClaims, by name."""
        claims = self.manifest.get("status", {}).get("clusterClaims") or ()
        return {each.get("name", ""): each.get("value", "") for each in claims}


@dataclass(frozen=True, kw_only=True)
class Addon(_Object):
    """A ManagedClusterAddOn, with what the manager has worked out for it."""

    install_namespace: str
    """Where the agent belongs, and where the klusterlet puts its credentials and looks for its Lease."""
    hosting_cluster: str = ""
    """Set in hosted mode."""
    configs: Mapping[Kind, tuple[Json, ...]] = field(default_factory=dict)
    """The objects of each supported kind that are meant for this cluster."""
    deployment_config: DeploymentConfig = field(default_factory=DeploymentConfig)

    @property
    def hub_kubeconfig_secret(self) -> str:
        """The Secret in which the klusterlet keeps the agent's kubeconfig for the hub."""
        return f"{self.name}-hub-kubeconfig"


@dataclass(frozen=True, kw_only=True)
class CertificateRequest(_Object):
    """A CertificateSigningRequest that comes from the right cluster, and matches a registration exactly."""

    signer_name: str
    request: x509.CertificateSigningRequest


class ResourceId(NamedTuple):
    """An object on a managed cluster. Where it picks objects, `*` in a part matches anything."""

    group: str
    resource: str
    """The plural, such as `deployments`."""
    namespace: str
    name: str

    def picks(self, other: "ResourceId") -> bool:
        return all(map(fnmatchcase, other, self))
