"""`fleetshare plan -f`: the shares that the controller would set, given these manifests."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from fleetshare.api.limits import JOB_QUOTA
from fleetshare.api.validation import MOST_FAULTS
from fleetshare.cluster import problems
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config import checks, unshared
from fleetshare.cluster.config.allocation import Allocation, allocate
from fleetshare.cluster.limits import terms
from fleetshare.cluster.problems import Problem
from fleetshare.engine import resources
from fleetshare.files import manifests
from fleetshare.files.manifests import Remarks
from fleetshare.report import reservations
from fleetshare.report.output import BAD_INPUT, warn
from fleetshare.report.rows import LimitRow, Report, Row

_LONGEST_MESSAGE = 4096  # as in a status


def run(paths: Sequence[str]) -> Report:
    state = manifests.load(paths, remarks := Remarks())
    stop_at_errors(remarks)
    report, now = of(state, allocation := allocate(state.snapshot())), time.time()
    if allocation.reservations:
        found = reservations.in_an_empty_cluster(state, allocation, now)
        report.reservations = reservations.planned(allocation, found, now)
    report.warnings[:0] = remarks.notes
    return report


def stop_at_errors(remarks: Remarks) -> None:
    if remarks.errors:
        for error in remarks.errors[:MOST_FAULTS]:
            warn(error[:2000], "error")
        if remarks.has_enough_errors:
            warn("there are more; correct these first", "error")
        sys.exit(BAD_INPUT)


def of(state: State, result: Allocation) -> Report:
    report = Report(resources.render(result.pool), [], [], [])
    report.warnings += [problem.message for problem in result.policy_problems]
    if devices := unshared.find(result):
        report.warnings.append(f"{devices.message} {devices.cure}")
    for namespace, allocators in sorted(result.snapshot.allocators.items()):
        for allocator in allocators:
            spec, idle = allocator.spec, result.idle.get((namespace, allocator.meta.name))
            tenant = None if idle else result.tenants[namespace]
            row = Row(
                namespace=namespace,
                name=allocator.meta.name,
                group=spec.group,
                weight=spec.weight,
                share=resources.render(tenant.share if tenant else {}),
                units=tenant.units if tenant else 0,
                **verdict([idle] if idle else result.tenants[namespace].problems),
            )
            report.tenants.append(row)
            if tenant and tenant.caveat and row.ready:
                report.warnings.append(f"{row.label}: {tenant.caveat}")
    for name, each in sorted(result.groups.items()):
        share, own = resources.render(each.share), each.group.spec
        report.groups.append(
            Row(name=name, group=own.parent, weight=own.weight, share=share, **verdict(each.problems))
        )
    for namespace in sorted(state.limits.by_namespace):
        for limit in state.limits.of(namespace):
            kind, name = limit.definition.kind, limit.subject.meta.name
            job = result.jobs.get((namespace, name)) if limit.definition is JOB_QUOTA else None
            found = job.problems if job else [] if limit.applies else [problems.protected(namespace)]
            found = found + checks.of_limit(limit.terms, result.snapshot.models)
            bounds: dict[str, Any] = {
                "hard": terms.render(limit.terms.hard),
                "share": resources.render(job.share if job else {}),
            }
            report.limits.append(
                LimitRow(kind=kind, namespace=namespace, name=name, **bounds, **verdict(found))
            )
            if job and job.caveat and not found:
                report.warnings.append(f"{report.limits[-1].label}: {job.caveat}")
    return report


def verdict(found: Sequence[Problem]) -> dict[str, Any]:
    reason = found[0].reason if found else "InForce"
    message = " ".join(each.message for each in found)[:_LONGEST_MESSAGE]
    return {"ready": not found, "reason": reason, "message": message}
