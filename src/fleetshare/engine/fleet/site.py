"""One cluster during a split. Each market cuts down what its tenants want, until that is their slices."""

from collections.abc import Iterable, Mapping

from fleetshare.engine import resources
from fleetshare.engine.fleet.values import Work
from fleetshare.engine.resources import Amounts


class Site:
    """All is by tenant."""

    def __init__(
        self,
        pool: Amounts,
        work: Mapping[str, Work],
        before: Mapping[str, Amounts],
        promised: Mapping[str, frozenset[str]],
    ) -> None:
        """`promised` has every tenant of the fleet, with the resources of which it has a guarantee."""
        self.work, self.before, self._promised = work, before, promised
        wanted = {tenant: own.wanted for tenant, own in work.items() if own.wanted and tenant in promised}
        if not pool.keys() >= set().union(*wanted.values()):
            wanted = {tenant: {r: n for r, n in own.items() if r in pool} for tenant, own in wanted.items()}
        self.wanted, self.amounts = wanted, dict(wanted)
        self._present = {tenant for tenant, own in work.items() if own.used or own.firm}

    def start_again(self, but: Iterable[str]) -> None:
        self.amounts = self.wanted | {tenant: self.amounts.get(tenant, {}) for tenant in but}

    def slices(self) -> dict[str, Amounts]:
        return {
            tenant: own
            for tenant, each in self.amounts.items()
            if (own := each if all(each.values()) else {r: n for r, n in each.items() if n})
        }

    def cut_down(self, given: Mapping[str, Amounts]) -> list[str]:
        """Give tenants these, and of the rest as much as goes with them. Return those that wanted more."""
        short, amounts, present, promised = [], self.amounts, self._present, self._promised
        for tenant, own in given.items():
            if not any(own.values()) and tenant not in present and own.keys() >= promised[tenant]:
                del amounts[tenant]
                short.append(tenant)
            elif self._cut_down(tenant, own):
                short.append(tenant)
        return short

    def _cut_down(self, tenant: str, given: Amounts) -> bool:
        wanted, work, got, asked, held = self.amounts[tenant], self.work[tenant], 0, 0, 0
        for name, amount in given.items():
            if not resources.is_model(name):
                got, asked, held = got + amount, asked + wanted[name], held + work.used.get(name, 0)
        self.amounts[tenant] = amounts = {**wanted, **given}
        if got >= asked:
            return False
        promised = self._promised[tenant]
        for name, amount in wanted.items():
            if name not in given and not (promised and resources.plain(name) in promised):
                running = min(amount, work.used.get(name, 0))
                if got < held:
                    amount = running * got // min(held, asked)
                else:
                    amount = running + (amount - running) * (got - held) // (asked - held)
                amounts[name] = max(amount - amount % resources.grain(name), work.firm.get(name, 0))
        return True
