"""The client, its credentials and the informer, against a real API server."""

import asyncio
import json
import sys
from datetime import timedelta

import msgspec
import pytest

from fleetshare.kube import kubeconfig, pki
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, ConfigError
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import Kind, Meta
from tests.helpers import eventually

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}


def client_for(world, user):
    return Client(kubeconfig.find(world.plane.write_kubeconfig("trial", user)))


async def who(client):
    return (await client.create(REVIEW))["status"]["userInfo"]["username"]


async def test_a_replaced_client_certificate_is_picked_up(world, tmp_path):
    def issue(name, authority):
        pair = pki.issue(authority, name, timedelta(hours=1))
        (tmp_path / "crt").write_bytes(pair.certificate)
        (tmp_path / "key").write_bytes(pair.key)

    issue("expired", pki.new_authority("fleetshare-sandbox", timedelta(hours=1)))
    async with client_for(
        world, {"client-certificate": str(tmp_path / "crt"), "client-key": str(tmp_path / "key")}
    ) as client:
        with pytest.raises(ApiError, match="rejected our credentials"):
            await who(client)
        issue("renewed", world.plane.authority)
        assert await who(client) == "renewed"


async def test_an_exec_plugin_is_run_once_and_again_when_its_token_is_rejected(world, tmp_path):
    good = await world.plane.token("default", "default")
    version = "client.authentication.k8s.io/v1"
    answers = [
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": t}} for t in ("stale", good)
    ]
    (tmp_path / "answers").write_text(json.dumps(answers))
    script = (
        "import json, pathlib, sys; file = pathlib.Path(sys.argv[1]);"
        "first, *rest = json.loads(file.read_text());"
        "file.write_text(json.dumps(rest)); print(json.dumps(first))"
    )
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", script, str(tmp_path / "answers")],
    }
    async with client_for(world, {"exec": plugin}) as client:
        assert [await who(client) for _ in range(3)] == ["system:serviceaccount:default:default"] * 3


async def test_a_failing_exec_plugin_is_an_error_not_an_anonymous_request(world):
    plugin = {
        "apiVersion": "v1",
        "command": sys.executable,
        "args": ["-c", "raise SystemExit('please log in')"],
    }
    async with client_for(world, {"exec": plugin}) as client:
        with pytest.raises(ConfigError, match="please log in"):
            await who(client)


async def test_impersonation_in_a_kubeconfig_is_honoured(world):
    admin = pki.issue(world.plane.authority, "admin", timedelta(hours=1), groups=["system:masters"])
    user = {"client-certificate-data": admin.certificate, "client-key-data": admin.key, "as": "reader"}
    async with client_for(world, user) as client:
        assert await who(client) == "reader"


class Numbered(msgspec.Struct):
    metadata: Meta
    data: dict[str, str] = {}


async def test_an_informer_pages_skips_bad_objects_and_never_goes_back_in_time(world):
    ns, changes = await world.namespace(), []

    def config_map(name, number):
        return CONFIG_MAP.new(name, ns, {"labels": {"test": "yes"}}, data={"number": str(number)})

    for number in range(510):
        await world.api.create(config_map(f"m{number}", "not a number" if number == 7 else number))
    informer = Informer(
        world.api,
        CONFIG_MAP,
        Numbered,
        lambda each: int(each.data["number"]),
        lambda key, _, new: changes.append((key[1], new)),
        namespace=ns,
        selectors={"labelSelector": "test=yes"},
    )
    running = asyncio.create_task(informer.run())
    await informer.synced.wait()
    assert len(informer.records) == 509
    changes.clear()
    for number in range(1, 40):
        informer.learn(await world.api.replace(config_map("m0", number)))
        assert informer.records[ns, "m0"] == number
    await world.api.delete(CONFIG_MAP, "m0", ns)

    async def seen():
        return changes

    await eventually(seen, [*(("m0", number) for number in range(1, 40)), ("m0", None)])
    running.cancel()
