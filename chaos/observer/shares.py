"""The GPUs that each tenant of a cluster is surely due: a lower bound of its share, by water-filling.

It knows what the load uses: weights, limits, guarantees, reservations and the fleet's slices, with GPUs as
the only scarce resource.
"""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction

from chaos.observer.objects import GPU, Json, dig, gpus
from chaos.observer.view import View

_FLEET = ""


def pool(view: View) -> int:
    return sum(gpus(each, "status", "allocatable") for each in view.all("nodes"))


def queues(view: View) -> dict[str, Json]:
    """The specs of the Queue tenants, by namespace."""
    found = view.all("quotaallocators")
    return {e["metadata"]["namespace"]: e["spec"] for e in found if e["spec"]["enforcement"] == "Queue"}


def lendable(view: View) -> int:
    """The pool, less the most that Quota tenants can have."""
    specs = (each["spec"] for each in view.all("quotaallocators"))
    return max(
        0, pool(view) - sum(_cap(each, pool(view)) for each in specs if each["enforcement"] == "Quota")
    )


def has_room_for_all(view: View) -> bool:
    specs = queues(view)
    wanted = (x.gpus for x in view.in_line_or_running() if x.namespace in specs and not x.finished)
    return sum(wanted) <= lendable(view)


def due(view: View) -> dict[str, int]:
    """By Queue tenant. All that the others have or may yet create counts as demand, which only lowers it."""
    asked, living = Counter[str](), Counter[str]()
    for pod in (each for each in view.pods.values() if not each.finished):
        asked[pod.namespace] += pod.gpus
        living[pod.owner] += not pod.leaving
    for uid, job in view.jobs.items():
        asked[job.pod.namespace] += job.pod.gpus * max(0, job.left - living[uid])
    return _divided(view, asked)


def assured(view: View) -> dict[str, int]:
    """What each is due if all want everything."""
    return _divided(view, Counter(dict.fromkeys(queues(view), pool(view))))


def _divided(view: View, asked: Counter[str]) -> dict[str, int]:
    specs = queues(view)
    guaranteed = Counter({namespace: gpus(spec, "guarantee") for namespace, spec in specs.items()})
    promised = guaranteed.copy()
    for spec in (each["spec"] for each in view.all("capacityreservations")):
        promised[spec["tenant"]] += gpus(spec, "resources")
    room = max(0, lendable(view) - (promised & asked).total())
    for limit in view.all("gpuquotas"):
        namespace = limit["metadata"]["namespace"]
        asked[namespace] = min(asked[namespace], int(limit["spec"]["hard"]["requests.gpu"]))
    sliced = {namespace: spec for namespace, spec in specs.items() if "fleet" in spec}
    claims = {ns: (spec["weight"], asked[ns]) for ns, spec in specs.items() if ns not in sliced}
    fleet_weight = next((each["spec"].get("fleetWeight", 1) for each in view.all("sharepolicies")), 1)
    claims[_FLEET] = fleet_weight, sum(asked[each] for each in sliced)
    found = {
        name: _filled(room, weight, (claim for other, claim in claims.items() if other != name))
        for name, (weight, _) in claims.items()
    }
    part, slices = found.pop(_FLEET), {ns: gpus(spec, "fleet", "slice") for ns, spec in sliced.items()}
    for namespace, size in slices.items():  # slices that don't fit shrink in proportion
        found[namespace] = min(size, size * part // max(1, sum(slices.values())))
    return {ns: max(guaranteed[ns], min(amount, _cap(specs[ns], room))) for ns, amount in found.items()}


def _cap(spec: Json, otherwise: int) -> int:
    return otherwise if dig(spec, "limit", GPU) is None else gpus(spec, "limit")


def _filled(room: int, weight: int, others: Iterable[tuple[int, int]]) -> int:
    """What one that wants everything gets, beside others of these weights and demands."""
    rest = sorted((each for each in others if each[0]), key=lambda each: Fraction(each[1], each[0]))
    weights = weight + sum(each for each, _ in rest)
    for theirs, demand in rest:
        if demand * weights <= room * theirs:
            room, weights = room - demand, weights - theirs
    return room * weight // max(1, weights)
