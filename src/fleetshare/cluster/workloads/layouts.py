"""How one job of a workload is made up."""

from collections.abc import Mapping
from typing import NamedTuple

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.engine import selectors
from fleetshare.engine.scheduler.model import Role
from fleetshare.engine.selectors import Requirement


class Part(NamedTuple):
    """Pods that are created together."""

    selector: tuple[Requirement, ...] = ()
    size: int = 1
    """Of their gang."""
    role: Role = ""
    gang: str = ""
    """Parts with the same are one gang."""
    pods: int = 0
    """How many of them the owner wants now."""
    template: Consumer | None = None
    is_late: bool = False
    """They are created only once others of the job run."""
    gang_label: str = ""
    """Each value of this has a gang of its own."""


class Layout(NamedTuple):
    parts: tuple[Part, ...] = ()
    """A pod is of the first that selects it."""
    goes_whole: bool = False
    fragile: str = ""
    """Why the eviction of a pod could fail it for good, if one could."""
    deadline: str = ""
    """The kind that has an `activeDeadlineSeconds`, if any has."""
    warning: str = ""
    name: str = ""
    """Of the job, where its pods' labels change from run to run."""
    resumes_whole: bool = False
    """It is no gang, and yet is resumed only with room for all its pods."""

    @property
    def pods(self) -> int:
        return sum(each.pods for each in self.parts)

    def part_of(self, labels: Mapping[str, str]) -> Part:
        return next((each for each in self.parts if selectors.matches(each.selector, labels)), Part())


def labelled(key: str, *values: str) -> tuple[Requirement, ...]:
    return (Requirement(key, "In" if values else "Exists", values),)


def led_by(heads: tuple[Requirement, ...]) -> Layout:
    return Layout((Part(heads, role="head"), Part(role="worker")))


def unreadable(kind: str, why: str) -> Layout:
    text = f"its {kind} cannot be read: {why}"
    return Layout(fragile=text, warning=text)
