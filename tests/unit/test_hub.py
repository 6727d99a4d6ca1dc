"""The hub's rounds, its reading of reports, and the scores. None needs a cluster."""

import msgspec
import pytest

from fleetshare.api.fleet import FLEET_ALLOCATOR, ClusterShareSpec
from fleetshare.api.sharing import GROUP
from fleetshare.cluster.cache import custom
from fleetshare.engine.fleet.escrow import Part, Parts
from fleetshare.fleet import shares
from fleetshare.fleet.agent import scores
from fleetshare.fleet.hub import planning, reports, standings
from fleetshare.fleet.hub.members import Member
from fleetshare.placement import ranking
from fleetshare.placement.kinds import OF_PLACEMENT
from fleetshare.placement.selection import Selections
from tests.helpers import GPU

POOL = {"cpu": "64", "memory": "64Gi", GPU: "8"}


def busy(namespace, wanted=20, used=0, **more):
    amounts = {"wanted": {GPU: str(wanted)}, "used": {GPU: str(used)}, "step": {GPU: "1"}}
    return {"namespace": namespace, **amounts, **more}


def member(name, *tenants, slices=(), generation=1, confirmed=0, **state):
    report = {"pool": POOL, "tenants": list(tenants), "confirmed": confirmed}
    metadata = {"name": shares.NAME, "namespace": name, "generation": generation, "labels": {"name": name}}
    spec = msgspec.to_builtins(ClusterShareSpec(slices=tuple(slices)))
    wire = msgspec.convert({"metadata": metadata, "spec": spec, "status": {"report": report}}, shares.Wire)
    return Member(shares.Reader()(wire), reports.check(report, generation), **state)


def objects(definition, specs):
    return {
        name: custom.from_manifest(definition, {"metadata": {"name": name}, "spec": spec})
        for name, spec in specs.items()
    }


def plan(allocators, *members, groups=None):
    found = objects(FLEET_ALLOCATOR, allocators), objects(GROUP, groups or {})
    return planning.plan(*found, {each.name: each for each in members})


def limits(found):
    return [int(each["a"].limit[GPU]) for each in found.slices.values()]


@pytest.mark.parametrize(
    ("name", "spec", "reason", "words"),
    [
        ("a.b", {}, "InvalidSpec", "set spec.namespace"),
        ("kube-system", {}, "ProtectedNamespace", "delete it"),
        ("z", {"namespace": "good"}, "DuplicateAllocator", "already has FleetAllocator good"),
        ("a", {"weight": -1}, "InvalidSpec", "spec.weight"),
        ("a", {"limit": {"requests.cpu": 1}}, "UnknownResource", "did you mean cpu?"),
        ("a", {"limit": {"storage": "1Ti"}}, "NotSupported", "AllocatorQuota"),
        ("a", {"limit": {"amd.com/gpu": 1}}, "ResourceUnavailable", "no cluster of the fleet"),
        ("a", {"guarantee": {f"{GPU}@h100": 1}}, "UnknownModel", "h100"),
        ("a", {"limit": {GPU: "1.5"}}, "FractionalDevice", "whole number"),
        ("a", {"guarantee": {GPU: 9}}, "GuaranteesExceedPool", f"{GPU} 8"),
        ("a", {"guarantee": {GPU: 2}, "limit": {GPU: 1}}, "GuaranteeAboveLimit", "spec.limit"),
        ("a", {"group": "ghost"}, "GroupNotFound", "ghost"),
        ("a", {"clusterSelector": {"matchLabels": {"name": "c9"}}}, "NoClusters", "spec.clusterSelector"),
    ],
)
def test_a_bad_allocator_is_told_the_cure_and_stops_no_other(name, spec, reason, words):
    found = plan({"good": {}, name: spec}, member("c1", busy("good")))
    tenants, _ = standings.of(found)
    assert [(each.reason, words in each.message) for each in tenants[name].problems] == [(reason, True)]
    assert (tenants["good"].problems, found.slices["c1"]["good"].terms.slice) == ([], {GPU: "8"})


def test_an_unreadable_allocator_keeps_its_slices():
    before = plan({"a": {"limit": {GPU: 3}}}, member("c1", busy("a"))).slices["c1"]
    assert plan({"a": {"limit": "three"}}, member("c1", slices=before.values())).slices["c1"] == before


@pytest.mark.parametrize(
    ("expressions", "chosen"),
    [
        ([], "abc"),
        ([("name", "In", ["c", "a", "a", "z"])], "ac"),
        ([("name", "In", ["a", "b"]), ("name", "In", ["b", "c"])], "b"),
        ([("name", "In", ["a", "b"]), ("name", "NotIn", ["a"])], "b"),
        ([("region", "In", ["a"])], ""),
        ([("region", "DoesNotExist", [])], "abc"),
    ],
)
def test_a_selector_chooses_clusters_and_drops_those_that_had_a_slice(expressions, chosen):
    selector = {"matchExpressions": [{"key": k, "operator": o, "values": v} for k, o, v in expressions]}
    first = plan({"t": {"clusterSelector": selector}}, *map(member, "abc"))
    assert "".join(name for name, each in first.slices.items() if each) == chosen
    everywhere = plan({"t": {}}, *map(member, "abc")).slices
    members = (member(name, slices=each.values()) for name, each in everywhere.items())
    later = plan({"t": {"clusterSelector": selector}}, *members)
    assert "".join(name for name, each in later.slices.items() if not each["t"].dropped) == chosen


def test_a_part_moves_only_after_its_cluster_has_confirmed_that_it_is_unused():
    spec = {"a": {"limit": {GPU: 8}}}
    first = plan(spec, member("c1", busy("a")), member("c2"))
    assert limits(first) == [8, 0]

    def after(earlier, *tenants, generation, confirmed, **state):
        c1, c2 = (each.values() for each in earlier.slices.values())
        return plan(
            spec,
            member("c1", *tenants, slices=c1, generation=generation, confirmed=confirmed, **state),
            member("c2", busy("a"), slices=c2, generation=generation, confirmed=generation),
        )

    lowered = after(first, generation=2, confirmed=2)
    assert (limits(lowered), lowered.slices["c1"]["a"].held_limit) == ([0, 0], {GPU: "8"})
    assert limits(after(lowered, generation=3, confirmed=2)) == [0, 0]
    assert limits(after(lowered, busy("a", 3, 1, passing={GPU: "2"}), generation=3, confirmed=3))[1] == 5
    assert limits(after(lowered, generation=3, confirmed=3)) == [0, 8]
    behind = {"namespace": "a", "allocator": "Behind", "reason": "WriteFailed"}
    assert limits(after(lowered, behind, generation=3, confirmed=3)) == [0, 0]


def test_a_write_that_may_yet_land_is_counted_against_the_limit():
    unsure = {"a": Parts(Part({GPU: 6000}, {GPU: 6000}))}
    found = plan({"a": {"limit": {GPU: 8}}}, member("c1", unsure=unsure), member("c2", busy("a")))
    assert limits(found) == [0, 2]


@pytest.mark.parametrize(
    ("report", "words"),
    [
        ([], "Expected `object`"),
        ({"confirmed": 2}, "has yet to write"),
        ({"pool": {GPU: "-1"}}, "not a quantity"),
        ({"pool": {GPU: "1e9"}}, "more than any cluster has"),
        ({"pool": {"no such thing": "1"}}, "is no resource"),
        ({"pool": {f"{GPU}@h100": "1"}}, "none of its devices"),
        ({"pool": {f"example.com/r{i}": "1" for i in range(600)}}, "more than 512"),
        ({"pool": POOL, "worth": {GPU: 0}}, "worth"),
        ({"pool": POOL, "tenants": [busy("a"), busy("a")]}, "twice"),
        ({"pool": POOL, "tenants": [busy("a", 1, 2)]}, "more than its wanted"),
        ({"pool": POOL, "tenants": [busy("a", 10**9)]}, "wanted of a has"),
        ({"pool": POOL, "tenants": [busy("a", 10**6, 10**6)]}, "far beyond the pool"),
        ({"pool": POOL, "tenants": [busy("a", firm={GPU: "21"})]}, "firm of a"),
        ({"pool": {**POOL, f"{GPU}@a b": "1"}}, "no name of a model"),
        ({"pool": {}, "tenants": [busy("a")]}, "not in the pool"),
    ],
)
def test_a_report_that_cannot_be_true_is_refused(report, words):
    with pytest.raises(reports.ReportError, match=words):
        reports.check(report, 1)


def test_scores_run_from_0_to_100_and_never_fall_as_room_grows():
    sizes = [-5, *range(300), *(int(1.3**power) for power in range(22, 90))]
    found = [
        [each["value"] for each in scores.of({"cpu": n * 1000, "memory": n << 40, GPU: n * 1000})]
        for n in sizes
    ]
    assert (found[0], found[1], found[-1]) == ([0] * 3, [0] * 3, [100] * 3)
    assert all(list(column) == sorted(column) for column in zip(*found, strict=True))
    assert [scores.of({GPU: n * 1000})[2]["value"] for n in (1, 9, 99, 999)] == [8, 25, 50, 75]


def test_clusters_are_ranked_by_the_room_that_the_tenants_share_has():
    selector = {"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["barred"]}]}
    members = (
        member("full", busy("a", 7, 7), busy("b", 1, 1)),
        member("lent", busy("b", 20, 8)),
        member("half", busy("b", 4, 4)),
        member("idle"),
        member("barred"),
        member("stale", is_stale=True),
    )
    found = plan({"a": {"clusterSelector": selector}, "b": {}}, *members)
    ranked = ranking.rank(found, "a", {GPU: 2000}, [*(each.name for each in members), "foreign"])
    assert [name for _, name in ranked] == ["idle", "half", "lent", "foreign", "stale", "full", "barred"]


def test_each_page_of_a_decision_may_be_empty_for_a_moment():
    def picked(now, *pages):
        found = [
            {
                "metadata": {"name": str(number), "labels": {OF_PLACEMENT: "p"}},
                "status": {"decisions": [{"clusterName": each} for each in page]},
            }
            for number, page in enumerate(pages)
        ]
        return (own := selections.update(found, ["p"], now)["p"]) and "".join(sorted(own))

    selections = Selections()
    assert [picked(0, ""), picked(1, "a", "b"), picked(2, "a", ""), picked(12, "a", "")] == [
        None,
        "ab",
        "ab",
        "a",
    ]
    assert [picked(20, "", ""), picked(21), picked(22, "c"), picked(23, "")] == ["a", "a", "c", "c"]
    assert picked(33, "") == frozenset()
