"""Play one team in one cluster: keep its namespace set up, and bring work in busy and idle spells."""

import asyncio
import itertools
import random
import time
from collections import Counter
from contextlib import suppress
from math import inf

from chaos.observer.objects import USER, dig, is_ready
from chaos.observer.view import View
from chaos.site import Site
from chaos.teams import Team
from fleetshare.kube.errors import ConflictError, KubeError
from fleetshare.kube.kinds import NAMESPACE, POD, Json, kind_of

_TICK_SECONDS = 0.7
_BUSY_SECONDS, _IDLE_SECONDS = (10, 25), (4, 12)
_MOST_JOBS = 12  # those that wait out a back-off have no pods


class Load:
    def __init__(self, team: Team, site: Site, view: View, seed: int, counts: Counter[str]) -> None:
        self.team = team
        self.is_working = False
        self._api, self._users, self._view, self._counts = site.api, site.users, view, counts
        self._dice, self._spells = (
            random.Random(f"{seed}/{view.site}/{team.namespace}/{i}") for i in range(2)
        )
        self._numbers = itertools.count()
        self._is_busy, self._spell_ends = False, 0.0
        self._set_up_in = ""
        """The UID of the namespace."""

    @property
    def is_set_up(self) -> bool:
        namespace = self._view.namespace(self.team.namespace)
        return namespace is not None and namespace["metadata"]["uid"] == self._set_up_in

    def rush(self) -> None:
        """Be busy from now on."""
        self._is_busy, self._spell_ends = True, inf

    async def run(self) -> None:
        while True:
            with suppress(KubeError):
                await (self._work() if self.is_set_up else self._set_up())
            await asyncio.sleep(_TICK_SECONDS if self.is_set_up else _TICK_SECONDS / 3)

    async def _set_up(self) -> None:
        """As the docs ask, pods come only once the queue and the limits are Ready."""
        team = self.team
        if (namespace := self._view.namespace(team.namespace)) is None:
            if not team.is_of_fleet:
                await self._api.create(NAMESPACE.new(team.namespace))
            return
        ours = [each for each in team.objects if each["kind"].endswith(("Quota", "Allocator"))]
        kinds = [kind_of(each).plural for each in ours] + ["quotaallocators"] * team.is_of_fleet
        for each in ours:
            if not self._view.all(kind_of(each).plural, team.namespace):
                await self._ensure(each)
        if all(any(map(is_ready, self._view.all(kind, team.namespace))) for kind in kinds):
            for each in team.objects:
                if each not in ours:
                    await self._ensure(each)
            self._set_up_in = namespace["metadata"]["uid"]

    async def _ensure(self, manifest: Json) -> None:
        with suppress(ConflictError):
            await self._api.create(self._placed(manifest, manifest["metadata"]["name"]))

    async def _work(self) -> None:
        team, pods = self.team, self._view.in_line_or_running(self.team.namespace)
        for pod in pods:
            if pod.finished and not pod.owner and not pod.leaving:
                await self._api.delete(POD, pod.name, pod.namespace)
        if not self.is_working or not team.work or len(self._view.all("jobs", team.namespace)) >= _MOST_JOBS:
            return
        if (now := time.monotonic()) > self._spell_ends:
            self._is_busy = not self._is_busy
            self._spell_ends = now + self._spells.uniform(*_BUSY_SECONDS if self._is_busy else _IDLE_SECONDS)
        lacking, burst = team.pods[self._is_busy] - sum(not each.finished for each in pods), []
        while lacking > 0:
            burst.append(work := team.work(self._dice))
            lacking -= work["spec"].get("parallelism", 1)
        await asyncio.gather(*map(self._submit, burst))

    async def _submit(self, work: Json) -> None:
        api = self._users.get(dig(work, "metadata", "labels", USER), self._api)
        try:
            await api.create(self._placed(work, f"{self.team.namespace}-{next(self._numbers)}"))
        except KubeError as error:
            is_ours = "denied the request" in str(error) and "exceeded quota" in str(error)
            self._counts["pods that we refused" if is_ours else "creations that failed otherwise"] += 1
        else:
            self._counts[f"{work['kind']}s created"] += 1

    def _placed(self, manifest: Json, name: str) -> Json:
        return manifest | {
            "metadata": manifest["metadata"] | {"name": name, "namespace": self.team.namespace}
        }
