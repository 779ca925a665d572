"""A visit that predicts each row and then learns its label. It happens whole, or not at all."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.components import Step
from lltk.components.context import Context
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.forecasts import Forecast
from lltk.core.losses import Loss
from lltk.core.records import Result
from lltk.core.schemas import Schema
from lltk.core.tasks import Task
from lltk.encoding import Encoded, Encoder
from lltk.predicting import ranges
from lltk.predicting.screening import Screening, screen
from lltk.state.engine_state import EngineState, Model
from lltk.state.monitor import BoundMonitor

Numbers = NDArray[np.integer[Any]] | None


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
            target = state.encoder.target
            scores = scores_of(state, task.name, task.X, task.schema, numbers=task.rows)
            return result, {
                "predictions": target.decode(scores, state.loss),
                "probabilities": target.probabilities(scores),
            }
        predictions, ends = forecast(state, task.name, task.X, task.schema, levels, task.rows)
        return result, {"predictions": predictions, "ranges": ends}

    screening = screen(state, task)
    # Nothing can predict the stream's very first label, not knowing even its units.
    start = 0 if state.visits else int(np.argmax(~np.isnan(task.y))) + 1
    runs = [_run(state, task.name, visit, start, executor) for _, visit in screening.versions]
    run = runs[-1]
    visit, (own, *others) = run.visit, run.attempts
    observed, excused = monitor.observe(run.seen, own.step, own.ctx) if visit.labels else ({}, {})
    labels, screened = visit.labels, None
    if screening.altered:
        labels = int(np.count_nonzero(~np.isnan(task.y)))
        predictions = screening.spliced([each.predictions for each in runs])
        scores = screening.spliced([each.attempts[0].scores for each in runs])
        checked = _spliced_ranges(state, runs, screening, start, interval)
        losses, usual = _spliced_losses(state.loss, runs, screening, start)
        screened = screening.record(task, usual)
    else:
        predictions, scores = run.predictions, own.scores
        checked = ranges.check(
            state, task.name, predictions, own.step, screening.y, start, interval, run.own_ends
        )
        losses = [_mean(state.loss, each.scores, visit.y, start) for each in run.attempts]
    result = Result(
        name=task.name,
        rows=rows,
        labels=labels,
        scored=labels - bool(start),
        loss=losses[0],
        coverage=checked.coverage,
        baselines=dict(zip(state.baselines, losses[1:], strict=True)),
        screened=screened,
        span=span,
        facts=own.step.facts,
        observed=observed,
        **(row_order(task) if others else {}),
    )

    state.commit(result, own.step, visit.encoder, excused)
    for model, attempt in zip(state.baselines.values(), others, strict=True):
        model.commit(task.name, attempt.step)
    if checked.calibration:
        state.calibrator.commit(checked.calibration)
    screening.commit(state, task)
    probabilities = visit.encoder.target.probabilities(scores)
    fields = {"predictions": predictions, "probabilities": probabilities, **checked.asked}
    if screened and screened.unlearned:
        unlearned = np.isnan(visit.y) & ~np.isnan(task.y)
        fields["facts"] = {**result.facts, "unlearned": unlearned.astype(float)}
    return result, fields


@attrs.define(eq=False)
class _Attempt:
    ctx: Context
    step: Step
    scores: Array


@attrs.define(eq=False)
class _Run:
    """The `attempts` of the model and then of each baseline at one version of a visit."""

    visit: Encoded
    seen: Task
    attempts: list[_Attempt]
    predictions: Array
    own_ends: Callable[[Array], Array] | None


def _run(
    state: EngineState, name: str, visit: Encoded, start: int, executor: Executor | None
) -> _Run:
    X = visit.X if visit.running is None or state.model.meta.reads_ahead else visit.running
    y = visit.y
    if state.model.meta.retains_rows or state.model.learner.retains_rows:
        X, y = read_only(X.copy()), read_only(y.copy())  # the caller may refill its arrays
    seen = Task._of_checked(name, X, y)
    models = state.model, *state.baselines.values()
    shared: dict[Any, Any] = {}
    attempts = [_attempt(state, model, seen, visit, executor, shared) for model in models]
    predictions = visit.encoder.target.decode(attempts[0].scores, state.loss)
    if visit.unscaled:
        predictions[:start] = 0.0
    return _Run(visit, seen, attempts, predictions, _own_ends(state, seen, visit, attempts[0]))


def _own_ends(
    state: EngineState, task: Task, visit: Encoded, attempt: _Attempt
) -> Callable[[Array], Array] | None:
    """The quantiles that the model served before the visit, moved with each row's score."""
    if state.calibrator.needed or state.loss.family not in ("real", "count"):
        return None
    model = state.model
    ctx = state.context(model, visit.encoder, visit.scale)
    made = ctx.meta.forecast(model.state, model.memories.get(task.name), task.X, ctx)
    state.calibrator.needed = type(made).quantiles is Forecast.quantiles
    if made.quantiles(ranges.USUAL_ENDS) is None:
        return None

    def ends(levels: Array) -> Array:
        own = np.add(made.quantiles(levels), (attempt.scores - made.scores)[:, None])  # type: ignore[arg-type]
        return ranges.decoded(state, own, (len(task.y), len(levels)), visit.encoder.target)

    return ends


def _attempt(
    state: EngineState,
    model: Model,
    task: Task,
    visit: Encoded,
    executor: Executor | None,
    shared: dict[Any, Any],
) -> _Attempt:
    """One model's visit, not yet committed. If every label was wild, it only predicts."""
    ctx = state.context(model, visit.encoder, visit.scale, visit.labels or 1, executor, shared)
    memory = model.memories.get(task.name)
    if visit.labels:
        step = ctx.meta.learn(model.state, memory, task, ctx)
    else:
        made = ctx.meta.forecast(model.state, memory, task.X, ctx)
        step = Step(model.state, memory, made.scores, variances=made.variances)
    scores = visit.restricted(
        _checked(step.scores, (len(task.y), *visit.encoder.target.shape), model)
    )
    if visit.unscaled:  # the one label so far stands in for scores that would betray a later one
        scores = np.concatenate([np.zeros(visit.unscaled), scores[visit.unscaled :]])
    return _Attempt(ctx, step, scores)


def _mean(loss: Loss, scores: Array, y: Array, start: int) -> float | None:
    """The mean loss on the labelled rows from `start` on, if there is one."""
    if start and np.isnan(y[start:]).all():
        return None
    return loss.mean(scores[start:], y[start:])


def _spliced_losses(
    loss: Loss, runs: list[_Run], screening: Screening, start: int
) -> tuple[list[float | None], float | None]:
    """Each model's loss on all labels, and the first one's on those that were learned."""
    visit = runs[-1].visit
    target = visit.encoder.target
    # A wild first label is the origin of the scores until it is found out.
    origins = [getattr(run.visit.encoder.target, "origin", None) or 0.0 for run in runs]
    scores = [
        screening.spliced(
            [a.scores + (o - origins[-1]) for a, o in zip(each, origins, strict=True)]
        )
        for each in zip(*(run.attempts for run in runs), strict=True)
    ]
    y = target.encode(screening.y)
    usual = _mean(loss, scores[0], visit.y, start) if visit.labels else None
    return [_mean(loss, own, y, start) for own in scores], usual


def _spliced_ranges(
    state: EngineState, runs: list[_Run], screening: Screening, start: int, interval: float | None
) -> ranges.RangeCheck:
    """Ranges that learn from no wild label, and their coverage of all labels."""

    def at(level: float) -> ranges.RangeCheck:
        checks = []
        for run in runs:
            y = np.where(np.isnan(run.visit.y), np.nan, screening.y)
            rows = run.seen.name, run.predictions, run.attempts[0].step, y
            checks.append(ranges.check(state, *rows, start, level, run.own_ends))
        if not checks[-1].asked:
            return checks[-1]
        ends = screening.spliced([check.asked["ranges"] for check in checks])
        coverage = ranges.coverage_of(ends, screening.y, level)
        asked = {"ranges": ends, "coverage": coverage}
        return ranges.RangeCheck(checks[-1].calibration, coverage, asked)

    return attrs.evolve(at(ranges.USUAL_LEVEL), asked=at(interval).asked if interval else {})


def predict(
    state: EngineState,
    name: str,
    X: Array,
    schema: Schema | None,
    encoder: Encoder | None = None,
    loss: Loss | None = None,
    numbers: Numbers = None,
) -> Array:
    """Predictions for a known task, or zero-shot for an unknown one. Nothing is learned.

    The `encoder`, and the `loss` that decides the form of a prediction, default to the state's.
    `numbers` are those of the rows in their table, for notices.
    """
    encoder = encoder or state.encoder
    return encoder.target.decode(
        scores_of(state, name, X, schema, encoder, numbers), loss or state.loss
    )


def scores_of(
    state: EngineState,
    name: str,
    X: Array,
    schema: Schema | None,
    encoder: Encoder | None = None,
    numbers: Numbers = None,
) -> Array:
    """The scores behind `predict`, before they are decoded."""
    model, encoder = state.model, encoder or state.encoder
    rows = encoder.rows(X, schema, name, numbers)
    if not len(rows):
        return np.empty((0, *encoder.target.shape))
    ctx = state.context(model, encoder)
    target = encoder.target
    scores = ctx.meta.predict(model.state, model.memories.get(name), rows, ctx)
    return target.restricted(_checked(scores, (len(rows), *target.shape), model), None, target)


def forecast(
    state: EngineState,
    name: str,
    X: Array,
    schema: Schema | None,
    levels: Array,
    numbers: Numbers = None,
) -> tuple[Array, Array]:
    """What `predict` gives for numbers or counts, and the quantiles at these rising `levels`."""
    model, target = state.model, state.encoder.target
    rows = state.encoder.rows(X, schema, name, numbers)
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
