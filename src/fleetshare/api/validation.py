"""Check a spec as the API server would, for files and for objects that an older CRD let in."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any, TypeVar

import msgspec

from fleetshare.api.fields import Fields
from fleetshare.api.schema import Shape, shape_of
from fleetshare.engine import quantity

Spec = TypeVar("Spec", bound=Fields)

MOST_FAULTS = 50
"""Checking stops soon after so many."""
_MOST_CHOICES = 20
_EXPECTED: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a map of fields"),
    "map": ((dict,), "a map"),
    "array": ((list,), "a list"),
    "string": ((str,), "text; put it in quotes"),
    "integer": ((int,), "a whole number without quotes"),
    "number": ((int, float), "a number without quotes"),
    "boolean": ((bool,), "true or false, without quotes"),
    "quantity": ((str, int, float), "a quantity such as 2, 500m or 6Gi"),
}


class InvalidError(ValueError):
    """Each fault names a field and its cure."""

    def __init__(self, faults: list[str]) -> None:
        super().__init__("; ".join(faults))
        self.faults = faults


def parse(struct: type[Spec], spec: object, path: str = "spec") -> Spec:
    """Report every fault at once, or return the typed spec."""
    faults: list[str] = []
    clean = _check(shape_of(struct), {} if spec is None else spec, path, faults)
    if faults:
        raise InvalidError(faults[: MOST_FAULTS + 1])
    return msgspec.convert(clean, struct)


def unknown_field(path: str, name: str, known: Iterable[str]) -> str:
    return f"{path}: unknown field; {suggest(name, known)}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Propose only what the word is a slip of the fingers for: one that looks alike may mean the opposite."""
    choices, typed = list(known), letters(word[:320])
    same = [each for each in choices if letters(each) == typed]
    if len(close := same or [each for each in choices if _is_slip(typed, letters(each))]) == 1:
        return f"did you mean {close[0]}?"
    return f"use one of {listed(choices)}"


def listed(choices: list[str]) -> str:
    more = len(choices) - _MOST_CHOICES
    return ", ".join(choices[:_MOST_CHOICES]) + f" and {more} more" * (more > 0)


@lru_cache(maxsize=1024)
def letters(word: str) -> str:
    """Without case, width, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", word).lower())


def _is_slip(typed: str, meant: str) -> bool:
    """Two neighbours are swapped, or one letter is added, left out or wrong.

    But another first letter makes another word: `gpu` is not `cpu`, nor `LIFO` `FIFO`.
    """
    alike = sum(1 for _ in takewhile(bool, map(str.__eq__, typed, meant)))
    typed, meant = typed[alike:], meant[alike:]
    is_swapped = typed == meant[1:2] + meant[:1] + meant[2:]
    return is_swapped or typed[1:] == meant or typed == meant[1:] or (alike > 0 and typed[1:] == meant[1:])


def _check(shape: Shape, value: Any, path: str, faults: list[str]) -> Any:
    """Return `value` without its nulls, which the API server drops too."""
    if len(faults) > MOST_FAULTS:
        return value
    if shape.type == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    types, wanted = _EXPECTED[shape.type]
    if type(value) not in types:
        if shape.type == "string" and shape.hint and _scalar_fault(shape, str(value)):  # quotes would not do
            wanted = f"text; {shape.hint}"
        faults.append(f"{path}: {_show(value)} must be {wanted}")
    elif shape.type == "object":
        return _check_object(shape, value, path, faults)
    elif shape.item is not None and len(value) > (most := _most_entries(shape)):
        faults.append(f"{path}: too many entries; use at most {most}")
    elif shape.item is not None and isinstance(value, dict):
        if keys := shape.keys:
            faults += [
                f"{path}.{k}: cannot be enforced; {keys.cure}" for k in value if not keys.allows(str(k))
            ]
        return {
            str(k): _check(shape.item, v, f"{path}.{k}", faults) for k, v in value.items() if v is not None
        }
    elif shape.item is not None:
        return [_check(shape.item, item, f"{path}[{i}]", faults) for i, item in enumerate(value)]
    elif fault := _scalar_fault(shape, value):
        faults.append(f"{path}: {fault}")
    return value


def _most_entries(shape: Shape) -> int:
    return int(shape.keywords.get("maxProperties") or shape.keywords.get("maxItems") or sys.maxsize)


def _check_object(shape: Shape, value: dict[Any, Any], path: str, faults: list[str]) -> dict[str, Any]:
    clean: dict[str, Any] = {}
    for name, inner in value.items():
        if len(faults) > MOST_FAULTS:
            return clean
        if name not in shape.fields:
            faults.append(unknown_field(f"{path}.{name}", str(name), shape.fields))
        elif inner is not None:
            clean[name] = _check(shape.fields[name], inner, f"{path}.{name}", faults)
    # The rules may take the fields' types for granted.
    sound = all(type(clean[name]) in _EXPECTED[shape.fields[name].type][0] for name in clean)
    missing = [name for name, inner in shape.fields.items() if inner.required and name not in clean]
    faults += [f"{path}.{name}: missing; add it" for name in missing]
    faults += [f"{path}: {rule.message}" for rule in shape.rules if sound and not rule.holds(clean)]
    return clean


def _scalar_fault(shape: Shape, value: Any) -> str:
    keywords = shape.keywords
    if isinstance(value, str) and len(value) > keywords.get("maxLength", len(value)):
        return f"too long; use at most {keywords['maxLength']} characters"
    if isinstance(value, float) and not value.is_integer() and keywords.get("x-kubernetes-int-or-string"):
        return f'put the fraction in quotes: "{value}"'
    if shape.type == "quantity":
        try:
            quantity.parse(value)
        except quantity.QuantityError as error:
            return str(error)
    elif "enum" in keywords and value not in keywords["enum"]:
        return f"{_show(value)} is not allowed; {suggest(value, keywords['enum'])}"
    elif "pattern" in keywords and not re.fullmatch(keywords["pattern"], value):
        return f"{_show(value)} is malformed; {shape.hint}"
    elif "minimum" in keywords and not keywords["minimum"] <= value <= keywords["maximum"]:
        return f"{_show(value)} is out of range; use {keywords['minimum']} to {keywords['maximum']}"
    return ""


def _show(value: object) -> str:
    return (
        "this map"
        if isinstance(value, dict)
        else "this list"
        if isinstance(value, list)
        else repr(value)[:70]
    )
