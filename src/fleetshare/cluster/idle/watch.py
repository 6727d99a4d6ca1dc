"""Keep in the state which tenants' pods are idle. What is not known to be is not."""

import time
from collections.abc import Container, Iterator

import aiohttp

from fleetshare.api.sharing import Idle
from fleetshare.cluster.cache import stamps
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.live import Idleness
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.idle import prometheus
from fleetshare.cluster.problems import Problem
from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import POD, Key, Kind, Meta
from fleetshare.kube.threads import in_turns
from fleetshare.kube.workqueue import WorkQueue

_SHORTEST_GAP_SECONDS, _LONGEST_GAP_SECONDS, _LOOKS_A_WINDOW = 1, 60, 10
_FIRST_SCRAPE_SECONDS = 300  # a younger pod may have no series yet
_MOST_NAMED = 3


class IdleWatch(Listener):
    """Lasts one term of leadership."""

    def __init__(self, state: State, events: Recorder) -> None:
        self.queue = WorkQueue[None]("idle", self._look)
        self._state, self._events = state, events
        self._settings: Idle | None = None

    async def run(self) -> None:
        self._follow()
        try:
            async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as self._session:
                with self._state.listening(self):
                    await self.queue.run()
        finally:
            self._state.idleness = Idleness()

    def status_changed(self, kind: Kind, name: str) -> None:
        self._follow()

    def _follow(self) -> None:
        if (settings := self._state.policy_spec.idle) != self._settings:
            self._settings = settings
            self._state.set_idleness(Idleness())
            self.queue.add(None)

    async def _look(self, _: None) -> float | None:
        if (settings := self._settings) is None:
            return None
        window = max(1, stamps.runtime(settings.after))
        try:
            found = await self._judge(
                settings, window, await prometheus.activity(self._session, settings.prometheus_url, window)
            )
        except prometheus.QueryError as error:
            text = f"{error}, so nothing counts as idle; check spec.idle.prometheusURL."
            found = Idleness({}, Problem("IdleUnknown", text))
        if settings == self._settings:
            for uid in found.pods.keys() - self._state.idleness.pods.keys():
                self._announce(found.pods[uid], uid, settings)
            self._state.set_idleness(found)
        return min(max(window / _LOOKS_A_WINDOW, _SHORTEST_GAP_SECONDS), _LONGEST_GAP_SECONDS)

    async def _judge(self, settings: Idle, window: float, seen: prometheus.Activity) -> Idleness:
        now, idle, unseen = time.time(), dict[str, Key](), list[str]()
        async for key, pod in in_turns(self._with_gpus()):
            age, gpus = now - (pod.started or now), _devices(pod)
            if seen.present[key] < gpus:
                unseen += ["/".join(key)] * (age >= min(window, _FIRST_SCRAPE_SECONDS))
            elif age >= window and seen.watched[key] >= gpus and seen.highest.get(key, 100) < settings.below:
                idle[pod.uid] = key
        if not unseen:
            return Idleness(idle)
        names = ", ".join(sorted(unseen)[:_MOST_NAMED]) + f" and {len(unseen) - _MOST_NAMED} more" * (
            len(unseen) > _MOST_NAMED
        )
        text = (
            f"Prometheus has no series for the GPUs of pod {names}, so those never count as idle; check "
            "that it scrapes the DCGM exporter of each node, with DCGM_EXPORTER_KUBERNETES=true."
        )
        return Idleness(idle, Problem("IdleUnknown", text))

    def _with_gpus(self) -> Iterator[tuple[Key, Consumer]]:
        for namespace in list(self._state.allocators):
            for name, pod in list(self._state.store.pods.get(namespace, {}).items()):
                if pod.node and not pod.charged_until and any(map(resources.is_gpu, pod.requests)):
                    yield (namespace, name), pod

    def _announce(self, key: Key, uid: str, settings: Idle) -> None:
        text = f"Its GPUs have been under {settings.below:g}% busy for {settings.after}."
        if settings.action == "Reclaim" and key[0] in self._state.queues:
            text += " If it can be reclaimed, it is evicted once another job waits for them."
        self._events.record(POD, Meta(key[1], key[0], uid), "Idle", text, warning=True)


def idle_gpus(state: State, tenants: Container[str]) -> Amounts:
    """Of these together."""
    pods = (state.store.find(*key, uid) for uid, key in state.idleness.pods.items() if key[0] in tenants)
    return resources.only_gpus(resources.total(*(each.requests for each in pods if each)))


def _devices(pod: Consumer) -> int:
    """How many series it must have. Time-sliced replicas may all be of one GPU."""
    own = resources.only_gpus(resources.without_models(pod.requests))
    return sum(1 if name.endswith(".shared") else -(-amount // MILLI) for name, amount in own.items())
