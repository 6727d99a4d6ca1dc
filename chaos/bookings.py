"""Play the admin who gives a team one CapacityReservation after another."""

import asyncio
import itertools
import random
import time
from contextlib import suppress

from chaos import teams
from chaos.site import Site, insist
from fleetshare.kube.kinds import timestamp

_LEAD_SECONDS, _LAST_SECONDS = 2, 3600


class Bookings:
    def __init__(self, site: Site, seed: int) -> None:
        self._api, self._dice = site.api, random.Random(f"{seed}/{site.name}/bookings")
        self._is_ending = asyncio.Event()
        self.last_starts: asyncio.Future[float] = asyncio.Future()

    async def run(self) -> None:
        for name in map("booking-{}".format, itertools.count()):
            if self._is_ending.is_set():
                self.last_starts.set_result(await self._book(name, _LAST_SECONDS))
                return
            start = await self._book(name, length := self._dice.randint(20, 90))
            with suppress(TimeoutError):
                async with asyncio.timeout(start + length + self._dice.uniform(0, 5) - time.time()):
                    await self._is_ending.wait()
            await self._cancel(name)

    def end(self) -> None:
        """Put one in place that outlasts the run."""
        self._is_ending.set()

    async def _book(self, name: str, seconds: int) -> float:
        start = int(time.time()) + _LEAD_SECONDS
        spec = {"tenant": teams.BOOKED, "resources": {teams.GPU: teams.PROMISED_GPUS}}
        spec |= {"start": timestamp(start), "duration": f"{seconds}s"}
        await insist(lambda: self._api.create(teams.RESERVATION.new(name, spec=spec)))
        return start

    async def _cancel(self, name: str) -> None:
        await insist(lambda: self._api.delete(teams.RESERVATION, name))
