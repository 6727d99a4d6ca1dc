"""What lets pods claim GPUs. Each node offers its GPUs both ways, so any pod can use any that is free."""

from fleetshare.kube.kinds import CLAIM_TEMPLATE, DEVICE_CLASS, RESOURCE_SLICE, Json

_DRIVER = "gpu.nvidia.com"

CLASS = DEVICE_CLASS.new(
    _DRIVER, spec={"selectors": [{"cel": {"expression": f"device.driver == '{_DRIVER}'"}}]}
)
TEMPLATE = CLAIM_TEMPLATE.new(
    "one-gpu",
    spec={"spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": _DRIVER}}]}}},
)


def resource_slice(node: str, gpus: int) -> Json:
    devices = [{"name": f"gpu-{i}", "attributes": {"type": {"string": "gpu"}}} for i in range(gpus)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return RESOURCE_SLICE.new(
        node, spec={"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    )


def claims(gpus: int) -> list[Json]:
    return [
        {"name": f"gpu-{i}", "resourceClaimTemplateName": TEMPLATE["metadata"]["name"]} for i in range(gpus)
    ]
