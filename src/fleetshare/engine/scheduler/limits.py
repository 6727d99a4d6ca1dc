"""Each limit as one check."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.model import Items
from fleetshare.engine.scheduler.nodes import PLENTY
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.workloads import by_limit
from fleetshare.engine.usage import Spent

Kind = Literal[
    "user", "hard", "tenant", "fleet part", "assured", "assured part", "budgets", "heads",
    "group", "pool", "guarantees", "assured jointly", "spent", "reserved",
]  # fmt: skip
OF_USE = ("user", "hard", "tenant", "fleet part")
"""A tenant's own limits that any pod of its can count against, until it is gone."""
_PASSING = ("budgets", "spent")
_PART_FOR_HEADS = 4


class Limit(NamedTuple):
    """A limit on a total, and what a request would add to that."""

    kind: Kind
    queue: Queue
    asked: Amounts
    used: Amounts
    most: Amounts
    name: str = ""
    """Of a hard limit, or a user."""

    def exceeded(self) -> list[str]:
        used, most = self.used, self.most
        return [key for key, n in self.asked.items() if key in most and used.get(key, 0) + n > most[key]]

    def less(self, records: Iterable[Record]) -> "Limit":
        """One of a tenant's own, as it is once these pods are gone."""
        used = dict(self.used)
        for each in records if self.kind in OF_USE else (p for p in records if p.key.non_preemptible):
            if self.kind == "hard":
                resources.add(used, dict(dict(each.key.charges).get(self.name, ())), -1)
            elif self.kind != "user" or each.alike.user == self.name:
                resources.add(used, each.requests, -1)
        return self._replace(used=used)

    def without(self, record: Record) -> "Limit":
        """Likewise of any kind, for one pod below its queue."""
        if self.kind not in ("group", "pool"):
            return self.less([record])
        resources.add(used := dict(self.used), record.requests, -1)
        return self._replace(used=used)

    def leaves_room(self, later: Assignment) -> bool:
        """Whether its request would still fit it, after a later one."""
        after = self._replace(asked=self.charge_of(later), used=resources.total(self.used, self.asked))
        return self.asked.keys().isdisjoint(after.exceeded())

    def charge_of(self, other: Assignment) -> Amounts:
        return other.charges.get(self.name, {}) if self.kind == "hard" else other.requests


def first_exceeded(limits: Iterable[Limit]) -> Limit | None:
    return next(filter(Limit.exceeded, limits), None)


def barring(asked: Assignment) -> Limit | None:
    """The first of its tenant's own that it would pass."""
    return first_exceeded(own(asked))


def own(asked: Assignment, *, of_fleet: bool = False) -> Iterator[Limit]:
    """Those that only the tenant's own pods count against. With `of_fleet` all of each, not our part."""
    tenant, key = asked.queue, asked.of_class
    if asked.ungated or tenant.rules is None:
        return
    fleet, hard = tenant.rules.fleet, tenant.rules.hard
    if key.users and not asked.restores:
        yield from of_users(asked, key.users)
    for name, charged in asked.charges.items():
        yield Limit("hard", tenant, charged, tenant.charged.get(name, {}), hard.get(name, {}), name)
    if (most := fleet.limit if fleet and of_fleet else tenant.limit) and (fleet or not asked.restores):
        kind: Kind = "fleet part" if fleet and not of_fleet else "tenant"
        bounds = most if fleet else _widened(most, asked)
        yield Limit(kind, tenant, asked.requests, _promised(tenant, most), bounds)
    if tenant.spent and (found := _past_budget(asked)):
        yield found
    if key.role == "head":
        yield Limit("heads", tenant, {"": 1}, {"": PLENTY * _bars_heads(asked)}, {"": PLENTY})
    if tenant.by_budget and not (key.completes_gang or asked.restores):
        used = {name: tenant.counted(name) for name in tenant.overprotected()}
        yield Limit("budgets", tenant, asked.of_pool, used, {r: tenant.may_protect()[r] for r in used})
    if not asked.non_preemptible:
        return
    if fleet:
        most = _assured_in_fleet(asked, fleet.guarantee if of_fleet else fleet.firm)
        kind = "assured" if of_fleet else "assured part"
        yield Limit(kind, tenant, asked.non_preemptible, tenant.non_preemptible, most)
    else:
        yield _protecting(tenant, asked.non_preemptible, partial(_assured, asked))


def spent(asked: Assignment) -> Spent | None:
    """A budget that is used up in what it asks for. Of several, one that stops it."""
    found = (each for each in asked.queue.spent if not each.hours.keys().isdisjoint(asked.requests))
    return max(found, key=lambda each: (each.stops, each.until), default=None)


def _past_budget(asked: Assignment) -> Limit | None:
    """With `Borrow` it bars only what could not be reclaimed, beyond the guarantee."""
    tenant, key, budget = asked.queue, asked.of_class, spent(asked)
    goes_on = key.completes_gang or key.role == "worker" or asked.keys[0][0].replaces
    if budget is None or goes_on:
        return None
    if budget.stops:
        return Limit("spent", tenant, asked.requests, {}, dict.fromkeys(budget.hours, 0))
    own = resources.with_totals(tenant.fleet.guarantee if tenant.fleet else tenant.guarantee)
    most = {name: own.get(name, 0) for name in budget.hours}
    return Limit("spent", tenant, asked.non_preemptible, tenant.non_preemptible, most)


def of_users(asked: Assignment, parts: Iterable[tuple[str, Items]]) -> Iterator[Limit]:
    """Each user's part counts as being of every model that the request is given."""
    users, models = asked.queue.users, resources.only_models(asked.requests)
    for name, items in parts:
        user, part = users.by_name.get(name), dict(items)
        part |= {r: min(n, part.get(resources.plain(r), 0)) for r, n in models.items()}
        most = _widened(users.rules_of(name).limit, asked)
        yield Limit("user", asked.queue, part, user.taken if user else {}, most, name)


def shared(asked: Assignment) -> Iterator[Limit]:
    """Those of its groups, and the pool. A surge passes them, but not what others keep of the pool."""
    root = asked.queue.path[-1]
    for queue in () if asked.ungated or asked.restores else asked.queue.path[1:]:
        if most := queue.limit:
            amounts = asked.of_pool if queue is root else asked.requests
            used = {name: queue.taken(name) for name in amounts if name in most}
            if queue.kept:
                resources.add(used, kept(asked, queue))
            yield Limit("pool" if queue is root else "group", queue, amounts, used, _widened(most, asked))
    if root.kept and asked.surges and not asked.ungated and (others := kept(asked, root)):
        used = resources.total(root.used, root.terminating, root.used_by_quotas, others)
        yield Limit("pool", root, asked.of_pool, used, {name: root.limit[name] for name in others})


def kept(asked: Assignment, queue: Queue) -> Amounts:
    """What the other tenants below a queue keep idle. What its own tenant keeps is its own in any case.

    No pod is evicted to fill a `keep`. So only what is idle counts, beside what victims have left for others.
    """
    own, found = asked.queue.kept, {}
    for name, amount in queue.kept.items():
        if name in queue.limit and asked.of_pool.get(name, 0) > own.get(name, 0):
            freed = max(0, queue.nominated.get(name, 0) - queue.going.get(name, 0))
            found[name] = max(
                0, min(amount - own.get(name, 0), queue.limit[name] - queue.taken(name) - freed)
            )
    return found


def is_kept_for(asked: Assignment) -> bool:
    named = asked.queue.keep.keys() & asked.of_pool.keys()
    return bool(named) and all(asked.of_pool[name] <= asked.queue.kept.get(name, 0) for name in named)


def past_the_gate(tenant: Queue, amounts: Amounts) -> Iterator[Limit]:
    """For what cannot wait, nor be evicted: the `limit` of a tenant and of its groups, and `assured` GPUs."""
    for queue in tenant.path[:-1]:
        kind: Kind = "group" if queue is not tenant else "fleet part" if tenant.fleet else "tenant"
        yield Limit(kind, queue, amounts, _promised(queue, queue.limit), queue.limit)
    yield _protecting(tenant, resources.only_gpus(amounts), dict)


def for_ever(asked: Assignment, *, of_fleet: bool = False) -> Limit | None:
    """One that would keep it out even if no Queue tenant ran anything."""

    def never_lent(queue: Queue) -> Amounts:
        resources.add(found := resources.total(queue.set_aside, queue.keep), asked.queue.keep, -1)
        return found

    alone = (each._replace(used={}) for each in own(asked, of_fleet=of_fleet) if each.kind not in _PASSING)
    return first_exceeded(alone) or first_exceeded(
        x._replace(used=never_lent(x.queue)) for x in shared(asked)
    )


def is_overdrawn(
    asked: Assignment, going: Iterable[Record] = (), users: Iterable[tuple[str, Items]] = ()
) -> bool:
    """For a request that is nominated, and so is counted already: whether its own limits are passed."""
    every = chain(own(asked), () if asked.ungated or asked.restores else of_users(asked, users))
    limits = (x.less(going) if x.kind in OF_USE else x for x in every if x.kind not in _PASSING)
    return any(each._replace(asked=dict.fromkeys(each.asked, 0)).exceeded() for each in limits)


def beside_guarantees(asked: Assignment, used: Amounts | None = None) -> Limit | None:
    """One that it would pass, with `used`, if all others had what they want of their guarantees."""
    others = dict(used or {})
    for member, queue in pairwise(asked.queue.path):
        resources.add(others, queue.owed_members)
        resources.add(others, member.owed, -1)
        if (limit := Limit("guarantees", queue, asked.of_pool, others, queue.limit)).exceeded():
            return limit
    return None


def workers_wait(asked: Assignment) -> bool:
    return any(each.key.priority >= asked.of_class.priority for each in asked.queue.waiting_workers)


def _promised(queue: Queue, names: Iterable[str]) -> dict[str, int]:
    return {name: queue.taken(name) + queue.nominated.get(name, 0) for name in names}


def _widened(most: Amounts, asked: Assignment) -> Amounts:
    if not (beyond := asked.beyond):
        return most
    return {key: n if n == PLENTY else n + beyond.get(key, 0) for key, n in most.items()}


def _bars_heads(asked: Assignment) -> bool:
    """While workers wait; or while heads that have none yet would take much of what the tenant can get."""
    tenant, root = asked.queue, asked.queue.path[-1]
    if (wait := workers_wait(asked)) or not tenant.lone_heads or tenant.rules is None:
        return wait
    left = {r: whole - root.taken(r) + tenant.used.get(r, 0) for r, whole in root.limit.items()}
    most = {name: max(tenant.rules.fixed_share.get(name, 0), amount) for name, amount in left.items()}
    for queue in tenant.path[:-1]:
        resources.tighten(most, queue.limit)
    most |= by_limit(tenant.rules.hard.items())
    more = asked.of_pool | by_limit(asked.charges.items())
    lone = resources.total(tenant.lone_heads, more)
    return any(_PART_FOR_HEADS * lone[name] > most[name] for name in most.keys() & more.keys())


def _protecting(tenant: Queue, amounts: Amounts, widened: Callable[[Amounts], Amounts]) -> Limit:
    """The limit on pods that are not preemptible. Nothing that its group has keeps it from its own part."""
    if (joint := tenant.joint) is None:
        return Limit("assured", tenant, amounts, tenant.non_preemptible, widened(tenant.assured))
    most, others = widened(joint.most(tenant)), joint.of_others(tenant)
    own = widened(dict.fromkeys(most, 0) | joint.own[tenant])
    others = {r: min(n, most[r] - own[r]) if own.get(r) else n for r, n in others.items()}
    return Limit("assured jointly", tenant, amounts, resources.total(tenant.non_preemptible, others), most)


def _assured(asked: Assignment, most: Amounts) -> Amounts:
    """A drain may restore what it had. An update may add one pod, which no other's guarantee could need."""
    tenant = asked.queue
    if asked.surges:
        before, beyond = dict(asked.surge.protected), asked.beyond
        most = {name: max(amount, before.get(name, 0)) for name, amount in most.items()}
        most = {
            r: max(n, min(n + beyond.get(r, 0), tenant.unpromised.get(r, PLENTY))) for r, n in most.items()
        }
    if (use := tenant.advance) and 0 < asked.of_class.limit <= use.time_left:
        most = {name: amount + use.room.get(name, 0) for name, amount in most.items()}
    if any("/" in name for name in asked.non_preemptible):  # its node's CPU is not assured of yet
        return {name: amount for name, amount in most.items() if tenant.path[-1].limit.get(name) != PLENTY}
    return most


def _assured_in_fleet(asked: Assignment, guarantee: Amounts) -> Amounts:
    """Only what is guaranteed, and with that the CPU and memory to run it."""
    most, pool = resources.with_totals(guarantee), asked.queue.path[-1].limit
    is_covered = not most.keys().isdisjoint(asked.non_preemptible)
    for name in asked.non_preemptible.keys() & pool.keys() - most.keys():
        if not (is_covered and (resources.plain(name) in guarantee or not resources.is_device(name))):
            most[name] = 0
    return most
