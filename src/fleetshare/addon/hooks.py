"""Run the pre-delete hooks of an add-on that is being deleted."""

import time

from fleetshare.addon import delivery, names, works
from fleetshare.addon.delivery import Delivery
from fleetshare.addon.objects import ResourceId
from fleetshare.addon.options import ManifestConfig
from fleetshare.addon.sites import Site
from fleetshare.addon.works import Work
from fleetshare.kube.kinds import Json, seconds

CONDITION = "HookManifestCompleted"
_FIRST_RETRY_SECONDS = 10
_FEEDBACK = (
    ManifestConfig(
        ResourceId("batch", "jobs", "*", "*"),
        well_known_status=True,
        json_paths={"JobFailed": '.status.conditions[?(@.type=="Failed")].status'},
    ),
    ManifestConfig(ResourceId("", "pods", "*", "*"), well_known_status=True),
)


async def run(site: Site, hooks: list[Json] | None, sender: Delivery) -> float | None:
    """Return None once the deletion may go on, and otherwise the seconds after which to look again.

    `hooks` is None if the add-on could not be rendered. Hooks that fail are run again, ever less often.
    """
    context, work, now = site.context, site.hook, time.time()
    status, timeout = context.status, context.options.hook_timeout
    began = seconds(context.addon["metadata"]["deletionTimestamp"])
    left = float("inf") if timeout is None else began + timeout - now
    if work is not None and work.created < began and left > 0:  # it was for an earlier add-on of this name
        await context.hub.delete(names.WORK, work.metadata)
        return left
    if hooks == [] or (work is not None and _is_complete(work)):
        status.set(CONDITION, True, "HookManifestIsCompleted", "The pre-delete hooks have run.")
        return None
    if left <= 0:
        message = (
            f"The pre-delete hooks have not succeeded in {timeout:g} s, so the add-on is deleted without."
        )
        context.hub.warn(context.addon, "HooksAbandoned", message)
        return None
    cure = f"To go on without, remove the finalizer {site.hook_finalizer}."
    if work is not None and (failed := _failed(work)):
        status.set(
            CONDITION, False, "HookManifestFailed", f"{failed} has failed, and will be run again. {cure}"
        )
        wait = work.created + max(_FIRST_RETRY_SECONDS, work.created - began) - now
        if wait > 0:
            return min(wait, left)
        context.hub.warn(context.addon, "HookManifestFailed", f"{failed} has failed, and is run again.")
        await context.hub.delete(names.WORK, work.metadata)
    elif hooks is None:
        message = f"The pre-delete hooks cannot be rendered; see {site.condition}. {cure}"
        status.set(CONDITION, False, "HookManifestIsNotCompleted", message)
    elif not (work and work.is_leaving):
        configs = (*context.options.manifest_configs, *_FEEDBACK)
        await sender.put(
            site, site.hook_name, works.spec_for(hooks, delivery.plurals_for(site, []), configs), work
        )
        trouble = "".join(f"{each}. " for each in work.failures[:3]) if work else ""
        status.set(
            CONDITION,
            False,
            "HookManifestIsNotCompleted",
            f"The pre-delete hooks are running. {trouble}{cure}",
        )
    return left


def _is_complete(work: Work) -> bool:
    reports = (work.feedback.get(each, {}) for each in work.objects)
    return bool(work.says("Available")) and all(
        each.get("JobComplete") == "True" or each.get("PodPhase") == "Succeeded" for each in reports
    )


def _failed(work: Work) -> str:
    return ", ".join(
        str(each)
        for each, values in work.feedback.items()
        if values.get("JobFailed") == "True" or values.get("PodPhase") == "Failed"
    )
