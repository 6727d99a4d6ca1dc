"""Make groups and allocators of Kueue's cohorts and queues.

A namespace has one allocator, and may use several ClusterQueues. Its **home** is the one that the fewest
others use. A ClusterQueue that is home to one namespace becomes that one's allocator, and any other a group.
One that is used, but home to none, gives its quota to the lowest node that has all its users below it. Each
limit grows by what the namespaces below it may use through queues elsewhere.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypeVar

from fleetshare.api.sharing import ALLOCATOR, GROUP
from fleetshare.cluster import PROTECTED_NAMESPACES
from fleetshare.cluster.cache import custom
from fleetshare.cluster.config.hierarchy import Hierarchy
from fleetshare.engine import resources, selectors
from fleetshare.importing.fields import Field
from fleetshare.importing.flavors import Bounds, Keys, shortened
from fleetshare.importing.kueue import ONE, Cohort, LocalQueue, Queue, Setup, Slot
from fleetshare.kube.kinds import NAMESPACE_NAME, Json

_N = TypeVar("_N", int, float)

_MOST_WEIGHT = 1_000_000


@dataclass(eq=False)
class _Node:
    name: str
    parent: "_Node | None"
    source: Cohort | None = None
    """None for a cohort that is only named, and for each namespace of a shared queue."""
    weight: int = ONE
    weight_field: Field | None = None
    namespace: str = ""
    """Empty for a group."""
    job_order: str = ""
    children: list["_Node"] = field(default_factory=list)
    held: list[Cohort] = field(default_factory=list)
    """Those whose nominal quota it is guaranteed."""
    elsewhere: dict[Queue, None] = field(default_factory=dict)
    """The queues that are used from below it, and are neither below nor above it."""

    bounds: Bounds | None = None
    """None if it has only its group's."""
    guarantee: dict[Slot, int] = field(default_factory=dict)

    @property
    def line(self) -> list["_Node"]:
        """From the top down to itself."""
        return [*self.parent.line, self] if self.parent else [self]


def manifests(setup: Setup, keys: Keys) -> list[Json]:
    return list(_Tree(setup, keys).manifests())


class _Tree:
    def __init__(self, setup: Setup, keys: Keys) -> None:
        self._setup, self._keys = setup, keys
        self._top: list[_Node] = []
        self._cohorts: dict[str, _Node] = {}
        self._leaves: dict[str, _Node] = {}
        self._users = _users(setup)
        self._add_cohorts()
        self._totals: dict[object, dict[Slot, int]] = defaultdict(dict)
        """The nominal quota in and below each cohort's node, and that of each queue that has no cohort."""
        for each in (*setup.cohorts.values(), *setup.queues.values()):
            for holder in list[object](self._cohorts_of(each)) or [each]:
                _add(self._totals[holder], _nominal(each))
        self._add_queues()
        for node in self._top:
            self._settle(node, {})

    def manifests(self) -> Iterator[Json]:
        return self._render(self._top, {})

    def _new(self, name: str, parent: _Node | None, source: Cohort | None) -> _Node:
        node = _Node(name, parent, source)
        if source:
            node.held, node.weight = [source], source.weight
            node.weight_field = source.spec["fairSharing"]["weight"]
        (parent.children if parent else self._top).append(node)
        return node

    def _add_cohorts(self) -> None:
        cohorts = self._setup.cohorts
        declared = {name: each.parent for name, each in cohorts.items()}
        hierarchy = Hierarchy(declared, (each.parent for each in self._setup.queues.values()))
        for name in sorted(hierarchy.parents, key=hierarchy.line):
            parent = hierarchy.parents[name]
            if parent != declared.get(name, ""):
                cause = (
                    f"groups nest 16 deep, so it goes in {parent}" if parent else "the parents form a cycle"
                )
                cohorts[name].spec.either("parentName", "parent").leave(cause)
            self._cohorts[name] = self._new(name, self._cohorts.get(parent), cohorts.get(name))

    def _add_queues(self) -> None:
        used: dict[str, list[Queue]] = defaultdict(list)
        for queue in sorted(self._users, key=lambda each: (len(self._users[each]), -_devices(each))):
            for namespace in self._users[queue]:
                used[namespace].append(queue)
        homeless = []
        for queue, users in self._users.items():
            members = [each for each in users if used[each][0] is queue]
            if members or not users:
                self._add_queue(queue, members)
            else:
                homeless.append(queue)
            for namespace in (each for each in users if used[each][0] is not queue):
                users[namespace][0].spec["clusterQueue"].remark(
                    f"a namespace has one queue, so the limit of {queue.name} is added to that of "
                    f"{used[namespace][0].name}"
                )
        for namespace, (_, *others) in used.items():
            for node in self._leaves[namespace].line:
                if node.source or not node.namespace:
                    node.elsewhere |= dict.fromkeys(each for each in others if not self._is_in(each, node))
        for queue in homeless:
            self._move(queue)

    def _add_queue(self, queue: Queue, members: list[str]) -> None:
        is_clash = len(members) != 1 and queue.name in self._cohorts
        name = shortened(queue.name, 253) if is_clash else queue.name
        node = self._new(name, self._cohorts.get(queue.parent), queue)
        if not members:
            queue.spec.remark(f"no LocalQueue leads to it, so QuotaGroup {name} has no members")
        elif queue.preempts == "LowerOrNewerEqualPriority":
            queue.spec["preemption"]["withinClusterQueue"].remark("only lower priorities are preempted")
        if len(members) > 1 and queue.preempts != "Never":
            queue.spec["preemption"]["withinClusterQueue"].remark("a job preempts only in its own namespace")
        for namespace in members:
            leaf = node if len(members) == 1 else self._new(queue.name, node, None)
            leaf.namespace, leaf.job_order = namespace, "FIFO" if queue.preempts == "Never" else "Priority"
            self._leaves[namespace] = leaf
            if leaf is not node:
                heaviest = max(self._users[queue][namespace], key=lambda each: each.weight)
                leaf.weight, leaf.weight_field = heaviest.weight, heaviest.spec["fairSharing"]["weight"]
        weights = {each.namespace: each.weight for each in node.children}
        for namespace, queues in self._users[queue].items():
            _leave_weights(queues, weights.get(namespace, ONE))

    def _move(self, queue: Queue) -> None:
        lines = [self._leaves[namespace].line for namespace in self._users[queue]]
        shared = [level[0] for level in zip(*lines, strict=False) if len(set(level)) == 1]
        if shared:
            shared[-1].held.append(queue)
            queue.spec.remark(f"it is no namespace's first queue, so its quota goes to {shared[-1].name}")
        else:
            queue.spec.remark(
                "its namespaces share no group, so each may use its quota, and none is sure of it"
            )
        for queues in self._users[queue].values():
            _leave_weights(queues, ONE)
        _leave_weights([queue], ONE)
        if queue.preempts != "Never" and any(
            self._leaves[ns].job_order == "FIFO" for ns in self._users[queue]
        ):
            queue.spec["preemption"]["withinClusterQueue"].leave("a namespace has its first queue's order")

    def _is_in(self, queue: Queue, node: _Node) -> bool:
        return node.source is queue or node in self._cohorts_of(queue)

    def _cohorts_of(self, holder: Cohort) -> list[_Node]:
        name = holder.parent if isinstance(holder, Queue) else holder.name
        return self._cohorts[name].line if name else []

    def _pool(self, queue: Queue) -> object:
        """What stands for all that lend to each other."""
        return self._cohorts_of(queue)[0] if queue.parent else queue

    def _of_queue(self, queue: Queue) -> Bounds:
        if not queue.parent:
            return dict(_nominal(queue))
        return dict.fromkeys(queue.quotas, math.inf) | _borrowing(queue, _nominal(queue))

    def _bounds(self, node: _Node) -> Bounds:
        top, source = node.line[0], node.source
        own_pool = top.source if isinstance(top.source, Queue) else top
        if isinstance(source, Queue):
            found = self._of_queue(source)
        elif node is top:
            found = dict(self._totals[top])
        else:
            found = dict.fromkeys(self._totals[top], math.inf)
            found |= _borrowing(source, self._totals[node]) if source else {}
        by_pool: dict[object, Bounds] = defaultdict(dict)
        for queue in node.elsewhere:
            _add(by_pool[self._pool(queue)], self._of_queue(queue))
        for pool, bounds in by_pool.items():
            most = self._totals[pool]
            _add(found, bounds if pool is own_pool else {s: min(n, most[s]) for s, n in bounds.items()})
        return found

    def _settle(self, node: _Node, above: Bounds) -> Bounds | None:
        """Set its bounds and guarantee. Return the most that the namespaces in it can use, if it has any."""
        if node.source or not node.namespace:
            node.bounds = above = self._bounds(node)
        below = [found for each in node.children if (found := self._settle(each, above)) is not None]
        for amounts in (*map(_nominal, node.held), *(each.guarantee for each in node.children)):
            _add(node.guarantee, amounts)
        if not below:
            return above if node.namespace else None
        usable = {slot: min(most, sum(each.get(slot, 0) for each in below)) for slot, most in above.items()}
        for slot, amount in node.guarantee.items():
            node.guarantee[slot] = int(min(amount, usable.get(slot, 0)))
            for each in (each for each in node.held if node.guarantee[slot] < amount and slot in each.quotas):
                each.quotas[slot].entry.remark("a group is guaranteed no more than its members may use")
        return usable

    def _render(self, siblings: list[_Node], above: dict[str, int]) -> Iterator[Json]:
        for node, weight in zip(siblings, _whole_weights(siblings), strict=True):
            limit = {} if node.bounds is None else self._keys.ceilings(node.bounds)
            limit = {
                k: n for k, n in limit.items() if n or 0 not in (above.get(k), above.get(resources.plain(k)))
            }
            has_own = any(quota.nominal for each in node.held for quota in each.quotas.values())
            spec: Json = {
                "group" if node.namespace else "parent": node.parent and node.parent.name,
                "weight": weight,
                "guarantee": resources.render(self._keys.floors(node.guarantee) if has_own else {}),
                "limit": resources.render(limit),
            }
            if node.namespace:
                spec["keep"] = resources.render(self._keys.floors(_keep(node)))
                spec |= {"enforcement": "Queue", "suspendJobs": True, "jobOrder": node.job_order}
            spec = {name: value for name, value in spec.items() if value not in (None, {})}
            yield custom.kind(ALLOCATOR if node.namespace else GROUP).new(
                node.name, node.namespace, spec=spec
            )
            yield from self._render(node.children, above | limit)


def _users(setup: Setup) -> dict[Queue, dict[str, list[LocalQueue]]]:
    """The namespaces whose jobs each queue would admit, with their LocalQueues."""
    found: dict[Queue, dict[str, list[LocalQueue]]] = {each: {} for each in setup.queues.values()}
    for queue in found:
        if (selector := queue.spec["namespaceSelector"].take()).value is None:
            selector.remark("without one Kueue admits no job, and here its LocalQueues' namespaces may run")
    for each in setup.local_queues:
        given = each.spec["clusterQueue"]
        if each.queue not in setup.queues:
            given.leave(f"there is no ClusterQueue {each.queue}; add it to the input")
        elif each.namespace in PROTECTED_NAMESPACES:
            given.leave(f"{each.namespace} is never a tenant")
        elif not _selects(queue := setup.queues[each.queue], each.namespace, setup):
            given.leave(f"the namespaceSelector of {queue.name} leaves {each.namespace} out")
        else:
            found[queue].setdefault(each.namespace, []).append(each)
    return found


def _selects(queue: Queue, namespace: str, setup: Setup) -> bool:
    checked = [each for each in queue.selector if namespace in setup.namespaces or each.key == NAMESPACE_NAME]
    if len(checked) < len(queue.selector):
        queue.spec["namespaceSelector"].remark(
            "it is taken to select each namespace that is not in the input; add the Namespaces"
        )
    return selectors.matches(checked, setup.namespaces.get(namespace, {}) | {NAMESPACE_NAME: namespace})


def _add(total: dict[Slot, _N], amounts: Mapping[Slot, _N]) -> None:
    for slot, amount in amounts.items():
        total[slot] = total.get(slot, 0) + amount


def _nominal(holder: Cohort) -> dict[Slot, int]:
    return {slot: quota.nominal for slot, quota in holder.quotas.items()}


def _devices(queue: Queue) -> int:
    return sum(quota.nominal for slot, quota in queue.quotas.items() if resources.is_device(slot.resource))


def _borrowing(holder: Cohort, nominal: Mapping[Slot, int]) -> Bounds:
    found: Bounds = {}
    for slot, quota in holder.quotas.items():
        if quota.borrowing is not None:
            quota.entry["borrowingLimit"].take()
            found[slot] = nominal[slot] + quota.borrowing
    return found


def _keep(node: _Node) -> dict[Slot, int]:
    found: dict[Slot, int] = {}
    for slot, quota in (item for each in node.held for item in each.quotas.items()):
        if quota.lending is not None:
            quota.entry["lendingLimit"].take()
            _add(found, {slot: quota.nominal - quota.lending})
    return found


def _whole_weights(siblings: list[_Node]) -> list[int]:
    """In the same proportions, by the least factor that makes all whole."""
    exact = [Fraction(each.weight, ONE) for each in siblings]
    factor = Fraction(math.lcm(*(each.denominator for each in exact)))
    if (most := max(exact, default=0)) * factor > _MOST_WEIGHT:
        factor = _MOST_WEIGHT / Fraction(most)
    found = [max(round(each * factor), int(each > 0)) for each in exact]
    for node, weight, whole in zip(siblings, exact, found, strict=True):
        if whole != weight * factor and node.weight_field:
            node.weight_field.remark(f"weights are whole and at most {_MOST_WEIGHT:,}, so it is rounded")
    return found


def _leave_weights(queues: Iterable[LocalQueue | Queue], in_force: int) -> None:
    for each in queues:
        if each.weight != in_force:
            each.spec["fairSharing"]["weight"].leave("only namespaces are weighed, each in its first queue")
