"""Print `fleetshare queue`."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import msgspec

from fleetshare.engine import resources, words
from fleetshare.kube.kinds import Json, timestamp
from fleetshare.report import layout
from fleetshare.report.jobs import Job, Jobs, short_name
from fleetshare.report.output import printable, say, warn
from fleetshare.report.reasons import SHORT
from fleetshare.report.words import count

_WIDEST_USER = 32


def show(found: Jobs, *, as_json: bool, has_namespaces: bool) -> None:
    if as_json:
        layout.show_json(_as_json(found))
    else:
        _tables(found, has_namespaces)
    for each in found.warnings:
        warn(each)


def shower(*, as_json: bool, has_namespaces: bool) -> Callable[[Jobs], None]:
    """A terminal is drawn anew at each look. A pipe gets one table, or one line of JSON, for each change."""
    shown: list[Jobs] = []

    def again(found: Jobs) -> None:
        if [found] == shown and (as_json or not sys.stdout.isatty()):
            return
        shown[:] = [found]
        if as_json:
            print(msgspec.json.encode(_as_json(found)).decode(), flush=True)
        else:
            layout.console().clear()
            say(time.strftime("As of %H:%M:%S"))
            _tables(found, has_namespaces, layout.console().height - 6 if sys.stdout.isatty() else None)
        for each in found.warnings:
            warn(each)

    return again


def _as_json(found: Jobs) -> Json:
    jobs = [
        {
            "namespace": each.namespace,
            "kind": each.row.kind,
            "name": each.row.name,
            "user": each.row.user,
            "state": each.row.state,
            "place": each.place,
            "requests": each.requests,
            "reason": each.reason,
            "expectedStart": _time(each.row.at) if each.place else None,
            "noExpectedStart": each.row.no_start(each.reason) or None,
            "endsBy": None if each.place else _time(each.row.at),
            "idle": each.row.is_idle,
        }
        for each in found.jobs
    ]
    return {"jobs": jobs} | ({} if found.clusters is None else {"clusters": found.clusters})


def _time(at: int | None) -> str | None:
    return timestamp(at) if at else None


def _tables(found: Jobs, has_namespaces: bool, most: int | None = None) -> None:
    if found.clusters is not None:
        rows = [
            (x["namespace"], x["cluster"], _amounts(x["used"]), _amounts(x["waiting"]), x["state"] or "")
            for x in found.clusters
        ]
        layout.show_plain(("NAMESPACE", "CLUSTER", "RUNNING", "WAITING", "STATE"), rows)
        say("For the jobs, ask a cluster: `fleetshare queue --context CLUSTER`.")
    if found.jobs:
        now, gpus, skip = time.time(), cache(_gpus), int(not has_namespaces)
        jobs = _fitting(found.jobs, most)
        headers = ("NAMESPACE", "PLACE", "JOB", "USER", "STATE", "PODS", "GPUS", "AGE", "EXPECTED", "REASON")
        layout.show_plain(
            headers[skip:], [_row(x, gpus(tuple(x.requests.items())), now)[skip:] for x in jobs]
        )
        if len(jobs) < len(found.jobs):
            say(f"and {len(found.jobs) - len(jobs)} more")
        if causes := Counter(filter(None, (each.row.no_start(each.reason) for each in found.jobs))):
            parts = (f"for {count(number, 'job')}, as {why}" for why, number in causes.items())
            say(f"No start is known {'; '.join(parts)}.")
    elif found.clusters is None:
        say("No job runs or waits.")


def _fitting(jobs: list[Job], most: int | None) -> list[Job]:
    """On a screen, running jobs leave half of it to the first that wait."""
    if most is None or len(jobs) <= most:
        return jobs
    running, waiting = ([each for each in jobs if bool(each.place) == waits] for waits in (False, True))
    running = running[: max(most // 2, most - len(waiting))]
    return running + waiting[: most - len(running)]


def _row(job: Job, gpus: str, now: float) -> tuple[str, ...]:
    row, user = job.row, printable(short_name(job.row.user)) or "-"
    if len(user) > _WIDEST_USER:  # an OIDC name ends in what tells it apart, and an address begins so
        user = f"{user[: _WIDEST_USER // 2 - 3]}...{user[-_WIDEST_USER // 2 :]}"
    reason = (
        SHORT.get(job.reason, job.reason) + " (bumped)" * row.is_bumped
        if job.place
        else "its GPUs are idle" * row.is_idle
    )
    who = job.namespace, str(job.place or "-"), printable(f"{row.kind.lower()}/{row.name}"), user
    return *who, row.state, str(row.pods), gpus, _age(now - row.since), _expected(job, now), printable(reason)


def _expected(job: Job, now: float) -> str:
    if not (at := job.row.at):
        return "unknown" if job.place else "-"
    return f"{'starts' if job.place else 'ends'} {f'in {_age(at - now, round)}' if at > now + 1 else 'now'}"


def _gpus(requests: Sequence[tuple[str, str]]) -> str:
    return str(resources.all_gpus(resources.parse(dict(requests))) // 1000)


def _amounts(quantities: Mapping[str, str]) -> str:
    found = {name: amount for name, amount in resources.parse(quantities).items() if amount}
    return words.totals(resources.only_gpus(found) or found) if found else "-"


def _age(seconds: float, rounded: Callable[[float], int] = int) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{max(0, rounded(seconds / size))}{unit}"
