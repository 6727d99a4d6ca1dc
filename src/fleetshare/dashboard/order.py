"""One line of all tenants' waiting jobs. Each tenant's keep their order, and the tenants take turns.

The earliest expected start goes first. Otherwise it is as in the scheduler: a tenant below its guarantee,
one below its share, and then down the tree whoever has least for its weight.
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
from fleetshare.engine.resources import Amounts

_Entry = tuple[tuple[float, int], float, Job]
"""A rank, a part of the pool, and the job."""


def of(
    tree: Tree, jobs: Mapping[str, Sequence[Job]], guarantees: Mapping[str, Amounts], measure: Measure
) -> Iterator[Job | None]:
    """Released jobs come first, and last those that wait for more than their turn. None is only a pause."""
    members, left = defaultdict[str, list[Branch]](list), dict(jobs)
    for each in sorted(tree.rows, key=lambda each: not each.share):
        members[each.parent].append(each)

    def line(branch: Branch) -> Iterator[_Entry]:
        if branch.group or branch is tree.total:
            turns = (_in_turn(each, line(each), measure) for each in members[branch.id])
            return map(itemgetter(1), merge(*turns, key=itemgetter(0)))
        return _ranked(branch, left.pop(branch.name, ()), guarantees.get(branch.name, {}), measure)

    apart: list[Job] = []
    for own in jobs.values():
        apart += (each for each in own if not each.is_in_line and each.state != "Running")
        yield None
    apart.sort(key=attrgetter("since"))
    yield from (each for each in apart if each.state == "Released")
    yield from map(itemgetter(2), line(tree.total))
    yield from (each for each in apart if each.state == "Waiting")


def _ranked(tenant: Branch, jobs: Sequence[Job], guarantee: Amounts, measure: Measure) -> Iterator[_Entry]:
    keys = [key for key in tenant.share if not resources.is_model(key)]
    keys = list(filter(resources.is_gpu, keys)) or keys
    used, start = {key: tenant.used.get(key, 0) * MILLI for key in keys}, 0.0
    sizes: dict[int, tuple[float, list[str]]] = {}  # alike jobs share their requests
    for job in (each for each in jobs if each.is_in_line):
        if id(job.requests) not in sizes:
            sizes[id(job.requests)] = measure.dominant(job.requests), [x for x in keys if x in job.requests]
        (size, asked), tier = sizes[id(job.requests)], 0
        for key in asked:
            tier = max(tier, (used[key] >= guarantee.get(key, 0)) + (used[key] >= tenant.share[key] * MILLI))
            used[key] += job.requests[key]
        start = max(start, 0 if job.reason.code in ("Reclaiming", "") else job.at or inf)
        yield (start, tier if asked else 1), size, job


def _in_turn(branch: Branch, line: Iterator[_Entry], measure: Measure) -> Iterator[tuple[object, _Entry]]:
    level = measure.dominant({key: round(amount * MILLI) for key, amount in branch.used.items()})
    for entry in line:
        yield (entry[0], not branch.weight, round(level / (branch.weight or 1), 9), entry[2].since), entry
        level += entry[1]
