"""A table that has been read: its numbers, and which rows belong to which task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.periods import Panel, Period
from lltk.core.schemas import Schema
from lltk.core.tasks import Task

if TYPE_CHECKING:
    import polars as pl

    from lltk.tables.parts import Parts

Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Role: TypeAlias = Literal["task", "time", "target", "weight", "exposure", "feature", "left out"]


@attrs.frozen
class Reading:
    """How one column was read.

    Attributes
    ----------
    name
        The column's header.
    role
        "task", "time", "target", "weight", "exposure", "feature" or "left out".
    description
        What the column holds, or why it is left out.
    """

    name: str
    role: Role
    description: str

    def __str__(self) -> str:
        return f"{self.name} ({self.role}): {self.description}"


@attrs.frozen(eq=False)
class Remainder:
    """What a journal keeps of a table, beside its values.

    Attributes
    ----------
    cells
        The columns that are no features, and were not dropped.
    dropped, kinds
        As `read_tasks` was given them.
    is_sorted
        Whether its rows were sorted by their labels, and so are mixed. None if the user decided.
    label
        What notices call the file.
    unsummed, spelt
        If the table's rows are sums, the rows that were added up, and their names for its tasks.
    """

    cells: tuple[pl.Series, ...] = ()
    dropped: tuple[str, ...] = ()
    kinds: Mapping[str, str] = attrs.field(factory=dict)
    is_sorted: bool | None = None
    label: str = ""
    unsummed: Parts | None = None
    spelt: tuple[str, ...] = ()


@attrs.frozen(eq=False, repr=False)
class Table(Sequence[Task]):
    """The tasks of a table, as `read_tasks` returns them. It can be sliced and pickled.

    Each `Task` is built when it is asked for, so the rows are held only once.

    Attributes
    ----------
    schema
        The features, the target and the task columns.
    notices
        What the reader guessed, changed or left out, in sentences for the user.
    readings
        How each column was read.
    names
        The tasks' names, in order.
    """

    schema: Schema
    notices: tuple[str, ...]
    readings: tuple[Reading, ...]
    names: tuple[str, ...]
    _X: Array  # every row of the table, in file order
    _y: Array
    _order: Indices  # row indices, with those of one task side by side
    _spans: Indices  # each task's start and stop in that order
    _kept: Indices | None = None  # if rows were left out, the file's index of each other row
    _peers: tuple[str, ...] = ()  # in a slice, the names of the whole table's tasks
    likely_time: str | None = None  # a feature that looks like the time of a panel
    _weight: Array | None = None  # like `_y`, these have a value for each row
    _exposure: Array | None = None
    _remainder: Remainder = Remainder()

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Table(tasks={len(self)}, rows={self.rows}, features={len(self.schema.columns)})"

    def __iter__(self) -> Iterator[Task]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Task: ...
    @overload
    def __getitem__(self, index: slice) -> Table: ...
    def __getitem__(self, index: int | slice) -> Task | Table:
        if isinstance(index, slice):
            names, spans = self.names[index], self._spans[index]
            return attrs.evolve(self, names=names, spans=spans, peers=self._peers or self.names)
        name, (start, stop) = self.names[index], self._spans[index].tolist()
        rows = self._order[start:stop].astype(np.int64)
        X, y = self._X[rows], self._y[rows]
        numbers = (rows if self._kept is None else self._kept[rows]) + 1
        return Task(
            name,
            X,
            y,
            weight=None if self._weight is None else self._weight[rows],
            exposure=None if self._exposure is None else self._exposure[rows],
            schema=self.schema,
            rows=numbers,
            peers=self._peers or self.names,
        )

    @property
    def rows(self) -> int:
        """The number of rows in all its tasks."""
        return int(np.diff(self._spans).sum())


def as_panel(table: Table, times: Array, local: Array) -> Panel:
    """The table's rows by period, given the time of each in UTC and on a local clock."""
    owners = np.empty(len(times), dtype=np.intp)
    owners[table._order] = np.repeat(np.arange(len(table)), np.diff(table._spans)[:, 0])
    rows: dict[str, Any] = {
        "owners": owners,
        "X": table._X,
        "y": table._y,
        "rows": row_numbers(table),
        "weight": table._weight,
        "exposure": table._exposure,
    }
    whole = Period(time=np.nan, names=table.names, local=local, schema=table.schema, **rows)
    return Panel.of(whole, times, notices=table.notices, readings=table.readings, by_task=table)


def rows_by_task(table: Table | Panel, tasks: slice = slice(None)) -> tuple[Indices, Indices]:
    """The places of some tasks' rows, task after task, and each one's task, counted from 0.

    For a panel, read periods for tasks.
    """
    starts, sizes = table._spans[tasks, 0], np.diff(table._spans[tasks])[:, 0].astype(np.intp)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    places = (starts - (np.cumsum(sizes) - sizes))[owners] + np.arange(len(owners))
    return table._order[places].astype(np.intp), owners


def shared(schema: Schema, like: Schema | None) -> Schema:
    """`like` itself if the two are equal, which spares the engine matching the columns by name."""
    return like if like and schema == like else schema


def row_numbers(table: Table) -> Indices:
    """The number in the file, counted from 1, of each row that was not left out."""
    return (np.arange(len(table._y)) if table._kept is None else table._kept) + 1


def grouped(tasks: Indices, rng: np.random.Generator | None) -> tuple[Indices, Indices, Indices]:
    """Group rows by their task's number, in a random order if there is an `rng`.

    Returns the order of the tasks, the order of the rows, and each task's start and stop in it.
    """
    counts = np.bincount(tasks)
    stops = np.cumsum(counts)
    spans = np.column_stack([stops - counts, stops])
    order = np.arange(len(tasks), dtype=np.min_scalar_type(len(tasks)))
    if (tasks[1:] < tasks[:-1]).any():  # sorting task and row as one number beats a stable argsort
        keys = tasks.astype(np.uint64) << 32
        keys |= order
        keys.sort()
        order = keys.astype(order.dtype)
    if rng is None:
        return np.arange(len(spans)), order, spans
    for start, stop in spans.tolist():
        rng.shuffle(order[start:stop])
    task_order = rng.permutation(len(spans))
    return task_order, order, spans[task_order]
