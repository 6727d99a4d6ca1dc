"""The leader's count of GPU-seconds. A pod counts while it is bound. Own and borrowed ones count apart."""

import time
from collections import defaultdict

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.engine import borrowing, resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Key


class Meter:
    """Of one tenant. Time is added up whenever a rate is about to change, so no sampling blurs it."""

    def __init__(self, now: float) -> None:
        self.bound: dict[str, int] = {}
        self.own: Amounts | None = None
        """None for a tenant that cannot borrow."""
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)
        """By resource or model, and by `own` or `borrowed`."""
        self._since = now

    def catch_up(self, now: float) -> None:
        lent, span = borrowing.borrowed(self.bound, self.own or {}), now - self._since
        for name in resources.finest(self.bound):
            self.seconds[name, "own"] += span * (self.bound[name] - lent.get(name, 0)) / MILLI
            self.seconds[name, "borrowed"] += span * lent.get(name, 0) / MILLI
        self._since = now


class Metering(Listener):
    """Lasts one term of leadership."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._meters: dict[str, Meter] = {}

    def read(self, namespace: str) -> dict[tuple[str, str], float]:
        if (meter := self._meters.get(namespace)) is None:
            return {}
        meter.catch_up(time.monotonic())
        return meter.seconds

    def allocated(self, allocation: Allocation) -> None:
        now, before, self._meters = time.monotonic(), self._meters, {}
        for namespace, tenant in allocation.tenants.items():
            meter = self._meters[namespace] = before.get(namespace) or Meter(now)
            if namespace not in before:
                meter.bound = resources.only_gpus(self._state.store.used.get(namespace, {}))
                for pod in self._state.store.pods.get(namespace, {}).values() if meter.bound else ():
                    if not (pod.node or pod.gated):
                        resources.add(meter.bound, resources.only_gpus(pod.requests), -1)
            if namespace in before and meter.own != tenant.own_gpus:
                meter.catch_up(now)
            meter.own = tenant.own_gpus

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if old and new and old.requests is new.requests and old.node == new.node:
            return
        if (meter := self._meters.get(key[0])) and (before := _gpus(old)) != (after := _gpus(new)):
            meter.catch_up(time.monotonic())
            resources.add(meter.bound, before, -1)
            resources.add(meter.bound, after)


def _gpus(pod: Consumer | None) -> Amounts:
    return resources.only_gpus(pod.requests) if pod and pod.node else {}
