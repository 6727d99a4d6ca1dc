"""Fix what a claiming pod may get as it is admitted. Let in a larger allocation only within the limits."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from fleetshare.admission.review import Change, Verdict
from fleetshare.cluster import DEVICES
from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.devices import claims, overlap
from fleetshare.cluster.devices.claimed import Allowance, Claimed, Use, written
from fleetshare.cluster.problems import without_token
from fleetshare.engine import resources, words
from fleetshare.engine.reservations import growth
from fleetshare.engine.resources import Amounts
from fleetshare.kube.client import Client
from fleetshare.kube.edits import annotate
from fleetshare.kube.errors import ForbiddenError, KubeError
from fleetshare.kube.kinds import CLAIM_TEMPLATE, POD, RESOURCE_CLAIM

_LOOKS, _LOOK_SECONDS = 20, 0.05


class _Short(NamedTuple):
    """A pod whose allowance does not cover an allocation."""

    name: str
    pod: Consumer
    use: Use
    allowance: Allowance


class Allowances:
    def __init__(self, client: Client, watcher: Watcher) -> None:
        self._client, self._watcher, self._state = client, watcher, watcher.state

    async def fix(self, change: Change) -> Verdict:
        """For a pod that no queue releases. The limits then judge it by what is written here."""
        pod, write = change.new, change.stamping
        if pod is None or pod.claimed is None or write is None or pod.gated:
            return Verdict()
        if change.old and not change.old.gated:
            before = change.pods[1].metadata.annotations.devices or ""
            return Verdict(patch=annotate(write.new.annotations, {DEVICES: before}))
        await self._fetch(pod.claimed)
        pod = self._state.models.charged(replace(pod, claimed=pod.claimed._replace(allowance=None)))
        if pod.claimed and pod.claimed.obstacle:
            return Verdict(f"{pod.claimed.obstacle}, so its devices cannot be counted; create that first")
        remarks = [pod.claimed.remark] if pod.claimed and pod.claimed.remark else []
        return Verdict(warnings=remarks, patch=annotate(write.new.annotations, {DEVICES: pod.allowance()}))

    async def shared(self, change: Change, admit: Callable[[Change], Awaitable[Verdict]]) -> Verdict:
        """A pod that was admitted a moment ago may be charged for the same claim. It shows soon."""
        verdict, pod = await admit(change), change.new
        is_named = pod and pod.claimed and any(not each.template for each in pod.claimed.uses)
        for _ in range(_LOOKS if is_named and verdict.refusal else 0):
            again = change.with_models(self._state.models)
            if pod and again.new and again.new.requests != pod.requests:
                return await admit(again)
            if not verdict.warnings:  # so no admitted write has yet to appear
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return verdict

    async def judge_allocation(self, change: Change) -> Verdict:
        if change.stamping is None:
            return Verdict()
        wire, models = msgspec.json.decode(change.stamping.raw, type=claims.ClaimWire), self._state.models
        namespace, name, allocation = change.namespace, wire.metadata.name, claims.read(wire).allocation or ()
        devices, node = models.devices.counted(allocation), models.devices.node_of(allocation)
        taken = overlap.charge_of(devices)
        modelled = (each for each in devices if each.resource in models.catalog.modelled)
        keys = {models.catalog.key_of(node, each.resource, each.look.product) for each in modelled}
        asking = {each.name: each.uid for each in wire.status.reserved_for if each.resource == POD.plural}
        if first := models.devices.users.first.get((namespace, name)):
            asking.setdefault(first.name, first.uid)
        short: list[_Short] = []
        for pod_name, uid in asking.items() if taken else ():
            pod = await self._pod(namespace, pod_name, uid, name)
            for use, allowance in _allowed(pod, name):
                if not growth(allowance.claims.get(use.name, {}), taken) and keys <= (
                    allowance.models or keys
                ):
                    return Verdict()
                short += [_Short(pod_name, pod, use, allowance)] if pod else []
        return await self._grow(short, taken, keys, change.dry_run) if short else Verdict()

    async def _grow(self, short: list[_Short], taken: Amounts, keys: set[str], dry_run: bool) -> Verdict:
        """The limits judge that write like a resize. It is of the pod that they would charge for it."""
        users = self._state.models.devices.users
        name, pod, use, allowance = min(short, key=lambda each: users.other(each.pod, each.use) is not None)
        resources.raise_to(most := dict(allowed := allowance.claims.get(use.name, {})), taken)
        text = written({**allowance.claims, use.name: most}, (*allowance.models, *keys))
        why = "another pod that shares it still waits" * (users.other(pod, use) is not None)
        try:
            if not (why or dry_run):
                patch = {"metadata": {"uid": pod.uid, "annotations": {DEVICES: text}}}
                await self._client.patch(POD, name, use.namespace, patch)
        except KubeError as error:
            why = without_token(str(error)).rpartition("denied the request: ")[2]
        got = words.totals(resources.on_models(taken, keys))
        story = f"claim {use.claim} would get {got}, and pod {name} was admitted for {words.totals(allowed)}"
        return Verdict(why and f"{story}: {why}")

    async def _fetch(self, found: Claimed) -> None:
        """They may have been created a moment before the pod."""
        devices = self._state.models.devices
        for use in found.uses:
            kind, name, known = (
                (RESOURCE_CLAIM, use.claim, devices.claims)
                if use.claim
                else (CLAIM_TEMPLATE, use.template, devices.templates)
            )
            if (use.namespace, name) not in known:
                with suppress(ForbiddenError):
                    if live := await self._client.find(kind, name, use.namespace):
                        self._watcher.learn(live)

    async def _pod(self, namespace: str, name: str, uid: str, claim: str) -> Consumer | None:
        pod = self._state.store.find(namespace, name, uid)
        if pod and (pod.traits.expected or any(_allowed(pod, claim))):
            return pod
        live = await self._client.find(POD, name, namespace)
        return pods.read(msgspec.convert(live, PodWire)) if live else None


def _allowed(pod: Consumer | None, claim: str) -> Iterator[tuple[Use, Allowance]]:
    """Nothing for a pod from before there was a limit, or whose plain request the claim serves."""
    if pod and (found := pod.claimed) and found.allowance:
        yield from ((each, found.allowance) for each in found.uses if each.claim == claim)
