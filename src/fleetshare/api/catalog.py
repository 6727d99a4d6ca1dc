"""Every custom kind, and its CustomResourceDefinition."""

from typing import Any

from fleetshare.api import fleet, ledger, limits, listing, reservation, sharing
from fleetshare.api.definition import Column, Definition
from fleetshare.api.fields import Fields
from fleetshare.api.schema import openapi

OF_CLUSTER: tuple[Definition[Fields], ...] = (
    sharing.ALLOCATOR,
    sharing.GROUP,
    sharing.POLICY,
    *limits.LIMITS,
    reservation.RESERVATION,
)
_OF_HUB: tuple[Definition[Fields], ...] = (fleet.FLEET_ALLOCATOR, fleet.CLUSTER_SHARE)
IN_CLUSTER = (*OF_CLUSTER, listing.LISTING, ledger.RECORD)
"""With those that users don't write."""
DEFINITIONS = (*IN_CLUSTER, *_OF_HUB)

_REPORTING = (*OF_CLUSTER, *_OF_HUB)
"""They have a condition, and `kubectl get fleetshare` lists them."""

_LAST_COLUMNS = (
    Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
    Column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
    Column("Age", ".metadata.creationTimestamp", "date"),
)


def crd(definition: Definition[Fields]) -> dict[str, Any]:
    spec = openapi(definition.spec, defaults=True)
    schema: dict[str, Any] = {
        "type": "object",
        "description": definition.description,
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec if "required" in spec else spec | {"default": {}},
            "status": openapi(definition.status, defaults=False),
        },
    }
    if "required" in spec:
        schema["required"] = ["spec"]
    if name := definition.only_name:
        rule = {"rule": f"self.metadata.name == '{name}'", "message": f"metadata.name must be {name}"}
        schema["x-kubernetes-validations"] = [rule]
    metadata: dict[str, Any] = {"name": f"{definition.plural}.{definition.group}"}
    if definition.group.endswith(".k8s.io"):
        approval = "unapproved, keeps the API group of kube-arbitrator so that its manifests apply"
        metadata["annotations"] = {"api-approved.kubernetes.io": approval}
    columns = [
        {"name": column.name, "type": column.type, "jsonPath": column.path}
        | ({"priority": 1} if column.wide else {})
        for column in (definition.columns + _LAST_COLUMNS if definition in _REPORTING else _LAST_COLUMNS[-1:])
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": definition.group,
            "scope": "Namespaced" if definition.namespaced else "Cluster",
            "names": {
                "kind": definition.kind,
                "listKind": f"{definition.kind}List",
                "plural": definition.plural,
                "singular": definition.kind.lower(),
            }
            | ({"categories": ["fleetshare"]} if definition in _REPORTING else {}),
            "versions": [
                {
                    "name": definition.api_version.partition("/")[2],
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }
