"""The order in which a tenant's waiting jobs start, if its running jobs end in the order that they began.

Among users that matters, since each job that ends brings its user's turn nearer. A service never ends, and
what is reclaimed from other users comes before any end. Nodes are left out of it.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter, itemgetter

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import among_users, lines
from fleetshare.engine.scheduler.pending import Pending
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.scheduler.workloads import ClassKey, PodSet, Request

_LONG_LINE = 1000
_DIGITS = 9  # so that equal sums of parts of the pool compare equal


def of(store: Store, pending: Pending, tenant: Queue) -> list[Request]:
    """Those that are behind the gate and could run."""
    by_user = {user: _own(pending, user) for user in tenant.users.by_name.values()}
    if tenant.users.rules:
        return _Turns(store, pending, tenant, by_user).play()
    able = (each for each in tenant.classes.values() if each.feasible and not each.ungated)
    found = [(each.order, each) for waiting in able for each in waiting.requests if each.line is None]
    for own in by_user.values():
        found += zip(lines.held_back(own), own)
    return [each for _, each in sorted(found, key=itemgetter(0))]


def recent_places(store: Store, pending: Pending, tenant: Queue, now: float) -> dict[PodSet | None, int]:
    """How many jobs are ahead of each. A long line is kept a moment, or all its Events would each play it."""
    if now >= tenant.users.places_until:
        jobs = dict.fromkeys(each.pods[0].pod_set for each in of(store, pending, tenant))
        found = {each: ahead for ahead, each in enumerate(jobs)}
        if len(found) < _LONG_LINE:
            tenant.users.places = {}
            return found
        tenant.users.places, tenant.users.places_until = found, now + len(found) / _LONG_LINE
    return tenant.users.places


def _own(pending: Pending, user: User) -> list[Request]:
    able = (x for x in user.lines.values() if not x.key.ungated and pending.class_of(x.requests[0]).feasible)
    return sorted((each for line in able for each in line.requests), key=lines.OWN_ORDER)


@dataclass(slots=True, eq=False)
class _Player:
    user: User
    waiting: deque[Request]
    used: float = 0
    """As a part of the pool."""
    taken: dict[str, int] = field(default_factory=dict)
    turn: float = 0
    repeats: int = 0
    """How many more pods of the job that last started go before their next."""

    @property
    def order(self) -> tuple[float, ...]:
        weight, factor = self.user.rules.weight, self.user.factor
        used = round(self.used / ((weight or 1) * factor), _DIGITS)
        return *self.waiting[0].order[:2], not weight, used, -factor, self.turn


class _Turns:
    def __init__(
        self, store: Store, pending: Pending, tenant: Queue, by_user: dict[User, list[Request]]
    ) -> None:
        self._store, self._pending, self._measure, self._tenant = store, pending, store.tree.measure, tenant
        self._players = {u.name: _Player(u, deque(own), turn=u.level[-1]) for u, own in by_user.items()}
        self._turns = count(int(max((each.turn for each in self._players.values()), default=0)) + 1)
        self._sizes: dict[int, float] = {}
        self._heap: list[tuple[tuple[float, ...], str]] = []
        self._running = deque[tuple[_Player, Amounts]]()
        own = store.pods.get(tenant.name, {}).values() if any(by_user.values()) else ()
        for pod in sorted((p for p in own if p.node or p.nomination), key=attrgetter("running_since")):
            if (player := self._players.get(pod.alike.user)) and not (pod.is_going or pod.alike.of_node):
                self._count(player, pod.of_pool, 1, ends=pod.alike.loses_work)
        for player in self._players.values():
            self._enter(player)

    def play(self) -> list[Request]:
        found, free, last = list(self._reclaiming()), 0.0, dict[_Player, Amounts]()
        goes_whole = self._tenant.rules is not None and self._tenant.rules.job_order != "DRF"
        while (player := self._next(last)) or self._running:
            amounts = _amounts(player, last) if player else {}
            if self._running and (player is None or round(free - self._size(amounts), _DIGITS) < 0):
                player, amounts = self._running.popleft()
                sign = -1
            else:
                assert player is not None
                if player.repeats:
                    player.repeats -= 1
                else:
                    found.append(request := player.waiting.popleft())
                    player.repeats, last[player] = (request.repeats - 1) * goes_whole, amounts
                sign = 1
            free, player.turn = max(0, free - sign * self._size(amounts)), next(self._turns)
            self._count(player, amounts, sign)
            self._enter(player)
        return found + [each for player in self._players.values() for each in player.waiting]

    def _reclaiming(self) -> Iterator[Request]:
        """Those that are within their user's share while another user is above theirs."""
        users, more, others = self._tenant.users, dict[_Player, Amounts](), list[_Player]()
        contended: dict[ClassKey, list[str]] = {}
        while self._store.tree.rules.evict and self._tenant.preemptible.pods and (player := self._next({})):
            first = player.waiting[0]
            if first.pods[0].alike.bump.by_admin:
                break
            heappop(self._heap)
            after = resources.total(more.get(player, {}), amounts := _amounts(player, {}))
            if (names := contended.get(first.key)) is None:
                names = contended[first.key] = self._contended(first)
            is_within = users.is_within(player.user, after, names)
            if is_within and any(users.has_more_than(player.user, after, each) for each in names):
                more[player], player.turn = after, next(self._turns)
                yield player.waiting.popleft()
                self._count(player, amounts, 1)
                self._enter(player)
            else:
                others.append(player)
        for player in others:
            self._enter(player)

    def _contended(self, request: Request) -> list[str]:
        asked = self._pending.class_of(request).feasible[0]
        return among_users.contended(self._store, asked)

    def _next(self, last: dict[_Player, Amounts]) -> _Player | None:
        """The first whose limit has room for their next job."""
        while self._heap:
            order, name = self._heap[0]
            player = self._players[name]
            if player.waiting and order[-1] == player.turn:
                amounts, limit = _amounts(player, last), player.user.rules.limit
                if all(player.taken.get(r, 0) + amounts[r] <= n for r, n in limit.items() if r in amounts):
                    return player
            heappop(self._heap)
        return None

    def _enter(self, player: _Player) -> None:
        if player.waiting:
            heappush(self._heap, (player.order, player.user.name))

    def _count(self, player: _Player, amounts: Amounts, sign: int, *, ends: bool = True) -> None:
        player.used += sign * self._size(amounts)
        if player.user.rules.limit:
            resources.add(player.taken, amounts, sign)
        if sign > 0 and ends:
            self._running.append((player, amounts))

    def _size(self, amounts: Amounts) -> float:
        """Alike pods share one map, which outlasts this."""
        if not amounts:
            return 0
        if (found := self._sizes.get(id(amounts))) is None:
            found = self._sizes[id(amounts)] = self._measure.dominant(amounts)
        return found


def _amounts(player: _Player, last: dict[_Player, Amounts]) -> Amounts:
    line = player.waiting[0].line
    assert line is not None
    return last[player] if player.repeats else line.amounts
