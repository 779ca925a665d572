"""What a run over periods has to report: forecasts by distance ahead, and a few tasks to plot."""

from __future__ import annotations

import math
from itertools import compress, count

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, Mask, read_only
from lltk.core.backtests import Accuracy, Backtest, Distance, Trace
from lltk.core.batches import RawVisits
from lltk.core.results import USUAL_LEVEL, Results
from lltk.core.times import Clock
from lltk.predictions import ranges
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import Served, parts_of
from lltk.state.engine_state import EngineState

_LEAST_REACH, _MOST_REACH = 6, 24  # steps ahead: as far as the shortest season, within these
_HISTORY_SHARE = 4  # and at most one part in this of the history
_ORIGINS, _ROWS = 8, 20_000  # the most origins, and about the most rows forecast from them all
_ASKED_SHARE, _ASKED_ROWS = 3, 200_000  # the same limits where a horizon was asked for
_EVERY_DISTANCE = 12  # a longer horizon is tested at powers of two, and at its end
_NEARLY = 0.1  # of a step, as months vary in length
_TRACES, _TRACE_ROWS = 4, 100  # the tasks that a report plots, and the latest rows of each


@attrs.define
class _Sums:
    """What the forecasts at one distance add up to. `misses` has a row for each model."""

    origins: int = 0
    tally: Array | float = 0.0
    labels: float = 0.0
    misses: Array | float = 0.0  # the absolute errors, and the signed ones


class Backtester:
    """Follows a run over a whole panel, and forecasts ahead from some of its last periods.

    Those forecasts go without the features that the panel lacks for the coming periods.
    """

    def __init__(
        self, panel: RawVisits, interval: float | None, horizon: int | None = None
    ) -> None:
        assert panel.times is not None
        self._panel, self._interval, self._horizon = panel, interval, horizon
        self._times = panel.times[panel.starts]
        self._labelled = np.unique(self._times[panel.labels > 0])
        self._done: set[int] = set()
        self._distances: dict[int, _Sums] = {}
        self._points: dict[str, list[Array]] = {}
        numbers = {name: k for k, name in enumerate(dict.fromkeys(panel.names))}
        self._tasks, self._end = len(numbers), -np.inf
        if (labelled := panel.labelled).any():
            owners = np.fromiter(map(numbers.__getitem__, panel.names), np.intp)[panel.owners]
            names, self._end = list(numbers), float(panel.times[labelled][-1])
            self._points = {names[k]: [] for k in _typical(owners[labelled], panel.y[labelled])}
        self._known = _known_ahead(panel, self._end, horizon)

    def look_ahead(self, state: EngineState) -> None:
        """If the state stands at an origin, forecast the periods that follow, unlearned."""
        assert state.timeline
        clock = state.timeline.latest
        if not (distances := self._due(clock)):
            return
        now, coming = clock.now or 0.0, clock.upcoming(distances[-1])[0]
        ahead = 1 + np.searchsorted(coming, self._times - _NEARLY * (clock.step or 0.0))
        ahead[(self._times <= now) | (self._panel.labels == 0)] = 0
        for distance in distances:
            if len(visits := np.flatnonzero(ahead == distance)):
                raw = self._panel.take(visits)
                raw = attrs.evolve(raw, X=read_only(np.where(self._known, raw.X, np.nan)))
                self._score(state, raw, self._distances.setdefault(distance, _Sums()))

    def _due(self, clock: Clock) -> list[int]:
        """The distances to forecast now, if any. Origins lie in the last third of the history."""
        if clock.now is None or clock.start is None or clock.step is None or clock.now >= self._end:
            return []
        span, past = ((time - clock.start) / clock.step for time in (self._end, clock.now))
        season = clock.seasons[0].length / clock.step if clock.seasons else 1.0
        if self._horizon:
            reach = round(min(self._horizon, span / _ASKED_SHARE))
            stride = round(min(reach // 2 + 1, (span - reach) / _ASKED_SHARE / _ORIGINS))
        else:
            reach = round(min(max(_LEAST_REACH, season), _MOST_REACH, span / _HISTORY_SHARE))
            stride = reach // 2 + 1
        if reach < (1 if self._horizon else 2):
            return []
        distances = sorted({*(2**k for k in range(reach.bit_length())), reach})
        if self._horizon and reach <= _EVERY_DISTANCE:
            distances = list(range(1, reach + 1))
        # The origins must fall in different places of a season, which for working days has five.
        places = 5 if round(season) == 7 and clock.dates and not clock.weekends else round(season)
        stride = next(k for k in range(max(stride, 1), 0, -1) if math.gcd(k, places) == 1)
        rows = _ASKED_ROWS if self._horizon else _ROWS
        origins = min(_ORIGINS, rows // (len(distances) * self._tasks) + 1)
        periods = len(self._labelled) - int(np.searchsorted(self._labelled, clock.now, "right"))
        spare = min(round(span - past), periods) - reach  # until the last possible origin
        is_due = spare in range(0, origins * stride, stride) and 2 * spare <= past
        is_due = is_due and spare not in self._done
        self._done.add(spare)
        return distances if is_due else []

    def _score(self, state: EngineState, raw: RawVisits, sums: _Sums) -> None:
        """Add one origin's forecasts of these visits, by the model and by each baseline."""
        outcome = Outcome.blank(raw, len(state.models), asked=self._interval is not None)
        made = np.full(outcome.losses.shape, np.nan)
        for part, rows in parts_of(state, raw):
            served, (y, target) = Served(state, part, ahead=True), state.encoder.labels(part)
            outcome.put(rows, served.outcome(self._interval, y, *target.shape))
            for m, own in enumerate(served.forecasts * (state.loss.family in ranges.FAMILIES)):
                scores = served.target.restricted(own.scores, None, served.target)
                made[m, rows] = served.target.decode(scores, state.loss)
        scored = ~np.isnan(outcome.losses[0] + made[0])
        weights, misses = raw.weights[scored], (made - raw.y)[:, scored]
        sums.origins += 1
        sums.tally += outcome.tally(asked=True).sum(axis=0)
        sums.labels += float(np.abs(raw.y[scored]) @ weights)
        sums.misses += np.column_stack([np.abs(misses) @ weights, misses @ weights])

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
            _distance(steps, sums, baselines, level)
            for steps, sums in sorted(self._distances.items())
        ]
        columns = self._panel.schema.columns if self._panel.schema else ()
        known = {c.vector or c.name: own for c, own in zip(columns, self._known, strict=False)}
        traces = [
            Trace(name, *np.concatenate(points)[-_TRACE_ROWS:].T)
            for name, points in self._points.items()
            if points
        ]
        return Backtest(
            clock=clock,
            level=level,
            distances=tuple(distances),
            known=tuple(name for name in known if known[name]),
            unknown=tuple(name for name in known if not known[name]),
            traces=tuple(traces),
        )


def _distance(steps: int, sums: _Sums, baselines: tuple[str, ...], level: float) -> Distance:
    (found,) = Results([""], np.atleast_2d(sums.tally), baselines, level=level)
    shares = (np.atleast_2d(sums.misses) / sums.labels).tolist() if sums.labels else []
    accuracies = [Accuracy(*own) for own in shares]
    return Distance(
        steps=steps,
        rows=found.scored,
        loss=found.loss,
        baselines=found.baselines,
        coverage=found.coverage.share if found.coverage else None,
        origins=sums.origins,
        accuracy=accuracies[0] if accuracies else None,
        baseline_accuracy=dict(zip(baselines, accuracies[1:], strict=False)),
    )


def _known_ahead(panel: RawVisits, end: float, horizon: int | None) -> Mask:
    """The features that most rows after the `end` have. With no such rows and no horizon, all."""
    assert panel.times is not None
    given = ~np.isnan(panel.X[panel.times > end])
    wanted = horizon * np.count_nonzero(panel.times == end) if horizon else len(given)
    usual = np.mean(~np.isnan(panel.X), axis=0) if len(given) else 1.0  # some are always sparse
    return np.asarray(2 * given.sum(axis=0) >= wanted * usual)


def _typical(owners: Indices, y: Array) -> Indices:
    """A few tasks, from large to small, among those with the longer histories."""
    counts = np.bincount(owners)
    long = np.flatnonzero(counts >= np.median(counts[counts > 0]))
    by_size = long[np.argsort(-np.bincount(owners, np.abs(y))[long] / counts[long], kind="stable")]
    places = np.unique(((np.arange(_TRACES) + 0.5) * len(by_size) / _TRACES).astype(int))
    return np.asarray(by_size[places])
