"""Kubernetes quantities as integers, in thousandths: the precision at which Kubernetes charges pods."""

import re
from functools import lru_cache

MILLI = 1000
MAX_LENGTH = 64

# Kubernetes parses `1e999999999`. Saturating far beyond any real amount keeps the arithmetic cheap.
_LARGEST_EXPONENT = 40
LARGEST: int = 10**_LARGEST_EXPONENT * MILLI
_FIGURES = 4 * MAX_LENGTH

# Also the pattern in the CRDs, so it keeps to what both Python and Go understand.
PATTERN = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"

_SYNTAX = re.compile(PATTERN)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ei": 60, "Pi": 50, "Ti": 40, "Gi": 30, "Mi": 20, "Ki": 10}
_LARGEST_BINARY = (2**63 - 1) * MILLI


class QuantityError(ValueError):
    """The value is not a quantity of zero or more."""


def parse(value: str | int | float) -> int:
    """Return `value` in thousandths, rounded up. It reads every spelling that Kubernetes stores."""
    is_long = isinstance(value, str) and len(value) > MAX_LENGTH
    return _parse(value) if is_long else _remembered(value)


def parse_in(value: str | int | float, unit: int) -> int:
    """Likewise, in parts of which `unit` make 1."""
    return _parse(value, unit)


def _parse(value: str | int | float, unit: int = MILLI) -> int:
    # Python refuses to write out an integer of thousands of digits.
    text = str(max(-LARGEST, min(value, LARGEST)) if isinstance(value, int) else value)
    if (match := _SYNTAX.fullmatch(text)) is None:
        raise QuantityError(
            f"{text[:MAX_LENGTH]!r} is not a quantity of zero or more; write it like 2, 500m, 1G or 6Gi"
        )
    whole, _, fraction = match[1].partition(".")
    figures, suffix, exponent = (whole + fraction).lstrip("0"), match[3] or "", -len(fraction)
    if rest := figures[_FIGURES:]:  # these matter only to the rounding
        figures, exponent = figures[:_FIGURES] + ("1" if rest.strip("0") else "0"), exponent + len(rest) - 1
    digits = int(figures or "0") * unit
    if suffix in _BINARY:
        return min(_scale(digits << _BINARY[suffix], exponent), _LARGEST_BINARY)
    exponent += _DECIMAL[suffix] if suffix in _DECIMAL else _exponent(suffix[1:])
    return min(_scale(digits, exponent), LARGEST)


_remembered = lru_cache(maxsize=4096, typed=True)(_parse)


def _exponent(text: str) -> int:
    """Kubernetes keeps the low 32 bits, so `8e-4294967296` is 8. No digit before the last 32 affects them."""
    number = int(text.lstrip("+-")[-32:]) * (-1 if text[0] == "-" else 1)
    return (number + 2**31) % 2**32 - 2**31


def _scale(digits: int, exponent: int) -> int:
    """Return digits * 10**exponent rounded up, without computing an absurd power."""
    power: int = 10 ** min(abs(exponent), 8 * MAX_LENGTH)
    return digits * power if exponent >= 0 else -(-digits // power)


def render(amount: int, *, binary: bool = False) -> str:
    """Write thousandths exactly, with the largest binary suffix that fits if `binary`."""
    whole, thousandths = divmod(amount, MILLI)
    if thousandths:
        return f"{amount}m"
    if binary and 0 < amount <= _LARGEST_BINARY:
        for suffix, bits in _BINARY.items():
            if whole % (1 << bits) == 0:
                return f"{whole >> bits}{suffix}"
    return str(whole)
