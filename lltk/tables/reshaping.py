"""Give a table a row for each task and period: unpivot its columns, or add up its rows."""

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.days import months_of, utc_offsets
from lltk.core.schemas import Column
from lltk.core.times import HOUR, WEEK, written
from lltk.tables.sources import Source
from lltk.tables.table import Indices
from lltk.tables.words import quoted

SUM_UNITS = ("hour", "day", "week", "month", "quarter", "year")
MAX_SUMS = 100_000_000  # tasks times periods

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MONDAY = 4  # the first in 1970
_TICK = 1e-9  # of a day: keeps a time that was rounded down in its own period
_WITNESSES = 3  # the whole periods that it takes to show that another is cut short
_SHORT = 0.1  # a sum that lacks more than this share of its rows, or of its time, is not learned


@attrs.frozen(eq=False)
class Rows:
    """A table's values: for each of n rows, its task's index in `names`, X, y and its times."""

    names: list[str]
    tasks: Indices
    X: Array
    y: Array
    utc: Array
    local: Array
    weight: Array | None = None
    exposure: Array | None = None


def by_series(rows: Rows, names: list[str], values: Array) -> Rows:
    """A row for each cell of `values`, of shape (n, series), whose columns are the tasks."""
    each = np.repeat(np.arange(len(values)), len(names))
    tasks = np.tile(np.arange(len(names)), len(values))
    return Rows(names, tasks, rows.X[each], values.ravel(), rows.utc[each], rows.local[each])


def by_period(rows: Rows, values: Array) -> Rows:
    """A row for each cell of `values`, of shape (n, periods). `rows` has the columns' times."""
    each = np.repeat(np.arange(len(values)), values.shape[1])
    utc, local = (np.tile(times, len(values)) for times in (rows.utc, rows.local))
    return Rows(rows.names, rows.tasks[each], rows.X[each], values.ravel(), utc, local)


def fixed_features(source: Source, rows: Rows, columns: tuple[Column, ...]) -> list[int]:
    """The features that never vary within a task. Any other would tell of the rows being summed."""
    first = np.unique(rows.tasks, return_index=True)[1][rows.tasks]
    varying = dict.fromkeys(
        column.vector or column.name
        for column, values in zip(columns, rows.X.T, strict=True)
        if not np.array_equal(values, values[first], equal_nan=True)
    )
    if varying:
        source.note(
            f"left out of the sums, as varying within tasks: {', '.join(map(quoted, varying))}."
        )
    return [j for j, column in enumerate(columns) if (column.vector or column.name) not in varying]


def summed(source: Source, rows: Rows, unit: str, zone: str | None) -> Rows:
    """A row for each task and period, with the sum of its labels, in time order.

    From a task's first row to the table's last label, a period without rows is 0. One with many
    blank labels is blank, and so is the table's first or last if the table cuts it short.
    """
    offsets = rows.local - rows.utc
    # Hours are counted in UTC, since a local clock repeats one. They begin when local ones do.
    clock = rows.utc + (offsets[0] + _TICK) % HOUR - _TICK if unit == "hour" else rows.local
    periods, labelled = _periods(clock + _TICK, unit), ~np.isnan(rows.y)
    count, low = len(rows.names), int(periods.min())
    width = int(periods.max()) - low + 1
    if width * count > MAX_SUMS:
        raise source.error(
            f"{count:,} tasks by {width:,} {unit}s are more sums than the limit of {MAX_SUMS:,}. "
            "Sum by a longer unit, or correct any time that is far from the others."
        )
    cells = (periods - low) * count + rows.tasks
    present, labels, sums = (
        np.bincount(cells, weights, width * count).reshape(width, count)
        for weights in (None, labelled, np.where(labelled, rows.y, 0))
    )
    sums[present - labels > _SHORT * present] = np.nan
    if partial := np.count_nonzero((labels > 0) & (labels < present)):
        source.note(
            f"{partial:,} sum(s) lack the labels of some rows. Any that lacks over {_SHORT:.0%} of "
            "them is not learned."
        )
    last = int(periods[labelled].max(initial=low - 1)) - low
    kept = present > 0
    kept[: last + 1] = np.logical_or.accumulate(kept[: last + 1])
    edges = _starts(np.arange(low, low + width + 1), unit)
    for short in _cut_short(clock[labelled], periods[labelled] - low, edges):
        sums[short] = np.nan
        source.note(
            f"the table has only a part of the {unit} from {written(edges[short], dates=True)}, "
            "so its sums are not learned."
        )
    period, tasks = np.nonzero(kept)
    utc = local = edges[period]
    if unit == "hour":
        utc, order = utc - (clock[0] - rows.utc[0]).round(9), np.argsort(rows.utc)
        nearest = order[np.searchsorted(rows.utc[order], utc - _TICK).clip(max=len(order) - 1)]
        local = utc + (utc_offsets(utc, zone) if zone else offsets[nearest])
    first = np.unique(rows.tasks, return_index=True)[1]
    return Rows(
        rows.names, tasks, rows.X[first[tasks]], np.asarray(sums[kept], np.float64), utc, local
    )


def _cut_short(times: Array, periods: Indices, edges: Array) -> list[int]:
    """The first period if its rows begin far later than any other's, and likewise the last."""
    filled = np.unique(periods)
    if len(filled) < _WITNESSES + 2:
        return []
    shares = (times - edges[periods]) / np.diff(edges)[periods]
    short = []
    for end, margins in ((filled[0], shares), (filled[-1], 1 - shares)):
        least = np.ones(len(edges))
        np.minimum.at(least, periods, margins)
        if least[end] > least[filled[1:-1]].max() + _SHORT:
            short.append(int(end))
    return short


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
