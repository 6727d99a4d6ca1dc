"""Let every agent that has joined by hand have the rights that an earlier `join` did not give it."""

import asyncio

from fleetshare.fleet import shares
from fleetshare.install import apply, hub
from fleetshare.install.rights import ROLE
from fleetshare.kube.client import Client
from fleetshare.kube.informer import Informer, Whole
from fleetshare.kube.kinds import Json, Key
from fleetshare.kube.workqueue import WorkQueue


async def run(client: Client) -> None:
    async def grant(key: Key) -> None:
        if role := roles.records.get(key):
            rules = [*(role.get("rules") or ()), *_lacking(role)]
            patch = {"metadata": {"resourceVersion": role["metadata"]["resourceVersion"]}, "rules": rules}
            roles.learn(await client.patch(ROLE, hub.AGENT_ACCOUNT, key[0], patch))

    queue, named = WorkQueue[Key]("accounts", grant), {"fieldSelector": f"metadata.name={hub.AGENT_ACCOUNT}"}
    roles: Informer[Json] = Informer(
        client, ROLE, Whole, _if_lacking, lambda key, *_: queue.add(key), selectors=named
    )
    async with asyncio.TaskGroup() as group:
        group.create_task(roles.run())
        await queue.run()


def _if_lacking(whole: Whole) -> Json | None:
    role = whole.manifest
    owners = role["metadata"].get("ownerReferences", ())
    is_joins = apply.is_ours(role) and any(each["kind"] == shares.KIND.kind for each in owners)
    return role if is_joins and _lacking(role) else None


def _lacking(role: Json) -> list[Json]:
    return [each for each in (hub.ledger_rule(), hub.renewal_rule()) if each not in (role.get("rules") or ())]
