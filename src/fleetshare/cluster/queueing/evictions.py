"""Evict so that disruption budgets hold, and so that no job fails.

A job that goes whole is suspended, and its owner deletes its pods. Any other pod goes by the Eviction API.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec

from fleetshare.cluster import EVICT_AT, EVICTING
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.queueing.endings import Ender
from fleetshare.cluster.queueing.events import announce, tell
from fleetshare.cluster.queueing.expectations import MOST_OF_A_GANG, Expectations
from fleetshare.cluster.queueing.suspender import write
from fleetshare.cluster.queueing.tallies import Tallies
from fleetshare.cluster.workloads import batch, suspension
from fleetshare.cluster.workloads.adapters import Manifest, Owner, OwnerKey
from fleetshare.cluster.workloads.job_controller import CATCHING_UP
from fleetshare.cluster.workloads.owners import is_of_a_job
from fleetshare.engine.scheduler.model import EVICTED_IDLE, TIME_LIMIT_REACHED, Eviction, Notice, Pod, Reason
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
_OWNER_SECONDS, _LOOK_AGAIN_SECONDS = 20, 0.25
"""For a suspended owner to delete its pods. An eviction that it saw first could fail the job."""

_SUSPENDED = "The job is suspended until it has room again."

_Victims = dict[str, tuple[Pod, Reason]]
"""By UID."""

log = logging.getLogger(__name__)


class Setback(NamedTuple):
    pod: Pod
    why: str
    spared: list[Pod]
    """All that were not evicted."""


class Evictor:
    def __init__(
        self, client: Client, state: State, events: Recorder, expectations: Expectations, tallies: Tallies
    ) -> None:
        self._client, self._state, self._events = client, state, events
        self._expectations, self._tallies, self._ender = expectations, tallies, Ender(client, state, events)
        self._suspended: asyncio.Queue[tuple[float, _Victims]] = asyncio.Queue()
        """The pods of each suspended or ended job, with the time by which they are to be deleted."""

    async def carry_out(self, eviction: Eviction) -> Setback | None:
        """Nothing is changed until a dry run has passed for every victim."""
        left = {pod.uid: (pod, reason) for pod, reason in eviction.victims}
        pod, reason = eviction.victims[0]
        if reason.code == TIME_LIMIT_REACHED:
            return await self._end(pod, reason)
        try:
            for pod, _ in eviction.victims:
                if not pod.expected:
                    await self._evict(pod, dry_run=True)
            for pod, reason in eviction.victims:
                self._check_still_allowed(pod, reason)
            for top, own in self._whole_jobs(left):
                if await self._suspend(top, own):
                    left = {uid: each for uid, each in left.items() if uid not in own}
        except KubeError as error:
            return self._setback(pod, error, left)
        for each, _ in eviction.victims:
            if each.expected:
                self._expectations.give_up((each.namespace, each.name), each.uid)
        real = {uid: each for uid, each in left.items() if not each[0].expected}
        return await self._one_by_one(real, [each for each in eviction.last_of_gangs if each.uid in real])

    async def follow_up(self) -> Setback | None:
        """Cut a suspended job's grace period short, and evict the pods that its owner has left."""
        entry = deadline, victims = await self._suspended.get()
        there, most = dict[str, tuple[Pod, Reason]](), inputs.max_grace(self._state.policy_spec)
        for pod, reason in victims.values():
            if found := self._state.store.find(pod.namespace, pod.name, pod.uid):
                if not found.charged_until and time.monotonic() < deadline:
                    asyncio.get_running_loop().call_later(
                        _LOOK_AGAIN_SECONDS, self._suspended.put_nowait, entry
                    )
                    return None
                if not found.charged_until or (pod.grace > most and not pod.keeps_grace):
                    there[pod.uid] = replace(pod, gone_by=found.charged_until), reason
        return await self._one_by_one(there, [], is_told=True)

    async def _end(self, pod: Pod, reason: Reason) -> Setback | None:
        """Whoever refuses that must not keep the pod by it."""
        victims, seconds = {pod.uid: (pod, reason)}, _OWNER_SECONDS
        try:
            await self._ender.end(pod, reason)
        except KubeError as error:
            if is_passing(error):
                return self._setback(pod, error, victims)
            log.warning("cannot end a job", extra={"pod": pod.name, "error": without_token(str(error))})
            return await self._one_by_one(victims, [])
        seconds += int(min(pod.grace, inputs.max_grace(self._state.policy_spec)))
        self._suspended.put_nowait((time.monotonic() + seconds, victims))
        return None

    def _whole_jobs(self, victims: _Victims) -> Iterator[tuple[Owner, _Victims]]:
        """Those of which no released pod would be left, and that we may suspend."""
        state, by_top = self._state, dict[OwnerKey, _Victims]()
        for pod, reason in victims.values():
            found = state.store.find(pod.namespace, pod.name, pod.uid)
            # One that its owner has deleted is only hurried.
            if found and not found.charged_until and (top := state.owners.top_of(pod.namespace, found)):
                by_top.setdefault(top.key, {})[pod.uid] = pod, reason
        for key, own in by_top.items():
            if (top := state.owners.by_key.get(key)) and top.may_be_suspended:
                living = [each for each in state.pods_of(key).values() if not each.charged_until]
                is_whole, wanted = (
                    all(p.gated or p.uid in own for p in living),
                    state.owners.layout(top, None).pods,
                )
                # Kubernetes' back-off outlasts a suspension, so room would be kept for pods that do not come.
                is_sweep = top.kind == JOB and all(pod.min_count < wanted for pod, _ in own.values())
                is_resumed = any(pod.expected for pod, _ in own.values())
                backs_off = is_sweep and not is_resumed and len(living) < wanted
                if is_whole and not backs_off and 0 < wanted <= MOST_OF_A_GANG:
                    yield top, own

    async def _suspend(self, top: Owner, victims: _Victims) -> bool:
        """Whoever refuses that, or resumes the job, must not keep its pods by it."""
        mark = suspension.mark("eviction", self._state.pods_of(top.key).values())
        try:
            found = await write(self._state, top, suspension.suspend(self._client, top, mark))
        except ApiError as error:
            if is_passing(error):
                raise
            log.warning(
                "cannot suspend", extra={"job": "/".join(top.key), "error": without_token(str(error))}
            )
            return False
        if found is None or not found.is_ours:
            return False
        reason = next(iter(victims.values()))[1]
        announce(self._events, top, reason.code, f"{reason.text} {_SUSPENDED}", warning=True)
        real = {uid: each for uid, each in victims.items() if not each[0].expected}
        for each in real.values():
            self._note(*each)
        self._suspended.put_nowait((time.monotonic() + _OWNER_SECONDS, real))
        return True

    async def _one_by_one(
        self, victims: _Victims, last: list[Pod], *, is_told: bool = False
    ) -> Setback | None:
        left, marked = dict(victims), list[Pod]()
        try:
            for name, of_job in self._by_job(p for p, _ in left.values() if p.gone_by is None).items():
                pod = of_job[0]
                await self._spare_job(*name, of_job)
            for pod in last:
                marked.append(pod)
                with _unless_it_takes_no_more():
                    await self._mark(pod, EVICTING, str(int(time.time())))
            for pod, reason in victims.values():
                if await self._evict(pod, dry_run=False) and not is_told:
                    self._note(pod, reason)
                del left[pod.uid]
        except KubeError as error:
            for each in marked:
                with suppress(KubeError):
                    await self._mark(each, EVICTING, None)
            return self._setback(pod, error, left)
        return None

    def _note(self, pod: Pod, reason: Reason) -> None:
        self._tallies.evictions[pod.namespace] += 1
        tell(self._events, self._state, pod, reason, warning=True)
        log.info("evicted", extra={"namespace": pod.namespace, "pod": pod.name, "why": reason.text})

    def _setback(self, pod: Pod, error: KubeError, left: _Victims) -> Setback:
        why = without_token(str(error))
        log.info("cannot evict", extra={"namespace": pod.namespace, "pod": pod.name, "error": why})
        # This reaches another tenant, who is not to learn the pod's name.
        text = f"an eviction was refused: {why.replace(pod.name, '...').rstrip('.')}"
        return Setback(pod, text, [each for each, _ in left.values()])

    async def give_notice(self, notice: Notice) -> None:
        """Or withdraw one."""
        pod, at, reason = notice
        if not pod.expected and await self._mark(pod, EVICT_AT, None if at is None else timestamp(at)):
            tell(self._events, self._state, pod, reason, warning=at is not None)

    def _has_terms(self, pod: Pod) -> bool:
        """Without those, it is judged by what its job is now."""
        known = self._state.store.find(pod.namespace, pod.name, pod.uid)
        return known is not None and known.traits.terms is not None

    def _check_still_allowed(self, pod: Pod, reason: Reason) -> None:
        policy = self._state.policy_spec
        by_code = {"TakenBack": True, "Moved": policy.consolidate, EVICTED_IDLE: inputs.evicts_idle(policy)}
        is_on = by_code.get(reason.code, policy.reclaim != "Never")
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
            if known and (owner := known.traits.owner) and is_of_a_job(known):
                found[pod.namespace, owner.name, owner.uid].append(pod)
        return found

    async def _spare_job(self, namespace: str, name: str, uid: str, victims: list[Pod]) -> None:
        for attempt in range(1, _TRIES + 1):
            live = await self._client.find(JOB, name, namespace)
            if live is None or live["metadata"]["uid"] != uid:
                return
            spec = (job := msgspec.convert(live, Manifest)).parsed(batch.Spec)
            fragile = spec.fragility or "its Job has activeDeadlineSeconds" * bool(
                spec.active_deadline_seconds
            )
            if fragile and not all(map(self._has_terms, victims)):
                raise KubeError(fragile)
            if spec.counts_evictions and not self._state.job_controller.is_current:
                raise KubeError(CATCHING_UP)
            known = self._state.store.pods.get(namespace, {}).values()
            living = [each.uid for each in known if each.traits.owner and each.traits.owner.uid == uid]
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
