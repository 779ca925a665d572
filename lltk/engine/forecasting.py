"""What an engine that has a time column says of the coming periods."""

from __future__ import annotations

import logging
from numbers import Integral
from typing import TYPE_CHECKING, Any

import attrs

from lltk import workers
from lltk.core.errors import LltkError
from lltk.core.notices import Notice, log_notices
from lltk.core.periods import Panel
from lltk.core.results import USUAL_LEVEL, Report
from lltk.engine.base import EngineBase
from lltk.engine.predicting import PredictingEngine
from lltk.engine.runs import is_large

if TYPE_CHECKING:
    import polars as pl

_log = logging.getLogger(__name__)


class ForecastingEngine(PredictingEngine):
    """The part of `Engine` that forecasts."""

    def forecast(
        self,
        horizon: int,
        future: Any = None,
        interval: float = USUAL_LEVEL,
        total_by: str | None = None,
        *,
        jobs: int = 1,
        scheduler: object = None,
    ) -> pl.DataFrame:
        """Forecast the coming periods of every series that has not stopped. Notices are logged.

        Parameters
        ----------
        horizon
            How many periods, from the one after the latest that was learned.
        future
            A path or a dataframe with what is known of the features in those periods. Without the
            task columns its rows are for every task, and without the time for every period. What
            it lacks is unknown. A task that it names is forecast, even a new or a stopped one.
        interval
            The share of the labels that the ranges should hold.
        total_by
            One of the task columns, for a total for each of its values, or "all" for one total.
        jobs, scheduler
            As for `run`.

        Returns
        -------
        polars.DataFrame
            A row for each task or total and each period, with the columns `task`, `time`, `ahead`,
            `prediction`, `lower` and `upper`. Two classes get a probability, and no range.

        Examples
        --------
        >>> import lltk, polars as pl
        >>> sales = pl.DataFrame({"year": range(2001, 2025), "north": 30.0, "south": 50.0})
        >>> engine = lltk.Engine()
        >>> report = engine.run(lltk.read_tasks(sales, time="year"))
        >>> total = engine.forecast(2, total_by="all")
        >>> total["time"].to_list(), total["prediction"].round().to_list()
        ([2025, 2026], [80.0, 80.0])
        """
        from lltk.engine.coming import Coming

        with workers.using(jobs, scheduler):
            coming = Coming(self, _checked(horizon), future, interval)
        frame = coming.frame(total_by)
        log_notices(Notice(kind="reading", message=note) for note in dict.fromkeys(coming.notes))
        return frame


def check_horizon(horizon: int | None, table: object) -> None:
    """Refuse a horizon that a run on this table could not forecast."""
    if horizon is not None and _checked(horizon) and not _is_timed(table):
        raise LltkError("`horizon=` needs a table with a time: add `time=`.")


def with_outlook(
    report: Report, engine: EngineBase, table: Any, horizon: int | None, interval: float | None
) -> Report:
    """The report of a run on this `table`, with the coming periods if there is a `horizon`.

    If they cannot be forecast, a warning says why, and what the run has learned is not lost.
    """
    if horizon is None or report.backtest is None or not _is_timed(table):
        return report
    from lltk.engine.coming import HISTORY, Coming

    table = table.latest(HISTORY) if is_large(table) else table
    try:
        outlook = Coming(engine, horizon, table, interval or USUAL_LEVEL).outlook(table)
    except LltkError as error:
        _log.warning("Warning: the coming periods are not shown. %s", error)
        return report
    return attrs.evolve(report, backtest=attrs.evolve(report.backtest, outlook=outlook))


def _is_timed(table: Any) -> bool:
    return isinstance(table, Panel) or (is_large(table) and bool(table.schema.time))


def _checked(horizon: object) -> int:
    if isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 1:
        raise LltkError(f"The horizon is a number of periods, 1 or more, not {horizon!r}.")
    return int(horizon)
