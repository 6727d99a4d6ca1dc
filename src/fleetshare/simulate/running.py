"""From files to scores."""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fleetshare.api.fields import duration_seconds
from fleetshare.cluster.config import budgets
from fleetshare.engine.simulator import scores
from fleetshare.engine.simulator.scores import History
from fleetshare.engine.simulator.trace import DAY, Replay
from fleetshare.files import documents, manifests
from fleetshare.files.manifests import Remarks
from fleetshare.report import words
from fleetshare.report.output import BAD_INPUT, fail
from fleetshare.report.plan import stop_at_errors
from fleetshare.simulate import reading, results
from fleetshare.simulate.cluster import Cluster
from fleetshare.simulate.results import Result

Progress = Callable[[float, float], None]
"""Takes the days that are played, and those that are expected."""


class Settings(NamedTuple):
    days: float | None = None
    checkpoint: float | None = None
    seed: int = 0

    @classmethod
    def parse(cls, days: float | None, checkpoint: str | None, seed: int) -> "Settings":
        if days is not None and not 0 < days <= reading.MOST_DAYS:
            fail(f"--days takes a number above 0, and up to {reading.MOST_DAYS}", BAD_INPUT)
        if checkpoint is None:
            return cls(days, None, seed)
        found = re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[smhd])+", checkpoint)
        if not (found and (seconds := duration_seconds(checkpoint))):
            fail("--checkpoint takes a time above zero, such as 30m, 1h30m or 1d", BAD_INPUT)
        return cls(days, seconds, seed)


def run(
    trace: str, paths: Sequence[str], settings: Settings, progress: Progress = lambda *_: None
) -> tuple[History, Result]:
    if trace == "-" and "-" in paths:
        fail("only one of --trace and -f can be standard input", BAD_INPUT)
    rows = reading.read(trace, remarks := Remarks())
    state = manifests.load(paths, remarks)
    stop_at_errors(remarks)
    cluster = Cluster(state, remarks)
    stop_at_errors(remarks)
    until = (settings.days or 2 * reading.MOST_DAYS) * DAY
    jobs = cluster.jobs([each for each in rows if each.submit < until], documents.source(trace))
    stop_at_errors(remarks)

    expected = settings.days or max((each.submit + each.duration for each in jobs), default=0) / DAY
    draw, spending = (
        random.Random(settings.seed).randrange,
        [x.budget for x in budgets.of(cluster.allocation)],
    )
    replay = Replay(cluster.snapshot, jobs, settings.checkpoint, draw, spending)
    end = replay.play(until, settings.days is None, lambda now: progress(now / DAY, expected))
    history = History(jobs, replay.runs, end, cluster.snapshot.rules.tree, cluster.resource, cluster.capacity)
    if ended := replay.timed_out:
        remarks.notes.append(
            f"{words.count(len(ended), 'job')}, such as {ended[0].name[:70]}, reached a time limit, and "
            "count as finished then"
        )
    if end <= DAY:
        remarks.notes.append("the first day only fills the cluster, and is not scored; play more than one")
    weights = {name: each.allocator.spec.weight for name, each in sorted(cluster.allocation.tenants.items())}
    return history, results.of(history, scores.of(history), weights, remarks.notes)
