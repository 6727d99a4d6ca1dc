"""Install, lend two GPUs, take them back, lend them again, upgrade and uninstall."""

import json
import time
from pathlib import Path

import image
from e2e import jobs, node
from e2e.cluster import Cluster, expect, output
from fleetshare.admission import webhooks
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import EVICT_AT, GATE, SUSPENDED, SYSTEM_NAMESPACE
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import JOB, POD, Json, Kind, seconds

_ALLOCATOR = Kind(ALLOCATOR.api_version, ALLOCATOR.kind, ALLOCATOR.plural)
_TEAM = "training"
_OURS = "app.kubernetes.io/name=fleetshare"
_RELEASE = "fleetshare", f"--namespace={SYSTEM_NAMESPACE}"
_VALUES = f"--set=image.repository={image.REPOSITORY},image.pullPolicy=Never,hostNetwork=true,replicas=1"
_INSTALL = "upgrade", "--install", *_RELEASE, image.ROOT / "charts/fleetshare", "--create-namespace", _VALUES
_LOAD_LIBRARIES = """
import ssl, cel_expr_python.cel, kubernetes.config
assert ssl.create_default_context().get_ca_certs(), "it trusts no authority"
"""


async def tell(cluster: Cluster) -> None:
    await try_image(cluster)
    controller = await install(cluster)
    await add_tenants(cluster)
    trainer, example = await borrow(cluster)
    waiting = await queue(cluster, "second", in_line=1)
    evict_at = await notify(cluster, trainer)
    step = await reclaim(cluster, trainer, example, evict_at)
    running = await resume(cluster, trainer, example, step)
    await upgrade(cluster, controller, running, waiting)
    await uninstall(cluster, running, waiting)


async def try_image(cluster: Cluster) -> None:
    """The chart names its own command, and the story loads only some of the libraries."""

    async def have_ended() -> list[Json] | None:
        pods = await cluster.api.items(POD, "default")
        return pods if all(each["status"]["phase"] in ("Succeeded", "Failed") for each in pods) else None

    starts = {"version": {"args": ["--version"]}, "libraries": {"command": ["python", "-c", _LOAD_LIBRARIES]}}
    for name, start in starts.items():
        spec = {"restartPolicy": "Never", "containers": [{"name": name, "image": image.NAME, **start}]}
        await cluster.api.create(POD.new(name, "default", spec=spec))
    for pod in await cluster.until("the image's trials to end", have_ended):
        expect(pod["status"]["phase"] == "Succeeded", "\n".join(["the image is faulty:", *output(pod)]))
    cluster.say("The image's entrypoint starts, and its libraries load")


async def install(cluster: Cluster) -> Json:
    await cluster.helm(*_INSTALL)
    controller = await cluster.pod(SYSTEM_NAMESPACE, _OURS)
    await cluster.logged(controller, "leading")
    container = controller["status"]["containerStatuses"][0]["containerID"]
    status = node.process_status(container)
    found = int(status["Uid"]), int(status["CapBnd"], 16), int(status["Seccomp"])
    expect(found == (65532, 0, 2), f"the controller's user, capabilities and seccomp mode are {found}")
    cluster.say("Helm installed the chart. The controller leads, as user 65532 with no capabilities")
    return controller


async def add_tenants(cluster: Cluster) -> None:
    async def both_gate() -> bool:
        try:
            return all([_is_gated(await cluster.trial_pod(each, cpu=1)) for each in (_TEAM, "serving")])
        except ApiError:
            return False

    jobs.CHECKPOINTS.mkdir()
    jobs.CHECKPOINTS.chmod(0o777)
    await cluster.kubectl("apply", "-f", Path(__file__).with_name("tenants.yaml"))
    await cluster.until("the webhook to gate both tenants' pods", both_gate)
    entries = (await cluster.api.get(webhooks.GATING, webhooks.NAME))["webhooks"]
    expect(
        all("service" in each["clientConfig"] for each in entries), "the webhook is not behind its Service"
    )
    cluster.say("The API server calls the webhook, through the chart's Service")


async def borrow(cluster: Cluster) -> tuple[Json, Json]:
    for job in (jobs.trainer("first"), jobs.example()):
        await cluster.api.create(job)
    trainer, example = [await cluster.pod(_TEAM, f"job-name={name}") for name in ("first", "checkpointing")]
    started = await cluster.logged(trainer, "starting")
    expect(started == "starting at 0", f"a new job logged `{started}`")
    cluster.say("Two jobs run on borrowed GPUs")
    return trainer, example


async def queue(cluster: Cluster, name: str, in_line: int) -> Json:
    async def is_counted() -> bool:
        status = (await cluster.api.get(_ALLOCATOR, _TEAM, _TEAM))["status"]
        return str(status.get("waiting", {}).get(node.GPU)) == str(in_line)

    await cluster.api.create(jobs.trainer(name))
    pod = await cluster.pod(_TEAM, f"job-name={name}", "Pending")
    await cluster.until(f"{in_line} waiting GPUs in the tenant's status", is_counted)
    expect(_is_gated(await cluster.now(pod)), f"the job {name} was released with no GPU free")
    cluster.say(f"The job {name} waits at the gate")
    return pod


async def notify(cluster: Cluster, trainer: Json) -> float:
    async def example_has_saved() -> bool:
        return (jobs.CHECKPOINTS / "step").exists()

    expect(not await example_has_saved(), "examples/checkpoint.yaml saved with no notice")
    await cluster.api.create(jobs.owner())
    read = (await cluster.logged(trainer, "notice of")).removeprefix("notice of ")
    written = (await cluster.now(trainer))["metadata"]["annotations"].get(EVICT_AT)
    expect(read == written, f"the container read `{read}`, but its pod has `{written}`")
    await cluster.until("examples/checkpoint.yaml to save", example_has_saved)
    expect((left := seconds(read) - time.time()) > 0, "a notice came after its time")
    cluster.say(f"The GPUs' owner wants them. Both containers read their notice, {left:.0f} s ahead")
    return seconds(read)


async def reclaim(cluster: Cluster, trainer: Json, example: Json, evict_at: float) -> int:
    await cluster.logged(await cluster.pod("serving", "job-name=owner"), "starting")
    waited = time.time() - evict_at
    for pod in (trainer, example):
        name = pod["metadata"]["labels"]["job-name"]
        live = await cluster.api.find(POD, pod["metadata"]["name"], _TEAM)
        expect(live is None or live["status"]["phase"] != "Running", f"{name} runs beside the owner")
        job = await cluster.api.get(JOB, name, _TEAM)
        is_ours = SUSPENDED in job["metadata"].get("annotations", {})
        expect(job["spec"]["suspend"] and is_ours, f"the job {name} was not suspended")
        expect(not job["status"].keys() & {"failed", "succeeded"}, f"{name} counts its pod: {job['status']}")

    on_signal = jobs.CHECKPOINTS / "first.json"
    expect(on_signal.exists(), "nothing was saved on SIGTERM")
    saved = json.loads(on_signal.read_text())
    expect((late := saved["at"] - evict_at) >= 0, f"SIGTERM came {-late:.1f} s before the notice said")
    cluster.say(f"SIGTERM came {late:.1f} s after that time, and step {saved['step']} was saved")
    cluster.say(f"The owner runs, {waited:.0f} s after that time")
    return int(saved["step"])


async def resume(cluster: Cluster, trainer: Json, example: Json, step: int) -> list[Json]:
    await cluster.kubectl("delete", "job", "owner", "--namespace=serving")
    running = [
        await cluster.pod(_TEAM, f"job-name={old['metadata']['labels']['job-name']}", but=old)
        for old in (trainer, example)
    ]
    started = await cluster.logged(running[0], "starting")
    expect(
        started == f"starting at {step}", f"step {step} was saved, but the new container logged `{started}`"
    )
    cluster.say(f"The owner left. Both jobs run again, ahead of the younger one, the first from step {step}")
    return running


async def upgrade(cluster: Cluster, old: Json, running: list[Json], waiting: Json) -> None:
    await _expect_sound(cluster, old)
    await cluster.helm(*_INSTALL, f"--set=image.tag={node.NEXT_TAG}")
    new = await cluster.pod(SYSTEM_NAMESPACE, _OURS, but=old)
    expect(new["spec"]["containers"][0]["image"].endswith(node.NEXT_TAG), "the image did not change")
    await cluster.logged(new, "leading")
    await queue(cluster, "third", in_line=2)  # so the new leader has decided
    await _expect_untouched(cluster, running)
    expect(_is_gated(await cluster.now(waiting)), "the upgrade released a waiting pod")
    report = await cluster.fleetshare("doctor")
    expect("reaches our webhook" in report, f"`fleetshare doctor` says:\n{report}")
    await _expect_sound(cluster, new)
    cluster.say("Helm upgraded it. Nothing was evicted or released, and `doctor` finds no fault")


async def uninstall(cluster: Cluster, running: list[Json], waiting: Json) -> None:
    async def is_gone() -> bool:
        kinds = "pod,deploy,job,svc,netpol,pdb,pc,sa,role,rolebinding,clusterrole,clusterrolebinding"
        return not await cluster.kubectl("get", kinds, "--all-namespaces", "-l", _OURS, "-o", "name")

    await cluster.helm("uninstall", *_RELEASE)
    for kind in (webhooks.CONFIGURATION, webhooks.GATING):
        expect(await cluster.api.find(kind, webhooks.NAME) is None, f"our {kind.kind} is left")
    expect(not _is_gated(await cluster.now(waiting)), "a pod is left at the gate")
    await cluster.until("the release's objects to go", is_gone)
    await _expect_untouched(cluster, running)
    await cluster.kubectl("delete", "job", "first", "checkpointing", f"--namespace={_TEAM}")
    await cluster.logged(waiting, "starting")
    cluster.say("Helm uninstalled it. Its hook left no gate or webhook, and the job that waited runs")


async def _expect_untouched(cluster: Cluster, pods: list[Json]) -> None:
    for before in pods:
        after = await cluster.now(before)
        meta = after["metadata"]
        doomed = "deletionTimestamp" in meta or EVICT_AT in meta["annotations"]
        expect(not doomed, f"{meta['name']} is being evicted")
        was, now = (each["status"]["containerStatuses"][0]["state"] for each in (before, after))
        expect(was == now, f"the container of {meta['name']} went from {was} to {now}")


async def _expect_sound(cluster: Cluster, controller: Json) -> None:
    restarts = (await cluster.now(controller))["status"]["containerStatuses"][0]["restartCount"]
    expect(restarts == 0, "the controller was restarted")
    expect(
        not any("traceback" in line.lower() for line in output(controller)),
        "the controller logged a traceback",
    )


def _is_gated(pod: Json) -> bool:
    return {"name": GATE} in pod["spec"].get("schedulingGates", ())
