"""The ways in which people write numbers and dates.

Most notations have a rival, since 1,234 and 01/02/2024 can each be read in two ways.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Literal

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.units import CURRENCIES, PERCENT, singular

_DAY = 86_400_000_000  # in microseconds
_SERIALS = (10_000, 100_000)  # a spreadsheet's day numbers from 1927 to 2173
SERIAL_RANGE = (30_000, 60_000)  # those from 1982 to 2064, which are likely without being asked for
SERIAL_1970 = 25_569  # 1 January 1970, as a spreadsheet counts days
LAST_SHORT_YEAR = 2049  # years of two digits are the hundred up to this one
_SLICE = 1 << 18  # the words that are parsed at once

_SIGNS = {"−": "-", "–": "-", "∞": "inf", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "}
_SIGNS |= {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,"}  # full-width forms
# A decimal mark that cannot be a thousands separator, as the one in 1.234 could.
_DECIMAL_MARK = r"(?-u)^[+-]?(0?{0}\d|\d{{4,}}{0}|\d+{0}(\d{{1,2}}|\d{{4,}}|\d*[eE][+-]?\d+)$)"
_SYMBOL = re.compile(f"[{CURRENCIES}{PERCENT}]")
_SUFFIX = re.compile(r"(?<=\d)(?:\s|(?=°))([^\W\d][^\s\d]{0,7}|°[CF]?)$")
_JOINED_SUFFIX = re.compile(r"(?<=\d)\s?([^\W\d][^\s\d]{0,7}|°[CF]?)$")  # as in 5kg
# Several of these in a column are mixed units. Other words may be names, as in 2020 Spring.
_MEASURES = re.compile(
    r"(?i)[kcmµ]?(g|m|l|s|w|wh|j|v|pa|hz|cal)|[kmgt]i?b|t|tonne|lb|oz|in|ft|yd|mi|mile|gal|mph|km/h"
    r"|m/s|sec|second|min|minute|h|hr|hour|day|week|month|yr|year|°[cf]|usd|eur|gbp|jpy|chf|cad|aud"
)
_DOMINANT = 0.75  # a suffix on this share of the words is their unit, whatever the others have
_CLOCK = (
    r"(?i)(?:^|[T ])([0-2]?[0-9]):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?\s?(?:([ap])m)?"
    r" ?(?:Z|UTC|GMT|([+-])([0-9]{2}):?([0-9]{2})?)?$"
)
_DURATION = r"^(-?)([0-9]{1,7}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
_WEEKDAY = r"(?i-u)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
# Each shape of date, and its format once the separators are spaces. In a format, {} stands for
# the day and the month in the notation's order. With points between them, the day comes first.
_DATES = {
    r"\d{4}[-/.]\d\d?[-/.]\d\d?": "%Y %m %d",
    r"\d\d?[-/]\d\d?[-/]\d{4}": "{} %Y",
    r"\d\d?[-/]\d\d?[-/]\d\d": "{} %y",
    r"\d\d?\.\d\d?\.\d{4}": "%d %m %Y",
    r"\d\d\.\d\d\.\d\d": "%d %m %y",
    r"\d\d?\.?[- ][a-z]{3,9},?[- ]\d{4}": "%d %B %Y",
    r"\d\d?[- ][a-z]{3,9}[- ]\d\d": "%d %B %y",
    r"[a-z]{3,9}\.? \d\d?,? \d{4}": "%B %d %Y",
    r"[a-z]{3,9}[- ]\d{4}": "%B %Y",
    r"[a-z]{3}-\d\d": "%B %y",
    r"\d\d?[-/]\d{4}": "%m %Y",
    r"\d{4}[-/]\d\d": "%Y %m",
}


@attrs.frozen
class Notation:
    """One way to read words as numbers."""

    name: str
    kind: Literal["number", "date"]
    _parse: Callable[[pl.Series], pl.Series]

    def read(self, words: pl.Series, unit: str = "") -> Array:
        """The value of each word, or NaN if it is not written in this way."""
        slices = (words.slice(start, _SLICE) for start in range(0, len(words), _SLICE))
        return np.concatenate(
            [self._parse(_without_unit(some, unit)).to_numpy() for some in slices]
        )


def unit_of(words: list[str], expected: str | None = None, *, joined: bool = False) -> str:
    """The commonest currency or percent sign of these words, or else the unit that most have.

    The `expected` unit wins if any word has it. A `joined` unit needs no space before it.
    """
    symbols = Counter(_SYMBOL.findall("".join(words)))
    suffixes = map((_JOINED_SUFFIX if joined else _SUFFIX).search, words)
    counts = symbols or Counter(suffix[1] for suffix in suffixes if suffix)
    units = set(map(singular, counts))
    if expected and singular(expected) in units:
        return expected
    if not symbols and 2 * counts.total() <= len(words):
        return ""
    [(unit, count)] = counts.most_common(1)
    mixed = len(units) > 1 and all(map(_MEASURES.fullmatch, units))
    plain = symbols or joined or len(counts) == 1 or count >= _DOMINANT * len(words)
    return unit if plain or mixed else ""


def _without_unit(words: pl.Series, unit: str) -> pl.Series:
    if not unit:
        return words
    if unit == PERCENT:  # divided as a decimal, which gives the very number that a workbook stores
        return words.str.replace(r"\s*%", "e-2")
    sign = pl.escape_regex(singular(unit))
    if unit in CURRENCIES:  # accountants write zero as a dash
        words = words.str.replace(rf"^({sign}\s*[-–—]|[-–—]\s*{sign})$", "0")
    plural = "s?" if singular(f"{singular(unit)}s") == singular(unit) else ""
    return words.str.replace(rf"\s*{sign}{plural}\s*", "")


def cast_numbers(words: pl.Series, notation: str) -> pl.Series:
    """The value of each word that has only digits, a sign, an exponent and the decimal mark."""
    if notation == COMMA.name:  # swapped, so that a point makes a word invalid
        words = words.str.replace_many({",": ".", ".": ","})
    return words.cast(pl.Float64, strict=False)


def proven_notation(words: pl.Series, may_have_decimal_commas: bool) -> str:
    """The name of the decimal mark that these words must have, or "" if they leave it open."""
    for mark, notation in ((".", POINT), (",", COMMA)):
        if any_has(words, _DECIMAL_MARK.format(f"[{mark}]")):
            return notation.name
    return POINT.name if not may_have_decimal_commas and any_has(words, r"\.") else ""


def any_has(words: pl.Series, pattern: str) -> bool:
    """Whether any word has a pattern. The first few mostly settle that."""
    return any(own.str.contains(pattern).any() for own in (words.head(100), words))


def _numbers(words: pl.Series, *, decimal: str, thousands: str) -> pl.Series:
    """Strip the signs and separators that people write, and cast what is left."""
    text = words.str.replace_many(_SIGNS)
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")  # as accountants write
    group = f"[{thousands} ']"
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    valid = text.str.contains(rf"(?i-u)^[+-]?(({whole})([{decimal}]\d*)?(e[+-]?\d+)?|inf\w*)$")
    notation = COMMA if decimal == "," else POINT
    return cast_numbers(text.str.replace_all(group, ""), notation.name).set(~valid, None)


def _dates(words: pl.Series, *, order: str) -> pl.Series:
    text = words.str.replace(_CLOCK, "").str.replace(_WEEKDAY, "")
    text = text.str.replace(r"(?i-u)\bsept\b", "Sep")
    days = pl.repeat(None, len(words), dtype=pl.Date, eager=True)
    for shape, layout in _DATES.items():
        fits = text.str.contains(f"(?i-u)^{shape}$")
        if fits.any():
            spaced = text.str.replace_all(r"[-/., ]+", " ")
            if "%y" in layout:
                spaced = spaced.str.replace(r" ([5-9]\d)$", " 19${1}").str.replace(
                    r" (\d\d)$", " 20${1}"
                )
            dates = spaced.str.to_date(layout.format(order).replace("%y", "%Y"), strict=False)
            # Where 2012-13 is no month, 2011-12 is a season too.
            if layout not in ("%Y %m", "%m %Y") or not dates.filter(fits).has_nulls():
                days = dates.zip_with(fits, days)
    return in_days(days.cast(pl.Int64) * _DAY + _clock(words).fill_null(0))


def _times(words: pl.Series) -> pl.Series:
    """Times of day, and durations such as 36:00, in days."""
    sign, *parts = words.str.extract_groups(_DURATION).struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    lasting = (1e6 * (60 * (60 * hours + minutes) + seconds.fill_null(0))).round().cast(pl.Int64)
    of_day = _clock(words).set(words.str.replace(_CLOCK, "") != "", None)
    return in_days((-lasting).zip_with((sign == "-").fill_null(False), lasting).fill_null(of_day))


def _clock(words: pl.Series) -> pl.Series:
    """The time of day at the end of each word, in microseconds of UTC."""
    parts = words.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        pl.nth(j).cast(pl.Float64) for j in (0, 1, 2, 5, 6)
    )
    half, sign = pl.nth(3).str.to_lowercase(), pl.nth(4)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    zone = (60 * zone_hour + zone_minute.fill_null(0)) * pl.when(sign == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + minute - zone.fill_null(0)) + second.fill_null(0)
    return parts.select((1e6 * seconds).round().cast(pl.Int64)).to_series()


def digit_dates(numbers: Array) -> Array:
    """Days since 1970 for numbers like 20240131, 202401, 2024 or 20240131093000, or else NaN.

    A number of five digits is a spreadsheet's count of days.
    """
    unique, inverse = np.unique(numbers, return_inverse=True)
    digits = pl.Series(unique).cast(pl.String).str.extract(r"^(\d{4}(?:\d\d){0,5})\.0$")
    start_of_year = pl.lit("00000101000000")
    full = pl.select(digits + start_of_year.str.slice(digits.str.len_chars())).to_series()
    times = full.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    is_serial = (unique >= _SERIALS[0]) & (unique < _SERIALS[1])
    days = np.where(is_serial, unique - SERIAL_1970, in_days(times.dt.epoch("us")).to_numpy())
    return days[inverse]


def in_days(microseconds: pl.Series) -> pl.Series:
    """A count of microseconds as a count of days."""
    # NumPy divides exactly. polars multiplies by the reciprocal, so whole days would not be whole.
    return pl.Series(microseconds.to_numpy() / _DAY)


POINT = Notation("decimal point", "number", partial(_numbers, decimal=".", thousands=","))
COMMA = Notation("decimal comma", "number", partial(_numbers, decimal=",", thousands="."))
DAY_FIRST = Notation("day first", "date", partial(_dates, order="%d %m"))
MONTH_FIRST = Notation("month first", "date", partial(_dates, order="%m %d"))
TIME = Notation("time of day", "number", _times)
DIGITS = "digits only"
"""The name of the notation that `digit_dates` reads."""

RIVALS = {
    (POINT, COMMA): r"^[^\pL]*(?:[eE][+-]?[0-9]+|\s\D+|°.?)?$|(?i)^.?inf",
    (
        DAY_FIRST,
        MONTH_FIRST,
    ): r"(?-u)^\w+[-/., ]+(\w+[-/., ]+\d|\d{4}$)|^(\d{4}|[A-Za-z]{3})[-/]\d\d$",
    (TIME,): r"^-?[0-9]+:[0-9]",
}
"""Each group of rivals, and a pattern that quickly rules out words of other kinds."""
