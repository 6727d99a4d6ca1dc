"""Run every check, and print what they find. One that fails stops no other."""

import asyncio
import textwrap
from contextlib import suppress

import msgspec
import yaml
from rich.text import Text

from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.doctor import fleet, installation, kueue, ledger, lending, placement, supply, tenants, webhook
from fleetshare.doctor.findings import Check, Finding, Level, Patient
from fleetshare.install import hub, manifests
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ForbiddenError, KubeError, NotFoundError, UnreachableError
from fleetshare.kube.kinds import DEPLOYMENT, LEASE, Json
from fleetshare.report import layout, words
from fleetshare.report.output import printable
from fleetshare.report.rows import Report
from fleetshare.report.status import Statuses

_CHECKS: dict[str, Check] = {
    "crds": installation.crds,
    "rights": installation.rights,
    "processes": installation.processes,
    "webhook": webhook.reach,
    "certificate": webhook.certificate,
    "objects": tenants.objects,
    "gitops": tenants.gitops,
    "requests": tenants.requests,
    "devices": supply.devices,
    "placement": placement.nodes,
    "lending": lending.loans,
    "ledger": ledger.records,
    "autoscaler": supply.autoscaler,
    "dra": supply.claims,
    "clusters": fleet.clusters,
    "credential": fleet.hub_credential,
    "multikueue": fleet.multikueue,
    "kueue": kueue.pods_ready,
}
_STYLES = {"ok": "green", "warning": "yellow", "fault": "bold red", "skipped": "dim"}
_INDENT = " " * 22


class Result(msgspec.Struct):
    check: str
    level: Level
    message: str
    cure: str
    manifest: Json | None


class Diagnosis(msgspec.Struct):
    faults: int
    findings: list[Result]


async def run(client: Client) -> Diagnosis:
    await client.request("GET", "/apis")  # so that no cluster, or no login, is one error and not a dozen
    report, results = Report({}, [], [], []), []
    try:
        await (statuses := Statuses(client, "")).load()
        report = statuses.report()
    except UnreachableError:
        raise
    except KubeError as error:
        results.append(Result("objects", "skipped", str(error).partition(". To see")[0], "", None))
    is_hub = bool(report.fleet) or await _has(client, hub.NAME, hub.NAME)
    is_cluster = (
        not is_hub or bool(report.tenants or report.limits) or await _has(client, manifests.NAME, LEASE_NAME)
    )
    patient = Patient(client, report, is_hub, is_cluster)
    found = await asyncio.gather(*(_tried(check, patient) for check in _CHECKS.values()))
    results[:0] = [Result(name, *each) for name, own in zip(_CHECKS, found, strict=True) for each in own]
    if all(each.level == "skipped" for each in results):
        raise KubeError(f"no check could be made; ask an admin to run this: {results[0].message}")
    return Diagnosis(sum(each.level == "fault" for each in results), results)


async def _has(client: Client, deployment: str, lease: str) -> bool:
    with suppress(ForbiddenError):
        signs = (DEPLOYMENT, deployment), (LEASE, lease)
        return any([await client.find(kind, name, SYSTEM_NAMESPACE) for kind, name in signs])
    return False


async def _tried(check: Check, patient: Patient) -> list[Finding]:
    try:
        return await check(patient)
    except (ForbiddenError, NotFoundError) as error:
        return [Finding("skipped", str(error))]
    except ApiError as error:
        return [Finding("fault", f"The API server failed: {error}", "Run this again.")]


def show(diagnosis: Diagnosis, *, as_json: bool) -> None:
    if as_json:
        layout.show_json(diagnosis)
        return
    console = layout.console()
    for each in diagnosis.findings:
        head = Text.assemble((f"{each.level:<9}", _STYLES[each.level]), f"{each.check:<13}")
        console.print(head, printable(each.message), sep="", soft_wrap=True)
        if each.cure:
            console.print(f"{_INDENT}{printable(each.cure)}", soft_wrap=True)
        if each.manifest:
            print(textwrap.indent(yaml.safe_dump(each.manifest, sort_keys=False), f"{_INDENT}  "), end="")
    skipped = sum(each.level == "skipped" for each in diagnosis.findings)
    unseen = f" {words.count(skipped, 'check')} could not be made." * bool(skipped)
    print(f"\n{words.count(diagnosis.faults, 'fault') if diagnosis.faults else 'No fault'} found.{unseen}")
