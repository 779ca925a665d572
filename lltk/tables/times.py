"""Read each row's time, from one column or from several, in UTC and on a local clock."""

import re
from collections.abc import Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import LARGEST, Array
from lltk.core.days import utc_offsets
from lltk.core.schemas import Column
from lltk.core.times import HOUR, written
from lltk.tables import calendars
from lltk.tables.cells import NumberCells, RawColumn, TextCells, renumbered
from lltk.tables.notations import DIGITS
from lltk.tables.time_parts import combined
from lltk.tables.words import canonical_text

FORMAT_ADVICE = "Say how it is written with `date_format=`, as in %d/%m/%Y or %Y%V."

_ZONE = r"\d:\d\d(?::[\d.]+)?\s?(?:[aApP][mM])? ?(?:([+-])(\d\d):?(\d\d)?|Z|UTC|GMT)$"
_SPAN = r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$"  # how pandas writes a week
_ISO = r"^\d{4}-\d\d-\d\d($|[ T]\d)"  # also how a workbook's or a frame's dates are spelt
# The unit of a time column without times of day, and of one that is written in local time.
_WHOLE_DAYS, _LOCAL = "day", "local time"
_NUMBER_NOTATIONS = (
    *(calendars.MONTHS, calendars.QUARTERS, calendars.EPOCH),
    *(calendars.WEEKS, calendars.SUNDAY_WEEKS),
)


@attrs.frozen(eq=False)
class Times:
    """Each row's time in UTC and on a local clock, and what the schema says of them."""

    utc: Array
    local: Array
    column: Column
    parts: tuple[Column, ...]
    zone: str | None


def prepare_times(columns: Sequence[RawColumn], date_format: str | None) -> Sequence[RawColumn]:
    """Read what only time columns hold, such as 1Q24. Return the columns that are left to parse."""
    if date_format and (len(columns) > 1 or not _is_standard(columns[0], date_format)):
        _read_formatted(columns, date_format)
        return []
    for column in columns:
        if isinstance(column.cells, TextCells):
            _prepare_words(column)
        else:
            _prepare_numbers(column, column.cells)
    return columns


def read_times(
    columns: Sequence[RawColumn], first: Column | None, date_format: str | None, zone: str | None
) -> Times:
    """The times of parsed columns. `first` is the first table's time, if this is a later one."""
    column, parts = columns[0], tuple[Column, ...]()
    if len(columns) > 1 and not date_format:
        column, parts = combined(columns, first)
    elif len(columns) > 1:
        parts = tuple(Column(part.name, "date") for part in columns)
    cells, expected = column.cells, first or (None if parts else column.expected)
    if isinstance(cells, TextCells):
        cell = column.first(cells.filled_rows())
        raise cell.error(f"{cell} is no time that lltk knows. {FORMAT_ADVICE}")
    if (missing := ~(np.abs(cells.values) < LARGEST)).any():
        raise column.first(missing).error("the cell has no time. Every row needs one.")
    if expected and expected.kind != cells.kind:
        cell = column.first(~missing)
        raise cell.error(f"this is a {cells.kind}, and the time should be a {expected.kind}.")
    times, offsets, unit = cells.values, column.utc_offsets, cells.unit
    if cells.kind == "date" and offsets is None and not (times % 1).any():
        unit = _WHOLE_DAYS
    elif offsets is not None and offsets.any():
        unit = _LOCAL
    found = first or Column(
        " and ".join(part.name for part in columns), cells.kind, notation=cells.notation, unit=unit
    )
    if zone and cells.kind != "date":
        raise column.error(f"it holds plain numbers, which have no time zone. {FORMAT_ADVICE}")
    if zone and not found.unit == unit == _WHOLE_DAYS:
        if offsets is None and found.unit == _LOCAL:
            times = times - utc_offsets(times - utc_offsets(times, zone), zone)
        elif offsets is None:
            _check_not_local(column, times, zone)
        offsets = utc_offsets(times, zone)
    ends = (written(end, cells.kind == "date") for end in (times.min(), times.max()))
    description = "from {} to {}".format(*ends)
    for part in columns:
        part.description = description
    zone = zone or column.source.zone(column.index)
    return Times(times, times if offsets is None else times + offsets, found, parts, zone)


def _check_not_local(column: RawColumn, times: Array, zone: str) -> None:
    """Times without a zone are taken for UTC, unless they skip the hour that local clocks skip."""
    distinct = np.unique(times)
    gaps = np.diff(distinct)
    if len(gaps) and (step := np.median(gaps)) < 1.5 * HOUR:
        before = distinct[:-1][np.abs(gaps - step - HOUR) < step / 2]
        offset = utc_offsets(before - 1, zone)
        if (utc_offsets(before + step - offset, zone) > offset).any():
            raise column.error(
                f"its times skip the hour that clocks in {zone} skip, so they are local already. "
                "Leave `zone=` out: it is for times in UTC."
            )
    column.note(f"its times name no zone, and are taken for UTC. Seasons follow {zone}.")


def _notation(column: RawColumn) -> str:
    return column.expected.notation if column.expected else ""


def _prepare_numbers(column: RawColumn, cells: NumberCells) -> None:
    source, notation = column.source, _notation(column)
    if (offsets := source.utc_offsets(column.index)) is not None:
        column.utc_offsets = offsets if source.kept is None else offsets[source.kept]
    filled = np.isfinite(cells.values)
    if cells.kind == "date" or not filled.any():
        return
    if column.expected is None or (column.declared and column.expected.kind == "date"):
        notation = calendars.guess_numbers(np.unique(cells.values[filled])) or ""
        if notation and not column.declared:
            first = cells.values[filled][:1]
            meaning = written(calendars.read_numbers(first, notation).days[0], dates=True)
            column.note(
                f"{first[0]:.15g} is read as the date {meaning} ({notation}). "
                f"`date_format=` reads it otherwise, and {column.kind_option('number')} reads it "
                "as a number."
            )
    if notation in (*_NUMBER_NOTATIONS, DIGITS):
        days = calendars.read_numbers(np.where(filled, cells.values, np.nan), notation).days
        if (invalid := filled & np.isnan(days)).any():
            cell = column.first(invalid)
            raise cell.error(f"{cell.text} is not a date ({notation}). {FORMAT_ADVICE}")
        column.cells = NumberCells(days, "date", notation)
        column.utc_offsets = np.zeros(len(days)) if notation == calendars.EPOCH else None


def _prepare_words(column: RawColumn) -> None:
    starts = column.text.words.str.replace(_SPAN, "${1}")
    cells = column.cells = attrs.evolve(column.text, words=starts).deduplicated()
    if cells.words.str.contains(r"^[0-9]+(\.[0-9]+)?$").all() and len(cells.words):
        numbers = NumberCells(cells.words.cast(pl.Float64).to_numpy()[cells.codes])
        column.cells = numbers
        _prepare_numbers(column, numbers)
    elif periods := calendars.read_labels(cells.words, _notation(column)):
        _take(column, periods, f"is no period like the others. {FORMAT_ADVICE}")
    elif cells.words.str.contains(_ZONE).any():
        sign, hours, minutes = cells.words.str.extract_groups(_ZONE).struct.unnest()
        size = (hours.cast(pl.Float64) + minutes.cast(pl.Float64).fill_null(0) / 60).fill_null(0)
        signs = np.where((sign == "-").fill_null(False), -1, 1)
        column.utc_offsets = (signs * size.to_numpy() / 24)[cells.codes]


def _is_standard(column: RawColumn, date_format: str) -> bool:
    """Whether a column has ISO dates, which need no format, and the format is for others."""
    words = column.text.words
    return bool(words.str.contains(_ISO).all()) and not re.match("%Y-%d", date_format)


def _read_formatted(columns: Sequence[RawColumn], date_format: str) -> None:
    """Read the columns' cells, joined by spaces, into the first."""
    column = columns[0]
    words, codes = canonical_text(column.text.words), column.text.codes
    for text in (other.text for other in columns[1:]):
        first, pairs = renumbered(codes.astype(np.int64) * len(text.words) + text.codes)
        words = (
            words.gather(codes[first]) + " " + canonical_text(text.words).gather(text.codes[first])
        )
        codes = pairs
    if len(columns) == 1 and "%H" in date_format:  # where midnight keeps its time
        words = column.text.words
    column.cells = TextCells(words, codes)
    periods, offsets = calendars.read_formatted(words.to_list(), date_format, _notation(column))
    column.utc_offsets = None if offsets is None else offsets[codes]
    _take(column, periods, f"does not fit the date format {date_format!r}.")


def _take(column: RawColumn, periods: calendars.Periods, problem: str) -> None:
    cells = column.text
    if (strays := np.isnan(periods.days) & ~cells.missing).any():
        cell = column.first_with(strays)
        raise cell.error(f"{cell} {problem}")
    column.cells = NumberCells(periods.days[cells.codes], "date", periods.notation)
