"""Read the time column, and notice a table that has one but was not told of it."""

import re
from collections.abc import Iterable
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from lltk.core.arrays import LARGEST, Array
from lltk.core.errors import LltkError
from lltk.core.schemas import Column, Schema
from lltk.core.times import written
from lltk.tables.cells import NumberCells, RawColumn, TextCells
from lltk.tables.notations import DIGITS, digit_dates
from lltk.tables.table import Indices

_QUARTER = re.compile(r"(?i)(?P<year>\d{4})[- /]?q(?P<n>[1-4])|q(?P<m>[1-4])[- /]?(?P<last>\d{4})")
_WEEK = re.compile(r"(?i)(\d{4})[- ]?w(\d\d?)")
_MONTH = re.compile(r"(?i)(\d{4})[- ]?(?:m(\d\d?)|([a-z]{3,9}))")
_ZONE = r"\d:\d\d(?::[\d.]+)?\s?(?:[aApP][mM])? ?([+-])(\d\d):?(\d\d)?$"
_DIGIT_DATES = (190_001, 210_000), (19_000_101, 21_000_000)  # yyyymm and yyyymmdd
_TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(t|(time(stamp)?|date(time)?|period|hour|day|week|month|quarter|year|yr|wave)s?"
    r"|ds)($|[\W_])"
)
_PANEL_PERIODS = 4  # the least that a typical task of a panel has
_DISTINCT = 0.9  # the least share of a panel's rows that are alone in their task and period


def prepare_time(column: RawColumn) -> Array:
    """Make a time column's cells ready to parse. Return each row's offset from UTC, in days."""
    cells, source = column.cells, column.source
    if isinstance(cells, NumberCells):
        low, high = np.fmin.reduce(cells.values), np.fmax.reduce(cells.values)
        in_range = any(start <= low and high < stop for start, stop in _DIGIT_DATES)
        if in_range and not column.expected and not np.isnan(digit_dates(cells.values)).any():
            column.expected = Column(column.name, "date", notation=DIGITS)
            column.note(f"{low:.0f} is read as a date. {column.kind_option('number')} stops that.")
        offsets = source.utc_offsets(column.index)
        if offsets is None:
            return np.zeros(len(cells.values))
        return offsets if source.kept is None else offsets[source.kept]
    words = cells.words
    if words.str.contains(r"(?i)^(\d{4}[- /]?[a-z]+\d{0,2}|q\d[- /]?\d{4})$").any():
        words = pl.Series([_as_date(word) for word in words], dtype=pl.String)
    column.cells = TextCells(words, cells.codes)
    sign, hours, minutes = words.str.extract_groups(_ZONE).struct.unnest()
    zones = (hours.cast(pl.Float64) + minutes.cast(pl.Float64).fill_null(0) / 60).fill_null(0) / 24
    return np.where((sign == "-").fill_null(False), -zones.to_numpy(), zones.to_numpy())[
        cells.codes
    ]


def _as_date(word: str) -> str:
    """The first day of a period written like 2024 Q1, 2024-W05, 2024M03 or 2024 Mar."""
    if found := _QUARTER.fullmatch(word):
        return f"{found['year'] or found['last']}-{3 * int(found['n'] or found['m']) - 2:02}-01"
    if found := _WEEK.fullmatch(word):
        try:
            return date.fromisocalendar(int(found[1]), int(found[2]), 1).isoformat()
        except ValueError:
            return word
    if found := _MONTH.fullmatch(word):
        return f"{found[1]}-{found[2]:0>2}-01" if found[2] else f"{found[3]} {found[1]}"
    return word


def read_time(column: RawColumn) -> tuple[Array, Column]:
    """Each row's time, and the column for the schema."""
    cells, expected = column.cells, column.expected
    if isinstance(cells, TextCells):
        cell = column.first(cells.filled_rows())
        raise cell.error(f"{cell} is no time. Times are numbers, dates or timestamps.")
    if (missing := ~(np.abs(cells.values) < LARGEST)).any():
        raise column.first(missing).error("the cell has no time. Every row needs one.")
    if expected and expected.kind != cells.kind:
        cell = column.first(~missing)
        raise cell.error(f"this is a {cells.kind}, and the time should be a {expected.kind}.")
    ends = (written(end, cells.kind == "date") for end in (cells.values.min(), cells.values.max()))
    column.description = "from {} to {}".format(*ends)
    found = Column(column.name, cells.kind, notation=cells.notation, unit=cells.unit)
    return cells.values, expected if expected and not column.declared else found


def checked_seasons(seasons: Any, like: Schema | None) -> tuple[float, ...] | None:
    """The seasons that the user named, or else the first table's. None infers them."""
    if seasons is None:
        return like.seasons if like else None
    lengths = list(seasons) if isinstance(seasons, Iterable) else [seasons]
    if not all(isinstance(n, Real) and (n == 1 or 2 <= float(n) < LARGEST) for n in lengths):
        raise LltkError(
            f"A season is a number of periods: 2 or more, or 1 for none. Not {seasons!r}."
        )
    chosen = tuple(sorted({float(n) for n in lengths if n != 1}))
    if like and chosen != like.seasons:
        raise LltkError(
            "These seasons differ from those of the first table. "
            "Leave --season out to go on with those, or start again with a new state."
        )
    return chosen


def panel_column(X: Array, columns: tuple[Column, ...], tasks: Indices) -> str | None:
    """The name of a feature that looks like the time of a panel.

    It holds dates or is named like a time, and each task has about one row for each of its values.
    """
    count = int(tasks.max()) + 1
    if len(tasks) < _PANEL_PERIODS * count:
        return None
    likely = [(c.kind != "date", j) for j, c in enumerate(columns) if _may_be_time(c)]
    for _, j in sorted(likely):
        if not np.isnan(X[:, j]).any():
            pairs = pl.DataFrame({"task": tasks, "time": X[:, j]}).n_unique()
            shared = pl.Series(X[:, j]).n_unique() <= len(tasks) / 2 or columns[j].kind == "date"
            if shared and pairs >= _DISTINCT * len(tasks):
                return columns[j].name
    return None


def _may_be_time(column: Column) -> bool:
    return column.kind == "date" or (
        column.kind != "boolean" and bool(_TIME_NAME.search(column.name))
    )
