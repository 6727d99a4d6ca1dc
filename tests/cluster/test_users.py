"""Users, `queue` and `bump`, with people who have only the roles `view`, `edit` and `admin`."""

import asyncio
import json
import sys
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from cryptography import x509

from fleetshare.cluster import BUMP, USER
from fleetshare.cluster.queueing import listings
from fleetshare.install.rights import granting
from fleetshare.kube import pki
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import (
    DEPLOYMENT,
    EVENT,
    JOB,
    POD,
    RESOURCE_QUOTA,
    SERVICE_ACCOUNT,
    Kind,
    controlled_by,
)
from fleetshare.kube.kubeconfig import find
from tests.cluster.queued import Queued, template
from tests.cluster.world import DAEMON_SET, REPLICA_SET, STATEFUL_SET, pod, refusal
from tests.helpers import GPU, eventually, fleetshare

CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
ODD = "https://id.example.com/realms/研究#\x1b[31m" + "x" * 300


class Person(Queued):
    def __init__(self, world, api, kubeconfig, namespace):
        super().__init__(world)
        self.api, self.flags = api, ("--kubeconfig", kubeconfig, "-n", namespace)

    async def run(self, *arguments, **options):
        return await fleetshare(*arguments, *self.flags, **options)

    async def listed(self, *flags):
        return json.loads((await self.run("queue", "-o", "json", *flags)).stdout)["jobs"]


@pytest.fixture
def person(world, stack):
    async def of(name, namespace, role="edit"):
        label = f"person-{abs(hash((name, namespace, role)))}"
        if name.startswith("account "):
            await world.api.create(SERVICE_ACCOUNT.new(label, namespace))
            subject = {"kind": SERVICE_ACCOUNT.kind, "name": label, "namespace": namespace}
            kubeconfig = world.plane.write_kubeconfig(
                label, {"token": await world.plane.token(namespace, label)}
            )
        else:
            pair = pki.issue(world.plane.authority, name, timedelta(days=1))
            user = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
            subject, kubeconfig = {"kind": "User", "name": name}, world.plane.write_kubeconfig(label, user)
        binding = granting(label, namespace, [], subject)[1]
        await world.api.create(
            binding | {"roleRef": binding["roleRef"] | {"kind": "ClusterRole", "name": role}}
        )
        api = await stack.enter_async_context(Client(find(kubeconfig)))

        async def may_list():
            return await refusal(api.items(listings.KIND, namespace)) is None

        await eventually(may_list)
        return Person(world, api, kubeconfig, namespace)

    return of


async def rows(world, namespace):
    found = await world.api.find(listings.KIND, listings.NAME, namespace)
    return listings.read(found["spec"]["data"]).rows if found else []


async def wait_line(world, namespace, *names):
    async def line():
        return [each.name for each in await rows(world, namespace) if each.state == "Waiting"], True

    await eventually(line, (list(names), True))


async def wait_running(world, namespace, expected):
    async def running():
        pods = (
            each for each in await world.api.items(POD, namespace) if each["status"]["phase"] == "Running"
        )
        return dict(Counter(each["metadata"].get("annotations", {}).get(USER) for each in pods))

    await eventually(running, expected)


async def test_a_colleagues_one_job_is_next_and_a_viewer_sees_it_so(world, queue, person):
    await world.node(gpu=2)
    lab, other = await queue.tenant(users={}, minRuntime="1h"), await queue.tenant(weight=0)
    alice, bob, viewer = (
        await person("alice", lab),
        await person("bob", lab),
        await person("eve", lab, "view"),
    )
    await alice.job(lab, 12, "sweep", extra={"completionMode": "Indexed"})
    await queue.wait(lab, Running=2, Gated=10)
    await alice.job(lab, 1, "more")
    await queue.job(other, 1, "theirs")
    await bob.job(lab, 1, "mine")
    await wait_line(world, lab, "mine", "more", "sweep")

    shown = await viewer.listed()
    assert [(x["kind"], x["name"], x["user"], x["state"], x["place"], x["requests"][GPU]) for x in shown] == [
        ("Job", "sweep", "alice", "Running", None, "2"),
        ("Job", "mine", "bob", "Waiting", 1, "1"),
        ("Job", "more", "alice", "Waiting", 2, "1"),
        ("Job", "sweep", "alice", "Waiting", 3, "10"),
    ]
    assert " ".join(shown[1]).startswith("namespace kind name user state place requests reason expectedStart")
    assert [(x["name"], x["place"], x["reason"]) for x in await viewer.listed("--user", "bob")] == [
        ("mine", 1, "NoRoom")
    ]
    table = [line.split() for line in (await viewer.run("queue")).stdout.splitlines()]
    assert table[0] == ["PLACE", "JOB", "USER", "STATE", "PODS", "GPUS", "AGE", "EXPECTED", "REASON"]
    assert table[2][:6] + table[2][7:] == [
        "1",
        "job/mine",
        "bob",
        "Waiting",
        "1",
        "1",
        "unknown",
        "no",
        "room",
    ]
    as_viewer = "--kubeconfig", viewer.flags[1]
    for scope in (["-A"], ["-n", other]):
        assert "forbidden" in (await fleetshare("queue", *scope, *as_viewer, status=1)).stderr
    assert await refusal(alice.api.delete(listings.KIND, listings.NAME, lab))
    everyone = await fleetshare("queue", "-A", "-o", "json", "--kubeconfig", world.plane.kubeconfig)
    assert [x for x in json.loads(everyone.stdout)["jobs"] if x["namespace"] == lab] == shown

    said = json.loads((await viewer.run("explain", "job/mine", "-o", "json")).stdout)["pod"]
    assert (said["place"], said["line"], said["reason"]) == (1, 12, "NoRoom")
    assert "user bob uses 0 of 1 GPU of their share" in said["message"] and "is next" in said["message"]
    await queue.told(lab, "NoRoom", "sweep")
    told = await world.api.items(EVENT, lab, fieldSelector="source=fleetshare")
    assert sum(each["involvedObject"]["name"].startswith("sweep-") for each in told) <= 1

    pods = await world.api.items(POD, lab)
    await queue.finish(lab, next(x["metadata"]["name"] for x in pods if x["status"]["phase"] == "Running"))
    await wait_running(world, lab, {"alice": 1, "bob": 1})


async def test_a_user_who_holds_the_share_gives_the_others_their_part(world, queue, person):
    await world.node(gpu=4)
    lab = await queue.tenant(users={"overrides": [{"name": "bob", "weight": 3}]})
    await (await person("alice", lab)).deployment(lab, 4, "a")
    await wait_running(world, lab, {"alice": 4})
    await (await person("bob", lab)).deployment(lab, 4, "b")
    await wait_running(world, lab, {"alice": 1, "bob": 3})
    assert "Evicted for user bob of the same tenant" in await queue.told(lab, "Reclaimed")


@pytest.mark.parametrize("suspends", [False, True])
async def test_a_limit_holds_whatever_a_user_makes_and_writes(world, queue, person, suspends):
    await world.node(gpu=32)
    users = {"limit": {GPU: 6}, "label": "example.com/user"}
    lab = await queue.tenant(users=users, suspendJobs=suspends)
    alice, bob = await person("alice", lab), await person("bob", lab)
    await bob.deployment(lab, 1, "bobs")
    await wait_running(world, lab, {"bob": 1})
    lies = {"labels": {"example.com/user": "bob"}, "annotations": {USER: "bob"}}

    await alice.job(lab, 2, "job", annotations={USER: "bob"})
    await alice.deployment(lab, 2, "web", annotations={USER: "carol"})
    await alice.deployment(lab, 2, "set", STATEFUL_SET, {"podManagementPolicy": "Parallel"})
    shape = {"spec": {"template": template("cron", restartPolicy="Never")}, "metadata": lies}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": shape}
    made = await alice.api.create(CRON_JOB.new("cron", lab, lies, spec=spec))
    due = {"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}}
    await world.api.patch(CRON_JOB, "cron", lab, due, "status")
    (theirs,) = await world.api.items(REPLICA_SET, lab, labelSelector="app=bobs")
    false_owner = controlled_by(REPLICA_SET, theirs["metadata"]["name"], theirs["metadata"]["uid"])
    await alice.api.create(pod(lab, "bare", 1, metadata=lies))
    await alice.api.create(
        pod(lab, "owned", 1, metadata={"ownerReferences": [false_owner | {"controller": False}]})
    )
    assert made["metadata"]["annotations"] == {USER: "alice"}

    async def pods_by_user():
        found = Counter()
        for each in await rows(world, lab):
            found[each.user, each.state] += each.pods
        return dict(found)

    await eventually(pods_by_user, {("alice", "Running"): 6, ("alice", "Waiting"): 3, ("bob", "Running"): 1})
    assert "the limit of user alice is 6 GPUs" in await queue.told(lab, "UserLimitReached")
    for value in ("bob", None):
        renamed = {"metadata": {"annotations": {USER: value}}}
        assert "who created the pod" in await refusal(alice.api.patch(POD, "bare", lab, renamed))
        for kind, name in ((JOB, "job"), (DEPLOYMENT, "web"), (CRON_JOB, "cron")):
            assert (await alice.api.patch(kind, name, lab, renamed))["metadata"]["annotations"][
                USER
            ] == "alice"
    await world.api.delete(CRON_JOB, "cron", lab)


async def test_a_label_tells_apart_the_users_of_a_service_account(world, queue, person):
    await world.node()
    lab = await queue.tenant(users={"label": "hub.jupyter.org/username", "limit": {GPU: 1}})
    hub, other = await person("account hub", lab), await person("account other", lab)
    for name, maker, user in (
        ("a", hub, "ann"),
        ("b", hub, "ann"),
        ("c", hub, "ben"),
        ("d", hub, ""),
        ("e", other, ""),
    ):
        labels = {"hub.jupyter.org/username": user} if user else {}
        await maker.api.create(pod(lab, name, 1, metadata={"labels": labels}))
    await wait_running(world, lab, {"ann": 1, "ben": 1, f"system:serviceaccounts:{lab}": 1})
    await hub.api.patch(POD, "b", lab, {"metadata": {"labels": {"hub.jupyter.org/username": "cat"}}})
    await wait_line(world, lab, "b", "e")
    assert [each.user for each in await rows(world, lab) if each.name == "b"] == ["ann"]


@pytest.mark.filterwarnings("ignore:Attribute's length")
async def test_any_name_stays_text(world, queue, person, monkeypatch):
    monkeypatch.setattr(x509, "NameAttribute", partial(x509.NameAttribute, _validate=False))
    await world.node()
    lab = await queue.tenant(users={"overrides": [{"name": ODD, "limit": {GPU: 1}}]})
    odd, like = await person(ODD, lab), await person(f"{ODD}y", lab)
    await odd.job(lab, 2, "one")
    await like.job(lab, 2, "two")
    await queue.wait(lab, Running=3, Gated=1)

    async def listed():
        return [(each["name"], each["state"]) for each in await odd.listed("--user", ODD)]

    await eventually(listed, [("one", "Running"), ("one", "Waiting")])
    table = (await odd.run("queue")).stdout
    assert "\x1b" not in table and max(map(len, table.splitlines())) < 110


async def test_users_bump_their_own_jobs_and_admins_any(world, queue, person):
    await world.node(gpu=1)
    lab = await queue.tenant(jobOrder="FIFO", minRuntime="1h")
    alice, bob, boss = (
        await person("alice", lab),
        await person("bob", lab),
        await person("boss", lab, "admin"),
    )
    await boss.pods(lab, 1, "running")
    await queue.wait(lab, Running=1)
    names = []
    for maker, name in ((bob, "b"), (alice, "a1"), (alice, "a2")):
        await maker.job(lab, 1, name)
        await wait_line(world, lab, *(names := [*names, name]))
    await alice.deployment(lab, 1, "web")
    await wait_line(world, lab, "b", "a1", "a2", "web")

    assert "before your other jobs" in (await alice.run("bump", "job/a2", may_fork=False)).stdout
    await wait_line(world, lab, "b", "a2", "a1", "web")
    await alice.run("bump", "deployment/web")
    await wait_line(world, lab, "b", "web", "a2", "a1")
    for subject in ("job/a1", "deployment/web"):
        refused = await bob.run("bump", subject, status=1)
        assert f"only an admin of namespace {lab} may bump a job of user alice" in refused.stderr
    forged = {"annotations": {BUMP: "1900000000 admin"}}
    for written in (
        await alice.api.patch(JOB, "a1", lab, {"metadata": forged}),
        await alice.api.create(pod(lab, "forged", 0, metadata=forged)),
    ):
        assert BUMP not in written["metadata"]["annotations"]
    await world.api.delete(POD, "forged", lab, {"gracePeriodSeconds": 0})
    assert "does not wait" in (await boss.run("bump", "podgroup/running", status=1)).stderr
    assert "there is no job typo" in (await boss.run("bump", "job/typo", status=1)).stderr

    await alice.run("bump", "deployment/web", "--undo")
    assert "before the other jobs" in (await boss.run("bump", "a1")).stdout
    await wait_line(world, lab, "a1", "b", "a2", "web")
    await world.crash(world.replicas[-1])
    await world.api.delete(listings.KIND, listings.NAME, lab)
    world.start()
    await wait_line(world, lab, "a1", "b", "a2", "web")
    await queue.finish(lab, "running-0")
    await queue.wait(lab, "a1", Running=1)


async def test_a_suspended_job_is_bumped(world, queue, person):
    await world.node(gpu=1)
    lab = await queue.tenant(jobOrder="FIFO", minRuntime="1h", suspendJobs=True, users={})
    alice, boss = await person("alice", lab), await person("boss", lab, "admin")
    await boss.pods(lab, 1, "running")
    await queue.wait(lab, Running=1)
    for count, name in enumerate("abc", 1):
        await alice.job(lab, 1, name)
        await wait_line(world, lab, *"abc"[:count])
    await alice.job(lab, 1, "huge", gpu=2)
    await wait_line(world, lab, *"abc", "huge")
    assert "more than its turn holds it" in (await alice.run("bump", "job/huge")).stdout
    for flags, order in (((), "cab"), (("--undo",), "abc"), ((), "cab")):
        await boss.run("bump", "job/c", *flags)
        await wait_line(world, lab, *order, "huge")
    assert "An admin has already" in (await alice.run("bump", "job/c")).stdout
    await queue.finish(lab, "running-0")
    await wait_line(world, lab, "a", "b", "huge")
    assert "only other users than nobody" in (await alice.run("queue", "--user", "nobody")).stderr


async def test_a_daemon_set_does_not_pass_a_users_limit(world, queue, person):
    await world.node()
    limited, free = await queue.tenant(users={"limit": {GPU: 1}}), await queue.tenant()
    for each in (limited, free):
        await (await person("alice", each)).deployment(each, 0, "agent", DAEMON_SET, gpu=2)

    async def is_refused():
        return any("would pass users.limit" in x["message"] for x in await world.api.items(EVENT, limited))

    async def is_listed():
        return [(x.kind, x.name, x.state) for x in await rows(world, free)] == [
            ("DaemonSet", "agent", "Running")
        ]

    await eventually(is_refused)
    await eventually(is_listed)
    assert not await world.api.items(POD, limited)


async def test_a_viewer_is_told_that_no_controller_runs(world, queue, person):
    await world.node()
    viewer = await person("viewer", await queue.tenant(), "view")
    assert "no controller" not in (await viewer.run("queue")).stderr
    await world.crash(world.replicas[-1])
    assert "no controller is running" in (await viewer.run("queue")).stderr


async def test_a_job_is_listed_while_kubernetes_puts_off_its_next_pod(world, queue, person):
    await world.node(gpu=1)
    lab = await queue.tenant()
    viewer = await person("vera", lab, "view")
    await queue.job(lab, 1, extra={"backoffLimit": 6})
    await queue.wait(lab, Running=1)
    await world.api.create(RESOURCE_QUOTA.new("for-longer", lab, spec={"hard": {"pods": "0"}}))
    await world.api.request("DELETE", POD.path(lab))

    async def rows():
        return [(each["name"], each["state"], each["reason"]) for each in await viewer.listed()]

    await eventually(rows, [("j", "Waiting", "BackingOff")])
    await world.api.delete(JOB, "j", lab)
    await eventually(rows, [])


async def test_the_listing_is_watched_costs_nothing_at_rest_and_goes_with_the_queue(world, queue):
    await world.node(gpu=1)
    lab = await queue.tenant()
    flags = "--kubeconfig", str(world.plane.kubeconfig), "-n", lab
    command = sys.executable, "-m", "fleetshare", "queue", "--watch", "-o", "json", *flags
    watching = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        assert json.loads(await watching.stdout.readline()) == {"jobs": []}
        await queue.job(lab, 3)
        async with asyncio.timeout(30):
            while [
                each["requests"][GPU] for each in json.loads(await watching.stdout.readline())["jobs"]
            ] != ["1", "2"]:
                pass
    finally:
        watching.kill()
        await watching.wait()

    async def is_still():
        before = world.writes().count(listings.KIND.plural)
        await world.lease_renewals(2)
        return 0 < before == world.writes().count(listings.KIND.plural)

    await eventually(is_still)
    await world.edit(lab, enforcement="Quota")

    async def is_gone():
        return await world.api.find(listings.KIND, listings.NAME, lab) is None

    await eventually(is_gone)
    assert "has no queue; its enforcement is Quota" in (await fleetshare("queue", *flags)).stderr
