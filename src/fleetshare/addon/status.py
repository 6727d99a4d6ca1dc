"""A ManagedClusterAddOn's status, which we share with OCM and the klusterlet."""

import time
from copy import deepcopy

from fleetshare.kube.kinds import Json, timestamp

_LONGEST_MESSAGE = 2048


class Status:
    """A draft. What is not set stays as it was read."""

    def __init__(self, addon: Json) -> None:
        self._before: Json = addon.get("status") or {}
        self.fields = deepcopy(self._before)

    def set(self, kind: str, holds: bool | None, reason: str, message: str) -> None:
        """Set a condition. None is Unknown."""
        status, old = "Unknown" if holds is None else str(holds), condition(self._before, kind)
        since = old.get("lastTransitionTime") if old.get("status") == status else None
        new = {
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE].encode(errors="replace").decode(),
            "lastTransitionTime": since or timestamp(time.time()),
        }
        present = self.fields.setdefault("conditions", [])
        place = next((i for i, each in enumerate(present) if each.get("type") == kind), len(present))
        present[place : place + 1] = [new]

    def clear(self, *kinds: str) -> None:
        self.fields["conditions"] = [
            each for each in self.fields.get("conditions", ()) if each["type"] not in kinds
        ]

    def changes(self) -> Json:
        """As a merge patch. An empty field and an absent one are the same."""
        return {
            name: value or None
            for name, value in self.fields.items()
            if (value or None) != (self._before.get(name) or None)
        }


def condition(status: Json, kind: str) -> Json:
    return next((each for each in status.get("conditions") or () if each.get("type") == kind), {})
