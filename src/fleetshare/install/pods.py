"""The pods that run our commands. They meet the `restricted` Pod Security level.

They name no user or group, since OpenShift assigns its own. Elsewhere the image's are used.
"""

from collections.abc import Mapping, Sequence

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, PRIORITY_CLASS, Json

_PRIORITY = 1_000_000_000  # the highest that is not reserved


def labels(name: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": name}


def pod(account: str, image: str, command: Sequence[str]) -> Json:
    container = {
        "name": command[0],
        "image": image,
        "command": ["fleetshare", *command],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    return {
        "serviceAccountName": account,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        # Python's ssl module loads keys only from files, so they pass through here.
        "volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}],
    }


def attendants(name: str) -> list[Json]:
    """Keep a Deployment's pods running: before any workload's, and through a drain."""
    about = "While no pod of Fleetshare runs, queues stand still."
    budget = {
        "maxUnavailable": 1,
        "selector": {"matchLabels": labels(name)},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return [
        PRIORITY_CLASS.new(name, value=_PRIORITY, description=about),
        DISRUPTION_BUDGET.new(name, SYSTEM_NAMESPACE, spec=budget),
    ]


def mount(spec: Json, name: str, folder: str, source: Json) -> None:
    spec["containers"][0]["volumeMounts"].append({"name": name, "mountPath": folder, "readOnly": True})
    spec["volumes"].append({"name": name, **source})


def deployment(name: str, spec: Json, ports: Mapping[str, int]) -> Json:
    """Two replicas of a pod that serves our probes, on the port `http`."""
    spec["containers"][0] |= {
        "ports": [{"name": each, "containerPort": port} for each, port in ports.items()],
        "livenessProbe": {
            "httpGet": {"path": "/healthz", "port": "http"},
            "timeoutSeconds": 5,
            "failureThreshold": 6,
        },
        "readinessProbe": {
            "httpGet": {"path": "/readyz", "port": "http"},
            "timeoutSeconds": 5,
            "periodSeconds": 2,
        },
    }
    apart = {"labelSelector": {"matchLabels": labels(name)}, "topologyKey": "kubernetes.io/hostname"}
    spread = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}
    return DEPLOYMENT.new(
        name,
        SYSTEM_NAMESPACE,
        spec={
            "replicas": 2,
            "selector": {"matchLabels": labels(name)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": {
                "metadata": {"labels": labels(name)},
                "spec": spec | {"priorityClassName": name, "affinity": {"podAntiAffinity": spread}},
            },
        },
    )
