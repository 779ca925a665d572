"""The engine: give it tasks one after another."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from copy import deepcopy
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk import certifying
from lltk.certifying import questions
from lltk.certifying.visits import void
from lltk.components.context import Context
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest
from lltk.core.losses import loss_named
from lltk.core.names import NameFinder, match_names
from lltk.core.periods import Backtest, Panel, Period
from lltk.core.records import Report, Result
from lltk.core.schemas import Level, Schema
from lltk.core.tasks import OracleTask, Task, as_rows, is_frame, renamed
from lltk.predicting import periods, ranges
from lltk.predicting import visits as predicting
from lltk.predicting.backtests import Backtester
from lltk.predicting.explanations import Explanation, explain, task_effects
from lltk.predicting.held_out import HeldOut, held_out
from lltk.predicting.periods import Outcome
from lltk.registry.lookup import build
from lltk.state.engine_state import EngineState, Settings
from lltk.state.files import read_state, serialise, write_state
from lltk.state.monitor import BoundMonitor
from lltk.state.pickles import from_pickle, to_pickle

if TYPE_CHECKING:
    import polars as pl

    from lltk.tables.rows import RowReader


log = logging.getLogger(__name__)

T = TypeVar("T")

_TRIAL_ROWS = 32  # enough for `check_saveable` to see the kind of state that a run builds


class Engine:
    """Learns a stream of tasks, with one meta-updater and one within-task learner.

    Parameters
    ----------
    meta, learner, ground
        Components, or text such as `oga:step_size=0.1`. The first task decides any default.
    loss
        The name of the loss. By default, square for numbers and logistic for two classes.
    seed
        The source of all randomness.
    baselines
        Whether `alone` and `pooled` run beside the model. By default, they do for tables.
    bounds
        The bounds to apply. By default, all that are registered.
    mode
        Whether a table's certificates are about its own rows, the "pool", or about new ones from
        its "population".
    scale
        Whether arrays get a scale and an intercept, as tables do, under any meta-updater.
    executor
        Where a meta-updater may spread its work.

    Examples
    --------
    >>> engine = Engine()
    >>> X = np.linspace(0, 1, 20).reshape(-1, 1)
    >>> for level in (5.0, 6.0, 7.0):
    ...     result = engine.learn(Task(f"store {level:g}", X, level + 2 * X[:, 0]))
    >>> engine.predict("store 7", [[0.5]]).round()
    array([8.])
    """

    def __init__(
        self,
        meta: object = "auto",
        *,
        learner: object = None,
        ground: object = None,
        loss: str | None = None,
        seed: int = 0,
        baselines: bool | None = None,
        bounds: Iterable[object] | None = None,
        mode: certifying.Mode = "pool",
        scale: bool = False,
        executor: Executor | None = None,
    ) -> None:
        if not isinstance(seed, Integral) or seed < 0:
            raise LltkError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
        settings = Settings(
            meta=build("meta", meta),
            learner=None if learner is None else build("learner", learner),
            ground=None if ground is None else build("ground", ground),
            loss=None if loss is None else loss_named(loss).name,
            seed=int(seed),
            baselines=baselines,
            bounds=None if bounds is None else tuple(build("bound", bound) for bound in bounds),
            scale=bool(scale),
        )
        self._adopt({"settings": settings, "life": None, "ledgers": {}}, executor)
        if settings.meta.certifies:
            certifying.open_ledger(self._attachments, mode)

    def __repr__(self) -> str:
        return f"Engine(meta={str(self._settings.meta)!r}, tasks={len(self.tasks)})"

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names of the tasks that it has learned from."""
        return tuple(self._state.model.memories) if self._state else ()

    @property
    def schema(self) -> Schema | None:
        """The schema of the first table that it learned from, if any."""
        return self._state.encoder.schema if self._state else None

    @property
    def choices(self) -> dict[str, Any]:
        """Its meta, learner, ground, loss and seed, with the defaults that the first task chose."""
        settings, state = self._settings, self._state
        parts = state.model if state else settings
        return {
            "meta": parts.meta,
            "learner": parts.learner,
            "ground": parts.ground,
            "loss": state.loss_name if state else settings.loss,
            "seed": settings.seed,
        }

    def learn(self, task: Task | OracleTask | Period, *, interval: float | None = None) -> Result:
        """Visit one task. One that comes back goes on from what it had learned.

        A period of a table that has a time column is one visit, to all its tasks.
        If the visit fails, the engine is as it was before.

        Returns
        -------
        Result
            With `predictions` of shape (rows,), each made before its row's label was seen.
            Given an `interval` such as 0.8, it has `ranges` of that level too.
        """
        if isinstance(task, Period):
            renames = match_names(task.names, set(self._known()))[0]
            names = tuple(renames.get(name, name) for name in task.names)
            return self._learn_period(attrs.evolve(task, names=names), interval)[0]
        return _with_rows(*self._learn(task, interval))

    def run(
        self,
        tasks: Iterable[Task | OracleTask] | Iterable[Period],
        *,
        each: Callable[[Result], object] | None = None,
        interval: float | None = None,
    ) -> Report:
        """Visit every task, and report on those visits.

        Parameters
        ----------
        tasks
            The tasks in order, such as `read_tasks` gives.
        each
            Called with every result. Those have the predictions, which the report does not keep.
        interval
            The level of ranges for those results, as for `learn`.
        """
        stream: Iterator[Any] = iter(tasks)
        first = list(islice(stream, 1))
        if isinstance(tasks, Panel) or any(isinstance(item, Period) for item in first):
            return self._run_periods(
                tasks if isinstance(tasks, Panel) else chain(first, stream), each, interval
            )
        visits = []
        for result, rows in self._visit(chain(first, stream), interval):
            visits.append(result)
            if each:
                each(_with_rows(result, rows))
        return self.report(visits)

    def learn_questions(
        self, tasks: Sequence[Task], *, hints: Mapping[str, Any] | None = None
    ) -> Iterator[int]:
        """Certify tasks that have the same rows side by side, as the result is iterated over.

        It yields the labels used after each round, until every task has ended or waits for labels
        that are NaN. `report` then has the certificates, and `predict(task)` the answers. `hints`
        may give, by a task's name, a number for each row that is higher where a yes is likelier.
        """
        state = self._state or questions.begin(self._settings, tasks)
        monitor = self._monitor or BoundMonitor(state)
        rounds = questions.learn_questions(state, tasks, hints or {}, monitor, self._attachments)
        self._state, self._monitor = state, monitor
        return rounds

    def report(self, visits: Iterable[Result] | None = None) -> Report:
        """A report on these `visits`, by default all that it has learned from, in any process."""
        state, settings = self._state, self._settings
        timeline = state.timeline if state else None
        if state and timeline and visits is None:
            visits = timeline.results(self.tasks, state.baselines, ranges.USUAL_LEVEL)
        return Report(
            backtest=Backtest(clock=timeline.clock) if timeline else None,
            meta=str(settings.meta),
            learner=str(state.model.learner if state else settings.learner or ""),
            loss_name=state.loss_name if state else settings.loss or "",
            visits=tuple((state.visits if state else ()) if visits is None else visits),
            bounds=(self._monitor or BoundMonitor(state)).evaluate() if state else (),
        )

    def predict(self, task: object, X: Any = None) -> Array:
        """Predict rows of a task, zero-shot if it is unknown. Nothing is learned.

        Parameters
        ----------
        task
            The task's name; or a `Task`, whose rows are predicted and whose labels are ignored.
        X
            With a name, a matrix or a dataframe of shape (rows, columns), or one row as a dict. If
            the engine has a time column and X does not, the rows are for the next period.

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
        return certifying.predict(state, name, rows, schema, self._attachments)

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
        from lltk.tables.predictions import predict_tasks, read_kept, with_kept

        if self.schema is None or self.schema.task is None:
            raise LltkError("The engine has learned from no table, so it knows no task column.")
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

        target, certifies = self.schema.target.name, not self._settings.meta.learns
        table = self.read_tasks(
            source, drop=target, encoding=encoding, skip_missing_task=skip_missing_task
        )
        kept = read_kept(source, keep, self.schema.task_columns, encoding)
        for notice in table.notices:
            log.warning("Note: %s", notice)
        if isinstance(table, Panel):
            periods.warn_of_past(self._begun(), table.stacked()[1])
        predictions = predict_tasks(table, predict, self.tasks, may_refuse=certifies)
        requests = self._attachments.get("requests")  # a person's answers may name the classes
        frame = predictions.frame(self.choices["loss"], requests and requests.spelling)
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

    def inspect(self) -> tuple[Any, Mapping[str, Any], Context]:
        """The meta-updater's state, its memory of each task, and their context. Only read them."""
        state = self._begun()
        return state.model.state, MappingProxyType(state.model.memories), state.context(state.model)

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

    def name_of(self, task: object) -> str:
        """The name that a task, or a value that names one, has or would get in this engine.

        A known task keeps its name when a later table spells it anew, as 7 for 007.
        """
        known = self._known()
        if isinstance(task, Task | OracleTask):
            return self._finder.of_task(task.name, getattr(task, "peers", ()), known)
        return self._finder.of_argument(
            task, known, self.schema.task_columns if self.schema else ()
        )

    def forget(self, task: object) -> None:
        """Free what was learned of one `task` alone. What it taught the others stays."""
        name = self.name_of(task)
        if self._state is None or name not in self._known():
            return
        if not self._settings.meta.learns:
            void(self._state, name, certifying.open_ledger(self._attachments).accounts[name])
            return
        for model in (self._state.model, *self._state.baselines.values()):
            model.memories[name] = None

    def attachment(self, key: str, factory: Callable[[], T]) -> T:
        """A mutable value that is saved with the engine, such as the rows already taught.

        Parameters
        ----------
        key
            The name that it is saved under.
        factory
            Makes it on first use. It may hold whatever a component's state may.
        """
        if key not in self._attachments:
            self._attachments[key] = factory()
        value: T = self._attachments[key]
        return value

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the engine to one file. A failure at any moment leaves the old file whole."""
        write_state(Path(path), self._content())

    def check_saveable(self, task: Task | Period | None = None) -> None:
        """Raise now if `save` would refuse later. A `task` lets a new engine try out its state."""
        trial = Engine(**self.choices, bounds=self._settings.bounds, scale=self._settings.scale)
        _check_saveable(trial._content())
        if task is not None and self._state is None and self._settings.meta.learns:
            labelled_first = np.argsort(np.isnan(task.y), kind="stable")
            trial.learn(task.take(labelled_first[:_TRIAL_ROWS]))
            _check_saveable(trial._content())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, executor: Executor | None = None, trust: bool = False
    ) -> Engine:
        """Read the engine that `save` wrote to `path`.

        No code that the file holds or names is run unless you `trust` it, as pickled models need.
        """
        engine = cls.__new__(cls)
        engine._adopt(read_state(Path(path), trust=trust), executor)
        return engine

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle(self._content())

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        self._adopt(from_pickle(pickled), None)

    def _content(self) -> dict[str, Any]:
        """What a state file holds. The keys are part of its format."""
        return {"settings": self._settings, "life": self._state, "ledgers": self._attachments}

    def _adopt(self, content: dict[str, Any], executor: Executor | None) -> None:
        self._settings: Settings = content["settings"]
        self._state: EngineState | None = content["life"]
        self._attachments: dict[str, Any] = content["ledgers"]
        self._executor = executor
        self._monitor: BoundMonitor | None = None
        self._finder = NameFinder(self._known())
        self._reader: RowReader | None = None

    def _known(self) -> Collection[str]:
        """The names of the tasks that it has learned from, or paid labels for."""
        if self._state and not self._settings.meta.learns:
            return certifying.open_ledger(self._attachments).accounts
        return self._state.model.memories if self._state else ()

    def _begun(self) -> EngineState:
        if self._state is None:
            raise LltkError("The engine has learned nothing yet.")
        return self._state

    def _scratch(self) -> Engine:
        """A quick copy for one visit. It shares all that a visit replaces and never changes."""
        shared: list[Any] = []
        if state := self._state:
            shared += state.visits
            for model in (state.model, *state.baselines.values()):
                shared += [model.state, *model.memories.values()]
        content = deepcopy({**self._content(), "ledgers": {}}, {id(part): part for part in shared})
        scratch = Engine.__new__(Engine)
        scratch._adopt(content, self._executor)
        return scratch

    def _held_out(self, task: Task) -> HeldOut:
        state = self._state or EngineState.begin(self._settings, task.X.shape[1], task.schema)
        return held_out(state, self.name_of(task), task)

    def _read(self, X: Any) -> tuple[Array, Schema | None]:
        if isinstance(X, Task):
            return X.X, X.schema
        if not (is_frame(X) or isinstance(X, Mapping)):
            return as_rows(X), None
        if self._reader is None or self._reader.like is not self.schema:
            from lltk.tables.rows import RowReader

            self._reader = RowReader(self.schema)
        return self._reader.read(X)

    def _request(self, task: object, X: Any) -> tuple[str, Array, Schema | None]:
        if isinstance(task, Task) == (X is not None):
            raise LltkError("Give predict a task's name and its rows X, or one lltk.Task.")
        return self.name_of(task), *self._read(task if X is None else X)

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

        X = as_frame(X)
        when = read_times(X, self.schema) if self.schema and is_frame(X) else None
        return periods.forecast_task(self._begun(), *self._request(task, X), when, levels)

    def _learn(
        self, task: Task | OracleTask, interval: float | None = None
    ) -> tuple[Result, dict[str, Any]]:
        if not isinstance(task, Task | OracleTask):
            raise LltkError(
                f"An engine learns an lltk.Task or OracleTask, not a {type(task).__name__}. "
                "Read a table with lltk.read_tasks."
            )
        task = renamed(task, self.name_of(task))
        state = self._state or EngineState.begin(self._settings, *certifying.shape_of(task))
        if state.timeline:
            raise LltkError(
                "With a time column, an engine learns the periods of read_tasks(time=...)."
            )
        monitor = self._monitor or BoundMonitor(state)
        if interval is not None:
            ranges.ends_of(interval, state.loss)
        if isinstance(task, Task) and state.model.meta.learns:
            visited = predicting.learn(state, task, monitor, self._executor, interval)
        else:
            visited = certifying.learn(state, task, monitor, self._attachments), {}
        if state.visits:
            self._state, self._monitor = state, monitor
        return visited

    def _learn_period(self, period: Period, interval: float | None) -> tuple[Result, Outcome]:
        state = self._state or EngineState.begin(self._settings, period.X.shape[1], period.schema)
        monitor, levels = self._monitor or BoundMonitor(state), periods.levels_for(state, interval)
        outcome = periods.learn(state, period, levels, monitor, self._executor)
        if state.model.memories:
            self._state, self._monitor = state, monitor
        return outcome.result(state, period, interval), outcome

    def _run_periods(
        self,
        stream: Iterable[Period],
        each: Callable[[Result], object] | None,
        interval: float | None,
    ) -> Report:
        from lltk.tables.table import with_known_names

        panel = with_known_names(stream, self._known()) if isinstance(stream, Panel) else None
        backtester = Backtester(panel, interval)
        for period in panel or stream:
            backtester.look_ahead(self._state)
            result, outcome = self._learn_period(period, interval)
            backtester.add(period, outcome, result)
            if each:
                each(result)
        if self._state is None:
            return self.report()
        report = self.report(backtester.results(self._state))
        return attrs.evolve(report, backtest=backtester.backtest(self._state))

    def _visit(
        self, tasks: Iterable[Task | OracleTask], interval: float | None
    ) -> Iterator[tuple[Result, dict[str, Any]]]:
        if self._settings.meta.learns:
            return (self._learn(task, interval) for task in tasks)
        return ((result, {}) for result in certifying.run(self.learn, tasks, self.inspect))


def _check_saveable(content: dict[str, Any]) -> None:
    try:
        serialise(content)
    except LltkError as error:
        raise LltkError(f"This run could not be saved: {error}.") from None


def _with_rows(result: Result, fields: dict[str, Any]) -> Result:
    return attrs.evolve(result, **fields) if fields else result
