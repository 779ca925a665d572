"""Forecast a period's rows of many tasks, and learn nothing.

Forecasts are made before the period touches anything, its scale included, and from a batch that
has no labels. So no meta-updater can look at the period that it forecasts.
"""

from __future__ import annotations

import logging
from typing import Any

import attrs
import numpy as np

from lltk.calibration.calibrator import Calibration
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.forecasts import Forecast
from lltk.core.periods import Batch, Indices, Period
from lltk.core.records import Result
from lltk.core.schemas import Schema
from lltk.core.tasks import Task
from lltk.core.times import written
from lltk.encoding import Encoder
from lltk.encoding.fences import Mask
from lltk.encoding.targets import RealTarget
from lltk.predicting import ranges
from lltk.predicting.ranges import USUAL_ENDS, USUAL_LEVEL
from lltk.state.engine_state import EngineState, Model
from lltk.state.timeline import (
    COVERED,
    LABELS,
    LOSSES_AT,
    RANGED,
    ROWS,
    SCORED,
    Timeline,
    task_results,
)

log = logging.getLogger(__name__)

_NEVER = -1000.0  # the score of a class that had not come when the forecast was made


@attrs.define(eq=False)
class PeriodOutcome:
    """What became of a period's n rows, in its order.

    Attributes
    ----------
    scores
        The model's, of shape (n,), or (n, classes).
    predictions
        Those scores, decoded by what was known before the period, of shape (n,).
    quantiles
        In the target's units, of shape (n, levels). NaN where there are none.
    losses
        Those of the model and then of each baseline, of shape (n, models). NaN if not scored.
    wild
        Whether each row's label was kept from being learned, of shape (n,).
    """

    scores: Array
    predictions: Array
    quantiles: Array
    losses: Array
    wild: Mask

    def tally(self, y: Array, owners: Indices, tasks: int) -> Array:
        """The tally of each of the `tasks` that own the rows. The first quantiles are a range."""
        scored, (lower, upper) = ~np.isnan(self.losses[:, 0]), self.quantiles[:, :2].T
        columns = {ROWS: None, LABELS: ~np.isnan(y), SCORED: scored}
        columns |= {RANGED: ~np.isnan(y - lower), COVERED: (lower <= y) & (y <= upper)}
        columns |= dict(enumerate(np.where(scored, self.losses.T, 0.0), LOSSES_AT))
        tally = np.empty((tasks, len(columns)))
        for column, weights in columns.items():
            tally[:, column] = np.bincount(owners, weights, tasks)
        return tally

    def result(self, state: EngineState, period: Period, interval: float | None) -> Result:
        """The result of the period as a whole, which is named by its time."""
        tally = self.tally(period.y, np.zeros(len(period.y), np.intp), 1)
        name = written(period.time, timeline_of(state).clock.dates)
        (result,) = task_results([name], tally, state.baselines, interval or USUAL_LEVEL)
        ranges = None if interval is None else self.quantiles[:, :2]
        probabilities = state.encoder.target.probabilities(self.scores)
        facts = {"unlearned": self.wild.astype(float)} if self.wild.any() else {}
        rows: dict[str, Any] = {"predictions": self.predictions, "probabilities": probabilities}
        return attrs.evolve(result, ranges=ranges, facts=facts, **rows)


def levels_for(state: EngineState, interval: float | None) -> Array:
    """The ends of the range that is asked for, and then of the usual one, which goes on record."""
    asked = USUAL_ENDS if interval is None else ranges.ends_of(interval, state.loss)
    return np.concatenate([asked, USUAL_ENDS])


def timeline_of(state: EngineState) -> Timeline:
    if state.timeline is None:
        raise LltkError("This engine has learned without a time column. Start a new one for time.")
    return state.timeline


def forecast(
    state: EngineState, period: Period, levels: Array, *, scored: bool = False
) -> PeriodOutcome:
    """Forecast a period, and learn nothing. If `scored`, run the baselines too, and give losses."""
    made = PeriodForecasts(
        state, period, levels, models_of(state) if scored else [state.model], warn=not scored
    )
    if not scored:
        return made.outcome(state.encoder, None)
    y, target, _ = state.encoder.labels(made.task)
    return made.outcome(attrs.evolve(state.encoder, target=target), y)


class PeriodForecasts:
    """Some models' forecasts of a period. Its rows are sorted by task, and `back` undoes that."""

    def __init__(
        self, state: EngineState, period: Period, levels: Array, models: list[Model], *, warn: bool
    ) -> None:
        self.state, self.levels, self.target = state, levels, state.encoder.target
        numbers = _numbers(state, period)
        order = np.argsort(numbers, kind="stable")
        self.back, period, numbers = np.argsort(order), period.take(order), numbers[order]
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        self.owners = np.searchsorted(numbers[starts], numbers)
        names = [period.names[owner] for owner in period.owners[starts].tolist()]
        title = f"all, at {written(period.time, timeline_of(state).clock.dates)}"
        self.task = Task(title, period.X, period.y, schema=period.schema)
        self.batch = Batch(
            time=period.time,
            local=read_only(period.local),
            names=names,
            starts=starts,
            numbers=numbers,
            X=state.encoder.rows(self.task.X, period.schema, title if warn else None),
            y=read_only(np.full(len(numbers), np.nan)),
            **units_of(state.encoder),
        )
        self.memories = [
            list(map(model.memories.get, names)) if model.memories else [None] * len(names)
            for model in models
        ]
        self.forecasts = list(map(self._forecast, models, self.memories))

    def _forecast(self, model: Model, memories: list[Any]) -> Forecast:
        ctx = self.state.context(model)
        made = ctx.meta.predict_batch(model.state, memories, self.batch, ctx)
        shape = (len(self.batch.y), *self.target.shape)
        if not isinstance(made, Forecast) or np.shape(made.scores) != shape:
            fault = "no Forecast with a score for each row"
        elif not np.isfinite(made.scores).all():
            fault = "scores that are not finite"
        else:
            return made
        raise LltkError(f"{model.meta} with {model.learner} returned {fault}. Nothing was learned.")

    def outcome(self, encoder: Encoder, y: Array | None) -> PeriodOutcome:
        """The outcome, given the encoder that has seen any labels `y`, which are then scored.

        A task's first period is not scored: the naive rivals have no label of it to repeat.
        """
        state, target, timeline = self.state, self.target, timeline_of(self.state)
        scores = [
            widened(target.restricted(f.scores, None, target), encoder) for f in self.forecasts
        ]
        losses = np.full((len(self.back), 1 + len(state.baselines)), np.nan)
        if y is not None:
            losses = np.column_stack([state.loss(own, y) for own in scores])
            losses[self.batch.numbers >= len(timeline.last)] = np.nan
        quantiles = np.full((len(self.back), len(self.levels)), np.nan)
        first = target.restricted(self.forecasts[0].scores, None, target)
        predictions = target.decode(first, state.loss)
        if not timeline.periods:  # nothing is known yet, not even the target's units
            predictions = np.full(len(predictions), np.nan)
        elif self._has_ranges and len(self.levels):
            rising, places = np.unique(self.levels, return_inverse=True)
            rows = self.batch.names, self.forecasts[0], predictions
            quantiles = ranges.quantiles(state, *rows, rising, self.owners)[:, places]
        parts: list[Any] = [scores[0], predictions, quantiles, losses, np.zeros(len(losses), bool)]
        return PeriodOutcome(*(part[self.back] for part in parts))

    def calibration(self) -> Calibration | None:
        """What the labels teach the engine's calibrator, unless the model calibrates itself."""
        own, target = self.forecasts[0], self.target
        if not self._has_ranges or own.quantiles(USUAL_ENDS) is not None:
            return None
        predictions = target.decode(target.restricted(own.scores, None, target), self.state.loss)
        rows = self.batch.names, predictions, own.variances, self.task.y
        return self.state.calibrator.run(*rows, USUAL_ENDS, self.owners)

    @property
    def _has_ranges(self) -> bool:
        return self.state.loss.family in ("real", "count")


def forecast_task(
    state: EngineState,
    name: str,
    X: Array,
    schema: Schema | None,
    when: Array | None,
    levels: Array,
) -> tuple[Array, Array]:
    """The scores and quantiles of one task's rows.

    `when` holds their times and local times, of shape (2, rows). None stands for the next step.
    """
    if len(levels):
        ranges.ends_of(USUAL_LEVEL, state.loss)  # refuses classes
    if when is None:
        when = np.outer(timeline_of(state).clock.following(), np.ones(len(X)))
    scores = np.empty((len(X), *state.encoder.target.shape))
    quantiles = np.empty((len(X), len(levels)))
    for time in np.unique(when[0]).tolist():
        rows = np.flatnonzero(when[0] == time)
        cells = {"owners": 0 * rows, "X": X[rows], "y": rows * np.nan, "local": when[1, rows]}
        period = Period(time=time, names=(name,), schema=schema, rows=rows + 1, **cells)
        outcome = forecast(state, period, levels)
        scores[rows], quantiles[rows] = outcome.scores, outcome.quantiles
    warn_of_past(state, when[0])
    return scores, quantiles


def warn_of_past(state: EngineState, times: Array) -> None:
    """Log how many of these rows' times are not in the future."""
    clock = timeline_of(state).clock
    if clock.now is not None and (past := np.count_nonzero(times <= clock.now)):
        log.warning(
            "Note: %s row(s) lie at or before %s, which is already learned. Their predictions "
            "draw on later labels, and are no forecasts.",
            *(f"{past:,}", written(clock.now, clock.dates)),
        )


def models_of(state: EngineState) -> list[Model]:
    return [state.model, *state.baselines.values()]


def _numbers(state: EngineState, period: Period) -> Indices:
    """The number of each row's task. New tasks get the next ones, in the order of their rows."""
    owners, first, places = np.unique(period.owners, return_index=True, return_inverse=True)
    known = state.task_numbers()
    numbers = np.array([known.get(period.names[owner], -1) for owner in owners.tolist()], np.intp)
    new = np.flatnonzero(numbers < 0)
    numbers[new[np.argsort(first[new])]] = len(known) + np.arange(len(new))
    return numbers[places]


def units_of(encoder: Encoder) -> dict[str, Any]:
    """The fields of a batch that lead back to the table's units."""
    assert encoder.anchor is not None
    factor, target = encoder.anchor.factor, encoder.target
    return {
        "centre": np.append(0.0, np.nan_to_num(encoder.anchor.centre)),
        "spread": np.append(1.0, np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)),
        "origin": (target.origin or 0.0) if isinstance(target, RealTarget) else 0.0,
    }


def widened(scores: Array, encoder: Encoder) -> Array:
    """Scores with a column for each class that has come since they were made."""
    if scores.ndim == 1:
        return scores
    missing = encoder.target.shape[0] - scores.shape[1]
    return np.pad(scores, ((0, 0), (0, missing)), constant_values=_NEVER)
