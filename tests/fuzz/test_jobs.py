"""The adapters and the webhook, on jobs of every kind with damaged fields."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from fleetshare.admission import suspending
from fleetshare.admission.review import Change
from fleetshare.cluster import SUSPENDED
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing.expectations import MOST_OF_A_GANG, Expectations
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.kube.decoding import decode
from tests.fuzz.damage import EDITS, damaged, encode, examples
from tests.helpers import GPU
from tests.operators import kinds

_EXECUTOR = {"instances": 2, "memory": "4g", "gpu": {"name": GPU, "quantity": 1}}
JOBS = [
    *kinds.JOBS.values(),
    kinds.EXCLUSIVE_JOB_SET,
    kinds.MULTI_HOST,
    kinds.Job(kinds.SPARK, {"memoryOverheadFactor": "0.2", "executor": _EXECUTOR}, 3),
]


@examples(300)
@given(st.sampled_from(JOBS), EDITS)
def test_a_damaged_job_stops_nothing_and_stands_for_a_bounded_number_of_pods(job, edits):
    spec = damaged(job.spec | {"suspend": True, "runPolicy": {"suspend": True}}, edits)
    meta = {"name": "j", "namespace": "team", "uid": "1", "annotations": job.annotations | {SUSPENDED: "{}"}}
    try:
        manifest = decode(msgspec.json.Decoder(Manifest), encode({"metadata": meta, "spec": spec}))
    except msgspec.DecodeError:
        return
    change = Change("", "team", False, jobs=(manifest,), resource=(job.kind.api_version, job.kind.plural))
    assert not suspending.judge(change).refusal
    state = State()
    state.queues["team"] = 1
    state.put_owner(("team", "j"), None, table.ADAPTERS[job.kind].read(manifest))
    (expectations := Expectations(state)).review_all()
    list(expectations.catch_up())
    assert len(state.store.pods.get("team", ())) <= MOST_OF_A_GANG
