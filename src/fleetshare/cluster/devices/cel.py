"""Judge a device selector as kube-scheduler would. The CEL library is loaded by the first one."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

import msgspec

from fleetshare.cluster.devices.slices import Attribute, Description, Look
from fleetshare.engine import quantity

_DOMAIN = re.compile(r"""\[\??\s*["']([^"']+)["']\s*\]""")
_ASKS_IF_THERE = re.compile(r"\bhas\s*\(|[.\[]\?|\bin\b|\.(all|exists\w*|filter|map)\s*\(|\bsize\b")
_VERSION = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)(\+.*)?")

_Ordered = list[int]
"""A quantity or a version. The library has neither type, and compares lists by value."""


def selects(expressions: Iterable[str], look: Look) -> bool | None:
    """Whether all do. None if only kube-scheduler can tell."""
    found: bool | None = True
    for each in expressions:
        if (verdict := _selects(each, look)) is False:
            return False
        found = found and verdict
    return found


@lru_cache(maxsize=16384)
def _selects(expression: str, look: Look) -> bool | None:
    # Reading an attribute that we lack is an error, which `false &&` absorbs. Testing for it would mislead.
    if _ASKS_IF_THERE.search(expression) and not set(look.withheld).isdisjoint(
        re.findall(r"\w+", expression)
    ):
        return None
    try:
        found = (
            _compiled(expression).eval(data={"device": _device(look, _DOMAIN.findall(expression))}).value()
        )
    except (RuntimeError, ValueError, OverflowError):
        return None
    return found if isinstance(found, bool) else None


def _device(look: Look, domains: list[str]) -> dict[str, Any]:
    """In Kubernetes, a domain of which a device has nothing is an empty map."""
    described = msgspec.json.decode(look.description, type=Description)
    attributes = {name: _value(each) for name, each in described.attributes.items()}
    capacity = {name: _quantity(str(each.value)) for name, each in described.capacity.items()}
    found: dict[str, Any] = {"driver": look.driver}
    for part, values in (("attributes", attributes), ("capacity", capacity)):
        found[part] = {each: {} for each in domains}
        for key, value in values.items():
            domain, _, name = key.rpartition("/")
            found[part].setdefault(domain or look.driver, {})[name] = value
    return found


def _value(attribute: Attribute) -> object:
    if (text := attribute.version) is not None:
        return _version(text) if _VERSION.fullmatch(text) else [text]
    return next((x for x in (attribute.string, attribute.number, attribute.truth) if x is not None), None)


def _quantity(text: str) -> _Ordered:
    return list(divmod(quantity.parse(text), quantity.MILLI))


def _version(text: str) -> _Ordered:
    if (match := _VERSION.fullmatch(text)) is None:
        raise ValueError("a pre-release is left to kube-scheduler")
    return list(map(int, match.groups()[:3]))


@lru_cache(maxsize=256)
def _compiled(expression: str) -> Any:
    """Unchecked, so that a function that we lack matters only on the devices that reach it."""
    return _environment().compile(expression, disable_check=True)


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kind, ordered = cel.Type, cel.Type.List(cel.Type.DYN)

    def declared(name: str, gives: cel.Type, takes: list[cel.Type], work: Callable[..., Any]) -> Any:
        return cel.FunctionDecl(name, [cel.Overload(name, gives, takes, takes[0] is ordered, work)])

    functions = [
        declared("quantity", ordered, [kind.STRING], _quantity),
        declared("semver", ordered, [kind.STRING], _version),
        declared("compareTo", kind.INT, [ordered, ordered], lambda a, b: (a > b) - (a < b)),
        declared("isGreaterThan", kind.BOOL, [ordered, ordered], lambda a, b: a > b),
        declared("isLessThan", kind.BOOL, [ordered, ordered], lambda a, b: a < b),
        declared("asInteger", kind.INT, [ordered], lambda a: a[0]),
        *(
            declared(name, kind.INT, [ordered], lambda a, i=i: a[i])
            for i, name in enumerate(("major", "minor", "patch"))
        ),
    ]
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={"device": kind.DYN}, extensions=extensions, functions=functions)
