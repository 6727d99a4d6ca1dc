"""PriorityClasses. A pod has its priority written in, and a template only names its class."""

from collections.abc import Mapping
from typing import NamedTuple

from fleetshare.kube.kinds import Meta, Wire


class ClassWire(Wire):
    metadata: Meta
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class PriorityClass(NamedTuple):
    value: int = 0
    may_preempt: bool = True
    is_default: bool = False


def read(found: ClassWire) -> PriorityClass:
    return PriorityClass(found.value, found.preemption_policy != "Never", found.global_default)


def named(classes: Mapping[str, PriorityClass], name: str) -> PriorityClass:
    if name:
        return classes.get(name, PriorityClass())
    return min((each for each in classes.values() if each.is_default), default=PriorityClass())
