"""Search, sort and cut a list to one page, as the page's address says."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeAlias, TypeVar

from fleetshare.engine.quantity import MILLI
from fleetshare.engine.resources import Amounts
from fleetshare.kube.kinds import Json

PAGE = 50
_MOST_WORDS = 8

Query: TypeAlias = Mapping[str, str]
Numbers: TypeAlias = dict[str, float]
"""In cores, bytes or devices."""


class Searchable(Protocol):
    @property
    def text(self) -> str:
        """All that it is found by, as `words` makes it."""


_T = TypeVar("_T")
_S = TypeVar("_S", bound=Searchable)


def matching(lists: Mapping[str, Sequence[_S]], query: Query) -> Mapping[str, Sequence[_S]]:
    """A word like `user/ana` finds only that name if any row has it, and otherwise those that begin so."""
    for word in query.get("q", "").lower().split()[:_MOST_WORDS]:
        lists, whole = _having(lists, word), f" {word} "
        if "/" in word and any((exact := _having(lists, whole)).values()):
            lists = exact
    return lists


def _having(lists: Mapping[str, Sequence[_S]], text: str) -> dict[str, Sequence[_S]]:
    return {name: [each for each in rows if text in each.text] for name, rows in lists.items()}


def page(
    query: Query,
    name: str,
    rows: Sequence[_T],
    show: Callable[[_T], object],
    keys: Mapping[str, Callable[[_T], Any]] | None = None,
    size: int = PAGE,
) -> Json:
    """`sort.NAME` is a key, with a minus for descending, and `page.NAME` counts from 1."""
    sort, number = query.get(f"sort.{name}", ""), query.get(f"page.{name}", "")
    if keys and (key := keys.get(sort.removeprefix("-"))):
        rows = sorted(rows, key=key, reverse=sort.startswith("-"))
    pages = max(1, -(-len(rows) // size))
    start = size * (min(pages, int(number)) - 1 if re.fullmatch("[1-9][0-9]{0,8}", number) else 0)
    shown = list(map(show, rows[start : start + size]))
    return {"name": name, "rows": shown, "count": len(rows), "start": start, "size": size}


def natural(text: str) -> str:
    """By this, team-2 sorts before team-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), text.lower())


common = lru_cache(maxsize=20_000)(natural)
"""Likewise, for texts that many rows have."""


def numbers(amounts: Amounts) -> Numbers:
    return {name: amount / MILLI for name, amount in amounts.items()}


def words(parts: Iterable[str]) -> str:
    return f" {' '.join(parts)} ".lower()
