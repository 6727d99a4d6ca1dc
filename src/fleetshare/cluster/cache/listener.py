"""The changes of which the state tells the leader's parts."""

from collections.abc import Iterable

from fleetshare.cluster.cache import disruption, nodes
from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.limits.hard_limits import Limit
from fleetshare.cluster.limits.reservations import Reservation
from fleetshare.cluster.workloads.adapters import Owner, OwnerKey
from fleetshare.kube.kinds import Key, Kind


class Listener:
    """Is told of changes. This one ignores them."""

    def rules_changed(self) -> None:
        """A spec, a node or a cap changed, so shares may have."""

    def pods_moved(self) -> None:
        """Pods changed the pool, or who holds an odd device."""

    def usage_changed(self, namespace: str) -> None: ...

    def namespace_changed(self, namespace: str) -> None:
        """One of its allocators or quotas changed."""

    def members_changed(self, namespaces: Iterable[str]) -> None:
        """Their labels changed, or the `members` of a group."""

    def status_changed(self, kind: Kind, name: str) -> None:
        """A group or the policy was written."""

    def limits_changed(self) -> None:
        """A hard limit came or went, or the resources that any limit bounds changed."""

    def limit_changed(self, limit: Limit) -> None:
        """It was written, or what it covers changed."""

    def queues_changed(self, namespace: str) -> None:
        """It became a Queue tenant or stopped being one, or its `State.mode` changed otherwise."""

    def reservations_changed(self, namespace: str, found: dict[str, Reservation]) -> None:
        """Those in its allocator's status did."""

    def surges_changed(self, namespace: str) -> None: ...

    def spending_changed(self) -> None:
        """`State.spending` has been brought up to date."""

    def idleness_changed(self, pods: Iterable[Key]) -> None:
        """These have begun or ceased to be idle."""

    def plans_changed(self) -> None:
        """A CapacityReservation was written, or what the scheduler keeps for one has changed."""

    def pause_changed(self) -> None: ...

    def figures_changed(self, namespace: str) -> None:
        """What a Queue tenant's objects should show has changed."""

    def pod_changed(self, key: Key, old: Consumer | None, new: Consumer | None) -> None: ...

    def node_changed(self, name: str, node: nodes.Node | None) -> None: ...

    def suspects_changed(self) -> None:
        """A node may have begun or ceased to fail pods."""

    def claims_changed(self, namespace: str) -> None:
        """One of its volume claims did, or the volume or class of one."""

    def owner_changed(self, top: OwnerKey, old: Owner | None, new: Owner | None) -> None:
        """The top owner of a job did, or one below it."""

    def job_changed(self, top: OwnerKey) -> None:
        """Likewise; or a pod of its came, went, was released or began to go."""

    def pod_unschedulable(self, key: Key, why: str) -> None:
        """In the scheduler's words, which the cache does not keep."""

    def pod_succeeded(self, uid: str) -> None:
        """Just before `pod_changed` says that it is gone."""

    def budget_changed(
        self, namespace: str, old: disruption.Budget | None, new: disruption.Budget | None
    ) -> None: ...

    def budget_loosened(self) -> None:
        """A PodDisruptionBudget allows more than it did."""
