"""What a run comes to."""

from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from chaos.health import JUDGED_FROM_MINUTES
from chaos.observer.findings import Findings

_MOST_SHOWN = 5  # of each check's violations


class Outcome(NamedTuple):
    began: float
    faults: Counter[str]
    findings: Findings
    takeovers: dict[str, list[float]]
    memory: list[str]

    @property
    def violated(self) -> Counter[str]:
        return Counter(each.check for each in self.findings.violations)

    @property
    def has_passed(self) -> bool:
        return not self.findings.violations and not self.findings.idle

    def lines(self) -> Iterator[str]:
        for title, counts in (("Faults", self.faults), ("Seen", self.findings.counts)):
            yield title
            yield from (f"{count:8}  {what}" for what, count in sorted(counts.items()) if count)
        yield "Takeovers"
        for how, seconds in self.takeovers.items():
            if seconds:
                times = f"median {median(seconds):.2f} s, longest {max(seconds):.2f} s"
                yield f"{len(seconds):8}  after a {how}: {times}"
        yield "Longest waits, in seconds with a leader"
        for (check, bound), longest in sorted(self.findings.waits.items()):
            yield f"{longest:8.0f}  {check}, of at most {bound:g}"
        yield f"Memory, in each replica's longest life (judged from {JUDGED_FROM_MINUTES} minutes on)"
        yield from (f"{'':8}  {each}" for each in self.memory)
        for check, count in self.violated.items():
            yield f"VIOLATED: {check} ({count})"
            found = [each for each in self.findings.violations if each.check == check][:_MOST_SHOWN]
            yield from (f"{each.at - self.began:6.1f} s  {each.text}" for each in found)
        for check, lacking in self.findings.idle:
            yield f"NOT TESTED: {check}, as there were no {lacking}"
