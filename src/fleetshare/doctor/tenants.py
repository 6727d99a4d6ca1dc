"""Are the tenants' objects in force, and left in peace?"""

import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

from fleetshare.cluster.quota import quotas
from fleetshare.doctor.findings import Finding, Patient, ok
from fleetshare.kube.kinds import LAST_APPLIED, RESOURCE_QUOTA, Json, Kind
from fleetshare.report import events, words
from fleetshare.report.events import Event
from fleetshare.report.rows import LimitRow, Row

_LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
_DEFAULTS = {"cpu": "100m", "memory": "128Mi"}
_LATELY_SECONDS = 20 * 60
_MOST_OBJECTS = 10
_TOLD_ELSEWHERE = ("Pending", "Paused", "ClusterStale", "InvalidReport", "NoReport")
_TOOLS = {
    "Argo CD": ("argocd-controller", "argocd-application-controller", "argocd.argoproj.io/tracking-id"),
    "Flux": (
        "kustomize-controller",
        "helm-controller",
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
    ),
}
"""Each with its field managers, labels and annotations."""


async def objects(patient: Patient) -> list[Finding]:
    report = patient.report
    rows: list[Row | LimitRow] = [*report.groups, *report.tenants, *report.limits]
    rows += [*report.fleet.groups, *report.fleet.tenants] if report.fleet else []
    unready = [each for each in rows if not each.ready and each.reason not in _TOLD_ELSEWHERE]
    found = [Finding("fault", each) for each in report.warnings if each.startswith("SharePolicy ")]
    found += [
        Finding("fault", f"{row.label} is not Ready: {row.reason}.", row.message)
        for row in unready[:_MOST_OBJECTS]
    ]
    if (more := len(unready) - _MOST_OBJECTS) > 0:
        found.append(Finding("fault", f"{more} more are not Ready.", "`fleetshare status` lists them."))
    ready = sum(each.ready for each in rows)
    return found or ok(f"Of {words.count(len(rows), 'object')}, {ready} are Ready.") * bool(rows)


async def gitops(patient: Patient) -> list[Finding]:
    if not (managed := await _managed_quotas(patient)):
        return []
    written = defaultdict[str, list[Event]](list)
    for each in await events.find(patient.client, "", events.OURS, "involvedObject.kind=QuotaAllocator"):
        if each.reason in ("QuotaCreated", "QuotaAdopted", "QuotaUpdated"):
            written[each.namespace].append(each)
    found = filter(None, (_of_quota(each, written[each["metadata"]["namespace"]]) for each in managed))
    return list(found) or ok("Nothing reverts the ResourceQuotas that we keep.")


def _of_quota(manifest: Json, written: list[Event]) -> Finding | None:
    """Writing the same values twice running means that someone changed them in between."""
    meta, mark = manifest["metadata"], quotas.from_manifest(manifest).mark
    keys, managers = set(mark.original if mark else ()), meta.get("managedFields", ())
    signs = {*meta.get("labels", ()), *meta.get("annotations", ()), *(each["manager"] for each in managers)}
    tool = next((name for name, own in _TOOLS.items() if signs.intersection(own)), "")
    again = (new for old, new in pairwise(written) if old.message == new.message)
    ages = [age for each in again if (age := max(0, time.time() - each.at)) < _LATELY_SECONDS]
    name = f"ResourceQuota {meta['namespace']}/{meta['name']}"
    cure = (
        f"In Git, take {', '.join(sorted(keys))} out of its spec.hard, and annotate it {quotas.ADOPT}=true. "
        "To cap a share, use spec.limit of the QuotaAllocator."
    )
    if ages:
        when = f"{words.count(len(ages), 'time')}, last {words.duration(ages[-1])} ago"
        message = (
            f"{tool or 'Something'} has reverted {name} {when}. Each time its share is wrong for a moment."
        )
        return Finding("fault" if tool or len(ages) > 1 else "warning", message, cure)
    for each in (each for each in managers if each["manager"] in _TOOLS.get(tool, ())):
        if keys & {key[2:] for key in each.get("fieldsV1", {}).get("f:spec", {}).get("f:hard", ())}:
            return Finding("fault", f"{tool} has set keys of {name} that carry the share.", cure)
    with suppress(KeyError, TypeError, ValueError):
        if tool and keys.intersection(json.loads(meta["annotations"][LAST_APPLIED])["spec"]["hard"]):
            return Finding(
                "warning", f"{tool} declares keys of {name} that carry the share, and may revert them.", cure
            )
    return None


async def requests(patient: Patient) -> list[Finding]:
    ours = {
        (each["metadata"]["namespace"], each["metadata"]["name"]) for each in await _managed_quotas(patient)
    }
    if not ours:
        return []
    refused: dict[str, tuple[Event, set[str]]] = {}
    for each in await events.find(patient.client, "", "reason=FailedCreate"):
        match = re.search(r"failed quota: (\S+): must specify (.*)", each.message)
        if match and (each.namespace, match[1]) in ours and time.time() - each.at < _LATELY_SECONDS:
            keys = set(re.findall(r"(?:requests\.|limits\.)?(?:cpu|memory)\b", match[2]))
            refused[each.namespace] = each, keys | refused.get(each.namespace, (each, set()))[1]
    found = [await _of_refusal(patient, *each) for each in refused.values()]
    return list(filter(None, found)) or ok("No controller's pods are refused for lack of requests.")


async def _of_refusal(patient: Patient, event: Event, keys: set[str]) -> Finding | None:
    ranges = await patient.client.items(_LIMIT_RANGE, event.namespace)
    present = [each for one in ranges for each in one["spec"]["limits"] if each["type"] == "Container"]
    defaults: dict[str, dict[str, str]] = {}
    for key in sorted(keys):
        side, resource = "default" if key.startswith("limits.") else "defaultRequest", key.rpartition(".")[2]
        if not any(resource in each.get(side, ()) for each in present):
            defaults.setdefault(side, {})[resource] = _DEFAULTS[resource]
    if not defaults:
        return None
    message = (
        f"In {event.namespace}, pods of {event.kind} {event.name} are refused, as they state no "
        f"{', '.join(sorted(keys))}."
    )
    cure = (
        "State those, or share only GPUs by spec.resources of the SharePolicy, or apply this with "
        "amounts that suit:"
    )
    spec = {"limits": [{"type": "Container", **defaults}]}
    return Finding("fault", message, cure, _LIMIT_RANGE.new("defaults", event.namespace, spec=spec))


async def _managed_quotas(patient: Patient) -> list[Json]:
    found = await patient.client.items(RESOURCE_QUOTA) if patient.report.tenants else []
    return [each for each in found if quotas.from_manifest(each).mark]
