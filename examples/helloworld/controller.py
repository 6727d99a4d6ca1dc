"""What the hub deploys to each cluster, and what the agent may do on the hub."""

from importlib.resources import files

from fleetshare.addon import (
    DEPLOYMENT_CONFIG,
    Addon,
    AgentAddon,
    AgentAddonOptions,
    Cluster,
    Json,
    Registration,
    Templates,
)
from helloworld import NAME

READ_CONFIG_MAPS = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}


class HelloWorld(AgentAddon):
    options = AgentAddonOptions(
        name=NAME,
        registration=Registration(permissions=[READ_CONFIG_MAPS]),
        supported_configs=[DEPLOYMENT_CONFIG],
    )

    def __init__(self, image: str) -> None:
        self.image = image
        self.templates = Templates(files("helloworld") / "manifests")

    def manifests(self, cluster: Cluster, addon: Addon) -> list[Json]:
        return self.templates.render(cluster, addon, image=self.image)
