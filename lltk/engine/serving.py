"""The methods by which an engine predicts and explains. None of them learns."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk import certificates
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, cause, suggest
from lltk.core.periods import Panel, Period
from lltk.core.records import Result
from lltk.core.schemas import Level, Schema
from lltk.core.tasks import Task, as_rows, is_frame
from lltk.engine.learning import Learning
from lltk.predicting import forecasts, ranges
from lltk.predicting import visits as predicting
from lltk.predicting.explanations import Explanation, explain, task_effects
from lltk.state.engine_state import EngineState

if TYPE_CHECKING:
    import polars as pl


log = logging.getLogger(__name__)


class Serving(Learning):
    """Predictions, ranges and explanations from what has been learned."""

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
        if self._state and self._state.timeline:
            return self._forecast(task, X, np.empty(0))[0]
        name, rows, schema = self._request(task, X)
        state = self._state or EngineState.begin(self._settings, rows.shape[1], schema)
        if state.model.meta.learns:
            return predicting.predict(
                state, name, rows, schema, numbers=getattr(task, "rows", None)
            )
        return certificates.predict(state, name, rows, schema, self._attachments)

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
        if state.timeline:
            scores = self._scores_in_time(task, X, np.empty(0))[0]
        else:
            numbers = getattr(task, "rows", None)
            scores = predicting.scores_of(state, *self._request(task, X), numbers=numbers)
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
        rising, places = np.unique(ranges.checked_levels(levels), return_inverse=True)
        return self._forecast(task, X, rising)[1][:, places]

    def predict_table(
        self,
        source: Any,
        *,
        interval: float | None = None,
        keep: str | Iterable[str] = (),
        encoding: str | None = None,
        skip_missing_task: bool = False,
    ) -> pl.DataFrame:
        """Predict every row of a table of any tasks. Nothing is learned, and notices are logged.

        Parameters
        ----------
        source
            A path or a dataframe with the task columns and the features. A target is ignored.
        interval
            A level such as 0.8, for ranges in the columns `lower` and `upper`.
        keep
            Columns of the source to copy.
        encoding, skip_missing_task
            As for `lltk.read_tasks`.

        Returns
        -------
        polars.DataFrame
            The columns of `lltk predict`, with the rows in the table's order.
        """
        from lltk.tables.predictions import check_keepable, predict_tasks, read_kept, with_kept

        if not self._settings.meta.learns:
            return certificates.predict_table(
                self._begun(),
                self._attachments,
                self.read_tasks,
                source,
                interval=interval,
                keep=keep,
                encoding=encoding,
                skip_missing_task=skip_missing_task,
            )
        if self.schema is None or self.schema.task is None:
            raise LltkError(
                "The engine knows no task column: it has learned from no table with one."
            )
        levels = None if interval is None else ranges.ends_of(interval, self._begun().loss)

        def predict(task: Task | Period) -> Result:
            if isinstance(task, Period):
                return self._learn_period(task, interval)[0]  # it has no labels to learn
            if self._begun().loss.family == "categorical":
                return self.learn(task)  # likewise
            own = (
                (self.predict(task), None) if levels is None else self._forecast(task, None, levels)
            )
            return Result(
                name=task.name, rows=len(task.y), labels=0, predictions=own[0], ranges=own[1]
            )

        target = self.schema.target.name
        table = self.read_tasks(
            source, drop=target, encoding=encoding, skip_missing_task=skip_missing_task
        )
        check_keepable(self.schema, keep)
        kept = read_kept(source, keep, self.schema.named_columns, encoding)
        for notice in table.notices:
            log.warning("Note: %s", notice)
        if isinstance(table, Panel):
            forecasts.warn_of_past(self._begun(), table.stacked()[1])
        predictions = predict_tasks(table, predict, self.tasks, may_refuse=False)
        frame = predictions.frame(self.choices["loss"])
        return with_kept(frame.cast({"task": str, "status": str}), kept)

    def read_tasks(self, source: Any, **options: Any) -> Any:
        """`lltk.read_tasks` with these `options`, for a table that goes on from earlier ones.

        Its columns are read like the first table's, and its tasks get the names known here.
        """
        from lltk.tables import read_tasks
        from lltk.tables.classes import as_classes
        from lltk.tables.table import with_known_names

        like = self.schema
        if like:
            like = attrs.evolve(like, target=self._begun().encoder.target.expected(like.target))
        table = with_known_names(read_tasks(source, like=like, **options), self._known())
        return as_classes(table) if self.choices["loss"] == "multinomial" else table

    def encode(self, X: Any) -> Array:
        """The rows of a matrix or a dataframe as components see them: (rows, encoded columns)."""
        return self._begun().encoder.rows(*self._read(X))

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

    def _read(self, X: Any) -> tuple[Array, Schema | None]:
        if isinstance(X, Task):
            return X.X, X.schema
        X = _framed(X)
        if not (is_frame(X) or isinstance(X, Mapping)):
            return as_rows(X), None
        if self._reader is None or self._reader.like is not self.schema:
            from lltk.tables.rows import RowReader

            self._reader = RowReader(self.schema)
        return self._reader.read(X)

    def _request(self, task: object, X: Any) -> tuple[str, Array, Schema | None]:
        if isinstance(task, Task) == (X is not None):
            raise LltkError("Give predict a task's name and its rows X, or one lltk.Task.")
        if task is None:
            raise LltkError("predict needs a task's name, not None. Any new name is zero-shot.")
        name = self.name_of(task)
        if X is not None and name not in self._known():
            loose = _loosely(name)
            if alike := [known for known in self._known() if _loosely(known) == loose]:
                raise LltkError(
                    f"There is no task {name!r}. Did you mean {alike[0]!r}? If it is a new task, "
                    "give its rows as an lltk.Task, or to predict_table."
                )
        return name, *self._read(task if X is None else X)

    def _forecast(self, task: object, X: Any, levels: Array) -> tuple[Array, Array]:
        state = self._begun()
        if state.timeline:
            scores, quantiles = self._scores_in_time(task, X, levels)
            return state.encoder.target.decode(scores, state.loss), quantiles
        ranges.require_errors(state)
        return predicting.forecast(
            state, *self._request(task, X), levels, getattr(task, "rows", None)
        )

    def _scores_in_time(self, task: object, X: Any, levels: Array) -> tuple[Array, Array]:
        from lltk.tables.reading import read_times
        from lltk.tables.rows import as_frame

        X = as_frame(_framed(X))
        when = read_times(X, self.schema) if self.schema and is_frame(X) else None
        return forecasts.forecast_task(self._begun(), *self._request(task, X), when, levels)


def _loosely(name: str) -> str:
    """A name without its case and spaces."""
    return "".join(name.casefold().split())


def _framed(X: Any) -> Any:
    """A list of dicts as a frame, with a blank for each absent key. Anything else stays."""
    if not (isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X)):
        return X
    import polars as pl

    keys = dict.fromkeys(key for row in X for key in row)
    try:
        return pl.DataFrame({str(key): [row.get(key) for row in X] for key in keys}, strict=False)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise LltkError(
            f"Each dict is one row, with a value for each column: {cause(error)}"
        ) from None
