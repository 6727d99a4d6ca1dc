"""Put our gate on a Queue tenant's new pods, and keep its users from getting round it. No I/O."""

from contextlib import suppress

from fleetshare.admission import topology
from fleetshare.admission.review import Change, Verdict
from fleetshare.cluster import GATE, JOB_LABEL, MAX_RUNTIME, MIN_PODS, RECLAIMABLE, USER
from fleetshare.cluster.cache import traits
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.workloads.table import Table
from fleetshare.engine import quantity, resources
from fleetshare.kube.kinds import Json

_OF_KUEUE = "kueue.x-k8s.io/"
_OF_NODE = "only the DaemonSet controller and kubelets may say that a pod belongs to a node; use a DaemonSet"


def gate(change: Change, state: State) -> Verdict:
    """The API server does not send us the pods that are let by."""
    pod, wire = change.new, change.pods[0] if change.pods else None
    if wire is None or len(change.pods) > 1:
        return Verdict()
    faults = traits.faults(wire)
    if (pod.traits if pod else traits.read(wire)).of_node:
        faults.append(_OF_NODE)
    elif wire.spec.node_name:
        cure = f"use the nodeSelector kubernetes.io/hostname: {wire.spec.node_name[:253]}"
        faults.append(f"spec.nodeName would pass the queue of {change.namespace} by; {cure}")
    if faults:
        return Verdict("; ".join(faults))
    warnings = _warnings(change.namespace, pod, state) if pod else []
    warnings += (
        [pod.claimed.remark] if pod and pod.claimed and pod.claimed.uses and pod.claimed.remark else []
    )
    ours, has_gates = {"name": GATE}, bool(wire.spec.scheduling_gates)
    path, value = ("/spec/schedulingGates/-", ours) if has_gates else ("/spec/schedulingGates", [ours])
    patch: list[Json] = [] if wire.gated else [{"op": "add", "path": path, "value": value}]
    if pod and (top := state.owners.top_of(change.namespace, pod)) and top.is_adopted:
        # A running Job's template cannot be changed, and nothing would remove the gates that Kueue put there.
        places = [i for i, each in enumerate(wire.spec.scheduling_gates) if each.name.startswith(_OF_KUEUE)]
        patch += [{"op": "remove", "path": f"/spec/schedulingGates/{i}"} for i in reversed(places)]
    for mark in wire.marks:  # as on a copy of a pod, or one restored from a backup
        patch.append({"op": "remove", "path": f"/metadata/annotations/{mark.replace('/', '~1')}"})
        warnings.append(f"only Fleetshare sets the annotation {mark}, so it is left off")
    return Verdict(warnings=warnings, patch=patch)


def guard(change: Change) -> Verdict:
    """For an update by anyone but us that touches our gate, or what says how the pod is treated."""
    if len(change.pods) < 2:
        return Verdict()
    new, old = change.pods
    if old.gated and not new.gated:
        cure = (
            "`kubectl describe pod` says why it waits. If you replace the pod, keep its spec.schedulingGates"
        )
        return Verdict(f"only Fleetshare removes the gate {GATE}; {cure}")
    if traits.read(new).of_node and not traits.read(old).of_node:
        return Verdict(_OF_NODE)
    if touched := sorted({name for name, _ in new.marks.items() ^ old.marks.items()}):
        return Verdict(f"only Fleetshare changes the annotation {touched[0]}; leave it as it is")
    if new.metadata.annotations.user != old.metadata.annotations.user:
        return Verdict(f"the annotation {USER} says who created the pod; leave it as it is")
    if not old.gated and _fixed(new) != _fixed(old):
        fixed = f"{JOB_LABEL}, {MIN_PODS}, {MAX_RUNTIME} and {RECLAIMABLE}"
        return Verdict(f"{fixed} are fixed once a pod is released; set them on a new pod")
    return Verdict("; ".join(traits.faults(new) if old.gated else ()))


def _fixed(pod: PodWire) -> object:
    notes = pod.metadata.annotations
    return (pod.metadata.labels or {}).get(JOB_LABEL), notes.min_pods, notes.reclaimable, notes.max_runtime


def _warnings(namespace: str, pod: Consumer, state: State) -> list[str]:
    found, own = list[str](), pod.traits
    if own.reclaimable and own.min_pods == 1 and not own.wishes.topology:
        return []
    covering = inputs.covering_limits(state.limits.of(namespace))
    queued = inputs.pod((namespace, ""), pod, covering, state.owners, None)
    is_of_workload = Table(state.policy_spec).find(pod.labels) is not None
    found += topology.warnings(queued, own.wishes, state, is_of_workload=is_of_workload)
    if own.min_pods > 1 and not (queued.job or is_of_workload):
        found.append(
            f"this pod is in no job, so its gang can never form; give its pods one {JOB_LABEL} label"
        )
    if not own.reclaimable and (allocators := state.allocators.get(namespace)):
        if (group := state.groups.get(allocators[0].spec.group)) and group.spec.members:
            return found  # it may use what the group is assured of, which only the queue knows
        with suppress(quantity.QuantityError):
            assured = resources.parse(allocators[0].status.get("assured") or {})
            if terms := allocators[0].spec.fleet:
                unnamed = (
                    r for r in pod.requests if resources.is_gpu(r) or (r == "cpu" and not terms.guarantee)
                )
                assured = dict.fromkeys(unnamed, 0) | resources.with_totals(resources.parse(terms.guarantee))
            if short := {
                r: n
                for r, n in assured.items()
                if queued.min_count * pod.requests.get(r, 0) > n and not resources.is_model(r)
            }:
                found.append(
                    f"this pod may not borrow, as it is not reclaimable, and needs more than its tenant is "
                    f"assured of ({resources.listed(short)}); it will wait until that grows"
                )
    return found
