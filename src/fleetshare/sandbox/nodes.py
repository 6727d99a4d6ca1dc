"""Simulated nodes: Node objects, and one loop in place of their kubelets. No container ever runs."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from math import inf

import msgspec

from fleetshare.kube.client import Client
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import NODE, POD, Json, Key, Meta, timestamp
from fleetshare.kube.workqueue import WorkQueue

RUN_SECONDS = "sandbox.fleetshare.dev/run-seconds"
"""On a pod: it succeeds after this many seconds. Without this it runs until it is deleted."""
UNATTENDED = "sandbox.fleetshare.dev/unattended"
"""On a pod: the loop leaves it alone, as a dead node would."""


def node(name: str, allocatable: Mapping[str, str | int], labels: Mapping[str, str] | None = None) -> Json:
    room = {"pods": "1000"} | {resource: str(amount) for resource, amount in allocatable.items()}
    return NODE.new(
        name,
        metadata={"labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        status={"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    )


class _PodMeta(Meta):
    annotations: dict[str, str] = {}
    deletion_timestamp: str | None = None


class _PodStatus(msgspec.Struct):
    phase: str = "Pending"


class _PodSpec(msgspec.Struct, rename="camel"):
    active_deadline_seconds: int | None = None


class _Pod(msgspec.Struct):
    metadata: _PodMeta
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)


class Kubelets:
    """Runs, finishes and removes the pods that are bound to any node."""

    def __init__(self, client: Client) -> None:
        self.finishes_pods = True
        """Once this is False, every pod runs until it is deleted."""
        self._client = client
        self._queue = WorkQueue("kubelets", self._attend, workers=4)
        self._pods = Informer(
            client,
            POD,
            _Pod,
            lambda pod: None if UNATTENDED in pod.metadata.annotations else pod,
            lambda key, _old, _new: self._queue.add(key),
            selectors={"fieldSelector": "spec.nodeName!="},
        )
        self._started: dict[Key, float] = {}

    async def run(self) -> None:
        await asyncio.gather(self._pods.run(), self._queue.run())

    async def _attend(self, key: Key) -> float | None:
        pod, (namespace, name) = self._pods.records.get(key), key
        if pod is None:
            self._started.pop(key, None)
        elif pod.metadata.deletion_timestamp and pod.status.phase not in ("Succeeded", "Failed"):
            await self._set_phase(pod, "Failed")
        elif pod.metadata.deletion_timestamp:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}}
            await self._client.delete(POD, name, namespace, options)
        elif pod.status.phase == "Pending":
            self._started[key] = time.monotonic()
            await self._set_phase(pod, "Running")
        elif pod.status.phase == "Running":
            ran = time.monotonic() - self._started.setdefault(key, time.monotonic())
            work = float(pod.metadata.annotations.get(RUN_SECONDS, inf)) if self.finishes_pods else inf
            if (left := min(work, deadline := pod.spec.active_deadline_seconds or inf) - ran) > 0:
                return left if left < inf else None
            await (
                self._set_phase(pod, "Succeeded")
                if work <= deadline
                else self._set_phase(pod, "Failed", "DeadlineExceeded")
            )
        return None

    async def _set_phase(self, pod: _Pod, phase: str, reason: str | None = None) -> None:
        meta, ready = pod.metadata, str(phase == "Running")
        conditions = [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": ready}]
        since = {"lastTransitionTime": timestamp(time.time())}  # which says when a pod has ended
        conditions.append({"type": "ContainersReady", "status": ready, **since})
        patch = {
            "metadata": {"resourceVersion": meta.resource_version},
            "status": {"phase": phase, "reason": reason, "conditions": conditions},
        }
        # This kind of patch leaves the other conditions, such as the one that says that a pod was evicted.
        path, merging = (
            POD.path(meta.namespace, meta.name, "status"),
            "application/strategic-merge-patch+json",
        )
        with suppress(NotFoundError):
            self._pods.learn(
                msgspec.json.decode(await self._client.request("PATCH", path, patch, None, merging))
            )
