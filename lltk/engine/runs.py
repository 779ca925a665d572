"""One run of an engine over a stream, a batch at a time, and its report."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import attrs

from lltk import workers
from lltk.core.arrays import Indices
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.parallel import on_threads
from lltk.core.periods import Panel, Period
from lltk.core.records import Result
from lltk.core.results import USUAL_LEVEL, Report
from lltk.core.tasks import Task
from lltk.engine import streams
from lltk.engine.base import EngineBase
from lltk.predictions import blocks, ranges
from lltk.predictions.attempts import Setting
from lltk.predictions.backtests import Backtester
from lltk.predictions.outcomes import Outcome
from lltk.predictions.threads import one_thread
from lltk.state.engine_state import EngineState
from lltk.state.log import VisitLog
from lltk.state.monitor import BoundMonitor

if TYPE_CHECKING:
    from lltk.tables import Table

_log = logging.getLogger(__name__)


class Run:
    """Teaches an `engine`, with ranges at the level `interval`, and keeps a log of its own."""

    def __init__(
        self, engine: EngineBase, interval: float | None = None, horizon: int | None = None
    ) -> None:
        self.engine, self.interval, self.horizon = engine, interval, horizon
        self.log: VisitLog | None = None
        self._backtester: Backtester | None = None

    def visits(self, tasks: Any) -> Iterator[RawVisits]:
        """A table, or any stream of tasks or periods, as arrays under the engine's names."""
        if isinstance(tasks, Panel) or streams.is_table(tasks):
            return streams.of_any_table(self.engine._with_names(tasks))
        if isinstance(tasks, Task | Period):
            raise LltkError(f"run takes many tasks. Give one {type(tasks).__name__} to learn.")
        stream = iter(tasks)
        first = list(islice(stream, 1))
        if first and isinstance(first[0], Period):
            return (self._of_period(period)[0] for period in chain(first, stream))
        given = tasks if isinstance(tasks, list | tuple) else chain(first, stream)
        return streams.of_tasks(given, self.engine.name_of)

    def learn(self, visits: Iterable[RawVisits], *, backtest: bool = False) -> Iterator[Outcome]:
        """Yield each batch's outcome once it is learned. A whole panel can have a `backtest`."""
        engine = self.engine
        for raw in visits:
            state = engine._state or EngineState.begin(engine._settings, raw.X.shape[1], raw.schema)
            _require_same_clock(state, raw)
            if self.interval is not None:
                ranges.ends_of(self.interval, state.loss)
            if self.log is None:
                self.log = state.visits.emptied(self.interval or USUAL_LEVEL)
            if backtest:
                self._backtester = Backtester(raw, self.interval, self.horizon)
                self._backtester.look_ahead(state)
            monitor = engine._monitor or BoundMonitor(state)
            setting = Setting(monitor=monitor, executor=engine._executor, interval=self.interval)
            for outcome in blocks.learn(state, raw, setting):
                if state.visits:
                    engine._state, engine._monitor = state, monitor
                tally = outcome.tally(asked=True, order=bool(state.baselines))
                self.log.extend(outcome.raw.names, tally, outcome.extras, outcome.notices)
                if self._backtester:
                    self._backtester.add(outcome)
                    self._backtester.look_ahead(state)
                yield outcome

    @contextmanager
    def with_workers(self, jobs: int, scheduler: object) -> Iterator[None]:
        """Use these workers for the tables, and threads for learning, which stays here."""
        with workers.using(jobs, scheduler) as pool, on_threads(pool.cores):
            if pool.count > 1:
                _log.warning(
                    "Note: %s learns in this process alone%s. The workers read, sort and record "
                    "the rows of a large table.",
                    self.engine.choices["meta"],
                    f", on up to {pool.cores} threads" if pool.cores > 1 else "",
                )
            yield

    def learn_all(self, tasks: Any) -> Iterator[Outcome]:
        """`learn` for a table of any kind, or for a stream of tasks or periods."""
        if not is_large(tasks):
            yield from self.learn(self.visits(tasks), backtest=isinstance(tasks, Panel))
            return
        from lltk.tables.large import parts_of

        left = len(tasks)
        for part in parts_of(self.engine._with_names(tasks), self.horizon):
            yield from self.learn_part(part, is_last=not (left := left - len(part)))

    def learn_part(self, part: Table | Panel, *, is_last: bool) -> Iterator[Outcome]:
        """`learn` for a part of a table. The last periods have the backtest."""
        return self.learn(streams.of_any_table(part), backtest=is_last and isinstance(part, Panel))

    def results(self, outcome: Outcome) -> Iterator[Result]:
        """A full result for each of its visits or periods."""
        assert self.log is not None
        return outcome.results(self.log)

    def learn_period(self, period: Period) -> Result:
        """The result of one period, with its rows in their own order."""
        raw, back = self._of_period(period)
        (outcome,) = self.learn([raw])
        (result,) = self.results(outcome)
        shares = result.probabilities
        return attrs.evolve(
            result,
            predictions=outcome.predictions[back],
            probabilities=shares and {level: own[back] for level, own in shares.items()},
            ranges=None if outcome.asked is None else outcome.asked[back],
        )

    def finish(self) -> Report:
        """Let the model settle for serving, and return the report."""
        if (state := self.engine._state) and not state.timeline:
            ctx = state.context(state.model)
            with one_thread():
                state.model.state = ctx.meta.settled(state.model.state, ctx)
        return self.report()

    def report(self) -> Report:
        """The report on this run."""
        if self.log is None:
            return self.engine.report(())
        report = attrs.evolve(self.engine.report(self.log.results()), notices=self.log.notices)
        if self._backtester and report.backtest:
            backtest = self._backtester.backtest(report.backtest.clock, self.log.baselines)
            return attrs.evolve(report, backtest=backtest)
        return report

    def _of_period(self, period: Period) -> tuple[RawVisits, Indices]:
        if not isinstance(period, Period):
            raise LltkError(f"A stream of periods cannot hold a {type(period).__name__} too.")
        names = period.names
        if matches := self.engine._finder.of_peers(names, self.engine._known()):
            period = attrs.evolve(period, names=tuple(map(matches.get, names, names)))
        return streams.of_period(period)


def is_large(tasks: object) -> bool:
    """Whether this is a `LargeTable`, told without importing the reader."""
    return hasattr(tasks, "_records")


def count_of(outcome: Outcome) -> int:
    """The number of its periods or, without a time column, of its visits."""
    return len(outcome.raw.names) if outcome.raw.times is None else len(outcome.raw.periods) - 1


def _require_same_clock(state: EngineState, raw: RawVisits) -> None:
    if state.timeline and raw.times is None:
        raise LltkError("With a time column, an engine learns the periods of read_tasks(time=...).")
    if raw.times is not None and not state.timeline:
        raise LltkError("This engine has learned without a time column. Start a new one for time.")
