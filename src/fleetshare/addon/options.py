"""What an author writes. Every callback may be a plain function or a coroutine function."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from fleetshare.addon import names
from fleetshare.addon.objects import Addon, CertificateRequest, Cluster, ResourceId
from fleetshare.kube.kinds import Json, Kind

_T = TypeVar("_T")
Result: TypeAlias = _T | Awaitable[_T]
ProberType: TypeAlias = Literal["Lease", "None", "Work", "DeploymentAvailability", "WorkloadAvailability"]

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_SIGNER = re.compile(r"([a-z0-9][-a-z0-9]*[a-z0-9]\.)+[a-z]+/[-a-z0-9.]+")


def _check_texts(name: str, values: Sequence[str]) -> None:
    if isinstance(values, str) or not all(isinstance(each, str) and each for each in values):
        raise ValueError(f"{name} is {values!r}; give a list of names")


@dataclass(frozen=True, kw_only=True)
class KubeClient:
    """Credentials for the hub's API server: a certificate, or a token if the klusterlet is set to that."""

    user: str = ""
    """By default one that names the cluster and the add-on."""
    groups: Sequence[str] = ()
    """Beside the two that every agent has: its cluster's group, and that of the whole add-on."""

    def __post_init__(self) -> None:
        _check_texts("KubeClient.groups", self.groups)


@dataclass(frozen=True)
class CustomSigner:
    """A client certificate from a signer of the add-on's own, such as `example.com/metrics`."""

    signer_name: str
    user: str = field(default="", kw_only=True)
    groups: Sequence[str] = field(default=(), kw_only=True)
    """By default its cluster's group."""
    organization_units: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not _SIGNER.fullmatch(self.signer_name) or self.signer_name.startswith("kubernetes.io/"):
            raise ValueError(
                f"CustomSigner.signer_name is {self.signer_name!r}; give one like example.com/name"
            )
        _check_texts("CustomSigner.groups", self.groups)
        _check_texts("CustomSigner.organization_units", self.organization_units)


Configurations: TypeAlias = Sequence[KubeClient | CustomSigner]


@dataclass(frozen=True, kw_only=True)
class Registration:
    """How an agent gets its credentials, and what it may do on the hub."""

    configurations: Configurations | Callable[[Cluster, Addon], Result[Configurations]] = (KubeClient(),)
    permissions: Sequence[Json] | Callable[[Cluster, Addon], Result[Sequence[Json]]] = ()
    """The rules of a Role in its own cluster's namespace."""
    approve: Callable[[Cluster, Addon, CertificateRequest], Result[bool]] | None = None
    """One more check of a request that matches exactly. If it says no, that is left to a person."""
    sign: Callable[[Cluster, Addon, CertificateRequest], Result[bytes]] | None = None
    """Makes the PEM certificate for an approved request to a custom signer."""


@dataclass(frozen=True)
class ManifestConfig:
    """How the work agent treats some of the manifests, and what it reports of them."""

    resource: ResourceId
    update_strategy: Json | None = field(default=None, kw_only=True)
    """As in a ManifestWork, such as `{"type": "CreateOnly"}`."""
    well_known_status: bool = field(default=False, kw_only=True)
    json_paths: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """By the name under which each value is reported."""

    def __post_init__(self) -> None:
        if not isinstance(self.resource, ResourceId):
            raise ValueError(f"ManifestConfig.resource is {self.resource!r}; give a ResourceId")
        if self.update_strategy is not None and not isinstance(self.update_strategy, dict):
            raise ValueError(
                'ManifestConfig.update_strategy is no dict; give one like {"type": "CreateOnly"}'
            )


@dataclass(frozen=True)
class WorkProber:
    """The add-on is available while its works are, and `check` finds nothing wrong with their feedback."""

    probes: Sequence[ManifestConfig]
    check: Callable[[Cluster, Addon, Mapping[ResourceId, Mapping[str, Any]]], Result[str | None]]
    """Returns what is wrong, or None. It is called once every probed object has reported."""

    def __post_init__(self) -> None:
        if not self.probes or not all(each.well_known_status or each.json_paths for each in self.probes):
            raise ValueError(
                "WorkProber.probes needs at least one, each with well_known_status or json_paths"
            )


@dataclass(frozen=True, kw_only=True)
class AgentAddonOptions:
    name: str
    """That of the ClusterManagementAddOn, and of each ManagedClusterAddOn."""
    registration: Registration | None = None
    health_prober: ProberType | WorkProber = "Lease"
    install_namespace: str | Callable[[Cluster, Addon], Result[str | None]] = names.DEFAULT_NAMESPACE
    """A name is a default, which admins can override. What a callback returns overrides them."""
    supported_configs: Sequence[Kind] = ()
    wait_for_configured: bool = False
    """Deploy nothing until OCM has set the condition Configured."""
    hosted_mode: bool = False
    manifest_configs: Sequence[ManifestConfig] = ()
    hook_timeout: float | None = 3600
    """Seconds after which a deletion goes on without its pre-delete hooks. None waits for ever."""

    def __post_init__(self) -> None:
        if not DNS_LABEL.fullmatch(self.name):
            raise ValueError(f"name is {self.name!r}; give up to 63 lower-case letters, digits and '-'")
        if isinstance(self.install_namespace, str) and not DNS_LABEL.fullmatch(self.install_namespace):
            raise ValueError(f"install_namespace is {self.install_namespace!r}; give the name of a namespace")
        if not isinstance(self.health_prober, WorkProber) and self.health_prober not in get_args(ProberType):
            choices = ", ".join(get_args(ProberType))
            raise ValueError(
                f"health_prober is {self.health_prober!r}; give a WorkProber, or one of {choices}"
            )
        if not all(isinstance(each, Kind) for each in self.supported_configs):
            raise ValueError("supported_configs takes Kinds, such as DEPLOYMENT_CONFIG")


class AgentAddon(ABC):
    """Subclass this, set `options`, and give it to an AddonManager."""

    options: AgentAddonOptions

    @abstractmethod
    def manifests(self, cluster: Cluster, addon: Addon) -> Result[Iterable[Json]]:
        """The objects that this cluster should have. For the same input, return the same."""
