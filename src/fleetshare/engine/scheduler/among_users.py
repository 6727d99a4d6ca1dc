"""Reclaim inside a tenant: for a job within its user's share, from the users who are above theirs."""

from collections.abc import Iterator
from math import floor

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import entitlement, limits
from fleetshare.engine.scheduler.entitlement import Entitlement, Tier
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.nodes import NodeState
from fleetshare.engine.scheduler.pending import NoVictim, RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.transaction import Transaction
from fleetshare.engine.scheduler.users import User
from fleetshare.engine.scheduler.victims import Borrowers, ByPriority
from fleetshare.engine.scheduler.workloads import Unit


def contended(store: Store, asked: Assignment) -> list[str]:
    """The resources for which it competes with its tenant's other users, whatever the model.

    None if it waits under a limit that their pods don't count against.
    """
    if (limit := limits.barring(asked)) is None:
        names = entitlement.judge(store, asked, {}).lacking
    elif limit.kind in limits.OF_USE and limit.kind != "user":
        names = [key.removeprefix("requests.").removeprefix("limits.") for key in limit.exceeded()]
    else:
        return []
    return [r for r in dict.fromkeys(map(resources.plain, names)) if r in store.tree.rules.pool]


def ways(store: Store, waiting: RequestClass, now: float) -> list[Entitlement]:
    """Those in which its first request stays within its user's share, while another user is above theirs."""
    users, line, found = waiting.queue.users, waiting.first.line, list[Entitlement]()
    if users.rules is None or line is None or waiting.ungated or not waiting.queue.preemptible.pods:
        return found
    for asked in waiting.feasible:
        names = contended(store, asked)
        has_victims = any(users.has_more_than(line.user, asked.of_pool, name) for name in names)
        if has_victims and users.is_within(line.user, asked.of_pool, names):
            found.append(Entitlement(Tier.BORROWING, asked, names, False))
    if found and line.user.owed_since is None:
        line.user.owed_since = now
    elif not found and line is min(line.user.lines.values(), key=lambda each: each.requests[0].own_order):
        line.user.owed_since = None
    return found


class AmongUsers(ByPriority):
    def __init__(self, trial: Transaction, way: Entitlement, waiting: RequestClass, now: float) -> None:
        super().__init__(trial, way, waiting, now)
        self._users, rules = waiting.queue.users, self.tree.rules
        self.user = user = self._users.get(self._user)
        self.since = max(waiting.first.since, now if user.owed_since is None else user.owed_since)
        self.any_size = rules.patient or now >= self.since + rules.reclaim_within
        self._level = self._level_of(user, resources.total(user.counted, way.asked.of_pool))
        self._excess: dict[str, Amounts] = {}

    @property
    def due(self) -> float:
        return self._patience_ends()

    def candidates(self, borrowers: Borrowers, below: Queue | None) -> Iterator[Record]:
        return (each for each in super().candidates(borrowers, below) if self._excess_of(each.alike.user))

    def on(self, node: NodeState, borrowers: Borrowers) -> list[Record]:
        return [each for each in super().on(node, borrowers) if self._excess_of(each.alike.user)]

    def _is_due(self, tenant: Queue, unit: Unit, amounts: Amounts) -> bool:
        holders = {each.alike.user for each in unit if not each.of_pool.keys().isdisjoint(self.lacking)}
        stays = any(each.alike.user == self._user or each.alike.bump.by_admin for each in unit)
        return not stays and bool(holders) and all(self._may_lose(name, unit) for name in holders)

    def _may_lose(self, name: str, unit: Unit) -> bool:
        lost, amounts = (
            resources.total(*(each.of_pool for each in pods if each.alike.user == name))
            for pods in (() if self.as_one else self.trial.victims, unit)
        )
        judged = [r for r in self.lacking if r in amounts]
        judged, excess = [r for r in judged if resources.is_device(r)] or judged, self._excess_of(name)
        if not (above := {r: n for r in judged if (n := excess.get(r, 0) - lost.get(r, 0)) > 0}):
            return False
        # Room was gathered for a job that is larger than its user's share, and would be again.
        user = self._users.get(name)
        is_last = all(amounts[r] > max(n, self._users.share(user, r)) for r, n in above.items())
        if is_last and not self.user.counted.keys().isdisjoint(above):
            return self._pass_over(NoVictim("one large job"))
        if self.any_size or (not is_last and any(amounts[r] <= 2 * n for r, n in above.items())):
            return True
        return self._pass_over(NoVictim("too large"), self.since + self.tree.rules.reclaim_within)

    def _excess_of(self, name: str) -> Amounts:
        """Nothing unless they have more than the request's user will. So no two evict each other in turn."""
        if name not in self._excess:
            user, found = self._users.get(name), {}
            for r in self.lacking if self._level_of(user, user.counted) > self._level else ():
                confirmed = user.counted.get(r, 0) - user.unconfirmed.get(r, 0)
                found[r] = confirmed - self._users.share(user, r, floor)
            self._excess[name] = {r: n for r, n in found.items() if n > 0}
        return self._excess[name]

    def _level_of(self, user: User, use: Amounts) -> tuple[bool, float]:
        return not user.rules.weight, self.tree.measure.dominant(use) / (
            (user.rules.weight or 1) * user.factor
        )
