"""Cut a stream into batches, and commit each one whole or not at all.

A batch ends where a block does, before a task that it holds already, and around anything that gives
the columns a new meaning. So the same rows give the same model, however they arrive.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import count

import attrs
import numpy as np

from lltk.core.arrays import Indices, read_only
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.notices import log_notices
from lltk.core.times import written
from lltk.predictions.attempts import Setting, TooMany
from lltk.predictions.opening import learn_opening
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import predicted, require_counts, spans_periods
from lltk.predictions.step import attempt, is_indivisible
from lltk.state.engine_state import EngineState

MOST_CELLS = 2**19
"""About the most numbers in the rows of one batch."""


def learn(state: EngineState, raw: RawVisits, setting: Setting) -> Iterator[Outcome]:
    """Predict and learn visits, and yield each batch's outcome once it is committed.

    If a visit or a period fails, those before it are learned, and its error is raised.
    """
    if raw.weight is not None:  # a row that counts for nothing is only predicted
        raw = attrs.evolve(raw, y=read_only(np.where(raw.weight > 0, raw.y, np.nan)))
    cuts, done, limit, changed = _Cuts(raw), 0, len(raw.names), 0
    while done < len(raw.names):
        part, closes = cuts.batch(state, done, limit)
        try:
            outcome = _learn_batch(
                state, part, setting, closes=closes or changed > 0, changed=changed
            )
        except TooMany as cut:
            limit, changed = cut.visits or len(part.names) // 2, cut.changed
            continue
        except Exception:  # halving finds the visit that fails
            if is_indivisible(part):
                raise
            limit, changed = len(part.names) // 2, 0
            continue
        done, changed = done + len(part.names), 0
        limit = min(2 * max(limit, len(part.names)), len(raw.names))
        log_notices(outcome.notices)
        yield outcome


class _Cuts:
    """Where the batches of some visits may end."""

    def __init__(self, raw: RawVisits) -> None:
        self._raw = raw

    def batch(self, state: EngineState, done: int, limit: int) -> tuple[RawVisits, bool]:
        """The visits from `done` on that go together, about `limit` at most, and if they close."""
        raw = self._raw
        cells = np.searchsorted(raw.starts, raw.starts[done] + MOST_CELLS // (raw.X.shape[1] + 1))
        if state.opening is not None or (state.own_ranges and not state.timeline):
            limit = 1
        end = max(min(done + limit, int(cells)), done + 1)
        if end > done + 1:
            end = min(end, int(self._ends[done]))
        if state.timeline:
            return self._periods(state, done, end)
        if raw.labels[done]:
            end = min(end, done + state.schedule.left)
        return raw.take(slice(done, end)), end - done == state.schedule.left

    def _periods(self, state: EngineState, done: int, end: int) -> tuple[RawVisits, bool]:
        """A period that closes a block comes alone. So does any, unless all models take several."""
        assert state.timeline
        raw, firsts, timeline = self._raw, self._firsts, state.timeline
        period = int(np.searchsorted(firsts, done))
        first = raw.take(slice(done, firsts[period + 1]))
        if state.opening is not None or not spans_periods(state):
            return first, True
        if timeline.closing_period(first, state.schedule) is not None:
            return first, True
        stop = max(int(np.searchsorted(firsts, end, "right")) - 1, period + 1)
        closing = timeline.closing_period(raw.take(slice(done, firsts[stop])), state.schedule)
        return raw.take(slice(done, firsts[stop if closing is None else period + closing])), False

    @cached_property
    def _firsts(self) -> Indices:
        """Each period's first visit, and then the number of visits."""
        return np.searchsorted(self._raw.starts, self._raw.periods)

    @cached_property
    def _ends(self) -> Indices:
        """For each visit, the first later one that cannot be in a batch that begins with it.

        A batch holds no task twice. Without time, all its visits have labels, or none has.
        """
        names = self._raw.names
        ends, last = np.full(len(names), len(names)), dict(zip(names, count(), strict=False))
        if len(last) < len(names):
            tasks = np.fromiter(map(last.__getitem__, names), np.intp, len(names))
            order = np.argsort(tasks, kind="stable")
            again = np.diff(tasks[order]) == 0
            ends[order[:-1][again]] = order[1:][again]
        if self._raw.times is None:
            turns = np.flatnonzero(np.diff(self._raw.labels > 0))
            ends[turns] = turns + 1
        return np.minimum.accumulate(ends[::-1])[::-1]


def _learn_batch(
    state: EngineState, raw: RawVisits, setting: Setting, *, closes: bool, changed: int
) -> Outcome:
    require_counts(state, raw)
    if not raw.has_labels:
        return predicted(state, raw, setting.interval)
    if state.timeline and raw.times is not None:
        clock, first = state.timeline.latest, float(raw.times[raw.labelled][0])
        if clock.now is not None and first <= clock.now:
            raise LltkError(
                f"The rows at {written(first, clock.dates)} cannot be learned: the engine has "
                f"learned up to {written(clock.now, clock.dates)}, and takes each time once, "
                "in order."
            )
    if state.opening is not None:
        return learn_opening(state, raw, setting)
    found = attempt(state, state.encoder, raw, setting, closes=closes, changed=changed)
    found.commit(state)
    return found.outcome
