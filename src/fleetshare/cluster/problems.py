"""Why a setting is not in force."""

from collections.abc import Iterable
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts


class Problem(NamedTuple):
    reason: str
    """The reason of the Ready condition. docs/conditions.md lists them all."""
    message: str
    """The cause and the cure."""


def invalid(faults: Iterable[str], meanwhile: str) -> Problem:
    return Problem("InvalidSpec", f"{'; '.join(faults)}. Until the spec is corrected, {meanwhile}.")


def protected(namespace: str) -> Problem:
    message = f"A limit in {namespace} could keep vital pods from starting, so this has no effect; delete it."
    return Problem("ProtectedNamespace", message)


def listed(amounts: Amounts) -> str:
    return ", ".join(f"{name} {value}" for name, value in resources.render(amounts).items()) or "nothing"
