"""The first labels of a stream, which are learned before any can be told to be far."""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.notices import Notice
from lltk.features import Encoder
from lltk.predictions.attempts import Setting
from lltk.predictions.outcomes import Outcome
from lltk.predictions.step import attempt
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor

_OPENING = 8  # labels, before which none can be told from the others as far


def learn_opening(state: EngineState, raw: RawVisits, setting: Setting) -> Outcome:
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
    if spoilt:
        unfenced = attrs.evolve(encoder, label_fence=state.encoder.label_fence)
        made = attempt(state, unfenced, raw, setting, closes=True).outcome
        kept = len(raw.y) if state.timeline else int(np.flatnonzero(rows)[-1]) + 1
        return _learned_again(state, encoder, made, slice(kept), setting)
    found = attempt(state, encoder, raw, setting, closes=True)
    found.commit(state)
    state.opening = None
    return found.outcome


def _learned_again(
    state: EngineState, fenced: Encoder, made: Outcome, rows: slice, setting: Setting
) -> Outcome:
    """Start afresh within the fences. The first `rows` keep the predictions that were `made`."""
    fresh, notices = state.afresh(), list[Notice]()
    fences = {"cell_fence": fenced.cell_fence, "label_fence": fenced.label_fence}
    fresh.encoder, fresh.opening = attrs.evolve(fresh.encoder, **fences), None  # type: ignore[arg-type]
    fresh.own_ranges = state.own_ranges
    again = attrs.evolve(setting, monitor=BoundMonitor(fresh))
    for earlier in state.opening or ():
        found = attempt(fresh, fresh.encoder, earlier, again, closes=True)
        found.commit(fresh)
        notices += found.outcome.notices
    fresh.visits.keep_figures(state.visits)
    found = attempt(fresh, fresh.encoder, made.raw, again, closes=True)
    found.outcome.put(rows, made, rows)
    found.commit(fresh)
    state.become(fresh)
    found.outcome.notices = (*notices, *found.outcome.notices)
    return found.outcome
