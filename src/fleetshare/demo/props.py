"""What several scenes use."""

from rich.console import Console

from fleetshare.kube.kinds import POD, Json

GPU = "nvidia.com/gpu"


def heading(text: str) -> None:
    Console(highlight=False).print(f"\n{text}\n", style="bold", soft_wrap=True)


def pod(namespace: str, name: str) -> Json:
    resources = {"requests": {"cpu": "2", "memory": "16Gi"}, "limits": {GPU: 1}}
    return POD.new(
        name, namespace, spec={"containers": [{"name": "main", "image": "model", "resources": resources}]}
    )
