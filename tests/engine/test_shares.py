"""Worked examples of a division."""

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.shares import divide
from tests.engine.trees import GPU


def of(gpu=None, **quantities):
    return resources.parse(quantities if gpu is None else {**quantities, GPU: gpu})


def shares(pool, *claims):
    return {name: share.amounts for name, share in divide(pool, claims).tenants.items()}


def gpus(count, *claims):
    return {name: amounts[GPU] // 1000 for name, amounts in shares(of(count), *claims).items()}


def test_the_published_result_of_kube_quotalloc():
    assert shares(
        of(cpu=16, memory=50451910656),
        Tenant("q01", 3, Total(of(cpu=5, memory="6Gi"))),
        Tenant("q02", 5, Total(of(cpu=6, memory="7Gi"))),
    ) == {"q01": of(cpu=6, memory=18919466496), "q02": of(cpu=10, memory=31532444160)}


def test_the_example_of_the_drf_paper():
    a = Tenant("a", demand=Units(of(cpu=1, memory="4Gi"), 100))
    b = Tenant("b", demand=Units(of(cpu=3, memory="1Gi"), 100))
    result = divide(of(cpu=9, memory="18Gi"), [a, b]).tenants
    assert (result["a"].units, result["b"].units) == (3, 2)
    assert (result["a"].amounts, result["b"].amounts) == (of(cpu=3, memory="12Gi"), of(cpu=6, memory="6Gi"))


def test_totals_keep_their_proportions_like_units():
    assert shares(
        of(cpu=9, memory="18Gi"),
        Tenant("a", demand=Total(of(cpu=100, memory="400Gi"))),
        Tenant("b", demand=Total(of(cpu=300, memory="100Gi"))),
    ) == {"a": of(cpu=3, memory="12Gi"), "b": of(cpu=6, memory="6Gi")}


def test_a_sibling_that_wants_cpu_does_not_cost_a_tenant_its_gpus():
    for cpu in (10, 10_000):
        n2 = Group("n2", (Tenant("a", demand=Total(of(cpu=cpu))), Tenant("b", demand=Total(of(10)))))
        assert shares(of(10, cpu=10), Tenant("n1", demand=Total(of(10))), n2) == {
            "n1": of(5, cpu=0),
            "a": of(0, cpu=10),
            "b": of(5, cpu=0),
        }


def test_odd_gpus_go_by_name():
    for demand in (None, Total(of(1)), Total(of(8)), Units(of(1), 8)):
        assert gpus(8, *(Tenant(name, demand=demand) for name in "cab")) == {"a": 3, "b": 3, "c": 2}


def test_an_odd_gpu_stays_with_its_holder():
    for demand in (None, Total(of(1)), Total(of(8)), Units(of(1), 8)):
        tenants = [Tenant(name, demand=demand, held=of(3 if name == "c" else 2)) for name in "abc"]
        assert gpus(8, *tenants) == {"a": 3, "b": 2, "c": 3}


def test_odd_gpus_are_spread_over_groups():
    groups = [Group(g, tuple(Tenant(f"{g}{i}") for i in range(10))) for g in "xy"]
    assert {name: share.amounts for name, share in divide(of(8), groups).groups.items()} == {
        "x": of(4),
        "y": of(4),
    }


def test_weight_zero_gets_what_is_not_wanted():
    def beside(wanted):
        return gpus(4, Tenant("a", 0, Total(of(4))), Tenant("b", 1, Total(of(wanted))))

    assert beside(4) == {"a": 0, "b": 4}
    assert beside(1) == {"a": 3, "b": 1}


def test_weight_zero_in_a_group_gets_what_its_siblings_leave():
    group = Group("g", (Tenant("idle", 0), Tenant("small", demand=Total(of(1)))))
    assert gpus(8, group, Tenant("other")) == {"idle": 3, "small": 1, "other": 4}


def test_a_guarantee_is_a_floor_not_a_bonus():
    assert gpus(8, Tenant("a", guarantee=of(6)), Tenant("b")) == {"a": 6, "b": 2}
    assert gpus(8, Tenant("a", guarantee=of(2)), Tenant("b")) == {"a": 4, "b": 4}


def test_a_guarantee_of_gpus_moves_no_cpu():
    assert shares(of(8, cpu=64), Tenant("a", guarantee=of(8)), Tenant("b")) == {
        "a": of(8, cpu=32),
        "b": of(0, cpu=32),
    }


def test_a_members_guarantee_counts_towards_its_groups_share():
    group = Group("g", (Tenant("a", guarantee=of(4)), Tenant("b")))
    assert gpus(8, group, Tenant("c")) == {"a": 4, "b": 0, "c": 4}


def test_a_groups_guarantee_is_divided_by_drf():
    pool = of(cpu=9, memory="18Gi")
    a = Tenant("a", demand=Units(of(cpu=1, memory="4Gi"), 100))
    b = Tenant("b", demand=Units(of(cpu=3, memory="1Gi"), 100))
    result = divide(pool, [Group("g", (a, b), guarantee=pool), Tenant("c", 1000)]).tenants
    assert (result["a"].units, result["b"].units, result["c"].amounts) == (3, 2, of(cpu=0, memory=0))


def test_guarantees_past_the_pool_shrink_in_proportion():
    result = divide(
        of(9), [Tenant("a", guarantee=of(100)), Tenant("b", guarantee=of(50)), Tenant("c")]
    ).tenants
    assert {name: (share.amounts, share.shrunk) for name, share in result.items()} == {
        "a": (of(6), of(6)),
        "b": (of(3), of(3)),
        "c": (of(0), {}),
    }


def test_a_group_limit_on_gpus_leaves_its_cpu_alone():
    group = Group("g", (Tenant("a"), Tenant("b")), limit=of(2))
    assert shares(of(8, cpu=16), group, Tenant("c")) == {
        "a": of(1, cpu=4),
        "b": of(1, cpu=4),
        "c": of(6, cpu=8),
    }


def test_room_that_a_large_unit_cannot_use_goes_to_smaller_ones():
    large, small = Tenant("a", demand=Units(of(8), 1)), Tenant("b", demand=Units(of(1), 8))
    assert gpus(8, large, small, Tenant("c", demand=Total(of(8)))) == {"a": 0, "b": 4, "c": 4}


def test_a_total_is_served_without_a_resource_that_the_pool_has_none_of():
    assert shares(of(0, cpu=8), Tenant("a", demand=Total(of(1, cpu=8))), Tenant("b"))["a"] == of(0, cpu=4)


def test_sixteen_levels_halve_sixteen_times():
    claim = Tenant("deepest")
    for level in range(16):
        claim = Group(f"g{level}", (claim, Tenant(f"t{level}")))
    assert shares(of(storage=2**40), claim)["deepest"] == of(storage=2**24)


def test_absurd_amounts_stay_exact():
    huge = of(memory="1e999")
    assert shares(of(memory="9e18"), Tenant("a", 2, Total(huge)), Tenant("b")) == {
        "a": of(memory="6e18"),
        "b": of(memory="3e18"),
    }
    assert shares(huge, Group("g", (Tenant("a", guarantee=huge), Tenant("b"))))["a"] == of(memory=2**63 - 1)


def test_a_unit_that_is_mostly_earned_is_granted():
    def beside(pool_gpus, weight, rivals):
        unit = Tenant("z", weight, Units(of(8, cpu=8), 2))
        result = divide(of(pool_gpus, cpu=64), [unit, *map(Tenant, "ab"[:rivals])]).tenants
        return result["z"].units, result["a"].amounts

    assert beside(16, weight=100, rivals=1) == (2, of(0, cpu=48))
    assert beside(8, weight=10, rivals=1) == (1, of(0, cpu=56))
    assert beside(16, weight=1, rivals=2) == (1, of(4, cpu=28))
    assert beside(8, weight=1, rivals=2) == (0, of(4, cpu=32))


def test_many_mostly_earned_units_together_take_no_more_than_half_a_unit():
    small = [Tenant(f"t{i}", demand=Units(of(10), 1)) for i in range(10)]
    assert gpus(120, Tenant("rival", 10), *small)["rival"] == 60


def test_nothing_to_divide():
    assert shares({}, Tenant("a")) == {"a": {}}
    assert divide(of(1), [Group("empty", guarantee=of(1))]).groups["empty"].amounts == of(0)
    assert shares(of(1)) == {}
