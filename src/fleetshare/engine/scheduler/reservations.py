"""Keep the nodes that are nearest to having room for a request, so that small ones cannot starve it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler import advance, backfill, limits, placement, topology
from fleetshare.engine.scheduler.entitlement import Entitlement, Tier
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.model import Reason
from fleetshare.engine.scheduler.nodes import NodeState, Shape
from fleetshare.engine.scheduler.pending import Pending, RequestClass
from fleetshare.engine.scheduler.pods import Record, Won
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.timers import NEVER
from fleetshare.engine.scheduler.transaction import FIRST, Rank, Slots, Transaction, When, unreserved
from fleetshare.engine.scheduler.workloads import Unit

PATIENCE_SECONDS = 600.0
"""A reservation that gains nothing for this long looks for other nodes, and then waits twice as long.
It is also what "soon" means: room is lent once it has stood for this long, or is known to."""
_SPARE_NODES = 16  # looked at beyond one for each pod
_SPARE_DOMAINS = 4
_Nearest = tuple[float, Slots, Assignment]
"""The first is how many pods' worth is missing."""


class ReservedRoom:
    def __init__(self, queue: Queue, rank: Rank, *, in_pool: bool = True) -> None:
        self.queue, self.rank, self._in_pool = queue, rank, in_pool
        self.takes_guests = False
        """Whether its room is lent to pods that are evicted as soon as that lets its request start."""
        self.slots: Slots = []
        self.by_node: dict[NodeState, dict[str, int]] = {}
        self.known_gathered: Amounts | None = None
        """The store clears it whenever one of those nodes changes."""

    @property
    def needed_at(self) -> float:
        """Until then its room is lent to jobs that will have ended."""
        return -NEVER

    def lends(self, ends_by: float, *, as_guest: bool) -> bool:
        """Whether a job that will have ended by then may have its room."""
        return False

    def gathered(self) -> Amounts:
        """How much of its slots is free."""
        if self.known_gathered is None:
            self.known_gathered = found = dict[str, int]()
            for node, amounts in self.by_node.items() if self._in_pool else ():
                left = unreserved(node, node.free, self.rank)
                for name, amount in amounts.items():
                    found[name] = found.get(name, 0) + min(amount, max(0, left.get(name, 0)))
        return self.known_gathered


class Succession(ReservedRoom):
    """Kept for the successor of a pod that is moved, or that its owner has deleted or lost."""

    def __init__(self, tenant: Queue, pod: Record, rank: Rank) -> None:
        super().__init__(tenant, rank)
        self.pod, self.is_moved, self.amounts = pod, rank[0] == Tier.NOMINATED, pod.of_pool


class Reservation(ReservedRoom):
    """For a request that waits. Its slots are where some of the room is there, or is known to come first."""

    def __init__(self, store: Store, asked: Assignment, rank: Rank, waiting: RequestClass) -> None:
        super().__init__(asked.queue, rank, in_pool=bool(asked.of_pool))
        self.asked, self.waiting, self._store = asked, waiting, store
        self._start, self._start_after = NEVER, -1
        self.is_by_time = False
        """Whether time limits have chosen its slots."""
        self.gained_at, self.least_missing, self.patience = 0.0, NEVER, PATIENCE_SECONDS
        self.staying = -NEVER
        """Pods that have run since this time are taken to stay."""
        self.looked_for: object = None
        """On what terms it last looked at all nodes."""
        self.lent_until: float | None = None
        """While others may have its room. After that, it is kept again once the request could run."""

    @property
    def start(self) -> float:
        """When its request has room, if every job runs to its time limit. NEVER if that cannot be known."""
        store = self._store
        if store.timed and self._start_after != store.moves:
            is_whole = len(self.slots) == sum(count for _, count in self.asked.needs)
            at = backfill.of_slots(self.slots, self.rank, self.waiting.guests) if is_whole else NEVER
            self._start = at or backfill.under_shared_limits(store, self.asked)
            self._start_after = store.moves
        return self._start if store.timed else NEVER

    @property
    def is_needed_soon(self) -> bool:
        return self.start <= self._store.now + backfill.SOON_SECONDS

    @property
    def needed_at(self) -> float:
        blocked = self.waiting.blocked
        return min(self.start, blocked.evicts_at) if blocked and self.start < NEVER else -NEVER

    def lends(self, ends_by: float, *, as_guest: bool) -> bool:
        if ends_by < NEVER and ends_by <= self.needed_at:
            return True
        return as_guest and self.takes_guests and not self.is_needed_soon


class Nomination(Reservation):
    """The room that other pods are leaving, kept for the very pods that it was taken for."""

    def __init__(self, store: Store, way: Entitlement, waiting: RequestClass, pods: list[Record]) -> None:
        super().__init__(store, way.asked, (Tier.NOMINATED, next(store.serials)), waiting)
        self.pods, self.usual_rank, self.lacking, self.tier = pods, waiting.rank, way.lacking, way.tier
        self.victims: list[Record] = []
        self.won: Won | None = None
        """What keeps its pods from being evicted in turn."""
        self.noticed: dict[Unit, dict[Record, Reason]] = {}
        """The victims that have notice, until `evict_at`."""
        self.evict_at = NEVER
        self.is_reclaim = False
        """Whether it has those by right of its tenant's share, or of a CapacityReservation."""

    @property
    def needed_at(self) -> float:
        return -NEVER


def reserve(store: Store, pending: Pending, waiting: RequestClass, gained: int, now: float) -> None:
    """Move its slots to where it lacks strictly less. Beside its own nodes, only these can be better."""
    ways = [each for each in waiting.entitlements if each.tier == waiting.entitlements[0].tier]
    if (kept := waiting.reservation) is None:
        kept = waiting.reservation = Reservation(store, ways[0].asked, waiting.rank, waiting)
    kept.takes_guests &= ways[0].within
    if not ways[0].within and _is_lent(store, kept, ways, now):
        store.reserve(kept, [])
        kept.looked_for = None
        pending.lending[waiting] = None
        return
    pending.lending.pop(waiting, None)
    ways.sort(key=lambda each: each.asked is not kept.asked)
    looked_for = kept.rank, kept.staying, {each.asked for each in ways}
    among = gained if kept.looked_for == looked_for else None
    missing, slots, asked = min((_nearest(store, kept, each, among) for each in ways), key=itemgetter(0))
    if among is not None and len(slots) < len(kept.slots):
        missing, slots, asked = min((_nearest(store, kept, each, None) for each in ways), key=itemgetter(0))
    if store.timed and (found := _soonest(store, kept, ways, slots, among)):
        slots, asked = found
    kept.asked, kept.looked_for = asked, looked_for
    if slots and (missing < kept.least_missing or not kept.slots):
        kept.gained_at, kept.least_missing = now, missing
    if slots != kept.slots:
        store.reserve(kept, slots)
    if ways[0].within and waiting.blocked and now + PATIENCE_SECONDS < waiting.blocked.due < NEVER:
        take_guests(store, kept)
    kept.lent_until = None
    store.timers.set(kept, kept.gained_at + kept.patience if slots else NEVER)


def time_out(store: Store, kept: Reservation, now: float) -> None:
    """The pods that have outlasted its patience are taken to stay.

    If the request could run beside them, it moves there. One that is within its tenant's share takes guests
    from now on. Any other has no right to evict those. So if it cannot move, or has moved before, it lends
    the room outright. One that time limits give a start soon does neither.
    """
    if kept.lent_until is not None:
        return
    within, could_run = (
        kept.waiting.entitlements[0].within,
        _could_run(store, kept, kept.asked, kept.gained_at),
    )
    if within:
        take_guests(store, kept)
    if kept.is_needed_soon:
        kept.gained_at, kept.least_missing = now, NEVER
        return
    if not within and (kept.patience > PATIENCE_SECONDS or not could_run):
        kept.lent_until = now + kept.patience * could_run
        store.timers.set(kept, kept.lent_until if could_run else NEVER)
    if could_run or not within:
        kept.staying = kept.gained_at
    kept.gained_at, kept.least_missing, kept.patience = now, NEVER, 2 * kept.patience


def take_guests(store: Store, kept: Reservation) -> None:
    if not kept.takes_guests:
        kept.takes_guests = True
        for node in kept.by_node:
            store.gained(node)


def room_for(
    store: Store,
    asked: Assignment,
    pods: list[Record],
    own: Reservation | None,
    rank: Rank,
    *,
    as_guest: bool = False,
    ends_by: float = NEVER,
) -> Transaction | None:
    """The room that is reserved for it, if all of that is free; or else any that it may have at this rank."""
    trial = on_its_slots(store, own, pods, When.NOW) if own else None
    if trial and not any(trial.exceeded_limits(asked)):
        return trial
    trial = Transaction(store, rank)
    trial.as_guest, trial.ends_by, trial.stay = as_guest, ends_by, advance.stay(store, asked, pods)
    fits = placement.place_closely(trial, asked.needs)
    if fits and len(pods) == 1 and asked.of_class.limit:
        placement.beside_the_lasting(trial, backfill.ends_by(pods, store.now))
    return trial if fits and not any(trial.exceeded_limits(asked)) else None


def on_its_slots(store: Store, kept: Reservation, pods: list[Record], when: When) -> Transaction | None:
    trial = Transaction(store, kept.rank, when)
    trial.stay = advance.stay(store, kept.asked, pods)
    return trial if place_on(trial, kept.asked, kept.slots) else None


def place_on(trial: Transaction, asked: Assignment, slots: Slots) -> bool:
    index = trial.store.nodes
    if len(slots) < sum(count for _, count in asked.needs):
        return False
    if any(not index.takes(shape, node) or placement.fill(trial, shape, 1, [node]) for shape, node in slots):
        return False
    if together := topology.required(asked.needs):  # a node's labels may have changed
        nodes = sum({node.bit for shape, node in slots if shape.is_confined})
        return not all(nodes & ~each.bits for each in topology.possible(index, together))
    return True


def _is_lent(store: Store, kept: Reservation, ways: list[Entitlement], now: float) -> bool:
    if kept.lent_until is None:
        return False
    return now < kept.lent_until or not any(
        _could_run(store, kept, each.asked, kept.staying) for each in ways
    )


def _soonest(
    store: Store, kept: Reservation, ways: list[Entitlement], nearest: Slots, gained: int | None
) -> tuple[Slots, Assignment] | None:
    """By time limits. A job that has none may end any time, so a node with such is left only for one soon."""
    own, guests = sum(node.bit for node in kept.by_node), kept.waiting.guests
    is_known = gained is not None and kept.is_by_time and kept.start < NEVER
    among = own | (gained or 0) if is_known and not topology.required(kept.asked.needs) else -1
    near, blocked = sum({node.bit for _, node in nearest}) or own, kept.waiting.blocked
    able = (each.asked for each in ways if not any(store.nodes.is_elastic(s) for s, _ in each.asked.needs))
    found = ((*backfill.soonest(store, each, kept.rank, guests, near, among), each) for each in able)
    at, slots, asked = min(found, key=itemgetter(0), default=(NEVER, nearest, kept.asked))
    is_soon = at <= store.now + backfill.SOON_SECONDS
    kept.is_by_time = (
        0 < at < (blocked.evicts_at if blocked else NEVER)
        and (is_soon or backfill.of_slots(nearest, kept.rank, guests) < NEVER)
        and place_on(_beside_the_old(store, kept, kept.rank, -NEVER), asked, slots)
    )
    return (slots, asked) if kept.is_by_time else None


def _nearest(store: Store, kept: Reservation, way: Entitlement, nodes: int | None) -> _Nearest:
    """A gang that requires one domain keeps nodes in one: where it is, unless it lacks less in another."""
    if not (together := topology.required(way.asked.needs)):
        return _nearest_within(store, kept, way, nodes, {})
    own = sum({node.bit for shape, node in kept.slots if shape.is_confined})
    domains = [each.bits for each in topology.nearest(store.nodes, together)]

    def could_hold_it(domain: int) -> bool:
        trial = _beside_the_old(store, kept, FIRST, kept.staying)
        trial.within = dict.fromkeys(together, domain)
        return placement.place(trial, way.asked.needs)

    tried = [
        *(each for each in domains if each & own),
        *islice(filter(could_hold_it, domains), _SPARE_DOMAINS),
    ]
    found = (_nearest_within(store, kept, way, None, dict.fromkeys(together, each)) for each in tried)
    return min(found, key=itemgetter(0), default=(NEVER, [], way.asked))


def _nearest_within(
    store: Store, kept: Reservation, way: Entitlement, nodes: int | None, within: dict[Shape, int]
) -> _Nearest:
    asked, index = way.asked, store.nodes
    now, ever = Transaction(store, kept.rank), _beside_the_old(store, kept, kept.rank, kept.staying)
    ever.within = within
    if placed := tuple(each for each in kept.waiting.guests if each.node):
        now.evict(placed)
    # No more nodes are kept than the limits above it have room for.
    part = 1.0
    for limit in now.exceeded_limits(asked):
        for name in limit.exceeded():
            part = min(part, max(0, limit.most[name] - limit.used.get(name, 0)) / limit.asked[name])
    missing, own = 1 - part, list(kept.by_node) if asked is kept.asked else []
    for shape, wanted in asked.needs:
        among: Iterable[NodeState] = [index.scale_up]
        if not index.is_elastic(shape):
            usable = ever.usable(shape)
            promising = islice(_promising(now, ever, shape, usable, way.lacking), wanted + _SPARE_NODES)
            others = promising if nodes is None else index.of(nodes & usable)
            among = (each for each in dict.fromkeys(chain(own, others)) if each.bit & usable)
        places = [(lacks, n) for n in among if part for lacks in _places(now.left(n), ever, shape, wanted, n)]
        most, kept_for = -int(-part * wanted // 1), 0
        for lacks, node in sorted(places, key=itemgetter(0)):
            if kept_for < most and not placement.fill(ever, shape, 1, [node]):
                now.assume(shape, node, 1)
                missing, kept_for = missing + lacks, kept_for + 1
        missing += wanted - kept_for
    return round(missing, 9), now.slots, asked


def _promising(
    now: Transaction, ever: Transaction, shape: Shape, among: int, lacking: list[str]
) -> Iterable[NodeState]:
    """Every node that is near to having room has some of each resource, so any one finds them."""
    name = min(shape.indexed or shape.requests, key=lambda name: name not in lacking)
    richest = now.store.nodes.free.richest(among, name)
    yield from (n for n in richest if now.left(n).get(name, 0) > 0 and shape.times_in(ever.left(n)))


def _places(left: Amounts, ever: Transaction, shape: Shape, wanted: int, node: NodeState) -> Iterator[float]:
    """For each pod that could come to fit there: the part of it that is missing, if not the whole."""
    for number in range(1, wanted + 1):
        part = max((number * amount - left.get(name, 0)) / amount for name, amount in shape.requests.items())
        if part >= 1 or (part > 0 and shape.times_in(ever.left(node), number) < number):
            return
        yield max(part, 0)


def _beside_the_old(store: Store, kept: Reservation, rank: Rank, staying: float) -> Transaction:
    trial = Transaction(store, rank, When.EVER, staying)
    trial.passing, trial.stay = kept.waiting.guests, advance.stay(store, kept.asked)
    return trial


def _could_run(store: Store, kept: Reservation, asked: Assignment, staying: float) -> bool:
    """Whether it would fit if only the pods that have run since then were left."""
    trial = _beside_the_old(store, kept, FIRST, staying)
    if not placement.place(trial, asked.needs):
        return False
    left = [each for node in store.nodes.by_name.values() for each in trial.staying_on(node)]
    for limit in limits.shared(asked):
        below = (p.of_pool for p in left if p.queue and p.queue.queued and limit.queue in p.queue.path)
        if limit._replace(
            used=resources.total(limit.queue.for_quotas, limits.kept(asked, limit.queue), *below)
        ).exceeded():
            return False
    return True
