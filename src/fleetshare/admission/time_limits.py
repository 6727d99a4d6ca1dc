"""Refuse a new job that asks for more time than its tenant's `maxRuntime`. No I/O."""

from collections.abc import Iterator

import msgspec

from fleetshare.admission.review import Stamping, Verdict
from fleetshare.cluster import MAX_RUNTIME
from fleetshare.cluster.cache import stamps
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import time_limits
from fleetshare.cluster.workloads import table
from fleetshare.kube.decoding import decode

_DEADLINE = "activeDeadlineSeconds"
_SERVICES = {
    *("deployments", "replicasets", "statefulsets", "replicationcontrollers"),
    *("leaderworkersets", "rayclusters", "rayservices"),
}
_JOBS_AND_SERVICES = {"Pod", "Deployment", "ReplicaSet", "StatefulSet", *(x.kind for x in table.ADAPTERS)}
_ANY = msgspec.json.Decoder()


def judge(write: Stamping, state: State) -> Verdict:
    """What a job's own controller creates is let by, or a lower `maxRuntime` would leave it half made."""
    raw, most = bytes(write.raw), time_limits.of_tenant(state, write.namespace)
    is_part = any(each.controller and each.kind in _JOBS_AND_SERVICES for each in write.new.owner_references)
    may_ask = MAX_RUNTIME.encode() in raw or (most and _DEADLINE.encode() in raw)
    if write.old or is_part or write.namespace not in state.queues or not may_ask:
        return Verdict()
    found = list(_fields(decode(_ANY, raw)))
    asked = [str(value) for name, value in found if name == MAX_RUNTIME]
    if write.resource[1] in _SERVICES:
        return Verdict(
            warnings=[f"a service has no time limit, so {MAX_RUNTIME} has no effect"] * bool(asked)
        )
    allowed = (
        f"a job of {write.namespace} may run for {state.allocators[write.namespace][0].spec.max_runtime}"
    )
    for text in asked:
        if not (seconds := stamps.runtime(text)):
            return Verdict(f"the annotation {MAX_RUNTIME} is {text[:40]!r}; write it like 30m, 1h30m or 3d")
        if seconds > most > 0:
            return Verdict(f"the annotation {MAX_RUNTIME} is {text}, and {allowed} at most; ask for no more")
    longer = [
        n for name, n in found if name == _DEADLINE and isinstance(n, int) and n > most > 0 and not asked
    ]
    return Verdict(
        warnings=[f"{_DEADLINE} is {n}, but {allowed} at most, and is ended then" for n in longer[:1]]
    )


def _fields(manifest: object) -> Iterator[tuple[str, object]]:
    """At any depth, since each kind has its pod templates somewhere else."""
    left = [manifest]
    while left:
        if isinstance(each := left.pop(), dict):
            yield from ((name, each[name]) for name in (MAX_RUNTIME, _DEADLINE) if name in each)
            left += each.values()
        elif isinstance(each, list):
            left += each
