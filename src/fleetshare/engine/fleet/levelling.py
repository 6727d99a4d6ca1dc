"""Make a network's flow weighted max-min fair, one level of the tree after the other.

Siblings are given the parts that they would have of one pool, and flow is moved toward those. If some
cannot get theirs, they and all that they could take from form a bottleneck. That and the rest are then
levelled apart, each on what it has (Fujishige's decomposition).
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fleetshare.engine import apportion
from fleetshare.engine.fleet import flow
from fleetshare.engine.fleet.exchange import exchange
from fleetshare.engine.fleet.flow import Vertex
from fleetshare.engine.fleet.lifter import Lifter, lift_all
from fleetshare.engine.fleet.network import Member, Network


class _Claim(NamedTuple):
    member: Member
    weight: int
    low: int
    high: int


class _Part(NamedTuple):
    """Siblings, what they are to divide, and the vertices through which they can pass it on."""

    claims: Sequence[_Claim]
    amount: int
    within: int


def level(network: Network) -> None:
    """Afterwards the total of every member is fixed by its bounds."""
    _Leveller(network).run()


class _Leveller:
    def __init__(self, network: Network) -> None:
        self._network, self._root = network, network.root
        members = list(self._root.walk())
        for member in reversed(members[1:]):
            member.arc.set_low(max(member.arc.low, sum(arc.low for arc in member.out.values())))
        self._guesses = guesses = {self._root: sum(each.high for each in network.bins)}
        for parent in (each for each in members if each.members):
            guesses.update(zip(parent.members, _targets(_claims(parent.members), guesses[parent])))

    def run(self) -> None:
        members = self._root.members
        self._level(self._root, _Part(_claims(members), self._guesses[self._root], self._network.everything))
        while parents := [each for each in members if each.members]:
            members = [member for parent in parents for member in parent.members]
            families = {parent: _claims(parent.members) for parent in parents}
            unsettled = self._protect_cousins(families) if len(parents) > 1 else parents
            # Members can gain only within their region, which spares the searches that would find that out.
            protected = {claim: claim.member.arc.low for parent in unsettled for claim in families[parent]}
            for claim in protected:
                claim.member.arc.set_low(claim.low)
            regions = flow.regions(self._network)
            for claim, low in protected.items():
                claim.member.arc.set_low(low)
            for parent, claims in families.items():
                _freeze(claims)
                by_region: dict[int, list[_Claim]] = {}
                for claim in claims:
                    by_region.setdefault(regions[claim.member], []).append(claim)
                for region, near in by_region.items():
                    self._level(parent, _Part(near, sum(claim.member.arc.flow for claim in near), region))

    def _level(self, parent: Vertex, whole: _Part) -> None:
        parts = [whole]
        while parts:
            if len((part := parts.pop()).claims) > 1 or parent is self._root:
                parts += self._try_as_one(parent, part)

    def _try_as_one(self, parent: Vertex, part: _Part) -> list[_Part]:
        """If that fails, return the rich and then the poor."""
        claims, amount, within = part.claims, part.amount, part.within | parent.bit
        cut = self._meet([claim.member for claim in claims], _targets(claims, amount), self._guesses, within)
        _freeze(claims)
        if not cut:
            return []
        if cut & parent.bit:
            cut ^= within
        poor = [claim for claim in claims if claim.member.bit & cut]
        rich = [claim for claim in claims if not claim.member.bit & cut]
        theirs = sum(claim.member.arc.flow for claim in poor)
        parts = _Part(rich, amount - theirs, within ^ cut), _Part(poor, theirs, cut)
        return [each for each in parts if each.claims]

    def _meet(
        self, members: Sequence[Member], targets: Sequence[int], guesses: Mapping[Member, int], within: int
    ) -> int:
        """Raise siblings to their targets, at the cost of those above theirs. Return any cut in the way."""
        for member, target in zip(members, targets):
            member.arc.bound(min(member.arc.flow, target), max(member.arc.flow, target))
        if needy := [member for member in members if member.arc.flow < member.arc.high]:
            donors = [member for member in members if member.arc.flow > member.arc.low]
            exchange(needy, donors, guesses, self._network.bins if needy[0].arc.tail is self._root else ())
        for member in needy:
            member.arc.set_low(member.arc.flow)
        return lift_all(self._network, [member.arc for member in needy], within)

    def _protect_cousins(self, families: Mapping[Member, Sequence[_Claim]]) -> list[Member]:
        """Assure each member of as large a part of its due as the members of all these groups can have.

        Groups are levelled in turn, and without this the first would squeeze the members of the last.
        Return the groups in which the totals of the groups stand in the way of that.
        """
        parents, totals = list(families), [parent.arc.flow for parent in families]
        own = [claim for claims in families.values() for claim in claims]
        dues = [due for parent, claims in families.items() for due in _targets(claims, parent.arc.flow)]
        cousins, everything, foster = (
            [claim.member for claim in own],
            self._network.everything,
            self._network.spare,
        )
        with _as_siblings(cousins, foster):
            by_due = [claim._replace(weight=due) for claim, due in zip(own, dues)]
            for poor in self._try_as_one(foster, _Part(by_due, sum(dues), everything))[-1:]:
                self._level(foster, poor)
        fair = [min(due, member.arc.flow) for member, due in zip(cousins, dues)]
        for each in parents:
            each.arc.move(sum(member.arc.flow for member in each.members) - each.arc.flow)
        with _as_siblings(parents, foster):
            for lows in (fair, [claim.low for claim in own]):
                for claim, low in zip(own, lows):
                    claim.member.arc.bound(low, claim.high)
                if not self._meet(parents, totals, dict(zip(cousins, fair)), everything):
                    break
        _freeze(_claims(parents))
        search = Lifter(self._network)
        short = {member.arc.tail for member, low in zip(cousins, fair) if not search.lift(member.arc, low)}
        return [each for each in parents if each in short]


@contextmanager
def _as_siblings(members: Sequence[Member], parent: Vertex) -> Iterator[None]:
    tails = [each.arc.tail for each in members]
    for member in members:
        member.arc.set_tail(parent)
    yield
    for member, tail in zip(members, tails):
        member.arc.set_tail(tail)


def _claims(members: Sequence[Member]) -> list[_Claim]:
    return [_Claim(each, each.terms.weight, each.arc.low, each.arc.high) for each in members]


def _freeze(claims: Sequence[_Claim]) -> None:
    for claim in claims:
        arc = claim.member.arc
        arc.bound(arc.flow, arc.flow)


def _targets(claims: Sequence[_Claim], amount: int) -> list[int]:
    """Weight 0 gets only what the others cannot take."""
    low, high = [claim.low for claim in claims], [claim.high for claim in claims]
    if amount >= sum(high):
        return high
    weighted = [claim.high if claim.weight else claim.low for claim in claims]
    low, high = (weighted, high) if amount > sum(weighted) else (low, weighted)
    held = [claim.member.held for claim in claims]
    return apportion.level_up(amount, low, high, [claim.weight or 1 for claim in claims], held)
