"""Which groups select each namespace, and what follows from that. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from fleetshare.api.sharing import AllocatorSpec, GroupSpec
from fleetshare.api.validation import listed
from fleetshare.cluster import PROTECTED_NAMESPACES
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.members import allocators
from fleetshare.cluster.problems import Problem
from fleetshare.engine import selectors
from fleetshare.kube.kinds import NAMESPACE_NAME, Meta, Wire

_NO_NAMESPACES = Problem(
    "NoNamespaces",
    "No namespace is known, so spec.members selects none. Give Fleetshare the right to get, list and watch "
    "namespaces; or for `plan`, add them to the files.",
)

Labels = Mapping[str, str]
_Allocator = Custom[AllocatorSpec]


class _Meta(Meta):
    labels: dict[str, str] = {}
    deletion_timestamp: str | None = None


class NamespaceWire(Wire):
    metadata: _Meta


def read(wire: NamespaceWire) -> Labels | None:
    """One that is being deleted takes no new allocator, and Kubernetes removes the one that it has."""
    meta = wire.metadata
    return None if meta.deletion_timestamp else meta.labels | {NAMESPACE_NAME: meta.name}


class Change(NamedTuple):
    """From an allocator of ours, or none, to a spec, or none."""

    old: _Allocator | None
    new: AllocatorSpec | None


class Troubles(NamedTuple):
    of_groups: Mapping[str, list[Problem]] = {}
    of_namespaces: Mapping[str, list[Problem]] = {}


class Selection:
    def __init__(
        self, groups: Mapping[str, Custom[GroupSpec]], present: Mapping[str, Sequence[_Allocator]]
    ) -> None:
        """The state keeps those two current."""
        self.namespaces: dict[str, Labels] = {}
        self.refusals: dict[str, tuple[str, str]] = {}
        """By namespace: a group, and why its allocator cannot be written. Only the leader knows of any."""
        self._groups, self._present = groups, present
        self._selectors: dict[str, tuple[selectors.Requirement, ...]] = {}
        self._selecting: dict[str, set[str]] = {}
        """By namespace."""
        self._unsettled: set[str] = set()

    @property
    def is_changing(self) -> bool:
        """Whether some allocator has yet to be written. Until then, shares are those of half a change."""
        return not self._unsettled <= self.refusals.keys()

    def review(self, namespace: str) -> None:
        """After any change that bears on it."""
        (self._unsettled.add if self.changes(namespace) else self._unsettled.discard)(namespace)

    def put_namespace(self, name: str, labels: Labels | None) -> bool:
        """Return whether that can change any group's problems."""
        before = self._selecting.pop(name, set()), bool(self._selectors and self.namespaces)
        self.namespaces.pop(name, None)
        if labels is not None:
            self.namespaces[name] = labels
            self._selecting[name] = {group for group in self._selectors if self._selects(group, name)}
        self.review(name)
        return before != (self._selecting.get(name, set()), bool(self._selectors and self.namespaces))

    def put_group(self, name: str, old: Custom[GroupSpec] | None, new: Custom[GroupSpec] | None) -> list[str]:
        """Return the namespaces in which something may have to be written."""
        is_alike = old is not None and new is not None and old.revision == new.revision
        if is_alike or not any(each.spec.members or each.faults for each in (old, new) if each):
            return []
        self._selectors.pop(name, None)
        if new is not None and new.spec.members:
            self._selectors[name] = new.spec.members.namespace_selector.requirements
        for namespace, groups in self._selecting.items():
            (groups.add if self._selects(name, namespace) else groups.discard)(name)
            self.review(namespace)
        return list(self.namespaces)

    def changes(self, namespace: str) -> list[Change]:
        """None in a namespace that we know nothing of, or whose group has a spec that cannot be read."""
        if namespace not in self.namespaces:
            return []
        present = self._present.get(namespace, ())
        ours = list(filter(allocators.is_ours, present))
        if len(ours) < len(present):
            return [Change(each, None) for each in ours]
        old, surplus = next(iter(ours), None), [Change(each, None) for each in ours[1:]]
        if old and (group := self._groups.get(old.spec.group)) and group.faults:
            return surplus
        new = self._wanted(namespace, old)
        return surplus + [Change(old, new)] * (new != (old.spec if old else None))

    def troubles(self) -> Troubles:
        of_groups, of_namespaces = defaultdict[str, list[Problem]](list), dict[str, list[Problem]]()
        for name in () if self.namespaces else self._selectors:
            of_groups[name].append(_NO_NAMESPACES)
        for namespace, (name, error) in sorted(self.refusals.items()):
            message = f"The QuotaAllocator of {namespace} cannot be written: {error}."
            of_groups[name].append(Problem("MemberWriteFailed", f"{message} Remove what refuses it."))
        for namespace, group, names in sorted(self._contested()):
            problem = Problem(
                "SelectedTwice",
                f"The QuotaGroups {listed(names)} select namespace {namespace}, and it is a member of "
                f"{group} alone; change its labels, or a spec.members.namespaceSelector.",
            )
            of_namespaces[namespace] = [problem]
            for name in names:
                of_groups[name].append(problem)
        return Troubles(dict(of_groups), of_namespaces)

    def _contested(self) -> Iterator[tuple[str, str, list[str]]]:
        for namespace, groups in self._selecting.items():
            present = self._present.get(namespace) if len(groups) > 1 else None
            if present and allocators.is_ours(present[0]):
                yield namespace, present[0].spec.group, sorted(groups)

    def _selects(self, group: str, namespace: str) -> bool:
        if group not in self._selectors or namespace in PROTECTED_NAMESPACES:
            return False
        return selectors.matches(self._selectors[group], self.namespaces[namespace])

    def _wanted(self, namespace: str, old: _Allocator | None) -> AllocatorSpec | None:
        """Of several groups, the one that it is in keeps it. Otherwise the oldest gets it."""

        def rank(name: str) -> tuple[bool, str, str]:
            is_in_it = old is not None and old.spec.group == name
            return not is_in_it, self._groups[name].meta.creation_timestamp or "~", name

        name = min(self._selecting[namespace], key=rank, default=None)
        members = self._groups[name].spec.members if name else None
        return structs.replace(members.template, group=name) if members else None
