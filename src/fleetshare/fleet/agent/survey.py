"""Put the cluster's state into a report. No I/O."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from fleetshare.api.fields import ResourceMap
from fleetshare.api.fleet import Report, Slice, TenantReport
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.idle.watch import idle_gpus
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota.tenants import Gating
from fleetshare.engine import resources
from fleetshare.engine.fleet.split import part_of_fleet
from fleetshare.engine.fleet.values import Work
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.engine.scheduler.view import View
from fleetshare.fleet.agent.keeper import Keeper
from fleetshare.fleet.hub.reports import most

_LONGEST_MESSAGE = 1024


class Survey(NamedTuple):
    state: State
    allocation: Allocation
    view: View | None
    keeper: Keeper
    gating: Gating

    def report(self, slices: Sequence[Slice], confirmed: int) -> tuple[Report, bool]:
        """And whether a slice has yet to come into force. `confirmed` is that of the last report."""
        allocation, worth = self.allocation, self.allocation.snapshot.models.worth
        own, works = self.view.for_the_hub() if self.view else (list(allocation.claims), {})
        whole = {name: amount for name, amount in allocation.pool.items() if not resources.is_storage(name)}
        pool = dict(part_of_fleet(whole, own, allocation.snapshot.policy_spec.fleet_weight, worth))
        works |= self._with_all_that_runs(slices, works)
        # What is limited is reported also if it is not shared here, or its nodes have just lost it.
        unshared = {name for each in works.values() for name in (*each.wanted, *each.passing)} - pool.keys()
        supply = self.state.store.supply().available if unshared else {}
        for name in {*unshared, *map(resources.plain, unshared)} - pool.keys():
            pool[name] = supply.get(name, 0)
        for name in (
            allocation.unbounded & pool.keys()
        ) | unshared:  # the former comes with an autoscaler's nodes
            pool[name] = max(pool[name], sum(each.wanted.get(name, 0) for each in works.values()))

        def shown(amounts: Amounts) -> ResourceMap:
            return {**resources.render({r: min(n, most(r)) for r, n in amounts.items() if r in pool})}

        tenants, serials, pending = [], [0], []
        for each in slices:
            serials.append(serial := max(each.changed, each.lowered))
            if (found := self._problems(each.namespace)) is None:
                pending.append(serial)
            if tenant := self._tenant(each.namespace, works, found or [], shown):
                tenants.append(tenant)
        confirmed = max(confirmed, min(pending) - 1 if pending else max(serials))
        values: ResourceMap = {kind: value for kind, value in worth.items() if kind in pool}
        past = self.state.spending.usage.past
        averages = {
            x.namespace: round(MILLI * sum(past[x.namespace].values())) for x in slices if x.namespace in past
        }
        measured = resources.only_gpus(pool) if allocation.snapshot.policy_spec.idle else {}
        stranded: dict[str, int] = {}
        for name in works:
            resources.raise_to(stranded, self.view.stranded_for(name) if self.view else {})
        report = Report(
            confirmed=confirmed,
            pool=shown(pool),
            worth=values,
            tenants=tuple(tenants),
            idle=shown({**dict.fromkeys(measured, 0), **idle_gpus(self.state, works)}),
            stranded=shown(stranded),
            budgets=tuple(self.state.spending.for_fleet),
            past=averages,
        )
        return report, bool(pending)

    def _with_all_that_runs(self, slices: Iterable[Slice], works: Mapping[str, Work]) -> dict[str, Work]:
        """Pods on nodes that have left the pool are in no share, and still count against a limit."""
        found = {}
        for each in slices:
            if each.limit and (work := works.get(each.namespace)):
                running, passing = self.state.store.used.get(each.namespace, {}), dict(work.passing)
                resources.raise_to(passing, {r: running.get(r, 0) - work.used.get(r, 0) for r in each.limit})
                found[each.namespace] = replace(work, passing=passing)
        return found

    def _problems(self, namespace: str) -> list[Problem] | None:
        """None while releases do not yet follow the namespace's slice, and nothing says that they cannot."""
        if trouble := self.keeper.troubles.get(namespace):
            return [trouble.problem]
        tenant, gating = self.allocation.tenants.get(namespace), self.gating(namespace)
        if tenant is None or tenant.allocator.revision != self.keeper.applied(namespace) or gating is None:
            return None
        return gating + tenant.problems

    def _tenant(
        self,
        namespace: str,
        works: Mapping[str, Work],
        problems: list[Problem],
        shown: Callable[[Amounts], ResourceMap],
    ) -> TenantReport | None:
        work, trouble = works.get(namespace), self.keeper.troubles.get(namespace)
        found = TenantReport(namespace=namespace)
        if work is not None:
            found = TenantReport(
                namespace=namespace,
                used=shown(work.used),
                waiting=shown(self.state.store.waiting.get(namespace, {})),
                wanted=shown(work.wanted),
                usable=shown(work.usable),
                step=shown(work.step),
                since=int(work.since),
                passing=shown(work.passing),
                firm=shown(work.firm),
                firm_wanted=shown(work.firm_wanted),
            )
        if problems:
            message = " ".join(each.message for each in problems)[:_LONGEST_MESSAGE]
            allocator = trouble.allocator if trouble else None
            return msgspec.structs.replace(
                found, allocator=allocator, reason=problems[0].reason, message=message
            )
        return found if work is not None else None
