"""The one path of a batch: screen, encode, forecast, learn, calibrate. It changes nothing.

Its only branch is the source of the scores. With a time column they are forecasts from before the
batch. Without one they are made row by row, as the labels are learned.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.arrays import Indices, Mask, read_only
from lltk.core.batches import Batch, Factor, RawVisits
from lltk.core.errors import LltkError
from lltk.core.times import written
from lltk.features import Encoded, Encoder
from lltk.numerics.schedule import Schedule
from lltk.predictions import ranges, siblings
from lltk.predictions.attempts import Attempt, Setting, TooMany
from lltk.predictions.outcomes import Outcome
from lltk.predictions.scoring import on_record, scored
from lltk.predictions.serving import Served, batch_of, by_number, numbered, predicted
from lltk.predictions.threads import one_thread
from lltk.registry.lookup import id_effects
from lltk.state.engine_state import EngineState


@one_thread()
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
    given, rows = raw, np.arange(len(raw.y))
    if state.timeline:  # rows without labels are only forecast
        given, places = by_number(state, raw.where(raw.labelled))
        rows = rows[raw.labelled][places]
    encoded = _encoded(state, encoder, given)
    taught = ~np.isnan(encoded.taught)
    if not is_indivisible(raw) and _must_be_cut(state, given, encoded, taught):
        raise TooMany
    found = Attempt(
        outcome=Outcome.blank(raw, len(state.models), asked=setting.interval is not None),
        encoder=encoder,
        schedule=state.schedule,
        timeline=state.timeline,
    )
    if taught.any():
        closes = closes or encoded.reshaped
        own = _learned(state, given, encoded, found, setting, closes=closes, changed=changed)
        if state.timeline:
            found.outcome.put(rows[taught], own)
        else:
            found.outcome = own
        found.outcome.learned[rows[taught]] = True
    else:
        cells, labels = encoded.encoder.cell_fence, encoded.encoder.label_fence
        found.encoder = attrs.evolve(encoder, cell_fence=cells, label_fence=labels)
    if state.timeline or not taught.any():
        _predict_the_rest(state, found.outcome, rows[encoded.screening.unscored], setting.interval)
    found.outcome.notices = encoded.screening.notices
    if encoder.layout and (layout := found.encoder.layout) and layout is not encoder.layout:
        found.outcome.notices += tuple(layout.notices(encoder.layout))
    return found


def is_indivisible(raw: RawVisits) -> bool:
    """Whether these are one visit, or one period."""
    return len(raw.names) == 1 or (raw.times is not None and raw.times[0] == raw.times[-1])


def _must_be_cut(state: EngineState, raw: RawVisits, encoded: Encoded, taught: Mask) -> bool:
    """Whether these visits would fare otherwise together than one by one."""
    if raw.times is not None:
        borrows = siblings.applies(state) and bool((state.numbers(raw.names) < 0).any())
        return encoded.reshaped or encoded.screening.unusual or borrows
    return encoded.reshaped or not (taught.all() or raw.sums(taught).all())


def _predict_the_rest(
    state: EngineState, outcome: Outcome, unscored: Indices, interval: float | None
) -> None:
    """Fill in the rows that were not learned. The labels of those that are `unscored` are codes."""
    if not (rows := ~outcome.learned).any():
        return
    y = outcome.raw.y.copy()
    y[unscored] = np.nan
    rest = attrs.evolve(outcome.raw.where(rows), y=read_only(y[rows]))
    made = predicted(state, rest, interval, scored=rest.has_labels)
    outcome.put(np.flatnonzero(rows), made)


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
    found: Attempt,
    setting: Setting,
    *,
    closes: bool,
    changed: int,
) -> Outcome:
    """Fill in the attempt, and return the outcome of its rows: in time, of those it learns."""
    X, y, encoder = encoded.X, encoded.taught, encoded.encoder
    if state.timeline and not (kept := ~np.isnan(y)).all():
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
        ctx.ceiling = encoder.target.ceiling(encoded.before)
        ctx.clock = found.timeline.clock if found.timeline else None
        ctx.watched = not m and bool(setting.monitor.watching)
        made = served.forecasts[m] if served else None
        found.steps.append(ctx.learn_batch(model.state, model.recalled(raw.names), batch, made))
    cusum = state.schedule.cusum
    if served:
        outcome = served.outcome(setting.interval, y, *encoder.target.shape)
        if found.timeline:
            found.timeline = found.timeline.with_errors(batch, raw.y - outcome.predictions)
        if state.loss.family in ranges.FAMILIES and state.model.memories:
            found.calibration = state.calibrator.run(served.errors, ranges.USUAL_ENDS)
    else:
        outcome = scored(state, raw, encoded, batch, found, setting.interval)
        if contexts[0].meta.batched and not changed:
            new = batch.tasks >= len(state.model.memories)
            cusum, alarm = cusum.updated(batch.means(outcome.losses[0]), batch.labels, new)
            if alarm is not None:
                raise TooMany(alarm + 1, changed=(cusum.run + 1) // 2)
        outcome.extras = on_record(batch, found, contexts[0], setting.monitor)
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
