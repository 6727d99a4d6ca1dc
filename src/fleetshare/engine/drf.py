"""Weighted hierarchical DRF, as if every resource could be divided without end.

The definition: over and over, walk down from the root, at each group to the member of lowest *level*
that can still grow, and give the tenant at the end a tiny slice of its demand.

- A tenant's level is the dominant share of the slices that it has had, over its weight. Its floor
  covers the first slices, and its own limit trims the last.
- A group's level is its dominant share over its weight. Only the resources in which it is past its
  floor count, so a guarantee of GPUs does not cost its owner the CPU to run them. Of groups at one
  level, the one with the lower sum of shares goes first.

Slice by slice that would never end. But between events (a demand is met, a resource runs out, a floor
is passed, the dominant resource changes) everything grows in a straight line. So each member offers its
group one straight *piece* at a time, and the group keeps a heap of the levels at which those pieces
start and end. An event costs one step for each group above it.

Amounts and levels are fixed-point fractions of the pool, because exact fractions grow by some digits
with every tenant. The constants keep all error below 2**-16 of a grain in the largest pool, and
`rounding` then removes it.
"""

from collections.abc import Container
from heapq import heapify, heappop, heapreplace
from operator import add, ge, sub

from fleetshare.engine.tree import Node, Tree, column_sums

FRACTION_BITS = 48
"""Results are in grains, with this many bits after the point."""

_BITS = 288
_ONE = 1 << _BITS  # the whole pool
_SLACK = _ONE >> 84  # amounts this close are equal
_CLEAR = 2 * _SLACK << _BITS  # a rate times a span that is more than slack
_TIE_BITS = 96  # the sum of shares enters a level this far down, where it only breaks ties
_NOISE = _ONE >> 160  # levels this close are equal
_SPENT = 4 * _ONE  # takes the place of a cap once the members know that it is reached
_LAST = 4 * _ONE  # added to the level of weight 0: more than any other level reaches


def fill(tree: Tree, tenants: Container[Node]) -> dict[Node, list[int]]:
    """Return what each of `tenants` would grow to, on top of the floor that the tree now has."""
    sizes, pool = [size or 1 for size in tree.scale], [size or 1 for size in tree.pool]
    ramps: dict[Node, _Ramp] = {}
    top = _GroupFlow(tree.root, sizes, pool, tenants, ramps)
    while top.plan():
        top.advance(top.span)
    shift = 2 * _BITS - FRACTION_BITS
    return {
        tenant: [slope * off * size >> shift for slope, off, size in zip(ramp.slope, ramp.off, sizes)]
        for tenant, ramp in ramps.items()
    }


def _fractions(grains: list[int], sizes: list[int]) -> list[int]:
    return [count and (count << _BITS) // size for count, size in zip(grains, sizes)]


class _Ramp:
    """A tenant: it draws each resource at `slope` from the level `on` to the level `off`."""

    __slots__ = ("drawn", "off", "on", "rigid", "slope", "turn")

    def __init__(self, node: Node, sizes: list[int], pool: list[int]) -> None:
        shape, weight = node.shape, node.weight
        self.rigid = shape is not None
        if shape is None:
            self.slope, end = [weight << _BITS] * len(sizes), _ONE // weight
            if pool != sizes:
                self.slope = [weight * min(share, _ONE) for share in _fractions(pool, sizes)]
        else:
            shares = _fractions(shape, sizes)
            dominant, scale = max(shares), weight << _BITS
            self.slope = [share and share * scale // dominant for share in shares]
            end = dominant * (1 if node.count is None else node.count) // weight
        self.on, self.off = [0] * len(sizes), [end] * len(sizes)
        # What it draws now, and the level at which that changes: 0 once it has finished.
        self.drawn, self.turn = self.slope, end
        if limited := node.limited and node.count is None:
            self.off = [min(end, level) for level in self._levels(node.limit, sizes)]
        if floored := any(node.have):
            self.on = self._levels(node.have, sizes)
        if limited or floored:
            self.look_ahead(0)

    def _levels(self, grains: list[int], sizes: list[int]) -> list[int]:
        return [
            slope and count and (count << 2 * _BITS) // (size * slope)
            for count, size, slope in zip(grains, sizes, self.slope)
        ]

    def look_ahead(self, level: int) -> None:
        level += _NOISE
        drawn, turn = [], 0
        for slope, on, off in zip(self.slope, self.on, self.off):
            if not slope or off <= level or off <= on:
                drawn.append(0)
                continue
            drawn.append(slope if on <= level else 0)
            change = off if on <= level else on
            if change < turn or not turn:
                turn = change
        self.drawn, self.turn = drawn, turn

    def stop(self, r: int, level: int) -> None:
        """Resource `r` has run out. A declared demand keeps its proportions, so it stops as a whole."""
        last = self.on[r]
        if last < level:
            last = level
        if not self.slope[r] or last + _NOISE >= self.off[r]:
            return
        if not self.rigid:
            self.off[r] = last
            if self.drawn[r]:
                self.drawn = self.drawn.copy()
                self.drawn[r] = 0
            return
        self.off = [off if off < last else last for off in self.off]
        if last == level:
            self.turn = 0
        else:
            self.look_ahead(level)


class _TenantsFlow:
    """The tenants of one group, which rise level with each other, as one member of that group."""

    __slots__ = ("clock", "length", "ramps", "running", "slope", "span", "start", "turns")

    def __init__(self, ramps: list[_Ramp]) -> None:
        self.ramps, self.clock, self.running = ramps, 0, False
        self.start = self.span = self.length = 0

    def restrict(self, spent: list[int]) -> None:
        clock, ramps = self.clock, self.ramps
        for r in spent:
            for ramp in ramps:
                if ramp.turn:
                    ramp.stop(r, clock)
        self.ramps = ramps = [ramp for ramp in ramps if ramp.turn]
        self.slope = column_sums([ramp.drawn for ramp in ramps])
        self.turns = [(ramp.turn, i) for i, ramp in enumerate(ramps)]
        heapify(self.turns)

    def advance(self, span: int) -> None:
        self.clock += span

    def plan(self) -> bool:
        turns = self.turns
        while turns:
            level, i = turns[0]
            if level > self.clock:
                if level > self.clock + _NOISE and any(self.slope):
                    self.start = self.clock
                    self.span = self.length = level - self.clock
                    return True
                self.clock = level
            ramp = self.ramps[i]
            others = map(sub, self.slope, ramp.drawn)
            ramp.look_ahead(self.clock)
            self.slope = list(map(add, others, ramp.drawn))
            if ramp.turn:
                heapreplace(turns, (ramp.turn, i))
            else:
                heappop(turns)
        return False


class _GroupFlow:
    """A group, whose amounts grow by `rate` as its clock, the level of its members, goes up.

    Its present piece takes `span` on that clock. On its parent's clock the piece runs from `start`
    for `length`, and draws on the parent at the rate `slope`.
    """

    __slots__ = (
        *("weight", "is_root", "members", "amount", "floor", "cap", "clock", "agenda", "rate"),
        *("running", "span", "start", "length", "slope"),
    )

    rate: list[int]
    span: int
    start: int
    length: int
    slope: list[int]

    def __init__(
        self,
        node: Node,
        sizes: list[int],
        pool: list[int],
        tenants: Container[Node],
        ramps: dict[Node, _Ramp],
    ) -> None:
        self.members: list[_GroupFlow | _TenantsFlow] = [
            _GroupFlow(member, sizes, pool, tenants, ramps) for member in node.members if member.members
        ]
        if own := {member: _Ramp(member, sizes, pool) for member in node.members if member in tenants}:
            ramps.update(own)
            self.members.append(_TenantsFlow(list(own.values())))
        self.weight, self.is_root = node.weight, node.parent is None
        self.amount = _fractions(node.members_have, sizes)
        self.floor = _fractions(node.have, sizes)
        self.cap = _fractions(list(map(min, node.ceiling, pool)), sizes)
        self.clock, self.running = 0, False
        # For each member that can grow: the level at which its piece starts or, if running, ends.
        self.agenda: list[tuple[int, int]] | None = None

    def restrict(self, spent: list[int]) -> None:
        """The parent has run out of these resources: only what is under the floor is still to be had."""
        for r in spent:
            if self.cap[r] != _SPENT:
                self.cap[r] = min(self.cap[r], self.floor[r])

    def advance(self, span: int) -> None:
        self.amount = [
            amount + (rate * span >> _BITS) if rate else amount
            for amount, rate in zip(self.amount, self.rate)
        ]
        self.clock += span

    def plan(self) -> bool:
        """Work out the next piece. Return False if the group can grow no more."""
        agenda = self.agenda
        if agenda is None or any(map(ge, self.amount, self.cap)):
            agenda = self._start_over()
        while agenda:
            level, rank = agenda[0]
            if level > self.clock:
                if any(self.rate):
                    self._cut_piece(level - self.clock)
                    return True
                self.clock = level
            member = self.members[rank]
            alone = len(agenda) == 1  # as in every group that holds only tenants
            if member.running:
                member.running = False
                self.rate = [0] * len(self.rate) if alone else list(map(sub, self.rate, member.slope))
                member.advance(member.span)
                if not member.plan():
                    heappop(agenda)
                    continue
                if member.start > self.clock + _NOISE:
                    heapreplace(agenda, (member.start, rank))
                    continue
            member.running, member.start = True, self.clock
            self.rate = member.slope if alone else list(map(add, self.rate, member.slope))
            heapreplace(agenda, (self.clock + member.length, rank))
        return False

    def _start_over(self) -> list[tuple[int, int]]:
        """Bring the members up to now, tell them what has run out, and line them up again."""
        spent = [r for r, cap in enumerate(self.cap) if self.amount[r] >= cap]
        for r in spent:
            self.cap[r] = _SPENT
        ranks = range(len(self.members)) if self.agenda is None else [rank for _, rank in self.agenda]
        agenda = []
        for rank in ranks:
            member = self.members[rank]
            if member.running and member.length:
                member.advance(member.span * (self.clock - member.start) // member.length)
            member.running = False
            member.restrict(spent)
            if member.plan():
                agenda.append((member.start, rank))
        heapify(agenda)
        self.agenda, self.clock, self.rate = agenda, 0, [0] * len(self.amount)
        return agenda

    def _cut_piece(self, span: int) -> None:
        """Make the piece as long as it stays straight, and no longer than `span`."""
        top = top_rate = 0
        drawn = []
        for amount, rate, floor, cap in zip(self.amount, self.rate, self.floor, self.cap):
            if not rate:
                drawn.append(0)
                if amount > top and (not floor or amount - floor >= _SLACK):
                    top, top_rate = amount, 0
                continue
            if (growth := rate * span) > (room := cap - amount << _BITS):
                span, growth = -(-room // rate), room
            # A piece that begins at the floor is past it, unless it ends there too.
            if floor and (gap := floor - amount) > -_SLACK and (gap > _SLACK or growth < _CLEAR):
                drawn.append(0)
                if gap > _SLACK and growth > gap << _BITS:
                    span = -((-gap << _BITS) // rate)
                continue
            drawn.append(rate)
            if amount > top or (amount == top and rate > top_rate):
                top, top_rate = amount, rate
        self.span = span
        if self.is_root:
            return
        if max(drawn) > top_rate:
            for amount, rate in zip(self.amount, drawn):
                if rate > top_rate and (gap := top - amount << _BITS) < (rate - top_rate) * span:
                    self.span = span = -(-gap // (rate - top_rate))  # it becomes the dominant resource

        weight = self.weight or 1
        climb = top_rate + (sum(self.rate) >> _TIE_BITS) + 1
        factor = (weight << 2 * _BITS) // climb
        self.start = (top + (sum(self.amount) >> _TIE_BITS)) // weight + (0 if self.weight else _LAST)
        self.length = (climb * span >> _BITS) // weight
        self.slope = [rate and rate * factor >> _BITS for rate in drawn]
