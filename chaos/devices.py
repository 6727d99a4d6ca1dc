"""What lets pods claim GPUs. Each node offers its GPUs both ways, so any pod can use any that is free."""

from fleetshare.kube.kinds import CLAIM_TEMPLATE, DEVICE_CLASS, RESOURCE_SLICE, Json

_DRIVER = "gpu.nvidia.com"

CLASS = DEVICE_CLASS.new(
    _DRIVER, spec={"selectors": [{"cel": {"expression": f"device.driver == '{_DRIVER}'"}}]}
)


def _template(gpus: int) -> Json:
    request = {"name": "gpus", "exactly": {"deviceClassName": _DRIVER, "count": gpus}}
    return CLAIM_TEMPLATE.new(f"gpus-{gpus}", spec={"spec": {"devices": {"requests": [request]}}})


TEMPLATES = [_template(1), _template(2)]


def resource_slice(node: str, gpus: int) -> Json:
    devices = [{"name": f"gpu-{i}", "attributes": {"type": {"string": "gpu"}}} for i in range(gpus)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return RESOURCE_SLICE.new(
        node, spec={"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    )


def claims(gpus: int) -> list[Json]:
    """One at most, since Kubernetes can stall a pod that has two: see docs/claims.md."""
    return [{"name": "gpus", "resourceClaimTemplateName": f"gpus-{gpus}"}] * bool(gpus)
