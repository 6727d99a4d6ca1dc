"""Evict through the Eviction API, so that disruption budgets hold, and so that no batch Job fails."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec

from fleetshare.cluster import EVICT_AT, EVICTING
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.queueing.events import tell
from fleetshare.cluster.queueing.tallies import Tallies
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.job_controller import CATCHING_UP
from fleetshare.cluster.workloads.lookups import Lookups
from fleetshare.engine.scheduler.model import Eviction, Notice, Pod, Reason
from fleetshare.kube.client import Client
from fleetshare.kube.errors import (
    ApiError,
    ConflictError,
    KubeError,
    NotFoundError,
    UnreachableError,
    is_passing,
)
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import JOB, POD, Json, timestamp

_TRIES, _SERVER_ERRORS, _RETRY_SECONDS = 5, 10, 0.5

log = logging.getLogger(__name__)


class Setback(NamedTuple):
    pod: Pod
    why: str
    spared: list[Pod]
    """All that were not evicted."""


class Evictor:
    def __init__(
        self, client: Client, state: State, events: Recorder, lookups: Lookups, tallies: Tallies
    ) -> None:
        self._client, self._state, self._events = client, state, events
        self._lookups, self._tallies = lookups, tallies

    async def carry_out(self, eviction: Eviction) -> Setback | None:
        """Nothing is changed until a dry run has passed for every victim."""
        left, marked = [pod for pod, _ in eviction.victims], list[Pod]()
        pod = left[0]
        try:
            for pod in left:
                await self._evict(pod, dry_run=True)
            unmarked = ((each.namespace, each.name) for each in left if not self._has_terms(each))
            if fragile := await self._lookups.fragility(unmarked):
                raise KubeError(fragile)
            for pod, reason in eviction.victims:
                self._check_still_allowed(pod, reason)
            for name, of_job in self._by_job(each for each in left if each.gone_by is None).items():
                pod = of_job[0]
                await self._spare_job(*name, of_job)
            for pod in eviction.last_of_gangs:
                marked.append(pod)
                with _unless_it_takes_no_more():
                    await self._mark(pod, EVICTING, str(int(time.time())))
            for pod, reason in eviction.victims:
                if await self._evict(pod, dry_run=False):
                    self._tallies.evictions[pod.namespace] += 1
                    tell(self._events, pod, reason, warning=True)
                    log.info(
                        "evicted", extra={"namespace": pod.namespace, "pod": pod.name, "why": reason.text}
                    )
                left = left[1:]
        except KubeError as error:
            why = without_token(str(error))
            log.info("cannot evict", extra={"namespace": pod.namespace, "pod": pod.name, "error": why})
            for each in marked:
                with suppress(KubeError):
                    await self._mark(each, EVICTING, None)
            # This reaches another tenant, who is not to learn the pod's name.
            return Setback(pod, f"an eviction was refused: {why.replace(pod.name, '...').rstrip('.')}", left)
        return None

    async def give_notice(self, notice: Notice) -> None:
        """Or withdraw one."""
        pod, at, reason = notice
        if await self._mark(pod, EVICT_AT, None if at is None else timestamp(at)):
            tell(self._events, pod, reason, warning=at is not None)

    def _has_terms(self, pod: Pod) -> bool:
        """Without those, it is judged by what its job is now."""
        known = self._state.store.find(pod.namespace, pod.name, pod.uid)
        return known is not None and known.traits.terms is not None

    def _check_still_allowed(self, pod: Pod, reason: Reason) -> None:
        policy = self._state.policy_spec
        is_on = {"TakenBack": True, "Moved": policy.consolidate}.get(reason.code, policy.reclaim != "Never")
        if not is_on or not self._state.is_gating(pod.namespace):
            raise KubeError("the policy or the tenant's enforcement has changed")

    async def _mark(self, pod: Pod, mark: str, text: str | None) -> bool:
        """Return False if the pod is gone."""
        patch = {"metadata": {"uid": pod.uid, "annotations": {mark: text}}}
        try:
            await self._client.patch(POD, pod.name, pod.namespace, patch)
        except NotFoundError:
            return False
        return True

    async def _evict(self, pod: Pod, *, dry_run: bool) -> bool:
        """Return False if the pod is gone already. An outage is waited out, lest half a gang be left."""
        options: Json = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * dry_run}
        # This also shortens the time of a pod that someone else has just deleted, or long ago.
        if not pod.keeps_grace:
            options["gracePeriodSeconds"] = min(pod.grace, inputs.max_grace(self._state.policy_spec))
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        server_errors = 0
        while True:
            try:
                await self._client.post(
                    POD, pod.name, pod.namespace, "eviction", body | {"deleteOptions": options}
                )
            except NotFoundError:
                return False
            except KubeError as error:
                # A 500 can also last: it is the answer for a pod that two budgets cover.
                server_errors += not isinstance(error, UnreachableError)
                if dry_run or not is_passing(error) or server_errors == _SERVER_ERRORS:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return True

    def _by_job(self, pods: Iterable[Pod]) -> dict[tuple[str, str, str], list[Pod]]:
        """By the namespace, name and UID of their batch Job."""
        found = defaultdict(list)
        for pod in pods:
            known = self._state.store.find(pod.namespace, pod.name, pod.uid)
            if known and known.traits.owner and (uid := inputs.batch_job(known)):
                found[pod.namespace, known.traits.owner.name, uid].append(pod)
        return found

    async def _spare_job(self, namespace: str, name: str, uid: str, victims: list[Pod]) -> None:
        for attempt in range(1, _TRIES + 1):
            live = await self._client.find(JOB, name, namespace)
            if live is None or live["metadata"]["uid"] != uid:
                return
            job = msgspec.convert(live, batch.JobWire)
            if (read := batch.read(job)).fragile and not all(map(self._has_terms, victims)):
                raise KubeError(read.fragile)
            if read.counts_evictions and not self._state.job_controller.is_current:
                raise KubeError(CATCHING_UP)
            known = self._state.store.pods.get(namespace, {}).values()
            living = [each.uid for each in known if inputs.batch_job(each) == uid]
            if not (patch := batch.sparing_patch(job, (each.uid for each in victims), living)):
                return
            # Whoever keeps writing to the Job, or fills its annotations, must not keep its pods by that.
            if attempt == _TRIES:
                del patch["metadata"]
            with suppress(ConflictError), _unless_it_takes_no_more():
                await self._client.patch(JOB, name, namespace, patch)
                return


@contextmanager
def _unless_it_takes_no_more() -> Iterator[None]:
    """An object whose annotations are full is invalid with ours, and one may be too large to store."""
    try:
        yield
    except ApiError as error:
        if error.status not in (413, 422):
            raise
