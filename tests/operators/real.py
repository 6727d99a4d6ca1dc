"""Run the operators' own programs in a sandbox, with their CRDs and webhooks.

A variable such as JOBSET_BIN names each, in the folder `bin` of its source. Some listen on fixed ports of all
addresses, and KubeRay calls its clusters. So they run only where the network has nothing but loopback.
"""

import json
import os
import shutil
import socket
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from aiohttp import web

from fleetshare.admission.webhooks import CONFIGURATION
from fleetshare.kube.kinds import SECRET
from fleetshare.kube.network import free_ports
from tests.cluster.world import World
from tests.helpers import eventually


class Operator(NamedTuple):
    crds: str
    webhooks: str = ""
    config: str = ""
    """The API group of its file of settings, if it takes one."""
    flags: tuple = ()


_QUIET = ("--metrics-bind-address=0", "--health-probe-bind-address=0")
OPERATORS = {
    "jobset": Operator(
        "config/components/crd/bases/*", "config/components/webhook/manifests.yaml", "config.jobset.x-k8s.io"
    ),
    "lws": Operator("config/crd/bases/*", "config/webhook/manifests.yaml", "config.lws.x-k8s.io"),
    "trainer": Operator(
        "manifests/base/crds/trainer.*",
        "manifests/base/webhook/manifests.yaml",
        "config.trainer.kubeflow.org",
    ),
    "training": Operator(
        "manifests/base/crds/kubeflow.*",
        "manifests/base/webhook/manifests.yaml",
        flags=(*_QUIET, "--enable-scheme=pytorchjob", "--enable-scheme=tfjob"),
    ),
    "mpi": Operator("manifests/base/kubeflow.*", flags=("--lock-namespace=default",)),
    "kuberay": Operator(
        "config/crd/bases/*", flags=("--metrics-addr=0", _QUIET[1], "--enable-leader-election=false")
    ),
    "karpenter": Operator("kwok/charts/crds/*", flags=("--disable-leader-election",)),
}
_MOUNTED = Path("/tmp/k8s-webhook-server/serving-certs")
"""The training operator starts only once there is a certificate at this very path."""


def program(name):
    if not (path := os.environ.get(f"{name.upper()}_BIN")):
        pytest.skip(f"{name.upper()}_BIN is not set")
    if [each for _, each in socket.if_nameindex()] != ["lo"]:
        pytest.fail("This must run with loopback alone; docs/contributing.md says how.")
    return Path(path).resolve()


async def launch(plane, stack, name, *more):
    own, path, (port,) = OPERATORS[name], program(name), free_ports(1)
    source, kubectl, folder = path.parent.parent, World(plane, None).kubectl, plane.folder / name
    (certificates := folder / "k8s-webhook-server/serving-certs").mkdir(parents=True)
    for suffix in ("crt", "key"):
        shutil.copy(plane.folder / f"serving.{suffix}", certificates / f"tls.{suffix}")
    await kubectl("create", *(f"--filename={each}" for each in source.glob(own.crds)))

    async def are_established():
        found = json.loads((await kubectl("get", "crd", "-o", "json")).stdout)["items"]
        conditions = (each["status"].get("conditions") or () for each in found)
        return all(
            any((c["type"], c["status"]) == ("Established", "True") for c in own) for own in conditions
        )

    await eventually(are_established)

    flags, variables = [*own.flags, *more], [f"TMPDIR={folder}", f"KUBECONFIG={plane.kubeconfig}"]
    if own.config:
        (folder / "config").write_text(yaml.safe_dump(_config(name, port, certificates)))
        flags.append(f"--config={folder / 'config'}")
    elif name == "training":
        await _for_its_certificates(plane, stack, certificates)
        flags.append(f"--webhook-server-port={port}")
    elif name == "kuberay":
        variables.append(f"HTTP_PROXY={await _ray_dashboards(stack)}")
    process = plane.run(name, "env", *variables, path, *flags)
    if own.webhooks:
        await process.wait_until(lambda: _listens(port))
        await _register(plane, name, port, source / own.webhooks)
    if name == "trainer":
        await kubectl("create", "-f", source / "manifests/base/runtimes/deepspeed_distributed.yaml")
    return process


def _config(name, port, certificates):
    is_trainer = name == "trainer"
    return {
        "apiVersion": f"{OPERATORS[name].config}/v1alpha1",
        "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port}
        | ({} if is_trainer else {"certDir": str(certificates)}),
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "certManagement" if is_trainer else "internalCertManagement": {"enable": False},
    }


async def _register(plane, name, port, file):
    for configuration in filter(None, yaml.safe_load_all(file.read_text())):
        for hook in configuration["webhooks"]:
            url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": plane.authority.certificate}
        await plane.admin.create(configuration | {"metadata": {"name": name}})


async def _for_its_certificates(plane, stack, certificates):
    await plane.create_namespace("kubeflow")
    await plane.admin.create(SECRET.new("training-operator-webhook-cert", "kubeflow"))
    await plane.admin.create(CONFIGURATION.new("validator.training-operator.kubeflow.org"))
    _MOUNTED.parent.mkdir()  # which fails if it is another's
    stack.callback(shutil.rmtree, _MOUNTED.parent)
    _MOUNTED.symlink_to(certificates)


async def _ray_dashboards(stack):
    """A proxy that answers for all of them. KubeRay ends a job once its submitter has ended too."""

    async def answer(_):
        return web.json_response({"status": "SUCCEEDED"})

    runner, (port,) = web.ServerRunner(web.Server(answer), access_log=None), free_ports(1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port).start()
    return f"http://127.0.0.1:{port}"


async def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
