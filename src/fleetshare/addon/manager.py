"""The program on the hub."""

import asyncio
import logging
from contextlib import nullcontext
from functools import partial
from os import PathLike

from fleetshare.addon import agent, versions
from fleetshare.addon.callbacks import Caller
from fleetshare.addon.controller import Controller
from fleetshare.addon.options import AgentAddon, AgentAddonOptions
from fleetshare.kube.client import Client
from fleetshare.kube.errors import KubeError
from fleetshare.kube.leader import Elector

_LOOK_AGAIN_SECONDS = 2

log = logging.getLogger(__name__)


class AddonManager:
    def __init__(
        self,
        hub: Client | str | PathLike[str] | None = None,
        *,
        callback_timeout: float = 30,
        leader_lease: tuple[str, str] | None = None,
    ) -> None:
        """`hub` is an open client, or a kubeconfig as for `connect`.

        With the namespace and name of a `leader_lease`, only one of several replicas acts.
        """
        if not callback_timeout > 0:
            raise ValueError(f"callback_timeout is {callback_timeout}; give a number of seconds above 0")
        self._hub, self._timeout, self._lease = hub, callback_timeout, leader_lease
        self._agents: dict[str, AgentAddon] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._controller: Controller | None = None

    def add_agent(self, addon: AgentAddon) -> None:
        if not isinstance(addon, AgentAddon) or not isinstance(
            getattr(addon, "options", None), AgentAddonOptions
        ):
            raise TypeError(
                "add_agent takes an instance of an AgentAddon that has `options = AgentAddonOptions(...)`"
            )
        if addon.options.name in self._agents:
            raise ValueError(f"the manager already has an add-on named {addon.options.name}")
        if self._loop is not None:
            raise RuntimeError("the manager is running; add every agent before that")
        self._agents[addon.options.name] = addon

    def trigger(self, addon_name: str, cluster_name: str = "") -> None:
        """Render again, by default for every cluster. Any thread may call this."""
        if addon_name not in self._agents:
            raise ValueError(f"the manager has no add-on named {addon_name}")
        if (loop := self._loop) and (controller := self._controller):
            loop.call_soon_threadsafe(controller.changed, (cluster_name, addon_name))

    def run(self) -> None:
        """Block until SIGINT or SIGTERM."""
        agent.run(self.serve())

    async def serve(self) -> None:
        """Until cancelled, through any failure of the hub. It waits for OCM's CRDs if they are not there."""
        if not self._agents:
            raise RuntimeError("the manager has no add-on; call add_agent first")
        self._loop, hub = asyncio.get_running_loop(), self._hub
        try:
            async with nullcontext(hub) if isinstance(hub, Client) else agent.connect(hub) as client:
                await client.check_credentials()
                term = partial(self._manage, client, Caller(self._timeout))
                await (Elector(client, *self._lease).run(term) if self._lease else term())
        finally:
            self._loop = None

    async def _manage(self, client: Client, caller: Caller) -> None:
        self._controller = Controller(client, await _wait_for_ocm(client), self._agents, caller)
        try:
            await self._controller.run()
        finally:
            self._controller = None


async def _wait_for_ocm(client: Client) -> versions.Api:
    complaint = ""
    while True:
        try:
            if api := await versions.discover(client):
                return api
            trouble = "this cluster serves no ManagedClusterAddOns; is it an OCM hub?"
        except KubeError as error:
            trouble = str(error)
        if trouble != complaint:
            log.warning("waiting for the hub", extra={"error": trouble})
        complaint = trouble
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
