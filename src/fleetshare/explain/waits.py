"""Why a pod waits, and what would let it run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot
from fleetshare.engine.reservations import growth
from fleetshare.engine.resources import Amounts, render
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.scheduler.view import LENT, Lack
from fleetshare.engine.simulator import forecast
from fleetshare.engine.simulator.driver import Snapshot
from fleetshare.engine.words import amounts
from fleetshare.explain.answers import Borrower, PodAnswer
from fleetshare.report import words
from fleetshare.report.reasons import Published

_MOST_BORROWERS = 5
_PLACELESS = (
    "CannotFit",
    "OtherGate",
    "OwnerUnknown",
    "GangIncomplete",
    "JobStuck",
    "ReleaseFailed",
    "VolumeNotReady",
    "ClaimNotReady",
)
_ONCE_FREE = "It runs once that much is free, or reclaimed, on nodes that it can use, and its turn has come."
_REMEDIES = {
    "CannotFit": (
        "It can run only if it asks for less or for other nodes, or if an admin raises what is named above."
    ),
    "OtherGate": "It joins the line once the controller that set that gate has removed it.",
    "OwnerUnknown": "It joins the line as soon as that is over.",
    "VolumeNotReady": "It joins the line once that claim is there, and is bound or waits for a pod.",
    "ClaimNotReady": "It joins the line once that is no longer so.",
    "GangIncomplete": "It joins the line once the other pods of its gang exist, or the gang is made smaller.",
    "JobStuck": "It can run once its job's released pods have nodes, or are deleted.",
    "ReleaseFailed": "It runs once what refuses the removal of its gate is gone.",
    "HeadFirst": "It joins the line once the head of its job has started.",
    "WorkersFirst": "It can run once those workers do, or their jobs end.",
    "BehindLargerJob": "It can run once that pod does, or is deleted.",
    "LimitReached": "It runs once enough of the pods under that limit have ended, or an admin raises it.",
    "UserLimitReached": (
        "It runs once enough of that user's pods have ended. `fleetshare bump` puts it before their others."
    ),
    "BudgetSpent": "`fleetshare report` shows what has spent it.",
    "Reclaiming": "It runs once they are gone.",
}


def in_cluster(cluster: ClusterSnapshot, pods: Sequence[Pod]) -> tuple[PodAnswer, list[str]]:
    """Of the one among these waiting pods that is first in line."""
    view, namespace = cluster.simulation.view, pods[0].namespace
    why = {
        each.uid: reason
        for each in cluster.snapshot.pods
        if each.namespace == namespace and (reason := view.why(each))
    }
    pod, found = _first(cluster.snapshot, pods, {uid: each.code for uid, each in why.items()}, cluster.now)
    found.reason, found.message = why.get(pod.uid, ("", ""))
    tenants = view.turns()
    sentences = [
        *_of_place(found, cluster.snapshot, namespace),
        *filter(None, [found.message.split(LENT)[0]]),
    ]
    if found.place and namespace in tenants and len(tenants) > 1:
        turn = words.ordinal(tenants.index(namespace) + 1)
        sentences.insert(1, f"Its tenant is {turn} in turn of the {len(tenants)} that have pods waiting.")
    found.remedy = _REMEDIES.get(found.reason, _ONCE_FREE)
    if found.reason and found.reason not in _PLACELESS and (lack := view.lack(pod)):
        sentences += _of_lack(found, lack, view.share(namespace), cluster)

    cluster.simulation.go_on(until_released=pod.uid)
    if released := cluster.simulation.released.get(pod.uid):
        found.released_after = round(released.after, 1)
        found.remedy = _of_release(released.after, cluster.simulation.victims_for.get(pod.uid, ()))
    return found, [*sentences, found.remedy]


def in_namespace(
    cluster: ClusterSnapshot, pods: Sequence[Pod], published: Published
) -> tuple[PodAnswer, list[str]]:
    """From what the controller has published, which has all that bears on the order of a tenant's pods."""
    namespace, listing = pods[0].namespace, published.listing

    def as_known(pod: Pod) -> Pod:
        found = published.row(pod) if pod.expected else None
        return replace(pod, priority=found[0].priority) if found else pod

    rules = replace(cluster.snapshot.rules, pool=listing.pool, worth=listing.worth)
    snapshot = replace(cluster.snapshot, rules=rules, pods=list(map(as_known, cluster.snapshot.pods)))
    why = {each.uid: reason for each in snapshot.pods if each.gated and (reason := published.why(each))}
    pod, found = _first(snapshot, pods, {uid: each.code for uid, each in why.items()}, cluster.now)
    sentences = list(_of_place(found, snapshot, namespace))
    if pod.uid not in why:
        return found, [*sentences, "The controller has not said why. It does so within seconds, if it runs."]
    found.reason, found.message = why[pod.uid]
    found.remedy = _REMEDIES.get(found.reason, _ONCE_FREE)
    return found, [*sentences, found.message, found.remedy]


def _first(
    snapshot: Snapshot, pods: Sequence[Pod], codes: Mapping[str, str], now: float
) -> tuple[Pod, PodAnswer]:
    namespace, asked = pods[0].namespace, {each.uid: each for each in pods}
    placeless = {uid for uid, code in codes.items() if code in _PLACELESS}
    order = [each.uid for each in forecast.order(snapshot, namespace, placeless, now)]
    place, pod = next(((i, asked[uid]) for i, uid in enumerate(order, 1) if uid in asked), (None, pods[0]))
    requests = words.requests(pod.requests)
    return pod, PodAnswer(
        name="" if pod.expected else pod.name,
        job=pod.job,
        state="Waiting",
        requests=render(requests),
        place=place,
        line=len(order),
    )


def _of_place(found: PodAnswer, snapshot: Snapshot, namespace: str) -> Iterator[str]:
    who = f"Pod {found.name}" if found.name else "The job"
    if found.place is None:
        yield f"{who} waits, and holds no place in line."
    else:
        order = snapshot.rules.tenants[namespace].job_order
        place = f"{words.ordinal(found.place)} of {found.line}{' pods' * (not found.name and found.line > 1)}"
        order += " order" + " within each user's turn" * bool(snapshot.rules.tenants[namespace].users)
        yield f"{who} waits. It is {place} in the line of tenant {namespace}, in {order}."


def _of_lack(found: PodAnswer, lack: Lack, share: Amounts, cluster: ClusterSnapshot) -> Iterator[str]:
    if lack.is_under_limit:
        found.lacks = render(lack.amounts)
        yield f"It lacks {amounts(lack.amounts)} under that limit."
    if lack.is_under_limit or found.reason in _REMEDIES:
        return
    found.lacks = render(lack.amounts)
    for name, borrowed, above in lack.loans:
        found.borrowers.append(Borrower(namespace=name, borrowed=render(borrowed), above_share=render(above)))
        if len(found.borrowers) <= _MOST_BORROWERS:
            verdict = (
                f"is {amounts(above)} above its share"
                if above
                else "is within its share, as others want less"
            )
            yield f"Tenant {name} has borrowed {amounts(borrowed)}, and {verdict}."
    if len(lack.loans) > _MOST_BORROWERS:
        yield f"{len(lack.loans) - _MOST_BORROWERS} more tenants have borrowed some."
    elif not lack.loans:
        yield "No other tenant has borrowed any."
    if growth(cluster.allocation.pool, lack.needed):
        found.remedy += (
            f" With it its tenant would use {amounts(lack.needed)}, more than the pool has, so one of the "
            "tenant's own pods must end, or nodes be added."
        ) * (not lack.has_choice)
    elif growth(share, lack.needed) and cluster.snapshot.rules.evict:
        found.remedy += (
            f" Room is reclaimed for it only if its tenant's share is at least {amounts(lack.needed)}; "
            "an admin can try a higher weight or guarantee with `fleetshare plan --live`."
        )


def _of_release(after: float, victims: Sequence[Pod]) -> str:
    counts = Counter(each.namespace for each in victims)
    evicted = " and ".join(f"{words.count(n, 'pod')} of {name}" for name, n in sorted(counts.items()))
    if not evicted and after < 1:
        return "It has room, or gets that as pods leave, and is released next."
    when = f" in about {words.duration(after)}" * (after >= 1)
    once = f", once {evicted} {'is' if len(victims) == 1 else 'are'} evicted and gone" * bool(evicted)
    return f"If nothing else changes, it is released{when}{once}."
