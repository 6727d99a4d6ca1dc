"""Bring one namespace's ResourceQuota, and the status of its allocators, in line with the allocation."""

import logging
import time
from collections.abc import Callable

from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.cluster.config.allocation import Allocation, TenantShare
from fleetshare.cluster.config.snapshot import Allocator
from fleetshare.cluster.problems import Problem
from fleetshare.cluster.quota import model_limits, quota_writes, quotas, tenant_status
from fleetshare.cluster.quota.group_limits import GroupLimits
from fleetshare.cluster.quota.headroom import Headroom
from fleetshare.cluster.quota.quotas import Quota, Roles
from fleetshare.cluster.status import StatusWriter
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts, listed
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ConflictError, NotFoundError, is_refusal
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import RESOURCE_QUOTA

# A change takes a few round trips. It is reported as stuck once no quota at all has moved for this long.
_PATIENCE_SECONDS = 3
_LONGEST_PATIENCE_SECONDS = 60

_NOT_ENFORCED = Problem(
    "QuotaPending",
    "The ResourceQuota is written, but Kubernetes has not copied it to its status, which admission reads; "
    "check that kube-controller-manager is running.",
)
_HELD_BACK = Problem(
    "WaitingForOthers",
    "The share can rise only once other tenants' quotas have come down; look for a QuotaAllocator whose "
    "reason is QuotaWriteFailed or QuotaPending.",
)

Gating = Callable[[str], list[Problem] | None]
"""Why a namespace's new pods are not gated: nothing if they are, and None if that is not known yet."""

log = logging.getLogger(__name__)


class TenantReconciler:
    def __init__(
        self,
        client: Client,
        watcher: Watcher,
        status: StatusWriter,
        events: Recorder,
        on_freed: Callable[[], None],
        gating: Gating,
    ) -> None:
        self.headroom, self.group_limits = Headroom(), GroupLimits()
        self._client, self._watcher, self._state = client, watcher, watcher.state
        self._status, self._events, self._on_freed = status, events, on_freed
        self._gating = gating
        self._writing: dict[str, Amounts] = {}
        self._unsettled_since: dict[str, float] = {}
        self._last_progress = 0.0
        self._extra: dict[str, Amounts] = {}
        """By namespace: what its quota allows beyond its share, for a rolling update or a drain."""
        self._of_models: dict[str, list[Problem] | None] = {}
        """By namespace: why its limits on models are not in force; None while that is not known."""

    def recount(self, namespace: str) -> None:
        """Count what the namespace's quotas allow now against the headroom."""
        ours = [quota for quota in self._state.quotas.get(namespace, ()) if quota.mark]
        claims = [claim for quota in ours for claim in (quota.share, quota.share_in_force)]
        claims.append(dict(self._writing.get(namespace, {})))
        if self.headroom.commit(namespace, *(self._less_extra(namespace, each) for each in claims)):
            self._last_progress = time.monotonic()
            self._on_freed()
        if namespace in self.group_limits.above:
            taken = dict(self._state.store.used.get(namespace, {}))
            for claim in (
                *claims,
                *(quota.share_used for quota in ours),
                model_limits.held(self._state, namespace),
            ):
                resources.raise_to(taken, claim)
            if self.group_limits.take(namespace, self._less_extra(namespace, taken)):
                self._on_freed()

    def allocated(self, allocation: Allocation) -> None:
        self.headroom.pool = allocation.pool
        self.group_limits.arrange(allocation)
        for namespace in self.group_limits.above:
            self.recount(namespace)

    def _less_extra(self, namespace: str, amounts: Amounts) -> dict[str, int]:
        extra = self._extra.get(namespace, {})
        return {name: max(0, amount - extra.get(name, 0)) for name, amount in amounts.items()}

    def _with_extra(self, namespace: str, share: dict[str, int]) -> dict[str, int]:
        if (granted := self._state.surges.get(namespace)) is None:
            return share
        extra = {name: granted.back_to.get(name, 0) - amount for name, amount in share.items()}
        for surge in granted.surges.values():
            resources.raise_to(extra, {name: surge.get(name, 0) for name in share})
        self._extra[namespace] = {name: amount for name, amount in extra.items() if amount > 0}
        return {name: amount + max(0, extra[name]) for name, amount in share.items()}

    async def reconcile(self, namespace: str, allocation: Allocation) -> float | None:
        allocators = self._state.allocators.get(namespace, [])
        allocated = allocation.snapshot.allocators.get(namespace, [])
        if [each.revision for each in allocators] != [each.revision for each in allocated]:
            return None  # a new allocation is on its way
        self.recount(namespace)
        for allocator in allocators:
            if problem := allocation.idle.get((namespace, allocator.meta.name)):
                await self._status.write(
                    ALLOCATOR, allocator, dict.fromkeys(tenant_status.FIGURES), [problem]
                )
        tenant = allocation.tenants.get(namespace)
        if tenant is not None and not tenant.allocator.faults:
            return await self._enforce(allocators[0], tenant)

        self.headroom.leave(namespace)
        self._unsettled_since.pop(namespace, None)
        self._of_models.pop(namespace, None)
        self._extra.pop(namespace, None)
        if tenant is not None:
            await self._status.write(ALLOCATOR, allocators[0], {}, tenant.problems)
            return None
        ours = [quota for quota in self._state.quotas.get(namespace, ()) if quota.mark]
        if ours or any(quotas.carries_models(each.subject.meta) for each in self._state.limits.of(namespace)):
            # The watch on allocators may be behind the one on quotas, so ask before letting go.
            live = await self._client.items(custom.kind(ALLOCATOR), namespace)
            found = (custom.from_manifest(ALLOCATOR, item) for item in live)
            if {each.revision for each in found if each} != {each.revision for each in allocators}:
                return 1
            await self._give_back(ours)
            await model_limits.hold(self._client, self._watcher, namespace, None, {})
        return None

    async def _enforce(self, allocator: Allocator, tenant: TenantShare) -> float | None:
        namespace, roles = allocator.meta.namespace, self._roles(allocator)
        lifted = [
            resource for resource in tenant.share if tenant.queued and not resources.is_storage(resource)
        ]
        due = {r: n for r, n in resources.without_models(tenant.share).items() if r not in lifted}
        due |= tenant.model_limits
        if not tenant.queued or tenant.observed or self._gating(namespace) == []:
            bounds = resources.only_models(self.group_limits.ask(namespace, due))
            bounds |= (
                {r: n for r, n in roles.carrier.share.items() if r in tenant.claimable}
                if roles.carrier
                else {}
            )
            await self._hold_models(allocator, bounds)
        if tenant.queued:
            self._extra.pop(namespace, None)
            if await self._queue_takes_over(allocator, tenant, roles):
                return None
        if roles.carrier is None:
            if in_the_way := [q for q in roles.surplus if q.name == quotas.name_for(allocator.meta.name)]:
                await self._give_back(in_the_way)
                return None
            if any(quota.name == quotas.name_for(allocator.meta.name) for quota in roles.foreign):
                self.headroom.leave(namespace)
                await self._give_back(roles.surplus)
                await self._report(allocator, tenant, None, [])
                return None

        written = roles.carrier.share if roles.carrier else {}
        # GPUs whose nodes are all gone stay at zero. Without the key, pods could pile up past any share.
        vanished = filter(resources.is_gpu, written) if not self._shares_only_listed() else ()
        share = dict.fromkeys(vanished, 0) | resources.without_models(self.group_limits.ask(namespace, due))
        if tenant.queued:
            share = {resource: amount for resource, amount in share.items() if resources.is_storage(resource)}
        granted = self.headroom.ask(namespace, share)
        patience = self._patience(namespace)
        self._extra.pop(namespace, None)
        if granted == share and not tenant.queued:
            granted = share = self._with_extra(namespace, share)
        try:
            if granted == share or patience <= 0:
                await self._write(allocator, granted, lifted)
            elif any(written.get(resource, 0) > amount for resource, amount in share.items()):
                lowered = {r: min(n, share.get(r, n)) for r, n in written.items() if r not in lifted}
                await self._write(allocator, lowered, lifted)
        except ApiError as error:
            if is_refusal(error):
                message = (
                    f"The ResourceQuota cannot be written: {error}. Remove what refuses it; we keep trying."
                )
                await self._report(allocator, tenant, roles.carrier, [Problem("QuotaWriteFailed", message)])
            raise

        roles = self._roles(allocator)
        carrier = roles.carrier
        if carrier is not None and carrier.caught_up and carrier.share == share:
            await self._give_back(roles.surplus)
            if not (why := self.group_limits.why(namespace, due)):
                self._unsettled_since.pop(namespace, None)
            elif patience > 0:
                return patience
            await self._report(allocator, tenant, carrier, [Problem(_HELD_BACK.reason, why)] * bool(why))
            return _PATIENCE_SECONDS if namespace in self._of_models else None
        if patience > 0:
            return patience
        if granted != share or (carrier is not None and not carrier.caught_up):
            await self._report(
                allocator, tenant, carrier, [_HELD_BACK if granted != share else _NOT_ENFORCED]
            )
        return _PATIENCE_SECONDS

    async def _queue_takes_over(self, allocator: Allocator, tenant: TenantShare, roles: Roles) -> bool:
        """Return False if a quota has to be written: one that was adopted, or one for storage."""
        trouble = [] if tenant.observed else self._gating(allocator.meta.namespace)
        is_adopted = roles.carrier is not None and roles.carrier.adoptable
        if (
            trouble == []
            and not tenant.observed
            and (is_adopted or any(map(resources.is_storage, tenant.share)))
        ):
            return False
        self.headroom.leave(allocator.meta.namespace)
        if trouble == []:  # until new pods are gated, the quota stays as it is
            await self._give_back([*roles.surplus, *filter(None, [roles.carrier])])
        if trouble is not None:
            await self._report(allocator, tenant, None, trouble)
        return True

    async def _hold_models(self, allocator: Allocator, bounds: Amounts) -> None:
        namespace = allocator.meta.namespace
        try:
            found = await model_limits.hold(self._client, self._watcher, namespace, allocator.meta, bounds)
        except ApiError as error:
            if not is_refusal(error):
                raise
            message = f"The AllocatorQuota for its GPUs cannot be written: {error}. Remove what refuses it."
            found = [Problem("QuotaWriteFailed", message)]
        if found == []:
            self._of_models.pop(namespace, None)
        else:
            self._of_models[namespace] = found

    def _shares_only_listed(self) -> bool:
        return bool(self._state.policy and self._state.policy.spec.resources)

    def _roles(self, allocator: Allocator) -> Roles:
        return quotas.roles(self._state.quotas.get(allocator.meta.namespace, ()), allocator.meta.name)

    def _patience(self, namespace: str) -> float:
        """How many more seconds to wait before taking what there is and saying so."""
        now = time.monotonic()
        since = self._unsettled_since.setdefault(namespace, now)
        return (
            min(max(since, self._last_progress) + _PATIENCE_SECONDS, since + _LONGEST_PATIENCE_SECONDS) - now
        )

    async def _write(self, allocator: Allocator, share: Amounts, lifted: list[str]) -> None:
        meta, carrier = allocator.meta, self._roles(allocator).carrier
        patch = carrier and quota_writes.to_patch(carrier, meta, share, lifted)
        if carrier and not patch:
            return
        name = carrier.name if carrier else quotas.name_for(meta.name)
        self._writing[meta.namespace] = share
        self.recount(meta.namespace)
        try:
            if patch:
                written = await self._client.patch(RESOURCE_QUOTA, name, meta.namespace, patch)
            else:
                written = await self._client.create(quota_writes.to_create(meta, share))
            self._watcher.learn(written)
        except ConflictError:
            # Every new pod writes to the quota's status, so in a busy namespace the cache is often behind.
            if current := await self._client.find(RESOURCE_QUOTA, name, meta.namespace):
                self._watcher.learn(current)
            raise
        finally:
            del self._writing[meta.namespace]
            self.recount(meta.namespace)
        log.info(
            "set quota", extra={"namespace": meta.namespace, "quota": name, "share": resources.render(share)}
        )
        reason = "QuotaCreated" if carrier is None else "QuotaUpdated" if carrier.mark else "QuotaAdopted"
        message = f"Set ResourceQuota {name} to {listed(share)}."
        if lifted and not share:
            message = (
                f"Took the keys of shared resources out of ResourceQuota {name}, as the queue holds those."
            )
        self._events.record(custom.kind(ALLOCATOR), meta, reason, message)

    async def _give_back(self, ours: list[Quota]) -> None:
        for quota in ours:
            try:
                if restored := await quota_writes.give_back(self._client, quota):
                    self._watcher.learn(restored)
            except NotFoundError:
                continue
            log.info("gave back quota", extra={"namespace": quota.namespace, "quota": quota.name})

    async def _report(
        self, allocator: Allocator, tenant: TenantShare, carrier: Quota | None, trouble: list[Problem]
    ) -> None:
        namespace = allocator.meta.namespace
        if (of_models := self._of_models.get(namespace, [])) is None and not trouble:
            return  # the change of that limit's status brings us back
        if not tenant_status.is_known(self._state, tenant):
            return
        in_force = self._less_extra(namespace, carrier.share_in_force) if carrier else {}
        share = tenant_status.share_of(self._state, tenant, in_force, is_well=not trouble)
        fields = tenant_status.figures(self._state, tenant, share, is_well=not trouble)
        fields["units"] = tenant.units if carrier and not trouble else 0
        message = tenant_status.message(self._state, tenant, share, carrier, self._extra.get(namespace, {}))
        problems = trouble + (of_models or []) + tenant.problems
        await self._status.write(ALLOCATOR, allocator, fields, problems, message)
