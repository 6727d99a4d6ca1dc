"""Create, update and delete the allocators of the groups' members."""

import logging
from collections.abc import Iterable

from fleetshare.api.sharing import GROUP
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.members import allocators
from fleetshare.cluster.members.selection import Change
from fleetshare.cluster.problems import without_token
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, NotFoundError, is_passing, is_refusal
from fleetshare.kube.kinds import NAMESPACE
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS = 0.1  # so that a member which one `kubectl apply` moves to another group keeps its queue

log = logging.getLogger(__name__)


class MemberReconciler(Listener):
    """Lasts one term of leadership. Run it only once the watcher has synced."""

    def __init__(self, client: Client, watcher: Watcher) -> None:
        self.queue = WorkQueue[str]("member", self._reconcile, workers=8)
        self._client, self._watcher, self._state = client, watcher, watcher.state

    async def run(self) -> None:
        with self._state.listening(self):
            self.members_changed([*self._state.members.namespaces, *self._state.members.refusals])
            await self.queue.run()

    def members_changed(self, namespaces: Iterable[str]) -> None:
        for namespace in namespaces:
            self.queue.add(namespace, _GATHER_SECONDS)

    def namespace_changed(self, namespace: str) -> None:
        self.queue.add(namespace)

    async def _reconcile(self, namespace: str) -> None:
        for change in self._state.members.changes(namespace):
            try:
                await self._write(namespace, change)
            except NotFoundError:
                continue  # the watch is about to say so
            except ApiError as error:
                if _may_last(error) and (spec := change.new or (change.old and change.old.spec)):
                    self._state.set_refusal(namespace, (spec.group, without_token(str(error))))
                raise
        self._state.set_refusal(namespace, None)

    async def _write(self, namespace: str, change: Change) -> None:
        (old, new), client = change, self._client
        if new is not None:
            written = await (
                allocators.update(client, old.meta, new)
                if old
                else client.create(allocators.manifest(namespace, new))
            )
            self._watcher.learn(written)
            log.info("set a member's allocator", extra={"namespace": namespace, "group": new.group})
        elif old is not None:
            # This releases all that waits, and our watches may be behind those of the leader that made it.
            groups = await client.items(custom.kind(GROUP), fieldSelector=f"metadata.name={old.spec.group}")
            for each in (*groups, await client.get(NAMESPACE, namespace)):
                self._watcher.learn(each)
            if change in self._state.members.changes(namespace) and await allocators.delete(client, old.meta):
                log.info("removed a member", extra={"namespace": namespace, "group": old.spec.group})
            elif self._state.members.changes(namespace):
                self.members_changed([namespace])


def _may_last(error: ApiError) -> bool:
    """Also a webhook's failure, and an allocator of our name that a finalizer keeps from going."""
    is_broken = error.status >= 500 and not is_passing(error)
    return is_refusal(error) or is_broken or error.reason == "AlreadyExists"
