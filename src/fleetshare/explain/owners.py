"""What the owner of a job says of it, beside its pods: it is suspended, backs off or has ended."""

from collections.abc import Iterator

from fleetshare.cluster import ADOPT
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Owner
from fleetshare.report import words

_CAUSES = {
    "suspendJobs": "since its tenant has `suspendJobs`",
    "deadline": "so that waiting does not count against its deadline",
    "eviction": "since it was evicted",
}


def find(state: State, namespace: str, kind: str, name: str) -> Owner | None:
    """The kind `job` stands for any, a batch Job first."""
    named = (state.owners.by_key[key] for key in state.owners.in_namespace(namespace) if key[2] == name)
    meant = [each for each in named if kind in ("job", each.kind.kind.lower(), each.kind.plural)]
    return min(meant, key=lambda each: (each.kind.kind != "Job", each.parent is not None), default=None)


def standing(state: State, owner: Owner) -> Iterator[str]:
    top = state.owners.top(owner)
    who, pods = f"{top.kind.kind} {top.name}", state.pods_of(top.key)
    if owner.outcome or top.outcome:
        ended = owner if owner.outcome else top
        yield f"{ended.kind.kind} {ended.name} has {ended.outcome}, and counts for nothing once its pods end."
    elif top.is_ours and top.mark:
        yield f"Fleetshare has suspended {who}, {_CAUSES[top.mark.cause]}, and resumes it when it has room."
        if not state.owners.layout(top, None).parts:
            yield "It holds no place in line until its operator has created its JobSet; see its Events."
    elif top.is_suspended and top.ended:
        switch = ".".join(("spec", *top.adapter.switch))
        yield f"{who} was suspended for good. {top.ended} To run it again, set {switch} to false."
    elif top.is_suspended and top.is_kueues:
        yield f"Kueue keeps {who} suspended; `kubectl get workloads` says why. It is not in line here."
        yield f"If Kueue is gone, hand it over: annotate it {ADOPT}=true."
    elif top.is_suspended:
        switch = ".".join(("spec", *top.adapter.switch))
        yield f"{who} was suspended by someone else, and is not in line. To run it, set {switch} to false."
    elif isinstance(job := owner.plan, batch.Job) and job.failed and len(pods) < job.pods and owner is top:
        yield (
            f"{who} backs off after {words.count(job.failed, 'failed pod')}, counting any that were evicted: "
            f"{batch.BACK_OFF} `kubectl get events` shows evictions, and `kubectl logs` the rest."
        )
    elif isinstance(job, batch.Job) and 0 < len(pods) < job.pods and owner is top:
        lacking = words.count(job.pods - len(pods), "more pod")
        yield f"{who} has yet to create {lacking}. After an eviction {batch.BACK_OFF}"
    elif not pods:
        yield f"{who} has no pods yet; `kubectl describe {top.kind.kind.lower()} {top.name}` may say why."
    if top.mark and not top.is_suspended and not top.outcome:
        yield "Someone has resumed it, so Fleetshare suspends it no more. Its pods wait at the gate."
