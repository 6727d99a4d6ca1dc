"""From what the user named to an answer, with as much of the cluster as the user may see."""

import re
from contextlib import suppress
from typing import NamedTuple

from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot, ReadOnlyView
from fleetshare.cluster.status import ready_condition
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.words import totals
from fleetshare.explain import bases, past, shares
from fleetshare.explain.answers import Answer
from fleetshare.explain.pods import Pods
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.kinds import POD, Json
from fleetshare.report import fleet_view, status
from fleetshare.report.fleet_view import FleetView

_KINDS = {
    **dict.fromkeys(("pod", "pods", "po"), "pod"),
    **dict.fromkeys(("tenant", "tenants", "namespace", "ns", "fleetallocator"), "tenant"),
    **dict.fromkeys(("group", "groups", "quotagroup"), "group"),
    **dict.fromkeys(("jobs", "podgroup"), "job"),
    "deploy": "deployment",
    "sts": "statefulset",
    "quotaallocator": "allocator",
}
_ONLY_ONE = "You may see only this namespace, so the pool, the groups and the other tenants are left out."


class Subject(NamedTuple):
    kind: str
    """Empty if the user gave none."""
    name: str
    """Empty for the tenant of the namespace."""

    @classmethod
    def parse(cls, text: str) -> "Subject":
        found = re.fullmatch(
            r"(?:([a-zA-Z]+)(?:\.[a-z0-9.-]+)?/)?([A-Za-z0-9][-\w.]{0,252})|", text, re.ASCII
        )
        if found is None:
            raise ValueError(
                f"cannot explain {text[:300]!r}; write pod/NAME, job/NAME, tenant/NAME or group/NAME"
            )
        kind = (found[1] or "").lower()
        kind = _KINDS.get(kind, kind)
        return cls("tenant", "") if kind == "allocator" else cls(kind, found[2] or "")


async def answer(client: Client, subject: Subject, namespace: str) -> Answer:
    if not subject.kind:
        is_pod = (
            namespace
            and subject.name not in ("", namespace)
            and await _has_pod(client, subject.name, namespace)
        )
        subject = subject._replace(kind="pod" if is_pod else "tenant")
    namespace = namespace or client.default_namespace
    if subject.kind == "tenant":
        subject = subject._replace(name=(namespace := subject.name or namespace))
    is_share = subject.kind in ("tenant", "group")
    if is_share and (fleet := await fleet_view.read(client)) and (found := _in_fleet(fleet, subject)):
        return found

    reader = await _reader(client, "" if subject.kind == "group" else namespace)
    cluster = await reader.look()
    found = Answer(subject="/".join(subject), view="Namespace" if reader.namespace else "Cluster")
    found.warnings = [
        *await status.doubts_of_cluster(client),
        *(e for e in reader.doubts if f" in {namespace}: " in e),
    ]
    if is_share:
        _in_cluster(found, reader, cluster, subject)
    elif subject.kind == "pod":
        await Pods(client, reader, cluster, namespace).one(found, subject.name)
    else:
        await Pods(client, reader, cluster, namespace).job(found, *subject)
    found.sentences += [_ONLY_ONE] * bool(reader.namespace)
    return found


async def _has_pod(client: Client, name: str, namespace: str) -> bool:
    with suppress(ForbiddenError):
        return await client.find(POD, name, namespace) is not None
    return False


async def _reader(client: Client, or_only: str) -> ReadOnlyView:
    try:
        try:
            await (reader := ReadOnlyView(client)).load()
        except ForbiddenError:
            if not or_only:
                raise
            await (reader := ReadOnlyView(client, or_only)).load()
    except NotFoundError:
        raise KubeError(status.NO_CRDS) from None
    return reader


def _in_cluster(found: Answer, reader: ReadOnlyView, cluster: ClusterSnapshot, subject: Subject) -> None:
    allocation, name = cluster.allocation, subject.name
    if subject.kind == "group":
        if name not in allocation.groups:
            raise KubeError(f"there is no QuotaGroup {name}; `fleetshare status` lists them")
        basis, reported = (
            bases.in_cluster(reader.state, cluster, Group, name),
            allocation.groups[name].group.status,
        )
    elif tenant := allocation.tenants.get(name):
        basis = (
            bases.in_namespace(reader.state, tenant)
            if reader.namespace
            else bases.in_cluster(reader.state, cluster, Tenant, name)
        )
        reported = tenant.allocator.status
    else:
        raise KubeError(
            f"namespace {name} has no QuotaAllocator in force; `fleetshare status` lists the tenants. "
            "For a pod or a job, write pod/NAME or job/NAME"
        )
    found.share, found.sentences = shares.explain(basis)
    is_group = subject.kind == "group"
    spec = allocation.groups[name].group.spec if is_group else allocation.tenants[name].allocator.spec
    found.sentences += (
        past.in_namespace(cluster, name)
        if reader.namespace
        else past.in_cluster(cluster, name, is_group=is_group)
    )
    found.sentences += [*past.of_budget(spec, reported), *_of_condition(reported)]


def _in_fleet(fleet: FleetView, subject: Subject) -> Answer | None:
    plan, name = fleet.plan(), subject.name
    found = Answer(subject="/".join(subject), view="Fleet")
    found.warnings = [each.problem.message for each in plan.members.values() if each.problem]
    if subject.kind == "group":
        if name not in plan.groups or not any(name in each.groups for each in plan.tenants.of.values()):
            return None
        found.share, found.sentences = shares.explain(bases.in_fleet(plan, Group, name))
        found.sentences += past.in_fleet(plan, name, is_group=True)
        found.sentences += past.of_budget(plan.groups[name].spec, plan.groups[name].status.get("fleet", {}))
        return found
    named = (namespace for namespace, each in plan.tenants.of.items() if each.name == name)
    if (namespace := name if name in plan.tenants.of else next(named, None)) is None:
        return None
    found.share, found.sentences = shares.explain(bases.in_fleet(plan, Tenant, namespace))
    for cluster, amounts in fleet_view.slices(plan)[namespace].items():
        if work := plan.members[cluster].report.work.get(namespace):
            found.sentences.append(
                f"In cluster {cluster} it asks for {totals(work.wanted)}, and its slice is {totals(amounts)}."
            )
    found.sentences.append("It gets slices only in the clusters where it has pods.")
    own = plan.allocators[plan.tenants.of[namespace].name]
    found.sentences += past.in_fleet(plan, namespace, is_group=False)
    found.sentences += [*past.of_budget(own.spec, own.status), *_of_condition(own.status)]
    return found


def _of_condition(reported: Json) -> list[str]:
    ready = ready_condition(reported)
    return (
        [f"It is not Ready: {ready['reason']}: {ready['message']}"] if ready.get("status") == "False" else []
    )
