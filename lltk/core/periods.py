"""Tasks that live in time: a panel, its periods, and a period as a meta-updater sees it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, overload

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.schemas import Schema

Indices: TypeAlias = NDArray[np.intp]


@attrs.frozen(eq=False, kw_only=True)
class Period:
    """The rows that many tasks have at one time, as `read_tasks(time=...)` gives them.

    Attributes
    ----------
    time
        A number, or for dates the days since 1970 in UTC.
    names, owners
        The names of the table's tasks, and each row's index among them, of shape (n,).
    X, y
        Shapes (n, columns) and (n,). NaN in `y` marks a row that is only forecast.
    local
        Each row's time as a local clock showed it, which decides its place in the seasons.
    schema, rows
        The table's schema, and each row's number in it, counted from 1.
    weight, exposure
        As for a `Task`.
    """

    time: float
    names: tuple[str, ...] = attrs.field(repr=False)
    owners: Indices
    X: Array
    y: Array
    local: Array
    schema: Schema | None = attrs.field(repr=False)
    rows: NDArray[np.integer[Any]]
    weight: Array | None = None
    exposure: Array | None = None

    def take(self, index: NDArray[Any]) -> Period:
        """The same period with only some of its rows."""
        names = "owners", "X", "y", "local", "rows", "weight", "exposure"
        fields = ((name, getattr(self, name)) for name in names)
        return attrs.evolve(self, **{name: own[index] for name, own in fields if own is not None})


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Panel(Sequence[Period]):
    """A table that has a time column: its periods, in order. Each is made when it is asked for.

    Attributes
    ----------
    schema, notices, readings
        As for a table of tasks.
    names, times
        The tasks' names, and the periods' times.
    by_task
        The whole table, grouped by task.
    """

    schema: Schema
    notices: tuple[str, ...] = ()
    readings: tuple[Any, ...] = ()
    names: tuple[str, ...]
    times: Array
    by_task: Any
    _whole: Period  # every row, in the table's order
    _order: Indices  # row indices, with those of one period side by side
    _spans: Indices  # each period's start and stop in that order

    @classmethod
    def of(cls, whole: Period, times: Array, **fields: Any) -> Panel:
        """Sort rows by their `times`, and then in a way that the table's order cannot change."""
        rank = np.argsort(np.argsort(np.array(whole.names, dtype=object)))[whole.owners]
        order = np.lexsort((rank, times))
        if not (np.diff(times[order]) + np.abs(np.diff(rank[order]))).all():
            measures = (own for own in (whole.weight, whole.exposure) if own is not None)
            order = np.lexsort((*measures, *whole.X.T, whole.y, rank, times))
        starts = np.flatnonzero(np.diff(times[order], prepend=-np.inf))
        spans = np.column_stack([starts, np.append(starts[1:], len(order))])
        known: dict[str, Any] = {
            "schema": whole.schema,
            "names": whole.names,
            "times": times[order[starts]],
        }
        return cls(whole=whole, order=order, spans=spans, **known, **fields)

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"Panel(tasks={len(self.names)}, periods={len(self)}, rows={self.rows})"

    def __iter__(self) -> Iterator[Period]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Period: ...
    @overload
    def __getitem__(self, index: slice) -> Panel: ...
    def __getitem__(self, index: int | slice) -> Period | Panel:
        if isinstance(index, slice):
            return attrs.evolve(self, times=self.times[index], spans=self._spans[index])
        start, stop = self._spans[index].tolist()
        return self._period(self._order[start:stop], float(self.times[index]))

    @property
    def rows(self) -> int:
        """The number of rows in all its periods."""
        return int(np.diff(self._spans).sum())

    def stacked(self) -> tuple[Period, Array]:
        """The rows of all its periods in time order, and the time of each."""
        parts = [self._order[start:stop] for start, stop in self._spans.tolist()]
        order = np.concatenate([self._order[:0], *parts])
        return self._period(order, np.nan), np.repeat(self.times, np.diff(self._spans)[:, 0])

    def _period(self, order: Indices, time: float) -> Period:
        return attrs.evolve(self._whole.take(order), time=time, names=self.names)
