"""What a plan shows of each tenant and group. No I/O."""

from dataclasses import dataclass, field

from fleetshare.api.fleet import Slice
from fleetshare.cluster.problems import Problem
from fleetshare.engine import quantity, resources
from fleetshare.fleet.hub.members import Member
from fleetshare.fleet.hub.planning import Plan
from fleetshare.kube.kinds import Json

_MOST_NAMED = 5  # clusters, in one condition
_FIGURES = ("share", "used", "waiting")
_IN_COLUMNS = ("cpu", "memory", "nvidia.com/gpu")


@dataclass(slots=True)
class Standing:
    problems: list[Problem]
    figures: dict[str, dict[str, int]] = field(default_factory=lambda: {name: {} for name in _FIGURES})
    clusters: list[Json] = field(default_factory=list)
    count: int = 0
    """Of a tenant's clusters, or of a group's tenants."""
    is_pending: bool = False
    """A cluster has yet to confirm the admin's last change."""

    def fields(self, pool: resources.Amounts) -> Json:
        """Zeros are only for what it has to do with, so that no report can swell the status of all."""
        own = {name for amounts in self.figures.values() for name in amounts}
        zeros = dict.fromkeys(own | pool.keys() & _IN_COLUMNS, 0)
        return {
            name: resources.render(amounts if name == "waiting" else zeros | amounts)
            for name, amounts in self.figures.items()
        }


def of(plan: Plan) -> tuple[dict[str, Standing], dict[str, Standing]]:
    """By the name of each FleetAllocator, and of each group that has any below it."""
    tenants = {name: Standing(list(found)) for name, found in plan.tenants.problems.items()}
    for name in sorted(plan.members):
        problem = plan.members[name].problem
        for each in plan.slices[name].values():
            _add(tenants[each.name], plan.members[name], problem, each)
    groups: dict[str, Standing] = {}
    for tenant in plan.tenants.of.values():
        standing = tenants[tenant.name]
        if not standing.count:
            cure = "correct spec.clusterSelector" if plan.members else "join one"
            standing.problems.append(Problem("NoClusters", f"It has no cluster to run in; {cure}."))
        for name in plan.groups.keys() & tenant.groups:
            group = groups.setdefault(name, Standing(plan.tenants.group_problems[name]))
            group.count += 1
            for figure, amounts in standing.figures.items():
                resources.add(group.figures[figure], amounts)
    return tenants, groups


def _add(standing: Standing, member: Member, problem: Problem | None, each: Slice) -> None:
    reported = member.report.tenants.get(each.namespace)
    is_confirmed = each.changed <= member.report.confirmed
    standing.count += not each.dropped
    standing.is_pending |= problem is None and not is_confirmed
    if not (reported or each.terms.slice or each.limit or problem):
        return
    figures = {
        "share": each.terms.slice,
        "used": reported.used if reported else {},
        "waiting": reported.waiting if reported else {},
    }
    for name, quantities in figures.items():
        total = standing.figures[name]
        for resource, text in quantities.items():
            if amount := quantity.parse(text):
                total[resource] = total.get(resource, 0) + amount
    has_part = any(map(quantity.parse, {**each.limit, **each.held_limit}.values()))
    state = "Dropped" if each.dropped else None
    if problem is not None and member.share.report is not None:
        state = "Stale" if member.is_stale else "Flagged"
        problem = problem if has_part or any(figures.values()) or not is_confirmed else None
    elif reported and reported.reason:
        state = "Blocked" if reported.allocator else state
        problem = Problem(
            "ClusterProblem", f"In cluster {member.name}: {reported.reason}: {reported.message}"
        )
    else:
        problem = None
    if problem is not None and sum(each.reason == problem.reason for each in standing.problems) < _MOST_NAMED:
        standing.problems.append(problem)
    if has_part or state or any(figures.values()):
        entry = {"name": member.name, **figures, "limit": each.limit, "state": state}
        standing.clusters.append({name: value for name, value in entry.items() if value})
