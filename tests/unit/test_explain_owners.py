"""What `explain` says of a job by its owner alone."""

import msgspec
import pytest

from fleetshare.cluster.cache import pods
from fleetshare.cluster.cache.pod_wire import PodWire
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.workloads import batch
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.explain import owners
from tests.cluster.world import pod


@pytest.mark.parametrize(
    ("parallelism", "failed", "said"),
    [(1, 0, ""), (8, 0, "Job many has yet to create 7 more pods."), (8, 2, "Job many backs off after 2")],
)
def test_a_job_that_lacks_pods_says_so_also_if_its_evictions_count_as_no_failures(parallelism, failed, said):
    state, meta = State(), {"name": "many", "namespace": "a", "uid": "1"}
    job = {"metadata": meta, "spec": {"parallelism": parallelism}, "status": {"failed": failed}}
    state.put_owner(("a", "many"), None, owner := batch.ADAPTER.read(msgspec.convert(job, Manifest)))
    owned = {"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "many", "uid": "1"}]}
    state.put_pod(("a", "p"), pods.read(msgspec.convert(pod("a", "p", metadata=owned), PodWire)))
    text = " ".join(owners.standing(state, owner))
    assert text.startswith(said)
    assert ("up to 10 minutes" in text) == bool(said)
