"""The admission check and the dispatcher, against Kueue's and OCM's real CRDs."""

import base64
import ssl

from fleetshare.kube.kinds import SECRET
from fleetshare.placement import kinds
from tests.addon.klusterlet import said
from tests.guides import Guide
from tests.helpers import eventually, fleetshare
from tests.placement.stage import CHECK, CLUSTER, CONFIG, NAMESPACE, QUEUE, WORKLOAD, named


def objects_of(cluster):
    return (CLUSTER, cluster), (SECRET, f"multikueue-{cluster}", NAMESPACE)


async def test_a_check_is_all_that_a_user_writes(stage):
    a, b, c = [await stage.cluster() for _ in range(3)]
    placement = await stage.placement(a)
    await stage.decide(placement, b, page=2)
    check = await stage.check(placement, "v1beta1")
    await stage.active(check, words=f"has {a}, {b}.")
    assert await stage.listed(placement) == [a, b]
    assert (await stage.api.get(CHECK, f"{check}-dispatch"))["spec"] == {
        "controllerName": "kueue.x-k8s.io/multikueue",
        "parameters": {"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": placement},
    }
    source = (await stage.api.get(CLUSTER, a))["spec"]["clusterSource"]
    assert source == {"kubeConfig": {"locationType": "Secret", "location": f"multikueue-{a}"}}
    reach = (await stage.kubeconfig(a))["clusters"][0]["cluster"]
    authority = base64.b64decode(reach["certificate-authority-data"])
    assert (reach["server"], authority) == ("https://127.0.0.1:1", stage.plane.authority.certificate)

    async def token():
        return (await stage.kubeconfig(a))["users"][0]["user"]

    await stage.credential(a, "token-2")
    await eventually(token, {"token": "token-2"})
    await stage.decide(placement, c, page=2)
    await stage.lists(placement, a, c)
    await stage.are_gone(*objects_of(b))

    queue = named("queue")
    strategy = {"admissionChecks": [{"name": check}]}
    await stage.api.create(QUEUE.new(queue, spec={"admissionChecksStrategy": strategy}))
    await stage.active(check, words=f"ClusterQueue {queue} lists the check {check} without {check}-dispatch")
    assert "would run on the hub" in (await eventually(lambda: stage.events_on(queue)))[0]
    done = await fleetshare("doctor", "--kubeconfig", stage.plane.kubeconfig, status=1)
    assert f"Add {check}-dispatch to its admission checks" in done.stdout
    assert f"MultiKueueCluster {a} is not active" in done.stdout
    strategy["admissionChecks"].append({"name": f"{check}-dispatch"})
    await stage.edit("", queue, QUEUE, admissionChecksStrategy=strategy)

    # What several checks share goes with the last.
    second, other = await stage.check(placement), await stage.check(await stage.placement(a))
    await stage.active(second)
    await stage.active(second, words=f"check for it is {second}-dispatch")
    await stage.api.delete(CHECK, check)
    await stage.decide(placement, a, b, page=1)
    await stage.lists(placement, a, b, c)
    assert await stage.api.find(CHECK, f"{check}-dispatch")  # which a ClusterQueue lists
    await stage.api.delete(CHECK, second)
    await stage.are_gone((CONFIG, placement), (CHECK, f"{check}-dispatch"), *objects_of(c))
    assert await stage.api.find(CLUSTER, a)
    await stage.api.delete(CHECK, other)
    await stage.are_gone(*objects_of(a))


async def test_the_condition_names_what_is_missing_and_workloads_wait_for_it(stage):
    await stage.active(await stage.check(None), "InvalidParameters", "spec.parameters is missing")
    placement = named("placement")
    check = await stage.check(placement)
    await stage.active(check, "NoPlacement", f"Placement {placement} does not exist in {NAMESPACE}")
    workload = await stage.workload(check, "another")
    await stage.api.create(kinds.PLACEMENT.new(placement, NAMESPACE, spec={}))
    await stage.active(check, "NoDecision")
    a, b = await stage.cluster(address=False), await stage.cluster(credential=False)
    await stage.decide(placement, a, b)
    await stage.active(check, "NoAddress", f"Secret {b}/multikueue")
    await stage.has(workload, states=["Pending", "Pending"])
    await stage.credential(b, "token-1")
    await stage.active(check, words=f"ManagedCluster {a} has no address")
    assert await stage.listed(placement) == [b]

    for _ in range(2):  # again after an eviction
        await stage.has(workload, states=["Ready", "Pending"])
        await stage.admit(workload, [check, "another"])


async def test_a_cluster_stays_until_its_workloads_end(stage):
    await stage.dispatcher("")
    a, b, c = [await stage.cluster() for _ in range(3)]
    placement = await stage.placement(a, b)
    check = await stage.check(placement)
    await stage.active(check)
    checks = check, f"{check}-dispatch"
    running = await stage.workload(*checks, clusterName=a)
    await stage.workload(*checks, nominatedClusterNames=[b])
    await stage.has(running, states=["Ready", "Pending"])
    await stage.decide(placement, c)
    await stage.active(check, words=f"it also has {a}, {b}.")

    # So it does if the check is pointed at a config that is someone else's.
    taken = await stage.placement(c)
    await stage.api.create(CONFIG.new(taken, spec={"clusters": ["own"]}))
    await stage.edit("", check, CHECK, parameters={"name": taken})
    await stage.active(check, "NameTaken")
    await stage.lists(placement, a, b)
    assert (await stage.api.get(CHECK, checks[1]))["spec"]["parameters"]["name"] == placement

    # So it does through a restart, a change of Placement, and the end of the check.
    await stage.restart()
    other = await stage.placement(c)
    await stage.edit("", check, CHECK, parameters={"name": other})
    await stage.lists(other, a, b, c)

    async def config():
        return (await stage.api.get(CHECK, checks[1]))["spec"]["parameters"]["name"]

    await eventually(config, other)
    await stage.api.delete(CHECK, check)
    await stage.lists(other, a, b)
    assert await stage.kubeconfig(a)
    await stage.admit(running, checks, "QuotaReserved Finished", clusterName=a)
    await stage.lists(other, b)
    await stage.are_gone(*objects_of(a), (CONFIG, placement))


async def test_an_empty_decision_and_a_large_one_change_little(stage):
    clusters = [await stage.cluster() for _ in range(23)]
    placement = await stage.placement(*clusters[2:])
    check = await stage.check(placement)
    await stage.active(check, words="so 1 more are left out")
    before = await stage.api.get(CONFIG, placement)
    assert before["spec"]["clusters"] == clusters[2:22]
    await stage.decide(placement, *clusters)
    await stage.active(check, words="so 3 more are left out")

    await stage.decide(placement)
    await stage.active(await stage.check(await stage.placement(clusters[0])))  # so that one was seen too
    await stage.active(check, words="so 3 more are left out")
    await stage.active(check, "NoDecision")
    assert await stage.api.get(CONFIG, placement) == before
    assert await stage.kubeconfig(clusters[2])


async def test_what_others_made_is_used_and_never_changed(stage):
    a, b = await stage.cluster(credential=False), await stage.cluster()
    placement, taken = await stage.placement(a, b), await stage.placement(b)
    parameters = {"apiGroup": kinds.KUEUE, "kind": CONFIG.kind, "name": placement}
    theirs = [
        await stage.api.create(each)
        for each in (
            CLUSTER.new(a, spec=kinds.VERSIONS[0].cluster_spec("own")),
            SECRET.new(f"multikueue-{b}", NAMESPACE, data={"kubeconfig": b"own"}),
            CHECK.new(named("own"), spec={"controllerName": kinds.MULTIKUEUE, "parameters": parameters}),
            CONFIG.new(taken, spec={"clusters": ["own"]}),
        )
    ]
    check, blocked = await stage.check(placement), await stage.check(taken)
    await stage.active(check, words=f"has {a}, {b}.")
    await stage.active(blocked, "NameTaken", f"MultiKueueConfig {taken} exists and is not ours")
    assert await stage.api.find(CHECK, f"{check}-dispatch") is None
    for each in (check, blocked):
        await stage.api.delete(CHECK, each)
    await stage.are_gone((CONFIG, placement), (CLUSTER, b))
    for kind, each in zip((CLUSTER, SECRET, CHECK, CONFIG), theirs, strict=True):
        assert (
            await stage.api.get(kind, each["metadata"]["name"], each["metadata"].get("namespace", "")) == each
        )


async def test_moving_from_kueue_addon(stage):
    cluster, theirs = await stage.cluster(), "kueue-addon.open-cluster-management.io/admissioncheck-cleanup"
    placement = await stage.placement(cluster)
    await stage.api.create(CONFIG.new(placement, spec={"clusters": [f"{placement}-{cluster}"]}))
    await stage.api.create(SECRET.new(f"multikueue-{cluster}", NAMESPACE, data={"kubeconfig": b"{}"}))
    await stage.active(check := await stage.check(placement), "NameTaken")
    await stage.api.patch(CHECK, check, "", {"metadata": {"finalizers": [theirs, "example.com/other"]}})
    await stage.plane.create_namespace(home := "open-cluster-management-addon")
    await stage.kubectl("create", "deployment", "kueue-addon-controller", "--image=none", "-n", home)

    guide = Guide("migrating.md", stage.plane).under("From OCM's kueue-addon")
    await guide.follow(CHECK=check, PLACEMENT=placement)
    await guide.run(guide.left.pop().replace("kueue-system", NAMESPACE))
    await stage.lists(placement, cluster)
    await eventually(lambda: stage.kubeconfig(cluster))
    assert ((await stage.api.get(CHECK, check))["metadata"]["finalizers"], guide.left) == (
        ["example.com/other"],
        [],
    )


async def test_the_dispatcher_nominates_selected_clusters_and_widens(stage):
    await stage.dispatcher(kinds.OUR_DISPATCHER)
    clusters = [await stage.cluster() for _ in range(6)]
    placement = await stage.placement(*clusters)
    check = await stage.check(placement)
    await stage.active(check)
    down = {"status": {"conditions": [said("Active", False)]}}
    await stage.api.patch(CLUSTER, clusters[0], "", down, "status")
    checks = check, f"{check}-dispatch"
    blocked, workload = await stage.workload(*checks, "another"), await stage.workload(*checks)
    await stage.has(workload, states=["Ready", "Pending"], nominated=clusters[1:4])
    assert (await stage.status("default", workload, WORKLOAD))["admission"]["clusterQueue"] == "q"
    await stage.decide(placement, *clusters[:1], *clusters[2:])
    await stage.has(workload, nominated=clusters[2:4])
    await stage.has(workload, nominated=clusters[2:])
    await stage.has(blocked, nominated=[])

    await stage.admit(workload, checks, clusterName=clusters[2])  # the schema refuses this beside nominations
    await stage.has(workload, nominated=[])
    await stage.admit(workload, checks, "QuotaReserved Evicted")  # and that eviction does not end
    await stage.has(workload, states=["Ready", "Pending"], nominated=clusters[2:5])


async def test_the_dispatcher_serves_other_checks_and_gives_way_to_kueues_own(stage):
    await stage.dispatcher(None)
    a, b, config, check = (named(each) for each in ("c", "c", "config", "own"))
    for each in (a, b):
        await stage.api.create(CLUSTER.new(each, spec=kinds.VERSIONS[0].cluster_spec("own")))
    await stage.api.create(CONFIG.new(config, spec={"clusters": [a, b]}))
    parameters = {"apiGroup": kinds.KUEUE, "kind": CONFIG.kind, "name": config}
    await stage.api.create(
        CHECK.new(check, spec={"controllerName": kinds.MULTIKUEUE, "parameters": parameters})
    )
    first = await stage.workload(check)
    await stage.has(first, nominated=[a, b])

    await stage.admit(first, [check], nominatedClusterNames=[b, "gone"])
    await stage.dispatcher("kueue.x-k8s.io/multikueue-dispatcher-incremental")
    second = await stage.workload(check)
    await stage.active(await stage.check(await stage.placement(await stage.cluster())))  # time for a round
    await stage.has(first, nominated=[b, "gone"])
    await stage.has(second, nominated=[])
    await stage.dispatcher(kinds.OUR_DISPATCHER)
    await stage.has(second, nominated=[a, b])


async def test_a_cluster_that_kueue_cannot_reach_is_named_and_kept_until_it_has_been_cleaned_up(stage):
    a, b = await stage.cluster(), await stage.cluster()
    sound = ssl.PEM_cert_to_DER_cert(stage.plane.authority.certificate.decode())
    version_9 = ssl.DER_cert_to_PEM_cert(
        sound.replace(b"\xa0\x03\x02\x01\x02", b"\xa0\x03\x02\x01\x08", 1)
    ).encode()
    await stage.api.patch(SECRET, "multikueue", b, {"data": {"ca.crt": version_9}})
    placement = await stage.placement(a)
    check = await stage.check(placement)
    await stage.active(check)
    down = said("Active", False) | {"message": "Unauthorized"}
    await stage.api.patch(CLUSTER, a, "", {"status": {"conditions": [down]}}, "status")
    await stage.active(check, words=f"Kueue cannot reach {a}: Unauthorized.")
    await stage.decide(placement, b)
    await stage.active(check, words=f"has {b}.")
    await stage.decide(placement, b, await stage.cluster(address=False))
    await stage.active(check, words="has no address")  # so a whole round has passed
    assert (await stage.kubeconfig(b))["clusters"][0]["cluster"].keys() == {"server"}
    assert all([await stage.api.find(*each) for each in objects_of(a)])
    back = said("Active", True) | {"lastTransitionTime": "2026-01-01T00:00:00Z"}
    await stage.api.patch(CLUSTER, a, "", {"status": {"conditions": [back]}}, "status")
    await stage.are_gone(*objects_of(a))
