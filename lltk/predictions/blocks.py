"""Cut a stream into batches, and commit each one whole or not at all.

A batch ends where a block does, before a task that it holds already, and around anything that gives
the columns a new meaning. So the same rows give the same model, however they arrive.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from lltk.core.arrays import Mask
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.notices import log_notices
from lltk.core.times import written
from lltk.features import Encoder
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import predicted, spans_periods
from lltk.predictions.step import Setting, TooMany, attempt, is_indivisible
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor

MOST_CELLS = 2**19
"""About the most numbers in the rows of one batch."""

_OPENING = 8  # labels, before which none can be told from the others as far


def learn(state: EngineState, raw: RawVisits, setting: Setting) -> Iterator[Outcome]:
    """Predict and learn visits, and yield each batch's outcome once it is committed.

    If a visit or a period fails, those before it are learned, and its error is raised.
    """
    done, limit, changed = 0, len(raw.names), 0
    while done < len(raw.names):
        part, closes = _next_batch(state, raw, done, limit)
        try:
            outcome = _learn_batch(
                state, part, setting, closes=closes or changed > 0, changed=changed
            )
        except TooMany as cut:
            limit, changed = cut.visits or len(part.names) // 2, cut.changed
            continue
        except Exception:
            if is_indivisible(part):
                raise
            limit, changed = len(part.names) // 2, 0
            continue
        done, limit, changed = done + len(part.names), 2 * max(limit, len(part.names)), 0
        limit = min(limit, len(raw.names))
        log_notices(outcome.notices)
        yield outcome


def _next_batch(
    state: EngineState, raw: RawVisits, done: int, limit: int
) -> tuple[RawVisits, bool]:
    """The visits from `done` on that go together, about `limit` at most, and if they end a block."""
    cells = int(np.searchsorted(raw.starts, raw.starts[done] + MOST_CELLS // (raw.X.shape[1] + 1)))
    one_by_one = state.opening is not None or (state.own_ranges and not state.timeline)
    end = min(done + (1 if one_by_one else limit), cells)
    if raw.times is None:
        labelled = raw.labels[done:end] > 0
        end = done + _leading(labelled == labelled[0])
        if labelled[0]:
            end = done + _distinct(raw.names[done : min(end, done + state.schedule.left)])
        return raw.take(slice(done, end)), end - done == state.schedule.left
    assert state.timeline
    firsts = np.searchsorted(raw.starts, raw.periods)  # each period's first visit
    period = int(np.searchsorted(firsts, done))
    first = raw.take(slice(done, firsts[period + 1]))
    if one_by_one or not spans_periods(state):
        return first, True
    if state.timeline.closing_period(first, state.schedule) is not None:
        return first, True
    end = done + _distinct(raw.names[done : max(end, done + 1)])
    stop = max(int(np.searchsorted(firsts, end, "right")) - 1, period + 1)
    closing = state.timeline.closing_period(raw.take(slice(done, firsts[stop])), state.schedule)
    return raw.take(slice(done, firsts[stop if closing is None else period + closing])), False


def _leading(mask: Mask) -> int:
    return len(mask) if mask.all() else int(mask.argmin())


def _distinct(names: Sequence[str]) -> int:
    """How many of the first names differ."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            break
        seen.add(name)
    return len(seen)


def _learn_batch(
    state: EngineState, raw: RawVisits, setting: Setting, *, closes: bool, changed: int
) -> Outcome:
    if not raw.labelled.any():
        return predicted(state, raw, setting.interval)
    if state.timeline and raw.times is not None:
        clock, first = state.timeline.latest, float(raw.times[raw.labelled][0])
        if clock.now is not None and first <= clock.now:
            raise LltkError(
                f"The rows at {written(first, clock.dates)} cannot be learned: the engine has "
                f"learned up to {written(clock.now, clock.dates)}, and takes each time once, in order."
            )
    if state.opening is not None:
        return _learn_opening(state, raw, setting)
    found = attempt(state, state.encoder, raw, setting, closes=closes, changed=changed)
    found.commit(state)
    return found.outcome


def _learn_opening(state: EngineState, raw: RawVisits, setting: Setting) -> Outcome:
    """Learn one of the first visits or periods, before the fences stand.

    Once there are enough labels, they are judged together. If one of those rows proves far, it has
    set the scale, so they are all learned again. Their predictions stay as they were made.
    """
    assert state.opening is not None
    earlier, missing = state.opening, _OPENING - sum(len(own.y) for own in state.opening)
    rows = raw.labelled if state.timeline else raw.labelled & (np.cumsum(raw.labelled) <= missing)
    first = (*earlier, raw.where(rows))
    if rows.sum() < missing:
        found = attempt(state, state.encoder, raw, setting, closes=True)
        found.commit(state)
        state.opening = first
        return found.outcome
    try:
        encoder, spoilt = state.encoder.opened(first)
    except LltkError:  # the visit itself names the fault better
        encoder, spoilt = state.encoder, False
    found = attempt(
        state, _open_to_labels(encoder, state) if spoilt else encoder, raw, setting, closes=True
    )
    if spoilt:
        return _learned_again(
            state, encoder, raw, found.outcome, int(np.flatnonzero(rows)[-1]) + 1, setting
        )
    found.commit(state)
    state.opening = None
    return found.outcome


def _open_to_labels(encoder: Encoder, state: EngineState) -> Encoder:
    return attrs.evolve(encoder, label_fence=state.encoder.label_fence)


def _learned_again(
    state: EngineState, fenced: Encoder, raw: RawVisits, made: Outcome, rows: int, setting: Setting
) -> Outcome:
    """Start afresh within the fences. The first `rows` keep the predictions that were `made`."""
    fresh, notices = state.afresh(), []
    fences = {"cell_fence": fenced.cell_fence, "label_fence": fenced.label_fence}
    fresh.encoder, fresh.opening = attrs.evolve(fresh.encoder, **fences), None  # type: ignore[arg-type]
    fresh.own_ranges = state.own_ranges
    again = attrs.evolve(setting, monitor=BoundMonitor(fresh))
    for earlier in state.opening or ():
        found = attempt(fresh, fresh.encoder, earlier, again, closes=True)
        found.commit(fresh)
        notices += found.outcome.notices
    fresh.visits.keep_figures(state.visits)
    found = attempt(fresh, fresh.encoder, raw, again, closes=True)
    found.outcome.put(
        slice(len(raw.y) if state.timeline else rows), made, slice(None if state.timeline else rows)
    )
    found.commit(fresh)
    state.become(fresh)
    found.outcome.notices = (*notices, *found.outcome.notices)
    return found.outcome
