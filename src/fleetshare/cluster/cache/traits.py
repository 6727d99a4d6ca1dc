"""Read from a pod what a queue needs to know of it."""

import dataclasses
import re
import sys
from operator import attrgetter
from typing import Any, Literal
from weakref import WeakValueDictionary

from fleetshare.cluster import GATE, MIN_PODS, RECLAIMABLE
from fleetshare.cluster.cache import release_terms, stamps, wishes
from fleetshare.cluster.cache.consumers import OwnerRef, Traits, Wishes
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.kube.kinds import seconds

_COUNT, _TIME = re.compile("[1-9][0-9]{0,8}"), re.compile("[0-9]{1,12}")
_OF_ROOM = "Insufficient", "Too many pods", "cannot allocate all claims"
_in_use: WeakValueDictionary[int, Traits] = WeakValueDictionary()
"""By the hash of their fields, since those would take as much memory again."""
_FIELDS = attrgetter(*(each.name for each in dataclasses.fields(Traits)))
_DEFAULTS = _FIELDS(Traits())


def read(pod: PodWire, known: Traits | None = None) -> Traits:
    meta, spec = pod.metadata, pod.spec
    owner, is_daemon, notes = None, False, meta.annotations
    for each in meta.owner_references:
        is_daemon = is_daemon or (each.kind == "DaemonSet" and each.api_version == "apps/v1")
        if owner is None or (each.controller and not owner.controller):
            owner = each
    of_node, wished = is_daemon or notes.mirror is not None, wishes.read(pod)
    comes_back = owner is not None and owner.controller and not of_node
    constraints = wishes.constraints(pod) if comes_back or not spec.node_name else None
    lasting = (
        owner and (owner.api_version, owner.kind, owner.name, owner.uid, owner.controller),
        of_node,
        spec.priority,
        count(notes.min_pods) or 1,
        notes.reclaimable is None or notes.reclaimable.lower() != "false",
        int(notes.evicting) if notes.evicting and _TIME.fullmatch(notes.evicting) else 0,
        (notes.released or "")[:32],
        release_terms.read(notes.terms) if notes.terms and not pod.gated else None,
        seconds(notes.evict_at),
        meta.deletion_grace_period_seconds
        if meta.deletion_grace_period_seconds is not None
        else spec.termination_grace_period_seconds,
        wished,
        constraints if comes_back else None,
        count(notes.group_size) or 0,
        stamps.user(notes.user),
        stamps.runtime(notes.max_runtime),
        spec.active_deadline_seconds or 0,
    )
    if spec.node_name:
        return _shared(lasting, known)
    return _shared(
        (
            *lasting,
            tuple([gate.name for gate in spec.scheduling_gates if gate.name != GATE]),
            constraints,
            _has_unseen_needs(pod, wished),
            spec.scheduler_name != "default-scheduler",
            _unschedulable(pod),
            notes.narrowed is not None,
            spec.preemption_policy != "Never",
            stamps.bump(notes.bump),
        ),
        known,
    )


def count(text: str | None) -> int | None:
    return int(text) if text and _COUNT.fullmatch(text) else None


def faults(pod: PodWire) -> list[str]:
    """What is wrong with our annotations on it."""
    notes, found = pod.metadata.annotations, []
    if notes.min_pods is not None and not _COUNT.fullmatch(notes.min_pods):
        found.append(
            f'the annotation {MIN_PODS} is {notes.min_pods[:40]!r}; give a count of pods, such as "4"'
        )
    if notes.reclaimable is not None and notes.reclaimable.lower() not in ("true", "false"):
        found.append(f'the annotation {RECLAIMABLE} is {notes.reclaimable[:40]!r}; give "true" or "false"')
    return found


def _shared(fields: tuple[Any, ...], known: Traits | None) -> Traits:
    fields += _DEFAULTS[len(fields) :]
    if known and _FIELDS(known) == fields:
        return known
    if (found := _in_use.get(key := hash(fields))) is None or _FIELDS(found) != fields:
        owner = fields[0] and OwnerRef._make((*map(sys.intern, fields[0][:4]), fields[0][4]))
        found = _in_use[key] = Traits(owner, *fields[1:])
    return found


def _has_unseen_needs(pod: PodWire, wished: Wishes) -> bool:
    spec = pod.spec
    about_pods = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    return bool(wished.claims or wished.ports or wished.spreads) or any(
        each and each.required_during_scheduling_ignored_during_execution for each in about_pods
    )


def _unschedulable(pod: PodWire) -> Literal["", "room", "other"]:
    for each in pod.status.conditions:
        if each.type == "PodScheduled" and each.reason == "Unschedulable":
            return "room" if any(words in each.message for words in _OF_ROOM) else "other"
    return ""
