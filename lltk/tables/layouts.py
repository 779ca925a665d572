"""What the options and the first table say of a table's time, and of where its tasks are."""

import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, TypeVar

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import LARGEST, Array
from lltk.core.days import time_zone
from lltk.core.errors import LltkError
from lltk.core.schemas import Layout, Schema
from lltk.tables import calendars
from lltk.tables.cells import NumberCells, RawColumn
from lltk.tables.features import describe_numbers, finite_values
from lltk.tables.frames import FrameSource
from lltk.tables.identifiers import is_key
from lltk.tables.notations import DAY_FIRST, MONTH_FIRST
from lltk.tables.roles import Roles
from lltk.tables.times import Times, read_times
from lltk.tables.words import name_key

T = TypeVar("T")

SUM_UNITS = ("hour", "day", "week", "month", "quarter", "year")
SERIES, VALUE, TIME = "series", "value", "time"
"""What the task, the target and the time are called where no column names them."""

_COUNTED = r"(?i)^(?:d|day|t|period|week|wk|month)[ _]?([0-9]{1,5})$"  # a header such as d_1
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|average|avg|mean)\b.*")


@attrs.frozen
class Plan:
    """The options of `read_tasks` that a schema remembers, checked and filled in from `like`."""

    layout: Layout
    task: tuple[str, ...]
    time: tuple[str, ...]
    seasons: tuple[float, ...] | None
    date_format: str | None
    zone: str | None
    sum_by: str | None

    @property
    def is_timed(self) -> bool:
        return bool(self.time) or self.layout == "periods in columns"


def plan_for(
    like: Schema | None,
    *,
    task: Any,
    target: str | None,
    time: Any,
    seasons: Any,
    date_format: str | None,
    zone: str | None,
    sum_by: str | None,
) -> Plan:
    """Which columns are named decides the layout, and a later table has that of the first."""
    key, times = _names(task, "task", "each row's task"), _names(time, "time", "its time")
    layout: Layout = like.layout if like else "rows"
    if like is None and times and not key:
        layout = "series in columns" if target is None else "one series"
    elif like is None and target is None and key and not times:
        layout = "periods in columns"
    elif like is None and target is None and key:
        raise LltkError("Say which column to predict, with `target=`.")
    given = {"task": key, "target": target is not None, "time": times}
    for option in _UNNAMED[layout]:
        if given[option]:
            raise LltkError(f"The first table had {layout}, and no {option} column. Leave it out.")
    if "task" not in _UNNAMED[layout] and not (key := key or (like.task_columns if like else ())):
        raise LltkError(
            "Say which column names each row's task, with `task=`: its name, or a list of "
            "names. For one series, name its time with `time=`."
        )
    if like and "time" not in _UNNAMED[layout]:
        times = times or like.time_columns
    if sum_by not in (None, *SUM_UNITS):
        raise LltkError(f"`sum_by=` takes {', '.join(SUM_UNITS)}, not {sum_by!r}.")
    if zone is not None:
        time_zone(zone)
    if date_format is not None and not re.search("%[YyGs]|^serial$", str(date_format)):
        raise LltkError(f"The date format {date_format!r} has no year. Write one like %d/%m/%Y.")
    plan = Plan(
        layout,
        key,
        times,
        _agreed("seasons", _checked_seasons(seasons), like, like.seasons if like else None),
        date_format or (like.date_format if like else None),
        _agreed("zone", zone, like, like.zone if like else None),
        _agreed("sum_by", sum_by, like, like.sum_by if like else None),
    )
    for option, value in (("Seasons need", seasons), ("A zone needs", zone), ("Sums need", sum_by)):
        if value is not None and not plan.is_timed:
            raise LltkError(f"{option} a time column. Name it with `time=`.")
    return plan


_UNNAMED = {
    "rows": (),
    "one series": ("task",),
    "series in columns": ("task", "target"),
    "periods in columns": ("target", "time"),
}


def _names(columns: Any, option: str, what: str) -> tuple[str, ...]:
    names = columns if isinstance(columns, list | tuple) else [] if columns is None else [columns]
    if any(np.ndim(name) for name in names):
        raise LltkError(
            f"Say which column names {what}, with {option}=: its name, or a list of names."
        )
    return tuple(dict.fromkeys(map(str, names)))


def _agreed(option: str, given: T | None, like: Schema | None, first: T | None) -> T | None:
    if given is not None and like and like.time and given != first:
        had = "none" if first is None else repr(first)
        raise LltkError(
            f"`{option}={given!r}` differs from the first table, which had {had}. "
            f"Leave `{option}=` out to go on as before, or start again with a new state."
        )
    return first if given is None else given


def _checked_seasons(seasons: Any) -> tuple[float, ...] | None:
    if seasons is None:
        return None
    lengths = list(seasons) if isinstance(seasons, Iterable) else [seasons]
    if not all(isinstance(n, Real) and (n == 1 or 2 <= float(n) < LARGEST) for n in lengths):
        raise LltkError(
            f"A season is a number of periods: 2 or more, or 1 for none. Not {seasons!r}."
        )
    return tuple(sorted({float(n) for n in lengths if n != 1}))


def assign_values(roles: Roles, plan: Plan, others: Iterable[str]) -> list[RawColumn]:
    """Make targets of the columns that may be series or periods, but for the `others`."""
    taken = set(map(name_key, others))
    columns = [c for c in roles.columns if c.name and not c.role and name_key(c.name) not in taken]
    if plan.layout == "periods in columns":
        for column in columns:
            if _SUMMARY.fullmatch(column.name):
                roles.assign(column.index, "left out", "a summary of the periods")
        are_times = _are_times([column.name for column in columns], plan.date_format)
        columns = [column for column, is_time in zip(columns, are_times, strict=True) if is_time]
        if len(columns) < (1 if roles.like else 2):
            raise roles.source.error(
                "say which column to predict, with `target=`. Only a table whose headers "
                "are times, such as 2023 or Jan-24, needs none."
            )
    for column in columns:
        column.role = "target"
    return columns


def numeric_series(roles: Roles, columns: Sequence[RawColumn]) -> list[RawColumn]:
    """Those of the loaded columns that hold numbers. In a first table, the others are features."""
    series = []
    for column in columns:
        cells = column.cells
        if type(cells) is NumberCells and cells.kind == "number" and not is_key(column.name):
            series.append(column)
        elif roles.like:
            column.role, column.description = "left out", "not a feature of the first table"
        else:
            column.role = "feature"
            roles.features.append(column)
    if not series:
        raise roles.source.error(
            "it has no column of numbers to forecast. Name one with `target=`."
        )
    return series


def read_values(columns: Sequence[RawColumn], each: str) -> Array:
    """The labels in these columns, of shape (rows, columns). `each` is what a column holds."""
    values = []
    for column in columns:
        cells = column.cells
        if type(cells) is not NumberCells:
            cell = column.first(cells.filled_rows())
            raise cell.error(f"{cell} is not a number. Correct or empty it.")
        values.append(finite_values(column, cells.values))
        column.description = f"one {each} each, {describe_numbers(cells)}"
    return np.column_stack(values)


def header_times(roles: Roles, columns: Sequence[RawColumn], plan: Plan) -> Times:
    """The times that head these columns."""
    titles = pl.Series(TIME, [column.name for column in columns]).str.replace(_COUNTED, "${1}")
    header = FrameSource(titles.to_frame(), (), f"The periods that head {roles.source.label}")
    own = Roles(header, roles.like)
    times = own.assign_times([TIME])
    own.load(times=times, date_format=plan.date_format)
    found = read_times(times, roles.like.time if roles.like else None, plan.date_format, plan.zone)
    roles.source.notices += header.notices
    return found


def _are_times(titles: list[str], date_format: str | None) -> list[bool]:
    if not titles:
        return []
    words = pl.Series(titles, dtype=pl.String)
    digits = words.str.extract(r"^((?:1[89]|2[01])[0-9]{2}(?:[0-9]{2}){0,2}|[34][0-9]{4})$")
    decimals = words.str.contains(r"^(19|20)[0-9]{2}\.[0-9]{1,2}$").to_numpy()
    readings = [notation.read(words) for notation in (DAY_FIRST, MONTH_FIRST)]
    if date_format:
        readings.append(calendars.read_formatted(titles, date_format, "")[0].days)
    are_dates = ~np.isnan(readings).all(axis=0) | digits.is_not_null().to_numpy() | decimals
    are_dates |= list(map(calendars.is_label, titles))
    return list(are_dates if are_dates.any() else words.str.contains(_COUNTED))
