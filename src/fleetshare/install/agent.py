"""What a cluster of a fleet has: the controller's objects, with the agent in place of the controller."""

from fleetshare.admission import webhooks
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.cluster import LEASE_NAME, PAUSE, SYSTEM_NAMESPACE
from fleetshare.install import manifests as controller
from fleetshare.install import multikueue, pods
from fleetshare.install.network import USUAL, Network
from fleetshare.install.rights import granting, rule
from fleetshare.kube.kinds import JOB, Json

HUB_SECRET = "fleetshare-hub-kubeconfig"
"""With the key `kubeconfig`. This is also the name that a klusterlet gives it."""
TOKEN_SECRET = "fleetshare-hub-token"
"""Where an agent that has joined by hand stores its renewed token."""

_NAME, _LEAVE = "fleetshare-agent", "fleetshare-leave"
_HUB_FOLDER = "/var/run/fleetshare/hub"
_TO_LEAVE = [
    rule(
        "admissionregistration.k8s.io",
        f"{webhooks.CONFIGURATION.plural} {webhooks.GATING.plural}",
        "delete",
        webhooks.NAME,
    )
]
_TO_LEAVE_HERE = [
    rule("", "secrets", "get delete", SECRET_NAME),
    rule("", "configmaps", "delete", PAUSE),
    rule("apps", "deployments", "get", controller.NAME),
    rule("coordination.k8s.io", "leases", "delete", LEASE_NAME),  # to give it an owner
]


def manifests(image: str, cluster: str, network: Network = USUAL) -> list[Json]:
    """In the order in which to apply them."""
    command = "agent", f"--hub-kubeconfig={_HUB_FOLDER}/kubeconfig", f"--cluster-name={cluster}"
    found = controller.controller(image, network, command)
    # The webhook fails closed, so the pods must start with or without credentials for the hub.
    secret = {"secret": {"secretName": HUB_SECRET, "optional": True}}
    pods.mount(found[-1]["spec"]["template"]["spec"], "hub", _HUB_FOLDER, secret)
    return [*rights(), *found]


def rights() -> list[Json]:
    """Beside the controller's: to make the fleet's namespaces, to keep two tokens, and to clean up."""
    everywhere = [rule("", "namespaces", "create")]
    own = [
        rule("", "serviceaccounts/token", "create", multikueue.NAME),
        rule("", "configmaps", "get", "kube-root-ca.crt"),
        rule("", "secrets", "get", HUB_SECRET),
        rule("", "secrets", "get create patch delete", TOKEN_SECRET),  # changing its owner takes `delete`
    ]
    return [*_granting(_NAME, everywhere + _TO_LEAVE, own + _TO_LEAVE_HERE), *multikueue.manifests()]


def leaving_rights() -> list[Json]:
    """What Helm's pre-delete hook needs beside the controller's own."""
    return _granting(_LEAVE, _TO_LEAVE, _TO_LEAVE_HERE)


def _granting(name: str, everywhere: list[Json], own: list[Json]) -> list[Json]:
    found = granting(name, "", everywhere, controller.ACCOUNT) + granting(
        name, SYSTEM_NAMESPACE, own, controller.ACCOUNT
    )
    return list(map(controller.ours, found))


def leaving_job(image: str) -> Json:
    spec = pods.pod(controller.NAME, image, ["uninstall", "--as-hook"]) | {"restartPolicy": "Never"}
    return controller.ours(JOB.new(_LEAVE, SYSTEM_NAMESPACE, spec={"template": {"spec": spec}}))


def cluster_of(deployment: Json) -> str:
    """Empty if it runs no agent."""
    command = deployment["spec"]["template"]["spec"]["containers"][0].get("command", ())
    return next((each.partition("=")[2] for each in command if each.startswith("--cluster-name=")), "")
