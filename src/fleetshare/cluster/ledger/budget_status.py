"""What the status and the Events of a budget's owner say. The hub's say the same."""

from typing import Any

from fleetshare.cluster.cache.custom import Custom
from fleetshare.engine import resources, words
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.usage import HOUR, Spent, Standing
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Json, Kind, seconds, timestamp

WARNING_PERCENT = 80
_LEAST_SHIFT_SECONDS = 60


def figures(standing: Standing | None, old: Json | None, now: float) -> Json | None:
    """`old`, unless they have moved by a hundredth of the budget, or by a tenth of the time that is left."""
    if standing is None:
        return None
    spent = {key: int(standing.spent.get(key, 0) * MILLI / HOUR) for key in standing.budget.hours}
    new: Json = {"gpuHours": resources.render(standing.budget.hours), "spent": resources.render(spent)}
    new["resets"] = timestamp(standing.resets)
    if ends := standing.runs_out(now):
        new["runsOut"] = timestamp(ends)
    if (
        old is None
        or any(old.get(x) != new[x] for x in ("gpuHours", "resets"))
        or _percents(old) != _percents(new)
    ):
        return new
    before = seconds(old.get("runsOut"))
    is_near = abs(before - ends) < max(_LEAST_SHIFT_SECONDS, (ends - now) / 10) if ends else not before
    return old if is_near else new


def announce(
    events: Recorder,
    kind: Kind,
    subject: Custom[Any],
    standing: Standing | None,
    old: Json | None,
    now: float,
) -> None:
    """Once its status, which had `old`, has been written."""
    if standing is None or (new := figures(standing, old, now)) is None:
        return
    before = _percents(old) if old and old.get("resets") == new["resets"] else {}
    budget, after = standing.budget, _percents(new)

    def passing(mark: int) -> dict[str, int]:
        return {key: n for key, n in budget.hours.items() if before.get(key, 0) < mark <= after[key]}

    if hours := passing(100):
        text = words.budget_spent(Spent(budget.owner, hours, budget.stops, now, standing.resets))
        events.record(kind, subject.meta, "BudgetSpent", text, warning=True)
    elif hours := passing(WARNING_PERCENT):
        ends = standing.runs_out(now)
        rate = f"At the present use it runs out at {words.moment(ends)}, and it" if ends else "It"
        percent = min(after[key] for key in hours)
        text = f"{budget.owner} has spent {percent}% of its budget of {words.hours(hours)}."
        text += f" {rate} is renewed at {words.moment(standing.resets)}."
        events.record(kind, subject.meta, "BudgetLow", text, warning=True)


def as_shown(standing: Standing, subject: Custom[Any]) -> Standing:
    shown = subject.status.get("budget", {})
    spent = resources.parse(shown.get("spent", {})) if seconds(shown.get("resets")) == standing.resets else {}
    return standing._replace(spent={key: n * HOUR / MILLI for key, n in spent.items()})


def _percents(shown: Json) -> dict[str, int]:
    spent, hours = (resources.parse(shown.get(each, {})) for each in ("spent", "gpuHours"))
    return {key: 100 * spent[key] // n if n else 100 for key, n in hours.items() if key in spent}
