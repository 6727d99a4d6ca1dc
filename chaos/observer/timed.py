"""Promises of time. Faults leave a cluster without a leader, so only the seconds that it had one count."""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from chaos.observer.findings import Findings
from chaos.observer.objects import seconds
from chaos.observer.view import Change, View

_LEASE = "fleetshare"
_RENEWED_WITHIN_SECONDS = 3.5  # a leader renews its Lease every two


class Wait(NamedTuple):
    check: str
    key: Hashable
    """The same for as long as the wait lasts."""
    most_seconds: float
    text: str


class Timed(ABC):
    """Looks at what waits each time that the Lease is renewed."""

    def __init__(self, view: View, findings: Findings) -> None:
        self._view, self._findings = view, findings
        self._term = 0
        """Another begins with each new leader, and after a renewal that was missed."""
        self._holder, self._renewed_at, self._led = "", 0.0, 0.0
        self._since: dict[Hashable, float] = {}
        self._overdue: set[Hashable] = set()

    @abstractmethod
    def _waits(self, now: float) -> Iterator[Wait]: ...

    @property
    def is_waiting(self) -> bool:
        """For something that may yet come in time."""
        return any(each.key not in self._overdue for each in self._waits(time.time()))

    def see(self, change: Change) -> None:
        if change.kind != "leases" or change.manifest["metadata"]["name"] != _LEASE:
            return
        spec = change.manifest["spec"]
        holder, now = spec.get("holderIdentity", ""), seconds(spec["renewTime"])
        if holder == self._holder and now - self._renewed_at <= _RENEWED_WITHIN_SECONDS:
            self._led += now - self._renewed_at
        else:
            self._term += 1
        self._holder, self._renewed_at = holder, now
        waits = list(self._waits(now))
        self._since = {each.key: self._since.get(each.key, self._led) for each in waits}
        self._overdue &= self._since.keys()
        for each in waits:
            waited = self._led - self._since[each.key]
            self._findings.note_wait(each.check, each.most_seconds, waited)
            if waited > each.most_seconds and each.key not in self._overdue:
                self._overdue.add(each.key)
                text = f"{self._view.site}/{each.text}, after {waited:.0f} s with a leader"
                self._findings.violated(each.check, text, change.at)
