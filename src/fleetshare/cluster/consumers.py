"""Pods and volume claims, as the cache keeps them: what they are charged, and what selects them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

from fleetshare.engine.quantity import MILLI
from fleetshare.engine.queue.values import Fit
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Meta

_V = TypeVar("_V", str, int)
_NONE: Mapping[str, str] = {}
_ONE_POD: Amounts = {"pods": MILLI}


class ConsumerMeta(Meta):
    labels: dict[str, str] | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str
    controls: bool


@dataclass(frozen=True, slots=True)
class Traits:
    """What a queue needs to know of a pod. The last five are kept only until it is bound."""

    owner: Owner | None = None
    of_node: bool = False
    priority: int = 0
    min_pods: int = 1
    reclaimable: bool = True
    doomed: int = 0
    other_gates: tuple[str, ...] = ()
    fit: Fit = field(default_factory=Fit)
    unseen_needs: bool = False
    own_scheduler: bool = False
    unschedulable: Literal["", "room", "other"] = ""


_PLAIN = Traits()


@dataclass(slots=True)
class Consumer:
    """Never changed. Consumers that are alike share their maps."""

    uid: str
    requests: Amounts
    """Includes a count of itself, as `pods` or `persistentvolumeclaims`."""
    limits: Amounts
    labels: Mapping[str, str]
    scopes: Mapping[str, str] = field(default_factory=lambda: _NONE)
    """The quota scopes that a pod is in, in the form of labels."""
    node: str = ""
    """Empty until a pod is bound."""
    charged_until: float | None = None
    """Quotas stop charging a pod that is stuck terminating at this time."""
    version: int = field(default=0, compare=False)
    """The `resourceVersion` at which it came to be like this, or a later one."""

    gated: bool = False
    """Whether it has our gate."""
    traits: Traits = _PLAIN
    created: float = 0
    started: float | None = None

    @property
    def charged(self) -> tuple[Amounts, Amounts]:
        """Its requests and limits, as they count now. Behind our gate it is only one more pod."""
        return (_ONE_POD, {}) if self.gated else (self.requests, self.limits)

    def is_charged(self, now: float) -> bool:
        return self.charged_until is None or now <= self.charged_until


def shared(values: Mapping[str, _V] | None) -> Mapping[str, _V]:
    return _shared(tuple(values.items()) if values else ())  # type: ignore[return-value]


@lru_cache(maxsize=8192)
def _shared(items: tuple[tuple[str, object], ...]) -> Mapping[str, object]:
    return dict(items)
