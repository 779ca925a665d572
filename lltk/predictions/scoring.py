"""Without a time column: the losses, ranges and facts of scores that were made row by row."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from lltk.calibration.calibrator import Errors
from lltk.components.context import Context
from lltk.components.metas import step_of
from lltk.core.arrays import Array, Indices
from lltk.core.batches import Batch, RawVisits
from lltk.core.forecasts import Forecast
from lltk.core.tasks import Task
from lltk.features import Encoded, Encoder
from lltk.predictions import ranges
from lltk.predictions.attempts import Attempt, TooMany
from lltk.predictions.outcomes import Outcome
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor

_FACTS_KEPT = 1024  # a batched meta-updater's facts are kept for these visits, then for blocks


def scored(
    state: EngineState,
    raw: RawVisits,
    encoded: Encoded,
    batch: Batch,
    found: Attempt,
    interval: float | None,
) -> Outcome:
    """The outcome of scores that were made row by row."""
    loss, target, outcome = state.loss, encoded.encoder.target, found.outcome
    for m, step in reversed(list(enumerate(found.steps))):
        scores, pooled = step.forecast.scores, found.steps[0].forecast.pooled
        if pooled is not None and m and list(state.baselines)[m - 1] == "pooled":
            scores = np.where(np.isnan(pooled), scores, pooled)
        scores = target.restricted(scores, encoded.taught, encoded.before)
        if encoded.unscaled:  # the one label so far stands in for scores that betray a later one
            scores = np.concatenate([np.zeros(encoded.unscaled), scores[encoded.unscaled :]])
        outcome.losses[m] = loss(scores, encoded.y)
    outcome.predictions = known = target.decode(scores, loss)
    outcome.probabilities = target.probabilities(scores)
    if not state.learned:  # nothing can predict the very first label, not knowing even its units
        start = int(np.argmax(batch.labelled)) + 1
        outcome.losses[:, :start], known = np.nan, np.append(np.full(start, np.nan), known[start:])
        outcome.predictions[: start * bool(encoded.unscaled)] = 0.0
    if loss.family in ranges.FAMILIES:
        y = raw.y if encoded.taught is encoded.y else np.where(batch.labelled, raw.y, np.nan)
        errors = ranges.errors_of(batch, step.forecast, known, y, encoded.screening.widening)
        _ranged(state, batch, errors, found, interval, encoded)
    return outcome


def _ranged(
    state: EngineState,
    batch: Batch,
    errors: Errors,
    found: Attempt,
    interval: float | None,
    encoded: Encoded,
) -> None:
    """Give each row its ranges, and then let the calibrator see its label."""
    outcome, sample = found.outcome, ranges.calibrating_rows(batch)
    rows: Indices | slice = slice(None) if sample is None else sample
    found.calibration = state.calibrator.run(
        errors if sample is None else errors.take(sample), ranges.USUAL_ENDS
    )
    own = _own_forecast(state, batch, encoded.encoder)

    def ends(levels: Array, calibrated: Array | None) -> Array:
        if own:  # those that the model served before the visit move with each row's score
            shift = found.steps[0].forecast.scores - own.scores
            moved = ranges.own_quantiles(state, own, levels, encoded.encoder.target, shift)
            calibrated = np.where(np.isnan(errors.predictions)[:, None], np.nan, moved)  # type: ignore[arg-type]
        elif calibrated is None:
            y = np.full(len(errors.y), np.nan)
            y[rows] = errors.y[rows]
            calibrated = state.calibrator.run(attrs.evolve(errors, y=y), levels).quantiles
        return ranges.possible(calibrated, state.loss, encoded.before)

    outcome.usual[slice(None) if own else rows] = ends(
        ranges.USUAL_ENDS, found.calibration.quantiles
    )
    if interval is not None:
        outcome.asked = ends(ranges.ends_of(interval, state.loss), None)


def _own_forecast(state: EngineState, batch: Batch, encoder: Encoder) -> Forecast | None:
    """The model's forecast from before a visit, if it brings its own quantiles."""
    if state.own_ranges is False:
        return None
    if len(batch.names) > 1:
        raise TooMany(1)
    model = state.model
    made = state.context(model, encoder).predict_batch(
        model.state, model.recalled(batch.names), batch.blank()
    )
    state.own_ranges = made.quantiles(ranges.USUAL_ENDS) is not None
    return made if state.own_ranges else None


def on_record(
    batch: Batch, found: Attempt, ctx: Context, monitor: BoundMonitor
) -> dict[int, dict[str, Any]]:
    """The facts of the meta-updater and of the bounds, by visit."""
    assert batch.serials is not None
    step, extras, last = found.steps[0], dict[int, dict[str, Any]](), len(batch.names) - 1
    if not (monitor.watching or step.facts or any(own.facts for own in step.visits)):
        return extras
    early = len(batch.names) if step.visits else _FACTS_KEPT - int(batch.serials[0])
    contexts = ctx.visits(batch)
    for k, rows in enumerate(batch.slices()):
        watched = bool(monitor.watching - found.excused.keys())
        if k >= early and not watched:
            break
        part, observed = step_of(step, k, rows), dict[str, Any]()
        if watched:
            task = Task._of_checked(batch.names[k], batch.X[rows], batch.y[rows])
            observed, excused = monitor.observe(task, part, next(contexts)[1], found.excused)
            found.excused |= excused
        if part.facts or observed:
            extras[k] = {"facts": part.facts, "observed": observed}
    if batch.closes and step.facts and last not in extras:
        extras[last] = {"facts": step_of(step, last, slice(0)).facts}
    return extras
