"""A job of each kind, as its user would write it. Each is called `j`, and takes 8 GPUs or nearly."""

from typing import NamedTuple

from fleetshare.cluster import MIN_PODS
from fleetshare.cluster.workloads import jobsets, kubeflow, leader_worker_sets, ray, spark
from fleetshare.kube.kinds import JOB, Kind
from tests.helpers import GPU

PYTORCH_JOB, TF_JOB = kubeflow.KINDS[:2]
MPI_JOB, JOB_SET, TRAIN_JOB = kubeflow.MPI_JOB, jobsets.JOB_SET, jobsets.TRAIN_JOB
RAY_JOB, RAY_CLUSTER, LWS, SPARK = ray.RAY_JOB, ray.RAY_CLUSTER, leader_worker_sets.KIND, spark.APPLICATION
OF_OPERATORS = PYTORCH_JOB, TF_JOB, MPI_JOB, JOB_SET, TRAIN_JOB, RAY_JOB, RAY_CLUSTER, LWS, SPARK
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def resources(gpu):
    return {"requests": {"cpu": "100m"}, "limits": {GPU: str(gpu)} if gpu else {}}


def template(gpu, container="main", annotations=None, **spec):
    containers = [{"name": container, "image": "none", "resources": resources(gpu)}]
    return {"metadata": {"annotations": annotations or {}}, "spec": {"containers": containers, **spec}}


def job_spec(pods, gpu, annotations=None, **spec):
    size = {"parallelism": pods, "completions": pods, "completionMode": "Indexed", "backoffLimit": 0}
    return size | {"template": template(gpu, annotations=annotations, restartPolicy="Never"), **spec}


def member(name, jobs, pods, gpu, **more):
    return {"name": name, "replicas": jobs, "template": {"spec": job_spec(pods, gpu)}, **more}


def after(name, status="Ready"):
    return {"dependsOn": [{"name": name, "status": status}]}


def training(container, lead, workers=1, gpu=4, policy="Never"):
    role = {"restartPolicy": policy, "template": template(gpu, container)}
    return {lead: role | {"replicas": 1}, "Worker": role | {"replicas": workers}}


def mpi(workers, gpu):
    roles = {"Launcher": (1, 0), "Worker": (workers, gpu)}
    return {role: {"replicas": count, "template": template(gpus)} for role, (count, gpus) in roles.items()}


def ray_cluster(replicas, gpu=1, autoscaling=False, **more):
    group = {"groupName": "gpu", "replicas": replicas, "minReplicas": 0, "maxReplicas": 9, **more}
    return {
        "enableInTreeAutoscaling": autoscaling,
        "headGroupSpec": {"template": template(0)},
        "workerGroupSpecs": [group | {"template": template(gpu)}],
    }


class Job(NamedTuple):
    kind: Kind
    spec: dict
    pods: int
    """That run once it has started."""
    operators: tuple = ()
    is_suspended: bool = True
    """Whether it can be."""
    annotations: dict = {}

    def of(self, namespace, name="j", **spec):
        return self.kind.new(name, namespace, {"annotations": self.annotations}, spec=self.spec | spec)


_RAY = {"entrypoint": "python train.py", "rayClusterSpec": ray_cluster(6)}
_DEEPSPEED = {"runtimeRef": {"name": "deepspeed-distributed"}}
JOBS = {
    "Job": Job(JOB, job_spec(8, 1, {MIN_PODS: "8"}), 8),
    "JobSet": Job(
        JOB_SET,
        {"replicatedJobs": [member("a", 2, 1, 2), member("b", 1, 1, 4, **after("a"))]},
        3,
        ("jobset",),
    ),
    "TrainJob": Job(
        TRAIN_JOB,
        _DEEPSPEED
        | {"trainer": {"numNodes": 2, "resourcesPerNode": resources(4)}, "activeDeadlineSeconds": 600},
        2,
        ("jobset", "trainer"),
    ),
    "PyTorchJob": Job(PYTORCH_JOB, {"pytorchReplicaSpecs": training("pytorch", "Master")}, 2, ("training",)),
    "TFJob": Job(TF_JOB, {"tfReplicaSpecs": training("tensorflow", "Chief")}, 2, ("training",)),
    "MPIJob": Job(
        MPI_JOB, {"mpiReplicaSpecs": mpi(2, 4), "launcherCreationPolicy": "WaitForWorkersReady"}, 3, ("mpi",)
    ),
    "RayJob": Job(RAY_JOB, _RAY | {"shutdownAfterJobFinishes": True}, 8, ("kuberay",)),
    "LeaderWorkerSet": Job(
        LWS,
        {"startupPolicy": "LeaderReady", "leaderWorkerTemplate": {"size": 2, "workerTemplate": template(4)}},
        2,
        ("lws",),
        is_suspended=False,
    ),
}
KEPT_RAY_JOB = Job(RAY_JOB, _RAY, 8, ("kuberay",), is_suspended=False)
MULTI_HOST = Job(RAY_CLUSTER, ray_cluster(2, 2, numOfHosts=2), 5, ("kuberay",), is_suspended=False)
EXCLUSIVE_JOB_SET = Job(
    JOB_SET,
    {"replicatedJobs": [member("a", 2, 2, 2)]},
    4,
    ("jobset",),
    True,
    {EXCLUSIVE: "kubernetes.io/hostname"},
)
