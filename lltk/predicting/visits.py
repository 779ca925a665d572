"""A visit that predicts each row and then learns its label. It happens whole, or not at all."""

import math
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np

from lltk.components import Step
from lltk.components.context import Context
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.losses import Loss
from lltk.core.records import Result
from lltk.core.schemas import Schema
from lltk.core.tasks import Task
from lltk.encoding import Encoded, Encoder
from lltk.predicting import ranges
from lltk.state.engine_state import EngineState, Model
from lltk.state.monitor import BoundMonitor


def learn(
    state: EngineState,
    task: Task,
    monitor: BoundMonitor,
    executor: Executor | None,
    interval: float | None = None,
) -> tuple[Result, dict[str, Any]]:
    """Run the model and its baselines on a task, and commit once all have succeeded.

    Return the result that goes on record, and the fields that only the caller gets.
    """
    levels = None if interval is None else ranges.ends_of(interval, state.loss)
    rows = len(task.y)
    span = None if task.rows is None else (int(task.rows.min()), int(task.rows.max()))
    if math.isnan(task.y[0]) and np.isnan(task.y).all():
        result = Result(name=task.name, rows=rows, labels=0, span=span)
        if levels is None:
            return result, {"predictions": predict(state, task.name, task.X, task.schema)}
        predictions, ends = forecast(state, task.name, task.X, task.schema, levels)
        return result, {"predictions": predictions, "ranges": ends}

    try:
        visit = state.encoder.visit(task)
    except LltkError as error:
        raise LltkError(f"Task {task.name!r}: {error}") from None
    X, y = visit.X, visit.y
    if state.model.meta.retains_rows or state.model.learner.retains_rows:
        X, y = read_only(X.copy()), read_only(y.copy())  # the caller may refill its arrays
    seen = Task._of_checked(task.name, X, y)
    # Nothing can predict the stream's very first label, not knowing even its units.
    start = 0 if state.visits else int(np.argmax(~np.isnan(task.y))) + 1

    own = _attempt(state, state.model, seen, visit, start, executor)
    others = {
        name: _attempt(state, model, seen, visit, start, executor)
        for name, model in state.baselines.items()
    }
    observed, excused = monitor.observe(seen, own.step, own.ctx)
    predictions = visit.encoder.target.decode(own.scores, own.ctx.loss)
    if visit.unscaled:
        predictions[:start] = 0.0
    labels = visit.encoder.target.aligned(task.y, task.schema.target)[0] if task.schema else task.y
    checked = ranges.check(state, task.name, predictions, own.step, labels, start, interval)
    result = Result(
        name=task.name,
        rows=rows,
        labels=visit.labels,
        scored=visit.labels - bool(start),
        loss=own.loss,
        coverage=checked.coverage,
        baselines={name: attempt.loss for name, attempt in others.items()},
        span=span,
        facts=own.step.facts,
        observed=observed,
        **(row_order(task) if others else {}),
    )

    state.commit(result, own.step, visit.encoder, excused)
    for name, attempt in others.items():
        state.baselines[name].commit(task.name, attempt.step)
    if checked.calibration:
        state.calibrator.commit(checked.calibration)
    return result, {"predictions": predictions, **checked.asked}


@attrs.define(eq=False)
class _Attempt:
    ctx: Context
    step: Step
    scores: Array
    loss: float | None


def _attempt(
    state: EngineState,
    model: Model,
    task: Task,
    visit: Encoded,
    start: int,
    executor: Executor | None,
) -> _Attempt:
    """One model's visit, scored from row `start` on, and not yet committed."""
    ctx = state.context(model, visit.encoder, visit.scale, visit.labels, executor)
    step = ctx.meta.learn(model.state, model.memories.get(task.name), task, ctx)
    scores = visit.restricted(
        _checked(step.scores, (len(task.y), *visit.encoder.target.shape), model)
    )
    if visit.unscaled:  # the one label so far stands in for scores that would betray a later one
        scores = np.concatenate([np.zeros(visit.unscaled), scores[visit.unscaled :]])
    if not start:
        return _Attempt(ctx, step, scores, ctx.loss.mean(scores, task.y))
    loss = ctx.loss.mean(scores[start:], task.y[start:]) if visit.labels > 1 else None
    return _Attempt(ctx, step, scores, loss)


def predict(
    state: EngineState,
    name: str,
    X: Array,
    schema: Schema | None,
    encoder: Encoder | None = None,
    loss: Loss | None = None,
) -> Array:
    """Predictions for a known task, or zero-shot for an unknown one. Nothing is learned.

    The `encoder`, and the `loss` that decides the form of a prediction, default to the state's.
    """
    encoder = encoder or state.encoder
    return encoder.target.decode(scores_of(state, name, X, schema, encoder), loss or state.loss)


def scores_of(
    state: EngineState, name: str, X: Array, schema: Schema | None, encoder: Encoder | None = None
) -> Array:
    """The scores behind `predict`, before they are decoded."""
    model, encoder = state.model, encoder or state.encoder
    rows = encoder.rows(X, schema, name)
    if not len(rows):
        return np.empty((0, *encoder.target.shape))
    ctx = state.context(model, encoder)
    target = encoder.target
    scores = ctx.meta.predict(model.state, model.memories.get(name), rows, ctx)
    return target.restricted(_checked(scores, (len(rows), *target.shape), model), None, target)


def forecast(
    state: EngineState, name: str, X: Array, schema: Schema | None, levels: Array
) -> tuple[Array, Array]:
    """What `predict` gives for numbers or counts, and the quantiles at these rising `levels`."""
    model, target = state.model, state.encoder.target
    rows = state.encoder.rows(X, schema, name)
    if not len(rows):
        return np.empty(0), np.empty((0, len(levels)))
    ctx = state.context(model)
    made = ctx.meta.forecast(model.state, model.memories.get(name), rows, ctx)
    scores = target.restricted(_checked(made.scores, (len(rows),), model), None, target)
    predictions = target.decode(scores, state.loss)
    return predictions, ranges.quantiles(state, [name], made, predictions, levels)


def _checked(scores: Array | None, shape: tuple[int, ...], model: Model) -> Array:
    scores = np.asarray(scores, dtype=np.float64)
    if scores.shape == shape and math.isfinite(np.vdot(scores, scores)):
        return scores
    fault = "scores that are not finite" if scores.shape == shape else "no score for each row"
    raise LltkError(f"{model.meta} with {model.learner} returned {fault}. Nothing was learned.")


def row_order(task: Task) -> dict[str, Any]:
    """The fields of a `Result` that say whether the rows are sorted, and by which columns."""
    labelled = ~np.isnan(task.y)
    steps = np.diff(task.y[labelled])
    if (steps > 0).any() == (steps < 0).any():
        return {}
    steps = np.diff(task.X[labelled], axis=0)
    strict = np.flatnonzero((steps > 0).all(axis=0) | (steps < 0).all(axis=0))
    names = tuple(task.schema.columns[j].name if task.schema else f"x{j}" for j in strict)
    return {"sorted_target": True, "sorted_columns": names}
