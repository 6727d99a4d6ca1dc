"""Lines for people. Names and messages come from users, so control characters are never printed."""

import re
import sys
from typing import NoReturn

FAILED, BAD_INPUT = 1, 2
_NOT_TEXT = r"true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]?[0-9]+"


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str, label: str = "warning") -> None:
    print(f"{label}: {printable(text)}", file=sys.stderr, flush=True)


def fail(text: str, status: int = FAILED) -> NoReturn:
    print("error:", *map(printable, text.split("\n")[:1]), file=sys.stderr)
    for line in text.split("\n")[1:]:
        print(f"  {printable(line)}", file=sys.stderr)
    sys.exit(status)


def as_cell(name: str) -> str:
    """For a spreadsheet, which would take it for a formula, a number, a date or a truth value."""
    is_text = re.match(r"[^\W\d]", name) and not re.fullmatch(_NOT_TEXT, name, re.IGNORECASE)
    return printable(name if is_text or not name else f"'{name}")
