"""Read a table that need not fit in memory: its schema from a sample, and then part by part."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk import workers
from lltk.core.errors import LltkError
from lltk.core.periods import Panel, Period
from lltk.core.schemas import Schema
from lltk.core.tasks import Task
from lltk.core.times import written
from lltk.tables import order, samples
from lltk.tables.features import too_many_categories
from lltk.tables.files import FileRows, ParquetFiles
from lltk.tables.frames import any_time_zone
from lltk.tables.keys import NoTasks
from lltk.tables.parts import Parts, rows_per_part
from lltk.tables.records import (
    LABEL,
    LABELLED,
    PLACE,
    ROW,
    STAMP,
    TASK,
    are_sorted,
    frame_of,
    in_order,
    named,
    table_of,
    widened,
)
from lltk.tables.sources import MAX_CATEGORIES, unharmed
from lltk.tables.streams import TURN, Stream, with_turns
from lltk.tables.table import Reading, Remainder, Table, grouped, shared
from lltk.tables.words import quoted

Reader = Callable[..., Table | Panel]
"""Reads a source whole, `like` a schema, with the user's other options."""

_INDEX = "<index>"
_HELD_FILE = 16  # parts


@attrs.frozen(eq=False, repr=False, kw_only=True)
class LargeTable:
    """A table whose rows wait in temporary files. `read_tasks` gives one for many large files.

    It is learned as a `Table` or a `Panel` is. It can be iterated over, but not indexed.

    Attributes
    ----------
    schema, notices, readings, names
        As for a `Table`.
    rows
        The number of its rows.
    sample
        A table or a panel of its first rows, and of the others that settled its schema.
    """

    schema: Schema
    notices: tuple[str, ...]
    readings: tuple[Reading, ...]
    names: tuple[str, ...]
    rows: int
    sample: Table | Panel
    _length: int
    _records: Parts
    _remainder: Remainder
    _firsts: pl.DataFrame  # each task as the files spell it, its first row and first labelled one

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        size = f"tasks={len(self.names)}, rows={self.rows}"
        return f"LargeTable({size}, features={len(self.schema.columns)})"

    def __iter__(self) -> Iterator[Task | Period]:
        for part in parts_of(self):
            yield from part

    def latest(self, periods: int) -> Any:
        """A panel of so many of the last periods that have labels, and of all after them."""
        rows = rows_of(self)
        times = rows.lazy.filter(LABELLED).select(STAMP).unique().sort(STAMP).tail(periods)
        rows = rows.filter(pl.col(STAMP) >= times.min().fill_null(-math.inf).collect().item())
        return table_of(self.schema, rows.collect())


AnyTable = Table | Panel | LargeTable


def parts_of(table: AnyTable, horizon: int | None = None) -> Iterator[Table | Panel]:
    """A table in the order of learning, a part at a time. One in memory is its only part."""
    if isinstance(table, LargeTable):
        mixed = [0.0] * bool(table._remainder.is_sorted)
        yield from Stream(rows_of(table), table.schema, horizon, mixed)
    else:
        yield table


def rows_of(table: LargeTable) -> Parts:
    """The rows in the order of the files, under the table's names for their tasks."""
    return _renamed(table._records, table._firsts[TASK], table.names)


def _renamed(rows: Parts, before: Sequence[str] | pl.Series, after: Sequence[str]) -> Parts:
    spelt, names = (pl.Series(own, dtype=pl.String) for own in (before, after))
    if not (renamed := spelt != names).any():
        return rows
    return rows.with_columns(pl.col(TASK).replace(spelt.filter(renamed), names.filter(renamed)))


def records_of(table: AnyTable, stamp: float) -> Parts:
    """A table's rows for the journal. Without a time column they get this `stamp`."""
    if (rest := remainder_of(table)).unsummed:
        return _renamed(rest.unsummed, rest.spelt, table.names)
    if not isinstance(table, LargeTable):
        return Parts.of(frame_of(table, stamp))
    rows = rows_of(table)
    if table.schema.time:
        return rows
    # A journal has no rows without labels, so the others must give the tasks' order by themselves.
    if not (table._remainder.is_sorted or table._firsts["labelled"].drop_nulls().is_sorted()):
        turns = pl.DataFrame({TASK: table.names}).with_row_index(TURN)
        place = pl.col(TURN).cast(pl.Int64) * (rows.max(pl.col(ROW)) + 1) + pl.col(ROW)
        rows = with_turns(rows, turns).with_columns(place.alias(PLACE)).select(pl.exclude(TURN))
    return rows.with_columns(pl.lit(stamp).alias(STAMP))


def remainder_of(table: AnyTable) -> Remainder:
    rest: Remainder = (table.by_task if isinstance(table, Panel) else table)._remainder
    return rest


def are_too_large(files: ParquetFiles) -> bool:
    """Whether the files are too much to hold. One file is held for longer, as that is quicker."""
    is_held = len(files.paths) == 1 and workers.current().count == 1
    return len(files) > rows_per_part(len(files.schema)) * (_HELD_FILE if is_held else 1)


def read_large(files: ParquetFiles, read: Reader, like: Schema | None) -> LargeTable:
    """The table that `read` would make of all the files at once."""
    if not workers.current().sees(files.paths[0]):
        raise LltkError(f"The workers do not find {files.paths[0]}. They must share its folder.")
    with any_time_zone():
        first = read(_sample(files), like=like)
    spans = files.spans(rows_per_part(len(files.schema) + len(first.schema.columns) // 2))
    records, notices = Parts.made(partial(_read_part, files, read, first), spans, "Reading")
    schema = whole_schema(first.schema, like, records)
    for column, own in zip(schema.columns, first.schema.columns, strict=True):
        if len(column.categories) > MAX_CATEGORIES and like is None:
            problem = too_many_categories(len(column.categories))
            raise LltkError(f"{files.label}, column {quoted(own.name)}: {problem}")
    tasks = records.least([TASK], first=pl.col(ROW), labelled=pl.when(LABELLED).then(ROW))
    tasks = tasks.sort("first")
    stamp = pl.col(STAMP)  # the times of rows that are to be summed can be as many as the rows
    times = stamp.min().append(stamp.max()) if schema.sum_by else stamp.unique()
    periods = records.select(STAMP).reduced(lambda own: own.select(times)).drop_nulls()[STAMP]
    rest, said = remainder_of(first), _merged(first.notices, notices, is_first=like is None)
    if rest.is_sorted is not None and are_sorted(records, schema):
        rest, said = attrs.evolve(rest, is_sorted=True), (*said, f"{files.label}: {order.NOTICE}")
    return LargeTable(
        schema=shared(schema, like),
        notices=said,
        readings=_described(first.readings, schema, records, len(tasks), periods),
        names=tuple(tasks[TASK]),
        rows=int(tasks["len"].cast(pl.Int64).sum()),
        sample=first,
        length=len(periods) if schema.time else len(tasks),
        records=records,
        remainder=rest,
        firsts=tasks,
    )


def shuffled(table: LargeTable, seed: int) -> LargeTable:
    """The table in the random order that it would get in memory. That takes 4 bytes a row."""
    rows, code = table._records, pl.col(TASK).cast(pl.Enum(table.names)).to_physical()
    tasks = list(rows.select(code).each(lambda part: part[TASK].to_numpy()))
    task_order, order, spans = grouped(np.concatenate(tasks), np.random.default_rng(seed))
    places, start = np.empty_like(order), 0
    for first, last in spans.tolist():
        places[order[first:last]] = np.arange(start, start := start + last - first)
    own = map(pl.Series, np.split(places, np.cumsum(list(map(len, tasks)))))
    frames = (
        f.with_columns(pl.lit(p).cast(int).alias(PLACE))
        for f, p in zip(rows.frames, own, strict=False)
    )
    firsts = table._firsts[task_order].with_columns(labelled=pl.int_range(pl.len()))
    records = Parts(tuple(frames), rows.folders)
    return attrs.evolve(table, names=tuple(firsts[TASK]), records=records, firsts=firsts)


def whole_schema(sampled: Schema, like: Schema | None, rows: Parts) -> Schema:
    """A sample's schema, with the gaps of all the rows and their categories in order."""
    known = {column.name: column.categories for column in like.columns} if like else {}
    columns = (
        attrs.evolve(own, categories=known.get(own.name, ())) if own.kind == "category" else own
        for own in sampled.columns
    )
    return widened(attrs.evolve(sampled, columns=tuple(columns)), rows)


def _sample(files: ParquetFiles) -> FileRows:
    head = _load(files, range(min(samples.HEAD, len(files))))
    width = len(files.schema) + sum(len(own[0]) for own in _vectors(head) if len(own))
    spans = files.spans(rows_per_part(width))
    found = samples.sample(partial(_load, files), spans, head).unique(_INDEX).sort(_INDEX)
    source = FileRows(files, found.drop(_INDEX).lazy(), found[_INDEX].to_numpy())
    source.is_whole, source.whole = False, list(map(files.rows, spans))
    return source


def _vectors(frame: pl.DataFrame) -> list[pl.Series]:
    return [own.drop_nulls() for own in frame if isinstance(own.dtype, pl.List | pl.Array)]


def _load(files: ParquetFiles, span: range) -> pl.DataFrame:
    with unharmed(files.label), any_time_zone():
        indices = pl.int_range(span.start, span.stop, eager=True).alias(_INDEX)
        return files.rows(span).collect().with_columns(indices)


def _read_part(
    files: ParquetFiles, read: Reader, first: Table | Panel, span: range
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    source = files.source(span)
    try:
        table = read(source, like=first.schema)
    except NoTasks:
        return frame_of(first, 0.0)[:0], tuple(source.notices)
    rows = (pl.col(ROW) + span.start).alias
    return in_order(frame_of(table, 0.0), ROW).with_columns(rows(ROW), rows(PLACE)), table.notices


def _merged(
    sampled: tuple[str, ...], parts: list[tuple[str, ...]], *, is_first: bool
) -> tuple[str, ...]:
    """One notice of each kind, which says in how many parts of the table it came up."""

    def kind(notice: str) -> str:
        place, _, message = notice.partition(": ")
        return place.partition(", column ")[2] + re.sub(r", like .*|[\d,]+", "", message)

    kinds: dict[str, list[str]] = {kind(notice): [] for notice in sampled}
    for notice in (own for part in parts for own in part):
        if not (is_first and "first table" in notice):  # that was only the sample
            kinds.setdefault(kind(notice), []).append(notice)
    firsts = {kind(notice): notice for notice in sampled}
    return tuple(
        f"{own[0]} The like holds in {len(own) - 1:,} more part(s) of the table."
        if len(set(own)) > 1
        else (own or [firsts[key]])[0]
        for key, own in kinds.items()
    )


def _described(
    readings: tuple[Reading, ...], schema: Schema, rows: Parts, tasks: int, periods: pl.Series
) -> tuple[Reading, ...]:
    """A sample's readings, with the counts of the whole table."""
    columns = {column.vector or column.name: column for column in schema.columns}
    cells = {name: own.name for name, own in columns.items()} | {schema.target.name: LABEL}
    counts = rows.totals(*(named(own).null_count() for own in cells.values()))
    gaps = dict(zip(cells, counts, strict=True))
    found = []
    for reading in readings:
        text: Any = reading.description
        if reading.role == "task":
            text = f"{tasks:,} task{'s' * (tasks > 1)}"
        elif reading.role == "time" and schema.time:
            ends = (written(end, schema.time.kind == "date") for end in periods.sort()[[0, -1]])
            text = "from {} to {}".format(*ends)
        elif reading.role in ("feature", "target") and reading.name in cells:
            text = re.sub(r", [\d,]+ (missing|empty).*", "", text)
            if (column := columns.get(reading.name)) and column.kind == "category":
                text = re.sub(r"^[\d,]+", f"{len(column.categories):,}", text)
            if count := gaps[reading.name]:
                text += f", {count:,} {'missing' if column else 'empty'}"
        found.append(attrs.evolve(reading, description=text))
    return tuple(found)
