"""The working form of a division: a tree whose amounts are lists of whole grains, one for each resource.

Invariants, between the steps of a division:
- Members are sorted by name, so no result depends on the order of the input.
- A group has at most one member of weight 0, which holds all that were given that weight.
- `have` is at least `floor` and at most `limit`. A group has the larger of its floor and `members_have`.
"""

from collections.abc import Iterable, Iterator
from operator import mul

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.resources import Amounts

UNBOUNDED = 1 << 200


class Node:
    __slots__ = (
        *("claim", "weight", "parent", "members", "guarantee", "limit", "limited", "ceiling", "held"),
        *("shape", "count", "wanted", "floor", "have", "members_have"),
    )

    claim: Tenant | Group | None
    """None for the root, and for the holder of members of weight 0."""
    weight: int
    parent: "Node | None"
    members: list["Node"]
    guarantee: list[int]
    """As asked, within `limit`. A group's covers those of its members."""
    limit: list[int]
    """The most that it can take. A group's is no more than its members can take."""
    limited: bool
    ceiling: list[int]
    """The most that it may take while demand is being filled."""
    held: list[int]
    shape: list[int] | None
    """A tenant's total or its unit. None if it wants everything."""
    count: int | None
    """How many units it wants, if `shape` is a unit."""
    wanted: list[int]
    """The demand that can be met one resource at a time, which leaves out units."""
    floor: list[int]
    have: list[int]
    members_have: list[int]

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, parents first."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(node.members)

    def recount(self) -> None:
        """Work out what the groups have from what their tenants have."""
        for member in self.members:
            if member.members:
                member.recount()
        self.members_have = column_sums([member.have for member in self.members])
        self.have = list(map(max, self.floor, self.members_have))

    def fits(self, resource: int, amount: int) -> bool:
        """Whether every group above this tenant has room for `amount` more."""
        node = self.parent
        while node is not None and amount > 0:
            total = node.members_have[resource] + amount
            if total > node.ceiling[resource]:
                return False
            amount, node = total - node.have[resource], node.parent
        return True

    def give(self, resource: int, amount: int) -> None:
        self.have[resource] += amount
        node = self.parent
        while node is not None and amount > 0:
            node.members_have[resource] = total = node.members_have[resource] + amount
            amount = total - node.have[resource]
            if amount > 0:
                node.have[resource] = total
            node = node.parent


def column_sums(rows: Iterable[list[int]]) -> list[int]:
    return list(map(sum, zip(*rows)))


class Tree:
    """Converts claims to nodes, and grains back to amounts."""

    def __init__(self, pool: Amounts, claims: Iterable[Tenant | Group]) -> None:
        self.resources = sorted(pool)
        self._index = {name: r for r, name in enumerate(self.resources)}
        self._sizes = [resources.grain(name) for name in self.resources]
        self._grains = list(zip(self.resources, self._sizes))
        self.devices = [r for r, name in enumerate(self.resources) if resources.is_device(name)]
        self._zeros = [0] * len(pool)
        self._unbounded = [UNBOUNDED] * len(pool)
        self.pool = [resources.shareable(name, pool[name]) // grain for name, grain in self._grains]
        self.scale = self.pool
        """What is taken for the whole of each resource, when shares of them are compared."""
        self._plant(claims)

    def _plant(self, claims: Iterable[Tenant | Group]) -> None:
        self.tenants: list[Node] = []
        self.root = self._group(None, self._nodes(claims))
        self.root.ceiling = list(map(min, self.root.limit, self.pool))

    def amounts(self, grains: list[int]) -> dict[str, int]:
        return dict(zip(self.resources, map(mul, grains, self._sizes)))

    def _at_least(self, amounts: Amounts) -> list[int]:
        if not amounts:
            return self._zeros
        grains = self._zeros.copy()
        for name, amount in amounts.items():
            if (r := self._index.get(name)) is not None:
                grains[r] = -(-amount // self._sizes[r])
        return grains

    def _at_most(self, bounds: Amounts) -> list[int]:
        if not bounds:
            return self._unbounded
        return [bounds[name] // grain if name in bounds else UNBOUNDED for name, grain in self._grains]

    def _nodes(self, claims: Iterable[Tenant | Group]) -> list[Node]:
        weighted: list[Node] = []
        unweighted: list[Node] = []
        for claim in sorted(claims, key=lambda claim: (claim.name, isinstance(claim, Group))):
            if isinstance(claim, Tenant):
                node = self._tenant(claim)
            else:
                node = self._group(claim, self._nodes(claim.members))
            node.weight = claim.weight or 1
            (weighted if claim.weight else unweighted).append(node)
        if unweighted:
            weighted.append(self._group(None, unweighted))
        return weighted

    def _tenant(self, claim: Tenant) -> Node:
        node = Node()
        self.tenants.append(node)
        node.claim, node.members, node.shape, node.count = claim, [], None, None
        node.limit = node.ceiling = node.wanted = self._at_most(claim.limit)
        node.limited, node.guarantee = bool(claim.limit), self._at_least(claim.guarantee)
        if claim.limit and claim.guarantee:
            node.guarantee = list(map(min, node.guarantee, node.limit))
        node.held = self._at_least(claim.held)
        if isinstance(claim.demand, Total):
            node.shape = self._shape(claim.demand.amounts)
            node.wanted = list(map(min, node.shape, node.limit))
        elif isinstance(claim.demand, Units):
            node.shape, node.wanted = self._shape(claim.demand.unit), self._zeros
            node.count = units_in(map(min, node.limit, self.pool), node.shape, claim.demand.count)
        return node

    def _shape(self, amounts: Amounts) -> list[int]:
        return self._at_least(amounts)

    def _group(self, claim: Group | None, members: list[Node]) -> Node:
        node = Node()
        node.claim, node.members, node.shape, node.count = claim, members, None, None
        node.weight, node.parent = 0, None
        limit = guarantee = held = wanted = self._zeros
        for member in members:
            member.parent = node
        if members:
            limit = column_sums([member.limit for member in members])
            guarantee = column_sums([member.guarantee for member in members])
            held = column_sums([member.held for member in members])
            wanted = column_sums([member.wanted for member in members])
        if claim is not None:
            limit = list(map(min, limit, self._at_most(claim.limit)))
            guarantee = list(map(max, guarantee, self._at_least(claim.guarantee)))
        node.limit = node.ceiling = limit
        node.guarantee, node.wanted = list(map(min, guarantee, limit)), list(map(min, wanted, limit))
        node.held = held
        return node


def units_in(amounts: Iterable[int], unit: list[int], most: int) -> int:
    """How many whole units `amounts` holds, up to `most`."""
    for amount, size in zip(amounts, unit):
        if size and amount < most * size:
            most = amount // size
    return most
