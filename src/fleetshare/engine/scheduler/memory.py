"""What past use does: it tilts weights, pays for one job that is larger than a share, and spends budgets."""

from collections.abc import Collection, Iterator, Mapping

from fleetshare.engine import resources, usage
from fleetshare.engine.claims import Total
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import FLEET
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue, Tree
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.usage import Usage

LEAST_RUN_SECONDS = 12 * 3600.0
"""A waiting job gets room on credit once that would pay for so long a run."""


class Memory:
    def __init__(self, store: Store) -> None:
        self.usage = Usage()
        self._store = store
        self._at: float | None = None

    def follow(self, told: Usage, now: float) -> bool:
        """Return whether shares may have changed."""
        tree, before, self.usage = self._store.tree, self.usage, told
        span, self._at = None if self._at is None else now - self._at, now
        for name, tenant in tree.tenants.items():
            tenant.credit = told.credit.get(name, 0) if span is None else _credit(tree, tenant, span)
        if is_new := (told.past, told.spent) != (before.past, before.spent):
            self.apply()
        return is_new or any(each.credit or each.on_credit for each in tree.tenants.values())

    def apply(self) -> None:
        """Also to the queues of new rules."""
        store, tree = self._store, self._store.tree
        for name, tenant in tree.tenants.items():
            own = self.usage.past.get(name, {}) if tree.rules.half_life else {}
            tenant.past, spent = sum(own.values()), self.usage.spent.get(name, ())
            if spent != tenant.spent:
                tenant.spent, store.changes.freed = spent, True
                store.changes.queues[tenant] = store.stale_demand[tenant] = None
            if tenant.users.rules:
                share = tree.measure.gpus(tenant.share or tree.rules.pool)
                store.stale_users |= dict.fromkeys(tenant.users.remember(own, share))


def tilt(tree: Tree, demands: Mapping[Queue, Total]) -> bool:
    """After a division without past use: set each factor, and each floor on credit. Return if any is set."""
    members: dict[Queue, dict[Queue, float]] = {}
    for tenant in (each for each, want in demands.items() if want.amounts):
        for queue, parent in zip(tenant.path, tenant.path[1:], strict=False):
            own = members.setdefault(parent, {})
            own[queue] = own.get(queue, 0) + tenant.past
    found: dict[Queue, float] = {}
    for parent, own in members.items():
        if parent.name != FLEET:  # among its tenants the hub does this
            gpus = sum(tree.measure.gpus(each.plain_share or each.share) for each in own)
            found |= zip(
                own, usage.factors([(each.weight, past) for each, past in own.items()], gpus), strict=True
            )
    for queue in (*demands, *tree.groups.values()):
        if queue.factor != (factor := found.get(queue, 1.0)):
            queue.factor, queue.level = factor, None
    return _lend_on_credit(tree, demands) or any(each != 1 for each in found.values())


def forget(tree: Tree) -> None:
    for queue in (*tree.tenants.values(), *tree.groups.values()):
        if queue.plain_share is not None or queue.factor != 1:
            queue.plain_share, queue.factor, queue.on_credit, queue.level = None, 1.0, {}, None


def within_budget(pods: Collection[Record], tenant: Queue, wanted: Total) -> Total:
    """With a spent budget it asks only for its guarantee, or for what it ran before, if that is more."""
    amounts, usable = dict(wanted.amounts), dict(wanted.usable or {})
    for spent in sorted(tenant.spent, key=lambda each: each.since):
        tenant.before_spent = earlier = resources.total(
            *(p.of_pool for p in pods if p.queue and not p.is_going and p.predates(spent.since))
        )
        guarantee = resources.with_totals(tenant.fleet.guarantee if tenant.fleet else tenant.guarantee)
        for key in spent.hours:
            protected = min(tenant.non_preemptible.get(key, 0), amounts.get(key, 0))
            most = max(guarantee.get(key, 0), earlier.get(key, 0), protected)
            if resources.is_model(key):
                resources.add(amounts, {resources.plain(key): max(0, amounts.get(key, 0) - most)}, -1)
            for each in (amounts, usable):
                each |= {r: min(n, most) for r, n in each.items() if key in (r, resources.plain(r))}
    return Total({name: amount for name, amount in amounts.items() if amount}, usable)


def _credit(tree: Tree, tenant: Queue, span: float) -> float:
    if not tree.rules.half_life or tenant.plain_share is None:
        return tenant.credit if tree.rules.half_life else 0
    gained = tree.measure.gpus(tenant.plain_share) - tree.measure.gpus(tenant.used)
    if not tenant.classes:
        gained = min(0, gained)
    credit: float = tenant.credit * 0.5 ** (span / tree.rules.half_life) + gained * span
    return credit if credit >= 1 else 0


def _lend_on_credit(tree: Tree, demands: Mapping[Queue, Total]) -> bool:
    """As far as guarantees leave room: first for the jobs that run, then by how long it would last."""
    wishes = []
    for tenant in demands:
        tenant.on_credit = {}
        if (
            tenant.credit
            and not (tenant.spent or tenant.fleet)
            and (found := max(_large_jobs(tree, tenant), default=None))
        ):
            wishes.append((found[:2], tenant.name, dict(found[2])))
    resources.add(left := dict(tree.rules.pool), tree.root.owed_members, -1)
    for _, name, amounts in sorted(wishes, key=lambda each: each[:2], reverse=True):
        more = {r: n - tree.tenants[name].owed.get(r, 0) for r, n in amounts.items() if r in tree.rules.pool}
        if all(left.get(r, 0) >= n for r, n in more.items()):
            resources.add(left, more, -1)
            tree.tenants[name].on_credit = {r: amounts[r] for r in more}
    return any(each.on_credit for each in demands)


def _large_jobs(tree: Tree, tenant: Queue) -> Iterator[tuple[bool, float, tuple[tuple[str, int], ...]]]:
    """For each: whether it runs, how long the credit would last, and the floor that it needs."""
    share = tree.measure.gpus(tenant.plain_share or {})

    def wish(is_running: bool, amounts: Amounts) -> tuple[bool, float, tuple[tuple[str, int], ...]]:
        seconds = tenant.credit / (tree.measure.gpus(amounts) - share)
        return is_running, seconds, tuple(resources.without_models(amounts).items())

    if tree.measure.gpus(tenant.used) > share:
        sets = {each.pod_set for each in tenant.preemptible.pods if each.alike.min_count > 1}
        alone = {each.key: each.of_pool for each in tenant.preemptible.pods if each.alike.min_count == 1}
        units = (*(each.pooled for each in sets if each), *alone.values())
        yield from (wish(True, each) for each in units if tree.measure.gpus(each) > share)
    able = (each for each in tenant.classes.values() if each.feasible and not each.ungated)
    large = (each for each in able if tree.measure.gpus(each.feasible[0].of_pool) > share)
    if first := min(large, key=lambda each: each.first.order, default=None):
        found = wish(False, resources.total(tenant.used, first.feasible[0].of_pool))
        if found[1] >= LEAST_RUN_SECONDS:
            yield found
