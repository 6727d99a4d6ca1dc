"""A cluster on a virtual clock, for the queue to run in. It keeps its own books, from its own pods."""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace

from fleetshare.engine import shares
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.measure import WHOLE
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import (
    NODE_NAME,
    TIME_LIMIT_REACHED,
    Constraints,
    Flavor,
    JobRules,
    Node,
    Pod,
    Rules,
    TenantRules,
)
from fleetshare.engine.selectors import Requirement
from fleetshare.engine.stock import Stock

GPU, FOREVER = "nvidia.com/gpu", float("inf")
SHARED = ("cpu", GPU)


def amounts(gpu=0, cpu=0, **models):
    named = {GPU: gpu, "cpu": cpu, **{f"{GPU}@{name}": count for name, count in models.items()}}
    return {name: round(amount * 1000) for name, amount in named.items() if amount}


def in_zone(zone):
    return Constraints(((Requirement("zone", "In", (zone,)),),))


def on_models(*models):
    return Constraints(((Requirement("model", "In", models),),))


def leaves(members, above=()):
    """Each tenant, with the groups above it."""
    for member in members:
        if isinstance(member, Group):
            yield from leaves(member.members, (*above, member))
        else:
            yield member, above


@dataclass
class Life:
    pod: Pod
    seconds: float
    template: Pod
    avoid: tuple = ()
    released_at: float | None = None
    bindable: bool = True
    deleted_at: float | None = None


class Cluster:
    def __init__(self, tree, quota=(), hard=None, seed=0, jobs=None, order="DRF", values=None, **policy):
        """`quota` names the Quota tenants. `hard` is by tenant. With `values`, every node has a model."""
        self.values = values or {}
        self.capacity, self.stock, self.patience = {}, Stock(), (300, 600)
        """By model: the autoscaler's maximum."""
        self.tree, self.quota, self.hard = tuple(tree), set(quota), hard or {}
        self.jobs, self.order, self.policy = (
            jobs or {},
            order,
            {"reclaim_after": 1, "min_runtime": 0, **policy},
        )
        self.fleet = {}
        """By tenant, for those of a fleet."""
        self.budgets = {}
        """By tenant: how many of its pods may be evicted."""
        self.keep, self.owed_since, self.users, self.idled = {}, {}, {}, {}
        """By tenant."""
        self.unreachable = set()
        """Tenants whose releases are never written."""
        self.scheduler = Scheduler(self._covering)
        self.now, self.nodes, self.lives = 0.0, {}, {}
        self.released, self.evicted, self.warnings, self.notices = [], [], [], []
        self.gang_starts, self.timed_out = {}, []
        self.refuses = lambda pod, node: False
        """For a cause that the queue is not told of."""
        self.on_release = self.on_resume = self.on_eviction = self.on_notice = lambda *_: None
        self.random = random.Random(seed)
        self._events, self._numbers = [], itertools.count()
        self.rearrange()

    def node(self, name, gpu=8, cpu=64, zone="a", model="", is_last=False, **labels):
        allocatable = amounts(gpu, cpu, **{model: gpu} if model else {}) | {"pods": 110_000}
        self.nodes[name] = Node(
            allocatable, {NODE_NAME: name, "zone": zone, "model": model, **labels}, (), is_last
        )
        self.scheduler.set_node(name, self.nodes[name])
        self.rearrange()
        self.at(0.01, self._schedule)

    def remove_node(self, name):
        del self.nodes[name]
        self.scheduler.remove_node(name)
        for life in [each for each in self.lives.values() if each.pod.node == name]:
            self.end(life.pod.uid, again=True)
        self.rearrange()

    def rearrange(self):
        models = {f"{GPU}@{name}": value * WHOLE for name, value in self.values.items()}
        installed = {
            name: sum(each.allocatable.get(name, 0) for each in self.nodes.values())
            for name in (*SHARED, *models)
        }
        elastic = frozenset(name for name, most in amounts(**self.capacity).items() if most > installed[name])
        self.stock.supply(installed, elastic - self.stock.unavailable.keys(), self.now)
        elastic -= self.stock.unavailable.keys()
        self.pool = installed | {name: amounts(**self.capacity)[name] for name in elastic}
        self.pool[GPU] = sum(self.pool[name] for name in models) if models else self.pool[GPU]
        scaling = {"elastic": elastic, "unavailable": frozenset(self.stock.unavailable)}
        scaling["scale_up_timeout"] = self.patience[0]
        self.unbounded = scaling["unbounded"] = frozenset({"cpu"} if elastic else ())
        for life in list(self.lives.values()):
            self.update(life.pod.uid)

        def capped(member):
            if isinstance(member, Group):
                return replace(member, members=tuple(map(capped, member.members)))
            bounds = [member.limit, self.hard.get(member.name, {})]
            return replace(
                member, limit={r: min(b[r] for b in bounds if r in b) for each in bounds for r in each}
            )

        fixed = shares.divide(self.pool, map(capped, self.tree), models)
        self.fixed = {name: share.amounts for name, share in fixed.tenants.items()}

        def fitting(member):
            share = (fixed.groups if isinstance(member, Group) else fixed.tenants)[member.name]
            member = replace(
                member, guarantee={r: min(n, share.amounts[r]) for r, n in member.guarantee.items()}
            )
            return (
                replace(member, members=tuple(map(fitting, member.members)))
                if isinstance(member, Group)
                else member
            )

        tenants = {
            name: TenantRules(
                name not in self.quota,
                share,
                self.order,
                {"hard": self.hard.get(name, {})},
                self.named(name),
                self.fleet.get(name),
                keep=self.keep.get(name, {}),
                owed_since=self.owed_since.get(name),
                users=self.users.get(name),
                idled=self.idled.get(name, ()),
            )
            for name, share in self.fixed.items()
        }
        self.scheduler.set_rules(
            Rules(self.pool, tuple(map(fitting, self.tree)), tenants, worth=models, **scaling, **self.policy),
            self.now,
        )

    def submit(self, tenant, count=1, gpu=1, cpu=1, seconds=FOREVER, gang=False, bindable=True, **fields):
        """Return the pods' UIDs. They are one job, unless `job` says otherwise."""
        requests = amounts(gpu, cpu) | {"pods": 1000}
        fields = {
            "job": f"job-{next(self._numbers)}",
            "recreated": True,
            "min_count": count if gang else 1,
            **fields,
        }
        fields["job_rules"] = self.jobs.get(fields["job"], JobRules())
        template = Pod("", tenant, "", requests, **fields)
        return [self._create(Life(template, seconds, template, bindable=bindable)) for _ in range(count)]

    def at(self, delay, action, *arguments):
        heapq.heappush(self._events, (self.now + delay, next(self._numbers), action, arguments))

    def run(self, seconds):
        end, rounds = self.now + seconds, 0
        while True:
            self._decide()
            soonest = min(self._events[0][0] if self._events else FOREVER, self.scheduler.due)
            if soonest > end:
                self.now = end
                self._decide()
                return self
            rounds = rounds + 1 if soonest <= self.now else 0
            assert rounds < 100, "the queue spins"
            self.now = max(self.now, soonest)
            while self._events and self._events[0][0] <= self.now:
                _, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)

    def end(self, uid, again=False):
        if life := self.lives.pop(uid, None):
            self.stock.settled(uid, bound=False)
            self.scheduler.remove_pod(life.pod.namespace, uid, self.now, is_lost=again)
            if again and life.pod.recreated and life.template:
                self.at(0.01, self._create, life)
            self.at(0.01, self._schedule)

    def delete(self, uid, grace, again=True):
        """As its owner or a user would. It takes all its time to stop."""
        self.update(uid, grace=grace, gone_by=self.now + 2 * grace + 5)
        self.lives[uid].deleted_at = self.now
        self.at(grace, self.end, uid, again)

    def lose(self, uid, grace=0):
        """Its owner may replace it, and that is left to the test."""
        self.lives[uid].template = None
        self.delete(uid, grace) if grace else self.end(uid, again=True)

    def arrive(self, uid, **changes):
        """The real pod comes for an expected one. Return its UID."""
        life, real = self.lives.pop(uid), f"pod-{next(self._numbers)}"
        pod = self._with_models(replace(life.pod, uid=real, name=real, expected="", **changes))
        self.lives[real] = replace(life, pod=pod)
        self.scheduler.set_pod(pod, self.now, in_place_of=uid)
        return real

    def change_leader(self):
        """The new one knows only what is stored."""
        self.owed_since = {name: self.view.owed_since(name) for name in self.fixed}
        self.idled = {name: tuple(self.view.idled(name)) for name in self.fixed}
        self.policy["reservations"] = self.view.rules_now().reservations
        self.scheduler = Scheduler(self._covering)
        for name, node in self.nodes.items():
            self.scheduler.set_node(name, node)
        lives, self.lives = self.lives, {}
        self.rearrange()
        self.lives = lives
        for uid in lives:
            self.update(uid)

    def update(self, uid, **changes):
        pod = self.lives[uid].pod = self._with_models(replace(self.lives[uid].pod, **changes))
        self.scheduler.set_pod(pod, self.now)
        if self.capacity and pod.unschedulable and not pod.gone_by:
            ways = [pod.given(each).requests for each in pod.flavors] or [pod.requests]
            self.stock.pending(uid, pod.constraints, ways, pod.job, self.now)
        else:
            self.stock.settled(uid, bound=bool(pod.node))

    def autoscale(self, delivers=lambda model: True, **capacity):
        """Every 20 s, add a node of 8 GPUs if a pod that the scheduler has turned down could use it."""
        self.capacity = capacity
        self.rearrange()

        def look():
            for model, most in capacity.items():
                like = Node({}, {"zone": "a", "model": model})
                have = sum(each.allocatable.get(f"{GPU}@{model}", 0) for each in self.nodes.values()) // 1000
                is_wanted = any(
                    p.unschedulable and GPU in p.requests and p.constraints.admits(like) for p in self.pods()
                )
                if is_wanted and have + 8 <= most and delivers(model):
                    self.node(f"new-{next(self._numbers)}", model=model)
            before = set(self.stock.unavailable)
            self.stock.review(self.now, *self.patience)
            if before != set(self.stock.unavailable):
                self.rearrange()
            self.at(20, look)

        self.at(20, look)

    def named(self, name):
        tenant = next(each for each, _ in leaves(self.tree) if each.name == name)
        return {key: amount for key, amount in tenant.guarantee.items() if "@" in key}

    def could_use(self, pod):
        """The models that it is on, or could land on."""
        if GPU not in pod.requests or not self.values:
            return []
        if pod.node:
            return [self.nodes[pod.node].labels["model"]] if pod.node in self.nodes else []
        nodes = [each for each in self.nodes.values() if GPU in each.allocatable]
        nodes += [Node({}, {"zone": "a", "model": model}) for model in self.capacity]
        return sorted(
            {each.labels["model"] for each in nodes if pod.constraints.admits(each)},
            key=lambda m: (self.values[m], m),
        )

    def _with_models(self, pod):
        plain = {name: amount for name, amount in pod.requests.items() if "@" not in name}

        def of(*models):
            requests = plain | {f"{GPU}@{model}": plain[GPU] for model in models}
            charged = tuple((name, amount) for name, amount in requests.items() if name != "pods")
            return requests, (("hard", charged),) if pod.namespace in self.hard else ()

        if len(models := self.could_use(pod)) < 2:
            (requests, charges), only = of(*models), on_models(*models).terms[0] * len(models)
            return replace(pod, requests=requests, charges=charges, flavors=(), affinity=only)
        flavors = (Flavor((f"{GPU}@{each}",), on_models(each).terms[0], of(each)[1]) for each in models)
        return replace(pod, requests=plain, charges=of()[1], flavors=tuple(flavors), affinity=())

    def pods(self, tenant=None):
        return [each.pod for each in self.lives.values() if tenant in (None, each.pod.namespace)]

    def running(self, resource=GPU):
        found = Counter()
        for pod in self.pods():
            found[pod.namespace] += pod.requests.get(resource, 0) // 1000 * bool(pod.node and not pod.gone_by)
        return {name: count for name, count in found.items() if count}

    def free(self):
        free = {name: Counter(node.allocatable) for name, node in self.nodes.items()}
        for pod in self.pods():
            if pod.node:
                free[pod.node].subtract(pod.requests)
        return free

    @property
    def view(self):
        return self.scheduler.view(self.now)

    def why(self, uid):
        return self.view.why(self.lives[uid].pod)

    def _covering(self, pod):
        return [(pod.namespace, self.budgets[pod.namespace])] if pod.namespace in self.budgets else []

    def _create(self, like):
        uid, gated = f"pod-{next(self._numbers)}", like.pod.namespace not in self.quota
        pod = replace(like.template, uid=uid, name=uid, created=self.now, gated=gated)
        self.lives[uid] = replace(
            like, pod=pod, avoid=(), deleted_at=None, released_at=None if gated else self.now
        )
        self.update(uid)
        if not gated:
            self.at(0.01, self._schedule)
        return uid

    def _decide(self):
        decisions = self.scheduler.decide(self.now)
        self.warnings += decisions.warnings
        for pod, at, reason in decisions.notices:
            self.on_notice(pod, reason)
            self.notices.append((self.now, pod.uid, at))
            self.update(pod.uid, evict_at=at or 0)
        for pod in decisions.withdrawals:
            self.update(pod.uid, nominated_node="")
        for admission in decisions.admissions:
            life = self.lives[(pod := admission.pod).uid]
            assert life.pod.gated and not life.pod.other_gates
            if pod.expected:
                self.on_resume(pod)
            if pod.namespace in self.unreachable or pod.expected:
                continue
            life.avoid, life.released_at = admission.avoid, self.now
            constraints = pod.constraints.restricted(admission._replace(avoid=()).narrowing)
            self.update(pod.uid, gated=False, constraints=constraints, nominated_node=admission.node)
            self.released.append(pod)
        if decisions.admissions:
            self.on_release([self.lives[each.pod.uid].pod for each in decisions.admissions])
            self.at(self.random.uniform(0.005, 0.05), self._schedule)
        for eviction in decisions.evictions:
            if (first := eviction.victims[0])[1].code == TIME_LIMIT_REACHED:
                self.timed_out.append((self.now, first[0]))
                self.lose(first[0].uid, first[0].grace or 0.1)
                continue
            self.on_eviction(eviction)
            for pod, reason in eviction.victims:
                assert pod.expected or not pod.non_preemptible
                self.evicted.append((self.now, pod, reason))
                self._evict(self.lives[pod.uid])

    def _evict(self, life):
        pod, most = life.pod, self.view.rules.max_grace
        assert not pod.gone_by or pod.grace > most
        if pod.namespace in self.budgets and not pod.gone_by:
            self.budgets[pod.namespace] -= 1
        grace = pod.grace if pod.keeps_grace else min(pod.grace, most)
        left = max(0, (life.deleted_at or self.now) + grace - self.now)
        self.update(pod.uid, grace=grace, gone_by=self.now + left + 60)
        self.at(left or self.random.uniform(0.1, 2), self.end, pod.uid, True)

    def _schedule(self):
        """Any pod first, and but for its nominated node onto any that fits: the worst that could be done."""
        unbound = [
            each for each in self.lives.values() if not (each.pod.gated or each.pod.node or each.pod.gone_by)
        ]
        free = self.free() if unbound else {}
        self.random.shuffle(unbound)
        unbound.sort(key=lambda each: not each.pod.nominated_node)  # as their room is kept for them
        for life in unbound:
            pod = life.pod
            fitting = [
                name
                for name, node in self.nodes.items()
                if name not in life.avoid
                and not self.refuses(pod, name)
                and pod.constraints.admits(node)
                and all(free[name][r] >= n for r, n in pod.requests.items())
            ]
            if not fitting or not life.bindable:
                nominated = pod.nominated_node * bool(fitting or not pod.may_preempt)
                self.update(pod.uid, unschedulable="other" if fitting else "room", nominated_node=nominated)
                continue
            name = pod.nominated_node if pod.nominated_node in fitting else self.random.choice(fitting)
            free[name].subtract(pod.requests)
            if pod.min_count > 1 and not any(
                p.node and p.job == pod.job and not p.gone_by for p in self.pods()
            ):
                self.gang_starts[pod.namespace, pod.job] = self.now
            self.update(pod.uid, node=name, started=self.now, unschedulable="", nominated_node="")
            if life.seconds < FOREVER:
                self.at(life.seconds, self._finish, pod.uid)

    def _finish(self, uid):
        if uid in self.lives and not self.lives[uid].pod.gone_by:
            self.end(uid)


def equals(*names):
    return [Tenant(name) for name in names]
