"""A bounded, uniform sample of a stream's labelled rows."""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices
from lltk.core.batches import Batch
from lltk.core.hashing import scrambled
from lltk.core.private_rows import PrivateRows
from lltk.core.state_types import state_type

_TICKET, _TASK, _LABEL, _WEIGHT, _OFFSET, _FEATURES = range(6)


class Rows(NamedTuple):
    """Labelled rows, with the numbers of their tasks. A sample gives them in random order."""

    X: Array
    y: Array
    weight: Array
    offset: Array
    tasks: Indices

    @classmethod
    def of(cls, batch: Batch) -> Rows:
        """A batch's labelled rows."""
        rows = slice(None) if batch.labelled.all() else batch.labelled
        X, y, weight, offset = batch.X, batch.y, batch.weights, batch.offsets
        return cls(X[rows], y[rows], weight[rows], offset[rows], batch.numbers[rows])

    def head(self, rows: int) -> Rows:
        """The first so many."""
        return Rows._make(part[:rows] for part in self)

    def groups(self) -> Indices:
        """For each row, the place of its first copy. A copy is no test of a fit to the other."""
        table = np.column_stack([self.X, self.y, self.tasks])
        prints = np.einsum("ij,j->i", table, np.random.default_rng(0).normal(size=table.shape[1]))
        _, firsts, places = np.unique(prints, return_index=True, return_inverse=True)
        return np.asarray(firsts[places])


@state_type("lltk.Sample")
@attrs.frozen(eq=False)
class Sample:
    """Each of the `seen` rows draws a ticket, and the `capacity` lowest stay.

    So the sample does not depend on how the rows were cut into batches. `limit` is a ticket above
    which none can stay. A state file holds the counts, but not the `rows`.
    """

    capacity: int
    rows: PrivateRows = attrs.field(factory=PrivateRows)
    seen: int = 0
    limit: float = 1.0
    missed: int = 0
    """How many rows had been seen when the sample was last lost."""

    @property
    def size(self) -> int:
        return min(sum(map(len, self.rows.arrays)), self.capacity)

    def updated(self, rows: Rows) -> Sample:
        """The sample after some more rows."""
        sample = self if self.rows.arrays else attrs.evolve(self, limit=1.0, missed=self.seen)
        numbers = np.arange(1, len(rows.y) + 1, dtype=np.uint64) + np.uint64(self.seen)
        tickets = scrambled(numbers) / 2.0**64
        columns = tickets, rows.tasks, rows.y, rows.weight, rows.offset, rows.X
        kept = np.flatnonzero(tickets < sample.limit)
        parts = *self.rows.arrays, np.column_stack([own[kept] for own in columns]).astype(float)
        sample = attrs.evolve(sample, rows=PrivateRows(parts), seen=self.seen + len(rows.y))
        if len(parts) < 64 and sum(map(len, parts)) < 2 * self.capacity:
            return sample
        table = sample._table()
        limit = float(table[-1, _TICKET]) if len(table) == self.capacity else 1.0
        return attrs.evolve(sample, rows=PrivateRows((table,)), limit=limit)

    def taken(self) -> Rows:
        table = self._table()
        y, weight, offset = table[:, _LABEL:_FEATURES].T.copy()
        return Rows(table[:, _FEATURES:], y, weight, offset, table[:, _TASK].astype(np.intp))

    def _table(self) -> Array:
        table = np.concatenate(self.rows.arrays)
        return table[np.argsort(table[:, _TICKET], kind="stable")[: self.capacity]]
