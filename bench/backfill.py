"""Backfill and expected starts on the traces, with each limit the next round figure above the job's length.

It takes $TRACES, $TRACE_NAMES, $DAYS and $MANIFESTS as `traces` does.
"""

import csv
import gzip
import os
import random
import statistics
import tempfile
from pathlib import Path

from bench import traces
from fleetshare.engine.simulator.driver import NEVER, Snapshot
from fleetshare.engine.simulator.estimates import Estimates
from fleetshare.engine.simulator.trace import DAY, Replay
from fleetshare.files import manifests
from fleetshare.simulate import reading
from fleetshare.simulate.cluster import Cluster

_HOUR = 3600
_ROUND = (
    600,
    1800,
    *(n * _HOUR for n in (1, 2, 4, 8, 12)),
    *(n * DAY for n in (1, 2, 3, 7, 14, 30, 90, 365)),
)


def with_limits(source, target):
    with gzip.open(source, "rt") as rows, gzip.open(target, "wt", newline="") as out:
        writer = csv.DictWriter(out, [*(reader := csv.DictReader(rows)).fieldnames, "limit"])
        writer.writeheader()
        writer.writerows(
            row | {"limit": next(n for n in _ROUND if n > float(row["duration"]))} for row in reader
        )


def errors(folder, name, days):
    """Twice a day, each waiting job's expected start beside its real one: both as hours from then."""
    remarks = manifests.Remarks()
    cluster = Cluster(manifests.load([str(folder / f"{name}.yaml")], remarks), remarks)
    jobs = cluster.jobs(reading.read(str(folder / f"{name}.csv.gz"), remarks), name)
    replay, told = Replay(cluster.snapshot, jobs, 1800, random.Random(0).randrange), []

    def ask():
        view = replay.view
        found = Estimates(Snapshot(view.rules_now(), view.nodes(), list(view.pods())), replay.now)
        list(found.play())
        by_job = {replay.pods[uid].source: at for uid, at in found.starts.items()}
        told.extend((job, replay.now, at) for job, at in by_job.items())

    for half in range(2, 2 * int(days) - 4):
        replay.at(half * DAY / 2, ask)
    replay.play(days * DAY, False)
    starts = {}
    for run in replay.runs:
        starts.setdefault(run.job.name, []).append(run.start)
    for job, now, at in told:
        real = min((each for each in starts.get(job, ()) if each >= now), default=NEVER)
        yield (at - now) / _HOUR, (real - now) / _HOUR


def show_errors(name, pairs):
    known = [(told, real) for told, real in pairs if told < NEVER and real < NEVER]
    off = sorted(abs(told - real) for told, real in known)
    in_time = sum(real <= told + 1 / 60 for told, real in known)
    print(
        f"{name}: {len(pairs)} waits, {len(known)} with an estimate and a start. Median wait "
        f"{statistics.median(real for _, real in known):.1f} h; "
        f"off by {statistics.median(off):.1f} h in the median, and "
        f"{off[len(off) * 9 // 10]:.1f} h at p90; {100 * in_time / len(known):.0f}% started by then.",
        flush=True,
    )


def main():
    if not (folder := traces.find()):
        return
    days = os.environ.get("DAYS", "14")
    traces.show_titles(f"Backfill, {days} days")
    with tempfile.TemporaryDirectory() as made:
        names, limited = os.environ.get("TRACE_NAMES", "").split() or ["philly", "itp"], Path(made)
        for name in names:
            with_limits(folder / f"{name}.csv.gz", limited / f"{name}.csv.gz")
            (limited / f"{name}.yaml").symlink_to((folder / f"{name}.yaml").resolve())
            for title, flags in traces.WAYS.items():
                for kind, place in (("no limits", folder), ("limits", limited)):
                    figures = traces.play(place, name, "--days", days, *flags)
                    print(f"{f'{name}, {title}, {kind}':40}{traces.cells(figures)}", flush=True)
        for name in names:
            show_errors(name, list(errors(limited, name, float(days))))
