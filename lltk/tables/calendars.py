"""The ways in which people write periods: 1Q24, FY2023, 2025-W53, 201801, or by a format.

Each period is read as its first day, in days since 1970, or as NaN if it is written otherwise.
A fiscal year is placed at the calendar year that it is named after, which keeps order and spacing.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.times import WEEK
from lltk.tables.notations import DIGITS, LAST_SHORT_YEAR, SERIAL_1970, SERIAL_RANGE, digit_dates

MONTHS, QUARTERS, SPLIT_YEARS = "year and month", "year and quarter", "split years"
WEEKS, SUNDAY_WEEKS, EPOCH = "year and week", "year and week from Sunday", "seconds since 1970"
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_PER_YEAR = {"h": 2, "s": 2, "q": 4, "t": 4, "m": 12, "p": 12, "w": 53, "c": 53, "k": 53}
_YEAR = r"(?P<prefix>fy|cy|yr|x)? ?'?(?P<year>\d{4}|\d\d)(?:[-/–](?P<next>\d{4}|\d\d))?"
_PART = (
    r"(?:(?P<unit>quarter|qtr|week|wk|[ck]w|[hsqtmpw])\.? ?(?P<n>\d\d?)|(?P<m>\d)(?P<after>[hqt]))"
)
_LABELS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/_, ]*{_PART}",
        rf"{_PART}[-/_, ]*{_YEAR}",
        rf"(?=fy|cy|yr|x\d{{4}}|\d{{4}}[-/–]\d{{4}}|\d{{4}} \[){_YEAR}(?: \[yr\d{{4}}\])?",
        rf"(?P<year>\d{{4}})[- ]?(?P<month>{'|'.join(MONTH_NAMES)})[a-z]*",
    )
]
_YEAR_AND_NUMBER = re.compile(r"(\d{4})[-/–](\d\d)")
_YEARS = 1900, 2100
_EPOCH_RANGE = 6e8, 4.2e9  # from 1989 to 2103
_SAMPLE = 50  # the words that show whether a column has labels


class Periods(NamedTuple):
    """Days since 1970, and the name of the notation, by which a later table is read alike."""

    days: Array
    notation: str


def month_starts(year: Array, part: Array, per_year: int = 12) -> Array:
    """The first day of each year's month, or of its quarter or half, counted from 1."""
    valid = np.isin(part, np.arange(1, per_year + 1)) & (year >= 1) & (year < 10_000)
    months = np.where(valid, 12 * (year - 1970) + (part - 1) * (12 // per_year), 0)
    return np.where(
        valid, months.astype(np.int64).astype("M8[M]").astype("M8[D]").view("i8"), np.nan
    )


def week_starts(year: Array, week: Array, notation: str = "") -> Periods:
    """The first day of each year's week. Week 1 has 4 January, as in ISO 8601.

    Weeks begin on Sunday, as in health statistics, if only that calendar has each week 53. A week
    0 or 53 that the calendar lacks is put between its neighbours, so that it stays a period.
    """

    def first_weeks(start: int) -> tuple[Array, Array]:
        fourths = (month_starts(own, np.ones_like(year)) + 3 for own in (year, year + 1))
        this, following = (fourth - (fourth - start) % WEEK for fourth in fourths)
        return this, following

    def has_them(start: int) -> bool:
        this, following = first_weeks(start)
        return not ((week == 53) & (following - this < 53 * WEEK)).any()

    monday, sunday = 4, 3  # the first of each in 1970
    if notation not in (WEEKS, SUNDAY_WEEKS):
        notation = SUNDAY_WEEKS if has_them(sunday) and not has_them(monday) else WEEKS
    this, following = first_weeks(monday if notation == WEEKS else sunday)
    days = np.clip(this + WEEK * (week - 1), this - 2, following - 4)
    return Periods(np.where(np.isin(week, np.arange(54)), days, np.nan), notation)


def full_years(years: Array) -> Array:
    """Years of two digits, with their century."""
    return np.where(years < 100, LAST_SHORT_YEAR - (LAST_SHORT_YEAR - years) % 100, years)


def is_label(word: str) -> bool:
    """Whether a word names a period as `read_labels` reads them."""
    return bool(_YEAR_AND_NUMBER.fullmatch(word)) or _label(word) is not None


def read_labels(words: pl.Series, notation: str) -> Periods | None:
    """Distinct words as periods, or None if most are none. `notation` is the first table's."""
    sample = words.head(_SAMPLE).to_list()
    if 2 * sum(map(is_label, sample)) <= len(sample):
        return None
    if all(map(_YEAR_AND_NUMBER.fullmatch, sample)):
        pair = words.str.extract_groups(f"^{_YEAR_AND_NUMBER.pattern}$").struct.unnest()
        year, part = pair.cast(pl.Float64, strict=False).to_numpy().T
        return _year_and_number(year, part, notation)
    year, part, per_year = np.array([_label(word) or (np.nan,) * 3 for word in words], float).T
    year = full_years(year)
    days, notation = week_starts(year, np.where(per_year == 53, part, np.nan), notation)
    for count in (1, 2, 4, 12):
        days = np.where(per_year == count, month_starts(year, part, count), days)
    return Periods(days, notation if (per_year == 53).any() else "")


def _label(word: str) -> tuple[int, int, int] | None:
    """A period's year, its number in the year, and the count of such periods in a year."""
    for pattern in _LABELS:
        if found := pattern.fullmatch(word.lower()):
            parts = found.groupdict()
            year, unit = int(parts["year"]), parts.get("unit") or parts.get("after")
            if parts.get("next") and (int(parts["next"]) - year) % 100 != 1:
                return None
            if month := parts.get("month"):
                return year, MONTH_NAMES.index(month) + 1, 12
            return (
                (year, int(parts["n"] or parts["m"]), _PER_YEAR[unit[0]]) if unit else (year, 1, 1)
            )
    return None


def _year_and_number(year: Array, part: Array, notation: str) -> Periods:
    """2011-12 is a month, a week or a split year, whichever all the others can be too."""
    if notation not in (MONTHS, WEEKS, SUNDAY_WEEKS, SPLIT_YEARS):
        known, has_high = ~np.isnan(part), np.nanmax(part) > 12
        if (part == (year + 1) % 100)[known].all() and (has_high or known.sum() > 1):
            notation = SPLIT_YEARS
        elif not has_high:
            notation = MONTHS
        elif _is_even(weeks := week_starts(year, part)) and (part > 12).sum() > 1:
            return weeks
        else:  # the odd one is a slip among months, or the user must say what is meant
            notation = MONTHS
    if notation == SPLIT_YEARS:
        return Periods(month_starts(year, (part - year) % 100, 1), notation)
    if notation == MONTHS:
        return Periods(month_starts(year, part), notation)
    return week_starts(year, part, notation)


def read_numbers(values: Array, notation: str) -> Periods:
    """Numbers as the times that they stand for in this notation."""
    if notation == DIGITS:
        return Periods(digit_dates(values), notation)
    if notation == EPOCH:  # or milliseconds, microseconds or nanoseconds
        thousands = np.floor(np.log10(np.maximum(values / _EPOCH_RANGE[0], 1)) / 3)
        return Periods(values / 1000**thousands / 86_400, notation)
    base = 10 if notation == QUARTERS else 100
    digits = np.where(values < _YEARS[1], values * base, values)  # 2018.01 is 201801
    year, part = np.divmod(np.round(digits, 6), base)
    if notation != QUARTERS:
        backward = _year_last(values)
        is_backward = (values < 54) | ((values > 10_000) & (values < 130_000))
        year, part = np.where(is_backward, backward, (year, part))
    if notation in (MONTHS, QUARTERS):
        return Periods(month_starts(year, part, 12 if notation == MONTHS else 4), notation)
    return week_starts(year, part, notation)


def _year_last(values: Array) -> tuple[Array, Array]:
    """The year and the month or week of numbers like 01.2018 and 012018."""
    part, year = np.divmod(np.round(np.where(values < 54, values * 10_000, values), 6), 10_000)
    return np.where((year >= _YEARS[0]) & (year < _YEARS[1]) & (year % 1 == 0), year, np.nan), part


def guess_numbers(values: Array) -> str | None:
    """The notation in which these distinct numbers, in rising order, are all times, if any."""
    low, high = values[0], values[-1]

    def spans(scale: float, ends: tuple[float, float] = _YEARS) -> bool:
        return bool(ends[0] * scale <= low and high < ends[1] * scale)

    has_digits = any(spans(10**digits) for digits in (2, 4, 6, 8, 10)) or spans(1, SERIAL_RANGE)
    if has_digits and not np.isnan(digit_dates(values)).any():
        return DIGITS
    if any(spans(1000**power, _EPOCH_RANGE) for power in range(4)):
        return EPOCH
    is_decimal = spans(1) and (values % 1 > 0).all()
    years = _year_last(values)[0]  # 1.2 and 2.2 are no months of 2000
    is_backward = high < 130_000 and not np.isnan(years).any() and (years != 2000).any()
    for notation, scale in ((QUARTERS, 10), (MONTHS, 100), ("", 100)):
        if is_decimal or spans(scale) or (is_backward and scale == 100):
            periods = read_numbers(values, notation)
            if not np.isnan(periods.days).any() and _is_even(periods):
                return periods.notation
    return None


def _is_even(periods: Periods) -> bool:
    """Whether most periods follow directly on another, and no year breaks off early."""
    step = {MONTHS: 31, QUARTERS: 92}.get(periods.notation, WEEK)
    gaps = np.diff(np.unique(periods.days[~np.isnan(periods.days)]))
    return bool(
        len(gaps) and np.median(gaps) <= 4 * step and 2 * (gaps > 8 * step).sum() < len(gaps)
    )


def read_formatted(
    words: Sequence[str], layout: str, notation: str
) -> tuple[Periods, Array | None]:
    """Words as times in a `strptime` format, and their offsets from UTC if it has any.

    A week needs no weekday. `%q` is a quarter, `%s` counts seconds since 1970, and the format
    `serial` counts days as a spreadsheet does.
    """
    if layout in ("%s", "serial"):
        values = pl.Series(words, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
        days = values / 86_400 if layout == "%s" else values - SERIAL_1970
        return Periods(days, ""), np.zeros(len(days)) if layout == "%s" else None
    if re.fullmatch(r"%[YG]\.%[mVUW]", layout) and any(".0" in word for word in words):
        words = [word.ljust(len("2018.10"), "0") for word in words]  # it was stored as a number
    has_weekday, suffix = re.search("%[uwaA]", layout), ""
    counted = re.search("%q" if has_weekday else "%[qV]", layout)
    if counted:  # strptime reads the count as a day of the year
        layout = layout.replace(counted[0], "%j").replace("%G", "%Y")
    elif (week := re.search("%[UW]", layout)) and not has_weekday:
        layout, suffix = layout + " %w", " 0" if week[0] == "%U" else " 1"
    moments = list(map(partial(_moment, layout=layout), (word + suffix for word in words)))

    def each(value: Callable[[datetime], float]) -> Array:
        return np.array([value(moment) if moment else np.nan for moment in moments], np.float64)

    if counted:
        year, part = each(lambda own: own.year), each(lambda own: own.timetuple().tm_yday)
        if counted[0] == "%V":
            return week_starts(year, part, notation), None
        return Periods(month_starts(year, part, 4), ""), None
    local = each(lambda own: own.replace(tzinfo=UTC).timestamp())
    if "%z" not in layout:
        return Periods(local / 86_400, ""), None
    utc = each(datetime.timestamp)
    return Periods(utc / 86_400, ""), (local - utc) / 86_400


def _moment(word: str, layout: str) -> datetime | None:
    with suppress(ValueError, re.error):
        moment = datetime.strptime(word, layout)
        is_late = "%y" in layout and moment.year > LAST_SHORT_YEAR
        return moment.replace(year=moment.year - 100) if is_late else moment
    return None
