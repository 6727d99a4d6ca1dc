"""What is read of the object that owns a job, whatever its kind."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import msgspec

from fleetshare.cluster import ADOPT, BUMP, ENDED, MAX_RUNTIME, SUSPENDED, USER
from fleetshare.cluster.cache import stamps
from fleetshare.cluster.cache.consumers import Consumer, OwnerRef
from fleetshare.cluster.workloads.layouts import Layout, unreadable
from fleetshare.engine.scheduler.model import Bump, Toleration
from fleetshare.kube.kinds import Json, Kind, Meta, OwnerReference, Wire, seconds

OwnerKey: TypeAlias = tuple[str, str, str]
"""Its kind, namespace and name."""
Cause: TypeAlias = Literal["suspendJobs", "deadline", "eviction"]
_Wire = TypeVar("_Wire")

_KUEUE = ("kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/prebuilt-workload-name")
_SCHEDULES = ("CronJob", "ScheduledSparkApplication", "RayCronJob")
"""To suspend one of these would stop only its next jobs."""
_OUTCOMES = {
    **dict.fromkeys(("Complete", "Completed", "Succeeded", "SuccessCriteriaMet"), "completed"),
    **dict.fromkeys(("Failed", "FailureTarget"), "failed"),
}
_LONGEST_TEXT = 300


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """Our annotation on a job that we have suspended. It stays on one that someone else then resumes."""

    cause: Cause
    tolerations: tuple[Toleration, ...] = ()
    """Those that its pods had, since a webhook may have added some to the template's."""

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


class _Reference(OwnerReference):
    @property
    def shrunk(self) -> OwnerRef:
        return OwnerRef._make((*map(sys.intern, (self.api_version, self.kind, self.name, self.uid)), True))


class _Meta(Meta):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[_Reference, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _Conditions(Wire):
    conditions: tuple[_Condition, ...] | None = None


class Manifest(Wire):
    metadata: _Meta
    spec: Json = {}
    status: Json = {}

    def parsed(self, wire: type[_Wire]) -> _Wire:
        return msgspec.convert(self.spec, wire)

    def reported(self, wire: type[_Wire]) -> _Wire:
        return msgspec.convert(self.status, wire)

    @property
    def mark(self) -> str | None:
        return (self.metadata.annotations or {}).get(SUSPENDED)

    @property
    def is_adopted(self) -> bool:
        return (self.metadata.annotations or {}).get(ADOPT) == "true"

    def outcome(self) -> str:
        """By its conditions."""
        for each in self.reported(_Conditions).conditions or ():
            if each.status == "True" and each.type in _OUTCOMES:
                return ended(_OUTCOMES[each.type], each.reason, each.message)
        return ""


class Family(NamedTuple):
    """What a layout may depend on, beside its owner's own object."""

    owner: "Owner"
    children: "Callable[[Owner], Iterable[Owner]]"
    sample: Consumer | None
    """One pod of the job, if it has any."""


class Plan(Protocol):
    def layout(self, family: Family) -> Layout: ...


class Facts(NamedTuple):
    plan: Plan | Layout
    outcome: str = ""
    """Empty until it has ended."""
    has_deadline: bool = False
    can_be_suspended: bool = True
    is_kueues: bool = False
    deadline: int | None = None
    """Its `activeDeadlineSeconds`."""


class Owner(msgspec.Struct, gc=False):
    """Never changed."""

    adapter: "Adapter"
    namespace: str
    name: str
    uid: str
    created: float
    parent: OwnerRef | None
    is_deleted: bool
    is_suspended: bool
    mark_text: str | None
    plan: Plan | Layout
    outcome: str
    has_deadline: bool
    can_be_suspended: bool
    is_kueues: bool
    is_adopted: bool
    """Whatever Kueue has left on it means nothing."""
    user: str
    bump: Bump
    max_runtime: float
    deadline: int
    ended: str
    """Why we once suspended it for good."""

    @property
    def kind(self) -> Kind:
        return self.adapter.kind

    @property
    def key(self) -> OwnerKey:
        return self.adapter.kind.kind, self.namespace, self.name

    @property
    def mark(self) -> Mark | None:
        return None if self.mark_text is None else _read_mark(self.mark_text)

    @property
    def is_ours(self) -> bool:
        """Whether it is suspended, and ours to resume."""
        return self.is_suspended and self.mark_text is not None and not (self.is_kueues or self.part_of)

    @property
    def part_of(self) -> OwnerRef | None:
        """Its parent, if the two are one job. A Job that is merely deleted with its parent is its own."""
        return self.parent if self.parent and self.parent.kind in self.adapter.made_by else None

    @property
    def may_be_suspended(self) -> bool:
        """Or is so by us. We don't fight one who has resumed it."""
        is_free = self.is_suspended == (self.mark_text is not None)
        return is_free and self.has_a_switch and not (self.outcome or self.is_deleted)

    @property
    def has_a_switch(self) -> bool:
        """Whether it would stay suspended, if we did that."""
        return self._is_top and self.can_be_suspended

    @property
    def _is_top(self) -> bool:
        return not self.is_kueues and (self.parent is None or self.parent.kind in _SCHEDULES)


@dataclass(frozen=True, eq=False)
class Adapter:
    kind: Kind
    facts: Callable[[Manifest], Facts]
    switch: tuple[str, ...] = ()
    """The path below `spec` of the field that suspends it. Empty if we suspend none of the kind."""
    group_labels: tuple[str, ...] = ()
    """Where it owns several jobs: the labels that tell their pods apart."""
    made_by: tuple[str, ...] = ()
    """The kinds whose operators create one to run a job of theirs."""

    def is_suspended(self, manifest: Manifest) -> bool:
        found: object = manifest.spec
        for name in self.switch:
            found = found.get(name) if isinstance(found, dict) else None
        return found is True

    def read(self, manifest: Manifest) -> Owner:
        meta, mark, notes = manifest.metadata, manifest.mark, manifest.metadata.annotations or {}
        try:
            facts = self.facts(manifest)
        except (msgspec.ValidationError, ValueError, OverflowError) as error:
            facts = Facts(unreadable(self.kind.kind, str(error)[:_LONGEST_TEXT]), can_be_suspended=False)
        parent = next((each.shrunk for each in meta.owner_references if each.controller), None)
        is_kueues = facts.is_kueues or not (meta.labels or {}).keys().isdisjoint(_KUEUE)
        return Owner(
            self,
            sys.intern(meta.namespace),
            meta.name,
            meta.uid,
            seconds(meta.creation_timestamp),
            parent,
            meta.deletion_timestamp is not None,
            self.is_suspended(manifest),
            mark and sys.intern(mark),
            facts.plan,
            facts.outcome,
            facts.has_deadline,
            facts.can_be_suspended and bool(self.switch),
            is_kueues and not manifest.is_adopted,
            manifest.is_adopted,
            stamps.user(notes.get(USER)),
            stamps.bump(notes.get(BUMP)),
            stamps.runtime(notes.get(MAX_RUNTIME)),
            max(0, facts.deadline or 0),
            notes.get(ENDED, "")[:_LONGEST_TEXT],
        )


def ended(how: str, *why: str) -> str:
    """`how` is "completed" or "failed"."""
    text = ": ".join(filter(None, why))[:_LONGEST_TEXT].rstrip(".") if how == "failed" else ""
    return sys.intern(f"{how} ({text})" if text else how)


def is_own(managed_by: str | None, *operators: str) -> bool:
    """Whether its usual operator runs it, and not MultiKueue or the like."""
    return not managed_by or managed_by in operators


@lru_cache(maxsize=256)
def _read_mark(text: str) -> Mark:
    try:
        return msgspec.json.decode(text, type=Mark)
    except msgspec.DecodeError:
        return Mark("eviction")
