"""What is in a QueueListing, and the name by which it knows a pod's job."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterator
from math import ceil, inf
from typing import Literal

import msgspec

from fleetshare.api.listing import LISTING, ListingSpec
from fleetshare.cluster import JOB_LABEL
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import batch
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.model import Reason, Rules
from fleetshare.engine.scheduler.view import JobName, Listed
from fleetshare.kube.client import Client
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import POD, Meta, Wire

KIND, NAME = custom.kind(LISTING), LISTING.only_name
POD_GROUP = "PodGroup"
"""In place of a kind, for pods that have only our label in common."""
MOST_JOBS, _MOST_BYTES = 50_000, 512 * 2**10
_BACKING_OFF = Reason("BackingOff", f"Its pods have failed or been evicted. {batch.BACK_OFF}")


class Stored(Wire):
    metadata: Meta
    spec: ListingSpec = msgspec.field(default_factory=ListingSpec)


class Row(msgspec.Struct, array_like=True, gc=False):
    """A later release may add fields at the end."""

    kind: str
    name: str
    user: str
    state: Literal["Running", "Released", "Waiting"]
    since: int
    pods: int
    requests: int
    reason: int
    """These two are indexes."""
    is_in_line: bool
    is_bumped: bool
    priority: int
    apart: dict[str, int]
    """By name, some pods that have another reason."""
    at: int | None = 0
    """Its expected start, or its time limit. 0 if unknown, and None until that is worked out."""
    is_idle: bool = False

    def no_start(self, code: str) -> str:
        """Why a job that waits with this reason has no expected start. Empty if it has one."""
        if self.at or self.state != "Waiting":
            return ""
        if not self.is_in_line or code in ("BudgetSpent", "CannotFit"):
            return "it waits for more than room"
        if code in ("Reclaiming", ""):
            return "it starts as soon as the pods that are leaving are gone"
        return "it is being worked out" if self.at is None else "what is in its way has no time limit"


class Figures(msgspec.Struct):
    """Of the same moment as the rows, where the tenant's status may be a minute older."""

    used: Amounts
    waiting: Amounts
    idle: Amounts
    stranded: Amounts
    """What is free, and on too many nodes for a job of the tenant's."""
    nodes: list[str]
    """Those on which room is reserved for its jobs."""
    pods: int
    """The sum of its pods' `fingerprint`, by which a reader can tell that the listing has fallen behind."""


class Listing(msgspec.Struct):
    rows: list[Row] = []
    requests: list[dict[str, str]] = []
    reasons: list[Reason] = []
    """Their times are marks, for `words.as_of`."""
    left_out: int = 0
    pool: Amounts = {}
    worth: Amounts = {}
    """By these two a tenant's jobs are ordered."""
    figures: Figures | None = None
    fault: str = ""
    """Why it could not be read."""

    def places(self) -> list[int | None]:
        """One for each row."""
        numbers = iter(range(1, len(self.rows) + 1))
        return [next(numbers) if each.state == "Waiting" else None for each in self.rows]


def fingerprint(pod: Consumer | None) -> int:
    is_real = pod is not None and not pod.traits.expected
    return zlib.crc32(pod.uid.encode(), pod.gated + 2 * bool(pod.node)) if pod and is_real else 0


def job_of(state: State, namespace: str, name: str) -> JobName:
    """Of the pod of this name: its highest owner that is known, or else its group or itself."""
    if (pod := state.store.pods.get(namespace, {}).get(name)) is None:
        return POD.kind, name
    if top := state.owners.top_of(namespace, pod):
        return top.kind.kind, top.name
    if pod.traits.owner:
        kind, _, owner = pod.job.partition(" ")
        return kind, owner
    return (POD_GROUP, group) if (group := pod.labels.get(JOB_LABEL)) else (POD.kind, name)


def backing_off(state: State, namespace: str) -> Iterator[Listed]:
    """The Jobs that have no pod, since Kubernetes has yet to replace those that failed."""
    for key in state.owners.in_namespace(namespace):
        is_top = batch.may_back_off(job := state.owners.by_key[key]) and state.owners.top(job) is job
        if is_top and all(each.charged_until for each in state.pods_of(key).values()):
            yield Listed((job.kind.kind, job.name), job.user, "Waiting", job.created, reason=_BACKING_OFF)


def written(jobs: list[Listed], rules: Rules, figures: Figures | None = None) -> ListingSpec:
    """With as many of the first jobs as fit."""
    most = MOST_JOBS
    while len(data := zlib.compress(msgspec.json.encode(_listing(jobs, most, rules, figures)))) > _MOST_BYTES:
        most = min(most, len(jobs)) * _MOST_BYTES // len(data) * 9 // 10
    return ListingSpec(digest=hashlib.sha256(data).hexdigest()[:32], data=base64.b64encode(data).decode())


def read(data: str) -> Listing:
    try:
        return msgspec.json.decode(zlib.decompress(base64.b64decode(data)), type=Listing)
    except (ValueError, zlib.error) as error:
        return Listing(fault=str(error))


def informer(client: Client, namespace: str, on_change: Callable[[], None]) -> Informer[Listing]:
    return Informer(
        client, KIND, Stored, lambda each: read(each.spec.data), lambda *_: on_change(), namespace=namespace
    )


def _listing(jobs: list[Listed], most: int, rules: Rules, figures: Figures | None) -> Listing:
    requests: dict[tuple[tuple[str, int], ...], int] = {}
    reasons: dict[Reason, int] = {}

    def index(reason: Reason | None) -> int:
        return reasons.setdefault(reason or Reason("", ""), len(reasons))

    rows = [
        Row(
            *each.job,
            each.user,
            each.state,
            int(each.since),
            each.pods,
            requests.setdefault(tuple(each.requests.items()), len(requests)),
            index(each.reason),
            each.is_in_line,
            each.is_bumped,
            each.priority,
            {name: index(reason) for name, reason in each.apart.items()},
            None if each.at is None else ceil(each.at) if each.at < inf else 0,
            bool(each.is_idle),
        )
        for each in jobs[:most]
    ]
    amounts = [resources.render({name: n for name, n in each if name != "pods"}) for each in requests]
    pool, worth = (rules.pool, rules.worth) if any(each.is_in_line for each in rows) else ({}, {})
    return Listing(rows, amounts, list(reasons), len(jobs) - len(rows), pool, worth, figures)
