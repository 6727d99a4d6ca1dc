"""At rest, every gated pod has a reason, no reservation remains, and every status matches a recount."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

from chaos.observer import limits, shares, users
from chaos.observer.objects import GPU, Json, Pod, dig, gpus, is_ready, quantity
from chaos.observer.view import View

REASONS, RESERVATIONS, STATUSES = "reasons", "reservations", "statuses"
Complaints: TypeAlias = Iterator[tuple[str, str]]
"""Each is a check and a text."""

_RESOURCES = ("cpu", "memory", GPU)
_WAITS = {  # those of docs/queue.md that the load can bring about
    *("NoRoom", "RoomHeld", "Reclaiming", "ReclaimBlocked", "GuaranteedToOthers", "LimitReached"),
    *("BehindLargerJob", "GangIncomplete", "CannotFit", "JobStuck", "ReleaseFailed", "UserLimitReached"),
}


def of_cluster(view: View) -> Complaints:
    yield from _reasons(view)
    yield from _idle_room(view)
    for kind in limits.KINDS:
        for limit in view.all(kind):
            yield from _limit(view, limit, f"{_name(view, limit)} ({limits.KINDS[kind]})")
    for tenant in view.all("quotaallocators"):
        yield from _tenant(view, tenant)
    for reservation in view.all("capacityreservations"):
        yield from _ready(name := _name(view, reservation), reservation)
        yield from _differs(
            f"{name}: reserved",
            gpus(reservation, "status", "reserved"),
            gpus(reservation, "spec", "resources"),
        )
    for policy in view.all("sharepolicies"):
        yield from _ready(_name(view, policy), policy)
        yield from _differs(f"{view.site}: the pool", gpus(policy, "status", "pool"), _pool(view))
    shared = sum(gpus(each, "status", "share") for each in view.all("quotaallocators"))
    if shared > _pool(view):
        yield STATUSES, f"{view.site}: shares add up to {shared} GPUs, of {_pool(view)}"


def of_hub(hub: View, clusters: Sequence[View]) -> Complaints:
    for tenant in hub.all("fleetallocators"):
        namespace, name, status = tenant["metadata"]["name"], _name(hub, tenant), tenant.get("status", {})
        yield from _ready(name, tenant)
        yield from _figures(name, status, [p for x in clusters for p in x.in_line_or_running(namespace)])
        for view in clusters:
            row: Json = next((each for each in status.get("clusters", ()) if each["name"] == view.site), {})
            yield from _figures(f"{name} in {view.site}", row, view.in_line_or_running(namespace))
            if (spec := shares.queues(view).get(namespace)) is None:
                yield STATUSES, f"{name} has no allocator in {view.site}"
            else:
                in_force = gpus(spec, "fleet", "slice")
                yield from _differs(f"{name} in {view.site}: the slice", gpus(row, "share"), in_force)


def _pool(view: View) -> int:
    """A node counts at least what its pods hold. kube-scheduler counts claims and requests apart."""
    held = Counter[str]()
    for pod in view.pods.values():
        held[pod.node] += pod.gpus * pod.holds_room
    return sum(max(gpus(x, "status", "allocatable"), held[x["metadata"]["name"]]) for x in view.all("nodes"))


def _reasons(view: View) -> Complaints:
    told = {each["involvedObject"].get("uid") for each in view.all("events") if each.get("reason") in _WAITS}
    for pod in view.in_line_or_running():
        if pod.gated and told.isdisjoint((pod.uid, pod.owner)):
            yield REASONS, f"{view.site}/{pod.namespace}/{pod.name} is gated, and no Event says why"


def _idle_room(view: View) -> Complaints:
    """A reason must also be true. Room is held only for a larger step.

    A gang's pods fit anywhere, so only the first gang gathers any. A larger pod may hold part of a node.
    """
    specs = shares.queues(view)
    pods = [each for namespace in specs for each in view.in_line_or_running(namespace)]
    gated = [each for each in pods if each.gated]
    largest = {each.namespace: each.gpus * each.quorum for each in sorted(gated, key=_size)}
    held = max((_size(each) for each in gated if each.quorum > 1), default=0)
    held += max((each.gpus for each in gated if each.gpus > 1), default=0)
    idle = shares.lendable(view) - sum(each.gpus for each in pods if each.holds_room)
    for pod in gated:
        is_limited = "limit" in specs[pod.namespace] or any(view.all(k, pod.namespace) for k in limits.KINDS)
        is_limited |= users.would_pass(view, pod, 1)
        if not is_limited and largest[pod.namespace] <= 1 and idle - held >= pod.gpus:
            yield REASONS, f"{view.site}/{pod.namespace}/{pod.name} is gated, with {idle} GPUs idle"


def _size(pod: Pod) -> int:
    return pod.gpus * pod.quorum


def _limit(view: View, limit: Json, name: str) -> Complaints:
    yield from _ready(name, limit)
    if held := dig(limit, "status", "reservations"):
        yield RESERVATIONS, f"{name} still holds {', '.join(held.values())}"
    for key in limit["spec"]["hard"]:
        counted = limits.charged(limit, key, view.pods_in(limit["metadata"]["namespace"]))
        yield from _differs(f"{name}: used {key}", quantity(dig(limit, "status", "used", key) or 0), counted)


def _tenant(view: View, tenant: Json) -> Complaints:
    name, namespace = _name(view, tenant), tenant["metadata"]["namespace"]
    yield from _ready(name, tenant)
    yield from _figures(name, tenant.get("status", {}), view.in_line_or_running(namespace))
    share = gpus(tenant, "status", "share")
    if tenant["spec"]["enforcement"] == "Quota":
        quotas = view.all("resourcequotas", namespace)
        hard = sum(int(dig(each, "status", "hard", f"requests.{GPU}") or 0) for each in quotas)
        yield from _differs(f"{name}: the share", share, hard)
    else:
        used = sum(each.gpus for each in view.pods_in(namespace) if each.is_active)
        if share < (least := min(used, shares.due(view)[namespace])):
            yield STATUSES, f"{name}: the share is {share}, and must be at least {least}"


def _figures(name: str, status: Json, pods: Sequence[Pod]) -> Complaints:
    for field, is_gated in (("used", False), ("waiting", True)):
        for resource in _RESOURCES:
            amounts = (p.requests.get(resource, 0) for p in pods if not p.finished and p.gated == is_gated)
            shown = quantity(dig(status, field, resource) or 0)
            yield from _differs(f"{name}: {field} {resource}", shown, sum(amounts))


def _ready(name: str, found: Json) -> Complaints:
    if not is_ready(found):
        said = " ".join(each["message"] for each in dig(found, "status", "conditions") or ())
        yield STATUSES, f"{name} is not Ready: {said}"


def _differs(what: str, shown: Fraction | int, counted: Fraction | int) -> Complaints:
    if shown != counted:
        yield STATUSES, f"{what} is {float(shown):g}, and a recount gives {float(counted):g}"


def _name(view: View, found: Json) -> str:
    return "/".join(filter(None, (view.site, found["metadata"].get("namespace"), found["metadata"]["name"])))
