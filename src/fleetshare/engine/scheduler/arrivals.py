"""Pass the place of an expected pod to the real one, and release a gang once all of it has come.

The record stays the same, so what the job has won or was lent stays with it.
"""

from collections import Counter

from fleetshare.engine.scheduler import advance, commit, limits, reservations
from fleetshare.engine.scheduler.flavors import Assignment
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.scheduler.pods import Phase, Record
from fleetshare.engine.scheduler.store import Store
from fleetshare.engine.scheduler.transaction import FIRST, LAST, Transaction
from fleetshare.engine.scheduler.workloads import PodSet, by_user


def take_place(store: Store, expected: Record, pod: Pod) -> bool:
    """Return False, and change nothing, if there is no place or the pod is not what it was kept for."""
    template, known = store.templates.of(pod), store.find(pod)
    is_ready = pod.gated and not (pod.other_gates or pod.not_ready or pod.obstacle or pod.gone_by)
    is_alike = pod.job == expected.job and template.gated.shape.devices == expected.key.shape.devices
    if not (is_ready and is_alike and expected.phase is Phase.ASSUMED):
        return False
    if template.gated.non_preemptible > expected.key.non_preemptible or (known and known.node):
        return False
    if known:
        store.remove(known)
    own = store.pods[pod.namespace]
    own[pod.uid] = own.pop(expected.uid)
    store.move(expected, Phase.ASSUMED, expected.node, (pod, template), has_arrived=True)
    return True


def release(store: Store, now: float) -> None:
    by_job: dict[PodSet, list[Record]] = {}
    for record in store.arrived:
        assert record.pod_set is not None
        by_job.setdefault(record.pod_set, []).append(record)
    for pod_set, records in by_job.items():
        if pod_set.min_count == 1:
            for each in records:
                _admit_again(store, pod_set, [each], now)
        elif not pod_set.expected_soon:
            pod_set.deadline = None
            if not _admit_again(store, pod_set, records, now) and all(
                p.alike.expected for p in pod_set.admitted
            ):
                for each in list(pod_set.admitted):  # it has not started, so all of it is placed anew
                    store.move(each, Phase.PENDING, since=min(now, each.created))


def _admit_again(store: Store, pod_set: PodSet, records: list[Record], now: float) -> bool:
    """Admission control may have added to the template. Pods that no longer fit wait at the gate."""
    records.sort(key=lambda each: (each.key.shape.size, each.key.serial), reverse=True)
    keys, nodes = tuple(Counter(each.key for each in records).items()), [each.node for each in records]
    for each in records:
        if each.history:
            each.history.pinned = False
        store.move(each, Phase.PENDING, since=min(now, each.created))
    store.settle(pod_set, now)
    has_started = bool(pod_set.admitted_minimums)
    request = pod_set.request(records, 1, pod_set.used, store.tree.measure, 0, rest=has_started)
    asked = Assignment(pod_set.queue, request.key._replace(users=by_user(records)), keys)
    shapes = (shape for shape, count in asked.needs for _ in range(count))
    slots, trial = [(shape, node) for shape, node in zip(shapes, nodes) if node], Transaction(store, FIRST)
    if limits.barring(asked) or any(trial.exceeded_limits(asked)):
        return False
    if not reservations.place_on(trial, asked, slots):
        return False
    trial.rank, trial.stay = LAST, advance.stay(store, asked, records)  # to be kept off all reserved nodes
    return commit.admit(trial, asked, records, None, now)
