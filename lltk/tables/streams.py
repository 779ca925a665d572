"""Rows in the order of learning, as one table or panel after another."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.periods import Panel
from lltk.core.schemas import Schema
from lltk.tables.order import task_keys
from lltk.tables.parts import Parts, rows_per_part
from lltk.tables.records import LABELLED, PLACE, STAMP, TASK, table_of
from lltk.tables.table import Table

TURN = "<turn>"
_REACH = 24  # periods: the furthest that a backtest looks unasked


class Stream:
    """The visits or the periods of some `rows`. The last part has all that a backtest looks at.

    The rows of the stamps that are `mixed` were sorted by their labels, and get a random order.

    Attributes
    ----------
    stamps, labelled
        The stamp of each visit or period, and the stamps that have labels.
    """

    def __init__(
        self, rows: Parts, schema: Schema, horizon: int | None = None, mixed: Collection[float] = ()
    ) -> None:
        self._table_of = partial(table_of, schema, mixed=mixed)
        keys = [STAMP] if schema.time else [STAMP, TASK]
        visits = rows.least(keys, **{TURN: pl.col(PLACE), "blank": ~LABELLED}).sort(STAMP, TURN)
        self.stamps: Array = visits[STAMP].to_numpy()
        self.labelled: Array = np.unique(self.stamps[~visits["blank"].to_numpy()])
        if not rows.folders or not len(visits):
            self._rows = Parts.of(rows.collect())
        elif schema.time:
            known = visits.filter(pl.col(STAMP) <= self.labelled.max(initial=self.stamps[0]))
            earlier = known[: max(len(known) - max(horizon or 0, _REACH), 1)].reverse()
            tail = earlier.filter(pl.col("len").cum_sum() <= rows_per_part(len(rows.columns)) // 2)
            start = earlier[STAMP][max(len(tail) - 1, 0)]
            self._rows = rows.grouped(pl.col(STAMP).clip(upper_bound=start))
        else:
            if mixed:
                drawn = pl.lit(task_keys(visits[TASK].to_list()))
                visits = visits.sort(STAMP, pl.when(pl.col(STAMP).is_in(mixed)).then(drawn), TURN)
            turns = visits.select(keys).with_row_index(TURN)
            self._rows = with_turns(rows, turns).grouped(pl.col(TURN))
            self._table_of = partial(self._table_of, visits_by=TURN)

    def __iter__(self) -> Iterator[Table | Panel]:
        return self._rows.fetched(self._table_of)


def with_turns(rows: Parts, turns: pl.DataFrame) -> Parts:
    """The rows with the `TURN` that each has in `turns`, and sorted by it within each part."""
    return rows.map(partial(_with_turns, turns), "Sorting")


def _with_turns(turns: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    keys = [name for name in turns.columns if name != TURN]
    return frame.join(turns, keys, maintain_order="left").sort(TURN, maintain_order=True)
