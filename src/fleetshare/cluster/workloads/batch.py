"""Batch Jobs: whether one survives the eviction of a pod, and what it takes to make sure.

One that goes whole is suspended. Any other's evicted pod counts as a failure, unless a `podFailurePolicy`
says otherwise. So we first raise `backoffLimit` by one, and note the pod in an annotation on the Job, so that
it is raised once for each.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads.adapters import Adapter, Facts, Family, Manifest, Owner, is_own
from fleetshare.cluster.workloads.layouts import Layout, Part
from fleetshare.cluster.workloads.templates import Template
from fleetshare.kube.kinds import JOB, Json, Wire

SPARED = "fleetshare.dev/backoff-raised-for"
"""The UIDs of pods, cut to 8 characters and joined by commas."""

BACK_OFF = "Kubernetes waits 10 s to create the next, and twice as long after each failure, up to 10 minutes."

_MOST = 2**31 - 1
_BUILT_IN = "kubernetes.io/job-controller"
# Besides DisruptionTarget, an evicted pod may have any of these, with either status.
_USUAL_CONDITIONS = {"Ready", "ContainersReady", "Initialized", "PodScheduled", "PodReadyToStartContainers"}
_OF_KUEUE = "kueue.x-k8s.io/workload"
_CURE = "add a first podFailurePolicy rule that ignores DisruptionTarget"
_BY_POLICY = f"its Job's podFailurePolicy could fail the Job for an eviction; {_CURE}"
_BY_INDEX = f"its Job has backoffLimitPerIndex, which cannot be raised; {_CURE}"


class _Pattern(Wire):
    type: str = ""
    status: str = "True"


class _Rule(Wire):
    action: str = ""
    on_exit_codes: Wire | None = None
    on_pod_conditions: tuple[_Pattern, ...] | None = None


class _Policy(Wire):
    rules: tuple[_Rule, ...] = ()


class Spec(Wire):
    parallelism: int = 1
    completions: int | None = None
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    active_deadline_seconds: int | None = None
    pod_failure_policy: _Policy | None = None
    managed_by: str | None = None
    template: Template = msgspec.field(default_factory=Template)

    def pods(self, succeeded: int = 0) -> int:
        """How many it runs at once."""
        if self.completions is None:
            return 0 if succeeded else self.parallelism
        return max(0, min(self.parallelism, self.completions - succeeded))

    @property
    def counts_evictions(self) -> bool:
        """Against its `backoffLimit`."""
        return self.backoff_limit != _MOST and self._outcomes() != {"Ignore"}

    @property
    def fragility(self) -> str:
        outcomes = self._outcomes()
        if outcomes - {"Ignore", "Count"}:
            return _BY_POLICY
        return _BY_INDEX * (self.backoff_limit_per_index is not None and outcomes != {"Ignore"})

    def _outcomes(self) -> set[str]:
        """The actions that could apply to an evicted pod. It may exit with any code."""
        found: set[str] = set()
        for rule in self.pod_failure_policy.rules if self.pod_failure_policy else ():
            patterns = rule.on_pod_conditions or ()
            if any((each.type, each.status) == ("DisruptionTarget", "True") for each in patterns):
                return found | {rule.action}
            if rule.on_exit_codes is not None or any(each.type in _USUAL_CONDITIONS for each in patterns):
                found.add(rule.action)
        return found | {"Count"}


class _Status(Wire):
    succeeded: int = 0
    failed: int = 0
    start_time: str | None = None


class Job(NamedTuple):
    fragile: str
    """Why the eviction of a pod could fail it, if one could."""
    remaining: int | None
    """The completions that it still needs, once it has had some."""
    pods: int
    done: int
    """How many fewer than at first."""
    failed: int
    backoff_limit: int | None
    """None if evictions don't count against it."""
    is_started: bool
    """By Kubernetes' own Job controller."""
    template: Consumer | None
    """Only while it has our mark."""

    def layout(self, family: Family) -> Layout:
        found = _layout(self.pods, self.fragile, family.owner.has_deadline)
        return (
            found._replace(parts=(Part(pods=self.pods, template=self.template),)) if self.template else found
        )

    def failure(self, name: str, lost: int) -> str:
        if self.backoff_limit is not None and self.failed + lost > self.backoff_limit:
            failures = f"{self.failed + lost} failed pod{'s' * (self.failed + lost > 1)}"
            return f"Job {name} would have {failures}, and its backoffLimit is {self.backoff_limit}; {_CURE}"
        return self.fragile


@lru_cache(maxsize=1024)
def _layout(pods: int, fragile: str, has_deadline: bool) -> Layout:
    return Layout((Part(pods=pods),), False, fragile, JOB.kind * has_deadline)


def may_back_off(owner: Owner | None) -> bool:
    """Whether it is a Job that is to run here, and has had a failed pod."""
    if owner is None or not isinstance(job := owner.plan, Job):
        return False
    is_over = owner.outcome or owner.is_deleted or owner.is_suspended
    return bool(job.is_started and job.failed and job.pods) and not is_over


def sparing_patch(job: Manifest, victims: Iterable[str], living: Collection[str]) -> Json | None:
    """The merge patch that lets the Job lose the pods of these UIDs for free. None if it can already."""
    spec, noted = job.parsed(Spec), set((job.metadata.annotations or {}).get(SPARED, "").split(","))
    new = {uid[:8] for uid in victims} - noted
    if not new or not spec.counts_evictions:
        return None
    kept = new | noted & {uid[:8] for uid in living}
    metadata = {
        "resourceVersion": job.metadata.resource_version,
        "annotations": {SPARED: ",".join(sorted(kept))},
    }
    return {"metadata": metadata, "spec": {"backoffLimit": min(spec.backoff_limit + len(new), _MOST)}}


def _read(manifest: Manifest) -> Facts:
    spec, status = manifest.parsed(Spec), manifest.reported(_Status)
    done, needed, is_run_here = status.succeeded, spec.completions, is_own(spec.managed_by, _BUILT_IN)
    job = Job(
        spec.fragility,
        needed - done if done and needed else None,
        spec.pods(done),
        spec.pods() - spec.pods(done),
        status.failed,
        spec.backoff_limit if spec.counts_evictions else None,
        status.start_time is not None and is_run_here,
        None if manifest.mark is None else spec.template.pod(manifest.metadata.namespace, {}),
    )
    is_kueues = _OF_KUEUE in (spec.template.metadata.annotations or ())
    deadline = spec.active_deadline_seconds
    return Facts(job, manifest.outcome(), deadline is not None, is_run_here, is_kueues, deadline)


ADAPTER = Adapter(JOB, _read, ("suspend",), made_by=("JobSet", "MPIJob", "RayJob"))
