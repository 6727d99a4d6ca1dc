"""The pods with GPUs that have lately ended. Every replica keeps them, so a new leader can count them."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import floor, inf
from typing import NamedTuple

import msgspec

from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.replacements import Replacements
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Key

KEPT_SECONDS, _MOST_KEPT = 600, 100_000


class Run(NamedTuple):
    namespace: str
    pod: Consumer
    ended: float
    noted: float
    has_model: bool
    """False for one that was first seen on its node when it had ended, perhaps before that node was."""


class Runs:
    def __init__(
        self,
        find: Callable[[str, str, str], Consumer | None],
        replacements: Replacements,
        has_budget: Callable[[str], bool],
    ) -> None:
        """`find` gives a pod that is cached, by its namespace, name and UID."""
        self.ended: OrderedDict[str, Run] = OrderedDict()
        """By UID."""
        self.gaps: deque[tuple[float, float]] = deque(maxlen=100)
        """The times in which a pod could end and be deleted unseen."""
        self.forgotten_until = 0.0
        self._find, self._heard_until = find, inf
        self._replacements, self._has_budget = replacements, has_budget
        self._on_lost_nodes: dict[str, Amounts] = {}

    @contextmanager
    def listing(self, heard_until: float) -> Iterator[None]:
        """A pod that a list lacks counts until it was last known to be there."""
        self.gaps.append((heard_until, time.time()))
        self._heard_until = heard_until
        try:
            yield
        finally:
            self._heard_until = inf

    def finished(self, wire: PodWire) -> None:
        """It has succeeded or failed, and says when."""
        meta, status = wire.metadata, wire.status
        if not wire.spec.node_name or meta.uid in self.ended:
            return
        known = self._find(meta.namespace, meta.name, meta.uid)
        bound = known if known and known.node else None  # or the time that it waited would count
        pod = bound or pods.read(
            msgspec.structs.replace(wire, status=msgspec.structs.replace(status, phase=""))
        )
        if pod and (_has_gpus(pod) or (not bound and pod.claimed and pod.claimed.allowance)):
            ended = min(wire.ended_at, floor(time.time()))  # its node's clock may be ahead
            self._note(meta.namespace, pod, ended, has_model=bound is not None)
            has_failed = status.phase == "Failed" and self._has_budget(meta.namespace)
            if has_failed and known and known.charged_until is None:
                on_node = msgspec.structs.replace(known, node=pod.node, started=pod.started)
                self._replacements.lost(meta.namespace, on_node)

    def changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        is_same, follows = old is not None and new is not None and old.uid == new.uid, self._replacements
        if old and not old.traits.expected and _has_gpus(old):
            is_unheard = not is_same and old.uid not in self.ended
            if is_unheard and old.node:
                self._note(key[0], old, floor(min(time.time(), self._heard_until)), has_model=True)
            is_going = is_unheard or (is_same and new is not None and new.charged_until)
            if is_going and old.charged_until is None and self._has_budget(key[0]):
                follows.lost(key[0], old)
            if not is_same:
                follows.forget(old.uid)
                self._on_lost_nodes.pop(old.uid, None)
            elif (
                new
                and old.node
                and len(new.requests) < len(old.requests)
                and resources.only_models(old.requests)
            ):
                self._on_lost_nodes[old.uid] = old.requests
        if new and not is_same and not new.traits.expected and _has_gpus(new) and self._has_budget(key[0]):
            follows.arrived(key[0], new)

    def requests(self, pod: Consumer) -> Amounts:
        """With the model that its node had, if that is gone."""
        return self._on_lost_nodes.get(pod.uid, pod.requests)

    def _note(self, namespace: str, pod: Consumer, ended: float, *, has_model: bool) -> None:
        now = time.time()
        pod = msgspec.structs.replace(pod, requests=self.requests(pod))
        self.ended[pod.uid] = Run(namespace, pod, ended, now, has_model)
        while (first := next(iter(self.ended.values()))).noted < now - KEPT_SECONDS or len(
            self.ended
        ) > _MOST_KEPT:
            self.forgotten_until = max(self.forgotten_until, first.ended)
            self.ended.popitem(last=False)


def _has_gpus(pod: Consumer) -> bool:
    return any(map(resources.is_gpu, pod.requests))
