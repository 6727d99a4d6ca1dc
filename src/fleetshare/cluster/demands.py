"""Put a declared request, and the hard limits that cap it, in the engine's terms."""

from fleetshare.api.sharing import Request
from fleetshare.cluster.terms import Terms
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
    return {resource: amount for resource, amount in used.items() if resources.is_gpu(resource)}


def cap(terms: Terms, demand: Total | Units | None, pool: Amounts) -> dict[str, int]:
    """The most of each resource that `terms` let anyone use.

    A limit on the GPUs of all vendors together is split among them as the demand is, or else as the pool is.
    """
    bounds, together = terms.bounds()
    vendors = sorted(resources.WHOLE_GPUS & pool.keys())
    if together is not None and vendors:
        wanted = {} if demand is None else demand.unit if isinstance(demand, Units) else demand.amounts
        choices = (
            [wanted.get(name, 0) for name in vendors],
            [pool[name] for name in vendors],
            [1] * len(vendors),
        )
        weights = next(filter(any, choices))
        parts = apportion.in_proportion(together // quantity.MILLI, weights, [0] * len(vendors))
        resources.tighten(
            bounds, {name: part * quantity.MILLI for name, part in zip(vendors, parts, strict=True)}
        )
    return bounds
