"""What pods' manifests say of their nodes, with no cluster."""

import itertools
import random
from datetime import UTC, datetime

import msgspec
import pytest

from fleetshare.cluster import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from fleetshare.cluster.cache import failures, pods
from fleetshare.cluster.cache.feeds import _put_node, _read_pod
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing.neighbours import Neighbours
from fleetshare.engine.scheduler.model import Topology
from tests.helpers import GPU

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
OF_KUEUE = "kueue.x-k8s.io/podset-required-topology"
NUMBERS = itertools.count()


def wire(namespace="a", metadata=None, status=None, **spec):
    spec = {"containers": [{"resources": {"limits": {GPU: 1}}}], **spec}
    meta = {"name": "p", "namespace": namespace, **(metadata or {})}
    return msgspec.convert({"metadata": meta, "spec": spec, "status": status or {}}, PodWire)


def clashing(*manifests):
    """The pairs of pods of which the first avoids the second."""
    neighbours, found = Neighbours(), [(each.metadata.namespace, pods.read(each)) for each in manifests]
    for number, (namespace, pod) in enumerate(found):
        neighbours.note((namespace, str(number)), pod)
    said = [neighbours.tags(*each) for each in found]
    pairs = itertools.permutations(range(len(found)), 2)
    return {(i, j) for i, j in pairs if any(tag in said[j][0] for tag, _ in said[i][1])}


@pytest.mark.parametrize("seed", range(20))
def test_pods_avoid_each_other_exactly_where_kubernetes_keeps_them_apart(seed):
    draw, made = random.Random(seed), []
    for _ in range(8):
        wanted = draw.choice([("In", ["x"]), ("In", ["x", "y"]), ("NotIn", ["x"]), ("Exists", []), None])
        scope = draw.choice([{}, {}, {"namespaces": ["b"]}, {"namespaceSelector": {}}])
        made.append((draw.choice("ab"), draw.choice([{}, {"app": "x"}, {"app": "y"}]), wanted, scope))

    def manifest(namespace, labels, wanted, scope):
        selector = wanted and {
            "matchExpressions": [{"key": "app", "operator": wanted[0], "values": wanted[1]}]
        }
        term = {"labelSelector": selector, "topologyKey": "zone", **scope}
        return wire(namespace, {"labels": labels}, affinity={"podAntiAffinity": {REQUIRED: [term]}})

    def selects(own, other):
        (namespace, _, wanted, scope), app = own, other[1].get("app")
        is_there = "namespaceSelector" in scope or other[0] in scope.get("namespaces", [namespace])
        return (
            wanted
            and is_there
            and {"In": app in wanted[1], "NotIn": app not in wanted[1], "Exists": app}[wanted[0]]
        )

    pairs = itertools.permutations(range(len(made)), 2)
    expected = {(i, j) for i, j in pairs if selects(made[i], made[j]) or selects(made[j], made[i])}
    assert clashing(*itertools.starmap(manifest, made)) == expected


@pytest.mark.parametrize(
    ("first", "second", "clashes"),
    [
        ({}, {"hostIP": "0.0.0.0"}, True),
        ({}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostPort": 81}, False),
    ],
)
def test_host_ports_clash_as_in_kubernetes(first, second, clashes):
    both = (wire(containers=[{"ports": [{"hostPort": 80} | each]}]) for each in (first, second))
    assert clashing(*both) == ({(0, 1), (1, 0)} if clashes else set())


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ({PREFERRED_TOPOLOGY: "rack", REQUIRED_TOPOLOGY: " block\n"}, Topology("block", True)),
        ({PREFERRED_TOPOLOGY: "rack", OF_KUEUE: "block"}, Topology("rack", False)),
        ({OF_KUEUE: "block"}, Topology("block", True)),
        ({OF_KUEUE: "block", "kueue.x-k8s.io/workload": "placed-by-kueue"}, None),
    ],
)
def test_which_topology_a_pod_names(notes, expected):
    assert pods.read(wire(metadata={"annotations": notes})).traits.wishes.topology == expected


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def ended(job, started, phase="Failed", ran=5, **status):
    done = [{"state": {"terminated": {"finishedAt": stamp(started + ran)}}}]
    status |= {"phase": phase, "startTime": stamp(started), "containerStatuses": done}
    return wire(
        metadata={"uid": f"{job}-{next(NUMBERS)}", "ownerReferences": [{"uid": job}]},
        status=status,
        nodeName="n",
    )


THREE = [ended("a", 10), ended("b", 20), ended("c", 30)]


@pytest.mark.parametrize(
    ("history", "running", "verdict"),
    [
        (THREE, [], "blamed"),
        ([ended("a", 10, reason="UnexpectedAdmissionError") for _ in range(3)], [], "blamed"),
        ([ended("a", at) for at in (10, 20, 30)], [], "last"),
        ([ended("a", 10) for _ in range(8)], [], ""),
        ([*THREE, ended("d", 5, "Succeeded")], [1, 900], "blamed"),
        ([*THREE, ended("d", 15, "Succeeded")], [], ""),
        ([*THREE, ended("d", 40, ran=700)], [], ""),
        (THREE, [40], ""),
        ([*THREE[1:], ended("d", 40, conditions=[{"type": "DisruptionTarget"}])], [], ""),
    ],
)
def test_which_failures_tell_against_a_node_in_whatever_order_they_are_seen(history, running, verdict):
    for seed in range(5):
        seen = failures.Failures()
        for each in random.Random(seed).sample(history * 2, 2 * len(history)):
            seen.ended(each)
        found = seen.suspects(1000, lambda _: running).get("n")
        assert ("" if not found else "blamed" if failures.blames_the_node(found) else "last") == verdict


def test_a_node_that_is_made_again_starts_with_no_failures():
    seen = failures.Failures()
    for each in THREE:
        seen.ended(each)
    seen.forget("another", ["n"])
    assert seen.suspects(100, lambda _: ())
    seen.forget("n", ["another"])
    assert not seen.suspects(100, lambda _: ())


def test_failures_that_are_heard_after_their_nodes_went_do_not_pile_up():
    state = State()
    for each in THREE:
        _read_pod(state, each)
    assert state.failures.suspects(100, lambda _: ())
    _put_node(state, ("", "another"), None, None)
    assert not state.failures.suspects(100, lambda _: ())
