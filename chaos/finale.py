"""After the faults. Once no pod ends, what was promised comes by the product's doing or not at all."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial

from chaos import teams
from chaos.bookings import Bookings
from chaos.observer.observer import Observer
from chaos.site import Site, insist
from fleetshare.demo import rig
from fleetshare.kube.kinds import DISRUPTION_BUDGET, POD, Json

_PATIENCE_SECONDS = 180
_JOB_GAP_SECONDS, _SEEN_SECONDS = 3, 2


async def await_job_controller(site: Site, observer: Observer) -> None:
    """Its watches can lag a minute after an outage, and room is kept meanwhile for a resumed Job's pods."""
    await _create(site, [teams.empty_job("first-sign-of-life")])
    jobs = observer.views[site.name].jobs

    def has_ended() -> bool:
        return any(each.pod.namespace == teams.CANARIES and not each.left for each in jobs.values())

    await _until(f"a Job to end in {site.name}", has_ended)


async def call_in_promises(site: Site, bookings: Bookings, observer: Observer) -> None:
    """The teams with a guarantee and a reservation want more of it, in a cluster that is full."""
    bookings.end()
    await insist(lambda: site.api.delete(DISRUPTION_BUDGET, "web", "service"))  # it may keep a loan
    start = await bookings.last_starts
    pods = [
        POD.new(f"promised-{i}", namespace, **teams.template(1, None))
        for namespace in (teams.GUARANTEED, teams.BOOKED)
        for i in range(2)
    ]
    await _create(site, pods)
    due = max(start, time.time() + _SEEN_SECONDS)

    def are_answered() -> bool:
        return time.time() > due and not observer.awaits_promises(site.name)

    jobs = asyncio.create_task(_start_jobs(site))
    try:
        await _until(f"promised pods in {site.name}", are_answered)
    finally:
        jobs.cancel()


async def make_room(site: Site, observer: Observer) -> None:
    """For all that waits, so that no job has cause to stay suspended or in part."""
    await _create(site, [teams.SPARE_NODE])

    def have_started() -> bool:
        has_node = len(observer.views[site.name].all("nodes")) > len(teams.NODES)
        return has_node and not observer.awaits_jobs(site.name)

    await _until(f"the jobs of {site.name} to start", have_started)


async def _start_jobs(site: Site) -> None:
    """After an outage, reclaim waits for a minute unless it sees a new Job start."""
    for number in itertools.count():
        await _create(site, [teams.empty_job(f"sign-of-life-{number}")])
        await asyncio.sleep(_JOB_GAP_SECONDS)


async def _create(site: Site, manifests: Sequence[Json]) -> None:
    await asyncio.gather(*(insist(partial(site.api.create, each)) for each in manifests))


async def _until(what: str, is_so: Callable[[], bool]) -> None:
    await rig.until(what, lambda: asyncio.sleep(0.1, is_so()), _PATIENCE_SECONDS)
