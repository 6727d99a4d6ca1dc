"""Do pods get the nodes that they should?"""

from collections.abc import Iterator, Mapping
from heapq import merge

from fleetshare.api.sharing import POLICY
from fleetshare.cluster.cache import custom, failures
from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot
from fleetshare.doctor.findings import Finding, Patient, ok
from fleetshare.engine.words import amounts
from fleetshare.kube.kinds import Json
from fleetshare.report import words

_MOST_NAMED = 5
_NETWORKS = (
    tuple(f"fabric.topograph.run/tier-{tier}" for tier in reversed(range(8))),
    tuple(f"network.topology.nvidia.com/{each}" for each in ("core", "spine", "leaf")),
    tuple(f"cloud.google.com/gce-topology-{each}" for each in ("block", "subblock", "host")),
    tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in range(1, 5)),
    ("kubernetes.azure.com/ppg",),
)
_INTERCONNECTS = (
    ("accelerator.topograph.run/domain", "accelerator.topograph.run/sub-domain"),
    ("network.topology.nvidia.com/accelerator",),
    ("nvidia.com/gpu.clique",),
    ("topology.k8s.aws/ultraserver-id",),
)
"""Of each, the first family that the nodes have is suggested. In a family the widest comes first."""


async def nodes(patient: Patient) -> list[Finding]:
    if (seen := await patient.queue) is None:
        return []
    state, cluster = seen
    policy = await patient.policy_spec()
    labels = [
        each.labels
        for each in state.store.nodes.values()
        if each.is_selected(state.policy_spec.node_selector)
    ]
    found = [
        *_failing(state.suspect_nodes(cluster.now)),
        *_stranded(cluster, policy),
        *_topology(state.policy_spec.topology, labels, policy),
    ]
    return found or ok("No node keeps failing pods, and no job waits for GPUs that are stranded.")


def _failing(suspects: Mapping[str, list[failures.Failure]]) -> Iterator[Finding]:
    blamed = [name for name in sorted(suspects) if failures.blames_the_node(suspects[name])]
    for name in blamed[:_MOST_NAMED]:
        more = f" So may {len(blamed) - _MOST_NAMED} more." * (
            name == blamed[0] and len(blamed) > _MOST_NAMED
        )
        own = suspects[name]
        is_sure = len({each.namespace for each in own}) > 1 or any(each.rejection for each in own)
        doubt = f" All were of namespace {own[0].namespace}, so its jobs may be at fault." * (not is_sure)
        yield Finding(
            "fault" if is_sure else "warning",
            f"Node {name} may be broken.{more} {failures.describe(own)}, so it is chosen last.{doubt}",
            f"See `kubectl get pods -A --field-selector spec.nodeName={name},status.phase=Failed`. If the "
            "node is at fault, cordon it until it is mended.",
        )


def _stranded(cluster: ClusterSnapshot, policy: Json) -> Iterator[Finding]:
    if not (waiting := list(cluster.simulation.view.stranded())):
        return
    pod, asked, free = waiting[0]
    others = f", like {words.count(len(waiting) - 1, 'more request')}" * (len(waiting) > 1)
    message = (
        f"Stranded: {amounts(free)}, free but spread over too many nodes or domains. So pod "
        f"{pod.namespace}/{pod.name} waits for {amounts(asked)}{others}."
    )
    if cluster.snapshot.rules.consolidate:
        cure = "Pods are moved only after minRuntime, and only if they come back and fit elsewhere."
        yield Finding("warning", message, cure)
    else:
        cure = "Set `consolidate: true`, to have small pods moved:"
        yield Finding("fault", message, cure, _with(policy, consolidate=True))


def _topology(levels: tuple[str, ...], labels: list[Mapping[str, str]], policy: Json) -> Iterator[Finding]:
    present = {key for each in labels for key in each}
    if absent := [level for level in levels if labels and level not in present]:
        message = f"No node of the pool has the label {words.some(absent)}, which is a level of the topology."
        yield Finding(
            "warning", message, "Label the nodes, or take it out of spec.topology of the SharePolicy."
        )
    if levels:
        return
    network, interconnect = (
        next(filter(None, ([level for level in family if level in present] for family in families)), [])
        for families in (_NETWORKS, _INTERCONNECTS)
    )
    # The two nest in no stated order. A label that has fewer values is the wider.
    if found := list(
        merge(network, interconnect, key=lambda level: len({each.get(level) for each in labels}))
    ):
        message = "The nodes have labels that say which are close, and gangs are placed without them."
        yield Finding("warning", message, "Name them, the widest first:", _with(policy, topology=found))


def _with(policy: Json, **fields: object) -> Json:
    return custom.kind(POLICY).new(POLICY.only_name, spec=policy | fields)
