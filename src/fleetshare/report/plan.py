"""`fleetshare plan -f`: the shares that the controller would set, given these manifests."""

import sys
from collections.abc import Sequence
from typing import Any

from fleetshare.cluster.allocation import allocate
from fleetshare.cluster.problems import Problem
from fleetshare.engine import resources
from fleetshare.files import manifests
from fleetshare.report.output import BAD_INPUT, warn
from fleetshare.report.table import Report, Row

_MOST_ERRORS = 50


def run(paths: Sequence[str]) -> Report:
    loaded = manifests.load(paths)
    if loaded.errors:
        for error in loaded.errors[:_MOST_ERRORS]:
            warn(error[:2000], "error")
        if (more := len(loaded.errors) - _MOST_ERRORS) > 0:
            warn(f"and {more} more", "error")
        sys.exit(BAD_INPUT)

    result = allocate(loaded.state.snapshot())
    report = Report(resources.render(result.pool), [], [], loaded.notes)
    report.warnings += [problem.message for problem in result.policy_problems]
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
                **_verdict([idle] if idle else result.tenants[namespace].problems),
            )
            report.tenants.append(row)
            if tenant and tenant.caveat and row.ready:
                report.warnings.append(f"{row.label}: {tenant.caveat}")
    for name, each in sorted(result.groups.items()):
        share, own = resources.render(each.share), each.group.spec
        report.groups.append(
            Row(name=name, group=own.parent, weight=own.weight, share=share, **_verdict(each.problems))
        )
    return report


def _verdict(problems: Sequence[Problem]) -> dict[str, Any]:
    reason = problems[0].reason if problems else "InForce"
    return {"ready": not problems, "reason": reason, "message": " ".join(each.message for each in problems)}
