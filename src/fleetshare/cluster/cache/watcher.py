"""Keep the state current from watches. Every replica does, so that a new leader can act at once."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fleetshare.api.limits import LIMITS
from fleetshare.api.reservation import RESERVATION
from fleetshare.api.sharing import GROUP, POLICY
from fleetshare.cluster.cache.feeds import Feed, of_devices, of_queue, of_shares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import served
from fleetshare.kube.errors import ApiError, ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.informer import Informer, Kept
from fleetshare.kube.kinds import (
    DEVICE_CLASS,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    PRIORITY_CLASS,
    RESOURCE_SLICE,
    STORAGE_CLASS,
    VOLUME,
    Json,
    Kind,
)

DISPENSABLE = {VOLUME.kind, STORAGE_CLASS.kind, PRIORITY_CLASS.kind, NAMESPACE.kind}
"""Without the right to read these, more is left to kube-scheduler, and groups' members stay as they are."""
_OF_CLUSTER = {
    NODE.kind,
    GROUP.kind,
    POLICY.kind,
    RESERVATION.kind,
    DEVICE_CLASS.kind,
    RESOURCE_SLICE.kind,
    *DISPENSABLE,
}
_OPTIONAL = {GROUP.kind, POLICY.kind, RESERVATION.kind, *(each.kind for each in LIMITS)}
"""Deleting the CRD of one of these stops none of the others."""
_DISCOVERY_SECONDS, _RETRY_SECONDS = 5, 0.5

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, client: Client, namespace: str = "") -> None:
        """With a namespace, only what is in that is watched."""
        self.state = State()
        self.informers: dict[str, Informer[Any]] = {
            feed.kind.kind: _informer(client, feed, namespace)
            for feed in (*of_shares(self.state), *of_queue(self.state))
            if not namespace or feed.kind.kind not in _OF_CLUSTER
        }
        self._client, self._is_discovered, self._has_synced = client, asyncio.Event(), False
        self._of_operators: dict[Kind, Informer[Any]] = {
            each.kind: _informer(
                client, Feed(each.kind, Manifest, each.read, self.state.put_owner), namespace
            )
            for each in table.OF_OPERATORS
        }
        self._of_devices: dict[Kind, Informer[Any]] = {
            feed.kind: _informer(client, feed, namespace)
            for feed in of_devices(self.state)
            if not namespace or feed.kind.kind not in _OF_CLUSTER
        }
        """They join `informers` once they are served."""
        self.state.owners.learn = self._learn_owner
        self.informers[JOB.kind].on_gap = self.state.job_controller.doubt
        self.informers[POD.kind].records = Kept(self.state.store.pods, lambda pod: not pod.traits.expected)
        self.informers[POD.kind].around_list = self.state.runs.listing
        for informer in filter(None, (self.informers.get(NODE.kind), self._of_devices.get(RESOURCE_SLICE))):
            informer.around_list = self.state.recharger.listing
        if classes := self.informers.get(STORAGE_CLASS.kind):
            self.state.storage.knows_classes = lambda: classes.position > 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for kind, informer in self.informers.items():
                excuse = ForbiddenError if kind in DISPENSABLE else NotFoundError
                group.create_task(informer.run(optional=kind in _OPTIONAL | DISPENSABLE, excuse=excuse))
            await self.follow_operators()

    async def follow_operators(self) -> None:
        """Watch each kind of job from when its CRD is there, and likewise the kinds of DRA."""
        absent = self._of_operators | {
            k: x for k, x in self._of_devices.items() if k.kind not in self.informers
        }
        complaint = ""
        async with asyncio.TaskGroup() as group:
            while True:
                try:
                    found = [absent.pop(kind) for kind in await served(self._client, absent)]
                except KubeError as error:
                    # Until it is known which are served, their jobs and devices would go uncounted.
                    if not self._is_discovered.is_set() and complaint != (complaint := str(error)):
                        log.warning(
                            "cannot ask which kinds there are; will retry", extra={"error": complaint}
                        )
                else:
                    for informer in found:
                        excuse = ForbiddenError if informer.kind in self._of_devices else KubeError
                        group.create_task(informer.run(optional=True, excuse=excuse))
                    self._adopt(each.kind for each in found)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_DISCOVERY_SECONDS):  # a broken CRD stops nothing else
                            for informer in found:
                                await informer.synced.wait()
                    self._is_discovered.set()
                await asyncio.sleep(_DISCOVERY_SECONDS if self._is_discovered.is_set() else _RETRY_SECONDS)

    async def load_later_kinds(self, kinds: Iterable[Kind] = ()) -> None:
        """List those once, or some of them, as far as the rights go."""
        later = self._of_operators | self._of_devices
        for kind in await served(self._client, kinds or later):
            with suppress(ApiError):
                await later[kind].load()
                self._adopt([kind])

    def _adopt(self, kinds: Iterable[Kind]) -> None:
        self.informers = self.informers | {
            x.kind: self._of_devices[x] for x in kinds if x in self._of_devices
        }

    @property
    def unsynced(self) -> list[str]:
        if self._has_synced:  # a kind that is served later must not stop the webhook
            return []
        found = [kind for kind, informer in self.informers.items() if not informer.synced.is_set()]
        self._has_synced = not found and self._is_discovered.is_set()
        return found or ["the kinds of job"] * (not self._has_synced)

    async def synced(self) -> None:
        await self._is_discovered.wait()
        for informer in self.informers.values():
            await informer.synced.wait()

    def learn(self, manifest: Json) -> None:
        """Take in the answer to a request of our own, ahead of the watch."""
        if informer := self.informers.get(manifest["kind"]):  # its first list brings one that is new
            informer.learn(manifest)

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
