"""A slow, obvious statement of how shares are divided. It shares no code with the engine."""

from fractions import Fraction

from fleetshare.engine.claims import Group, Total


def tenants_of(claim):
    if isinstance(claim, Group):
        return [tenant for member in claim.members for tenant in tenants_of(member)]
    return [claim]


def one_resource(resource, amount, claims):
    """Exact weighted max-min shares of one resource, down the tree, for guarantees that fit."""

    def limit(claim):
        own = claim.limit.get(resource, amount)
        return min(own, sum(map(limit, claim.members))) if isinstance(claim, Group) else own

    def floor(claim):
        inner = sum(map(floor, claim.members)) if isinstance(claim, Group) else 0
        return min(limit(claim), max(inner, claim.guarantee.get(resource, 0)))

    def want(claim):
        if isinstance(claim, Group):
            asked = sum(map(want, claim.members))
        else:
            asked = claim.demand.amounts.get(resource, 0) if claim.demand else amount
        return min(limit(claim), max(asked, floor(claim)))

    def split(rest, members):
        got = {member.name: Fraction(floor(member)) for member in members}
        rest -= sum(got.values())
        for bound in (want, limit):
            for turn in ([m for m in members if m.weight], [m for m in members if not m.weight]):
                while rest and (hungry := [m for m in turn if got[m.name] < bound(m)]):
                    levels = {m.name: got[m.name] / (m.weight or 1) for m in hungry}
                    low = min(levels.values())
                    lowest = [m for m in hungry if levels[m.name] == low]
                    weight = sum(m.weight or 1 for m in lowest)
                    level = min(
                        [low + Fraction(rest) / weight]
                        + [Fraction(bound(m), m.weight or 1) for m in lowest]
                        + [other for other in levels.values() if other > low]
                    )
                    got.update({m.name: level * (m.weight or 1) for m in lowest})
                    rest -= (level - low) * weight
        for member in members:
            if isinstance(member, Group):
                got.update(split(got[member.name], member.members))
        return got

    return split(amount, claims)


def slice_by_slice(pool, claims, slices):
    """Hierarchical DRF by its definition, for totals and for tenants that want everything.

    Returns what each tenant has before left-overs are shared, to within a few slices of the pool.
    """
    got = {tenant.name: dict.fromkeys(pool, 0.0) for claim in claims for tenant in tenants_of(claim)}
    root = Group("", tuple(claims), limit=pool)

    def floor(claim, r):
        inner = sum(floor(member, r) for member in claim.members) if isinstance(claim, Group) else 0
        return max(inner, claim.guarantee.get(r, 0))

    def inside(claim, r):
        if isinstance(claim, Group):
            return sum(max(floor(member, r), inside(member, r)) for member in claim.members)
        return got[claim.name][r]

    caps = {}

    def fits(tenant, groups, r, size):
        """Once a slice does not fit in a group, the crumbs left there go to no thinner slice either."""
        before = [inside(group, r) for group in groups]
        had, got[tenant][r] = got[tenant][r], got[tenant][r] + size
        after = [inside(group, r) for group in groups]
        got[tenant][r] = had
        for group, old, new in reversed(list(zip(groups, before, after, strict=True))):
            if new > caps.get((group.name, r), group.limit.get(r, pool[r])) + 1e-3:
                caps[group.name, r] = old
                return False
        return True

    def next_slice(claim, above):
        """Return the tenant below `claim` that grows next, and by how much."""
        if isinstance(claim, Group):
            offers = [(m, offer) for m in claim.members if (offer := next_slice(m, [*above, claim]))]
            return min(offers, key=lambda pair: level(*pair))[1] if offers else None
        shape = claim.demand.amounts if isinstance(claim.demand, Total) else pool
        dominant = max(amount / pool[r] for r, amount in shape.items())
        mine, step = got[claim.name], {}
        for r, amount in shape.items():
            size = min(amount / dominant / slices, min(amount, claim.limit.get(r, amount)) - mine[r])
            if size < 1e-3:
                continue
            if fits(claim.name, above, r, size):
                step[r] = size
            elif claim.demand:
                return None
        return (claim.name, step) if step else None

    def level(claim, offer):
        if not isinstance(claim, Group):
            return had[claim.name] / slices / claim.weight, 0
        name, step = offer
        before = got[name]
        got[name] = {r: amount + step.get(r, 0) for r, amount in before.items()}
        past_floor = [r for r in pool if inside(claim, r) > floor(claim, r) + 1e-3]
        got[name] = before
        shares = {r: inside(claim, r) / pool[r] for r in pool}
        dominant = max((shares[r] for r in past_floor), default=0)
        return dominant / claim.weight, sum(shares.values()) / claim.weight

    had = dict.fromkeys(got, 0)
    while offer := next_slice(root, []):
        name, step = offer
        had[name] += 1
        for r, size in step.items():
            got[name][r] += size
    return got
