"""Which jobs an open CapacityReservation covers: its tenant's largest that the share does not hold already.

They come on top of the tenant's share, are not evicted, and go first. One that starts so stays covered.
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

_KEPT, _BY_SIZE, _LAST = range(3)


class Use:
    """Of all of one tenant's that are open."""

    def __init__(self, reservations: list[Advance], unseen: tuple[float, float]) -> None:
        self.unseen = unseen
        """A job that started in this time may have been admitted for it, by an earlier leader."""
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
        return asked.of_class in self.classes and bool(self.suited(asked))

    def suited(self, asked: Assignment) -> list[Advance]:
        """Those on whose nodes all of its pods could run that ask for what is reserved."""
        shapes = [shape for shape, _ in asked.needs if not self.named.isdisjoint(shape.requests)]
        nodes = ((each, sum(node.bit for node in each.by_node)) for each in self.reservations)
        return [each for each, bits in nodes if shapes and all(shape.nodes.bits & bits for shape in shapes)]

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
    among: list[Advance]
    turn: int
    times: int = 1
    pods: Unit = ()
    waiting: RequestClass | None = None


def cover(store: Store, tenant: Queue) -> None:
    """What is left over goes toward the largest job that does not fit, and to no smaller one that waits."""
    if (use := tenant.advance) is None:
        return

    def named(job: _Job) -> dict[str, int]:
        return {name: job.amounts[name] for name in use.named & job.amounts.keys()}

    jobs = [x for x in (*_placed(store, tenant, use), *_waiting(tenant, use)) if x.among and named(x)]
    jobs.sort(key=lambda each: (each.turn, -store.tree.measure.dominant(named(each))))
    left, amounts = {each: dict(each.room) for each in use.reservations}, dict[str, int]()
    use.pods, use.classes, too_large, awaited = set(), set(), list[_Job](), set[Advance]()
    for job in jobs:
        own = [left[each] for each in job.among if not (job.waiting and each in awaited)]
        if times := resources.times_in(resources.total(*own), named(job), job.times):
            _take(own, {name: amount * times for name, amount in named(job).items()})
            resources.add(amounts, job.amounts, times)
            use.pods.update(job.pods)
            use.classes.update([job.waiting.key] if job.waiting else [])
        elif job.waiting and resources.times_in(resources.total(*(x.room for x in job.among)), named(job), 1):
            awaited.update(job.among)
        too_large += [job] * (times < job.times)
    for job in too_large[:1]:
        rest = resources.total(*(left[each] for each in job.among))
        part = min(Fraction(rest.get(name, 0), amount) for name, amount in named(job).items())
        resources.add(amounts, {r: resources.shareable(r, int(n * part)) for r, n in job.amounts.items()})
    if amounts != use.amounts:
        use.amounts, store.stale_demand[tenant] = amounts, None
        store.changes.queues[tenant] = None


def _take(rooms: list[dict[str, int]], amounts: dict[str, int]) -> None:
    for room in rooms:
        part = {name: min(amount, room.get(name, 0)) for name, amount in amounts.items()}
        resources.add(room, part, -1)
        resources.add(amounts, part, -1)


def _placed(store: Store, tenant: Queue, use: Use) -> Iterator[_Job]:
    """The oldest first. So many as the rest of its share holds need no reservation."""
    seen, share = set[Record](), {r: tenant.share.get(r, 0) - use.amounts.get(r, 0) for r in use.named}
    own = (p for p in store.pods.get(tenant.name, {}).values() if p.queue and p.node and not p.is_going)
    for record in sorted(own, key=lambda each: (each.since, each.serial)):
        if record not in seen and record.node and not record.alike.of_node:
            seen.update(unit := tuple(each for each in unit_of(record) if each not in seen))
            amounts = resources.total(*(each.of_pool for each in unit))
            is_kept = any(x.past.is_covered or use.unseen[0] <= x.running_since < use.unseen[1] for x in unit)
            turn = _KEPT if is_kept else _BY_SIZE
            if all(amounts.get(name, 0) <= left for name, left in share.items()):
                share, turn = {name: left - amounts.get(name, 0) for name, left in share.items()}, _LAST
            yield _Job(
                amounts, [x for x in use.reservations if record.node.bit & x.selected.bits], turn, 1, unit
            )
    for each in store.nominations:
        if each.queue is tenant:
            yield _Job(each.asked.of_pool, use.suited(each.asked), _BY_SIZE, 1, tuple(each.pods))


def _waiting(tenant: Queue, use: Use) -> Iterator[_Job]:
    able = (each for each in tenant.classes.values() if not (each.ungated or each.key.only_borrows))
    for waiting in sorted(able, key=lambda each: each.first.order):
        if asked := next((x for x in waiting.feasible if use.suited(x) and not limits.barring(x)), None):
            yield _Job(asked.of_pool, use.suited(asked), _BY_SIZE, waiting.repeats, (), waiting)
