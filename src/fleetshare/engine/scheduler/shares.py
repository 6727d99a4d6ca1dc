"""Divide what Quota tenants leave among the Queue tenants, by what they run and could run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Division, Group, Share, Tenant, Total
from fleetshare.engine.resources import Amounts, only_models, without_models
from fleetshare.engine.scheduler import advance_use, limits, memory
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.model import FLEET
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.queues import Queue, Tree
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER

_MOST_TRIES = 3
_FINE = 256  # weights are whole numbers
_LAG_SECONDS = 0.1
_FEW_TENANTS, _SECONDS_A_TENANT = 32, 0.003  # with more, shares are worked out less often than they change

Ways = tuple[RequestClass, list[Assignment]]
"""A class, and those of its assignments that count."""


class Shares:
    """Shares may lag while they only order admissions. An eviction needs them exact."""

    def __init__(self, store: Store) -> None:
        self.are_exact = self.are_wanted = False
        """Whether no pod has moved since the last division; and whether the next cycle begins with one."""
        self._store, self._divided_at = store, -NEVER
        self._owed: Amounts = {}
        self._lagging_since: float | None = 0
        """When demand was first seen to differ from what was divided."""

    def rules_changed(self) -> None:
        self.are_exact, self._divided_at, self._lagging_since = False, -NEVER, 0
        self._store.stale_demand.update(dict.fromkeys(self._store.tree.tenants.values()))

    def catch_up(self, tenant: Queue, now: float) -> None:
        tree, old, self.are_exact = self._store.tree, tenant.demand, False
        if tenant.advance:
            advance_use.cover(self._store, tenant)
            self.lag(now)
        if tenant.queued:
            tenant.demand = demand(tree, tenant, ((each, each.feasible) for each in tenant.classes.values()))
            if tenant.spent:
                pods = self._store.pods.get(tenant.name, {}).values()
                tenant.demand = memory.within_budget(pods, tenant, tenant.demand)
        if self._lagging_since is None and (not tenant.queued or _moves_shares(tenant, old, tree.rules.pool)):
            self._lagging_since = now

    def lag(self, now: float) -> None:
        """Something other than demand may have changed them."""
        self.are_exact = False
        self._lagging_since = now if self._lagging_since is None else self._lagging_since

    def follow_joints(self, now: float) -> None:
        """What one tenant takes of a joint limit, or gives back, changes what the others could run."""
        store = self._store
        for joint in (each for each in store.tree.joints if each.has_moved()):
            self.lag(now)
            for member in (each for each in joint.members if each.classes):
                store.changes.queues[member] = store.stale_demand[member] = None

    @property
    def due(self) -> float:
        """When they should next be divided, if anything depends on them."""
        tree = self._store.tree
        if self._lagging_since is None:
            return NEVER
        kinds = len(tree.measure.worth)
        gap = max(0, len(tree.tenants) * (2 * kinds if kinds > 1 else 1) - _FEW_TENANTS) * _SECONDS_A_TENANT
        # A lone change is acted on first, so that a freed GPU does not wait for a division.
        return max(self._divided_at + gap, self._lagging_since + min(gap, _LAG_SECONDS))

    def divide(self, now: float) -> None:
        """Any thread may run this, while nothing else touches the store."""
        store, tree = self._store, self._store.tree
        store.work["divisions"] += 1
        demands = {each: each.demand for each in tree.tenants.values() if each.queued}
        division = _divide_all(tree, demands, is_tilted=False)
        if tree.rules.half_life:
            for name, group in tree.groups.items():
                group.share = division.groups[name].amounts
            for tenant in demands:
                if tenant.plain_share != (share := division.tenants[tenant.name].amounts):
                    tenant.plain_share, store.changes.queues[tenant] = share, None
            if memory.tilt(tree, demands):
                division = _divide_all(tree, demands, is_tilted=True)
        for name, group in tree.groups.items():
            group.share = division.groups[name].amounts
        for tenant in demands:
            if tenant.share != (share := division.tenants[tenant.name].amounts):
                tenant.share, tenant.loan = share, None
            elif self._owed == tree.root.owed_members:
                continue
            store.changes.queues[tenant] = None
        self._owed = tree.root.owed_members
        self.are_exact, self.are_wanted, self._divided_at, self._lagging_since = True, False, now, None


def _moves_shares(tenant: Queue, old: Total, pool: Amounts) -> bool:
    """Not if it wants more than its share in any case, and in the same proportions."""
    before, after = ({r: n for r, n in each.amounts.items() if r in pool} for each in (old, tenant.demand))
    if before == after or before.keys() != after.keys():
        return (before, old.usable) != (after, tenant.demand.usable)
    first = next(iter(before))
    return not all(
        before[r] * after[first] == after[r] * before[first]
        and min(before[r], after[r]) > tenant.share.get(r, 0) + resources.grain(r)
        for r in before
    )


def demand(tree: Tree, tenant: Queue, waiting: Iterable[Ways], *, of_fleet: bool = False) -> Total:
    """What it uses or keeps, and its requests as far as its own limits let them go."""
    wanted, any_model = resources.total(tenant.used, tenant.unschedulable, tenant.nominated), dict[str, int]()
    added: dict[tuple[str, str], dict[str, int]] = {}
    with_choice: dict[str, int] = {}

    def allowed(asked: Assignment, times: int) -> int:
        for limit in limits.own(asked, of_fleet=of_fleet):
            used = resources.total(limit.used, added.get((limit.kind, limit.name), {}))
            room = {key: most - used.get(key, 0) for key, most in limit.most.items()}
            times = resources.times_in(room, {key: n for key, n in limit.asked.items() if key in room}, times)
        return times

    for each, ways in in_order(each for each in waiting if not each[0].key.only_borrows):
        left = each.repeats
        most = {asked: times for asked in ways if (times := allowed(asked, left))}
        for asked, times in most.items():
            amounts = asked.of_pool
            if len(most) > 1:
                resources.add(any_model, only_models(amounts), times)
                amounts = without_models(amounts)
                resources.add(with_choice, amounts, times := allowed(asked, left))
            for limit in limits.own(asked, of_fleet=of_fleet):
                resources.add(added.setdefault((limit.kind, limit.name), {}), limit.asked, times)
            resources.add(wanted, amounts, times)
            left -= times
    for kept in tenant.successions:
        if not (kept.is_moved or ((job := tenant.pod_sets.get(kept.pod.job)) and job.waiting)):
            resources.add(wanted, kept.amounts)
    resources.raise_to(wanted, tenant.keep)
    resources.add(rest := dict(wanted), with_choice, -1)
    return Total(wanted, resources.total(_any_model(tree, rest), any_model))


def in_order(waiting: Iterable[Ways]) -> list[Ways]:
    """Those that are behind the gate and could run."""
    gated = (each for each in waiting if each[1] and not each[0].ungated)
    return sorted(gated, key=lambda each: each[0].first.order)


def as_claims(tree: Tree, demands: Mapping[Queue, Total]) -> list[Tenant | Group]:
    return _claims(tree, tree.rules.tree, tree.root, demands)[0]


def _divide_all(tree: Tree, demands: Mapping[Queue, Total], *, is_tilted: bool) -> Division:
    divide = partial(_beside_reservations, tree, is_tilted=is_tilted)
    return _on_one_model(divide, demands) if len(tree.measure.worth) > 1 else divide(demands)


def _tilted(tree: Tree, claim: Tenant | Group) -> Tenant | Group:
    if isinstance(claim, Group):
        members = claim.members if claim.name == FLEET else tuple(_tilted(tree, x) for x in claim.members)
        return replace(
            claim, members=members, weight=round(claim.weight * tree.groups[claim.name].factor * _FINE)
        )
    tenant, floor = tree.tenants[claim.name], dict(claim.guarantee)
    resources.raise_to(floor, tenant.on_credit)
    return replace(claim, weight=round(claim.weight * tenant.factor * _FINE), guarantee=floor)


def _on_one_model(
    divide: Callable[[Mapping[Queue, Total]], Division], demands: Mapping[Queue, Total]
) -> Division:
    """Where a share would hold its tenant's first request but for being of several models, ask for one."""
    division = divide(demands)

    def missing(asked: Assignment, names: Iterable[str], division: Division) -> int:
        share = division.tenants[asked.queue.name].amounts
        return sum(max(0, asked.queue.counted(r) + asked.of_pool[r] - share.get(r, 0)) for r in names)

    def lack(asked: Assignment, division: Division = division) -> int:
        return missing(asked, only_models(asked.of_pool), division)

    def asking(ways: Iterable[Assignment]) -> Division:
        more = {each.queue: only_models(each.of_pool) for each in ways}
        raised = {q: replace(demands[q], amounts=resources.total(demands[q].amounts, more[q])) for q in more}
        return divide({**demands, **raised})

    split = []
    for tenant in demands:
        first = in_order((each, each.feasible) for each in tenant.classes.values())[:1]
        ways = [
            asked
            for asked in (first[0][1] if first else ())
            if not missing(asked, map(resources.plain, only_models(asked.of_pool)), division)
            and not (limits.barring(asked) or limits.beside_guarantees(asked))
        ]
        if len(ways) > 1 and all(map(lack, ways)):
            split.append(sorted(ways, key=lack)[:_MOST_TRIES])
    met: list[Assignment] = []
    while split:
        trying = [ways.pop(0) for ways in split]
        found = asking([*met, *trying])
        met += (fitting := [asked for asked in trying if not lack(asked, found)])
        if fitting == trying:
            return found
        split = [ways for ways, asked in zip(split, trying, strict=True) if ways and asked not in fitting]
    return asking(met) if met else division


def _beside_reservations(tree: Tree, demands: Mapping[Queue, Total], *, is_tilted: bool) -> Division:
    """What CapacityReservations cover is taken out of the pool, and added to the shares of the rest."""
    taken, rest = dict[Queue, dict[str, int]](), dict[Queue, Total]()
    for tenant in (each for each in demands if each.advance):
        want = demands[tenant]
        part = {name: amount for name, amount in tenant.on_top.items() if name in tree.rules.pool}
        rest[tenant] = Total(resources.with_totals(_less(want.amounts, part)), _less(want.usable or {}, part))
        for queue in tenant.path:
            resources.add(taken.setdefault(queue, {}), part)
    if not taken:
        return _divide(tree, demands, taken, is_tilted=is_tilted)
    found = _divide(tree, {**demands, **rest}, taken, is_tilted=is_tilted)
    tenants, groups = dict(found.tenants), dict(found.groups)
    for queue, part in taken.items():
        if (share := (own := groups if queue.rules is None else tenants).get(queue.name)) is not None:
            own[queue.name] = replace(
                share, amounts={r: n + part.get(r, 0) for r, n in share.amounts.items()}
            )
    return Division(tenants, groups)


def _less(amounts: Amounts, part: Amounts) -> dict[str, int]:
    return {name: max(0, amount - part.get(name, 0)) for name, amount in amounts.items()}


def _lowered(tree: Tree, claim: Tenant | Group, taken: Mapping[Queue, Amounts]) -> Tenant | Group:
    if isinstance(claim, Group):
        members = tuple(_lowered(tree, each, taken) for each in claim.members)
        return replace(
            claim, members=members, limit=_less(claim.limit, taken.get(tree.groups[claim.name], {}))
        )
    part = taken.get(tree.tenants[claim.name])
    return replace(claim, limit=_less(claim.limit, part), held=_less(claim.held, part)) if part else claim


def _divide(
    tree: Tree, demands: Mapping[Queue, Total], taken: Mapping[Queue, Amounts], *, is_tilted: bool
) -> Division:
    """The fleet's tenants get their part as one, and then divide it, each with its slice as its floor."""
    rules, claims = tree.rules, as_claims(tree, demands)
    claims = [_tilted(tree, each) for each in claims] if is_tilted else claims
    claims = [_lowered(tree, each, taken) for each in claims] if taken else claims
    pool = _less(rules.pool, taken[tree.root]) if taken else rules.pool
    fleet = next((each for each in claims if isinstance(each, Group) and each.name == FLEET), None)
    if fleet is None:
        return shares.divide(pool, claims, rules.worth)
    busy = [t for t in fleet.members if isinstance(t, Tenant) and demands[tree.tenants[t.name]].amounts]
    wants = [demands[tree.tenants[each.name]] for each in busy]
    usable = resources.total(*(each.usable or {} for each in wants))
    wanted = Total(resources.total(*(each.amounts for each in wants)), usable)
    as_one = Tenant(FLEET, fleet.weight, wanted, held=resources.total(*(each.held for each in busy)))
    outer = shares.divide(pool, [as_one if each is fleet else each for each in claims], rules.worth)
    terms = (tree.tenants[each.name].fleet for each in busy)
    sliced = [replace(t, guarantee=_up_to(f.slice, want)) for t, want, f in zip(busy, wants, terms) if f]
    part, nothing = outer.tenants.pop(FLEET), Share(dict.fromkeys(rules.pool, 0))
    inner = shares.divide(part.amounts, sliced, rules.worth).tenants
    tenants = outer.tenants | {each.name: inner.get(each.name, nothing) for each in fleet.members}
    return Division(tenants, outer.groups | {FLEET: part})


def _claims(
    tree: Tree, members: Iterable[Tenant | Group], parent: Queue, demands: Mapping[Queue, Total]
) -> tuple[list[Tenant | Group], Total]:
    """And the sum of what they want."""
    found: list[Tenant | Group] = []
    wanted, usable, owed, reserved = (dict[str, int]() for _ in range(4))
    of_joints: dict[Queue, Amounts] = {}
    for member in members:
        if isinstance(member, Group):
            queue = tree.groups[member.name]
            inner, want = _claims(tree, member.members, queue, demands)
            resources.raise_to(floor := _up_to(member.guarantee, want), queue.owed_members)
            found.append(Group(member.name, tuple(inner), member.weight, floor, member.limit))
        elif (queue := tree.tenants[member.name]).queued:
            want, held = demands.get(queue, Total({})), resources.total(queue.used, queue.nominated)
            devices = {name: amount for name, amount in held.items() if resources.is_device(name)}
            least = floor = _up_to(member.guarantee, want)
            if queue.joint:
                of_joints = of_joints or queue.joint.floors()
                resources.raise_to(least := _up_to(of_joints[queue], want), floor)
            found.append(Tenant(member.name, member.weight, want, least, member.limit, devices))
        else:
            floor, name = _of_quota(queue), member.name
            want = Total(floor, _any_model(tree, floor))
            resources.add(reserved, floor)
        queue.owed = floor
        resources.add(wanted, want.amounts)
        resources.add(usable, want.usable or {})
        resources.add(owed, floor)
    if reserved:  # a group's Quota tenants stand as one that has exactly their shares
        exactly = {r: reserved.get(r, 0) for r in tree.rules.pool if not resources.is_model(r)}
        devices = {r: n for r, n in reserved.items() if resources.plain(r) in tree.measure.kinds}
        want = Total(devices, _any_model(tree, reserved)) if tree.measure.has_models else Total({})
        found.append(Tenant(name, 0, want, reserved, exactly))
    parent.owed_members = owed
    return found, Total(wanted, usable)


def _of_quota(tenant: Queue) -> dict[str, int]:
    """A Quota tenant's share. It is of a model as far as the tenant names, uses or needs that."""
    share, found = tenant.share, dict(tenant.set_aside)
    for name in only_models(share):
        wanted = max(tenant.for_quotas.get(name, 0), min(tenant.counted(name), share[name]))
        plain = resources.plain(name)
        of_others = sum(found[key] for key in resources.models_of(plain, found) if key != name)
        found[name] = min(wanted, share[plain] - of_others)
    return found


def _any_model(tree: Tree, amounts: Amounts) -> dict[str, int]:
    """What they could use of each model, if all that names none may be of any."""
    found = only_models(amounts)
    for plain, models in tree.measure.kinds.items():
        rest = amounts.get(plain, 0) - sum(amounts.get(name, 0) for name in models)
        resources.add(found, dict.fromkeys(models, max(0, rest)))
    return found


def _up_to(guarantee: Amounts, want: Total) -> dict[str, int]:
    """Pods that could use any model count toward one guaranteed model each."""
    found = {name: min(amount, want.amounts.get(name, 0)) for name, amount in guarantee.items()}
    if not (models := only_models(guarantee)):
        return found
    any_model = dict(want.amounts)
    for name, amount in only_models(want.amounts).items():
        resources.add(any_model, {resources.plain(name): amount}, -1)
    for name, amount in sorted(models.items()):
        most = min(amount, (want.usable or {}).get(name, 0))
        more = max(0, min(most - found[name], any_model.get(resources.plain(name), 0)))
        found[name] += more
        resources.add(any_model, {resources.plain(name): more}, -1)
    return resources.with_totals(found)
