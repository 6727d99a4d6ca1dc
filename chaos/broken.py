"""Run the product with deliberate faults, to show that the observer notices: `-m chaos.broken A,B ...`."""

import sys
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

from fleetshare.api.sharing import Users
from fleetshare.cli.main import main
from fleetshare.cluster.config import allocation
from fleetshare.cluster.ledger.meter import Meter
from fleetshare.cluster.queueing import gates, inputs
from fleetshare.install.rights import rule
from fleetshare.kube.kinds import POD, Json


class Breakage(NamedTuple):
    caught_by: str
    replaces: dict[str, Any]
    """By dotted name within the package."""
    rules: tuple[Json, ...] = ()
    """Rights that it needs, and that we do not ship."""


async def _delete(evictor: Any, pod: Any, *, dry_run: bool) -> bool:
    return dry_run or bool(await evictor._client.delete(POD, pod.name, pod.namespace))


async def _do_nothing(*_: object) -> None:
    pass


def _whole_limit(each: Any) -> dict[str, Any]:
    return dict(each.terms.limit)


_release, _count, _of_users, _tenant = gates.release, Meter.count, inputs._of_users, allocation._tenant


async def _release_some(client: Any, decided: Any, *rest: Any) -> None:
    if decided.pod.min_count == 1 or decided.pod.uid < "a":
        await _release(client, decided, *rest)


def _count_from_earlier(meter: Meter, start: int, *rest: Any) -> Any:
    return _count(meter, start - 3, *rest)


def _without_guarantee(*arguments: Any, **named: Any) -> Any:
    claim, outcome = _tenant(*arguments, **named)
    return replace(claim, guarantee={}), outcome


BREAKAGES = {
    # Every pod fits under every hard limit.
    "limit": Breakage("hard limits", {"engine.reservations.Book.excess": lambda *_: []}),
    # Each cluster takes the whole of a fleet limit for its part.
    "escrow": Breakage("fleet limits", {"api.fleet.Slice.limit": property(_whole_limit)}),
    # Every tenant seems far above its share.
    "share": Breakage(
        "evictions",
        {
            "engine.scheduler.queues.Queue.excess": lambda queue: dict.fromkeys(queue.used, 10**6),
            "engine.scheduler.victims.Reclaim._above": lambda *_: 10**6,
        },
    ),
    # Victims are deleted, whatever their budgets say.
    "budget": Breakage(
        "disruption budgets",
        {
            "cluster.cache.disruption.covering": lambda *_: (),
            "cluster.queueing.evictions.Evictor._evict": _delete,
        },
        (rule("", "pods", "delete"),),
    ),
    # No Job's backoffLimit is raised.
    "job": Breakage("Jobs", {"cluster.workloads.batch.sparing_patch": lambda *_: None}),
    # No Event is posted.
    "mute": Breakage("reasons", {"kube.events.Recorder.record": lambda *_, **__: None}),
    # No reservation is ever dropped.
    "reservation": Breakage(
        "reservations",
        {
            "cluster.limits.counting._shows_outcome": lambda *_: False,
            "cluster.limits.counting._ran_out": lambda *_: False,
        },
    ),
    # The hub writes no figures.
    "status": Breakage("statuses", {"fleet.hub.standings.Standing.fields": lambda *_: {}}),
    # A pod that has ended is left out of the ledger.
    "ledger": Breakage("ledger", {"cluster.cache.runs.Runs._note": lambda *_, **__: None}),
    # Each write of the ledger counts the last seconds of the one before again.
    "twice": Breakage("time counted twice", {"cluster.ledger.meter.Meter.count": _count_from_earlier}),
    # No user has a limit.
    "user": Breakage(
        "users' limits", {"cluster.queueing.inputs._of_users": lambda x: _of_users(x and Users())}
    ),
    # A pod is charged nothing for its claims.
    "claim": Breakage("claims", {"cluster.devices.charging.Devices.charged": lambda _, pod: pod}),
    # A CapacityReservation is planned, and covers no job.
    "booking": Breakage("capacity reservations", {"engine.scheduler.advance_use.cover": lambda *_: None}),
    # No tenant has a guarantee.
    "guarantee": Breakage("guarantees", {"cluster.config.allocation._tenant": _without_guarantee}),
    # The releases of some of a gang's pods are lost.
    "gang": Breakage("gangs", {"cluster.queueing.gates.release": _release_some}),
    # No job is resumed.
    "suspension": Breakage("suspensions", {"cluster.workloads.suspension.resume": _do_nothing}),
    # A leader that stops keeps its Lease.
    "lease": Breakage("takeovers", {"kube.leader.Elector._release": _do_nothing}),
}

if __name__ == "__main__":
    for name in sys.argv.pop(1).split(","):
        for target, replacement in BREAKAGES[name].replaces.items():
            mock.patch(f"fleetshare.{target}", replacement).start()
    main()
