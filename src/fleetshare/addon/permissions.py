"""One Role and one RoleBinding for each cluster, in its own namespace, for its own agent alone."""

from typing import Any

from fleetshare.addon import names
from fleetshare.addon.callbacks import AddonError
from fleetshare.addon.context import Context
from fleetshare.kube.errors import ConflictError
from fleetshare.kube.kinds import Json, Kind

_RBAC = "rbac.authorization.k8s.io"
_FIELDS = ("apiGroups", "resources", "resourceNames", "verbs")


async def grant(context: Context, rules: Any) -> None:
    cluster, addon = context.key
    name, rules = f"open-cluster-management:{addon}:agent", _checked(rules)
    subjects = [{"kind": "Group", "apiGroup": _RBAC, "name": names.cluster_group(cluster, addon)}]
    if context.hub.api.driver(context.status.fields) == "token":
        # A klusterlet can write any subject into the status. So the name is worked out, not read.
        subjects.append({"kind": "ServiceAccount", "name": f"{addon}-agent", "namespace": cluster})
    role = {"apiGroup": _RBAC, "kind": names.ROLE.kind, "name": name}
    await _ensure(context, names.ROLE, name, {"rules": rules} if rules else None)
    await _ensure(
        context, names.ROLE_BINDING, name, {"roleRef": role, "subjects": subjects} if rules else None
    )


async def _ensure(context: Context, kind: Kind, name: str, fields: Json | None) -> None:
    hub, (cluster, addon) = context.hub, context.key
    informer, owner = hub.registering[kind], hub.owner(context.addon)
    present = informer.records.get((cluster, name))
    if fields is None:
        if present is not None:
            await hub.delete(kind, present["metadata"])
        return
    if (
        present is not None
        and all(present.get(key) == value for key, value in fields.items())
        and _is_owned(present, owner)
    ):
        return
    metadata = {"labels": {names.ADDON_NAME: addon}, "ownerReferences": [owner]}
    if present is None:
        try:
            await hub.put(informer, kind.new(name, cluster, metadata, **fields))
            return
        except ConflictError:
            present = await hub.client.get(kind, name, cluster)
    if present["metadata"].get("labels", {}).get(names.ADDON_NAME) != addon and not _is_owned(present, owner):
        raise AddonError(
            f"{kind.kind} {cluster}/{name} exists and is not this add-on's; delete or rename it."
        )
    await hub.patch(informer, present, {"metadata": metadata, **fields})


def _is_owned(present: Json, owner: Json) -> bool:
    return any(each["uid"] == owner["uid"] for each in present["metadata"].get("ownerReferences", ()))


def _checked(rules: Any) -> list[Json]:
    """As the API server stores them."""

    def is_rule(rule: Any) -> bool:
        return isinstance(rule, dict) and all(
            key in _FIELDS
            and isinstance(texts, list | tuple)
            and all(isinstance(each, str) for each in texts)
            for key, texts in rule.items()
        )

    if not isinstance(rules, list | tuple) or not all(map(is_rule, rules)):
        raise AddonError(
            f"The add-on's permissions must be a list of rules, each with lists of {', '.join(_FIELDS)}."
        )
    return [{key: list(texts) for key, texts in rule.items() if texts} for rule in rules]
