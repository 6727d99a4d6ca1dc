"""Have the scheduler decide whenever anything has changed, and carry out each release and eviction."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.live import LiveShares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.config.snapshot import is_of_fleet
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import gates, pre_existing, sharers
from fleetshare.cluster.queueing.events import tell, tell_why
from fleetshare.cluster.queueing.evictions import Evictor
from fleetshare.cluster.queueing.feed import Feed
from fleetshare.cluster.queueing.grants import Grants
from fleetshare.cluster.queueing.publisher import Publisher
from fleetshare.cluster.queueing.status import StatusPublisher
from fleetshare.cluster.queueing.suspender import Deadlines, write
from fleetshare.cluster.queueing.tallies import Tallies
from fleetshare.cluster.workloads import suspension
from fleetshare.cluster.workloads.job_controller import CATCHING_UP
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import Admission, Decisions, Eviction, Notice, Pod
from fleetshare.engine.scheduler.view import View, admission_failed
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, KubeError, NotFoundError, UnreachableError, is_passing
from fleetshare.kube.events import Recorder
from fleetshare.kube.threads import in_turns, until_set
from fleetshare.kube.workqueue import WorkQueue

_RELEASERS, _EVICTORS = 32, 4
_BUSY_ROUNDS, _BUSY_GAP_SECONDS = 16, 0.025
_RETRY_SECONDS, _REBUILD_SECONDS = 0.5, 2.0
_LONGEST_SLEEP_SECONDS = 60
_FAILURES_TO_TELL = 5
_MOST_CYCLES = 8  # in one round, so that status and Events get their turn

log = logging.getLogger(__name__)


class Dispatcher:
    """Lasts one term of leadership. `client` signs its writes with that, so that late ones are refused."""

    def __init__(self, client: Client, state: State, events: Recorder, feed: Feed) -> None:
        self.tallies, self.has_decided = Tallies(), asyncio.Event()
        self.on_change: list[Callable[[], None]] = []
        """Called when the scheduler has heard of a change, which is some time after the state has."""
        self._feed, self.allocated = feed, feed.allocated
        self._grants = Grants(client, state, feed)
        self._deadlines = Deadlines(client, state, events, feed)
        self._client, self._state, self._events = client, state, events
        self._evictor = Evictor(client, state, events, feed.expectations, self.tallies)
        self._status, self.publisher = StatusPublisher(state), Publisher(client, state, feed)
        parts = feed.lookups, feed.observer, self._grants, self._deadlines, self.publisher.estimator
        self.queues: list[WorkQueue[Any]] = [each.queue for each in parts]
        self._releases: asyncio.Queue[tuple[Admission, Consumer, int]] = asyncio.Queue()
        """Each with the pod as it was judged, and how often it has failed."""
        self._evictions: asyncio.Queue[Eviction] = asyncio.Queue()
        self._notices: asyncio.Queue[Notice] = asyncio.Queue()
        self._withdrawals: asyncio.Queue[Pod] = asyncio.Queue()
        self._resuming: set[str] = set()
        """The UIDs of owners. One write does for all their pods."""
        self._to_withdraw: dict[str, Pod] = {}
        """By UID. One that is admitted again is taken out."""
        self._is_sure = False
        """Whether it knows of all that earlier leaders have released for a fleet's tenants."""
        self._has_decided_surely = False
        self._doubted: list[Pod] = []
        """What was admitted for those before that. It is decided again."""

    @asynccontextmanager
    async def in_force(self) -> AsyncIterator[tuple[Allocation, View | None] | None]:
        """What releases now follow. None until that is known, and while the scheduler is being built anew."""
        async with (feed := self._feed).lock:
            is_known = feed.is_built and self._has_decided_surely
            view = feed.scheduler.view(time.time()) if feed.scheduler else None
            yield (feed.allocation, view) if feed.allocation and is_known else None

    async def run(self, take_over: Callable[[], Awaitable[None]] | None = None) -> None:
        """No pod of a fleet's tenant is released until `take_over` has returned."""
        try:
            listening = self._state.listening
            with listening(self._grants), listening(self._deadlines):
                self._deadlines.review()
                async with asyncio.TaskGroup() as group:
                    writers = [self._release] * _RELEASERS + [self._evict] * _EVICTORS + [self._withdraw]
                    for work in (*writers, self._evict_late, self._give_notices, self._decide):
                        group.create_task(self._surviving(work))
                    for each in self.queues:
                        group.create_task(each.run())
                    if take_over is not None:
                        await take_over()
                    async with self._feed.lock:
                        self._is_sure = True
                        self._feed.changed.set()
        finally:
            self._feed.forget()
            self._state.live, self._state.forecasts = LiveShares(), {}

    async def _surviving(self, work: Callable[[], Awaitable[None]]) -> None:
        """A fault here must not take the webhook down. All that the scheduler knows can be read again."""
        while True:
            try:
                await work()
            except Exception:
                log.exception("the queue failed; building it anew")
                async with self._feed.lock:
                    self._feed.forget()
                    await asyncio.sleep(_REBUILD_SECONDS)
                    self._feed.start_over()

    async def _decide(self) -> None:
        loop, feed, due = asyncio.get_running_loop(), self._feed, float("inf")
        recent: deque[float] = deque([0] * _BUSY_ROUNDS, _BUSY_ROUNDS)
        while True:
            await until_set(feed.changed, min(max(0.001, due - time.time()), _LONGEST_SLEEP_SECONDS))
            # A lone change is acted on at once. In a burst, deciding for several together costs less.
            is_busy = loop.time() - recent[0] < _BUSY_ROUNDS * 1.5 * _BUSY_GAP_SECONDS
            await asyncio.sleep(recent[-1] + _BUSY_GAP_SECONDS - loop.time() if is_busy else 0)
            recent.append(loop.time())
            feed.changed.clear()
            async with feed.lock:
                changed_at, due = feed.pending_events.changed_at, await self._round()
                self._has_decided_surely = self._is_sure
                if feed.is_built:
                    self.has_decided.set()
                if feed.touched or changed_at != feed.pending_events.changed_at:
                    self.publisher.decided()

    async def _round(self) -> float:
        """Return when to decide again."""
        feed, status, followed = self._feed, self._status, self._feed.allocation
        if self._is_sure and self._doubted:
            doubted, self._doubted = self._doubted, []
            feed.tell(lambda scheduler, now: scheduler.forget(doubted, now))
        has_moved = await feed.catch_up()
        self._grants.settle(feed.scheduler, time.time(), may_grant=self._is_sure)
        if (scheduler := feed.scheduler) is None or (allocation := feed.allocation) is None:
            self._status, self._state.live = StatusPublisher(self._state), LiveShares()
            return self._grants.due
        now, events = time.time(), feed.pending_events
        if has_moved or allocation is not followed:
            self._moved(now, rules=allocation is not followed)
        # All evictions wait, or dearer pods would be taken in place of a Job's.
        scheduler.no_evictions = CATCHING_UP if feed.endangers_a_job else ""
        if self._state.members.is_changing:
            scheduler.no_evictions = "the members of a QuotaGroup are being changed"
        if scheduler.due <= now:
            events.changed_at = now
        await self._run_cycles(scheduler, allocation, now, exact_shares=False)
        if status.due <= now:
            await self._run_cycles(scheduler, allocation, now, exact_shares=True)
            events.changed_at = now
            await status.publish(scheduler.view(now), allocation, now)
        if events.due <= now:
            for told in await feed.run(lambda: events.take(scheduler.view(now), now, self._events.backlog)):
                tell_why(self._events, self._state, *told)
        due = min(scheduler.due, status.due, events.due, self._grants.due)
        return min(due, now + _RETRY_SECONDS) if scheduler.no_evictions else due

    def _moved(self, now: float, *, rules: bool = False) -> None:
        self._status.moved(now, rules=rules)
        for hear in self.on_change:
            hear()

    async def _run_cycles(
        self, scheduler: Scheduler, allocation: Allocation, now: float, *, exact_shares: bool
    ) -> None:
        """One, and those that it makes due, until there is news. Each decision is carried out at once."""
        feed = self._feed
        for _ in range(_MOST_CYCLES):
            turns = scheduler.cycle(now, may_evict=feed.is_current, exact_shares=exact_shares)
            async for work in in_turns(turns):
                self._carry_out(scheduler.take(), allocation)
                if work is not None:
                    await feed.run(work)
            self._carry_out(scheduler.take(), allocation)
            if scheduler.due > now or feed.changed.is_set():
                return
            exact_shares = False

    def _carry_out(self, decisions: Decisions, allocation: Allocation) -> None:
        if (decisions.evictions or decisions.notices) and (scheduler := self._feed.scheduler):
            sharers.add(decisions, self._state, scheduler.view(time.time()).find)
        if decisions.has_standing_changed:
            self._moved(time.time())
        for pod in decisions.withdrawals:
            self._to_withdraw[pod.uid] = pod
            self._withdrawals.put_nowait(pod)
        for admission in decisions.admissions:
            self._to_withdraw.pop(admission.pod.uid, None)
            if not self._is_sure and is_of_fleet(allocation.tenants[admission.pod.namespace].allocator):
                self._doubted.append(admission.pod)
            elif judged := self._feed.judged(admission.pod):
                self._releases.put_nowait((admission, judged, 0))
        for notice in decisions.notices:
            self._notices.put_nowait(notice)
        for eviction in decisions.evictions:
            self._evictions.put_nowait(eviction)
        for pod, reason in decisions.warnings:
            tell(self._events, self._state, pod, reason, warning=True)

    async def _release(self) -> None:
        while True:
            release, judged, failures = await self._releases.get()
            if not self._feed.judged(pod := release.pod):
                continue
            try:
                await (self._resume(pod, judged) if pod.expected else self._ungate(release, judged))
            except NotFoundError:
                pass
            except (UnreachableError, ApiError) as error:
                log.debug("cannot release", extra={"namespace": pod.namespace, "pod": pod.name})
                if not is_passing(error):
                    self._refused(pod, without_token(str(error)), ())
                    continue
                # It may have landed, so the pod keeps its place.
                if (failures := failures + 1) == _FAILURES_TO_TELL:
                    tell(
                        self._events,
                        self._state,
                        pod,
                        admission_failed(without_token(str(error))),
                        warning=True,
                    )
                delay = _RETRY_SECONDS * min(failures, _FAILURES_TO_TELL)
                asyncio.get_running_loop().call_later(
                    delay, self._releases.put_nowait, (release, judged, failures)
                )

    async def _ungate(self, release: Admission, judged: Consumer) -> None:
        pod, term = release.pod, pre_existing.term_of(self._state, release.pod.namespace)
        await gates.release(
            self._client, release, judged, self._state.models, term.mark(judged) if term else ""
        )
        self.tallies.released(pod.namespace, time.time() - pod.created)

    async def _resume(self, pod: Pod, judged: Consumer) -> None:
        top = self._state.owners.top_of(pod.namespace, judged)
        if top and top.is_ours and top.uid not in self._resuming:
            self._resuming.add(top.uid)
            try:
                await write(self._state, top, suspension.resume(self._client, top))
            finally:
                self._resuming.remove(top.uid)

    async def _withdraw(self) -> None:
        while True:
            pod = await self._withdrawals.get()
            try:
                await gates.withdraw(self._client, pod, partial(self._is_to_withdraw, pod))
            except KubeError as error:
                if is_passing(error):
                    asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._withdrawals.put_nowait, pod)
                    continue
            if self._is_to_withdraw(pod):
                del self._to_withdraw[pod.uid]

    def _is_to_withdraw(self, pod: Pod) -> bool:
        return self._to_withdraw.get(pod.uid) is pod

    async def _give_notices(self) -> None:
        """One at a time, so that none overtakes its own withdrawal."""
        while True:
            notice = await self._notices.get()
            for _ in range(_FAILURES_TO_TELL):
                try:
                    await self._evictor.give_notice(notice)
                    break
                except KubeError as error:
                    log.warning(
                        "cannot give notice",
                        extra={"pod": notice.pod.name, "error": without_token(str(error))},
                    )
                    if not is_passing(error):
                        break
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _evict(self) -> None:
        while True:
            eviction = await self._evictions.get()
            if setback := await self._evictor.carry_out(eviction):
                sharers.call_off(eviction, self._state)
                self._refused(*setback)
            self._feed.changed.set()

    async def _evict_late(self) -> None:
        while True:
            if setback := await self._evictor.follow_up():
                self._refused(*setback)

    def _refused(self, pod: Pod, why: str, spared: Sequence[Pod]) -> None:
        self._feed.tell(lambda scheduler, now: scheduler.refused(pod, why, now))
        self._feed.tell(lambda scheduler, now: scheduler.cancel_evictions(spared, now))
