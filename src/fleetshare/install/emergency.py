"""`fleetshare pause` and `resume`. Neither needs a running controller."""

import asyncio
from contextlib import suppress

from fleetshare.api.limits import LIMITS
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import LEASE_NAME, MANAGED_BY_US, PAUSE, SYSTEM_NAMESPACE, status
from fleetshare.cluster.cache import custom
from fleetshare.cluster.pausing import PAUSED
from fleetshare.install import freeing, hub, marking, removal
from fleetshare.install.apply import Report, find
from fleetshare.kube import leader
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConflictError, KubeError, NotFoundError
from fleetshare.kube.kinds import CONFIG_MAP, LEASE

_SHOWN_ON = (ALLOCATOR, *LIMITS)
_PATIENCE_SECONDS = 30


async def pause(client: Client, report: Report) -> None:
    if await client.find(LEASE, hub.NAME, SYSTEM_NAMESPACE) and not await _has_a_controller(client):
        raise KubeError("this is a hub, which gates no pod; pause each of its clusters, with --context")
    note = {"note": "Fleetshare is paused while this exists. `fleetshare resume` deletes it."}
    try:
        await client.create(CONFIG_MAP.new(PAUSE, SYSTEM_NAMESPACE, {"labels": MANAGED_BY_US}, data=note))
        report(f"configmap/{PAUSE} created")
    except ConflictError:
        report(f"configmap/{PAUSE} exists")
    except NotFoundError:
        raise KubeError(f"this cluster has no namespace {SYSTEM_NAMESPACE}; check --context") from None
    await removal.remove_all(client, removal.HOOKS, report)
    stuck = await freeing.set_free(client, report)
    with suppress(KubeError):  # which no pod depends on
        await marking.mark(client, _SHOWN_ON, PAUSED, keep_figures=True)
    # A pod that was being admitted as the webhooks went may have been stored since.
    stuck = stuck or await freeing.set_free(client, report)
    if stuck:
        raise KubeError("\n".join(["these still wait; remove what refuses, and run this again:", *stuck]))


async def resume(client: Client, report: Report) -> bool:
    """Return whether a controller has put all in force again."""
    was_paused = await client.delete(CONFIG_MAP, PAUSE, SYSTEM_NAMESPACE)
    report(f"configmap/{PAUSE} {'deleted' if was_paused else 'does not exist, so nothing was paused'}")
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while await leader.is_held(client, SYSTEM_NAMESPACE, LEASE_NAME):
                if not await _is_shown(client):
                    return True
                await asyncio.sleep(0.2)
    return False


async def _has_a_controller(client: Client) -> bool:
    signs = [LEASE.new(LEASE_NAME, SYSTEM_NAMESPACE), *removal.HOOKS]
    return any([await find(client, each) for each in signs])


async def _is_shown(client: Client) -> bool:
    items = [item for each in _SHOWN_ON for item in await client.items(custom.kind(each))]
    return any(
        status.ready_condition(each.get("status", {})).get("reason") == PAUSED.reason for each in items
    )
