"""Keep each Queue tenant's QueueListing current, at a bounded cost.

A tenant whose own pods have changed goes first. Any other change may alter why a job waits, so then the
tenants that have such jobs follow. Only a listing that differs is written.
"""

import asyncio
import logging
import time
from functools import partial

import msgspec

from fleetshare.api.listing import ListingSpec
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import MANAGED_BY_US
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.idle.watch import idle_gpus
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import listings
from fleetshare.cluster.queueing.estimator import Estimator
from fleetshare.cluster.queueing.feed import Feed
from fleetshare.cluster.queueing.listings import Figures
from fleetshare.engine.scheduler.model import Rules
from fleetshare.engine.scheduler.view import Listed
from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import Key, controlled_by
from fleetshare.kube.threads import in_turns, until_set

_GATHER_SECONDS = 0.2
_GAP_SECONDS, _LONGEST_GAP_SECONDS = 1.0, 3.0
"""Between two looks at one tenant. It grows with what a look costs."""
_GAP_FOR_WORK = 20
_REST_FOR_WORK = 4
"""After each look, so that all of them take a fifth of the time at most."""
_SECONDS_A_WRITE = 0.05
_RETRY_SECONDS = 5
_MANY_JOBS = 500

log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, client: Client, state: State, feed: Feed) -> None:
        self._client, self._state, self._feed = client, state, feed
        self._stored = Informer(
            client, listings.KIND, listings.Stored, lambda each: each.spec.digest, self._seen
        )
        self.estimator = Estimator(state, feed, self._look_again)
        self._digests: dict[str, str] = {}
        """What each should have."""
        self._first: dict[str, None] = {}
        self._later: dict[str, None] = {}
        self._waiting: set[str] = set()
        """Those that had a waiting job at the last look."""
        self._not_before: dict[str, float] = {}
        self._has_moved, self._woken = False, asyncio.Event()

    def decided(self) -> None:
        """Call this after a round in which anything has changed."""
        touched, self._feed.touched = self._feed.touched, {}
        self._first |= touched
        self.estimator.moved()
        self._look_again()

    def _look_again(self) -> None:
        self._has_moved = True
        self._woken.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._stored.run())
            await self._keep_up()

    async def _keep_up(self) -> None:
        await self._stored.synced.wait()
        while True:
            if self._has_moved and not self._later:
                self._later, self._has_moved = dict.fromkeys(self._waiting), False
            now, due = time.monotonic(), {**self._first, **self._later}
            if ready := [each for each in due if self._not_before.get(each, 0) <= now]:
                await self._publish_some(ready)
                continue
            self._woken.clear()
            await until_set(self._woken, min(self._not_before[x] for x in due) - now if due else None)
            await asyncio.sleep(_GATHER_SECONDS)

    async def _publish_some(self, ready: list[str]) -> None:
        """For a moment, so that a tenant whose own pods change does not wait for all the others."""
        until = time.monotonic() + _GAP_SECONDS
        for namespace in ready:
            self._first.pop(namespace, None)
            self._later.pop(namespace, None)
            rest = 0.0
            try:
                if found := await self._work_out(namespace):
                    spec, rest = found[0], _REST_FOR_WORK * found[1]
                    if spec.digest != self._stored.records.get((namespace, listings.NAME)):
                        rest = max(rest, _SECONDS_A_WRITE)
                        await self._write(namespace, spec)
            except Exception as error:  # one tenant's must not stop the others'
                extra = {"namespace": namespace, "error": without_token(str(error))}
                log.warning("cannot publish a queue", extra=extra, exc_info=not isinstance(error, KubeError))
                self._later[namespace], self._not_before[namespace] = None, time.monotonic() + _RETRY_SECONDS
            if rest:
                await asyncio.sleep(rest)
            if time.monotonic() > until:
                return

    async def _work_out(self, namespace: str) -> tuple[ListingSpec, float] | None:
        """With the seconds that it took. None if it is to have no listing."""
        key = namespace, listings.NAME
        self._waiting.discard(namespace)
        if namespace not in self._state.queues:
            self._digests.pop(namespace, None)
            self._not_before.pop(namespace, None)
            if key in self._stored.records:
                await self._client.delete(listings.KIND, listings.NAME, namespace)
            return None
        async with self._feed.lock:
            began, found = time.monotonic(), await self._look(namespace)
        if found is None or not (found[0] or key in self._stored.records):
            return None
        write = partial(listings.written, *found)
        spec = await asyncio.to_thread(write) if len(found[0]) > _MANY_JOBS else write()
        self._waiting.update([namespace] * any(each.state == "Waiting" for each in found[0]))
        cost, self._digests[namespace] = time.monotonic() - began, spec.digest
        gap = min(max(_GAP_SECONDS, _GAP_FOR_WORK * cost), _LONGEST_GAP_SECONDS)
        self._not_before[namespace] = began + gap
        return spec, cost

    async def _write(self, namespace: str, spec: ListingSpec) -> None:
        if allocators := self._state.allocators.get(namespace):
            owner = controlled_by(custom.kind(ALLOCATOR), allocators[0].meta.name, allocators[0].meta.uid)
            meta = {"labels": MANAGED_BY_US, "ownerReferences": [owner]}
            manifest = listings.KIND.new(listings.NAME, namespace, meta, spec=msgspec.to_builtins(spec))
            self._stored.learn(await self._client.apply(manifest))

    async def _look(self, namespace: str) -> tuple[list[Listed], Rules, Figures] | None:
        """None if the scheduler has yet to hear of the tenant. Then it comes again."""
        scheduler, found = self._feed.scheduler, list[Listed]()
        if scheduler is None or namespace not in (view := scheduler.view(time.time())).rules.tenants:
            return None
        job_of = partial(listings.job_of, self._state, namespace)
        starts = self.estimator.starts if view.has_a_future else None
        async for each in in_turns(view.listing(namespace, job_of, starts)):
            found = each or found
        found += listings.backing_off(self._state, namespace)
        state, reserved = self._state, {node for x in view.reservations(namespace) for node in x.nodes}
        used, waiting = (
            dict(sorted(x.get(namespace, {}).items())) for x in (state.store.used, state.store.waiting)
        )
        idle, stranded = idle_gpus(state, {namespace}), view.stranded_for(namespace)
        pods = sum(map(listings.fingerprint, state.store.pods.get(namespace, {}).values()))
        return found, view.rules, Figures(used, waiting, idle, stranded, sorted(reserved), pods)

    def _seen(self, key: Key, _old: str | None, new: str | None) -> None:
        if new != self._digests.get(key[0]):
            self._first[key[0]] = None
            self._woken.set()
