"""Bring the stored nodes and pods up to date, when what decides their models or their devices has changed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.cache.store import Store
from fleetshare.cluster.devices.claims import Claim, DeviceClass, Spec
from fleetshare.cluster.devices.slices import Slice
from fleetshare.cluster.models.charging import Models, Stale
from fleetshare.kube.kinds import Key


class Recharger:
    def __init__(
        self,
        models: Models,
        store: Store,
        tell: Callable[[Callable[[Listener], None]], None],
        change_pod: Callable[[Key, Consumer, Consumer], None],
    ) -> None:
        self._models, self._store, self._tell, self._change_pod = models, store, tell, change_pod
        self._put_off: dict[Key, None] | None = None

    def put_node(self, name: str, node: Node | None) -> None:
        self._resupply(partial(self._models.set_node, name, node))

    def put_slice(self, key: Key, old: Slice | None, new: Slice | None) -> None:
        self._resupply(partial(self._models.set_slice, key[1], old, new))

    def put_class(self, key: Key, _: object, new: DeviceClass | None) -> None:
        self._resupply(partial(self._models.set_class, key[1], new))
        self._tell(lambda each: each.limits_changed())

    def put_template(self, key: Key, _: object, new: Spec | None) -> None:
        self.pods(self._models.devices.put_template(key, new))

    def put_claim(self, key: Key, _: object, new: Claim | None) -> None:
        self.pods(self._models.devices.put_claim(key, new))

    def nodes_and_pods(self, stale: Stale) -> None:
        for name in stale.nodes:
            if (node := self._models.catalog.with_models(name)) != self._store.nodes.get(name):
                self._change_node(name, node)
        self.pods(stale.pods)

    def pods(self, keys: Iterable[Key]) -> None:
        if self._put_off is not None:
            self._put_off.update(dict.fromkeys(keys))
            return
        for key in keys:
            old = self._store.pods[key[0]][key[1]]
            if (new := self._models.charged(old)) != old:
                self._change_pod(key, old, new)

    @contextmanager
    def listing(self, _: float) -> Iterator[None]:
        """Each of a list's nodes or slices may bear on every pod. Those are charged anew once, at its end."""
        stale = self._put_off = dict[Key, None]()
        try:
            yield
        finally:
            self._put_off = None
            self.pods(stale)

    def _change_node(self, name: str, node: Node | None) -> None:
        if self._store.set_node(name, node):
            self._tell(lambda each: each.rules_changed())
        self._tell(lambda each: each.node_changed(name, node))

    def _resupply(self, change: Callable[[], Stale]) -> None:
        catalog, inventory = self._models.catalog, self._models.devices.inventory
        before, stale = (catalog.facts(), inventory.claimable), change()
        if (catalog.facts(), inventory.claimable) != before:
            self._tell(lambda each: each.rules_changed())
        self.nodes_and_pods(stale)
