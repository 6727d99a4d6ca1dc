"""Turn pods' rules about other pods into the engine's tags, so that it need not know of labels."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeAlias

from fleetshare.cluster.cache.consumers import Consumer, Selection, Wishes
from fleetshare.engine import selectors
from fleetshare.engine.scheduler.model import NODE_NAME
from fleetshare.kube.kinds import NAMESPACE_NAME, Key

Rule: TypeAlias = tuple[Selection, str | None]
"""Anti-affinity, with its node label; or a spread, with None."""
_Label: TypeAlias = tuple[str, str] | None


class Index:
    """Finds the rules that select a pod. Each is filed under a label that it asks for, if there is one."""

    def __init__(self) -> None:
        self.counts: Counter[Rule] = Counter()
        self._by_label: dict[_Label, dict[Rule, None]] = {}

    def add(self, rule: Rule, sign: int) -> None:
        self.counts[rule] += sign
        if not (is_kept := self.counts[rule] > 0):
            del self.counts[rule]
        asked = next((each for each in reversed(rule[0].selector) if each.operator == "In"), None)
        for label in {(asked.key, value) for value in asked.values} if asked else [None]:
            own = self._by_label.setdefault(label, {})
            own[rule] = None
            if not is_kept:
                del own[rule]
            if not own:
                del self._by_label[label]

    def selecting(self, namespace: str, labels: Mapping[str, str]) -> Iterator[Rule]:
        for label in (None, *labels.items()) if self.counts else ():
            for rule in self._by_label.get(label, ()):
                selector, named, more = rule[0]
                is_there = namespace in named or (
                    more is not None and selectors.matches(more, {NAMESPACE_NAME: namespace})
                )
                if is_there and selectors.matches(selector, labels):
                    yield rule

    def namespaces(self, known: Iterable[str]) -> set[str]:
        """Those in which it could select any."""
        if any(each.more_namespaces is not None for each, _ in self.counts):
            return set(known)
        return {name for each, _ in self.counts for name in each.namespaces}


class Neighbours:
    def __init__(self) -> None:
        self._in_use, self._new = Index(), Index()
        self._of_pod: dict[Key, tuple[Rule, ...]] = {}

    def note(self, key: Key, pod: Consumer | None) -> None:
        """Call this for each pod before `tags`, and when it is gone."""
        old, new = self._of_pod.pop(key, ()), _rules(pod.traits.wishes) if pod else ()
        for rule in new:
            if rule not in self._in_use.counts:
                self._new.add(rule, 1)
            self._in_use.add(rule, 1)
            self._of_pod[key] = new
        for rule in old:
            self._in_use.add(rule, -1)

    def take_new(self) -> Index:
        """The pods that these rules select have yet to get their tags."""
        new, self._new = self._new, Index()
        return new

    def tags(
        self, namespace: str, pod: Consumer
    ) -> tuple[frozenset[Hashable], tuple[tuple[Hashable, str], ...]]:
        """And those that it avoids. Anti-affinity goes both ways, so whom it selects avoids its holder."""
        own, selecting = pod.traits.wishes, list(self._in_use.selecting(namespace, pod.labels))
        tags: list[Hashable] = [*own.anti_affinity, *(selection for selection, _ in selecting)]
        avoids: list[tuple[Hashable, str]] = [*own.anti_affinity]
        avoids += [(rule, rule[1]) for rule in selecting if rule[1] is not None]
        for protocol, number, address in own.ports:  # a port on all addresses clashes with that on any
            tags += [(protocol, number), (protocol, number, address)]
            clashing = (
                [(protocol, number, each) for each in (address, "")] if address else [(protocol, number)]
            )
            avoids += [(each, NODE_NAME) for each in clashing]
        return frozenset(tags), tuple(avoids)


def _rules(wishes: Wishes) -> tuple[Rule, ...]:
    if not (wishes.anti_affinity or wishes.spreads):
        return ()
    counted = (each.tag for each in wishes.spreads)
    return (*wishes.anti_affinity, *((each, None) for each in counted if isinstance(each, Selection)))
