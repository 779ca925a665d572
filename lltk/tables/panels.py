"""What a table's times show as a whole: folded years, absent periods, or a time not yet named."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.schemas import Column
from lltk.core.times import DAY, HOUR
from lltk.tables.cells import NumberCells, RawColumn, TextCells
from lltk.tables.identifiers import spaced
from lltk.tables.notations import DAY_FIRST, MONTH_FIRST
from lltk.tables.sources import Source
from lltk.tables.table import Indices
from lltk.tables.time_parts import unit_named

_TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(t|(time(stamp)?|date(time)?|period|hour|day|week|month|quarter|year|yr|wave)s?"
    r"|ds)($|[\W_])"
)
_PANEL_PERIODS = 4  # the least that a typical task of a panel has
_DISTINCT = 0.9  # the least share of a panel's rows that are alone in their task and period
_CYCLES = {"quarter": 4, "month": 13, "week": 53, "day": 366, "hour": 24}  # the greatest of each
_WITHIN = {"day": "month", "hour": "day"}
_SLACK = 0.12  # gaps this near to a whole number of steps are that number: months vary in length
_NIGHT = 8 * HOUR  # a longer gap between hours may be when a shop is shut


def longer_units(time: RawColumn, columns: Sequence[RawColumn]) -> list[RawColumn]:
    """The columns named for what `time` may start again with, as a week does with each year."""
    longer = {"year", _WITHIN.get(unit_named(time.name) or "", "year")}
    return [
        column
        for column in columns
        if column.role not in ("task", "time")
        and (unit_named(column.name) in longer or spaced(column.name) == "date")
    ]


def refuse_folding(time: RawColumn, longer: Sequence[RawColumn], tasks: Indices) -> None:
    """Refuse a time in whose order a task would go back to an earlier year, month or date."""
    cells, unit = time.cells, unit_named(time.name)
    if time.declared or not isinstance(cells, NumberCells) or cells.kind == "date":
        return
    if cells.values.min() < 0 or cells.values.max() > _CYCLES.get(unit or "", _CYCLES["week"]):
        return
    for column in longer:
        values = _ordered(column.cells)
        order = np.lexsort((values, cells.values, tasks))
        if ((np.diff(values[order]) < 0) & (np.diff(tasks[order]) == 0)).any():
            is_enough = unit != "hour" and not unit_named(column.name)  # a date says it all
            fix = column.name if is_enough else [column.name, time.name]
            raise time.error(
                f"it starts again with each {column.name!r}, so later rows would inform earlier "
                f"ones. Say `time={fix!r}`, or {time.kind_option('number')} if it alone is "
                "the time."
            )


def _ordered(cells: NumberCells | TextCells) -> Array:
    """A number for each row that rises with time: by dates or digits, or else by appearance."""
    if isinstance(cells, NumberCells):
        return cells.values
    cells = cells.deduplicated()
    digits = cells.words.str.extract(r"^\D*([0-9]+)(?:[-/][0-9]+)?$").cast(pl.Float64).to_numpy()
    for values in (DAY_FIRST.read(cells.words), MONTH_FIRST.read(cells.words), digits):
        if not np.isnan(values[~cells.missing]).any():
            return values[cells.codes]
    return cells.codes.astype(np.float64)


def note_spacing(source: Source, tasks: Indices, times: Array, *, dates: bool) -> None:
    """Say how many periods have several rows, and how many of a regular panel's have none."""
    distinct = np.unique(times)
    places = _places(distinct, dates)
    numbers = np.arange(len(distinct)) if places is None else places
    rows = pl.DataFrame({"task": tasks, "place": numbers[np.searchsorted(distinct, times)]})
    place = pl.col("place")
    own = rows.group_by("task").agg(filled=place.n_unique(), span=place.max() - place.min() + 1)
    filled, span = int(own["filled"].sum()), int(own["span"].sum())
    if dates and filled < _DISTINCT * len(times):
        source.note(
            f"{len(times):,} rows fall in {filled:,} periods of their tasks, and each row is "
            "forecast by itself. To forecast totals, add `sum_by=` with a unit like day."
        )
    if places is not None and span > filled:
        advice = " If that means 0, add `sum_by=` with a unit like day." * dates
        source.note(
            f"{span - filled:,} of the {span:,} periods within the tasks' spans are absent, and "
            f"are taken as unknown.{advice}"
        )


def _places(times: Array, dates: bool) -> Indices | None:
    """Each distinct time's count of steps from the first, or None if the times are scattered.

    Days of the week that never have a row count for nothing, and nor do nights.
    """
    gaps = np.diff(times)
    if not len(gaps):
        return None
    step = float(np.quantile(gaps, 0.25, method="lower"))
    if dates and abs(step - DAY) < _SLACK:
        days = np.floor(times).astype(np.int64)
        week = np.isin(np.arange(7), (days + 3) % 7)
        return np.busday_count(days[0].astype("M8[D]"), days.astype("M8[D]"), week)
    step = float(gaps[np.abs(gaps / step - 1) < _SLACK].mean())
    steps = np.where(dates & (step < DAY) & (gaps > _NIGHT), 1, gaps / step)
    if np.mean(np.abs(steps - np.rint(steps)) < _SLACK) < _DISTINCT or steps.sum() > 2**50:
        return None
    return np.cumsum(np.maximum(np.rint(np.append(1, steps)), 1).astype(np.int64))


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
