"""From what a user passes, such as a table or a list of tasks, to raw visits in arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.periods import Panel, Period
from lltk.core.tasks import Task
from lltk.predictions.blocks import MOST_CELLS

if TYPE_CHECKING:
    from lltk.tables import Table


def is_table(tasks: object) -> bool:
    """Whether this came from `read_tasks` and has no time, told without importing the reader."""
    return hasattr(tasks, "_spans") and not isinstance(tasks, Panel)


def of_any_table(table: Table | Panel) -> Iterator[RawVisits]:
    """The rows of a table that `read_tasks` gave."""
    if isinstance(table, Panel):
        return iter([_of_rows(*table.stacked())] if len(table) else [])
    return of_table(table)


def of_table(table: Table) -> Iterator[RawVisits]:
    """A table's tasks, some at a time, so that its rows are never all copied."""
    from lltk.tables.table import rows_by_task

    sizes = np.diff(table._spans)[:, 0].astype(np.intp)
    ends, first = np.cumsum(sizes), 0
    while first < len(sizes):
        room = ends[first] - sizes[first] + MOST_CELLS // (table._X.shape[1] + 1)
        last = max(int(np.searchsorted(ends, room, "right")), first + 1)
        own, (rows, _) = sizes[first:last], rows_by_task(table, slice(first, last))
        yield RawVisits(
            names=table.names[first:last],
            starts=np.cumsum(own) - own,
            X=read_only(table._X[rows]),
            y=read_only(table._y[rows]),
            schema=table.schema,
            rows=(rows if table._kept is None else table._kept[rows]).astype(np.intp) + 1,
            **_measures(table._weight, table._exposure, rows),
        )
        first = last


def of_period(period: Period) -> tuple[RawVisits, Indices]:
    """A period's rows by task, and the way back to its order."""
    first = np.unique(period.owners, return_index=True, return_inverse=True)
    order = np.argsort(first[1][first[2]], kind="stable")
    times = np.full(len(order), period.time)
    return _of_rows(period.take(order), times), np.argsort(order)


def _of_rows(rows: Period, times: Array) -> RawVisits:
    """Rows in time order, with a visit for each task and time."""
    starts = np.flatnonzero(
        np.diff(rows.owners, prepend=-1) | (np.diff(times, prepend=np.nan) != 0)
    )
    return RawVisits(
        names=np.array(rows.names, object)[rows.owners[starts]].tolist(),
        starts=starts,
        X=read_only(rows.X),
        y=read_only(rows.y),
        times=read_only(times),
        local=read_only(rows.local),
        schema=rows.schema,
        rows=rows.rows.astype(np.intp),
        **_measures(rows.weight, rows.exposure),
    )


def _measures(weight: Array | None, exposure: Array | None, rows: Any = ...) -> dict[str, Any]:
    """The `weight` and the `offset` of some rows, by default of all."""
    return {
        "weight": None if weight is None else read_only(weight[rows]),
        "offset": None if exposure is None else read_only(np.log(exposure[rows])),
    }


def of_tasks(tasks: Iterable[Task], name_of: Callable[[Task], str]) -> Iterator[RawVisits]:
    """Tasks of one form, gathered to fill a batch. If the source fails, those come first."""
    gathered, lent = _Gathered(), not isinstance(tasks, list | tuple)
    try:
        for task in tasks:
            if not isinstance(task, Task):
                raise LltkError(
                    "This engine learns the labelled rows of an lltk.Task, not a "
                    f"{type(task).__name__}. Read a table with lltk.read_tasks, and give it to run."
                )
            if not gathered.takes(task):
                yield gathered.emptied()
            gathered.add(name_of(task), task, copy=lent)  # a generator may refill its arrays
    except Exception:
        if gathered.names:
            yield gathered.emptied()
        raise
    if gathered.names:
        yield gathered.emptied()


class _Gathered:
    def __init__(self) -> None:
        self.names: list[str] = []
        self._parts: list[tuple[Any, ...]] = []
        self._form: tuple[Any, ...] = ()
        self._schema: Any = None
        self._cells = 0

    def takes(self, task: Task) -> bool:
        full = self._cells + task.X.size > MOST_CELLS
        return not self.names or (
            not full and task.schema is self._schema and _form(task) == self._form
        )

    def add(self, name: str, task: Task, *, copy: bool) -> None:
        parts = task.X, task.y, task.weight, task.exposure, task.rows
        self._parts.append(tuple(a if a is None else a.copy() for a in parts) if copy else parts)
        self.names.append(name)
        self._form, self._schema, self._cells = _form(task), task.schema, self._cells + task.X.size

    def emptied(self) -> RawVisits:
        """Its visits. It then holds none."""
        sizes = np.array([len(part[1]) for part in self._parts], np.intp)
        X, y, weight, exposure, rows = (
            None if column[0] is None else np.concatenate(column)
            for column in zip(*self._parts, strict=True)
        )
        names, self.names, self._parts, self._cells = self.names, [], [], 0
        return RawVisits(
            names=names,
            starts=np.cumsum(sizes) - sizes,
            X=read_only(X),  # type: ignore[arg-type]
            y=read_only(y),  # type: ignore[arg-type]
            schema=self._schema,
            rows=None if rows is None else rows.astype(np.intp),
            **_measures(weight, exposure),
        )


def _form(task: Task) -> tuple[Any, ...]:
    return task.X.shape[1], task.weight is None, task.exposure is None, task.rows is None
