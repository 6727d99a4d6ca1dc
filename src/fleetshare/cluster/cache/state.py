"""What we know of one cluster. The feeds fill it from watches in the controller, and from files in `plan`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from fleetshare.api.reservation import ReservationSpec
from fleetshare.api.sharing import POLICY, GroupSpec, PolicySpec, Users
from fleetshare.cluster.cache import custom, disruption, priorities, storage, volumes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.cache.failures import Failure, Failures
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.live import Idleness, LiveShares, Spending, Surges
from fleetshare.cluster.cache.recharging import Recharger
from fleetshare.cluster.cache.replacements import Replacements
from fleetshare.cluster.cache.runs import Runs
from fleetshare.cluster.cache.store import Store
from fleetshare.cluster.config.snapshot import Allocator, LimitInForce, Snapshot
from fleetshare.cluster.limits import reservations
from fleetshare.cluster.limits.hard_limits import Limits
from fleetshare.cluster.members import selection
from fleetshare.cluster.models.charging import Models
from fleetshare.cluster.quota import quotas
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Owner, OwnerKey
from fleetshare.cluster.workloads.job_controller import JobController
from fleetshare.cluster.workloads.owners import Owners
from fleetshare.engine import resources
from fleetshare.kube.kinds import (
    CLAIM,
    POD,
    Json,
    Key,
    Kind,
)


class State:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self.models = Models()
        self.store = Store()
        """Its nodes and pods have the keys of their models."""
        self.recharger = Recharger(self.models, self.store, self.tell, self._change_pod)
        self.unavailable: frozenset[str] = frozenset()
        """The resources for which the autoscaler has brought up no node. Only the leader knows of any."""
        self.policy: Custom[PolicySpec] | None = None
        self.groups: dict[str, Custom[GroupSpec]] = {}
        self.capacity_reservations: dict[str, Custom[ReservationSpec]] = {}
        # These lists are replaced, never changed, so that a snapshot can share them.
        self.allocators: dict[str, list[Allocator]] = {}
        self.quotas: dict[str, list[quotas.Quota]] = {}
        self.members = selection.Selection(self.groups, self.allocators)
        self.claims: dict[str, dict[str, volumes.Claim]] = {}
        self.storage, self.failures = storage.Storage(), Failures()
        self.queues: dict[str, int] = {}
        """The namespaces of Queue tenants, each with the first generation at which we saw it so."""
        self.observed: set[str] = set()
        self.lenient: set[str] = set()
        self.suspending: set[str] = set()
        self.with_users: set[str] = set()
        """Those with `whenDown: Allow`, with `suspendJobs`, and with `users`."""
        self.reservations: dict[str, dict[str, reservations.Reservation]] = {}
        """By namespace and review."""
        self.paused = False
        self.surges: dict[str, Surges] = {}
        self.forecasts: dict[str, Json] = {}
        """By observed tenant: its `status.observed`. Only the leader has any."""
        self.live, self.spending, self.idleness = LiveShares(), Spending(), Idleness()
        self.replacements = Replacements(
            self.store.pods, lambda *pod: getattr(self.owners.top_of(*pod), "uid", "")
        )
        self.runs = Runs(self.store.find, self.replacements, self.may_have_budget)
        self.owners, self.job_controller = Owners(), JobController()
        self.priorities: dict[str, priorities.PriorityClass] = {}
        self.budgets: dict[str, list[disruption.Budget]] = {}
        self.limits = Limits(
            lambda ns: (
                c for own in self.consumers(ns).values() for c in own.values() if not c.traits.expected
            )
        )
        self.newest = {POD.kind: 0, CLAIM.kind: 0}
        """By kind: the highest version of any consumer that was taken in."""

    @property
    def policy_spec(self) -> PolicySpec:
        return self.policy.spec if self.policy else PolicySpec()

    def is_gating(self, namespace: str) -> bool:
        return namespace in self.queues and not self.paused

    def mode(self, namespace: str) -> tuple[bool, ...]:
        """What decides which of its writes the webhook sees."""
        return tuple([namespace in x for x in (self.queues, self.lenient, self.suspending, self.with_users)])

    def has_live_share(self, namespace: str) -> bool:
        return namespace in self.queues or namespace in self.observed

    def users(self, namespace: str) -> Users | None:
        return self.allocators[namespace][0].spec.users if namespace in self.with_users else None

    def user_label(self, namespace: str) -> str | None:
        return users.label if (users := self.users(namespace)) else None

    def groups_above(self, namespace: str) -> list[Custom[GroupSpec]]:
        found: dict[str, Custom[GroupSpec]] = {}
        name = own[0].spec.group if (own := self.allocators.get(namespace)) else ""
        while (group := self.groups.get(name)) and name not in found:
            found[name], name = group, group.spec.parent
        return list(found.values())

    def may_have_budget(self, namespace: str) -> bool:
        for allocator in self.allocators.get(namespace, ()):
            if allocator.spec.budget or allocator.spec.fleet:
                return True
        return bool(self.groups) and any(each.spec.budget for each in self.groups_above(namespace))

    def limited(self, namespace: str) -> frozenset[str]:
        """The resources of pods that a tenant's `limit`, or that of a group above it, names."""
        allocators = self.allocators.get(namespace)
        named = [*allocators[0].spec.limit] if allocators else []
        for group in self.groups_above(namespace):
            named += group.spec.limit
        return _of_pods(*named)

    def pods_of(self, top: OwnerKey) -> dict[str, Consumer]:
        """By name, those that exist."""
        return {name: self.store.pods[top[1]][name] for name in self.owners.pods(top)}

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def consumers(self, namespace: str) -> dict[str, Mapping[str, Consumer]]:
        """By kind and name."""
        return {POD.kind: self.store.pods.get(namespace, {}), CLAIM.kind: self.claims.get(namespace, {})}

    def limits_in_force(self, namespace: str) -> list[LimitInForce]:
        applying = (each for each in self.limits.of(namespace) if each.applies)
        return [
            LimitInForce(each.definition.kind, each.subject, dict(each.tally.requests)) for each in applying
        ]

    def snapshot(self) -> Snapshot:
        limits = {namespace: self.limits_in_force(namespace) for namespace in self.limits.by_namespace}
        used = {namespace: dict(self.store.used.get(namespace, {})) for namespace in self.allocators}
        return Snapshot(
            self.store.supply(),
            self.policy,
            dict(self.groups),
            dict(self.allocators),
            dict(self.quotas),
            used,
            limits,
            self.models.catalog.facts(),
            self.unavailable,
            self.members.troubles(),
            dict(self.capacity_reservations),
            self.models.devices.inventory.claimable,
        )

    def used(self, namespace: str, shared: Iterable[str]) -> dict[str, int]:
        """What a namespace uses of each of `shared`. Only its quotas know of its volume claims."""
        used = dict(self.store.used.get(namespace, {}))
        for quota in self.quotas.get(namespace, ()):
            resources.raise_to(used, quota.storage_used)
        return {resource: used.get(resource, 0) for resource in shared}

    def waiting(self, namespace: str, shared: Iterable[str]) -> dict[str, int]:
        """Zeros are left out."""
        waiting = self.store.waiting.get(namespace, {})
        return {resource: waiting[resource] for resource in shared if resource in waiting}

    def suspect_nodes(self, now: float) -> dict[str, list[Failure]]:
        def started(node: str) -> Iterator[float]:
            own = (self.store.pods[namespace][name] for namespace, name in self.models.with_devices(node))
            return (each.started for each in own if each.started)

        return {
            name: own
            for name, own in self.failures.suspects(now, started).items()
            if name in self.store.nodes
        }

    def set_unavailable(self, names: frozenset[str]) -> None:
        if names != self.unavailable:
            self.unavailable = names
            self.tell(lambda each: each.rules_changed())

    def set_refusal(self, namespace: str, refusal: tuple[str, str] | None) -> None:
        before = self.members.refusals.pop(namespace, None)
        self.members.refusals |= {namespace: refusal} if refusal else {}
        if refusal != before:
            self.tell(lambda each: each.rules_changed())

    def set_surges(self, namespace: str, found: Surges | None) -> None:
        before = self.surges.pop(namespace, None)
        self.surges |= {namespace: found} if found else {}
        if found != before:
            self.tell(lambda each: each.surges_changed(namespace))

    def set_idleness(self, found: Idleness) -> None:
        before, self.idleness = self.idleness, found
        if changed := [key for _, key in before.pods.items() ^ found.pods.items()]:
            self.tell(lambda each: each.idleness_changed(changed))
        if before.problem != found.problem:
            self.tell(lambda each: each.status_changed(custom.kind(POLICY), POLICY.only_name))

    def note_plans(self) -> None:
        self.tell(lambda each: each.plans_changed())

    def note_usage(self) -> None:
        self.tell(lambda each: each.spending_changed())

    def note_figures(self, namespace: str) -> None:
        self.tell(lambda each: each.figures_changed(namespace))

    def put_owner(self, _: Key, old: Owner | None, new: Owner | None) -> None:
        if new is not None and isinstance(new.plan, batch.Job) and new.plan.is_started:
            self.job_controller.saw_started(new.created)
        for top in self.owners.put(old, new):
            for listener in self._listeners:
                listener.owner_changed(top, old, new)
                listener.job_changed(top)

    def put_pod(self, key: Key, new: Consumer | None) -> None:
        if (old := self.store.pod(key)) or new:
            sharing = self.models.devices.track(key, old, new)
            self._change_pod(key, old, self.models.charged(new))
            self.recharger.pods(sharing)

    def _change_pod(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self.models.track(key, old, new)
        self.runs.changed(key, old, new)
        matters = self.store.set_pod(*key, new)
        tops: Iterable[OwnerKey] = ()
        if (pod := new or old) and not pod.traits.expected:
            self.note_consumer(POD, key[0], old, new)
            tops = self.owners.put_pod(key, old, new)
        for listener in self._listeners:
            listener.pod_changed(key, old, new)
            for top in tops:
                listener.job_changed(top)
        if key[0] in self.allocators and not self.has_live_share(key[0]) and (pod := new or old):
            self.tell(lambda each: each.usage_changed(key[0]))
            matters = matters or any(map(resources.is_gpu, pod.requests))
        if matters:
            self.tell(lambda each: each.pods_moved())

    def note_consumer(self, kind: Kind, namespace: str, old: Consumer | None, new: Consumer | None) -> None:
        if new is not None and new.version > self.newest[kind.kind]:
            self.newest[kind.kind] = new.version
        for limit in self.limits.put_consumer(namespace, old, new):
            for listener in self._listeners:
                listener.limit_changed(limit)

    def tell(self, news: Callable[[Listener], None]) -> None:
        for listener in self._listeners:
            news(listener)


@lru_cache(maxsize=256)
def _of_pods(*keys: str) -> frozenset[str]:
    return frozenset(resources.plain(each) for each in keys if not resources.is_storage(each))
