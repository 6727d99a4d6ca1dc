"""The GPU models that a request could have. One with no choice has a single assignment."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import TypeAlias

from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.nodes import NodeIndex, Shape
from fleetshare.engine.scheduler.pods import Key, Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.workloads import ClassKey, Keys
from fleetshare.engine.selectors import Requirement

Needs: TypeAlias = tuple[tuple[Shape, int], ...]
"""So many pods of each shape."""


class Assignment:
    """One way to admit the requests of a class, with a flavor for each pod; and what that takes."""

    def __init__(self, queue: Queue, of_class: ClassKey, keys: Keys) -> None:
        self.queue, self.of_class, self.keys = queue, of_class, keys
        self.ungated, self.surge = keys[0][0].ungated, keys[0][0].surge
        self.needs: Needs = tuple((key.shape.placed(*of_class.places), count) for key, count in keys)
        self.requests: dict[str, int] = {}
        self.of_pool: dict[str, int] = {}
        self.non_preemptible = dict(of_class.protects)
        self.charges: dict[str, dict[str, int]] = {}
        for key, count in keys:
            pooled = count * key.shape.nodes.in_pool
            resources.add(self.requests, key.shape.requests, count)
            resources.add(self.of_pool, key.shape.requests, pooled)
            resources.add(self.non_preemptible, key.shape.requests, pooled * key.non_preemptible)
            for name, items in key.charges:
                resources.add(self.charges.setdefault(name, {}), dict(items), count)
        self.non_preemptible = {name: amount for name, amount in self.non_preemptible.items() if amount > 0}

    @property
    def each_key(self) -> Iterator[Key]:
        """One for each pod of a request."""
        return (key for key, count in self.keys for _ in range(count))

    @property
    def beyond(self) -> Amounts:
        """By how much a rolling update lets it pass the share. A surge cools down after an eviction."""
        surge = self.surge
        return dict(surge.beyond) if surge.beyond and surge not in self.queue.cool_downs else {}

    @property
    def restores(self) -> bool:
        """Whether it keeps the tenant within what a drain lets it go back up to."""
        queue = self.queue
        if not self.surge.back_to or self.surge in queue.cool_downs:
            return False
        most = dict(self.surge.back_to)
        used = resources.total(queue.used, {} if self.ungated else queue.unschedulable, self.of_pool)
        return all(used[r] <= most.get(r, 0) for r in resources.without_models(self.of_pool))

    @property
    def surges(self) -> bool:
        return bool(self.beyond) or self.restores


def assignments(queue: Queue, key: ClassKey, is_feasible: Callable[[Assignment], bool]) -> list[Assignment]:
    """The best first. A gang gets one model, unless none could ever hold it."""
    choices = list(dict.fromkeys(way.models for each, _ in key.keys for way in each.flavors))
    if not choices:
        return [Assignment(queue, key, key.keys)]
    first = key.failures % len(choices)
    choices = sorted(choices[first:] + choices[:first], key=lambda models: not key.models.issuperset(models))
    uniform = dict.fromkeys(tuple((each.on(models), count) for each, count in key.keys) for models in choices)
    found = [Assignment(queue, key, keys) for keys in uniform]
    if sum(count for _, count in key.keys) == 1 or any(map(is_feasible, found)):
        return found
    mixed = _mixed(key.keys, lambda keys: is_feasible(Assignment(queue, key, keys)))
    return [Assignment(queue, key, mixed)] if mixed else found


def _mixed(keys: Keys, is_feasible: Callable[[Keys], bool]) -> Keys:
    """As many of each kind of pod on its best model as that could hold, then on the next."""
    counts: list[tuple[Key, int]] = []
    for key, left in keys:
        for flavored in key.flavors or (key,):

            def is_too_many(count: int, flavored: Key = flavored) -> bool:
                return not is_feasible((*counts, (flavored, count)))

            if most := bisect_left(range(1, left + 1), True, key=is_too_many):
                counts.append((flavored, most))
                left -= most
        if left:
            return ()
    return tuple(counts)


def affinity(
    record: Record, key: Key, nodes: NodeIndex, *, is_steered: bool
) -> tuple[tuple[Requirement, ...], Shape]:
    """What to add to its affinity as it is admitted with this key, and the shape that it then has.

    A steered pod needs nothing, and one that has volumes may be tied to another model than ours. So those
    are left free, unless a limit forbids.
    """
    pod, queue = record.alike, record.queue
    if key.ungated or queue is None or not (pod.flavors or pod.affinity):
        return (), key.shape
    to_flavor = key.flavor.affinity if key.flavor else ()
    limits = *(queue.rules.hard.values() if queue.rules else ()), *(each.limit for each in queue.path[:-1])
    limits += tuple(each.hours for each in queue.spent)
    if any(resources.is_model(r) for each in (*limits, queue.users.rules_of(pod.user).limit) for r in each):
        return (*to_flavor, *pod.affinity), key.shape
    is_set_aside = any(map(resources.is_model, queue.path[-1].set_aside))
    if key.non_preemptible or pod.min_count > 1 or not (pod.unseen_needs or is_steered) or is_set_aside:
        return to_flavor, key.shape
    return (), nodes.shape(pod.constraints, pod.requests, pod.placement)
