"""Pods and volume claims, as the cache keeps them: what they are charged, and what selects them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Meta

_V = TypeVar("_V", str, int)
_NONE: Mapping[str, str] = {}


class ConsumerMeta(Meta):
    labels: dict[str, str] | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None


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

    def is_charged(self, now: float) -> bool:
        return self.charged_until is None or now <= self.charged_until


def shared(values: Mapping[str, _V] | None) -> Mapping[str, _V]:
    return _shared(tuple(values.items()) if values else ())  # type: ignore[return-value]


@lru_cache(maxsize=8192)
def _shared(items: tuple[tuple[str, object], ...]) -> Mapping[str, object]:
    return dict(items)
