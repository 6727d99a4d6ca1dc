"""Label selectors."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Requirement(NamedTuple):
    key: str
    operator: str
    """In, NotIn, Exists or DoesNotExist."""
    values: tuple[str, ...] = ()


def matches(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    for key, operator, values in requirements:
        found = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
        if found != (operator in ("In", "Exists")):
            return False
    return True
