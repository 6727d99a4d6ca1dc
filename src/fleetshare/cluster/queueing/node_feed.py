"""The nodes of which the scheduler has yet to be told.

A node's room is used only once it is in the shares, or the first to ask would take it all.
"""

import time
from collections.abc import Mapping

from fleetshare.cluster.cache import failures
from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import inputs
from fleetshare.engine.scheduler import Scheduler
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import NODE, Meta
from fleetshare.kube.threads import in_turns

_SUSPECTS_SECONDS = 30  # between looks for a pod that has run well on one


class NodeFeed:
    def __init__(self, state: State, events: Recorder) -> None:
        self.suspects_until = 0.0
        self._state, self._events = state, events
        self._suspects: set[str] = set()
        self._selector: Mapping[str, str] = {}
        self._due: dict[str, None] = {}
        self._unshared: dict[str, bool] = {}
        """Those that the pool may not have yet, each with whether the next allocation surely will."""

    def allocated(self, selector: Mapping[str, str], *, is_first: bool, is_current: bool) -> None:
        if is_first:
            self._unshared = dict.fromkeys(self._state.store.nodes, False) | self._unshared
        if selector != self._selector:
            self._unshared = dict.fromkeys(self._state.store.nodes, True) | self._unshared
            self._selector = selector
        for name, is_shared in list(self._unshared.items()):
            self._unshared[name] = True
            if is_shared or is_current:
                del self._unshared[name]
                self._due[name] = None

    def changed(self, name: str, node: Node | None, *, is_current: bool) -> bool:
        """Return whether it is due."""
        if node is not None and node.open and not is_current:
            self._unshared[name] = False
            return False
        self._due[name] = None
        return True

    def note_suspects(self) -> None:
        if (now := time.time()) < self.suspects_until:
            return
        found, self.suspects_until = self._state.suspect_nodes(now), now + _SUSPECTS_SECONDS
        for name in found.keys() - self._suspects:
            text = f"{failures.describe(found[name])}. It is chosen last, until a pod runs well on it."
            self._events.record(NODE, Meta(name, "", name), "PodsFailing", text, warning=True)
        self._due |= dict.fromkeys(sorted(found.keys() ^ self._suspects))
        self._suspects = set(found)

    def take(self) -> dict[str, Node | None]:
        found, self._due = {name: self._state.store.nodes.get(name) for name in self._due}, {}
        return found

    async def put(self, scheduler: Scheduler, taken: Mapping[str, Node | None]) -> None:
        async for name, node in in_turns(taken.items()):
            if node is None:
                scheduler.remove_node(name)
            else:
                spec = inputs.node(name, node, is_suspect=name in self._suspects)
                labels = None if spec else inputs.labels_of(name, node)
                scheduler.set_node(name, spec, pooled=node.is_selected(self._selector), labels=labels)
