"""What we know of one cluster. Watches fill it in the controller, and files do in `plan`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

from fleetshare.api.definition import Definition
from fleetshare.api.limits import LIMITS, LimitSpec
from fleetshare.api.reservation import RESERVATION, ReservationSpec
from fleetshare.api.sharing import ALLOCATOR, GROUP, POLICY, GroupSpec, PolicySpec, Users
from fleetshare.cluster import PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom, disruption, nodes, pods, priorities, storage, volumes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.custom import Custom, CustomWire
from fleetshare.cluster.cache.failures import Failure, Failures
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.live import Idleness, LiveShares, Spending, Surges
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.recharging import Recharger
from fleetshare.cluster.cache.replacements import Replacements
from fleetshare.cluster.cache.runs import Runs
from fleetshare.cluster.cache.store import Store
from fleetshare.cluster.config.snapshot import Allocator, LimitInForce, Snapshot, is_tenant
from fleetshare.cluster.devices import claims as device_claims
from fleetshare.cluster.devices import slices
from fleetshare.cluster.limits import reservations
from fleetshare.cluster.limits.hard_limits import Limits
from fleetshare.cluster.members import selection
from fleetshare.cluster.members.allocators import is_ours as is_member
from fleetshare.cluster.models.charging import Models
from fleetshare.cluster.quota import quotas
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Manifest, Owner, OwnerKey
from fleetshare.cluster.workloads.job_controller import JobController
from fleetshare.cluster.workloads.owners import Owners
from fleetshare.engine import resources
from fleetshare.kube.informer import OnlyMeta
from fleetshare.kube.kinds import (
    CLAIM,
    CLAIM_TEMPLATE,
    CONFIG_MAP,
    DEVICE_CLASS,
    DISRUPTION_BUDGET,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    PRIORITY_CLASS,
    RESOURCE_CLAIM,
    RESOURCE_QUOTA,
    RESOURCE_SLICE,
    STORAGE_CLASS,
    VOLUME,
    Json,
    Key,
    Kind,
)

Record = TypeVar("Record")


@dataclass(frozen=True)
class Feed(Generic[Record]):
    """How objects of one kind get into the state."""

    kind: Kind
    wire: type[Any]
    read: Callable[[Any], Record | None]
    put: Callable[[Key, Record | None, Record | None], None]
    only: Key | None = None
    """The one object that is watched, if it is not all."""


class State:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self.models = Models()
        self.store = Store()
        """Its nodes and pods have the keys of their models."""
        self.recharger = recharger = Recharger(self.models, self.store, self._tell, self._change_pod)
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
        self.feeds: tuple[Feed[Any], ...] = (
            Feed(custom.kind(POLICY), CustomWire, partial(custom.read, POLICY), self._put_policy),
            Feed(custom.kind(GROUP), CustomWire, partial(custom.read, GROUP), self._put_group),
            Feed(custom.kind(ALLOCATOR), CustomWire, partial(custom.read, ALLOCATOR), self._put_allocator),
            *(
                Feed(
                    custom.kind(each), CustomWire, partial(custom.read, each), partial(self._put_limit, each)
                )
                for each in LIMITS
            ),
            Feed(
                custom.kind(RESERVATION), CustomWire, partial(custom.read, RESERVATION), self._put_reservation
            ),
            Feed(NAMESPACE, selection.NamespaceWire, selection.read, self._put_namespace),
            Feed(CLAIM, volumes.ClaimWire, volumes.read, self._put_claim),
            Feed(RESOURCE_QUOTA, quotas.QuotaWire, quotas.read, self._put_quota),
            Feed(NODE, nodes.NodeWire, nodes.read, self._put_node),
            Feed(POD, PodWire, self._read_pod, lambda key, _, new: self.put_pod(key, new)),
        )
        self.live_feeds: tuple[Feed[Any], ...] = (
            Feed(JOB, Manifest, batch.ADAPTER.read, self.put_owner),
            Feed(PRIORITY_CLASS, priorities.ClassWire, priorities.read, self._put_priority_class),
            Feed(DISRUPTION_BUDGET, disruption.BudgetWire, disruption.read, self._put_budget),
            Feed(VOLUME, storage.VolumeWire, storage.read_volume, self._put_volume),
            Feed(STORAGE_CLASS, storage.ClassWire, storage.read_class, self._put_storage_class),
            Feed(CONFIG_MAP, OnlyMeta, lambda _: True, self._put_pause, (SYSTEM_NAMESPACE, PAUSE)),
        )
        """No share depends on these."""
        self.device_feeds: tuple[Feed[Any], ...] = (
            Feed(DEVICE_CLASS, device_claims.ClassWire, device_claims.read_class, recharger.put_class),
            Feed(RESOURCE_SLICE, slices.SliceWire, slices.read, recharger.put_slice),
            Feed(
                CLAIM_TEMPLATE,
                device_claims.TemplateWire,
                device_claims.read_template,
                recharger.put_template,
            ),
            Feed(RESOURCE_CLAIM, device_claims.ClaimWire, device_claims.read, recharger.put_claim),
        )
        """A cluster may not serve these."""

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
            self._tell(lambda each: each.rules_changed())

    def set_refusal(self, namespace: str, refusal: tuple[str, str] | None) -> None:
        before = self.members.refusals.pop(namespace, None)
        self.members.refusals |= {namespace: refusal} if refusal else {}
        if refusal != before:
            self._tell(lambda each: each.rules_changed())

    def set_surges(self, namespace: str, found: Surges | None) -> None:
        before = self.surges.pop(namespace, None)
        self.surges |= {namespace: found} if found else {}
        if found != before:
            self._tell(lambda each: each.surges_changed(namespace))

    def set_idleness(self, found: Idleness) -> None:
        before, self.idleness = self.idleness, found
        if changed := [key for _, key in before.pods.items() ^ found.pods.items()]:
            self._tell(lambda each: each.idleness_changed(changed))
        if before.problem != found.problem:
            self._tell(lambda each: each.status_changed(custom.kind(POLICY), POLICY.only_name))

    def note_plans(self) -> None:
        self._tell(lambda each: each.plans_changed())

    def note_usage(self) -> None:
        self._tell(lambda each: each.spending_changed())

    def note_figures(self, namespace: str) -> None:
        self._tell(lambda each: each.figures_changed(namespace))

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

    def _put_policy(self, key: Key, old: Custom[PolicySpec] | None, new: Custom[PolicySpec] | None) -> None:
        if key[1] == POLICY.only_name:
            self.policy = new
            self.store.select(new.spec.node_selector if new else {})
            self._note_spec(old, new)
            self.recharger.nodes_and_pods(self.models.set_policy(new.spec if new else PolicySpec()))
            self._tell(lambda each: each.status_changed(custom.kind(POLICY), key[1]))

    def _put_group(self, key: Key, old: Custom[GroupSpec] | None, new: Custom[GroupSpec] | None) -> None:
        self.groups.pop(key[1], None)
        if new is not None:
            self.groups[key[1]] = new
        namespaces = self.members.put_group(key[1], old, new)
        self._tell(lambda each: each.members_changed(namespaces))
        self._note_spec(old, new)
        if old is None or new is None or old.revision != new.revision:
            self._tell(lambda each: each.limits_changed())
        self._tell(lambda each: each.status_changed(custom.kind(GROUP), key[1]))

    def _put_reservation(
        self, key: Key, old: Custom[ReservationSpec] | None, new: Custom[ReservationSpec] | None
    ) -> None:
        self.capacity_reservations.pop(key[1], None)
        self.capacity_reservations |= {key[1]: new} if new else {}
        self._note_spec(old, new)
        self.note_plans()

    def _put_namespace(self, key: Key, _old: object, new: selection.Labels | None) -> None:
        if self.members.put_namespace(key[1], new):
            self._tell(lambda each: each.rules_changed())
        self._tell(lambda each: each.members_changed([key[1]]))

    def _put_allocator(self, key: Key, old: Allocator | None, new: Allocator | None) -> None:
        namespace, limited = key[0], self.limited(key[0])
        found = _replace(self.allocators, namespace, old, new)
        found.sort(key=lambda each: (is_member(each), each.meta.creation_timestamp or "~", each.meta.name))
        self.members.review(namespace)
        self.store.set_tenant(namespace, bool(found) and is_tenant(found[0]))
        self._file_mode(namespace, found[0] if found and is_tenant(found[0]) else None)
        self._note_spec(old, new)
        if old and new and is_member(old) != is_member(new):
            self._tell(lambda each: each.members_changed([namespace]))
            self._tell(lambda each: each.rules_changed())
        if self.limited(namespace) != limited:
            self._tell(lambda each: each.limits_changed())
        before, reserved = self.reservations.pop(namespace, {}), reservations.read(found[0]) if found else {}
        self.reservations |= {namespace: reserved} if reserved else {}
        if reserved != before:
            self._tell(lambda each: each.reservations_changed(namespace, reserved))
        if old and new and old.revision == new.revision:
            # Most likely our own write. Answering it at once would never end while pods keep coming.
            self._tell(lambda each: each.usage_changed(namespace))
        else:
            self._tell(lambda each: each.namespace_changed(namespace))

    def _file_mode(self, namespace: str, tenant: Allocator | None) -> None:
        before = self.mode(namespace)
        mode, is_lenient = (
            (tenant.spec.enforcement, tenant.spec.when_down == "Allow") if tenant else ("", False)
        )
        first = self.queues.pop(namespace, None)
        if tenant and mode == "Queue":
            self.queues[namespace] = min(first or tenant.meta.generation, tenant.meta.generation)
        (self.observed.add if mode == "Observe" else self.observed.discard)(namespace)
        (self.lenient.add if is_lenient else self.lenient.discard)(namespace)
        (self.suspending.add if tenant and tenant.spec.suspend_jobs else self.suspending.discard)(namespace)
        (self.with_users.add if tenant and tenant.spec.users else self.with_users.discard)(namespace)
        self._mark_limits(namespace)
        if before != self.mode(namespace):
            self._tell(lambda each: each.queues_changed(namespace))

    def _put_pause(self, _key: Key, _old: bool | None, new: bool | None) -> None:
        self.paused = bool(new)
        self._tell(lambda each: each.pause_changed())

    def _put_quota(self, key: Key, old: quotas.Quota | None, new: quotas.Quota | None) -> None:
        namespace = key[0]
        if old and new and _terms(old) == _terms(new):
            _replace(self.quotas, namespace, old, new)
            if old.used != new.used:
                self._tell(lambda each: each.usage_changed(namespace))
            return
        before = self._foreign_terms(namespace)
        _replace(self.quotas, namespace, old, new)
        if self._foreign_terms(namespace) != before:
            self._tell(lambda each: each.rules_changed())
        self._tell(lambda each: each.namespace_changed(namespace))

    def _put_node(self, key: Key, _old: nodes.Node | None, new: nodes.Node | None) -> None:
        self.recharger.put_node(key[1], new)
        if new is None:
            self.failures.keep_only(self.store.nodes)

    def _put_priority_class(self, key: Key, _: object, new: priorities.PriorityClass | None) -> None:
        self.priorities.pop(key[1], None)
        self.priorities |= {key[1]: new} if new else {}

    def _put_budget(self, key: Key, old: disruption.Budget | None, new: disruption.Budget | None) -> None:
        _replace(self.budgets, key[0], old, new)
        self._tell(lambda each: each.budget_changed(key[0], old, new))
        if old is not None and (new is None or new.allowed > old.allowed or new.selector != old.selector):
            self._tell(lambda each: each.budget_loosened())

    def _read_pod(self, wire: PodWire) -> Consumer | None:
        """The stored one, if it would be the same once it had its models."""
        meta = wire.metadata
        known = self.store.find(meta.namespace, meta.name, meta.uid)
        if (found := pods.read(wire, known)) is None and self.failures.ended(wire):
            self._tell(lambda each: each.suspects_changed())
        if found is None:
            self.runs.finished(wire)
        if found and found.traits.unschedulable:
            why = next(each.message for each in wire.status.conditions if each.type == "PodScheduled")
            self._tell(lambda each: each.pod_unschedulable((meta.namespace, meta.name), why))
        if known and wire.status.phase == "Succeeded" and not meta.deletion_timestamp:
            self._tell(lambda each: each.pod_succeeded(meta.uid))
        may_be_same = known and found and known.traits is found.traits and known.gated == found.gated
        return known if may_be_same and self.models.charged(found) == known else found

    def _put_volume(self, key: Key, old: storage.Volume | None, new: storage.Volume | None) -> None:
        self.storage.volumes.pop(key[1], None)
        self.storage.volumes |= {key[1]: new} if new else {}
        for listener in self._listeners:
            for volume in filter(None, (old, new)):
                listener.claims_changed(volume.claim[0])

    def _put_storage_class(self, key: Key, _old: bool | None, new: bool | None) -> None:
        (self.storage.late_classes.add if new else self.storage.late_classes.discard)(key[1])
        for listener in self._listeners:
            for namespace in self.claims:
                listener.claims_changed(namespace)

    def _change_pod(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self.models.track(key, old, new)
        self.runs.changed(key, old, new)
        matters = self.store.set_pod(*key, new)
        tops: Iterable[OwnerKey] = ()
        if (pod := new or old) and not pod.traits.expected:
            self._note_consumer(POD, key[0], old, new)
            tops = self.owners.put_pod(key, old, new)
        for listener in self._listeners:
            listener.pod_changed(key, old, new)
            for top in tops:
                listener.job_changed(top)
        if key[0] in self.allocators and not self.has_live_share(key[0]) and (pod := new or old):
            self._tell(lambda each: each.usage_changed(key[0]))
            matters = matters or any(map(resources.is_gpu, pod.requests))
        if matters:
            self._tell(lambda each: each.pods_moved())

    def _put_claim(self, key: Key, old: volumes.Claim | None, new: volumes.Claim | None) -> None:
        claims = self.claims.setdefault(key[0], {})
        claims.pop(key[1], None)
        if new is not None:
            claims[key[1]] = new
        elif not claims:
            del self.claims[key[0]]
        self._note_consumer(CLAIM, key[0], old, new)
        self._tell(lambda each: each.claims_changed(key[0]))

    def _put_limit(
        self,
        definition: Definition[LimitSpec],
        key: Key,
        old: Custom[LimitSpec] | None,
        new: Custom[LimitSpec] | None,
    ) -> None:
        self.limits.put(definition, *key, new)
        self._mark_limits(key[0])
        self._note_spec(old, new)
        if old is None or new is None or _bounded(old) != _bounded(new):
            self._tell(lambda each: each.limits_changed())
        if new is not None:
            self._tell(
                lambda each: each.limit_changed(self.limits.by_namespace[key[0]][definition.kind, key[1]])
            )

    def _mark_limits(self, namespace: str) -> None:
        for limit in self.limits.of(namespace):
            limit.queued = self.has_live_share(namespace)

    def _note_consumer(self, kind: Kind, namespace: str, old: Consumer | None, new: Consumer | None) -> None:
        if new is not None and new.version > self.newest[kind.kind]:
            self.newest[kind.kind] = new.version
        for limit in self.limits.put_consumer(namespace, old, new):
            for listener in self._listeners:
                listener.limit_changed(limit)

    def _tell(self, news: Callable[[Listener], None]) -> None:
        for listener in self._listeners:
            news(listener)

    def _note_spec(self, old: Custom[Any] | None, new: Custom[Any] | None) -> None:
        self.recharger.nodes_and_pods(self.models.set_spec(old and old.spec, new and new.spec))
        if old is None or new is None or old.revision != new.revision:
            self._tell(lambda each: each.rules_changed())

    def _foreign_terms(self, namespace: str) -> object:
        if namespace not in self.allocators:
            return None
        found = quotas.roles(self.quotas.get(namespace, ()), self.allocators[namespace][0].meta.name)
        own = found.carrier.own_values if found.carrier else {}
        return own, [(q.name, q.hard, q.scoped, q.adopt, q.unreadable_mark) for q in found.foreign]


@lru_cache(maxsize=256)
def _of_pods(*keys: str) -> frozenset[str]:
    return frozenset(resources.plain(each) for each in keys if not resources.is_storage(each))


def _bounded(limit: Custom[LimitSpec]) -> object:
    share = limit.status.get("share")
    return limit.revision, list(share) if isinstance(share, dict) else []


def _terms(quota: quotas.Quota) -> object:
    return (
        quota.hard,
        quota.enforced,
        quota.scoped,
        quota.adopt,
        quota.mark,
        quota.unreadable_mark,
        quota.owners,
    )


def _replace(
    index: dict[str, list[Record]], namespace: str, old: Record | None, new: Record | None
) -> list[Record]:
    found = [record for record in index.pop(namespace, ()) if record is not old]
    if new is not None:
        found.append(new)
    if found:
        index[namespace] = found
    return found
