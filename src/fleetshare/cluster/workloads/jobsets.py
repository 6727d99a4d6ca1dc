"""JobSet v0.12, and the TrainJob of Kubeflow Trainer v2.3, which runs as one.

Trainer creates the JobSet of a suspended TrainJob too, so its runtime need not be read.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Adapter, Facts, Family, Manifest, is_own
from fleetshare.cluster.workloads.layouts import Layout, Part, labelled
from fleetshare.kube.kinds import Kind, Wire

NAME, ATTEMPT, _MEMBER = (
    f"jobset.sigs.k8s.io/{each}" for each in ("jobset-name", "restart-attempt", "replicatedjob-name")
)
JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")

_EXCLUSIVE, _BY_SELECTOR = (
    f"alpha.jobset.sigs.k8s.io/{each}" for each in ("exclusive-topology", "node-selector")
)
_INDEX = "batch.kubernetes.io/job-completion-index"


class _Meta(Wire):
    annotations: dict[str, str] | None = None


class _JobTemplate(Wire):
    metadata: _Meta = msgspec.field(default_factory=_Meta)
    spec: batch.Spec = msgspec.field(default_factory=batch.Spec)


class _Dependency(Wire):
    name: str = ""
    status: str = ""


class _Replicated(Wire):
    name: str
    template: _JobTemplate
    replicas: int = 1
    depends_on: tuple[_Dependency, ...] = ()


class _Startup(Wire):
    startup_policy_order: str = ""


class _Spec(Wire):
    replicated_jobs: tuple[_Replicated, ...] = ()
    startup_policy: _Startup = msgspec.field(default_factory=_Startup)
    managed_by: str | None = None
    active_deadline_seconds: int | None = None
    """Of a TrainJob."""


class _Status(Wire):
    restarts: int = 0


class _Member(NamedTuple):
    name: str
    jobs: int
    pods: int
    """Of all its Jobs."""
    stage: int
    """Jobs that run at the same time have the same. One that waits for another to complete has a later."""
    is_late: bool
    template: Consumer | None
    first: Consumer | None
    """Under an exclusive topology, a Job's other pods are refused until this one is bound."""


class _Set(NamedTuple):
    members: tuple[_Member, ...]
    fragile: str
    deadline: str

    def layout(self, family: Family) -> Layout:
        done = Counter[str]()
        for child in family.children(family.owner):
            if isinstance(job := child.plan, batch.Job) and not child.is_deleted:
                done[child.name.removeprefix(f"{family.owner.name}-").rpartition("-")[0]] += job.done
        left = {each.name: max(0, each.pods - done[each.name]) for each in self.members}
        return Layout(tuple(self._parts(left)), True, self.fragile, self.deadline)

    def _parts(self, left: dict[str, int]) -> Iterator[Part]:
        stages: dict[int, list[_Member]] = {}
        for each in self.members:
            stages.setdefault(each.stage, []).append(each)
        current = min((each.stage for each in self.members if left[each.name]), default=0)
        for stage, own in stages.items():
            size, gang = max(1, sum(left[each.name] for each in own)), own[0].name * (len(stages) > 1)
            for each in own:
                pods = left[each.name] * (stage == current)
                part = Part(labelled(_MEMBER, each.name), size, "", gang, pods, each.template, each.is_late)
                if each.first:
                    selector, firsts = (*part.selector, *labelled(_INDEX, "0")), min(pods, each.jobs)
                    yield part._replace(selector=selector, pods=firsts, template=each.first)
                    part = part._replace(pods=pods - firsts, is_late=True)
                yield part


class _Train(NamedTuple):
    has_deadline: bool

    def layout(self, family: Family) -> Layout:
        child = next(iter(family.children(family.owner)), None)
        if child is None:
            return Layout()
        found = (
            child.plan if isinstance(child.plan, Layout) else child.plan.layout(family._replace(owner=child))
        )
        return found._replace(deadline=TRAIN_JOB.kind) if self.has_deadline else found


def _job_set(manifest: Manifest) -> Facts:
    spec = manifest.parsed(_Spec)
    jobs = [each.template.spec for each in spec.replicated_jobs]
    fragile = next(filter(None, (each.fragility for each in jobs)), "")
    has_deadline = any(each.active_deadline_seconds is not None for each in jobs)
    plan = _Set(_overlapped(tuple(_members(manifest, spec)), spec), fragile, "Job" * has_deadline)
    is_run_here = is_own(spec.managed_by, "jobset.sigs.k8s.io/jobset-controller")
    return Facts(plan, manifest.outcome(), can_be_suspended=is_run_here)


def _members(manifest: Manifest, spec: _Spec) -> Iterator[_Member]:
    meta, stages = manifest.metadata, dict[str, int]()
    common = {NAME: meta.name, ATTEMPT: str(manifest.reported(_Status).restarts)}
    for each in spec.replicated_jobs:
        after = [(one.name, one.status) for one in each.depends_on if one.name in stages]
        if stages and spec.startup_policy.startup_policy_order == "InOrder":
            after.append((next(reversed(stages)), "Ready"))
        stage = stages[each.name] = max((stages[name] + (how != "Ready") for name, how in after), default=0)
        is_late = any(how == "Ready" and stages[name] == stage for name, how in after)
        job, labels = each.template.spec, common | {_MEMBER: each.name}
        notes = (meta.annotations or {}) | (each.template.metadata.annotations or {})
        is_exclusive = _EXCLUSIVE in notes and _BY_SELECTOR not in notes and job.pods() > 1
        first = job.template.pod(meta.namespace, labels | {_INDEX: "0"}) if is_exclusive else None
        template = job.template.pod(meta.namespace, labels)
        yield _Member(each.name, each.replicas, each.replicas * job.pods(), stage, is_late, template, first)


def _overlapped(members: tuple[_Member, ...], spec: _Spec) -> tuple[_Member, ...]:
    """A Job that holds devices, and whose end nothing awaits, may run beside all stages: they are one gang.

    Not if a Job that is awaited holds devices too, since two stages' room would then be needed at once.
    """
    awaited = {one.name for each in spec.replicated_jobs for one in each.depends_on if one.status != "Ready"}
    holders = [
        each for each in members if each.template and any("/" in name for name in each.template.requests)
    ]
    last = max((each.stage for each in members), default=0)
    if all(each.stage == last for each in holders) or any(each.name in awaited for each in holders):
        return members
    return tuple(each._replace(stage=0, is_late=each.is_late or each.stage > 0) for each in members)


def _train_job(manifest: Manifest) -> Facts:
    spec = manifest.parsed(_Spec)
    is_run_here = is_own(spec.managed_by, "trainer.kubeflow.org/trainjob-controller")
    deadline = spec.active_deadline_seconds
    return Facts(_Train(bool(deadline)), manifest.outcome(), can_be_suspended=is_run_here, deadline=deadline)


ADAPTERS = (
    Adapter(JOB_SET, _job_set, ("suspend",), made_by=(TRAIN_JOB.kind,)),
    Adapter(TRAIN_JOB, _train_job, ("suspend",)),
)
