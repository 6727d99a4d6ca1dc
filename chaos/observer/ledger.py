"""The ledger counts no time twice, and has all that the pods had, but for what it says no replica could see.

Each write is judged by what it adds for each tenant, so that a gap elsewhere cannot hide an excess.
"""

import base64
import json
import time
import zlib
from collections import Counter, deque
from math import inf
from typing import NamedTuple

from chaos.observer.findings import Findings
from chaos.observer.objects import Json
from chaos.observer.runs import Runs
from chaos.observer.view import Change

CHECK, TWICE = "ledger", "time counted twice"
_SEEN, _COUNTED = "GPU-seconds that the pods had", "GPU-seconds in the ledgers"
_UNSEEN = "GPU-seconds of pods that were deleted in the ledgers' gaps"
_WRITES = "writes that added to a ledger"
_TOLERANCE = 0.005
_MOST_UNSEEN, _ONE_WRITE = 0.1, 2000
"""Whatever gaps it states, they excuse a tenth, and the GPU-seconds of about one write."""
_LAG_SECONDS = 7  # by which we may hear of a deletion after a replica's list has found it
_LATE_SECONDS = 2  # by which the news of a pod's end may miss a write, or the two sides hear of it apart
_KEPT_SECONDS, _BEHIND_SECONDS = 180, 150


class _Part(NamedTuple):
    start: int
    until: int
    counted: Counter[str]
    """By tenant."""


class Ledger:
    def __init__(self, site: str, findings: Findings) -> None:
        self._site, self._findings, self._runs = site, findings, Runs()
        self._parts: dict[str, _Part] = {}
        """By the record's name."""
        self._gaps: dict[int, float] = {}
        """When each began and ended."""
        self._writes: deque[_Part] = deque()
        """What each added. It is judged once later ones have said which gaps follow it."""
        self._totals = Counter[str]()
        findings.need(TWICE, _WRITES)

    def see(self, change: Change) -> None:
        self._runs.see(change)
        if change.kind == "usagerecords" and not change.is_gone:
            self._written(change.manifest)
            while self._writes and self._writes[0].until < self._until - _KEPT_SECONDS:
                self._judge(oldest := self._writes.popleft())
                self._runs.forget(before := oldest.until - _LATE_SECONDS)
                self._gaps = {a: b for a, b in self._gaps.items() if b >= before}

    def finish(self) -> None:
        while self._writes:
            self._judge(self._writes.popleft())
        self._findings.need(CHECK, _SEEN)
        self._findings.counts.update(self._totals)
        seen, counted, unseen = (self._totals[each] for each in (_SEEN, _COUNTED, _UNSEEN))
        unseen = min(unseen, int(_MOST_UNSEEN * seen) + _ONE_WRITE)
        if not (1 - _TOLERANCE) * seen - unseen <= counted <= (1 + _TOLERANCE) * seen:
            self._violated(CHECK, f"counted {counted} GPU-seconds of {seen}; gaps explain {unseen}")
        if self._until < time.time() - _BEHIND_SECONDS:
            self._violated(CHECK, f"has counted nothing since {_clock(self._until)}")

    @property
    def _until(self) -> int:
        return max((each.until for each in self._parts.values()), default=0)

    def _written(self, record: Json) -> None:
        name, data = (
            record["metadata"]["name"],
            json.loads(zlib.decompress(base64.b64decode(record["spec"]["data"]))),
        )
        new = _Part(data["start"], data["until"], Counter())
        for what, own, borrowed in data.get("rows", ()):
            new.counted[what[0]] += own + borrowed
        old = self._parts.pop(name, None) or _Part(new.start, new.start, Counter())
        if any(max(x.start, new.start) < min(x.until, new.until) for x in self._parts.values()):
            self._violated(TWICE, f"has {name}, which overlaps another part")
        self._parts[name] = new
        for since, end in (each for each in data.get("gaps", ()) if each[1] > old.until):
            # One that the write cuts short may have lasted until it was made.
            self._gaps[since] = (time.time() if end >= new.until else end) + _LAG_SECONDS
        (added := new.counted.copy()).subtract(old.counted)
        if new.until != old.until or any(added.values()):
            self._writes.append(_Part(old.until, new.until, added))
            self._findings.counts[_WRITES] += added.total() > 0

    def _judge(self, write: _Part) -> None:
        start, until, counted = write
        seen, unseen, doubt = Counter[str](), Counter[str](), Counter[str]()
        for run in self._runs.by_uid.values():
            if run.start >= until or run.end < start - _LATE_SECONDS:
                continue
            seen[run.tenant] += int(run.within(start, until))
            gap = min((a for a, b in self._gaps.items() if a <= run.gone <= b), default=inf)
            unseen[run.tenant] += int(run.within(max(start, gap), until))
            is_sure = run.is_stamped and gap == inf and run.end < until - _LATE_SECONDS
            if run.end <= until + _LATE_SECONDS and not is_sure:
                doubt[run.tenant] += run.gpus * _LATE_SECONDS
        self._totals.update({_SEEN: seen.total(), _COUNTED: counted.total(), _UNSEEN: unseen.total()})
        for tenant in {*seen, *counted}:
            text = f"counted {counted[tenant]} GPU-seconds of {tenant}'s {seen[tenant]}"
            text += f" from {_clock(start)} to {_clock(until)}"
            if counted[tenant] > seen[tenant] + doubt[tenant]:
                self._violated(TWICE, text)
            elif counted[tenant] < seen[tenant] - unseen[tenant] - doubt[tenant]:
                self._violated(CHECK, f"{text}; gaps explain {unseen[tenant]}")

    def _violated(self, check: str, text: str) -> None:
        self._findings.violated(check, f"{self._site} {text}", time.monotonic())


def _clock(at: int) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(at))
