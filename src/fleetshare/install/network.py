"""How the API server and Prometheus reach the controller's pods."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetshare.admission import webhooks
from fleetshare.cluster import HTTP_PORT, SYSTEM_NAMESPACE
from fleetshare.kube.kinds import NAMESPACE_NAME, Json, Kind

ENFORCED_LEVEL = "pod-security.kubernetes.io/enforce"
PORTS = range(1024, 2**16)  # the pods are not root

_SERVICE = Kind("v1", "Service", "services")
_NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")


@dataclass(frozen=True)
class Network:
    on_host: bool = False
    webhook_port: int = webhooks.PORT
    http_port: int = HTTP_PORT
    api_server_ranges: Sequence[str] = ()

    @property
    def security_level(self) -> str:
        """Of Pod Security's levels, only `privileged` allows the host's network."""
        return "privileged" if self.on_host else "restricted"

    @property
    def ports(self) -> dict[str, int]:
        return {"http": self.http_port, "webhook": self.webhook_port}

    @property
    def listen_flags(self) -> list[str]:
        return [f"--{name}-listen=:{port}" for name, port in self.ports.items() if port != USUAL.ports[name]]


USUAL = Network()


def of(deployment: Json | None) -> Network:
    """What an installed Deployment shows, which is all but the ranges."""
    if deployment is None:
        return USUAL
    pod = deployment["spec"]["template"]["spec"]
    named = {each.get("name"): each["containerPort"] for each in pod["containers"][0].get("ports", ())}
    ports = USUAL.ports | named
    return Network(pod.get("hostNetwork", False), ports["webhook"], ports["http"])


def move_to_host(deployment: Json) -> None:
    """A node then has room for one replica, so an old one makes way before a new one starts."""
    deployment["spec"]["strategy"]["rollingUpdate"] = {"maxSurge": 0, "maxUnavailable": 1}
    deployment["spec"]["template"]["spec"] |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}


def manifests(network: Network, name: str, pod_labels: Json) -> list[Json]:
    port = {"name": "webhook", "port": webhooks.SERVICE_PORT, "targetPort": "webhook"}
    to_webhook: Json = {"ports": [{"port": network.webhook_port, "protocol": "TCP"}]}
    # A policy has no name for the API server, and a wrong guess at its address would refuse pods.
    if network.api_server_ranges:
        tunnel = {"namespaceSelector": {"matchLabels": {NAMESPACE_NAME: "kube-system"}}}
        to_webhook["from"] = [tunnel, *({"ipBlock": {"cidr": each}} for each in network.api_server_ranges)]
    policy = {
        "podSelector": {"matchLabels": pod_labels},
        "policyTypes": ["Ingress"],
        "ingress": [to_webhook, {"ports": [{"port": network.http_port, "protocol": "TCP"}]}],
    }
    return [
        _SERVICE.new(webhooks.SERVICE, SYSTEM_NAMESPACE, spec={"selector": pod_labels, "ports": [port]}),
        _NETWORK_POLICY.new(name, SYSTEM_NAMESPACE, spec=policy),
    ]
