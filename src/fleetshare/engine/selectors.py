"""Label selectors."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol


class Requirement(NamedTuple):
    key: str
    operator: str
    """In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."""
    values: tuple[str, ...] = ()


class Expression(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def operator(self) -> str: ...
    @property
    def values(self) -> tuple[str, ...]: ...


def of(labels: Iterable[tuple[str, str]], expressions: Iterable[Expression]) -> tuple[Requirement, ...]:
    """A selector's `matchLabels` and `matchExpressions`."""
    equal = (Requirement(key, "In", (value,)) for key, value in labels)
    return (*equal, *(Requirement(each.key, each.operator, each.values) for each in expressions))


def matches(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    for key, operator, values in requirements:
        if operator in ("Gt", "Lt"):
            if not _compares(labels.get(key, ""), operator, values):
                return False
            continue
        found = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
        if found != (operator in ("In", "Exists")):
            return False
    return True


def _compares(label: str, operator: str, values: tuple[str, ...]) -> bool:
    try:
        (bound,), number = map(int, values), int(label)
    except ValueError:
        return False
    return number > bound if operator == "Gt" else number < bound
