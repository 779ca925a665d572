"""When to fit again: once the data have grown by a share, or at once after a change."""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk.core.arrays import Array, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

_EARLY_VISITS, _EARLY_GROWTH, _LATE_GROWTH = 64, 8, 4  # a block adds one part in so many
_LONGEST_BLOCK = 4096

_BURN_IN = 8  # visits before any is judged
_SLACK, _MAX_STEP, _THRESHOLD = 0.5, 4.0, 8.0  # in standard deviations


@state_type("lltk.Cusum")
@attrs.frozen
class Cusum:
    """Page's (1954) test for a lasting rise, on the logarithms of the visits' losses.

    `mean` and `squares` are the moments of all `count` of them, so that a slow rise counts too.
    `excess` is the cumulative sum, which has been above zero for the last `run` visits.
    """

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    excess: float = 0.0
    run: int = 0

    def updated(self, losses: Array) -> tuple[Cusum, int | None]:
        """The test after these `losses`, or as far as its first alarm, and that alarm's index."""
        fields = float(self.mean), float(self.squares), float(self.excess)
        alarm, *after = _test(self.count, *fields, self.run, read_only(losses))
        return Cusum(*after), None if alarm < 0 else alarm  # type: ignore[arg-type]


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
    cusum: Cusum = Cusum()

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
    count: int, mean: float, squares: float, excess: float, run: int, losses: Array
) -> tuple[int, int, float, float, float, int]:
    for v in range(len(losses)):
        if not 0 < losses[v] < np.inf:
            continue
        step = math.log(losses[v]) - mean
        if count >= _BURN_IN and squares > 0:
            excess = max(excess + min(step / math.sqrt(squares / count), _MAX_STEP) - _SLACK, 0.0)
        run = run + 1 if excess else 0
        count += 1
        mean, squares = mean + step / count, squares + step * step * (count - 1) / count
        # A long stream has many chances of a false alarm, so the threshold grows with it.
        if excess > max(_THRESHOLD, math.log(count) + _MAX_STEP):
            return v, count, mean, squares, excess, run
    return -1, count, mean, squares, excess, run
