"""ManifestWorks: as the cache keeps them, and as we want them. The cache holds no manifest."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fleetshare.addon import names
from fleetshare.addon.manifests import Identity, Plurals, digest
from fleetshare.addon.options import ManifestConfig
from fleetshare.addon.status import condition
from fleetshare.kube.informer import Whole
from fleetshare.kube.kinds import Json, seconds


@dataclass(frozen=True, slots=True)
class Work:
    metadata: Json
    digest: str
    """Of its spec."""
    objects: tuple[Identity, ...]
    idle: frozenset[Identity]
    """Those with `replicas: 0`."""
    conditions: Json
    plurals: Mapping[tuple[str, str], str]
    feedback: Mapping[Identity, Mapping[str, Any]]
    applied: frozenset[Identity]
    failures: tuple[str, ...]
    no_feedback: Mapping[Identity, str]
    """Why the work agent cannot give any."""

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def namespace(self) -> str:
        return str(self.metadata["namespace"])

    @property
    def addon(self) -> tuple[str, str]:
        """The namespace and name of its ManagedClusterAddOn."""
        labels = self.metadata.get("labels", {})
        return labels.get(names.ADDON_NAMESPACE, self.namespace), labels.get(names.ADDON_NAME, "")

    @property
    def is_leaving(self) -> bool:
        return "deletionTimestamp" in self.metadata

    @property
    def created(self) -> float:
        return seconds(self.metadata.get("creationTimestamp"))

    def says(self, kind: str) -> bool | None:
        """One of its conditions."""
        return {"True": True, "False": False}.get(condition(self.conditions, kind).get("status", ""))


def read(whole: Whole) -> Work:
    work = whole.manifest
    spec, status = work.get("spec") or {}, work.get("status") or {}
    manifests = [each for each in spec.get("workload", {}).get("manifests") or () if isinstance(each, dict)]
    objects = tuple(map(Identity.of, manifests))
    # Kubernetes ignores the namespace of a cluster-scoped object, and the work agent leaves it out.
    as_written = {each._replace(namespace=""): each for each in objects} | {each: each for each in objects}
    plurals, feedback, applied, failures, no_feedback = {}, {}, set(), [], {}
    for each in status.get("resourceStatus", {}).get("manifests") or ():
        meta = each.get("resourceMeta", {})
        identity = Identity(*(meta.get(part, "") for part in Identity._fields))
        identity = as_written.get(identity, identity)
        if meta.get("resource"):
            plurals[identity[:2]] = meta["resource"]
        if values := each.get("statusFeedback", {}).get("values"):
            feedback[identity] = {value["name"]: _value(value["fieldValue"]) for value in values}
        if (outcome := condition(each, "Applied")).get("status") == "False":
            failures.append(f"{identity}: {outcome.get('message', '')}")
        elif outcome.get("status") == "True":
            applied.add(identity)
        if (synced := condition(each, "StatusFeedbackSynced")).get("status") == "False":
            no_feedback[identity] = synced.get("message", "")
    idle = (
        each for each in manifests if isinstance(each.get("spec"), dict) and each["spec"].get("replicas") == 0
    )
    return Work(
        work["metadata"],
        digest_of(spec),
        objects,
        frozenset(map(Identity.of, idle)),
        {"conditions": status.get("conditions")},
        plurals,
        feedback,
        frozenset(applied),
        tuple(failures),
        no_feedback,
    )


def digest_of(spec: Json) -> str:
    """Newer hubs fill in one more default."""
    configs = [{"feedbackScrapeType": "Poll", **each} for each in spec.get("manifestConfigs") or ()]
    return digest(spec | {"manifestConfigs": configs})


def spec_for(manifests: list[Json], plurals: Plurals, configs: Sequence[ManifestConfig]) -> Json:
    """Wildcards are resolved here, so that older work agents follow them too."""
    options, orphans = [], []
    for manifest in manifests:
        resource = plurals.identify(Identity.of(manifest))
        identifier = {part: value for part, value in resource._asdict().items() if value}
        if names.ORPHAN in (manifest["metadata"].get("annotations") or {}):
            # We cannot know whether its kind has namespaces, and a rule that misses would lose it.
            unscoped = {part: value for part, value in identifier.items() if part != "namespace"}
            orphans += [identifier, unscoped][: 1 + (unscoped != identifier)]
        if option := _option([each for each in configs if each.resource.picks(resource)]):
            options.append({"resourceIdentifier": identifier, **option})
    spec: Json = {"workload": {"manifests": manifests}}
    if options:
        spec["manifestConfigs"] = options
    if orphans:
        spec["deleteOption"] = {
            "propagationPolicy": "SelectivelyOrphan",
            "selectivelyOrphans": {"orphaningRules": orphans},
        }
    return spec


def _option(configs: list[ManifestConfig]) -> Json:
    rules: list[Json] = [{"type": "WellKnownStatus"}] * any(each.well_known_status for each in configs)
    if paths := {name: path for each in configs for name, path in each.json_paths.items()}:
        rules.append({"type": "JSONPaths", "jsonPaths": [{"name": n, "path": p} for n, p in paths.items()]})
    strategies = [each.update_strategy for each in configs if each.update_strategy]
    return ({"feedbackRules": rules} if rules else {}) | (
        {"updateStrategy": strategies[-1]} if strategies else {}
    )


def _value(field: Json) -> Any:
    if "jsonRaw" in field:
        with suppress(ValueError):
            return json.loads(field["jsonRaw"])
    return next((value for name, value in field.items() if name != "type"), None)
