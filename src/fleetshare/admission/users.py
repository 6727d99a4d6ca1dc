"""Record whose each new job and pod is, and let only its user or an admin bump it.

An object is its creator's. But it is its owner's if its creator is that owner's controller: the owning pod
itself, or one who may write the owner's status or finalizers. Kubeflow's roles give people that right in
their own namespace, so a person must have it in all.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from fleetshare.admission.review import Creator, Stamping, Verdict
from fleetshare.cluster import BUMP, USER
from fleetshare.cluster.cache import stamps
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import table
from fleetshare.engine.words import user_title
from fleetshare.kube.client import Client
from fleetshare.kube.edits import annotate
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kinds import ACCESS_REVIEW, DEPLOYMENT, POD, Json, Kind, OwnerReference

BETWEEN = (
    DEPLOYMENT,
    Kind("apps/v1", "ReplicaSet", "replicasets"),
    Kind("apps/v1", "StatefulSet", "statefulsets"),
    Kind("v1", "ReplicationController", "replicationcontrollers"),
    Kind("batch/v1", "CronJob", "cronjobs"),
    Kind("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", "scheduledsparkapplications"),
    Kind("ray.io/v1", "RayCronJob", "raycronjobs"),
    Kind("ray.io/v1", "RayService", "rayservices"),
)
"""The kinds that can stand between a user and a pod, beside those of jobs."""
OWNERS = (*table.ADAPTERS, *BETWEEN)
ADMINS_MAY = {"group": "rbac.authorization.k8s.io", "resource": "rolebindings", "verb": "create"}
"""What the role `admin` allows, and `edit` does not."""

_T = TypeVar("_T")
_KINDS = {(each.group, each.kind): each for each in (POD, *OWNERS)}
_OF_JOBS = {(each.group, each.plural) for each in table.ADAPTERS}
_POD_UID = "authentication.kubernetes.io/pod-uid"
_MOST_KEPT, _KEPT_SECONDS, _ASK_SECONDS = 4096, 60, 5


class Stamper:
    def __init__(self, client: Client, state: State) -> None:
        self._client, self._state = client, state
        self._known: OrderedDict[Hashable, tuple[float, asyncio.Future[Any]]] = OrderedDict()

    async def admit(self, write: Stamping) -> Verdict:
        """What may not be so is put right, not refused, since controllers copy annotations."""
        warnings = []
        if write.old is None:
            try:
                wanted = {USER: await self._user_of(write), BUMP: ""}
            except KubeError as error:
                if write.namespace in self._state.with_users and write.namespace in self._state.queues:
                    return Verdict(f"Fleetshare cannot tell whose this is ({error}); try again", status=503)
                wanted = {USER: "", BUMP: ""}
        else:
            before = write.old.annotations or {}
            wanted = {USER: before.get(USER, "")}
            if write.resource in _OF_JOBS and (why := await self.refuses_bump(write)):
                wanted[BUMP], warnings = before.get(BUMP, ""), [why]
        return Verdict(warnings=warnings, patch=annotate(write.new.annotations, wanted))

    async def refuses_bump(self, write: Stamping) -> str:
        """Why, for an update."""
        before, after = ((each.annotations or {}) if each else {} for each in (write.old, write.new))
        if before.get(BUMP) == after.get(BUMP):
            return ""
        label, labels = self._state.user_label(write.namespace), write.new.labels or {}
        asker, user = stamps.user(write.creator.username), before.get(USER, "")
        is_own = user in (asker, stamps.by_label(asker, label, labels))
        if is_own and not stamps.bump(after.get(BUMP)).by_admin:
            return ""
        if await self._may(write.creator, write.namespace, ADMINS_MAY):
            return ""
        whose = "past other users' jobs" if is_own else f"a job of {user_title(user)}"
        return f"only an admin of namespace {write.namespace} may bump {whose}"

    async def _user_of(self, write: Stamping) -> str:
        found, owners = stamps.user(write.creator.username), write.new.owner_references
        owner = min(owners, key=lambda each: not each.controller, default=None)
        kind = _KINDS.get((owner.api_version.rpartition("/")[0], owner.kind)) if owner else None
        if owner and kind and await self._controls(write, kind, owner):
            found = await self._stamp_of(write.namespace, kind, owner)
        return stamps.by_label(found, self._state.user_label(write.namespace), write.new.labels or {})

    async def _controls(self, write: Stamping, kind: Kind, owner: OwnerReference) -> bool:
        async def ask() -> bool:
            for part, verb in (("status", "update"), ("finalizers", "update"), ("status", "patch")):
                right = {"group": kind.group, "resource": kind.plural, "subresource": part, "verb": verb}
                if await self._may(creator, where, right):
                    return True
            return False

        creator = write.creator
        where = write.namespace if creator.username.startswith("system:") else ""
        if owner.uid in creator.extra.get(_POD_UID, ()):
            return True
        return await self._kept((creator.username, creator.groups, where, kind), ask)

    async def _stamp_of(self, namespace: str, kind: Kind, owner: OwnerReference) -> str:
        async def read() -> str:
            meta = (await self._client.find(kind, owner.name, namespace) or {}).get("metadata", {})
            return stamps.user(meta.get("annotations", {}).get(USER)) if meta.get("uid") == owner.uid else ""

        known = self._state.owners.by_key.get((kind.kind, namespace, owner.name))
        return known.user if known and known.uid == owner.uid else await self._kept(owner.uid, read)

    async def _may(self, who: Creator, namespace: str, right: Json) -> bool:
        spec = {"user": who.username, "uid": who.uid, "groups": who.groups, "extra": who.extra}
        spec["resourceAttributes"] = right | {"namespace": namespace}
        answer = await self._client.create(ACCESS_REVIEW.new("", spec=spec))
        return bool(answer["status"]["allowed"])

    async def _kept(self, key: Hashable, find: Callable[[], Awaitable[_T]]) -> _T:
        """Reviews that come together share one question. A failure is not kept."""
        known = self._known.get(key)
        if known is None or known[0] < time.monotonic() or _has_failed(known[1]):
            answer = asyncio.create_task(asyncio.wait_for(find(), _ASK_SECONDS))
            answer.add_done_callback(_has_failed)  # or asyncio would log one that no review waits for
            known = self._known[key] = time.monotonic() + _KEPT_SECONDS, answer
            if len(self._known) > _MOST_KEPT:
                self._known.popitem(last=False)
        found: _T = await asyncio.shield(known[1])
        return found


def _has_failed(answer: asyncio.Future[Any]) -> bool:
    return answer.done() and (answer.cancelled() or answer.exception() is not None)
