"""Suspend a new job where its tenant has `suspendJobs`, and keep our mark on a job true. No I/O."""

from fleetshare.admission.review import Change, Verdict
from fleetshare.cluster import SUSPENDED
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Adapter, Manifest, Mark
from fleetshare.cluster.workloads.suspension import MARK_PATH
from fleetshare.kube.kinds import Json

_BY_RESOURCE = {(each.kind.api_version, each.kind.plural): each for each in table.SUSPENDED}
_UNMARK = {"op": "remove", "path": MARK_PATH}
_WAITS = Mark("suspendJobs").text


def judge(change: Change) -> Verdict:
    if (adapter := _BY_RESOURCE.get(change.resource)) is None or not change.jobs:
        return Verdict()
    return _update(adapter, *change.jobs) if len(change.jobs) > 1 else _create(adapter, change.jobs[0])


def _create(adapter: Adapter, job: Manifest) -> Verdict:
    """A copy of one that we have suspended waits like it. We are called again if Kueue then takes it on."""
    mark, owner = job.mark, adapter.read(job)
    if mark is None and _is_handed_over(adapter, job):
        return Verdict(patch=[_marking(job, _WAITS)])
    if owner.is_suspended:
        return Verdict(patch=[_UNMARK] * (mark is not None and not owner.is_ours))
    owner.mark_text = None
    if not owner.may_be_suspended:
        return Verdict(patch=[_UNMARK] * (mark is not None))
    *above, name = adapter.switch
    switch: Json = {"op": "add", "path": "/".join(("/spec", *adapter.switch)), "value": True}
    if above and not isinstance(job.spec.get(above[0]), dict):
        switch |= {"path": f"/spec/{above[0]}", "value": {name: True}}
    return Verdict(patch=[switch, _marking(job, _WAITS)])


def _update(adapter: Adapter, new: Manifest, old: Manifest) -> Verdict:
    """By anyone but us. Whoever suspends it, or takes the mark off a suspended one, has to resume it."""
    if not old.is_adopted and _is_handed_over(adapter, new):
        return Verdict(patch=[_marking(new, old.mark or _WAITS)])
    is_theirs = adapter.is_suspended(new) and (new.mark is None or not adapter.is_suspended(old))
    if (wanted := None if is_theirs else old.mark) == new.mark:
        return Verdict()
    warnings = [f"only Fleetshare sets the annotation {SUSPENDED}"] * (new.mark not in (None, old.mark))
    return Verdict(warnings=warnings, patch=[_UNMARK if wanted is None else _marking(new, wanted)])


def _is_handed_over(adapter: Adapter, job: Manifest) -> bool:
    """Whether someone else's suspension is to be ours."""
    return job.is_adopted and adapter.is_suspended(job) and not adapter.read(job).part_of


def _marking(job: Manifest, text: str) -> Json:
    if job.metadata.annotations:
        return {"op": "add", "path": MARK_PATH, "value": text}
    return {"op": "add", "path": "/metadata/annotations", "value": {SUSPENDED: text}}
