"""The coming periods of all the series that go on: their forecasts, and totals of those."""

from __future__ import annotations

from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from lltk import workers
from lltk.core.arrays import Array, Indices, Mask
from lltk.core.backtests import Outlook, Trace
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError, UnmetNeed, suggest
from lltk.core.names import split_key
from lltk.core.periods import Panel
from lltk.core.results import Tally
from lltk.core.schemas import Column
from lltk.core.times import written
from lltk.engine.base import EngineBase
from lltk.engine.futures import read_future
from lltk.predictions import ranges, totals
from lltk.predictions.serving import Served, parts_of
from lltk.state.engine_state import EngineState
from lltk.state.timeline import Timeline
from lltk.tables.words import name_key

ALL = "all"
_MOST_ROWS = 100_000_000
_MOST_CELLS = 2**21  # of the features of the series that are forecast together
_MISSED = 2  # a series may miss so many periods, or so many times its longest gap, and go on
_REPEATS = 0.01  # a greater share of rows that repeat a task's period is no slip of an export
HISTORY, _NEARLY_ALL = 100, 0.98  # the periods of a total to plot, and the share that each needs
_SHOWN = 5  # names in a notice


class Coming:
    """An engine's forecasts of the next `horizon` periods, given a table of the `future` or None.

    Attributes
    ----------
    tasks, local
        The series, and the periods' times on a local clock.
    predictions, ends
        Of shapes (periods, tasks) and (periods, tasks, 2). Two classes have NaN for ranges.
    notes
        Sentences on what was left out, and on what was taken as known.
    """

    def __init__(self, engine: EngineBase, horizon: int, future: Any, interval: float) -> None:
        self._engine, self._interval = engine, interval
        self._state = state = engine._begun()
        self._timeline = timeline = _timeline_to_forecast(state)
        self._levels = ranges.ends_of(interval, state.loss) if self.has_ranges else np.zeros(0)
        if horizon * len(timeline.last) > _MOST_ROWS:
            raise LltkError(f"A horizon of {horizon:,} makes more than {_MOST_ROWS:,} forecasts.")
        times, self.local = timeline.latest.upcoming(horizon)
        given = read_future(engine, future, timeline.latest, times)
        listed = dict.fromkeys(given.names or ())
        silent = compress(engine.tasks, _have_stopped(timeline))
        stopped = dict.fromkeys(name for name in silent if name not in listed)
        new = [name for name in listed if name not in state.model.memories]
        self.tasks = [name for name in engine.tasks if name not in stopped] + new
        raw = given.visits(self.tasks, times, self.local)
        self.notes = [*given.notes, *_on_features(raw.X, given.schema.columns)]
        if stopped:
            now = written(timeline.latest.local or 0.0, timeline.latest.dates)
            self.notes.append(
                f"{len(stopped):,} series stopped well before {now}, and "
                f"{'is' if len(stopped) == 1 else 'are'} left out: {_listed(list(stopped))}."
            )
        if new:
            self.notes.append(f"forecast from the other series alone, as new: {_listed(new)}.")
        made = engine._served(partial(_by_series, raw, horizon, self._levels))
        self.notes += (note for _, notes in made for note in notes)
        figures = np.concatenate([own.reshape(horizon, -1, 5) for own, _ in made], axis=1)
        self.predictions, self.ends = figures[..., 0], figures[..., 1:3]
        self._deviations = figures[..., 3], figures[..., 4]

    @property
    def has_ranges(self) -> bool:
        return self._state.loss.family in ranges.FAMILIES

    def frame(self, total_by: str | None = None) -> pl.DataFrame:
        """The columns of `lltk forecast`, for each task or for each total."""
        names, predictions, ends = self.tasks, self.predictions, self.ends
        if total_by is not None:
            groups = self._groups(total_by)
            names, (predictions, ends) = list(groups), self.totals(list(groups.values()))
        dates, count = self._timeline.latest.dates, len(self.local)
        periods = np.tile(np.arange(count), len(names))
        times = pl.Series([written(time, dates) for time in self.local.tolist()])
        if not dates:
            times = times.cast(pl.Float64)
            times = times.cast(pl.Int64) if (times % 1 == 0).all() else times
        figures = {"prediction": predictions, "lower": ends[..., 0], "upper": ends[..., 1]}
        return pl.DataFrame(
            {
                "task": pl.Series(names, dtype=pl.String).gather(np.arange(len(periods)) // count),
                "time": times.gather(periods),
                "ahead": periods + 1,
                **{key: pl.Series(own.T.ravel(), nan_to_null=True) for key, own in figures.items()},
            }
        )

    def outlook(self, table: Panel) -> Outlook:
        """What a report shows, with the history of the total from the `table` that was learned."""
        sums, ends = self.totals([np.arange(len(self.tasks))])
        blank = np.full(len(sums), np.nan)
        return Outlook(
            tasks=tuple(self.tasks),
            predictions=self.predictions,
            lower=self.ends[..., 0],
            upper=self.ends[..., 1],
            total=Trace(ALL, self.local, blank, sums[:, 0], *ends[:, 0].T),
            history=self._history(self._engine._with_names(table, aloud=False)),
            level=self._interval,
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def _history(self, table: Panel) -> Trace:
        """The sums of these tasks' labels in the latest periods that have nearly all of them."""
        end = int(np.searchsorted(table.times, self._timeline.latest.now or 0.0, "right"))
        rows, times = table[max(end - HISTORY, 0) : end].stacked()
        sizes = dict(zip(self.tasks, np.abs(self.predictions).sum(axis=0).tolist(), strict=True))
        size = np.array([sizes.get(name, np.nan) for name in table.names])[rows.owners]
        kept = ~np.isnan(size + rows.y)
        _, first, periods = np.unique(times[kept], return_index=True, return_inverse=True)
        whole = np.bincount(periods, size[kept]) >= _NEARLY_ALL * sum(sizes.values())
        sums = np.bincount(periods, rows.y[kept])[whole].astype(float)
        return Trace(ALL, rows.local[kept][first][whole], sums, *np.full((3, len(sums)), np.nan))

    def totals(self, groups: list[Indices]) -> tuple[Array, Array]:
        """The `predictions` and `ends` of the sums of some groups of the tasks."""
        sums = np.column_stack([self.predictions[:, own].sum(axis=1) for own in groups])
        ends = np.full((*sums.shape, 2), np.nan)
        if not self.has_ranges:
            return sums, ends
        timeline = self._timeline
        errors = timeline.errors.matrix(len(timeline.last) + 1)  # the last is that of new tasks
        errors = totals.settled(errors, timeline.periods)[:, self._state.numbers(self.tasks)]
        if len(errors) < totals.LEAST_PERIODS and len(groups) < len(self.tasks):
            self.notes.append(
                "too few periods show how far the series err together, so the ranges of totals "
                "take them to err as one. They are likely too wide."
            )
        spreads = totals.borne_out(*self._deviations, errors)
        margins = self.ends - self.predictions[..., None]
        for g, own in enumerate(groups):
            given = margins[:, own], spreads[:, own], errors[:, own], self._levels
            floor = 0.0 if (self.ends[:, own] >= 0).all() else -np.inf
            ends[:, g] = np.maximum(sums[:, g, None] + totals.range_of_total(*given), floor)
        return sums, ranges.rounded(ends, self._state.loss)

    def _groups(self, total_by: str) -> dict[str, Indices]:
        """The places of the tasks of each total, by its name."""
        schema = self._state.encoder.schema
        key = list(schema.task_columns) if schema else []
        keys, wanted = list(map(name_key, key)), name_key(str(total_by))
        if wanted == ALL and ALL not in keys:
            return {ALL: np.arange(len(self.tasks))}
        if wanted not in keys:
            raise LltkError(
                f"`total_by=` takes {ALL!r} or a column that names the tasks, not "
                f"{total_by!r}. {suggest(str(total_by), [*key, ALL])}"
            )
        groups: dict[str, list[int]] = {}
        for place, name in enumerate(self.tasks):
            part = split_key(name)[keys.index(wanted)] if len(key) > 1 else name
            groups.setdefault(part, []).append(place)
        return {name: np.array(places) for name, places in groups.items()}


def _by_series(
    raw: RawVisits, horizon: int, levels: Array, engine: EngineBase
) -> list[tuple[Array, list[str]]]:
    """The `_figures` of one group of series after another, which the workers share out."""
    count = max(raw.X.size // _MOST_CELLS + 1, workers.current().count)
    groups = np.array_split(np.arange(len(raw.y)).reshape(horizon, -1), count, axis=1)
    parts = (raw.take(own.ravel()) for own in groups if own.size)
    return list(workers.current().map(partial(_figures, engine, levels), parts))


def _figures(engine: EngineBase, levels: Array, raw: RawVisits) -> tuple[Array, list[str]]:
    """Each row's forecast, its range at any `levels` and its two deviations, and notices."""
    state, notes = engine._begun(), list[str]()
    figures: Array = np.full((len(raw.y), 5), np.nan)
    for part, rows in parts_of(state, raw):
        served = Served(state, part, ahead=True)
        figures[rows, 0] = served.predictions
        notes += map(str, served.screening.notices)
        if len(levels):
            quantiles = served.quantiles(np.append(levels, totals.LEVELS))
            figures[rows, 1:3] = quantiles[:, :2]
            figures[rows, 3:] = totals.deviations(quantiles[:, 2:])
    return figures, notes


def _timeline_to_forecast(state: EngineState) -> Timeline:
    """The state's timeline, if its tasks are series with one figure for each period."""
    if state.timeline is None:
        raise LltkError(
            "Forecasts need a time column, and this engine learned without one. Learn the table "
            "again with `time=`, or predict rows instead."
        )
    if state.loss.family == "categorical" or state.loss.predicts_labels:
        raise UnmetNeed(
            f"Forecasts are numbers or probabilities, and the {state.loss_name} loss predicts "
            "classes. Predict a table of future rows instead."
        )
    if state.timeline.latest.step is None:
        raise LltkError("The engine has learned one period, which does not show when the next is.")
    tally = state.visits.tally.rows
    rows = int(tally[:, Tally.LABELS].sum() - tally[:, Tally.UNLEARNED].sum())
    if rows - state.learned > _REPEATS * rows:
        raise LltkError(
            f"The engine learned {rows:,} rows in {state.learned:,} periods of their tasks, so it "
            "forecasts one row, and not a period's total. Learn the table into a new state with "
            "`sum_by=` and a unit like day, or with more columns in `task=`."
        )
    return state.timeline


def _have_stopped(timeline: Timeline) -> Mask:
    """Which tasks have been without a label for much longer than they were before."""
    clock, times = timeline.latest, timeline.errors.times
    missed = clock.steps((clock.now or 0.0) - timeline.last)
    if len(times):  # nights and weekends are steps, but have no periods to miss
        since = len(times) - np.searchsorted(times, timeline.last, "right")
        missed = np.where(timeline.last >= times[0], np.minimum(missed, since), missed)
    gap, longest = np.full(len(missed), -np.inf), np.ones(len(missed))
    for seen in ~np.isnan(timeline.errors.matrix(len(missed))):
        longest = np.where(seen, np.maximum(longest, gap), longest)
        gap = np.where(seen, 0, gap + 1)
    return np.asarray(missed > _MISSED * longest)


def _on_features(X: Array, columns: tuple[Column, ...]) -> list[str]:
    """Sentences on which features the rows have."""
    kinds: dict[str, list[str]] = {}
    shares = zip(columns, np.mean(~np.isnan(X), axis=0).tolist(), strict=True)
    for name, share in {column.vector or column.name: own for column, own in shares}.items():
        kind = "taken as known" if share == 1 else "known only in part" if share else "not known"
        kinds.setdefault(kind, []).append(name)
    notes = [
        f"features {kind} in the coming periods: {_listed(own)}." for kind, own in kinds.items()
    ]
    return sorted(notes, reverse=True)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, names[:_SHOWN])) + more
