"""Who is in each cluster, and what work they bring. Together they want about twice its GPUs."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chaos import devices
from chaos.observer.objects import USER
from fleetshare.api import fleet, limits, reservation, sharing
from fleetshare.cluster.cache import custom
from fleetshare.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, JOB, POD, Json
from fleetshare.sandbox import nodes

GPU = "nvidia.com/gpu"
CANARIES, GUARANTEED, BOOKED = "canaries", "guaranteed", "booked"
PROMISED_GPUS = 4
"""Of the last two: twice what their load asks for."""
USERS = ("ana", "bob", "cy")
RESERVATION = custom.kind(reservation.RESERVATION)
FLEET_ALLOCATOR, _ALLOCATOR, _POLICY = map(
    custom.kind, (fleet.FLEET_ALLOCATOR, sharing.ALLOCATOR, sharing.POLICY)
)
_GPU_QUOTA, _ALLOCATOR_QUOTA, _JOB_QUOTA = map(custom.kind, limits.LIMITS)

_GPUS_A_NODE = 7
NODES = [nodes.node(f"node-{i}", {"cpu": 256, "memory": "1Ti", GPU: _GPUS_A_NODE}) for i in range(4)]
SPARE_NODE = nodes.node("spare", {"cpu": 256, "memory": "1Ti", GPU: 500})
DEVICES = [devices.CLASS, *(devices.resource_slice(x["metadata"]["name"], _GPUS_A_NODE) for x in NODES)]
POLICY = _POLICY.new(
    "default",
    spec={"reclaimAfter": "1s", "minRuntime": "1s", "maxEvictionsPerMinute": 1000, "fleetWeight": 2},
)
FLEET = [
    FLEET_ALLOCATOR.new("fleet-limited", spec={"weight": 2, "limit": {GPU: 4}}),
    FLEET_ALLOCATOR.new("fleet-free", spec={}),
]


class Team(NamedTuple):
    namespace: str
    objects: Sequence[Json] = ()
    work: Callable[[random.Random], Json] | None = None
    """Makes a pod or a Job."""
    pods: tuple[int, int] = (0, 0)
    """How many it keeps in the cluster while it is idle, and while it is busy."""
    borrows_first: bool = False
    """It starts before the others, so that they have something to take back."""

    @property
    def is_of_fleet(self) -> bool:
        return any(each["metadata"]["name"] == self.namespace for each in FLEET)


def template(gpus: int, seconds: float | None, cpu: str = "100m", **labels: str) -> Json:
    resources = {"requests": {"cpu": cpu, "memory": "1Mi"}, "limits": {GPU: gpus} if gpus else {}}
    notes = {} if seconds is None else {nodes.RUN_SECONDS: f"{seconds:.1f}"}
    return {
        "metadata": {"labels": labels, "annotations": notes},
        "spec": {"containers": [{"name": "main", "image": "none", "resources": resources}]},
    }


def _pod(gpus: int, seconds: float, cpu: str = "100m", **labels: str) -> Json:
    return POD.new("", **template(gpus, seconds, cpu, **labels))


def _small(dice: random.Random) -> Json:
    return _pod(1, dice.uniform(3, 9))


def _claiming(dice: random.Random, gpus: int = 1, **labels: str) -> Json:
    """Half of them claim their GPUs."""
    claimed = dice.choice([0, gpus])
    pod = _pod(gpus - claimed, dice.uniform(3, 9), **labels)
    pod["spec"]["resourceClaims"] = devices.claims(claimed)
    return pod


def _mixed(dice: random.Random) -> Json:
    kind = dice.choice(["sweep", "sweep", "other"])
    return _claiming(dice, 1 if kind == "sweep" else dice.choice([1, 2]), kind=kind)


def _without_gpu(dice: random.Random) -> Json:
    return _pod(0, dice.uniform(2, 6), dice.choice(["500m", "1"]))


def _job(pod: Json, size: int) -> Json:
    pod["spec"]["restartPolicy"] = "Never"
    counts = {"parallelism": size, "completions": size, "backoffLimit": 0, "ttlSecondsAfterFinished": 1}
    return JOB.new("", spec={**counts, "template": pod})


def empty_job(name: str) -> Json:
    del (job := _job(template(0, 0), 1))["spec"]["ttlSecondsAfterFinished"]
    return job | {"metadata": {"name": name, "namespace": CANARIES}}


def _sweep(dice: random.Random) -> Json:
    return _job(template(1, dice.uniform(8, 16)), dice.choice([2, 3]))


def _gang(dice: random.Random) -> Json:
    spec = (job := _sweep(dice))["spec"]
    spec["template"]["metadata"]["annotations"]["fleetshare.dev/min-pods"] = str(spec["parallelism"])
    return job


def _of_a_user(dice: random.Random) -> Json:
    """The first user brings most."""
    user = dice.choices(USERS, (3, 1, 1))[0]
    if dice.random() >= 0.3:
        return _claiming(dice, 1, **{USER: user})
    work = _job(template(1, dice.uniform(3, 9), **{USER: user}), 1)
    work["metadata"]["labels"] = {USER: user}
    return work


def _queue(weight: int = 1, **spec: object) -> Json:
    return _ALLOCATOR.new("team", spec={"enforcement": "Queue", "weight": weight, **spec})


_USERS = {"limit": {GPU: 1}, "overrides": [{"name": USERS[1], "limit": {GPU: 2}}]}
_WEB = {"matchLabels": {"app": "web"}}
_SERVICE = (
    DISRUPTION_BUDGET.new("web", spec={"selector": _WEB, "minAvailable": 5}),
    DEPLOYMENT.new("web", spec={"selector": _WEB, "replicas": 8, "template": template(1, None, app="web")}),
)
_LIMITS = (
    _GPU_QUOTA.new("gpus", spec={"hard": {"requests.gpu": 4}}),
    _JOB_QUOTA.new(
        "sweep", spec={"selector": {"matchLabels": {"kind": "sweep"}}, "hard": {f"requests.{GPU}": 2}}
    ),
)
TEAMS = (
    Team("service", [_queue(), *_SERVICE], borrows_first=True),
    Team("batch", [_queue()], _sweep, (0, 7), borrows_first=True),
    Team("gangs", [_queue()], _gang, (0, 5), borrows_first=True),
    Team("suspended", [_queue(suspendJobs=True)], lambda dice: dice.choice([_sweep, _gang])(dice), (0, 4)),
    Team("people", [_queue(users=_USERS), *devices.TEMPLATES], _of_a_user, (2, 5), borrows_first=True),
    Team("limited", [_queue(3), *_LIMITS, *devices.TEMPLATES], _mixed, (1, 9)),
    Team("modest", [_queue()], _small, (1, 2)),
    Team(GUARANTEED, [_queue(0, guarantee={GPU: PROMISED_GPUS})], _small, (0, PROMISED_GPUS // 2)),
    Team(BOOKED, [_queue(0)], _small, (0, PROMISED_GPUS // 2)),
    Team("quota", [_ALLOCATOR.new("team", spec={"limit": {GPU: 2}}), *devices.TEMPLATES], _claiming, (1, 3)),
    Team(
        "capped",
        [_ALLOCATOR_QUOTA.new("all", spec={"hard": {"requests.cpu": 4, "pods": 6}})],
        _without_gpu,
        (4, 9),
    ),
    Team("fleet-limited", devices.TEMPLATES, _claiming, (0, 6), borrows_first=True),
    Team("fleet-free", (), _small, (0, 7)),
    Team(CANARIES, [_queue()]),
)
