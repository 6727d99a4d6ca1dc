"""Answer the reservations under Queue tenants' limits, and have the scheduler count those granted."""

from msgspec.structs import replace

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.limits import reservations
from fleetshare.cluster.limits.counting import WRITE_DEADLINE_SECONDS
from fleetshare.cluster.limits.reservations import Reservation
from fleetshare.cluster.queueing.feed import Feed
from fleetshare.engine import resources
from fleetshare.engine.reservations import growth
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import Pod
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import Key
from fleetshare.kube.workqueue import WorkQueue


class _Known:
    """What the leader knows of one reservation."""

    def __init__(self, stored: Reservation, now: float) -> None:
        self.stored, self.refusal, self.until = stored, stored.refusal, now + WRITE_DEADLINE_SECONDS
        self.has_outcome = False


class Grants(Listener):
    """Lasts one term of leadership. To the scheduler, what a pod will add is one more pod on its node."""

    def __init__(self, client: Client, state: State, feed: Feed) -> None:
        self.queue = WorkQueue[str]("reservation", self._write, workers=4)
        self.due = float("inf")
        self._client, self._state, self._feed = client, state, feed
        self._known: dict[str, dict[str, _Known]] = {}
        """By namespace and review."""
        self._counted: dict[str, set[str]] = {}
        """By namespace: the UIDs of the pods that stand for them."""

    def reservations_changed(self, namespace: str, found: dict[str, Reservation]) -> None:
        self._feed.changed.set()

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        for each in self._known.get(key[0], {}).values():
            each.has_outcome |= old is not None and new is None and old.uid == each.stored.uid

    def settle(self, scheduler: Scheduler | None, now: float, *, may_grant: bool) -> None:
        """Call this when the scheduler has caught up, and before it decides."""
        for namespace in {*self._state.reservations, *self._known}:
            known = self._known.pop(namespace, {})
            stored = self._state.reservations.get(namespace, {})
            if known := {review: known.get(review) or _Known(each, now) for review, each in stored.items()}:
                self._known[namespace] = known
                self.queue.add(namespace)
            for each in known.values():
                told = self._told(namespace, each.stored)
                each.has_outcome |= now >= each.until or (
                    told is not None and told.version > each.stored.after
                )
            if scheduler is not None and namespace in scheduler.view(now).rules.tenants:
                self._decide(scheduler, namespace, list(known.values()), now, may_grant)
        open_ = (each for known in self._known.values() for each in known.values() if not each.has_outcome)
        self.due = min((each.until for each in open_), default=float("inf"))

    def _decide(
        self, scheduler: Scheduler, namespace: str, known: list[_Known], now: float, may_grant: bool
    ) -> None:
        added: dict[str, dict[str, int]] = {}
        """By the UID of the pod. Of two writes to one, the larger counts."""

        def more_for(each: _Known) -> dict[str, int]:
            told, uid = self._told(namespace, each.stored), each.stored.uid
            counted = resources.total(told.requests if told else {}, added.get(uid, {}))
            return growth(counted, resources.parse(each.stored.requests))

        def count(each: _Known) -> None:
            uid = each.stored.uid
            added[uid] = resources.total(added.get(uid, {}), more_for(each))
            pod = Pod(
                f"+{uid}",
                namespace,
                each.stored.name,
                added[uid],
                of_node=True,
                non_preemptible="it cannot wait",
            )
            scheduler.set_pod(pod, now)

        for each in known:
            if each.refusal == "" and not each.has_outcome:
                count(each)
        for uid in self._counted.pop(namespace, set()) - added.keys():
            scheduler.remove_pod(namespace, f"+{uid}", now)
        for each in known:
            if each.refusal is None and may_grant and not each.has_outcome:
                each.refusal = scheduler.view(now).past_a_limit(namespace, more_for(each))
                if not each.refusal:
                    count(each)
        if added:
            self._counted[namespace] = set(added)

    def _told(self, namespace: str, reservation: Reservation) -> Consumer | None:
        pod = self._feed.as_told((namespace, reservation.name))
        return pod if pod and pod.uid == reservation.uid else None

    async def _write(self, namespace: str) -> None:
        changes: dict[str, Reservation | None] = {}
        stored = self._state.reservations.get(namespace, {})
        for review, each in self._known.get(namespace, {}).items():
            if (now_stored := stored.get(review)) is None:
                continue
            if now_stored.refusal is None and each.refusal is not None:
                changes[review] = replace(now_stored, refusal=each.refusal)
            elif each.has_outcome or now_stored.refusal:
                changes[review] = None
        if changes:
            await reservations.write(self._client, self._state.allocators[namespace][0], changes)
