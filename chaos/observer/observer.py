"""Feed every site's streams to the checks."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from chaos.observer import journal, limits, recount
from chaos.observer.disruptions import Budgets, Jobs
from chaos.observer.evictions import Evictions
from chaos.observer.findings import Findings
from chaos.observer.fleet import FleetLimits
from chaos.observer.gangs import Gangs
from chaos.observer.ledger import Ledger
from chaos.observer.objects import Json
from chaos.observer.promises import Promises
from chaos.observer.source import NO_ANSWER, Source
from chaos.observer.suspensions import Suspensions
from chaos.observer.takeovers import Takeovers
from chaos.observer.users import UserLimits
from chaos.observer.view import Change, View

HUB = "hub"
SETTLE_SECONDS = 75
"""A reservation that came to nothing lasts about 45 s."""

_OF_THE_HUB = ("fleetallocators",)
_OF_A_CLUSTER = (
    *("namespaces", "nodes", "sharepolicies", "quotaallocators", *limits.KINDS),
    *("capacityreservations", "poddisruptionbudgets", "jobs", "pods"),
)
_FOLLOWED = (*_OF_A_CLUSTER, "leases", "usagerecords", "events")
_GATED, _RESERVED = "gated pods at rest", "changes of a limit that held reservations"


class _Checks(NamedTuple):
    hard_limits: limits.HardLimits
    user_limits: UserLimits
    jobs: Jobs
    evictions: Evictions
    budgets: Budgets
    promises: Promises
    gangs: Gangs
    suspensions: Suspensions
    ledger: Ledger


class Observer:
    def __init__(
        self, sources: Mapping[str, Source], findings: Findings, note: Callable[[str], None], slack: float
    ) -> None:
        self.findings = findings
        self.views = {site: View(site) for site in sources}
        self.takeovers = Takeovers(findings, slack)
        self._sources, self._note = sources, note
        clusters = {site: view for site, view in self.views.items() if site != HUB}
        self._fleet = FleetLimits(
            self.views[HUB], clusters, lambda site, ns: sources[site].items("pods", ns), findings
        )
        self._checks = {
            site: _Checks(
                limits.HardLimits(view, findings),
                UserLimits(view, findings),
                Jobs(view, findings),
                Evictions(view, findings),
                Budgets(view, findings),
                Promises(view, findings),
                Gangs(view, findings),
                Suspensions(view, findings),
                Ledger(site, findings),
            )
            for site, view in clusters.items()
        }
        findings.need(recount.RESERVATIONS, _RESERVED)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._fleet.run())
            for site, source in self._sources.items():
                for kind in _OF_THE_HUB if site == HUB else _FOLLOWED:
                    hear = partial(self._listed, site, kind), partial(self._happened, site, kind)
                    group.create_task(source.follow(kind, *hear))

    def awaits_promises(self, site: str) -> bool:
        return self._checks[site].promises.is_waiting

    def awaits_jobs(self, site: str) -> bool:
        return self._checks[site].gangs.is_waiting or self._checks[site].suspensions.is_waiting

    async def settle(self) -> None:
        """Call this once the faults have stopped. It ends when two recounts in a row find nothing amiss."""
        deadline, clean = time.monotonic() + SETTLE_SECONDS, 0
        complaints, gated = [(recount.STATUSES, "the API servers gave no answer")], 0
        while clean < 2 and (clean or time.monotonic() < deadline):
            await asyncio.sleep(1)
            with suppress(*NO_ANSWER):
                hub, *clusters = [await self._fresh(site) for site in (HUB, *self._checks)]
                complaints = [each for view in clusters for each in recount.of_cluster(view)]
                complaints += recount.of_hub(hub, clusters)
                gated = sum(pod.gated for view in clusters for pod in view.pods.values())
                self._note(f"recount: {complaints}")
            clean = 0 if complaints else clean + 1
        self.findings.need(recount.REASONS, _GATED)
        self.findings.counts[_GATED] = gated
        for check, text in complaints:
            self.findings.violated(check, text, time.monotonic())

    async def finish(self) -> None:
        await self._fleet.suspects.join()
        for checks in self._checks.values():
            checks.ledger.finish()
            checks.hard_limits.finish()
            checks.jobs.finish()
            checks.budgets.finish()
        self.takeovers.finish()

    async def _fresh(self, site: str) -> View:
        view = View(site)
        for kind in _OF_THE_HUB if site == HUB else (*_OF_A_CLUSTER, "resourcequotas"):
            view.replace(kind, await self._sources[site].items(kind), 0)
        waiting = {pod.namespace for pod in view.in_line_or_running() if pod.gated}
        view.replace("events", [e for ns in waiting for e in await self._sources[site].reasons(ns)], 0)
        return view

    def _listed(self, site: str, kind: str, items: list[Json]) -> None:
        self.findings.counts["gaps in a stream of pods"] += kind == "pods" and bool(self.views[site].pods)
        for change in self.views[site].replace(kind, items, time.monotonic()):
            self._see(site, change)

    def _happened(self, site: str, kind: str, event: str, manifest: Json) -> None:
        self._see(site, self.views[site].apply(kind, event, manifest, time.monotonic()))

    def _see(self, site: str, change: Change) -> None:
        self._note(journal.line(site, change))
        self.findings.counts["changes seen"] += 1
        self.findings.counts[_RESERVED] += "reservations" in change.manifest.get("status", {})
        self.takeovers.see(site, change)
        self._fleet.see(change)
        for check in self._checks.get(site, ()):
            check.see(change)
