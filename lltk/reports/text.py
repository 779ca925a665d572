"""Numbers and users' text, written for people."""

import math
import re
from collections.abc import Sequence

import attrs

from lltk.reports.flags import for_reader

# Control characters, line separators, overrides of the writing direction, lone surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_PLAIN_POWERS = range(-7, 15)  # of ten, in numbers that are written out
_FULL_DIGITS, _TRAILING_ZEROS = 9, re.compile(r"(?:\.|(\.\d*[1-9]))0+\b")


@attrs.frozen(kw_only=True)
class Section:
    """A table under a `title`, with the header as its first row, and sentences to follow it.

    The first column holds names, and the last so many hold `words`. The others hold figures.
    """

    title: str
    rows: list[list[str]]
    remarks: list[str] = attrs.field(factory=list)
    words: int = 0


def printable(text: str) -> str:
    """The text on one line, with each control character spelled out, as in `\\x1b`.

    While a command runs, it names options by their flags.
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], for_reader(text))


def shortened(text: str, length: int) -> str:
    """Printable text of at most this length. Names often differ at the end, so that stays."""
    text, tail = printable(text), length // 3
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def number(value: float | None, digits: int = 4) -> str:
    """So many significant digits, or no fraction. Only extreme sizes get a power of ten.

    Examples
    --------
    >>> [number(value) for value in (0.5, 2743012345.6, 0.00002, 2.743e22)]
    ['0.5000', '2,743,012,346', '0.00002000', '2.743×10^22']
    """
    if value is None:
        return "-"
    if not value or not math.isfinite(value):
        return str(value) if value else "0"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if int(exponent) not in _PLAIN_POWERS:
        return f"{mantissa}×10^{int(exponent)}"
    return f"{value:,.{max(digits - 1 - int(exponent), 0)}f}"


def in_full(value: float) -> str:
    """A round number with just the digits that it has, as in `2.5` and `1,200`."""
    return _TRAILING_ZEROS.sub(r"\1", number(value, _FULL_DIGITS))


def percent(share: float) -> str:
    """A share in per cent, with enough digits to show the sign of a small one."""
    value = 100 * share
    return f"{number(value, 1)}%" if abs(value) < 0.1 else f"{value:,.{int(abs(value) < 1000)}f}%"


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in `1 task` and `1,200 tasks`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ("; " if any("," in name for name in names) else ", ").join(names[:most]) + more


def capitalised(text: str) -> str:
    """The text with a capital first letter. Unlike `str.capitalize`, it keeps any others."""
    return text[:1].upper() + text[1:]
