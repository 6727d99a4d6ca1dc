"""Pods and volume claims, as the cache keeps them: what they are charged, and what selects them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from sys import intern
from typing import Literal, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import astuple

from fleetshare.cluster.cache.release_terms import ReleaseTerms
from fleetshare.cluster.devices.claimed import Claimed, written
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import (
    NO_BUMP,
    UNRESTRICTED,
    Bump,
    Constraints,
    Expected,
    Flavor,
    Spread,
    Topology,
)
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.kinds import Meta

_V = TypeVar("_V", str, int)
_NONE: Mapping[str, str] = {}
_ONE_POD: Amounts = {"pods": MILLI}


class ConsumerMeta(Meta):
    labels: dict[str, str] | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None


class OwnerRef(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str
    controls: bool


class Selection(NamedTuple):
    """The pods that a rule is about."""

    selector: tuple[Requirement, ...]
    namespaces: tuple[str, ...]
    more_namespaces: tuple[Requirement, ...] | None = None
    """A selector of those, by their names."""


class Wishes(NamedTuple):
    """What a pod says of its node, beside its constraints."""

    topology: Topology | None = None
    is_for_kueue: bool = False
    """Its topology is in Kueue's annotation."""
    preferred: tuple[tuple[int, Constraints], ...] = ()
    """Its preferred node affinity, with the weights."""
    prefers_pods: bool = False
    anti_affinity: tuple[tuple[Selection, str], ...] = ()
    """Each with its node label."""
    spreads: tuple[Spread, ...] = ()
    """Their tags are selections."""
    ports: tuple[tuple[str, int, str], ...] = ()
    """Protocol, number and address, which is empty for all."""
    claims: tuple[str, ...] = ()
    is_foreseen: bool = True
    """False if kube-scheduler makes a check for it that we don't."""


NO_WISHES = Wishes()


@dataclass(slots=True, unsafe_hash=True, weakref_slot=True)
class Traits:
    """What a queue needs to know of a pod. Never changed. `other_gates` and all after it end at binding."""

    owner: OwnerRef | None = None
    of_node: bool = False
    priority: int = 0
    min_pods: int = 1
    reclaimable: bool = True
    evicting_since: int = 0
    released: str = ""
    terms: ReleaseTerms | None = None
    evict_at: float = 0
    grace: int = 30
    """The seconds that it has to stop: by its spec, or by its deletion."""
    wishes: Wishes = NO_WISHES
    successor: Constraints | None = None
    """Those of the pod that would replace it, if its owner makes one."""
    group_size: int = 0
    """Of a LeaderWorkerSet's."""
    user: str = ""
    max_runtime: float = 0
    deadline: int = 0
    """By its annotation, and by its `activeDeadlineSeconds`."""
    other_gates: tuple[str, ...] = ()
    constraints: Constraints = UNRESTRICTED
    unseen_needs: bool = False
    own_scheduler: bool = False
    unschedulable: Literal["", "room", "other"] = ""
    pinned: bool = False
    may_preempt: bool = True
    bump: Bump = NO_BUMP
    expected: Expected = ""
    """It does not exist yet. Its owner is then that of its whole job."""
    is_held: bool = False
    """It is expected, and its job's earlier pods are still there."""


_PLAIN = Traits()


class Consumer(msgspec.Struct, gc=False, eq=False):
    """Never changed. Consumers that are alike share their maps."""

    uid: str
    requests: Amounts
    """Includes a count of itself, as `pods` or `persistentvolumeclaims`."""
    limits: Amounts
    labels: Mapping[str, str]
    scopes: Mapping[str, str] = msgspec.field(default_factory=lambda: _NONE)
    """The quota scopes that a pod is in, in the form of labels."""
    node: str = ""
    """Empty until a pod is bound."""
    charged_until: float | None = None
    """Quotas stop charging a pod that is stuck terminating at this time."""

    gated: bool = False
    """Whether it has our gate."""
    traits: Traits = _PLAIN
    created: float = 0
    started: float | None = None
    flavors: tuple[Flavor, ...] = ()
    """If it is unbound and could land on several GPU models. The best comes first."""
    affinity: tuple[Requirement, ...] = ()
    """What would keep it to the models that it has no choice of."""
    is_guess: bool = False
    """No present node fits it, and its flavors go by product labels, which an autoscaler may not foresee."""
    nominated_node: str = ""
    claimed: Claimed | None = None
    """If it has ResourceClaims, or some nodes have its devices only for those."""
    version: int = 0
    """The `resourceVersion` at which it came to be like this, or a later one. It makes no two differ."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Consumer) and astuple(self)[:-1] == astuple(other)[:-1]

    def __ne__(self, other: object) -> bool:  # or msgspec's would compare by identity
        return not self == other

    @property
    def job(self) -> str:
        """By its owner alone. Empty if it has none."""
        if (owner := self.traits.owner) is None:
            return ""
        if owner.kind == "ReplicaSet" and owner.name.endswith(f"-{self.labels.get('pod-template-hash')}"):
            return intern(f"Deployment {owner.name.rpartition('-')[0]}")  # one job through a rollout
        return intern(f"{owner.kind} {owner.name}")

    @property
    def sure_requests(self) -> Amounts:
        """Without the models among which it has a choice."""
        if not self.flavors:
            return self.requests
        uncertain = {key for each in self.flavors for key in each.models}
        return {name: amount for name, amount in self.requests.items() if name not in uncertain}

    @property
    def charged(self) -> tuple[Amounts, Amounts]:
        """Its requests and limits, as they count now. Behind our gate it is only one more pod."""
        return (_ONE_POD, {}) if self.gated else (self.requests, self.limits)

    @property
    def constraints(self) -> Constraints:
        """With the nodes that have its devices."""
        return self.where_served(self.traits.constraints)

    @property
    def has_unseen_claims(self) -> bool:
        return self.claimed is not None and not self.claimed.is_foreseen

    @property
    def stated(self) -> tuple[Amounts, Amounts]:
        """Its requests and limits without its claims."""
        return (self.claimed and self.claimed.own) or (self.requests, self.limits)

    def where_served(self, nodes: Constraints) -> Constraints:
        return nodes.restricted(self.claimed.among) if self.claimed and self.claimed.among else nodes

    def allowance(self, affinity: tuple[Requirement, ...] = ()) -> str:
        """The annotation with which it is admitted now, and kept to this. Empty if it needs none."""
        if not (self.claimed and self.claimed.to_allow):
            return ""
        given = [x for x in self.flavors if x.affinity and set(x.affinity) <= set(affinity)] or self.flavors
        models = (*resources.only_models(self.sure_requests), *(key for x in given for key in x.models))
        return written(self.claimed.to_allow, (*models, *self.claimed.inherited))

    def is_charged(self, now: float) -> bool:
        return self.charged_until is None or now <= self.charged_until


class _Labels(dict[str, str]):
    __slots__ = ("__weakref__",)


_labels_in_use: WeakValueDictionary[int, _Labels] = WeakValueDictionary()


def shared_labels(labels: Mapping[str, str] | None) -> Mapping[str, str]:
    """Like `shared`, for maps of which there are too many to keep the recent ones only."""
    if not labels:
        return _NONE
    key = hash((*labels, *labels.values()))
    if (found := _labels_in_use.get(key)) is None or found != labels:
        found = _labels_in_use[key] = _Labels(
            zip(map(intern, labels), map(intern, labels.values()), strict=True)
        )
    return found


def shared(values: Mapping[str, _V] | None) -> Mapping[str, _V]:
    return _shared(tuple(values.items()) if values else ())  # type: ignore[return-value]


@lru_cache(maxsize=4096)
def _shared(items: tuple[tuple[str, object], ...]) -> Mapping[str, object]:
    return dict(items)
