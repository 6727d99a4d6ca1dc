"""Keep an ordinary Queue allocator for each slice, and give back those whose slices are gone."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from fleetshare.api.fleet import Slice
from fleetshare.cluster import PROTECTED_NAMESPACES, problems
from fleetshare.cluster.config import fleet_allocators
from fleetshare.cluster.config.fleet_allocators import Local
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import quotas
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ConflictError, NotFoundError, is_refusal
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import NAMESPACE, Json, Key
from fleetshare.kube.workqueue import WorkQueue

_RETRY_SECONDS = 3.0

log = logging.getLogger(__name__)


class Trouble(NamedTuple):
    allocator: Literal["Absent", "Behind"]
    problem: Problem


class Keeper:
    """Lasts one term of leadership. It touches nothing until it has been given slices."""

    def __init__(self, client: Client, namespaces: Collection[str], on_change: Callable[[], None]) -> None:
        """`namespaces` are those that are not being deleted. It is empty if they could never be listed."""
        self.queue = WorkQueue[str]("slice", self._reconcile, workers=8)
        self.troubles: dict[str, Trouble] = {}
        self._client, self._namespaces, self._on_change = client, namespaces, on_change
        self._informer = Informer(
            client,
            fleet_allocators.KIND,
            fleet_allocators.Wire,
            fleet_allocators.read_unless_member,
            self._put,
        )
        self._locals: dict[str, dict[str, Local]] = {}
        self._specs: Mapping[str, Json] | None = None
        self._is_removed = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._informer.run())
            await self._informer.synced.wait()
            await self.queue.run()

    def follow(self, slices: tuple[Slice, ...]) -> None:
        old, self._specs = self._specs, {each.namespace: _spec(each) for each in slices}
        self._is_removed = False
        for namespace in {**self._locals, **(old or {}), **self._specs}:
            if old is None or old.get(namespace) != self._specs.get(namespace):
                self.queue.add(namespace)

    def review(self, namespaces: Iterable[str]) -> None:
        for namespace in filter(self._is_missing, namespaces):
            self.queue.add(namespace)

    def give_up_parts(self) -> None:
        """The cluster has been removed from the fleet, so its parts of every limit now belong to others."""
        self._specs, self._is_removed = None, True
        for namespace in self._locals:
            self.queue.add(namespace)

    def applied(self, namespace: str) -> tuple[str, int] | None:
        """The revision of the allocator that has the namespace's slice, once one does."""
        first, spec = self._first(namespace), (self._specs or {}).get(namespace)
        return first.revision if first and first.mark is not None and first.spec == spec else None

    def _is_missing(self, namespace: str) -> bool:
        """Its allocator may still be there, if that slipped in as the namespace was being deleted."""
        return (
            bool(self._namespaces) and namespace not in self._namespaces and namespace in (self._specs or ())
        )

    def _first(self, namespace: str) -> Local | None:
        return min(
            self._locals.get(namespace, {}).values(), key=lambda each: (each.created, each.name), default=None
        )

    def _put(self, key: Key, _old: Local | None, new: Local | None) -> None:
        found = self._locals.setdefault(key[0], {})
        found.pop(key[1], None)
        if new is not None:
            found[key[1]] = new
        elif not found:
            del self._locals[key[0]]
        self.queue.add(key[0])

    async def _reconcile(self, namespace: str) -> float | None:
        first, before = self._first(namespace), self.troubles.get(namespace)
        try:
            trouble = await self._settle(namespace, first)
        except ApiError as error:
            if not is_refusal(error):
                raise
            cure = "Remove what refuses it. If rights are missing, run `fleetshare install --cluster-name`"
            cure = "It is made again once it is gone" if "being terminated" in str(error) else cure
            problem = Problem(
                "WriteFailed", f"Its allocator or namespace cannot be written: {error}. {cure}."
            )
            trouble = Trouble("Behind" if first and first.mark is not None else "Absent", problem)
        self.troubles.pop(namespace, None)
        if trouble is not None:
            self.troubles[namespace] = trouble
        if trouble != before:
            self._on_change()
            if trouble is not None:
                log.warning(
                    "cannot follow a slice", extra={"namespace": namespace, "error": trouble.problem.message}
                )
        is_open = trouble.problem.reason == "WriteFailed" if trouble else self._is_missing(namespace)
        return _RETRY_SECONDS if is_open else None

    async def _settle(self, namespace: str, first: Local | None) -> Trouble | None:
        if self._specs is None:
            if (
                self._is_removed
                and first
                and first.mark is not None
                and (spec := _closed(first.spec)) != first.spec
            ):
                self._informer.learn(await fleet_allocators.update(self._client, first, spec))
            return None
        spec = self._specs.get(namespace, {})
        for each in list(self._locals.get(namespace, {}).values()):
            if each.mark is not None and (not spec or each is not first):
                with suppress(NotFoundError):
                    await fleet_allocators.give_back(self._client, each)
                log.info("gave back an allocator", extra={"namespace": namespace, "allocator": each.name})
        if not spec or (self.applied(namespace) and not self._is_missing(namespace)):
            return None
        if namespace in PROTECTED_NAMESPACES:
            return Trouble("Absent", problems.protected(namespace))
        if first is not None and first.mark is None and not first.is_offered:
            cure = f"annotate it {quotas.ADOPT}=true to hand it over, or delete it"
            message = (
                f"QuotaAllocator {namespace}/{first.name} is the cluster's own, and it alone counts; {cure}."
            )
            return Trouble("Absent", Problem("AllocatorClash", message))
        try:
            written = await self._write(namespace, first, spec)
        except NotFoundError:
            with suppress(ConflictError):
                await self._client.create(NAMESPACE.new(namespace))
            written = await self._write(namespace, first, spec)
        self._informer.learn(written)
        if written["spec"] != spec:
            cure = "run `fleetshare install` to renew the CRDs, and remove any policy that changes it"
            return Trouble(
                "Behind", Problem("WriteFailed", f"Its allocator is not stored as written; {cure}.")
            )
        return None

    async def _write(self, namespace: str, first: Local | None, spec: Json) -> Json:
        if first is None:
            return await fleet_allocators.create(self._client, namespace, spec)
        return await fleet_allocators.update(self._client, first, spec)


def _spec(each: Slice) -> Json:
    """As the API server stores it."""
    spec = {
        "enforcement": "Queue",
        "jobOrder": "DRF",
        "weight": each.weight,
        "fleet": msgspec.to_builtins(each.terms),
    }
    spec |= {
        name: each.settings[name]
        for name in each.settings.keys() & {"jobOrder", "minRuntime", "maxRuntime", "whenDown"}
    }
    spec |= {"suspendJobs": True} if each.settings.get("suspendJobs") else {}
    if users := each.settings.get("users"):
        spec["users"] = msgspec.json.decode(users)
        for override in spec["users"].get("overrides", ()):
            override.setdefault("weight", 1)
    return spec | {name: amounts for name, amounts in (("limit", each.limit), ("keep", each.keep)) if amounts}


def _closed(spec: Json) -> Json:
    terms = {name: value for name, value in spec.get("fleet", {}).items() if name in ("limit", "guarantee")}
    spec = {name: value for name, value in spec.items() if name != "keep"}
    return spec | {"fleet": terms} | ({"limit": dict.fromkeys(spec["limit"], "0")} if "limit" in spec else {})
