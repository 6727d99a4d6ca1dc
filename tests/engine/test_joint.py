"""The tenants of a group that are assured together, for pods that cannot be reclaimed."""

from collections import Counter

from fleetshare.engine.claims import Group, Tenant
from tests.engine.cluster import GPU, SHARED, Cluster, amounts, equals, leaves, on_models
from tests.engine.invariants import used
from tests.engine.test_queue import cluster
from tests.engine.test_queue_simulation import arrive, cases, random_cluster

FIRM, HOUR = {"non_preemptible": "it says so"}, 3600


def team(*members, beside=None, **options):
    """The group is assured of 8 of 16 GPUs."""
    tree = [Group("llm", tuple(members or equals(*"abcd"))), beside or Tenant("x")]
    return cluster(tree, 8, 8, **{"joint": frozenset({"llm"}), **options})


def test_one_member_may_use_all_that_an_idle_group_is_assured_of_also_if_that_is_lent():
    world = team()
    world.submit("x", 16)
    world.run(10).submit("a", 8, gang=True, **FIRM)
    assert (world.run(10).running(), len(world.evicted)) == ({"a": 8, "x": 8}, 8)


def test_any_other_group_holds_each_tenant_to_its_own_part():
    world = team(joint=frozenset())
    world.submit("a", 8, **FIRM)
    assert world.run(10).running() == {"a": 2}


def test_together_they_get_no_more_and_the_next_goes_when_another_members_pod_ends():
    world = team()
    first = world.submit("a", 6, **FIRM)
    (waiting,), (never,) = (
        world.run(5).submit("b", gpu=3, **FIRM),
        world.submit("c", 1, gpu=1, cpu=65, **FIRM),
    )
    assert world.run(5).running() == {"a": 6}
    assert world.why(never).code == "CannotFit"
    assert world.why(waiting) == (
        "LimitReached",
        "It needs 3 GPUs, but what QuotaGroup llm may have of pods that cannot be reclaimed, beside what its "
        "other tenants are guaranteed, is 8 GPUs, with 6 in use. It is one of those because it says so. "
        "This job is next in b.",
    )
    assert not world.view.demand("b")
    world.end(first[0])
    assert world.run(1).running() == {"a": 5, "b": 3}


def test_a_members_guarantee_is_left_for_it_with_the_cpu_to_run_it():
    world = team(Tenant("a"), Tenant("b", guarantee=amounts(2)))
    world.submit("a", 8, **FIRM)
    assert world.run(5).running() == {"a": 6}
    world.submit("a", 64, gpu=0, **FIRM)
    assert world.run(5).running("cpu") == {"a": 48}  # b is assured of 4 GPUs and 32 cores
    world.submit("b", 2, cpu=1, **FIRM)
    assert world.run(5).running() == {"a": 6, "b": 2}


def test_a_member_with_a_guarantee_may_use_the_rest_too():
    world = team(Tenant("a"), Tenant("b", guarantee=amounts(2)))
    world.submit("b", 9, **FIRM)
    assert world.run(5).running() == {"b": 8}


def test_a_guarantee_holds_though_another_member_has_more_than_the_group_is_assured_of():
    world = team(Tenant("a"), Tenant("b", guarantee=amounts(2)))
    for uid in world.submit("a", 12, cpu=0, **FIRM):
        world.update(uid, gated=False, pre_existing=True)
    world.at(0, world._schedule)
    world.run(5).submit("b", 3, cpu=0, **FIRM)
    assert world.run(5).running() == {"a": 12, "b": 2}


def test_quota_tenants_and_inner_groups_keep_their_parts():
    world = team(*equals("a", "b", "q"), Group("inner", (Tenant("i"),)), quota="q")
    for name in "ai":
        world.submit(name, 8, **FIRM)
    assert world.run(5).running() == {"a": 4, "i": 2}


def test_what_the_other_members_then_run_is_borrowed_and_can_be_reclaimed():
    world = team(*equals("a", "b"))
    world.submit("a", 8, **FIRM)
    world.run(5).submit("b", 4)
    assert world.run(5).running() == {"a": 8, "b": 4}
    world.submit("x", 8)
    assert (world.run(HOUR).running(), len(world.evicted)) == ({"a": 8, "x": 8}, 4)


def test_all_that_the_group_is_assured_of_may_be_of_one_model():
    world = Cluster(
        [Group("llm", tuple(equals(*"abcd"))), Tenant("x")], values={"h": 1, "t": 1}, joint={"llm"}
    )
    for model in "ht":
        world.node(model, model=model)
    world.submit("a", 9, constraints=on_models("h"), **FIRM)
    world.run(5).submit("b", 1, **FIRM)
    assert world.run(5).running() == {"a": 8}


def test_a_disruption_budget_within_the_groups_amount_is_no_protected_loan():
    world = team()
    world.submit("a", 6, by_budget=True, **FIRM)
    world.run(5).submit("a", 4)
    assert (world.run(5).running(), world.view.protected("a")) == ({"a": 10}, {})


def test_what_cannot_wait_is_held_to_the_groups_amount_too():
    world = team()
    world.submit("a", 5, **FIRM)
    assert world.run(5).view.past_a_limit("b", amounts(3)) == ""
    assert "QuotaGroup llm" in world.view.past_a_limit("b", amounts(4))


@cases(gpus=2, plain=1, models=3)
def test_the_joint_limit_is_never_passed_and_all_comes_to_rest(kind, seed):
    world = random_cluster(kind, seed, weights=(1, 2))
    inner, other = world.tree[:-1], world.tree[-1]
    world.tree = (Group("top", inner), other)
    together = {}
    for tenant, above in leaves(world.tree):
        if tenant.name in world.queued:
            together.setdefault(above[-1].name if above else tenant.name, []).append(tenant.name)
    world.policy["joint"] = frozenset(together)
    world.rearrange()

    def check(pods):
        for pod in (each for each in pods if each.non_preemptible):
            names = next(each for each in together.values() if pod.namespace in each)
            firm = used(world, names, lambda each: each.non_preemptible and not each.gone_by)
            most = sum((Counter(world.fixed[name]) for name in names), Counter())
            assert all(firm[name] <= most[name] for name in SHARED if name in pod.requests)

    world.on_release, world.on_eviction, world.on_notice = check, lambda _: None, lambda *_: None
    for _ in range(40):
        arrive(world, world.random.uniform(1, 40))
        name, size = world.random.choice(world.queued), world.random.randint(1, 3)
        world.submit(name, gpu=size, cpu=0, seconds=world.random.uniform(1, 40), **FIRM)
        world.run(world.random.choice([0, 3, 8]))
    world.run(20_000)
    left = {world.why(each.uid).code for each in world.pods() if each.namespace in world.queued}
    assert left <= {"CannotFit", "GangIncomplete", "JobStuck"}
    assert not any(world.view.demand(name).get(GPU) for name in world.queued)
