"""When a job is expected to start, when it must end, and whether it is idle."""

from collections.abc import Iterator
from math import inf

from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.words import duration, moment
from fleetshare.explain.answers import PodAnswer
from fleetshare.kube.kinds import timestamp
from fleetshare.report.reasons import Published


def of_waiting(found: PodAnswer, pod: Pod, published: Published, now: float) -> Iterator[str]:
    """As `queue` has it, so that the two agree."""
    if pod.limit:
        yield f"Its time limit is {duration(pod.limit)}."
    if (listed := published.row(pod)) is None:
        return
    if at := listed[0].at:
        found.expected_start = timestamp(at)
        yield f"It is expected to start {_when(at, now)}, if jobs run to their limits and no others come."
    elif found.released_after is None:
        found.no_expected_start = listed[0].no_start(found.reason)
        yield f"No start can be given, as {found.no_expected_start}."


def of_running(pod: Pod, ends_at: float, published: Published, now: float) -> Iterator[str]:
    if pod.node and ends_at < inf:
        yield f"It reaches its time limit of {duration(pod.limit)} {_when(ends_at, now)}, and is ended then."
    if (row := published.running(pod)) and row.is_idle:
        yield "Its GPUs are idle. Use them, or stop it, so that others can."


def _when(at: float, now: float) -> str:
    return f"in {duration(round(at - now))}, at {moment(at)}" if at > now + 1 else "now"
