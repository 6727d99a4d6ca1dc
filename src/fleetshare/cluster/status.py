"""Write an object's status and its Ready condition, if they differ from what is there."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from fleetshare.api.definition import Definition
from fleetshare.api.fields import Fields
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.problems import Problem
from fleetshare.kube.client import Client
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Json, Kind, timestamp

_LONGEST_MESSAGE = 4096


class Cache(Protocol):
    def learn(self, manifest: Json) -> None: ...


class StatusWriter:
    def __init__(self, client: Client, watcher: Cache, events: Recorder) -> None:
        self._client, self._watcher, self._events = client, watcher, events

    async def write(
        self,
        definition: Definition[Fields],
        subject: Custom[Any],
        fields: Json,
        problems: Sequence[Problem] | None,
        when_ready: str = "",
    ) -> None:
        """Set `fields`, removing those that are None. Other fields and other conditions stay.

        If `problems` is None, so does the Ready condition.
        """
        before = ready_condition(subject.status)
        ready = before if problems is None else condition(subject, problems, when_ready)
        changes, kind = merge_patch(subject.status, fields), custom.kind(definition)
        if ready != before:
            others = [each for each in subject.status.get("conditions", ()) if each is not before]
            changes["conditions"] = [ready, *others]
        if changes:
            with suppress(NotFoundError):
                await patch(self._client, self._watcher, kind, subject, changes)
                if ready.get("reason") != before.get("reason"):
                    self._events.record(
                        kind, subject.meta, ready["reason"], ready["message"], warning=bool(problems)
                    )


async def patch(client: Client, watcher: Cache, kind: Kind, subject: Custom[Any], changes: Json) -> None:
    """Change the status, on condition that the object is still as `subject` has it."""
    meta = subject.meta
    body = {"metadata": {"resourceVersion": meta.resource_version}, "status": changes}
    watcher.learn(await client.patch(kind, meta.name, meta.namespace, body, "status"))


def ready_condition(status: Json) -> Json:
    return next((each for each in status.get("conditions", ()) if each.get("type") == "Ready"), {})


def condition(subject: Custom[Any], problems: Sequence[Problem], when_ready: str) -> Json:
    before, status = ready_condition(subject.status), str(not problems)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    return {
        "type": "Ready",
        "status": status,
        "reason": problems[0].reason if problems else "InForce",
        "message": " ".join(problem.message for problem in problems)[:_LONGEST_MESSAGE] or when_ready,
        "observedGeneration": subject.meta.generation,
        "lastTransitionTime": since or timestamp(time.time()),
    }


def merge_patch(old: Json, fields: Json) -> Json:
    """The merge patch that gives `old` these fields, and leaves its others."""
    changes = {}
    for name, value in fields.items():
        if (before := old.get(name)) != value:
            both_maps = isinstance(before, dict) and isinstance(value, dict)
            changes[name] = merge_patch(old[name], dict.fromkeys(old[name]) | value) if both_maps else value
    return changes
