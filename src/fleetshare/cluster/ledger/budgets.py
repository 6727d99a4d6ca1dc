"""Hold what is spent against each budget, and leave in the state all that follows from the ledger."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable

from fleetshare.api.fleet import BudgetReport
from fleetshare.api.sharing import ALLOCATOR, GROUP
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config import budgets
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.ledger import budget_status
from fleetshare.cluster.ledger.keeper import EVERY_SECONDS, Keeper, Totals, add_up
from fleetshare.cluster.ledger.meter import Rows
from fleetshare.cluster.status import StatusWriter
from fleetshare.engine import usage
from fleetshare.engine.usage import Budget, Standing, Usage
from fleetshare.kube.events import Recorder
from fleetshare.kube.threads import in_turns, until_set
from fleetshare.kube.workqueue import WorkQueue

_LOOK_SECONDS, _REST_FOR_WORK, _LONGEST_REST_SECONDS = 2, 20, 20
_READ_SECONDS = 5


class Budgets:
    def __init__(self, state: State, keeper: Keeper, status: StatusWriter, events: Recorder) -> None:
        self.queue = WorkQueue[tuple[str, str]]("spending", self._write_status, workers=2)
        self.is_known = asyncio.Event()
        self._state, self._keeper, self._status, self._events = state, keeper, status, events
        self._standings: dict[tuple[str, str], Standing] = {}
        """By kind, and namespace or name."""
        self._reported: dict[str, tuple[BudgetReport, float]] = {}
        self._woken = asyncio.Event()

    def wake(self, *_: object) -> None:
        self._woken.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self.queue.run())
            await until_set(self._keeper.is_read, _READ_SECONDS)
            while True:
                self._woken.clear()
                began, has_budgets = time.monotonic(), False
                if allocation := self._keeper.allocation:
                    has_budgets = await self._look(allocation, time.time())
                    self.is_known.set()
                await asyncio.sleep(min(_REST_FOR_WORK * (time.monotonic() - began), _LONGEST_REST_SECONDS))
                await until_set(self._woken, _LOOK_SECONDS if has_budgets else EVERY_SECONDS)

    async def _look(self, allocation: Allocation, now: float) -> bool:
        spending, memory, own = self._state.spending, self._keeper.memory, list(budgets.of(allocation))
        of_fleet = memory.of_fleet if spending.of_fleet is None else spending.of_fleet
        fleets = [budgets.read(each.owner, each.terms, each.namespaces) for each in of_fleet]
        groups = [each.subject.meta.name * (each.definition is GROUP) for each in own] + [""] * len(fleets)
        found = await self._stand([each.budget for each in own] + fleets, groups, now)
        if not self._keeper.until:  # it cannot be read, so what an earlier leader has shown holds
            found[: len(own)] = map(budget_status.as_shown, found[:], (each.subject for each in own))
        spending.standings, spending.for_fleet, whole = found[: len(own)], [], list[Standing]()
        for told, here in zip(of_fleet, found[len(own) :], strict=True):
            spent, gpus = (
                {key: round(n) for key, n in each.items() if n} for each in (here.spent, here.gpus)
            )
            report = BudgetReport(owner=told.owner, resets=int(here.resets), spent=spent, gpus=gpus)
            spending.for_fleet.append(self._to_report(report, here.budget, now))
            elsewhere = told.elsewhere if told.resets == here.resets else {}
            whole.append(
                here._replace(spent={key: n + elsewhere.get(key, 0) for key, n in here.spent.items()})
            )
        before = {**spending.usage.spent, **memory.spent}
        spent_by_tenant = usage.spent_by_tenant([*spending.standings, *whole], before, now)
        spending.usage = Usage(
            memory.averages.past,
            memory.credit if spending.credit is None else spending.credit,
            spent_by_tenant,
        )
        spending.is_judged = True
        self._state.note_usage()

        keys = ((each.definition.kind, each.subject.meta.namespace or each.subject.meta.name) for each in own)
        self._standings = dict(zip(keys, spending.standings, strict=True))
        shown = [
            (ALLOCATOR.kind, name) for name, x in self._state.allocators.items() if "budget" in x[0].status
        ]
        shown += [(GROUP.kind, name) for name, each in self._state.groups.items() if "budget" in each.status]
        for key in {*self._standings, *shown}:
            self.queue.add(key)
        return bool(found)

    def _to_report(self, new: BudgetReport, budget: Budget, now: float) -> BudgetReport:
        """The last, for a minute, unless a hundredth of the budget has been spent since."""
        old, at = self._reported.get(new.owner, (new, 0))
        moved = (
            abs(new.spent.get(key, 0) - old.spent.get(key, 0)) > n * usage.HOUR / 100_000
            for key, n in budget.hours.items()
        )
        if now >= at + EVERY_SECONDS or old.resets != new.resets or any(moved):
            self._reported[new.owner] = new, now
        return self._reported[new.owner][0]

    async def _stand(self, all_budgets: list[Budget], groups: list[str], now: float) -> list[Standing]:
        """A group has spent what was used in it, also by tenants that have left."""
        keeper, since = self._keeper, dict[int, Totals]()
        tenants = {name for each in all_budgets for name in each.tenants}
        until = -1
        while until != (until := keeper.until or int(now)):  # it may write meanwhile
            since = {}
            for start in {max(until, int(usage.period_of(each.period, now)[0])) for each in all_budgets}:
                async for _ in in_turns(keeper.meter.count(start, int(now), rows := Rows(), tenants)):
                    pass
                add_up(since.setdefault(start, {}), rows)
        found = []
        for budget, group in zip(all_budgets, groups, strict=True):
            began, resets = usage.period_of(budget.period, now)
            stored = keeper.totals.get(budget.period, {}) if until >= began else {}
            used = _sum((stored, since[max(until, int(began))]), budget.tenants, group)
            found.append(
                Standing(budget, budget.of(used), budget.of(keeper.meter.in_use(budget.tenants)), resets)
            )
        return found

    async def _write_status(self, key: tuple[str, str]) -> None:
        state, (kind, name), now = self._state, key, time.time()
        definition = GROUP if kind == GROUP.kind else ALLOCATOR
        subject = (
            state.groups.get(name) if kind == GROUP.kind else next(iter(state.allocators.get(name, ())), None)
        )
        if subject is not None:
            standing, old = self._standings.get(key), subject.status.get("budget")
            await self._status.write(
                definition, subject, {"budget": budget_status.figures(standing, old, now)}, None
            )
            budget_status.announce(self._events, custom.kind(definition), subject, standing, old, now)


def _sum(parts: Iterable[Totals], tenants: Iterable[str], group: str) -> Counter[str]:
    found: Counter[str] = Counter()
    for totals in parts:
        for own in totals.values() if group else (totals.get(each, {}) for each in tenants):
            for (groups, key), seconds in own.items():
                found[key] += seconds * (not group or group in groups.split("/"))
    return found
