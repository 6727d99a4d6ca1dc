"""Field types that several kinds share."""

import re
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from fleetshare.engine import quantity

# Kubernetes' own kinds take an unquoted 0.5, which `x-kubernetes-int-or-string` refuses. So the type is
# left open, and bounds that contradict each other shut out maps and lists.
_QUANTITY_SCHEMA = {
    "x-kubernetes-preserve-unknown-fields": True,
    "pattern": quantity.PATTERN,
    "maxLength": quantity.MAX_LENGTH,
    "minimum": 0,
    "not": {"enum": [True, False]},
    "minProperties": 1,
    "maxProperties": 0,
    "minItems": 1,
    "maxItems": 0,
}

Quantity: TypeAlias = Annotated[str | int | float, Meta(extra={"schema": _QUANTITY_SCHEMA})]
ResourceMap: TypeAlias = dict[str, Quantity]
Weight: TypeAlias = Annotated[int, Meta(ge=0, le=1_000_000)]
ObjectName: TypeAlias = Annotated[
    str,
    Meta(
        pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$",
        max_length=253,
        extra={"hint": "use lower-case letters, digits, '-' and '.'"},
    ),
]
DURATION_PATTERN = r"^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$"
Duration: TypeAlias = Annotated[
    str,
    Meta(
        pattern=DURATION_PATTERN,
        max_length=32,
        extra={"hint": "write it like 30s, 1h30m or 3d"},
    ),
]


LATE = Meta(extra={"late": True})
"""For a field with a default that a released kind gains. If the API server filled that in, then during an
upgrade the release's replicas would find a field that they don't know, and take the spec for invalid."""


def bounded_seconds(text: str) -> float:
    """At most 100 years, so that what follows from it is still a date."""
    return min(duration_seconds(text), 100 * 365 * 86400)


def duration_seconds(text: str) -> float:
    """Of a valid `Duration`."""
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([0-9.]+)(ms|s|m|h|d)", text))


def doc(text: str) -> Meta:
    return Meta(description=text)


def extend(**keywords: Any) -> Meta:
    """Add `x-kubernetes-*` keywords to a field's schema."""
    return Meta(extra_json_schema={f"x-kubernetes-{key.replace('_', '-')}": v for key, v in keywords.items()})


class Fields(Struct, frozen=True, kw_only=True, rename="camel"):
    """The base of every spec and status."""


class Condition(Fields, frozen=True):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


Conditions: TypeAlias = Annotated[
    tuple[Condition, ...],
    doc("`Ready` is True while every setting is in force. Otherwise it names the cause and the cure."),
    extend(list_type="map", list_map_keys=["type"]),
]
