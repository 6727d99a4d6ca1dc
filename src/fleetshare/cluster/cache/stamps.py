"""The formats of the annotations that say whose a job is, that it was bumped, and how long it may run."""

import hashlib
import re
import sys
from collections.abc import Mapping
from math import ceil

from fleetshare.api.fields import DURATION_PATTERN, bounded_seconds
from fleetshare.engine.scheduler.model import NO_BUMP, Bump

LONGEST_NAME = 256
_LONGEST_DURATION = 32
_OF_ACCOUNTS = "system:serviceaccounts:"
_ACCOUNT = re.compile("system:serviceaccount:([^:]+):.*")
_BUMP = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)( admin)?")


def user(name: str | None) -> str:
    """A namespace's service accounts are one user. A long name ends in a hash of the whole."""
    if not name:
        return ""
    if account := _ACCOUNT.fullmatch(name):
        name = f"{_OF_ACCOUNTS}{account[1]}"
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 17]}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return sys.intern(name)


def by_label(name: str, label: str | None, labels: Mapping[str, str]) -> str:
    """The label is believed only where the user would be some service accounts."""
    return (labels.get(label) or name) if label and name.startswith(_OF_ACCOUNTS) else name


def bump(text: str | None) -> Bump:
    found = _BUMP.fullmatch(text) if text else None
    return Bump(float(found[1]), bool(found[2])) if found else NO_BUMP


def of_bump(made: Bump) -> str:
    return f"{made.at:.3f}{' admin' * made.by_admin}"


def runtime(text: str | None) -> float:
    """In whole seconds. 0 for none, and for what is no duration."""
    if not text or len(text := text.strip()) > _LONGEST_DURATION or not re.fullmatch(DURATION_PATTERN, text):
        return 0
    return ceil(bounded_seconds(text))
