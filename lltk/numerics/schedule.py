"""When to fit again: once the data have grown by a share, or at once after a change."""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, Mask, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

_EARLY_VISITS, _EARLY_GROWTH, _LATE_GROWTH = 64, 8, 4  # a block adds one part in so many
_LONGEST_BLOCK = 4096

_BURN_IN = 8  # visits of a kind before any is judged
_LENGTHS = 8  # kinds of length, each twice the one before
_SLACK, _MAX_STEP, _THRESHOLD = 0.5, 4.0, 8.0  # in standard deviations


@state_type("lltk.Cusum")
@attrs.frozen(eq=False)
class Cusum:
    """Page's (1954) test for a lasting rise, on the logarithms of the visits' losses.

    A task's first rows cost the most, so a short visit to a new task has a high mean loss though
    nothing has changed. A visit is therefore compared only with those of its *kind*: new or known
    tasks, with about as many labels.

    Attributes
    ----------
    moments
        For each kind, the count, mean and sum of squares of all so far, so that a slow rise counts.
    excess, run
        The cumulative sum, and the number of visits for which it has been above zero.
    """

    moments: Array = attrs.field(factory=lambda: np.zeros((2 * _LENGTHS, 3)))
    excess: float = 0.0
    run: int = 0

    def updated(self, losses: Array, labels: Array, new: Mask) -> tuple[Cusum, int | None]:
        """The test after some visits, or as far as its first alarm, and that alarm's index.

        Each visit has a mean loss over so many `labels`, and is to a `new` task or not.
        """
        kinds = 2 * np.log2(labels).astype(np.intp).clip(0, _LENGTHS - 1) + new
        moments = self.moments.copy()
        alarm, excess, run = _test(moments, float(self.excess), self.run, read_only(losses), kinds)
        return Cusum(moments, excess, run), None if alarm < 0 else alarm


@state_type("lltk.Schedule")
@attrs.frozen
class Schedule:
    """Cuts a stream into *blocks*. What tasks share is fitted again at the end of each.

    The cuts follow from the stream alone, and never from where a run stopped.

    Attributes
    ----------
    visits
        Those since the start, or since the last change.
    begun
        Their number when the present block began.
    """

    visits: int = 0
    begun: int = 0
    cusum: Cusum = attrs.field(factory=Cusum)

    @property
    def left(self) -> int:
        """The visits that the present block still needs."""
        growth = _EARLY_GROWTH if self.begun < _EARLY_VISITS else _LATE_GROWTH
        return self.begun + min(max(self.begun // growth, 1), _LONGEST_BLOCK) - self.visits

    def updated(self, visits: int, cusum: Cusum, *, closes: bool) -> Schedule:
        """The schedule after so many more `visits`, which may close the block."""
        return Schedule(self.visits + visits, self.visits + visits if closes else self.begun, cusum)


@kernel
def _test(
    moments: Array, excess: float, run: int, losses: Array, kinds: Indices
) -> tuple[int, float, int]:
    for v in range(len(losses)):
        if not 0 < losses[v] < np.inf:
            continue
        own = moments[kinds[v]]
        count, step, squares = own[0], math.log(losses[v]) - own[1], own[2]
        if count >= _BURN_IN and squares > 0:
            deviation = math.sqrt(squares / (count - 1) * (1 + 1 / count))  # of a new visit's
            excess = max(excess + min(step / deviation, _MAX_STEP) - _SLACK, 0.0)
        run = run + 1 if excess else 0
        own[0] += 1
        own[1] += step / own[0]
        own[2] += step * step * count / own[0]
        # A long stream has many chances of a false alarm, so the threshold grows with it.
        if excess > max(_THRESHOLD, math.log(own[0]) + _MAX_STEP):
            return v, excess, run
    return -1, excess, run
