"""What the controller's and the hub's Prometheus metrics share. Most are read off the state when scraped."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fleetshare.engine.quantity import MILLI
from fleetshare.engine.usage import HOUR, Standing
from fleetshare.kube.informer import Informer
from fleetshare.kube.workqueue import WorkQueue

UNITS = "in cores, bytes or devices."
Sample = tuple[Sequence[str], float]
_Family = TypeVar("_Family", GaugeMetricFamily, CounterMetricFamily)


def gauge(name: str, text: str, labels: Sequence[str], samples: Iterable[Sample] = ()) -> GaugeMetricFamily:
    return _filled(GaugeMetricFamily(f"fleetshare_{name}", text, labels=labels), samples)


def counter(
    name: str, text: str, labels: Sequence[str], samples: Iterable[Sample] = ()
) -> CounterMetricFamily:
    return _filled(CounterMetricFamily(f"fleetshare_{name}", text, labels=labels), samples)


def _filled(family: _Family, samples: Iterable[Sample]) -> _Family:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family


def registry_of(collector: Collector) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(collector)
    return registry


def of_replica(is_leading: bool, informers: Mapping[str, Informer[Any]]) -> Iterator[Metric]:
    yield gauge("leader", "1 on the replica that leads.", [], [([], is_leading)])
    yield gauge(
        "watch_up",
        "1 while a kind is being watched.",
        ["kind"],
        (([k], i.watching) for k, i in informers.items()),
    )


def of_queues(queues: Sequence[WorkQueue[Any]]) -> Iterator[Metric]:
    yield gauge(
        "queue_depth", "Keys waiting to be reconciled.", ["queue"], (([q.name], len(q)) for q in queues)
    )
    yield counter("reconciles", "Reconciles begun.", ["queue"], (([q.name], q.reconciles) for q in queues))
    yield counter(
        "reconcile_failures",
        "Reconciles that failed.",
        ["queue"],
        (([q.name], q.failures) for q in queues),
    )


def of_budgets(standings: Iterable[Standing]) -> Iterator[Metric]:
    labels = ["kind", "name", "resource"]
    whole = gauge("budget_gpu_hours", "A budget, for each period.", labels)
    spent = gauge("budget_spent_gpu_hours", "What is spent of it in this period.", labels)
    ends = gauge("budget_runs_out_timestamp_seconds", "When it runs out at the present use.", labels[:2])
    for each in standings:
        owner = each.budget.owner.split()
        for key, hours in each.budget.hours.items():
            whole.add_metric([*owner, key], hours / MILLI)
            spent.add_metric([*owner, key], each.spent.get(key, 0) / HOUR)
        if at := each.runs_out(time.time()):
            ends.add_metric(owner, at)
    yield from (whole, spent, ends)
