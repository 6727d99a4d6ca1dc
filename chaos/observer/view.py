"""What one API server holds, as far as its streams have told."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from chaos.observer import objects
from chaos.observer.objects import Job, Json, Pod


class Change(NamedTuple):
    kind: str
    manifest: Json
    version: int
    """All kinds of one site are in one etcd, so their versions have one order."""
    at: float
    is_gone: bool = False
    is_listed: bool = False
    """It was found by a list, so others may have come between."""
    old: Pod | None = None
    new: Pod | None = None
    """Of a pod that is gone, its last state."""
    old_job: Job | None = None
    new_job: Job | None = None

    @property
    def released(self) -> Pod | None:
        """The pod, if this is the moment at which it loses its gate."""
        return self.new if self.old and self.old.gated and self.new and self.new.is_active else None

    @property
    def suspended(self) -> Job | None:
        """The Job, if this is the moment at which one that was not is suspended."""
        old, new = self.old_job, self.new_job
        return new if old and new and new.is_suspended and not old.is_suspended else None

    @property
    def departing(self) -> Pod | None:
        """The pod, if this is the moment at which it is deleted before its end."""
        old, new = self.old, self.new
        was_living = old is not None and not old.finished and not old.leaving
        return new if was_living and new and (new.leaving or self.is_gone) else None


class View:
    def __init__(self, site: str) -> None:
        self.site = site
        self.pods: dict[str, Pod] = {}
        self.jobs: dict[str, Job] = {}
        self._objects: dict[str, dict[str, Json]] = defaultdict(dict)

    def all(self, kind: str, namespace: str = "") -> list[Json]:
        found = self._objects[kind].values()
        return [each for each in found if not namespace or each["metadata"]["namespace"] == namespace]

    def pods_in(self, namespace: str) -> list[Pod]:
        return [each for each in self.pods.values() if each.namespace == namespace]

    def pods_of(self, owner: str) -> list[Pod]:
        return [each for each in self.pods.values() if each.owner == owner]

    def in_line_or_running(self, namespace: str = "") -> list[Pod]:
        """A suspended Job waits with the pods that it will create."""
        later = (job.pod for job in self.jobs.values() if job.is_suspended for _ in range(job.left))
        return [each for each in (*self.pods.values(), *later) if namespace in ("", each.namespace)]

    def namespace(self, name: str) -> Json | None:
        """None also while it is being deleted."""
        named = (each for each in self.all("namespaces") if each["metadata"]["name"] == name)
        return next((each for each in named if "deletionTimestamp" not in each["metadata"]), None)

    def is_lost(self, pod: Pod) -> bool:
        """Whether Kubernetes itself ends it, because its namespace or its node has gone."""
        return pod.disrupted_by == "DeletionByPodGC" or self.namespace(pod.namespace) is None

    def apply(self, kind: str, event: str, manifest: Json, at: float) -> Change:
        uid, is_gone = manifest["metadata"]["uid"], event == "DELETED"
        change = Change(kind, manifest, int(manifest["metadata"]["resourceVersion"]), at, is_gone)
        self._objects[kind][uid] = manifest
        if kind == "pods":
            change = change._replace(old=self.pods.get(uid), new=(new := objects.pod(manifest)))
            self.pods[uid] = new
        elif kind == "jobs":
            change = change._replace(old_job=self.jobs.get(uid), new_job=(job := objects.job(manifest)))
            self.jobs[uid] = job
        if is_gone:
            del self._objects[kind][uid]
            self.pods.pop(uid, None)
            self.jobs.pop(uid, None)
        return change

    def replace(self, kind: str, items: Iterable[Json], at: float) -> list[Change]:
        old, new = self._objects[kind], {each["metadata"]["uid"]: each for each in items}
        events = [("DELETED", each) for uid, each in old.items() if uid not in new]
        events += [("MODIFIED", each) for each in new.values()]
        return [self.apply(kind, *each, at)._replace(is_listed=True) for each in events]
