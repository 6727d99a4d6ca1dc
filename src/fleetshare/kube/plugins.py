"""Get credentials from exec plugins and auth providers, through the official client.

Importing that client costs 20 MiB and most of a second, so this module is imported only when needed.
Both functions block.
"""

from dataclasses import dataclass, field
from datetime import datetime

import msgspec
from kubernetes.client import Configuration
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from fleetshare.kube.errors import ConfigError
from fleetshare.kube.kinds import Json
from fleetshare.kube.kubeconfig import Cluster


@dataclass(frozen=True)
class Issued:
    token: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    expires: datetime | None = None


def run_exec(plugin: Json, cluster: Cluster) -> Issued:
    # The loader only logs a plugin's failure and goes on without credentials, so call the plugin directly.
    try:
        info = ConfigNode("cluster", msgspec.to_builtins(cluster))
        status = ExecProvider(ConfigNode("exec", plugin), None, info).run()
        expires = status.get("expirationTimestamp")
        issued = Issued(
            status.get("token", ""),
            status.get("clientCertificateData", "").encode(),
            status.get("clientKeyData", "").encode(),
            datetime.fromisoformat(expires) if expires else None,
        )
    except Exception as error:
        reason = " ".join(f"{error}. {plugin.get('installHint') or ''}".split())
        raise ConfigError(f"the credential plugin {plugin.get('command')!r} failed: {reason}") from None
    if not issued.token and not issued.key:
        raise ConfigError(f"the credential plugin {plugin.get('command')!r} gave no token or key")
    return issued


def run_auth_provider(provider: Json, cluster: Cluster) -> Issued:
    """Return the provider's token, refreshed in memory if it has expired."""
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": cluster.server}}],
        "users": [{"name": "it", "user": {"auth-provider": provider}}],
    }
    settings = Configuration()
    failure = f"the auth provider {provider.get('name')!r} gave no token; log in again"
    try:
        KubeConfigLoader(config).load_and_set(settings)
    except Exception as error:
        raise ConfigError(f"{failure} ({type(error).__name__})") from None
    for header in settings.api_key.values():
        return Issued(header.removeprefix("Bearer "))
    raise ConfigError(failure)
