"""Hypothesis chooses what happens to a small cluster, and shrinks what breaks an invariant."""

from collections import Counter
from dataclasses import replace
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.scheduler.model import Constraints, Decisions
from tests.engine.cluster import FOREVER, GPU, Cluster, amounts, in_zone
from tests.engine.invariants import check_eviction, check_notice, check_reasons, check_release
from tests.engine.test_queue_simulation import SEEDS

TENANTS = st.sampled_from("abcd")
WEIGHTS = st.sampled_from([1, 2, 5, 0])
GPUS = st.sampled_from([1, 2, 4, 8])
ZONES = st.sampled_from("ab")


class Machine(RuleBasedStateMachine):
    """Tenants a and b are in a group. Only GPUs are scarce, so the reference knows every share."""

    world = None

    @initialize(
        order=st.sampled_from(["DRF", "Priority", "FIFO"]),
        min_runtime=st.sampled_from([0, 10]),
        limit=st.sampled_from([0, 12]),
        guarantee=st.sampled_from([0, 4]),
        nodes=st.integers(1, 3),
        pack=st.booleans(),
        patient=st.booleans(),
        eviction_notice=st.sampled_from([0, 10]),
    )
    def start(self, limit, guarantee, nodes, **policy):
        self.tenants = {name: Tenant(name) for name in "abc"} | {
            "d": Tenant("d", guarantee=amounts(guarantee))
        }
        self.limit, self.numbers = amounts(limit), count()
        self.world = world = Cluster(self.tree(), reclaim_within=600, **policy)
        world.kind = "gpus"
        world.on_release = lambda pods: check_release(world, pods)
        world.on_eviction = lambda eviction: check_eviction(world, eviction)
        world.on_notice = lambda pod, reason: check_notice(world, pod, reason)
        for _ in range(nodes):
            self.add_node(8, "a")

    def tree(self):
        a, b, *others = self.tenants.values()
        return (Group("g", (a, b), limit=self.limit), *others)

    @rule(
        tenant=TENANTS,
        pods=st.sampled_from([6, 1, 2, 12]),
        gpu=GPUS,
        gang=st.booleans(),
        seconds=st.sampled_from([FOREVER, 20]),
        priority=st.sampled_from([0, 10]),
        constraints=st.just(Constraints()) | ZONES.map(in_zone),
        non_preemptible=st.sampled_from(["", "", "", "so"]),
    )
    def submit(self, tenant, pods, **fields):
        self.world.submit(tenant, pods, cpu=0, **fields)

    @rule(tenant=TENANTS, gpu=GPUS)
    def ask_for_everything(self, tenant, gpu):
        self.world.submit(tenant, 24 // gpu, gpu=gpu, cpu=0)
        self.world.run(1)

    @rule(first=TENANTS, second=TENANTS, last=TENANTS, non_preemptible=st.sampled_from(["", "so"]))
    def contend(self, first, second, last, non_preemptible):
        """On a new node one tenant has a little, another borrows the rest, and a third comes late."""
        self.add_node(8, "a")
        for tenant, pods, fields in ((first, 12, {}), (second, 1, {"non_preemptible": non_preemptible})):
            self.world.submit(tenant, pods, cpu=0, **fields)
        self.world.run(1).submit(last, 12, cpu=0)
        self.world.run(15)

    @precondition(lambda self: self.world.lives)
    @rule(data=st.data(), again=st.booleans())
    def end_pod(self, data, again):
        self.world.end(data.draw(st.sampled_from(list(self.world.lives))), again)

    @rule(gpu=GPUS, zone=ZONES)
    def add_node(self, gpu, zone):
        self.world.node(f"n{next(self.numbers)}", gpu, 10_000, zone)

    @precondition(lambda self: len(self.world.nodes) > 1)
    @rule(data=st.data())
    def remove_node(self, data):
        self.world.remove_node(data.draw(st.sampled_from(list(self.world.nodes))))

    @rule(tenant=TENANTS, weight=WEIGHTS)
    def change_weight(self, tenant, weight):
        self.tenants[tenant] = replace(self.tenants[tenant], weight=weight)
        self.world.tree = self.tree()
        self.world.rearrange()

    @rule(seconds=st.sampled_from([3, 0.01, 15, 700]))
    def wait(self, seconds):
        self.world.run(seconds)

    @invariant()
    def every_wait_has_a_true_reason(self):
        check_reasons(self.world.run(0))

    def is_all_bound(self):
        return all(pod.gated or pod.node for pod in self.world.run(0).pods())

    @precondition(is_all_bound)
    @invariant()
    def the_store_has_the_nodes_as_they_are(self):
        assert {name: Counter(free) for name, free in self.world.view.free().items()} == self.world.free()

    @precondition(is_all_bound)
    @invariant()
    def a_cycle_with_no_news_does_nothing(self):
        world = self.world
        reserved, attempts = world.view.reservations(), world.view.work["attempts"]
        assert world.scheduler.decide(world.now) == Decisions()
        assert (world.view.reservations(), world.view.work["attempts"]) == (reserved, attempts)

    @invariant()
    def what_is_remembered_of_reservations_holds(self):
        store = self.world.scheduler._store
        assert store.reserved == resources.total(
            *(x.requests for each in store.reservations for x, _ in each.slots)
        )
        for each in store.reservations:
            known, each.known_gathered = each.gathered(), None
            assert each.gathered() == known

    def check_that_no_small_pod_starves(self):
        """A tenant that runs nothing gets a GPU from one that is well above its share."""
        world, view = self.world, self.world.view
        small = [each for each in world.pods() if each.requests[GPU] == 1000 and each.min_count == 1]
        small = [each for each in small if each.constraints == Constraints() and not each.non_preemptible]
        running = Counter(each.namespace for each in small if each.node)
        if (
            any(1000 * count > view.share(name)[GPU] + 1000 for name, count in running.items())
            and not self.limit
        ):
            for name in {each.namespace for each in small if each.gated} - world.running().keys():
                assert view.share(name)[GPU] < 1000 or view.reservations(), "nothing is reclaimed"

    def teardown(self):
        """A still input comes to rest."""
        if world := self.world:
            released, evicted = len(world.run(5000).released), len(world.evicted)
            searches = world.view.work["searches"]
            world.run(3000)
            if all(reason.code != "TakenBack" for _, _, reason in world.evicted[evicted:]):
                assert (world.released[released:], world.evicted[evicted:]) == ([], [])
                assert world.view.work["searches"] - searches <= 5 * len(world.view.reservations())
                self.check_that_no_small_pod_starves()


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=4 + 8 * len(SEEDS), stateful_step_count=25, deadline=None, derandomize=True
)
