"""A real containerd and kubelet, with our image loaded and GPUs that are only a number."""

import re
import shutil
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

import image
from e2e import isolation
from e2e.cluster import Cluster
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import NODE, Json
from image import oci

NAME, GPU, GPUS = "node", "nvidia.com/gpu", 2
NEXT_TAG = "next"
API_FLAGS = (
    "--enable-aggregator-routing",  # it calls a Service's endpoints itself, as there is no kube-proxy
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)

_FOLDER = Path("/run/node")
_TASKS = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")
_PAUSE = "localhost/pause:1"


async def start(cluster: Cluster, runtime: Path) -> None:
    isolation.require()
    _configure(runtime=runtime, folder=_FOLDER, pause=_PAUSE, port=urlsplit(cluster.plane.server).port)
    await cluster.kubectl("apply", "-f", _FOLDER / "network.yaml")
    await _start_containerd(cluster, runtime / "usr/bin")
    await _start_kubelet(cluster)

    async def shares_network() -> bool:
        try:
            return bool((await cluster.trial_pod("default"))["spec"].get("hostNetwork"))
        except ApiError:
            return False

    await cluster.until("pods to be put on the node's network", shares_network)


def process_status(container: str) -> dict[str, str]:
    """What the kernel says of the first process of the container with this `containerID`."""
    pid = (_TASKS / container.removeprefix("containerd://") / "init.pid").read_text()
    return dict(re.findall(r"^(\w+):\t(\w+)", Path("/proc", pid, "status").read_text(), re.MULTILINE))


def _configure(**values: object) -> None:
    shutil.copytree(Path(__file__).parent / "config", _FOLDER)
    for path in _FOLDER.iterdir():
        path.write_text(Template(path.read_text()).safe_substitute(values))


async def _start_containerd(cluster: Cluster, programs: Path) -> None:
    async def listens() -> bool:
        return Path("/run/containerd/containerd.sock").exists()

    cluster.plane.run("containerd", programs / "containerd", f"--config={_FOLDER / 'containerd.toml'}")
    await cluster.until("containerd", listens)

    root, pause = _FOLDER / "pause", _FOLDER / "pause.tar"
    root.mkdir()
    shutil.copy(programs / "catatonit", root)
    oci.write(pause, _PAUSE, root, {"Entrypoint": ["/catatonit", "-P"], "User": "65535:65535"})
    images = programs / "ctr", "--namespace=k8s.io", "images"
    for archive in (pause, image.ARCHIVE):
        await cluster.run(*images, "import", archive)
    await cluster.run(*images, "tag", image.NAME, f"{image.REPOSITORY}:{NEXT_TAG}")


async def _start_kubelet(cluster: Cluster) -> None:
    async def status() -> Json:
        return dict((await cluster.api.find(NODE, NAME) or {}).get("status", {}))

    async def is_ready() -> bool:
        conditions = (await status()).get("conditions", ())
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    async def has_gpus() -> bool:
        return bool((await status())["allocatable"].get(GPU) == str(GPUS))

    cluster.plane.run(
        "kubelet",
        cluster.plane.programs / "kubelet",
        *(f"--config={_FOLDER / 'kubelet.yaml'}", f"--kubeconfig={cluster.plane.kubeconfig}"),
        *(f"--hostname-override={NAME}", f"--node-ip={isolation.ADDRESS}"),
    )
    await cluster.until("the node to be Ready", is_ready)
    await cluster.api.patch(NODE, NAME, "", {"status": {"capacity": {GPU: str(GPUS)}}}, "status")
    await cluster.until("the kubelet to offer the GPUs", has_gpus)
    info = (await status())["nodeInfo"]
    cluster.say(f"Kubelet {info['kubeletVersion']} is Ready, on {info['containerRuntimeVersion']}")
