"""Which jobs an open CapacityReservation covers: its tenant's largest, running or waiting.

They come on top of the tenant's share, are not evicted, and go first.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import reduce
from operator import or_
from typing import NamedTuple

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import limits
from fleetshare.engine.scheduler.advance import Advance
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.pending import RequestClass
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.workloads import ClassKey, Unit, unit_of


class Use:
    """Of all of one tenant's that are open."""

    def __init__(self, reservations: list[Advance]) -> None:
        self.reservations = sorted(reservations, key=lambda each: each.spec.start)
        self.first, self.end = self.reservations[0].spec, max(each.spec.end for each in reservations)
        self.room = resources.total(*(each.room for each in reservations))
        self.named = {resources.plain(name) for each in reservations for name in each.spec.amounts}
        self.time_left = 0.0
        """A job that is not preemptible may use it if its time limit is no longer."""
        self.pods: set[Record] = set()
        self.classes: set[ClassKey] = set()
        self.amounts: Amounts = {}
        """These three are what it covers."""

    @property
    def selected(self) -> int:
        return reduce(or_, (each.selected.bits for each in self.reservations))

    def covers(self, asked: Assignment) -> bool:
        return asked.of_class in self.classes and self.suits(asked)

    def suits(self, asked: Assignment) -> bool:
        """Whether all of its pods that ask for what is reserved could run on the reserved nodes."""
        nodes = sum({node.bit for each in self.reservations for node in each.by_node})
        shapes = [shape for shape, _ in asked.needs if not self.named.isdisjoint(shape.requests)]
        return bool(shapes) and all(shape.nodes.bits & nodes for shape in shapes)

    def for_so_much(self, amounts: Amounts) -> Advance:
        """The one with whose start there is enough for these, or else the last."""
        room: dict[str, int] = {}
        for each in self.reservations:
            resources.add(room, each.room)
            if all(room.get(name, 0) >= amounts.get(name, 0) for name in self.named):
                break
        return each


class _Job(NamedTuple):
    amounts: Amounts
    times: int
    pods: Unit = ()
    waiting: RequestClass | None = None


def cover(store: Store, tenant: Queue) -> None:
    """What is left over goes toward the largest job that does not fit."""
    if (use := tenant.advance) is None:
        return

    def named(job: _Job) -> dict[str, int]:
        return {name: job.amounts[name] for name in use.named & job.amounts.keys()}

    jobs = [each for each in (*_placed(store, tenant, use), *_waiting(tenant, use)) if named(each)]
    jobs.sort(key=lambda each: -store.tree.measure.dominant(named(each)))
    left, amounts, use.pods, use.classes = dict(use.room), dict[str, int](), set(), set()
    too_large: list[_Job] = []
    for job in jobs:
        if times := resources.times_in(left, named(job), job.times):
            resources.add(left, named(job), -times)
            resources.add(amounts, job.amounts, times)
            use.pods.update(job.pods)
            use.classes.update([job.waiting.key] if job.waiting else [])
        too_large += [job] * (times < job.times)
    for job in too_large[:1]:
        part = min(Fraction(left.get(name, 0), amount) for name, amount in named(job).items())
        resources.add(amounts, {r: resources.shareable(r, int(n * part)) for r, n in job.amounts.items()})
    if amounts != use.amounts:
        use.amounts, store.stale_demand[tenant] = amounts, None
        store.changes.queues[tenant] = None


def _placed(store: Store, tenant: Queue, use: Use) -> Iterator[_Job]:
    """The oldest first."""
    seen, selected = set[Record](), use.selected
    own = (p for p in store.pods.get(tenant.name, {}).values() if p.queue and p.node and not p.is_going)
    for record in sorted(own, key=lambda each: (each.since, each.serial)):
        if record not in seen and record.node and record.node.bit & selected and not record.alike.of_node:
            seen.update(unit := tuple(each for each in unit_of(record) if each not in seen))
            yield _Job(resources.total(*(each.of_pool for each in unit)), 1, unit)
    for nomination in store.nominations:
        if nomination.queue is tenant and use.suits(nomination.asked):
            yield _Job(nomination.asked.of_pool, 1, tuple(nomination.pods))


def _waiting(tenant: Queue, use: Use) -> Iterator[_Job]:
    able = (each for each in tenant.classes.values() if not (each.ungated or each.key.only_borrows))
    for waiting in sorted(able, key=lambda each: each.first.order):
        if asked := next((x for x in waiting.feasible if use.suits(x) and not limits.barring(x)), None):
            yield _Job(asked.of_pool, waiting.repeats, (), waiting)
