"""`fleetshare queue`. It reads what the controller has published, so a viewer sees what an admin does."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fleetshare.api.definition import Definition
from fleetshare.api.fields import Fields
from fleetshare.api.fleet import FLEET_ALLOCATOR
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache import custom, stamps
from fleetshare.cluster.cache.custom import CustomWire
from fleetshare.cluster.queueing import listings
from fleetshare.cluster.queueing.listings import Listing, Row
from fleetshare.cluster.status import ready_condition
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError, NotFoundError, UnreachableError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import Json
from fleetshare.kube.threads import until_set
from fleetshare.report import status

_SHORTEST_GAP_SECONDS, _LOOK_AGAIN_SECONDS = 0.5, 10
_STALE = ("Paused", "Uninstalled")


@dataclass(slots=True)
class Job:
    namespace: str
    row: Row
    place: int | None
    requests: dict[str, str]
    reason: str


@dataclass(repr=False)  # as `asyncio.run` takes that of its result
class Jobs:
    jobs: list[Job] = field(default_factory=list)
    clusters: list[Json] | None = None
    """On a hub: each tenant's use and wait in each cluster."""
    warnings: list[str] = field(default_factory=list)


class Reader:
    def __init__(self, client: Client, namespace: str, user: str | None) -> None:
        """With no namespace it reads all."""
        self._client, self._namespace, self._user = client, namespace, user and stamps.user(user)
        self._changed = asyncio.Event()
        self._listings = listings.informer(client, namespace, self._changed.set)
        self._tenants, self._of_fleet = self._informer(ALLOCATOR), self._informer(FLEET_ALLOCATOR)

    async def read(self) -> Jobs:
        await self._load()
        return await self._jobs()

    async def watch(self, show: Callable[[Jobs], None]) -> None:
        await self._load()
        informers = self._listings, self._tenants, self._of_fleet
        following = [asyncio.create_task(each.run()) for each in informers if each.synced.is_set()]
        try:
            while True:
                self._changed.clear()
                show(await self._jobs())
                await asyncio.sleep(_SHORTEST_GAP_SECONDS)
                await until_set(self._changed, _LOOK_AGAIN_SECONDS)
        finally:
            for each in following:
                each.cancel()

    def _informer(self, definition: Definition[Fields]) -> Informer[Any]:
        kind, read = custom.kind(definition), partial(custom.read, definition)
        namespace = self._namespace * definition.namespaced
        return Informer(
            self._client, kind, CustomWire, read, lambda *_: self._changed.set(), namespace=namespace
        )

    async def _load(self) -> None:
        with suppress(ForbiddenError, NotFoundError):
            await self._of_fleet.load()
        try:
            await self._tenants.load()
            await self._listings.load()
        except (ForbiddenError, NotFoundError) as error:
            if self._of_fleet.records:
                return
            if isinstance(error, NotFoundError):
                raise KubeError(status.NO_CRDS) from None
            cure = (
                "Ask for the role `view` there" if self._namespace else "To see one tenant, pass --namespace"
            )
            raise KubeError(f"{error}. {cure}") from None

    async def _jobs(self) -> Jobs:
        found = Jobs()
        for (namespace, _), listing in sorted(self._listings.records.items()):
            found.jobs += self._of_listing(namespace, listing)
            found.warnings += _doubts(namespace, listing)
        if self._user and not found.jobs and any(each.rows for each in self._listings.records.values()):
            found.warnings.append(f"only other users than {self._user} have jobs; `-o json` has their names")
        if self._of_fleet.records:
            found.clusters = list(self._clusters())
        if not found.clusters:
            found.warnings += self._of_tenants()
        try:
            if self._tenants.records:
                found.warnings += await status.doubts_of_cluster(self._client)
        except UnreachableError as error:
            found.warnings.append(f"{error}; this may be out of date")
        return found

    def _of_listing(self, namespace: str, listing: Listing) -> Iterator[Job]:
        for row, place in zip(listing.rows, listing.places(), strict=True):
            if self._user in (None, row.user, short_name(row.user)):
                code = "Idle" if row.is_idle else listing.reasons[row.reason].code
                yield Job(namespace, row, place, listing.requests[row.requests], code)

    def _of_tenants(self) -> Iterator[str]:
        tenants = list(self._tenants.records.values())
        if not self._namespace:
            return
        if not tenants and not self._of_fleet.records:
            yield f"namespace {self._namespace} has no QuotaAllocator, and so no queue; check --namespace"
        elif tenants and all(each.spec.enforcement != "Queue" for each in tenants):
            yield f"tenant {self._namespace} has no queue; its enforcement is {tenants[0].spec.enforcement}"
        for ready in (ready_condition(each.status) for each in tenants):
            if ready.get("reason") in _STALE:
                yield f"this may be out of date: {ready['message']}"

    def _clusters(self) -> Iterator[Json]:
        for _, tenant in sorted(self._of_fleet.records.items()):
            if self._namespace in ("", namespace := tenant.spec.namespace or tenant.meta.name):
                for each in tenant.status.get("clusters", ()):
                    figures = {name: each.get(name, {}) for name in ("used", "waiting")}
                    yield {
                        "namespace": namespace,
                        "cluster": each["name"],
                        **figures,
                        "state": each.get("state"),
                    }


def short_name(user: str) -> str:
    return user.replace("system:serviceaccounts:", "accounts:", 1)


def _doubts(namespace: str, listing: Listing) -> Iterator[str]:
    if listing.fault:
        cure = "use the `fleetshare` of the controller's release"
        yield f"the queue of {namespace} cannot be read ({listing.fault}); {cure}"
    if listing.left_out:
        yield f"the last {listing.left_out} jobs of {namespace} are left out, as there are too many"
