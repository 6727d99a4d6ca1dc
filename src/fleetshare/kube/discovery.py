"""Wait for a kind whose CRD may be installed later, or never."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError, NotFoundError
from fleetshare.kube.kinds import Json, Kind, Wire

_LOOK_AGAIN_SECONDS = 2


class _Version(Wire):
    group_version: str


class _Group(Wire):
    versions: tuple[_Version, ...] = ()


class _Groups(Wire):
    groups: tuple[_Group, ...] = ()


async def is_served(client: Client, kind: Kind) -> bool:
    return kind.plural in await _plurals(client, kind.api_version)


async def first_served(client: Client, *kinds: Kind) -> Kind:
    while True:
        with suppress(KubeError):
            for kind in kinds:
                if await is_served(client, kind):
                    return kind
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)


async def served(client: Client, kinds: Iterable[Kind]) -> list[Kind]:
    """In one request, and one more for each version of a group that is there."""
    groups = msgspec.json.decode(await client.request("GET", "/apis"), type=_Groups).groups
    versions, found = {each.group_version for group in groups for each in group.versions}, list(kinds)
    asked = list(versions & {kind.api_version for kind in found})
    plurals = dict(zip(asked, await asyncio.gather(*(_plurals(client, each) for each in asked)), strict=True))
    return [kind for kind in found if kind.plural in plurals.get(kind.api_version, ())]


async def kinds_in(client: Client, api_version: str) -> list[Kind]:
    found = await _resources(client, api_version)
    return [Kind(api_version, each["kind"], each["name"]) for each in found if "/" not in each["name"]]


async def _plurals(client: Client, api_version: str) -> set[str]:
    return {each["name"] for each in await _resources(client, api_version)}


async def _resources(client: Client, api_version: str) -> list[Json]:
    try:
        return list(msgspec.json.decode(await client.request("GET", f"/apis/{api_version}"))["resources"])
    except NotFoundError:
        return []
