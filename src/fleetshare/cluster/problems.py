"""Why a setting is not in force."""

import re
from collections.abc import Iterable
from typing import NamedTuple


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


def without_token(error: str) -> str:
    """The API server's report of a failed call to our webhook has the URL, which holds a secret."""
    return re.sub(r"/(review|probe|gate|guard)/[0-9a-f/]+", "/...", error)
