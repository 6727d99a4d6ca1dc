"""What the checks have looked at, and what they have found wrong."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple


class Violation(NamedTuple):
    check: str
    text: str
    at: float


class Findings:
    def __init__(self, say: Callable[[str], None] = lambda _: None) -> None:
        self._say = say
        self.violations: list[Violation] = []
        self.counts: Counter[str] = Counter()
        self.waits: dict[tuple[str, float], float] = {}
        """The longest, by check and bound."""
        self._needed: dict[str, str] = {}

    def violated(self, check: str, text: str, at: float) -> None:
        self.violations.append(Violation(check, text, at))
        self._say(f"VIOLATED, {check}: {text}")

    def note_wait(self, check: str, bound: float, seconds: float) -> None:
        self.waits[check, bound] = max(seconds, self.waits.get((check, bound), 0))

    def need(self, check: str, *counts: str) -> None:
        """The check has shown nothing unless each of these has happened."""
        self._needed |= dict.fromkeys(counts, check)

    @property
    def idle(self) -> list[tuple[str, str]]:
        """Each check that had nothing to look at, with what it lacked."""
        return [(check, count) for count, check in self._needed.items() if not self.counts[count]]
