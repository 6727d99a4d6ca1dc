"""Play the part of the ML operators, as `real.py` has shown them to behave.

Each function is given an object and its children, and returns the children that it should have.
"""

import asyncio
from contextlib import asynccontextmanager, suppress

from fleetshare.addon import watch
from fleetshare.kube.discovery import is_served
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import CRD, JOB, POD, controlled_by, kind_of
from tests.cluster.world import STATEFUL_SET
from tests.helpers import eventually
from tests.operators import kinds
from tests.operators.kinds import JOB_SET, OF_OPERATORS, RAY_CLUSTER


async def install(api, wanted=OF_OPERATORS):
    """CRDs that take any fields."""
    for kind in wanted:
        group, _, version = kind.api_version.partition("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        notes = {"annotations": {"api-approved.kubernetes.io": "unapproved"}}
        await api.apply(CRD.new(f"{kind.plural}.{group}", "", notes, spec=spec))
    await asyncio.gather(*(eventually(lambda kind=kind: is_served(api, kind)) for kind in wanted))


def _prefixed(prefix, **labels):
    return {f"{prefix}/{key.replace('_', '-')}": str(value) for key, value in labels.items()}


def _labelled(template, labels, annotations=None):
    meta = template.get("metadata", {})
    notes = meta.get("annotations", {}) | (annotations or {})
    return template | {"metadata": {"labels": meta.get("labels", {}) | labels, "annotations": notes}}


def _pod(name, template, labels):
    template = _labelled(template, labels)
    return POD.new(name, "", template["metadata"], spec=template["spec"])


def _job(name, spec, labels, suspend):
    template = _labelled(spec["template"], labels)
    template["spec"] = {"restartPolicy": "Never"} | template["spec"]
    return JOB.new(name, spec=spec | {"template": template, "suspend": suspend})


def _phase(child):
    return child and not child["metadata"].get("deletionTimestamp") and child["status"].get("phase")


def _has(child, condition):
    return any(each["type"] == condition for each in (child or {}).get("status", {}).get("conditions", ()))


def _ends(job, condition):
    job["status"] = {"conditions": [{"type": condition, "status": "True"}]}


def training(job, name, spec, children):
    """Under the restartPolicy Never, it fails for a pod that anyone else deletes."""
    if spec.get("runPolicy", {}).get("suspend"):
        return
    roles = next(value for key, value in spec.items() if key.endswith("ReplicaSpecs"))
    for role, own in roles.items():
        for index in range(own["replicas"]):
            labels = {"operator_name": f"{job['kind'].lower()}-controller", "job_name": name}
            labels |= {"replica_type": role.lower(), "replica_index": index}
            labels |= {"job_role": "master"} if role != "Worker" else {}
            pod = _pod(
                f"{name}-{role.lower()}-{index}",
                own["template"],
                _prefixed("training.kubeflow.org", **labels),
            )
            known = children.get(pod["metadata"]["name"])
            if _has(known, "DisruptionTarget") and own["restartPolicy"] == "Never":
                _ends(job, "Failed")
            elif _phase(known) == "Succeeded" and role != "Worker":
                _ends(job, "Succeeded")
            yield pod


def mpi(job, name, spec, children):
    is_suspended, roles = bool(spec.get("runPolicy", {}).get("suspend")), spec["mpiReplicaSpecs"]
    workers = [f"{name}-worker-{index}" for index in range(roles["Worker"]["replicas"] * (not is_suspended))]

    def labels(role):
        return _prefixed("training.kubeflow.org", job_role=role, operator_name="mpi-operator", job_name=name)

    yield from (_pod(each, roles["Worker"]["template"], labels("worker")) for each in workers)
    launcher, are_ready = (
        children.get(f"{name}-launcher"),
        all(_phase(children.get(w)) == "Running" for w in workers),
    )
    if launcher or are_ready or spec.get("launcherCreationPolicy") != "WaitForWorkersReady":
        # Once it exists, it is resumed with the job, and waits for no worker.
        yield _job(
            f"{name}-launcher", {"template": roles["Launcher"]["template"]}, labels("launcher"), is_suspended
        )
    if _has(launcher, "Complete"):
        _ends(job, "Succeeded")


def job_set(job, name, spec, children):
    reached = {}
    for member in spec["replicatedJobs"]:
        names = [f"{name}-{member['name']}-{index}" for index in range(member["replicas"])]
        statuses = [children.get(each, {}).get("status", {}) for each in names]
        pods = member["template"]["spec"]["parallelism"]
        reached[member["name"], "Complete"] = all(each.get("succeeded") == pods for each in statuses)
        reached[member["name"], "Ready"] = all(
            s.get("ready", 0) + s.get("succeeded", 0) >= pods for s in statuses
        )
        may_start = all(reached[each["name"], each["status"]] for each in member.get("dependsOn", ()))
        for index, each in enumerate(names):
            labels = {"jobset_name": name, "restart_attempt": 0, "replicatedjob_name": member["name"]}
            was_suspended = each in children and children[each]["spec"]["suspend"]
            suspend = bool(spec.get("suspend")) or (was_suspended and not may_start)
            if may_start or each in children:
                own = _prefixed("jobset.sigs.k8s.io", job_index=index, **labels)
                yield _job(each, member["template"]["spec"], own, suspend)
    if any(_has(each, "Failed") for each in children.values()):
        _ends(job, "Failed")
    elif all(is_so for (_, status), is_so in reached.items() if status == "Complete"):
        _ends(job, "Completed")


def train_job(job, name, spec, children):
    """On the DeepSpeed runtime, whose launcher is a node."""
    nodes, gpu = spec["trainer"]["numNodes"], spec["trainer"]["resourcesPerNode"]["limits"][kinds.GPU]
    members = [
        kinds.member("node", 1, nodes - 1, gpu),
        kinds.member("launcher", 1, 1, gpu, **kinds.after("node")),
    ]
    yield JOB_SET.new(name, spec={"replicatedJobs": members, "suspend": bool(spec.get("suspend"))})
    for seen, shown in (("Completed", "Complete"), ("Failed", "Failed")):
        if _has(children.get(name), seen):
            _ends(job, shown)


def ray_job(job, name, spec, children):
    """Each run has a cluster of another name."""
    if spec.get("suspend"):
        return
    cluster = next((each for each in children.values() if each["kind"] == RAY_CLUSTER.kind), None)
    run = cluster["metadata"]["name"] if cluster else f"{name}-{job['metadata']['resourceVersion']}"
    yield RAY_CLUSTER.new(run, spec=spec["rayClusterSpec"])
    if name in children or (cluster and cluster.get("status") == {"state": "ready"}):
        labels = _prefixed("ray.io", originated_from_cr_name=name, originated_from_crd="RayJob")
        yield _job(name, {"template": kinds.template(0)}, labels, False)
    if _has(children.get(name), "Complete"):
        job["status"] = {"jobDeploymentStatus": "Complete"}


def ray_cluster(job, name, spec, children):
    pods = [_pod(f"{name}-head", spec["headGroupSpec"]["template"], _prefixed("ray.io", node_type="head"))]
    for group in spec["workerGroupSpecs"]:
        for replica in range(group["replicas"]):
            labels = {
                "node_type": "worker",
                "group": group["groupName"],
                "worker_group_replica_index": replica,
            }
            if (hosts := group.get("numOfHosts", 1)) > 1:
                labels["worker_group_replica_name"] = f"{group['groupName']}-{replica}"
            own = (f"{name}-worker-{replica}-{host}" for host in range(hosts))
            pods += [_pod(each, group["template"], _prefixed("ray.io", **labels)) for each in own]
    for each in pods:
        each["metadata"]["labels"]["ray.io/cluster"] = name
    if all(_phase(children.get(each["metadata"]["name"])) == "Running" for each in pods):
        job["status"] = {"state": "ready"}
    return pods


def leader_worker_set(job, name, spec, children):
    """One group."""
    group, prefix = spec["leaderWorkerTemplate"], "leaderworkerset.sigs.k8s.io"
    is_ready = children.get(name, {}).get("status", {}).get("readyReplicas")
    sets = [(name, 0, 1), (f"{name}-0", 1, group["size"] - 1)]
    for own, index, replicas in sets if is_ready or spec.get("startupPolicy") != "LeaderReady" else sets[:1]:
        labels = _prefixed(prefix, name=name, group_index=0, worker_index=index, template_revision_hash="a1")
        template = _labelled(group["workerTemplate"], labels, _prefixed(prefix, size=group["size"]))
        size = {"replicas": replicas, "podManagementPolicy": "Parallel", "ordinals": {"start": index}}
        yield STATEFUL_SET.new(own, spec=size | {"selector": {"matchLabels": labels}, "template": template})


def spark_application(job, name, spec, children):
    """This one follows the operator's source alone."""
    labels = {"sparkoperator.k8s.io/app-name": name, "spark-app-selector": "spark-1"}
    if not spec.get("suspend"):
        yield _pod(f"{name}-driver", kinds.template(0), labels | {"spark-role": "driver"})
        for number in range(
            spec["executor"]["instances"] * (_phase(children.get(f"{name}-driver")) == "Running")
        ):
            template = kinds.template(spec["executor"]["gpu"]["quantity"])
            yield _pod(f"{name}-exec-{number}", template, labels | {"spark-role": "executor"})


_PLAYED = {
    kinds.PYTORCH_JOB: training,
    kinds.TF_JOB: training,
    kinds.MPI_JOB: mpi,
    JOB_SET: job_set,
    kinds.TRAIN_JOB: train_job,
    kinds.RAY_JOB: ray_job,
    RAY_CLUSTER: ray_cluster,
    kinds.LWS: leader_worker_set,
    kinds.SPARK: spark_application,
}


class StandIns:
    def __init__(self, api):
        self.api, self.is_down = api, False
        self.withheld = set()
        """The names of objects that they have yet to create."""
        self._changes, self._made = 0, set()

    async def run(self):
        """Watches say when to look, and at which kinds. Each look lists those afresh."""
        informers = [watch(self.api, kind, self._stir) for kind in (POD, JOB, STATEFUL_SET, *_PLAYED)]
        async with asyncio.TaskGroup() as group:
            for each in informers:
                group.create_task(each.run())
            await asyncio.gather(*(each.synced.wait() for each in informers))
            seen = None
            while True:
                if seen != (state := (self._changes, self.is_down, set(self.withheld))):
                    seen = state
                    await self._look([x.kind for x in informers if x.records or x.kind.kind in self._made])
                await asyncio.sleep(0.15)

    def _stir(self, *_):
        self._changes += 1

    async def _look(self, watched):
        listed = dict(zip(watched, await asyncio.gather(*map(self.api.items, watched)), strict=True))
        children = {}
        for kind, items in listed.items():
            for each in items:
                for owner in each["metadata"].get("ownerReferences", ()):
                    children.setdefault(owner["uid"], {})[each["metadata"]["name"]] = kind.new("") | each
        for kind in _PLAYED:
            for job in listed.get(kind, ()):
                if not (self.is_down or job.get("status", {}).get("conditions")):
                    try:
                        await self._reconcile(kind, job, children.get(job["metadata"]["uid"], {}))
                    except ApiError:
                        self._stir()

    async def _reconcile(self, kind, job, children):
        meta, before = job["metadata"], job.get("status")
        namespace, owned = meta["namespace"], [controlled_by(kind, meta["name"], meta["uid"])]
        wanted = {
            each["metadata"]["name"]: each for each in _PLAYED[kind](job, meta["name"], job["spec"], children)
        }
        if job.get("status") != before:
            await self.api.patch(kind, meta["name"], namespace, {"status": job["status"]})
        for name, each in children.items():
            if name not in wanted and not each["metadata"].get("deletionTimestamp"):
                await self.api.delete(kind_of(each), name, namespace, {"propagationPolicy": "Background"})
        for name, each in wanted.items():
            if name not in children and name not in self.withheld:
                each["metadata"] |= {"namespace": namespace, "ownerReferences": owned}
                self._made.add(each["kind"])
                await self.api.create(each)
            elif name in children and (switch := each["spec"].get("suspend")) != children[name]["spec"].get(
                "suspend"
            ):
                await self.api.patch(kind_of(each), name, namespace, {"spec": {"suspend": switch}})


@asynccontextmanager
async def playing(api):
    await install(api)
    task = asyncio.create_task((made := StandIns(api)).run())
    try:
        yield made
    finally:
        task.cancel()
        for kind in OF_OPERATORS:
            for namespace in {each["metadata"]["namespace"] for each in await api.items(kind)}:
                await api.request("DELETE", kind.path(namespace), {"propagationPolicy": "Background"})
        with suppress(asyncio.CancelledError):
            await task
