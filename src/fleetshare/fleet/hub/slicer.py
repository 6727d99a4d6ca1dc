"""The hub leader's work: plan whenever anything changes, and write each cluster's slices."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from fleetshare.api.fleet import FLEET_ALLOCATOR, ClusterShareSpec, FleetBudget, Slice
from fleetshare.api.sharing import GROUP
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import Custom, CustomWire
from fleetshare.cluster.status import StatusWriter
from fleetshare.engine.fleet.escrow import Parts
from fleetshare.fleet import shares
from fleetshare.fleet.hub import members, planning, reports, spending, standings
from fleetshare.fleet.hub.liveness import Liveness
from fleetshare.fleet.hub.members import Member
from fleetshare.fleet.hub.publisher import Publisher
from fleetshare.fleet.hub.reports import Checked
from fleetshare.fleet.shares import Share
from fleetshare.kube.client import Client
from fleetshare.kube.edits import edit, put
from fleetshare.kube.errors import ApiError, ConflictError, KubeError, NotFoundError, is_refusal
from fleetshare.kube.events import Recorder
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import Json, Key
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS, _SHORTEST_GAP_SECONDS, _RETRY_SECONDS = 0.05, 0.25, 2.0
_WRITERS, _WRITE_SECONDS, _REFUSED_SECONDS = 16, 10, 10

log = logging.getLogger(__name__)


class Slicer:
    """Lasts one term of leadership."""

    def __init__(self, client: Client, events: Recorder) -> None:
        self.seconds = 0.0
        """How long the last plan took."""
        self._client, self._identity, read = client, secrets.token_hex(8), shares.Reader()
        self._shares = Informer(client, shares.KIND, shares.Wire, read, self._share_changed)
        read.records = self._shares.records
        self._allocators = Informer(
            client,
            custom.kind(FLEET_ALLOCATOR),
            CustomWire,
            partial(custom.read, FLEET_ALLOCATOR),
            self._spec_changed,
        )
        self._groups = Informer(
            client, custom.kind(GROUP), CustomWire, partial(custom.read, GROUP), self._spec_changed
        )
        self._liveness = Liveness(client, self._shares.records, self._changed)
        watched: Iterable[Informer[Any]] = (
            self._shares,
            self._allocators,
            self._groups,
            self._liveness.informer,
        )
        self.informers = {each.kind.kind: each for each in watched}
        self.publisher = Publisher(StatusWriter(client, self, events), self.informers, events)
        self._rounds = WorkQueue[None]("split", self._round)
        self.queues = (self._rounds, self.publisher.queue)
        self._not_before = 0.0
        self._checked: dict[str, tuple[Any, Checked, str]] = {}
        self._unsure: dict[str, tuple[tuple[str, int], dict[str, Parts]]] = {}
        """By cluster: the revision on which a write of ours may yet land, and the most that it would hold."""
        self._refusals: dict[str, tuple[str, float]] = {}
        """By cluster: why a write was refused, and when the next may be tried."""
        self._valid: dict[str, Any] = {}
        """By the UID of a faulty object: the spec that it had before."""
        self._slots = asyncio.Semaphore(_WRITERS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for informer in self.informers.values():
                group.create_task(informer.run())
            for informer in self.informers.values():
                await informer.synced.wait()
            group.create_task(self._liveness.run())
            self._changed()
            for queue in self.queues:
                group.create_task(queue.run())

    def learn(self, manifest: Json) -> None:
        self.informers[manifest["kind"]].learn(manifest)

    def _changed(self) -> None:
        self._rounds.add(None, max(_GATHER_SECONDS, self._not_before - time.monotonic()))

    def _spec_changed(self, _: Key, old: Custom[Any] | None, new: Custom[Any] | None) -> None:
        earlier = self._valid.pop(old.meta.uid, old.spec) if old else None
        if old and new and new.faults and old.meta.uid == new.meta.uid:
            self._valid[new.meta.uid] = earlier
        if old is None or new is None or old.revision != new.revision:
            self._changed()
        else:
            self.publisher.review(new)

    def _share_changed(self, key: Key, old: Share | None, new: Share | None) -> None:
        if (
            old is None
            or new is None
            or (old.meta.uid, old.labels, old.report) != (new.meta.uid, new.labels, new.report)
        ) or (old.revision != new.revision and key[0] not in self._unsure):
            self._changed()
        else:
            self.publisher.review(new)

    async def _round(self, _: None) -> float | None:
        if (wait := self._not_before - time.monotonic()) > 0:
            return wait
        # An earlier leader's write, still on its way, must not land once we have given its parts to others.
        await asyncio.gather(
            *(
                self._write(each, None, each.spec.budgets)
                for each in list(self._shares.records.values())
                if not self._is_ours(each)
            )
        )
        self._liveness.review()
        started, found = time.monotonic(), self._members()
        allocators, groups = self._last_valid(self._allocators), self._last_valid(self._groups)
        plan = await asyncio.to_thread(planning.plan, allocators, groups, found)
        self.seconds = time.monotonic() - started
        due = {
            name: tuple(each[namespace] for namespace in sorted(each)) for name, each in plan.slices.items()
        }
        told = {name: spending.for_cluster(plan.budgets, each) for name, each in found.items()}
        resting = {name for name in found if self._refusals.get(name, ("", 0))[1] > started}
        writes = (
            self._write(each.share, due[name], told[name])
            for name, each in found.items()
            if name not in resting
            and (
                (due[name], told[name]) != (each.share.spec.slices, each.share.spec.budgets)
                or each.unsure is not None
                or each.refusal
            )
        )
        is_written = all(await asyncio.gather(*writes)) and not resting
        self.publisher.show(plan, *await asyncio.to_thread(standings.of, plan))
        self._not_before = time.monotonic() + max(_SHORTEST_GAP_SECONDS, self.seconds)
        resets = min((each.standing.resets - time.time() for each in plan.budgets.values()), default=None)
        return resets if is_written else _RETRY_SECONDS

    def _last_valid(self, informer: Informer[Custom[Any]]) -> dict[str, Custom[Any]]:
        return {
            name: replace(each, spec=self._valid[each.meta.uid]) if each.meta.uid in self._valid else each
            for (_, name), each in informer.records.items()
        }

    def _is_ours(self, share: Share) -> bool:
        return share.spec.writer.partition("/")[0] == self._identity

    def _members(self) -> dict[str, Member]:
        found, checked, unsure = {}, {}, {}
        for (name, _), share in self._shares.records.items():
            checked[share.meta.uid] = judged = _check(share, self._checked.get(share.meta.uid))
            if name in self._unsure and self._unsure[name][0] == share.revision:
                unsure[name] = self._unsure[name]
            in_doubt = unsure[name][1] if name in unsure else None if self._is_ours(share) else {}
            is_stale, refusal = name in self._liveness.stale, self._refusals.get(name, ("", 0))[0]
            found[name] = Member(share, *judged[1:], is_stale, refusal, in_doubt)
        self._checked, self._unsure = checked, unsure
        return found

    async def _write(
        self, share: Share, slices: tuple[Slice, ...] | None, budgets: tuple[FleetBudget, ...]
    ) -> bool:
        """With no slices, only put our name on it. The name makes every write begin a new generation."""
        name, writer = share.meta.namespace, f"{self._identity}/{share.meta.generation}"
        spec = ClusterShareSpec(
            writer=writer, slices=share.spec.slices if slices is None else slices, budgets=budgets
        )
        earlier = self._unsure.get(name)
        held = dict(earlier[1]) if earlier and earlier[0] == share.revision else {}
        for each in slices or ():
            if each.limit or each.terms.firm:
                held[each.namespace] = members.at_least(
                    members.parts_of(each), held.get(each.namespace, Parts())
                )
        self._unsure[name] = share.revision, held
        try:
            async with self._slots, asyncio.timeout(_WRITE_SECONDS):
                changes = [put("/spec", msgspec.to_builtins(spec))]
                self.learn(
                    await edit(self._client, shares.KIND.path(name, shares.NAME), changes, *share.revision)
                )
        except (KubeError, TimeoutError) as error:
            if not isinstance(error, ConflictError | NotFoundError):
                log.warning(
                    "cannot write slices", extra={"cluster": name, "error": str(error) or "it timed out"}
                )
            if isinstance(error, ApiError) and is_refusal(error):
                self._refusals[name] = str(error), time.monotonic() + _REFUSED_SECONDS
                del self._unsure[name]
                self._unsure |= {name: earlier} if earlier else {}
            return False
        del self._unsure[name]
        if name in self._refusals:
            del self._refusals[name]
            self._changed()
        return True


def _check(share: Share, known: tuple[Any, Checked, str] | None) -> tuple[Any, Checked, str]:
    if known and known[0] == share.report and not known[2]:
        return known
    try:
        return (
            share.report,
            Checked() if share.report is None else reports.check(share.report, share.meta.generation),
            "",
        )
    except reports.ReportError as error:
        return share.report, known[1] if known else Checked(), str(error)
