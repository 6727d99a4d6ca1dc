"""Keep a scheduler ready while we do not lead, so that a takeover has next to nothing to build."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.queueing import pre_existing
from fleetshare.cluster.queueing.standby_feed import StandbyFeed
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 1.0
_REST_FOR_WORK = 20
"""After a division. A new leader divides afresh, so this one may lag."""

log = logging.getLogger(__name__)


class Standby(Listener):
    """Make it once the watcher has synced."""

    def __init__(self, client: Client, state: State, events: Recorder) -> None:
        self._client, self._state, self._events = client, state, events
        self._divisions = WorkQueue[None]("standby", self._divide)
        self._listening, self._is_free, self._not_before = ExitStack(), asyncio.Event(), 0.0
        self._terms: dict[str, pre_existing.Term | None] = {}
        self._feed = self._new_feed()

    @contextmanager
    def taken(self) -> Iterator[StandbyFeed]:
        """For a term of leadership. After it, all is built anew."""
        self._is_free.clear()
        try:
            yield self._feed
        finally:
            self._feed.changed.set()
            self._feed = self._new_feed()

    async def run(self) -> None:
        with self._state.listening(self):
            async with asyncio.TaskGroup() as group:
                group.create_task(self._divisions.run())
                while True:
                    await self._is_free.wait()
                    await (feed := self._feed).changed.wait()
                    if self._has(feed):
                        await self._catch_up(feed)
                        await asyncio.sleep(_GATHER_SECONDS)

    def rules_changed(self) -> None:
        if self._is_free.is_set():
            self._divisions.add(None, max(_GATHER_SECONDS, self._not_before - time.monotonic()))

    def usage_changed(self, namespace: str) -> None:
        self.namespace_changed(namespace)

    def namespace_changed(self, namespace: str) -> None:
        """It is the leader that says from when a queue counts, and we may hear that late."""
        if not self._feed.is_leading:
            before, term = self._terms.pop(namespace, None), pre_existing.term_of(self._state, namespace)
            self._terms |= {namespace: term} if term else {}
            if term != before:
                self._feed.review(namespace)

    def _new_feed(self) -> StandbyFeed:
        self._listening.close()
        self._listening.enter_context(
            self._state.listening(feed := StandbyFeed(self._client, self._state, self._events))
        )
        self._terms = {each: pre_existing.term_of(self._state, each) for each in self._state.queues}
        self._is_free.set()
        self.rules_changed()
        return feed

    def _has(self, feed: StandbyFeed) -> bool:
        return feed is self._feed and self._is_free.is_set()

    async def _divide(self, _: None) -> None:
        if self._has(feed := self._feed):
            began, allocation = time.monotonic(), await asyncio.to_thread(allocate, self._state.snapshot())
            self._not_before = began + _REST_FOR_WORK * (time.monotonic() - began)
            if self._has(feed):
                feed.allocated(allocation)

    async def _catch_up(self, feed: StandbyFeed) -> None:
        async with feed.lock:
            feed.changed.clear()
            try:
                await feed.stand_by()
            except Exception:  # the webhook must go on
                log.exception("cannot keep a queue ready; building it anew")
                feed.forget()
                self.rules_changed()
