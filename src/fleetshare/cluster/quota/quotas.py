"""ResourceQuotas: how we read them, and which one carries a tenant's share.

A quota that we manage carries the annotation `fleetshare.dev/managed`, which is all our memory of it:

    {"quota": "rq01", "created": false, "original": {"requests.cpu": "0", "requests.nvidia.com/gpu": null}}

`original` has each key that we set, with the value to put back; null means that the key was absent.
While the tenant is a Queue, its keys for pods are taken out of the quota, and stay in `original`.
`quota` is the object's own name, so that a user's copy of it under another name is not taken for ours.
`"asked": true` is added if it was adopted for its annotation, and so goes back when that is removed.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import ADOPT as ADOPT
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import CustomMeta
from fleetshare.cluster.quota import quota_keys
from fleetshare.engine import quantity, resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Json, Meta, controlled_by

MANAGED = "fleetshare.dev/managed"
MODELS = "models"

_Quantities = dict[str, str | int | float]


class _Meta(Meta):
    annotations: dict[str, str] | None = None
    owner_references: list[Json] | None = None
    creation_timestamp: str | None = None


class _Spec(msgspec.Struct, rename="camel"):
    hard: _Quantities | None = None
    scopes: list[str] | None = None
    scope_selector: Json | None = None


class _Status(msgspec.Struct):
    hard: _Quantities | None = None
    used: _Quantities | None = None


class QuotaWire(msgspec.Struct):
    metadata: _Meta
    spec: _Spec | None = None
    status: _Status | None = None


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    quota: str
    created: bool
    original: dict[str, str | None]
    asked: bool = False


@dataclass(frozen=True, slots=True)
class Quota:
    name: str
    namespace: str
    version: str
    born: str
    hard: Mapping[str, str]
    enforced: Amounts
    """By key: `status.hard`, which is what admission reads."""
    used: Amounts
    scoped: bool
    adopt: bool | None
    mark: Mark | None
    unreadable_mark: bool
    owners: list[Json]

    @property
    def own_values(self) -> Mapping[str, str]:
        """`hard` as its user wrote it."""
        original = self.mark.original if self.mark else {}
        return {key: own for key, own in {**self.hard, **original}.items() if own is not None}

    @property
    def pod_keys(self) -> list[str]:
        """The keys that pods are charged to."""
        of_resources = {
            key for key in self.hard if not resources.is_storage(quota_keys.resource_of(key) or "storage")
        }
        return sorted(of_resources | self.hard.keys() & {"pods", "count/pods", "limits.ephemeral-storage"})

    @property
    def adoptable(self) -> bool:
        if self.scoped or self.unreadable_mark or (self.mark and self.mark.created):
            return False
        if self.adopt is not None:
            return self.adopt
        return not self.mark.asked if self.mark else self.is_zeros

    @property
    def is_zeros(self) -> bool:
        own = self.own_values.items()
        compute = [value for key, value in own if quota_keys.resource_of(key) in ("cpu", "memory")]
        return bool(compute) and not any(map(quantity.parse, compute))

    @property
    def share(self) -> dict[str, int]:
        """By resource: what we have written."""
        return {r: quantity.parse(self.hard[key]) for r, key in self.managed.items() if key in self.hard}

    @property
    def share_in_force(self) -> dict[str, int]:
        return {r: self.enforced[key] for r, key in self.managed.items() if key in self.enforced}

    @property
    def share_used(self) -> dict[str, int]:
        """Admission charges a pod here before it exists."""
        return {r: self.used[key] for r, key in self.managed.items() if key in self.used}

    @property
    def managed(self) -> dict[str, str]:
        """The resources that we set here, with their keys."""
        found = ((quota_keys.resource_of(key), key) for key in (self.mark.original if self.mark else ()))
        return {r: key for r, key in found if r is not None and key == quota_keys.key_for(r)}

    @property
    def storage_used(self) -> dict[str, int]:
        found = ((quota_keys.resource_of(key), amount) for key, amount in self.used.items())
        return {r: amount for r, amount in found if r and resources.is_storage(r)}

    @property
    def caught_up(self) -> bool:
        return self.enforced == resources.parse(self.hard)


def read(wire: QuotaWire) -> Quota:
    meta, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    annotations, owners = meta.annotations or {}, meta.owner_references or []
    hard = {key: str(value) for key, value in (spec.hard or {}).items()}
    resources.parse(hard)  # a file may hold anything
    mark, unreadable = None, False
    try:
        if MANAGED in annotations:
            mark = msgspec.json.decode(annotations[MANAGED], type=Mark)
            resources.parse({key: value for key, value in mark.original.items() if value is not None})
    except (msgspec.DecodeError, quantity.QuantityError):
        mark, unreadable = None, True
    if mark is None or mark.quota != meta.name:
        made_by_us = any(is_allocator_owner(each) and name_for(each["name"]) == meta.name for each in owners)
        mark = Mark(meta.name, True, {}) if made_by_us else None
    return Quota(
        name=meta.name,
        namespace=meta.namespace,
        version=meta.resource_version,
        born=meta.creation_timestamp or "",
        hard=hard,
        enforced=resources.parse(status.hard or {}),
        used=resources.parse(status.used or {}),
        scoped=bool(spec.scopes or (spec.scope_selector or {}).get("matchExpressions")),
        adopt=asks_for_adoption(annotations),
        mark=mark,
        unreadable_mark=unreadable and mark is None,
        owners=owners,
    )


def from_manifest(manifest: Json) -> Quota:
    return read(msgspec.convert(manifest, QuotaWire))


def asks_for_adoption(annotations: Mapping[str, str]) -> bool | None:
    """None without the annotation. Only a clear yes hands an object over."""
    return annotations[ADOPT].lower() in ("", "true", "yes") if ADOPT in annotations else None


def carries_models(meta: CustomMeta) -> bool:
    """Whether this AllocatorQuota is one that we made for a tenant's limits on GPU models."""
    return any(
        is_allocator_owner(each) and name_for(each["name"], MODELS) == meta.name
        for each in meta.owner_references
    )


def name_for(allocator: str, prefix: str = "quota") -> str:
    name = f"{prefix}-{allocator}"
    if len(name) > 253:
        return f"{name[:244].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name


@dataclass(frozen=True, slots=True)
class Roles:
    """The quotas of a tenant's namespace."""

    carrier: Quota | None
    """Carries the share. None if one has to be created."""
    surplus: list[Quota]
    """Ours, and no longer needed."""
    foreign: list[Quota]

    def would_adopt(self, quota: Quota) -> bool:
        """Whether annotating this foreign quota is a cure: it would carry the share, and oust no other."""
        return not (quota.scoped or quota.unreadable_mark or (self.carrier and self.carrier.adoptable))

    @property
    def caps(self) -> dict[str, dict[str, int]]:
        """By name: the bounds that foreign quotas put on the whole namespace."""
        caps: dict[str, dict[str, int]] = {}
        for quota in self.foreign:
            for key, value in quota.hard.items():
                if not quota.scoped and (resource := quota_keys.resource_of(key)):
                    resources.tighten(caps.setdefault(quota.name, {}), {resource: quantity.parse(value)})
        return caps


def roles(quotas: Iterable[Quota], allocator: str) -> Roles:
    """Prefer the quota that is adopted already, then one that asks to be, then the oldest of zeros."""
    ranked = sorted(quotas, key=lambda quota: (not quota.mark, not quota.adopt, quota.born, quota.name))
    created = (q for q in ranked if q.mark and q.mark.created and q.name == name_for(allocator))
    carrier = next((q for q in ranked if q.adoptable), None) or next(created, None)
    others = [quota for quota in ranked if quota is not carrier]
    return Roles(carrier, [q for q in others if q.mark], [q for q in others if not q.mark])


def owner(allocator: Meta) -> Json:
    return controlled_by(custom.kind(ALLOCATOR), allocator.name, allocator.uid)


def is_allocator_owner(reference: Json) -> bool:
    """Whether this owner reference is one that `owner` made."""
    kind = reference.get("apiVersion"), reference.get("kind")
    return kind == (ALLOCATOR.api_version, ALLOCATOR.kind) and bool(
        reference.get("controller") and reference.get("name")
    )
