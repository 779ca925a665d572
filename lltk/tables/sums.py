"""Add up each task's rows by period. The rows need not fit in memory, but their sums must.

The sums are exact until their last step, so they do not depend on the order of the rows or on how
those are cut into parts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.days import months_of, utc_offsets
from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.schemas import Column, Schema
from lltk.core.times import HOUR, WEEK, written
from lltk.tables.large import AnyTable, records_of, remainder_of
from lltk.tables.parts import Parts
from lltk.tables.records import LABEL, LOCAL, PLACE, STAMP, TASK, frame_of_rows, named, values_of
from lltk.tables.reshaping import Rows
from lltk.tables.table import Indices, Reading, Table, as_panel, grouped, shared
from lltk.tables.words import quoted

MAX_SUMS = 100_000_000  # tasks times periods

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MONDAY = 4  # the first in 1970
_TICK = 1e-9  # of a day: keeps a time that was rounded down in its own period
_WITNESSES = 3  # the whole periods that it takes to show that another is cut short
_SHORT = 0.1  # a sum that lacks more than this share of its rows, or of its time, is not learned
_BAND, _DIGITS = 32, 53  # labels within 2³² of each other are added as whole numbers of 85 bits

_CELL, _COUNTS = ["task", "period", "band"], ["present", "labels", "sum"]
_MARGINS = pl.col("first", "offset", "shift").min(), pl.col("last").max()


def summed(table: AnyTable, like: Schema | None) -> Panel:
    """The panel of the sums of a table's rows, which it keeps for the journal."""
    rows, schema, rest = records_of(table, 0.0), table.schema, remainder_of(table)
    notices, readings = list(table.notices), table.readings

    def note(message: str) -> None:
        notices.append(f"{rest.label}: {message}")

    if like is None and (varying := varying_features(rows, schema.columns)):
        names = dict.fromkeys(own.vector or own.name for own in varying)
        note(f"left out of the sums, as varying within tasks: {', '.join(map(quoted, names))}.")
        left_out = {own.name for own in varying}
        rows = rows.select(*(named(own) for own in rows.columns if own not in left_out))
        schema = attrs.evolve(schema, columns=tuple(c for c in schema.columns if c not in varying))
        gone = {name: Reading(name, "left out", "varies within a task") for name in names}
        readings = tuple(gone.get(own.name, own) for own in readings)
    summing = f"number, summed by {schema.sum_by}"
    readings = tuple(
        attrs.evolve(own, description=summing) if own.role == "target" else own for own in readings
    )
    sums = _sums(rows, schema, note)
    about = shared(schema, like), tuple(notices), readings, tuple(sums.names)
    rest = attrs.evolve(rest, cells=(), unsummed=rows, spelt=tuple(sums.names))
    by_task = Table(*about, sums.X, sums.y, *grouped(sums.tasks, None)[1:], remainder=rest)
    return as_panel(by_task, sums.utc, sums.local)


def sums_of(rows: Parts, schema: Schema) -> Parts:
    """The rows that are learned: these, or their sums by period if the schema says so."""
    if not (schema.sum_by and rows.count()):
        return rows
    sums = _sums(rows, schema, lambda _: None)
    frame = frame_of_rows(sums, np.zeros(len(sums.y), np.intp), schema)
    return Parts.of(frame.with_columns(pl.int_range(pl.len()).alias(PLACE)))


def varying_features(rows: Parts, columns: tuple[Column, ...]) -> list[Column]:
    """The features that vary within a task. They would tell of the rows being summed."""
    if not columns:
        return []
    cells = rows.select(TASK, *(named(own.name) for own in columns))
    found, varying = None, set[str]()
    for own, names in cells.each(_one_of_each_task, "Summing"):
        found, more = _one_of_each_task(own if found is None else pl.concat([found, own]))
        varying |= names | more
    titles = {own.vector or own.name for own in columns if own.name in varying}
    return [own for own in columns if (own.vector or own.name) in titles]


def _one_of_each_task(frame: pl.DataFrame) -> tuple[pl.DataFrame, set[str]]:
    """A row of each task, and the columns in which its others differ."""
    firsts = frame.with_columns(pl.exclude(TASK).first().over(TASK))
    return firsts.unique(TASK), {own.name for own in frame if not own.equals(firsts[own.name])}


def _sums(rows: Parts, schema: Schema, note: Callable[[str], None]) -> Rows:
    """A row for each task and period, with the sum of its labels, in time order.

    From a task's first row to the table's last label, a period without rows is 0. One with many
    blank labels is blank, and so is the table's first or last if the table cuts it short.
    """
    unit = schema.sum_by or ""
    firsts = rows.select(TASK, PLACE, STAMP, LOCAL, LABEL, *(named(c.name) for c in schema.columns))
    tasks = values_of(firsts.reduced(_first_of_each_task).sort(PLACE), schema)
    tally = partial(_tallied, unit, pl.Enum(tasks.names))
    found = rows.select(TASK, STAMP, LOCAL, LABEL).reduced(_merged, tally, "Summing")
    periods = found.group_by("period").agg(_MARGINS).sort("period")
    count, low = len(tasks.names), periods["period"][0]
    width = periods["period"][-1] - low + 1
    if width * count > MAX_SUMS:
        raise LltkError(
            f"{count:,} tasks by {width:,} {unit}s are more sums than the limit of {MAX_SUMS:,}. "
            "Sum by a longer unit, or correct any time that is far from the others."
        )
    cells = found.select(*_CELL, *_COUNTS).sort("band")
    places = (cells["period"].to_numpy() - low) * count + cells["task"].to_numpy()
    values = np.ldexp(cells["sum"].cast(float).to_numpy(), cells["band"].to_numpy() - _DIGITS)
    present, labels, sums = (
        np.bincount(places, weights, width * count).reshape(width, count)
        for weights in (cells["present"].to_numpy(), cells["labels"].to_numpy(), values)
    )
    sums[present - labels > _SHORT * present] = np.nan
    if incomplete := np.count_nonzero((labels > 0) & (labels < present)):
        note(
            f"{incomplete:,} sum(s) lack the labels of some rows. Any that lacks over "
            f"{_SHORT:.0%} of them is not learned."
        )
    periods = periods.with_columns(pl.col("period") - low)
    filled, first, last = (
        own.to_numpy() for own in periods.drop_nulls()["period", "first", "last"]
    )
    kept, end = present > 0, filled.max(initial=-1) + 1
    kept[:end] = np.logical_or.accumulate(kept[:end])
    edges = _starts(np.arange(low, low + width + 1), unit)
    for short in _cut_short(filled, first, last, edges):
        sums[short] = np.nan
        note(
            f"the table has only a part of the {unit} from {written(edges[short], dates=True)}, "
            "so its sums are not learned."
        )
    utc = local = edges[:-1]
    if unit == "hour":
        following = periods[periods["period"].search_sorted(np.arange(width))]
        utc = utc - following["shift"].to_numpy().round(9)
        local = utc + (
            utc_offsets(utc, schema.zone) if schema.zone else following["offset"].to_numpy()
        )
    period, task = np.nonzero(kept)
    y = np.asarray(sums[kept], np.float64)
    return Rows(tasks.names, task, tasks.X[task], y, utc[period], local[period])


def _first_of_each_task(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.col(PLACE) == pl.col(PLACE).min().over(TASK))


def _merged(tallies: pl.DataFrame) -> pl.DataFrame:
    return tallies.group_by(_CELL).agg(pl.col(_COUNTS).sum(), *_MARGINS)


def _tallied(unit: str, names: pl.Enum, frame: pl.DataFrame) -> pl.DataFrame:
    """Each row's task and period, its time, and its label as a whole number of its band's units."""
    utc, y = frame[STAMP].to_numpy(), frame[LABEL].fill_null(0).to_numpy()
    offsets = frame[LOCAL].to_numpy() - utc
    # Hours are counted in UTC, since a local clock repeats one. They begin when local ones do.
    shifts = (offsets + _TICK) % HOUR - _TICK
    clock = utc + shifts if unit == "hour" else frame[LOCAL].to_numpy()
    bands = (np.frexp(y)[1] + _BAND // 2) // _BAND * _BAND - _BAND // 2
    labelled = frame[LABEL].is_not_null()
    return pl.select(
        task=frame[TASK].cast(names).to_physical().cast(pl.UInt32),
        period=pl.Series(_periods(clock + _TICK, unit)),
        band=pl.Series(bands),
        present=pl.lit(1, pl.UInt32),
        labels=labelled.cast(pl.UInt32),
        sum=pl.Series(np.ldexp(y, _DIGITS - bands)).cast(pl.Int128),
        first=pl.when(labelled).then(pl.Series(clock)),
        last=pl.when(labelled).then(pl.Series(clock)),
        offset=pl.Series(offsets),
        shift=pl.Series(shifts),
    )


def _cut_short(periods: Indices, first: Array, last: Array, edges: Array) -> list[int]:
    """The first period if its labels begin far later than any other's, and likewise the last."""
    if len(periods) < _WITNESSES + 2:
        return []
    begins, ends = ((times - edges[periods]) / np.diff(edges)[periods] for times in (first, last))
    margins = (0, begins), (-1, 1 - ends)
    return [int(periods[end]) for end, own in margins if own[end] > own[1:-1].max() + _SHORT]


def _periods(times: Array, unit: str) -> Indices:
    """The number of each time's period."""
    if unit in _MONTHS:
        return np.asarray(months_of(times) // _MONTHS[unit], np.int64)
    counts = {"hour": times * 24, "day": times, "week": (times - _MONDAY) / WEEK}[unit]
    return np.asarray(np.floor(counts), np.int64)


def _starts(periods: Indices, unit: str) -> Array:
    """The time at which each period begins."""
    if unit in _MONTHS:
        return (periods * _MONTHS[unit]).astype("M8[M]").astype("M8[D]").astype(np.float64)
    return {"hour": periods / 24, "day": periods * 1.0, "week": periods * WEEK + _MONDAY}[unit]
