"""What the cache keeps of a pod's claims, and the annotation that says what it was admitted for."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import msgspec

from fleetshare.engine import quantity, resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.selectors import Requirement


class Use(NamedTuple):
    """An entry of a pod's `resourceClaims`."""

    name: str
    namespace: str
    claim: str
    """Empty until one is made from the template."""
    template: str


class Allowance(NamedTuple):
    """A claim can be replaced under a pod, so this fixes its cost. An allocation must be within it."""

    claims: Mapping[str, Amounts]
    """By the name of the use."""
    models: frozenset[str]
    """Those that it could get. Empty if none was known."""


class Claimed(NamedTuple):
    """The first two are read from the pod, and the others are worked out."""

    uses: tuple[Use, ...] = ()
    allowance: Allowance | None = None
    own: tuple[Amounts, Amounts] | None = None
    """Its requests and limits without its claims."""
    to_allow: Mapping[str, Amounts] | None = None
    """The claims of its allowance, were it admitted now."""
    inherited: frozenset[str] = frozenset()
    """The models of the allowances of those that are charged in its place."""
    paid: tuple[str, ...] = ()
    """The uses for which it is charged something."""
    products: tuple[tuple[str, str, int], ...] = ()
    """What it holds: resource, product and amount."""
    among: tuple[Requirement, ...] = ()
    """Its nodes, by labels that only we give them."""
    must_narrow: bool = False
    """To those, or it could get more than it is charged."""
    ruled_out: frozenset[str] = frozenset()
    """Models."""
    is_foreseen: bool = False
    obstacle: str = ""
    """Why its cost is not known, or it may not join a claim."""
    follows: str = ""
    """The waiting pod that is charged for a claim that they share."""
    lent: str = ""
    """A claim that it shares, and that a reclaimable pod is charged for."""
    remark: str = ""


class _Stored(msgspec.Struct, omit_defaults=True):
    claims: dict[str, dict[str, str]]
    models: list[str] = []


def written(claims: Mapping[str, Amounts], models: Iterable[str]) -> str:
    stored = _Stored({name: resources.render(each) for name, each in claims.items()}, sorted(set(models)))
    return msgspec.json.encode(stored).decode()


@lru_cache(maxsize=1024)
def allowance(text: str) -> Allowance | None:
    try:
        stored = msgspec.json.decode(text, type=_Stored)
        claims = {name: resources.parse(each) for name, each in stored.claims.items()}
    except (msgspec.DecodeError, quantity.QuantityError):
        return None
    return Allowance(claims, frozenset(stored.models))
