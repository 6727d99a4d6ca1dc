"""Lines for people. Names and messages come from users, so control characters are never printed."""

import sys
from typing import NoReturn

FAILED, BAD_INPUT = 1, 2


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
