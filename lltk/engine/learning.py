"""The methods by which an engine learns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import attrs

from lltk import certificates
from lltk.core.errors import LltkError
from lltk.core.names import match_names
from lltk.core.periods import Backtest, Panel, Period
from lltk.core.records import Report, Result
from lltk.core.tasks import OracleTask, Task, renamed
from lltk.engine.storage import Storage
from lltk.predicting import periods, ranges
from lltk.predicting import visits as predicting
from lltk.predicting.backtests import Backtester
from lltk.predicting.forecasts import PeriodOutcome, levels_for
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor


class Learning(Storage):
    """Starts the right kind of visit for a task, a period or a pool of questions."""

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

    def _learn(
        self, task: Task | OracleTask, interval: float | None = None
    ) -> tuple[Result, dict[str, Any]]:
        if not isinstance(task, Task | OracleTask):
            raise LltkError(
                f"An engine learns an lltk.Task or OracleTask, not a {type(task).__name__}. "
                "Read a table with lltk.read_tasks."
            )
        task = renamed(task, self.name_of(task))
        state = self._state or EngineState.begin(self._settings, *certificates.shape_of(task))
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
            visited = certificates.learn(state, task, monitor, self._attachments), {}
        if state.visits:
            self._state, self._monitor = state, monitor
        return visited

    def _learn_period(self, period: Period, interval: float | None) -> tuple[Result, PeriodOutcome]:
        state = self._state or EngineState.begin(self._settings, period.X.shape[1], period.schema)
        monitor, levels = self._monitor or BoundMonitor(state), levels_for(state, interval)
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
        return ((result, {}) for result in certificates.run(self.learn, tasks, self.inspect))


def _with_rows(result: Result, fields: dict[str, Any]) -> Result:
    return attrs.evolve(result, **fields) if fields else result
