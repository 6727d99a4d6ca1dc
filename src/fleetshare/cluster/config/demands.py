"""Put a declared request, and the hard limits that cap it, in the engine's terms."""

from fleetshare.api.sharing import Request
from fleetshare.cluster.limits.terms import Terms
from fleetshare.engine import apportion, quantity, resources
from fleetshare.engine.claims import Total, Units
from fleetshare.engine.resources import Amounts


def of(request: Request | None) -> Total | Units | None:
    if request and request.unit is not None:
        return Units(resources.parse(request.unit), request.count or 0)
    if request and request.resources is not None:
        return Total(resources.parse(request.resources))
    return None


def held(used: Amounts) -> dict[str, int]:
    """Only GPUs stay with their holder. An odd byte that did would move whenever a pod came or went."""
    return resources.only_gpus(used)


def cap(terms: Terms, demand: Total | Units | None, pool: Amounts) -> dict[str, int]:
    """The most of each resource that `terms` let anyone use.

    A limit on the GPUs of all vendors together is split among them as they are requested. If none is, it
    holds for each, since any of them may be wanted.
    """
    bounds, together = terms.bounds()
    if bounds.get("pods") == 0:
        bounds |= {name: 0 for name in pool if not resources.is_storage(name)}
    if together is not None:
        vendors = sorted(resources.WHOLE_GPUS & pool.keys())
        wanted = {} if demand is None else demand.unit if isinstance(demand, Units) else demand.amounts
        parts = [together // quantity.MILLI] * len(vendors)
        if any(weights := [resources.with_totals(wanted).get(name, 0) for name in vendors]):
            parts = apportion.in_proportion(parts[0], weights, [0] * len(vendors))
        resources.tighten(
            bounds, {name: part * quantity.MILLI for name, part in zip(vendors, parts, strict=True)}
        )
    return bounds


def caveat(request: Request | None, share: Amounts, units: int) -> str:
    """What its users may not expect of a share that is in force."""
    if request and request.count and not units:
        return "Its fair part holds no whole unit; raise its weight."
    asked = (request.resources or request.unit) if request else None
    if asked and (unasked := [r for r in ("cpu", "memory") if share.get(r) == 0 and r not in asked]):
        return f"It asks for no {' or '.join(unasked)} and has none, so pods that request any are refused."
    return ""
