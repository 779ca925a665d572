"""Predict the rows of many tasks, and learn nothing.

Components get a batch that has no labels, under the scale from before it. So with a time column,
no meta-updater can look at the period that it forecasts.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from lltk.calibration.calibrator import Errors
from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import Batch, RawVisits
from lltk.core.errors import UnmetNeed
from lltk.core.forecasts import Forecast
from lltk.core.notices import Notice
from lltk.core.times import written
from lltk.features import Encoder
from lltk.features.targets import RealTarget
from lltk.predictions import ranges, siblings
from lltk.predictions.outcomes import Outcome
from lltk.predictions.threads import one_thread
from lltk.state.engine_state import EngineState, Model

_USUAL_WIDTH = 2.563  # of a normal 80% range, in standard deviations
_NEVER = -1000.0  # the score of a class that had not come when the forecast was made


def numbered(state: EngineState, names: Sequence[str]) -> Indices:
    """The tasks' numbers. New ones get the next numbers, in order."""
    numbers = state.numbers(names)
    if count := np.count_nonzero(new := numbers < 0):
        numbers[new] = len(state.model.memories) + np.arange(count)
    return numbers


def batch_of(raw: RawVisits, numbers: Indices, encoder: Encoder, **fields: Any) -> Batch:
    """The batch of these visits, given their tasks' `numbers` and their encoded `X` and `y`."""
    if (anchor := encoder.anchor) and raw.times is not None:
        fields["centre"], fields["spread"] = anchor.way_back
    if isinstance(encoder.target, RealTarget):
        fields["origin"] = encoder.target.origin or 0.0
    fields |= {"weight": raw.weight, "offset": raw.offset, "times": raw.times, "local": raw.local}
    return Batch(names=raw.names, starts=raw.starts, numbers=numbers[raw.owners], **fields)


class Served:
    """The model's forecast of some visits. With a time column, their tasks' numbers rise.

    For rows that lie `ahead`, every blank feature is taken as not known yet.
    """

    def __init__(self, state: EngineState, raw: RawVisits, *, ahead: bool = False) -> None:
        self.state, self.raw, self.target = state, raw, state.encoder.target
        self._ahead = ahead
        encoder = state.encoder.opened(state.opening)[0] if state.opening else state.encoder
        X, self.screening = encoder.read(raw, state.clock)
        blank = read_only(np.full(len(X), np.nan))
        unknown = (
            encoder.unknown(raw, self.screening.numbers, ahead=ahead) if state.timeline else None
        )
        fields = {"X": X, "y": blank, "unknown": unknown}
        self.batch = batch_of(raw, numbered(state, raw.names), state.encoder, **fields)
        self.forecast = self._forecast(state.model)

    @one_thread()
    def _forecast(self, model: Model) -> Forecast:
        ctx = self.state.context(model)
        return ctx.predict_batch(model.state, model.recalled(self.raw.names), self.batch)

    @cached_property
    def forecasts(self) -> list[Forecast]:
        """Those of the model and then of each baseline."""
        return [self.forecast, *map(self._forecast, self.state.baselines.values())]

    @cached_property
    def scores(self) -> Array:
        return self.target.restricted(self._borrowed[0], None, self.target)

    @cached_property
    def _borrowed(self) -> tuple[Array, Array]:
        return siblings.borrowed(self.state, self.raw, self.forecast.scores, self._asked)

    def _asked(self, raw: RawVisits) -> siblings.Answers:
        scores = np.empty((len(raw.y), *self.forecast.scores.shape[1:]))
        predictions, deviations = np.full((2, len(raw.y)), np.nan)
        for part, rows in parts_of(self.state, raw):
            served = Served(self.state, part, ahead=self._ahead)
            scores[rows] = served.forecast.scores
            if self.state.loss.family in ranges.FAMILIES:
                widths = np.diff(served.quantiles(ranges.USUAL_ENDS))[:, 0]
                predictions[rows], deviations[rows] = served.predictions, widths / _USUAL_WIDTH
        return siblings.Answers(scores, predictions, deviations)

    @cached_property
    def predictions(self) -> Array:
        if self.state.timeline and not self.state.timeline.periods:  # not even the units are known
            return np.full(len(self.raw.y), np.nan)
        return self.target.decode(self.scores, self.state.loss)

    @property
    def errors(self) -> Errors:
        """The rows and their labels, as the calibrator takes them."""
        rows = self.predictions, self.raw.y, self.screening.widening
        errors, borrowed = ranges.errors_of(self.batch, self.forecast, *rows), self._borrowed[1]
        return attrs.evolve(errors, deviations=np.where(borrowed > 0, borrowed, errors.deviations))

    def quantiles(self, levels: Array) -> Array:
        """The forecast's own quantiles, or else the calibrator's, of shape (rows, levels)."""
        rising, places = np.unique(levels, return_inverse=True)
        found = ranges.own_quantiles(self.state, self.forecast, rising, self.target)
        if found is None:
            found = self.state.calibrator.quantiles(self.errors, rising)
        found = np.where(np.isnan(self.predictions)[:, None], np.nan, found[:, places])
        return ranges.possible(found, self.state.loss, self.target)

    def outcome(self, interval: float | None, y: Array | None = None, outputs: int = 0) -> Outcome:
        """The outcome. Given the encoded labels `y`, of so many `outputs`, the rows are scored.

        With a time column, a task's first period is not: the naive rivals have nothing to repeat.
        """
        state, loss = self.state, self.state.loss
        outcome = Outcome.blank(self.raw, len(state.models), asked=interval is not None)
        outcome.predictions, outcome.notices = self.predictions, self.screening.notices
        outcome.probabilities = self.target.probabilities(self.scores)
        if loss.family in ranges.FAMILIES and (interval or state.timeline):
            asked = ranges.ends_of(interval, loss) if interval else ranges.USUAL_ENDS
            ends = self.quantiles(np.append(ranges.USUAL_ENDS, asked))
            outcome.usual, outcome.asked = ends[:, :2], ends[:, 2:] if interval else None
        if y is not None and state.model.memories:
            for m, made in enumerate(self.forecasts):
                scores = (
                    self.target.restricted(made.scores, None, self.target) if m else self.scores
                )
                if scores.ndim == 2:
                    unseen = outputs - scores.shape[1]
                    scores = np.pad(scores, [(0, 0), (0, unseen)], constant_values=_NEVER)
                outcome.losses[m] = loss(scores, y)
            if state.timeline:
                outcome.losses[:, self.batch.numbers >= len(state.model.memories)] = np.nan
        return outcome


def by_number(state: EngineState, raw: RawVisits) -> tuple[RawVisits, Indices | slice]:
    """Periods with each one's tasks in the order of their numbers, and where those rows were."""
    if raw.times is None:
        return raw, slice(None)
    order = np.lexsort((numbered(state, raw.names), raw.times[raw.starts]))
    if (order[1:] > order[:-1]).all():
        return raw, slice(None)
    return raw.take(order), raw.rows_of(order)


def predicted(
    state: EngineState, raw: RawVisits, interval: float | None, *, scored: bool = False
) -> Outcome:
    """Predict rows, in any order of tasks and times. If `scored`, the baselines run too."""
    outcome = Outcome.blank(raw, len(state.models), asked=interval is not None)
    for part, rows in parts_of(state, raw):
        y, target = state.encoder.labels(part) if scored else (None, state.encoder.target)
        own = Served(state, part).outcome(interval, y, *target.shape)
        outcome.put(rows, own)
        outcome.notices += own.notices
    return outcome


def parts_of(state: EngineState, raw: RawVisits) -> list[tuple[RawVisits, Indices | slice]]:
    """The batches to predict rows in, each with its rows' places. Weights do not matter here."""
    require_counts(state, raw)
    raw = raw if raw.weight is None else attrs.evolve(raw, weight=None)
    if raw.times is None or spans_periods(state):
        return [by_number(state, raw)]
    times, parts = raw.times[raw.starts], []
    for visits in (np.flatnonzero(times == time) for time in np.unique(times)):
        period, places = by_number(state, raw.take(visits))
        parts.append((period, np.asarray(raw.rows_of(visits))[places]))
    return parts  # type: ignore[return-value]


def require_counts(state: EngineState, raw: RawVisits) -> None:
    """Refuse exposures unless the labels are counts."""
    if raw.offset is not None and state.loss.family != "count":
        raise UnmetNeed(
            f"Task {raw.names[0]!r} has an exposure, which is for counts, and the loss is "
            f"{state.loss_name}. Choose loss='poisson', or leave the exposure out."
        )


def spans_periods(state: EngineState) -> bool:
    """Whether one batch may hold several periods."""
    layout = state.encoder.layout
    return not (layout and layout.shrunk) and all(own.meta.spans_periods for own in state.models)


def past_rows(state: EngineState, raw: RawVisits) -> list[Notice]:
    """A notice of any rows whose times are not in the future."""
    if raw.times is None or not state.timeline or (clock := state.timeline.latest).now is None:
        return []
    past = int(np.count_nonzero(raw.times <= clock.now))
    message = (
        f"{past:,} row(s) lie at or before {written(clock.now, clock.dates)}, which is already "
        "learned. Their predictions draw on later labels, and are no forecasts."
    )
    return [Notice(kind="past rows", message=message, count=past)] if past else []


def at_times(state: EngineState, raw: RawVisits, when: Array | None) -> tuple[RawVisits, Indices]:
    """One task's rows as a visit for each time, and the way back to their order.

    `when` holds their times and local times, of shape (2, rows). None stands for the next step.
    """
    assert state.timeline
    if when is None:
        when = np.outer(state.timeline.latest.following(), np.ones(len(raw.y)))
    order = np.argsort(when[0], kind="stable")
    times, local = when[:, order]
    starts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    ordered = raw.with_rows(order, [raw.names[0]] * len(starts), starts)
    return attrs.evolve(ordered, times=times, local=local), np.argsort(order)
