"""Inject the faults of one lane, one after the other."""

import asyncio
import base64
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from chaos import schedule, takeover, teams
from chaos.balancer import Balancer
from chaos.observer.takeovers import Takeovers
from chaos.proxy import Proxy
from chaos.site import Site, insist
from fleetshare.admission.certificates import SECRET_NAME
from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.demo import rig
from fleetshare.kube import pki
from fleetshare.kube.errors import KubeError
from fleetshare.kube.kinds import NAMESPACE, NODE, SECRET


@dataclass
class Injector:
    site: Site
    dice: random.Random
    takeovers: Takeovers
    cores: asyncio.Lock
    """A process that starts takes a core, so none does while a clean stop is timed."""
    counts: Counter[str]
    say: Callable[[str], None]
    _stretch: float = 1
    _calm_at: float = 0

    async def run(self, lane: schedule.Lane, ends_at: float) -> None:
        site, timed = self.site, self.takeovers
        faults: dict[str, Callable[[], Awaitable[None]]] = {
            "kill": partial(takeover.kill, site, timed, self.cores),
            "stop": partial(takeover.stop, site, timed, self.cores),
            "pause": partial(takeover.pause, site, timed),
            "restart": self._restart,
            "compact": self._compact,
            "cut": self._cut,
            "cut-hub": self._cut_hub,
            "delay": self._delay,
            "errors": self._errors,
            "certificate": self._certificate,
            "namespace": self._namespace,
            "node": self._node,
        }
        for number, fault in enumerate(lane.faults):
            if number >= lane.required and not schedule.fits(fault, ends_at - time.monotonic()):
                continue
            # With time to spare, some outages outlast a Lease, or a cluster's heartbeat.
            self._stretch = self.dice.choice([1, 1, 4]) if ends_at - time.monotonic() > 60 else 1
            if fault in timed.seconds:
                await asyncio.sleep(self._calm_at - time.monotonic())
            self.say(f"{site.name}: {fault}")
            await faults[fault]()
            self.counts[fault] += 1
            if fault not in ("kill", "stop", "delay"):
                self._calm_at = time.monotonic() + site.RECOVERY_SECONDS

    async def _restart(self) -> None:
        async with self.cores:
            await self.site.plane.start_api_server()
            await asyncio.sleep(self.site.RECOVERY_SECONDS)  # all its clients list again

    async def _compact(self) -> None:
        """While the replicas are away, so that the versions from which they would go on are lost."""
        await self._sever([each.links[0] for each in self.site.replicas], 1, self.site.plane.compact)

    async def _cut(self) -> None:
        links: list[Proxy | Balancer] = [each.links[0] for each in self.site.replicas]
        links += [] if self.site.is_hub else [self.site.balancer]
        await self._sever(self.dice.sample(links, self.dice.randint(1, len(links))), self._seconds(3, 5))

    async def _cut_hub(self) -> None:
        await self._sever([each.links[1] for each in self.site.replicas], self._seconds(5, 8))

    async def _delay(self) -> None:
        for link in self._links():
            link.delay = self.dice.uniform(0.1, 0.8)
        await asyncio.sleep(self._seconds(3, 5))
        for link in self._links():
            link.delay = 0

    async def _errors(self) -> None:
        for link in self._links():
            link.errors = random.Random(self.dice.random()), self.dice.uniform(0.2, 0.5)
        await asyncio.sleep(self._seconds(4, 6))
        for link in self._links():
            link.errors = None

    async def _certificate(self) -> None:
        """Delete the Secret, or put in a certificate that is due for renewal."""
        api, is_aged = self.site.api, self.dice.random() < 0.5
        await asyncio.sleep(self.dice.uniform(1, 6))
        if is_aged:
            authority = pki.new_authority("aged", timedelta(minutes=20))  # valid since an hour ago
            pair = pki.issue(authority, "aged", timedelta(minutes=20), hosts=["127.0.0.1"])
            files = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
            data = {name: base64.b64encode(content).decode() for name, content in files.items()}
            await insist(lambda: api.patch(SECRET, SECRET_NAME, SYSTEM_NAMESPACE, {"data": data}))
        else:
            await insist(lambda: api.delete(SECRET, SECRET_NAME, SYSTEM_NAMESPACE))

        async def is_renewed() -> bool:
            await asyncio.sleep(0.5)
            with suppress(KubeError):
                secret = await api.get(SECRET, SECRET_NAME, SYSTEM_NAMESPACE)
                return not is_aged or secret["data"] != data
            return False

        await rig.until(f"a new certificate in {self.site.name}", is_renewed, 120)

    async def _namespace(self) -> None:
        """Its team, or the agent, makes it again."""
        name = self.dice.choice([each.namespace for each in teams.TEAMS if each.namespace != teams.CANARIES])
        await asyncio.sleep(5)
        self.say(f"{self.site.name}: deleting {name}")
        await insist(lambda: self.site.api.delete(NAMESPACE, name))
        await asyncio.sleep(10)

    async def _node(self) -> None:
        node = self.dice.choice(teams.NODES)
        await asyncio.sleep(2)
        await insist(lambda: self.site.api.delete(NODE, node["metadata"]["name"]))
        await asyncio.sleep(self._seconds(3, 6))
        await insist(lambda: self.site.api.create(node))

    async def _sever(
        self,
        links: Sequence[Proxy | Balancer],
        seconds: float,
        then: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        for link in links:
            link.is_down = True
            link.cut()
        await asyncio.sleep(seconds)
        if then:
            await then()
        for link in links:
            link.is_down = False

    def _links(self) -> list[Proxy]:
        return [link for each in self.site.replicas for link in each.links]

    def _seconds(self, least: float, most: float) -> float:
        return self.dice.uniform(least, most) * self._stretch
