"""One line of all tenants' waiting jobs. Each tenant's keep their order, and the tenants take turns.

The earliest expected start goes first. Otherwise it is as in the scheduler: a tenant that is below its share,
and then down the tree whoever has least for its weight.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import merge
from math import inf
from operator import attrgetter, itemgetter

from fleetshare.dashboard.jobs import Job
from fleetshare.dashboard.tree import Branch, Tree
from fleetshare.engine import resources
from fleetshare.engine.measure import Measure
from fleetshare.engine.quantity import MILLI

_Entry = tuple[tuple[float, bool], float, Job]
"""A rank, a part of the pool, and the job."""


def of(tree: Tree, jobs: Mapping[str, Sequence[Job]], measure: Measure) -> list[Job]:
    """Released jobs come first, and last those that wait for more than their turn."""
    members, left = defaultdict[str, list[Branch]](list), dict(jobs)
    for each in sorted(tree.rows, key=lambda each: not each.share):
        members[each.parent].append(each)

    def line(branch: Branch) -> Iterator[_Entry]:
        if branch.group or branch is tree.total:
            turns = (_in_turn(each, line(each), measure) for each in members[branch.id])
            return map(itemgetter(1), merge(*turns, key=itemgetter(0)))
        return _ranked(branch, left.pop(branch.name, ()), measure)

    every = [each for own in jobs.values() for each in own if not each.is_in_line and each.state != "Running"]
    released = sorted((each for each in every if each.state == "Released"), key=attrgetter("since"))
    held = sorted((each for each in every if each.state == "Waiting"), key=attrgetter("since"))
    return [*released, *(job for _, _, job in line(tree.total)), *held]


def _ranked(tenant: Branch, jobs: Sequence[Job], measure: Measure) -> Iterator[_Entry]:
    keys = list(resources.without_models(dict.fromkeys(tenant.share, 0)))
    keys = list(filter(resources.is_gpu, keys)) or keys
    room, start = {key: (tenant.share[key] - tenant.used.get(key, 0)) * MILLI for key in keys}, 0.0
    for job in jobs:
        if job.is_in_line:
            start = max(start, 0 if job.reason.code in ("Reclaiming", "") else job.at or inf)
            asked = [key for key in keys if job.requests.get(key)]
            yield (start, any(room[key] <= 0 for key in asked)), measure.dominant(job.requests), job
            for key in asked:
                room[key] -= job.requests[key]


def _in_turn(branch: Branch, line: Iterator[_Entry], measure: Measure) -> Iterator[tuple[object, _Entry]]:
    level = measure.dominant({key: round(amount * MILLI) for key, amount in branch.used.items()})
    for entry in line:
        yield (entry[0], not branch.weight, round(level / (branch.weight or 1), 9), entry[2].since), entry
        level += entry[1]
