"""Suspend and resume a job's owner. Our mark goes on and off in the same write."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from fleetshare.cluster import ENDED, SUSPENDED
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads.adapters import Cause, Manifest, Mark, Owner
from fleetshare.kube.client import JSON_PATCH, Client
from fleetshare.kube.errors import ApiError, ConflictError, NotFoundError
from fleetshare.kube.kinds import JOB, Json

MARK_PATH = f"/metadata/annotations/{SUSPENDED.replace('/', '~1')}"
_TRIES, _MOST_TOLERATIONS = 5, 32
_OF_EVERY_POD = "node.kubernetes.io/"


def mark(cause: Cause, pods: Iterable[Consumer]) -> Mark:
    had = (each for pod in pods for each in (pod.traits.successor or pod.traits.constraints).tolerations)
    own = dict.fromkeys(each for each in had if not each.key.startswith(_OF_EVERY_POD))
    return Mark(cause, tuple(own)[:_MOST_TOLERATIONS])


async def suspend(client: Client, owner: Owner, why: Mark) -> Json | None:
    """Return it as it then is. None if it is gone, or no longer ours to suspend."""
    for _ in range(_TRIES):
        live, current = await _read_again(client, owner)
        if live is None or current is None or not current.may_be_suspended:
            return None
        if current.is_suspended:
            return live
        meta = {"resourceVersion": live["metadata"]["resourceVersion"], "annotations": {SUSPENDED: why.text}}
        with suppress(ConflictError, NotFoundError):
            patch = {"metadata": meta, "spec": _switched_on(owner)}
            live = await client.patch(owner.kind, owner.name, owner.namespace, patch)
            with suppress(ApiError):  # for whoever else resumes it. We do so again when we do
                await _stop_clock(client, current)
            return live
    return None


async def end(client: Client, owner: Owner, why: str) -> Json:
    """Suspend it without our mark, so that only its user can resume it."""
    meta = {"uid": owner.uid, "annotations": {SUSPENDED: None, ENDED: why}}
    return await client.patch(
        owner.kind, owner.name, owner.namespace, {"metadata": meta, "spec": _switched_on(owner)}
    )


async def resume(client: Client, owner: Owner) -> Json | None:
    """If it is still ours. Return it as it then is, or None if it is gone."""
    switch = "/".join(("/spec", *owner.adapter.switch))
    unchanged = {"/metadata/uid": owner.uid, switch: True, MARK_PATH: owner.mark_text}
    patch: list[Json] = [{"op": "test", "path": path, "value": value} for path, value in unchanged.items()]
    patch += [{"op": "replace", "path": switch, "value": False}, {"op": "remove", "path": MARK_PATH}]
    try:
        await _stop_clock(client, owner)
        path = owner.kind.path(owner.namespace, owner.name)
        return msgspec.json.decode(await client.request("PATCH", path, patch, None, JSON_PATCH), type=Json)
    except ApiError:
        live, current = await _read_again(client, owner)
        if current and current.is_ours:
            raise
        return live


def _switched_on(owner: Owner) -> object:
    switch: object = True
    for name in reversed(owner.adapter.switch):
        switch = {name: switch}
    return switch


async def _stop_clock(client: Client, owner: Owner) -> None:
    """Before 1.36 a suspended Job keeps its start time, and fails if it is resumed after its deadline."""
    if owner.kind == JOB and owner.has_deadline:
        patch = {"metadata": {"uid": owner.uid}, "status": {"startTime": None}}
        await client.patch(JOB, owner.name, owner.namespace, patch, "status")


async def _read_again(client: Client, owner: Owner) -> tuple[Json | None, Owner | None]:
    live = await client.find(owner.kind, owner.name, owner.namespace)
    if live is None or live["metadata"]["uid"] != owner.uid:
        return live, None
    return live, owner.adapter.read(msgspec.convert(live, Manifest))
