"""How large a part of the pool some amounts are. GPUs of all kinds count as one resource, by their worth."""

from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts

WHOLE = 1_000_000
"""The worth of a whole GPU of value 1."""


class Measure:
    def __init__(self, pool: Amounts, worth: Amounts) -> None:
        """`worth` is that of one device, by model, or by plain key where there are no models."""
        self.pool = pool
        self.has_models = any(map(resources.is_model, pool))
        self.kinds: dict[str, list[str]] = {}
        """By plain key: its models, or if it has none, itself."""
        for name in sorted(resources.finest(pool)):
            if resources.is_gpu(name) or resources.is_model(name):
                self.kinds.setdefault(resources.plain(name), []).append(name)
        self.worth = {name: worth.get(name, WHOLE) for names in self.kinds.values() for name in names}
        self.mean = {name: self._mean(names) for name, names in self.kinds.items()}
        """The worth of a device that may be of any model."""
        self._gpus = {name: kinds for name, kinds in self.kinds.items() if resources.is_gpu(name)}
        self.total = sum(self.mean[name] * pool[name] for name in self._gpus)
        apart = {*self._gpus, *filter(resources.is_model, pool)} if len(self.worth) > 1 else ()
        self._others = {name: amount for name, amount in pool.items() if amount and name not in apart}

    def value(self, amounts: Amounts) -> int:
        found = 0
        for name, kinds in self._gpus.items():
            any_model = amounts.get(name, 0)
            for kind in kinds:
                if amount := amounts.get(kind, 0):
                    found, any_model = found + amount * self.worth[kind], any_model - amount
            found += max(0, any_model) * self.mean[name]
        return found

    def value_of(self, key: str) -> float:
        return self.worth.get(key, self.mean.get(key, WHOLE)) / WHOLE

    def gpus(self, amounts: Amounts) -> float:
        """Each counted at its value."""
        return self.value(amounts) / WHOLE / MILLI

    def dominant(self, use: Amounts) -> float:
        sizes = self._others
        most = max((amount / sizes[name] for name, amount in use.items() if name in sizes), default=0)
        return max(most, self.value(use) / self.total) if len(self.worth) > 1 and self.total else most

    def dominant_resource(self, use: Amounts) -> tuple[str, float]:
        """The one that makes `dominant`, with that figure. Of equals a device; empty if `use` has nothing."""
        parts = {name: use.get(name, 0) / size for name, size in self._others.items()}
        if len(self.worth) > 1 and self.total:
            parts[max(self._gpus, key=lambda name: use.get(name, 0))] = self.value(use) / self.total
        plain = [name for name in sorted(parts) if parts[name] and not resources.is_model(name)]
        name = max(plain, key=lambda name: (parts[name], resources.is_device(name)), default="")
        return name, parts.get(name, 0)

    def _mean(self, kinds: list[str]) -> int:
        count = sum(self.pool[name] for name in kinds)
        return sum(self.worth[name] * self.pool[name] for name in kinds) // count if count else WHOLE
