"""The journal's rows, in one form whatever file they came from, and the stream that they make.

A frame has the columns below, a number or a word for each feature, and the text of each column that
is no feature yet. Its rows are the table's own, before any sums.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array, Mask
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.hashing import Hashes, hashed
from lltk.core.periods import Panel
from lltk.core.schemas import Column, Schema
from lltk.journal.fingerprints import PeriodHashes, with_tasks
from lltk.tables.cells import renumbered
from lltk.tables.frames import FrameSource
from lltk.tables.reshaping import Rows, summed
from lltk.tables.table import Indices, Table, as_panel, grouped, row_numbers, rows_by_task
from lltk.tables.words import canonical_text, clean_text, distinct

TASK, LABEL, WEIGHT, EXPOSURE = "<task>", "<label>", "<weight>", "<exposure>"
STAMP, LOCAL = "<stamp>", "<local time>"
ROW = "<row>"
"""A row's number in the table at hand if it is to be predicted, and else 0 or less. Not kept."""
OWN = (TASK, LABEL, WEIGHT, EXPOSURE, STAMP, LOCAL, ROW)


def frame_of(table: Table | Panel, stamp: float) -> pl.DataFrame:
    """A table's rows. Without a time column they get this `stamp`."""
    tasks: Table = table.by_task if isinstance(table, Panel) else table
    schema, rest = table.schema, tasks._remainder
    places: Indices
    if rest.unsummed:
        rows = attrs.evolve(rest.unsummed, names=list(tasks.names))
        places, numbers = np.arange(len(rows.y)), rest.numbers
    else:
        rows, places = _rows(table, tasks, stamp)
        numbers = row_numbers(tasks)
    assert numbers is not None
    frame = _frame(rows, numbers, schema)
    return frame.with_columns(as_text(own) for own in rest.cells if own.name not in frame)[places]


def _frame(rows: Rows, numbers: Indices, schema: Schema) -> pl.DataFrame:
    columns = {
        TASK: pl.Series(rows.names).gather(rows.tasks),
        STAMP: rows.utc,
        LOCAL: rows.local if schema.time else None,
        LABEL: _cells(rows.y, schema.target.word_levels or schema.target.words),
        WEIGHT: rows.weight,
        EXPOSURE: rows.exposure,
        ROW: numbers.astype(np.int64),
    }
    for column, values in zip(schema.columns, rows.X.T, strict=True):
        columns[column.name] = _cells(values, _categories(column))
    return pl.DataFrame({name: own for name, own in columns.items() if own is not None})


def _rows(table: Table | Panel, tasks: Table, stamp: float) -> tuple[Rows, Indices]:
    """All the rows that were read, and the places of those in this slice of them."""
    owners, times = np.zeros(len(tasks._y), np.intp), np.full(len(tasks._y), stamp)
    order, own = rows_by_task(tasks)
    owners[order], local = own, times
    places = np.sort(order)
    if isinstance(table, Panel):
        period, stacked = table.stacked()
        order = np.searchsorted(row_numbers(tasks), period.rows)
        times[order], local, places = stacked, table._whole.local, np.sort(order)
    else:  # the file's order is kept if it gives the stream's, whichever rows have labels
        labelled = places[~np.isnan(tasks._y[places])]
        firsts = pl.Series(owners[labelled]).unique(maintain_order=True)
        if not firsts.is_sorted() or ((np.diff(order) < 0) & (np.diff(own) == 0)).any():
            places = order
    measures = tasks._weight, tasks._exposure
    return Rows(list(tasks.names), owners, tasks._X, tasks._y, times, local, *measures), np.asarray(
        places, np.intp
    )


def marked(frame: pl.DataFrame, skipped: Mask) -> pl.DataFrame:
    """The rows, with a minus before the number of each that is `skipped`."""
    return frame.with_columns(pl.col(ROW) * pl.Series(np.where(skipped, -1, 1)))


def as_text(cells: pl.Series) -> pl.Series:
    """Cells spelt alike, whichever format they came from, with null for an empty one."""
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    return canonical_text(clean_text(cells)).replace("", None)


def unused_columns(frame: pl.DataFrame, schema: Schema) -> list[str]:
    """The columns that are no features."""
    taken = {*OWN, *(column.name for column in schema.columns)}
    return [name for name in frame.columns if name not in taken]


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Frames one below another. A column that has numbers in one and words in another is text."""
    frames = list(frames)
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    texts = {name for frame in frames for name, kind in frame.schema.items() if kind == pl.String}
    return pl.concat(
        (
            frame.with_columns(
                as_text(own) for own in frame if own.name in texts and own.dtype != pl.String
            )
            for frame in frames
        ),
        how="diagonal",
    )


def widened(schema: Schema, frame: pl.DataFrame) -> Schema:
    """The schema with the categories, the classes and the gaps that these rows add."""
    columns = []
    for column in schema.columns:
        cells = frame.get_column(column.name, default=None)
        if cells is None:
            raise LltkError(f"The table has no column {column.name!r}, which the first table had.")
        column = attrs.evolve(column, has_missing=column.has_missing or cells.has_nulls())
        if cells.dtype == pl.String and cells.count():
            words = _extended(column.categories if column.kind == "category" else (), cells)
            column = attrs.evolve(column, kind="category", categories=words)
        columns.append(column)
    target = schema.target
    if target.word_levels:
        target = attrs.evolve(target, levels=_extended(target.word_levels, frame[LABEL]))
    found = attrs.evolve(schema, columns=tuple(columns), target=target)
    return schema if found == schema else found


def values_of(frame: pl.DataFrame, schema: Schema) -> Rows:
    """A frame's rows as numbers, under a schema that has all their categories."""
    names, tasks = distinct(frame[TASK])
    X = np.empty((len(frame), len(schema.columns)), order="F")
    for j, column in enumerate(schema.columns):
        X[:, j] = _values(frame[column.name], _categories(column))
    y = _values(frame[LABEL], schema.target.word_levels or schema.target.words)
    local = frame[LOCAL if schema.time else STAMP].to_numpy()
    measures = (frame[name].to_numpy() if name in frame else None for name in (WEIGHT, EXPOSURE))
    return Rows(names.to_list(), tasks, X, y, frame[STAMP].to_numpy(), local, *measures)


def row_hashes_of(frame: pl.DataFrame, schema: Schema) -> Hashes:
    """The fingerprint of each row."""
    if not len(frame):
        return np.zeros(0, np.uint64)
    rows = values_of(frame, schema)
    offset = None if rows.exposure is None else np.log(rows.exposure)
    raw = RawVisits.of_rows("", rows.X, schema, weight=rows.weight, offset=offset)
    raw = attrs.evolve(raw, y=rows.y, times=rows.utc if schema.time else None)
    return with_tasks(raw, rows.names, rows.tasks.astype(np.intp))


def period_hashes(frame: pl.DataFrame, schema: Schema) -> PeriodHashes:
    """The fingerprint of the labelled rows of each period."""
    frame = frame.filter(pl.col(LABEL).is_not_null()).sort(STAMP)
    times, starts = np.unique(frame[STAMP].to_numpy(), return_index=True)
    return PeriodHashes(times, np.add.reduceat(row_hashes_of(frame, schema), starts))


def sums_of(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The rows that are learned: these, or their sums by period if the schema says so."""
    if not (schema.sum_by and len(frame)):
        return frame
    rows = summed(FrameSource(frame[:0], ()), values_of(frame, schema), schema.sum_by, schema.zone)
    return _frame(rows, np.zeros(len(rows.y), np.intp), schema)


def id_hashes(ids: pl.Series) -> Hashes:
    """The fingerprint of each id."""
    return np.fromiter(map(hashed, as_text(ids).fill_null("")), np.uint64, len(ids))


@attrs.frozen(eq=False)
class Stream:
    """Visits or periods in the order of learning, the stamp of each, and those that have labels."""

    items: Table | Panel
    stamps: Array
    labelled: Array


def stream_of(
    frame: pl.DataFrame, schema: Schema, after: float, since: float, table: Table | Panel | None
) -> Stream:
    """The stream of the rows `after` a stamp. Without time, a task has a visit for each stamp.

    Sums from `since` on get the numbers that the sums of the `table` have.
    """
    frame = sums_of(frame, schema).filter(pl.col(STAMP) > after)
    if schema.sum_by and isinstance(table, Panel):
        period, times = table.stacked()
        names = pl.Series(period.names).gather(period.owners)
        own = pl.DataFrame({TASK: names, STAMP: times, ROW: period.rows.astype(np.int64)})
        own = own.filter(pl.col(STAMP) >= since)
        frame = frame.drop(ROW).join(own, [TASK, STAMP], "left", maintain_order="left")
    if not len(frame):
        none, places = np.zeros(0), np.zeros((0, 2), np.intp)
        return Stream(Table(schema, (), (), (), none, none, places[:, 0], places), none, none)
    frame = frame if schema.time else frame.sort(STAMP, maintain_order=True)
    rows, kept = values_of(frame, schema), frame[ROW].fill_null(0).to_numpy() - 1
    tasks, visits = rows.names, rows.tasks
    if not schema.time:
        first, visits = renumbered(rows.utc.astype(np.int64) * len(tasks) + visits)
        tasks = [tasks[k] for k in rows.tasks[first].tolist()]
    values = rows.X, rows.y, *grouped(visits, None)[1:], kept
    items = Table(schema, (), (), tuple(tasks), *values, weight=rows.weight, exposure=rows.exposure)
    labelled = np.unique(rows.utc[~np.isnan(rows.y)])
    if not schema.time:
        return Stream(items, rows.utc[first], labelled)
    panel = as_panel(items, rows.utc, rows.local)
    return Stream(panel, panel.times, labelled)


def _categories(column: Column) -> tuple[str, ...] | None:
    return column.categories if column.kind == "category" else None


def _cells(values: Array, words: Sequence[str] | None) -> pl.Series:
    cells = pl.Series(values, nan_to_null=True)
    return (
        cells if words is None else pl.Series(words, dtype=pl.String).gather(cells.cast(pl.UInt32))
    )


def _values(cells: pl.Series, words: Sequence[str] | None) -> Array:
    if words is not None and cells.dtype == pl.String:
        codes = {word: code for code, word in enumerate(words)}
        cells = cells.replace_strict(codes, return_dtype=pl.Float64)
    return cells.cast(pl.Float64).to_numpy()


def _extended(words: tuple[str, ...], cells: pl.Series) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*words, *cells.drop_nulls().unique(maintain_order=True)]))
