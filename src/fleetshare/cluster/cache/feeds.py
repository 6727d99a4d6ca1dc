"""How the objects of each kind get into the state, and which changes its listeners are told of."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from fleetshare.api.definition import Definition
from fleetshare.api.limits import LIMITS, LimitSpec
from fleetshare.api.reservation import RESERVATION, ReservationSpec
from fleetshare.api.sharing import ALLOCATOR, GROUP, POLICY, GroupSpec, PolicySpec
from fleetshare.cluster import PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom, disruption, nodes, pods, priorities, storage, volumes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.custom import Custom, CustomWire
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.snapshot import Allocator, is_tenant
from fleetshare.cluster.devices import claims as device_claims
from fleetshare.cluster.devices import slices
from fleetshare.cluster.limits import reservations
from fleetshare.cluster.members import selection
from fleetshare.cluster.members.allocators import is_ours as is_member
from fleetshare.cluster.quota import quotas
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Manifest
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


def of_shares(state: State) -> tuple[Feed[Any], ...]:
    def ours(definition: Definition[Any], put: Callable[..., None], *first: object) -> Feed[Any]:
        read = partial(custom.read, definition)
        return Feed(custom.kind(definition), CustomWire, read, partial(put, state, *first))

    return (
        ours(POLICY, _put_policy),
        ours(GROUP, _put_group),
        ours(ALLOCATOR, _put_allocator),
        *(ours(each, _put_limit, each) for each in LIMITS),
        ours(RESERVATION, _put_reservation),
        Feed(NAMESPACE, selection.NamespaceWire, selection.read, partial(_put_namespace, state)),
        Feed(CLAIM, volumes.ClaimWire, volumes.read, partial(_put_claim, state)),
        Feed(RESOURCE_QUOTA, quotas.QuotaWire, quotas.read, partial(_put_quota, state)),
        Feed(NODE, nodes.NodeWire, nodes.read, partial(_put_node, state)),
        Feed(POD, PodWire, partial(_read_pod, state), lambda key, _, new: state.put_pod(key, new)),
    )


def of_queue(state: State) -> tuple[Feed[Any], ...]:
    """No share depends on these."""
    return (
        Feed(JOB, Manifest, batch.ADAPTER.read, state.put_owner),
        Feed(PRIORITY_CLASS, priorities.ClassWire, priorities.read, partial(_put_priority_class, state)),
        Feed(DISRUPTION_BUDGET, disruption.BudgetWire, disruption.read, partial(_put_budget, state)),
        Feed(VOLUME, storage.VolumeWire, storage.read_volume, partial(_put_volume, state)),
        Feed(STORAGE_CLASS, storage.ClassWire, storage.read_class, partial(_put_storage_class, state)),
        Feed(CONFIG_MAP, OnlyMeta, lambda _: True, partial(_put_pause, state), (SYSTEM_NAMESPACE, PAUSE)),
    )


def of_devices(state: State) -> tuple[Feed[Any], ...]:
    """A cluster may not serve these."""
    return (
        Feed(DEVICE_CLASS, device_claims.ClassWire, device_claims.read_class, state.recharger.put_class),
        Feed(RESOURCE_SLICE, slices.SliceWire, slices.read, state.recharger.put_slice),
        Feed(
            CLAIM_TEMPLATE,
            device_claims.TemplateWire,
            device_claims.read_template,
            state.recharger.put_template,
        ),
        Feed(RESOURCE_CLAIM, device_claims.ClaimWire, device_claims.read, state.recharger.put_claim),
    )


def _put_policy(
    state: State, key: Key, old: Custom[PolicySpec] | None, new: Custom[PolicySpec] | None
) -> None:
    if key[1] == POLICY.only_name:
        state.policy = new
        state.store.select(new.spec.node_selector if new else {})
        _note_spec(state, old, new)
        state.recharger.nodes_and_pods(state.models.set_policy(new.spec if new else PolicySpec()))
        state.tell(lambda each: each.status_changed(custom.kind(POLICY), key[1]))


def _put_group(state: State, key: Key, old: Custom[GroupSpec] | None, new: Custom[GroupSpec] | None) -> None:
    state.groups.pop(key[1], None)
    if new is not None:
        state.groups[key[1]] = new
    namespaces = state.members.put_group(key[1], old, new)
    state.tell(lambda each: each.members_changed(namespaces))
    _note_spec(state, old, new)
    if old is None or new is None or old.revision != new.revision:
        state.tell(lambda each: each.limits_changed())
    state.tell(lambda each: each.status_changed(custom.kind(GROUP), key[1]))


def _put_reservation(
    state: State, key: Key, old: Custom[ReservationSpec] | None, new: Custom[ReservationSpec] | None
) -> None:
    state.capacity_reservations.pop(key[1], None)
    state.capacity_reservations |= {key[1]: new} if new else {}
    _note_spec(state, old, new)
    state.note_plans()


def _put_namespace(state: State, key: Key, _old: object, new: selection.Labels | None) -> None:
    if state.members.put_namespace(key[1], new):
        state.tell(lambda each: each.rules_changed())
    state.tell(lambda each: each.members_changed([key[1]]))


def _put_allocator(state: State, key: Key, old: Allocator | None, new: Allocator | None) -> None:
    namespace, limited = key[0], state.limited(key[0])
    found = _replace(state.allocators, namespace, old, new)
    found.sort(key=lambda each: (is_member(each), each.meta.creation_timestamp or "~", each.meta.name))
    state.members.review(namespace)
    state.store.set_tenant(namespace, bool(found) and is_tenant(found[0]))
    _file_mode(state, namespace, found[0] if found and is_tenant(found[0]) else None)
    _note_spec(state, old, new)
    if old and new and is_member(old) != is_member(new):
        state.tell(lambda each: each.members_changed([namespace]))
        state.tell(lambda each: each.rules_changed())
    if state.limited(namespace) != limited:
        state.tell(lambda each: each.limits_changed())
    before, reserved = state.reservations.pop(namespace, {}), reservations.read(found[0]) if found else {}
    state.reservations |= {namespace: reserved} if reserved else {}
    if reserved != before:
        state.tell(lambda each: each.reservations_changed(namespace, reserved))
    if old and new and old.revision == new.revision:
        # Most likely our own write. Answering it at once would never end while pods keep coming.
        state.tell(lambda each: each.usage_changed(namespace))
    else:
        state.tell(lambda each: each.namespace_changed(namespace))


def _file_mode(state: State, namespace: str, tenant: Allocator | None) -> None:
    before = state.mode(namespace)
    mode, is_lenient = (tenant.spec.enforcement, tenant.spec.when_down == "Allow") if tenant else ("", False)
    first = state.queues.pop(namespace, None)
    if tenant and mode == "Queue":
        state.queues[namespace] = min(first or tenant.meta.generation, tenant.meta.generation)
    (state.observed.add if mode == "Observe" else state.observed.discard)(namespace)
    (state.lenient.add if is_lenient else state.lenient.discard)(namespace)
    (state.suspending.add if tenant and tenant.spec.suspend_jobs else state.suspending.discard)(namespace)
    (state.with_users.add if tenant and tenant.spec.users else state.with_users.discard)(namespace)
    _mark_limits(state, namespace)
    if before != state.mode(namespace):
        state.tell(lambda each: each.queues_changed(namespace))


def _put_pause(state: State, _key: Key, _old: bool | None, new: bool | None) -> None:
    state.paused = bool(new)
    state.tell(lambda each: each.pause_changed())


def _put_quota(state: State, key: Key, old: quotas.Quota | None, new: quotas.Quota | None) -> None:
    namespace = key[0]
    if old and new and _terms(old) == _terms(new):
        _replace(state.quotas, namespace, old, new)
        if old.used != new.used:
            state.tell(lambda each: each.usage_changed(namespace))
        return
    before = _foreign_terms(state, namespace)
    _replace(state.quotas, namespace, old, new)
    if _foreign_terms(state, namespace) != before:
        state.tell(lambda each: each.rules_changed())
    state.tell(lambda each: each.namespace_changed(namespace))


def _put_node(state: State, key: Key, _old: nodes.Node | None, new: nodes.Node | None) -> None:
    state.recharger.put_node(key[1], new)
    if new is None:
        state.failures.forget(key[1], state.store.nodes)


def _put_priority_class(state: State, key: Key, _: object, new: priorities.PriorityClass | None) -> None:
    state.priorities.pop(key[1], None)
    state.priorities |= {key[1]: new} if new else {}


def _put_budget(state: State, key: Key, old: disruption.Budget | None, new: disruption.Budget | None) -> None:
    _replace(state.budgets, key[0], old, new)
    state.tell(lambda each: each.budget_changed(key[0], old, new))
    if old is not None and (new is None or new.allowed > old.allowed or new.selector != old.selector):
        state.tell(lambda each: each.budget_loosened())


def _read_pod(state: State, wire: PodWire) -> Consumer | None:
    """The stored one, if it would be the same once it had its models."""
    meta = wire.metadata
    known = state.store.find(meta.namespace, meta.name, meta.uid)
    if (found := pods.read(wire, known)) is None and state.failures.ended(wire):
        state.tell(lambda each: each.suspects_changed())
    if found is None:
        state.runs.finished(wire)
    if found and found.traits.unschedulable:
        why = next(each.message for each in wire.status.conditions if each.type == "PodScheduled")
        state.tell(lambda each: each.pod_unschedulable((meta.namespace, meta.name), why))
    if known and wire.status.phase == "Succeeded" and not meta.deletion_timestamp:
        state.tell(lambda each: each.pod_succeeded(meta.uid))
    may_be_same = known and found and known.traits is found.traits and known.gated == found.gated
    return known if may_be_same and state.models.charged(found) == known else found


def _put_volume(state: State, key: Key, old: storage.Volume | None, new: storage.Volume | None) -> None:
    state.storage.volumes.pop(key[1], None)
    state.storage.volumes |= {key[1]: new} if new else {}
    _claims_changed(state, [each.claim[0] for each in (old, new) if each])


def _put_storage_class(state: State, key: Key, _old: bool | None, new: bool | None) -> None:
    (state.storage.late_classes.add if new else state.storage.late_classes.discard)(key[1])
    _claims_changed(state, state.claims)


def _claims_changed(state: State, namespaces: Collection[str]) -> None:
    def tell(listener: Listener) -> None:
        for namespace in namespaces:
            listener.claims_changed(namespace)

    state.tell(tell)


def _put_claim(state: State, key: Key, old: volumes.Claim | None, new: volumes.Claim | None) -> None:
    claims = state.claims.setdefault(key[0], {})
    claims.pop(key[1], None)
    if new is not None:
        claims[key[1]] = new
    elif not claims:
        del state.claims[key[0]]
    state.note_consumer(CLAIM, key[0], old, new)
    state.tell(lambda each: each.claims_changed(key[0]))


def _put_limit(
    state: State,
    definition: Definition[LimitSpec],
    key: Key,
    old: Custom[LimitSpec] | None,
    new: Custom[LimitSpec] | None,
) -> None:
    state.limits.put(definition, *key, new)
    _mark_limits(state, key[0])
    _note_spec(state, old, new)
    if old is None or new is None or _bounded(old) != _bounded(new):
        state.tell(lambda each: each.limits_changed())
    if new is not None:
        state.tell(
            lambda each: each.limit_changed(state.limits.by_namespace[key[0]][definition.kind, key[1]])
        )


def _mark_limits(state: State, namespace: str) -> None:
    for limit in state.limits.of(namespace):
        limit.queued = state.has_live_share(namespace)


def _note_spec(state: State, old: Custom[Any] | None, new: Custom[Any] | None) -> None:
    state.recharger.nodes_and_pods(state.models.set_spec(old and old.spec, new and new.spec))
    if old is None or new is None or old.revision != new.revision:
        state.tell(lambda each: each.rules_changed())


def _foreign_terms(state: State, namespace: str) -> object:
    if namespace not in state.allocators:
        return None
    found = quotas.roles(state.quotas.get(namespace, ()), state.allocators[namespace][0].meta.name)
    own = found.carrier.own_values if found.carrier else {}
    return own, [(q.name, q.hard, q.scoped, q.adopt, q.unreadable_mark) for q in found.foreign]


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
