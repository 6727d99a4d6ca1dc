"""A tenant's jobs, as `queue` lists them: those that run, and then the rest in the order that they start."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, TypeAlias

from fleetshare.engine import resources
from fleetshare.engine.scheduler import lineup
from fleetshare.engine.scheduler.model import Reason
from fleetshare.engine.scheduler.pending import Pending
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.waits import Waits

JobName: TypeAlias = tuple[str, str]
"""A kind and a name."""
_MOST_APART = 64


@dataclass(slots=True, eq=False)
class Listed:
    """One user's pods of a job: those that wait, or the others."""

    job: JobName
    user: str
    state: Literal["Running", "Released", "Waiting"]
    since: float
    priority: int = 0
    is_bumped: bool = False
    pods: int = 0
    requests: dict[str, int] = field(default_factory=dict)
    is_in_line: bool = False
    """False for one that waits for more than its turn."""
    reason: Reason | None = None
    apart: dict[str, Reason] = field(default_factory=dict)
    """By name, the first pods that wait for another reason."""
    at: float | None = NEVER
    """When it is expected to start, or reaches its time limit. None while that is being worked out."""
    is_idle: bool | None = None
    """None if it runs no GPU."""


def of(
    store: Store,
    pending: Pending,
    waits: Waits,
    tenant: Queue,
    job_of: Callable[[str], JobName],
    starts: Mapping[str, float] | None,
) -> Iterator[list[Listed] | None]:
    """It yields None where its caller may attend to other things, and last of all the list.

    `starts` is None where none can be known.
    """
    rows: dict[tuple[JobName, str, bool], Listed] = {}
    waiting: dict[Record, Listed] = {}
    for record in store.pods.get(tenant.name, {}).values():
        pod = record.template.pod
        if record.queue is None or record.phase is Phase.TERMINATING:
            continue
        if pod.of_node and not (record.bound_to and resources.only_gpus(record.requests)):
            continue
        is_waiting = record.gated and record.phase is not Phase.ASSUMED
        if (row := rows.get(key := (job_of(record.name), pod.user, is_waiting))) is None:
            row = rows[key] = Listed(
                key[0], pod.user, "Waiting" if is_waiting else "Released", record.created
            )
        if record.bound_to and row.state != "Running":
            row.state, row.since = "Running", record.running_since
        if record.bound_to or row.state != "Running":
            row.since = min(row.since, record.running_since if record.bound_to else record.created)
        resources.add(row.requests, record.requests)
        row.pods, row.is_bumped = row.pods + 1, row.is_bumped or bool(pod.bump.at)
        if is_waiting:
            waiting[record] = row
            if starts is not None:
                known = [each for each in (row.at if row.pods > 1 else None, starts.get(record.uid)) if each]
                row.at = min(known, default=None)
        else:
            row.at = min(row.at or NEVER, record.ends_at)
            if resources.only_gpus(record.requests):
                row.is_idle = pod.is_idle and row.is_idle is not False
        yield None

    nominated = (each.pods for each in store.nominations if each.queue is tenant)
    in_line: dict[Listed, None] = {}
    for record in chain(*nominated, *(each.pods for each in lineup.of(store, pending, tenant))):
        if (row := waiting.get(record)) and not row.is_in_line:
            row.is_in_line, row.reason, row.priority = True, waits.of(record), record.alike.priority
            in_line[row] = None
        yield None
    yield from _word_the_rest(waits, waiting)
    by_age = sorted(rows.values(), key=lambda each: (each.since, each.job))
    placeless = (each for each in by_age if each.state == "Waiting" and not each.is_in_line)
    yield [*(each for each in by_age if each.state != "Waiting"), *in_line, *placeless]


def _word_the_rest(waits: Waits, waiting: dict[Record, Listed]) -> Iterator[None]:
    known: dict[object, Reason | None] = {}
    for record, row in waiting.items():
        if row.is_in_line and row.pods == 1:
            continue
        if (like := (record.template, record.pod_set, record.source, record.nomination)) not in known:
            known[like] = waits.of(record)
        if row.reason is None and not row.is_in_line:
            row.reason = known[like]
        elif (own := known[like]) and row.reason and len(row.apart) < _MOST_APART:
            row.apart |= {record.name: own} if own.code != row.reason.code else {}
        yield None
