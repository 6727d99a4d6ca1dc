"""The Jobs of the story. All come from the manual's example, and run the Python of our image."""

from pathlib import Path

import yaml

import image
from e2e.node import GPU, GPUS
from fleetshare.kube.kinds import Json

CHECKPOINTS = Path("/var/lib/checkpoints")


def example() -> Json:
    job: Json = yaml.safe_load((image.ROOT / "examples/checkpoint.yaml").read_text())
    _container(job)["image"] = image.NAME
    return job


def trainer(name: str) -> Json:
    job = example()
    job["metadata"]["name"] = name
    job["spec"]["backoffLimit"] = 0
    _container(job)["command"] = ["python", "-c", Path(__file__).with_name("trainer.py").read_text(), name]
    return job


def owner() -> Json:
    """It needs all the GPUs, which its tenant is guaranteed."""
    job = trainer("owner")
    job["metadata"]["namespace"] = "serving"
    job["spec"]["template"]["spec"]["volumes"][0] = {"name": "work", "emptyDir": {}}
    _container(job)["resources"] = {"limits": {GPU: GPUS}}
    return job


def _container(job: Json) -> Json:
    container: Json = job["spec"]["template"]["spec"]["containers"][0]
    return container
