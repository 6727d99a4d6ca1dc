"""Play one cluster forward twice: as it is, and with the change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from fleetshare.cluster.config.allocation import TenantShare
from fleetshare.cluster.config.hierarchy import Hierarchy
from fleetshare.cluster.members import allocators
from fleetshare.cluster.queueing.read_only_view import ClusterSnapshot, ReadOnlyView
from fleetshare.engine import resources
from fleetshare.engine.resources import Amounts, listed, render
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.simulator.forecast import Happening
from fleetshare.files.manifests import Found, Remarks, settle_members
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import NODE, POD, Key
from fleetshare.preview import applying, nodes
from fleetshare.preview.outcome import PodFate, Preview
from fleetshare.report import plan, reservations, status


@dataclass(frozen=True)
class NodeChanges:
    copies: Mapping[str, int]
    drained: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.copies or self.drained)


async def preview(client: Client, found: Sequence[Found], of_nodes: NodeChanges, remarks: Remarks) -> Preview:
    changes = await applying.read(client, found, remarks)
    await (reader := ReadOnlyView(client)).load()
    state, before = reader.state, await reader.look()
    used = {name: state.used(name, each.share) for name, each in before.allocation.tenants.items()}

    for feed, key, record in changes:
        if feed.kind != POD:
            nodes.put(reader, feed.kind, key, record)
    settle_members(state, lambda key, _, new: nodes.put(reader, allocators.KIND, key, new))
    for feed, key, record in changes:
        if feed.kind == POD:  # last, since they are gated if their namespace then has a queue
            nodes.put(reader, POD, key, record)
    for like, count in of_nodes.copies.items():
        nodes.add(reader, like, count)
    drained = await nodes.drain(client, reader, of_nodes.drained)
    if of_nodes or any(feed.kind in (NODE, POD) for feed, _, _ in changes):
        nodes.schedule(reader)
    after = await reader.look()
    reserved = reservations.planned(after.allocation, after.simulation.view.planned(), after.now)

    made = Preview(**msgspec.structs.asdict(plan.of(state, after.allocation)))
    made.pool_before, made.reservations = render(before.allocation.pool), reserved or msgspec.UNSET
    for row in made.tenants:
        if (namespace := str(row.namespace), row.name) not in after.allocation.idle:
            row.share = render(after.share(namespace))
            row.before = render(before.share(namespace)) if namespace in used else {}
            row.used = render(used.get(namespace) or state.used(namespace, row.share))
    of_groups, tree = (
        defaultdict[str, dict[str, int]](dict),
        Hierarchy({g.name: g.group for g in made.groups}, (t.group for t in made.tenants)),
    )
    for row in made.tenants:
        for name in tree.line(row.group):
            resources.add(of_groups[name], resources.parse(row.used or {}))
    for row in made.groups:
        row.used = render(of_groups[row.name])
        row.share = render(after.group_share(row.name))
        row.before = render(before.group_share(row.name)) if row.name in before.allocation.groups else {}

    before.simulation.go_on()
    after.simulation.go_on()
    released = [*_fates(after.simulation.released, before.simulation.released), *_set_free(after, reader)]
    made.released = [each for each in released if (each.namespace, each.name) not in drained]
    made.evicted = [*_of_drain(drained, after), *_fates(after.simulation.evicted, before.simulation.evicted)]
    made.warnings += [*_above_bounds(before, after, reader), *reader.doubts]
    made.warnings += await status.doubts_of_cluster(client)
    return made


def _fates(found: Mapping[str, Happening], anyway: Mapping[str, Happening]) -> Iterator[PodFate]:
    """The pods that a job has yet to create have no names, and stand as one: `job/NAME`."""
    seen = set[Key]()
    for uid, (pod, after, why) in found.items():
        reason, message = why or ("", "")
        if (key := (pod.namespace, _name(pod))) not in seen:
            seen.add(key)
            place = {"namespace": key[0], "name": key[1], "reason": reason, "message": message}
            yield PodFate(**place, after=round(after, 1), anyway=uid in anyway)


def _name(pod: Pod) -> str:
    return f"job/{pod.name.partition(' ')[0]}" if pod.expected else pod.name


def _set_free(after: ClusterSnapshot, reader: ReadOnlyView) -> Iterator[PodFate]:
    why = "Its namespace has no queue, so it is let go, as far as hard limits allow."
    for pod in after.snapshot.pods:
        if pod.gated and not pod.expected and pod.namespace not in reader.state.queues:
            yield PodFate(namespace=pod.namespace, name=pod.name, after=0, reason="NoQueue", message=why)


def _of_drain(drained: Mapping[Key, str], after: ClusterSnapshot) -> Iterator[PodFate]:
    running = {(each.namespace, each.name) for each in after.simulation.pods.values() if each.node}
    for key, loss in drained.items():
        fate = "runs on another node" if key in running else "waits"
        message = loss or f"Its replacement {fate}."
        yield PodFate(namespace=key[0], name=key[1], after=0, reason="Drained", message=message)


def _above_bounds(before: ClusterSnapshot, after: ClusterSnapshot, reader: ReadOnlyView) -> Iterator[str]:
    for name, tenant in after.allocation.tenants.items():
        old, used = before.allocation.tenants.get(name), reader.state.used(name, tenant.share)
        over = {r: n for r, n in resources.without_models(used).items() if n > tenant.share[r]}
        if over and not tenant.queued and (old is None or old.queued or old.share != tenant.share):
            yield (
                f"{name} uses {listed(over)}, which is above its new quota. None of its pods is evicted, and "
                "new ones are refused until it is back within that"
            )
        over = {r: used[r] for r, most in _limit(tenant).items() if used.get(r, 0) > most}
        if over and tenant.queued and not tenant.observed and (old is None or _limit(old) != _limit(tenant)):
            yield (
                f"{name} uses {listed(over)}, which is above its new limit. Its pods are evicted only for "
                "other tenants that wait, so it can stay above that until its pods end"
            )


def _limit(tenant: TenantShare) -> Amounts:
    return resources.parse(tenant.allocator.spec.limit)
