"""What the status of a tenant's allocator says. No I/O."""

import time

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import TenantShare
from fleetshare.cluster.queueing import pre_existing
from fleetshare.cluster.quota.quotas import Quota
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts, listed
from fleetshare.kube.kinds import Json, timestamp

FIGURES = ("share", "used", "waiting", "assured", "units", "queueStart", "owedSince", "observed")

_OBSERVED = (
    "It is only observed. In a queue, {wouldWait} of its pods would wait and {wouldBeEvicted} be evicted."
)


def is_known(state: State, tenant: TenantShare) -> bool:
    """False while the queue has yet to take the tenant in."""
    namespace = tenant.allocator.meta.namespace
    return not tenant.queued or (
        namespace in state.live.tenants and (not tenant.observed or namespace in state.forecasts)
    )


def share_of(state: State, tenant: TenantShare, in_force: Amounts, *, is_well: bool) -> Amounts:
    """`in_force` is what its ResourceQuota enforces."""
    models = resources.only_models(tenant.share)
    share = {**in_force, **{key: n for key, n in models.items() if resources.plain(key) in in_force}}
    if not tenant.queued:
        return share
    live = state.live.tenants[tenant.allocator.meta.namespace]
    return {**tenant.share, **live, **(share if is_well else {})}


def figures(state: State, tenant: TenantShare, share: Amounts, *, is_well: bool) -> Json:
    namespace, fleet = tenant.allocator.meta.namespace, tenant.allocator.spec.fleet
    used: Amounts = state.used(namespace, share or tenant.share)
    waiting: Amounts = {}
    if tenant.queued:
        of_pods, waiting = state.live.usage[namespace]
        used = {name: (used if resources.is_storage(name) else of_pods).get(name, 0) for name in share}
    assured = resources.parse(fleet.firm) if fleet else tenant.share
    fields: Json = {
        "share": resources.render(share),
        "used": resources.render(used),
        "waiting": resources.render(waiting),
        "assured": resources.render(assured) if tenant.queued else None,
        "owedSince": timestamp(at) if (at := state.live.owed_since.get(namespace)) else None,
        "idled": state.live.idled.get(namespace),
        "observed": state.forecasts.get(namespace) if tenant.observed else None,
    }
    if (term := pre_existing.term_of(state, namespace)) is None or is_well:
        fields["queueStart"] = term and term.stored(time.time())
    return fields


def message(state: State, tenant: TenantShare, share: Amounts, carrier: Quota | None, extra: Amounts) -> str:
    """That of the Ready condition, for when nothing is wrong."""
    namespace, text = tenant.allocator.meta.namespace, ""
    if tenant.queued:
        forecast = state.forecasts.get(namespace) if tenant.observed else None
        text = _OBSERVED.format_map(forecast) if forecast else pre_existing.QUEUED
        for quota in state.quotas.get(namespace, ()):
            if keys := ", ".join(quota.pod_keys):
                text += f" ResourceQuota {quota.name} counts waiting pods too, and refuses those past {keys}."
    elif carrier:
        text = f"ResourceQuota {carrier.name} enforces the share."
        if extra:
            text += f" For a rolling update or a drain, it allows {listed(extra)} more just now."
    text = f"{text} {tenant.caveat}".strip() if text else ""
    for source, bounds in tenant.caps.items():
        if reached := [
            r for r, most in bounds.items() if share.get(r, -1) >= most - most % resources.grain(r)
        ]:
            text += f" {source} caps its {', '.join(sorted(reached))}."
    return text
