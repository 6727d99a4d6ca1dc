"""What the manager deploys."""

import asyncio
import itertools
import threading

import pytest

from fleetshare.addon import Kind, ManifestConfig, ResourceId, names
from tests.addon.hub import CONFIG_MAP, Fixed, config_map, workload
from tests.addon.klusterlet import said
from tests.helpers import eventually

FAILED = "ManifestApplied", "False", "ManifestWorkApplyFailed"


async def test_works_follow_the_manifests_and_the_cluster_and_at_rest_nothing_is_written(hub):
    config = ManifestConfig(
        ResourceId("", "configmaps", "*", "*"),
        update_strategy={"type": "ServerSideApply", "serverSideApply": {}},
    )
    agent = Fixed(
        lambda cluster, _: [config_map(cluster.labels.get("tier", "none"))], manifest_configs=[config]
    )
    hub.start(agent)
    cluster = await hub.enable(agent)
    work = (await hub.holds(agent, cluster, {"deploy-0": ["none"]}))["deploy-0"]
    assert [each["uid"] for each in work["metadata"]["ownerReferences"]] == [
        (await hub.addon(agent, cluster))["metadata"]["uid"]
    ]
    assert work["spec"]["manifestConfigs"][0]["resourceIdentifier"]["name"] == "none"
    await hub.says(agent, cluster, "RegistrationApplied", "True", "NilRegistration")
    assert (await hub.status(agent, cluster))["namespace"] == names.DEFAULT_NAMESPACE

    await hub.set_status(
        agent, cluster, lambda status: {"conditions": [*status["conditions"], said("Theirs", True)]}
    )
    await hub.report(agent, cluster)
    await hub.says(agent, cluster, "ManifestApplied", "True", "AddonManifestApplied")
    await hub.says(agent, cluster, "Theirs", "True", "Test")
    await hub.render(agent, times=2)
    before = hub.own.writes
    await hub.render(agent, times=3)
    assert hub.own.writes == before

    await hub.cluster(cluster, labels={"tier": "gold"})
    await hub.holds(agent, cluster, {"deploy-0": ["gold"]})
    tampered = {
        "metadata": {"labels": {"theirs": "kept"}},
        "spec": {"workload": {"manifests": [config_map("x")]}},
    }
    await hub.client.patch(names.WORK, work["metadata"]["name"], cluster, tampered)
    assert (await hub.holds(agent, cluster, {"deploy-0": ["gold"]}))["deploy-0"]["metadata"]["labels"][
        "theirs"
    ] == "kept"
    await hub.render(agent, [])
    await hub.holds(agent, cluster, {})


async def test_a_new_manager_writes_nothing_where_all_is_in_place(hub):
    agent = Fixed(
        [workload("Deployment", "d"), config_map("a", **{names.ORPHAN: ""})],
        health_prober="DeploymentAvailability",
    )
    hub.start(agent)
    cluster = await hub.enable(agent)
    await hub.says(agent, cluster, "Available", "Unknown", "WorkNotApplied")
    await hub.stop()
    hub.start(agent)
    await hub.render(agent, times=3)
    assert hub.own.writes == 0


async def test_works_are_split_and_an_object_that_moves_is_in_one_at_all_times(hub):
    agent = Fixed([config_map(name, 200_000) for name in "abc"])
    hub.start(agent)
    cluster = await hub.enable(agent)
    await hub.holds(agent, cluster, {"deploy-0": ["a", "b"], "deploy-1": ["c"]})

    await hub.render(
        agent, [config_map("new"), config_map("c", 9), config_map("a", 300_000), config_map("b", 300_000)]
    )
    await hub.holds(agent, cluster, {"deploy-0": ["a", "b"], "deploy-1": ["new", "c", "b"]})
    await hub.report(agent, cluster, "deploy-1")
    await hub.holds(agent, cluster, {"deploy-0": ["a"], "deploy-1": ["new", "c", "b"]})

    await hub.report(agent, cluster, applied=False)
    await hub.says(
        agent,
        cluster,
        "ManifestApplied",
        "False",
        "AddonManifestAppliedFailed",
        "ConfigMap ns/a: no such kind",
    )
    await hub.render(agent, [config_map("c")])
    await hub.holds(agent, cluster, {"deploy-1": ["c"]})


async def test_orphan_rules_use_the_plural_that_the_cluster_reports(hub):
    agent = Fixed(
        [Kind("zoo.io/v1", "Mouse", "").new("m", "ns", metadata={"annotations": {names.ORPHAN: ""}})]
    )
    hub.start(agent)
    cluster = await hub.enable(agent)
    await hub.report(agent, cluster, plurals={"Mouse": "mice"})

    async def option():
        return (await hub.works(agent, cluster))["deploy-0"]["spec"]["deleteOption"]

    rule = {"group": "zoo.io", "resource": "mice", "name": "m"}
    rules = {"orphaningRules": [rule | {"namespace": "ns"}, rule]}
    await eventually(option, {"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": rules})


def raises(error):
    def render(*_):
        raise error

    return render


@pytest.mark.parametrize(
    ("objects", "cure"),
    [
        (raises(KeyError("image")), "manifests callback raised KeyError: 'image'"),
        (raises(SystemExit(1)), "SystemExit"),
        (lambda *_: map(int, "x"), "manifests callback raised ValueError"),
        (lambda *_: None, "returned a NoneType; return a list"),
        (
            [{"kind": "ConfigMap", "metadata": {}}],
            "Manifest 1 of the add-on lacks apiVersion and metadata.name",
        ),
        ([config_map("a") | {"data": {"x": object()}}], "is not JSON"),
        ([config_map("a"), config_map("a", 1)], "has ConfigMap ns/a twice"),
        ([config_map("a", 600_000)], "ConfigMap ns/a has 600"),
        ([config_map("a", **{names.PRE_DELETE: ""})], "only a Job or a Pod"),
    ],
)
async def test_a_render_that_fails_is_reported_and_what_is_deployed_stays(hub, objects, cure):
    agent = Fixed([config_map("good")])
    hub.start(agent)
    cluster = await hub.enable(agent)
    await hub.report(agent, cluster)
    await hub.render(agent, objects)
    await hub.says(agent, cluster, *FAILED, cure)
    await hub.holds(agent, cluster, {"deploy-0": ["good"]})
    agent.objects = [config_map("better")]  # with no trigger: it is tried again
    await hub.holds(agent, cluster, {"deploy-0": ["better"]})
    await hub.says(agent, cluster, "ManifestApplied", "True", "AddonManifestApplied")


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_callback_that_hangs_holds_up_neither_other_clusters_nor_other_addons(hub, is_async):
    release, threads = threading.Event(), set()

    def render(cluster, _):
        if cluster.name == stuck and not release.is_set():
            if is_async:
                return asyncio.Event().wait()
            threads.add(threading.get_ident())
            release.wait()
        return [config_map("a")]

    agent, other, stuck = Fixed(render), Fixed(), await hub.cluster()
    hub.start(agent, other, callback_timeout=1)
    await hub.enable(agent, stuck)
    await hub.says(agent, stuck, *FAILED, "has not returned within 1 s")
    await hub.holds(agent, await hub.enable(agent), {"deploy-0": ["a"]})
    await hub.holds(other, await hub.enable(other, stuck), {"deploy-0": ["a"]})
    await hub.render(agent, times=3)
    assert len(threads) == (not is_async)
    release.set()
    await hub.holds(agent, stuck, {"deploy-0": ["a"]})


async def test_manifests_that_differ_on_every_call_are_not_written_without_end(hub):
    sizes = itertools.count()
    agent = Fixed(lambda *_: [config_map("a", next(sizes))])
    hub.start(agent)
    await hub.says(agent, await hub.enable(agent), *FAILED, "keeps changing")
    assert hub.own.writes < 60


async def test_a_work_of_our_name_that_is_not_ours_is_left_alone(hub):
    agent, cluster = Fixed(), await hub.cluster()
    theirs = await hub.client.create(names.WORK.new(f"addon-{agent.name}-deploy-0", cluster, spec={}))
    hub.start(agent)
    await hub.says(agent, await hub.enable(agent, cluster), *FAILED, "is not this add-on's")
    assert await hub.client.items(names.WORK, cluster) == [theirs]


async def gone(hub, agent, cluster):
    async def is_gone():
        return await hub.addon(agent, cluster) is None

    await eventually(is_gone)


async def test_a_deletion_waits_for_its_hooks_and_one_that_fails_is_run_again(hub):
    agent = Fixed([config_map("a"), workload("Job", "clean", {names.PRE_DELETE: ""})])
    hub.start(agent)
    cluster = await hub.enable(agent)
    await hub.holds(agent, cluster, {"deploy-0": ["a"]})
    await hub.client.delete(hub.api.addon, agent.name, cluster)
    first = (await hub.holds(agent, cluster, {"deploy-0": ["a"], "pre-delete": ["clean"]}))["pre-delete"]
    await hub.report(agent, cluster, "pre-delete", feedback={"clean": {"JobFailed": "True"}})
    await hub.says(
        agent, cluster, "HookManifestCompleted", "False", "HookManifestFailed", "Job ns/clean has failed"
    )

    async def is_new():
        return (await hub.works(agent, cluster)).get("pre-delete", first)["metadata"]["uid"] != first[
            "metadata"
        ]["uid"]

    await eventually(is_new)
    assert "Job ns/clean" in (await eventually(lambda: hub.events(cluster, "HookManifestFailed")))[0]
    await hub.report(agent, cluster, "pre-delete", feedback={"clean": {"JobComplete": "True"}})
    await gone(hub, agent, cluster)


async def test_hooks_run_although_the_config_is_gone_and_one_that_cannot_be_rendered_is_reported(hub):
    objects = [config_map("a"), workload("Job", "clean", {names.PRE_DELETE: ""})]
    hub.start(agent := Fixed(objects, supported_configs=[CONFIG_MAP]))
    cluster = await hub.enable(agent)
    await hub.holds(agent, cluster, {"deploy-0": ["a"]})
    missing = {"resource": "configmaps", "desiredConfig": {"namespace": cluster, "name": "gone"}}
    await hub.set_status(agent, cluster, lambda _: {"configReferences": [missing]})
    await hub.says(agent, cluster, *FAILED, "is not found")
    agent.objects = raises(KeyError())
    await hub.client.delete(hub.api.addon, agent.name, cluster)
    await hub.says(
        agent, cluster, "HookManifestCompleted", "False", "HookManifestIsNotCompleted", "cannot be rendered"
    )
    agent.objects = [config_map("other"), objects[1]]
    await hub.holds(agent, cluster, {"deploy-0": ["a"], "pre-delete": ["clean"]})


async def test_a_mistyped_hosting_cluster_takes_nothing_down(hub):
    hub.start(
        agent := Fixed(
            [config_map("a", **{names.LOCATION: "hosting"})], hosted_mode=True, health_prober="Work"
        )
    )
    await hub.report(agent, cluster := await hub.enable(agent))
    await hub.client.patch(
        hub.api.addon, agent.name, cluster, {"metadata": {"annotations": {names.HOSTING_CLUSTER: "typo"}}}
    )
    await hub.says(agent, cluster, "Available", "Unknown", "WorkNotFound")
    await hub.holds(agent, cluster, {"deploy-0": ["a"]})


async def test_hooks_that_never_end_hold_a_deletion_only_for_a_time(hub):
    agent = Fixed([config_map("a"), workload("Job", "clean", {names.PRE_DELETE: ""})], hook_timeout=2)
    hub.start(agent)
    cluster = await hub.enable(agent)
    await hub.holds(agent, cluster, {"deploy-0": ["a"]})
    await hub.client.delete(hub.api.addon, agent.name, cluster)
    await gone(hub, agent, cluster)
    assert "have not succeeded in 2 s" in (await eventually(lambda: hub.events(cluster, "HooksAbandoned")))[0]


async def test_in_hosted_mode_manifests_go_where_they_say_and_leave_with_the_addon(hub):
    hosting = {names.LOCATION: "hosting"}
    hook = workload("Job", "clean", hosting | {names.PRE_DELETE: ""})
    agent = Fixed(
        [config_map("a"), config_map("b", **hosting), config_map("c", **{names.LOCATION: "none"}), hook],
        hosted_mode=True,
    )
    hub.start(agent)
    first, second = await hub.cluster(), await hub.cluster()
    cluster = await hub.enable(agent, annotations={names.HOSTING_CLUSTER: first})
    name = f"deploy-hosting-{cluster}-0"

    async def host_on(host):
        await hub.client.patch(
            hub.api.addon, agent.name, cluster, {"metadata": {"annotations": {names.HOSTING_CLUSTER: host}}}
        )

    await hub.holds(agent, cluster, {"deploy-0": ["a"]})
    assert (await hub.holds(agent, first, {name: ["b"]}))[name]["metadata"]["labels"][
        names.ADDON_NAMESPACE
    ] == cluster
    await hub.report(agent, first, name)
    await hub.says(agent, cluster, "HostingManifestApplied", "True", "AddonManifestApplied")

    await host_on("nowhere")
    await hub.says(agent, cluster, "HostingClusterValidity", "False", "HostingClusterInvalid", "nowhere")
    await hub.holds(agent, first, {name: ["b"]})
    await host_on(second)
    await hub.holds(agent, second, {name: ["b"]})
    await hub.holds(agent, first, {})

    await hub.client.delete(hub.api.addon, agent.name, cluster)
    await hub.holds(agent, second, {name: ["b"], f"pre-delete-hosting-{cluster}": ["clean"]})
    await hub.report(
        agent, second, f"pre-delete-hosting-{cluster}", feedback={"clean": {"JobComplete": "True"}}
    )
    await gone(hub, agent, cluster)
    await hub.holds(agent, second, {})
