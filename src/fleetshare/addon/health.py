"""The Available condition, in the modes in which it is the manager's to set. It reads only the works."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from fleetshare.addon.context import Context
from fleetshare.addon.manifests import Plurals
from fleetshare.addon.objects import ResourceId
from fleetshare.addon.options import AgentAddonOptions, ManifestConfig, WorkProber
from fleetshare.addon.status import condition
from fleetshare.addon.works import Work

CONDITION = "Available"
_DEPLOYMENTS, _DAEMON_SETS = (
    ManifestConfig(ResourceId("apps", plural, "*", "*"), well_known_status=True)
    for plural in ("deployments", "daemonsets")
)
_BUILT_IN = {"DeploymentAvailability": [_DEPLOYMENTS], "WorkloadAvailability": [_DEPLOYMENTS, _DAEMON_SETS]}


def probes(options: AgentAddonOptions) -> Sequence[ManifestConfig]:
    prober = options.health_prober
    return prober.probes if isinstance(prober, WorkProber) else _BUILT_IN.get(prober, ())


async def probe(context: Context, works: list[Work]) -> None:
    status, prober = context.status, context.options.health_prober
    status.fields["healthCheck"] = {"mode": "Lease" if prober == "Lease" else "Customized"}
    # While a cluster is lost its works say nothing new, and the hub sets the condition to Unknown.
    is_lost = (
        condition(context.cluster.get("status") or {}, "ManagedClusterConditionAvailable").get("status")
        == "Unknown"
    )
    if prober not in ("Lease", "None") and not is_lost:
        status.set(CONDITION, *await _verdict(context, works))


async def _verdict(context: Context, works: list[Work]) -> tuple[bool | None, str, str]:
    prober = context.options.health_prober
    if not works:
        return None, "WorkNotFound", "The add-on has no ManifestWork."
    if absent := next((each for each in works if each.says("Available") is False), None):
        return False, "WorkNotApplied", f"The objects of ManifestWork {absent.name} are not all there."
    if silent := next((each for each in works if each.says("Available") is None), None):
        return None, "WorkNotApplied", f"The work agent has yet to report on ManifestWork {silent.name}."
    if prober == "Work":
        return True, "WorkApplied", "The objects of the add-on's works are all there."
    is_custom = isinstance(prober, WorkProber)
    feedback = {
        Plurals((), work.plurals).identify(each): work.feedback.get(each)
        for work in works
        for each in work.objects
        if is_custom or each not in work.idle
    }
    found: dict[ResourceId, Mapping[str, Any]] = {}
    for each in probes(context.options):
        picked = {resource: values for resource, values in feedback.items() if each.resource.picks(resource)}
        for resource, values in (picked or {each.resource: None} if is_custom else picked).items():
            if values is None:
                why = " ".join(text for work in works for text in work.no_feedback.values())
                return None, "NoProbeResult", f"There is no feedback on {_label(resource)}. {why}".strip()
            found[resource] = values
    if isinstance(prober, WorkProber):
        trouble = await context.call("check", prober.check, deepcopy(found))
        if not isinstance(trouble, str | None):
            return None, "CallbackFailed", "The add-on's check callback must return what is wrong, or None."
    else:
        trouble = " ".join(filter(None, map(_unready, found, found.values())))
    return (
        (False, "ProbeUnavailable", trouble)
        if trouble
        else (True, "ProbeAvailable", "The add-on is available.")
    )


def _unready(resource: ResourceId, values: Mapping[str, Any]) -> str:
    if resource.resource == "deployments":
        return "" if values.get("ReadyReplicas") else f"{_label(resource)} has no ready replica."
    ready, wanted = values.get("NumberReady", 0), values.get("DesiredNumberScheduled", 0)
    return "" if ready == wanted else f"{_label(resource)} has {ready} of {wanted} pods ready."


def _label(resource: ResourceId) -> str:
    return "/".join(filter(None, resource[1:]))
