"""The predictions of a large table, which wait on disk until they are put in the table's order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array, Mask
from lltk.core.batches import RawVisits
from lltk.core.records import RANGE_COLUMNS
from lltk.core.schemas import Schema
from lltk.tables.files import ParquetFiles
from lltk.tables.large import AnyTable, LargeTable, rows_of
from lltk.tables.parts import Parts, Spool
from lltk.tables.predictions import Predictions, check_keepable, read_kept, statuses_of, with_kept
from lltk.tables.records import ROW, TASK, in_order
from lltk.tables.table import Table, grouped
from lltk.tables.words import distinct

_VALUE, _STATUS = "<prediction>", "<status>"


class LargePredictions:
    """Collects predictions as `Predictions` does."""

    def __init__(self, table: LargeTable, *, ranges: bool) -> None:
        self._table, self._made = table, Spool()
        floats = dict.fromkeys([_VALUE, *RANGE_COLUMNS * ranges], pl.Float64)
        self._made.add(pl.DataFrame(schema={ROW: pl.Int64, _STATUS: pl.UInt8, **floats}))

    def add(
        self, raw: RawVisits, predictions: Array, extras: Mapping[str, Array], *, learned: Any
    ) -> None:
        assert raw.rows is not None
        own = {ROW: raw.rows.astype(np.int64), _STATUS: statuses_of(raw.y, learned)}
        self._made.add(pl.DataFrame({**own, _VALUE: predictions, **extras}))

    def of(self, raw: RawVisits) -> tuple[Array, dict[str, Array]]:
        """As for `Predictions`. This holds all the predictions, and none may be added later."""
        rows = pl.Series(raw.rows, dtype=pl.Int64)
        places = self._all[ROW].search_sorted(rows).clip(upper_bound=max(len(self._all) - 1, 0))
        places = places.set(self._all[ROW].gather(places) != rows, None)
        columns = {own.name: own.gather(places).to_numpy() for own in self._all.drop(ROW, _STATUS)}
        return columns.pop(_VALUE), columns

    @cached_property
    def _all(self) -> pl.DataFrame:
        return Parts.stacked(self._made.parts()).collect().unique(ROW, keep="last").sort(ROW)

    def lines(self, loss: str) -> Parts:
        """The rows of the predictions file."""
        rows = Parts.stacked([rows_of(self._table).select(ROW, TASK), *self._made.parts()])
        lines = partial(_lines, attrs.evolve(self._table.schema, columns=()), loss)
        return rows.grouped(pl.col(ROW)).map(lines, "Collecting")


def collector(table: AnyTable, *, ranges: bool) -> Predictions | LargePredictions:
    """What collects the predictions for a table."""
    if isinstance(table, LargeTable):
        return LargePredictions(table, ranges=ranges)
    return Predictions(table, ranges=ranges)


def _lines(schema: Schema, loss: str, frame: pl.DataFrame) -> pl.DataFrame:
    is_made: Mask = frame[TASK].is_null().to_numpy()
    rows, made = in_order(frame.select(ROW, TASK).filter(~is_made), ROW), frame.filter(is_made)
    (names, tasks), blank = distinct(rows[TASK]), np.zeros(len(rows))
    places = *grouped(tasks, None)[1:], rows[ROW].to_numpy() - 1
    predictions = Predictions(Table(schema, (), (), tuple(names), blank, blank, *places))
    columns = {own.name: own.to_numpy() for own in made.drop(TASK)}
    predictions.put(columns.pop(ROW), columns.pop(_VALUE), columns.pop(_STATUS), columns)
    return predictions.frame(loss).cast({"task": pl.String})


def keeper(
    table: AnyTable, source: Any, names: str | Iterable[str], target: str | None, encoding: Any
) -> Callable[[Parts], Parts]:
    """What adds these columns of a `table`'s source to its predictions. It checks them at once."""
    check_keepable(table.schema, names := [names] if isinstance(names, str) else list(names))
    if not names:
        return lambda lines: lines
    if isinstance(table, LargeTable) and (files := ParquetFiles.open(source)):
        read_kept(files.source(range(1)), names, (), None)
        return lambda lines: lines.map(partial(_with_kept, files, names), "Copying columns")
    kept = read_kept(
        source, names, [*table.schema.named_columns, *filter(None, [target])], encoding
    )
    return lambda lines: Parts.of(with_kept(lines.collect(), kept))


def _with_kept(files: ParquetFiles, names: list[str], lines: pl.DataFrame) -> pl.DataFrame:
    span = range(lines["row"][0] - 1, lines["row"][-1]) if len(lines) else range(1)
    return with_kept(lines, read_kept(files.source(span), names, (), None), span.start)
