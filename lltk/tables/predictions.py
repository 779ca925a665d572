"""The predictions file: one line for each row of a table, in the table's order."""

import logging
from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.names import split_key
from lltk.core.schemas import Target
from lltk.core.tasks import Task
from lltk.tables.table import Indices, Table, row_numbers

log = logging.getLogger(__name__)

# What became of a row. One that was taught in an earlier run is skipped, and has no prediction.
_STATUSES = ("skipped", "predicted", "learned")


class Predictions:
    """Collects a table's predictions task by task, and gives them row by row."""

    def __init__(self, table: Table) -> None:
        self._table = table
        size = int(row_numbers(table)[-1])
        self._values = np.full(size, np.nan)
        self._statuses = np.zeros(size, dtype=np.uint8)

    def add(self, task: Task, predictions: Array, *, learned: bool) -> None:
        """Take the predictions for a task's rows, whose labels were then `learned` or not."""
        self._values[_indices(task)] = predictions
        self._statuses[_indices(task)] = 1 + (learned & ~np.isnan(task.y))

    def of(self, task: Task) -> Array:
        """The predictions so far for a task's rows, with NaN where there is none."""
        return self._values[_indices(task)]

    def frame(
        self, loss: str, words: Mapping[float, str] | None = None, answers: pl.Series | None = None
    ) -> pl.DataFrame:
        """The columns of the predictions file. A key of several columns adds one for each part.

        If the `loss` predicts classes, they are spelt as in the table, or by `words` for ±1.
        `answers` has a text for each row of the file, and takes the place of the statuses.
        """
        table, owners = self._table, np.full(len(self._values), -1, dtype=np.int32)
        for number, task in enumerate(table):
            owners[_indices(task)] = number
        rows = np.flatnonzero(owners >= 0)
        values = pl.Series(self._values[rows], nan_to_null=True)
        if loss_named(loss).predicts_labels:
            values = _spelt(values, table.schema.target, words)
        statuses = pl.Series(_STATUSES, dtype=pl.Enum(_STATUSES)).gather(self._statuses[rows])
        columns = {
            "row": pl.Series(rows + 1),
            "task": pl.Series(table.names, dtype=pl.Enum(table.names)).gather(owners[rows]),
            "prediction": values,
            **({"status": statuses} if answers is None else {"label": answers.gather(rows)}),
        }
        key = table.schema.task_columns
        for j, title in enumerate(key if len(key) > 1 else ()):
            while title in columns:
                title += "_"
            parts = pl.Series([split_key(name)[j] for name in table.names])
            columns[title] = parts.gather(owners[rows])
        return pl.DataFrame(columns)


def predict_tasks(
    table: Table, predict: Callable[[Task], Array], known: Collection[str], *, may_refuse: bool
) -> Predictions:
    """Predict each task, and log which are refused, or not `known` and so predicted zero-shot.

    A refusal is an error unless `may_refuse`: a vote serves its certified tasks, and no others.
    """
    predictions, refusals = Predictions(table), []
    for task in table:
        try:
            predictions.add(task, predict(task), learned=False)
        except LltkError as refusal:
            refusals.append(refusal)
            if not may_refuse or len(refusals) == len(table):
                raise refusals[0] from refusals[0].__cause__
    for reason in refusals:
        log.warning("Note: %s", reason)
    if not refusals and (new := len(set(table.names).difference(known))):
        log.warning(f"Note: {new:,} of {len(table):,} tasks are new, and predicted zero-shot.")
    return predictions


def _indices(task: Task) -> Indices:
    assert task.rows is not None
    return task.rows - 1


def _spelt(labels: pl.Series, target: Target, words: Mapping[float, str] | None) -> pl.Series:
    """Classes as they are written: as whole numbers if both are, and otherwise as text."""
    lesser, greater = target.classes or (0, 1)
    written = target.words or (f"{lesser:.15g}", f"{greater:.15g}")
    spelling = {-1.0: written[0], 1.0: written[1], **(words or {})}
    text = (labels == greater).replace_strict({False: spelling[-1.0], True: spelling[1.0]})
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(text) else text
