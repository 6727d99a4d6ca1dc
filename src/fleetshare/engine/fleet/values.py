"""What the hub knows of a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetshare.engine.resources import Amounts, nothing


@dataclass(slots=True)
class Work:
    """One tenant's pods in one cluster. Never changed."""

    used: Amounts = field(default_factory=nothing)
    wanted: Amounts = field(default_factory=nothing)
    """With the waiting pods that could run."""
    usable: Amounts = field(default_factory=nothing)
    """The most that those could use of each GPU model."""
    step: Amounts = field(default_factory=nothing)
    """What would be released next, at once."""
    since: float = 0
    """When that began to wait."""
    passing: Amounts = field(default_factory=nothing)
    """Beside `used`: pods that are terminating, and those that room is being made for."""
    firm: Amounts = field(default_factory=nothing)
    """As much of `used` as cannot be reclaimed."""
    firm_wanted: Amounts = field(default_factory=nothing)


@dataclass(frozen=True, slots=True)
class Cluster:
    pool: Amounts
    """The fleet's part of it."""
    work: Mapping[str, Work] = field(default_factory=dict)
    """By tenant."""
    worth: Amounts = field(default_factory=dict)
    """Of one GPU of each kind."""
    slices: Mapping[str, Amounts] = field(default_factory=dict)
    """Those that it has now, by tenant."""
    silent: bool = False
    """It keeps its slices, and all that it holds in escrow."""
