"""What `explain` finds. With `-o json` this is printed as it is. Amounts are exact Kubernetes quantities."""

from typing import Literal

import msgspec

Quantities = dict[str, str]
PodState = Literal["Waiting", "Released", "Running", "Leaving", "Ended"]


class _Answer(msgspec.Struct, rename="camel", kw_only=True):
    pass


class Level(_Answer, kw_only=True):
    """A tenant or a group, among its siblings."""

    name: str
    weight: int
    members: int
    """How many compete there, itself included."""
    total_weight: int
    share: Quantities


class Bound(_Answer, kw_only=True):
    kind: Literal[
        "Limit", "Demand", "GroupLimit", "Pool", "Guarantee", "OtherGuarantees", "Slice", "Weight", "Unseen"
    ]
    name: str = ""
    """Of the object or field that sets a limit, or of those who have the guarantees."""


class Share(_Answer, kw_only=True):
    enforcement: str
    """Empty for a group."""
    pool: Quantities
    levels: list[Level]
    """From the top of the tree down to itself."""
    weight: int
    guarantee: Quantities
    limit: Quantities
    demand: Quantities | None
    """None if it asks for everything."""
    dominant: str
    share: Quantities
    used: Quantities
    waiting: Quantities
    borrowed: Quantities
    bound_by: dict[str, Bound]


class Borrower(_Answer, kw_only=True):
    namespace: str
    borrowed: Quantities
    above_share: Quantities
    """As much as can be taken back now."""


class PodAnswer(_Answer, kw_only=True):
    name: str
    """Empty for the pod that a suspended job has yet to create."""
    job: str
    state: PodState
    requests: Quantities = {}
    reason: str = ""
    message: str = ""
    place: int | None = None
    """Among its tenant's pods that wait and could run, of which there are `line`."""
    line: int = 0
    lacks: Quantities = {}
    borrowers: list[Borrower] = []
    released_after: float | None = None
    evicted_after: float | None = None
    """These two are seconds, if no pod comes or ends meanwhile."""
    expected_start: str | None = None
    no_expected_start: str | None = None
    """These two are as in `queue`."""
    remedy: str = ""


class Answer(_Answer, kw_only=True):
    subject: str
    view: Literal["Cluster", "Namespace", "Fleet"]
    """How much the user may see."""
    sentences: list[str] = []
    share: Share | None = None
    pods: dict[str, int] | None = None
    """Of a job: how many are in each state."""
    pod: PodAnswer | None = None
    """For a job, the next of its pods that wait."""
    warnings: list[str] = []
