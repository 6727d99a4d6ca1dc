"""DRA: the memory of 40,000 devices, and the rate at which claiming pods are released."""

import uuid

import uvloop

from bench import queue, scale
from bench.gauges import mebibytes
from fleetshare.demo import rig
from fleetshare.kube.kinds import POD
from fleetshare.sandbox import control_plane, nodes, programs
from tests import dra

NODES = 5000
CLAIMING = {
    "containers": [queue.CONTAINER | {"resources": {"requests": queue.RESOURCES["requests"]}}],
    "resourceClaims": dra.from_template("one")["resourceClaims"],
}


def resource_slice(node):
    """With what the driver says of each card."""
    alike = {"brand": "Nvidia", "architecture": "Hopper", "driverVersion": "580.65.6"}
    own = ({"uuid": f"GPU-{uuid.uuid4()}", "pciBusID": f"0000:{number:02}:00.0"} for number in range(8))
    return dra.resource_slice(node, [dra.device(f"gpu-{n}", **alike, **each) for n, each in enumerate(own)])


async def claiming(api, count=queue.NODES):
    templates = (dra.template(each, "one", dra.ask(1, dra.LARGE)) for each in queue.NAMESPACES)
    slices = (resource_slice(f"node-{number}") for number in range(count))
    assert not await scale.create_all(api, (dra.device_class(), *templates, *slices))
    return CLAIMING


async def memory():
    """Of a leader that has released one pod: before there are slices, and after."""
    async with control_plane.start(await programs.ensure(print)) as plane:
        api, room, found = plane.admin, {"cpu": 64, "memory": "512Gi", queue.GPU: 8}, []
        plane.processes.pop("kube-scheduler").kill()
        assert not await scale.create_all(api, (nodes.node(f"node-{n}", room) for n in range(NODES)))
        for name in queue.NAMESPACES:
            await plane.create_namespace(name)
        controller = await queue.ours(plane)
        for name in ("plain", "claiming"):
            spec = await claiming(api, NODES) if found else {"containers": [queue.CONTAINER]}
            await api.create(POD.new(name, queue.NAMESPACES[0], spec=spec))

            async def is_released(name=name):
                return "schedulingGates" not in (await api.get(POD, name, queue.NAMESPACES[0]))["spec"]

            await rig.until("the pod's release", is_released, 120)
            found.append(mebibytes(controller))
        return found


async def run():
    before, after = await memory()
    print(f"{8 * NODES} devices add {after - before:.0f} MiB to {before:.0f}; target under 40")
    plain, claimed = [(await queue.measure(queue.ours, False, each)).rate for each in (None, claiming)]
    print(
        f"Pods a second: {plain:.0f} plain, {claimed:.0f} claiming: {claimed / plain:.2f} of that; target 0.5"
    )


def main():
    uvloop.run(run())
