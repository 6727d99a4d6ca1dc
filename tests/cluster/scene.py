"""A small research cluster with something of everything, for the dashboard's tests and its picture."""

import asyncio
import math
import time
from types import SimpleNamespace

from fleetshare.api.reservation import RESERVATION
from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.ledger import parts, series
from fleetshare.cluster.ledger.parts import Part, What
from fleetshare.kube import kubeconfig, pki
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import NODE, timestamp
from fleetshare.sandbox.control_plane import _LIFETIME
from tests.cluster.queued import Queued, about
from tests.cluster.world import GROUP, POLICY, pod
from tests.helpers import GPU

DAY, RACK = 86400, "example.com/rack"
PAST = {"speech": 33, "robots": 21, "search": 12}
"""The GPUs that each has used, in the mean."""


def history(now, days):
    """Whole days of the ledger, and today so far. Each has the same use at the same hour."""
    for start in range(int(now // DAY - days) * DAY, int(now), DAY):
        part = Part(parts.day_of(start), start, start, is_closed=True)
        for begin, end in series.cut(start, min(start + DAY, int(now)), 3600):
            wave = {
                name: n + round(n / 3 * math.sin(begin % DAY / DAY * 2 * math.pi + n))
                for name, n in PAST.items()
            }
            new = {What(name, "ana", GPU, "", "", "USD"): [n * (end - begin), 0] for name, n in wave.items()}
            sampled = [((name, GPU, ""), (n + 2, max(0, 3 * (n - PAST[name])))) for name, n in wave.items()]
            part = series.extended(part, end, new, sampled)
            part.until = end
        part.rows = [
            (each.what._replace(user="ana", currency="USD"), sum(each.used), 0) for each in part.series
        ]
        yield parts.manifest(part.name, SYSTEM_NAMESPACE, part, part.until)


async def as_user(world, stack, name):
    pair = pki.issue(world.plane.authority, name, _LIFETIME, groups=["system:masters"])
    path = world.plane.write_kubeconfig(
        name, {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
    )
    return Queued(SimpleNamespace(api=await stack.enter_async_context(Client(kubeconfig.find(path)))))


async def build(world, stack):
    """12 nodes of 8 GPUs, of which one is cordoned. `robots` borrows, and `speech` takes that back."""
    api, queue, now = world.api, Queued(world), time.time()
    policy = {"reclaimAfter": "0", "minRuntime": "0", "topology": [RACK]}
    await api.create(POLICY.new("default", spec=policy))
    await asyncio.gather(
        *map(api.create, history(now, 8)),
        *map(world.plane.create_namespace, (*PAST, "legacy")),
        *(
            world.node(f"gpu-{n + 1}", labels={RACK: f"rack-{n // 4 + 1}"}, cpu=96, memory="1Ti")
            for n in range(12)
        ),
        api.create(GROUP.new("research", spec={"weight": 3})),
    )
    await api.patch(NODE, "gpu-12", "", {"spec": {"unschedulable": True}})
    await api.create(pod("legacy", "old-trainer", gpu=8, nodeName="gpu-11"))
    world.start()
    terms = {"users": {}, "maxRuntime": "12h"}
    await asyncio.gather(
        queue.tenant("speech", group="research", weight=2, budget={"gpuHours": {GPU: 30_000}}, **terms),
        queue.tenant("robots", group="research", **terms),
        queue.tenant("search", **terms),
    )
    ana, bo = [await as_user(world, stack, each) for each in ("ana", "bo")]
    await bo.job("search", 4, "ranker", gpu=4)
    await queue.wait("search", Running=4)
    await bo.job("robots", 8, "sweep", gpu=8)
    await queue.wait("robots", Running=8)
    await ana.job("speech", 4, "pretrain", gpu=8, gang=True)
    await bo.job("speech", 1, "decode", gpu=8)
    await queue.wait("speech", Running=5)
    await ana.job("speech", 4, "ablation", gpu=8, gang=True)
    await bo.job("speech", 2, "finetune", gpu=8, gang=True)
    await ana.job("speech", 1, "giant", gpu=16)
    await ana.pods("search", 1, "lonely", gpu=0, affinity=about("podAffinity", "absent"))
    spec = {"tenant": "speech", "resources": {GPU: 16}, "start": timestamp(now + 2 * DAY), "duration": "72h"}
    await api.create(custom.kind(RESERVATION).new("deadline", spec=spec))
    await world.ready("", name="deadline", kind=custom.kind(RESERVATION))
