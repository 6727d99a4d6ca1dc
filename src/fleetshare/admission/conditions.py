"""The CEL expressions by which the API server chooses the writes that it sends us.

No text of a user's enters one, so no object can spoil the configuration for the others.
"""

import json

from fleetshare.cluster import GATE
from fleetshare.cluster.devices.claims import IMPLIED

MOST_ITEMS = 500
"""Of a pod's containers, of their limits together, of its gates and of its owners, where we fail open.

The API server gives up on an expression that costs too much, and takes that as a failed call. With no more
than this, each of ours stays within its budget.
"""

_SIGNED = "fleetshare-term-"


def is_gated(pod: str) -> str:
    return f"(has({pod}.spec.schedulingGates) && {pod}.spec.schedulingGates.exists(g, g.name == '{GATE}'))"


UNGATES = f"{is_gated('oldObject')} && !{is_gated('object')}"


def of_daemon_set(pod: str) -> str:
    owners = f"{pod}.metadata.ownerReferences"
    return f"(has({owners}) && {owners}.exists(o, o.kind == 'DaemonSet' && o.apiVersion == 'apps/v1'))"


def is_too_large() -> str:
    """Of these lists, an update can lengthen only that of owners."""
    containers = "(object.spec.containers + object.spec.?initContainers.orValue([]))"
    limits = f"{containers}.map(c, size(c.?resources.?limits.orValue({{}}))).sum()"
    sizes = (
        f"size({containers})",
        "size(object.spec.?schedulingGates.orValue([]))",
        f"{limits} + size(object.spec.?overhead.orValue({{}}))",
    )
    at_creation = " || ".join(f"{each} > {MOST_ITEMS}" for each in sizes)
    owners = f"size(object.metadata.?ownerReferences.orValue([])) > {MOST_ITEMS}"
    return f"{owners} || (request.operation == 'CREATE' && ({at_creation}))"


def signature(term: int) -> str:
    """The field manager of a leader's fenced writes. These sort as their terms do."""
    return f"{_SIGNED}{term:020}"


def is_late(term: int) -> str:
    manager = "request.?options.?fieldManager.orValue('')"
    return f"({manager}.startsWith('{_SIGNED}') && {manager} < '{signature(term)}')"


def is_none_of(*users: str) -> str:
    return f"!(request.userInfo.username in {json.dumps(users, ensure_ascii=False)})"


def may_report(group: str, resource: str) -> str:
    """Whether the user may write its status, which a namespace's own users may not."""
    status = f"authorizer.group('{group}').resource('{resource}').subresource('status')"
    return f"{status}.namespace(request.namespace).check('update').allowed()"


HAS_CLAIMS = "size(object.spec.?resourceClaims.orValue([])) > 0"


def asks_for(pattern: str) -> str:
    """An extended resource always has a limit. Charts often write a limit of 0 for "none".

    What a claim, or the name of a class, stands for shows only to us.
    """
    pattern = f"{pattern}|^{IMPLIED.replace('.', '[.]')}"

    def holds_one(amounts: str) -> str:
        return f"has({amounts}) && {amounts}.exists(r, r.matches('{pattern}') && {amounts}[r] != '0')"

    container = f"exists(c, has(c.resources) && {holds_one('c.resources.limits')})"
    return (
        f"object.spec.containers.{container}"
        f" || (has(object.spec.initContainers) && object.spec.initContainers.{container})"
        f" || ({holds_one('object.spec.overhead')}) || {HAS_CLAIMS}"
    )


def changes(*paths: str) -> str:
    return " || ".join(f"object.{path} != oldObject.{path}" for path in paths)


def annotation(name: str) -> str:
    return f"metadata.?annotations[?'{name}']"
