"""What goes into a division of the pool, and what comes out."""

from dataclasses import dataclass, field

from fleetshare.engine.resources import Amounts


@dataclass(frozen=True, slots=True)
class Total:
    """A demand that can be met in any fraction. What a plain key has beyond its models may be any model."""

    amounts: Amounts
    usable: Amounts | None = None
    """For a demand that is made of pods: the most that they could use of each model.

    Such a tenant keeps the models that it holds, wherever another mix would be no fairer.
    """


@dataclass(frozen=True, slots=True)
class Units:
    """A demand for up to `count` copies of `unit`, each useful only whole."""

    unit: Amounts
    count: int


@dataclass(frozen=True, slots=True)
class Tenant:
    name: str
    weight: int = 1
    demand: Total | Units | None = None
    """None asks for all of every resource."""
    guarantee: Amounts = field(default_factory=dict)
    limit: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)
    """What it uses now. This only settles who gets an odd device."""


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    members: tuple["Tenant | Group", ...] = ()
    weight: int = 1
    guarantee: Amounts = field(default_factory=dict)
    limit: Amounts = field(default_factory=dict)


@dataclass(slots=True)
class Share:
    amounts: Amounts
    """Has every resource of the pool."""
    units: int = 0
    """How many of the declared units fit in `amounts`."""
    shrunk: Amounts = field(default_factory=dict)
    """What is left of each guarantee that did not fit."""


@dataclass(frozen=True, slots=True)
class Division:
    tenants: dict[str, Share]
    groups: dict[str, Share]
