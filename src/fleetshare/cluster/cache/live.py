"""What only the leader knows, and leaves in the state for its other parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetshare.api.fleet import BudgetReport, FleetBudget
from fleetshare.cluster.problems import Problem
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.view import Planned
from fleetshare.engine.usage import Standing, Usage
from fleetshare.kube.kinds import Key


@dataclass
class LiveShares:
    """Shares by live demand, of Queue tenants, their groups and their jobs."""

    tenants: dict[str, Amounts] = field(default_factory=dict)
    usage: dict[str, tuple[Amounts, Amounts]] = field(default_factory=dict)
    """What each tenant used and waited for when the shares were taken."""
    owed_since: dict[str, float] = field(default_factory=dict)
    protected: dict[str, Amounts] = field(default_factory=dict)
    """What a tenant has borrowed, and disruption budgets keep."""
    idled: dict[str, list[str]] = field(default_factory=dict)
    planned: dict[str, Planned] = field(default_factory=dict)
    """By the name of a CapacityReservation."""
    groups: dict[str, Amounts] = field(default_factory=dict)
    jobs: dict[Key, Amounts] = field(default_factory=dict)


@dataclass
class Spending:
    """What follows from the ledger."""

    usage: Usage = field(default_factory=Usage)
    is_judged: bool = False
    """Whether this leader has looked which budgets are spent."""
    standings: list[Standing] = field(default_factory=list)
    """Of the cluster's own budgets."""
    credit: Mapping[str, float] | None = None
    """As the scheduler last had it."""
    of_fleet: tuple[FleetBudget, ...] | None = None
    """As the hub last said. None until it has."""
    for_fleet: list[BudgetReport] = field(default_factory=list)


class Idleness(NamedTuple):
    pods: Mapping[str, Key] = {}
    """By UID."""
    problem: Problem | None = None
    """Why it cannot be told of some, or of any."""


class Surges(NamedTuple):
    """How far one tenant's pods may pass its share just now."""

    surges: Mapping[str, Amounts]
    """By the job of each Deployment that is rolling: one pod."""
    drained: frozenset[str]
    """The jobs that a drain has taken pods from."""
    back_to: Amounts
    """What it may use for those jobs, however small its share."""
    protected: Amounts
    """What it had, before those, of pods that may not be reclaimable."""
