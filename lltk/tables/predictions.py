"""The predictions file: one line for each row of a table, in the table's order."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.names import split_key
from lltk.core.schemas import Target
from lltk.core.tasks import Task
from lltk.tables.table import Table, row_numbers
from lltk.tables.writing import write_csv

# What became of a row. One that was taught in an earlier run is skipped, and has no prediction.
_STATUSES = ("skipped", "predicted", "learned")


class Predictions:
    """Collects predictions task by task."""

    def __init__(self, table: Table) -> None:
        self._table = table
        size = int(row_numbers(table)[-1])
        self._values = np.full(size, np.nan)
        self._statuses = np.zeros(size, dtype=np.uint8)

    def add(self, task: Task, predictions: Array, *, learned: bool) -> None:
        """Take the predictions for a task's rows, whose labels were then `learned` or not."""
        assert task.rows is not None
        self._values[task.rows - 1] = predictions
        self._statuses[task.rows - 1] = 1 + (learned & ~np.isnan(task.y))

    def of(self, task: Task) -> Array:
        """The predictions so far for a task's rows, with NaN where there is none."""
        assert task.rows is not None
        return self._values[task.rows - 1]

    def write(
        self,
        path: Path | None,
        *,
        labels: bool,
        words: Sequence[str | None] = (),
        answers: pl.Series | None = None,
    ) -> None:
        """Write the file, or standard output.

        Class `labels` are spelt as in the table, or by these `words` for the lesser and greater.
        `answers` has a text for each row of the file, and takes the place of the statuses.
        """
        table, kept = self._table, row_numbers(self._table) - 1
        values = pl.Series(self._values[kept], nan_to_null=True)
        if labels:
            values = _spelt(values, table.schema.target, words)
        statuses = pl.Series(_STATUSES, dtype=pl.Enum(_STATUSES)).gather(self._statuses[kept])
        last = {"status": statuses} if answers is None else {"label": answers.gather(kept)}
        write_csv(path, by_row(table, {"prediction": values, **last}))


def by_row(table: Table, columns: dict[str, Iterable[Any]]) -> dict[str, Iterable[Any]]:
    """Each row's number and task, these `columns`, and then the parts of a key that has several."""
    rows = row_numbers(table)
    tasks = np.empty(rows[-1], dtype=np.uint32)
    for number, task in enumerate(table):
        assert task.rows is not None
        tasks[task.rows - 1] = number
    tasks = tasks[rows - 1]
    names = pl.Series(table.names, dtype=pl.Enum(table.names))
    columns = {"row": rows, "task": names.gather(tasks), **columns}
    if len(key := table.schema.task_columns) > 1:
        for title, parts in zip(key, zip(*map(split_key, table.names), strict=True), strict=True):
            while title in columns:
                title += "_"
            columns[title] = pl.Series(parts).gather(tasks)
    return columns


def _spelt(labels: pl.Series, target: Target, words: Sequence[str | None]) -> pl.Series:
    words, greater = words or target.words or (), (target.classes or (0, 1))[1]
    texts = {
        label: words[label == greater] if words else f"{label:.15g}"
        for label in labels.drop_nulls().unique()
    }
    return labels.replace_strict(texts, return_dtype=pl.String) if texts else labels
