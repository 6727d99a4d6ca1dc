"""Fix what a claiming pod may get as it is admitted, and let in no larger allocation."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from fleetshare.admission.review import Change, Verdict
from fleetshare.cluster import DEVICES
from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.devices import claims
from fleetshare.cluster.devices.claimed import Claimed
from fleetshare.engine import resources, words
from fleetshare.engine.reservations import growth
from fleetshare.engine.resources import Amounts
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError
from fleetshare.kube.kinds import CLAIM_TEMPLATE, POD, RESOURCE_CLAIM, Json

_LOOKS, _LOOK_SECONDS = 20, 0.05
_PATH = f"/metadata/annotations/{DEVICES.replace('/', '~1')}"


class Allowances:
    def __init__(self, client: Client, watcher: Watcher) -> None:
        self._client, self._watcher, self._state = client, watcher, watcher.state

    async def fix(self, change: Change) -> Verdict:
        """For a pod that no queue releases. The limits then judge it by what is written here."""
        pod, write = change.new, change.stamping
        if pod is None or pod.claimed is None or write is None or pod.gated:
            return Verdict()
        if change.old and not change.old.gated:
            return Verdict(patch=_set(write.new.annotations, change.pods[1].metadata.annotations.devices))
        await self._fetch(pod.claimed)
        pod = self._state.models.charged(replace(pod, claimed=pod.claimed._replace(allowance=None)))
        if pod.claimed and pod.claimed.obstacle:
            return Verdict(f"{pod.claimed.obstacle}, so its devices cannot be counted; create that first")
        remarks = [pod.claimed.remark] if pod.claimed and pod.claimed.remark else []
        return Verdict(warnings=remarks, patch=_set(write.new.annotations, pod.allowance()))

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
        wire, state = msgspec.json.decode(change.stamping.raw, type=claims.ClaimWire), self._state
        name, devices = wire.metadata.name, state.models.devices.counted(claims.read(wire).allocation or ())
        taken = resources.total(*({each.resource: each.charge} for each in devices))
        asking = {each.name: each.uid for each in wire.status.reserved_for if each.resource == POD.plural}
        if first := state.models.devices.users.first.get((change.namespace, name)):
            asking.setdefault(first.name, first.uid)
        node = state.models.devices.node_of(claims.read(wire).allocation or ())
        models = {state.models.catalog.key_of(node, x.resource, x.look.product) for x in devices}
        refusals = []
        for pod_name, uid in asking.items() if taken else ():
            for allowed, own in _allowed(await self._pod(change.namespace, pod_name, uid, name), name):
                limited = sorted(models & set(self._limited_models(change.namespace)) - own) if own else []
                if not (limited or growth(allowed, taken)):
                    return Verdict()
                was = f"no {limited[0]}" if limited else words.totals(allowed)
                refusals.append(
                    f"claim {name} would get {words.totals(taken)}, and pod {pod_name} was admitted for {was}"
                )
        return Verdict(f"{refusals[0]}; delete the pod, and create it again" if refusals else "")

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

    def _limited_models(self, namespace: str) -> Iterator[str]:
        state = self._state
        yield from (key for limit in state.limits.of(namespace) for key in limit.terms.models)
        yield from (key for group in state.groups_above(namespace) for key in group.spec.limit)
        for spec in (each.spec for each in state.allocators.get(namespace, ())[:1]):
            yield from (*spec.limit, *(spec.fleet.limit if spec.fleet else ()))
            if users := spec.users:
                yield from (*users.limit, *(key for each in users.overrides for key in each.limit))


def _allowed(pod: Consumer | None, claim: str) -> Iterator[tuple[Amounts, frozenset[str]]]:
    """Nothing for a pod from before there was a limit, or whose plain request the claim serves."""
    if pod and (found := pod.claimed) and (allowance := found.allowance):
        yield from (
            (allowance.claims.get(x.name, {}), allowance.models) for x in found.uses if x.claim == claim
        )


def _set(notes: dict[str, str] | None, text: str | None) -> list[Json]:
    if (notes or {}).get(DEVICES) == (text or None):
        return []
    if not text:
        return [{"op": "remove", "path": _PATH}]
    if notes is None:
        return [{"op": "add", "path": "/metadata/annotations", "value": {DEVICES: text}}]
    return [{"op": "add", "path": _PATH, "value": text}]
