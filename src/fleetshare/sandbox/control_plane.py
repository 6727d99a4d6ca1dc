"""Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback, with RBAC on."""

import asyncio
import ssl
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import aiohttp
import msgspec
import yaml

from fleetshare.kube import kubeconfig, pki
from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kinds import NAMESPACE, SERVICE_ACCOUNT, Json
from fleetshare.kube.network import free_ports
from fleetshare.sandbox.process import Process

_LIFETIME = timedelta(days=365)
# conda-forge's etcd 3.4 cannot serve streaming lists: watches that name no resourceVersion would fail.
_NO_STREAMING_LISTS = "--feature-gates=WatchList=false"
_AS_CLIENT = ("--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000")


class ControlPlane:
    """Made by `start`. All its files, private keys included, are in `folder`, which only we can read."""

    admin: Client

    def __init__(
        self, programs: Path, folder: Path, api_flags: Sequence[str], feature_gates: str = ""
    ) -> None:
        self.programs, self.folder = programs, folder
        self.processes: dict[str, Process] = {}
        self._api_flags, self._gates = api_flags, [f"--feature-gates={feature_gates}"] * bool(feature_gates)
        self._compacted = ""
        self._api_port, etcd_port, peer_port = free_ports(3)
        self.server = f"https://127.0.0.1:{self._api_port}"
        self._etcd, self._etcd_peer = (f"https://127.0.0.1:{port}" for port in (etcd_port, peer_port))

        self.authority = pki.new_authority("fleetshare-sandbox", _LIFETIME)
        self._ca, self._ca_key = self._save("ca", self.authority)
        serving = pki.issue(self.authority, "sandbox", _LIFETIME, hosts=["127.0.0.1", "localhost"])
        self._certificate, self._key = self._save("serving", serving)
        self.kubeconfig = self._kubeconfig_of_admin("admin")

    def _kubeconfig_of_admin(self, name: str) -> Path:
        pair = pki.issue(self.authority, name, _LIFETIME, groups=["system:masters"])
        user = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
        return self.write_kubeconfig(name.removeprefix("system:"), user)

    def write_kubeconfig(self, name: str, user: Json, server: str = "") -> Path:
        cluster = {"server": server or self.server, "certificate-authority-data": self.authority.certificate}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(yaml.safe_dump(msgspec.to_builtins(config)))
        return path

    async def token(self, namespace: str, account: str) -> str:
        request = {"spec": {"expirationSeconds": int(_LIFETIME.total_seconds())}}
        answer = await self.admin.post(SERVICE_ACCOUNT, account, namespace, "token", request)
        return str(answer["status"]["token"])

    async def create_namespace(self, name: str) -> None:
        """Return once pods can be created there."""
        await self.admin.create(NAMESPACE.new(name))
        await self.wait_for_namespace(name)

    async def wait_for_namespace(self, name: str) -> None:
        async def has_account() -> bool:
            return await self.admin.find(SERVICE_ACCOUNT, "default", name) is not None

        await self.processes["kube-controller-manager"].wait_until(has_account)

    def run(self, name: str, *command: str | Path) -> Process:
        """Start a program that ends with the sandbox, in place of any of that name."""
        if name in self.processes:
            self.processes[name].kill()
        self.processes[name] = process = Process(command, self.folder / f"{name}.log")
        return process

    async def start_api_server(self) -> None:
        """Also in place of one that runs, which is killed."""
        # The roles are there after a restart, and on a busy machine going through them takes a minute.
        spared = (
            {"exclude": "poststarthook/rbac/bootstrap-roles"} if "kube-apiserver" in self.processes else {}
        )

        async def ready() -> bool:
            try:
                await self.admin.request("GET", "/readyz", params=spared)
            except KubeError:
                return False
            return True

        await self._run_program(
            "kube-apiserver",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self._api_port}"),
            *(f"--tls-cert-file={self._certificate}", f"--tls-private-key-file={self._key}"),
            *(f"--client-ca-file={self._ca}", "--authorization-mode=RBAC"),
            *(f"--etcd-servers={self._etcd}", f"--etcd-cafile={self._ca}"),
            *(f"--etcd-certfile={self._certificate}", f"--etcd-keyfile={self._key}"),
            *(f"--service-account-issuer={self.server}", f"--service-account-key-file={self._key}"),
            f"--service-account-signing-key-file={self._key}",
            "--service-cluster-ip-range=10.0.0.0/24",  # only ever written down; nothing connects there
            "--endpoint-reconciler-type=none",  # it refuses to publish a loopback address
            "--disable-admission-plugins=TaintNodesByCondition",  # no node controller would lift the taint
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as OpenShift has it
            _NO_STREAMING_LISTS,
            *self._api_flags,
        ).wait_until(ready)

    async def compact(self) -> None:
        """Have etcd forget all but its newest revision."""
        tls = ssl.create_default_context(cafile=self._ca)
        tls.load_cert_chain(self._certificate, self._key)
        async with aiohttp.ClientSession(self._etcd, raise_for_status=True) as etcd:
            async with etcd.post("/v3/kv/range", json={"key": "AA=="}, ssl=tls) as answer:
                newest = (await answer.json())["header"]["revision"]
            if newest != self._compacted:
                (await etcd.post("/v3/kv/compaction", json={"revision": newest}, ssl=tls)).close()
            self._compacted = newest

    async def _start(self) -> None:
        etcd = self._run_program(
            "etcd",
            *(f"--data-dir={self.folder / 'etcd'}", "--unsafe-no-fsync"),
            *(f"--listen-client-urls={self._etcd}", f"--advertise-client-urls={self._etcd}"),
            *(f"--listen-peer-urls={self._etcd_peer}", f"--initial-advertise-peer-urls={self._etcd_peer}"),
            f"--initial-cluster=default={self._etcd_peer}",
            # Other users of this machine can reach loopback too.
            *(
                f"--{side}{flag}"
                for side in ("", "peer-")
                for flag in (
                    *(f"cert-file={self._certificate}", f"key-file={self._key}"),
                    *(f"trusted-ca-file={self._ca}", "client-cert-auth"),
                )
            ),
        )
        await etcd.wait_until(lambda: _listens(int(self._etcd.rpartition(":")[2])))
        await self.start_api_server()
        self._run_program("kube-scheduler", f"--kubeconfig={self.kubeconfig}", *_AS_CLIENT)
        as_manager = self._kubeconfig_of_admin("system:kube-controller-manager")
        manager = self._run_program(
            "kube-controller-manager",
            *(f"--kubeconfig={as_manager}", *_AS_CLIENT, f"--root-ca-file={self._ca}"),
            f"--service-account-private-key-file={self._key}",
            *(f"--cluster-signing-cert-file={self._ca}", f"--cluster-signing-key-file={self._ca_key}"),
            "--controllers=*,-nodelifecycle",  # simulated nodes send no heartbeats
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",  # it creates this folder, by default in /usr
        )

        async def working() -> bool:
            return await self.admin.find(SERVICE_ACCOUNT, "default", "default") is not None

        await manager.wait_until(working)

    def _run_program(self, name: str, *flags: str) -> Process:
        return self.run(name, self.programs / name, *flags, *self._gates * (name != "etcd"))

    def _save(self, name: str, pair: pki.KeyPair) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        certificate.write_bytes(pair.certificate)
        key.write_bytes(pair.key)
        return certificate, key


@asynccontextmanager
async def start(
    programs: Path, api_flags: Sequence[str] = (), feature_gates: str = ""
) -> AsyncIterator[ControlPlane]:
    """Run a control plane. Leaving the block ends its processes and removes its files."""
    with tempfile.TemporaryDirectory(prefix="fleetshare-sandbox-") as folder:
        plane = ControlPlane(programs, Path(folder), api_flags, feature_gates)
        try:
            async with Client(kubeconfig.find(plane.kubeconfig), manager="sandbox") as plane.admin:
                await plane._start()
                yield plane
        finally:
            for process in reversed(plane.processes.values()):
                process.kill()


async def _listens(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
