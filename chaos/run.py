"""One run: set up, let the load and the faults loose, let all settle, and gather what was found."""

import asyncio
import random
import shutil
import time
from collections import Counter
from collections.abc import Coroutine, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import aiohttp

from chaos import finale, health, schedule, teams
from chaos.bookings import Bookings
from chaos.broken import BREAKAGES
from chaos.faults import Injector
from chaos.kubelets import Kubelets
from chaos.load import Load
from chaos.observer.findings import Findings
from chaos.observer.observer import HUB, Observer
from chaos.observer.source import Source
from chaos.site import Site
from chaos.summary import Outcome
from fleetshare.demo import rig
from fleetshare.sandbox import control_plane
from fleetshare.sandbox.programs import SandboxError

# Without its cache an API server serves watches from etcd, and only then does a compaction end them.
_API_FLAGS = {HUB: (), "c1": (), "c2": ("--watch-cache=false",)}
_HEAD_START_SECONDS = 2
_RUSH_SECONDS = 2
_OVERTIME_SECONDS = 20  # for the load, if outages have left a check with nothing to look at


class Run:
    def __init__(self, seed: int, minutes: float, broken: list[str], logs: Path, slack: float) -> None:
        self._slack = slack
        self._seed, self._seconds, self._logs = seed, minutes * 60, logs
        self._program = ["-m", "chaos.broken", ",".join(broken)] if broken else ["-m", "fleetshare"]
        self._rules = [rule for each in broken for rule in BREAKAGES[each].rules]
        self._began = time.monotonic()
        self._sites: list[Site] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._faults: Counter[str] = Counter()

    async def play(self, programs: Path) -> Outcome:
        async with AsyncExitStack() as stack:
            self._journal = stack.enter_context((self._logs / "journal").open("w"))
            await self._install(programs, stack)
            stack.callback(self._keep_logs)
            session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), read_bufsize=2**20)
            await stack.enter_async_context(session)
            sources = {
                each.name: Source(session, each.plane.server, each.admin_tls()) for each in self._sites
            }
            observer = Observer(sources, Findings(self._say), self._note, self._slack)
            async with asyncio.TaskGroup() as self._group:
                outcome = await self._direct(observer)
                for task in self._tasks:
                    task.cancel()
        return outcome

    async def _install(self, programs: Path, stack: AsyncExitStack) -> None:
        async def site(name: str) -> Site:
            plane = await stack.enter_async_context(control_plane.start(programs, _API_FLAGS[name]))
            return Site(name, plane, stack)

        async with asyncio.TaskGroup() as group:
            starting = [group.create_task(site(name)) for name in _API_FLAGS]
        hub, *clusters = self._sites = [each.result() for each in starting]
        async with asyncio.TaskGroup() as group:
            installed = group.create_task(hub.install_hub(self._program))
            for each in clusters:
                group.create_task(each.install_agent(self._program, hub, installed))
        for each in self._sites:
            for manifest in teams.FLEET if each is hub else (*teams.NODES, *teams.DEVICES, teams.POLICY):
                await each.api.create(manifest)
            for user in () if each is hub else teams.USERS:
                await each.log_in(user)
        for each in clusters if self._rules else ():
            await each.grant(self._rules)

    async def _direct(self, observer: Observer) -> Outcome:
        findings, clusters = observer.findings, self._sites[1:]
        replicas = [each for site in self._sites for each in site.replicas]
        doctor = health.Health(replicas, findings)
        kubelets = [Kubelets(each.api, observer.views[each.name]) for each in clusters]
        loads = [
            Load(team, site, observer.views[site.name], self._seed, findings.counts)
            for site in clusters
            for team in teams.TEAMS
        ]
        bookings = {each: Bookings(each, self._seed) for each in clusters}
        findings.need("hard limits", "pods that we refused")
        self._spawn([observer.run(), doctor.run(), *(e.run() for e in kubelets), *(e.run() for e in loads)])
        self._spawn(each.probe(site.balancer) for site in self._sites for each in site.replicas)
        try:
            await asyncio.gather(*map(self._start_replicas, self._sites))
            await _set_up(loads)
            self._spawn(each.run() for each in bookings.values())
            for borrowers in (True, False):
                for load in loads:
                    load.is_working |= load.team.borrows_first == borrowers
                await asyncio.sleep(_HEAD_START_SECONDS)
            await self._inject(observer)
            self._say("the faults have stopped")
            deadline = time.monotonic() + _OVERTIME_SECONDS
            while findings.idle and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
            for load in loads:
                load.rush()
            await asyncio.gather(*(finale.await_job_controller(each, observer) for each in clusters))
            for each in kubelets:
                each.finishes_pods = False  # so that those that wait go on waiting
            await asyncio.gather(_set_up(loads), asyncio.sleep(_RUSH_SECONDS))
            for load in loads:
                load.is_working = False
            await asyncio.gather(*(finale.call_in_promises(*each, observer) for each in bookings.items()))
            self._say("the promises have been called in")
            await observer.settle()
            self._say("all is at rest")
            await asyncio.gather(*(finale.make_room(each, observer) for each in clusters))
        except* SandboxError as stuck:
            for error in stuck.exceptions:
                findings.violated("progress", str(error), time.monotonic())
        await observer.finish()
        self._say("the end")
        findings.need("faults", "writes delivered late", "watches that expired", "429s", "500s")
        for link in (link for each in replicas for link in each.links):
            findings.counts.update(link.counts)
        return Outcome(self._began, self._faults, findings, observer.takeovers.seconds, doctor.finish())

    async def _start_replicas(self, site: Site) -> None:
        first, second = site.replicas
        first.is_spared = self._seconds >= health.JUDGED_FROM_MINUTES * 60
        first.start()
        if first.is_spared:  # it is to have led before its size is first taken
            await rig.until(f"a leader in {site.name}", site.holder)
        second.start()
        await site.leader()

    async def _inject(self, observer: Observer) -> None:
        sites, cores = {each.name: each for each in self._sites}, asyncio.Lock()
        ends_at = time.monotonic() + self._seconds
        async with asyncio.TaskGroup() as group:
            for number, lane in enumerate(schedule.plan(self._seed, list(sites)[1:], self._seconds)):
                dice = random.Random(f"{self._seed}/lane/{number}")
                injector = Injector(
                    sites[lane.site], dice, observer.takeovers, cores, self._faults, self._say
                )
                group.create_task(injector.run(lane, ends_at))

    def _spawn(self, work: Iterable[Coroutine[Any, Any, None]]) -> None:
        self._tasks += map(self._group.create_task, work)

    def _note(self, text: str) -> None:
        clock = f"{time.strftime('%H:%M:%S', time.gmtime())} {time.monotonic() - self._began:7.2f}"
        print(clock, text, file=self._journal)

    def _say(self, text: str) -> None:
        self._note(f"** {text}")
        print(f"{time.monotonic() - self._began:7.1f} s  {text}", flush=True)

    def _keep_logs(self) -> None:
        for site in self._sites:
            for name, process in site.plane.processes.items():
                shutil.copy(process.log, self._logs / f"{site.name}-{name.removeprefix(f'{site.name}-')}.log")


async def _set_up(loads: list[Load]) -> None:
    await rig.until(
        "every team to be Ready", lambda: asyncio.sleep(0.1, all(each.is_set_up for each in loads))
    )
