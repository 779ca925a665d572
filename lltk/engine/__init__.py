"""The engine: give it tasks one after another. It is one thin class over the other layers.

Its methods that learn are here. Those that predict are in `predicting`, and the rest in `base`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from numbers import Integral
from typing import Any

import numpy as np

from lltk import certificates
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.losses import loss_named
from lltk.core.periods import Period
from lltk.core.records import Result
from lltk.core.results import Report
from lltk.core.tasks import OracleTask, Task, is_frame, renamed
from lltk.engine import forgetting
from lltk.engine.forecasting import ForecastingEngine, check_horizon, with_outlook
from lltk.engine.runs import Run
from lltk.predictions import ranges
from lltk.registry.lookup import build
from lltk.state.engine_state import EngineState, Settings
from lltk.state.files import serialise
from lltk.state.monitor import BoundMonitor

_TRIAL_ROWS = 32  # enough for `check_saveable` to see the kind of state that a run builds


class Engine(ForecastingEngine):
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
        horizon: int | None = None,
        jobs: int = 1,
        scheduler: object = None,
    ) -> Report:
        """Visit every task, and report on those visits.

        Parameters
        ----------
        tasks
            The tasks in order, such as `read_tasks` gives. They are read and learned in batches,
            with the same results as `learn` would give one by one.
        each
            Called with every result. Those have the predictions, which the report does not keep.
        interval
            The level of ranges for those results, as for `learn`.
        horizon
            With a time column, how many coming periods the report forecasts and backtests.
        jobs, scheduler
            So many local processes, or a Dask scheduler as an address or a client, whose workers
            prepare the parts of a large table. The results are the same.

        Examples
        --------
        >>> import lltk, polars as pl
        >>> table = pl.DataFrame({"store": ["a", "b"] * 20, "price": [1, 2, 4, 3, 5] * 8})
        >>> table = table.with_columns(sold=20 - 2 * pl.col("price"))
        >>> report = Engine().run(lltk.read_tasks(table, task="store", target="sold"))
        >>> [(task.name, task.rows) for task in report.tasks], sorted(report.baselines)
        ([('a', 20), ('b', 20)], ['alone', 'pooled'])
        """
        if is_frame(tasks) or isinstance(tasks, str | os.PathLike):
            raise LltkError(
                "run takes tasks, and not a table. Read it first: "
                "engine.run(lltk.read_tasks(table, task=..., target=...))."
            )
        check_horizon(horizon, tasks)
        if not self._settings.meta.learns:
            results = []
            for result in certificates.run(self.learn, tasks, self.inspect):  # type: ignore[arg-type]
                results.append(result)
                if each:
                    each(result)
            return self.report(results)
        run = Run(self, interval, horizon)
        with run.with_workers(jobs, scheduler):
            for outcome in run.learn_all(tasks):
                for result in run.results(outcome) if each else ():
                    each(result)  # type: ignore[misc]
            return with_outlook(run.finish(), self, tasks, horizon, interval)

    def learn_questions(self, tasks: Sequence[Task], **about: Any) -> Iterator[int]:
        """Certify tasks that have the same rows side by side, as the result is iterated over.

        It yields the labels used after each round, until every task has ended or waits for labels
        that are NaN. `report` then has the certificates, and `predict(task)` the answers.
        `about` is what else is known, such as `hints`: see `lltk.certificates.learn_questions`.
        """
        self._refuse_weights(tasks)
        state = self._state or certificates.begin(self._settings, tasks)
        monitor = self._monitor or BoundMonitor(state)
        rounds = certificates.learn_questions(state, tasks, monitor, self._attachments, **about)
        self._state, self._monitor = state, monitor
        return rounds

    def forget(self, *tasks: object) -> None:
        """Remove these tasks, as if they had never been there. Unknown ones are ignored.

        That takes the journal of `learn_new_rows`, from which the rest is learned again. Without
        one, only what was learned of these tasks alone is freed, and any sample of rows. Their
        names stay, and so does what they taught the others.
        """
        forgetting.forget(self, tasks)

    def check_saveable(self, task: Task | Period | None = None) -> None:
        """Raise now if `save` would refuse later. A `task` lets a new engine try out its state."""
        trial = Engine(**self.choices, bounds=self._settings.bounds, scale=self._settings.scale)
        _check_saveable(trial._content())
        if task is not None and self._state is None and self._settings.meta.learns:
            labelled_first = np.argsort(np.isnan(task.y), kind="stable")
            trial.learn(task.take(labelled_first[:_TRIAL_ROWS]))
            _check_saveable(trial._content())

    def _refuse_weights(self, tasks: Iterable[object]) -> None:
        """A certificate counts every row once."""
        for task in tasks:
            if isinstance(task, Task) and not (task.weight is None and task.exposure is None):
                raise UnmetNeed(f"{self._settings.meta.name} cannot take weights or exposures.")

    def _certify(self, task: object, interval: float | None) -> Result:
        if not isinstance(task, Task | OracleTask):
            raise LltkError(
                f"This engine learns an lltk.Task or OracleTask, not a {type(task).__name__}."
            )
        self._refuse_weights([task])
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
