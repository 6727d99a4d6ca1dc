"""Keep the state current from watches. Every replica does, so that a new leader can act at once."""

import asyncio
from contextlib import suppress
from typing import Any

from fleetshare.api.limits import LIMITS
from fleetshare.api.reservation import RESERVATION
from fleetshare.api.sharing import GROUP, POLICY
from fleetshare.cluster.cache.state import Feed, State
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import served
from fleetshare.kube.errors import ApiError, ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import JOB, NAMESPACE, NODE, POD, PRIORITY_CLASS, STORAGE_CLASS, VOLUME, Json, Kind

DISPENSABLE = {VOLUME.kind, STORAGE_CLASS.kind, PRIORITY_CLASS.kind, NAMESPACE.kind}
"""Without the right to read these, more is left to kube-scheduler, and groups' members stay as they are."""
_OF_CLUSTER = {NODE.kind, GROUP.kind, POLICY.kind, RESERVATION.kind, *DISPENSABLE}
_OPTIONAL = {GROUP.kind, POLICY.kind, RESERVATION.kind, *(each.kind for each in LIMITS)}
"""Deleting the CRD of one of these stops none of the others."""
_DISCOVERY_SECONDS = 5


class Watcher:
    def __init__(self, client: Client, namespace: str = "") -> None:
        """With a namespace, only what is in that is watched."""
        self.state = State()
        self.informers: dict[str, Informer[Any]] = {
            feed.kind.kind: _informer(client, feed, namespace)
            for feed in (*self.state.feeds, *self.state.live_feeds)
            if not namespace or feed.kind.kind not in _OF_CLUSTER
        }
        self._client, self._is_discovered = client, asyncio.Event()
        self._of_operators: dict[Kind, Informer[Any]] = {
            each.kind: _informer(
                client, Feed(each.kind, Manifest, each.read, self.state.put_owner), namespace
            )
            for each in table.OF_OPERATORS
        }
        self.state.owners.learn = self._learn_owner
        self.informers[JOB.kind].on_gap = self.state.job_controller.doubt
        self.informers[POD.kind].around_list = self.state.runs.listing
        if classes := self.informers.get(STORAGE_CLASS.kind):
            self.state.storage.knows_classes = lambda: classes.position > 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for kind, informer in self.informers.items():
                excuse = ForbiddenError if kind in DISPENSABLE else NotFoundError
                group.create_task(informer.run(optional=kind in _OPTIONAL | DISPENSABLE, excuse=excuse))
            await self.follow_operators()

    async def follow_operators(self) -> None:
        """Watch each kind of job from when its CRD is there."""
        absent = dict(self._of_operators)
        async with asyncio.TaskGroup() as group:
            while True:
                with suppress(KubeError, TimeoutError):
                    found = [absent.pop(kind) for kind in await served(self._client, absent)]
                    for informer in found:
                        group.create_task(informer.run(optional=True, excuse=KubeError))
                    async with asyncio.timeout(_DISCOVERY_SECONDS):  # a broken CRD stops nothing else
                        for informer in found:
                            await informer.synced.wait()
                self._is_discovered.set()
                await asyncio.sleep(_DISCOVERY_SECONDS)

    async def load_operators(self) -> None:
        """List those once, as far as the rights go."""
        for kind in await served(self._client, self._of_operators):
            with suppress(ApiError):
                await self._of_operators[kind].load()

    @property
    def unsynced(self) -> list[str]:
        found = [kind for kind, informer in self.informers.items() if not informer.synced.is_set()]
        return found or ["the kinds of job"] * (not self._is_discovered.is_set())

    async def synced(self) -> None:
        for informer in self.informers.values():
            await informer.synced.wait()
        await self._is_discovered.wait()

    def learn(self, manifest: Json) -> None:
        """Take in the answer to a request of our own, ahead of the watch."""
        self.informers[manifest["kind"]].learn(manifest)

    def _learn_owner(self, kind: Kind, manifest: Json) -> None:
        informer = self._of_operators.get(kind) or self.informers[JOB.kind]
        informer.synced.set()  # its CRD may be newer than our last look
        informer.learn(manifest)


def _informer(client: Client, feed: Feed[Any], namespace: str) -> Informer[Any]:
    namespace, name = feed.only or (namespace, "")
    selectors = {"fieldSelector": f"metadata.name={name}"} if name else {}
    return Informer(
        client, feed.kind, feed.wire, feed.read, feed.put, namespace=namespace, selectors=selectors
    )
