"""Is all installed, allowed and running?"""

import asyncio
from collections.abc import Iterator
from itertools import product
from typing import Any

from fleetshare.api import catalog
from fleetshare.cluster import LEASE_NAME, PAUSE, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.doctor.findings import Finding, Patient, ok
from fleetshare.install import agent, hub, manifests
from fleetshare.kube import leader
from fleetshare.kube.client import Client
from fleetshare.kube.discovery import is_served
from fleetshare.kube.kinds import ACCESS_REVIEW, CONFIG_MAP, CRD, DEPLOYMENT, POD, SERVICE_ACCOUNT, Json
from fleetshare.report import words

_MOST_NAMED, _ASKERS = 6, 8


async def crds(patient: Patient) -> list[Finding]:
    client, wanted = patient.client, catalog.DEFINITIONS if patient.is_hub else catalog.IN_CLUSTER
    cure = "Run `fleetshare install --crds-only`, or upgrade the Helm release."
    if missing := [each.kind for each in wanted if not await is_served(client, custom.kind(each))]:
        return [Finding("fault", f"The CRDs of {', '.join(missing)} are missing.", cure)]
    found = []
    for each in wanted:
        ours = catalog.crd(each)
        live, (version,) = await client.get(CRD, ours["metadata"]["name"]), ours["spec"]["versions"]
        same = next(each for each in live["spec"]["versions"] if each["name"] == version["name"])
        lacks = list(_lacking(version["schema"]["openAPIV3Schema"], same["schema"]["openAPIV3Schema"], ""))
        lacks += ["the status subresource"] * ("status" not in (same.get("subresources") or {}))
        if lacks:
            named = words.some(lacks, _MOST_NAMED)
            message = f"The CRD of {each.kind} is another release's or tool's. It lacks {named}."
            found.append(Finding("fault", message, cure))
    return found or ok("The CRDs are installed, and have every field of this release.")


def _lacking(wanted: Json, live: Json, path: str) -> Iterator[str]:
    for name, inner in wanted.get("properties", {}).items():
        if name in live.get("properties", {}):
            yield from _lacking(inner, live["properties"][name], f"{path}{name}.")
        elif not live.get("x-kubernetes-preserve-unknown-fields"):
            yield f"{path}{name}"


async def rights(patient: Patient) -> list[Finding]:
    client, found = patient.client, []
    deployment = await client.find(DEPLOYMENT, manifests.NAME, SYSTEM_NAMESPACE)
    cluster = agent.cluster_of(deployment) if deployment else ""
    for name, shipped, flags in (
        (
            manifests.NAME,
            agent.manifests("", cluster) if cluster else manifests.controller(""),
            f" --cluster-name {cluster}" * bool(cluster),
        ),
        (hub.NAME, hub.manifests(""), " --hub"),
    ):
        if await client.find(SERVICE_ACCOUNT, name, SYSTEM_NAMESPACE):
            denied = await _denied(client, name, shipped)
            cure = f"Run `fleetshare install{flags} --image IMAGE` again, or upgrade the Helm release."
            fault = Finding("fault", f"The account {name} may not {words.some(denied, _MOST_NAMED)}.", cure)
            found += [fault] if denied else ok(f"The account {name} has every right that it needs.")
    return found


async def _denied(client: Client, account: str, shipped: list[Json]) -> list[str]:
    user, slots = f"system:serviceaccount:{SYSTEM_NAMESPACE}:{account}", asyncio.Semaphore(_ASKERS)
    groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{SYSTEM_NAMESPACE}"]

    async def refusal(namespace: str, group: str, resource: str, verb: str, name: str) -> str:
        plural, _, part = resource.partition("/")
        asked = {
            "namespace": namespace,
            "group": group,
            "resource": plural,
            "subresource": part,
            "verb": verb,
        }
        spec = {"user": user, "groups": groups, "resourceAttributes": asked | {"name": name}}
        async with slots:
            answer = await client.create(ACCESS_REVIEW.new("", spec=spec))
        return "" if answer["status"]["allowed"] else f"{verb} {resource}"

    bound = {
        (each["roleRef"]["kind"], each["roleRef"]["name"])
        for each in shipped
        if any(subject["name"] == account for subject in each.get("subjects", ()))
    }
    questions = (
        refusal(role["metadata"].get("namespace", ""), *each)
        for role in shipped
        if (role["kind"], role["metadata"]["name"]) in bound
        for rule in role["rules"]
        for each in product(
            rule["apiGroups"], rule["resources"], rule["verbs"], rule.get("resourceNames", [""])
        )
    )
    return list(dict.fromkeys(filter(None, await asyncio.gather(*questions))))


async def processes(patient: Patient) -> list[Finding]:
    client, found = patient.client, []
    if patient.is_cluster:
        found += await _process(client, "controller", manifests.NAME, LEASE_NAME, "")
        if await client.find(CONFIG_MAP, PAUSE, SYSTEM_NAMESPACE):
            message = "Fleetshare is paused, so no queue or hard limit holds."
            found.append(Finding("fault", message, "Run `fleetshare resume`."))
    if patient.is_hub:
        found += await _process(client, "hub", hub.NAME, hub.NAME, " --hub")
    return found


async def _process(client: Client, what: str, name: str, lease: str, flags: str) -> list[Finding]:
    deployment = await client.find(DEPLOYMENT, name, SYSTEM_NAMESPACE)
    look = f"See `kubectl -n {SYSTEM_NAMESPACE} describe deployment {name}`, and its pods' logs."
    if not await leader.is_held(client, SYSTEM_NAMESPACE, lease):
        if deployment is None:
            cure = f"Run `fleetshare install{flags} --image IMAGE`, or start `fleetshare {what}`."
            return [Finding("fault", f"No {what} is running, and none is installed.", cure)]
        return [Finding("fault", f"No {what} is running.{await _trouble(client, deployment)}", look)]
    if (
        deployment
        and (ready := deployment["status"].get("readyReplicas", 0)) < deployment["spec"]["replicas"]
    ):
        message = f"Of the {what}'s {deployment['spec']['replicas']} replicas, {ready} are ready."
        return [Finding("warning", f"{message}{await _trouble(client, deployment)}", look)]
    return ok(f"A {what} is running, and leads.")


async def _trouble(client: Client, deployment: Json) -> str:
    """What Kubernetes says of why its pods do not run."""
    labels = ",".join(
        f"{key}={value}" for key, value in deployment["spec"]["selector"]["matchLabels"].items()
    )
    said: list[Any] = [
        each for each in deployment["status"].get("conditions", ()) if each["type"] == "ReplicaFailure"
    ]
    for pod in await client.items(POD, SYSTEM_NAMESPACE, labelSelector=labels):
        said += [each["state"].get("waiting") for each in pod["status"].get("containerStatuses", ())]
        said += [
            each for each in pod["status"].get("conditions", ()) if each.get("reason") == "Unschedulable"
        ]
    first = next(filter(None, said), None)
    return f" {first.get('reason')}: {first.get('message', '')}" if first else ""
