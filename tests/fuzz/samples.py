"""One valid object of each kind that the controller watches, with every field that it reads."""

import copy

from fleetshare.cluster import (
    EVICTING,
    GATE,
    MIN_PODS,
    PAUSE,
    RECLAIMABLE,
    REQUIRED_TOPOLOGY,
    SYSTEM_NAMESPACE,
)
from tests.fuzz.damage import encode

GPU, PRODUCT, TIME = "nvidia.com/gpu", "nvidia.com/gpu.product", "2026-01-01T00:00:00Z"
_SOME = {"cpu": "2", "memory": "1Gi", GPU: "1"}
_HARD = {"requests.cpu": "8", f"requests.{GPU}": "2", "pods": "10"}
_SELECTOR = {
    "matchLabels": {"app": "train"},
    "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["web"]}],
}
_OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "job", "controller": True}
_TERMS = {"weight": 2, "guarantee": {GPU: 1}, "limit": {f"{GPU}@h100": 4}}
_BOOK = {
    "used": {"requests.cpu": "1"},
    "share": {GPU: "1"},
    "reservations": {"u": encode({"name": "p", "amounts": {"pods": "1"}, "request": "r"}).decode()},
    "counted": {"generation": 1, "versions": {"Pod": "1"}},
}


def _object(name, namespace, spec, status=None, **meta):
    identity = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "resourceVersion": "1"}
    meta |= {"generation": 1, "creationTimestamp": TIME}
    return {"metadata": identity | meta, "spec": spec, "status": status or {}}


def _pod(name, spec, status, **meta):
    container = {"name": "main", "resources": {"requests": dict(_SOME), "limits": dict(_SOME)}}
    spec = {"containers": [container], "priority": 5, "priorityClassName": "high", **spec}
    meta = {"labels": {"app": "train"}, "ownerReferences": [_OWNER], **meta}
    return _object(name, "team", spec, status, **meta)


_TERM = {
    "matchExpressions": [
        {"key": PRODUCT, "operator": "In", "values": ["NVIDIA-H100", "NVIDIA-A10"]},
        {"key": "cores", "operator": "Gt", "values": ["8"]},
    ],
    "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["old"]}],
}
_APART = {"labelSelector": _SELECTOR, "topologyKey": "zone", "namespaces": ["team"], "namespaceSelector": {}}
_SPREAD = {
    "labelSelector": _SELECTOR,
    "topologyKey": "zone",
    "maxSkew": 1,
    "whenUnsatisfiable": "DoNotSchedule",
}
_VOLUME = {
    "claimRef": {"namespace": "team", "name": "data"},
    "nodeAffinity": {"required": {"nodeSelectorTerms": [_TERM]}},
}
WAITING_POD = _pod(
    "waiting",
    {
        "schedulingGates": [{"name": GATE}],
        "nodeSelector": {"zone": "a"},
        "tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "topologySpreadConstraints": [_SPREAD],
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]},
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_TERM]},
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": _TERM}],
            },
        },
    },
    {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "Insufficient cpu"}]},
    annotations={MIN_PODS: "2", RECLAIMABLE: "false", REQUIRED_TOPOLOGY: "zone"},
)
RUNNING_POD = _pod(
    "running",
    {
        "nodeName": "h100",
        "overhead": {"cpu": "100m"},
        "resources": {"requests": {"cpu": "3"}},
        "initContainers": [{"name": "side", "restartPolicy": "Always", "resources": {"limits": {"cpu": 1}}}],
    },
    {
        "phase": "Running",
        "startTime": TIME,
        "conditions": [{"type": "PodScheduled", "lastTransitionTime": TIME}],
        "containerStatuses": [
            {"name": "main", "resources": {"requests": _SOME}, "allocatedResources": _SOME}
        ],
    },
    annotations={EVICTING: "1700000000"},
    deletionTimestamp="2100-01-01T00:00:00Z",
    deletionGracePeriodSeconds=30,
)
CLAIM = _object(
    "data",
    "team",
    {"storageClassName": "fast", "volumeName": "disk", "resources": {"requests": {"storage": "5Gi"}}},
    {"phase": "Bound", "allocatedResources": {"storage": "6Gi"}},
)


def _node(name, product):
    labels = {PRODUCT: product, f"{GPU}.replicas": "2", "zone": "a", "cores": "64"}
    status = {"allocatable": {"cpu": "64", GPU: "8"}, "conditions": [{"type": "Ready", "status": "True"}]}
    return _object(name, "", {"taints": [{"key": GPU, "effect": "NoSchedule"}]}, status, labels=labels)


_MODELS = [
    {"name": "h100", "resource": GPU, "value": 4},
    {"name": "cheap", "resource": GPU, "nodeSelector": {PRODUCT: "NVIDIA-A10"}},
]
_MARK = encode({"quota": "rq", "created": False, "original": {"requests.cpu": "0"}}).decode()
_RULE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
_ALLOCATOR = {"enforcement": "Queue", "group": "research", "request": {"resources": _SOME}, **_TERMS}
_SCOPE = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
_OURS = {**_OWNER, "apiVersion": "arbitrator.incubator.k8s.io/v1", "kind": "QuotaAllocator"}
_RESERVATION = {"tenant": "team", "resources": {GPU: 2}, "start": "2027-01-05T08:00:00Z", "duration": "3d"}

OBJECTS = [
    (plural, copy.deepcopy(each))
    for plural, each in [
        (
            "sharepolicies",
            _object("default", "", {"models": _MODELS, "capacity": {GPU: 32}, "minRuntime": "1m"}),
        ),
        ("persistentvolumes", _object("disk", "", _VOLUME)),
        ("storageclasses", _object("fast", "", {}) | {"volumeBindingMode": "WaitForFirstConsumer"}),
        ("priorityclasses", _object("high", "", {}) | {"value": 9, "globalDefault": True}),
        ("namespaces", _object("team", "", {}, labels={"app": "train"})),
        (
            "quotagroups",
            _object(
                "research", "", _TERMS | {"members": {"namespaceSelector": _SELECTOR, "template": _TERMS}}
            ),
        ),
        ("quotaallocators", _object("team", "team", _ALLOCATOR, {"assured": {GPU: "1"}})),
        (
            "gpuquotas",
            _object(
                "gpus", "team", {"hard": {"requests.gpu": 2}, "scopeSelector": {"matchExpressions": [_SCOPE]}}
            ),
        ),
        ("allocatorquotas", _object("all", "team", {"hard": _HARD | {"requests.storage": "8Gi"}}, _BOOK)),
        (
            "jobquotas",
            _object(
                "train",
                "team",
                {"selector": _SELECTOR, "hard": _HARD, "request": {"resources": _SOME}},
                _BOOK,
            ),
        ),
        ("persistentvolumeclaims", CLAIM),
        ("capacityreservations", _object("paper", "", _RESERVATION)),
        (
            "resourcequotas",
            _object(
                "rq",
                "team",
                {"hard": _HARD},
                {"hard": _HARD, "used": {"pods": "1", "requests.storage": "1Gi"}},
                annotations={"fleetshare.dev/managed": _MARK},
                ownerReferences=[_OURS],
            ),
        ),
        ("nodes", _node("h100", "NVIDIA-H100")),
        ("nodes", _node("a10", "NVIDIA-A10")),
        ("pods", WAITING_POD),
        ("pods", RUNNING_POD),
        (
            "jobs",
            _object(
                "train", "team", {"completions": 4, "podFailurePolicy": {"rules": [_RULE]}}, {"succeeded": 1}
            ),
        ),
        ("poddisruptionbudgets", _object("pdb", "team", {"selector": _SELECTOR}, {"disruptionsAllowed": 1})),
        ("configmaps", _object(PAUSE, SYSTEM_NAMESPACE, {})),
    ]
]
