"""The agent's side: its Lease, and credentials that are rotated under it."""

import asyncio
from datetime import timedelta

from fleetshare.addon import LeaseUpdater, connect
from fleetshare.kube import pki
from fleetshare.kube.kinds import LEASE, NAMESPACE, SERVICE_ACCOUNT
from tests.cluster.world import refusal
from tests.helpers import eventually


async def test_the_lease_is_renewed_only_while_the_health_check_passes(hub):
    namespace, checks, health = await hub.cluster(), [], [True]

    def check():
        checks.append(None)
        return health[0]

    async def renewed():
        return ((await hub.client.find(LEASE, "a", namespace)) or {}).get("spec", {}).get("renewTime")

    async def after_more_checks():
        goal = len(checks) + 3

        async def reached():
            return len(checks) >= goal

        await eventually(reached)
        return await renewed()

    updating = asyncio.create_task(
        LeaseUpdater(hub.client, "a", namespace, health_check=check, interval=0.2).run()
    )
    try:
        assert await eventually(renewed) != await after_more_checks()
        health[0] = False
        last = await after_more_checks()
        health.clear()  # so that it raises
        assert await after_more_checks() == last
        health.append(True)
        assert await after_more_checks() != last
    finally:
        updating.cancel()


def mount(folder, version, files):
    """As the kubelet changes a Secret's volume: the files are links through one that is swapped."""
    (folder / version).mkdir()
    for name, content in files.items():
        (folder / version / name).write_bytes(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version)
    (folder / "..next").rename(folder / "..data")


async def test_a_client_follows_its_secret_from_certificate_to_certificate_to_token(hub, tmp_path):
    def secret(user, files):
        return {"kubeconfig": hub.plane.write_kubeconfig("rotated", user).read_bytes(), **files}

    def with_certificate(name, lifetime):
        pair = pki.issue(hub.plane.authority, name, lifetime)
        user = {"client-certificate": "tls.crt", "client-key": "tls.key"}
        return secret(user, {"tls.crt": pair.certificate, "tls.key": pair.key})

    await hub.client.create(SERVICE_ACCOUNT.new("third", namespace := await hub.cluster()))
    token = secret({"tokenFile": "token"}, {"token": (await hub.plane.token(namespace, "third")).encode()})
    mount(tmp_path, "1", with_certificate("first", timedelta(seconds=3)))
    async with connect(tmp_path / "kubeconfig") as client:

        async def user():
            return (await refusal(client.items(NAMESPACE))).split('"')[1]

        assert await user() == "first"
        mount(tmp_path, "2", with_certificate("second", timedelta(seconds=7)))
        await eventually(user, "second")
        mount(tmp_path, "3", token)
        await eventually(user, f"system:serviceaccount:{namespace}:third")
