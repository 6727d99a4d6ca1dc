"""What past use and a budget do to a share."""

from collections.abc import Iterator

from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot
from fleetshare.engine import resources, words
from fleetshare.engine.usage import HOUR
from fleetshare.fleet.hub.planning import Plan
from fleetshare.kube.kinds import Json, seconds


def in_cluster(cluster: ClusterSnapshot, name: str, *, is_group: bool) -> Iterator[str]:
    view = cluster.simulation.view
    if (past := view.past_use(name, is_group=is_group)) is None:
        return
    half_life = cluster.allocation.snapshot.policy_spec.usage_half_life
    yield f"{_average(past.gpus)}, with a half-life of {half_life}. {_effect(past.factor)}"
    if past.plain_share is not None and (
        plain := resources.only_gpus(past.plain_share)
    ) != resources.only_gpus(view.share(name)):
        yield f"If past use did not count, its share would have {words.totals(plain)}."
    if past.credit:
        use = "That now pays" if past.is_on_credit else "That can pay"
        yield f"It has gone without {past.credit / HOUR:.1f} GPU-hours of its share."
        yield f"{use} for one job that is larger."


def in_namespace(cluster: ClusterSnapshot, name: str) -> Iterator[str]:
    if own := cluster.snapshot.usage.past.get(name):
        yield f"{_average(sum(own.values()))}. Who has had less for their weight gets more now."


def in_fleet(plan: Plan, name: str, *, is_group: bool) -> Iterator[str]:
    if found := plan.past.get((is_group, name)):
        yield f"{_average(found[0])}, in the clusters that remember. {_effect(found[1])}"


def of_budget(spec: object, status: Json) -> Iterator[str]:
    if (budget := getattr(spec, "budget", None)) and (shown := status.get("budget")):
        spent, whole = resources.parse(shown["spent"]), words.hours(resources.parse(budget.gpu_hours))
        ends = shown.get("runsOut")
        rate = f"At the present use it runs out at {words.moment(seconds(ends))}. " if ends else ""
        renewal = f"It is renewed at {words.moment(seconds(shown['resets']))}."
        yield f"It has spent {words.hours(spent)} of its budget of {whole}. {rate}{renewal}"


def _average(gpus: float) -> str:
    return f"Lately it has used {gpus:.2f} GPUs on average"


def _effect(factor: float) -> str:
    if factor == 1:
        return "That leaves its weight as it is."
    than = "less" if factor > 1 else "more"
    return (
        f"That is {than} for its weight than those it competes with, so its weight counts {factor:.2f} times."
    )
