"""Hand out GPUs of several kinds, so that what each has is worth as much for its weight as can be.

One kind at a time is poured down the tree, given what everyone has of the others. At each group it fills the
members rung by rung, and within a rung the member that has least worth for its weight. Repeating that for
every kind settles, in fractions of a device. Further pours, which only add, then make the devices whole.
"""

from collections.abc import Callable
from itertools import accumulate, permutations, product
from typing import TypeAlias

from fleetshare.engine import apportion
from fleetshare.engine.claims import Tenant, Total
from fleetshare.engine.mixed_tree import Family, Market, MixedTree
from fleetshare.engine.tree import UNBOUNDED, Node, column_sums

_FINE = 1 << 12  # parts of a device
_NEAR = _FINE // 16  # this close to whole is whole
_SETTLED = _FINE // 64
_MOST_ROUNDS = 12
_HALVINGS = 30

# The rungs. A guarantee of any model goes first to those who can use no other. A tenant whose dominant
# resource is not GPUs is _DUE only what DRF gave it.
_FLOOR, _OWED_THIS, _OWED, _DUE, _WANTED, _LIMIT = range(6)


class _Part:
    """A tenant or a group. Its lists are by resource, in parts of a device."""

    want: list[int]

    def __init__(self, node: Node, tree: MixedTree, market: Market) -> None:
        self.node, self.members = node, [_Part(member, tree, market) for member in node.members]
        self.have, self.value = [0] * len(tree.pool), 0
        self.exact, self.rungs = self.have, [0] * (_LIMIT + 1)
        self.limit = self.cap = _fine(node.ceiling if node.parent is None else node.limit)
        """`cap` is lower, in a plain key, where its group's limit on that has to be divided."""
        self.floor, self.due = _fine(node.floor), UNBOUNDED
        self.usable: dict[int, int] | None = None
        self.insists = False
        """Whether it gets its guarantee also in kinds that it does not want."""
        if self.members:
            self.want = column_sums([member.want for member in self.members])
            self.floor = list(map(max, self.floor, column_sums([member.floor for member in self.members])))
        elif not isinstance(node.claim, Tenant):
            self.want = self.have.copy()
        elif (shape := tree.shapes.get(node)) is None:
            self.want = self.have.copy()
            for total, _ in market.families:
                self.want[total] = tree.pool[total] * _FINE
        elif node.count is not None:
            self.want = _fine([size * tree.units.get(node, 0) for size in shape])
            self.floor = list(map(max, self.floor, self.want))
        else:
            self.want = _fine(shape)
            gpus, all_gpus = shape[market.gauge], tree.scale[market.gauge]
            if any(size * all_gpus > gpus * whole > 0 for size, whole in zip(shape, tree.scale)):
                self.due = node.have[market.gauge] * market.unit * _FINE
            if isinstance(node.claim.demand, Total) and node.claim.demand.usable is not None:
                self.usable = {r: n * _FINE for r, n in tree.usable(node.claim.demand.usable).items()}

    def walk(self) -> list["_Part"]:
        return [self, *(part for member in self.members for part in member.walk())]


_Clip: TypeAlias = Callable[[_Part, int], int]


def share_devices(tree: MixedTree) -> None:
    """Replace what DRF has made of the GPUs."""
    for market in tree.markets:
        mixer = _Mixer(tree, market)
        mixer.settle()
        mixer.make_whole()
        for part, r in product(mixer.parts, [r for total, kinds in market.families for r in (total, *kinds)]):
            part.node.have[r] = part.have[r] // _FINE
            part.node.floor[r] = min(part.node.floor[r], part.node.have[r])


class _Mixer:
    def __init__(self, tree: MixedTree, market: Market) -> None:
        self._tree, self._families, self._root = tree, market.families, _Part(tree.root, tree, market)
        self.parts = self._root.walk()
        self._is_live = any(part.usable is not None for part in self.parts)
        self._apart = False
        """Whether each kind is divided as if there were no other. That gives a start with an even mix."""
        want, pool = self._root.want, _fine(tree.pool)
        self._spare = [max(0, amount - wanted) for amount, wanted in zip(pool, want)]
        # Those who can use any kind get first the one that the others want least, then the cheapest.
        self._kinds = sorted(
            ((r, family) for family in market.families for r in family.kinds),
            key=lambda kind: (want[kind[0]] / (pool[kind[0]] or 1), tree.worth[kind[0]]),
        )
        for part in self.parts:
            for total, kinds in market.families:
                if len(kinds) > 1 and part.cap[total] < min(part.want[total], sum(pool[r] for r in kinds)):
                    for member in part.members:
                        member.cap = member.cap.copy()
                        member.cap[total] = min(member.cap[total], member.node.have[total] * _FINE)

    def settle(self) -> None:
        self._pour_all(_FLOOR)
        self._apart = True
        self._pour_all(_WANTED, _held if self._is_live else self._even_mix)
        self._apart = False
        self._repeat()
        if self._is_live and self._step_aside([self._root]):
            self._repeat()
        if not self._is_live and (short := self._short()):
            for part in short:
                part.insists = True
            self._repeat()
            if self._short():  # DRF can grant a unit of one model too many, beside floors of another
                for part in self.parts:
                    part.floor = _fine(part.node.floor)
                self._repeat()

    def make_whole(self) -> None:
        for part in reversed(self.parts):
            part.exact, part.cap = part.have.copy(), part.limit
            for r, family in self._kinds:
                whole = sum(each.have[r] for each in part.members) if part.members else part.have[r]
                self._set(part, r, family, whole - whole % _FINE)
        for rung, clip in (
            *((_OWED, clip) for clip in (_nearly, _held_odd, _rounded_up, None)),
            *((_WANTED, clip) for clip in (_nearly, _held_odd, _rounded_up, None)),
            (_LIMIT, None),
        ):
            if rung > _OWED or self._short():
                self._pour_all(rung, clip, whole=True)

    def _short(self) -> list[_Part]:
        """Those that are below a floor."""
        keys = [r for total, kinds in self._families for r in (total, *kinds)]
        return [part for part in self.parts if any(part.have[r] + _NEAR < part.floor[r] for r in keys)]

    def _repeat(self) -> None:
        for _ in range(_MOST_ROUNDS):
            if self._pour_all(_WANTED) <= _SETTLED:
                return

    def _step_aside(self, path: list[_Part]) -> bool:
        """Move floors of any model off the kinds that the poorer want. A pour never takes from a floor."""
        part = path[-1]
        if part.members:
            return sum(self._step_aside([*path, each]) for each in part.members) > 0
        if part.usable is None or all(each.node.weight for each in path[1:]):
            return False  # those with a weight soon run, and then name a model
        moved = False
        for family, depth in product(self._families, reversed(range(1, len(path)))):
            for old, new in permutations(family.kinds, 2):
                room = (min(each.cap[new], each.want[family.total]) - each.have[new] for each in path[depth:])
                most = min(part.have[old] - max(part.want[old], part.floor[old]), *room)
                if (most := min(most, part.usable[new] - part.have[new])) > 0:
                    others = [each for each in path[depth - 1].members if each is not path[depth]]
                    amount = min(most, self._tradable([e for e in others if e.node.weight], family, old, new))
                    for each in path[depth:]:
                        self._set(each, old, family, each.have[old] - amount)
                        self._set(each, new, family, each.have[new] + amount)
                    moved |= amount > 0
        return moved

    def _tradable(self, members: list[_Part], family: Family, wanted: int, spared: int) -> int:
        """How much the poorer can gain of one kind and the richer lose of another, until they are level."""
        worth, low, high = self._tree.worth, 0.0, 1.0
        takers, givers = [], []
        for each in members:
            weight, value = each.node.weight, each.value
            lack = self._measure(each, wanted, family, None, False)[_DUE] - each.have[wanted]
            spare = each.have[spared] - self._measure(each, spared, family, None, False)[_OWED]
            takers += [(weight, value, lack)] * (lack > 0)
            givers += [(weight, value, spare)] * (spare > 0)
            high = max(high, value / weight)
        best = 0.0
        for _ in range(_HALVINGS if takers and givers else 0):
            level = (low + high) / 2
            gain = sum(min(n, max(0, level * w - value) / worth[wanted]) for w, value, n in takers)
            loss = sum(min(n, max(0, value - level * w) / worth[spared]) for w, value, n in givers)
            low, high = (level, high) if gain < loss else (low, level)
            best = max(best, min(gain, loss))
        return round(best)

    def _even_mix(self, part: _Part, r: int) -> int:
        """The kinds that it names, and for the rest its part of those that no one names."""
        total, kinds = next(family for kind, family in self._kinds if kind == r)
        sizes = self._spare if any(self._spare[kind] for kind in kinds) else self._tree.pool
        rest = min(part.want[total], part.cap[total]) - sum(part.want[kind] for kind in kinds)
        return part.want[r] + max(0, rest) * sizes[r] // (sum(sizes[kind] for kind in kinds) or 1)

    def _pour_all(self, rung: int, clip: _Clip | None = None, *, whole: bool = False) -> int:
        """Fill up to this rung. Return the largest change."""
        moved, root = 0, self._root
        for r, family in self._kinds:
            if not whole or root.have[r] < root.cap[r]:
                self._measure(root, r, family, clip, whole)
                moved = max(moved, self._pour(root, r, family, root.rungs[rung], whole))
        return moved

    def _measure(self, part: _Part, r: int, family: Family, clip: _Clip | None, whole: bool) -> list[int]:
        """Work out how much of this kind it has at each rung."""
        (total, kinds), have, want = family, part.have, part.want
        others = have[total] - have[r]
        # Under a limit on the plain key, this kind leaves room for the guarantees of the others.
        taken = sum(max(have[k], part.node.floor[k] * _FINE) for k in kinds if k != r)
        most = max(0, min(part.cap[r], part.cap[total] - taken))
        if part.members:
            rungs = column_sums([self._measure(each, r, family, clip, whole) for each in part.members])
            most = min(most, rungs[_LIMIT])
        else:
            any_model = want[total] - sum(want[k] if k == r else max(want[k], have[k]) for k in kinds)
            wanted = want[r] + max(0, any_model)
            if part.usable is not None and r != total:
                wanted = min(wanted, part.usable[r])
            due = min(wanted, have[r] + (part.due - part.value) // self._tree.worth[r])
            rungs = [0, 0, 0, wanted if whole and clip else due, wanted, most if part.node.claim else 0]
            most = rungs[_LIMIT]
        owed = part.floor[total] - others
        rungs[_FLOOR] = max(rungs[_FLOOR], part.floor[r])
        rungs[_OWED_THIS] = max(rungs[_OWED_THIS], min(owed, want[r]))
        rungs[_OWED] = max(rungs[_OWED], owed if part.insists else min(owed, rungs[_WANTED]))
        if not part.node.weight and part.node.parent:
            rungs[_DUE] = 0
        if clip is not None and whole:
            most = min(most, clip(part, r), _rounded_up(part, total) - others)
        elif clip is not None:
            most = min(most, max(clip(part, r), rungs[_FLOOR]))
        least, grain = (have[r], _FINE) if whole else (0, 1)
        part.rungs = [max(least, min(each, most) // grain * grain) for each in accumulate(rungs, max)]
        return part.rungs

    def _pour(self, part: _Part, r: int, family: Family, amount: int, whole: bool) -> int:
        moved, members = abs(amount - part.have[r]), part.members
        if not members or (whole and not moved):
            self._set(part, r, family, amount)
            return moved
        parts = [each.have[r] * whole for each in members]
        weighted = [i for i, each in enumerate(members) if each.node.weight]
        turns = weighted, range(len(weighted), len(members))
        for rung, turn in ((rung, turn) for rung in range(_LIMIT + 1) for turn in turns):
            rest, low = amount - sum(parts), [parts[i] for i in turn]
            high = [members[i].rungs[rung] for i in turn]
            if is_last := sum(high) - sum(low) >= rest:
                high = self._level([members[i] for i in turn], r, (low, high), rest, whole) if rest else low
            for i, each in zip(turn, high):
                parts[i] = each
            if is_last:
                break
        moved = max(self._pour(member, r, family, each, whole) for member, each in zip(members, parts))
        self._set(part, r, family, amount)
        return moved

    def _level(
        self, members: list[_Part], r: int, bounds: tuple[list[int], list[int]], rest: int, whole: bool
    ) -> list[int]:
        """Add `rest` to the lower bounds, lowest worth for its weight first."""
        worth, grain = self._tree.worth[r], _FINE if whole else 1
        bases = [0 if self._apart else each.value - worth * each.have[r] for each in members]
        low, high = ([base + worth * amount for base, amount in zip(bases, each)] for each in bounds)
        weights = [each.node.weight or 1 for each in members]
        levels = apportion.level_up(sum(low) + worth * rest, low, high, weights, [0] * len(members))
        gains = [divmod(level - start, worth * grain) for level, start in zip(levels, low)]
        found = [start + grains * grain for start, (grains, _) in zip(bounds[0], gains)]
        odd = rest // grain - sum(grains for grains, _ in gains)
        for i in sorted(range(len(members)), key=lambda i: -gains[i][1])[:odd]:
            found[i] += grain
        return found

    def _set(self, part: _Part, r: int, family: Family, amount: int) -> None:
        change = amount - part.have[r]
        part.value += change * self._tree.worth[r]
        part.have[family.total] += change
        part.have[r] = amount


def _fine(grains: list[int]) -> list[int]:
    return [amount * _FINE for amount in grains]


def _held(part: _Part, r: int) -> int:
    return part.node.held[r] * _FINE


def _nearly(part: _Part, r: int) -> int:
    return part.exact[r] + _NEAR


def _rounded_up(part: _Part, r: int) -> int:
    return part.exact[r] + _FINE - _NEAR


def _held_odd(part: _Part, r: int) -> int:
    return min(_held(part, r), _rounded_up(part, r))
