"""A group's `members`: namespaces become tenants by their labels."""

import json

import pytest

from fleetshare.admission.webhooks import GATING
from fleetshare.cluster import RECLAIMABLE, SYSTEM_NAMESPACE
from fleetshare.cluster.members.allocators import NAME
from fleetshare.install import manifests
from fleetshare.install.rights import CLUSTER_ROLE
from fleetshare.kube.kinds import NAMESPACE
from tests.cluster.queued import Queued
from tests.cluster.test_gates import ZEROS
from tests.cluster.test_preview import named, preview, text
from tests.cluster.world import ALLOCATOR, GROUP, World, refusal
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare

FIRM = {RECLAIMABLE: "false"}


class Teams:
    """Namespaces outlast a test, so each test has labels of its own."""

    def __init__(self, world, label):
        self.world, self.api, self.label = world, world.api, label

    def manifest(self, name, value="", **template):
        selector = {"matchLabels": {self.label: value or name}}
        members = {"namespaceSelector": selector, "template": {"enforcement": "Queue", **template}}
        return GROUP.new(name, spec={"members": members})

    async def group(self, name, value="", **template):
        await self.api.apply(self.manifest(name, value, **template))

    async def put(self, namespace, value):
        await self.api.patch(NAMESPACE, namespace, "", {"metadata": {"labels": {self.label: value}}})

    async def member(self, group):
        await self.put(namespace := await self.world.namespace(), group)
        await self.world.ready(namespace, name=NAME)
        return namespace

    async def has(self, namespace, **expected):
        """Until it has just these allocators, each with this group and weight."""

        async def found():
            own = await self.api.items(ALLOCATOR, namespace)
            return [{a["metadata"]["name"]: (a["spec"].get("group"), a["spec"]["weight"]) for a in own}]

        await eventually(found, [expected])


@pytest.fixture
def teams(world, request):
    return Teams(world, request.node.name[:60].rstrip("_"))


async def test_the_guide(world):
    await world.node()
    world.start()
    shown = await Guide("teams.md", world.plane).skip(4).follow()
    assert "group llm" in shown
    assert "alice/member" in shown


async def test_a_label_makes_a_member_and_losing_it_frees_its_pods_and_evicts_no_one(world, queue, teams):
    await world.node()
    await teams.group("llm")
    a, b, other = await teams.member("llm"), await teams.member("llm"), await queue.tenant()
    shares = {a: 2, b: 2, other: 4}
    for each, share in shares.items():
        await queue.deployment(each, share)
        await queue.wait(each, Running=share)
    for each, share in shares.items():
        await queue.pods(each, 2)
        await queue.wait(each, Running=share, Gated=2)

    await teams.put(a, None)
    await teams.has(a)
    await queue.wait(a, Running=2, Pending=2)
    await world.wait_shares({other: 3})
    assert f"Pending pods of {a}" in await queue.told(b, "ReclaimBlocked")
    await queue.wait(other, Running=4, Gated=2)

    assert await queue.evictions() == 0

    # What changes while no one leads is caught up with.
    await world.crash(world.replicas[-1])
    await world.api.delete(GROUP, "llm")
    world.start()
    await teams.has(b)
    await queue.wait(b, Running=2, Pending=2)


async def test_no_one_is_evicted_while_a_change_reaches_the_members_one_by_one(world, queue, teams):
    await world.node(gpu=24, cpu=64)
    await teams.group("llm")
    members = [await world.namespace() for _ in range(24)]
    for each in members:
        await teams.put(each, "llm")
    for each in members:
        await world.ready(each, name=NAME)
        await queue.pods(each, 1)
    for each in members:
        await queue.wait(each, Running=1)
    for each in members:
        await queue.pods(each, 1, "more")

    await teams.group("llm", weight=100)
    for each in members:
        await teams.has(each, member=("llm", 100))
        await world.ready(each, name=NAME)
    assert await queue.evictions() == 0


async def test_ours_follows_the_template_and_what_is_not_ours_is_left_alone(world, queue, teams):
    await world.node()
    await teams.group("llm")
    first = await world.tenant(weight=5)
    await teams.put(first, "llm")
    plain, later, edited, applied, on_server = [await teams.member("llm") for _ in range(5)]
    await queue.pods(later, 1, gpu=9)

    await queue.tenant(later, weight=5)
    await world.edit(edited, NAME, weight=5)
    for namespace, flags in ((applied, ()), (on_server, ("--server-side",))):
        same = ALLOCATOR.new(NAME, namespace, spec={"enforcement": "Queue", "group": "llm"})
        await world.kubectl("apply", "-f", "-", *flags, stdin=text(same))

    async def are_left_alone():
        for each in (first, later):
            await teams.has(each, a=(None, 5))
        for each, weight in ((edited, 5), (applied, 1), (on_server, 1)):
            await teams.has(each, member=("llm", weight))

    await teams.group("llm", weight=2, users={"overrides": [{"name": "alice"}]})
    await teams.has(plain, member=("llm", 2))
    await world.ready(plain, name=NAME)
    await are_left_alone()
    assert await queue.states(later) == {"Gated": 1}, "its queue was off for a moment"

    await world.api.delete(ALLOCATOR, NAME, plain)
    await teams.has(plain, member=("llm", 2))
    await world.edit("", "llm", GROUP, members=None)
    await teams.has(plain)
    await are_left_alone()


async def test_a_namespace_that_two_groups_select_stays_where_it_is_and_says_so(world, queue, teams):
    await world.node()
    await teams.group("old")
    await teams.group("young")
    a = await teams.member("young")
    uid = (await world.api.get(ALLOCATOR, NAME, a))["metadata"]["uid"]

    await teams.group("old", "young")
    said = await world.ready(a, "SelectedTwice", NAME)
    assert f"QuotaGroups old, young select namespace {a}, and it is a member of young" in said
    for name in ("old", "young"):
        assert await world.ready("", "SelectedTwice", name, GROUP) == said
    assert "SelectedTwice" in json.dumps(await world.faults())
    assert said in (await fleetshare("status", "--kubeconfig", world.plane.kubeconfig)).stdout.replace(
        "\n", ""
    )

    await world.api.delete(GROUP, "young")
    await teams.has(a, member=("old", 1))
    await world.ready(a, name=NAME)
    await world.ready("", name="old", kind=GROUP)
    assert (await world.api.get(ALLOCATOR, NAME, a))["metadata"]["uid"] == uid

    for template in ({"group": "x"}, {"fleet": {}}):
        assert "leave group and fleet out" in await refusal(teams.group("bad", **template))


async def test_a_job_that_cannot_be_reclaimed_may_use_what_the_group_is_assured_of(world, queue, teams):
    await world.node()
    await teams.group("llm")
    other, (a, b, *_) = await queue.tenant(), [await teams.member("llm") for _ in range(4)]
    await queue.deployment(other, 8)
    await queue.wait(other, Running=8)
    assert (await world.status(a, NAME))["assured"][GPU] == "1"

    await queue.pods(a, 1, gpu=4, annotations=FIRM)
    await queue.wait(a, Running=1)
    await queue.pods(b, 1, annotations=FIRM)
    said = await queue.told(b, "LimitReached")
    assert "what QuotaGroup llm may have of pods that cannot be reclaimed" in said
    assert "is 4 GPUs, with 4 in use" in said
    await queue.finish(a, "p-0")
    await queue.wait(b, Running=1)


async def test_a_preview_shows_who_joins_and_who_is_set_free(world, queue, teams):
    await world.node()
    await teams.group("llm")
    leaves, joins = await teams.member("llm"), await world.namespace()
    await queue.pods(leaves, 1, gpu=9)
    await queue.wait(leaves, Gated=1)
    change = text(
        teams.manifest("llm", "new", weight=3),
        NAMESPACE.new(joins, metadata={"labels": {teams.label: "new"}}),
    )
    seen = await preview(await world.user("fleetshare-reader"), change=change)
    assert [(t["namespace"], t["group"], t["weight"]) for t in seen["tenants"]] == [(joins, "llm", 3)]
    assert named(seen["released"]) == [(leaves, "p-0")]


async def test_missing_rights_are_reported_and_uninstall_frees_all_and_removes_only_ours(own_plane):
    world, cluster = World(own_plane, None), ("--kubeconfig", own_plane.kubeconfig)
    await fleetshare("install", *cluster)
    teams, rules = Teams(world, "team"), (await world.api.get(CLUSTER_ROLE, manifests.NAME))["rules"]

    async def allow(but=None):
        await world.api.patch(CLUSTER_ROLE, manifests.NAME, "", {"rules": [r for r in rules if r != but]})

    await allow(but=next(r for r in rules if r["resources"] == ["namespaces"]))
    await world.node()
    await teams.group("llm")
    ours, own = await world.namespace(), await world.tenant()
    for each in (ours, own):
        await teams.put(each, "llm")
    token = await own_plane.token(SYSTEM_NAMESPACE, "fleetshare")
    replica = world.start(kubeconfig=own_plane.write_kubeconfig("controller", {"token": token}))
    await world.ready("", "NoNamespaces", "llm", GROUP)
    await world.ready(own)

    await allow(but=next(r for r in rules if r["resources"] == [ALLOCATOR.plural] and "create" in r["verbs"]))
    assert f"The QuotaAllocator of {ours}" in await world.ready("", "MemberWriteFailed", "llm", GROUP)
    await allow()
    await world.ready(ours, name=NAME)
    await world.ready("", name="llm", kind=GROUP)

    queue, waiting = Queued(world), await world.namespace()
    await world.quota(waiting, "own", ZEROS)
    await queue.pods(await queue.tenant(waiting), 3, gpu=9)

    replica.process.kill()
    said = (await fleetshare("uninstall", *cluster)).stdout
    assert f"quotaallocator/member in {ours} deleted" in said
    assert f"3 waiting pods in {waiting} released" in said
    assert (await queue.states(waiting), await world.hard(waiting, "own")) == ({"Pending": 3}, ZEROS)
    assert await world.api.items(GATING) == []
    await teams.has(ours)
    await teams.has(own, a=(None, 1))
