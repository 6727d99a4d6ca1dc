"""Ask the leader for room under a Queue tenant's `limit`. `cluster/limits/reservations.py` has the format."""

import asyncio
from weakref import WeakValueDictionary

from fleetshare.admission import native
from fleetshare.admission.review import Change, Verdict
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.limits import reservations
from fleetshare.cluster.limits.reservations import Reservation
from fleetshare.engine import resources
from fleetshare.engine.reservations import growth
from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError

_MOST_RESERVATIONS = 1000


class _Answer(Listener):
    def __init__(self, review: str) -> None:
        self.refusal: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._review = review

    def reservations_changed(self, namespace: str, found: dict[str, Reservation]) -> None:
        if (own := found.get(self._review)) and own.refusal is not None and not self.refusal.done():
            self.refusal.set_result(own.refusal)


class Reserver:
    def __init__(self, client: Client, state: State) -> None:
        self._client, self._state = client, state
        self._unwritten: dict[str, dict[str, Reservation | None]] = {}
        """By namespace. Those that arrive during a write share the next."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def admit(self, change: Change) -> Verdict:
        state, namespace, old, new = self._state, change.namespace, change.old, change.new
        if new is None or change.dry_run or namespace not in state.queues:
            return Verdict()
        more = growth(old.requests if old else {}, new.requests)
        if state.limited(namespace).isdisjoint(map(resources.plain, more)) and not resources.only_gpus(more):
            return Verdict()
        if not _limited_for_users(state, namespace).isdisjoint(
            map(resources.plain, resources.only_gpus(more))
        ):
            return Verdict(
                f"a DaemonSet's GPUs would pass users.limit of {namespace}; use a Job or a Deployment"
            )
        if refusal := native.refusal(change, state.quotas.get(namespace, ())):
            return Verdict(refusal)
        if len(state.reservations.get(namespace, ())) >= _MOST_RESERVATIONS:
            return Verdict("too many admitted pods have yet to appear; try again shortly", status=503)
        asked = Reservation(change.name, new.uid, resources.render(new.requests), old.version if old else 0)
        with state.listening(answer := _Answer(change.request)):
            try:
                await self._write(namespace, change.request, asked)
            except KubeError as error:
                return Verdict(f"Fleetshare could not record a reservation: {error}", status=503)
            return Verdict(await answer.refusal)

    async def _write(self, namespace: str, review: str, asked: Reservation) -> None:
        (batch := self._unwritten.setdefault(namespace, {}))[review] = asked
        async with self._locks.setdefault(namespace, asyncio.Lock()):
            if self._unwritten.get(namespace) is batch:
                del self._unwritten[namespace]
            if batch and (allocators := self._state.allocators.get(namespace)):
                await reservations.write(self._client, allocators[0], batch)
                batch.clear()


def _limited_for_users(state: State, namespace: str) -> set[str]:
    users = state.users(namespace)
    limits = (users.limit, *(each.limit for each in users.overrides)) if users else ()
    return {resources.plain(name) for each in limits for name in each}
