"""In place of the ledger: meter a simulation's pods, and tell its scheduler what follows."""

from collections import Counter
from collections.abc import Sequence

from fleetshare.engine import resources, usage
from fleetshare.engine.measure import Measure
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.scheduler.model import Pod, Rules
from fleetshare.engine.usage import Averages, Budget, Standing, Usage

EVERY_SECONDS = 300


class Meter:
    def __init__(self, rules: Rules, budgets: Sequence[Budget]) -> None:
        self.is_needed, self.usage = bool(rules.half_life or budgets), Usage()
        self._half_life, self._budgets, self._measure = (
            rules.half_life,
            budgets,
            Measure(rules.pool, rules.worth),
        )
        self._averages = Averages(0, until=0)
        self._bound: Counter[tuple[str, str, str]] = Counter()
        self._seconds: dict[tuple[str, str, str], float] = {}
        """Both by tenant, user and key. The second is as if all that is bound had run from time 0."""
        self._read: dict[tuple[str, str, str], float] = {}
        self._spent: list[tuple[float, Counter[str]]] = [(0, Counter()) for _ in budgets]

    def count(self, pod: Pod, sign: int, now: float) -> None:
        for key in resources.finest(resources.only_gpus(pod.requests)) if pod.node and self.is_needed else ():
            gpus, whose = sign * pod.requests[key] // MILLI, (pod.namespace, pod.user, key)
            self._bound[whose] += gpus
            self._seconds[whose] = self._seconds.get(whose, 0) - gpus * now

    def read(self, now: float) -> Usage:
        totals = {whose: seconds + self._bound[whose] * now for whose, seconds in self._seconds.items()}
        used, self._read = {x: n - self._read.get(x, 0) for x, n in totals.items()}, totals
        if self._half_life:
            valued = ((x[0], x[1], n * self._measure.value_of(x[2])) for x, n in used.items() if n > 0)
            self._averages = self._averages.after(valued, now, self._half_life)
        standings = []
        for index, budget in enumerate(self._budgets):
            (resets, spent), end = self._spent[index], usage.period_of(budget.period, now)[1]
            for (tenant, _, key), seconds in used.items():
                spent[key] += round(seconds) * (tenant in budget.tenants)
            self._spent[index] = end, spent if resets in (0, end) else Counter()
            standings.append(Standing(budget, budget.of(self._spent[index][1]), {}, end))
        self.usage = Usage(self._averages.past, spent=usage.spent_by_tenant(standings, self.usage.spent, now))
        return self.usage
