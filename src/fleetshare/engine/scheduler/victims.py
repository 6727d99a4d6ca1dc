"""Who may be evicted: by reclaim, and by priority."""

from collections.abc import Container, Iterable, Iterator
from functools import partial
from heapq import merge
from operator import itemgetter

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import entitlement, limits
from fleetshare.engine.scheduler.entitlement import Entitlement
from fleetshare.engine.scheduler.nodes import PLENTY, NodeState, Shape
from fleetshare.engine.scheduler.pending import NoVictim, RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.rate_limit import charged
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import Transaction
from fleetshare.engine.scheduler.workloads import Unit, by_limit, started, unit_of

_MOST_NAMED = 3
Borrowers = dict[Queue, float]
"""Tenants, each with when a pod of its must have started to have run for `minRuntime`."""


class Rule:
    """What protects a pod from every kind of eviction. For one search."""

    def __init__(self, trial: Transaction, now: float) -> None:
        self.trial, self.now, self.tree = trial, now, trial.store.tree
        self.reasons: dict[NoVictim, None] = {}
        """Why pods that it would otherwise take were passed over."""
        self.until = NEVER
        """When the first of those ends that end by themselves."""
        self.capped_until = now
        """Until then the cap on evictions lets no pod go that has a node."""
        self.needed_at = now
        """A CapacityReservation that has ended by then protects no pod."""
        self.idle: Container[Record] = ()
        """Nor does any protect these."""

    def allows(self, tenant: Queue, unit: Unit, since: float) -> bool:
        """`minRuntime` counts from `since`."""
        if why := next((each.alike.non_preemptible for each in unit if each.key.non_preemptible), ""):
            return self._pass_over(NoVictim("non-preemptible", why))
        use = None if any(each in self.idle for each in unit) else tenant.advance
        if use and use.end > self.needed_at and not use.pods.isdisjoint(unit):
            return self._pass_over(NoVictim("reserved"))
        if not self._has_run(tenant, since, is_charged=bool(charged(unit))):
            return False
        for past in (each.history for each in unit if each.history):
            if past.not_before > self.now:
                return self._pass_over(NoVictim("refused", past.failure), past.not_before)
        if covering := self.trial.budgets(unit):
            spent = self.trial.spent().copy()
            for name, allowed in covering:
                spent[name] += 1
                if spent[name] > allowed:
                    return self._pass_over(NoVictim("budget", name))
        return True

    def _has_run(self, tenant: Queue, since: float, *, is_charged: bool) -> bool:
        least = self._min_runtime(tenant)
        if since + least > self.now:
            return self._pass_over(NoVictim("min runtime", least), since + least)
        rate = NoVictim("rate", self.tree.rules.evictions_a_minute)
        return not is_charged or self.capped_until <= self.now or self._pass_over(rate, self.capped_until)

    def _min_runtime(self, tenant: Queue) -> float:
        return self.tree.min_runtime(tenant)

    def _pass_over(self, why: NoVictim, until: float = NEVER) -> bool:
        self.reasons[why], self.until = None, min(self.until, until)
        return False


class Reclaim(Rule):
    """The guests in a request's room, and the pods of tenants that are above their share in what it lacks."""

    def __init__(self, trial: Transaction, way: Entitlement, waiting: RequestClass, now: float) -> None:
        super().__init__(trial, now)
        self.asked, self.lacking, tenant = way.asked, way.lacking, way.asked.queue
        self.since, rules = waits_since(waiting), self.tree.rules
        self.guaranteed = next(filter(self._is_owed, tenant.path[:-1]), None)
        """The queue whose guarantee the request is within, if any is."""
        self.any_size = rules.patient or now >= self.since + rules.reclaim_within
        """Whether a victim may take its tenant further below its share than that was above."""
        self.as_one = False
        """Whether a tenant's pods count as one such victim. Only thus can some nodes be cleared."""
        self.last_resort_at = self.since + rules.min_runtime
        """By then every borrower that it found running could be taken, so no patience would help."""
        self.tenants: dict[Queue, None] = {}
        """Those that may have a victim."""
        self.guests: dict[Record, None] = {}

    @property
    def due(self) -> float:
        return self._patience_ends()

    def _patience_ends(self) -> float:
        """With `Patient`: when its GPUs times its wait equal the work that its victims had done before."""
        rules, size = self.tree.rules, sum(shape.gpus * count for shape, count in self.asked.needs)
        if not rules.patient:
            return self.since
        borrowers = (
            p for p in self.trial.victims if p.queue and not (p in self.guests or self.is_needed(p.queue))
        )
        ran = [(each, max(0, self.since - each.running_since)) for each in borrowers if each.bound_to]
        if size:
            work = sum(each.gpus_at_work * seconds for each, seconds in ran)
        else:  # so it is measured in what it lacks
            size = self.asked.of_pool[name := self.lacking[0]]
            work = sum(each.requests.get(name, 0) * seconds for each, seconds in ran if each.alike.loses_work)
        return self.since + min(work / size, rules.reclaim_within)

    @property
    def is_last_resort(self) -> bool:
        """Whether a guarantee takes what tenants within their share have borrowed."""
        is_guaranteed = self.guaranteed is not None and self.asked.queue.queued
        return self.as_one and is_guaranteed and self.now >= self.last_resort_at

    def find_tenants(self, above_share: list[Queue]) -> None:
        if self.is_last_resort:
            above_share = [each for each in self.tree.tenants.values() if each.preemptible.pods]
        above = [each for each in above_share if each is not self.asked.queue]
        if (group := self.full_group()) and not any(group in each.path and each.queued for each in above):
            above = [each for each in above if group in each.path]  # no other can make room under its limit
        borrowers = [each for each in above if each.preemptible.pods and self._is_above(each)]
        oldest = ((each, each.preemptible.oldest) for each in borrowers)
        self.tenants = {
            q: None
            for q, since in oldest
            if self._has_run(q, since, is_charged=since > -NEVER and not self.trial.store.reprieved)
        }
        if not borrowers:
            names = ", ".join(each.name for each in above[:_MOST_NAMED])
            for tenant in (each for each in above[:_MOST_NAMED] if each.by_budget):
                own = (each.alike for each in self.trial.store.pods[tenant.name].values() if each.node)
                if why := next((each.non_preemptible for each in own if each.by_budget), ""):
                    self._pass_over(NoVictim("non-preemptible", why))
            self._pass_over(NoVictim("only protected", names) if names else NoVictim("no borrower"))

    def full_group(self) -> Queue | None:
        return next((queue for queue, _ in self.shortages() if len(queue.path) > 1), None)

    def borrowers(self, below: Queue | None) -> Borrowers:
        """Those that are still above their share."""
        above = (each for each in self.tenants if (not below or below in each.path) and self._is_above(each))
        return {each: self.now - self._min_runtime(each) for each in above}

    def candidates(self, borrowers: Borrowers, below: Queue | None) -> Iterator[Record]:
        guests = (each for each in self.guests if each.queue and (not below or below in each.queue.path))
        return candidates(borrowers, self.now, guests)

    def on(self, node: NodeState, borrowers: Borrowers) -> list[Record]:
        """Its pods that could be victims. `unit` has the last word."""
        found = [
            each
            for each in node.pods
            if (tenant := each.queue)
            and tenant in borrowers
            and each.counts_as_running
            and each.pooled
            and not (each.noticed or each.alike.of_node or each in self.guests)
            and (
                each.since <= borrowers[tenant]
                or not goes_alone(each)
                or self._has_run(tenant, each.at_work_since, is_charged=False)
            )
        ]
        return found + [each for each in node.pods if each in self.guests] if self.guests else found

    def most_freed(self, pods: list[Record], resource: str) -> int:
        """Of these pods on one node. A tenant's go until it is no longer above its share."""
        if self.lacking != [resource] or self.as_one or self.guests or not all(map(goes_alone, pods)):
            return sum([each.requests.get(resource, 0) for each in pods])
        held: dict[Queue, list[int]] = {}
        for each in pods:
            held.setdefault(each.queue or self.tree.root, []).append(each.requests.get(resource, 0))
        return sum(min(sum(n), max(0, self._above(q, resource)) - 1 + max(n)) for q, n in held.items())

    def unit(self, record: Record) -> Unit:
        """The pods that go if this one does. Nothing if they may not."""
        if (tenant := record.queue) is None or record in self.trial.victims:
            return ()
        unit, is_needed = unit_of(record, self.trial.victims), self.is_needed(tenant)
        if is_needed and len(unit) > 1 and record.pod_set and not record.pod_set.is_protected:
            # It counts against no `assured`, so another pod's protection is not its own.
            unit = tuple(each for each in unit if each is record or not each.key.non_preemptible)
        if all(each in self.guests for each in unit):
            return unit if self.allows(tenant, unit, -NEVER) else ()
        amounts = resources.total(*(each.of_pool for each in unit)) if len(unit) > 1 else record.of_pool
        since = started(unit, self.since if is_needed else NEVER)
        return unit if self._is_due(tenant, unit, amounts) and self.allows(tenant, unit, since) else ()

    def shortages(self) -> Iterator[tuple[Queue, list[str]]]:
        """The limits that would still be passed once the victims are gone, each with its keys."""
        return ((each.queue, each.exceeded()) for each in self.trial.exceeded_limits(self.asked))

    def helps(self, record: Record, keys: list[str]) -> bool:
        return any(name in record.requests or name in by_limit(record.key.charges) for name in keys)

    def new_places(self) -> dict[Record, tuple[Shape, NodeState]] | None:
        """For the victims that are only moved. None if one of them would have none."""
        return {}

    def is_needed(self, tenant: Queue) -> bool:
        """Whether a guarantee needs what this tenant has."""
        return self.guaranteed is not None and self.guaranteed not in tenant.path

    def _own_shortages(self) -> Iterator[tuple[Queue, list[str]]]:
        """As `shortages`, under the limits of the request's tenant."""
        tenant = self.asked.queue
        going = [*(each for each in self.trial.victims if each.queue is tenant), *tenant.leaving]
        for limit in limits.own(self.asked):
            if keys := (limit.less(going) if limit.kind in limits.OF_USE else limit).exceeded():
                yield tenant, [f"{limit.name} {key}" for key in keys] if limit.kind == "hard" else keys

    def _is_owed(self, queue: Queue) -> bool:
        use = {name: queue.counted(name) + amount for name, amount in self.asked.of_pool.items()}
        return not self.asked.queue.queued or entitlement.is_guaranteed(queue, self.asked, use, self.lacking)

    def _is_due(self, tenant: Queue, unit: Unit, amounts: Amounts) -> bool:
        judged = [name for name in self.lacking if name in amounts]
        # No tenant loses devices that are its own because it has borrowed something else.
        judged = [name for name in judged if resources.is_device(name)] or judged
        if not (above := {name: excess for name in judged if (excess := self._above(tenant, name)) > 0}):
            return False
        # Nor a job from before its budget was spent, for what it has borrowed since.
        if tenant.spent and not self.is_needed(tenant) and _is_within_before(tenant, unit, above):
            return False
        # Nor those of one model because it has borrowed another.
        models = [r for r in amounts if "@" in r and resources.plain(r) in above and r in tenant.share]
        if models and not any(self._above(tenant, name) > 0 for name in models):
            return False
        too_large = (self._is_too_large(tenant, r, amounts[r], excess) for r, excess in above.items())
        if not self._takes_any_size(tenant) and all(too_large):
            return self._pass_over(NoVictim("too large"))
        # Without this, two tenants that each lack another resource could evict each other for ever.
        for won in (each.history.won for each in unit if each.history and each.history.won):
            has_share = all(tenant.share.get(name, 0) >= amount for name, amount in won.share.items())
            if has_share and above.keys().isdisjoint(won.lacking):
                return self._pass_over(NoVictim("won"))
        return True

    def _is_too_large(self, tenant: Queue, resource: str, amount: int, excess: int) -> bool:
        """Whatever the order in which they were found, the largest of its victims counts as the last."""
        if amount <= 2 * excess:
            return False
        earlier = (unit for unit in self.trial.units if unit[0].queue is tenant)
        sizes = (sum(each.of_pool.get(resource, 0) for each in unit) for unit in earlier)
        return 2 * (amount - excess) > max([amount, *sizes])

    def _min_runtime(self, tenant: Queue) -> float:
        """A guarantee that has made way for a CapacityReservation waits for none."""
        is_waived = self.asked.queue.displaced_until > self.now and self.is_needed(tenant)
        return 0 if is_waived else super()._min_runtime(tenant)

    def _takes_any_size(self, tenant: Queue) -> bool:
        return self.any_size or self.is_needed(tenant)

    def _is_above(self, tenant: Queue) -> bool:
        return any(self._above(tenant, name) > 0 for name in self.lacking)

    def _above(self, tenant: Queue, resource: str) -> int:
        counts_victims = tenant in self.trial.lost and not (self.as_one and self._takes_any_size(tenant))
        lost = self.trial.lost[tenant].get(resource, 0) if counts_victims else 0
        if tenant.surges and not self.is_needed(tenant):
            lost += max(dict(each).get(resource, 0) for each in tenant.surges)
        own = tenant.share.get(resource, 0)
        if self.as_one and self.is_last_resort and self.is_needed(tenant) and not tenant.fleet:
            own = min(own, tenant.assured.get(resource, 0) + tenant.on_top.get(resource, 0))
        return tenant.confirmed(resource) - lost - own


class ByPriority(Reclaim):
    """The tenant's own pods of lower priority. They make room under its limits, and within its share, too."""

    def __init__(self, trial: Transaction, way: Entitlement, waiting: RequestClass, now: float) -> None:
        super().__init__(trial, way, waiting, now)
        self._priority, self._own = priority_of(waiting), waiting.first.pods[0].pod_set
        self.tenants, self._user = {waiting.queue: None}, waiting.first.pods[0].alike.user

    @property
    def due(self) -> float:
        return self.since

    def shortages(self) -> Iterator[tuple[Queue, list[str]]]:
        tenant = self.asked.queue
        yield from self._own_shortages()
        # What it would borrow on top could be reclaimed, and its victims would be back for the next round.
        lost, scarce = self.trial.lost.get(tenant, {}), partial(entitlement.is_scarce, self.trial.store)
        more = {r: n - lost.get(r, 0) for r, n in resources.without_models(self.asked.of_pool).items()}
        if keys := [r for r, n in more.items() if n > max(0, -tenant.over_share(r)) and scarce(r)]:
            yield tenant, keys
        yield from super().shortages()

    def _is_due(self, tenant: Queue, unit: Unit, amounts: Amounts) -> bool:
        own = self._own
        related = own.workload.admitted if own and own.workload else {}
        is_own = any(p in related or (p.pod_set is own and p.alike.min_count > 1) for p in unit)
        is_of_another = tenant.users.rules and any(each.alike.user != self._user for each in unit)
        return not (is_own or is_of_another) and all(each.alike.priority < self._priority for each in unit)

    def _above(self, tenant: Queue, resource: str) -> int:
        return PLENTY


def _is_within_before(tenant: Queue, unit: Unit, names: Iterable[str]) -> bool:
    is_earlier = unit[0].predates(max(each.since for each in tenant.spent))
    return is_earlier and all(tenant.before_spent.get(r, 0) <= tenant.share.get(r, 0) for r in names)


def candidates(tenants: Iterable[Queue], now: float, more: Iterable[Record] = ()) -> Iterator[Record]:
    """In the order in which pods go."""
    runs = [run for each in tenants for run in each.preemptible.in_order(now)]
    others = sorted(((each.eviction_order(now), each) for each in more), key=itemgetter(0))
    return map(itemgetter(1), merge(*runs, others, key=itemgetter(0)))


def waits_since(waiting: RequestClass) -> float:
    """For the size of its victims, and the work that they lose."""
    owed_since = waiting.queue.owed_since
    return max(waiting.first.since, waiting.entitled_at if owed_since is None else owed_since)


def goes_alone(record: Record) -> bool:
    return (alike := record.template.pod).min_count == 1 and alike.membership is None


def priority_of(waiting: RequestClass) -> float:
    """With which it may preempt its own tenant's pods."""
    rules, pods = waiting.queue.rules, [each.alike for each in waiting.first.pods]
    if rules is None or rules.job_order != "Priority" or waiting.ungated:
        return -NEVER
    return min(each.priority if each.may_preempt else -NEVER for each in pods)
