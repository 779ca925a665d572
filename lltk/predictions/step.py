"""The one path of a batch: screen, encode, forecast, learn, calibrate. It changes nothing.

Its only branch is the source of the scores. With a time column they are forecasts from before the
batch. Without one they are made row by row, as the labels are learned.
"""

from __future__ import annotations

from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np

from lltk.calibration.calibrator import Calibration
from lltk.components import Step
from lltk.components.context import Context
from lltk.components.metas import step_of
from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import Batch, Factor, RawVisits
from lltk.core.errors import LltkError
from lltk.core.forecasts import Forecast
from lltk.core.tasks import Task
from lltk.core.times import written
from lltk.features import Encoded, Encoder
from lltk.numerics.schedule import Schedule
from lltk.predictions import ranges
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import Served, batch_of, by_number, numbered, predicted
from lltk.registry.lookup import id_effects
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor
from lltk.state.timeline import Timeline

_FACTS_KEPT = 1024  # a batched meta-updater's facts go on record for these visits, then for blocks


class TooMany(Exception):
    """A batch must be cut after so many `visits`, or in half: something in it ends a block."""

    def __init__(self, visits: int | None = None, changed: int = 0) -> None:
        self.visits, self.changed = visits, changed


@attrs.frozen(kw_only=True)
class Setting:
    """What a run gives to each of its batches."""

    monitor: BoundMonitor
    executor: Executor | None = None
    interval: float | None = None


@attrs.define(eq=False, kw_only=True)
class Attempt:
    """A batch that has been learned, and not yet committed. With no `steps`, it taught nothing."""

    outcome: Outcome
    encoder: Encoder
    schedule: Schedule
    timeline: Timeline | None
    batch: Batch | None = None
    steps: list[Step] = attrs.field(factory=list)
    calibration: Calibration | None = None
    totals: dict[str, Any] = attrs.field(factory=dict)
    excused: dict[str, str] = attrs.field(factory=dict)

    def commit(self, state: EngineState) -> None:
        """Keep it all. That cannot fail."""
        outcome, batch = self.outcome, self.batch
        tally, names = outcome.tally(order=bool(state.baselines)), outcome.raw.names
        if state.timeline:  # it keeps no record of rows that are only forecast
            labelled = np.flatnonzero(outcome.raw.sums(outcome.raw.labelled))
            tally, names = tally[labelled], [names[k] for k in labelled.tolist()]
        state.visits.extend(names, tally, outcome.extras, outcome.notices)
        state.encoder, state.schedule, state.timeline = self.encoder, self.schedule, self.timeline
        if batch is None:
            return
        for model, step in zip(state.models, self.steps, strict=True):
            model.state = step.state
            if model is state.model or any(memory is not None for memory in step.memory):
                model.memories.update(zip(batch.names, step.memory, strict=True))
        if self.calibration:
            state.calibrator.commit(self.calibration, serve=batch.closes or not state.timeline)
        state.learned += len(batch.names)
        state.totals.update(self.totals)
        state.excused.update(self.excused)


def attempt(
    state: EngineState,
    encoder: Encoder,
    raw: RawVisits,
    setting: Setting,
    *,
    closes: bool,
    changed: int = 0,
) -> Attempt:
    """Learn visits that have labels, under an `encoder`. Raise `TooMany` if they must be cut."""
    timeline, alone = state.timeline, is_indivisible(raw)
    given, places = by_number(state, raw.where(raw.labelled)) if timeline else (raw, slice(None))
    encoded = _encoded(state, encoder, given)
    taught = ~np.isnan(encoded.taught)
    untaught = not timeline and not taught.all() and not given.sums(taught).all()
    if not alone and (encoded.reshaped or untaught or (timeline and encoded.screening.unusual)):
        raise TooMany
    closes = (closes or encoded.reshaped) and bool(taught.any())
    found = Attempt(
        outcome=Outcome.blank(raw, len(state.models), asked=setting.interval is not None),
        encoder=encoder,
        schedule=state.schedule,
        timeline=timeline,
    )
    rows = np.flatnonzero(raw.labelled)[places] if timeline else np.arange(len(taught))
    if taught.any():
        kept = taught if timeline and not taught.all() else None
        own = _learned(state, given, encoded, kept, found, setting, closes=closes, changed=changed)
        if timeline:
            found.outcome.put(rows[taught], own)
        else:
            found.outcome = own
        found.outcome.learned[rows[taught]] = True
    else:
        fences = encoded.encoder.cell_fence, encoded.encoder.label_fence
        found.encoder = attrs.evolve(encoder, cell_fence=fences[0], label_fence=fences[1])
    if (timeline or not taught.any()) and not (learned := found.outcome.learned).all():
        rest, y = raw.where(~learned), raw.y.copy()
        y[rows[encoded.screening.unscored]] = np.nan
        rest = attrs.evolve(rest, y=read_only(y[~learned]))
        scored = bool(rest.labelled.any())
        found.outcome.put(
            np.flatnonzero(~learned), predicted(state, rest, setting.interval, scored=scored)
        )
    found.outcome.notices = encoded.screening.notices
    if encoder.layout and (layout := found.encoder.layout) and layout is not encoder.layout:
        found.outcome.notices += tuple(layout.notices(encoder.layout))
    return found


def is_indivisible(raw: RawVisits) -> bool:
    """Whether these are one visit, or one period."""
    return len(raw.names) == 1 or (raw.times is not None and raw.times[0] == raw.times[-1])


def _encoded(state: EngineState, encoder: Encoder, raw: RawVisits) -> Encoded:
    try:
        return encoder.visit(raw, state.numbers(raw.names) < 0, state.clock)
    except LltkError as error:
        place = f"Task {raw.names[0]!r}"
        if state.timeline and raw.times is not None:
            place = f"At {written(raw.times[0], state.timeline.clock.dates)}"
        raise LltkError(f"{place}: {error}") from None


def _learned(
    state: EngineState,
    raw: RawVisits,
    encoded: Encoded,
    kept: Any,
    found: Attempt,
    setting: Setting,
    *,
    closes: bool,
    changed: int,
) -> Outcome:
    """Fill in the attempt, and return the outcome of the rows that are `kept`, or of all."""
    X, y, encoder = encoded.X, encoded.taught, encoded.encoder
    if kept is not None:
        raw, X, y = raw.where(kept), read_only(X[kept]), read_only(y[kept])
    serials = state.learned + raw.owners
    fields = {"X": X, "y": y, "serials": serials, "closes": closes, "changed": changed}
    batch = batch_of(raw, numbered(state, raw.names), encoder, **fields)
    batch, encoder = _with_ids(state, raw, batch, encoder)
    served = Served(state, raw) if state.timeline else None
    found.timeline = state.timeline and state.timeline.updated(batch)
    contexts = [state.context(model, encoder, setting.executor) for model in state.models]
    for m, (model, ctx) in enumerate(zip(state.models, contexts, strict=True)):
        ctx.floor, ctx.key = encoder.target.floor(encoded.before), (state.seed, int(serials[-1]))
        ctx.clock = found.timeline and found.timeline.clock
        made = served.forecasts[m] if served else None
        found.steps.append(ctx.learn_batch(model.state, model.recalled(raw.names), batch, made))
    cusum = state.schedule.cusum
    if served:
        outcome = served.outcome(setting.interval, y, *encoder.target.shape)
        if state.loss.family in ranges.FAMILIES and state.model.memories:
            found.calibration = state.calibrator.run(served.errors, ranges.USUAL_ENDS)
    else:
        outcome = _scored(state, raw, encoded, batch, found, setting.interval)
        if contexts[0].meta.batched and not changed:
            cusum, alarm = cusum.updated(batch.means(outcome.losses[0]))
            if alarm is not None:
                raise TooMany(alarm + 1, changed=(cusum.run + 1) // 2)
        outcome.extras = _on_record(batch, found, contexts[0], setting.monitor)
    if state.model.memories or not served:  # nothing can forecast the first period
        found.totals, excused = setting.monitor.accumulate(found.steps[0], contexts[0])
        found.excused |= excused
    after = state.schedule.updated(len(batch.names), cusum, closes=closes)
    found.schedule, found.batch = Schedule(changed, changed) if changed else after, batch
    found.encoder = attrs.evolve(encoder, block=None) if closes else encoder
    return outcome


def _with_ids(
    state: EngineState, raw: RawVisits, batch: Batch, encoder: Encoder
) -> tuple[Batch, Encoder]:
    """The batch with the effects of any ids, and the encoder that has learned from it.

    The effects come from labels, so they stay out of the scale.
    """
    if not ((layout := encoder.layout) and layout.shrunk):
        return batch, encoder
    factors: dict[str, Factor] = layout.factors(raw.X, raw.schema)
    batch = attrs.evolve(batch, ids=factors)
    model = encoder.ids or id_effects().start(batch.X.shape[1], layout.effects, state.loss)
    model, before, running = model.updated(batch, state.encoder.scale.unit)
    X = read_only(np.column_stack([batch.X[:, : -layout.effects], before]))
    running_effects = None if state.timeline else read_only(running)
    return attrs.evolve(batch, X=X, running=running_effects), attrs.evolve(encoder, ids=model)


def _scored(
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
        scores = target.restricted(step.forecast.scores, encoded.taught, encoded.before)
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
    errors: Any,
    found: Attempt,
    interval: float | None,
    encoded: Encoded,
) -> None:
    """Give each row its ranges, and then let the calibrator see its label."""
    outcome, sample = found.outcome, ranges.calibrating_rows(batch)
    rows: Indices | slice = slice(None) if sample is None else sample
    found.calibration = state.calibrator.run(errors.take(rows), ranges.USUAL_ENDS)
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
        return ranges.rounded(calibrated, state.loss)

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


def _on_record(
    batch: Batch, found: Attempt, ctx: Context, monitor: BoundMonitor
) -> dict[int, dict[str, Any]]:
    """The facts of the meta-updater and of the bounds, by visit."""
    assert batch.serials is not None
    step, extras, last = found.steps[0], dict[int, dict[str, Any]](), len(batch.names) - 1
    if not (monitor.watching or step.facts or any(own.facts for own in step.visits)):
        return extras
    early = len(batch.names) if step.visits else _FACTS_KEPT - int(batch.serials[0])
    for k, (rows, own) in enumerate(ctx.visits(batch)):
        watched = bool(monitor.watching - found.excused.keys())
        if k >= early and not watched:
            break
        part, observed = step_of(step, k, rows), {}
        if watched:
            task = Task._of_checked(batch.names[k], batch.X[rows], batch.y[rows])
            observed, excused = monitor.observe(task, part, own, found.excused)
            found.excused |= excused
        if part.facts or observed:
            extras[k] = {"facts": part.facts, "observed": observed}
    if batch.closes and step.facts and last not in extras:
        extras[last] = {"facts": step_of(step, last, slice(0)).facts}
    return extras
