"""The queue with GPU models and with an autoscaler, on a virtual clock."""

from collections import Counter

from fleetshare.engine.claims import Group, Tenant
from tests.engine.cluster import GPU, Cluster, amounts, equals, in_zone, on_models

H100, A10 = on_models("h100"), on_models("a10")


def mixed(tree, h100=1, **options):
    world = Cluster(tree, values={"h100": h100, "a10": 1}, **options)
    world.node("h100", model="h100")
    world.node("a10", model="a10", zone="b")
    return world


def placed(world, tenant):
    return dict(Counter(world.nodes[pod.node].labels["model"] for pod in world.pods(tenant) if pod.node))


def pending(world, tenant):
    return sum(not (pod.gated or pod.node) for pod in world.pods(tenant))


def test_pods_that_could_use_an_idle_model_evict_no_one():
    world = mixed(equals("a", "b"), h100=8)
    world.submit("a", 8, fit=H100)
    world.run(5).submit("b", 8)
    assert (placed(world.run(60), "b"), world.evicted) == ({"a10": 8}, [])


def test_the_cheaper_of_two_idle_models_is_given():
    world = mixed(equals("a"), h100=8)
    world.submit("a", 9)
    assert placed(world.run(5), "a") == {"a10": 8, "h100": 1}


def test_a_guarantee_of_a_model_is_reclaimed_by_pods_that_could_use_any():
    world = mixed([Tenant("a"), Tenant("b", 0, guarantee=amounts(h100=4))])
    world.submit("a", 16)
    world.run(5).submit("b", 8)
    assert (placed(world.run(60), "b"), len(world.evicted)) == ({"h100": 4}, 4)


def test_a_large_step_is_not_kept_out_by_a_share_that_is_split_between_models():
    world = mixed([*equals("a", "b", "c"), Tenant("d", 3)])
    for name, count, fit in (("a", 4, A10), ("b", 4, A10), ("c", 8, H100)):
        world.submit(name, count, fit=fit)
    world.run(5).submit("d", 6, gang=True)
    assert placed(world.run(60), "d") == {"h100": 6}


def test_a_groups_limit_on_the_plain_key_is_shared_across_models():
    world = mixed([Group("g", tuple(equals("a", "b")), limit=amounts(8))])
    world.submit("a", 8, fit=A10)
    world.run(5).submit("b", 8, fit=H100)
    assert world.run(60).running() == {"a": 4, "b": 4}


def test_what_a_quota_tenant_takes_of_one_model_frees_its_share_of_the_other():
    world = mixed(equals("a", "q"), quota=["q"])
    world.submit("a", 8, fit=A10)
    assert world.run(5).running() == {"a": 4}
    world.submit("q", 8, fit=H100)
    assert world.run(5).running() == {"a": 8, "q": 8}


def test_a_pod_with_volumes_is_left_its_choice_unless_a_model_is_limited():
    world = mixed([Tenant("a"), Tenant("b", limit=amounts(h100=4))])
    free, kept = (world.submit(name, unseen_needs=True)[0] for name in "ab")
    world.run(5)
    assert (world.lives[free].pod.fit.terms, world.lives[kept].pod.fit) == (((),), A10)


def test_a_narrowed_pod_that_no_node_takes_comes_back_for_another_model():
    world = mixed([Tenant("a", limit=amounts(h100=4))])
    world.submit("a", unseen_needs=True, bindable=False)
    seen = []
    world.on_release = lambda pods: seen.extend(pod.fit for pod in pods)
    world.run(60)
    assert seen == [A10, H100]


def scaled(tree, **options):
    world = Cluster(tree, values={"h100": 8, "a10": 1}, **options)
    world.in_stock = {"h100": True, "a10": True}
    world.autoscale(world.in_stock.get, h100=16, a10=8)
    return world


def test_an_idle_gpu_of_any_model_comes_before_a_new_node():
    world = scaled(equals("a"))
    world.node("there", model="h100")
    world.submit("a", 8)
    assert (placed(world.run(100), "a"), len(world.nodes)) == ({"h100": 8}, 1)


def test_a_gang_waits_for_slow_nodes_and_is_taken_back_only_in_a_stock_out():
    world = scaled(equals("a"))
    world.node("there", model="h100")
    world.in_stock["h100"] = False
    world.submit("a", 12, gang=True, fit=H100)
    assert (world.run(280).running(), pending(world, "a"), world.evicted) == ({"a": 8}, 4, [])
    assert (world.run(60).running(), pending(world, "a"), len(world.evicted)) == ({}, 0, 12)
    world.in_stock["h100"] = True
    assert (world.run(700).running(), len(world.evicted)) == ({"a": 12}, 12)


def test_pending_pods_make_way_before_running_ones_whatever_their_age():
    world = scaled(equals("a", "b"), min_runtime=3600)
    world.node("there", model="h100")
    world.in_stock["h100"] = False
    world.submit("a", 16, fit=H100)
    world.run(5).submit("b", 8, fit=H100)
    assert (world.run(60).running(), pending(world, "a"), pending(world, "b")) == ({"a": 8}, 0, 8)


def test_a_pod_that_no_node_could_take_sets_off_ever_fewer_fall_backs():
    world = scaled(equals("a"))
    world.submit("a", fit=in_zone("a").narrowed(H100.terms[0]), bindable=False)
    world.in_stock["h100"] = False
    spells = [bool(world.run(300).stock.unavailable) for _ in range(96)]
    assert spells[1] and sum(spells) <= 8
    assert world.pool[GPU] == 24_000
