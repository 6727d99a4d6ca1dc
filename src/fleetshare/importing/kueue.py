"""Kueue's objects, checked as far as we read them. What is always carried over is taken here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from fleetshare.api import validation
from fleetshare.api.labels import LABEL_KEY, LABEL_VALUE, LabelSelector
from fleetshare.cluster.quota import quota_keys
from fleetshare.engine import quantity, resources
from fleetshare.engine.selectors import Requirement
from fleetshare.files import manifests
from fleetshare.files.manifests import Remarks
from fleetshare.importing.fields import Field, Record
from fleetshare.importing.sources import CARRIED, Found
from fleetshare.kube.kinds import NAMESPACE

MOST_OBJECTS = 20_000
ONE = 10**9
"""A weight of 1. Kueue tells weights apart down to a billionth."""
DEFAULTS: dict[str, object] = {
    "spec.flavorFungibility.whenCanBorrow": "MayStopSearch",
    "spec.flavorFungibility.whenCanPreempt": "TryNextFlavor",
    "spec.preemption.borrowWithinCohort.policy": "Never",
    "spec.admissionScope.admissionMode": "NoAdmissionFairSharing",
    "spec.queueingStrategy": "BestEffortFIFO",
    "spec.stopPolicy": "None",
}
"""These ask for nothing, and the API server fills most of them in."""

_MOST_LEVELS = 16
_LABEL_CURE = "use up to 63 letters, digits, '-', '_' and '.'"


class TooManyError(Exception):
    """The input is past a limit, which the text names."""


class Slot(NamedTuple):
    resource: str
    flavor: str


class Quota(NamedTuple):
    nominal: int
    borrowing: int | None
    lending: int | None
    entry: Field


Quotas: TypeAlias = dict[Slot, Quota]


@dataclass(eq=False)
class Cohort:
    name: str
    spec: Field
    parent: str
    weight: int
    quotas: Quotas


@dataclass(eq=False)
class Queue(Cohort):
    """A ClusterQueue. Its parent is its cohort."""

    selector: tuple[Requirement, ...]
    reclaims: str
    preempts: str


class LocalQueue(NamedTuple):
    namespace: str
    spec: Field
    queue: str
    weight: int


class Flavor(NamedTuple):
    spec: Field
    labels: dict[str, str]
    topology: str


class Topology(NamedTuple):
    spec: Field
    levels: list[str]


@dataclass
class Setup:
    """Each by its name, in the order of those."""

    cohorts: dict[str, Cohort] = field(default_factory=dict)
    queues: dict[str, Queue] = field(default_factory=dict)
    local_queues: list[LocalQueue] = field(default_factory=list)
    flavors: dict[str, Flavor] = field(default_factory=dict)
    topologies: dict[str, Topology] = field(default_factory=dict)
    namespaces: dict[str, dict[str, str]] = field(default_factory=dict)
    """Their labels."""
    objects: list[Field] = field(default_factory=list)
    """All of the kinds that are carried over."""
    others: list[str] = field(default_factory=list)
    """Kueue's objects of other kinds."""


def read(found: Iterable[Found], remarks: Remarks) -> Setup:
    """A bad object is left out. Of two with one name the later counts, as it would with `kubectl apply`."""
    setup, latest, count = Setup(), dict[tuple[str, str, str], tuple[Found, Field]](), 0
    for each in found:
        kind, top = str(each.manifest["kind"]), Field(Record(each.label), (), each.manifest)
        if (count := count + (kind != NAMESPACE.kind)) > MOST_OBJECTS:
            raise TooManyError(f"more than {MOST_OBJECTS:,} of Kueue's objects")
        if kind not in (*CARRIED, NAMESPACE.kind):
            setup.others.append(each.label if "metadata" in each.manifest else kind[:100])
            continue
        try:
            key = kind, _namespace(top) if kind == "LocalQueue" else "", top["metadata"]["name"].name()
        except validation.InvalidError as error:
            remarks.errors.append(f"{each.where}: {error}")
            continue
        if key in latest and latest[key][0].manifest.get("spec") != each.manifest.get("spec"):
            remarks.notes.append(f"{each.where} replaces an earlier one of that name")
        latest[key] = each, top
    for key, (each, top) in sorted(latest.items(), key=lambda item: item[0]):
        try:
            _add(setup, *key, top)
        except validation.InvalidError as error:
            remarks.errors += [f"{each.where}: {fault}" for fault in error.faults]
    return setup


def _add(setup: Setup, kind: str, namespace: str, name: str, top: Field) -> None:
    if kind == NAMESPACE.kind:
        setup.namespaces[name] = _labels(top["metadata"]["labels"])
        return
    spec = top["spec"]
    if kind == "ClusterQueue":
        setup.queues[name] = _queue(name, spec)
    elif kind == "Cohort":
        parent = spec.either("parentName", "parent").take().name(required=False)
        setup.cohorts[name] = Cohort(name, spec, parent, _weight(spec), _quotas(spec))
    elif kind == "LocalQueue":
        queue = spec["clusterQueue"].take().name()
        setup.local_queues.append(LocalQueue(namespace, spec, queue, _weight(spec)))
    elif kind == "ResourceFlavor":
        topology = spec["topologyName"].name(required=False)
        if spec["tolerations"].is_set:
            spec["tolerations"].leave(
                "we add none to pods; put them in the templates of the jobs that need them"
            )
        setup.flavors[name] = Flavor(spec, _labels(spec["nodeLabels"]), topology)
    else:
        setup.topologies[name] = Topology(spec, _levels(spec["levels"]))
    for part in ("apiVersion", "kind", "metadata", "status"):
        top[part].take()
    setup.objects.append(top)


def _namespace(top: Field) -> str:
    given = top["metadata"]["namespace"]
    if not manifests.is_namespace(name := given.text() or "default"):
        given.refuse(f"{name[:70]!r} is not valid; use up to 63 lower-case letters, digits and '-'")
    return name


def _queue(name: str, spec: Field) -> Queue:
    preemption, fungibility = spec["preemption"], spec["flavorFungibility"]["whenCanBorrow"]
    if fungibility.value == "Borrow":  # the default, as v1beta1 spells it
        fungibility.take()
    return Queue(
        name,
        spec,
        spec.either("cohortName", "cohort").take().name(required=False),
        _weight(spec),
        _quotas(spec),
        spec["namespaceSelector"].parsed(LabelSelector).requirements,
        preemption["reclaimWithinCohort"].take().choice("Never", "LowerPriority", "Any"),
        preemption["withinClusterQueue"].take().choice("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
    )


def _weight(spec: Field) -> int:
    weight = spec["fairSharing"]["weight"].take().amount(ONE)
    return ONE if weight is None else weight


def _quotas(spec: Field) -> Quotas:
    found: Quotas = {}
    for group in spec["resourceGroups"].entries():
        group["coveredResources"].take()  # each flavor names them again
        for flavor in group["flavors"].entries():
            name = flavor["name"].take().name()
            for entry in flavor["resources"].entries():
                slot = Slot(entry["name"].take().text(".+", "name a resource"), name)
                if slot in found:
                    entry.refuse(f"flavor {name} has {slot.resource[:100]} twice; remove one")
                found[slot] = _quota(slot.resource, entry)
    return {slot: quota for slot, quota in found.items() if _can_share(slot.resource, quota.entry)}


def _quota(resource: str, entry: Field) -> Quota:
    nominal, borrowing, lending = entry["nominalQuota"], entry["borrowingLimit"], entry["lendingLimit"]
    if nominal.take().value is None:
        nominal.refuse("missing; add it, as 0 if there is none")
    if (lending.amount() or 0) > (nominal.amount() or 0):
        lending.refuse("is more than nominalQuota; lower it")

    def whole(given: Field) -> int | None:
        if (amount := given.amount()) is None:
            return None
        if quota_keys.is_extended(resource) and amount % quantity.MILLI:
            given.leave("devices come whole, so it is rounded down")
        return resources.shareable(resource, amount)

    return Quota(whole(nominal) or 0, whole(borrowing), whole(lending), entry)


def _can_share(resource: str, entry: Field) -> bool:
    if quota_keys.key_for(resource):
        return True
    cure = "; an AllocatorQuota can limit pods" * (resource == "pods")
    entry.leave(f"{resource[:100]} is no resource that can be shared{cure}")
    return False


def _labels(given: Field) -> dict[str, str]:
    for key in given.names():
        if not re.fullmatch(LABEL_KEY, key):
            given.refuse(f"{key[:70]!r} is no label; write one like pool or example.com/pool")
    return {key: given[key].text(LABEL_VALUE, _LABEL_CURE) for key in given.names()}


def _levels(given: Field) -> list[str]:
    levels = [each["nodeLabel"].text(LABEL_KEY, _LABEL_CURE) for each in given.entries()]
    if not 0 < len(set(levels)) == len(levels) <= _MOST_LEVELS:
        given.refuse(f"give 1 to {_MOST_LEVELS} levels, each with a nodeLabel of its own")
    return levels
