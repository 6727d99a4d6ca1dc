"""What makes a run of the harness worth its verdict."""

import pkgutil
from collections import Counter
from types import SimpleNamespace

import pytest

from chaos import health, schedule
from chaos.broken import BREAKAGES
from chaos.observer.evictions import Evictions
from chaos.observer.findings import Findings
from chaos.summary import Outcome
from tests.chaos.streams import Stream


@pytest.mark.parametrize("seed", range(5))
def test_the_shortest_run_has_every_fault_in_a_cluster(seed):
    lanes = schedule.plan(seed, ["c1", "c2"], 0)
    required = {fault for lane in lanes if lane.site != "hub" for fault in lane.faults[: lane.required]}
    assert required == {*schedule.OF_PROCESSES, *schedule.OF_SURROUNDINGS}
    assert lanes == schedule.plan(seed, ["c1", "c2"], 0) != schedule.plan(seed + 1, ["c1", "c2"], 0)


def test_a_check_with_nothing_to_look_at_fails_the_run():
    outcome = Outcome(0, Counter(), Stream(Evictions).findings, {}, [])
    assert not outcome.has_passed
    assert list(outcome.lines())[-1].startswith("NOT TESTED: evictions")


@pytest.mark.parametrize(("a_second", "is_caught"), [(0.01, False), (0.05, True)])
def test_a_spared_replica_may_warm_up_and_may_not_leak(a_second, is_caught):
    replica = SimpleNamespace(name="r", is_spared=True, errors=list)
    check = health.Health([replica], findings := Findings())
    check.sizes["r", 1] = [60 + min(t, 30) + a_second * t for t in range(300)]
    check.finish()
    assert bool(findings.violations) == is_caught


@pytest.mark.parametrize("target", [each for found in BREAKAGES.values() for each in found.replaces])
def test_what_a_broken_build_replaces_exists(target):
    assert pkgutil.resolve_name(f"fleetshare.{target}")
