"""The fields of another tool's object, which remember whether they were carried over."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NoReturn, TypeVar

from fleetshare.api import validation
from fleetshare.engine import quantity
from fleetshare.files import manifests

_T = TypeVar("_T")
_Path = tuple[str | int, ...]

_LONGEST_VALUE = 120
_EMPTY: tuple[object, ...] = (None, "", {}, [])


@dataclass(eq=False)
class Record:
    """What has become of one object's fields."""

    label: str
    taken: set[_Path] = field(default_factory=set)
    known: dict[_Path, set[str]] = field(default_factory=dict)
    """The names that were looked for in each map."""
    remarks: dict[tuple[_Path, str], None] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Field:
    record: Record
    path: _Path
    value: object
    """None if it is absent."""

    def __str__(self) -> str:
        steps = (f"[{each}]" if isinstance(each, int) else f".{each[:320]}" for each in self.path)
        return "".join(steps).removeprefix(".")

    @property
    def is_set(self) -> bool:
        return self.value not in _EMPTY

    def __getitem__(self, name: str) -> "Field":
        self.record.known.setdefault(self.path, set()).add(name)
        return Field(self.record, (*self.path, name), self._as(dict, "a map of fields").get(name))

    def either(self, *names: str) -> "Field":
        """For a field that was renamed. The first name is today's."""
        return next((self[name] for name in names if self[name].is_set), self[names[0]])

    def names(self) -> list[str]:
        return list(self._as(dict, "a map"))

    def entries(self) -> list["Field"]:
        found = enumerate(self._as(list, "a list"))
        return [Field(self.record, (*self.path, index), each) for index, each in found]

    def text(self, pattern: str = ".*", cure: str = "") -> str:
        if not re.fullmatch(pattern, text := self._as(str, "text; put it in quotes"), re.DOTALL):
            self.refuse(f"{text[:70]!r} is not valid; {cure}" if text else f"missing; {cure}")
        return text

    def name(self, *, required: bool = True) -> str:
        if (required or self.is_set) and not manifests.is_name(self.text(".+", "give a name")):
            self.refuse(f"{self.text()[:70]!r} is not valid; use lower-case letters, digits, '-' and '.'")
        return self.text()

    def choice(self, *choices: str) -> str:
        """The first is the default."""
        if (text := self.text() or choices[0]) not in choices:
            self.refuse(f"{text[:70]!r} is not allowed; {validation.suggest(text, choices)}")
        return text

    def amount(self, unit: int = quantity.MILLI) -> int | None:
        if self.value is None:
            return None
        if isinstance(self.value, bool) or not isinstance(self.value, str | int | float):
            self.refuse("must be a quantity such as 2, 500m or 6Gi")
        try:
            return quantity.parse_in(self.value, unit)
        except quantity.QuantityError as error:
            self.refuse(str(error))

    def parsed(self, struct: type[validation.Spec]) -> validation.Spec:
        return validation.parse(struct, self.value, str(self))

    def refuse(self, fault: str) -> NoReturn:
        raise validation.InvalidError([f"{self}: {fault}"])

    def take(self) -> "Field":
        """It is carried over, with all that is below it."""
        self.record.taken.add(self.path)
        return self

    def leave(self, reason: str) -> None:
        """None of it is carried over, for this reason."""
        self.take().remark(reason)

    def remark(self, text: str) -> None:
        """It is not carried over exactly."""
        self.record.remarks[self.path, text] = None

    def left(self, defaults: Mapping[str, object]) -> Iterator[str]:
        """A line for each remark, and for each part that is set, not to its default, and not taken."""
        record = self.record
        for path, text in record.remarks:
            yield f"{record.label}: {Field(record, path, None)}: {text}"
        above = {path[:end] for path in record.taken for end in range(len(path))}
        for each in self._rest(above, defaults):
            yield f"{record.label}: {each}: {_show(each.value)} has no counterpart{each._slip()}"

    def _rest(self, above: set[_Path], defaults: Mapping[str, object]) -> Iterator["Field"]:
        """A part of which nothing was taken is listed whole."""
        if self.path in self.record.taken or not self.is_set or defaults.get(str(self)) == self.value:
            return
        below: Sequence[Field] = ()
        if isinstance(self.value, dict):
            if self.path in above or len(self.path) < 2 or any(k.startswith(f"{self}.") for k in defaults):
                below = [Field(self.record, (*self.path, key), each) for key, each in self.value.items()]
        elif isinstance(self.value, list) and self.path in above:
            below = self.entries()
        if not below:
            yield self
        for each in below:
            yield from each._rest(above, defaults)

    def _slip(self) -> str:
        name, known = str(self.path[-1]), self.record.known.get(self.path[:-1], set())
        cure = validation.suggest(name, sorted(known)) if known and name not in known else ""
        return f"; {cure}" if cure.endswith("?") else ""

    def _as(self, wanted: type[_T], words: str) -> _T:
        if self.value is None:
            return wanted()
        if not isinstance(self.value, wanted):
            self.refuse(f"{_show(self.value)} must be {words}")
        return self.value


def _show(value: object) -> str:
    pieces = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True).iterencode(value)
    text = "".join(islice(pieces, _LONGEST_VALUE + 1))
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
