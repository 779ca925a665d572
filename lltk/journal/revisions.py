"""A change to the journal, once it is worked out and before it is learned."""

from __future__ import annotations

import math

import attrs
import numpy as np
import polars as pl

from lltk.core.schemas import Schema
from lltk.journal import columns, frames
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.frames import ROW
from lltk.journal.index import Journal
from lltk.journal.segments import History


@attrs.define(eq=False, kw_only=True)
class Revision:
    """What the journal becomes, and what the model has to learn for it.

    Attributes
    ----------
    rows
        Those of the segments that `history` has read, merged with the table's.
    now, since
        The latest stamp learned so far, and the first at which the stream changes.
    rewrite
        The first stamp at which the journal's rows change.
    restarts, reshaped
        Whether everything is learned again, and any columns whose new encoding is the reason.
    """

    journal: Journal
    taught: TaughtRows
    history: History
    schema: Schema
    rows: pl.DataFrame
    now: float
    since: float = math.inf
    rewrite: float = math.inf
    restarts: bool = False
    reshaped: tuple[str, ...] = ()
    id: str | None = None
    checksum: str | None = None
    appends: bool = False
    new: int = 0
    changed: int = 0
    deleted: int = 0
    skipped: int = 0

    def infer(self, order: list[str], *, many_classes: bool, before: Schema | None) -> None:
        """Read all the rows, and take on their schema if that has another shape than `before`."""
        self.rows = self.history.before(self.rows)
        places = self.rows.select(
            pl.arg_sort_by(pl.col(ROW) == 0, pl.col(ROW).abs(), maintain_order=True)
        )
        first = places.to_series().to_numpy()  # the table's rows come first, as in one run
        rows, schema = columns.inferred(
            self.rows[first], self.schema, self.journal, order, many_classes=many_classes
        )
        old, new = columns.shape_of(before) if before else {}, columns.shape_of(schema)
        if old != new:
            self.restarts = True
            self.reshaped = tuple(name for name in old | new if old.get(name) != new.get(name))
            self.rows, self.schema, self.rewrite = rows[np.argsort(first)], schema, -math.inf
        unused = tuple(frames.unused_columns(self.rows, self.schema))
        self.journal = attrs.evolve(self.journal, unused=unused, judged=len(self.rows))
