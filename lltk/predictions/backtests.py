"""What a run over periods has to report: forecasts by distance ahead, and a few tasks to plot."""

from __future__ import annotations

from itertools import compress, count

import numpy as np

from lltk.core.arrays import Array, Indices
from lltk.core.batches import RawVisits
from lltk.core.periods import Backtest, Distance, Trace
from lltk.core.results import USUAL_LEVEL, Results
from lltk.core.times import Clock
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import predicted
from lltk.state.engine_state import EngineState

_LEAST_REACH, _MOST_REACH = 6, 24  # steps ahead: as far as the shortest season, within these
_HISTORY_SHARE = 4  # and at most one part in this of the history
_ORIGINS, _ROWS = 8, 20_000  # the most origins, and about the most rows forecast from them all
_TRACES, _TRACE_ROWS = 4, 100  # the tasks that a report plots, and the latest rows of each


class Backtester:
    """Follows a run over a whole panel, and forecasts ahead from some of its last periods."""

    def __init__(
        self, panel: RawVisits, interval: float | None, horizon: int | None = None
    ) -> None:
        assert panel.times is not None
        self._panel, self._interval, self._plan = panel, interval, _Plan()
        self._times = panel.times[panel.starts]
        self._horizon = horizon
        self._distances: dict[int, Array] = {}
        self._points: dict[str, list[Array]] = {}
        numbers = {name: k for k, name in enumerate(dict.fromkeys(panel.names))}
        self._tasks, self._end = len(numbers), -np.inf
        if (labelled := panel.labelled).any():
            owners = np.fromiter(map(numbers.__getitem__, panel.names), np.intp)[panel.owners]
            names, self._end = list(numbers), float(panel.times[labelled][-1])
            self._points = {names[k]: [] for k in _typical(owners[labelled], panel.y[labelled])}

    def look_ahead(self, state: EngineState) -> None:
        """If the state stands at an origin, forecast the periods that follow, unlearned."""
        assert state.timeline
        clock = state.timeline.latest
        if clock.now is None or clock.start is None or clock.step is None or clock.now >= self._end:
            return
        reach = max([_LEAST_REACH, *(season.length / clock.step for season in clock.seasons[:1])])
        reach = round(
            min(reach, _MOST_REACH, (self._end - clock.start) / clock.step / _HISTORY_SHARE)
        )
        if reach < 2:
            return
        distances = sorted({*(2**k for k in range(reach.bit_length())), reach})
        spare = round((self._end - clock.now) / clock.step) - reach
        origins = min(_ORIGINS, _ROWS // (len(distances) * self._tasks) + 1)
        if not self._plan.is_due(spare, origins, reach, (clock.now - clock.start) / clock.step):
            return
        ahead = np.ceil(clock.steps(self._times - clock.now))
        for distance in distances:
            if len(visits := np.flatnonzero((ahead == distance) & (self._panel.labels > 0))):
                outcome = predicted(state, self._panel.take(visits), self._interval, scored=True)
                tally = outcome.tally(asked=True).sum(axis=0)
                self._distances[distance] = self._distances.get(distance, 0) + tally

    def add(self, outcome: Outcome) -> None:
        """Take in what became of some periods."""
        raw, ends = outcome.raw, outcome.usual if outcome.asked is None else outcome.asked
        assert raw.local is not None
        for visit in compress(count(), map(self._points.__contains__, raw.names)):
            rows = raw.rows_of(slice(visit, visit + 1))
            columns = raw.local[rows], raw.y[rows], outcome.predictions[rows], ends[rows]
            self._points[raw.names[visit]].append(np.column_stack(columns))

    def backtest(self, clock: Clock, baselines: tuple[str, ...]) -> Backtest:
        level = self._interval or USUAL_LEVEL
        distances = [
            Distance(
                steps=steps,
                rows=found.scored,
                loss=found.loss,
                baselines=found.baselines,
                coverage=found.coverage.share if found.coverage else None,
            )
            for steps, tally in sorted(self._distances.items())
            for found in Results([""], tally[None], baselines, level=level)
        ]
        traces = [
            Trace(name, *np.concatenate(points)[-_TRACE_ROWS:].T)
            for name, points in self._points.items()
            if points
        ]
        return Backtest(clock=clock, level=level, distances=tuple(distances), traces=tuple(traces))


class _Plan:
    """Which steps are origins. They are spread over the last third of the history at most."""

    def __init__(self) -> None:
        self._done: set[int] = set()

    def is_due(self, spare: int, origins: int, reach: int, past: float) -> bool:
        """Whether to forecast now, with `spare` steps to go until the last possible origin."""
        # The stride divides no season, so the origins fall in different places of one.
        stride = reach // 2 + 1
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
