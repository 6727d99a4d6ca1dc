"""Where the kinds of object live in the API, and the metadata that they all share."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import quote

import msgspec

Json: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[str, str]
"""An object's namespace (empty if it has none) and name."""

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
"""The label that every namespace has."""


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    kind: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["", "apis" if "/" in self.api_version else "api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        parts += [quote(part, safe=":") for part in (name, subresource) if part]
        return "/".join(parts)

    def new(self, name: str, namespace: str = "", metadata: Json | None = None, **fields: Any) -> Json:
        identity = {"name": name, "namespace": namespace} if namespace else {"name": name}
        head = {"apiVersion": self.api_version, "kind": self.kind}
        return {**head, "metadata": identity | (metadata or {}), **fields}


def controlled_by(kind: Kind, name: str, uid: str) -> Json:
    """An owner reference."""
    return {"apiVersion": kind.api_version, "kind": kind.kind, "name": name, "uid": uid, "controller": True}


def kind_of(manifest: Json) -> Kind:
    """The kind of a manifest, for kinds whose plural is regular."""
    kind: str = manifest["kind"]
    name = kind.lower()
    plural = (
        name[:-1] + "ies"
        if re.search("[^aeiou]y$", name)
        else name + ("es" if name.endswith(("s", "x", "ch", "sh")) else "s")
    )
    return Kind(manifest["apiVersion"], kind, plural)


class Wire(msgspec.Struct, rename="camel", gc=False):
    """The base of structs that decode just the fields that we read."""


class Expression(msgspec.Struct, gc=False, frozen=True):
    """One of a selector's `matchExpressions`."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Meta(Wire):
    """The least metadata that an informer needs. Subclasses add the fields that their users read."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


def version_number(resource_version: str) -> int:
    """Versions of one kind are ordered as integers on every API server that stores in etcd."""
    return int(resource_version) if resource_version.isdecimal() and len(resource_version) < 21 else 0


@lru_cache(maxsize=4096)
def seconds(timestamp: str | None) -> float:
    """Since the epoch; 0 for none, and for a year such as 0000, which Kubernetes stores and Python lacks."""
    try:
        return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0
    except ValueError:
        return 0


def timestamp(at: float) -> str:
    """In RFC 3339, cut off at the second."""
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CLAIM_TEMPLATE = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
DEVICE_CLASS = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses")
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
EVENT = Kind("v1", "Event", "events")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
NODE = Kind("v1", "Node", "nodes")
POD = Kind("v1", "Pod", "pods")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
RESOURCE_CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims")
RESOURCE_SLICE = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
