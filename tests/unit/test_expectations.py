"""Which pods are expected of a suspended job."""

import msgspec
import pytest

from fleetshare.cluster import MIN_PODS, SUSPENDED
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import expectations
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.engine.resources import parse
from fleetshare.kube.kinds import JOB
from tests.helpers import GPU
from tests.operators import kinds


class Team:
    def __init__(self):
        self.state = State()
        self.state.queues["team"] = 1
        self._expectations = expectations.Expectations(self.state)

    def put(self, kind, spec, name="j", status=None):
        """Return what then waits. With no spec the job is deleted."""
        meta = {"name": name, "namespace": "team", "uid": name, "annotations": {SUSPENDED: "{}"}}
        manifest = {"metadata": meta, "spec": (spec or {}) | {"suspend": True}, "status": status or {}}
        new = table.ADAPTERS[kind].read(msgspec.convert(manifest, Manifest)) if spec else None
        self.state.put_owner(("team", name), self.state.owners.by_key.get((kind.kind, "team", name)), new)
        self._expectations.review_all()
        while list(self._expectations.catch_up()):
            pass
        return self.state.store.waiting.get("team", {})

    @property
    def jobs(self):
        return {each.traits.owner.name for each in self.state.store.pods["team"].values()}


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [
        (kinds.job_spec(3, 2), 6),
        (kinds.job_spec(8, 1, completions=5), 5),
        (kinds.job_spec(5000, 1), 500),
        (kinds.job_spec(600, 1, {MIN_PODS: "600"}), 600),
        (kinds.job_spec(10**8, 1, {MIN_PODS: str(10**8)}), 0),
    ],
)
def test_a_job_asks_for_what_it_would_run_at_once(spec, gpus):
    assert Team().put(JOB, spec).get(GPU, 0) == gpus * 1000


def test_demand_follows_an_edit_and_ends_with_the_job():
    team = Team()
    team.put(JOB, kinds.job_spec(3, 2))
    assert team.put(JOB, kinds.job_spec(2, 4))[GPU] == 8000
    assert team.put(JOB, None) == {}


def test_a_gang_that_completes_a_pod_as_it_is_suspended_is_told_to_the_scheduler_anew():
    team, spec = Team(), kinds.job_spec(2, 1, {MIN_PODS: "2"})
    team.put(JOB, spec)
    of_the_whole_gang = set(team.state.store.pods["team"])
    assert team.put(JOB, spec, status={"succeeded": 1})[GPU] == 1000
    assert of_the_whole_gang.isdisjoint(team.state.store.pods["team"])


def test_past_a_tenants_limit_younger_jobs_get_their_place_as_older_ones_go(monkeypatch):
    monkeypatch.setattr(expectations, "MOST_OF_A_TENANT", 4)
    team = Team()
    for name in "abcd":
        team.put(JOB, kinds.job_spec(2, 1), name)
    assert team.jobs == {"a", "b"}
    team.put(JOB, None, "a")
    assert team.jobs == {"b", "c"}


def test_spark_adds_its_overhead_to_the_memory():
    executor = {"instances": 2, "cores": 4, "memory": "10g", "gpu": {"name": GPU, "quantity": 1}}
    waiting = Team().put(kinds.SPARK, {"type": "Scala", "driver": {"memory": "512m"}, "executor": executor})
    assert waiting == parse({"cpu": 9, "memory": f"{512 + 384 + 2 * 11 * 1024}Mi", GPU: 2, "pods": 3})


@pytest.mark.parametrize(("autoscaling", "gang", "gpus"), [(False, 7, 6), (True, 3, 2)])
def test_a_ray_job_with_an_autoscaler_starts_with_its_fewest_replicas(autoscaling, gang, gpus):
    cluster, team = kinds.ray_cluster(3, 1, autoscaling, minReplicas=1, numOfHosts=2), Team()
    assert (
        team.put(kinds.RAY_JOB, {"shutdownAfterJobFinishes": True, "rayClusterSpec": cluster})[GPU]
        == gpus * 1000
    )
    owners = team.state.owners
    assert owners.layout(owners.by_key["RayJob", "team", "j"], None).parts[0].size == gang
