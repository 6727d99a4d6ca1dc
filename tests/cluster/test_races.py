"""Hard limits under bursts, several replicas, crashes and stale caches."""

import asyncio
from collections import Counter

from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import POD, RESOURCE_QUOTA
from tests.cluster.world import ALLOCATOR_QUOTA, GPU_QUOTA, JOB_QUOTA, pod, refusal
from tests.helpers import GPU, eventually, fleetshare


async def burst(requests, clients=50):
    """Send the requests from so many clients at once. Count the answers by their HTTP status."""
    answers, requests = Counter(), iter(requests)

    async def client():
        for request in requests:
            try:
                await request
                answers["ok"] += 1
            except ApiError as error:
                answers[error.status] += 1

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


def creates(world, ns, count, prefix="p", **options):
    return (world.api.create(pod(ns, f"{prefix}{i}", gpu=1, **options)) for i in range(count))


async def test_200_pods_from_50_clients_against_8(world, balancer):
    replicas = [await balancer.add_replica() for _ in range(2)]
    for _ in range(3):
        ns = await world.limit(GPU_QUOTA, {"requests.gpu": 8})
        assert await burst(creates(world, ns, 200)) == {"ok": 8, 403: 192}
        assert len(await world.api.items(POD, ns)) == 8
        await world.wait_used(ns, GPU_QUOTA, {"requests.gpu": "8"})
    assert min([await world.reviews(each) for each in replicas]) > 0


async def test_two_replicas_fill_three_overlapping_limits_exactly(world, balancer):
    for _ in range(2):
        await balancer.add_replica()
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 170})
    await world.limit(ALLOCATOR_QUOTA, {"pods": 160}, ns)
    await world.limit(JOB_QUOTA, {GPU: 150}, ns, selector={})
    assert await burst(creates(world, ns, 300)) == {"ok": 150, 403: 150}
    await world.wait_used(ns, ALLOCATOR_QUOTA, {"pods": "150"}, seconds=20)


async def test_a_burst_of_relabelling_is_as_exact(world, balancer):
    for _ in range(2):
        await balancer.add_replica()
    ns = await world.limit(JOB_QUOTA, {GPU: 8}, selector={"matchLabels": {"job": "x"}})
    await burst(creates(world, ns, 100))
    answers = await burst(
        world.api.patch(POD, f"p{i}", ns, {"metadata": {"labels": {"job": "x"}}}) for i in range(100)
    )
    assert answers == {"ok": 8, 403: 92}
    assert len(await world.api.items(POD, ns, labelSelector="job=x")) == 8


async def test_the_leader_is_killed_in_the_middle_of_a_burst(world, balancer):
    leader = await balancer.add_replica()
    await balancer.add_replica()
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 8})

    async def kill_once_it_has_reserved():
        while not (await world.status(ns, "l", GPU_QUOTA)).get("reservations"):
            pass
        leader.process.kill()

    killer = asyncio.create_task(kill_once_it_has_reserved())
    answers, rounds = await burst(creates(world, ns, 200)), iter(range(10**6))
    await killer

    async def retry():
        answers.update(await burst(creates(world, ns, 10, f"retry{next(rounds)}-"), 5))
        existing = len(await world.api.items(POD, ns))
        assert existing <= 8
        return existing

    await eventually(retry, 8, seconds=60)
    await world.wait_used(ns, GPU_QUOTA, {"requests.gpu": "8"})
    assert await retry() == 8 and 409 not in answers


async def test_a_create_that_fails_after_approval_frees_its_reservation(world):
    world.start()
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 3})
    await world.api.create(pod(ns, "p", gpu=1))
    assert "already exists" in await refusal(world.api.create(pod(ns, "p", gpu=1)))
    await world.quota(ns, "native", {"count/pods": "1"})
    await eventually(lambda: world.status(ns, "native", RESOURCE_QUOTA))
    assert "exceeded quota: native" in await refusal(world.api.create(pod(ns, "q", gpu=1)))
    assert "used(3) > limited(3)" in await refusal(world.api.create(pod(ns, "q", gpu=1)))
    assert "+ 2 reserved" in (await fleetshare("status", "--kubeconfig", world.plane.kubeconfig)).stdout
    await world.api.delete(RESOURCE_QUOTA, "native", ns)
    await world.wait_used(ns, GPU_QUOTA, {"requests.gpu": "1"}, seconds=60)
    await world.api.create(pod(ns, "q", gpu=2))


async def test_a_replica_whose_caches_have_stalled_still_admits_exactly(world, balancer, proxy):
    """Its watches hang, so it sees neither the pods nor the limits that the first replica saw."""
    first = await balancer.add_replica()
    known = await world.limit(GPU_QUOTA, {"requests.gpu": 8})
    await balancer.add_replica("--kubeconfig", str(proxy.kubeconfig))

    async def hang(request):
        if "watch" in request.query:
            await asyncio.Event().wait()

    proxy.intercept = hang
    proxy.cut()
    unknown = await world.limit(GPU_QUOTA, {"requests.gpu": 8})
    for ns in (known, unknown):
        assert await burst(creates(world, ns, 5, "early")) == {"ok": 5}
        await world.wait_used(ns, GPU_QUOTA, {"requests.gpu": "5"})
    await world.crash(first)

    async def reached_it():
        return "failed calling" not in await refusal(world.api.create(pod(known, "too-large", gpu=9)))

    await eventually(reached_it)
    for ns in (known, unknown):
        assert (await burst(creates(world, ns, 100)))["ok"] == 3
        assert len(await world.api.items(POD, ns)) == 8
