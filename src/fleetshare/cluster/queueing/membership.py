"""Which job a Queue tenant's pod is of, with whom it starts and goes, and whether it may be evicted."""

from fleetshare.cluster import JOB_LABEL, RECLAIMABLE
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.release_terms import ReleaseTerms
from fleetshare.cluster.workloads import batch, losses
from fleetshare.cluster.workloads.adapters import Owner
from fleetshare.cluster.workloads.layouts import Layout
from fleetshare.cluster.workloads.lookups import Member
from fleetshare.cluster.workloads.owners import Owners, is_of_a_job
from fleetshare.engine.scheduler.model import Membership, Pod


def join(
    made: Pod, found: Consumer, owners: Owners, member: Member | None, quota: tuple[str, int] | None
) -> None:
    """`quota` is the name and minimum count of the JobQuota that selects it."""
    traits, namespace = found.traits, made.namespace
    layout = member.layout if member else None
    own = (layout.name if layout else "") or (member.job if member else found.job)
    made.job, made.min_count = own, max(traits.min_pods, quota[1] if quota else 1)
    if label := found.labels.get(JOB_LABEL):
        made.job = f"job {label}"
    elif quota and member and quota[1] > traits.min_pods:
        made.job = quota[0]
    elif quota and not member and not (traits.owner and traits.min_pods > quota[1]):
        made.job = quota[0]  # but gangs of two owners must not mix
    is_named, is_stated = made.job != own, made.min_count > 1

    top, of_job = owners.top_of(namespace, found), owners.batch_job(namespace, found)
    if found.gated:
        made.bump = max(traits.bump, top.bump) if top else traits.bump
    elif top and top.bump.by_admin:
        made.bump = top.bump
    made.recreated = losses.is_recreated(found, top)
    if of_job and isinstance(job := of_job.plan, batch.Job) and job.remaining is not None:
        made.min_count = max(
            1, min(made.min_count, job.remaining)
        )  # its last pods may be fewer than its gang
    elif of_job is None and is_of_a_job(found):
        made.not_ready, made.recreated = "its Job has yet to be read" * found.gated, False  # or is deleted
    if member and layout is None:
        made.not_ready = f"{member.job} has yet to be read"
    elif layout and layout.parts and not (is_named or is_stated):
        _as_member(made, found, own, layout)
    if found.gated and top and top.is_suspended and not traits.expected:
        made.not_ready = f"its {top.kind.kind} is suspended"
    elif traits.is_held:
        made.not_ready = "its job's earlier pods have yet to stop"

    if not traits.reclaimable:
        made.non_preemptible = f"it is annotated {RECLAIMABLE}=false"
    elif member and layout is None:
        made.non_preemptible = made.not_ready
    else:
        made.non_preemptible = _fragility(made, found, owners, top, layout, is_named=is_named)
    if traits.terms:
        _as_released(made, traits.terms)


def needs_sparing(made: Pod, found: Consumer, owners: Owners) -> bool:
    """Whether its eviction may count against the `backoffLimit` of its Job."""
    of_job = owners.batch_job(made.namespace, found)
    if not (of_job and isinstance(of_job.plan, batch.Job)) or of_job.plan.backoff_limit is None:
        return False
    return not _is_suspended_whole(made, found, owners, is_named=made.job != found.job)


def _is_suspended_whole(made: Pod, found: Consumer, owners: Owners, *, is_named: bool) -> bool:
    """Whether its every eviction takes all of its owner's pods, and so suspends that.

    `is_named` if its user has given it a job, which other owners' pods may share.
    """
    if (top := owners.top_of(made.namespace, found)) is None or not top.may_be_suspended:
        return False
    if made.membership and made.membership.goes_whole:
        return True
    return owners.layout(top, found).pods <= (1 if is_named else made.min_count)


def _fragility(
    made: Pod, found: Consumer, owners: Owners, top: Owner | None, layout: Layout | None, *, is_named: bool
) -> str:
    """A pod that runs and has no terms is judged as if its job could not be suspended."""
    of_job = owners.batch_job(made.namespace, found)
    layouts = [owners.layout(of_job, found) if of_job else Layout(), layout or Layout()]
    is_ours = top is not None and top.may_be_suspended and (found.gated or found.traits.terms is not None)
    if not is_ours and (kind := next((each.deadline for each in layouts if each.deadline), "")):
        return f"its {kind} has activeDeadlineSeconds, which would run on while it waited again"
    fragile = next((each.fragile for each in layouts if each.fragile), "")
    return (
        "" if fragile and is_ours and _is_suspended_whole(made, found, owners, is_named=is_named) else fragile
    )


def _as_member(made: Pod, found: Consumer, job: str, layout: Layout) -> None:
    part, labels = layout.part_of(found.labels), found.labels
    made.job, made.min_count = f"{job} {labels.get(part.gang_label, part.gang)}".rstrip(), part.size
    made.membership = Membership(job, part.role, layout.goes_whole)
    if layout.resumes_whole and found.traits.expected:
        made.min_count, made.membership = layout.pods, Membership(job)


def _as_released(made: Pod, terms: ReleaseTerms) -> None:
    """Only its gang may have shrunk since, as pods finished. It stays a gang."""
    left = max(2, made.min_count) if made.job == terms.job and not made.not_ready else terms.min_pods
    made.job, made.min_count, made.membership = terms.job, min(terms.min_pods, left), terms.membership
    made.non_preemptible, made.not_ready = terms.not_reclaimable, ""
