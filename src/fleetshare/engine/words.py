"""Amounts as a researcher says them: "8 H100s", "3 GPUs", "6Gi of memory". Resource keys are for JSON."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal

from fleetshare.engine import resources
from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.engine.usage import Spent

_LONGEST_BYTES = len("102400Mi")


def rounded_bytes(amount: int) -> str:
    size, suffix = amount / MILLI, ""
    for larger in ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"):
        if size >= 1024:
            size, suffix = size / 1024, larger
    return f"{size:.1f}".removesuffix(".0") + suffix


def number(key: str, amount: int) -> str:
    if resources.is_bytes(name := _resource(key)):
        exact = resources.render_one(name, amount)
        return exact if len(exact) <= _LONGEST_BYTES else rounded_bytes(amount)
    return str(amount // MILLI) if not amount % MILLI else f"{(Decimal(amount) / MILLI).normalize():f}"


def noun(key: str, amount: int = 0) -> str:
    """What follows that number."""
    name, s = _resource(key), "s" * (amount != MILLI)
    plain, model = resources.plain(name), resources.model_name(name)
    if resources.is_bytes(name):
        return f"of {name}"
    if plain == "gpu" or plain in resources.WHOLE_GPUS:
        return f"GPU{s} of other models" if model == "other" else f"{model.upper() or 'GPU'}{s}"
    if resources.is_gpu(plain):
        return f"{plain.partition('/')[2]} GPU{s}" + f" of model {model}" * bool(model)
    return {"cpu": f"CPU{s}", "pods": f"pod{s}"}.get(name, name)


def amount(key: str, count: int) -> str:
    return f"{number(key, count)} {noun(key, count)}"


def amounts(found: Amounts, names: Iterable[str] | None = None) -> str:
    """Devices first, and of those only the models where there are any."""
    keys = resources.finest(found if names is None else (name for name in names if name in found))
    keys.sort(key=devices_first)
    return listing([amount(key, found[key]) for key in keys]) or "nothing"


def nouns(keys: Iterable[str]) -> str:
    """With no figures: "H100s and memory"."""
    ordered = sorted(resources.finest(keys), key=devices_first)
    return listing([noun(key).removeprefix("of ") for key in ordered]) or "room"


def totals(found: Amounts) -> str:
    """Each resource, with as much of it as names a model: "8 GPUs (2 H100s) and 16 CPUs"."""

    def of(key: str) -> str:
        models = [amount(each, found[each]) for each in sorted(resources.models_of(key, found))]
        return amount(key, found[key]) + f" ({listing(models)})" * bool(models)

    keys = [key for key in found if key == resources.plain(key) or resources.plain(key) not in found]
    return listing([of(key) for key in sorted(keys, key=devices_first)]) or "nothing"


def listing(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def be(key: str, count: int) -> str:
    return "is" if count == MILLI or resources.is_bytes(_resource(key)) else "are"


def duration(seconds: float) -> str:
    unit, size = next((each for each in (("h", 3600), ("min", 60)) if seconds >= 2 * each[1]), ("s", 1))
    return f"{round(seconds / size, 1):g} {unit}"


def time_mark(at: float) -> str:
    """Stands for the time until then, or since, in a text that is read later."""
    return f"\x1f{round(at)}\x1f"


def as_of(text: str, now: float) -> str:
    return re.sub("\x1f([0-9]{1,12})\x1f", lambda mark: duration(round(abs(int(mark[1]) - now))), text)


def hours(found: Amounts) -> str:
    """As in "100 GPU-hours and 20 H100-hours"."""
    return listing([f"{number(key, n)} {noun(key, MILLI)}-hours" for key, n in found.items()])


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC")


def budget_spent(budget: Spent) -> str:
    renewal = f"which is renewed at {moment(budget.until)}"
    return f"{budget.owner} has spent its budget of {hours(budget.hours)}, {renewal}."


def user_title(name: str) -> str:
    return f"user {name}" if name else "the unknown user"


def devices_first(key: str) -> tuple[bool, str]:
    return not resources.is_device(_resource(key)), key


def _resource(key: str) -> str:
    """Also of a hard limit's key."""
    return key.removeprefix("requests.").removeprefix("limits.")
