"""The CapacityReservations in `plan` and `status`."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console

from fleetshare.api.reservation import ReservationSpec
from fleetshare.cluster.cache.custom import Custom
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config import advance
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.queueing import inputs
from fleetshare.engine import resources, words
from fleetshare.engine.scheduler.view import Planned
from fleetshare.engine.simulator.driver import Simulation, Snapshot
from fleetshare.report import layout
from fleetshare.report.output import printable
from fleetshare.report.rows import ReservationRow


def row(subject: Custom[ReservationSpec], **figures: Any) -> ReservationRow:
    spec = subject.spec
    asked = resources.render(resources.parse(spec.resources))
    terms: dict[str, Any] = {"tenant": spec.tenant, "start": spec.start, "duration": spec.duration}
    return ReservationRow(name=subject.meta.name, resources=asked, **terms, **figures)


def planned(allocation: Allocation, found: Iterable[Planned], now: float) -> list[ReservationRow]:
    by_name, rows = {each.spec.name: each for each in found}, []
    for name, reading in allocation.reservations.items():
        if own := advance.standing(reading, by_name.get(name), now):
            message = " ".join(each.message for each in own.problems) or own.message
            verdict = {
                "ready": not own.problems,
                "reason": own.problems[0].reason if own.problems else "InForce",
            }
            figures = {"reserved": resources.render(own.reserved), "nodes": own.nodes, "message": message}
            rows.append(row(reading.subject, **verdict, **figures))
    return rows


def in_an_empty_cluster(state: State, allocation: Allocation, now: float) -> list[Planned]:
    if not allocation.reservations:
        return []
    selector = state.policy_spec.node_selector
    nodes = {name: (inputs.node(name, x), x.is_selected(selector)) for name, x in state.store.nodes.items()}
    (simulation := Simulation(Snapshot(inputs.rules(allocation, {}), nodes), now)).decide()
    return simulation.view.planned()


def show(console: Console, rows: Sequence[ReservationRow]) -> None:
    table = layout.table("RESERVATION", "TENANT", "START", "DURATION", "ASKS FOR", "HAS", "NODES")
    for each in rows:
        figures = (words.totals(resources.parse(x)) for x in (each.resources, each.reserved))
        table.add_row(
            *map(printable, (each.name, each.tenant, each.start, each.duration, *figures)),
            str(len(each.nodes)),
        )
    if rows:
        console.print()
        layout.show(console, table)
        layout.show_problems(console, rows)
