"""What must hold of every decision. It is worked out from the pods, not by the scheduler."""

from collections import Counter
from dataclasses import replace

from fleetshare.engine.claims import Group, Tenant, Total
from tests.engine import reference
from tests.engine.cluster import FOREVER, GPU, leaves

STATED_DELAYS = {"RoomHeld", "BehindLargerJob", "Reclaiming"}
GUEST = "It ran on room that was reserved"


def used(world, tenants, keep=lambda pod: True, *, at_worst=False):
    """`at_worst`, an unbound pod counts against each model that it could land on."""
    total = Counter()
    for pod in world.pods():
        if pod.namespace in tenants and not pod.gated and (pod.node or not pod.gone_by) and keep(pod):
            total.update(pod.requests)
            total.update({each.models[0]: pod.requests[GPU] for each in pod.flavors if at_worst})
    return total


def reserved(world, name):
    """For a Quota tenant. Of a model, that is only what it names or uses, or a group limits."""
    groups = next(above for each, above in leaves(world.tree) if each.name == name)
    named = world.named(name) | {key: FOREVER for group in groups for key in group.limit}
    share = {key: min(n, named.get(key, 0)) if "@" in key else n for key, n in world.fixed[name].items()}
    return Counter(share) | used(world, [name], lambda pod: pod.node)


def bounds(world, name):
    """Each limit that a Queue tenant's pods count against: what is used of it, and the most."""
    tenant, groups = next(each for each in leaves(world.tree) if each[0].name == name)
    yield used(world, [name], at_worst=True), tenant.limit
    yield used(world, [name], at_worst=True), world.hard.get(name, {})
    pool = {name: amount for name, amount in world.pool.items() if name not in world.unbounded}
    for members, limit in [*((group.members, group.limit) for group in groups), (world.tree, pool)]:
        below, is_pool = {each.name for each, _ in leaves(members)}, members is world.tree
        # A pod that no node takes keeps no one from the pool, unless it waits for a new one.
        total = used(
            world,
            below - world.quota,
            lambda pod, is_pool=is_pool: not (is_pool and pod.unschedulable) or is_ahead(world, pod),
            at_worst=not is_pool,
        )
        for each in below & world.quota:
            total.update(reserved(world, each))
        yield total, limit


def is_ahead(world, pod):
    return bool(world.view.rules.elastic & pod.requests.keys())


def check_release(world, pods):
    for pod in pods:
        limits = list(bounds(world, pod.namespace))
        if pod.non_preemptible:
            firm = used(world, [pod.namespace], lambda each: each.non_preemptible and not each.gone_by)
            assured = world.fixed[pod.namespace].items()
            limits.append(
                (firm, {name: n for name, n in assured if name not in world.unbounded and "@" not in name})
            )
        for total, most in limits:
            assert all(total[name] <= most[name] for name in pod.requests if name in most), (
                "a limit is passed"
            )
        members = [each for each in world.pods(pod.namespace) if each.job == pod.job and not each.gone_by]
        out = sum(not each.gated for each in members)
        assert out >= pod.min_count or out > sum(each.job == pod.job for each in pods), "a gang is split"


def is_above_its_share(world, name):
    """By the reference, and from the pods alone.

    Where only GPUs are scarce it gives the share itself, to within the odd GPU. Elsewhere it gives a floor:
    DRF meets a demand that is within the tenant's part of each resource, whatever the others want.
    """

    def wanted(tenant):
        total = Counter()
        for pod in (each for each in world.pods(tenant) if not each.gone_by):
            total.update(pod.requests | {each.models[0]: pod.requests[GPU] for each in pod.flavors})
        return total

    def claim(member, key):
        if isinstance(member, Group):
            members = tuple(claim(each, key) for each in member.members)
            most = sum(min(each.demand.amounts[key], world.pool[key]) for each, _ in leaves(members))
            most = min(most, sum(world.fixed[each.name][key] for each, _ in leaves(members)))
            return replace(member, members=members, guarantee={key: min(member.guarantee.get(key, 0), most)})
        if member.name in world.quota:
            fixed = {key: world.fixed[member.name][key]}
            return Tenant(member.name, 0, Total(fixed), fixed, fixed)
        most = wanted(member.name)[key] if world.kind == "gpus" else world.pool[key]
        most = min(most, world.hard.get(member.name, {}).get(key, most))
        floor = min(most, member.guarantee.get(key, 0), world.fixed[member.name][key])
        return replace(member, demand=Total({key: most}), guarantee={key: floor})

    def share(key):
        return reference.one_resource(key, world.pool[key], [claim(each, key) for each in world.tree])[name]

    if world.kind == "gpus":
        return used(world, [name], lambda each: not each.gone_by)[GPU] > share(GPU) // 1000 * 1000
    return any(wanted(name)[key] > share(key) // 1000 * 1000 for key in world.pool)


def check_guest(world, pod, hosts):
    waited = world.lives[pod.uid].released_at - min(each.created for each in hosts)
    assert waited >= 600, "a pod is taken for a guest, though no room was lent when it came"


def check_borrower(world, pod, claimant):
    tenant, groups = next(each for each in leaves(world.tree) if each[0].name == claimant.namespace)
    assert any(each.guarantee for each in (tenant, *groups)) and tenant.name not in world.quota
    use = used(world, [pod.namespace])
    assert any(use[key] > most for key, most in world.fixed[pod.namespace].items()), "it has borrowed nothing"


def check_notice(world, pod, reason):
    """A victim is chosen when it gets its notice."""
    if "was above its own" in reason.text:
        assert is_above_its_share(world, pod.namespace), "a tenant within its share is to lose a pod"


def check_eviction(world, eviction):
    for pod, reason in eviction.victims:
        assert not pod.non_preemptible, "a pod that is not preemptible is evicted"
        if GUEST in reason.text:
            check_guest(world, pod, eviction.for_pods)
        elif pod.node and reason.code != "TakenBack":
            since = world.gang_starts[pod.namespace, pod.job] if pod.min_count > 1 else pod.started
            assert since + world.policy["min_runtime"] <= world.now, "a pod is evicted before minRuntime"
        if "Nothing else made room for its guarantee" in reason.text and not pod.evict_at:
            check_borrower(world, pod, eviction.for_pods[0])
        elif reason.code == "Reclaimed" and GUEST not in reason.text and not pod.evict_at:
            assert pod.namespace not in world.quota
            assert is_above_its_share(world, pod.namespace), "a tenant within its share loses a pod"
        members = {
            each.uid for each in world.pods() if each.job == pod.job and not (each.gated or each.gone_by)
        }
        assert pod.min_count == 1 or members <= {each.uid for each, _ in eviction.victims}, "a gang is split"


def check_reasons(world):
    """Only while no pod is on its way to a node, since no one knows where it will land."""
    if any(not (pod.gated or pod.node) for pod in world.pods()):
        return
    view, free = world.view, world.free()
    for pod in (each for each in world.pods() if each.gated):
        reason = view.why(pod)
        assert reason is not None, f"{pod} waits for no reason"
        members = [each for each in world.pods(pod.namespace) if each.job == pod.job and not each.gone_by]
        out = sum(not each.gated for each in members)
        count = max(1, min(pod.min_count, len(members)) - out)
        ways = [pod.given(each) for each in pod.flavors] or [pod]
        if (
            any(has_room(world, way, count, free) for way in ways)
            and not pod.non_preemptible
            and (out or len(members) >= pod.min_count)
        ):
            is_claimed = reason.code == "LimitReached" and any(
                each.is_nominated for each in view.reservations()
            )
            assert reason.code in {*STATED_DELAYS, "JobStuck"} or is_claimed, (
                pod,
                reason,
            )
        if reason.code == "RoomHeld":
            assert view.reservations()


def has_room(world, pod, count, free):
    places = sum(
        min(free[name][r] // n for r, n in pod.requests.items())
        for name, node in world.nodes.items()
        if pod.constraints.admits(node)
    )
    return (places >= count or is_ahead(world, pod)) and all(
        total[name] + count * amount <= most[name]
        for total, most in bounds(world, pod.namespace)
        for name, amount in pod.requests.items()
        if name in most
    )
