"""A change to the journal, once it is worked out and before it is learned."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import attrs
import polars as pl

from lltk.core.schemas import Schema
from lltk.journal import columns
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.index import Journal
from lltk.journal.segments import History
from lltk.tables.parts import Parts
from lltk.tables.records import PLACE, ROW, unused_columns
from lltk.tables.sums import sums_of

_LAST = 2**62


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
    ids
        The columns that tell the table's rows apart: the one that is named, or any that show.
    """

    journal: Journal
    taught: TaughtRows
    history: History
    schema: Schema
    rows: Parts
    now: float
    since: float = math.inf
    rewrite: float = math.inf
    restarts: bool = False
    reshaped: tuple[str, ...] = ()
    ids: Sequence[str] = ()
    checksum: str | None = None
    appends: bool = False
    new: int = 0
    changed: int = 0
    deleted: int = 0
    skipped: int = 0

    @property
    def id(self) -> str | None:
        return self.ids[0] if self.ids else None

    @cached_property
    def sums(self) -> pl.DataFrame:
        """The sums of the rows by period, if the schema has them. Ask once the rows are settled."""
        return sums_of(self.rows, self.schema).collect()

    def infer(self, order: list[str], *, many_classes: bool, before: Schema | None) -> None:
        """Read all the rows, and take on their schema if that has another shape than `before`."""
        self.rows = self.history.before(self.rows)
        # The table's rows come first, as in one run.
        turn = pl.when(pl.col(ROW) == 0).then(pl.col(PLACE) + _LAST).otherwise(pl.col(ROW).abs())
        rows = self.rows.grouped(turn).then(lambda part: part.sort(turn, maintain_order=True))
        shape, read = columns.inferred(
            rows, self.schema, self.journal, order, many_classes=many_classes
        )
        old, new = columns.shape_of(before) if before else {}, columns.shape_of(shape)
        if old != new:
            self.restarts = True
            self.reshaped = tuple(name for name in old | new if old.get(name) != new.get(name))
            (self.rows, self.schema), self.rewrite = read(), -math.inf
        unused = tuple(unused_columns(self.rows, self.schema))
        self.journal = attrs.evolve(self.journal, unused=unused, judged=self.rows.count())
