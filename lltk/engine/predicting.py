"""What an engine answers without learning: predictions, ranges and explanations."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from lltk import certificates, workers
from lltk.core.arrays import Array
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError, suggest
from lltk.core.schemas import Level
from lltk.core.tasks import Task
from lltk.engine.base import EngineBase
from lltk.engine.requests import Request
from lltk.predictions import ranges
from lltk.predictions.explanations import Explanation, explain, task_effects
from lltk.state.engine_state import EngineState

if TYPE_CHECKING:
    import polars as pl


class PredictingEngine(EngineBase):
    """The part of `Engine` that predicts and explains."""

    def predict(self, task: object, X: Any = None) -> Array:
        """Predict rows of a task, zero-shot if it is unknown. Nothing is learned.

        Parameters
        ----------
        task
            The task's name; or a `Task`, whose rows are predicted and whose labels are ignored.
        X
            With a name, a matrix or a dataframe of shape (rows, columns), one row as a dict, or a
            list of dicts. If the engine has a time column and X does not, the rows are for the next
            period.

        Returns
        -------
        Array
            Of shape (rows,): a number, the probability of the greater class, or a class.
        """
        raw = self._rows(task, X)
        state = self._state or EngineState.begin(self._settings, raw.X.shape[1], raw.schema)
        if not state.model.meta.learns:
            return certificates.predict(state, raw.names[0], raw.X, raw.schema, self._attachments)
        return Request(state, raw, X).predictions()

    def probabilities(self, task: object, X: Any = None) -> dict[Level, Array]:
        """Under the multinomial loss, each class's probability for the rows of a task.

        Parameters
        ----------
        task, X
            As for `predict`.

        Returns
        -------
        dict
            From each class to an array of shape (rows,). Where classes are words, a label or a
            prediction is a position among these keys.
        """
        state = self._begun()
        scores = Request(state, self._rows(task, X), X).scores()
        if (found := state.encoder.target.probabilities(scores)) is None:
            raise LltkError(f"The loss is {state.loss_name}, not multinomial: use predict.")
        return found

    def quantiles(self, task: object, X: Any, levels: ArrayLike) -> Array:
        """Quantiles of the labels of a task's rows, calibrated on the errors so far.

        Parameters
        ----------
        task, X
            As for `predict`. The target is a number or a count.
        levels
            Numbers between 0 and 1, such as [0.1, 0.9] for an 80% range.

        Returns
        -------
        Array
            Of shape (rows, levels). A greater level never has a lesser quantile.
        """
        checked, state = ranges.checked_levels(levels), self._begun()
        ranges.require_errors(state)
        return Request(state, self._rows(task, X), X).quantiles(checked)

    def predict_table(
        self,
        source: Any,
        *,
        interval: float | None = None,
        keep: str | Iterable[str] = (),
        encoding: str | None = None,
        skip_missing_task: bool = False,
        predictions: str | os.PathLike[str] | None = None,
        jobs: int = 1,
        scheduler: object = None,
    ) -> Any:
        """Predict every row of a table of any tasks. Nothing is learned, and notices are logged.

        Parameters
        ----------
        source
            What `read_tasks` takes, with the task columns and the features. A target is ignored.
        interval
            A level such as 0.8, for ranges in the columns `lower` and `upper`.
        keep
            Columns of the source to copy.
        encoding, skip_missing_task
            As for `lltk.read_tasks`.
        predictions
            A Parquet or CSV file, or an empty folder, to write. Then nothing is returned, and no
            large table is held.
        jobs, scheduler
            As for `run`.

        Returns
        -------
        polars.DataFrame
            The columns of `lltk predict`, with the rows in the table's order.
        """
        from lltk.engine.tables import predict_table
        from lltk.tables.writing import write_table

        options: dict[str, Any] = {"encoding": encoding, "skip_missing_task": skip_missing_task}
        with workers.using(jobs, scheduler):
            lines = predict_table(self, source, interval=interval, keep=keep, **options)
            return write_table(predictions, lines) if predictions else lines.collect()

    def encode(self, X: Any) -> Array:
        """The rows of a matrix or a dataframe as components see them: (rows, encoded columns)."""
        state = self._begun()
        return state.encoder.read(self._reader.rows("", X, self.schema), state.clock)[0]

    def explain(self, task: object = None) -> Explanation:
        """What the tasks share and, given a `task`'s name, that task's own effects."""
        state, name = self._begun(), None if task is None else self.name_of(task)
        if name is not None and name not in state.model.memories:
            raise LltkError(f"There is no task {name!r}. {suggest(name, state.model.memories)}")
        return explain(state, name)

    def task_effects(self) -> pl.DataFrame:
        """Every task's own effects, with a row for each task and term.

        Returns
        -------
        polars.DataFrame
            With `task`, `column`, `estimate`, `standard_error`, and the `lower` and `upper` ends of
            a 95% interval. The term `(level)` is how far the task lies above the typical one, on
            the average row. With many classes there is a column `class` too.
        """
        return task_effects(self._begun())

    def _rows(self, task: object, X: Any) -> RawVisits:
        if isinstance(task, Task) == (X is not None):
            raise LltkError("Give predict a task's name and its rows X, or one lltk.Task.")
        if task is None:
            raise LltkError("predict needs a task's name, not None. Any new name is zero-shot.")
        name = self.name_of(task)
        new = X is not None and name not in self._known()
        if new and (alike := self._finder.lookalike(name, self._known())):
            raise LltkError(
                f"There is no task {name!r}. Did you mean {alike!r}? If it is a new task, "
                "give its rows as an lltk.Task, or to predict_table."
            )
        return self._reader.rows(name, task if X is None else X, self.schema)
