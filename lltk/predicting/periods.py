"""Learn a period of many tasks, after forecasting every row: whole, or not at all."""

from __future__ import annotations

from concurrent.futures import Executor

import attrs
import numpy as np

from lltk.components import Step
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.periods import Period
from lltk.core.times import written
from lltk.encoding.crossed import Factor
from lltk.encoding.fences import CLAMPED, Mask, log_wild
from lltk.predicting.forecasts import (
    PeriodForecasts,
    PeriodOutcome,
    forecast,
    models_of,
    timeline_of,
    units_of,
    widened,
)
from lltk.predicting.screening import commit_period, screen_period
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor


def learn(
    state: EngineState,
    period: Period,
    levels: Array,
    monitor: BoundMonitor,
    executor: Executor | None,
) -> PeriodOutcome:
    """Forecast a period's rows, and learn those that have a label."""
    clock, labelled = timeline_of(state).clock, ~np.isnan(period.y)
    if labelled.any() and clock.now is not None and period.time <= clock.now:
        raise LltkError(
            f"The rows at {written(period.time, clock.dates)} cannot be learned: the engine has "
            f"learned up to {written(clock.now, clock.dates)}, and takes each time once, in order."
        )
    wild, fence = screen_period(state, period)
    outcome = _learn_some(state, period, labelled & ~wild, levels, monitor, executor)
    commit_period(state, period, wild, fence)
    if wild.any():
        outcome.wild = wild
        _tally_wild(state, period, outcome)
    return outcome


def _tally_wild(state: EngineState, period: Period, outcome: PeriodOutcome) -> None:
    """Count the losses on a period's wild labels in the totals of their tasks."""
    timeline, known = timeline_of(state), state.task_numbers()
    numbers = np.array([known.get(period.names[owner], -1) for owner in period.owners.tolist()])
    others = len(timeline.tally)
    owners = np.where(outcome.wild & (numbers >= 0), numbers, others)
    usual = attrs.evolve(outcome, quantiles=outcome.quantiles[:, -2:])
    tally = timeline.tally + usual.tally(period.y, owners, others + 1)[:others]
    state.timeline = attrs.evolve(timeline, tally=tally)


def _learn_some(
    state: EngineState,
    period: Period,
    labelled: Mask,
    levels: Array,
    monitor: BoundMonitor,
    executor: Executor | None,
) -> PeriodOutcome:
    """Learn the `labelled` rows, and only forecast the others. Every label is scored."""
    if labelled.all():
        return _learn(state, period, levels, monitor, executor)
    rest = period.take(~labelled)
    blank = forecast(state, rest, levels, scored=not np.isnan(rest.y).all())
    if not labelled.any():
        return blank
    learned = _learn(state, period.take(labelled), levels, monitor, executor)
    blank.scores = widened(blank.scores, state.encoder)
    order = np.argsort(np.argsort(labelled, kind="stable"))
    pairs = zip(
        attrs.astuple(blank, recurse=False), attrs.astuple(learned, recurse=False), strict=True
    )
    return PeriodOutcome(*(np.concatenate(pair)[order] for pair in pairs))


def _learn(
    state: EngineState,
    period: Period,
    levels: Array,
    monitor: BoundMonitor,
    executor: Executor | None,
) -> PeriodOutcome:
    """Learn a period in which every row has a label."""
    timeline, models = timeline_of(state), models_of(state)
    made = PeriodForecasts(state, period, levels, models, warn=False)
    try:
        visit = state.encoder.visit(made.task, Factor(list(made.batch.names), made.owners))
    except LltkError as error:
        raise LltkError(f"At {written(period.time, timeline.clock.dates)}: {error}") from None
    batch = attrs.evolve(made.batch, X=visit.X, y=visit.y, **units_of(visit.encoder))
    numbers = batch.numbers[batch.starts]
    clock = timeline.clock.updated(period.time, float(batch.local[0]), timeline.last_seen(numbers))

    steps: list[Step] = []
    for model, memories, own in zip(models, made.memories, made.forecasts, strict=True):
        ctx = state.context(model, visit.encoder, visit.scale, visit.labels, executor)
        ctx.clock = clock
        steps.append(ctx.meta.learn_batch(model.state, memories, batch, own, ctx))
        if steps[-1].memory is not None and len(steps[-1].memory) != len(numbers):
            raise LltkError(f"{model.meta} returned no memory for each task. Nothing was learned.")
        if model is state.model:
            totals, excused = monitor.accumulate(steps[-1], ctx) if timeline.periods else ({}, {})
    outcome = made.outcome(visit.encoder, visit.y if timeline.periods else None)
    usual = attrs.evolve(outcome, quantiles=outcome.quantiles[:, -2:])
    tally = usual.tally(period.y, made.owners[made.back], len(numbers))
    calibration = made.calibration() if timeline.periods else None
    after = timeline.updated(clock, numbers, tally, totals)

    for model, step in zip(models, steps, strict=True):
        model.state = step.state
        if step.memory is not None:
            model.memories.update(zip(batch.names, step.memory, strict=True))
    for name in batch.names[int(np.searchsorted(numbers, len(timeline.last))) :]:
        state.model.memories.setdefault(name, None)  # these keys number the tasks
    state.encoder, state.timeline = visit.encoder, after
    state.excused.update(excused)
    if calibration:
        state.calibrator.commit(calibration)
    for cell in visit.wild:
        row = int(np.argmax(made.back == cell.row))
        log_wild(period.names[period.owners[row]], [cell._replace(row=row)], period.rows, CLAMPED)
    return outcome
