"""Write Open Cluster Management add-ons. The names in `__all__` are public, and the modules are not."""

from fleetshare.addon.agent import connect, run, watch
from fleetshare.addon.authority import CertificateAuthority
from fleetshare.addon.deployment_config import DEPLOYMENT_CONFIG, DeploymentConfig
from fleetshare.addon.lease import LeaseUpdater
from fleetshare.addon.manager import AddonManager
from fleetshare.addon.objects import Addon, CertificateRequest, Cluster, ResourceId
from fleetshare.addon.options import (
    AgentAddon,
    AgentAddonOptions,
    CustomSigner,
    KubeClient,
    ManifestConfig,
    Registration,
    WorkProber,
)
from fleetshare.addon.templates import TemplateError, Templates
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ConflictError, KubeError, NotFoundError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import Json, Kind
from fleetshare.kube.workqueue import WorkQueue

__all__ = [
    "DEPLOYMENT_CONFIG",
    "Addon",
    "AddonManager",
    "AgentAddon",
    "AgentAddonOptions",
    "ApiError",
    "CertificateAuthority",
    "CertificateRequest",
    "Client",
    "Cluster",
    "ConflictError",
    "CustomSigner",
    "DeploymentConfig",
    "Informer",
    "Json",
    "Kind",
    "KubeClient",
    "KubeError",
    "LeaseUpdater",
    "ManifestConfig",
    "NotFoundError",
    "Registration",
    "ResourceId",
    "TemplateError",
    "Templates",
    "WorkProber",
    "WorkQueue",
    "connect",
    "run",
    "watch",
]
