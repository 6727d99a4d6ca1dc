"""Add and drain nodes, in our own copy of a cluster's state."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from fleetshare.cluster import DEVICES, NARROWED, RELEASED
from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.nodes import Node
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.models.naming import HOSTNAME
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.queueing.read_only_view import ReadOnlyView
from fleetshare.cluster.workloads import losses
from fleetshare.engine import resources
from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kinds import NODE, POD, Json, Key, Kind
from fleetshare.preview.applying import as_new


def put(reader: ReadOnlyView, kind: Kind, key: Key, record: Any) -> None:
    if kind == POD and record and not (record.node or record.traits.of_node) and key not in _pods(reader):
        record = msgspec.structs.replace(record, gated=record.gated or key[0] in reader.state.queues)
    if (informer := reader.watcher.informers.get(kind.kind)) is None:
        raise KubeError(f"this cluster serves no {kind.kind} that you may read; leave those out")
    informer.put(key, record)


def add(reader: ReadOnlyView, like: str, count: int) -> None:
    """Copies of a node, each with the pods of its DaemonSets."""
    model = _node(reader, like, "--add-nodes")
    daemons = [(key, pod) for key, pod in _pods(reader).items() if pod.node == like and pod.traits.of_node]
    taints = tuple(each for each in model.taints if not each.key.startswith("node.kubernetes.io/"))
    for number in range(1, count + 1):
        reader.state.models.devices.inventory.copy(like, name := f"{like} (copy {number})")
        put(
            reader,
            NODE,
            ("", name),
            Node({**model.labels, HOSTNAME: name}, model.allocatable, True, taints),
        )
        for (namespace, pod_name), pod in daemons:
            copy = msgspec.structs.replace(pod, uid=f"{pod.uid} {number}", node=name)
            put(reader, POD, (namespace, f"{pod_name} (copy {number})"), copy)


async def drain(client: Client, reader: ReadOnlyView, names: Sequence[str]) -> dict[Key, str]:
    """Return the pods that leave them. Each has why no other of its name has taken its place, if none has."""
    leaving: dict[Key, tuple[Consumer, Json]] = {}
    for name in names:
        put(reader, NODE, ("", name), msgspec.structs.replace(_node(reader, name, "--drain"), open=False))
        for manifest in await client.items(POD, fieldSelector=f"spec.nodeName={name}"):
            key = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
            if (pod := _pods(reader).get(key)) and not (pod.traits.of_node or pod.charged_until):
                leaving[key] = pod, manifest
    owners, found = reader.state.owners, {}
    lost = Counter(pod.traits.owner for pod, _ in leaving.values())
    for key, (pod, manifest) in leaving.items():
        if why := losses.failure(owners, key[0], pod, lost[pod.traits.owner]):
            found[key] = f"That fails its job: {why}."
        else:
            found[key] = "" if losses.is_recreated(pod, None) else "Nothing recreates it."
        put(reader, POD, key, None)
        if not found[key]:
            put(reader, POD, key, _replacement(manifest))
    return found


def schedule(reader: ReadOnlyView) -> None:
    """Bind each pod that no queue holds to the first node with room. That can shrink the pool."""
    state, held = reader.state, defaultdict[str, dict[str, int]](dict)
    for pod in (each for own in state.store.pods.values() for each in own.values()):
        resources.add(held[pod.node], resources.without_models(pod.requests), -1)
    nodes = {name: node for name, each in state.store.nodes.items() if (node := inputs.node(name, each))}
    free = {name: resources.total(node.allocatable, held[name]) for name, node in nodes.items()}
    for key, pod in list(_pods(reader).items()):
        if pod.node or pod.gated or pod.traits.other_gates or key[0] in state.queues:
            continue
        needs = resources.without_models((charged := state.store.pods[key[0]][key[1]]).requests)
        roomy = (name for name in nodes if resources.times_in(free[name], needs, 1))
        if name := next((name for name in roomy if charged.constraints.admits(nodes[name])), ""):
            resources.add(free[name], needs, -1)
        put(
            reader,
            POD,
            key,
            msgspec.structs.replace(
                pod, node=name, traits=replace(pod.traits, unschedulable="" if name else "room")
            ),
        )


def _replacement(manifest: Json) -> Consumer | None:
    meta = manifest["metadata"]
    notes = {
        key: value
        for key, value in meta.get("annotations", {}).items()
        if key not in (NARROWED, RELEASED, DEVICES)
    }
    fresh = {"metadata": meta | {"uid": f"{meta['uid']} again", "annotations": notes}}
    return pods.read(
        msgspec.convert(
            as_new(manifest | fresh | {"kind": POD.kind, "spec": manifest["spec"] | {"nodeName": ""}}),
            PodWire,
        )
    )


def _node(reader: ReadOnlyView, name: str, flag: str) -> Node:
    found: Node | None = reader.watcher.informers[NODE.kind].records.get(("", name))
    if found is None:
        raise KubeError(f"{flag}: there is no node {name}; `kubectl get nodes` lists them")
    return found


def _pods(reader: ReadOnlyView) -> Mapping[Key, Consumer]:
    return reader.watcher.informers[POD.kind].records
