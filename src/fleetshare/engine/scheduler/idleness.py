"""Take back idle GPUs for any job that waits, whatever the shares."""

from collections.abc import Iterator

from fleetshare.engine import resources
from fleetshare.engine.scheduler.pods import Record
from fleetshare.engine.scheduler.queues import Queue
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.victims import Reclaim
from fleetshare.engine.scheduler.workloads import unit_of


def victims(store: Store) -> dict[Record, None]:
    """The idle pods whose eviction takes no GPU that works, and those that would go with them."""
    found, seen = dict[Record, None](), set[Record]()
    for record in store.idle if store.tree.rules.evict_idle else ():
        if record not in seen:
            unit = unit_of(record)
            if all(each.alike.is_idle or not resources.only_gpus(each.requests) for each in unit):
                found |= dict.fromkeys(unit)
            seen.update(unit if record in found or not record.alike.goes_last else ())
    return found


class ForIdleness(Reclaim):
    """Its `guests` are the idle pods. Those of the request's own tenant make room under its limits too."""

    @property
    def due(self) -> float:
        return self.since

    def shortages(self) -> Iterator[tuple[Queue, list[str]]]:
        yield from self._own_shortages()
        yield from super().shortages()
