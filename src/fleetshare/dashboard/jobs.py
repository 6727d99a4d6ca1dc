"""Each tenant's jobs: as the controller has listed them, and from their pods what it has not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import listings
from fleetshare.cluster.queueing.listings import Listing
from fleetshare.cluster.workloads.adapters import OwnerKey
from fleetshare.dashboard import tables
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Reason
from fleetshare.engine.words import as_of
from fleetshare.kube.kinds import Json, Key
from fleetshare.report.jobs import short_name
from fleetshare.report.reasons import SHORT

_NONE = Reason("", "")
_UNTOLD = Reason("Unknown", "The controller has not said why.")
_STARTING = Reason("", "It has been released, and waits for the scheduler.")

_JobKey = tuple[str, str, str, str]
"""A kind, a name, a user and a state."""


@dataclass(slots=True, eq=False)
class Job:
    """One user's pods of a job that are in one state. Never changed once it has its `text`."""

    tenant: str
    kind: str
    name: str
    user: str
    state: str
    since: float
    pods: int = 0
    requests: Amounts = field(default_factory=dict)
    reason: Reason = _NONE
    place: int | None = None
    """In its tenant, as `queue` has it."""
    is_in_line: bool = False
    at: int | None = 0
    """Its expected start, or its time limit."""
    no_start: str = ""
    is_idle: bool = False
    is_bumped: bool = False
    names: list[str] = field(default_factory=list)
    """Of its pods."""
    apart: Mapping[str, Reason] = field(default_factory=dict)
    """By name, some that have another reason."""
    text: str = ""
    by_name: str = ""

    def shown(self, now: float) -> Json:
        return {
            **{
                name: getattr(self, name)
                for name in ("tenant", "kind", "name", "state", "since", "pods", "place")
            },
            "user": short_name(self.user),
            "requests": tables.numbers(self.requests),
            "reason": self.reason.code,
            "short": SHORT.get(self.reason.code, self.reason.code),
            "message": as_of(self.reason.text, now),
            "at": self.at or None,
            "noStart": self.no_start,
            "idle": self.is_idle,
            "bumped": self.is_bumped,
        }


class Jobs(Listener):
    def __init__(self, state: State) -> None:
        self.by_tenant: dict[str, list[Job]] = {}
        """Those that wait are in their order."""
        self._state, self._changed = state, set[str]()
        self._made_from: dict[str, tuple[Listing | None, str]] = {}
        self._refusals: dict[Key, str] = {}

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        self._changed.add(key[0])
        if new is None or new.node:
            self._refusals.pop(key, None)

    def pod_unschedulable(self, key: Key, why: str) -> None:
        self._changed.add(key[0])
        self._refusals[key] = why

    def job_changed(self, top: OwnerKey) -> None:
        self._changed.add(top[1])

    def renew(self, tenants: Mapping[str, str], listed: Mapping[Key, Listing]) -> Iterator[None]:
        """`tenants` has the words for each one's groups. It yields where its caller may do other things."""
        changed, self._changed = self._changed, set()
        found, made_from = dict[str, list[Job]](), dict[str, tuple[Listing | None, str]]()
        for name, groups in tenants.items():
            made_from[name] = listing, _ = listed.get((name, listings.NAME)), groups
            before = self._made_from.get(name)
            if before and before[0] is listing and before[1] == groups and name not in changed:
                found[name] = self.by_tenant[name]
                continue
            live: dict[_JobKey, Job] = {}
            yield from self._gather(name, live)
            found[name] = own = []
            for job in _joined(name, listing, live) if listing and not listing.fault else live.values():
                own.append(_finished(job, groups))
                yield
        self.by_tenant, self._made_from = found, made_from

    def _gather(self, tenant: str, into: dict[_JobKey, Job]) -> Iterator[None]:
        for name, pod in list(self._state.store.pods.get(tenant, {}).items()):
            if pod.charged_until or (pod.traits.of_node and not resources.only_gpus(pod.requests)):
                continue
            state, since = state_of(pod), pod.started or pod.created
            key = *listings.job_of(self._state, tenant, name), pod.traits.user, state
            if (job := into.get(key)) is None:
                reason = {"Waiting": _UNTOLD, "Released": _STARTING}.get(state, _NONE)
                job = into[key] = Job(tenant, *key, since, reason=reason)
            requests = dict(job.requests)
            resources.add(requests, pod.requests)
            job.since, job.pods, job.requests = min(job.since, since), job.pods + 1, requests
            job.names.append(name)
            if pod.traits.unschedulable and (why := self._refusals.get((tenant, name))):
                job.reason = Reason("Unschedulable", f"The scheduler says: {why}")
            elif state == "Released" and (gates := ", ".join(pod.traits.other_gates)):
                job.reason = Reason("OtherGate", f"Other controllers' gates hold it: {gates}.")
            yield


def state_of(pod: Consumer) -> str:
    return (
        "Leaving" if pod.charged_until else "Running" if pod.node else "Waiting" if pod.gated else "Released"
    )


def _joined(tenant: str, listing: Listing, live: dict[_JobKey, Job]) -> Iterator[Job]:
    """A viewer may not be able to read all owners, so the two need not agree on a job's name."""
    amounts, listed = list(map(resources.parse, listing.requests)), dict[str, int]()
    gated = sum(each.pods for each in live.values() if each.state == "Waiting")
    unbound = {key: each for key, each in live.items() if each.state == "Released"}
    yield from unbound.values()
    for row, place in zip(listing.rows, listing.places(), strict=True):
        key, reason = (row.kind, row.name, row.user, row.state), listing.reasons[row.reason]
        listed[row.state] = listed.get(row.state, 0) + row.pods
        if key in unbound:
            continue
        job = Job(
            tenant, *key, row.since, row.pods, amounts[row.requests], reason, place, row.is_in_line, row.at
        )
        job.no_start, job.is_idle, job.is_bumped = row.no_start(reason.code), row.is_idle, row.is_bumped
        job.names = found.names if (found := live.pop(key, None)) else []
        job.apart = {name: listing.reasons[index] for name, index in row.apart.items()}
        if row.state == "Released":
            job.reason, job.at = _STARTING, 0
        elif row.state == "Running" and found and (*key[:3], "Released") in unbound:
            job.pods, job.requests = found.pods, found.requests
        yield job
    if gated > listed.get("Waiting", 0):
        yield from (each for each in live.values() if each.state == "Waiting")


def _finished(job: Job, groups: str) -> Job:
    names = (f"{job.kind}/{job.name}", f"job/{job.name}", *(f"pod/{each}" for each in job.names))
    why = job.reason.code, SHORT.get(job.reason.code, "") * (job.state != "Running"), "idle" * job.is_idle
    job.text = tables.words(
        (f"tenant/{job.tenant}", groups, f"user/{job.user}", short_name(job.user), *why, *names)
    )
    job.by_name = tables.natural(job.name)
    return job
