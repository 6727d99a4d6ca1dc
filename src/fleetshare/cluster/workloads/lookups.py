"""Find the layout of each job that has pods in a queue. What no watch has brought is read when needed."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from fleetshare.api.sharing import PolicySpec
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads.counts import Sample
from fleetshare.cluster.workloads.layouts import Layout, unreadable
from fleetshare.cluster.workloads.owners import Owners
from fleetshare.cluster.workloads.table import Table, Workload
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, NotFoundError, is_refusal
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import POD, Key, Kind, Meta
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS, _AFTER_AN_END_SECONDS, _LOOK_AGAIN_SECONDS = 0.05, 1.0, 10.0
_READERS = 4


class Member(NamedTuple):
    job: str
    layout: Layout | None
    """None until it has been read since the pod came."""


@dataclass(slots=True)
class _Job:
    workload: Workload
    pods: dict[str, Consumer] = field(default_factory=dict)
    """By name."""
    unread: set[str] = field(default_factory=set)
    """The UIDs of its gated pods that have come since the last read began."""
    layout: Layout | None = None


class Lookups:
    def __init__(
        self,
        client: Client,
        owners: Owners,
        events: Recorder | None = None,
        on_change: Callable[[Iterable[Key]], None] = lambda _: None,
    ) -> None:
        self.table = Table(PolicySpec())
        self.queue = WorkQueue[Key]("workload", self._reconcile, workers=_READERS)
        self._client, self._owners, self._events, self._on_change = client, owners, events, on_change
        self._jobs: dict[Key, _Job] = {}
        self._job_of: dict[Key, Key] = {}

    def follow(self, policy: PolicySpec) -> bool:
        """Return whether the table changed. Then every pod has to be put again."""
        if (table := Table(policy)).source == self.table.source:
            return False
        self.table = table
        self.clear()
        return True

    def clear(self) -> None:
        self._jobs, self._job_of = {}, {}

    def put(self, key: Key, pod: Consumer | None) -> Member | None:
        """None for a pod that is gone, or in no queue."""
        found = self.table.find(pod.labels) if pod and pod.labels else None
        layout = self._at_hand(key[0], pod, found[0]) if pod and found else None
        name = (key[0], found[1]) if found and layout is None else None
        if (earlier := self._job_of.get(key)) and earlier != name:
            del self._job_of[key], self._jobs[earlier].pods[key[1]]
            self.queue.add(earlier, _AFTER_AN_END_SECONDS)
            if not self._jobs[earlier].pods:
                del self._jobs[earlier]
        if pod is None or found is None:
            return None
        if name is None:
            return Member(found[1], layout)
        job = self._jobs.setdefault(name, _Job(found[0]))
        known, job.pods[key[1]], self._job_of[key] = job.pods.get(key[1]), pod, name
        if known is None or known.uid != pod.uid:
            job.unread.update([pod.uid] * pod.gated)
            self.queue.add(name, _GATHER_SECONDS)
        return Member(name[1], None if pod.gated and pod.uid in job.unread else job.layout)

    def is_at_hand(self, namespace: str, pod: Consumer) -> bool:
        """Whether nothing has to be read for it."""
        found = self.table.find(pod.labels)
        return found is None or self._at_hand(namespace, pod, found[0]) is not None

    async def catch_up(self) -> None:
        """For one who does not run `queue`: read the jobs that have new pods."""
        slots = asyncio.Semaphore(_READERS)

        async def read(name: Key) -> None:
            async with slots:
                await self._reconcile(name)

        await asyncio.gather(
            *(read(name) for name, job in self._jobs.items() if job.unread or not job.layout)
        )

    def warnings(self) -> list[str]:
        found = ((name, job.layout.warning) for name, job in self._jobs.items() if job.layout)
        return [f"{job} in {namespace}: {warning}" for (namespace, job), warning in found if warning]

    def _at_hand(self, namespace: str, pod: Consumer, workload: Workload) -> Layout | None:
        if workload.owner is None:
            # An expected pod has no object to read a count from, so its job is resumed for its first pod.
            fallback = Layout() if pod.traits.expected else None
            return workload.layout if isinstance(workload.layout, Layout) else fallback
        top = None if self._owners.missing(namespace, pod) else self._owners.top_of(namespace, pod)
        return layout if top and not (layout := self._owners.layout(top, pod)).warning else None

    async def _reconcile(self, name: Key) -> float | None:
        if (job := self._jobs.get(name)) is None:
            return None
        (pod_name, pod), read_for = next(reversed(job.pods.items())), set(job.unread)
        layout = await self._read(job.workload, (name[0], pod_name), pod)
        if self._jobs.get(name) is not job:
            return None
        before, job.layout, job.unread = job.layout, layout, job.unread - read_for
        if self._events and layout.warning and read_for and not (before and before.warning):
            message = f"Its pods are queued one by one, since {layout.warning}."
            self._events.record(POD, Meta(pod_name, name[0], pod.uid), "GangUnknown", message, warning=True)
        changed = [each for each, one in job.pods.items() if layout != before or one.uid in read_for]
        self._on_change((name[0], each) for each in changed)
        is_short = len(job.pods) < sum({each.gang: each.size for each in layout.parts}.values())
        waits = is_short and any(each.gated for each in job.pods.values())
        return _LOOK_AGAIN_SECONDS if waits or layout.warning else None

    async def _read(self, workload: Workload, key: Key, pod: Consumer) -> Layout:
        try:
            if callable(workload.layout):
                return await workload.layout(Sample(self._client, *key, pod.labels))
            return await self._read_owners(key[0], pod)
        except (ApiError, msgspec.ValidationError) as error:
            if isinstance(error, ApiError) and not (is_refusal(error) or isinstance(error, NotFoundError)):
                raise
            if isinstance(workload.layout, Layout):
                return workload.layout
            cure = "; run `fleetshare install` to renew our rights" * ("forbidden" in str(error))
            return unreadable(workload.name, f"{str(error)[:300]}{cure}")

    async def _read_owners(self, namespace: str, pod: Consumer) -> Layout:
        tried: list[tuple[Kind, str]] = []
        while (missing := self._owners.missing(namespace, pod)) and missing not in tried:
            tried.append(missing)
            if found := await self._client.find(*missing, namespace):
                self._owners.learn(missing[0], found)
        if top := self._owners.top_of(namespace, pod):
            return self._owners.layout(top, pod)
        kind, name = tried[0]
        raise NotFoundError(404, f"{kind.api_version} has none named {name}")
