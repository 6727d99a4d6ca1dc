"""The requests that wait, in classes of alike ones. Only the first of a class is ever tried.

A class is active, or parked with why it waits and what would wake it, or infeasible.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import backfill, flavors, limits, lines, placement
from fleetshare.engine.scheduler.flavors import Assignment, Needs
from fleetshare.engine.scheduler.nodes import Shape
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Changes, Store, sort_in
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, LAST, Rank, Transaction, When, unreserved
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.scheduler.workloads import ClassKey, PodSet, Request

if TYPE_CHECKING:
    from fleetshare.engine.scheduler.entitlement import Entitlement
    from fleetshare.engine.scheduler.reservations import Reservation
    from fleetshare.engine.scheduler.set_aside import SetAside

_ORDER = attrgetter("order")
_PAST_LAST = (*LAST, 0)
_FIRST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.25, 8.0


class NoVictim(NamedTuple):
    """Why no one is evicted for a request."""

    kind: Literal[
        "no borrower", "only protected", "no room", "too large", "non-preemptible", "min runtime", "refused",
        "won", "budget", "competing", "rate", "patient", "one large job", "reserved",
    ]  # fmt: skip
    detail: str | float = ""


@dataclass(slots=True)
class Blocked:
    """Why a class is parked. Figures that move with every pod are read when it is put in words."""

    cause: Literal["limit", "behind", "room"]
    """A limit of its tenant; an earlier request of its tenant; or the nodes, its groups or the pool."""
    reasons: list[NoVictim] = field(default_factory=list)
    """From the last search for victims."""
    due: float = NEVER
    """When it has waited long enough for those that it found."""
    evicts_at: float = NEVER
    """The first time at which a search for victims is known to have a chance."""
    among_users: list[NoVictim] = field(default_factory=list)
    """From the last search among the pods of its tenant's other users."""
    behind: Record | None = None
    """A pod of the earlier request that room is set aside for."""


class RequestClass:
    def __init__(self, queue: Queue, key: ClassKey) -> None:
        self.queue, self.key, self.ungated = queue, key, key.ungated
        self.requests: list[Request] = []
        """By `order`."""
        self.repeats = 0
        self.assignments: list[Assignment] = []
        self.feasible: list[Assignment] = []
        """Those that could run if no Queue tenant ran anything. With none, it counts as no demand."""
        self.blocked: Blocked | None = None
        self.entitlements: list[Entitlement] = []
        """The best first."""
        self.rank: Rank = LAST
        self.entitled_at = 0.0
        """Its reservation's age counts from here, so that a long backlog gives its tenant no lead."""
        self.reservation: Reservation | None = None
        self.set_aside: SetAside | None = None
        self.guests: dict[Record, None] = {}
        """The pods that were lent the room of its first request."""
        self.borrowed: Mapping[Queue, Amounts] = {}
        """How far each tenant was above its share when it last found no victims. With less it finds none."""
        self.search_at, self.search_gap = 0.0, 0.0
        """However much changes, searches for victims that fail are ever further apart."""

    @property
    def first(self) -> Request:
        return self.requests[0]

    @property
    def since(self) -> float:
        return self.rank[1] if self.entitlements else self.first.since if self.requests else 0

    @property
    def has_own_limits(self) -> bool:
        asked, queue = self.feasible[0], self.queue
        is_barring = queue.advance or (queue.overtaken and queue.overtaken.until)
        is_limited = queue.limit or queue.by_budget or queue.spent or asked.charges or asked.non_preemptible
        return bool(is_limited or is_barring or self.key.role or self.key.users)


class Pending:
    def __init__(self, store: Store) -> None:
        self.active: dict[RequestClass, bool] = {}
        """Each with whether it is to be judged afresh, and not only to search for victims."""
        self.parked: dict[RequestClass, None] = {}
        self.lending: dict[RequestClass, None] = {}
        """Those that reserve nothing until a pod that seemed to stay has gone."""
        self._store = store
        self._by_shape: dict[Shape, dict[RequestClass, None]] = {}
        """Those that are parked for room, so that room that none can use costs no pass over the tenants."""
        self._without_victims: dict[RequestClass, None] = {}
        self.borrowed: dict[Queue, Amounts] = {}
        """How far each tenant is above its share. Replaced, never changed."""
        self._fit_ever: dict[Needs, bool] = {}

    def file(self, pod_set: PodSet, now: float) -> None:
        """Put its next requests in their classes, in place of those that it had."""
        store, queue = self._store, pod_set.queue
        old, pod_set.requests = pod_set.requests, ()
        if pod_set.waiting:
            back_off = store.back_offs.get((queue.name, pod_set.name))
            pod_set.requests = tuple(pod_set.next_requests(store.tree.measure, back_off, now))
        new: Sequence[Request] = pod_set.requests
        if queue.users.by_name or queue.users.rules:
            old = [each for each in old if not lines.leave(store, each)]
            new = [each for each in new if not lines.join(store, queue, each)]
        if old or new:
            self._replace(queue, old, new)

    def file_user(self, user: User) -> None:
        """Likewise the first request of each of their lines."""
        self._replace(user.queue, *lines.firsts(self._store, user))
        user.queue.users.changed(user)

    def class_of(self, request: Request) -> RequestClass:
        """For one that its user's limit keeps out of any, this makes one that is only to be read."""
        queue, line = request.pods[0].queue, request.line
        assert queue is not None
        if line is None or line.filed:
            return queue.classes[line.filed.key if line and line.filed else request.key]
        waiting = RequestClass(queue, line.limited_key)
        waiting.requests, waiting.blocked = [request], Blocked("limit")
        waiting.assignments = flavors.assignments(queue, waiting.key, self._is_feasible)
        waiting.feasible = list(filter(self._is_feasible, waiting.assignments))
        return waiting

    def _replace(self, queue: Queue, old: Sequence[Request], new: Sequence[Request]) -> None:
        store, firsts = self._store, dict[RequestClass, Request | None]()
        for requests, sign in ((old, -1), (new, 1)):
            for request in requests:
                store.work["filings"] += 1
                if (waiting := queue.classes.get(request.key)) is None:
                    waiting = queue.classes[request.key] = RequestClass(queue, request.key)
                firsts.setdefault(waiting, waiting.first if waiting.requests else None)
                request.key = waiting.key  # an equal one, of which there need not be many
                sort_in(waiting.requests, request, _ORDER, sign)
                waiting.repeats += sign * request.repeats
        for waiting, first in firsts.items():
            store.stale_demand[queue] = None
            if not waiting.requests:
                del queue.classes[waiting.key]
                self._retire(waiting)
            elif first is None:
                self._assign(waiting)
            elif first is not waiting.first:
                store.changes.queues[queue] = None
                if first.pods[0] is not waiting.first.pods[0]:
                    waiting.search_at = waiting.search_gap = 0
                    self.activate(waiting)

    def activate(self, waiting: RequestClass, *, afresh: bool = True) -> None:
        if waiting.feasible:
            self.active[waiting] = afresh or self.active.get(waiting, False)

    def park(self, waiting: RequestClass, cause: Literal["limit", "behind", "room"]) -> Blocked:
        self.active.pop(waiting, None)
        if waiting.blocked is None or waiting.blocked.cause != cause:
            self.unpark(waiting)
            waiting.blocked, self.parked[waiting] = Blocked(cause), None
            for shape in _shapes(waiting) if cause == "room" else ():
                self._by_shape.setdefault(shape, {})[waiting] = None
        return waiting.blocked

    def unpark(self, waiting: RequestClass) -> None:
        if waiting.blocked is not None:
            for shape in _shapes(waiting) if waiting.blocked.cause == "room" else ():
                del self._by_shape[shape][waiting]
                if not self._by_shape[shape]:
                    del self._by_shape[shape]
            del self.parked[waiting]
            waiting.blocked = None
            self._without_victims.pop(waiting, None)

    def disentitle(self, waiting: RequestClass) -> None:
        if waiting.reservation:
            self._store.reserve(waiting.reservation, [])
            self._store.timers.set(waiting.reservation, NEVER)
        waiting.entitlements, waiting.rank, waiting.reservation = [], LAST, None
        self.lending.pop(waiting, None)

    def found_no_victims(self, waiting: RequestClass, until: float, now: float) -> None:
        """It searches again at `until`, or when there may be more to take."""
        waiting.borrowed = self.borrowed
        waiting.search_gap = min(max(2 * waiting.search_gap, _FIRST_GAP_SECONDS), _LONGEST_GAP_SECONDS)
        waiting.search_at = min(now + waiting.search_gap, max(until, now + _FIRST_GAP_SECONDS))
        self._store.timers.set(waiting, max(until, waiting.search_at))
        self._without_victims[waiting] = None

    def reconsider(self, changes: Changes) -> Iterator[None]:
        """After a change of rules or nodes: which requests could ever run."""
        has_changed = (changes.capacity and self._has_capacity_changed()) or changes.rules
        changes.capacity = changes.rules = False
        for queue in self._store.tree.tenants.values() if has_changed else ():
            for waiting in list(queue.classes.values()):
                self._assign(waiting)
            yield

    def wake(self, changes: Changes, now: float) -> Iterator[None]:
        """Activate the classes that these changes concern, but for those that room alone would wake."""
        moved: dict[Queue, Amounts] = {}
        for queue in changes.queues:
            for waiting in queue.classes.values():
                if waiting.blocked and (waiting.blocked.cause != "room" or waiting.has_own_limits):
                    self.activate(waiting)
            if (excess := queue.excess()) != self.borrowed.get(queue, {}):
                moved[queue] = excess
            yield
        for waiting in self.lending if changes.oldest_gone < NEVER else ():
            if waiting.reservation and changes.oldest_gone <= waiting.reservation.staying:
                self.activate(waiting)
        for waiting in self.parked if changes.idle else ():
            self.activate(waiting, afresh=False)
        for waiting, at in list(self._search_again(changes, moved, now)):
            self._search_by(waiting, at, now)

    def _search_by(self, waiting: RequestClass, at: float, now: float) -> None:
        """Have one that has found no victims search again."""
        if waiting not in self._without_victims:
            return
        if at <= now:
            del self._without_victims[waiting]
        if (at := max(at, waiting.search_at)) <= now:
            self.activate(waiting, afresh=False)
        else:
            self._store.timers.set_by(waiting, at)

    def _search_again(
        self, changes: Changes, moved: dict[Queue, Amounts], now: float
    ) -> Iterator[tuple[RequestClass, float]]:
        """The classes that could now find victims, or could once a new pod has run long enough.

        `moved` has the tenants that are above their shares by another amount than before.
        """
        tree, old = self._store.tree, self.borrowed
        if moved:
            self.borrowed = {q: n for q, n in (old | moved).items() if n and tree.tenants.get(q.name) is q}
        grown = [(q, r, n) for q in moved for r, n in moved[q].items() if n > old.get(q, {}).get(r, 0)]
        started = [tenant for tenant in changes.started if tenant in self.borrowed]
        soonest = now + min(map(tree.min_runtime, started), default=NEVER)
        for waiting in self._without_victims if changes.victims or grown or changes.started else ():
            lacking = {name for each in waiting.entitlements for name in each.lacking}
            has_more = (r in lacking and n > waiting.borrowed.get(q, {}).get(r, 0) for q, r, n in grown)
            if changes.victims or any(has_more):
                yield waiting, now
            elif started:
                yield waiting, soonest
            elif changes.started and any(each.guarantee for each in waiting.queue.path):
                yield waiting, now + min(map(tree.min_runtime, changes.started))
        for waiting in self._without_victims if changes.started else ():
            if any(each.queue in changes.started for each in waiting.guests):
                yield waiting, now
        for tenant in {**changes.queues, **changes.started}:  # its own pods, by priority or for a user
            if tenant.users.rules or (tenant.rules and tenant.rules.job_order == "Priority"):
                yield from ((waiting, now) for waiting in tenant.classes.values())

    def could_use_room(self, gained: int) -> Iterator[RequestClass]:
        """The parked classes that could use some room, now that these nodes have more."""
        for shape, parked in self._by_shape.items():
            if self._has_room(shape, FIRST):
                yield from parked
            elif self._has_part(shape, gained, FIRST):
                yield from (each for each in parked if each.entitlements)

    def could_gain(self, waiting: RequestClass, gained: int, in_vain: dict[object, Rank]) -> bool:
        """A quick test of whether one of those is still worth an attempt.

        What finds no room finds none at a later rank. `in_vain` has that, until a node changes.
        """
        rank, is_reserving = waiting.rank, waiting.entitlements and waiting not in self.lending
        nodes = gained if is_reserving else 0
        by = (
            backfill.ends_by(waiting.first.pods, self._store.now)
            if waiting.key.limit and waiting.requests
            else NEVER
        )
        for shape in _shapes(waiting):
            if rank < in_vain.get(key := (shape, by, bool(nodes)), _PAST_LAST):
                if self._has_room(shape, rank, by) or self._has_part(shape, nodes, rank):
                    return True
                in_vain[key] = rank
        return False

    def fits_ever(self, needs: Needs) -> bool:
        if needs not in self._fit_ever:
            if len(self._fit_ever) > 2 * (len(self.parked) + len(self.active)) + 4096:
                self._fit_ever, self._store.changes.rules = {}, True
            self._fit_ever[needs] = placement.place(Transaction(self._store, FIRST, When.EVER), needs)
        return self._fit_ever[needs]

    def _has_capacity_changed(self) -> bool:
        known, self._fit_ever = self._fit_ever, {}
        return any([self.fits_ever(needs) != fitted for needs, fitted in known.items()])  # noqa: C419

    def _is_feasible(self, asked: Assignment) -> bool:
        return self.fits_ever(asked.needs) and limits.for_ever(asked) is None

    def _assign(self, waiting: RequestClass) -> None:
        queue, old = waiting.queue, {(each.keys, bool(each.of_pool)): each for each in waiting.assignments}
        found = flavors.assignments(queue, waiting.key, self._is_feasible)
        waiting.assignments = [old.get((each.keys, bool(each.of_pool)), each) for each in found]
        if (feasible := list(filter(self._is_feasible, waiting.assignments))) != waiting.feasible:
            self._retire(waiting)
            waiting.feasible, self._store.stale_demand[queue] = feasible, None
            for line in filter(None, (each.line for each in waiting.requests if queue.users.rules)):
                queue.users.changed(line.user)
            if feasible and waiting.key.role == "worker":
                queue.waiting_workers[waiting] = None
        self.activate(waiting)

    def _retire(self, waiting: RequestClass) -> None:
        self.unpark(waiting)
        self.disentitle(waiting)
        self.active.pop(waiting, None)
        waiting.feasible, queue = [], waiting.queue
        queue.waiting_workers.pop(waiting, None)
        self._store.timers.set(waiting, NEVER)
        self._store.changes.queues[queue] = None

    def _has_room(self, shape: Shape, rank: Rank, ends_by: float = NEVER) -> bool:
        nodes = self._store.nodes
        for node in nodes.free.fitting(shape):
            if not node.reserved or shape.times_in(
                unreserved(node, node.free, rank, as_guest=True, ends_by=ends_by)
            ):
                return True
        return nodes.is_elastic(shape)

    def _has_part(self, shape: Shape, nodes: int, rank: Rank) -> bool:
        rooms = (unreserved(node, node.free, rank) for node in self._store.nodes.of(nodes & shape.nodes.bits))
        return any(all(left.get(name, 0) > 0 for name in shape.requests) for left in rooms)


def _shapes(waiting: RequestClass) -> dict[Shape, None]:
    return {shape: None for asked in waiting.feasible for shape, _ in asked.needs}
