"""The controller's Prometheus metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from fleetshare.admission.gatekeeper import Gatekeeper
from fleetshare.admission.identity import Identity
from fleetshare.admission.server import Server
from fleetshare.cluster.cache.metering import Metering
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.queueing.tallies import Tallies
from fleetshare.cluster.quota.reconciler import QuotaReconciler
from fleetshare.engine.quantity import MILLI
from fleetshare.fleet.agent.link import Link
from fleetshare.kube.workqueue import WorkQueue
from fleetshare.runtime import tenant_metrics
from fleetshare.runtime.metrics import (
    UNITS,
    Sample,
    counter,
    gauge,
    of_budgets,
    of_queues,
    of_replica,
    registry_of,
)


class Term(NamedTuple):
    """The parts of a leader that have figures."""

    quota_reconciler: QuotaReconciler
    tallies: Tallies
    metering: Metering
    queues: Sequence[WorkQueue[Any]]


class Metrics(Collector):
    def __init__(self, watcher: Watcher, gatekeeper: Gatekeeper, server: Server, identity: Identity) -> None:
        self._watcher, self._gatekeeper, self._server, self._identity = watcher, gatekeeper, server, identity
        self._term: Term | None = None
        self.link: Link | None = None
        self.is_leading = False
        self._registry = registry_of(self)

    @contextmanager
    def leading(self, term: Term) -> Iterator[None]:
        self._term = term
        try:
            yield
        finally:
            self._term = None

    def collect(self) -> Iterator[Metric]:
        state, term = self._watcher.state, self._term
        yield from self._of_admission()
        yield from of_replica(self.is_leading, self._watcher.informers)
        yield gauge("paused", "1 while Fleetshare is paused.", [], [([], state.paused)])
        if term is None or (allocation := term.quota_reconciler.allocation) is None:
            return
        yield from of_queues([*term.queues, *(self.link.queues if self.link else ())])
        if link := self.link:
            yield gauge("hub_up", "1 while the agent's heartbeats reach the hub.", [], [([], link.is_up)])
            yield counter("reports", "Reports written to the hub.", [], [([], link.reports)])
        yield gauge(
            "division_seconds",
            "How long the last division took.",
            [],
            [([], term.quota_reconciler.division_seconds)],
        )
        pool = (([resource], amount / MILLI) for resource, amount in allocation.pool.items())
        yield gauge("pool", f"What there is to share, {UNITS}", ["resource"], pool)
        yield counter("releases", "Pods released from a queue.", [], [([], term.tallies.releases.total())])
        yield counter("evictions", "Pods evicted.", [], [([], term.tallies.evictions.total())])
        yield from term.tallies.waits.collect()
        yield from of_budgets(state.spending.standings)

    def scrape(self) -> Iterator[Metric]:
        yield from list(self._registry.collect())
        if (term := self._term) and (allocation := term.quota_reconciler.allocation):
            yield from tenant_metrics.collect(self._watcher.state, allocation, term.tallies, term.metering)

    def _of_admission(self) -> Iterator[Metric]:
        outcomes, stored = self._gatekeeper.outcomes, self._identity.stored
        reviews = (([each], outcomes[each]) for each in ("allowed", "refused", "undecided"))
        writes = (([each], outcomes[each]) for each in ("written", "conflict"))
        yield counter("reviews", "Admission reviews answered.", ["outcome"], reviews)
        yield counter("reservation_writes", "Writes of reservations.", ["outcome"], writes)
        yield from self._server.seconds.collect()
        expiry: list[Sample] = [([], stored.expires_at.timestamp())] if stored and stored.pair else []
        yield gauge(
            "certificate_expiry_timestamp_seconds", "When the webhook's certificate expires.", [], expiry
        )
