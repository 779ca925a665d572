"""What a run over periods has to report: each task's losses, and forecasts by distance ahead."""

from __future__ import annotations

import numpy as np

from lltk.core.arrays import Array, padded
from lltk.core.periods import Backtest, Distance, Indices, Panel, Period, Trace
from lltk.core.records import Result
from lltk.predicting.forecasts import PeriodOutcome, forecast, levels_for, timeline_of
from lltk.predicting.ranges import USUAL_LEVEL
from lltk.state.engine_state import EngineState
from lltk.state.timeline import task_results

_LEAST_REACH, _MOST_REACH = 6, 24  # steps ahead: as far as the shortest season, within these
_HISTORY_SHARE = 4  # and at most one part in this of the history
_ORIGINS, _ROWS = 8, 20_000  # the most origins, and about the most rows forecast from them all
_PERIODS_A_STEP = 10  # the most that are forecast at one distance, where times are scattered
_TRACES, _TRACE_ROWS = 4, 100  # the tasks that a report plots, and the latest rows of each


class Backtester:
    """Follows one run. Given the whole panel, it also forecasts ahead from its last periods."""

    def __init__(self, panel: Panel | None, interval: float | None) -> None:
        self._interval, self._level = interval, interval or USUAL_LEVEL
        self._panel, self._index = panel, 0
        self._numbers: dict[str, int] = {}
        self._known: tuple[object, Indices] = (None, np.zeros(0, np.intp))
        self._tally = np.zeros((0, 0))
        self._distances: dict[int, Array] = {}
        self._points: list[Array] = []
        self._plotted, self._last, self._plan = np.zeros(0, np.intp), -1, _Plan()
        if panel:
            rows, times = panel.stacked()
            if (labelled := ~np.isnan(rows.y)).any():
                self._last = int(np.searchsorted(panel.times, times[labelled][-1]))
                self._plotted = _typical(rows.owners[labelled], rows.y[labelled])

    def look_ahead(self, state: EngineState | None) -> None:
        """Before each period: if it is an origin, forecast it and those that follow, unlearned."""
        index, self._index = self._index, self._index + 1
        if state is None or not self._panel or index > self._last:
            return
        clock, times = timeline_of(state).clock, self._panel.times[: self._last + 1]
        if clock.now is None or clock.start is None or clock.step is None:
            return
        reach = min(
            max([_LEAST_REACH, *(s.length / clock.step for s in clock.seasons[:1])]), _MOST_REACH
        )
        reach = round(min(reach, (times[-1] - clock.start) / clock.step / _HISTORY_SHARE))
        if reach < 2:
            return
        distances = sorted({*(2**k for k in range(reach.bit_length())), reach})
        spare = round((times[-1] - clock.now) / clock.step) - reach
        origins = min(_ORIGINS, _ROWS // (len(distances) * len(self._panel.names)) + 1)
        if not self._plan.is_due(spare, origins, reach, (clock.now - clock.start) / clock.step):
            return
        ahead = np.ceil(clock.steps(times[index:] - clock.now))
        for distance in distances:
            for later in index + np.flatnonzero(ahead == distance)[:_PERIODS_A_STEP]:
                period = self._panel[int(later)]
                if (labelled := ~np.isnan(period.y)).any():
                    period = period.take(labelled)
                    outcome = forecast(
                        state, period, levels_for(state, self._interval), scored=True
                    )
                    self._distances[distance] = self._distances.get(distance, 0) + outcome.tally(
                        period.y, 0 * period.owners, 1
                    )

    def add(self, period: Period, outcome: PeriodOutcome, result: Result) -> None:
        """Take in what became of a period."""
        if self._known[0] is not period.names:
            numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in period.names]
            self._known = period.names, np.array(numbers, np.intp)
        tasks, owners = np.unique(self._known[1][period.owners], return_inverse=True)
        tally = outcome.tally(period.y, owners, len(tasks))
        if len(self._tally) < len(self._numbers):
            self._tally = padded(self._tally.reshape(-1, tally.shape[1]), len(self._numbers))
        self._tally[tasks] += tally
        shown = np.flatnonzero(np.isin(period.owners, self._plotted, kind="table"))
        assert result.predictions is not None
        made = result.predictions[shown]
        columns = period.owners[shown], period.local[shown], period.y[shown], made
        self._points.append(np.column_stack([*columns, outcome.quantiles[shown, :2]]))

    def results(self, state: EngineState) -> list[Result]:
        """A result for each task of the run."""
        return task_results(self._numbers, self._tally, state.baselines, self._level)

    def backtest(self, state: EngineState) -> Backtest:
        distances = [
            Distance(
                steps=steps,
                rows=found.scored,
                loss=found.loss,
                baselines=found.baselines,
                coverage=found.coverage.share if found.coverage else None,
            )
            for steps, tally in sorted(self._distances.items())
            for found in task_results([""], tally, state.baselines, self._level)
        ]
        traces, names = [], self._panel.names if self._panel else ()
        for owner in self._plotted.tolist() if self._points else ():
            points = np.concatenate([some[some[:, 0] == owner] for some in self._points])
            traces.append(Trace(names[owner], *points[-_TRACE_ROWS:, 1:].T))
        clock = timeline_of(state).clock
        return Backtest(
            clock=clock, level=self._level, distances=tuple(distances), traces=tuple(traces)
        )


class _Plan:
    """Which steps are origins. They are spread over the last third of the history at most."""

    def __init__(self) -> None:
        self._done: set[int] = set()

    def is_due(self, spare: int, origins: int, reach: int, past: float) -> bool:
        """Whether to forecast now, with `spare` steps to go until the last possible origin."""
        stride = (
            reach // 2 + 1
        )  # no divisor of a season, so the origins fall in different places of it
        due = 0 <= spare < origins * stride and spare % stride == 0 and 2 * spare <= past
        due = due and spare not in self._done
        self._done.add(spare)
        return due


def _typical(owners: Indices, y: Array) -> Indices:
    """A few tasks, from large to small, among those with the longer histories."""
    counts = np.bincount(owners)
    long = np.flatnonzero(counts >= np.median(counts[counts > 0]))
    by_size = long[np.argsort(-np.bincount(owners, np.abs(y))[long] / counts[long], kind="stable")]
    places = np.unique(((np.arange(_TRACES) + 0.5) * len(by_size) / _TRACES).astype(int))
    return np.asarray(by_size[places])
