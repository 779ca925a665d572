"""What a table says of the features in the coming periods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.schemas import Schema
from lltk.core.times import Clock, written
from lltk.engine import streams
from lltk.engine.base import EngineBase
from lltk.tables import read_tasks
from lltk.tables.formats import open_source

_NEAR = 0.1  # of a step: a row this near to a period's time is in that period


@attrs.frozen(eq=False)
class Future:
    """Rows of features. Without `names` they are for every task, and without `periods` for all.

    Attributes
    ----------
    schema, X, offset
        The engine's columns, NaN where the table has none, and the logarithms of any exposures.
    names, periods
        Each row's task, and its place among the coming periods.
    notes
        Sentences on how the table was read.
    """

    schema: Schema
    X: Array
    offset: Array | None = None
    names: Sequence[str] | None = None
    periods: Indices | None = None
    notes: tuple[str, ...] = ()

    def visits(self, tasks: Sequence[str], times: Array, local: Array) -> RawVisits:
        """A row for each of the `tasks`, which include its own, in each of the coming periods."""
        count, schema = len(times) * len(tasks), self.schema
        given = np.column_stack(
            [self.X, np.zeros(len(self.X)) if self.offset is None else self.offset]
        )
        places = {name: k for k, name in enumerate(tasks)}
        owners = (
            np.zeros(len(given), int) if self.names is None else [places[n] for n in self.names]
        )
        periods = np.zeros(len(given), int) if self.periods is None else self.periods
        shape = 1 if self.periods is None else len(times), 1 if self.names is None else len(tasks)
        cells: Array = np.full((*shape, given.shape[1]), np.nan)
        cells[periods, owners] = given
        kept = cells[periods, owners]
        for row in np.flatnonzero(((kept != given) & ~np.isnan(given)).any(axis=1))[:1]:
            task = "" if self.names is None else f" for {self.names[row]!r}"
            dates = schema.time is not None and schema.time.kind == "date"
            when = "" if self.periods is None else f" at {written(local[periods[row]], dates)}"
            raise LltkError(
                f"The table of the future has rows that differ{task}{when}. Give one row for each "
                "task and period, with the columns that name them."
            )
        cells = np.broadcast_to(cells, (len(times), len(tasks), given.shape[1])).reshape(count, -1)
        if schema.exposure and (self.offset is None or np.isnan(cells[:, -1]).any()):
            raise LltkError(
                f"A count's forecast needs its exposure. Give a table of the future (`future=`) "
                f"with {schema.exposure.name!r} for every task and coming period."
            )
        return RawVisits(
            names=list(tasks) * len(times),
            starts=np.arange(count),
            X=read_only(np.ascontiguousarray(cells[:, :-1])),
            y=read_only(np.full(count, np.nan)),
            offset=read_only(cells[:, -1].copy()) if schema.exposure else None,
            times=read_only(times.repeat(len(tasks))),
            local=read_only(local.repeat(len(tasks))),
            schema=schema,
        )


def read_future(engine: EngineBase, source: Any, clock: Clock, times: Array) -> Future:
    """The rows of a table that lie at these coming `times`. It may lack any of the columns.

    A `Panel` is a table that the engine has just learned, which need not reach into the future.
    """
    schema = engine.schema
    assert schema
    table: Any
    if source is None or isinstance(source, Panel):
        table = source and source[int(np.searchsorted(source.times, clock.now or 0.0, "right")) :]
        if not table:
            return Future(schema, np.zeros((0, len(schema.columns))))
    else:
        table = read_tasks(
            source, like=_as_in(source, schema), drop=schema.target.name, in_memory=True
        )
    notes = [] if isinstance(source, Panel) else list(map(str, table.notices))
    parts = list(streams.of_any_table(engine._with_names(table, aloud=False)))
    found = {column.name: (j, column) for j, column in enumerate(table.schema.columns)}
    X = np.full((sum(len(part.y) for part in parts), len(schema.columns)), np.nan)
    places = [j for j, column in enumerate(schema.columns) if column.name in found]
    X[:, places] = np.concatenate([part.X for part in parts])
    names = np.concatenate([np.array(part.names, object)[part.owners] for part in parts])
    offsets = [part.offset for part in parts if part.offset is not None]
    rows, periods = np.ones(len(X), bool), None
    if (given := parts[0].times) is not None:
        near = _NEAR * (clock.step or 1.0)
        periods = np.searchsorted(times, given - near).clip(max=len(times) - 1)
        rows = np.abs(times[periods] - given) <= near
        span = " to ".join(written(t, clock.dates) for t in clock.upcoming(len(times))[1][[0, -1]])
        if not (rows.any() or isinstance(source, Panel)):
            raise LltkError(f"The table of the future has no row at a coming period, from {span}.")
        if between := np.count_nonzero(~rows & (given > (clock.now or 0.0)) & (given < times[-1])):
            notes.append(f"{between:,} row(s) lie between the periods from {span}, and are unused.")
    columns = tuple(found[c.name][1] if c.name in found else c for c in schema.columns)
    return Future(
        attrs.evolve(schema, columns=columns),
        X[rows],
        np.concatenate(offsets)[rows] if offsets else None,
        names[rows].tolist() if table.schema.layout != "one series" else None,
        None if periods is None else periods[rows],
        tuple(notes),
    )


def _as_in(source: Any, schema: Schema) -> Schema:
    """The schema with only the columns that a table has, and with a row for each of its rows."""
    features = [column.vector or column.name for column in schema.columns]
    with open_source(source, [*schema.task_columns, *schema.time_columns, *features]) as opened:
        named, timed = (
            any(opened.find(name) is not None for name in names)
            for names in (schema.task_columns, schema.time_columns)
        )
        present = [opened.find(name) is not None for name in features]
        if not (named or timed):
            wanted = " or ".join(map(repr, [*schema.named_columns, *schema.time_columns]))
            raise opened.error(f"a table of the future needs the column {wanted}.")
    columns = tuple(column for column, here in zip(schema.columns, present, strict=True) if here)
    layout: Any = "rows" if named else "one series"
    like = attrs.evolve(schema, columns=columns, layout=layout, sum_by=None, weight=None)
    if timed and not (schema.sum_by and named):  # the features of sums are fixed in each task
        return like
    return attrs.evolve(like, time=None, time_parts=(), seasons=None, zone=None)
