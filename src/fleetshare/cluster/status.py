"""Write an object's status and its Ready condition, if they differ from what is there."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fleetshare.api.definition import Definition
from fleetshare.api.fields import Fields
from fleetshare.cluster import custom
from fleetshare.cluster.custom import Custom
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.watcher import Watcher
from fleetshare.kube.client import Client
from fleetshare.kube.errors import NotFoundError
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Json

_LONGEST_MESSAGE = 4096


class StatusWriter:
    def __init__(self, client: Client, watcher: Watcher, events: Recorder) -> None:
        self._client, self._watcher, self._events = client, watcher, events

    async def write(
        self,
        definition: Definition[Fields],
        subject: Custom[Any],
        fields: Json,
        problems: Sequence[Problem],
        when_ready: str = "",
    ) -> None:
        """Set `fields`, removing those that are None. Other fields and other conditions stay."""
        before = ready_condition(subject.status)
        ready = condition(subject, problems, when_ready)
        patch = merge_patch(subject.status, fields)
        if ready != before:
            others = [each for each in subject.status.get("conditions", ()) if each is not before]
            patch["conditions"] = [ready, *others]
        if not patch:
            return
        kind, meta = custom.kind(definition), subject.meta
        body = {"metadata": {"resourceVersion": meta.resource_version}, "status": patch}
        with suppress(NotFoundError):
            self._watcher.learn(await self._client.patch(kind, meta.name, meta.namespace, body, "status"))
            if ready["reason"] != before.get("reason"):
                self._events.record(kind, meta, ready["reason"], ready["message"], warning=bool(problems))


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
        "lastTransitionTime": since or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def merge_patch(status: Json, fields: Json) -> Json:
    """The merge patch that gives `status` these fields, whose values are scalars or flat maps."""
    patch = {}
    for name, value in fields.items():
        if (old := status.get(name)) != value:
            patch[name] = dict.fromkeys(old) | value if isinstance(old, dict) and value is not None else value
    return patch
