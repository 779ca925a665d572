"""The engine: give it tasks one after another. It is one thin class over the other layers."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from numbers import Integral
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lltk import certificates
from lltk.components.context import Context
from lltk.core.arrays import Array
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError, suggest
from lltk.core.foreign import reading
from lltk.core.losses import loss_named
from lltk.core.names import NameFinder
from lltk.core.periods import Backtest, Panel, Period
from lltk.core.records import Result
from lltk.core.results import Report
from lltk.core.schemas import Level, Schema
from lltk.core.tasks import OracleTask, Task, renamed
from lltk.engine.requests import Request, RequestReader, refuse_near_miss
from lltk.engine.runs import Run
from lltk.predictions import ranges
from lltk.predictions.explanations import Explanation, explain, task_effects
from lltk.registry.lookup import build
from lltk.state.engine_state import EngineState, Settings
from lltk.state.files import read_state, serialise, write_state
from lltk.state.monitor import BoundMonitor
from lltk.state.pickles import from_pickle, to_pickle

if TYPE_CHECKING:
    import polars as pl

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

    trusted: bool = True
    """False if it was loaded without `trust`. No path, model or code that it names is then used."""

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
        mode: certificates.Mode = "pool",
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
        if certificates.certifies(settings.meta):
            certificates.open_ledger(self._attachments, mode)

    def __repr__(self) -> str:
        return f"Engine(meta={str(self._settings.meta)!r}, tasks={len(self.tasks)})"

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
        if not self._settings.meta.learns or isinstance(task, OracleTask):
            return self._certify(task, interval)
        run = Run(self, interval)
        if isinstance(task, Period):
            return run.learn_period(task)
        (outcome,) = run.learn(run.visits([task]))
        return next(run.results(outcome))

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
            The tasks in order, such as `read_tasks` gives. They are read and learned in batches, with
            the same results as `learn` would give one by one.
        each
            Called with every result. Those have the predictions, which the report does not keep.
        interval
            The level of ranges for those results, as for `learn`.
        """
        if not self._settings.meta.learns:
            results = []
            for result in certificates.run(self.learn, tasks, self.inspect):  # type: ignore[arg-type]
                results.append(result)
                if each:
                    each(result)
            return self.report(results)
        run = Run(self, interval)
        for outcome in run.learn(run.visits(tasks), backtest=isinstance(tasks, Panel)):
            for result in run.results(outcome) if each else ():
                each(result)  # type: ignore[misc]
        return run.report()

    def learn_questions(self, tasks: Sequence[Task], **about: Any) -> Iterator[int]:
        """Certify tasks that have the same rows side by side, as the result is iterated over.

        It yields the labels used after each round, until every task has ended or waits for labels
        that are NaN. `report` then has the certificates, and `predict(task)` the answers.
        `about` is what else is known, such as `hints`: see `lltk.certificates.learn_questions`.
        """
        state = self._state or certificates.begin(self._settings, tasks)
        monitor = self._monitor or BoundMonitor(state)
        rounds = certificates.learn_questions(state, tasks, monitor, self._attachments, **about)
        self._state, self._monitor = state, monitor
        return rounds

    def report(self, visits: Iterable[Result] | None = None) -> Report:
        """A report on these `visits`, by default all that it has learned from, in any process."""
        state, settings = self._state, self._settings
        whole = state is not None and visits is None
        return Report(
            meta=str(settings.meta),
            learner=str(state.model.learner if state else settings.learner or ""),
            loss_name=state.loss_name if state else settings.loss or "",
            visits=state.visits.results() if state and whole else visits or (),
            bounds=(self._monitor or BoundMonitor(state)).evaluate() if state else (),
            backtest=Backtest(clock=state.timeline.latest) if state and state.timeline else None,
            notices=state.visits.notices if state and whole else (),
        )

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
        from lltk.engine.tables import predict_table

        options: dict[str, Any] = {"encoding": encoding, "skip_missing_task": skip_missing_task}
        if self._settings.meta.learns:
            return predict_table(self, source, interval=interval, keep=keep, **options)
        given = self._begun(), self._attachments, self.read_tasks, source
        return certificates.predict_table(*given, interval=interval, keep=keep, **options)

    def read_tasks(self, source: Any, **options: Any) -> Any:
        """`lltk.read_tasks` with these `options`, for a table that goes on from earlier ones.

        Its columns are read like the first table's, and its tasks get the names known here.
        """
        from lltk.engine.tables import read_later_table

        return read_later_table(self, source, **options)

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
        if self._state.timeline:
            raise LltkError("An engine that has a time column cannot forget one task.")
        if not self._settings.meta.learns:
            certificates.forget(self._state, name, self._attachments)
            return
        for model in (self._state.model, *self._state.baselines.values()):
            model.memories[name] = None

    def inspect(self) -> tuple[Any, Mapping[str, Any], Context]:
        """The meta-updater's state, its memory of each task, and their context. Only read them."""
        state = self._begun()
        return state.model.state, MappingProxyType(state.model.memories), state.context(state.model)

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

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, executor: Executor | None = None, trust: bool = False
    ) -> Self:
        """Read the engine that `save` wrote to `path`.

        No code that the file holds or names is run unless you `trust` it, as pickled models need.
        """
        engine = cls.__new__(cls)
        engine._adopt(read_state(Path(path), trust=trust), executor)
        engine.trusted = trust
        return engine

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle(self._content()) | {"trusted": self.trusted}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        self.trusted = pickled.get("trusted", True)
        with reading(trust=self.trusted):
            self._adopt(from_pickle(pickled), None)

    def check_saveable(self, task: Task | Period | None = None) -> None:
        """Raise now if `save` would refuse later. A `task` lets a new engine try out its state."""
        trial = Engine(**self.choices, bounds=self._settings.bounds, scale=self._settings.scale)
        _check_saveable(trial._content())
        if task is not None and self._state is None and self._settings.meta.learns:
            labelled_first = np.argsort(np.isnan(task.y), kind="stable")
            trial.learn(task.take(labelled_first[:_TRIAL_ROWS]))
            _check_saveable(trial._content())

    def _content(self) -> dict[str, Any]:
        """What a state file holds. The keys are part of its format."""
        return {"settings": self._settings, "life": self._state, "ledgers": self._attachments}

    def _adopt(self, content: dict[str, Any], executor: Executor | None) -> None:
        self._settings: Settings = content["settings"]
        self._state: EngineState | None = content["life"]
        self._attachments: dict[str, Any] = content["ledgers"]
        self._executor = executor
        self._monitor: BoundMonitor | None = None
        self._finder = NameFinder()
        self._reader = RequestReader()

    def _known(self) -> Collection[str]:
        """The names of the tasks that it has learned from, or paid labels for."""
        if self._state and not self._settings.meta.learns:
            return certificates.known(self._attachments)
        return self._state.model.memories if self._state else ()

    def _begun(self) -> EngineState:
        if self._state is None:
            raise LltkError("The engine has learned nothing yet.")
        return self._state

    def _with_names(self, table: Any) -> Any:
        """A table, with the known name for each task that it spells in another way."""
        from lltk.tables.table import with_known_names

        return with_known_names(table, self._known())

    def _rows(self, task: object, X: Any) -> RawVisits:
        if isinstance(task, Task) == (X is not None):
            raise LltkError("Give predict a task's name and its rows X, or one lltk.Task.")
        if task is None:
            raise LltkError("predict needs a task's name, not None. Any new name is zero-shot.")
        name = self.name_of(task)
        if X is not None and name not in self._known():
            refuse_near_miss(name, self._known())
        return self._reader.rows(name, task if X is None else X, self.schema)

    def _certify(self, task: object, interval: float | None) -> Result:
        if not isinstance(task, Task | OracleTask):
            raise LltkError(
                f"This engine learns an lltk.Task or OracleTask, not a {type(task).__name__}."
            )
        task = renamed(task, self.name_of(task))
        state = self._state or EngineState.begin(self._settings, *certificates.shape_of(task))
        if interval is not None:
            ranges.ends_of(interval, state.loss)
        monitor = self._monitor or BoundMonitor(state)
        result = certificates.learn(state, task, monitor, self._attachments)
        if state.visits:
            self._state, self._monitor = state, monitor
        return result


def _check_saveable(content: dict[str, Any]) -> None:
    try:
        serialise(content)
    except LltkError as error:
        raise LltkError(f"This run could not be saved: {error}.") from None
