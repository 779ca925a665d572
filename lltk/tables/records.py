"""A table's rows as a frame, in one form whatever file they came from, and the way back.

A frame has the columns below, a number or a word for each feature, and the text of each column that
is no feature. Its rows are the table's own, before any sums. The journal keeps such frames.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.schemas import Column, Schema
from lltk.tables import order
from lltk.tables.cells import renumbered
from lltk.tables.parts import Parts, rows_per_part
from lltk.tables.reshaping import Rows
from lltk.tables.table import Indices, Table, as_panel, grouped, row_numbers, rows_by_task
from lltk.tables.words import as_text, distinct

TASK, LABEL, WEIGHT, EXPOSURE = "<task>", "<label>", "<weight>", "<exposure>"
STAMP, LOCAL = "<stamp>", "<local time>"
ROW = "<row>"
"""A row's number in the table at hand if it is to be predicted, and else 0 or less. Not kept."""
PLACE = "<place>"
"""Numbers that order the rows of a stamp: negative in a journal, and not in a table. Not kept."""
OWN = (TASK, LABEL, WEIGHT, EXPOSURE, STAMP, LOCAL, ROW, PLACE)
LABELLED = pl.col(LABEL).is_not_null()


def frame_of(table: Table | Panel, stamp: float) -> pl.DataFrame:
    """A table's rows. Without a time column they get this `stamp`."""
    tasks: Table = table.by_task if isinstance(table, Panel) else table
    schema, rest = table.schema, tasks._remainder
    rows, places = _rows(table, tasks, stamp)
    frame = frame_of_rows(rows, row_numbers(tasks), schema)
    frame = frame.with_columns(as_text(own) for own in rest.cells if own.name not in frame)
    is_all = len(places) == len(frame) and (np.diff(places) > 0).all()
    return (frame if is_all else frame[places]).with_columns(pl.int_range(pl.len()).alias(PLACE))


def frame_of_rows(rows: Rows, numbers: Indices, schema: Schema) -> pl.DataFrame:
    """The frame of some rows that have these `numbers`."""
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
    turns, own = rows_by_task(tasks)
    owners[turns], local = own, times
    places = np.sort(turns)
    if isinstance(table, Panel):
        turns, periods = rows_by_task(table)
        times[turns], local, places = table.times[periods], table._whole.local, np.sort(turns)
    elif not tasks._remainder.is_sorted:  # the file's order is kept if it gives the stream's
        labelled = places[~np.isnan(tasks._y[places])]
        firsts = pl.Series(owners[labelled]).unique(maintain_order=True)
        if not firsts.is_sorted() or ((np.diff(turns) < 0) & (np.diff(own) == 0)).any():
            places = turns
    measures = tasks._weight, tasks._exposure
    return Rows(list(tasks.names), owners, tasks._X, tasks._y, times, local, *measures), np.asarray(
        places, np.intp
    )


def unused_columns(frame: pl.DataFrame | Parts, schema: Schema) -> list[str]:
    """The columns that are no features."""
    taken = {*OWN, *(column.name for column in schema.columns)}
    return [name for name in frame.columns if name not in taken]


def widened(schema: Schema, rows: Parts) -> Schema:
    """The schema with the categories, the classes and the gaps that these rows add."""
    kinds = rows.frames[0].collect_schema()
    for name in (column.name for column in schema.columns if column.name not in kinds):
        raise LltkError(f"The table has no column {name!r}, which the first table had.")
    names = [LABEL, *(column.name for column in schema.columns)]
    gaps, words = set[str](), dict[str, dict[str, None]]()
    for own_gaps, own_words in rows.select(*map(named, names)).each(_gaps_and_words):
        gaps |= own_gaps
        for name, own in own_words.items():
            words.setdefault(name, {}).update(dict.fromkeys(own))
    columns = []
    for column in schema.columns:
        column = attrs.evolve(column, has_missing=column.has_missing or column.name in gaps)
        if found := words.get(column.name):
            categories = dict.fromkeys([*(_categories(column) or ()), *found])
            column = attrs.evolve(column, kind="category", categories=tuple(categories))
        columns.append(column)
    target = schema.target
    if target.word_levels:
        levels = dict.fromkeys([*target.word_levels, *words.get(LABEL, ())])
        target = attrs.evolve(target, levels=tuple(levels))
    wider = attrs.evolve(schema, columns=tuple(columns), target=target)
    return schema if wider == schema else wider


def _gaps_and_words(frame: pl.DataFrame) -> tuple[set[str], dict[str, list[str]]]:
    texts = (cells.drop_nulls() for cells in frame if cells.dtype == pl.String)
    words = {cells.name: cells.unique(maintain_order=True).to_list() for cells in texts}
    return {cells.name for cells in frame if cells.has_nulls()}, words


def named(name: str) -> pl.Expr:
    """A user's column. `pl.col` would take a name such as * for a pattern."""
    return pl.col(f"^{pl.escape_regex(name)}$" if name == "*" or name.startswith("^") else name)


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


def are_sorted(rows: Parts, schema: Schema) -> bool:
    """Whether rows without a time are sorted by their labels. Of many, only some are looked at."""
    rows, step = rows.filter(LABELLED), rows.count() // rows_per_part(len(rows.columns))
    if rows.folders and step > 1:
        some = rows.filter(pl.col(TASK).hash() % step == 0)
        is_enough = 0.5 < some.count() * step / max(rows.count(), 1) < 2
        rows = some if is_enough else rows.filter(pl.col(PLACE).hash() % step == 0)
    frame = in_order(pl.concat(rows.each(lambda part: part)), PLACE)
    return len(frame) > 1 and order.is_sorted(values_of(frame, schema), schema)


def table_of(
    schema: Schema, frame: pl.DataFrame, mixed: Collection[float] = (), visits_by: str = STAMP
) -> Table | Panel:
    """A frame's periods or, without a time column, a visit for each task and stamp.

    The rows of the stamps that are `mixed` were sorted by their labels. If a column numbers the
    visits, naming it as `visits_by` lays the rows out in the order in which they are learned.
    """
    if not len(frame):
        none, places = np.zeros(0), np.zeros((0, 2), np.intp)
        return Table(schema, (), (), (), none, none, places[:, 0], places)
    frame = in_order(frame, PLACE) if schema.time else in_order(frame, visits_by, PLACE)
    if mixed:
        frame = pl.concat(
            own[order.mixed(values_of(own, schema), schema)[1]] if own[STAMP][0] in mixed else own
            for own in frame.partition_by(STAMP)
        )
    rows, kept = values_of(frame, schema), frame[ROW].fill_null(0).to_numpy() - 1
    tasks, visits = rows.names, rows.tasks
    if not schema.time and rows.utc[0] < rows.utc[-1]:
        first, visits = renumbered(rows.utc.astype(np.int64) * len(tasks) + visits)
        tasks = [tasks[k] for k in rows.tasks[first].tolist()]
    values = rows.X, rows.y, *grouped(visits, None)[1:], kept
    table = Table(schema, (), (), tuple(tasks), *values, weight=rows.weight, exposure=rows.exposure)
    return as_panel(table, rows.utc, rows.local) if schema.time else table


def in_order(frame: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """The rows sorted by these columns, which they often are already."""
    return frame if all(frame[key].is_sorted() for key in keys) else frame.sort(keys)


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
