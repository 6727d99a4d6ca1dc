"""Foresee the refusals of a namespace's ResourceQuotas, which Kubernetes checks only after we have answered.

A pod that we admit and a quota then refuses holds its reservation until the write deadline. A controller
that keeps retrying such a pod would fill a limit with nothing, and reaching a share is routine.
"""

from collections.abc import Iterable

from fleetshare.admission.review import Change
from fleetshare.cluster.limits import terms
from fleetshare.cluster.quota import quota_keys
from fleetshare.cluster.quota.quotas import Quota

_COUNTS = ("pods", "persistentvolumeclaims")


def refusal(change: Change, quotas: Iterable[Quota]) -> str:
    """In Kubernetes' words; empty if we foresee none."""
    if change.new is None or change.old is not None:
        return ""
    for quota in quotas:
        if quota.scoped:
            continue
        keys = sorted(key for key in quota.enforced if key in _COUNTS or quota_keys.resource_of(key))
        if unset := [key for key in keys if terms.meter(key) in change.unstated]:
            return f"failed quota: {quota.name}: must specify {','.join(unset)} for every container"
        charged = terms.charge(keys, *change.new.stated)
        if over := [
            key for key, amount in charged.items() if quota.used.get(key, 0) + amount > quota.enforced[key]
        ]:
            requested, used, limited = (
                ",".join(map("=".join, terms.render({key: amounts.get(key, 0) for key in over}).items()))
                for amounts in (charged, quota.used, quota.enforced)
            )
            return f"exceeded quota: {quota.name}, requested: {requested}, used: {used}, limited: {limited}"
    return ""
