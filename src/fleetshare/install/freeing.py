"""Let go of all that waits for us, with no controller: gated pods, and the jobs that we have suspended."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing import gates
from fleetshare.cluster.workloads import suspension, table
from fleetshare.cluster.workloads.adapters import Manifest, OwnerKey
from fleetshare.install.apply import Report
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import served
from fleetshare.kube.errors import ApiError, NotFoundError
from fleetshare.kube.kinds import POD

_LAPSE_SECONDS = 5  # for the API server to stop calling a webhook that was deleted
_Writes = dict[OwnerKey, Callable[[], Awaitable[object]]]


async def set_free(client: Client, report: Report) -> list[str]:
    """Return what could not be. Pods come last, as a resumed job's first ones may yet get the gate."""
    resumes, stuck = _Writes(), list[str]()
    for kind in await served(client, (each.kind for each in table.SUSPENDED)):
        try:
            for item in await client.items(kind):
                job = msgspec.convert(item, Manifest)
                if job.mark is not None and (owner := table.ADAPTERS[kind].read(job)).is_ours:
                    resumes[owner.key] = partial(suspension.resume, client, owner)
        except ApiError as error:
            stuck.append(f"any suspended {kind.kind}: {error}")
    stuck += await _write(resumes, "job", "resumed", report)
    pending = await client.items(POD, fieldSelector="spec.nodeName=")
    gated = (
        (each["metadata"]["namespace"], each["metadata"]["name"]) for each in pending if gates.has_gate(each)
    )
    lifts: _Writes = {(POD.kind, *key): partial(gates.lift, client, key) for key in gated}
    return stuck + await _write(lifts, "pod", "released", report)


async def _write(writes: _Writes, noun: str, done: str, report: Report) -> list[str]:
    deadline, stuck, slots = time.monotonic() + _LAPSE_SECONDS, dict[OwnerKey, str](), asyncio.Semaphore(16)

    async def write(key: OwnerKey) -> None:
        async with slots:
            while True:
                try:
                    await writes[key]()
                except NotFoundError:
                    pass
                except ApiError as error:
                    if time.monotonic() < deadline:
                        await asyncio.sleep(0.1)
                        continue
                    stuck[key] = without_token(str(error))
                return

    await asyncio.gather(*map(write, writes))
    for namespace, count in sorted(Counter(key[1] for key in writes if key not in stuck).items()):
        report(f"{count} waiting {noun}{'s' * (count != 1)} in {namespace} {done}")
    return [f"{kind.lower()}/{name} in {namespace}: {why}" for (kind, namespace, name), why in stuck.items()]
