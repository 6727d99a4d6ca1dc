"""The controller as a process: leadership, probes, and an API server that misbehaves."""

import asyncio
import itertools
import signal

from aiohttp import web

from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.demo import rig
from fleetshare.install import apply, manifests
from fleetshare.kube.kinds import LEASE, NODE, Kind
from tests.cluster.world import ALLOCATOR, World, pod
from tests.helpers import GPU, eventually, fleetshare


async def test_one_replica_leads_and_a_clean_stop_hands_over(world):
    await world.node()
    a, b = await world.tenant(), await world.tenant()
    first = world.start()
    await world.wait_shares({a: 4, b: 4})
    second = world.start()
    await second.logged("caches are full")
    await second.logged("serving a new certificate")
    assert [(await second.http(path))[0] for path in ("/healthz", "/readyz")] == [200, 200]
    assert "fleetshare_leader 0.0" in (await second.http("/metrics"))[1]
    metrics = (await first.http("/metrics"))[1]
    assert "fleetshare_leader 1.0" in metrics
    assert f'fleetshare_tenant_share{{namespace="{a}",resource="{GPU}"}} 4.0' in metrics

    second.process.send(signal.SIGSTOP)
    first.process.send(signal.SIGTERM)
    assert await first.exited() == 0
    assert (await world.api.get(LEASE, LEASE_NAME, SYSTEM_NAMESPACE))["spec"]["holderIdentity"] == ""
    second.process.send(signal.SIGCONT)
    await world.edit(a, weight=3)
    await world.wait_shares({a: 6, b: 2})


async def test_a_leader_that_hangs_is_replaced_and_steps_down_when_it_wakes(world):
    await world.node()
    a, b = await world.tenant(), await world.tenant()
    first = world.start()
    await world.wait_shares({a: 4, b: 4})
    second = world.start()
    await second.logged("caches are full")
    await world.lease_renewals(1)
    assert not second.has_led()
    first.process.send(signal.SIGSTOP)
    await world.edit(a, weight=3)
    await world.wait_shares({a: 6, b: 2})
    first.process.send(signal.SIGCONT)
    await first.logged("no longer leading")
    assert "fleetshare_leader 0.0" in (await first.http("/metrics"))[1]


async def test_nothing_is_done_until_every_cache_is_full(world, proxy):
    await world.node()
    tenant = await world.tenant()
    await world.api.create(pod(await world.namespace(), "outsider", gpu=3, nodeName="node"))
    may_list_pods = asyncio.Event()

    async def hold(request):
        if request.path == "/api/v1/pods":
            await may_list_pods.wait()

    proxy.intercept = hold
    replica = world.start(kubeconfig=proxy.kubeconfig)
    await replica.logged("not acting yet", waitingFor=["Pod"])
    assert await replica.http("/readyz") == (503, "waiting for Pod\n")
    assert world.writes() == []
    may_list_pods.set()
    await world.wait_shares({tenant: 5})
    assert world.writes().count("resourcequotas") == 1


async def test_it_is_not_ready_until_it_knows_which_kinds_of_job_and_device_there_are(world, proxy):
    async def refuse(request):
        return web.Response(status=503) if request.path == "/apis" and is_down else None

    is_down, proxy.intercept = True, refuse
    replica = world.start(kubeconfig=proxy.kubeconfig)
    await replica.logged("cannot ask which kinds there are; will retry")
    await replica.logged("not acting yet", waitingFor=["the kinds of job"])
    assert await replica.http("/readyz") == (503, "waiting for the kinds of job\n")
    is_down = False
    await replica.logged("caches are full")


async def test_throttling_and_server_errors_only_slow_it_down(world, proxy):
    await world.node()
    a, b = await world.tenant(weight=3), await world.tenant()
    seen = {}

    async def refuse(request):
        if "leases" not in request.path:
            match next(seen.setdefault((request.method, request.path), itertools.cycle(range(3)))):
                case 0:
                    return web.Response(status=429, text="Too many requests", headers={"Retry-After": "1"})
                case 1:
                    return web.Response(status=500, text="<html>oops</html>")
        return None

    proxy.intercept = refuse
    world.start(kubeconfig=proxy.kubeconfig)
    await world.wait_shares({a: 6, b: 2})


async def test_a_restart_of_the_api_server_expires_the_watches_and_nothing_is_missed(own_plane):
    """A fresh API server has no history, so a watch from before gets a real 410."""
    world = World(own_plane, await rig.install(own_plane))
    await world.node("stays")
    await world.node("goes")
    a, b, c = await world.tenant(weight=2), await world.tenant(), await world.tenant()
    replica = world.start("--log-level=debug")
    await world.wait_shares({a: 8, b: 4, c: 4})
    await own_plane.start_api_server()
    await world.edit(a, weight=6)
    await world.wait_shares({a: 12, b: 2, c: 2}, seconds=90)

    replica.process.send(signal.SIGSTOP)
    await own_plane.start_api_server()
    await world.api.delete(NODE, "goes")
    await world.api.delete(ALLOCATOR, "a", c)
    await world.edit(a, weight=3)
    await own_plane.start_api_server()
    replica.process.send(signal.SIGCONT)
    await world.wait_shares({a: 6, b: 2}, seconds=90)
    await replica.logged("the watch expired; listing again", kind="Node")


async def test_a_rotated_token_is_picked_up_and_never_logged(world, tmp_path):
    secrets = Kind("v1", "Secret", "secrets")

    async def revocable_token(name):
        await world.api.create(secrets.new(name, SYSTEM_NAMESPACE))
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}}
        accounts = Kind("v1", "ServiceAccount", "serviceaccounts")
        return (await world.api.post(accounts, "fleetshare", SYSTEM_NAMESPACE, "token", request))["status"][
            "token"
        ]

    old, new = await revocable_token("old"), await revocable_token("new")
    (tmp_path / "token").write_text(old)
    await world.node()
    a, b = await world.tenant(), await world.tenant()
    kubeconfig = world.plane.write_kubeconfig("rotating", {"tokenFile": str(tmp_path / "token")})
    replica = world.start("--log-level=debug", kubeconfig=kubeconfig)
    await world.wait_shares({a: 4, b: 4})
    await world.api.delete(secrets, "old", SYSTEM_NAMESPACE)
    assert "rejected our credentials" in (await replica.logged("cannot take or renew the Lease"))["error"]
    (tmp_path / "token").write_text(new)
    await world.edit(a, weight=3)
    await world.wait_shares({a: 6, b: 2})
    assert not any(token[-40:] in replica.process.log.read_text() for token in (old, new))


async def test_it_waits_for_its_crds_and_creates_its_namespace(own_plane):
    world = World(own_plane, own_plane.kubeconfig)
    replica = world.start()
    assert "fleetshare install" in (await replica.logged("not acting yet"))["cure"]
    await apply.install(world.api, manifests.crds(), print)
    await world.node()
    await world.wait_shares({await world.tenant(): 8})
    await eventually(lambda: world.api.find(LEASE, LEASE_NAME, SYSTEM_NAMESPACE))


async def test_a_port_that_is_taken_gets_one_clear_line(world):
    taken = world.plane.server.removeprefix("https://")
    done = await fleetshare(
        "controller", "--kubeconfig", world.controller_kubeconfig, "--http-listen", taken, status=1
    )
    assert done.stderr.splitlines()[-1].startswith(f"error: cannot listen on {taken}")
