"""The hub or a cluster: a control plane and two replicas, under the RBAC that we ship."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from pathlib import Path

import yaml

from chaos.balancer import Balancer
from chaos.proxy import Proxy
from chaos.replica import Replica
from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.demo import rig
from fleetshare.install import hub as hub_manifests
from fleetshare.install import manifests
from fleetshare.install.rights import granting
from fleetshare.kube import kubeconfig, pki
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConflictError, KubeError
from fleetshare.kube.kinds import LEASE, Json
from fleetshare.sandbox.control_plane import ControlPlane


class Site:
    RECOVERY_SECONDS = 3.5
    """After an outage, a replica may take this long to watch again."""

    def __init__(self, name: str, plane: ControlPlane, stack: AsyncExitStack) -> None:
        self.name, self.plane, self.api = name, plane, plane.admin
        self.is_hub = False
        self.replicas: list[Replica] = []
        self.users: dict[str, Client] = {}
        self.balancer = Balancer()
        self._stack = stack

    async def install_hub(self, program: Sequence[str]) -> None:
        self.is_hub = True
        await self._add_replicas(
            [*program, "hub"], {"--kubeconfig": (self, await rig.install_hub(self.plane))}
        )

    async def install_agent(
        self, program: Sequence[str], hub: "Site", hub_is_installed: asyncio.Task[None]
    ) -> None:
        own = await rig.install_agent(self.plane, self.name)
        await self._stack.enter_async_context(self.balancer.listening())
        await hub_is_installed
        flags = (
            f"--cluster-name={self.name}",
            f"--webhook-url={self.balancer.url}",
            "--webhook-listen=127.0.0.1:0",
        )
        links = {"--kubeconfig": (self, own), "--hub-kubeconfig": (hub, await rig.join(hub.plane, self.name))}
        await self._add_replicas([*program, "agent", *flags], links)

    async def log_in(self, name: str) -> None:
        pair = pki.issue(self.plane.authority, name, timedelta(days=30), groups=["system:masters"])
        user = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
        client = Client(kubeconfig.find(self.plane.write_kubeconfig(name, user)), manager=name)
        self.users[name] = await self._stack.enter_async_context(client)

    async def grant(self, rules: list[Json]) -> None:
        subject = {"kind": "ServiceAccount", "name": manifests.NAME, "namespace": SYSTEM_NAMESPACE}
        for each in granting("broken", "", rules, subject):
            await self.api.create(each)

    def admin_tls(self) -> ssl.SSLContext:
        tls, authority = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self.plane.authority
        tls.load_verify_locations(cadata=authority.certificate.decode())
        pki.load_into(tls, pki.issue(authority, "observer", timedelta(days=30), groups=["system:masters"]))
        return tls

    async def holder(self) -> Replica | None:
        """Of the Lease."""
        with suppress(KubeError):
            lease = await self.api.get(
                LEASE, hub_manifests.NAME if self.is_hub else LEASE_NAME, SYSTEM_NAMESPACE
            )
            return next((e for e in self.replicas if e.holds(lease["spec"].get("holderIdentity", ""))), None)
        return None

    async def leader(self) -> Replica:
        """Once there is one, and both replicas are ready."""

        async def found() -> Replica | None:
            await asyncio.sleep(0.1)
            return await self.holder() if all(each.is_ready for each in self.replicas) else None

        return await rig.until(f"a leader and a standby in {self.name}", found)

    async def _add_replicas(self, arguments: Sequence[str], links: dict[str, tuple["Site", Path]]) -> None:
        for name in (f"{self.name}-a", f"{self.name}-b"):
            flags, proxies = ["--http-listen=127.0.0.1:0"], []
            for flag, (site, direct) in links.items():
                proxies.append(proxy := Proxy(site.plane))
                await self._stack.enter_async_context(proxy.listening())
                user = yaml.safe_load(direct.read_text())["users"][0]["user"]
                flags.append(f"{flag}={site.plane.write_kubeconfig(name, user, proxy.url)}")
            self.replicas.append(Replica(name, self.plane, [*arguments, *flags], proxies))


async def insist(write: Callable[[], Awaitable[object]]) -> None:
    """The API server may be restarting."""

    async def is_done() -> bool:
        with suppress(KubeError):
            with suppress(ConflictError):
                await write()
            return True
        await asyncio.sleep(0.2)
        return False

    await rig.until("the API server", is_done)
