"""`fleetshare bump`. It annotates the job, and the webhook sees that the user may."""

import time
from contextlib import suppress

from fleetshare.admission import users
from fleetshare.cluster import BUMP, USER
from fleetshare.cluster.cache import stamps
from fleetshare.cluster.queueing import listings
from fleetshare.cluster.queueing.read_only_view import ReadOnlyView
from fleetshare.cluster.workloads.adapters import Owner
from fleetshare.engine.scheduler.model import Bump
from fleetshare.engine.words import as_of, user_title
from fleetshare.explain import owners
from fleetshare.explain.asking import Subject
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.kinds import POD, Json, Kind
from fleetshare.report import reasons
from fleetshare.report.status import NO_CRDS

_NOT_ITS_TURN = (
    "CannotFit",
    "UserLimitReached",
    "GangIncomplete",
    "JobStuck",
    "BackingOff",
    "OtherGate",
    "VolumeNotReady",
    "ClaimNotReady",
)
_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")


async def bump(client: Client, subject: Subject, namespace: str, *, undo: bool) -> str:
    """Return what was done. A job whose owner we don't watch is bumped by the pods of its that wait."""
    namespace = namespace or client.default_namespace
    try:
        await (reader := ReadOnlyView(client, namespace)).load()
    except NotFoundError:
        raise KubeError(NO_CRDS) from None
    if namespace not in (state := reader.state).queues:
        raise KubeError(f"namespace {namespace} has no queue; check --namespace")
    top, pods = _find(reader, subject, namespace)
    job = (
        (top.kind.kind, top.name) if top else listings.job_of(state, namespace, pods[0]) if pods else subject
    )
    name = "/".join(filter(None, subject if subject.kind == "pod" and not top else (job[0].lower(), job[1])))
    if not (undo or pods or (top and top.is_ours)):
        raise KubeError(
            f"{name} does not wait in the queue; `fleetshare explain {name}` says where it stands"
        )

    right = {"resourceAttributes": users.ADMINS_MAY | {"namespace": namespace}}
    is_admin = (await client.create(_REVIEW.new("", spec=right)))["status"]["allowed"]
    bumps = [top.bump] if top else [state.store.pods[namespace][each].traits.bump for each in pods]
    if not (undo or is_admin) and any(each.by_admin for each in bumps):
        return f"An admin has already put {name} first in {namespace}."
    text = None if undo else stamps.of_bump(Bump(time.time(), is_admin))
    if undo:
        pods = [each for each in pods if state.store.pods[namespace][each].traits.bump.at]
    targets = [(top.kind, top.name)] * bool(top and (top.bump.at or not undo)) if top else []
    for kind, each in targets + [(POD, each) for each in pods if undo or not top]:
        with suppress(NotFoundError):  # it has ended meanwhile
            await _annotate(client, kind, each, namespace, text)

    if undo:
        return f"{name} has its usual place{' again' * bool(targets or pods)}."
    listing = await reasons.read(client, namespace)
    own = (listing.reasons[each.reason] for each in listing.rows if (each.kind, each.name) == tuple(job))
    held = next((as_of(each.text, time.time()) for each in own if each.code in _NOT_ITS_TURN), "")
    held = f" But more than its turn holds it. {held}" * bool(held)
    if is_admin:
        return f"{name} now goes before the other jobs of {namespace}.{held}"
    others = f"Only an admin of {namespace} can put it before others'."
    return f"{name} now goes before your other jobs. {others}{held}"


def _find(reader: ReadOnlyView, subject: Subject, namespace: str) -> tuple[Owner | None, list[str]]:
    """Its top owner if that is known, and its pods that wait. The kind `job`, or none, stands for any."""
    state, (kind, name) = reader.state, subject
    pods = state.store.pods.get(namespace, {})
    jobs = {each: listings.job_of(state, namespace, each) for each in pods}
    if kind == "pod" or (not kind and name in pods):
        owner, named = (
            state.owners.top_of(namespace, pods[name]) if name in pods else None,
            [name] * (name in pods),
        )
    else:
        owner = owners.find(state, namespace, kind or "job", name)
        kinds = {each for each, own in jobs.values() if own == name}
        meant = {each for each in kinds if kind in ("", "job", each.lower(), f"{each.lower()}s")}
        if len(meant) > 1 and not owner:
            raise KubeError(f"write {' or '.join(f'{each.lower()}/{name}' for each in sorted(meant))}")
        named = [each for each, job in jobs.items() if job[1] == name and job[0] in meant]
    if top := owner and state.owners.top(owner):
        named = list(state.pods_of(top.key))
    elif not named:
        raise KubeError(
            f"there is no {kind or 'job'} {name} in namespace {namespace}; `fleetshare queue` lists them"
        )
    return top, [each for each in named if pods[each].gated]


async def _annotate(client: Client, kind: Kind, name: str, namespace: str, text: str | None) -> None:
    try:
        found: Json = await client.patch(kind, name, namespace, {"metadata": {"annotations": {BUMP: text}}})
    except ForbiddenError as error:
        raise KubeError(str(error).rpartition("denied the request: ")[2]) from None
    if (notes := found["metadata"].get("annotations", {})).get(BUMP) != text:
        whose = user_title(notes.get(USER, ""))
        raise KubeError(f"only an admin of namespace {namespace} may bump a job of {whose}")
