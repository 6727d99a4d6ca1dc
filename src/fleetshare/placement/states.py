"""Write our checks' state on each Workload. Kueue dispatches none until all its other checks are Ready."""

import time

import msgspec

from fleetshare.kube.client import APPLY_PATCH, Client
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.kinds import Json, Key, Kind, timestamp
from fleetshare.kube.workqueue import WorkQueue
from fleetshare.placement.caches import Caches
from fleetshare.placement.wirer import Wirer
from fleetshare.placement.wiring import Verdict
from fleetshare.placement.workloads import CheckState, Workload

_MANAGER = "fleetshare-placement"
_READY = "Its Placement has picked clusters."


class States:
    """Lasts one term of leadership."""

    def __init__(self, client: Client, caches: Caches, wirer: Wirer) -> None:
        self.queue = WorkQueue[Key]("check", self._reconcile, workers=8)
        self._client, self._caches, self._wirer = client, caches, wirer

    async def run(self) -> None:
        self._caches.on_workload.append(self.queue.add)
        self._wirer.on_wiring.append(self._review_all)
        self._review_all()
        await self.queue.run()

    def _review_all(self) -> None:
        for key in self._caches.workloads.records:
            self.queue.add(key)

    async def _reconcile(self, key: Key) -> None:
        informer, wiring = self._caches.workloads, self._wirer.wiring
        if (workload := informer.records.get(key)) is None or workload.is_deleted or wiring is None:
            return
        present = [each for name, each in workload.checks.items() if name in wiring.verdicts]
        wanted = [_state(each, wiring.verdicts[each.name], workload) for each in present]
        if wanted != present:
            status = {"admissionChecks": msgspec.to_builtins(wanted)}
            if written := await apply_status(
                self._client, informer.kind, key, workload.version, status, _MANAGER
            ):
                informer.learn(written)


def _state(present: CheckState, verdict: Verdict, workload: Workload) -> CheckState:
    """Once a Workload is on its way to a cluster, a check that turns inactive leaves it alone."""
    may_change = present.state == "Pending" or (
        present.state == "Ready" and workload.clusters == () and not workload.has_quota
    )
    state, message = ("Pending", verdict.problems[0].message) if verdict.problems else ("Ready", _READY)
    if not may_change or (present.state == state and (state == "Ready" or present.message == message)):
        return present
    now = timestamp(time.time())
    return CheckState(
        present.name, state, message, present.last_transition_time if present.state == state else now
    )


async def apply_status(
    client: Client, kind: Kind, key: Key, version: str, status: Json, manager: str
) -> Json | None:
    """None if the object is gone."""
    body = kind.new(key[1], key[0], {"resourceVersion": version}, status=status)
    params = {"fieldManager": manager, "force": "true"}
    try:
        answer = await client.request("PATCH", kind.path(*key, "status"), body, params, APPLY_PATCH)
    except NotFoundError:
        return None
    return msgspec.json.decode(answer, type=Json)
