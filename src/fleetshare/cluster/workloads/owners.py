"""The objects that own jobs, which of them own which, and their pods."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from fleetshare.cluster.cache.consumers import Consumer, OwnerRef
from fleetshare.cluster.workloads import batch, table
from fleetshare.cluster.workloads.adapters import Family, Owner, OwnerKey
from fleetshare.cluster.workloads.layouts import Layout
from fleetshare.kube.kinds import JOB, Json, Key, Kind

_K = TypeVar("_K")
_M = TypeVar("_M")
_KNOWN = {(each.api_version, each.kind): each for each in table.ADAPTERS}


class Owners:
    def __init__(self) -> None:
        self.by_key: dict[OwnerKey, Owner] = {}
        self.learn: Callable[[Kind, Json], None] = lambda *_: None
        """Takes in an object ahead of its watch."""
        self._by_namespace: dict[str, dict[OwnerKey, None]] = {}
        self._children: dict[str, dict[OwnerKey, None]] = {}
        """By the UID of the parent."""
        self._pods: dict[OwnerKey, dict[str, None]] = {}
        """The names of those that name it, whether or not it exists."""
        self._layouts: dict[OwnerKey, Layout] = {}
        """Of the top owners whose children have a say."""

    def put(self, old: Owner | None, new: Owner | None) -> set[OwnerKey]:
        """Return the top owners that this bears on."""
        touched = {self.top(old).key} if old else set()
        if old is not None:
            self.by_key.pop(old.key, None)
            _discard(self._by_namespace, old.namespace, old.key)
            if old.part_of:
                _discard(self._children, old.part_of.uid, old.key)
        if new is not None:
            self.by_key[key := new.key] = new
            self._by_namespace.setdefault(new.namespace, {})[key] = None
            if new.part_of and _kind_of(new.part_of):
                self._children.setdefault(new.part_of.uid, {})[key] = None
            touched.add(self.top(new).key)
            if old is None:  # its children may have come first, and passed for top owners
                touched.update(each.key for each in self.children(new))
        for each in filter(None, (old, new)):
            self._layouts.pop(each.key, None)
        for key in touched:
            self._layouts.pop(key, None)
        return touched

    def put_pod(self, key: Key, old: Consumer | None, new: Consumer | None) -> set[OwnerKey]:
        """Likewise, if it has come, gone, been released or begun to go."""
        touched: set[OwnerKey] = set()
        if old and new and _standing(old) == _standing(new):
            return touched
        for pod in (old, new):
            if pod is not None and (named := _named_by(key[0], pod)):
                if pod is new:
                    self._pods.setdefault(named, {})[key[1]] = None
                else:
                    _discard(self._pods, named, key[1])
                touched.add(self.top(owner).key if (owner := self.by_key.get(named)) else named)
        return touched

    def in_namespace(self, namespace: str) -> list[OwnerKey]:
        return list(self._by_namespace.get(namespace, ()))

    def top_of(self, namespace: str, pod: Consumer) -> Owner | None:
        """The highest that we know. That of an expected pod is its own."""
        named = _named_by(namespace, pod)
        return self.top(owner) if named and (owner := self.by_key.get(named)) else None

    def top(self, owner: Owner) -> Owner:
        while owner.part_of and (parent := self._find(owner.namespace, owner.part_of)):
            owner = parent
        return owner

    def batch_job(self, namespace: str, pod: Consumer) -> Owner | None:
        return self._find(namespace, pod.traits.owner) if pod.traits.owner and is_of_a_job(pod) else None

    def children(self, owner: Owner) -> Iterator[Owner]:
        keys = self._children.get(owner.uid, ())
        return (self.by_key[key] for key in keys if key[1] == owner.namespace)

    def pods(self, key: OwnerKey) -> list[str]:
        """The names of its own and its children's."""
        below: Iterable[OwnerKey] = ()
        if owner := self.by_key.get(key):
            below = (each.key for each in self.children(owner))
        return [name for each in (key, *below) for name in self._pods.get(each, ())]

    def any_pod(self, key: OwnerKey) -> str:
        return next(iter(self._pods.get(key, ())), "")

    def layout(self, top: Owner, sample: Consumer | None) -> Layout:
        if isinstance(plan := top.plan, Layout):
            return plan
        if isinstance(plan, batch.Job) or top.adapter.group_labels:
            return plan.layout(Family(top, self.children, sample))
        if (key := top.key) not in self._layouts:
            self._layouts[key] = plan.layout(Family(top, self.children, None))
        return self._layouts[key]

    def missing(self, namespace: str, pod: Consumer) -> tuple[Kind, str] | None:
        """An owner of its that the watch has yet to bring. One can be made anew under its old name."""
        if pod.traits.expected or not ((workload := table.ours(pod.labels)) and workload.owner):
            return None
        name = pod.labels[workload.job_labels[0]]
        if (named := self.by_key.get((workload.owner.kind, namespace, name))) is None:
            return workload.owner, name
        job = self.batch_job(namespace, pod)
        for reference in (job.part_of if job else pod.traits.owner, named.part_of):
            if reference and (kind := _kind_of(reference)) and not self._find(namespace, reference):
                return kind, reference.name
        return None

    def _find(self, namespace: str, reference: OwnerRef) -> Owner | None:
        found = self.by_key.get((reference.kind, namespace, reference.name))
        return found if found and found.uid == reference.uid else None


def is_of_a_job(pod: Consumer) -> bool:
    """Whether a batch Job owns it."""
    return (owner := pod.traits.owner) is not None and owner[:2] == (JOB.api_version, JOB.kind)


def _named_by(namespace: str, pod: Consumer) -> OwnerKey | None:
    if not pod.traits.expected and (workload := table.ours(pod.labels)) and workload.owner:
        return workload.owner.kind, namespace, pod.labels[workload.job_labels[0]]
    if (owner := pod.traits.owner) and (pod.traits.expected or is_of_a_job(pod)):
        return owner.kind, namespace, owner.name
    return None


def _kind_of(reference: OwnerRef) -> Kind | None:
    return _KNOWN.get(reference[:2])


def _standing(pod: Consumer) -> object:
    return pod.uid, pod.gated, pod.charged_until, pod.traits.owner, pod.traits.other_gates, id(pod.labels)


def _discard(index: dict[_K, dict[_M, None]], key: _K, member: _M) -> None:
    if (members := index.get(key)) is not None:
        members.pop(member, None)
        if not members:
            del index[key]
